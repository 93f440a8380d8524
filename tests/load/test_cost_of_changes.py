"""A delete filter and the key test read only the files near a change. The limits are scaled down."""

import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from deltalake import write_deltalake
from projects import REPOSITORY, Project, column

from easyfabric.engines.database import open_database
from easyfabric.errors import DeliveryRefused
from easyfabric.lake import read
from easyfabric.lake.lakehouse import Lakehouse
from easyfabric.lake.parquet import stage
from easyfabric.lake.write import commit
from easyfabric.load import nearby_keys
from easyfabric.load.history import live_rows
from easyfabric.load.silver import merge
from easyfabric.load.silver.key_test import has_no_key_twice
from easyfabric.load.step import Step
from easyfabric.metadata import load_project
from easyfabric.runlog import RunLog

GROUP, FIRST, LAST = 2048, 10_000, 34_575
COLUMNS = [column("id", "int", key=True), column("day"), column("qty", "int")]
BRONZE = ("Bronze.dbo", "Bronze.his")


@pytest.fixture(scope="module")
def database():
    # Several threads would share out the rows over the files in any way.
    with open_database(REPOSITORY, threads="1") as con:
        yield con


@pytest.fixture(scope="module", autouse=True)
def scaled_down(database):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stage, "_SMALL_FILES", f"row_group_size {GROUP}, file_size_bytes '1KB'")
        patch.setattr(nearby_keys, "FEWEST_ROWS_TO_SKIP", GROUP)
        patch.setattr(live_rows, "FEWEST_VERSIONS_TO_CACHE", GROUP)
        patch.setattr(merge, "SMALL_FILE_BYTES", 6000)
        patch.setattr("projects._database", lambda: database)
        yield


def csv(keys, qty=1, days=None):
    return "id,day,qty\n" + "".join(f"{key},{(days or {}).get(key, key // 100)},{qty}\n" for key in keys)


@pytest.fixture(scope="module")
def loaded(tmp_path_factory, scaled_down):
    project = Project(tmp_path_factory.mktemp("loaded"))
    project.define("stock", COLUMNS)
    project.load("stock", csv(range(FIRST, LAST + 1)))
    return project


@pytest.fixture
def project(loaded, tmp_path):
    return Project(shutil.copytree(loaded.root, tmp_path / "project"))


def spoil_files_below(project, table, key, but=None):
    """Make the files that hold only lower keys unreadable, except in one column. Return how many files are left."""
    paths = project.delta(table, "stock").file_uris()
    distant = [path for path in paths if max(map(int, pq.read_table(path)["id"].to_pylist())) < key]
    for path in distant:
        footer = pq.read_metadata(path)
        with Path(path).open("r+b") as file:
            for group in map(footer.row_group, range(footer.num_row_groups)):
                for chunk in map(group.column, range(group.num_columns)):
                    if chunk.path_in_schema != but:
                        file.seek(chunk.dictionary_page_offset or chunk.data_page_offset)
                        file.write(b"\xff" * chunk.total_compressed_size)
    assert len(distant) >= 8
    return len(paths) - len(distant)


def with_filter(project, query, **settings):
    project.define("stock", COLUMNS, HistorySettings={"BronzeDeleteFilterQuery": query, **settings})


def last_changes(project):
    facts = project.loads("stock", "Bronze.his")[-1]
    return facts["inserted"], facts["updated"], facts["deleted"]


@pytest.mark.parametrize(
    ("query", "column_read"),
    [
        ("SELECT DISTINCT day FROM dbo.t_stock", None),
        ("day IN ('340', '341')", None),
        ("day BETWEEN 340 AND 341", "day"),
        ("day IN (SELECT day FROM dbo.t_stock)", "day"),
    ],
)
def test_a_delete_filter_reads_only_the_files_of_its_rows(project, query, column_read):
    with_filter(project, query)
    assert spoil_files_below(project, "Bronze.his", 34_000, but=column_read) <= 2
    # This deletes enough keys for the limit on deletes to count.
    project.load("stock", csv([34_000, 34_199, 40_000], 2, {40_000: 340}), only=BRONZE)
    assert last_changes(project) == (1, 2, 198)
    project.load("stock", csv([34_000, 34_199], 2), only=BRONZE)
    assert last_changes(project) == (0, 0, 1)


