import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

from easyfabric import init_logging, set_run_id
from easyfabric.errors import LakehouseError
from easyfabric.runlog import LOG_COLUMNS, RunLog, current_run_id, rows, start_run


def log_one(lake, message="hello"):
    log = RunLog(lake.lakehouse)
    log.add("INFO", "Test", message, context={})
    log.flush()


def identifiers(lake):
    log_one(lake)
    row = lake.logged("Test")[-1]
    return row["log_source"], row["run_id"], row["activity_id"], row["parent_run_id"]


def test_each_initialisation_is_a_new_run(lake):
    first, second = init_logging(), init_logging("Notebook", "nightly")
    assert first != second == current_run_id()
    assert identifiers(lake)[:2] == ("Notebook", second)
    assert lake.logged("Test")[0]["objectname"] == "nightly"


def test_set_run_id_before_and_after_initialisation(lake):
    set_run_id("r1", parent_run_id="p")
    init_logging("Notebook", activity_id="a")
    assert identifiers(lake) == ("Notebook", "r1", "a", "p")
    set_run_id("r2")
    assert identifiers(lake) == ("Notebook", "r2", "a", "p")
    with pytest.raises(ValueError, match="empty"):
        set_run_id(" ")


def test_under_dbt_a_var_beats_the_environment_which_beats_the_invocation(lake, monkeypatch):
    start_run("dbt", "inv", {"run_id": ""})
    assert identifiers(lake) == ("dbt", "inv", "inv", None)
    monkeypatch.setenv("EASYFABRIC_RUN_ID", "env")
    monkeypatch.setenv("EASYFABRIC_PARENT_RUN_ID", "parent")
    start_run("dbt", "inv", {})
    assert identifiers(lake) == ("dbt", "env", "inv", "parent")
    start_run("dbt", "inv", {"run_id": 42, "activity_id": "step"})
    assert identifiers(lake) == ("dbt", "42", "step", "parent")
    assert init_logging() == "env"


def test_timestamps_rise_when_the_clock_stands_still(lake, monkeypatch):
    class Stopped(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime(2020, 1, 1, tzinfo=UTC)

    monkeypatch.setattr(rows, "datetime", Stopped)
    log = RunLog(lake.lakehouse)
    for number in range(5):
        log.add("INFO", "Test", str(number), context={})
    log.flush()
    assert len({row["log_timestamp"] for row in lake.logged("Test")}) == 5
    assert [row["message"] for row in lake.logged("Test")] == list("01234")


def test_the_table_is_plain_and_append_only(lake):
    log_one(lake, "caf\udce9.csv")
    table = DeltaTable(lake.uri("Meta.dbo.logs"))
    assert [field.name for field in table.schema().fields] == list(LOG_COLUMNS)
    assert table.protocol()[:2] == (1, 2)
    assert lake.logged("Test")[0]["message"] == "caf\\udce9.csv"
    with pytest.raises(Exception, match="append-only"):
        table.delete()


def test_writers_at_once_keep_their_rows_in_few_files(lake):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda number: log_one(lake, str(number)), range(70)))
    assert sorted(int(row["message"]) for row in lake.logged("Test")) == list(range(70))
    table = DeltaTable(lake.uri("Meta.dbo.logs"))
    assert len(table.file_uris()) < 50
    log = Path(lake.uri("Meta.dbo.logs"), "_delta_log")
    assert list(log.glob("*.checkpoint.parquet"))
    assert sum('"metaData"' in commit.read_text("utf-8") for commit in log.glob("*.json")) == 1


def test_rows_outlive_a_failed_flush(lake):
    lake.write("lakehouse/Meta", "a file in the way")
    log = RunLog(lake.lakehouse)
    log.add("ERROR", "Test", "kept", context={})
    with pytest.raises(LakehouseError, match=r"Meta\.dbo\.logs"):
        log.flush()
    (lake.root / "lakehouse/Meta").unlink()
    log.flush()
    log.flush()
    assert [row["message"] for row in lake.logged("Test")] == ["kept"]


def test_a_log_with_columns_of_another_tool(lake):
    write_deltalake(lake.uri("Meta.dbo.logs"), pa.table({"batch": [7], "message": ["theirs"]}))
    log_one(lake, "ours")
    assert {(row["batch"], row["message"]) for row in lake.records("logs")} == {(7, "theirs"), (None, "ours")}


@pytest.mark.parametrize(("given", "expected"), [({}, "warn,delta_kernel=error"), ({"RUST_LOG": "off"}, "off")])
def test_imports_are_light_and_default_rust_log(given, expected):
    script = (
        "import os, sys, easyfabric\n"
        "assert not {'deltalake', 'duckdb', 'pyarrow', 'yaml'} & set(sys.modules)\n"
        "from easyfabric import ConfigManager, init_logging, load_meta_data, set_run_id\n"
        "from easyfabric.maintenance import count_by_folder, count_by_model\n"
        "assert not {'dbt', 'pyspark'} & set(sys.modules)\n"
        "print(os.environ['RUST_LOG'])"
    )
    environment = {name: value for name, value in os.environ.items() if name != "RUST_LOG"} | given
    assert subprocess.check_output([sys.executable, "-c", script], env=environment, text=True).strip() == expected
