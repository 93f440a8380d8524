"""What a green build may have lost fails `check`, until it is put right or accepted."""

import json
import os
import time
from functools import partial

import pytest
from projects import column

from easyfabric.engines.database import open_database
from easyfabric.lake.lakehouse import Lakehouse
from easyfabric.load.delivery.unmatched_files import report_unmatched_files
from easyfabric.metadata import load_project
from easyfabric.runlog import RunLog, init_logging

BRONZE = ("Bronze.dbo", "Bronze.his")
TEXT = [column("sku", key=True), column("qty")]
KEEPS_ROWS = {"HistorySettings": {"BronzeSkipDelete": True}}
A, B, BOTH = "sku,qty\nA,1\n", "sku,qty\nB,1\n", "sku,qty\nA,2\nB,1\n"


def losses(project):
    found = json.loads(project.command("check", "--json").stdout)["findings"]
    return [finding["message"] for finding in found if finding["kind"] == "loss"]


def test_a_loss_outlasts_later_loads_until_its_object_is_accepted(project):
    project.define("other")
    project.define("stock", TEXT, HistorySettings={"BronzeDeleteFilterQuery": "CAST(qty AS INT) > 0"})
    for delivery in ("sku,qty\nA,x\nB,1\n", B, B):
        project.load("stock", delivery, BRONZE)
    project.load("stock", BOTH, BRONZE)
    assert project.command("accept", "other").stdout == "Accepted 0 findings.\n"
    (found,) = losses(project)
    assert "failed on 1 old row" in found and "`easyfabric accept t_stock`" in found
    assert project.command("accept", "t_stock").stdout == "Accepted 1 finding.\n"
    assert losses(project) == []


def test_a_rebuild_that_turns_values_null_is_a_loss_and_a_wider_filter_is_none(project):
    project.define("stock", TEXT, HistorySettings={"SilverFilterQuery": "sku = 'A'"})
    project.load("stock", "sku,qty\nA,many\nB,\n")
    project.define("stock", TEXT)
    project.load("stock", "sku,qty\nA,1\nB,\n")
    assert project.warnings == []
    project.define("stock")
    project.load("stock")
    assert ["turned values NULL: 1 in qty" in found for found in losses(project)] == [True]


@pytest.mark.parametrize(
    ("source", "correction", "is_lost"), [("*.csv", B, True), ("*.csv", BOTH, False), ("1.csv", B, False)]
)
def test_a_correction_that_leaves_earlier_rows(project, source, correction, is_lost):
    project.define("stock", SourceTable=source, FileMode="each", **KEEPS_ROWS)
    project.load("stock", {"1.csv": A}, BRONZE)
    project.load("stock", {"1.csv": correction}, BRONZE)
    assert ["rows of the earlier file stay" in found for found in losses(project)] == [True] * is_lost


@pytest.mark.parametrize(("settings", "is_lost"), [(KEEPS_ROWS, True), ({}, False)])
def test_a_delivery_lost_before_history_is_a_loss_unless_the_next_replaces_it(project, settings, is_lost):
    project.define("stock", **settings)
    project.load("stock", A, BRONZE[:1])
    for file in project.path("Bronze.dbo", "stock").glob("*.parquet"):
        file.unlink()
    project.load("stock", B, BRONZE)
    assert ["lost before it reached history" in found for found in losses(project)] == [True] * is_lost


def look_for_other_files_and_load(project):
    init_logging()
    metadata = load_project(project.root)
    log = RunLog(lakehouse := Lakehouse(metadata.config))
    with open_database(project.root) as con:
        report_unmatched_files(con, lakehouse, log, metadata, ["t_s"], project.warnings.append)
    log.flush()
    project.load("s", only=BRONZE[:1])


