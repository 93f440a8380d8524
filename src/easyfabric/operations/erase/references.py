"""`erase --follow`: the rows of other objects whose `References` lead to the people, and to nobody else.

The result is entries for each object's list, by its referring columns. So they also keep later rows out.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from easyfabric.engines.engine import as_text, count
from easyfabric.errors import EasyFabricError
from easyfabric.lake.snapshot import open_table
from easyfabric.load.bronze.state import DeliveryStatus
from easyfabric.load.bronze.tables import open_bronze_tables
from easyfabric.load.erasure import spellings
from easyfabric.load.erasure.erased_keys import read_erased_keys
from easyfabric.load.erasure.key_hasher import KeyHasher
from easyfabric.load.erasure.object_tables import rollback_copies, without_key
from easyfabric.load.step import Step
from easyfabric.metadata.datatypes import STRING
from easyfabric.metadata.model import STAMP, Column, TableObject
from easyfabric.operations.erase.subjects import Subjects
from easyfabric.operations.open_object import naming_errors
from easyfabric.sql.dialect import DUCKDB
from easyfabric.sqltext import quote
from easyfabric.wording import counted


@dataclass(frozen=True)
class Link:
    child: TableObject
    column: Column
    parent: TableObject
    target: Column

    def __str__(self) -> str:
        return f"{self.child.name}.{self.column.name}"


def links_between(objects: Iterable[TableObject]) -> list[Link]:
    named = {table.name: table for table in objects}
    return [
        Link(child, column, parent, next(each for each in parent.columns if each.name == column.references.column))
        for child in named.values()
        for column in child.columns
        if column.references and (parent := named.get(column.references.table))
    ]


def distances(root: str, links: Sequence[Link]) -> dict[str, int]:
    """Return the objects that lead to `root`, each with the least number of references that it takes."""
    found = {root: 0}
    for name in (waiting := [root]):
        for link in links:
            if link.parent.name == name and link.child.name not in found:
                found[link.child.name] = found[name] + 1
                waiting.append(link.child.name)
    return found


def children_first(name: str, links: Sequence[Link], seen: set[str]) -> Iterator[str]:
    seen.add(name)
    for link in links:
        if link.parent.name == name and link.child.name not in seen:
            yield from children_first(link.child.name, links, seen)
    yield name


@dataclass
class Follower:
    """`steps` has the objects to follow, and the people's own, which is `root`."""

    root: str
    subjects: Subjects
    steps: Mapping[str, Step]
    links: Sequence[Link]
    # For each object, a query of the list's entries for each referring column, and one for its key.
    entries: dict[str, dict[str, str]] = field(default_factory=dict)
    # For each referring column, why some rows that it may lead to them stay.
    notes: dict[str, str] = field(default_factory=dict)
    # False if a reference cannot be followed, because the people's own rows are gone already.
    is_complete: bool = True
    _hashers: dict[str, KeyHasher] = field(default_factory=dict)
    _sizes: dict[str, int] = field(default_factory=dict)
    # For each referring column, SQL for the rows in which it names them or a row of theirs.
    _leading: dict[str, str] = field(default_factory=dict)

    def follow(self) -> None:
        """Go on until no column finds a further value, which ends every cycle."""
        for name in (waiting := [self.root]):
            with naming_errors(self.steps[name]):
                theirs, others = self._rows(name)
            for link in (each for each in self.links if each.parent.name == name):
                with naming_errors(self.steps[link.child.name]):
                    # Every other row of the people's own object is another person, such as one whom they manage.
                    if link.child.name != self.root and self._list(link, theirs, others):
                        waiting.append(link.child.name)
        for name in self.entries:
            with naming_errors(self.steps[name]):
                self._list_keys(name)
                self._note_what_stays(name)

    def _is_theirs(self, name: str) -> str:
        step = self.steps[name]
        erased = read_erased_keys(step, list(self.entries[name].values()), with_stored=False)
        return erased.condition({column.name: "VARCHAR" for column in step.table.bronze_columns}) or "false"

    def _rows(self, name: str) -> tuple[str, str]:
        """Return the object's rows that are theirs, and those of the keys that are somebody else's now."""
        if name == self.root:
            return self.subjects.primary_keys, self.subjects.others()
        step, is_theirs = self.steps[name], self._is_theirs(name)
        others = _versions_of_others(step, is_theirs)
        if theirs_now := _theirs_now(step, is_theirs):
            others = f"(from {others} as stored where not {_has_key_in(step, theirs_now)})"
        return step.duckdb.spool(f"from {_stored_rows(step)} where {is_theirs}")[0], others

    def _list_keys(self, name: str) -> None:
        """A row that is theirs now, and named nobody before, goes with all its versions."""
        step, is_theirs = self.steps[name], self._is_theirs(name)
        if theirs_now := _theirs_now(step, is_theirs):
            names_nobody = _are_empty(link.column for link in self.links if link.child.name == name)
            named = f"(from {_versions_of_others(step, is_theirs)} where not {names_nobody})"
            keys, _ = step.duckdb.spool(f"from {theirs_now} as stored where not {_has_key_in(step, named)}")
            key = [column for column in step.table.bronze_columns if column.is_key]
            self.entries[name][name] = read_erased_keys(step).hasher_for(key).entries(keys)

    def _note_what_stays(self, name: str) -> None:
        step, is_theirs = self.steps[name], self._is_theirs(name)
        staying, key = _versions_of_others(step, is_theirs), DUCKDB.listed(step.table.key) or "*"
        links = [link for link in self.links if link.child.name == name]
        causes = {
            f"{link.column.name} leads to them, but {' or '.join(each.name for each in nearer)} does not": leading
            for link in links
            if (leading := self._leading.get(str(link))) and (nearer := self._nearer_columns(link))
        }
        if step.table.key:
            was_theirs = _has_key_in(step, f"(from {_stored_rows(step)} where {is_theirs})")
            causes["some versions are theirs, and others name nobody"] = (
                f"{_are_empty(link.column for link in links)} and {was_theirs}"
            )
        for cause, condition in causes.items():
            if rows := count(step.duckdb, f"(select distinct {key} from {staying} as stored where {condition})"):
                self.notes[f"{name} {cause}"] = (
                    f"{name} keeps {counted(rows, 'row')} where {cause}. If that is their data, erase it there by "
                    "its key."
                )

    def _list(self, link: Link, theirs: str, others: str) -> bool:
        """List the values by which the column names them. Return whether there are more than before."""
        step, column = self.steps[link.child.name], spellings.as_reference(link.column, link.target)
        engine, name = step.duckdb, quote(column.name)
        parent_value, child_value = _value(link, link.parent, link.target), _value(link, link.child, column)
        # A column of plain text may also hold the value as the parent's source spells it.
        as_spelled = [quote(link.target.name)] * (column.type == STRING and not link.target.silver_expression)
        compared = name if column.silver_expression else child_value

        def values(rows: str) -> str:
            texts = f"select distinct unnest([{', '.join([parent_value, *as_spelled])}]) as {name} from {rows}"
            return f"(select {name} as text, {compared} as value from ({texts}) where trim({name}) != '')"

        own, found = engine.spool(f"from {values(theirs)}")
        sure, size = engine.spool(f"from {own} anti join {values(others)} using (value)")
        if size < found:
            self.notes[str(link)] = (
                f"Rows of {link.child.name} stay where {column.name} names a row of {link.parent.name} that is, or "
                "may be, somebody else's."
            )
        elif not found and link.parent.name == self.root and not count(engine, self.subjects.rows):
            # Where the column is on the list, this most likely repeats an erasure that did follow it.
            self.is_complete &= any(each.columns[0].name == column.name for each in read_erased_keys(step).hashers)
            self.notes[str(link)] = (
                f"{link} is not followed, as their {link.target.name} is unknown. If they were erased before, name "
                f"them by it: --key {link.target.name}=VALUE."
            )
        if size <= self._sizes.get(str(link), 0):
            return False
        self._sizes[str(link)] = size
        self._leading[str(link)] = leading = f"{child_value} in (select value from {sure})"
        texts = f"select {name} from {_stored_rows(step)} where {leading}"
        texts += "" if column.silver_expression else f" union select text from {sure}"
        # A reference that is nearer to the people decides whose row it is, so this one counts where those are empty.
        nearer = self._nearer_columns(link)
        empty = "".join(f", cast(null as varchar) as {quote(each.name)}" for each in nearer)
        hasher = self._hashers.setdefault(str(link), read_erased_keys(step).hasher_for([column, *nearer]))
        listed = DUCKDB.listed(each.name for each in (column, *nearer))
        blank = f" union select {listed} from {_stored_rows(step)} where {leading} and {_are_empty(nearer)}"
        keys, _ = engine.spool(f"select distinct {name}{empty} from ({texts}){blank if nearer else ''}")
        self.entries.setdefault(link.child.name, {})[str(link)] = hasher.entries(keys)
        return True

    def _nearer_columns(self, link: Link) -> list[Column]:
        distance = distances(self.root, self.links)
        siblings = (each for each in self.links if each.child.name == link.child.name)
        return [each.column for each in siblings if distance[each.parent.name] < distance[link.parent.name]]

    def describe_own_references(self) -> list[str]:
        """Say which rows of the people's own object go on naming them."""
        step, lines = self.steps[self.root], []
        for link in (each for each in self.links if each.child.name == each.parent.name == self.root):
            if not (link.column.is_silver_only or link.target.is_silver_only):
                values = f"select {spellings.usual(link.target)} from {self.subjects.primary_keys}"
                value = spellings.usual(spellings.as_reference(link.column, link.target))
                if count(step.duckdb, self.subjects.others(), f"{value} in ({values})"):
                    lines.append(f"{link} goes on naming them in the rows of other people.")
        return lines


