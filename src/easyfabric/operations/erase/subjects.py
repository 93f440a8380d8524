"""The people to erase: their keys, their stored rows, and the values that only they have."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from easyfabric.engines.engine import as_text, count
from easyfabric.errors import EasyFabricError, Place
from easyfabric.lake.snapshot import Snapshot, open_table
from easyfabric.load.erasure.erased_keys import ErasedKeys, read_erased_keys
from easyfabric.load.erasure.files import registered_texts
from easyfabric.load.erasure.object_tables import rollback_copies, without_key
from easyfabric.load.step import Step
from easyfabric.metadata.model import STAMP, Column, SparkSql
from easyfabric.operations.erase.request import Request
from easyfabric.sql.dialect import DUCKDB, expression_names, filter_tables
from easyfabric.sqltext import quote
from easyfabric.wording import counted

# A shorter text, or a number of fewer digits, turns up by chance in too many places to be told from a count or a code.
_SHORTEST_TEXT = 4
_FEWEST_DIGITS = 6
# Messages cut values off, none before this length.
_LONGEST_QUOTED = 30
# A join for each column is quickest for each row, but DuckDB takes 20 seconds to plan 500 of them.
_MOST_JOINS = 40
_BUCKETS = 2**14
_WORD = re.compile(r"\w+")


class Phrases:
    """Finds any of many phrases in a text, as whole words, at a cost that follows the text and not their number."""

    def __init__(self, phrases: Iterable[str]) -> None:
        self._by_word: dict[str, set[str]] = defaultdict(set)
        for phrase in phrases:
            if words := _WORD.findall(phrase):
                self._by_word[words[-1]].add(phrase)

    def found_in(self, text: str) -> list[str]:
        candidates = (phrase for word in set(_WORD.findall(text)) for phrase in self._by_word.get(word, ()))
        return [
            phrase for phrase in candidates if phrase in text and re.search(rf"(?<!\w){re.escape(phrase)}(?!\w)", text)
        ]


@dataclass(frozen=True)
class Subjects:
    # The stored list with the keys of this request added.
    erased: ErasedKeys
    # Queries of the entries that this request adds.
    entries: Sequence[str]
    # A relation of their rows in Bronze and in rollback copies, as text with a stamp.
    rows: str
    # Gives everybody else's rows, likewise. It opens the tables anew, as an erasure replaces their files.
    others: Callable[[], str]
    # A relation of their primary keys as text, with those of the request that have no row any more.
    primary_keys: str
    # How many other versions lack the present key. Some of them may be theirs too.
    versions_without_key: int
    keys: int
    # How many keys of the request have no stored row and were not erased before.
    unknown_keys: int
    # Whether the request names nobody, or somebody who was erased before.
    is_repeated: bool
    # A relation with the column `value`: what no remaining row has, and is distinctive enough to search for.
    values: str
    # Those values in a text, and the forms in which the object's own messages quote a key or any unshared value.
    mentions: Phrases
    quotations: Phrases

    def row_condition(self, types: Mapping[str, str], *, is_bronze: bool = True) -> str:
        """Return SQL for their rows. In a table without the key's columns, a value that only they have decides."""
        return self.erased.condition(types, is_bronze=is_bronze) or self.value_condition(types)

    def value_condition(self, types: Mapping[str, str]) -> str:
        names = (quote(name) for name in types if name.lower() != STAMP.lower())
        return any_is_among([f"cast({name} as varchar)" for name in names], self.values)


def any_is_among(texts: Sequence[str], values: str) -> str:
    """Return SQL for whether any of `texts` is in the relation `values`, whose one column is `value`."""
    if len(texts) <= _MOST_JOINS:
        tests = [f"coalesce({text} in (from {values}), false)" for text in texts]
        return f"({' or '.join(tests) or 'false'})"
    # A lambda may hold no subquery, so it is given the values as a hash table: a list with a list for each bucket.
    buckets = (
        f"select list(bucket order by slot) from (select slot, list(value) as bucket from range({_BUCKETS}) "
        f"as slots (slot) left join {values} on hash(value) % {_BUCKETS} = slot group by slot)"
    )
    is_among = f'list_contains("all buckets"[(hash("one text") % {_BUCKETS})::bigint + 1], "one text")'
    found = f'list_contains(list_transform("all texts", lambda "one text": {is_among}), true)'
    return f'invoke(lambda "all texts", "all buckets": {found}, [{", ".join(texts)}], ({buckets}))'


