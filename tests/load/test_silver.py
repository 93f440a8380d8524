import shutil
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from deltalake import write_deltalake
from projects import SKU_AND_QTY, STAMP, TABLES, column

from easyfabric.errors import ConversionFailed, TableNotFound

EVERY_TYPE = {
    "bit": ("1", True),
    "tinyint": ("255", 255),
    "smallint": ("-3", -3),
    "int": (" 2.0 ", 2),
    "bigint": ("9223372036854775807", 9223372036854775807),
    "decimal(5,2)": ("1.010", Decimal("1.01")),
    "money": ("1.5", Decimal("1.5000")),
    "real": ("0.5", 0.5),
    "float": ("0.1", 0.1),
    "nvarchar(2)": (" long ", " long "),
    "time": ("13:05", "13:05"),
    "date": ("2024-03-01", date(2024, 3, 1)),
    "datetimeoffset": ("2024-03-01T13:05:00+02:00", datetime(2024, 3, 1, 11, 5, tzinfo=UTC)),
    "varbinary(max)": ("0x00FF", b"\x00\xff"),
}


def rejects(project):
    return project.rows("Meta.dbo", "rejects", "column_name", "value", "row_key")


def test_every_type_is_stored_so_that_another_reader_gets_its_value(project):
    project.define("kinds", [column("id", key=True), *(column(f"c{n}", kind) for n, kind in enumerate(EVERY_TYPE))])
    header = ",".join(["id", *(f"c{n}" for n in range(len(EVERY_TYPE)))])
    project.load("kinds", f"{header}\n1,{','.join(text for text, _ in EVERY_TYPE.values())}\n")
    (row,) = project.records("Silver.dbo", "kinds")
    assert [row[f"c{n}"] for n in range(len(EVERY_TYPE))] == [value for _, value in EVERY_TYPE.values()]


@pytest.mark.parametrize("keep_history", [True, False])
def test_a_live_value_that_fails_names_column_value_key_and_count(project, keep_history):
    project.define("stock", KeepHistory=keep_history)
    project.load("stock", "sku,qty\nP1,1\n")
    before = project.versions("stock", TABLES[2:])
    with pytest.raises(ConversionFailed, match=r"stock.yaml:\d+: column qty: 2 values .* '1,5' at sku = 'P2'") as error:
        project.load("stock", 'sku,qty\nP1,\nP2,"1,5"\nP3,many\n')
    remedies = ("DecimalSeparator", "SilverFilterQuery", "setnull", "quarantine")
    assert all(remedy in str(error.value) for remedy in remedies)
    assert project.versions("stock", TABLES[2:]) == before
    assert len(project.records("Bronze.dbo", "stock")) == 3
    assert rejects(project) == [("qty", "1,5", '{"sku":"P2"}'), ("qty", "many", '{"sku":"P3"}')]


def test_a_corrected_value_stops_blocking_and_is_recorded_once(project):
    project.define("stock")
    with pytest.raises(ConversionFailed):
        project.load("stock", "sku,qty\nP1,1.5\n")
    project.load("stock", "sku,qty\nP1,2\n")
    shutil.rmtree(project.root / "lakehouse/Silver")
    project.load("stock")
    assert project.history("stock", "qty", layer="Silver") == [[("+", None)], [("+", 2)]]
    assert rejects(project) == [("qty", "1.5", '{"sku":"P1"}')]


@pytest.mark.parametrize("keep_history", [True, False])
def test_setnull_records_failures_of_casts_and_expressions_but_not_plain_nulls(project, keep_history):
    ratio = {"SourceColumn": "ratio", "IsSilverOnly": True, "SilverDataType": "double"}
    columns = [*SKU_AND_QTY, ratio | {"SilverExpression": "1 / CAST(qty AS INT)"}]
    project.define("stock", columns, ConversionViolationAction="setnull", KeepHistory=keep_history)
    for _ in range(2):
        project.load("stock", "sku,qty\nP1,0\nP2,x\nP3,\nP4,2\n")
    assert project.rows("Silver.dbo", "stock", "sku", "qty", "ratio") == [
        ("P1", 0, None),
        ("P2", None, None),
        ("P3", None, None),
        ("P4", 2, 0.5),
    ]
    assert [row[:2] for row in rejects(project)] == [("qty", "x"), ("ratio", "0"), ("ratio", "x")]


def test_going_back_to_raise_judges_what_setnull_let_through(project):
    project.define("stock", ConversionViolationAction="setnull")
    project.load("stock", "sku,qty\nP1,x\n")
    project.define("stock")
    with pytest.raises(ConversionFailed):
        project.load("stock")


def test_a_key_that_fails_raises_under_setnull_until_it_is_gone(project):
    project.define("stock", [column("id", "int", key=True), column("qty")], ConversionViolationAction="setnull")
    project.load("stock", "id,qty\n,blank key\n")
    with pytest.raises(ConversionFailed, match="'x'"):
        project.load("stock", "id,qty\n,blank key\nx,1\n")
    project.load("stock", "id,qty\n,blank key\n")
    assert project.rows("Silver.dbo", "stock", "id", "qty") == [(None, "blank key")]


