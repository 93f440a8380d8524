"""Which tables must load before which, and which objects therefore belong to one shard."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from easyfabric.metadata.model import Layer, TableObject
from easyfabric.sql.objects import steps
from easyfabric.sql.other_objects import bronze_inputs, other_tables


class Node(NamedTuple):
    """A table of an object. One without a schema holds no data, and is reached when a load order has finished."""

    layer: Layer
    schema: str
    name: str


class LoadOrder(NamedTuple):
    name: str
    # The last table that each of its objects has in the layer.
    last_tables: list[Node]
    next_objects: list[TableObject]


def load_orders(tables: Sequence[TableObject], layer: Layer) -> Iterator[LoadOrder]:
    """Yield each load order that another one follows. Waiting for it spares a link between every pair of objects."""
    groups: dict[int, list[TableObject]] = defaultdict(list)
    for table in tables:
        order = (table.bronze if layer == "Bronze" else table.silver).load_order
        if order is not None and layer in table.layers:
            groups[order].append(table)
    for earlier, later in pairwise(sorted(groups)):
        name = f"{layer.lower()}_order_{earlier}".replace("-", "minus_")
        yield LoadOrder(name, [_nodes(table, layer)[-1] for table in groups[earlier]], groups[later])


def _nodes(table: TableObject, layer: Layer) -> list[Node]:
    return [Node(layer, schema, table.name) for own, schema in steps(table) if own == layer]


def waits(active: Sequence[TableObject]) -> dict[Node, set[Node]]:
    """Return what each node waits for. The generated models refer to each other in the same way."""
    graph: dict[Node, set[Node]] = {}
    for table in active:
        bronze, silver = _nodes(table, "Bronze"), _nodes(table, "Silver")
        own = [*bronze, *silver]
        graph |= {node: set(own[:number][-1:]) for number, node in enumerate(own)}
        query = table.silver_filter_query
        by_silver = other_tables(query.text if query else None, table.name, active)
        for nodes, read in ((bronze, [other for other, _ in bronze_inputs(table, active)]), (silver, by_silver)):
            if nodes:
                graph[nodes[0]] |= {Node("Bronze", o.schema, o.table.name) for o in read if "Bronze" in o.table.layers}
    for layer in ("Bronze", "Silver"):
        for order in load_orders(active, layer):
            graph[reached := Node(layer, "", order.name)] = set(order.last_tables)
            for table in order.next_objects:
                graph[_nodes(table, layer)[0]].add(reached)
    return graph


def shard_numbers(active: Sequence[TableObject], shards: int) -> dict[str, int]:
    """Return each object's shard, from 1. It follows from one name in its group, so other objects cannot move it."""
    groups = {table.name: {table.name} for table in active}
    links = [(node.name, other.name) for node, earlier in waits(active).items() for other in earlier]
    for name, other in links:
        first, second = groups.setdefault(name, {name}), groups.setdefault(other, {other})
        if first is not second:
            smaller, larger = sorted((first, second), key=len)
            larger |= smaller
            groups |= dict.fromkeys(smaller, larger)
    # A new object usually waits for older ones, so a name that waits for none is preferred.
    waiting, numbers = {name for name, other in links if name != other}, dict[str, int]()
    for table in active:
        if table.name not in numbers:
            leader = min(groups[table.name], key=lambda name: (name in waiting, name))
            number = int.from_bytes(hashlib.sha256(leader.encode()).digest()) % shards + 1
            numbers |= dict.fromkeys(groups[table.name], number)
    return {table.name: numbers[table.name] for table in active}