def find_subjects(step: Step, request: Request) -> Subjects:
    engine, before = step.duckdb, read_erased_keys(step)
    bronze, tables = [step.open("Bronze", schema) for schema in ("dbo", "his")], _tables_with_their_rows(step)
    names = {name.lower(): name for table in tables for name in table.columns if name.lower() != STAMP.lower()}
    columns = list((names | {column.name.lower(): column.name for column in step.table.bronze_columns}).values())

    def rows_of(tables: Sequence[Snapshot | None]) -> str:
        parts = [f"select * from {as_text(engine, table, [*columns, STAMP])}" for table in tables or [None]]
        return f"({' union all '.join(parts)})"

    def is_listed(entries: Sequence[str]) -> str:
        return read_erased_keys(step, entries).condition(dict.fromkeys(columns, "VARCHAR")) or "false"

    def rows_with_key(tables: Sequence[Snapshot]) -> str:
        # In a table from before a column's renaming, the key would read as NULL.
        return rows_of([table for table in tables if all(table.stored_name(c.name) for c in request.columns)])

    stored = rows_with_key(tables)
    hasher, listed = before.hasher_for(request.columns), DUCKDB.listed(column.name for column in request.columns)
    asked = _requested_keys(step, request)
    if request.where is not None:
        matching = _matching(step, request.where, stored, *(rows_of([table]) for table in bronze))
        asked, _ = engine.spool(f"select * from {asked} union select {listed} from {matching}")
    entries = [hasher.entries(asked), *(request.followed or ())]
    rows, _ = engine.spool(f"select * from {stored} where {is_listed(entries)}")
    # Every stored spelling joins the list. Rows of earlier erasures may be among these, and others share their values.
    is_asked = read_erased_keys(step, entries[:1], with_stored=False).condition(dict.fromkeys(columns, "VARCHAR"))
    entries.append(hasher.entries(f"(from {rows} where {is_asked or 'false'})"))
    # So does the primary key of a row that other columns identified, or its other versions would stay.
    if key := [column for column in step.table.bronze_columns if column.is_key]:
        by_key = hasher if key == list(request.columns) else before.hasher_for(key)
        # A row that only refers to them may have been somebody else's in another version, and that version stays.
        unlisted = f"(from {stored} where not {is_listed(entries)} and coalesce({quote(STAMP)} > 0, true))"
        is_shared = f"exists (from {unlisted} as other where {DUCKDB.match(step.table.key, 'other', 'own')})"
        whole = f"from {rows} as own where not {without_key(step)} and ({is_asked or 'false'} or not {is_shared})"
        entries.append(by_key.entries(engine.spool(whole)[0]))
        rows, _ = engine.spool(f"select * from {stored} where {is_listed(entries)}")
    erased, is_theirs = read_erased_keys(step, entries), is_listed(entries)

    def others() -> str:
        return f"(select * from {rows_with_key(_tables_with_their_rows(step))} where not {is_theirs})"

    known = read_erased_keys(step, [hasher.entries(rows)]).condition({c.name: "VARCHAR" for c in request.columns})
    values = _unshared_values(step, columns, rows, asked, others())
    distinctive = [value for value in values if _is_distinctive(value)]
    quoted = [f"{mark}{value}{mark}" for value in values for mark in "'\""]
    quoted += _keys_as_shown(step, request.columns, asked) + (_keys_as_shown(step, key, rows) if key else [])
    was_listed = before.condition({c.name: "VARCHAR" for c in request.columns})
    return Subjects(
        erased=erased,
        entries=entries,
        rows=rows,
        others=others,
        primary_keys=f"(from {rows} union by name from {asked})",
        versions_without_key=count(engine, others(), f"{quote(STAMP)} > 0 and {without_key(step)}"),
        keys=count(engine, f"(select distinct {DUCKDB.listed(step.table.key) or listed} from {rows})"),
        unknown_keys=count(engine, asked, f"not {known or 'false'}"),
        is_repeated=not count(engine, asked) or bool(was_listed and count(engine, asked, was_listed)),
        values=registered_texts(step, {"value": distinctive}),
        mentions=Phrases([*distinctive, *(_start(value) for value in distinctive if len(value) > _LONGEST_QUOTED)]),
        quotations=Phrases(quoted),
    )


def _tables_with_their_rows(step: Step) -> list[Snapshot]:
    tables = [step.open("Bronze", "dbo"), step.open("Bronze", "his"), *map(open_table, rollback_copies(step))]
    return [table for table in tables if table and not table.lost_files]


def _requested_keys(step: Step, request: Request) -> str:
    return registered_texts(
        step, {column.name: [key[at] for key in request.keys] for at, column in enumerate(request.columns)}
    )


def _matching(step: Step, where: str, stored: str, landed: str, history: str) -> str:
    table, names = step.table, expression_names(step.table)
    tables = filter_tables(table.name, names, landed, history)
    scope = DUCKDB.filter(SparkSql(where, Place("--where")), names, tables, table.ansi)
    failed = count(step.duckdb, stored, scope.failed) + sum(step.duckdb.rows(query)[0][0] for query in scope.unreadable)
    if failed:
        raise EasyFabricError(
            f"--where fails on {counted(failed, 'row')}, so it is unknown whether they should go. Nothing was changed. "
            "Bronze holds text: compare with text, or use try_cast."
        )
    matching = f"(select * from {stored} as candidate where {scope.value})"
    if count(step.duckdb, matching, without_key(step)):
        raise EasyFabricError(
            f"--where matches versions from before the key of {table.name} was changed, which share their key with "
            "other people's. Nothing was changed. Name the person by the earlier key: --key COLUMN=VALUE."
        )
    return matching


def _unshared_values(step: Step, columns: Sequence[str], rows: str, keys: str, others: str) -> list[str]:
    def cells(relation: str, listed: str) -> str:
        # With the list made first, unnest does not carry every column along for each cell.
        return f"select unnest(cells) as value from (select [{listed}] as cells from {relation})"

    listed = DUCKDB.listed(columns)
    theirs, _ = step.duckdb.spool(f"{cells(rows, listed)} union {cells(keys, '*columns(*)')}")
    shared = f"select value from ({cells(others, listed)}) semi join {theirs} using (value)"
    return [value for (value,) in step.duckdb.rows(f"select value from {theirs} except {shared}") if value]


def _is_distinctive(value: str) -> bool:
    if any(character.isalpha() for character in value):
        return len(value.strip()) >= _SHORTEST_TEXT
    return sum(character.isdigit() for character in value) >= _FEWEST_DIGITS


def _start(value: str) -> str:
    return value[:_LONGEST_QUOTED].rpartition(" ")[0] or value


def _keys_as_shown(step: Step, columns: Sequence[Column], keys: str) -> list[str]:
    listed = ", ".join(quote(column.name) for column in columns)
    return [
        ", ".join(f"{column.name} = {step.disclosure.value(value)}" for column, value in zip(columns, row, strict=True))
        for row in step.duckdb.rows(f"select distinct {listed} from {keys}")
    ]
