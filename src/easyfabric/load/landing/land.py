"""Bronze.dbo: read a delivery, guard it, and commit it with the settings under which it will enter history."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from itertools import zip_longest

from easyfabric.engines.engine import count, row_count
from easyfabric.errors import DeliveryRefused, UnreadableFile
from easyfabric.lake.lost_files import describe_lost_files
from easyfabric.lake.parquet.stage import Staged
from easyfabric.lake.snapshot import Snapshot
from easyfabric.lake.upkeep.compaction import has_many_small_files, merge_small_files
from easyfabric.lake.write import commit
from easyfabric.load.bronze import attachments, definition, state
from easyfabric.load.bronze.awaited_rollback import require_no_awaited_rollback
from easyfabric.load.bronze.file_records import outdated_record, recorded_content
from easyfabric.load.bronze.state import Delivery, DeliveryStatus, LastDelivery, Phase
from easyfabric.load.bronze.tables import BronzeTables
from easyfabric.load.delivery import file_order, moved_files
from easyfabric.load.delivery.bad_rows import record_bad_rows
from easyfabric.load.delivery.cut_files import LineEnds
from easyfabric.load.delivery.feed_files import feed_records
from easyfabric.load.delivery.file_modes import file_mode_of
from easyfabric.load.delivery.file_modes.protocol import Batch
from easyfabric.load.delivery.files import delivered_files, delivered_files_or_none
from easyfabric.load.delivery.known_digests import KnownDigests
from easyfabric.load.delivery.later_files import events_to_bring_forward
from easyfabric.load.delivery.loaded_files import report_rows_that_stay
from easyfabric.load.delivery.reading import StagedDelivery, origin_of
from easyfabric.load.delivery.snapshot_dates import snapshot_stamp
from easyfabric.load.history import entry
from easyfabric.load.history.event_verdicts import remember_sequence_before
from easyfabric.load.history.guards import Candidate
from easyfabric.load.history.late_events import restarts_sequence
from easyfabric.load.history.mid_notebook import run_mid_notebook
from easyfabric.load.history.modes import load_mode_named, run_guards
from easyfabric.load.history.stamp_limit import seconds_to_leave
from easyfabric.load.landing import parts
from easyfabric.load.landing.replacement_notebook import load_by_notebook
from easyfabric.load.rejects import record_rejects
from easyfabric.load.step import Step
from easyfabric.metadata import shaping_settings
from easyfabric.metadata.confidential import hidden_names
from easyfabric.sources import SourceFile
from easyfabric.sql import stamps
from easyfabric.sql.history import DeliverySettings
from easyfabric.wording import counted


def load_landing(step: Step) -> None:
    table = step.table
    if table.skip_bronze_load:
        step.record("Bronze", "dbo", "disabled", "BronzeLoadSkip is set")
        return
    tables = entry.without_pending_delivery(step)
    require_no_awaited_rollback(step, tables.history if table.keep_history else None)
    if tables.landing is not None and tables.landing.lost_files:
        step.report_recovery("Bronze", "dbo", "lost_files", tables.landing)
    if remember_sequence_before(step, tables):
        tables = entry.without_pending_delivery(step)
    if table.bronze.pre:
        step.run(table.bronze.pre, "Prebronze")
        tables = entry.without_pending_delivery(step)
    if table.bronze.replacement:
        if table.keep_history:
            entry.apply_missed_delivery(step, tables)
        load_by_notebook(step, table.bronze.replacement)
    elif table.loads_each_file_once:
        with closing(KnownDigests(step)) as digests:
            _land_each(step, tables, delivered_files_or_none(step, tables, digests=digests))
    else:
        _land_together(step, tables)
    if not table.keep_history:
        step.run_after("Bronze", table.bronze.post, "Postbronze")


def _land_together(step: Step, tables: BronzeTables) -> None:
    table = step.table
    is_partial = table.keep_history and not load_mode_named(table.load_mode).replaces_earlier_deliveries(table)
    if is_partial and entry.apply_missed_delivery(step, tables):
        tables = entry.without_pending_delivery(step)
    files = delivered_files(step)
    delivery = _new_delivery(step, tables, files)
    if _is_already_loaded(step, tables, file_mode_of(table).digests(step, files).content):
        step.record("Bronze", "dbo", "unchanged", "the source is unchanged", files=[file.name for file in files])
    else:
        _land(step, tables, delivery, files)


def _land_each(step: Step, tables: BronzeTables, delivered: Sequence[SourceFile]) -> None:
    file_mode = file_mode_of(step.table)
    if moved_files.record_loaded_otherwise(step, tables, delivered):
        tables = entry.without_pending_delivery(step)
    batches = file_mode.deliveries(step, delivered)
    waiting = file_mode.not_yet_loaded(step, tables, batches)
    if step.table.keep_history and tables.status == DeliveryStatus.MISSED:
        waiting = _catch_up_on_missed_delivery(step, tables, waiting)
    before, last_landed = tables, None
    skipped: list[str] = []
    landed_rows: list[int] = []
    leads = seconds_to_leave(step, tables.history, waiting)
    later = events_to_bring_forward(step, tables.history, waiting)
    for (files, following), lead, events in zip(zip_longest(waiting, waiting[1:]), leads, later, strict=False):
        step.later_events = events
        tables = entry.without_pending_delivery(step)
        if landed_rows and step.table.keep_history:
            tables = _merge_history_files(step, tables)
        try:
            delivery = _new_delivery(step, tables, files, lead)
            landed_rows.append(_land(step, tables, delivery, files, skipped, following or ()))
            last_landed = files[0]
            report_rows_that_stay(step, tables, files)
        except UnreadableFile as error:
            if step.table.on_unreadable_file == "stop":
                raise
            step.warn(f"Skipped a file. {error}")
            skipped += [file.name for file in files]
    if not landed_rows and _needs_rebuild(tables):
        _rebuild(step, tables, batches, skipped)
    elif not waiting or waiting[-1][0].name in skipped:
        step.record("Bronze", "dbo", "unchanged", "no new file was loaded", files_skipped=skipped)
    if last_landed:
        file_order.report_step_back(step, before, delivered, last_landed)
    if len(landed_rows) > 1:
        step.summary = f"{counted(sum(landed_rows), 'row')} landed in {len(landed_rows):,} loads"


def _merge_history_files(step: Step, tables: BronzeTables) -> BronzeTables:
    """Merge history's small files during a backfill, which would otherwise slow down.

    On object storage a merge costs requests, so it is left to the history node.
    """
    his = tables.history
    if his is None or his.table.is_remote or not has_many_small_files(his):
        return tables
    merge_small_files(his.table)
    return entry.without_pending_delivery(step)


def _catch_up_on_missed_delivery(step: Step, tables: BronzeTables, waiting: list[Batch]) -> list[Batch]:
    """Let the landing table's rows enter history if their file is gone, and return the files still to load."""
    file_mode = file_mode_of(step.table)
    older = [files for files in waiting if file_mode.has_landed(step, tables, files)]
    digests: dict[int, int] = {}
    for files in older:
        (name, content), loaded_parts = file_mode.digests(step, files), file_mode.parts(files)
        digests |= loaded_parts | {name: recorded_content(content, len(loaded_parts))}
    # That file then loads in its turn. Of one that grew, the landing table has only the newest events.
    is_waiting = any(moved_files.has_landed_rows(step, files[0], tables.delivery) for files in waiting)
    if is_waiting or tables.delivery.file in digests:
        return waiting
    if step.table.is_sequenced_feed:
        # Its events carry their own order, so loading older files afterwards moves no key back in time.
        entry.apply_missed_delivery(step, tables)
        return waiting
    if older and tables.delivery.state != Phase.LANDED_WITHOUT_HISTORY:
        step.report_loss(
            "Bronze", "History lost the last file that was loaded, and that file is gone. Deliver it again if you can."
        )
        return waiting
    if not entry.apply_missed_delivery(step, tables, digests):
        return waiting
    if older:
        names = [file.name for files in older for file in files]
        step.report_loss("Bronze", f"{origin_of(step, names)} loaded while KeepHistory was off, and is skipped.")
    return [files for files in waiting if files not in older]


