"""A tool that retries a write repeats its events with a later time. They are no new versions.

A position starts with the row's version and a sign for the kind of event, and goes on with `folder|time|file|row`.
The time is that of the write, and may be empty.
"""

from dataclasses import replace

from easyfabric.engines.engine import as_text, count
from easyfabric.lake.parquet.stage import stage
from easyfabric.lake.snapshot import Snapshot
from easyfabric.load.delivery.reading import StagedDelivery
from easyfabric.load.nearby_keys import near_keys_of
from easyfabric.load.step import Step
from easyfabric.metadata.feeds import DELETE, EVENT, NO_VERSION, POSITION
from easyfabric.sources.binding import folded
from easyfabric.sql.dialect import DUCKDB
from easyfabric.sql.history import DeliverySettings
from easyfabric.sql.key_ranges import where
from easyfabric.sql.versions import Versions
from easyfabric.wording import counted

_DIGITS = len(NO_VERSION)
_VERSION, _PLACE = f"left({POSITION}, {_DIGITS})", f"substr({POSITION}, {_DIGITS + 2})"


def without_retries(step: Step, read: StagedDelivery, history: Snapshot | None) -> StagedDelivery:
    table, engine, traits = step.table, step.duckdb, step.table.feed_traits
    if traits is None or not traits.retry_columns:
        return read
    rows, types, key = read.staged.relation, read.staged.types, DUCKDB.listed(table.key)
    nearby = where(as_text(engine, history, list(types)), near_keys_of(engine, rows, table.key, history))
    stored = Versions(DUCKDB, table.key).with_keys_of(nearby, rows)
    events = (
        f'select *, false as "is stored" from {rows} union all by name select *, true as "is stored" from ({stored})'
    )
    placed = _with_versions(step, events) if count(engine, rows, f"{_VERSION} = '{NO_VERSION}'") else events
    differing = {column.name for column in table.bronze_columns if folded(column.source_name) in traits.retry_columns}
    compared = [
        DUCKDB.quote(name) for name in DeliverySettings.of(table).compared if name not in {*differing, POSITION}
    ]
    values = f"[left({POSITION}, {_DIGITS + 1})] || if({EVENT} = '{DELETE}', [], [{', '.join(compared)}])"
    staged = stage(
        step.con,
        f'select {DUCKDB.listed(types)} from ({placed}) qualify not "is stored" and ({values}) is distinct from '
        f'lag({values}) over (partition by {key} order by {POSITION}, "is stored" desc)',
        step.folder,
        types,
    )
    return replace(read, staged=staged)


def _with_versions(step: Step, events: str) -> str:
    """Give a delete without a version that of its key's last event before it.

    The folder decides what is before it, then the time, and then the row within one file.
    """
    engine, names = step.duckdb, step.table.key
    key = "struct_pack(" + ", ".join(f"{DUCKDB.quote(name)} := {DUCKDB.quote(name)}" for name in names) + ")"
    parts = (
        f"(select key, kind, position, version, place[1] as folder, nullif(place[2], '') as time, place[3] as file, "
        f"place[-1] as row from (select {key} as key, {EVENT} as kind, {POSITION} as position, {_VERSION} as version, "
        f"split({_PLACE}, '|') as place from ({events})))"
    )
    is_before = (
        "case when other.folder <> own.folder then other.folder < own.folder "
        "when other.time <> own.time then other.time < own.time when other.file = own.file then other.row < own.row end"
    )
    # A key's first version creates it, so only a later one may be either its last update or its return.
    is_doubtful = (
        f"reached = max(other.version) and reached > min(other.version) "
        f"and reached > coalesce(max(other.version) filter ({is_before} or other.kind = '{DELETE}'), '')"
    )
    placed, _ = engine.spool(
        f"select own.key, own.position, max(other.version) filter (({is_before}) is not false) as reached, "
        f"{is_doubtful} as is_doubtful from (from {parts} where version = '{NO_VERSION}') as own "
        f"left join (from {parts} where version <> '{NO_VERSION}') as other on own.key = other.key "
        "group by own.key, own.position"
    )
    if total := count(engine, placed, "is_doubtful"):
        (row,) = engine.rows(f"select unnest(key) from {placed} where is_doubtful order by key limit 1")
        step.report_loss(
            "Bronze",
            f"The feed has {counted(total, 'delete')} without a version, as for {step.disclosure.row(names, row)}, "
            "and neither its time nor its file tells whether the row's last change came before or after it. Such a row "
            "is deleted. If the source still has it, save it there again, and the next build brings it back.",
        )
    version = f"coalesce(placed.reached, '{'0' * _DIGITS}') || substr({POSITION}, {_DIGITS + 1})"
    return (
        f"select own.* replace (if(placed.position is null, {POSITION}, {version}) as {POSITION}) "
        f'from (select *, {key} as "whole key" from ({events})) as own left join {placed} as placed '
        f'on own."whole key" = placed.key and own.{POSITION} = placed.position'
    )
