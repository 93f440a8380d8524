"""A delivery is a feed of events, any number for a key. Only an event deletes a key."""

from collections.abc import Sequence
from dataclasses import replace

from easyfabric.engines.engine import Engine, count, last_stamp
from easyfabric.lake.parquet.stage import stage
from easyfabric.lake.snapshot import Snapshot
from easyfabric.load.delivery.grown_files import loaded_size, read_new_events
from easyfabric.load.delivery.later_files import with_earlier_events
from easyfabric.load.delivery.reading import StagedDelivery, read_delivery
from easyfabric.load.history import event_guards, late_events
from easyfabric.load.history.before_format import without_earlier_versions
from easyfabric.load.history.delta_feed import read_delta_feed
from easyfabric.load.history.event_guards import event_plan, event_steps
from easyfabric.load.history.event_verdicts import verdicts
from easyfabric.load.history.feed_events import as_whole_events
from easyfabric.load.history.full_loads import as_differences
from easyfabric.load.history.guards import Candidate, landed_candidate
from easyfabric.load.history.modes.protocol import NewVersions
from easyfabric.load.history.new_snapshots import with_vanished_keys
from easyfabric.load.history.removed_files import after_a_truncate
from easyfabric.load.history.replays import refuse_mostly_late_events
from easyfabric.load.history.retried_events import without_retries
from easyfabric.load.step import NO_CHANGES, Step
from easyfabric.metadata.model import TableObject
from easyfabric.sources import SourceFile
from easyfabric.sql import attachment
from easyfabric.sql.dialect import DUCKDB
from easyfabric.sql.events import IS_DELETE, TOTAL
from easyfabric.sql.landing import ROW_ORDER, LandingPlan
from easyfabric.sql.stamps import next_stamp, stamp_plus
from easyfabric.sql.versions import Versions
from easyfabric.sqltext import quote


class ChangesMode:
    guards = (
        event_guards.require_keys,
        event_guards.refuse_placeholders,
        event_guards.require_sequences,
        event_guards.refuse_numbers_as_text,
        event_guards.require_delete_test_to_run,
        event_guards.require_one_order,
        late_events.refuse_a_restarted_sequence,
        late_events.refuse_events_from_before_a_restart,
        event_guards.require_room_for_stamps,
        event_guards.require_tolerable_delete_events,
    )
    needs_attachment = True

    def read(self, step: Step, files: Sequence[SourceFile], history: Snapshot | None) -> StagedDelivery:
        table = step.table
        if table.reads_delta_feed:
            read, correction = read_delta_feed(step, history), None
        elif files and table.file_mode_traits.delivers_each_file and (size := loaded_size(history, files[0])):
            read, correction = read_new_events(step, files[0], size, history)
        else:
            read, correction = read_delivery(step, LandingPlan(table), files, history), None
        read = without_earlier_versions(step, with_earlier_events(step, read, history), history)
        read = after_a_truncate(step, read, files, history)
        as_read = read.with_erased_places
        read = as_whole_events(step, as_differences(step, read, files, history), history)
        refuse_mostly_late_events(step, read)
        read = with_vanished_keys(step, read, as_read, history)
        read = without_retries(step, read, history)
        query = history and verdicts(step, read, history, correction) if table.sequence_by else _places(step, read)
        staged = stage(step.con, query, step.folder, attachment.TYPES) if query else None
        return replace(read, attachment=staged) if staged and staged.rows else read

    def replaces_earlier_deliveries(self, table: TableObject) -> bool:
        return table.reads_delta_feed

    def new_versions(self, step: Step, engine: Engine, candidate: Candidate, wanted_stamp: int) -> NewVersions:
        settings, plan = candidate.settings, event_plan(step, engine, candidate)
        previous = last_stamp(engine, candidate.history)
        stamp, steps = next_stamp(wanted_stamp, previous), event_steps(step, engine, candidate)
        counts = NO_CHANGES | dict(engine.rows(plan.counts(steps.numbered)))
        fresh = sum(counts.values()) if settings.keep_every_change else count(engine, steps.fresh)
        stale = candidate.row_count - fresh if settings.sequence else 0
        late = _late(step, engine, candidate) if stale and candidate.history else None
        if not any(counts.values()):
            return NewVersions(None, counts, stamp, stale, late=late)
        query = plan.appended(steps, str(stamp), str(previous or "null"), lambda name, sql: f"({sql})")
        if previous:
            ((most,),) = engine.rows(f"select max({engine.dialect.quote(TOTAL)}) from {steps.numbered} as numbered")
            stamp = max(stamp, stamp_plus(previous, most))
        return NewVersions(query, counts, stamp, stale, late=late)

    def current_rows(self, step: Step, candidate: Candidate) -> str:
        plan = event_plan(step, step.duckdb, candidate)
        last = plan.last_events(f"({plan.events(candidate.rows, candidate.attachment)})")
        return f"(select {DUCKDB.listed(candidate.settings.columns)} from ({last}) where not {quote(IS_DELETE)})"


def _places(step: Step, read: StagedDelivery) -> str:
    """A Delta table keeps no row order. For keys with several events, select the order that the attachment stores."""
    key = DUCKDB.listed(step.table.key)
    repeated = f"(select {key} from {read.staged.relation} group by {key} having count(*) > 1)"
    rows = Versions(DUCKDB, step.table.key).with_keys_of(read.in_order, repeated)
    digest = attachment.digest_of(DUCKDB, list(read.staged.types), "events")
    return f"select {digest} as digest, {quote(ROW_ORDER)} as ordinal from ({rows}) as events"


def _late(step: Step, engine: Engine, candidate: Candidate) -> str | None:
    if engine is not step.duckdb and candidate.landing:
        # Rejects are always selected on DuckDB.
        settings, history = candidate.settings, candidate.history
        candidate = landed_candidate(step, settings, candidate.landing, history, None, complete=False)
    events, total = late_events.late_events(step, candidate)
    return late_events.as_rejects(candidate.settings, events) if total else None
