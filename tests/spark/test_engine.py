"""`Engine: spark`, on Sail in local-cluster mode."""

import sqlite3
from contextlib import closing

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake
from facts import check_that_a_fact_follows
from projects import SKU_AND_QTY, TABLES, column
from rule_scenarios import each_rule_scenario
from scenarios import each_scenario, play
from servers import free_port
from spark_server import sail_server

from easyfabric.errors import ConversionFailed, EasyFabricError


@pytest.fixture(scope="module")
def url():
    with sail_server(mode="local-cluster") as address:
        yield address


@pytest.fixture
def project(project, url):
    project.write("metadata/config.yaml", {"Engine": "spark", "SparkUrl": url})
    return project


def computed(name, kind, expression):
    return {"SourceColumn": name, "IsSilverOnly": True, "SilverDataType": kind, "SilverExpression": expression}


@each_scenario("history", "conversion", "settings", "feeds")
def test_scenarios(project, name):
    play(project, name)
    assert not list(project.root.glob("lakehouse/*/Files/_easyfabric/staging/*"))


@each_rule_scenario
def test_rules(project, scenario):
    scenario(project)


def test_a_value_that_would_change_fails(project):
    kinds = {"price": "decimal(9,2)", "day": "date", "born": "date"}
    columns = [column("id", "uniqueidentifier", key=True), *(column(*pair) for pair in kinds.items())]
    project.define("stock", columns, DateFormat="dd-MM-yy", ConversionViolationAction="setnull")
    rows = (
        "id,price,day,born\na,0.30000000000000004,2024-03-01T00:00+02:00,17-11-49\nb,2.154,2024-03-01 00:01,17-11-85\n"
    )
    project.load("stock", rows)
    assert [list(map(str, row)) for row in project.rows("Silver.dbo", "stock", "id", *kinds)] == [
        ["a", "0.30", "2024-03-01", "2049-11-17"],
        ["b", "None", "None", "None"],
    ]
    with pytest.raises(ConversionFailed, match="collide"):
        project.load("stock", rows + "A,1,,\n")


def test_a_cursor_load_that_finds_deletes(project):
    connection = {"ConnectionType": "database", "ConnectionString": "sqlite:///shop.db"}
    settings = {"SourceTable": "stock", "LoadMode": "cursor", "CursorColumn": "qty", "DetectDeletes": True}
    project.define("stock", SKU_AND_QTY, connection, **settings)
    for script in (
        "create table stock (sku, qty); insert into stock values ('A', 1), ('é', 2), ('C', 3), ('D', 4)",
        "update stock set qty = 5 where sku = 'A'; delete from stock where sku = 'é'",
    ):
        with closing(sqlite3.connect(project.root / "shop.db")) as database:
            database.executescript(script)
        project.load("stock")
    assert project.history("stock", "sku", "qty")[1] == [("+", "A", "5"), ("-", "é", "2")]


def test_switching_engines_adds_no_version(project):
    columns = [column("id", "int", key=True), column("at", "datetime2"), column("price", "decimal(9,2)")]
    for day, (first, second) in enumerate([("duckdb", "spark"), ("spark", "duckdb"), ("duckdb", "spark")]):
        project.define("stock", columns, Engine=first)
        project.load("stock", f"id,at,price\n007,2024-01-01 10:00:00,{day}.5\n{day},,\n")
        before = project.versions("stock", TABLES[1:])
        project.define("stock", columns, Engine=second)
        project.load("stock")
        assert project.versions("stock", TABLES[1:]) == before
    assert [len(load) for load in project.history("stock", layer="Silver")] == [2, 3, 3]
    assert [(id, str(price)) for id, price in project.rows("Silver.dbo", "stock", "id", "price")] == [
        (2, "None"),
        (7, "2.50"),
    ]


def test_what_duckdb_refuses_runs_as_written_in_the_same_dbt_graph(project):
    columns = [column("sku", key=True), column("Unit Count", "int")]
    project.define("stock", [*columns, computed("total", "int", "sum(CAST(`Unit Count` AS INT)) OVER () -- of all")])
    project.define("local", Engine="duckdb")
    project.deliver("stock", "sku,Unit Count\nP1,1\nP2,2\n")
    project.deliver("local", "sku,qty\nP1,10\n")
    both = (
        "select total + qty as n from {{ ref('silver_dbo_t_stock') }} join {{ ref('silver_dbo_t_local') }} using (sku)"
    )
    project.write("models/gold/both.sql", both)
    run = project.easyfabric("build")
    assert run.code == 0, run.output
    assert project.rows("Gold.dbo", "both", "n") == [(13,)]


