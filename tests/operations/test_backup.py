"""`easyfabric backup`, between folders on a disk. tests/cloud/test_cloud_backup.py has object storage."""

import itertools
import json
import shutil
from types import SimpleNamespace

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake
from dimensions import GoldModel
from projects import TABLES, Project
from traces import files_holding

from easyfabric.errors import LakehouseError
from easyfabric.lake.stores import storage
from easyfabric.lake.write import mirror
from easyfabric.operations.backup import contents

DAYS = [
    "sku,qty\nA,1\nZQXKEY,1\nZQYKEY,1\n",
    "sku,qty\nA,2\nZQXKEY,1\nZQYKEY,1\n",
    "sku,qty\nA,3\nZQXKEY,1\nZQYKEY,1\n",
]
HISTORY = "Bronze/Tables/his/t_stock"


class Killed(BaseException):
    pass


def run(project, *arguments, code=0, **options):
    result = project.command(*arguments, **options)
    assert result.exit_code == code, result.output
    return result.output


def back_up(project, *options, code=0):
    return run(project, "backup", project.safe, *options, code=code)


def restore(project, *options, code=0):
    return back_up(project, "--restore", "--yes", *options, code=code)


def build(project, day=None):
    project.load("stock", day)
    # Neither the name nor the value of its business key tells whose a member is.
    query = 'select md5(sku) as code from "Silver"."dbo"."t_stock"'
    GoldModel(project.root, business_key="code").build_from_lakehouse(query)


def erase(project, key, lakehouse=None):
    project.environment = {"EASYFABRIC_LAKEHOUSE": str(lakehouse)} if lakehouse else {}
    output = run(project, "erase", "stock", "--key", key, "--yes")
    project.environment = {}
    return output


def quantities(project):
    return [qty for sku, qty in project.rows("Bronze.his", "stock", "sku", "qty") if sku == "A"]


def files_of(folder):
    return {file.relative_to(folder): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def in_backup(project, text):
    return files_holding(SimpleNamespace(root=project.safe.parent), text)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("backed_up"))
    project.safe = project.root / "safe/lakehouse"
    project.define("stock")
    build(project, DAYS[0])
    project.back_up("Bronze", "Gold", "Meta", to="first_day")
    build(project, DAYS[1])
    write_deltalake(project.path("Gold.dbo", "budget"), pa.table({"year": [1, 2], "sum": [3, 4]}), partition_by="year")
    back_up(project)
    return project.root


@pytest.fixture
def project(original, tmp_path):
    project = Project(shutil.copytree(original, tmp_path / "project"))
    project.safe = project.root / "safe/lakehouse"
    return project


def test_a_lost_lakehouse_comes_back_and_goes_on(project):
    numbers = project.rows("Gold.dbo", "item", "SK_item", "code")
    assert not (project.safe / "Silver").exists()
    shutil.rmtree(project.root / "lakehouse")
    assert "has no tables" in back_up(project, "--force", code=4)
    asked = run(project, "backup", project.safe, "--restore", typed="n\n", code=4)
    assert "No table loses rows" in asked and not (project.root / "lakehouse").exists()
    restore(project)
    build(project, DAYS[2])
    assert (quantities(project), project.rows("Gold.dbo", "item", "SK_item", "code")) == (["1", "2", "3"], numbers)
    assert project.rows("Gold.dbo", "budget", "year", "sum") == [(1, 3), (2, 4)]
    run(project, "verify")
    back_up(project)


def test_a_restore_lists_only_the_tables_that_lose_rows(project):
    def listed():
        asked = run(project, "backup", project.safe, "--restore", typed="n\n", code=4)
        return sorted(line.split(":")[0].strip() for line in asked.splitlines() if " -> " in line)

    project.delta("Bronze.his", "stock").optimize.compact()
    assert listed() == []
    project.restore("Bronze", source="first_day")
    shutil.rmtree(project.path("Gold.dbo", "item"))
    assert listed() == []
    # History now has the backup's version and number of rows, but another row.
    project.load("stock", DAYS[2], TABLES[:2])
    assert listed() == ["Bronze.dbo.t_stock", "Bronze.his.t_stock", "Meta.dbo.logs"]


