"""Drop the events that Debezium sends again after a restart, or that a sink writes twice.

Events apply in the order in which they come, because no position orders them all: a transaction that was open during a
snapshot follows it with a lower one. So an event is only compared with what came earlier for its key.

A replay keeps the time of its commit. An event with a lower position and a later time is new, and its log has started
anew, as after a failover. An event at its key's last position is kept, and changes nothing if it is the same one.
"""

from collections.abc import Sequence

from easyfabric.engines.engine import as_text, count
from easyfabric.errors import DeliveryRefused
from easyfabric.lake.snapshot import Snapshot
from easyfabric.load.delivery.reading import StagedDelivery, origin_of
from easyfabric.load.history.late_events import FEWEST_FOR_A_RESTART, as_rejects
from easyfabric.load.nearby_keys import near_keys_of
from easyfabric.load.step import Step
from easyfabric.metadata.feeds import DELETE, EVENT, POSITION, TRUNCATE, UNCHANGED, UPSERT
from easyfabric.metadata.model import STAMP
from easyfabric.sources.feeds.debezium.positions import parts
from easyfabric.sql.dialect import DUCKDB
from easyfabric.sql.history import DeliverySettings
from easyfabric.sql.key_ranges import where
from easyfabric.sql.landing import ROW_ORDER
from easyfabric.sql.versions import Versions
from easyfabric.sqltext import literal, quote
from easyfabric.wording import counted

_ORDER = quote(ROW_ORDER)
# History's versions come before the delivery's rows, in the order of their stamps.
_STORED_ORDER = f"abs({quote(STAMP)}) - {2**62}"
_EARLIER = f"order by {_ORDER} rows between unbounded preceding and 1 preceding"
_IS_TRUNCATE = f"{EVENT} = '{TRUNCATE}'"


def without_replays(step: Step, read: StagedDelivery, history: Snapshot | None) -> tuple[str, int, str | None]:
    """Return the delivery's other events, their number, and as rejects the dropped ones that history has not seen."""
    engine, key, rows = step.duckdb, step.table.key, read.in_order
    stored = as_text(engine, history, [*key, EVENT, POSITION, STAMP])
    nearby = where(stored, near_keys_of(engine, rows, key, history))
    touched = f"({Versions(DUCKDB, key).with_keys_of(nearby, rows)})"
    replays, total = engine.spool(_replayed_changes(key, touched, rows))
    late = None
    if total:
        dropped, rows = (f"(from {rows} {kind} join {replays} using ({_ORDER}))" for kind in ("semi", "anti"))
        late = _late(step, dropped, rows, history)
    if count(engine, read.in_order, _IS_TRUNCATE):
        return *engine.spool(_with_new_truncates(key, stored, rows)), late
    return rows, read.staged.rows - total, late


def _late(step: Step, dropped: str, kept: str, history: Snapshot | None) -> str | None:
    """An event that changed nothing left no version, so a replay is known by its position or by its values."""
    table, settings = step.table, DeliverySettings.of(step.table)
    if table.source_filter_query or not settings.keep_every_change:
        return None
    stored, columns = as_text(step.duckdb, history, settings.columns), DUCKDB.listed(settings.columns)
    # A column that was added since is NULL in a stored version, or in an event from before it.
    same = [
        f"coalesce({literal(UNCHANGED)} in (events.{name}, seen.{name}) or events.{name} = seen.{name}, true)"
        for name in map(quote, settings.compared)
    ]
    late, total = step.duckdb.spool(
        f"select events.* from (from {dropped} where {EVENT} = '{UPSERT}') as events "
        f"anti join (select {columns} from {stored} union all select {columns} from {kept}) as seen "
        f"on {DUCKDB.match(table.key, 'events', 'seen')} "
        f"and (events.{POSITION} = seen.{POSITION} or (seen.{EVENT} = '{UPSERT}' and {' and '.join(same) or 'true'}))"
    )
    return as_rejects(settings, late) if total else None


def refuse_mostly_late_events(step: Step, read: StagedDelivery) -> None:
    total = count(step.duckdb, f"({read.late})") if read.late and not step.drop_late_events else 0
    if total >= FEWEST_FOR_A_RESTART and total > read.staged.rows:
        raise DeliveryRefused(
            f"{origin_of(step, read.files)} has {counted(total, 'event')} that are older than their key's last and not "
            "in history. If the file only came late, build once with "
            f'--vars "{{drop_late_events: [{step.table.name}]}}". If the source was replaced, also have Debezium take '
            "a new snapshot."
        )


