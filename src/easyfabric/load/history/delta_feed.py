"""Read `FeedFormat: delta` from the version that history has reached. Where the feed has a gap, compare every row."""

from dataclasses import replace
from functools import partial

from easyfabric.engines.engine import as_text, count
from easyfabric.errors import DeliveryRefused
from easyfabric.fingerprint import fingerprint
from easyfabric.lake.change_feed import FeedGap, commit_mark, require_feed, require_feed_since
from easyfabric.lake.parquet.stage import Staged, stage
from easyfabric.lake.snapshot import Snapshot
from easyfabric.load.bronze.file_records import source_position
from easyfabric.load.bronze.state import LastDelivery, cursor_definition
from easyfabric.load.delivery.reading import StagedDelivery, read_delivery
from easyfabric.load.history.live_rows import LiveRows
from easyfabric.load.step import Step
from easyfabric.metadata import shaping_settings
from easyfabric.metadata.feeds import DELETE, EVENT, POSITION, UPSERT
from easyfabric.sources.connections.delta import open_source_table
from easyfabric.sources.feeds.delta import read_rows
from easyfabric.sql.dialect import DUCKDB
from easyfabric.sql.landing import ROW_ORDER, LandingPlan, repeated_keys
from easyfabric.sql.versions import Versions
from easyfabric.sqltext import quote

_IS_UPSERT, _ORDER = f"{EVENT} = '{UPSERT}'", quote(ROW_ORDER)


def read_delta_feed(step: Step, history: Snapshot | None) -> StagedDelivery:
    """After a change to the definition, the feed's events are followed by every row, as the others lack that change."""
    table, plan = step.table, LandingPlan(step.table)
    source, key = open_source_table(table, step.lakehouse.config), DUCKDB.listed(table.key)
    definition = fingerprint(shaping_settings(table, "landing"), shaping_settings(table, "history"))
    (version, mark), next_mark = source_position(history), 0
    reads: list[StagedDelivery] = []
    events, feed_gap = f"from {as_text(step.duckdb, None, [*plan.types])}", ""
    try:
        require_feed(source)
        next_mark = commit_mark(source, source.version)
        if history is not None and mark:
            require_feed_since(source, version, mark)
            changes = _changes(step, source, version, history)
            reads, events = [changes], f"from {changes.in_order}"
    except FeedGap as gap:
        step.warn(f"{source.table.name} is compared whole, as {gap}. Changes between two loads are not versions.")
        feed_gap = str(gap)
    is_whole = not reads or step.full_load or cursor_definition(history) != definition
    if is_whole:
        whole = read_delivery(step, plan, [], history, partial(read_rows, source, None))
        for row in step.duckdb.rows(repeated_keys(whole.staged.relation, table.key, 1)):
            raise DeliveryRefused(
                f"{source.table.name} has {row[-2]} rows for {step.disclosure.row(table.key, row)}. Correct the "
                f"source, or extend the primary key in {table.place.file}."
            )
        known = f"(select {key} from ({events}) union select {key} from {_live_keys(step, history)})"
        gone = Versions(DUCKDB, table.key).without_keys_of(known, whole.staged.relation)
        deletes = f"select *, '{DELETE}' as {EVENT}, '{source.version}' as {POSITION} from ({gone})"
        # The changes are ordered by their version, so these come after them all.
        rest = f"from {whole.staged.relation} union all by name {deletes}"
        rest = f"select *, {source.version + 1} as {_ORDER} from ({rest})"
        reads, events = [*reads, whole], f"{events} union all by name {rest}"
    rows, total = step.duckdb.spool(events)
    erased = sum(read.filtered for read in reads)
    return replace(
        reads[-1],
        staged=stage(step.con, f"select {DUCKDB.listed(plan.types)} from {rows}", step.folder, plan.types),
        in_order=rows,
        source_in=total + erased,
        filtered=erased,
        definition=definition,
        cursor_history_token=0 if is_whole else LastDelivery.of(history).identity,
        source_position=(source.version, next_mark),
        feed_gap=feed_gap,
    )


def _changes(step: Step, source: Snapshot, after: int, history: Snapshot) -> StagedDelivery:
    """Return one event for each key and version. A version that deletes a key and inserts it only updates it."""
    engine, plan, key = step.duckdb, LandingPlan(step.table), DUCKDB.listed(step.table.key)
    if after == source.version:
        read = StagedDelivery(Staged(plan.types), 0, 0, [], [])
    else:
        read = read_delivery(step, plan, [], history, partial(read_rows, source, after))
    rows = f"(select *, {POSITION}::bigint as {_ORDER} from {read.staged.relation})"
    live = Versions(DUCKDB, step.table.key).with_keys_of(_live_keys(step, history), rows)
    steps = f'select {key}, {_ORDER}, {_IS_UPSERT} as "is upsert" from {rows}'
    steps += f" union all select {key}, -1, true from ({live})"
    repeats = f'"is upsert" and lag("is upsert") over (partition by {key} order by {_ORDER}, "is upsert")'
    if count(engine, f"(from ({steps}) qualify {repeats})"):
        raise FeedGap("its feed inserts a key that is there already")
    last = f"row_number() over (partition by {key}, {_ORDER} order by {_IS_UPSERT} desc) = 1"
    return replace(read, in_order=f"(from {rows} qualify {last})")


def _live_keys(step: Step, history: Snapshot | None) -> str:
    engine, key = step.duckdb, step.table.key
    return LiveRows(step, engine, history, key).relation(key) if history else as_text(engine, None, key)