def test_a_later_backup_copies_only_new_files(project):
    assert ": 0 new data files" in back_up(project)
    before = {file: file.stat().st_ino for file in (project.safe / HISTORY).rglob("*.*")}
    build(project, DAYS[2])
    back_up(project)
    assert before == {file: file.stat().st_ino for file in before}
    assert DeltaTable(project.safe / HISTORY).version() == project.delta("Bronze.his", "stock").version()
    assert len(list((project.safe / "Bronze/Tables/dbo/t_stock").glob("*.parquet"))) == 1


def test_the_manifest_tells_which_models_every_build_makes_again(project):
    nodes = {}
    for kind in ("table", "incremental"):
        GoldModel(project.root, f"m_{kind}", materialized=kind).build("select 1 as n")
        names = {"name": kind, "database": "Gold", "schema": "dbo", "alias": f"m_{kind}", "relation_name": kind}
        names |= {"package_name": "own", "original_file_path": f"models/{kind}.sql", "language": "sql"}
        names |= {"unique_id": kind, "depends_on": {"nodes": []}, "columns": {}, "description": ""}
        nodes[kind] = names | {"resource_type": "model", "config": {"materialized": kind, "full_refresh": None}}
    back_up(project)
    assert (project.safe / "Gold/Tables/dbo/m_table").exists()
    project.write("target/manifest.json", json.dumps({"nodes": nodes, "parent_map": {}}))
    back_up(project)
    assert [each.name for each in project.safe.glob("Gold/Tables/dbo/m_*")] == ["m_incremental"]


def test_attachments_snapshots_and_models_outside_the_layers_come_back(project):
    project.define("feed", LoadMode="changes", FileMode="each", DeleteWhen="qty = '0'")
    project.load("feed", {"1.csv": "sku,qty\nA,9\nA,1\n"}, TABLES[:1])
    saved = project.root / "lakehouse/Meta/Files/_easyfabric/dbt"
    write_deltalake(saved / "table.main.outside", pa.table({"n": [1]}))
    write_deltalake(project.path("Silver.dbo", "snapshot"), pa.table({"dbt_scd_id": ["a"]}))
    back_up(project)
    shutil.rmtree(project.root / "lakehouse")
    restore(project)
    project.load("feed", only=["Bronze.his"])
    assert project.history("feed", "qty")[-1] == [("+", "1")]
    assert DeltaTable(saved / "table.main.outside").to_pyarrow_table().to_pylist() == [{"n": 1}]
    assert project.rows("Silver.dbo", "snapshot", "dbt_scd_id") == [("a",)]


def test_a_damaged_lakehouse_is_not_backed_up_and_is_restored(project):
    build(project, DAYS[2])
    before = files_of(project.safe / "Bronze")
    first, *others = sorted(project.path("Bronze.his", "stock").glob("*.parquet"))
    first.write_bytes(b"cut")
    for file in others:
        file.write_bytes(bytes(file.stat().st_size))
    for table, name in [("Silver.dbo", "stock"), ("Gold.dbo", "item")]:
        max((project.path(table, name) / "_delta_log").glob("*.json")).write_text("{")
    assert "still has its earlier tables" in back_up(project, "--force", code=4)
    assert files_of(project.safe / "Bronze") == before
    assert "Bronze.his.t_stock: damaged -> 4 rows" in restore(project)
    build(project, DAYS[1])
    assert quantities(project) == ["1", "2"]
    run(project, "verify")


def test_a_damaged_backup_is_restored_only_on_request_and_the_next_backup_mends_it(project):
    next((project.safe / HISTORY).glob("*.parquet")).unlink()
    assert "Nothing was changed" in restore(project, code=4)
    assert "Not restored: Bronze.his.t_stock has lost" in restore(project, "--force")
    assert ": 1 new data file" in back_up(project)
    restore(project)
    assert quantities(project) == ["1", "2"]


def _restored_and_loaded_again(project):
    project.restore(HISTORY, source="first_day")
    for day in (DAYS[2], DAYS[0]):
        project.load("stock", day, TABLES[:2])


def _another_lakehouse(project):
    shutil.rmtree(project.root / "lakehouse")
    project.load("stock", DAYS[0], TABLES[:2])


def _restored_by_delta(project):
    history = project.delta("Bronze.his", "stock")
    history.alter.set_table_properties({"delta.appendOnly": "false"})
    history.restore(0)