def _needs_rebuild(tables: BronzeTables) -> bool:
    is_stale = tables.status in (DeliveryStatus.NO_DELIVERY, DeliveryStatus.OUTDATED)
    if tables.landing is None or tables.landing.lost_files:
        return True
    return is_stale and (tables.status == DeliveryStatus.OUTDATED or not tables.landing.changed_by_others)


def _rebuild(step: Step, tables: BronzeTables, batches: Sequence[Batch], skipped: list[str]) -> None:
    """Land the last delivery again, as the landing table is missing, outdated or damaged and there is no new file."""
    table, landing, last = step.table, tables.landing, LastDelivery.of(tables.history)
    is_current = not table.keep_history and tables.holds_last_delivery(keep_history=False)
    wanted = tables.delivery.file if is_current else last.file
    file_mode = file_mode_of(table)
    for files in batches:
        is_whole = file_mode.missing_parts(step, tables, files) == 0 and files[0].name not in skipped
        if file_mode.digests(step, files).file == wanted and is_whole:
            delivery = _new_delivery(step, tables, files)
            if table.keep_history:
                delivery = state.as_already_entered(delivery, last)
            _land(step, tables, delivery, files, skipped)
            return
    location = step.location("Bronze", "dbo")
    if not table.keep_history and (landing is not None or tables.history is not None):
        damage = describe_lost_files(landing) if landing else None
        raise DeliveryRefused(
            f"{damage or location.name + ' does not hold the last delivery'}, and the file that it was loaded from is "
            "gone. Deliver that file again, or a newer one."
        )
    columns = [column.name for column in table.bronze_columns]
    if tables.history is None or (landing is not None and not landing.files):
        step.record("Bronze", "dbo", "unchanged", "no new file was loaded", files_skipped=skipped)
        return
    if landing is None:
        emptied = commit.replace(location, None, Staged(dict.fromkeys(columns, "VARCHAR")))
    else:
        emptied = state.revert(landing, None, columns)
    message = "left empty, as its last file is gone"
    step.record("Bronze", "dbo", "loaded", message, files_skipped=skipped, rows=0, commit=str(emptied))