def test_load_runs_both_engines_side_by_side(project):
    project.define("stock", [*SKU_AND_QTY, computed("total", "int", "sum(CAST(qty AS INT)) OVER ()")])
    project.define("local", Engine="duckdb")
    for name in ("stock", "local"):
        project.deliver(name, "sku,qty\nP1,1\nP2,2\n")
    loaded = project.command("load")
    assert loaded.exit_code == 0, loaded.output
    assert project.rows("Silver.dbo", "stock", "total") == [(3,), (3,)]
    assert project.rows("Silver.dbo", "local", "qty") == [(1,), (2,)]


def test_an_expression_that_raises_for_one_value_follows_the_same_rules(project):
    project.define("stock", [column("sku", key=True), column("qty", "int", SilverExpression="CAST(qty AS INT) * 2")])
    with pytest.raises(ConversionFailed, match="qty = 'it's' at sku = 'P2'"):
        project.load("stock", "sku,qty\nP1,1\nP2,it's\nP3,3\n")
    project.load("stock", "sku,qty\nP1,1\nP2,2\nP3,3\n")
    assert project.rows("Silver.his", "stock", "qty_convert") == [(2,), (4,), (6,), (None,)]
    assert project.rows("Meta.dbo", "rejects", "value") == [("it's",)]


def test_an_old_row_on_which_the_delete_filter_raises_is_spared(project):
    columns = [SKU_AND_QTY[0], column("qty")]
    project.define("stock", columns, HistorySettings={"DeleteFilterQuery": "CAST(qty AS INT) > 0"})
    project.load("stock", "sku,qty\nP1,x\nP2,1\nP3,1\n")
    project.load("stock", "sku,qty\nP3,1\n")
    (warning,) = project.warnings
    assert warning.startswith("t_stock: BronzeDeleteFilterQuery failed on 1 old row. Keys that it should have deleted")
    assert project.history("stock", "sku")[1] == [("-", "P2")]


def test_an_absent_server_is_a_clear_error_and_the_delivery_waits(project, url):
    project.define("stock")
    project.write("metadata/config.yaml", {"Engine": "spark", "SparkUrl": f"sc://127.0.0.1:{free_port()}"})
    with pytest.raises(EasyFabricError, match="Spark failed"):
        project.load("stock", "sku,qty\nP1,1\n")
    project.write("metadata/config.yaml", {"Engine": "spark", "SparkUrl": url})
    project.load("stock", "sku,qty\nP1,2\n")
    assert project.history("stock", "qty") == [[("+", "1")], [("+", "2")]]


def test_a_feed_rejects_late_events_corrects_a_cut_one_and_starts_anew(project):
    columns = [column("seq", "int"), *SKU_AND_QTY]
    project.define("stock", columns, LoadMode="changes", SequenceBy="seq", FileMode="each")
    header, bronze = "seq,sku,qty\n", TABLES[:2]
    project.load("stock", {"1.csv": f"{header}9,B,1\n9,A,1"}, only=bronze)
    project.load("stock", {"1.csv": f"{header}9,B,1\n9,A,12\n8,B,5\n"}, only=bronze)
    project.load("stock", {"2.csv": f"{header}1,A,3\n9,B,1\n"}, only=bronze, restart_sequence=True)
    assert project.history("stock", "qty") == [[("+", "1"), ("+", "1")], [("+", "12")], [("+", "3")]]
    assert project.warnings == ["t_stock: Dropped 1 late event, which Meta.dbo.rejects lists."]


def test_a_feed_format(project):
    source = project.root / "lakehouse/Bronze/Files/stock/stock"
    write_deltalake(
        source, pa.table({"sku": ["A", "B"], "qty": [1, 1]}), configuration={"delta.enableChangeDataFeed": "true"}
    )
    project.define("stock", SourceTable="stock", FeedFormat="delta")
    project.load("stock", only=TABLES[:2])
    DeltaTable(source).update({"qty": "2"})
    DeltaTable(source).delete("sku = 'B'")
    project.load("stock")
    assert sorted(row["qty"] for row in project.records("Bronze.his", "stock")) == list("11222")
    assert project.rows("Silver.dbo", "stock", "sku", "qty") == [("A", 2)]


def test_verify_passes_on_a_filter_and_a_quarantine_that_spark_has_applied(project):
    rule = {"Name": "positive", "Condition": "qty >= 0", "Action": "quarantine"}
    project.define("stock", Expectations=[rule], HistorySettings={"SilverFilterQuery": "qty <> '0'"})
    for rows in ("A,1\nB,2\nC,3\n", "A,-1\nB,0\nD,4\n"):
        project.load("stock", "sku,qty\n" + rows)
    done = project.command("verify", "--source")
    assert (done.exit_code, done.stdout.splitlines()[-1]) == (0, "3 tables right, 0 wrong, 0 skipped."), done.output


def test_a_fact_follows_silver_by_key(project):
    project.define("stock")
    check_that_a_fact_follows(project)