def test_a_delete_filter_finds_rows_that_moved_into_and_out_of_its_scope(project):
    with_filter(project, "false")
    project.load("stock", csv(range(FIRST, 23_000), 2, {10_001: 340, 10_002: ""}), only=BRONZE)
    assert (project.root / "lakehouse/Bronze/Files/_easyfabric/live/t_stock").exists()
    project.load("stock", csv([20_000, 34_001], 1, {20_000: 340, 34_001: 7}), only=BRONZE)
    with_filter(project, "SELECT day FROM dbo.t_stock")
    project.load("stock", csv([25_000, 40_000], 1, {25_000: 340, 40_000: ""}), only=BRONZE)
    deleted = {int(key) for sign, key in project.history("stock", "id")[-1] if sign == "-"}
    assert deleted == {10_001, 10_002, 20_000, *range(34_000, 34_100)} - {34_001}
    assert last_changes(project)[:2] == (1, 1)


def test_a_distant_row_on_which_the_delete_filter_fails_is_reported(project):
    with_filter(project, "false")
    project.load("stock", csv([10_001], 1, {10_001: "soon"}), only=BRONZE)
    with_filter(project, "cast(day as int) = 340")
    project.load("stock", csv([34_000]), only=BRONZE)
    assert last_changes(project) == (0, 0, 99)
    assert any("failed on 1 old row" in warning for warning in project.warnings)


def test_the_limit_on_deletes_counts_all_live_keys(project):
    with_filter(project, "day >= '290'")
    with pytest.raises(DeliveryRefused, match="would delete 5,575 of 24,576 live keys"):
        project.load("stock", csv([34_000]), only=BRONZE)


@pytest.fixture
def step(project, database):
    definition = load_project(project.root)
    (table,) = definition.objects

    def fresh():
        lakehouse = Lakehouse(definition.config)
        return Step(table, database, lakehouse, RunLog(lakehouse), print)

    project.define("stock", COLUMNS, HistorySettings={"BronzeSkipDelete": True})
    assert has_no_key_twice(fresh())
    return fresh


def add_by_a_fault(step, *keys):
    """Commit rows as a load of ours does."""
    table = step.open("Silver", "dbo")
    rows = f"select * replace (unnest({list(keys)}) as id) from (from {read.relation(step.con, table)} limit 1)"
    commit.append(table, stage.stage(step.con, rows, step.folder))


def test_the_key_test_reads_only_the_files_that_changed(project, step, monkeypatch):
    project.load("stock", csv([34_000, 40_000], 2))
    assert spoil_files_below(project, "Silver.dbo", 32_000) <= 4
    assert has_no_key_twice(step())
    monkeypatch.setattr(read, "relation", lambda *_, **__: pytest.fail("an unchanged table was read"))
    assert has_no_key_twice(step())


@pytest.mark.parametrize("keys", [[10_001], [34_000], [50_000, 50_000]], ids=["distant", "changed", "new"])
def test_the_key_test_finds_a_key_that_our_own_commit_doubled(project, step, keys):
    project.load("stock", csv([34_000], 2))
    add_by_a_fault(step(), *keys)
    assert not has_no_key_twice(step())
    project.load("stock", csv([60_000]))
    assert not has_no_key_twice(step())


def test_the_key_test_does_not_trust_a_restored_table_of_the_same_version(project, step):
    project.back_up("Silver/Tables", to="sound")
    add_by_a_fault(step(), 10_001)
    project.back_up("Silver/Tables", to="faulty")
    project.restore("Silver/Tables", source="sound")
    add_by_a_fault(step(), 50_000)
    assert has_no_key_twice(step())
    project.restore("Silver/Tables", source="faulty")
    assert not has_no_key_twice(step())
    add_by_a_fault(step(), 50_001)
    assert not has_no_key_twice(step())


def test_dbt_runs_the_whole_key_test_unless_the_changed_files_pass(tmp_path, monkeypatch):
    # dbt's process has the true limits.
    monkeypatch.setattr(stage, "_SMALL_FILES", "file_size_bytes '32MB'")
    project, name = Project(tmp_path), "unique_key_silver_dbo_t_stock"
    project.define("stock", COLUMNS[:1])
    project.generate()
    project.load("stock", "id\n" + "".join(f"{key}\n" for key in range(250_000)))
    run = project.dbt("test", "--select", name)
    assert run.status(name) == "pass"
    assert "where false" in run.results[name]["compiled_code"]
    row = pq.read_table(project.delta("Silver.dbo", "stock").file_uris()[0]).slice(0, 1)
    write_deltalake(project.path("Silver.dbo", "stock"), row, mode="append")
    run = project.dbt("test", "--select", name)
    assert (run.status(name), run.results[name]["failures"]) == ("fail", 1)
