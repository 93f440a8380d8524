"""Bronze.his: each landed delivery enters it once, in order, under the settings it landed with."""

from collections.abc import Mapping
from dataclasses import replace

from easyfabric.engines.engine import as_text, count, last_stamp
from easyfabric.errors import DeliveryRefused, TableNotFound
from easyfabric.lake.log.provenance import Commit
from easyfabric.lake.parquet.stage import Staged
from easyfabric.lake.snapshot import Snapshot
from easyfabric.lake.write import commit
from easyfabric.load.bronze import definition, state
from easyfabric.load.bronze.attachments import open_attachment
from easyfabric.load.bronze.file_records import (
    RESTART_RECORD,
    SOURCE_RECORDS,
    shape_record,
    size_record,
    source_position,
)
from easyfabric.load.bronze.state import Delivery, DeliveryStatus, LastDelivery, Phase
from easyfabric.load.bronze.tables import BronzeTables, open_bronze_tables, require_whole_history
from easyfabric.load.erasure.erased_rows import check_for_erased_rows, without_erased_rows
from easyfabric.load.history import totals
from easyfabric.load.history.guards import landed_candidate
from easyfabric.load.history.late_events import needs_requested_restart, restarts_sequence
from easyfabric.load.history.live_rows import LiveRows
from easyfabric.load.history.mid_notebook import resume_mid_notebook
from easyfabric.load.history.modes import load_mode_named, prepared_versions, run_guards
from easyfabric.load.history.modes.protocol import NewVersions
from easyfabric.load.history.stamp_limit import wait_for_the_clock
from easyfabric.load.rejects import record_rejects
from easyfabric.load.step import NO_CHANGES, Step, changes_summary
from easyfabric.metadata.model import STAMP
from easyfabric.sql import stamps
from easyfabric.sql.history import DeliverySettings, history_types
from easyfabric.wording import counted


def load_history(step: Step) -> None:
    if step.table.skip_bronze_load:
        step.record("Bronze", "his", "disabled", "BronzeLoadSkip is set")
        return
    tables = open_bronze_tables(step)
    if tables.history is not None:
        require_whole_history(tables.history)
    elif tables.landing is None and step.table.bronze.replacement is None:
        raise TableNotFound(f"{step.location('Bronze', 'dbo').name} does not exist yet. Build its model first.")
    has_loaded = apply_pending_delivery(step, tables) or apply_missed_delivery(step, tables)
    if _holds_foreign_rows(step, tables):
        register_foreign_rows(step, complete=False)
        has_loaded = apply_pending_delivery(step, open_bronze_tables(step))
    if not has_loaded:
        step.record("Bronze", "his", "unchanged", "no new delivery", **NO_CHANGES)
    totals.summarize_history(step)
    step.run_after("Bronze", step.table.bronze.post, "Postbronze")


def _holds_foreign_rows(step: Step, tables: BronzeTables) -> bool:
    # What a Post notebook wrote is not a delivery, and a BronzeNotebook's rows are registered when it has run.
    if tables.landing is None or step.table.bronze.replacement or not tables.landing.changed_by_others:
        return False
    if step.table.bronze.post:
        return tables.history is None and tables.status == DeliveryStatus.NO_DELIVERY
    return tables.status != DeliveryStatus.OUTDATED


def register_foreign_rows(step: Step, *, complete: bool) -> None:
    """Make a pending delivery of whatever a notebook or another tool wrote to the landing table."""
    landing, history = step.open("Bronze", "dbo"), step.open("Bronze", "his")
    assert landing is not None
    settings, landing = DeliverySettings.of(step.table), without_erased_rows(step, landing)
    if history is not None:
        definition.require_same_definition(step, settings, history)
    candidate = landed_candidate(step, settings, landing, history, None, complete=complete, with_attachment=False)
    restarts = restarts_sequence(step, history)
    run_guards(step, replace(candidate, restarts=restarts))
    snapshot = max(Delivery.of(landing).snapshot, LastDelivery.of(history).snapshot)
    facts = {"state": Phase.AWAITS_HISTORY, "complete": complete, "stamp": stamps.now(), "snapshot": snapshot}
    state.register(landing, Delivery.following(landing, history, restarts=restarts, **facts), settings)


def without_pending_delivery(step: Step) -> BronzeTables:
    """Return the tables once history has any delivery that was waiting. Only then may the landing table be replaced."""
    tables = open_bronze_tables(step)
    while tables.delivery.state in (Phase.AWAITS_HISTORY, Phase.AWAITS_MID_NOTEBOOK):
        if tables.status == DeliveryStatus.OUTDATED:
            break
        apply_pending_delivery(step, tables)
        tables = open_bronze_tables(step)
    return tables


