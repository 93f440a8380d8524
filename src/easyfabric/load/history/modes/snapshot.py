"""A delivery is the whole table. A key that it lacks is deleted, within the delete rules."""

from collections.abc import Sequence
from dataclasses import replace

from easyfabric.engines.engine import Engine, count, last_stamp
from easyfabric.engines.spark_session import SparkFailure
from easyfabric.errors import ConversionFailed
from easyfabric.lake.snapshot import Snapshot
from easyfabric.load.delivery.reading import StagedDelivery, read_delivery
from easyfabric.load.history import guards
from easyfabric.load.history.guards import Candidate, Guard, delete_scope
from easyfabric.load.history.keys_in_reach import keys_in_reach
from easyfabric.load.history.live_rows import LiveRows
from easyfabric.load.history.modes import prepared_versions
from easyfabric.load.history.modes.protocol import NewVersions
from easyfabric.load.history.slices import key_slices, spool_slice
from easyfabric.load.nearby_keys import near_keys_of
from easyfabric.load.step import NO_CHANGES, Step
from easyfabric.metadata.model import TableObject
from easyfabric.sources import SourceFile
from easyfabric.sql.history import HistoryPlan
from easyfabric.sql.key_ranges import EVERY_KEY, all_of, where
from easyfabric.sql.landing import LandingPlan
from easyfabric.sql.stamps import next_stamp
from easyfabric.wording import counted

_KEYS_STAY = (
    "Keys that it should have deleted may still be live. Let the filter handle every value (try_cast gives NULL), and "
    "load that delivery again."
)


class SnapshotMode:
    needs_attachment = False

    @property
    def guards(self) -> Sequence[Guard]:
        return guards.require_unique_keys, guards.require_delete_filter_to_run, self._require_tolerable_deletes

    def _require_tolerable_deletes(self, step: Step, candidate: Candidate) -> None:
        compares_all_keys = candidate.settings.traits.is_whole_table and self.can_delete(candidate)
        can_prepare = compares_all_keys and prepared_versions.can_prepare(step, candidate)
        if not can_prepare or not guards.may_pass_delete_limit(step, candidate):
            guards.require_tolerable_deletes(step, candidate)
            return
        assert candidate.delivery is not None
        versions = self.new_versions(step, step.duckdb, candidate, candidate.delivery.stamp)
        inserted, deleted = versions.counts["inserted"], versions.counts["deleted"]
        guards.require_deletes_within_limit(step, candidate, candidate.row_count - inserted + deleted, deleted)
        prepared_versions.keep(step, candidate, versions)

    def read(self, step: Step, files: Sequence[SourceFile], history: Snapshot | None) -> StagedDelivery:
        return read_delivery(step, LandingPlan(step.table), files, history)

    def replaces_earlier_deliveries(self, table: TableObject) -> bool:
        return not table.skip_delete and not table.delete_filter_query and table.on_unreadable_file == "stop"

    def new_versions(self, step: Step, engine: Engine, candidate: Candidate, wanted_stamp: int) -> NewVersions:
        settings, history = candidate.settings, candidate.history
        stamp = next_stamp(wanted_stamp, last_stamp(engine, history))
        plan = HistoryPlan(engine.dialect, settings, list(history.columns) if history else ())
        if history is None:
            counts = NO_CHANGES | {"inserted": candidate.row_count}
            return NewVersions(plan.first_versions(candidate.rows, stamp), counts, stamp, are_landed_rows=True)
        live = LiveRows(step, engine, history, settings.key)
        changes = _changes(step, engine, plan, candidate, self._differences(step, engine, plan, candidate, live))
        counts = NO_CHANGES | dict(engine.rows(plan.counts(changes)))
        return NewVersions(plan.new_versions(changes, str(stamp)) if any(counts.values()) else None, counts, stamp)

    def _differences(self, step: Step, engine: Engine, plan: HistoryPlan, candidate: Candidate, live: LiveRows) -> str:
        key, nearby = plan.settings.key, EVERY_KEY
        if not self.can_delete(candidate):
            nearby = near_keys_of(engine, candidate.rows, key, candidate.history)
        elif plan.settings.traits.is_whole_table:
            nearby = keys_in_reach(engine, plan.settings, candidate.rows, live, delete_scope(step, engine, candidate))

        def differences(keys: str) -> str:
            part = replace(candidate, rows=where(candidate.rows, keys))
            stored = live.relation([*plan.settings.columns, *plan.retired], all_of(nearby, keys))
            covered = self.covered_rows(step, engine, plan, stored, part)
            return plan.differences(part.rows, covered, complete=candidate.complete)

        slices = key_slices(engine, candidate.staged or candidate.landing, live, key)
        parts = [part for keys in slices for part in spool_slice(engine, differences, keys, key)]
        return parts[0] if len(parts) == 1 else f"({' union all '.join(f'from {part}' for part in parts)})"

    def can_delete(self, candidate: Candidate) -> bool:
        return candidate.complete and not candidate.settings.skip_delete

    def covered_rows(self, step: Step, engine: Engine, plan: HistoryPlan, live: str, candidate: Candidate) -> str:
        """Return the live rows that the delivery is compared with."""
        return live

    def current_rows(self, step: Step, candidate: Candidate) -> str:
        return candidate.rows


def _changes(step: Step, engine: Engine, plan: HistoryPlan, candidate: Candidate, differences: str) -> str:
    """Apply the delete filter to the differences, and warn of the rows on which it fails."""
    can_delete = candidate.complete and not candidate.settings.skip_delete
    if not can_delete or (scope := delete_scope(step, engine, candidate)) is None:
        return differences
    try:
        # This covers all rows, as Spark may test the filter before it tests the kind of change.
        engine.isolate_failures(differences, [scope.failed])
        changes = plan.changes_among(differences, scope, lambda name, sql: engine.spool(sql)[0], complete=True)
    except (SparkFailure, ConversionFailed) as error:
        # Do not fail: this filter is stored with the landed delivery, which would then block all later ones.
        changes, _ = engine.spool(plan.present(differences))
        step.warn(f"BronzeDeleteFilterQuery could not be evaluated, so this load deletes nothing. {error}")
        step.report_loss("Bronze", f"BronzeDeleteFilterQuery could not be evaluated. {_KEYS_STAY}")
        return changes
    if count(engine, differences):
        unreadable = sum(engine.rows(query)[0][0] for query in scope.unreadable)
        if failed := count(engine, plan.absent(differences), scope.failed):
            rows = counted(failed, "old row")
            step.report_loss("Bronze", f"BronzeDeleteFilterQuery failed on {rows}. {_KEYS_STAY}")
        if unreadable:
            rows = counted(unreadable, "old row")
            step.warn(f"BronzeDeleteFilterQuery failed on {rows}, which count as out of its scope.")
    return changes
