"""Paging, on a real Datasette."""

import sqlite3
from contextlib import closing

import pytest
import servers
import yaml
from projects import SKU_AND_QTY

from easyfabric.errors import DeliveryRefused

SKUS = ["a b", "a&b=c", "a+b", "a,b", "a/b%2F", "a~b", "é😀"]


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    path = tmp_path_factory.mktemp("datasette") / "shop.db"
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.execute("create table stock (sku text primary key, qty integer)")
        database.executemany("insert into stock values (?, 1)", [(sku,) for sku in SKUS])
        database.execute("create table orders (id integer primary key, total real, day text, buyer text)")
        database.executemany(
            "insert into orders values (?, 1.25, '2024-03-01', json_object('city', 'Delft'))", [(n,) for n in range(7)]
        )
        with servers.datasette(path) as url:
            yield url, database


def connect(project, url, **settings):
    api = {"ConnectionName": "shop", "ConnectionPrefix": "t", "ConnectionType": "api", "BaseUrl": url}
    project.write("metadata/Connections/shop.yaml", api | {"Query": {"_shape": "objects"}} | settings)


def load(project, url, **settings):
    connect(project, url, **{"JsonPath": "$.rows"} | settings)
    table = {"Connection": "shop", "SourceTable": "stock.json", "DataPlatformObjectname": "stock"}
    project.write("metadata/Objects/stock.yaml", {"Table": table | {"Columns": SKU_AND_QTY}})
    project.load("stock", only=("Bronze.dbo", "Bronze.his"))
    return [sku for (sku,) in project.rows("Bronze.dbo", "stock", "sku")]


@pytest.mark.parametrize(
    "settings",
    [
        {"Paging": {"Type": "link", "Path": "$.next_url", "Total": "$.filtered_table_rows_count"}},
        {"Paging": {"Type": "token", "Path": "$.next", "Parameter": "_next", "SizeParameter": "_size", "Size": 1}},
        {"Paging": "header", "Query": {"_shape": "array"}, "JsonPath": "$"},
    ],
    ids=["link", "token", "header"],
)
def test_every_page_is_read(project, served, settings):
    assert load(project, served[0], **settings) == SKUS


def test_a_first_page_is_not_taken_for_the_table(project, served):
    with pytest.raises(DeliveryRefused, match="says that there is one"):
        load(project, served[0], Paging="none")


def test_scaffold_from_a_first_read_and_its_update(project, served):
    url, database = served
    connect(project, url, Paging="header")
    assert "one as JsonPath" in project.command("scaffold", "--connection=shop", "--table=orders.json").output
    connect(project, url, Paging="header", Query={"_shape": "objects", "_json": "buyer", "_nosuggest": 1})
    assert "--table" in project.command("scaffold", "--connection=shop").output
    assert "404" in project.command("scaffold", "--connection=shop", "--table=absent.json").output
    result = project.command("scaffold", "--connection=shop", "--table=orders.json")
    assert result.exit_code == 0, result.output
    table = yaml.safe_load((project.root / "metadata/Objects/shop/orders.yaml").read_text())["Table"]
    assert table["JsonPath"] == "$.rows" and "NullValues" not in table
    assert [(own["SourceColumn"], own.get("IsPrimaryKey")) for own in table["Columns"]] == [
        ("id", True),
        ("total", None),
        ("day", None),
        ("buyer.city", None),
    ]
    project.load("orders")
    assert [str(value) for value in project.rows("Silver.dbo", "t_orders", "id", "total", "day")[-1]] == [
        "6",
        "1.2500",
        "2024-03-01",
    ]
    assert "1 skipped" in project.command("scaffold", "--connection=shop", "--table=orders.json").output

    update = ("scaffold", "--connection=shop", "--update")
    assert project.command(*update, "--check").exit_code == 0
    database.execute("alter table orders add tier text default 'gold'")
    assert project.command(*update, "--check").exit_code == 1
    assert "'tier' is new" in project.command(*update).output
    project.load("orders")
    assert set(project.rows("Silver.dbo", "t_orders", "tier")) == {("gold",)}


def test_scaffold_follows_json_path_and_says_when_it_read_a_part(project, served, monkeypatch):
    monkeypatch.setattr("easyfabric.scaffold.apis.SAMPLE_ROWS", 2)
    connect(project, served[0], Paging="header", JsonPath="$.rows")
    assert "those of the first 3 rows" in project.command("scaffold", "--connection=shop", "--table=stock.json").output
    project.load("stock", only=("Bronze.dbo",))
    assert project.rows("Bronze.dbo", "t_stock", "sku") == [(sku,) for sku in SKUS]