def _land(
    step: Step,
    tables: BronzeTables,
    delivery: Delivery,
    files: Sequence[SourceFile],
    skipped: Sequence[str] = (),
    following: Batch = (),
) -> int:
    """Return the number of rows that landed. `following` are the files that will load next."""
    table, settings = step.table, DeliverySettings.of(step.table)
    with ThreadPoolExecutor(1) as pool:
        # A digest takes a second for each gigabyte, on one core. One that is not known yet is made during the reading.
        digesting = pool.submit(lambda: [file.digest() for file in files if table.loads_each_file_once])
        try:
            read = load_mode_named(settings.mode).read(step, files, _history_in_use(step, tables))
        finally:
            digesting.result()
    delivery = _with_digests(step, delivery, files)
    if not read.is_complete:
        # A file that loads once counts as loaded despite its bad rows. Otherwise every build would load its good rows
        # again.
        delivery = replace(delivery, complete=False, content=delivery.content if delivery.file else 0)
    candidate = candidate_of(step, tables, read, restarts=bool(delivery.restarts))
    ends = LineEnds.of(step, files, read.files)
    delivery = ends.noted_in(delivery, tables.delivery, has_rows=read.source_in > 0)
    candidate = replace(candidate, staged=read.staged, delivery=delivery, cut_file=ends.cut_file(tables.delivery))
    parts.refuse_parts_of_a_snapshot(step, tables, candidate, files, following)
    run_guards(step, candidate)
    # Before the commit, because a file that has landed may never be read again.
    record_bad_rows(step, read.bad_rows)
    if late := count(step.duckdb, f"({read.late})") if read.late else 0:
        record_rejects(step, f"from ({read.late})")
        step.warn(f"Dropped {counted(late, 'late event')}, which Meta.dbo.rejects lists.")
    names_read = set(read.files)
    files_read = [file for file in files if file.name in names_read]
    loaded_parts, marks = file_mode_of(table).parts(files_read), moved_files.marks_of_parts(step, files_read)
    marks |= feed_records(files_read) | dict.fromkeys(map(outdated_record, read.outdated_columns), 1)
    delivery = replace(delivery, parts=len(loaded_parts), part_marks=len(marks))
    delivery = replace(delivery, definition=read.definition, cursor_history_token=read.cursor_history_token)
    delivery = replace(delivery, source_version=read.source_position[0], source_mark=read.source_position[1])
    if read.attachment is not None:
        delivery = attachments.attach(step, delivery, read.attachment)
    hidden = [name.lower() for name in hidden_names(table)]
    settings = replace(settings, landed_with=shaping_settings(table, "landing"), confidential=hidden)
    # The commit moves the staged files away.
    checksum = {} if table.keep_history else {"checksum": _checksum(step, read.staged)}
    committed = state.land(
        step.location("Bronze", "dbo"), tables.landing, read.staged, delivery, settings, loaded_parts | marks
    )
    # Only the first delivery of a build starts the sequence anew.
    step.restart_sequence = False
    if delivery.attachment or tables.delivery.attachment:
        attachments.remove_earlier_attachments(step, delivery)
    rows = read.staged.rows
    if table.bronze.mid and (landed := step.open("Bronze", "dbo")):
        rows = row_count(step.duckdb, run_mid_notebook(step, landed))
    step.record(
        "Bronze",
        "dbo",
        "loaded",
        f"{counted(rows, 'row')} landed",
        files=read.files,
        files_skipped=[*skipped, *read.files_skipped],
        source_in=read.source_in,
        filtered=read.filtered,
        deduplicated=read.deduplicated,
        notebook_change=rows - read.staged.rows,
        rows=rows,
        commit=str(committed),
        **({"bad_rows": len(read.bad_rows)} if read.bad_rows else {}),
        **({"late": late} if late else {}),
        **({"feed_gap": read.feed_gap} if read.feed_gap else {}),
        **({"undeclared": read.undeclared} if read.undeclared else {}),
        **checksum,
        **({} if table.load_traits.is_whole_table else {"load_mode": table.load_mode}),
    )
    return rows