@pytest.mark.parametrize("keep_history", [True, False])
def test_colliding_keys_fail_and_the_filter_is_a_way_out(project, keep_history):
    columns = [column("shop", key=True), column("item", "int", key=True)]
    project.define("stock", columns, KeepHistory=keep_history)
    project.load("stock", "shop,item\na|b,7\n")
    with pytest.raises(ConversionFailed, match=r"'a\|b, 7' and 'a\|b, 007'|'a\|b, 007' and 'a\|b, 7'"):
        project.load("stock", "shop,item\na|b,7\na|b,007\n")
    way_out = {"SilverFilterQuery": "item NOT LIKE '0%'"}
    project.define("stock", columns, KeepHistory=keep_history, HistorySettings=way_out)
    project.load("stock")
    assert project.rows("Silver.dbo", "stock", "item") == [(7,)]


def test_a_changed_definition_rebuilds_and_warns_of_new_nulls(project):
    project.define("stock", [column("sku", key=True), column("qty")])
    project.load("stock", "sku,qty\nP1,many\n")
    project.load("stock", "sku,qty\nP1,2\n")
    identity = project.delta("Silver.dbo", "stock").metadata().id
    project.define("stock")
    project.load("stock")
    assert project.history("stock", "qty", layer="Silver") == [[("+", None)], [("+", 2)]]
    assert any("turned values NULL: 1 in qty" in warning for warning in project.warnings)
    assert project.delta("Silver.dbo", "stock").metadata().id == identity


def test_a_description_is_no_change_of_definition(project):
    project.define("stock")
    project.load("stock", "sku,qty\nP1,1\n")
    before = project.versions("stock", TABLES[1:])
    project.define("stock", Description="Stock")
    project.load("stock")
    assert project.versions("stock", TABLES[1:]) == before


def test_logic_that_reads_the_clock_rebuilds_on_every_run(project):
    seen = {"SourceColumn": "seen", "IsSilverOnly": True, "SilverDataType": "timestamp"}
    project.define("stock", [*SKU_AND_QTY, seen | {"SilverExpression": "current_timestamp()"}])
    project.load("stock", "sku,qty\nP1,1\n")
    first = project.rows("Silver.dbo", "stock", "seen")
    project.load("stock")
    assert project.rows("Silver.dbo", "stock", "seen") > first


def test_a_filter_that_reads_other_rows_is_judged_anew(project):
    project.define("stock", HistorySettings={"SilverFilterQuery": "SELECT max(qty) AS qty FROM his.t_stock"})
    project.load("stock", "sku,qty\nP1,1\n")
    project.load("stock", "sku,qty\nP1,1\nP2,2\n")
    assert project.rows("Silver.dbo", "stock", "sku") == [("P2",)]


def test_a_filter_that_fails_blocks_on_a_live_row_and_is_logged_for_an_old_one(project):
    project.define("stock", HistorySettings={"SilverFilterQuery": "qty > 0"})
    project.load("stock", "sku,qty\nP1,1\n")
    with pytest.raises(ConversionFailed, match=r"SilverFilterQuery fails on 1 row.*'x'"):
        project.load("stock", "sku,qty\nP1,x\n")
    project.load("stock", "sku,qty\nP1,2\n")
    assert project.history("stock", "qty", layer="Silver") == [[("+", 1)], [("-", 1)], [("+", 2)]]
    assert any("1 old row" in warning for warning in project.warnings)


@pytest.mark.parametrize("table", ["Silver.his", "Silver.dbo"])
def test_silver_mends_what_another_tool_did_to_it(project, table):
    project.define("stock")
    project.load("stock", "sku,qty\nP1,1\nP2,2\n")
    project.delta(table, "stock").delete("sku = 'P1'")
    project.load("stock")
    assert project.rows(table, "stock", "sku") == [("P1",), ("P2",)]


def test_silver_follows_a_history_that_was_restored_or_started_anew(project):
    project.define("stock")
    project.load("stock", "sku,qty\nP1,1\nP2,2\n")
    shutil.rmtree(project.path("Bronze.his", "stock"))
    project.load("stock", "sku,qty\nP3,3\n")
    assert project.history("stock", "sku", layer="Silver") == [[("+", "P3")]]


def test_silver_alone_reads_the_history_of_another_tool(project):
    project.define("stock", Layers="Silver")
    with pytest.raises(TableNotFound, match="another tool"):
        project.load("stock")
    for qty, stamp in ((1, 20240101000000), (2, 20240102000000)):
        rows = pa.table({"SKU": ["P1"], "QTY": [qty], STAMP: [stamp]})
        write_deltalake(project.path("Bronze.his", "stock"), rows, mode="append")
        project.load("stock")
        assert project.rows("Silver.dbo", "stock", "sku", "qty", STAMP) == [("P1", qty, stamp)]
    assert project.versions("stock", TABLES[:2]) == [None, 1]
