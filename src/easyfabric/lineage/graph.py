"""The graph of columns, and the questions that it answers."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

T = TypeVar("T")

# Stands for the columns of a table whose names are not known, such as those of a Python model.
ANY = "*"
# From the least strict to the most. A column without a classification is not known to be public.
CLASSIFICATIONS = ("public", None, "internal", "restricted", "sensitive")


@dataclass(frozen=True, eq=False)
class Node:
    """A column or a measure. Letter case makes no difference, as in SQL and DAX."""

    # As in Gold.dbo.f_orders or Source.webshop.web_orders. For a measure, the name of its semantic model.
    table: str
    name: str
    is_measure: bool = False

    def __str__(self) -> str:
        return f"{self.table}[{self.name}]" if self.is_measure else f"{self.table}.{self.name}"

    @cached_property
    def _key(self) -> str:
        return str(self).lower()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Node) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __lt__(self, other: "Node") -> bool:
        return self._key < other._key


@dataclass
class TableLineage:
    name: str
    # By their names in lower case, in the table's order.
    columns: dict[str, Node] = field(default_factory=dict)
    # The columns that choose, join, group or order its rows.
    conditions: set[Node] = field(default_factory=set)
    # The tables that it reads, in lower case.
    inputs: set[str] = field(default_factory=set)
    # What a reader should know about how sure its lineage is.
    note: str = ""
    # The name of the user's dbt model, if the lineage was read from its SQL.
    traced_model: str | None = None


class Graph:
    def __init__(self) -> None:
        # By their names in lower case. A table comes after those that it reads.
        self.tables: dict[str, TableLineage] = {}
        # What each value is computed from.
        self.sources: dict[Node, set[Node]] = {}
        # The classifications that users wrote.
        self.declared: dict[Node, str] = {}

    def table(self, name: str) -> TableLineage:
        return self.tables.get(name.lower()) or self.tables.setdefault(name.lower(), TableLineage(name))

    def add(self, node: Node, sources: Iterable[Node] = ()) -> None:
        if not node.is_measure:
            self.table(node.table).columns.setdefault(node.name.lower(), node)
        self.sources.setdefault(node, set()).update(self.find(each) or each for each in sources if each != node)

    def find(self, node: Node) -> Node | None:
        """Return the node as its table spells it. A table whose columns are not known has any that is asked for."""
        if node.is_measure:
            return node if node in self.sources else None
        if (table := self.tables.get(node.table.lower())) is None:
            return None
        if node.name.lower() not in table.columns and ANY in table.columns:
            self.add(Node(table.name, node.name), self.sources[table.columns[ANY]])
        return table.columns.get(node.name.lower())

    def sources_of(self, node: Node, *, with_conditions: bool = False) -> set[Node]:
        table = self.tables.get(node.table.lower()) if with_conditions and not node.is_measure else None
        return self.sources.get(node, set()) | (table.conditions if table else set())

    def readers_of(self, node: Node, *, with_conditions: bool = False) -> set[Node]:
        tables = (table for table in self.tables.values() if node in table.conditions) if with_conditions else ()
        return self._readers.get(node, set()) | {column for table in tables for column in table.columns.values()}

    @cached_property
    def _readers(self) -> dict[Node, set[Node]]:
        readers = defaultdict(set)
        for node, sources in self.sources.items():
            for source in sources:
                readers[source].add(node)
        return readers

    def measures_reading(self, table: str, column: str) -> list[Node]:
        """Return the measures that read a column, at any distance. A measure may name one that no longer exists."""
        return sorted(node for node in reachable(Node(table, column), self.readers_of) if node.is_measure)

    def tables_read(self, table: str) -> set[str]:
        """Return the tables that this one reads at any distance, in lower case."""
        return reachable(table.lower(), lambda name: self.tables[name].inputs if name in self.tables else ())

    def classification(self, node: Node) -> str | None:
        """Return the node's own classification, or else the strictest of the nearest ones that it comes from."""

        def undeclared_sources(each: Node) -> set[Node]:
            return set() if each in self.declared else self.sources_of(each)

        if not self.declared:
            return None
        node = self.find(node) or node
        ends = (each for each in {node, *reachable(node, undeclared_sources)} if not undeclared_sources(each))
        return max(map(self.declared.get, ends), key=CLASSIFICATIONS.index, default=None)


def reachable(start: T, neighbours: Callable[[T], Iterable[T]]) -> set[T]:
    found, waiting = set[T](), [start]
    while waiting:
        new = set(neighbours(waiting.pop())) - found
        found |= new
        waiting += new
    return found
