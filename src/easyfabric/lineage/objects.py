"""The lineage of an object's own tables, which follows from its metadata."""

from collections.abc import Mapping
from dataclasses import replace

from easyfabric import sparksql
from easyfabric.errors import MetadataError
from easyfabric.lineage.graph import CLASSIFICATIONS, Graph, Node
from easyfabric.metadata.datatypes import STRING
from easyfabric.metadata.model import SOURCE_KEY, STAMP, Column, Layer, TableObject
from easyfabric.metadata.source_field import Field
from easyfabric.sql.dialect import expression_names
from easyfabric.sql.landing import expression_inputs
from easyfabric.sql.objects import steps
from easyfabric.sql.source_fields import with_file_name_as_column

SOURCE = "Source"


def add_object(graph: Graph, table: TableObject) -> None:
    """An inactive object counts too, because models can still read its tables. Its expressions may not parse."""
    source = f"{SOURCE}.{table.connection.name}.{table.name}"
    # The query of a URL may hold a secret.
    graph.table(source).note = f"delivered as {table.source_table.partition('?')[0]}"
    landed = _landed_from(table)
    for name in (name for names in landed.values() for name in names):
        graph.add(Node(source, name))
    for column in (*table.bronze_columns, *table.inactive_classified):
        node = graph.find(Node(source, Field.of(column).label))
        if node and column.classification and not column.source_expression:
            labels = (column.classification, graph.declared.get(node, "public"))
            graph.declared[node] = max(labels, key=CLASSIFICATIONS.index)
    previous, is_converted = source, False
    for layer, schema in steps(replace(table, layers=("Bronze", *table.layers))):
        if previous == source:
            columns = landed
        elif layer == "Silver" and not is_converted:
            columns, is_converted = _converted_from(table, schema), True
        else:
            names = (node.name for node in graph.table(previous).columns.values())
            columns = {name: [name] for name in names if name != SOURCE_KEY}
        _add_table(graph, table, layer, schema, previous, columns)
        previous = f"{layer}.{schema}.{table.name}"


def _add_table(
    graph: Graph, table: TableObject, layer: Layer, schema: str, previous: str, columns: Mapping[str, list[str]]
) -> None:
    lineage = graph.table(f"{layer}.{schema}.{table.name}")
    lineage.inputs.add(previous.lower())
    for name, sources in columns.items():
        graph.add(Node(lineage.name, name), (Node(previous, each) for each in sources))
    if schema == "his":
        graph.add(Node(lineage.name, STAMP))
    for column in table.columns:
        if column.classification:
            nodes = (graph.find(Node(lineage.name, name)) for name in (column.name, column.typed_name))
            graph.declared |= dict.fromkeys(filter(None, nodes), column.classification)
    settings = table.bronze if layer == "Bronze" else table.silver
    if schema == "dbo" and (notebook := settings.replacement or settings.mid):
        lineage.note = f"the notebook {notebook.name} may change it"


def _landed_from(table: TableObject) -> dict[str, list[str]]:
    try:
        fields = expression_inputs(table)
    except MetadataError:
        return {column.name: [Field.of(each).label for each in table.bronze_columns] for column in table.bronze_columns}

    def read_by(column: Column) -> list[str]:
        if not column.source_expression:
            return [] if column in table.feed_columns else [Field.of(column).label]
        used = sparksql.referenced_columns(with_file_name_as_column(column.source_expression.text))
        return [fields[name.lower()].label for name in used]

    return {column.name: read_by(column) for column in table.bronze_columns}


def _converted_from(table: TableObject, schema: str) -> dict[str, list[str]]:
    names, columns = expression_names(table), {}
    for column in table.columns:
        columns[column.name] = [column.name]
        if column.silver_expression:
            try:
                used = [name.lower() for name in sparksql.referenced_columns(column.silver_expression.text)]
            except sparksql.TranslationError:
                used = list(names)
            columns[column.typed_name] = [names[name] for name in used if name in names]
        else:
            columns[column.typed_name] = [column.name]
    if schema == "his":
        columns[STAMP] = [STAMP]
        if any(column.is_key and not column.silver_expression and column.type != STRING for column in table.columns):
            columns[SOURCE_KEY] = list(table.key)
    return columns
