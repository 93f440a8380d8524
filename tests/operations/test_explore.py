import json
import signal
import subprocess
import sys
import time

import psutil
import pytest
from projects import column

import easyfabric


@pytest.fixture
def loaded(project):
    project.define("stock", [column("sku", "int", key=True), column("qty", "int")])
    project.load("stock", "sku,qty\n007,1\n2,1\n3,1\n")
    return project


def everything(project):
    return {path: path.stat().st_mtime_ns for path in project.root.glob("lakehouse/**/*")}


def test_preview_shows_rows_and_changes_and_writes_nothing(loaded):
    loaded.deliver("stock", "sku,qty\n007,1\n2,2.0\n4,1\n5,1\n")
    before = everything(loaded)
    result = loaded.command("preview", "stock")
    assert result.exit_code == 0
    assert sorted(result.stdout.splitlines()) == ["2,2", "4,1", "5,1", "7,1", "sku,qty"]
    assert "2 inserted, 1 updated, 1 deleted" in result.stderr
    assert everything(loaded) == before


@pytest.mark.parametrize(
    ("text", "finding"),
    [
        ("sku,qty\n1,many\n", "'many' at sku = '1'"),
        ("sku,qty\n1,1\n1,2\n", "duplicate key"),
        ("sku,qty\n1,1\n01,2\n", "collide"),
        ("sku,qty\n", "AllowEmptySource"),
    ],
)
def test_preview_says_why_the_build_would_fail(loaded, text, finding):
    loaded.deliver("stock", text)
    result = loaded.command("preview", "stock")
    assert result.exit_code == 1
    assert finding in result.stderr


def test_preview_tries_an_expression_on_the_stored_rows(loaded):
    result = loaded.command("preview", "stock", "--expression", "6 div (CAST(sku AS INT) - 2)")
    assert result.stdout.splitlines()[1:] == ["2,,true,1", "007,1,false,1", "3,6,false,1"]
    assert (result.exit_code, result.stderr) == (1, "Would fail: The expression fails on 1 of 3 rows.\n")


def test_history_shows_one_keys_versions(loaded):
    for text in ("sku,qty\n007,2\n", "sku,qty\n2,1\n", "sku,qty\n007,3\n"):
        loaded.load("stock", text)
    for key in ("7", "SKU=007"):
        lines = loaded.command("history", "stock", "--key", key).stdout.splitlines()[1:]
        changes = [line.split(",", 1)[1] for line in lines]
        assert changes == ["inserted,007,1", "updated,007,2", "deleted,007,2", "inserted,007,3"]
    *table, constant = loaded.command("history", "stock", "--key", "7", "--format", "table").stdout.splitlines()
    assert ("qty" in "".join(table), constant) == (True, "In every version: sku = '007'")
    assert loaded.command("history", "stock", "--key", "' or true --").exit_code == 1
    assert "--key sku=VALUE" in loaded.command("history", "stock", "--key", "1", "--key", "2").stderr
    assert "Did you mean t_stock?" in loaded.command("history", "t_stok", "--key", "1").stderr


def test_sql_and_connect_know_the_tables_by_name(loaded):
    query = "select max(s.sku) as top from Silver.dbo.t_stock s, bronze.HIS.T_Stock"
    assert loaded.command("sql", query).stdout == "top\n7\n"
    assert json.loads(loaded.command("sql", "--format", "json", typed=query).stdout) == {"top": 7}
    assert "t_stock" in loaded.command("sql", "show all tables").stdout
    assert loaded.command("sql", "from Silver.dbo.absent").exit_code == 4
    assert easyfabric.connect(loaded.root).sql(query).fetchall() == [(7,)]


def test_output_keeps_every_column_and_tells_null_from_empty(project):
    query = "select 1.50 as a, 'nan'::double as a, '' as b, null as c"
    assert project.command("sql", query).stdout == 'a,a_1,b,c\n1.50,nan,"",\n'
    assert project.command("sql", "--format", "json", query).stdout == '{"a": 1.50, "a_1": "nan", "b": "", "c": null}\n'


def test_help_loads_no_heavy_library():
    code = "import sys, easyfabric.cli; print(*{name.split('.')[0] for name in sys.modules})"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"dbt", "duckdb", "deltalake", "pyarrow", "sqlglot", "rich"} & set(loaded)


def test_piped_rows_are_utf_8_in_any_locale(project):
    project.environment = {"PYTHONIOENCODING": "ascii"}
    process = project.start("easyfabric", "sql", "select chr(235) || chr(8364) as a", encoding="utf-8")
    assert process.communicate()[0] == "a\në€\n"


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send Ctrl-C to one process")
def test_ctrl_c_ends_a_query_without_a_traceback(project):
    endless = "select 1 as started; select count(*) from range(10000000000000) t(i) where i % 7 = 3"
    process = project.start("python", "-u", "-m", "easyfabric", "sql", endless)
    try:
        assert [process.stdout.readline() for _ in range(3)] == ["started\n", "1\n", "count_star()\n"]
        # Only the running query can use this much processor time.
        used = psutil.Process(process.pid).cpu_times
        enough = used().user + 0.3
        while used().user < enough:
            assert process.poll() is None
            time.sleep(0.02)
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=30)[0].strip() == "Aborted!"
    finally:
        process.kill()


def test_preview_runs_the_delete_filter_guard(project):
    project.define("stock", HistorySettings={"DeleteFilterQuery": "SELECT sku FROM dbo.t_stock WHERE qty > 0"})
    project.load("stock", "sku,qty\nP0,1\nP1,1\n")
    project.deliver("stock", "sku,qty\nP1,x\n")
    result = project.command("preview", "stock")
    assert (result.exit_code, "BronzeDeleteFilterQuery fails on a delivered row" in result.output) == (1, True)


@pytest.mark.parametrize(
    ("query", "advice"),
    [
        ("from Silver.t_stock", "whole name: Bronze.dbo.t_stock, Bronze.his.t_stock, Silver.dbo.t_stock"),
        ("from Silver.dbo.t_stok", "There is no table t_stok. Did you mean t_stock?"),
        ("delete from Silver.dbo.t_stock", "\nThe lakehouse is read-only here."),
    ],
)
def test_sql_says_how_to_correct_a_query(loaded, query, advice):
    result = loaded.command("sql", query)
    assert (result.exit_code, advice in result.stderr) == (4, True), result.stderr


def test_validate_counts_objects_and_not_models(project):
    project.define("stock")
    project.write("models/gold/fact.sql", "select 1 as a")
    project.write("metadata/Models/Sales/model.yaml", "- Table: {Name: fact}")
    assert project.command("validate").stdout == "No mistakes in 1 active object.\n"
