"""A load of named objects reads only the metadata that concerns them, and misses nothing about them."""

import os
import time

import pytest
from projects import column

from easyfabric.metadata import document

ROWS = "sku,qty\nA,1\n"


def deliver(project, *names):
    for name in names:
        path, now = project.write(f"lakehouse/Bronze/Files/erp/{name}", ROWS), time.time()
        os.utime(path, (now, now))


@pytest.fixture
def project(project):
    for name, source in (("stock", "stock.csv"), ("prices", "prices.csv"), ("sales", "sales_*.csv")):
        project.define(name, connection={"BronzeFolder": "erp"}, SourceTable=source)
    return project


def test_other_objects_are_read_only_for_a_file_that_none_of_them_names(project, monkeypatch):
    parsed, parse = [], document.parse
    monkeypatch.setattr(document, "parse", lambda text: parsed.append(text) or parse(text))
    deliver(project, "stock.csv", "prices.csv")
    first = project.command("load", "t_stock")
    assert (first.exit_code, "No object loads" in first.output) == (0, False)
    assert not [text for text in parsed if "prices.csv" in text]

    deliver(project, "stock (1).csv", "sales_1.csv")
    second = project.command("load", "t_stock")
    assert "No object loads 1 new file" in second.output
    assert "stock (1).csv" in project.command("check").output


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"columns": [column("sku", key=True, References="t_prices.sku")]}, "KeepHistory"),
        ({"SilverFilterQuery": "sku in (select sku from dbo.t_prices)"}, "KeepHistory"),
        ({"DataPlatformObjectname": "sales"}, "has the table name t_sales too"),
    ],
)
def test_a_mistake_in_an_object_that_concerns_it_stops_the_load(project, settings, cause):
    project.define("prices", KeepHistory="perhaps")
    project.define("stock", **settings)
    result = project.command("load", settings.get("DataPlatformObjectname", "stock"))
    assert (result.exit_code, cause in result.output) == (3, True)