def apply_pending_delivery(step: Step, tables: BronzeTables) -> bool:
    """Let a waiting delivery enter history, and return whether one did."""
    if tables.landing is None or tables.status == DeliveryStatus.OUTDATED:
        return False
    if tables.delivery.state == Phase.AWAITS_MID_NOTEBOOK:
        resume_mid_notebook(step, tables.landing)
        return apply_pending_delivery(step, open_bronze_tables(step))
    if tables.delivery.state != Phase.AWAITS_HISTORY:
        return False
    landing, delivery = tables.landing, tables.delivery
    if tables.status == DeliveryStatus.IN_HISTORY:
        state.finish(landing, delivery, LastDelivery.of(tables.history))
        return False
    rows = _rows_as_landed(step, landing)
    if rows is None or (settings := state.settings_of(rows)) is None:
        state.abandon(landing)
        return False
    if delivery.attachment and open_attachment(step, delivery) is None:
        lost = f"The delivery in {landing.table.name} has lost its attachment in Bronze/Files/_easyfabric"
        if load_mode_named(settings.mode).needs_attachment:
            _report_gap(step, f"{lost}, which had the order of its events. Deliver its file again if that is gone.")
            state.abandon(landing)
            return False
        step.warn(f"{lost}, so the keys that it found gone are deleted by the next load.")
    if rows.changed_by_others:
        delivery = replace(delivery, complete=False)
        run_guards(step, landed_candidate(step, settings, rows, tables.history, None, complete=False))
    _enter(step, tables, rows, delivery, settings)
    return True


def _rows_as_landed(step: Step, landing: Snapshot) -> Snapshot | None:
    name = landing.table.name
    if rows := state.as_landed(landing):
        return rows
    if landing.lost_files:
        step.report_recovery("Bronze", "dbo", "lost_files", landing)
        _report_gap(
            step, f"The delivery in {name} was lost before it reached history. Deliver it again if you still can."
        )
        return None
    # An expired log hides what happened. The settings are still there unless the table was written anew.
    if state.settings_of(landing) is None:
        _report_gap(step, f"Another tool replaced a delivery in {name} before it reached history.")
        return None
    _report_gap(step, f"It is unknown whether {name} still holds a whole delivery, so nothing is deleted.")
    return landing


def _report_gap(step: Step, message: str) -> None:
    """Report a delivery that history did not get whole. That is a loss unless the next read makes up for it."""
    table = step.table
    is_replaced = load_mode_named(table.load_mode).replaces_earlier_deliveries(table) and not table.loads_each_file_once
    if is_replaced or table.load_traits.reads_from_cursor:
        step.warn(message)
    else:
        step.report_loss("Bronze", message)


def apply_missed_delivery(step: Step, tables: BronzeTables, older_files: Mapping[int, int] | None = None) -> bool:
    """Let a delivery enter that landed while KeepHistory was off, or that history has lost. Return whether one did.

    `older_files` then count as loaded, because loading them afterwards would move the object back in time.
    """
    landing, history, delivery = tables.landing, tables.history, tables.delivery
    if landing is None or tables.status != DeliveryStatus.MISSED:
        return False
    if landing.changed_by_others and not step.table.bronze.post:
        return False
    rows = _rows_as_landed(step, landing)
    if rows is None:
        return False
    declared, stored = DeliverySettings.of(step.table), state.settings_of(rows)
    settings = declared.limited_to(
        [name for name in declared.columns if rows.stored_name(name) or name in declared.key]
    )
    if stored is not None and not (stored.traits.is_whole_table and declared.traits.is_whole_table):
        # Use the settings that it landed with. Today's could treat events as rows, or a few changed rows as the whole
        # table.
        settings = declared = stored
    has_same_scope = (
        stored is not None and not stored.skip_delete and stored.delete_filter in (None, settings.delete_filter)
    )
    complete = bool(delivery.complete) and has_same_scope and settings == declared and not rows.changed_by_others
    if history is not None:
        definition.require_continuable(step, declared, history)
    try:
        candidate = landed_candidate(step, settings, rows, history, None, complete=complete)
        if needs_requested_restart(step, candidate):
            candidate, delivery = replace(candidate, restarts=True), replace(delivery, restarts=1)
        run_guards(step, candidate)
    except DeliveryRefused as error:
        raise DeliveryRefused(
            f"History lacks the last delivery, which cannot enter it: {error} To go on without that delivery, delete "
            f"the landing table, {landing.table.uri}."
        ) from None
    number = max(delivery.number, LastDelivery.of(history).number + 1)
    _enter(step, tables, rows, replace(delivery, number=number, complete=complete), settings, older_files)
    return True


