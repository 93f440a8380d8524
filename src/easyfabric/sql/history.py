"""What a delivery adds to Bronze.his."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from easyfabric.errors import Place
from easyfabric.metadata.model import STAMP, SparkSql, TableObject
from easyfabric.metadata.traits.load_modes import LOAD_MODES, LoadModeTraits
from easyfabric.sparksql import Filter
from easyfabric.sql.attachment import digest_of
from easyfabric.sql.dialect import SqlDialect, Tables, expression_names, filter_tables
from easyfabric.sql.sequence import stored_column
from easyfabric.sql.versions import Versions

CHANGE = "change kind"
_LANDED = "is landed"

# Takes the name and SQL of an intermediate result, and returns its relation: a temporary table, or a named query.
Keep = Callable[[str, str], str]


@dataclass(frozen=True)
class DeliverySettings:
    """The settings under which a delivery enters history. They are stored with it, as the YAML may change meanwhile."""

    key: Sequence[str]
    # The source's names for each stored column.
    sources: Mapping[str, Sequence[str]]
    names: Mapping[str, str]
    skip_delete: bool
    delete_filter: str | None
    ansi: bool
    mode: str = "snapshot"
    # The columns whose change alone is no new version.
    uncompared: Sequence[str] = field(default_factory=list)
    # For a feed: the columns that order its events, as `stored_column` gives them, and its other settings.
    sequence: Sequence[Mapping[str, Any]] = field(default_factory=list)
    delete_when: str | None = None
    keep_every_change: bool = True
    # Only `plan` reads these: the `shaping_settings` of the landing, and the confidential columns in lower case.
    landed_with: Mapping[str, Any] = field(default_factory=dict, compare=False)
    confidential: Sequence[str] = field(default_factory=list, compare=False)

    @classmethod
    def of(cls, table: TableObject) -> "DeliverySettings":
        traits, ordering = table.load_traits, table.sequence_columns
        query, delete_when = (None, table.delete_when) if traits.is_feed else (table.delete_filter_query, None)
        sequence = ordering if traits.is_feed else ()
        has_sql = query or delete_when or any(column.silver_expression for column in sequence)
        sees_absent_keys = traits.is_whole_table or (traits.reads_from_cursor and table.detect_deletes)
        return cls(
            key=list(table.key),
            sources={c.name: [c.source_name, *c.source_aliases] for c in table.bronze_columns},
            names=expression_names(table) if has_sql else {},
            skip_delete=table.skip_delete or not sees_absent_keys,
            delete_filter=query.text if query else None,
            ansi=table.ansi,
            mode=table.load_mode,
            uncompared=[c.name for c in table.bronze_columns if not (c.is_compared or c.is_key or c in ordering)],
            sequence=[stored_column(column) for column in sequence],
            delete_when=delete_when.text if delete_when else None,
            keep_every_change=table.keep_every_change or not traits.is_feed,
        )

    def limited_to(self, columns: Sequence[str]) -> "DeliverySettings":
        return replace(self, sources={name: self.sources[name] for name in columns})

    @property
    def traits(self) -> LoadModeTraits:
        return LOAD_MODES[self.mode]

    @property
    def columns(self) -> list[str]:
        return list(self.sources)

    @property
    def compared(self) -> list[str]:
        return [name for name in self.columns if name not in self.key and name not in self.uncompared]

    @property
    def sequence_names(self) -> list[str]:
        return [column["name"] for column in self.sequence]

    def delete_scope(
        self, dialect: SqlDialect, name: str, place: Place, landed: str, history: str, others: Tables | None = None
    ) -> Filter | None:
        if self.delete_filter is None:
            return None
        tables = filter_tables(name, self.names, landed, history, others)
        return dialect.filter(SparkSql(self.delete_filter, place), self.names, tables, self.ansi)


def pending_load(stamp: str, is_complete: str, restart: int = 0) -> str:
    """Return the query that tells a generated model of the delivery that waits for history."""
    return f"select cast({stamp} as bigint) as stamp, {is_complete} as is_complete, {restart} as restart_stamp"


NO_PENDING_LOAD = f"{pending_load('0', 'false')} where false"


def history_types(columns: Iterable[str]) -> dict[str, str]:
    """Return DuckDB's type for each column of a Bronze history. The stamp comes last unless `columns` has it."""
    types = {name: "BIGINT" if name.lower() == STAMP.lower() else "VARCHAR" for name in columns}
    return types if "BIGINT" in types.values() else types | {STAMP: "BIGINT"}


