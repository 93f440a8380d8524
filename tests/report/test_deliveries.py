"""`check` on a source that has gone quiet, and on a column that the YAML does not know."""

import json
import sqlite3
from datetime import UTC, datetime, timedelta

import pytest
from projects import SKU_AND_QTY, column

LATE = [("late", "Bronze.dbo.int_a")]


def tell(lake, deliveries, rereads=(), **settings):
    """Log builds that many hours ago. A delivery brings new rows, and the others read the same file again."""
    lake.define("a", **settings)
    now, checksum = datetime.now(UTC), 0
    for hours in sorted((*deliveries, *rereads), reverse=True):
        lake.now, is_new = now - timedelta(hours=hours), hours in deliveries
        checksum += is_new
        if settings.get("KeepHistory", True):
            lake.run(days=0).load("Bronze.dbo.int_a", source_in=1, files=["a.csv"])
            lake.load("Bronze.his.int_a", inserted=0, updated=int(is_new), deleted=0)
        else:
            lake.run(days=0).load("Bronze.dbo.int_a", source_in=1, files=["a.csv"], checksum=checksum)
        lake.sweep({"Bronze.dbo.int_a": 1})
    return lake


@pytest.mark.parametrize(
    ("deliveries", "settings", "found"),
    [
        ((169, 145, 121, 97, 73), {}, LATE),
        ((169, 145, 121, 97, 73), {"KeepHistory": False}, LATE),
        ((8, 7, 6, 5, 4), {}, LATE),
        ((167, 143, 119, 95, 71), {}, []),
        ((241, 169, 145, 121, 97, 73), {}, []),
        ((145, 121, 97, 73), {}, []),
        ((73.8, 73.6, 73.4, 73.2, 73), {}, []),
        ((169, 145, 121, 97, 73), {"BronzeLoadSkip": True}, []),
    ],
)
def test_late_is_three_times_the_longest_gap(lake, deliveries, settings, found):
    assert tell(lake, deliveries, rereads=(2, 1), **settings).findings() == found


def test_an_irregular_object_is_never_late(lake):
    assert "row_count_irregular" in tell(lake, (8, 7, 6, 5, 4)).commit().command("check").stdout
    lake.write("dbt_project.yml", {"vars": {"row_count_irregular": ["int_a"]}})
    assert lake.findings() == []


@pytest.mark.parametrize("others", [0, 300])
def test_without_history_the_log_tells_new_rows_from_the_same(project, others):
    project.define("stock", KeepHistory=False)
    unchanged = "".join(f"P{number},1\n" for number in range(others))
    for rows in ("A,1\nB,2\n", "B,2\nA,1\n", "A,2\nB,1\n"):
        project.load("stock", f"sku,qty\n{rows}{unchanged}", only=["Bronze.dbo"])
    first, same, other = (load["checksum"] for load in project.loads("stock", "Bronze.dbo"))
    assert first == same != other


def undeclared(project):
    warnings = json.loads(project.command("check", "--json").stdout)["warnings"]
    return " ".join(warning["message"] for warning in warnings if warning["kind"] == "undeclared_column")


def test_a_new_column_is_named_until_the_yaml_lists_it(project):
    project.define("stock", [*SKU_AND_QTY, column("old", IsActive=False)], SkipIfSourceUnchanged=True)
    project.load("stock", "sku,qty,OLD,loyalty\nA,1,x,gold\n", only=["Bronze.dbo", "Bronze.his"])
    project.load("stock", only=["Bronze.dbo"])
    assert project.loads("stock", "Bronze.dbo")[-1]["status"] == "unchanged"
    assert "values: 'loyalty'." in undeclared(project)
    project.define("stock", [*SKU_AND_QTY, column("Loyalty", IsActive=False)])
    assert "values: 'OLD'." in undeclared(project)
    project.load("stock", "sku,qty\nA,1\n", only=["Bronze.dbo"])
    assert not undeclared(project)


def test_listing_a_column_silences_build_and_check_also_if_it_has_no_name(project):
    project.define("stock")
    project.load("stock", "sku,qty,bin,\nA,1,x,\nB,2,y,note\n", only=["Bronze.dbo"])
    assert "values: 'bin', 'column 4'." in undeclared(project) and len(project.warnings) == 2
    project.define("stock", [*SKU_AND_QTY, column("BIN", IsActive=False), column("column 4", IsActive=False)])
    project.load("stock", only=["Bronze.dbo"])
    assert not undeclared(project) and len(project.warnings) == 2


def test_a_new_field_of_json(project):
    columns = [*SKU_AND_QTY, column("address.city", IsActive=False)]
    project.define("stock", columns, {"FileType": "json"}, SourceTable="*.json")
    record = {"sku": "A", "qty": 1, "address": {"city": "Delft"}, "tier": 2}
    project.load("stock", {"a.json": json.dumps([record])}, only=["Bronze.dbo"])
    assert "values: 'tier'." in undeclared(project)


def test_a_new_column_of_a_database_that_is_read_by_cursor(project):
    source = sqlite3.connect(project.root / "shop.db", isolation_level=None)
    source.executescript("create table stock (sku text, qty int, seq int); insert into stock values ('A', 1, 1)")
    settings = {"SourceTable": "stock", "LoadMode": "cursor", "CursorColumn": "seq", "DetectDeletes": True}
    project.define("stock", [*SKU_AND_QTY, column("seq", "int")], **settings)
    connection = {"ConnectionName": "stock", "ConnectionPrefix": "t", "ConnectionType": "database"}
    project.write("metadata/Connections/stock.yaml", connection | {"ConnectionString": "sqlite:///shop.db"})
    project.load("stock", only=["Bronze.dbo", "Bronze.his"])
    source.execute("alter table stock add column bin text")
    source.close()
    project.load("stock", only=["Bronze.dbo"])
    assert "values: 'bin'." in undeclared(project)