@pytest.mark.parametrize(
    ("new_files", "is_lost"),
    [
        (["stock_2.csv", "manifest.json", "stock_2.txt", "depots.csv"], False),
        (["stock_2.csv", "Copy of Stock-3.csv"], True),
        (["stock_2.csv", "stock_3.xlsx"], True),
        (["export.csv"], True),
        (["readme.txt"], False),
    ],
)
def test_a_stray_file_is_a_loss_only_if_it_may_be_a_delivery(project, new_files, is_lost):
    project.define("s", SourceTable="stock_*.csv", FileMode="latest")
    project.deliver("s", {"stock_1.csv": A, "stocktakes.csv": A})
    look_for_other_files_and_load(project)
    now = time.time()
    for name in new_files:
        os.utime(project.write(f"lakehouse/Bronze/Files/s/{name}", A), (now, now))
    look_for_other_files_and_load(project)
    assert [new_files[-1] in found for found in losses(project)] == [True] * is_lost
    assert new_files[-1] in project.warnings[-1]


def test_a_file_that_no_object_loads_is_a_loss_until_it_is_renamed(project):
    build = partial(look_for_other_files_and_load, project)
    project.define("s", FileMode="latest", SourceOrder=r"s_(\d+)")
    project.deliver("s", {"s_1.csv": A, "Archive/s_0.csv": A})
    build()
    assert project.warnings == []
    renamed, now = project.write("lakehouse/Bronze/Files/s/stock-2.csv", A), time.time()
    os.utime(renamed, (now, now))
    build()
    build()
    assert ["1 new file in Bronze/Files: 's/stock-2.csv'" in found for found in losses(project)] == [True]
    project.define("s", [TEXT[0], column("qty", Classification="sensitive")], FileMode="latest", SourceOrder=r"_(\d+)")
    assert ["is withheld" in found for found in losses(project)] == [True]
    renamed.rename(renamed.with_name("s_2.csv"))
    build()
    assert losses(project) == []


@pytest.mark.parametrize(
    ("settings", "file", "named"),
    [
        ({"Filter": "qty > 0"}, {}, "Filter"),
        ({"Columns": [column("sku", Key=True)]}, {}, "Key"),
        ({"KeepHistory": False, **KEEPS_ROWS}, {}, "BronzeSkipDelete has no effect"),
        ({}, {"Table": {"SourceTable": "a"}}, "metadata/stray.yaml"),
        ({}, {"DateFormat": "dd-MM-yyyy"}, "metadata/stray.yaml"),
        ({"x-Colour": "red", "SilverLoadType": "merge"}, {"notes": "mine"}, None),
    ],
)
def test_a_setting_that_the_loads_go_without_fails_check(project, settings, file, named):
    project.define("stock", **settings)
    if file:
        project.write("metadata/stray.yaml", file)
    found = json.loads(project.command("check", "--json").stdout)["findings"]
    assert [named in each["message"] for each in found if each["kind"] == "ignored"] == [True] * bool(named)


def test_a_key_that_says_nothing_about_the_rows_only_warns(project):
    for name in ("stock", "other"):
        project.define(
            name, [column("sku", key=True, Comment="old")], Owner="Sales", Layers="Bronze", SilverLoadOrder=5
        )
    verdict = json.loads(project.command("check", "--json").stdout)
    assert "ignored" not in [each["kind"] for each in verdict["findings"]]
    assert [each["message"].endswith("in 1 other file.") for each in verdict["warnings"]] == [True] * 3


def test_an_old_snapshot_that_replaces_a_newer_one_is_a_loss(project):
    project.define("stock", FileMode="each")
    project.load("stock", {"1.csv": A, "2.csv": BOTH}, BRONZE)
    project.load("stock", {"1.csv": B, "2.csv": BOTH, "3.csv": BOTH}, BRONZE)
    assert losses(project) == []
    project.load("stock", {"1.csv": A, "2.csv": BOTH, "3.csv": BOTH}, BRONZE)
    assert ["now show 1.csv, which sorts before 3.csv" in found for found in losses(project)] == [True]
