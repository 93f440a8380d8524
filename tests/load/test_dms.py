import gzip

import pytest
from feed_files import BRONZE, load, parquet, versions
from projects import SKU_AND_QTY, TABLES, column

from easyfabric.errors import EasyFabricError

FIRST, SECOND = "LOAD00000001.csv", "LOAD00000002.csv"
MONDAY, TUESDAY, FRIDAY = (f"202403{day}-130500123.csv" for day in ("04", "05", "08"))
TIME = "2024-03-01 13:00:00.000000"


def define(project, **settings):
    project.define("stock", connection={"FileType": None}, FeedFormat="dms", SourceTable="*", **settings)


@pytest.fixture
def feed(project):
    define(project)
    return project


def stock(project):
    return versions(project, "sku", "qty")


@pytest.mark.parametrize(
    "files",
    [
        {FIRST: "P1,1\n", SECOND: "P2,5\n", MONDAY: "U,P1,NULL\nD,P2,\n"},
        {FIRST: f"I,{TIME},P1,1\nI,{TIME},P2,5\n", f"2024/03/04/{MONDAY}": f"U,{TIME},P1,\nD,{TIME},P2,\n"},
        {
            f"{FIRST}.gz": gzip.compress(f"at,qty,sku\n{TIME},1,P1\n{TIME},5,P2\n".encode()),
            f"{MONDAY}.gz": gzip.compress(f"Op,at,qty,sku\nU,{TIME},NULL,P1\nD,{TIME},,P2\n".encode()),
        },
        {
            "LOAD00000001.parquet": parquet(at=[TIME] * 2, sku=["P1", "P2"], qty=[1, 5]),
            "20240304-130500123.parquet": parquet(Op=["U", "D"], at=[TIME] * 2, sku=["P1", "P2"], qty=[None, 5]),
        },
    ],
    ids=["bare", "operation, time and date folders", "header and gzip", "parquet"],
)
def test_every_layout_loads_the_full_load_before_its_changes(feed, files):
    load(feed, files)
    assert stock(feed) == {"P1": ["1", None], "P2": ["5", None]}
    assert [row["sku"] for row in feed.records("Bronze.his", "stock") if row["SYSTEMEVENT"] == "delete"] == ["P2"]
    assert feed.warnings == []


def test_a_change_that_was_cached_during_the_full_load_follows_it(feed):
    load(feed, {FIRST: f"{TIME},P1,1\n", "20240301-130500123.csv": "U,2024-03-01 12:59:00.000000,P1,2\n"})
    assert stock(feed) == {"P1": ["1", "2"]}


def test_a_reload_deletes_what_it_lacks_and_repeats_no_version(feed):
    old = {MONDAY: "U,P1,2\nI,P4,4\n"}
    load(feed, {FIRST: "P1,1\nP2,5\n", SECOND: "P3,3\n", **old})
    reloaded = {FIRST: "P1,7\n", SECOND: "P3,3\n", **old, FRIDAY: "U,P1,8\n"}
    load(feed, reloaded)
    load(feed, reloaded, only=TABLES)
    assert stock(feed) == {"P1": ["1", "2", "7", "8"], "P2": ["5", None], "P3": ["3"], "P4": ["4", None]}
    assert feed.command("verify", "--source").exit_code == 0
    assert feed.warnings == []


def test_a_reload_that_may_lack_parts_deletes_nothing(feed):
    third = {"LOAD00000003.csv": "P3,3\n"}
    load(feed, {FIRST: "P1,1\n", SECOND: "P2,5\n", **third})
    for begun in ({FIRST: "P1,7\n"}, {FIRST: "P1,7\n", SECOND: "P2,6\n"}):
        with pytest.raises(EasyFabricError, match="more parts may be on their way"):
            load(feed, begun, dict.fromkeys(begun, "2024-03-06T09:00"))
    load(feed, begun | third)
    assert stock(feed) == {"P1": ["1", "7"], "P2": ["5", "6"], "P3": ["3"]}


@pytest.mark.parametrize(
    ("files", "options"),
    [
        ({MONDAY: "U,P1,7\n"}, {}),
        ({FIRST: "P1,7\nP8,8\nP9,9\n", SECOND: "P7,7\n"}, {}),
        ({}, {"allow_deletes": True}),
    ],
    ids=["changes follow", "a short last part", "allowed"],
)
def test_a_finished_reload_deletes(feed, files, options):
    load(feed, {FIRST: "P1,1\n", SECOND: "P2,5\n"})
    load(feed, {FIRST: "P1,7\n"} | files, **options)
    assert stock(feed)["P2"] == ["5", None]


