"""A lakehouse that a release wrote opens, whole, in every later one. Never write a fixture again: add another.

Format 1 holds three objects, with their metadata and their last files:
- stock: three loads, a rejected value, a retired column, a key spelled 007, and a delivery that only landed
- dated: FileMode each, with the load of its third file rolled back and that file corrected
- plain: no history

Format 2 holds, with its metadata, models and last files:
- stock: a rollback, an erased key 9, a quarantined version, and a delivery that only landed
- feed: LoadMode changes in order of rows, whose second file only landed
- item: a dimension that has lost its member 9; names: a seed outside the layers

Format 3 holds, with its metadata, models, last files and a backup:
- stock: a rollback, an erased key 9, a quarantined version, a confidential column, and a delivery that only landed
- feed: SequenceBy; events: a Debezium feed; renamed: an object that was called old
- item: a dimension that has lost its member 9; levels: a fact; moves: an incremental model
"""

import shutil

import pytest
from projects import STAMP, TABLES

from easyfabric.errors import DeliveryRefused
from easyfabric.lake.snapshot import open_table
from easyfabric.lake.table import Table
from easyfabric.load.bronze import state
from easyfabric.load.bronze.state import HistoryDefinition


@pytest.fixture
def stored(project):
    project.unpack("format-1")
    return project


def test_format_1_is_continued(stored):
    before = stored.records("Bronze.his", "stock")
    stored.load("stock", "id,qty\n007,5\n")
    assert all(row in stored.records("Bronze.his", "stock") for row in before)
    assert stored.history("stock", "id", "qty", "bin") == [
        [("+", "007", "1", "A"), ("+", "2", "many", "B")],
        [("+", "2", "2", "B")],
        [("+", "3", "3", None)],
        [("+", "4", "4", None)],
        [("+", "007", "5", None), ("-", "2", "2", "B"), ("-", "3", "3", None), ("-", "4", "4", None)],
    ]
    assert stored.rows("Silver.dbo", "stock", "id", "qty") == [(7, 5)]
    assert stored.rows("Meta.dbo", "rejects", "value") == [("many",)]


def test_format_1_remembers_its_files_and_its_rollback(stored):
    stored.load("dated")
    assert stored.rows("Silver.his", "dated", "qty", STAMP) == [
        (day, 20250100000000 + day * 10**6) for day in (1, 2, 3)
    ]


def test_format_1_builds_through_dbt_and_its_log_goes_on(stored):
    logged = stored.records("Meta.dbo", "row_count_log")
    run = stored.easyfabric("build")
    assert run.code == 0, run.output
    assert logged and all(row in stored.records("Meta.dbo", "row_count_log") for row in logged)
    assert [len(stored.records(table, "plain")) for table in TABLES] == [1, 0, 0, 1]
    assert stored.command("check").exit_code == 0


def test_a_delivery_that_waits_in_format_1_enters_once_and_migrates_the_history(stored):
    for _ in range(2):
        stored.load("stock", only=TABLES[1:])
        assert stored.history("stock", "id")[2:] == [[("+", "3")], [("+", "4")]]
    assert stored.rows("Silver.dbo", "stock", "id") == [(2,), (3,), (4,), (7,)]
    assert HistoryDefinition.of(open_table(Table("history", str(stored.path("Bronze.his", "stock"))))).format == 3
    assert stored.warnings == []


def test_rows_that_a_format_1_rollback_left_in_the_landing_table_do_not_come_back(stored):
    before = stored.history("dated", "sku", "qty", "SYSTEMSTATETIMESTAMP")
    sorted((stored.root / "lakehouse/Bronze/Files/dated").iterdir())[-1].unlink()
    stored.load("dated")
    assert stored.history("dated", "sku", "qty", "SYSTEMSTATETIMESTAMP") == before
    assert stored.records("Bronze.dbo", "dated") == []
    assert stored.warnings == []


def test_a_later_format_is_refused_untouched(stored, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(state, "FORMAT", state.FORMAT + 1)
        stored.load("plain")
    before = stored.versions("plain")
    with pytest.raises(DeliveryRefused, match="later release"):
        stored.load("plain")
    assert stored.versions("plain") == before


def test_format_2_builds_through_dbt_with_all_its_state(project):
    project.unpack("format-2")
    assert project.command("sql", "from names").stdout == "id,name\n1,nut\n"
    project.deliver("stock", "id,qty\n1,3\n2,-1\n5,1\n9,1\n")
    run = project.easyfabric("build")
    assert (run.code, "restored" in run.output) == (0, False), run.output
    assert project.history("stock", "id", "qty") == [
        [("+", "1", "1"), ("+", "2", "1")],
        [("+", "2", "-1")],
        [("+", "1", "2")],
        [("+", "1", "3"), ("+", "5", "1")],
    ]
    assert project.rows("Silver.dbo", "stock", "id", "qty") == [(1, 3), (2, 1), (5, 1)]
    assert project.history("feed", "qty") == [[("+", qty)] for qty in "132"]
    assert project.rows("Gold.dbo", "item", "SK_item", "id") == [(-1, None), (1, 1), (2, 2), (4, 5)]
    assert (check := project.command("check")).exit_code == 0, check.output


@pytest.fixture
def format_3(project):
    project.unpack("format-3")
    return project


def test_format_3_builds_through_dbt_with_all_its_state(format_3):
    project = format_3
    project.deliver("stock", "id,qty,owner\n1,3,Ada\n2,-1,Bob\n5,1,Eve\n9,1,Zed\n")
    project.write("lakehouse/Bronze/Files/feed/2.csv", "id,qty,seq\n1,7,3\n1,3,6\n")
    replayed = (project.root / "lakehouse/Bronze/Files/events/1.json").read_text().splitlines(keepends=True)[0]
    project.write("lakehouse/Bronze/Files/events/2.json", replayed)
    run = project.easyfabric("build")
    assert (run.code, "restored" in run.output) == (0, False), run.output
    assert project.history("stock", "id", "qty") == [
        [("+", "1", "1"), ("+", "2", "1")],
        [("+", "2", "-1")],
        [("+", "1", "2")],
        [("+", "1", "3"), ("+", "5", "1")],
    ]
    assert project.history("feed", "qty") == [[("+", qty)] for qty in "123"]
    assert project.history("events", "qty") == [[("+", qty)] for qty in "12"]
    assert project.history("renamed", "qty") == [[("+", "1")]]
    assert project.rows("Gold.dbo", "levels", "id", "qty", "SK_item") == [(1, 3, 1), (2, 1, 2), (5, 1, 4)]
    assert project.rows("Gold.dbo", "moves", "qty") == [(1,), (2,), (3,)]
    for command in ("verify", "check"):
        assert (result := project.command(command)).exit_code == 0, result.output


def test_a_backup_of_format_3_restores_into_an_empty_lakehouse(format_3):
    shutil.rmtree(format_3.root / "lakehouse")
    result = format_3.command("backup", format_3.root / "backup", "--restore", "--yes")
    assert result.exit_code == 0, result.output
    format_3.load("stock", "id,qty,owner\n1,1,Ada\n9,1,Zed\n")
    assert format_3.history("stock", "id", "qty") == [
        [("+", "1", "1"), ("+", "2", "1")],
        [("+", "2", "-1")],
        [("-", "2", "-1")],
    ]