@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        (lambda project: project.restore("Bronze", source="first_day"), f"{HISTORY} was restored"),
        (_restored_by_delta, f"{HISTORY} was restored"),
        (lambda project: shutil.rmtree(project.path("Gold.dbo", "item")), "item is gone"),
        (lambda project: shutil.rmtree(project.path("Gold.dbo", "budget")), "budget is gone"),
    ],
)
def test_a_lakehouse_that_lost_its_past_leaves_the_backup_as_it_is(project, harm, cause):
    before = files_of(project.safe)
    harm(project)
    assert cause in back_up(project, code=4)
    assert files_of(project.safe) == before


@pytest.mark.parametrize(
    ("harm", "cause"), [(_restored_and_loaded_again, "was restored"), (_another_lakehouse, "is another table")]
)
def test_force_replaces_a_history_that_went_another_way(project, harm, cause):
    harm(project)
    assert f"{HISTORY} {cause}" in back_up(project, code=4)
    back_up(project, "--force")
    expected = quantities(project)
    restore(project)
    assert quantities(project) == expected


def test_destinations_that_are_refused(project):
    project.write("papers/letter.txt", "keep")
    for destination, cause in [
        (project.root / "lakehouse/Bronze/Files/safe", "overlaps"),
        (project.root / "lakehouse/safe", "overlaps"),
        (project.root, "overlaps"),
        (project.root / "papers", "letter.txt"),
        (project.root / "papers/letter.txt", "is a file"),
        ("s3://key:hunter2@bucket/safe", "without credentials"),
        ("az://lake/safe?sig=hunter2", "without credentials"),
        ("AccountName=a;AccountKey=hunter2", "without credentials"),
    ]:
        output = run(project, "backup", destination, "--force", code=4)
        assert cause in output and "hunter2" not in output
    assert "no complete backup" in run(project, "backup", project.root / "papers", "--restore", "--yes", code=4)
    assert [file.name for file in (project.root / "papers").iterdir()] == ["letter.txt"]


def test_an_erasure_reaches_the_next_backup_and_a_restore_keeps_a_newer_one(project):
    erase(project, "ZQXKEY")
    back_up(project)
    assert (in_backup(project, "ZQX"), bool(in_backup(project, "ZQY"))) == ([], True)
    erase(project, "ZQYKEY")
    restore(project)
    build(project, DAYS[2])
    assert (files_holding(project, "ZQ"), len(project.records("Gold.dbo", "item"))) == ([], 2)
    back_up(project)
    for layer in ("Bronze", "Meta"):
        shutil.rmtree(project.root / "lakehouse" / layer / "Files/_easyfabric/erased")
    assert "the list of keys erased from t_stock is gone" in back_up(project, code=4)


def test_erase_cleans_a_backup_although_the_layers_have_paths_and_backups_go_on(project):
    layers = [{"Layer": each, "Lakehouse": each, "Path": f"lakehouse/{each}"} for each in ("Bronze", "Gold", "Meta")]
    project.write("metadata/config.yaml", {"Lakehouses": layers})
    erase(project, "ZQYKEY")
    before = files_of(project.root / "lakehouse")
    output = erase(project, "ZQXKEY", project.safe)
    assert "only the backup" in output and "deleted after" not in output
    assert (in_backup(project, "ZQX"), (project.safe / "Silver/Tables").exists()) == ([], False)
    assert files_of(project.root / "lakehouse") == before
    # The backup's dimension went through the later erasure, and has missed the earlier one.
    restore(project)
    build(project, DAYS[2])
    assert (files_holding(project, "ZQ"), len(project.records("Gold.dbo", "item"))) == ([], 2)
    back_up(project)
    assert in_backup(project, "ZQ") == []


def test_an_erasure_in_the_backup_alone_outlives_later_backups(project):
    erase(project, "ZQXKEY", project.safe)
    erase(project, "ZQYKEY")
    assert f"{HISTORY}: 1 row" in back_up(project, code=4)
    assert in_backup(project, "ZQX") == []
    back_up(project, "--force")
    shutil.rmtree(project.root / "lakehouse")
    restore(project)
    build(project, DAYS[2])
    assert (files_holding(project, "ZQ"), len(project.records("Gold.dbo", "item"))) == ([], 2)