@pytest.mark.parametrize(("is_whole", "expected"), [(True, ["5", None]), (False, ["5"])])
def test_a_reload_of_one_large_part_needs_a_setting(feed, is_whole, expected):
    load(feed, {FIRST: "P1,1\nP2,5\n"})
    with pytest.raises(EasyFabricError, match=r"more parts may be on their way.*WholeSnapshots: true"):
        load(feed, {FIRST: "P1,7\n" + "".join(f"{number:0500},1\n" for number in range(2200))})
    define(feed, WholeSnapshots=is_whole)
    feed.load("stock", only=BRONZE)
    assert stock(feed)["P2"] == expected


def test_a_short_part_does_not_end_a_parallel_reload(feed):
    load(feed, {"LOAD01000001.csv": "P1,1\nP2,5\n"})
    with pytest.raises(EasyFabricError, match="more parts may be on their way"):
        load(feed, {"LOAD01000001.csv": "P1,7\nP8,8\nP9,9\n", "LOAD02000001.csv": "P7,7\n"})


@pytest.mark.parametrize(
    ("are_kept", "expected"),
    [(True, {"P1": ["1", None, "7", "8"], "P2": ["5", None]}), (False, {"P1": ["1", "7", "8"], "P2": ["5"]})],
)
def test_a_truncate_is_refused_until_it_is_known_who_removes_files(feed, are_kept, expected):
    load(feed, {FIRST: "P1,1\nP2,5\n"})
    files = {MONDAY: "I,P1,7\nU,P1,8\n"}
    with pytest.raises(EasyFabricError, match="how DMS shows a truncate, and it inserts keys that are live"):
        load(feed, files)
    define(feed, FilesAreKept=are_kept)
    load(feed, files)
    load(feed, files | {TUESDAY: "I,P3,3\n"}, only=TABLES)
    assert stock(feed) == expected | {"P3": ["3"]}
    assert feed.command("verify", "--source").exit_code == 0
    assert feed.warnings == []


def test_an_update_of_a_live_key_shows_that_removed_files_are_no_truncate(feed):
    define(feed, FilesAreKept=True)
    load(feed, {FIRST: "P1,1\nP2,5\nP3,3\n"})
    load(feed, {MONDAY: "I,P1,1\nU,P2,6\n"})
    assert (stock(feed), feed.warnings) == ({"P1": ["1"], "P2": ["5", "6"], "P3": ["3"]}, [])


@pytest.mark.parametrize(
    ("files", "remedy", "live"),
    [({}, {FIRST: ""}, []), ({MONDAY: "I,P3,3\n"}, {FIRST: "P3,3\n"}, [("P3",)])],
    ids=["no file", "only new keys"],
)
def test_check_fails_where_removed_files_may_be_a_truncate(feed, files, remedy, live):
    load(feed, {FIRST: "P1,1\nP2,5\n"})
    load(feed, files)
    assert "how DMS shows a truncate" in " ".join(feed.command("check").output.split())
    define(feed, AllowEmptySource=not live)
    load(feed, remedy, only=TABLES)
    assert feed.rows("Silver.dbo", "stock", "sku") == live


def test_an_emptied_folder_whose_files_are_kept_is_refused_until_its_next_file(feed):
    define(feed, FilesAreKept=True)
    load(feed, {FIRST: "P1,1\n"})
    with pytest.raises(EasyFabricError, match="has no file left"):
        load(feed, {})
    load(feed, {MONDAY: "I,P3,3\n"})
    assert stock(feed) == {"P1": ["1", None], "P3": ["3"]}


def test_a_reload_that_only_adds_rows_is_no_grown_file(feed):
    load(feed, {FIRST: "P1,1\n", MONDAY: "U,P1,2\n"})
    load(feed, {FIRST: "P1,1\nP2,2\n"})
    assert stock(feed) == {"P1": ["1", "2", "1"], "P2": ["2"]}


