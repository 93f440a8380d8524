"""The reading settings that act in a load, beyond what a reader does with one file."""

import os
import time

import pyarrow as pa
import pytest
from deltalake import write_deltalake
from projects import SKU_AND_QTY, column

from easyfabric.engines.database import open_database
from easyfabric.errors import DeliveryRefused, UnreadableFile
from easyfabric.lake.lakehouse import Lakehouse
from easyfabric.load.delivery.unmatched_files import report_unmatched_files
from easyfabric.metadata import load_project
from easyfabric.runlog import RunLog, init_logging

BRONZE = ("Bronze.dbo", "Bronze.his")
SKU = column("sku", key=True)


def test_bad_rows_go_to_the_rejects_and_nothing_is_deleted(project):
    project.define("s", MaxBadRows=1, SkipIfSourceUnchanged=True)
    project.load("s", "sku,qty\nP1,4\nP2,5\n", BRONZE)
    for _ in range(2):
        project.load("s", "sku,qty\nP1,6\nP2,5,x\n", BRONZE)
    assert project.history("s", "sku", "qty")[1:] == [[("+", "P1", "6")]]
    assert project.rows("Meta.dbo", "rejects", "objectname", "file", "line", "value") == [
        ("t_s", "data.csv", "3", "P2,5,x")
    ]
    with pytest.raises(UnreadableFile, match=r"2 malformed rows, first in a\.csv, line 3, and MaxBadRows"):
        project.load("s", {"a.csv": "sku,qty\nP1,7\nx\n", "b.csv": "sku,qty\nP2,7\nx\n"}, BRONZE)
    project.load("s", "sku,qty\nP1,6\n", BRONZE)
    assert [row[:2] for row in project.history("s", "sku")[2]] == [("-", "P2")]


def test_trim_and_null_values_act_from_bronze_on(project):
    columns = [
        SKU,
        column("note"),
        column("raw", Trim=False, NullValues=[]),
        column("both", SourceExpression="concat_ws('|', note, other, input_file_name(), 'input_file_name()')"),
    ]
    project.define("s", columns, Trim=True, NullValues=["NULL", "\\N"])
    project.load("s", "sku,note,raw,other\n P1 ,NULL ,NULL,\\N\nP2,  , a, b \n", BRONZE)
    assert project.rows("Bronze.his", "s", "sku", "note", "raw", "both") == [
        ("P1", None, "NULL", "data.csv|input_file_name()"),
        ("P2", None, " a", "b|data.csv|input_file_name()"),
    ]


@pytest.mark.parametrize(
    ("settings", "content"),
    [
        ({}, "amt,x,amt,sku\n4,x,5,P1\n"),
        ({"Header": False}, "4,x,5,P1\n"),
        ({"FixedWidths": [4, 4, 4, 4]}, "amt x   amt sku\n4   x   5   P1\n"),
    ],
)
def test_two_columns_of_one_name(project, settings, content):
    columns = [
        column("amt", Occurrence=1),
        column("x", IsActive=False),
        column("amt", Occurrence=2, Dataplatformname="usd"),
        column("file", SourceExpression="concat(input_file_name(), amt, usd)"),
        SKU,
    ]
    project.define("s", columns, **settings)
    project.load("s", content, BRONZE[:1])
    assert project.rows("Bronze.dbo", "s", "sku", "amt", "usd", "file") == [("P1", "4", "5", "data.csv45")]


def test_a_parquet_folder_with_a_delta_log_is_read_as_that_table(project):
    project.define("s", connection={"FileType": "parquet"}, SourceTable="stock/")
    for sku in ("P1", "P2"):
        rows = pa.table({"sku": [sku], "qty": [4]})
        write_deltalake(project.root / "lakehouse/Bronze/Files/s/stock", rows, mode="overwrite")
    project.load("s", only=BRONZE)
    assert project.history("s", "sku") == [[("+", "P2")]]
    assert project.command("preview", "s").exit_code == 0
    project.define("s", connection={"FileType": "parquet"}, SourceTable="stock/", SourceFilter="part")
    with pytest.raises(DeliveryRefused, match="FileType: delta"):
        project.load("s", only=BRONZE)


def test_text_that_needs_a_setting_is_warned_of(project):
    project.define("s", [SKU, column("a"), column("b"), column("c"), column("d", NullValues=["-"])])
    project.load("s", """sku,a,b,c,d\n="01",NULL,x  ,'q',NULL\n""", BRONZE[:1])
    expected = [("'sku'", "UnwrapExcelText"), ("'a'", "NullValues"), ("'b'", "Trim"), ("'c'", "Quote")]
    for warning, (name, key) in zip(project.warnings, expected, strict=True):
        assert name in warning and key in warning and "'d'" not in warning


@pytest.mark.parametrize(
    ("cell", "kept", "cleaned", "value"),
    [
        ("NULL", {"NullValues": []}, {"NullValues": ["NULL"]}, None),
        (" x", {"Trim": False}, {"Trim": True}, "x"),
        ('="01"', {"UnwrapExcelText": False}, {"UnwrapExcelText": True}, "01"),
        ("'x'", {"Quote": '"'}, {"Quote": "'"}, "x"),
    ],
)
def test_a_column_full_of_such_text_is_refused_until_a_setting_decides(project, cell, kept, cleaned, value):
    project.define("s", [SKU, column("a")])
    with pytest.raises(DeliveryRefused, match=f"values in 'a' .*{next(iter(kept))}"):
        project.load("s", "sku,a\n" + "".join(f"P{number},{cell}\n" for number in range(10)), BRONZE[:1])
    for settings, expected in ((kept, cell), (cleaned, value)):
        project.define("s", [SKU, column("a")], **settings)
        project.load("s", only=BRONZE)
        assert set(project.rows("Bronze.dbo", "s", "a")) == {(expected,)}


@pytest.mark.parametrize("key", ["SourceFilterQuery", "SilverFilterQuery"])
def test_a_total_in_any_file_is_refused_unless_a_filter_drops_it(project, key):
    files = {"a.csv": "sku,qty\nP1,4\nTotal,4\n", "b.csv": "sku,qty\nP2,5\nTotal Energies,1\n"}
    project.define("s", HistorySettings={key: "sku <> 'P2'"}, BronzeLoadViolationAction="continue")
    with pytest.raises(DeliveryRefused, match=r"a\.csv: the last row looks like a total"):
        project.load("s", files)
    project.define("s", HistorySettings={key: "sku <> 'Total'"})
    project.load("s")
    assert project.rows("Silver.dbo", "s", "sku") == [("P1",), ("P2",), ("Total Energies",)]


def test_new_files_that_match_no_object_are_warned_of_once(project):
    def build():
        init_logging()
        metadata, warnings = load_project(project.root), []
        lakehouse = Lakehouse(metadata.config)
        with open_database(project.root) as con:
            report_unmatched_files(con, lakehouse, RunLog(lakehouse), metadata, ["t_s"], warnings.append)
        project.load("s", only=BRONZE[:1])
        return warnings

    project.define("s", SKU_AND_QTY, SourceFilter="2024")
    project.define("off", SKU_AND_QTY, {"BronzeFolder": "s"}, SourceTable="off.csv", IsActive=False)
    project.deliver("s", dict.fromkeys(["s_2024.csv", "off.csv", "read.me", ".hidden.csv"], "sku,qty\nP1,4\n"))
    assert build() == []
    now = time.time()
    os.utime(project.write("lakehouse/Bronze/Files/s/s_2025.csv", "sku,qty\n"), (now, now))
    (warning,) = build()
    assert "1 new file in Bronze/Files: 's/s_2025.csv'" in warning
    assert build() == []