def _enter(
    step: Step,
    tables: BronzeTables,
    rows: Snapshot,
    delivery: Delivery,
    settings: DeliverySettings,
    older_files: Mapping[int, int] | None = None,
) -> None:
    assert tables.landing is not None
    check_for_erased_rows(step, rows, delivery)
    engine, location = step.engine, step.location("Bronze", "his")
    history = tables.history and _prepared(step, settings, tables.history)
    if history is not None:
        LiveRows(step, engine, history, settings.key).refresh_cache()
    candidate = landed_candidate(
        step, settings, rows, history, None, complete=bool(delivery.complete), with_attachment=False
    )
    restarts = candidate.restarts or bool(delivery.restarts)
    candidate = replace(candidate, rows=as_text(engine, rows, settings.columns), restarts=restarts)
    if attachment := open_attachment(step, delivery):
        candidate = replace(candidate, attachment=engine.relation(attachment))
    if prepared := prepared_versions.take(step, candidate, delivery.token):
        versions, staged = prepared.versions, prepared.staged
    else:
        versions = load_mode_named(settings.mode).new_versions(step, engine, candidate, delivery.stamp)
        staged = _staged_versions(step, versions, rows, history_types(history.columns if history else settings.columns))

    last, cursor = state.last_after(delivery), state.cursor_after(tables.history, delivery)
    files = {**(older_files or {}), **state.parts_of(tables.landing)}
    if delivery.size:
        files |= {size_record(delivery.file): delivery.size, shape_record(delivery.file): delivery.name_shape}
        files |= dict.fromkeys((delivery.by_stem, delivery.by_first_lines), delivery.file)
    position = delivery.source_version, delivery.source_mark
    if has_moved_on := position != source_position(history):
        files |= dict(zip(SOURCE_RECORDS, position, strict=True))
    if delivery.restarts:
        files[RESTART_RECORD] = last_stamp(engine, history)
        # After a restore this delivery enters before the build's own, which must not restart the sequence again.
        step.restart_sequence = False
    if versions.late:
        record_rejects(step, versions.late)
    if staged.rows:
        wait_for_the_clock(step, versions.stamp)
    if history is None:
        committed = state.start_history(location, staged, delivery, settings, files)
    elif staged.rows or delivery.file or delivery.restarts or cursor or has_moved_on:
        committed = state.enter_history(history, staged, delivery, files, cursor)
    else:
        committed, last = history.provenance.commit, LastDelivery.of(history)
    _record(step, delivery, committed, versions, last_stamp(engine, history))
    if history is not None and staged.rows and (appended := step.open("Bronze", "his")):
        LiveRows(step, engine, appended, settings.key).refresh_cache()
    state.finish(tables.landing, delivery, last)


def _staged_versions(step: Step, versions: NewVersions, landing: Snapshot, types: Mapping[str, str]) -> Staged:
    if versions.query is None:
        return Staged(types)
    copied = step.engine.copy_columns(landing, types, {STAMP: versions.stamp}) if versions.are_landed_rows else None
    return copied or step.engine.stage(versions.query, step.location("Bronze", "his"), types)


def _prepared(step: Step, settings: DeliverySettings, history: Snapshot) -> Snapshot:
    """Return the history with this definition and its columns. Each of these commits is harmless on its own."""
    definition.require_continuable(step, settings, history)
    history = state.define_history(history, settings)
    if added := [name for name in settings.columns if history.stored_name(name) is None]:
        history = commit.add_text_columns(history, added)
    return commit.set_append_only(history, True)


def _record(step: Step, delivery: Delivery, committed: Commit, versions: NewVersions, after_stamp: int) -> None:
    """Log the load, even if it added no row. `rollback` finds a load's rows by these facts."""
    counts = {**versions.counts, **({"stale": versions.stale} if versions.stale else {})}
    if versions.late:
        counts["late"] = count(step.duckdb, f"({versions.late})")
        step.warn(f"Dropped {counted(counts['late'], 'late event')}, which Meta.dbo.rejects lists.")
    stamp = versions.stamp if any(versions.counts.values()) else 0
    totals.add_history_load(step, counts)
    moments = {"stamp": stamp, "snapshot": delivery.snapshot, "landed": 0 if stamp else delivery.stamp}
    facts = {
        "delivery": delivery.number,
        "after_stamp": after_stamp,
        **{name: at for name, at in moments.items() if at},
    }
    step.record("Bronze", "his", "loaded", changes_summary(counts), **counts, **facts, commit=str(committed))