def test_changes_from_before_a_reload_go_first_and_a_leftover_part_is_left_out(feed):
    times = {SECOND: "2024-03-01T13:00", MONDAY: "2024-03-04T13:05", FRIDAY: "2024-03-08T13:05"}
    load(feed, {FIRST: "P1,1\n", SECOND: "P2,5\n"}, dict.fromkeys((FIRST, SECOND), times[SECOND]))
    files = {FIRST: "P1,7\nP3,3\n", SECOND: "P2,5\n", MONDAY: "U,P1,2\n", FRIDAY: "U,P3,4\n"}
    load(feed, files, times | {FIRST: "2024-03-06T09:00"})
    assert stock(feed) == {"P1": ["1", "2", "7"], "P2": ["5", None], "P3": ["3", "4"]}


def test_the_timestamp_column_places_a_reload_among_changes_that_are_loaded(feed):
    changes = {MONDAY: f"U,{TIME},P1,2\n", FRIDAY: f"U,{TIME},P2,6\n"}
    load(feed, {FIRST: f"{TIME},P1,1\n{TIME},P2,5\n", **changes})
    later = TIME.replace("-01 ", "-06 ")
    load(feed, {FIRST: f"{later},P1,7\n{later},P2,5\n", **changes})
    assert stock(feed) == {"P1": ["1", "2", "7"], "P2": ["5", "6"]}


def test_a_change_that_may_be_older_than_a_reload_is_refused(feed):
    load(feed, {FIRST: "P1,1\n"})
    files = {FIRST: "P1,7\n", MONDAY: "U,P1,8\n"}
    with pytest.raises(EasyFabricError, match=f"unknown whether DMS wrote {MONDAY} before or after"):
        load(feed, files, {MONDAY: "2025-01-01T00:00"})
    load(feed, files)
    assert stock(feed) == {"P1": ["1", "7", "8"]}


def test_a_late_part_undoes_no_change(feed):
    files = {FIRST: "P1,1\n", MONDAY: "U,P1,2\nU,P2,6\nD,P3,\n"}
    load(feed, files)
    late = {SECOND: "P2,5\nP3,3\nP4,4\n"}
    with pytest.raises(EasyFabricError, match="came after later changes, whose files are gone"):
        load(feed, {FIRST: files[FIRST]} | late)
    load(feed, files | late)
    load(feed, files | late)
    assert stock(feed) == {"P1": ["1", "2"], "P2": ["6"], "P4": ["4"]}


def test_a_late_file_of_changes_is_refused_until_the_later_load_is_taken_back(feed):
    load(feed, {FIRST: "P1,1\n"})
    load(feed, {TUESDAY: "U,P1,3\n"}, run_id="early")
    files = {MONDAY: "U,P1,2\n", TUESDAY: "U,P1,3\n"}
    with pytest.raises(EasyFabricError, match=f"{MONDAY} came after later changes"):
        load(feed, files)
    assert feed.command("rollback", "stock", "--run-id", "early", "--yes").exit_code == 0
    load(feed, files)
    assert stock(feed) == {"P1": ["1", "2", "3"]}


def test_a_reload_in_another_file_type(feed):
    load(feed, {FIRST: "P1,1\nP2,5\n", MONDAY: "U,P1,2\n"})
    load(feed, {"LOAD00000001.parquet": parquet(sku=["P1"], qty=[7])})
    assert stock(feed) == {"P1": ["1", "2", "7"], "P2": ["5", None]}


def test_a_value_that_names_the_key_is_no_header(project):
    project.define("stock", [column("id", key=True), column("country")], FeedFormat="dms")
    load(project, {FIRST: "1,ID\n"})
    assert versions(project, "id", "country") == {"1": ["ID"]}


def test_an_added_column_and_the_text_null(project):
    columns = [*SKU_AND_QTY, column("note", IsOptional=True, NullValues=[])]
    project.define("stock", columns, FeedFormat="dms")
    load(project, {FIRST: f"{TIME},NULL,1\n", MONDAY: f"U,{TIME},NULL,2,NULL\n"})
    assert versions(project, "sku", "qty", "note") == {"NULL": [("1", None), ("2", "NULL")]}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({FIRST: "P1,1\n", "LOAD00000003.csv": "P3,3\n"}, "lacks LOAD00000002"),
        ({MONDAY: "U,P1,1\nX,P2,2\n"}, f"{MONDAY}: a row's Op is none of D, I, U"),
        ({FIRST: "sku,amount\nP1,1\n"}, "lacks the declared column 'qty'"),
        ({FIRST: "P1,1\n", "copy.csv": "P1,2\n"}, "copy.csv is not named like a file of DMS"),
    ],
)
def test_refusals(feed, files, message):
    with pytest.raises(EasyFabricError, match=message):
        load(feed, files)
    assert stock(feed) == {}