def _value(link: Link, table: TableObject, column: Column) -> str:
    """Return SQL for the column's value in Silver, as the one text that all its spellings share."""
    if value := None if column.is_silver_only else spellings.in_silver(column):
        return value
    raise EasyFabricError(
        f"{table.place.file}: {column.name} is computed from other columns, so {link} cannot be followed. Nothing was "
        f"changed. Add --except {link.child.name}, and erase their rows there with --where."
    )


def _are_empty(columns: Iterable[Column]) -> str:
    tests = [f"coalesce(trim({quote(column.name)}), '') = ''" for column in columns if not column.is_silver_only]
    return f"({' and '.join(tests) or 'true'})"


def _has_key_in(step: Step, rows: str) -> str:
    """Return SQL for a row that is called `stored`."""
    return f"exists (from {rows} as other where {DUCKDB.match(step.table.key, 'other', 'stored')})"


def _versions_of_others(step: Step, is_theirs: str) -> str:
    return f"(from {_stored_rows(step)} where not {is_theirs} and coalesce({quote(STAMP)} > 0, true))"


def _theirs_now(step: Step, is_theirs: str) -> str | None:
    """Return each key's newest version, where that is theirs and no waiting delivery gives it to somebody else."""
    table, stamp = step.table, quote(STAMP)
    if not table.key or (history := step.open("Bronze", "his")) is None:
        return None
    versions = as_text(step.duckdb, history, _names(table))
    newest = f"from {versions} qualify {stamp} = max({stamp}) over (partition by {DUCKDB.listed(table.key)})"
    rows = f"from ({newest}) as stored where {is_theirs} and not {without_key(step)}"
    if "Bronze" in table.layers and (tables := open_bronze_tables(step)).status == DeliveryStatus.PENDING:
        waiting = f"(from {as_text(step.duckdb, tables.landing, _names(table))} where not {is_theirs})"
        rows += f" and not {_has_key_in(step, waiting)}"
    return f"({rows})"


def _names(table: TableObject) -> list[str]:
    return [*(column.name for column in table.bronze_columns), STAMP]


def _stored_rows(step: Step) -> str:
    tables = [step.open("Bronze", "dbo"), step.open("Bronze", "his"), *map(open_table, rollback_copies(step))]
    parts = (as_text(step.duckdb, None if each and each.lost_files else each, _names(step.table)) for each in tables)
    return f"({' union all '.join(f'from {part}' for part in parts)})"