def test_backups_go_on_once_the_person_is_erased_on_both_sides(project):
    erase(project, "ZQXKEY", project.safe)
    erase(project, "ZQXKEY")
    back_up(project)
    assert in_backup(project, "ZQX") == []


def test_a_load_between_two_tables_leaves_them_consistent(project, monkeypatch):
    def load_before_history(table):
        if table.uri.endswith(HISTORY):
            build(project, DAYS[2])
        return mirror.table_files(table)

    with monkeypatch.context() as patch:
        patch.setattr(contents, "table_files", load_before_history)
        back_up(project)
    shutil.rmtree(project.root / "lakehouse")
    restore(project)
    build(project, DAYS[2])
    assert quantities(project) == ["1", "2", "3"]
    run(project, "verify")


def test_an_erasure_and_upkeep_while_files_are_copied(project, monkeypatch):
    build(project, DAYS[2])
    copy_files = mirror.copy_files

    def after_an_erasure(*arguments):
        monkeypatch.setattr(mirror, "copy_files", copy_files)
        erase(project, "ZQXKEY")
        run(project, "maintain")
        copy_files(*arguments)

    monkeypatch.setattr(mirror, "copy_files", after_an_erasure)
    back_up(project)
    assert (in_backup(project, "ZQX"), bool(in_backup(project, "ZQY"))) == ([], True)


def test_the_later_of_two_backups_wins(project, monkeypatch):
    copy_files = mirror.copy_files

    def after_another_backup(*arguments):
        monkeypatch.setattr(mirror, "copy_files", copy_files)
        project.load("stock", DAYS[2], TABLES[:2])
        back_up(project)
        copy_files(*arguments)

    monkeypatch.setattr(mirror, "copy_files", after_another_backup)
    assert "Another run" in back_up(project, code=4)
    restore(project)
    assert quantities(project) == ["1", "2", "3"]


def is_killed_at(step, command):
    """Stop the command for good at that write or delete. Return False if it ended before."""
    steps = itertools.count()

    def counted(function):
        def once_more(*arguments):
            if next(steps) >= step:
                raise Killed
            return function(*arguments)

        return once_more

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(mirror, "put", counted(mirror.put))
        patch.setattr(storage, "delete_files", counted(storage.delete_files))
        try:
            command()
        except Killed:
            return True
    return False


def test_a_killed_backup_leaves_the_earlier_or_the_later_one(project):
    build(project, DAYS[2])
    erase(project, "ZQXKEY")
    shutil.copytree(project.safe, project.root / "earlier")
    elsewhere, found = Project(project.root.with_name("elsewhere")), set()
    elsewhere.safe = project.safe
    for step in itertools.count(2, 13):
        shutil.rmtree(project.safe)
        shutil.copytree(project.root / "earlier", project.safe)
        if not is_killed_at(step, lambda: back_up(project)):
            break
        if step % 2:
            back_up(project)
            assert in_backup(project, "ZQX") == []
        restore(elsewhere)
        found.add(
            tuple(len(elsewhere.records(*table)) for table in [("Bronze.his", "t_stock"), ("Bronze.dbo", "t_stock")])
        )
    assert found == {(4, 3), (4, 2)}


def test_a_killed_restore_stops_builds_and_backups_until_the_next_finishes_it(project, monkeypatch):
    project.load("stock", DAYS[2], TABLES[:2])
    replace_log = mirror.replace_log

    def killed_within_history(table, *arguments):
        if table.uri.endswith(HISTORY):
            assert is_killed_at(3, lambda: replace_log(table, *arguments))
            raise Killed
        replace_log(table, *arguments)

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(mirror, "replace_log", killed_within_history)
        restore(project)
    with pytest.raises(LakehouseError, match="was interrupted"):
        project.load("stock", DAYS[0], TABLES[:1])
    assert "was interrupted" in run(project, "backup", project.root / "another", "--force", code=4)
    assert "was interrupted" in run(project, "erase", "stock", "--key", "A", "--yes", code=4)
    for command in (["maintain"], ["verify"], ["rollback", "--run-id", "any", "--yes"]):
        assert "was interrupted" in run(project, *command, code=4)
    restore(project)
    assert files_of(project.root / "lakehouse/Bronze/Tables") == files_of(project.safe / "Bronze/Tables")
    project.load("stock", DAYS[2], TABLES[:2])
    assert quantities(project) == ["1", "2", "3"]
