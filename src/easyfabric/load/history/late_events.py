"""Late events are no newer than their key's last version, and are no replay of any version. History drops them."""

from easyfabric.engines.engine import as_text, count
from easyfabric.errors import DeliveryRefused
from easyfabric.lake.read import relation
from easyfabric.lake.snapshot import Snapshot
from easyfabric.load.history.event_guards import event_plan, event_steps, restarted_after
from easyfabric.load.history.guards import Candidate
from easyfabric.load.step import Step
from easyfabric.runlog.recovery import open_log_table
from easyfabric.runlog.rejects import rejects_table, with_reject_columns
from easyfabric.sql.dialect import DUCKDB
from easyfabric.sql.history import DeliverySettings
from easyfabric.sql.rejects import as_json
from easyfabric.sqltext import literal, quote
from easyfabric.wording import counted

_RULE = "late_event"
FEWEST_FOR_A_RESTART = 20


def restarts_sequence(step: Step, history: Snapshot | None) -> bool:
    """Return whether the next delivery starts the sequence anew. A history that holds none has nothing to forget."""
    if not step.restart_sequence:
        return False
    name = step.table.sequence_columns[0].name
    return count(step.duckdb, as_text(step.duckdb, history, [name]), f"{quote(name)} is not null") > 0


def needs_requested_restart(step: Step, missed: Candidate) -> bool:
    """The request may be meant for the build's own delivery, so one that history lost takes it only if it must."""
    if restarts_sequence(step, missed.history):
        try:
            refuse_a_restarted_sequence(step, missed)
        except DeliveryRefused:
            return True
    return False


def late_events(step: Step, candidate: Candidate) -> tuple[str, int]:
    """Return the delivery's late events as a relation on DuckDB, and their number."""
    steps = event_steps(step, step.duckdb, candidate, only_order=True)
    return step.duckdb.spool(event_plan(step, step.duckdb, candidate).late(steps))


def as_rejects(settings: DeliverySettings, events: str) -> str:
    return f"select {literal(_RULE)} as rule_name, {_reject_values(settings)} from {events}"


def _reject_values(settings: DeliverySettings) -> str:
    values = list(dict.fromkeys([*settings.sequence_names, *settings.compared]))
    return f"{as_json(settings.key)} as row_key, {as_json(values)} as value"


def _count_rejected(step: Step, candidate: Candidate, events: str) -> int:
    """Count the events that an earlier load has dropped as late."""
    if (table := open_log_table(rejects_table(step.lakehouse))) is None:
        return 0
    known = f"from {with_reject_columns(relation(step.con, table), table.columns)}"
    known += f" where objectname = {literal(step.table.name)} and rule_name = {literal(_RULE)}"
    found = f"select {_reject_values(candidate.settings)} from {events}"
    return count(step.duckdb, f"(from ({found}) semi join ({known}) using (row_key, value))")


def refuse_a_restarted_sequence(step: Step, candidate: Candidate) -> None:
    settings, table = candidate.settings, step.table
    if not settings.sequence or candidate.history is None or candidate.row_count < FEWEST_FOR_A_RESTART:
        return
    late, total = late_events(step, candidate)
    if total < FEWEST_FOR_A_RESTART or step.drop_late_events:
        return
    total -= _count_rejected(step, candidate, late)
    delivered = candidate.row_count
    if not (table.loads_each_file_once and settings.keep_every_change):
        # Replays would hide a restart where every build reads every file, and so would the events that are not judged.
        newer = event_steps(step, step.duckdb, candidate).numbered
        delivered = total + count(step.duckdb, newer)
    if total >= FEWEST_FOR_A_RESTART and 2 * total > delivered:
        names = [*settings.key, *settings.sequence_names]
        (row,) = step.duckdb.rows(f"select {DUCKDB.listed(names)} from {late} limit 1")
        raise DeliveryRefused(
            f"{candidate.origin} has {counted(total, 'event')} that are no newer than their key's last and not in "
            f"history, such as {step.disclosure.row(names, row)}. If the source has restarted its sequence, build once "
            f'with --vars "{{restart_sequence: [{table.name}]}}". If they only came late, build once with '
            f'--vars "{{drop_late_events: [{table.name}]}}".'
        )


def refuse_events_from_before_a_restart(step: Step, candidate: Candidate) -> None:
    """An old event is recognised by its version. One that never became a version would pass for a new event."""
    engine, settings = step.duckdb, candidate.settings
    if not settings.sequence or not restarted_after(engine, candidate):
        return
    plan, steps = event_plan(step, engine, candidate), event_steps(step, engine, candidate, only_order=True)
    if count(engine, steps.judged) == count(engine, f"({plan.events(candidate.rows, None)})"):
        return
    suspects, _ = engine.spool(plan.older_than_a_version(steps.fresh, steps.before_restart))
    if total := _count_rejected(step, candidate, suspects) if settings.keep_every_change else count(engine, suspects):
        raise DeliveryRefused(
            f"{candidate.origin} repeats events from before the sequence was restarted, and has {total:,} more that "
            "may be as old. Take the files from before the restart away, and build again."
        )
