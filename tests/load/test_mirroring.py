import json

import pytest
from feed_files import load, numbered, parquet, versions
from projects import SKU_AND_QTY, TABLES, column

from easyfabric.errors import EasyFabricError

ONE, TWO, THREE = map(numbered, (1, 2, 3))
INITIAL, MARKED = "sku,qty\nP1,1\nP2,5\n", "sku,qty,__rowMarker__\n"


@pytest.fixture
def feed(project):
    project.define("stock", FeedFormat="mirroring")
    return project


def stock(project):
    return versions(project, "sku", "qty")


def metadata(**settings):
    return {"_metadata.json": json.dumps({"keyColumns": ["sku"]} | settings)}


def test_every_marker_an_added_column_and_a_file_of_keys(project):
    columns = [*SKU_AND_QTY, column("note")]
    project.define("stock", columns, {"FileType": None}, FeedFormat="mirroring", SourceTable="zone/stock")
    changes = {"sku": ["P3", "P1", "P4", "P5"], "qty": [3, 2, 4, 5], "note": list("abcd")}
    files = {
        numbered(1, "parquet"): parquet(sku=["P1", "P2"], qty=[1, 5]),
        numbered(2, "parquet"): parquet(sku=["P2"], __rowMarker__=[2]),
        numbered(3, "parquet"): parquet(**changes, __rowMarker__=[0, 1, 4, None]),
        f"_{numbered(4, 'parquet')}": b"PAR1",
        **metadata(),
    }
    load(project, {f"zone/stock/{name}": content for name, content in files.items()}, only=TABLES)
    assert project.rows("Silver.dbo", "stock", "sku", "qty", "note") == sorted(zip(*changes.values(), strict=True))
    assert project.command("verify", "--source").exit_code == 0
    assert project.warnings == []


def test_moved_files_are_neither_lost_nor_loaded_twice(feed):
    two, three = f"{MARKED}P1,2,1\n", f"{MARKED}P1,3,1\n"
    load(feed, {ONE: INITIAL})
    load(feed, {f"_FilesReadyToDelete/{ONE}": INITIAL, f"_ProcessedFiles/{TWO}": two, THREE: three})
    load(feed, {f"_FilesReadyToDelete/{TWO}": two, f"_ProcessedFiles/{THREE}": three, THREE: three})
    assert stock(feed) == {"P1": ["1", "2", "3"], "P2": ["5"]}
    assert feed.warnings == []


def test_a_gap_is_refused_until_the_file_is_there(feed):
    load(feed, {ONE: INITIAL})
    files = {THREE: f"{MARKED}P1,3,1\n"}
    with pytest.raises(EasyFabricError, match=f"{TWO} is missing"):
        load(feed, files)
    load(feed, files | {TWO: f"{MARKED}P1,2,1\n"})
    assert stock(feed)["P1"] == ["1", "2", "3"]


def test_a_folder_that_is_made_anew_replaces_the_table_and_counts_from_one(feed):
    same = f"{MARKED}P1,2,1\n"
    load(feed, {ONE: INITIAL, TWO: same, THREE: f"{MARKED}P3,3,0\n"})
    anew = {ONE: "sku,qty\nP1,7\nP3,3\n"}
    load(feed, anew)
    with pytest.raises(EasyFabricError, match=f"{TWO} is missing"):
        load(feed, anew | {THREE: f"{MARKED}P3,3,0\n"})
    load(feed, anew | {TWO: same})
    assert stock(feed) == {"P1": ["1", "2", "7", "2"], "P2": ["5", None], "P3": ["3"]}
    assert feed.warnings == []


def test_a_new_folder_that_may_lack_initial_files_deletes_nothing(feed):
    key = {"_metadata.json": '{"keyColumns": "sku"}'}
    load(feed, key | {ONE: "sku,qty\nP1,1\nP2,2\nP3,3\n"})
    begun = key | {ONE: "sku,qty\nP1,7\n", TWO: "sku,qty\nP2,2\n"}
    with pytest.raises(EasyFabricError, match="more parts may be on their way"):
        load(feed, begun)
    load(feed, begun | {THREE: "sku,qty\nP3,3\n"})
    assert stock(feed) == {"P1": ["1", "7"], "P2": ["2"], "P3": ["3"]}


