import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from deltalake import DeltaTable
from spark_server import sail

from easyfabric.errors import EasyFabricError, TableNotFound
from easyfabric.lake.log import delta_log
from easyfabric.maintenance import count_by_folder, count_by_model, counting, sweep
from easyfabric.maintenance.spark import active_session

BOTH = ["Bronze", "Silver"]
CUSTOMERS = {
    "Bronze.dbo.int_customers": 1,
    "Bronze.his.int_customers": 2,
    "Silver.dbo.int_customers": 3,
    "Silver.his.int_customers": 4,
}
RATES = {"Bronze.dbo.int_rates": 5, "Silver.dbo.int_rates": 0}
GOLD = {"Gold.dbo.factsales": 6, "Gold.dbo.dimdate": 7}


@pytest.fixture
def sales(lake):
    lake.define("Sales/customers")
    lake.define("Sales/Reference/Daily/rates", KeepHistory=False)
    lake.define("Sales/retired", IsActive=False)
    tables = [{"Name": "Sales", "SourceTable": "FactSales"}, {"Name": "DimDate"}]
    lake.write("metadata/Models/SalesModel/model.yaml", [{"Table": table} for table in tables])
    for table, rows in (CUSTOMERS | RATES | GOLD).items():
        lake.fill(table, rows)
    return lake


def by_table(counts):
    return {count["table"]: count["row_count"] for count in counts}


def in_sales(sales, **options):
    return by_table(count_by_folder("Files/Objects/Sales", sales.manager, **{"layers": BOTH} | options))


def test_a_folder_is_counted_in_order_and_logged_in_one_commit(sales, monkeypatch):
    monkeypatch.chdir(sales.root / "metadata/Objects")
    counts = count_by_folder("Files/Objects/Sales", layers=["silver", "BRONZE"])
    assert list(by_table(counts).items()) == list((CUSTOMERS | RATES).items())
    assert counts[0] == {
        "object": "int_customers",
        "layer": "Bronze",
        "schema": "dbo",
        "table": "Bronze.dbo.int_customers",
        "row_count": 1,
    }
    logged = sales.logged("RowCount")
    assert [row["log_context"] for row in logged] == [
        '{"objectname": "int_customers", "row_counts": [{"layer": "Bronze", "dbo": 1, "his": 2}, '
        '{"layer": "Silver", "dbo": 3, "his": 4}]}',
        '{"objectname": "int_rates", "row_counts": [{"layer": "Bronze", "dbo": 5}, {"layer": "Silver", "dbo": 0}]}',
    ]
    assert {(row["log_type"], row["log_source"]) for row in logged} == {("EVENT", "Maintenance")}
    assert [path.name for path in (sales.root / "lakehouse/Meta/Tables/dbo").iterdir()] == ["logs"]
    assert {DeltaTable(sales.uri(table)).version() for table in [*CUSTOMERS, "Meta.dbo.logs"]} == {0}


def test_a_model(sales):
    assert by_table(count_by_model("salesmodel", sales.manager)) == GOLD
    context = {"objectname": "factsales", "row_counts": [{"layer": "Gold", "dbo": 6}]}
    assert sales.logged("RowCount")[1]["context"] == context
    with pytest.raises(EasyFabricError, match="SalesModel"):
        count_by_model("SaleModel", sales.manager)


def test_exceptions_match_a_bare_name_or_a_path_in_any_case(sales):
    for name in ("daily", "REFERENCE", "reference/daily/", "Reference\\Daily", "Files/Objects/Sales/Reference"):
        assert in_sales(sales, except_folders=[name]) == CUSTOMERS, name
    for name in ("RATES", "rates.yaml", "reference/daily/rates.yaml", "Reference/Daily/rates"):
        assert in_sales(sales, except_files=[name]) == CUSTOMERS, name
    near = {"except_folders": ["Sales", "Ref", "rates"], "except_files": ["ates", "daily/rates.yaml", "daily"]}
    assert in_sales(sales, **near) == CUSTOMERS | RATES


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"layers": None}, "layers is empty"),
        ({"layers": []}, "layers is empty"),
        ({"layers": ["Bronze", "GOLD"]}, "count_by_model"),
        ({"layers": ["Meta"]}, "Bronze or Silver"),
        ({"schemas": ["dbo", "stg"]}, "dbo or his"),
        ({"schemas": []}, "schemas is empty"),
        ({"max_workers": 0}, "max_workers"),
    ],
)
def test_bad_arguments(lake, options, message):
    lake.define("Sales/customers")
    with pytest.raises(ValueError, match=message):
        in_sales(lake, **options)
    assert not (lake.root / "lakehouse").exists()


