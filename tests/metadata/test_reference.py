"""The reference page, the JSON Schemas and the sample agree with the code."""

import csv
import re
from pathlib import Path

import jsonschema
import pyarrow.parquet as pq
import pytest
import yaml

from easyfabric.metadata import document, json_schemas, load_project, names, section
from easyfabric.metadata.datatypes import TYPE_NAMES, parse_type

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/reference/metadata.md").read_text(encoding="utf-8")


def test_the_page_has_every_type_and_limit():
    stated = {}
    for line in PAGE.split("## Types")[1].split("\n## ")[0].splitlines():
        if line.startswith("| `"):
            written, stored = (re.findall("`(.+?)`", cell) for cell in line.split("|")[1:3])
            stated |= {name.replace("p,s", "9,2"): stored[0].replace("p,s", "9,2") for name in written}
    assert {name.partition("(")[0] for name in stated} == set(TYPE_NAMES)
    assert stated == {name: parse_type(name).spark for name in stated}
    limits = (
        document.MAX_BYTES,
        document.MAX_VALUES,
        document.MAX_DEPTH,
        section.MAX_UNKNOWN_KEYS,
        names.MAX_NAME_LENGTH,
    )
    assert all(f"| {limit:,} " in PAGE for limit in limits)


def test_the_page_s_examples_load(project):
    for file, text in re.findall(r"```yaml\n# (\S+)\n(.*?)```", PAGE, re.DOTALL):
        project.write(file, text)
    project.write("notebooks/PullCustomers.py", "")
    tables = {table.name: table for table in load_project(project.root).objects}
    assert sorted(tables) == ["int_customers", "int_stock", "shop_orders"]
    assert tables["int_customers"].bronze.pre.parameters == {"Param001": "full"}
    assert project.warnings() == []


@pytest.mark.parametrize(
    ("kind", "files"),
    {"object": "Objects/*/*", "connection": "Connections/*", "config": "config.*", "model": "Models/*/*"}.items(),
)
def test_the_schemas_accept_the_sample(kind, files):
    paths = list((ROOT / "metadata").glob(files))
    assert paths
    for path in paths:
        jsonschema.validate(yaml.safe_load(path.read_text(encoding="utf-8")), json_schemas()[kind])


def test_the_schemas_accept_any_case_and_reject_mistakes():
    validator = jsonschema.Draft7Validator(json_schemas()["object"])
    table = {"connection": "erp", "SourceTable": 7, "Columns": [{"sourcecolumn": "a"}], "FileMode": "EACH"}
    assert validator.is_valid({"Table": table})
    for wrong in ({"FileMode": "all"}, {"KeepHistory": "flase"}, {"Columns": [{}]}, {"MaxDeletePercent": 101}):
        assert not validator.is_valid({"Table": table | wrong})


def sample_rows(files, table):
    path = ROOT / files / table.bronze_folder / table.source_table
    if table.format.type == "parquet":
        rows = pq.read_table(path).to_pylist()
    else:
        rows = list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))
    assert list(rows[0]) == list(table.source_layout)
    by_key = {tuple(row[name] for name in table.key or table.source_layout): row for row in rows}
    assert len(by_key) == len(rows)
    return by_key


def test_the_sample_s_second_day_inserts_updates_and_deletes():
    project, changes = load_project(ROOT), {}
    for table in project.objects:
        one, two = sample_rows("lakehouse/Bronze/Files", table), sample_rows("samples/day2", table)
        updated = sum(one[key] != two[key] for key in one.keys() & two.keys())
        changes[table.name] = (len(two.keys() - one.keys()), updated, len(one.keys() - two.keys()))
    assert project.warnings == ()
    assert changes == {
        "int_countries": (1, 0, 0),
        "int_customers": (2, 2, 1),
        "int_products": (1, 1, 0),
        "int_targets": (1, 1, 0),
        "web_orderlines": (4, 1, 2),
        "web_orders": (2, 2, 1),
    }
