"""Delete the keys that a new snapshot of Debezium lacks, as after a lost replication slot.

Debezium marks a snapshot's first and last row. No event shows that a snapshot was filtered, or that another partition
has more of it, so `WholeSnapshots` must say. Rows that did not change left no version, so their files are read again.
"""

from easyfabric.engines.engine import count
from easyfabric.errors import DeliveryRefused
from easyfabric.lake.snapshot import Snapshot
from easyfabric.load.delivery.files import delivered_files
from easyfabric.load.delivery.reading import StagedDelivery, origin_of, read_delivery, with_added_events
from easyfabric.load.history.live_rows import LiveRows
from easyfabric.load.step import Step
from easyfabric.metadata.feeds import DELETE, EVENT, POSITION, UPSERT
from easyfabric.sources.feeds.debezium.positions import FIRST_ROW, LAST_ROW, MIDDLE_ROW, part
from easyfabric.sql.dialect import DUCKDB
from easyfabric.sql.landing import ROW_ORDER, LandingPlan
from easyfabric.sql.versions import Versions
from easyfabric.sqltext import literal, quote
from easyfabric.wording import counted

_ORDER = quote(ROW_ORDER)


def with_vanished_keys(step: Step, read: StagedDelivery, events: str, history: Snapshot | None) -> StagedDelivery:
    """`events` has the delivery as it was read, since a filter or an erasure may drop the snapshot's last row."""
    table, engine = step.table, step.duckdb
    if not (table.feed_traits and table.feed_traits.has_replays) or table.whole_snapshots is False:
        return read
    if not (found := _newest_snapshot(step, events)):
        return read
    last, order = found
    absent, total = engine.spool(_live_before(step, read, history, last, order))
    absent, total, marks = _without_keys_read(step, absent, events, last) if total else (absent, 0, set())
    if not total:
        return read
    absent, total, doubt = _search_files(step, absent, history, last, marks)
    has_ended = last.endswith(LAST_ROW)
    # The file with the last row has its own turn.
    if not total or (LAST_ROW in marks and not has_ended):
        return read
    (row,) = engine.rows(f"from {absent} limit 1")
    start = (
        f"{origin_of(step, read.files)} {'ends' if has_ended else 'has'} a snapshot that lacks "
        f"{counted(total, 'live key')}, such as {step.disclosure.row(table.key, row)}"
    )
    if not has_ended and FIRST_ROW not in marks:
        step.report_loss(
            "Bronze",
            f"{start}. None was deleted, as no row is marked as its first or last. Keep all files of a snapshot, and "
            "have Debezium 2 or later take a new one.",
        )
        return read
    if not has_ended and not step.allow_deletes:
        raise DeliveryRefused(
            f"{start}, and no row is marked as its last. Run again when it has ended, or have Debezium take a new one "
            "if it broke off. If it is complete, as for a table of one row, set "
            f"`WholeSnapshots: true` in {table.place.file} and build once with "
            f'--vars "{{allow_deletes: [{table.name}]}}". To keep such keys live, set it to false.'
        )
    if table.whole_snapshots is None:
        raise DeliveryRefused(
            f"{start}. If Debezium's snapshots have no filter and every partition's files are here, set "
            f"`WholeSnapshots: true` in {table.place.file} to delete such keys. To keep them live, set it to false."
        )
    if doubt:
        step.report_loss("Bronze", f"{start}. None was deleted, as {doubt}.")
        return read
    deletes = f"select *, '{DELETE}' as {EVENT}, {literal(last)} as {POSITION}, {order} as {_ORDER} from {absent}"
    return with_added_events(step, read, f"(from {read.in_order} union all by name {deletes})", total)


