"""The cursor of an object: the greatest value of its CursorColumn in history that the source's clock had reached."""

import re
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from easyfabric.engines.engine import as_text, is_single_load, last_stamp
from easyfabric.lake.snapshot import Snapshot
from easyfabric.load.step import Step
from easyfabric.metadata.model import Column, TableObject
from easyfabric.sources.connections.queries import Clock
from easyfabric.sparksql.dateformats import EPOCHS, Epoch
from easyfabric.sparksql.plain import convert_text
from easyfabric.sql.dialect import DUCKDB, expression_names
from easyfabric.sql.key_ranges import where
from easyfabric.sql.stamps import moment_of
from easyfabric.sqltext import literal, quote

_TIME = re.compile(r"\d{4}-\d\d-\d\d")
# The letters of a date pattern whose texts sort as their times do.
_LARGEST_UNIT_FIRST = re.compile(r"(yyyy|uuuu)(MM(dd(HH(mm(ssS*)?)?)?)?)?[XxZ]*|excel")
_OFFSET = re.compile(r":\d\d(\.\d+)? ?(Z|[-+]\d\d(:?\d\d)?)$")
# A load is stamped after it has read the source. Where no check of the keys follows, this allows for the reading.
_TIME_TO_READ = timedelta(minutes=15)


def cursor_column(table: TableObject) -> Column:
    column = table.bronze_column(table.cursor_column or "")
    assert column is not None
    return column


def as_in_source(column: Column) -> str:
    """Return SQL for a column's text with the decimal point that the source's SQL has."""
    text = quote(column.name)
    return f"replace({text}, {literal(column.decimal_separator)}, '.')" if column.decimal_separator else text


def _epoch(column: Column) -> Epoch | None:
    """Numbers in two units do not sort by time, so only a DateFormat that stands alone counts."""
    is_time = column.type.kind in ("date", "timestamp") and len(column.date_formats) == 1
    return EPOCHS.get(column.date_formats[0].lower()) if is_time else None


def lag_in_units(column: Column, value: str, lag: float) -> float:
    """CursorLag is in days for a date and in seconds for a time, also where the source counts in another unit."""
    if (epoch := _epoch(column)) is None or _TIME.match(value):
        return lag
    return lag * (86_400_000_000 if column.type.kind == "date" else 1_000_000) / epoch.micros


def sorts_as_time(column: Column, value: str) -> bool:
    """Return False for a date that the source holds in a form such as 31-01-2025, which sorts after 01-02-2025."""
    if column.type.kind not in ("date", "timestamp") or _TIME.match(value) or _epoch(column):
        return True
    letters = (re.sub(r"'[^']*'|[^A-Za-z]", "", pattern) for pattern in column.date_formats)
    return all(map(_LARGEST_UNIT_FIRST.fullmatch, letters))


def cursor_value(step: Step, history: Snapshot | None, clock: Callable[[], Clock]) -> str | None:
    """Return the value from which the source has to be read, or None if all of it has to."""
    engine, column = step.duckdb, cursor_column(step.table)
    if history is None or not (stamp := last_stamp(engine, history)):
        return None
    rows = as_text(engine, history, [column.name])
    if column.type.kind not in ("date", "timestamp", "string"):
        return greatest_cursor(step, rows)
    until = _clock_at_last_load(step, moment_of(stamp), clock())
    newer_rows, name = rows, quote(column.name)
    recent = as_text(engine, history, [column.name], stamp - 1)
    if is_single_load(history):
        recent = f"(from {rows} where {name} < '{until.date()}' order by {name} desc limit 100)"
    # Dates sort as their text does, so DuckDB can skip the row groups below a recent cursor.
    if (latest := greatest_cursor(step, recent, until)) and _TIME.match(latest):
        newer_rows = where(rows, f"{name} >= {literal(latest[: len('2000-01-01')])}")
    value = greatest_cursor(step, newer_rows, until)
    if value and (before := _before_repeated_hour(step, value)):
        return greatest_cursor(step, rows, before)
    return value