def test_what_cannot_be_counted_is_logged_and_skipped(sales, caplog):
    sales.define("Sales/unbuilt", KeepHistory=False, Layers="Bronze")
    sales.write("metadata/Objects/Sales/broken.yaml", "Table: [")
    Path(sales.uri("Bronze.his.int_customers"), "_delta_log/00000000000000000001.json").write_text("{oops")
    readable = {table: rows for table, rows in (CUSTOMERS | RATES).items() if table != "Bronze.his.int_customers"}
    assert in_sales(sales) == readable
    assert sales.logged("RowCount")[0]["context"]["row_counts"][0] == {"layer": "Bronze", "dbo": 1}
    warnings = [
        (row["objectname"], row["context"]["reason"]) for row in sales.logged("Sweep") if row["log_type"] == "WARNING"
    ]
    assert warnings == [(None, "unresolved"), ("int_customers", "unreadable"), ("int_unbuilt", "missing")]
    assert "broken.yaml" in caplog.text

    with pytest.raises(TableNotFound, match=r"Bronze\.dbo\.int_unbuilt"):
        in_sales(sales, skip_missing_tables=False)
    assert in_sales(sales, skip_missing_tables=False, except_files=["unbuilt"]) == readable


def test_tables_are_counted_concurrently(sales, monkeypatch):
    meeting, count_rows = threading.Barrier(2, timeout=20), counting.count_rows
    monkeypatch.setattr(counting, "count_rows", lambda *given: (meeting.wait(), count_rows(*given))[1])
    assert by_table(count_by_model("SalesModel", sales.manager, max_workers=2)) == GOLD


def test_only_changed_logs_are_read_again(sales, monkeypatch):
    monkeypatch.setattr(counting, "LEAST_TABLES_REMEMBERED", 1)
    opened, open_delta = [], delta_log.DeltaTable
    monkeypatch.setattr(delta_log, "DeltaTable", lambda uri, *a, **k: opened.append(uri) or open_delta(uri, *a, **k))
    expected = CUSTOMERS | RATES | GOLD

    def assert_swept(*read):
        opened.clear()
        assert by_table(sweep(sales.manager)) == expected
        assert {uri for uri in opened if not uri.endswith("logs")} == set(map(sales.uri, read))

    assert_swept(*expected)
    assert_swept()
    written, remade, damaged, deleted = CUSTOMERS
    sales.fill(written, 20)
    shutil.rmtree(sales.uri(remade))
    sales.fill(remade, 30)
    first_commit = Path(sales.uri(damaged), "_delta_log/00000000000000000000.json")
    status = first_commit.stat()
    first_commit.write_text("{" * status.st_size)
    os.utime(first_commit, ns=(status.st_atime_ns, status.st_mtime_ns))
    shutil.rmtree(sales.uri(deleted))
    expected = {written: 20, remade: 30} | RATES | GOLD
    assert_swept(written, remade, damaged)
    assert sorted(row["context"].get("reason", "") for row in sales.logged("Sweep"))[-2:] == ["missing", "unreadable"]

    Path(sales.uri(written), "_delta_log/00000000000000000001.json").unlink()
    expected[written] = CUSTOMERS[written]
    assert_swept(written, damaged)
    (sales.root / "lakehouse/Meta/Files/_easyfabric/counts").write_text('{"Gold.dbo.dimdate": "7"}')
    assert_swept(*expected, damaged)


def test_the_project_sweep_and_its_filters(sales):
    sales.write("metadata/Models/Other/model.yaml", [{"Table": {"Name": "DimDate"}}])
    everything = sweep(sales.manager)
    assert (by_table(everything), len(everything)) == (CUSTOMERS | RATES | GOLD, 8)
    assert by_table(sweep(sales.manager, except_files=["customers"])) == RATES | GOLD
    assert by_table(sweep(sales.manager, layers="Silver", schemas="his")) == {"Silver.his.int_customers": 4}
    assert by_table(sweep(sales.manager, folder="Files/Objects/Sales/Reference", model="SalesModel")) == RATES | GOLD
    assert [row["context"]["scope"] for row in sales.logged("Sweep")] == ["project", "part", "part", "part"]
    with pytest.raises(ValueError, match="apply to a folder"):
        sweep(sales.manager, model="SalesModel", layers=["Bronze"])


def test_sweeps_at_once_keep_their_rows(sales):
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(sweep, [sales.manager] * 6))
    assert len(sales.logged("RowCount")) == 6 * 4


def test_an_active_spark_session_does_the_counting(sales, monkeypatch):
    monkeypatch.setenv("SAIL_CATALOG__LIST", '[{name="Gold", type="memory", initial_database=["dbo"]}]')
    monkeypatch.setenv("SAIL_CATALOG__DEFAULT_CATALOG", "Gold")
    monkeypatch.setenv("SAIL_CATALOG__DEFAULT_DATABASE", '["dbo"]')
    with sail() as spark:
        # The catalog points elsewhere, so that only Spark can give this answer.
        elsewhere = Path(sales.uri("Bronze.dbo.int_rates")).as_uri()
        spark.sql(f"create table Gold.dbo.factsales using delta location '{elsewhere}'")
        assert by_table(count_by_model("SalesModel", sales.manager)) == {"Gold.dbo.factsales": 5}
        with pytest.raises(TableNotFound, match="dimdate"):
            count_by_model("SalesModel", sales.manager, skip_missing_tables=False)
        with pytest.raises(TableNotFound, match="int_customers"):
            in_sales(sales, skip_missing_tables=False)
    assert active_session() is None
    assert by_table(count_by_model("SalesModel", sales.manager)) == GOLD