def _newest_snapshot(step: Step, events: str) -> tuple[str, int] | None:
    """Return a position in the delivery's newest snapshot, that of its last row if it is here, and where it ends.

    A snapshot that has not ended is returned once in a build, as each search reads every file.
    """
    marked = f"from {events} where right({POSITION}, 3) in ('|{FIRST_ROW}', '|{MIDDLE_ROW}', '|{LAST_ROW}')"
    first, middle, last = (f"({POSITION}) filter ({POSITION} like '%{m}')" for m in (FIRST_ROW, MIDDLE_ROW, LAST_ROW))
    ((begun, unmarked, ended, order),) = step.duckdb.rows(
        f"select max{first}, min{middle}, max{last}, max({_ORDER}) {marked}"
    )
    if ended and ended > (begun or ""):
        return ended, step.duckdb.rows(f"select min({_ORDER}) {marked} and {POSITION} = {literal(ended)}")[0][0]
    snapshot = (begun or unmarked or "").rpartition("|")[0]
    # Without a time or a place in the log, its rows cannot be told from those of an earlier one.
    if not snapshot.strip("|") or snapshot in step.searched_snapshots:
        return None
    step.searched_snapshots.add(snapshot)
    return begun or unmarked, order


def _live_before(step: Step, read: StagedDelivery, history: Snapshot | None, last: str, order: int) -> str:
    """Select the keys that are live at the snapshot's end, and have not changed since it began."""
    key = DUCKDB.listed(step.table.key)
    events = f"select {key}, {EVENT}, {POSITION}, {_ORDER} from {read.in_order} where {_ORDER} <= {order}"
    if history is not None:
        live = LiveRows(step, step.duckdb, history, step.table.key).relation([*step.table.key, POSITION])
        events += f" union all select {key}, '{UPSERT}', {POSITION}, 0 from {live}"
    return (
        f"select {key} from ({events}) group by all "
        f"having arg_max({EVENT}, {_ORDER}) = '{UPSERT}' and not arg_max({_is_since(last)}, {_ORDER})"
    )


def _is_since(last: str) -> str:
    """The parts of a parallel snapshot may differ in their time, but share the place in the log."""
    time, change, *_ = last.split("|")
    is_later = f"{part(POSITION, 'time')} >= nullif({literal(time)}, '')"
    is_read = f"{POSITION} like '%|r%' and {part(POSITION, 'change')} = {literal(change)}"
    return f"coalesce({is_later} or ({is_read}), false)"


def _without_keys_read(step: Step, keys: str, events: str, last: str) -> tuple[str, int, set[str]]:
    """Return the keys that have no row in or after the snapshot, their number, and which of its ends are here."""
    since = f"(from {events} where {EVENT} = '{UPSERT}' and {_is_since(last)})"
    time, change, *_ = map(literal, last.split("|"))
    is_same = f"{part(POSITION, 'time')} = {time} or {part(POSITION, 'change')} = {change}"
    ends = {FIRST_ROW: is_same, LAST_ROW: _is_since(last)}
    marks = {m for m, test in ends.items() if count(step.duckdb, events, f"{POSITION} like '%|{m}' and ({test})")}
    return *step.duckdb.spool(Versions(DUCKDB, step.table.key).without_keys_of(keys, since)), marks


def _search_files(
    step: Step, keys: str, history: Snapshot | None, last: str, marks: set[str]
) -> tuple[str, int, str | None]:
    """Return the keys that no file has, their number, and why they may still exist, with the remedy. Add to `marks`.

    The files that wait to load count too, because those of another partition may sort later.
    """
    total, damaged = count(step.duckdb, keys), None
    for file in sorted(delivered_files(step, keep_copies=False), key=lambda file: file.modified, reverse=True):
        with step.silent().working() as trial:
            try:
                read = read_delivery(trial, LandingPlan(step.table), [file], history)
            except DeliveryRefused:
                damaged = file.name
                continue
            keys, total, found = _without_keys_read(step, keys, read.with_erased_places, last)
        marks |= found
        damaged = damaged if read.is_complete else file.name
        if not total or (LAST_ROW in marks and not last.endswith(LAST_ROW)):
            break
    again = "and have Debezium take a new snapshot"
    if "*" in (step.table.feed_table or ""):
        return keys, total, "they may belong to another table of FeedTable. Give each table an object of its own"
    if damaged:
        return keys, total, f"{damaged} cannot be read whole. Take it away, {again}"
    return (
        keys,
        total,
        None if FIRST_ROW in marks else f"no file has its first row. Keep all files of a snapshot, {again}",
    )