def _clock_at_last_load(step: Step, loaded: datetime, clock: Clock) -> datetime:
    """Return the lowest time that a row which changed after the last load can have.

    The clock of today will not do: by now it may have passed a row that was dated ahead then. A time without an offset
    may be in UTC, in the source's zone or in the column's, so the earliest of these counts.
    """
    elapsed = max(datetime.now(UTC) - loaded, timedelta()) + _TIME_TO_READ * (not step.table.detect_deletes)
    times = [clock.utc - elapsed, clock.local - elapsed]
    column = cursor_column(step.table)
    if column.time_zone:
        as_local = _converted(replace(column, date_formats=()), literal(str(times[0])))
        ((in_utc,),) = step.duckdb.rows(f"select {as_local}")
        times.append(times[0] + (times[0] - in_utc))
    return min(times)


def _before_repeated_hour(step: Step, value: str) -> datetime | None:
    """If clocks went back near this local time, return it less their step. Without a TimeZone, any zone counts."""
    column = cursor_column(step.table)
    is_instant = _epoch(column) is not None and not _TIME.match(value)
    if is_instant or column.type.kind == "date" or _OFFSET.search(value) or _TIME.fullmatch(value):
        return None
    zone = f"lower(name) = lower({literal(column.time_zone)})" if column.time_zone else "true"
    later, earlier = (f"epoch(timezone(name, moment {sign} interval 2 hours))" for sign in "+-")
    found = step.duckdb.rows(
        f"select moment - to_seconds(max({later} - {earlier}) - 4 * 3600) as before "
        f"from (select {_moment(column, literal(value))} as moment), pg_timezone_names() "
        f"where {zone} group by moment having before < moment"
    )
    return found[0][0] if found else None


def _converted(column: Column, text: str) -> str:
    """Return SQL that reads a text by the column's DateFormat and TimeZone, as a timestamp in UTC."""
    return f"make_timestamp(epoch_us({convert_text(text, column)}))"


def _moment(column: Column, text: str) -> str:
    """Return SQL for the time in a text, or NULL. One with an offset is moved to UTC, and others stay as written."""
    in_utc = f"make_timestamp(epoch_us(try_cast(regexp_replace({text}, ' ([-+Z])', '\\1') as timestamptz)))"
    has_format = column.type.kind in ("date", "timestamp") and column.date_formats
    by_format = _converted(replace(column, time_zone=None), text) if has_format else "null"
    return (
        f"case when {text} not like '____-__-__%' then {by_format} "
        f"when {text} not like '%+00:00' and regexp_matches({text}, {literal(_OFFSET.pattern)}) then {in_utc} "
        f"else coalesce(try_cast({text} as timestamp), {by_format}, try_cast(left({text}, 10) as timestamp)) end"
    )


def greatest_cursor(step: Step, rows: str, until: datetime | None = None) -> str | None:
    """Return the greatest cursor as text. If the source's order has a greater one, the next load just reads more.

    Infinity and times after `until`, by default tomorrow, are passed over, as one such row would hide later changes.
    """
    column, until = cursor_column(step.table), until or Clock.ours().utc + timedelta(days=1)
    values = f"(select {as_in_source(column)} as value from {rows})"
    number = "case when moment is null then try_cast(value as double) end"
    found = step.duckdb.rows(
        f"select value from (select value, {_moment(column, 'value')} as moment from {values}) "
        f"where coalesce(moment <= timestamp '{until}', "
        f"value not like '____-__-__%' and coalesce(isfinite({number}), true)) "
        f"order by moment desc nulls last, {number} desc nulls last, value desc limit 1"
    )
    return found[0][0] if found else None


def newest_cursor_time(step: Step) -> datetime | None:
    """Return the newest cursor value in history, if the object has a cursor that is a date or a time."""
    table = step.table
    if not table.load_traits.reads_from_cursor or (column := cursor_column(table)).type.kind not in (
        "date",
        "timestamp",
    ):
        return None
    rows = as_text(step.duckdb, step.open("Bronze", "his"), [each.name for each in table.bronze_columns])
    moment = f"epoch_us({DUCKDB.conversion(column, expression_names(table)).value})"
    latest = int((datetime.now(UTC) + timedelta(days=1)).timestamp() * 1e6)
    ((newest,),) = step.duckdb.rows(f"select max({moment}) filter ({moment} <= {latest}) from {rows}")
    return None if newest is None else datetime.fromtimestamp(0, UTC) + timedelta(microseconds=newest)
