"""The small files of one delivery land together, and each is still judged by itself."""

import gzip
import io
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from projects import Project, column

from easyfabric.engines.database import open_database
from easyfabric.errors import EasyFabricError
from easyfabric.load.delivery import staged_parts
from easyfabric.sources import formats

LANDING = ("Bronze.dbo",)


def zipped(**members):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(f"{name}.csv", content)
    return packed.getvalue()


def parquet(**columns):
    pq.write_table(pa.table(columns), written := io.BytesIO())
    return written.getvalue()


def outcome(root, files, kind="csv", **settings):
    project = Project(root)
    origin = column("origin", "varchar(99)", SourceExpression="input_file_name()")
    columns = [column("sku", key=True), column("note", IsOptional=True), column("shop", IsOptional=True), origin]
    project.define("stock", columns, {"FileType": kind}, SourceTable="**/*.data", **settings)
    try:
        project.load("stock", {f"{name}.data": content for name, content in files.items()}, only=LANDING)
    except EasyFabricError as error:
        return str(error)
    rows = project.rows("Bronze.dbo", "stock", "sku", "note", "shop", "origin")
    (facts,) = project.loads("stock", "Bronze.dbo")
    return rows, project.warnings, facts["files"], facts["files_skipped"], facts["source_in"], facts.get("bad_rows")


@pytest.fixture
def both_ways(tmp_path, monkeypatch):
    def load(*arguments, **settings):
        gathered = outcome(tmp_path / "gathered", *arguments, **settings)
        monkeypatch.setattr(formats, "SMALL_FILE_BYTES", -1)
        assert gathered == outcome(tmp_path / "apart", *arguments, **settings)
        return gathered

    return load


def test_each_csv_file_has_its_own_header_encoding_and_bad_rows(both_ways):
    files = {
        "1": "sku,note\n1,a\n",
        "2": "Stock\nnote;sku;extra\né;2;x\n".encode("utf-16"),
        "shop=north/3": "sku\n3\n",
        "4": gzip.compress(b'sku,note\r\n4,""\r\n'),
        "5": "sku,note\n5,a,b\n6,b\n",
        "6": b"sku,note\n7,\xe9\n",
        "7": "sku,note\n",
        "8": zipped(a="sku\n8\n", b="note,sku\nz,9\n"),
        "9": zipped(a="sku,note\n" + "".join(f"z{number},\n" for number in range(1100))),
    }
    rows, warnings, _, skipped, _, bad_rows = both_ways(files, MaxBadRows=1, BronzeLoadViolationAction="continue")
    assert {("2", "é", None, "2.data"), ("3", None, "north", "shop=north/3.data")} < set(rows)
    assert (len(rows), skipped, bad_rows) == (1107, ["6.data"], 1)
    assert any("5.data, line 2" in warning for warning in warnings)


@pytest.mark.parametrize(
    ("kind", "good", "bad", "message"),
    [
        ("csv", "sku,note\n1,a\n", "sku,note\n2,a\n3\n", "2.data, line 3: the row has 1 value"),
        ("csv", "sku,note\n1,a\n", "sku,note\n2,5\nTotal,5\n", "2.data: the last row looks like a total"),
        ("json", '{"sku": 1.10}', '{"sku": 2}\n{"sku": 3', "2.data, line 2: it is not valid JSON"),
        ("json", '{"sku": 1.10}', '{"sku": "\\ud800"}', "2.data: the value"),
    ],
)
def test_a_refusal_names_the_file(both_ways, kind, good, bad, message):
    assert message in both_ways({"1": good, "2": bad}, kind)


def test_a_total_is_refused_as_the_only_row_of_a_file_without_a_header(both_ways):
    assert "2.data: the last row looks like a total" in both_ways({"1": "1,a,b\n", "2": "Total,5,6\n"}, Header=False)


def test_parquet_files_keep_the_text_of_their_types(both_ways):
    rows, *_ = both_ways({"1": parquet(sku=[1], note=[1.5]), "2": parquet(note=[True], sku=["b"])}, "parquet")
    assert rows == [("1", "1.5", None, "1.data"), ("b", "true", None, "2.data")]


def test_excel_text_is_unwrapped_once(both_ways):
    rows, *_ = both_ways({"1": 'sku\n"=""=""""1"""""""\n', "2": 'sku\n="02"\n'}, UnwrapExcelText=True)
    assert [row[0] for row in rows] == ["02", '="1"']


def test_rows_keep_their_order_across_small_and_large_files(tmp_path, monkeypatch):
    monkeypatch.setattr(staged_parts, "GATHERED_BYTES", 1000)
    # Each file has its own key and the next one, so only the right order gives each key its own file's note.
    files = {str(n): f"sku,note\n{n},early\n{n},{n}\n{n + 1},{n}\n" + "\n" * 40_000 * (n % 4 == 3) for n in range(10)}
    rows, *_ = outcome(tmp_path, files, BronzeKeyViolationAction="keepone")
    assert {row[0]: row[1] for row in rows} == {str(n): str(min(n, 9)) for n in range(11)}


def test_rows_keep_their_order_under_a_profile_that_gives_it_up(tmp_path, monkeypatch):
    notes = {str(sku): [f"{sku}.{number}" for number in range(40)] for sku in range(20)}
    files = {}
    for sku, values in notes.items():
        pq.write_table(pa.table({"sku": [sku] * 40, "note": values}), written := io.BytesIO(), row_group_size=1)
        files[sku] = written.getvalue()
    with open_database(tmp_path, preserve_insertion_order="false", threads="4") as con:
        monkeypatch.setattr("projects._database", lambda: con)
        rows, *_ = outcome(tmp_path, files, "parquet", BronzeKeyViolationAction="keepone")
    assert {row[0]: row[1] for row in rows} == {sku: values[-1] for sku, values in notes.items()}


@pytest.mark.parametrize(
    ("kind", "content"),
    [
        ("csv", "sku,qty\n{},1\n"),
        ("json", '{{"sku": {}, "qty": 1}}'),
        ("xml", "<a><b><sku>{}</sku><qty>1</qty></b></a>"),
    ],
)
def test_many_files_land_in_one(tmp_path, kind, content):
    project = Project(tmp_path)
    project.define("stock", connection={"FileType": kind}, SourceTable=f"*.{kind}")
    project.load("stock", {f"{number}.{kind}": content.format(number) for number in range(50)}, only=LANDING)
    assert len(project.delta("Bronze.dbo", "stock").file_uris()) == 1
    assert {row["sku"] for row in project.records("Bronze.dbo", "stock")} == set(map(str, range(50)))