def _timeline(key: Sequence[str], versions: str, rows: str) -> str:
    """The key is a struct here, so that no column's name clashes with the position's parts."""
    fields = ", ".join(f"{quote(name)} := {quote(name)}" for name in key)
    columns = f"struct_pack({fields}) as key, {EVENT}, {POSITION}"
    return (
        f"(select *, {parts(POSITION)} from (select {columns}, {_STORED_ORDER} as {_ORDER} from {versions} "
        f"union all select {columns}, {_ORDER} from {rows}))"
    )


def _with_reached(timeline: str, partition: str) -> str:
    """Add `reached` and `reached_time`, of the latest change that came earlier, and whether the event `is_behind`."""
    streamed = "case when not is_snapshot then change end"
    latest = f"max(case when {streamed} is not null then {POSITION} end) over ({partition} {_EARLIER})"
    # MySQL's time is that of a statement's start, so the latest change need not be the last one.
    is_known = f"time is not null and row_number() over ({partition}, {POSITION} order by {_ORDER}) > 1"
    is_passed = f"{is_known} and {streamed} < max({streamed}) over ({partition} {_EARLIER})"
    return (
        "(select *, nullif(split_part(latest, '|', 1), '') as reached_time, split_part(latest, '|', 2) as reached, "
        "is_passed or (coalesce(time <= reached_time, true) and change < reached) as is_behind "
        f"from (select *, {latest} as latest, {is_passed} as is_passed from {timeline}))"
    )


def _timeline_in_doubt(key: Sequence[str], versions: str, changes: str) -> str:
    """Judging takes four sorts. A key can do without if each of its events follows a change that is not a later one."""
    events = f"(select *, hash(key) as number from {_timeline(key, versions, changes)})"
    window = f"over (partition by number order by {_ORDER})"
    in_turn = f"not is_snapshot and lag(if(is_snapshot, null, change)) {window} <= change"
    doubts = f"select number from {events} qualify row_number() {window} > 1 and ({in_turn}) is not true"
    return f"(from {events} where number in ({doubts}))"


def _replayed_changes(key: Sequence[str], versions: str, rows: str) -> str:
    changes = f"(from {rows} where not {_IS_TRUNCATE})"
    timeline = _with_reached(_timeline_in_doubt(key, versions, changes), "partition by key")
    last_snapshot = "max(case when is_snapshot then {'time': time, 'commit': commit, 'reached': reached} end)"
    # A row that a snapshot read holds all the changes that were sent before it.
    is_in_snapshot = (
        "coalesce(time <= snapshot.time, true) and coalesce(commit < snapshot.commit, change <= snapshot.reached)"
    )
    # A snapshot's row that comes again after a change. That change may have a lower position and an earlier time.
    is_read_again = (
        f"change is not null and min({_ORDER}) over (partition by key, {POSITION}) "
        f"< max(case when not is_snapshot then {_ORDER} end) over (partition by key {_EARLIER})"
    )
    is_old_snapshot = "is_read_again or time < reached_time or time < snapshot.time"
    return (
        f"select {_ORDER} from (select *, {last_snapshot} over (partition by key {_EARLIER}) as snapshot, "
        f"{is_read_again} as is_read_again from {timeline}) where {_ORDER} > 0 "
        f"and (is_behind or if(is_snapshot, {is_old_snapshot}, {is_in_snapshot}))"
    )


def _with_new_truncates(key: Sequence[str], versions: str, rows: str) -> str:
    """A truncate locks its table, so its position can be compared with that of every key.

    One that comes out of turn, as from another partition of its topic, deletes only the rows that are older.
    """
    timeline = _timeline(key, versions, rows)
    is_old = "is_behind or (change = reached and coalesce(time <= reached_time, true))"
    old = f"select {_ORDER} from {_with_reached(timeline, 'partition by true')} where {_IS_TRUNCATE} and ({is_old})"
    truncates = f"(from {timeline} where {_IS_TRUNCATE})"
    is_older = "events.change < truncates.change and coalesce(events.time <= truncates.time, true)"
    late = (
        f"select {_ORDER} from {timeline} as events semi join {truncates} as truncates "
        f"on events.{_ORDER} > truncates.{_ORDER} and {is_older}"
    )
    kept = f"(from {timeline} where {_ORDER} not in ({late}))"
    deletes = (
        f"select unnest(events.key), '{DELETE}' as {EVENT}, truncates.{POSITION}, "
        f"(select max({_ORDER}) + 1 from {rows}) as {_ORDER} "
        f"from (from {kept} qualify row_number() over (partition by key order by {_ORDER} desc) = 1) as events, "
        f"(from {truncates} order by {POSITION} desc, {_ORDER} limit 1) as truncates "
        f"where events.{EVENT} = '{UPSERT}' and {is_older} and truncates.{_ORDER} in ({old})"
    )
    return f"select * from {rows} where {_ORDER} not in ({old} union all {late}) union all by name {deletes}"