def test_a_folder_that_is_made_anew_with_the_same_first_file(feed):
    load(feed, {ONE: INITIAL, TWO: f"{MARKED}P1,2,1\n", THREE: f"{MARKED}P3,3,0\n"})
    changed = {TWO: f"{MARKED}P2,6,1\n"}
    with pytest.raises(EasyFabricError, match="was loaded with other content"):
        load(feed, changed)
    load(feed, {ONE: INITIAL} | changed)
    assert stock(feed) == {"P1": ["1", "2", "1"], "P2": ["5", "6"], "P3": ["3", None]}


def test_order_by_modified_time(feed):
    files = metadata(fileDetectionStrategy="LastUpdateTimeFileDetection", isUpsertDefaultRowMarker=True)
    files |= {"z.csv": INITIAL, "b.csv": "sku,qty\nP1,2\n"}
    times = {"z.csv": "2024-03-01T13:00", "b.csv": "2024-03-01T13:01"}
    load(feed, files, times)
    load(feed, files | {"_ProcessedFiles/a.csv": "sku,qty\nP1,3\n"}, times)
    assert stock(feed) == {"P1": ["1", "2", "3"], "P2": ["5"]}
    assert feed.warnings == []


def test_a_folder_that_is_made_anew_uses_names_again_under_order_by_time(feed):
    by_time, same = metadata(fileDetectionStrategy="LastUpdateTimeFileDetection"), f"{MARKED}P1,2,1\n"
    times = {ONE: "2024-03-01T13:00", TWO: "2024-03-01T13:01", THREE: "2024-03-01T13:02"}
    old = {ONE: INITIAL, TWO: same, THREE: f"{MARKED}P1,3,1\n"}
    anew = [(ONE, "sku,qty\nP1,7\n"), (TWO, same), (THREE, f"{MARKED}P1,8,1\n")]
    for files in (old, *(dict(anew[:count]) for count in (1, 2, 3, 3))):
        load(feed, by_time | files, {name: times[name] for name in files})
    assert stock(feed) == {"P1": ["1", "2", "3", "7", "2", "8"], "P2": ["5", None]}


def test_text_properties(project):
    project.define("stock", [column("sku", key=True), column("note")], FeedFormat="mirroring")
    properties = {"ColumnSeparator": ";", "QuoteCharacter": "'", "NullValue": "N/A", "Encoding": "windows-1252"}
    text = "sku;note\r\nP1;'é;\\'x'\r\nP2;N/A\r\n".encode("cp1252")
    load(project, {ONE: text, **metadata(FileFormatTypeProperties=properties)})
    assert versions(project, "sku", "note") == {"P1": ["é;'x"], "P2": [None]}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({TWO: INITIAL}, f"{ONE} is missing"),
        ({ONE: INITIAL, **metadata(keyColumns=["sku", "qty"])}, "has the keyColumns 'sku', 'qty', and the key"),
        ({ONE: INITIAL, "_metadata.json": '{"keyColumns": '}, "_metadata.json is not valid JSON: .* line 1"),
        ({ONE: INITIAL, **metadata(keyColumns=[1])}, "does not have the keyColumns"),
        ({ONE: f"{MARKED}P1,1,3\n"}, "__rowMarker__ is none of 0, 1, 2, 4"),
        ({ONE: "sku,__rowMarker__\nP1,1\n"}, "it lacks 'qty'"),
        ({"a.csv": INITIAL}, "a.csv is not named by a number"),
    ],
)
def test_refusals(feed, files, message):
    with pytest.raises(EasyFabricError, match=message):
        load(feed, files)
    assert stock(feed) == {}