@dataclass(frozen=True)
class HistoryPlan:
    dialect: SqlDialect
    settings: DeliverySettings
    # The history's columns, in its own order and letter case. Without them, they are those of the settings.
    stored: Sequence[str] = ()

    @property
    def versions(self) -> Versions:
        return Versions(self.dialect, self.settings.key)

    @property
    def retired(self) -> list[str]:
        """Stored columns that are no longer delivered. Only a delete row, which repeats the last values, fills them."""
        return [name for name in self.stored if name.lower() not in self._declared]

    @cached_property
    def _declared(self) -> dict[str, str]:
        return {name.lower(): name for name in (*self.settings.columns, STAMP)}

    def changes(self, landed: str, live: str, scope: Filter | None, keep: Keep, *, complete: bool | str) -> str:
        """Return the relation of every change that a delivery makes. A load takes the two steps one by one.

        `complete` says whether a key that the delivery lacks is gone, as a flag or as a condition in SQL.
        """
        differences = keep("differences", self.differences(landed, live, complete=bool(complete)))
        return self.changes_among(differences, scope, keep, complete=complete)

    def changes_among(self, differences: str, scope: Filter | None, keep: Keep, *, complete: bool | str) -> str:
        """Leave out the absent keys that may not be deleted."""
        conditions = [each for each in (complete, scope and scope.value) if isinstance(each, str)]
        if not complete or self.settings.skip_delete or not conditions:
            return differences
        deleted = f"select * from {self.absent(differences)} as candidate where {' and '.join(conditions)}"
        return keep("changes", f"{self.present(differences)}\nunion all\n{deleted}")

    def gone(self, live: str, attachment: str) -> str:
        """Select the live rows whose keys a cursor load found gone from the source."""
        digest = digest_of(self.dialect, self.settings.key, "live")
        return f"select live.* from {live} as live semi join {attachment} as gone on {digest} = gone.digest"

    def touched(self, live: str, landed: str, attachment: str | None) -> str:
        """Select the live rows whose keys a cursor load delivered or found gone.

        The delivery is compared with these.
        """
        delivered = self.versions.with_keys_of(live, landed)
        if attachment is None:
            return delivered
        return f"{delivered}\nunion all\n" + self.versions.without_keys_of(f"({self.gone(live, attachment)})", landed)

    def counts(self, changes: str) -> str:
        kind = self.dialect.quote(CHANGE)
        return f"select {kind}, count(*) from {changes} group by {kind}"

    def differences(self, landed: str, live: str, *, complete: bool) -> str:
        """Select a row for each key that is new, changed or absent, with its kind of change."""
        quote, deletes = self.dialect.quote, complete and not self.settings.skip_delete
        is_new, is_absent = f"live.{quote(STAMP)} is null", f"landed.{quote(_LANDED)} is null"
        values = [
            f"case when {is_absent} then live.{name} else landed.{name} end as {name}"
            for name in map(quote, self.settings.columns)
        ]
        values += [f"case when {is_absent} then live.{name} end as {name}" for name in map(quote, self.retired)]
        kind = f"case when {is_absent} then 'deleted' when {is_new} then 'inserted' else 'updated' end"
        compared = map(quote, self.settings.compared)
        differs = [is_new, is_absent, *(f"landed.{name} is distinct from live.{name}" for name in compared)]
        return (
            "select\n    " + ",\n    ".join([*values, f"{kind} as {quote(CHANGE)}"]) + "\n"
            f"from (select {self.dialect.listed(self.settings.columns)}, true as {quote(_LANDED)} from {landed})"
            " as landed\n"
            f"{'full' if deletes else 'left'} join {live} as live\n"
            f"    on {self.versions.same_key('landed', 'live')}\n"
            "where " + "\n    or ".join(differs)
        )

    def present(self, differences: str) -> str:
        return f"select * from {differences} where {self.dialect.quote(CHANGE)} <> 'deleted'"

    def absent(self, differences: str) -> str:
        return f"(select * from {differences} where {self.dialect.quote(CHANGE)} = 'deleted')"

    def new_versions(self, changes: str, stamp: str) -> str:
        quote, declared = self.dialect.quote, self._declared
        stored_names = {stored: declared.get(stored.lower(), stored) for stored in self.stored or declared.values()}
        signed = f"cast(case when {quote(CHANGE)} = 'deleted' then -{stamp} else {stamp} end as bigint)"
        outputs = [
            quote(name) if name == stored != STAMP else f"{signed if name == STAMP else quote(name)} as {quote(stored)}"
            for stored, name in stored_names.items()
        ]
        return "select\n    " + ",\n    ".join(outputs) + f"\nfrom {changes}"

    def first_versions(self, landed: str, stamp: int) -> str:
        columns = self.dialect.listed(self.settings.columns)
        return f"select {columns}, cast({stamp} as bigint) as {self.dialect.quote(STAMP)} from {landed}"