def _checksum(step: Step, staged: Staged) -> int:
    """Without history, this tells `check` new rows from those read before. It is too short to give a value away."""
    ((total,),) = step.duckdb.rows(f"select sum(hash(*columns(*))) from {staged.relation}")
    return int(total or 0) % 9973


def candidate_of(step: Step, tables: BronzeTables, read: StagedDelivery, *, restarts: bool = False) -> Candidate:
    origin = origin_of(step, read.files)
    if read.filtered:
        origin += f", after SourceFilterQuery dropped {counted(read.filtered, 'row')},"
    return Candidate(
        settings=DeliverySettings.of(step.table),
        rows=read.staged.relation,
        row_count=read.staged.rows,
        origin=origin,
        complete=read.is_complete,
        history=_history_in_use(step, tables),
        previous=tables.landing,
        is_deduplicated=step.table.on_duplicate_key == "keepone",
        attachment=read.attachment.relation if read.attachment else None,
        restarts=restarts,
    )


def check_before_reading(step: Step, tables: BronzeTables, files: Sequence[SourceFile]) -> int:
    """Refuse what can be refused without reading a row. Return the stamp from SnapshotDate, or 0."""
    if (his := _history_in_use(step, tables)) is not None:
        definition.require_continuable(step, DeliverySettings.of(step.table), his)
    file_order.require_latest_to_be_newest(step, tables, files)
    if not step.table.snapshot_date or not files:
        return 0
    stamp = snapshot_stamp(step, tables, files)
    parts.require_earlier_parts(step, tables, files)
    return stamp


def _history_in_use(step: Step, tables: BronzeTables) -> Snapshot | None:
    return tables.history if step.table.keep_history else None


def _new_delivery(step: Step, tables: BronzeTables, files: Sequence[SourceFile], lead: int = 0) -> Delivery:
    """`lead` is the number of seconds to leave for the stamps of this build's later deliveries."""
    table = step.table
    snapshot = check_before_reading(step, tables, files)
    phase = Phase.AWAITS_HISTORY if table.keep_history else Phase.LANDED_WITHOUT_HISTORY
    return Delivery.following(
        tables.landing,
        tables.history,
        state=Phase.AWAITS_MID_NOTEBOOK if table.bronze.mid else phase,
        complete=True,
        stamp=min(snapshot, stamps.now()) or stamps.stamp_plus(stamps.now(), -lead),
        snapshot=snapshot,
        **file_order.times_of(step, files),
        restarts=restarts_sequence(step, tables.history),
    )


def _with_digests(step: Step, delivery: Delivery, files: Sequence[SourceFile]) -> Delivery:
    file, content = file_mode_of(step.table).digests(step, files)
    marks = moved_files.marks_of(step, files[0]) if file and step.table.file_mode_traits.delivers_each_file else {}
    marks |= moved_files.marks_for_growth(step, files[0]) if file else {}
    return replace(delivery, file=file, content=content, **marks)


def _is_already_loaded(step: Step, tables: BronzeTables, content: int) -> bool:
    landing, his = tables.landing, tables.history
    if not content or landing is None or tables.delivery.content != content:
        return False
    if step.table.keep_history and (his is None or his.changed_by_others or tables.status != DeliveryStatus.IN_HISTORY):
        return False
    return not landing.changed_by_others and not landing.lost_files
