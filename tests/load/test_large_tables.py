"""Tables of several files and row groups, of which a load reads and writes only some. The limits are scaled down."""

import json
import random

import duckdb
import pyarrow.parquet as pq
import pytest
import servers
from azure.storage.blob import BlobServiceClient
from projects import REPOSITORY, STAMP, Project, column

from easyfabric.engines.database import open_database
from easyfabric.engines.duckdb_engine import DuckDBEngine
from easyfabric.lake.lakehouse import Lakehouse
from easyfabric.lake.parquet import edit, stage
from easyfabric.lake.snapshot import open_table
from easyfabric.load import nearby_keys
from easyfabric.load.history import live_rows, slices
from easyfabric.load.history.modes import snapshot
from easyfabric.load.silver import file_edits, merge
from easyfabric.metadata import load_config
from easyfabric.sql import key_ranges
from easyfabric.sql.landing import repeated_numbers

GROUP, ROWS = 2048, 10_300
COLUMNS = [column("id", "int", key=True), column("qty", "int")]
PARTIAL = {"HistorySettings": {"BronzeSkipDelete": True}}


@pytest.fixture(scope="module")
def database():
    # Several threads would share out the rows over the files in any way.
    with open_database(REPOSITORY, threads="1") as con:
        yield con


@pytest.fixture(autouse=True)
def scaled_down(monkeypatch, database):
    monkeypatch.setattr(stage, "_SMALL_FILES", f"row_group_size {GROUP}, file_size_bytes '1KB'")
    monkeypatch.setattr(nearby_keys, "FEWEST_ROWS_TO_SKIP", GROUP)
    monkeypatch.setattr(nearby_keys, "MOST_KEYS_TO_LIST", 100)
    monkeypatch.setattr(live_rows, "FEWEST_VERSIONS_TO_CACHE", GROUP)
    monkeypatch.setattr(merge, "SMALL_FILE_BYTES", 6000)
    monkeypatch.setattr(file_edits, "SMALLEST_FILE_BYTES", 6000)
    monkeypatch.setattr(edit, "FEWEST_GROUP_ROWS", GROUP * 2 // 3)
    monkeypatch.setattr(DuckDBEngine, "memory_limit", 200_000 / slices.SHARE_OF_MEMORY)
    monkeypatch.setattr("projects._database", lambda: database)


def csv(rows):
    return "id,qty\n" + "".join(f"{'' if key is None else key},{qty}\n" for key, qty in rows.items())


def files(project, table):
    return set(project.delta(table, "stock").file_uris())


def holds(path, key):
    return key in map(int, pq.read_table(path, columns=["id"])["id"].to_pylist())


def spoil(path):
    """Make a file's rows unreadable, and keep its size and its footer."""
    footer = pq.read_metadata(path)
    with open(path, "r+b") as file:  # noqa: PTH123
        length = file.seek(0, 2) - footer.serialized_size - 12
        file.seek(4)
        file.write(b"\xff" * length)


@pytest.mark.parametrize("settings", [PARTIAL, {"LoadMode": "changes", "SequenceBy": "qty"}], ids=["partial", "feed"])
def test_a_few_keys_neither_read_nor_rewrite_the_files_of_others(tmp_path, settings):
    project = Project(tmp_path)
    project.define("stock", COLUMNS, **settings)
    project.load("stock", csv({key: key for key in range(10_000, 10_000 + ROWS)}))
    changed = {12_500: 99_999, 16_500: 99_999}
    before = files(project, "Silver.dbo")
    touched = {path for path in before if any(holds(path, key) for key in changed)}
    if "LoadMode" not in settings:
        # A feed's first rows are stored in the order of a window, not of their keys.
        distant = [
            path for table in ("Bronze.his", "Silver.dbo") for path in files(project, table) if holds(path, 15_000)
        ]
        for path in distant:
            spoil(path)

    project.load("stock", csv(changed | {30_000: 1}))

    after = files(project, "Silver.dbo")
    large = {path for path in before if pq.read_metadata(path).num_rows >= GROUP}
    assert large - after == touched & large
    assert large & after
    counts = {kind: project.loads("stock", "Silver.dbo")[-1][kind] for kind in ("inserted", "updated", "live_keys")}
    assert counts == {"inserted": 1, "updated": 2, "live_keys": ROWS + 1}
    written = duckdb.read_parquet(list(after - before)).filter("id in (12500, 16500, 30000)")
    assert sorted(written.select("id, qty").fetchall()) == [(12_500, 99_999), (16_500, 99_999), (30_000, 1)]


@pytest.mark.parametrize(("seed", "kind"), [(1, "int"), (2, "varchar(20)")])
def test_any_mix_of_whole_and_partial_deliveries_gives_the_versions_of_a_plain_comparison(
    tmp_path, monkeypatch, seed, kind
):
    chance, project, used = random.Random(seed), Project(tmp_path), []
    monkeypatch.setattr(snapshot, "key_slices", lambda *given: used.append(slices.key_slices(*given)) or used[-1])
    odd = [-5, -700] if kind == "int" else [None, "it's", "é", "日本", "0007", "~"]
    live, expected = {}, []
    for day in range(9):
        is_whole = day % 3 == 0
        start = chance.randrange(ROWS)
        picked = [*range(start, start + chance.choice([3, 400, 4000])), *chance.sample([*odd, *range(0, ROWS, 997)], 5)]
        delivery = (live or dict.fromkeys([*range(ROWS), *odd], 0)) if is_whole else {}
        delivery = delivery | {key: chance.randrange(3) for key in picked}
        if is_whole:
            delivery = {key: qty for key, qty in delivery.items() if chance.random() > 0.01}
        added = [("+", key, qty) for key, qty in delivery.items() if live.get(key) != qty]
        gone = [("-", key, qty) for key, qty in live.items() if is_whole and key not in delivery]
        expected.append(sorted(((sign, as_text(key), str(qty)) for sign, key, qty in added + gone), key=repr))
        live = delivery if is_whole else live | delivery
        project.define("stock", [column("id", kind, key=True), COLUMNS[1]], **({} if is_whole else PARTIAL))
        project.load("stock", csv(delivery))

        typed = [(key if kind == "int" else as_text(key), qty) for key, qty in live.items()]
        assert project.rows("Silver.dbo", "stock", "id", "qty") == sorted(typed, key=repr)
    assert project.history("stock", "id", "qty") == [load for load in expected if load]
    assert max(map(len, used)) > 1


def as_text(key):
    return None if key is None else str(key)


@pytest.mark.parametrize("key", ["id", "File_Row_Number"])
def test_a_row_is_updated_in_its_place_until_it_changes_twice_running(tmp_path, key):
    project, rows = Project(tmp_path), {number: number for number in range(1, ROWS)}
    project.define("stock", [column(key, "int", key=True), COLUMNS[1]], **PARTIAL)
    project.load("stock", csv(rows).replace("id", key))
    is_in_large_file = []
    for changed in ({100: -1, 5000: -1}, {101: -1, 5001: -1}, {101: -2, 5001: -2}):
        project.load("stock", csv(changed).replace("id", key))
        rows |= changed
        assert sorted(project.rows("Silver.dbo", "stock", key, "qty")) == sorted(rows.items())
        large = [pq.read_table(path)[key].to_pylist() for path in files(project, "Silver.dbo")]
        is_in_large_file.append({number for keys in large if len(keys) > 1000 for number in keys} >= changed.keys())
    assert is_in_large_file == [key == "id", key == "id", False]


def test_a_damaged_file_of_silver_stops_its_update(tmp_path):
    project = Project(tmp_path)
    project.define("stock", COLUMNS, **PARTIAL)
    project.load("stock", csv({key: key for key in range(GROUP)}))
    (path,) = before = files(project, "Silver.dbo")
    with open(path, "r+b") as file:  # noqa: PTH123
        file.seek(pq.read_metadata(path).row_group(0).column(1).data_page_offset)
        file.write(b"\xff" * 9)
    with pytest.raises(Exception, match="stopped before its commit"):
        project.load("stock", csv({7: -1}))
    assert files(project, "Silver.dbo") == before


def test_keys_stay_together_on_object_storage(tmp_path, monkeypatch):
    project, rows = Project(tmp_path), {key: key for key in range(ROWS)}
    project.define("stock", COLUMNS)
    with servers.azurite() as server:
        container = BlobServiceClient.from_connection_string(server.connection_string).create_container("lake")
        monkeypatch.setenv("AZURE_STORAGE_CONNECTION_STRING", server.connection_string)
        monkeypatch.setenv("EASYFABRIC_LAKEHOUSE", "az://lake")
        # The source has its keys in no order, and the second day touches every file.
        rows = dict(random.Random(1).sample(list(rows.items()), ROWS))
        for delivery in (rows, rows | dict.fromkeys(range(0, ROWS, 100), -1)):
            container.upload_blob("Bronze/Files/stock/data.csv", csv(delivery).encode(), overwrite=True)
            project.load("stock")
        stored = open_table(Lakehouse(load_config(project.root)).table("Silver", "dbo", "t_stock"))
        large = [file for file in stored.stored.add_actions.to_pylist() if file["num_records"] >= GROUP]
    assert len(large) >= 3
    assert all(file["max"]["id"] - file["min"]["id"] < 1.1 * file["num_records"] for file in large)


def test_small_files_do_not_pile_up_where_rows_are_only_added(tmp_path, monkeypatch):
    monkeypatch.setattr("easyfabric.lake.upkeep.compaction.SMALL_FILES_ALLOWED", 3)
    project = Project(tmp_path)
    project.define("stock", COLUMNS, **PARTIAL)
    for key in range(7):
        project.load("stock", csv({key: key}))
        assert len(files(project, "Silver.dbo")) <= 3
    assert project.rows("Silver.dbo", "stock", "id", "qty") == [(key, key) for key in range(7)]


def test_a_table_that_fits_one_file_is_cut_between_its_row_groups(tmp_path, monkeypatch):
    monkeypatch.setattr(stage, "_SMALL_FILES", f"row_group_size {GROUP}, file_size_bytes '1GB'")
    monkeypatch.setattr(merge, "PIECE_BYTES", 20_000)
    project, rows = Project(tmp_path), {key: key for key in range(ROWS)}
    project.define("stock", COLUMNS, **PARTIAL)
    project.load("stock", csv(rows))
    before = files(project, "Silver.dbo")
    project.load("stock", csv({5000: 1}))

    assert len(before & files(project, "Silver.dbo")) >= 2
    assert sorted(project.rows("Silver.dbo", "stock", "id", "qty")) == sorted((rows | {5000: 1}).items())
    bounds = sorted((each["minValues"]["id"], each["maxValues"]["id"]) for each in statistics(project, "Silver.dbo"))
    assert [key for least, greatest in bounds for key in range(least, greatest + 1)] == list(rows)


def statistics(project, table):
    log = (project.path(table, "stock") / "_delta_log" / f"{0:020}.json").read_text().splitlines()
    return sorted((json.loads(action["add"]["stats"]) for action in map(json.loads, log) if "add" in action), key=repr)


def test_copied_columns_give_the_rows_and_statistics_that_a_query_gives(tmp_path):
    kinds = {"day": "date", "at": "datetime2", "price": "decimal(9,2)", "big": "decimal(30,4)", "ok": "bit"}
    kinds |= {"ratio": "float", "raw": "varbinary", "naïve.name": "varchar(9)", "empty": "varchar(9)"}
    columns = [COLUMNS[0], *(column(name, kind) for name, kind in kinds.items())]
    lines = [
        f"{n},{1 + n % 2000:04}-01-02,2020-01-01 10:00:{n % 60:02}.5,-{n}.25,{n}.5,{n % 2},{n}.5,0x0a,n{n % 7 or ''},"
        for n in range(2 * GROUP)
    ]
    text = "\n".join([",".join(["id", *kinds]), *lines]) + "\n"
    copied, queried = Project(tmp_path / "copied"), Project(tmp_path / "queried")
    for project in (copied, queried):
        project.define("stock", columns, SnapshotDate=r"(\d{8})")
        project.deliver("stock", {"20240101.csv": text})
    copied.load("stock")
    # Files that an earlier command wrote are decoded, which would show any damage.
    for table in ("Bronze.dbo", "Bronze.his", "Silver.his", "Silver.dbo"):
        queried.load("stock", only=[table])

    for table in ("Bronze.his", "Silver.dbo"):
        assert copied.rows(table, "stock", "id", *kinds, STAMP) == queried.rows(table, "stock", "id", *kinds, STAMP)
        assert statistics(copied, table) == statistics(queried, table)

    def stamp_encodings(project):
        return pq.read_metadata(min(files(project, "Bronze.his"))).row_group(0).column(len(columns)).encodings

    assert stamp_encodings(copied) != stamp_encodings(queried)


def test_a_damaged_landing_file_is_not_copied_into_history(tmp_path):
    project = Project(tmp_path)
    project.define("stock", COLUMNS)
    project.load("stock", csv({key: key for key in range(GROUP)}), only=["Bronze.dbo"])
    spoil(min(files(project, "Bronze.dbo")))
    with pytest.raises(Exception, match="stopped before its commit"):
        project.load("stock", only=["Bronze.his"])
    assert project.delta("Bronze.his", "stock") is None


@pytest.mark.parametrize("seed", range(20))
def test_ranges_hold_every_key_and_slices_hold_it_once(seed):
    chance = random.Random(seed)
    texts = ["".join(chance.choices("019a'é\U0001f600", k=chance.randrange(5))) for _ in range(chance.randrange(1, 60))]
    for keys in (texts, [chance.randrange(-999, 10 ** chance.randrange(1, 18)) for _ in texts]):
        condition = key_ranges.covering("k", [(key, key) for key in set(keys)], or_null=True)
        rows = "(select unnest(?) as k)"
        assert duckdb.execute(f"select bool_and({condition}) from {rows}", [[*keys, None]]).fetchall() == [(True,)]
    groups = [key_ranges.RowGroup(text, text, 1) for text in texts]
    conditions = key_ranges.slices_at("k", key_ranges.slice_starts(groups, 4))
    met = " + ".join(f"coalesce({condition}, false)::int" for condition in conditions)
    assert duckdb.execute(f"select distinct {met} from {rows}", [[*texts, None, "", "~"]]).fetchall() == [(1,)]


@pytest.mark.parametrize(("setting", "limit"), [("1GiB", 2**30), ("none", 2**63 - 1)])
def test_slices_follow_the_memory_limit_of_the_profile(tmp_path, monkeypatch, setting, limit):
    monkeypatch.undo()
    assert DuckDBEngine(duckdb.connect().execute(f"set memory_limit = {setting!r}"), tmp_path).memory_limit == limit


def test_ranges_that_overlap_are_joined():
    condition = key_ranges.covering("k", [("10", "45"), ("2", "3"), ("400", "500"), ("7", "8")], or_null=False)
    assert condition == """("k" between '10' and '500' or "k" between '7' and '8')"""


def test_a_key_with_a_zero_byte_is_looked_for_everywhere():
    assert key_ranges.covering("k", [("a\0", "a\0")], or_null=False) == key_ranges.EVERY_KEY


@pytest.mark.parametrize(
    ("keys", "may_repeat"),
    [
        ([*map(str, range(-70, 200)), str(2**63 - 1), str(-(2**63))], False),
        ([*map(str, range(200)), "63"], True),
        (["-1", "-1"], True),
        (["x", "x"], True),
        ([None, None], True),
        ([str(2**70)] * 2, True),
    ],
)
def test_the_quick_count_of_whole_numbers_misses_no_duplicate(keys, may_repeat):
    rows = "(select id, part from unnest(?::varchar[]) as ids (id), range(2) as parts (part))"
    assert (duckdb.execute(repeated_numbers(rows, ["part", "id"], "id"), [keys]).fetchall() != [(0,)]) == may_repeat


def test_a_comparison_that_runs_out_of_memory_is_made_in_parts(tmp_path, monkeypatch):
    project, spool = Project(tmp_path), DuckDBEngine.spool
    project.define("stock", [column("id", "varchar(9)", key=True), COLUMNS[1]])
    rows = dict.fromkeys([None, *range(50)], 0)
    project.load("stock", csv(rows))

    def with_little_memory(engine, sql):
        if "full join" in sql and "% 16 =" not in sql:
            raise duckdb.OutOfMemoryException("Out of Memory Error")
        return spool(engine, sql)

    monkeypatch.setattr(DuckDBEngine, "spool", with_little_memory)
    del rows[7]
    project.load("stock", csv(rows | {None: 1, 3: 1, 50: 1}))

    changes = {("+", None, "1"), ("+", "3", "1"), ("+", "50", "1"), ("-", "7", "0")}
    assert project.history("stock", "id", "qty")[1] == sorted(changes, key=repr)


@pytest.mark.parametrize(("limit", "groups"), [("100MB", 3), ("-1", 1)])
def test_long_rows_get_row_groups_that_fit_the_memory_limit(tmp_path, monkeypatch, limit, groups):
    monkeypatch.undo()
    with duckdb.connect(config={"memory_limit": limit, "threads": 1}) as con:
        [file] = stage.stage(con, "select repeat(md5(range::varchar), 32) as note from range(25000)", tmp_path).files

    assert (file.rows, pq.read_metadata(file.path).num_row_groups) == (25_000, groups)
