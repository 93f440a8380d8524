"""Reading a few objects of a large project finds what reading all of it finds about them."""

import pytest

from easyfabric.metadata import document, read_project
from easyfabric.metadata.project import read_related

KEY = "Columns: [{SourceColumn: id, IsPrimaryKey: true%s}]"


def add(project, file, settings, column="", connection="erp"):
    text = f"Table:\n  Connection: {connection}\n  {settings}\n  {KEY % column}\n"
    project.write(f"metadata/Objects/{file}.yaml", text.encode())


def names(project, *wanted, **options):
    found, errors = read_related(project.root, wanted, **options)
    assert errors == ()
    return [table.name for table in found.objects]


def test_unrelated_files_are_not_parsed(project, monkeypatch):
    add(project, "orders", "SourceTable: orders.csv")
    add(project, "second", "SourceTable: 'customers2.csv'  # Newer.")
    whole, _ = read_project(project.root)
    parsed, parse = [], document.parse
    monkeypatch.setattr(document, "parse", lambda text: parsed.append(text) or parse(text))
    part, errors = read_related(project.root, ["customers"])
    assert (part.objects, errors) == (whole.objects[:1], ())
    assert part.unread_sources == {"orders.csv", "customers2.csv"}
    assert not [text for text in parsed if "orders" in text or "customers2" in text]


def test_dependencies_are_followed_to_their_end(project):
    add(project, "lines", "SourceTable: lines.csv", ", References: int_orders.id")
    add(project, "orders", "SourceTable: orders.csv", ", References: int_customers.id")
    add(project, "rates", "SourceTable: rates.csv")
    assert names(project, "int_lines") == ["int_customers", "int_lines", "int_orders"]
    assert names(project, "int_customers") == ["int_customers"]
    assert names(project, "customers", needs=lambda table: ["int_rates"]) == ["int_customers", "int_rates"]


@pytest.mark.parametrize("wanted", ["customers", "int_customers"])
@pytest.mark.parametrize(
    ("prefix", "settings"),
    [
        ("int", "SourceTable: 2025/CUSTOMERS.csv.gz"),
        ("int", 'SourceTable: "\\x63ustomers.csv"'),
        ("int", "x-name: &name customers\n  SourceTable: *name"),
        ("", "SourceTable: a.csv\n  DataPlatformObjectname: Int\n    Customers"),
    ],
)
def test_a_clash_of_names_is_found(project, wanted, prefix, settings):
    project.write("metadata/Connections/crm.yaml", f"ConnectionName: crm\nConnectionPrefix: '{prefix}'\n")
    add(project, "other", settings, connection="crm")
    (error,) = read_related(project.root, [wanted])[1]
    assert "has the table name int_customers too" in error.message


def test_a_clash_is_found_where_the_prefix_ends_inside_a_word(project):
    project.describe(config="DefaultSeparator: x")
    project.write("metadata/Connections/crm.yaml", "ConnectionName: crm\nConnectionPrefix: ''\n")
    add(project, "other", "SourceTable: intxcustomers.csv", connection="crm")
    assert len(read_related(project.root, ["intxcustomers"])[1]) == 1


@pytest.mark.parametrize("reference", ["int_orders.id", "int_rates.code", "int_nothing.id"])
def test_a_mistake_in_a_dependency_gives_the_errors_of_the_whole_project(project, reference):
    add(project, "lines", "SourceTable: lines.csv", f", References: {reference}")
    add(project, "orders", "SourceTable: orders.csv\n  KeepHistory: perhaps")
    add(project, "rates", "SourceTable: rates.csv")
    assert read_related(project.root, ["int_lines"]) == read_project(project.root)
    assert read_related(project.root, ["int_customers"])[1] == ()
