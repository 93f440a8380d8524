"""A delivery is a source's rows from history's cursor on. By default the source's keys are checked too."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from easyfabric.engines.engine import Engine, count, row_count
from easyfabric.errors import DeliveryRefused
from easyfabric.fingerprint import fingerprint
from easyfabric.lake.parquet.stage import Staged, stage
from easyfabric.lake.snapshot import Snapshot
from easyfabric.load.bronze.state import LastDelivery, cursor_definition
from easyfabric.load.delivery.cursors import (
    as_in_source,
    cursor_column,
    cursor_value,
    greatest_cursor,
    lag_in_units,
    sorts_as_time,
)
from easyfabric.load.delivery.reading import StagedDelivery, read_delivery
from easyfabric.load.history.guards import Candidate
from easyfabric.load.history.live_rows import LiveRows
from easyfabric.load.history.modes.snapshot import SnapshotMode
from easyfabric.load.step import Step
from easyfabric.metadata import shaping_settings
from easyfabric.metadata.model import Column, TableObject
from easyfabric.sources import Field, RowRequest, SourceFile
from easyfabric.sources.connections import connector_of
from easyfabric.sources.connections.queries import OpenSource, QueryingConnector, Since, WithKeys, earlier_by
from easyfabric.sql import attachment
from easyfabric.sql.dialect import DUCKDB
from easyfabric.sql.history import HistoryPlan
from easyfabric.sql.landing import LandingPlan
from easyfabric.sql.versions import Versions
from easyfabric.sqltext import literal, quote

# With more keys to fetch than this, reading everything is quicker.
MOST_KEYS_TO_FETCH = 50_000
_IN_SOURCE = quote("in source")


class CursorMode(SnapshotMode):
    """A delivery enters history like a snapshot, but only for the keys that it brings or found gone."""

    def read(self, step: Step, files: Sequence[SourceFile], history: Snapshot | None) -> StagedDelivery:
        table = step.table
        definition = fingerprint(shaping_settings(table, "landing"), shaping_settings(table, "history"))
        can_continue = not step.full_load and cursor_definition(history) == definition
        reading = _Reading(step, history, can_continue=can_continue)
        read = read_delivery(step, LandingPlan(table), files, history, reading.parts)
        return replace(
            read,
            attachment=reading.gone_keys(read.staged),
            definition=0 if reading.is_source_behind else definition,
            cursor_history_token=0 if reading.has_read_everything else LastDelivery.of(history).identity,
        )

    def replaces_earlier_deliveries(self, table: TableObject) -> bool:
        return False

    def can_delete(self, candidate: Candidate) -> bool:
        return candidate.attachment is not None

    def covered_rows(self, step: Step, engine: Engine, plan: HistoryPlan, live: str, candidate: Candidate) -> str:
        cursor = step.table.bronze_column(step.table.cursor_column or "")
        are_few = candidate.history and candidate.row_count * 10 < row_count(step.duckdb, candidate.history)
        can_skip = are_few and engine.skips_row_groups and not candidate.attachment
        if can_skip and cursor and cursor.name in plan.settings.compared:
            return _whole_where_cursor_is_equal(plan.versions, live, candidate.rows, cursor.name)
        return f"({plan.touched(live, candidate.rows, candidate.attachment)})"


def _whole_where_cursor_is_equal(versions: Versions, live: str, landed: str, cursor: str) -> str:
    """Return the live rows of the landed keys. One with another cursor differs anyway, so only its key is read.

    Such a row gets a cursor that is NULL unless the landed one is. DuckDB finds the others by the cursor's statistics.
    """
    equal, name = Versions(DUCKDB, [*versions.key, cursor]).with_keys_of(live, landed), quote(cursor)
    others = (
        f"(select live.*, if(landed.{name} is null, '', null) as {name} from {versions.keys_and_stamps(live)} as live "
        f"join {landed} as landed on {versions.same_key('live', 'landed')})"
    )
    return f"(with equal as ({equal}) from equal union all by name {versions.without_keys_of(others, 'equal')})"


class _Reading:
    """Reads the source for one load, and remembers what the load needs to know afterwards."""

    def __init__(self, step: Step, history: Snapshot | None, *, can_continue: bool) -> None:
        self._step = step
        self._history = history
        self._can_continue = can_continue
        self._column = cursor_column(step.table)
        self._key = [column for column in step.table.bronze_columns if column.is_key]
        self._versions = Versions(DUCKDB, step.table.key)
        # After a check of the keys: those that the source lacks and those that were read, as a relation.
        self._maybe_gone: str | None = None
        self.has_read_everything = False
        self.is_source_behind = False

    def parts(self, request: RowRequest[Staged]) -> Iterator[tuple[SourceFile | None, Staged]]:
        connector = connector_of(self._step.table)
        assert isinstance(connector, QueryingConnector)
        with connector.open(request) as source:
            read = self._changed_rows(source, request)
            if read is None:
                self.has_read_everything, self._maybe_gone = True, None
                read = source.read(request)
                self._check_whether_source_is_behind(source, read)
        yield None, read

    def _changed_rows(self, source: OpenSource, request: RowRequest[Staged]) -> Staged | None:
        """Return None where everything has to be read."""
        table, field = self._step.table, _field(request, self._column)
        # An API with a CursorParameter cannot list its keys alone.
        if table.cursor_parameter and table.detect_deletes:
            return None
        cursor = cursor_value(self._step, self._history, source.clock) if self._can_continue else None
        if cursor is None:
            return None
        if not sorts_as_time(self._column, cursor):
            self._step.warn(
                f"The source holds {self._column.name} in a DateFormat that does not sort by time, so every load reads "
                "everything. Read a view that gives it as a date or a timestamp."
            )
            return None
        if not table.detect_deletes and not source.has_rows(Since(field, cursor, or_null=False)):
            return None
        changed = source.read(request, Since(field, self._minus_lag(cursor)))
        return self._with_differing_keys(source, request, changed) if table.detect_deletes else changed

    def _check_whether_source_is_behind(self, source: OpenSource, everything: Staged) -> None:
        """Detect a restored source. Its next changes would get cursor values below history's, and never be read."""
        step, name = self._step, self._column.name
        if step.table.detect_deletes or (ours := cursor_value(step, self._history, source.clock)) is None:
            return
        theirs = f"select {quote(name)} from {everything.relation}"
        if greatest_cursor(step, f"({theirs})") != greatest_cursor(
            step, f"({theirs} union all select {literal(ours)})"
        ):
            self.is_source_behind = True
            step.warn(
                f"No row of the source reaches history's greatest {name}: the source was restored, or its newest rows "
                "were deleted. Every load reads everything until one does. Without `DetectDeletes: false`, loads "
                "need not do that, and also remove the rows that are gone."
            )

    def _minus_lag(self, cursor: str) -> str:
        table = self._step.table
        if not table.cursor_lag:
            return cursor
        if (earlier := earlier_by(cursor, lag_in_units(self._column, cursor, table.cursor_lag))) is None:
            raise DeliveryRefused(
                f"{table.place.file}: CursorLag needs a number, a date or a time, and the values of "
                f"{self._column.name} are none of those. Remove CursorLag, or choose another CursorColumn."
            )
        return earlier

    def _with_differing_keys(self, source: OpenSource, request: RowRequest[Staged], changed: Staged) -> Staged | None:
        """Add the rows whose cursor is not the one that history has, such as those of a late commit."""
        engine, key = self._step.duckdb, DUCKDB.listed(self._step.table.key)
        differences = self._compare_keys(source, request).relation
        differing = self._versions.without_keys_of(f"(from {differences} where {_IN_SOURCE})", changed.relation)
        keys = engine.rows(
            f"select {', '.join(map(as_in_source, self._key))} from ({differing}) limit {MOST_KEYS_TO_FETCH + 1}"
        )
        if len(keys) > MOST_KEYS_TO_FETCH:
            return None
        if keys:
            quiet = replace(request, warn=lambda message: None)
            fetched = source.read(quiet, WithKeys([_field(request, column) for column in self._key], keys))
            # A lookup by a key's text can miss its row or match other rows. Everything is read then.
            found = count(engine, f"({self._versions.with_keys_of(fetched.relation, f'({differing})')})")
            if not found == fetched.rows == len(keys):
                return None
            changed += fetched
        self._maybe_gone = (
            f"(select {key} from {differences} where not {_IN_SOURCE} union all select {key} from {changed.relation})"
        )
        return changed

    def _compare_keys(self, source: OpenSource, request: RowRequest[Staged]) -> Staged:
        """Stage the keys that only the source or only history has, or whose cursors differ. One join finds them all."""
        step, columns = self._step, list(dict.fromkeys([*self._key, self._column]))
        plan = LandingPlan(replace(step.table, columns=tuple(columns), on_duplicate_key="raise"))
        live, cursor = self._live([column.name for column in columns]), quote(self._column.name)
        key = ", ".join(f"coalesce(theirs.{name}, ours.{name}) as {name}" for name in map(quote, step.table.key))

        def consume(source_sql: str) -> Staged:
            differences = (
                f"select {key}, theirs.{_IN_SOURCE} is not null as {_IN_SOURCE} "
                f"from (select *, true as {_IN_SOURCE} from ({plan.read(source_sql, 0)[0]})) as theirs "
                f"full join {live} as ours on {self._versions.same_key('theirs', 'ours')} "
                f"where theirs.{_IN_SOURCE} is null or ours.{self._versions.stamp} is null "
                f"or theirs.{cursor} is distinct from ours.{cursor}"
            )
            return stage(step.con, differences, step.folder)

        fields = list(dict.fromkeys(_field(request, column) for column in columns))
        return source.read(replace(request, fields=fields, consume=consume, warn=lambda message: None))

    def _live(self, names: Sequence[str]) -> str:
        assert self._history is not None
        return LiveRows(self._step, self._step.duckdb, self._history, self._step.table.key).relation(names)

    def gone_keys(self, landed: Staged) -> Staged | None:
        """Stage the digests of the live keys that the source no longer has, or that SourceFilterQuery now drops."""
        step, key = self._step, self._step.table.key
        if self._history is None or not step.table.detect_deletes or step.table.skip_delete:
            return None
        gone = self._versions.without_keys_of(self._maybe_gone or self._live(key), landed.relation)
        if self._maybe_gone is not None:
            if not count(step.duckdb, f"({gone})"):
                return None
            gone = self._versions.with_keys_of(self._live(key), f"({gone})")
        digest = attachment.digest_of(DUCKDB, key, "gone")
        digests = f"select {digest} as digest, cast(null as bigint) as ordinal from ({gone}) as gone"
        staged = stage(step.con, digests, step.folder, attachment.TYPES)
        return staged if staged.rows else None


def _field(request: RowRequest[Staged], column: Column) -> Field:
    return next(field for field in request.fields if field.name.lower() == column.source_name.lower())
