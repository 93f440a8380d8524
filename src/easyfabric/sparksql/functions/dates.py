"""Dates and timestamps, in a session whose zone is UTC."""

import re

from easyfabric.sparksql.casts import cast
from easyfabric.sparksql.contract import TranslationError, unsupported
from easyfabric.sparksql.datepatterns import date_parser, date_writer
from easyfabric.sparksql.functions.registry import FUNCTIONS, Call, Family
from easyfabric.sparksql.intervals import DAY_TO_SECOND, YEAR_TO_MONTH, interval_part
from easyfabric.sparksql.literals import UNITS
from easyfabric.sparksql.macros import regions
from easyfabric.sparksql.values import (
    BIGINT,
    BOOLEAN,
    DATE,
    DOUBLE,
    INT,
    INTERVALS,
    STRING,
    TIMESTAMP,
    TIMESTAMP_NTZ,
    Type,
    Value,
    decimal,
    render,
    strictness,
)
from easyfabric.sqltext import literal

family = Family("Dates and times")
_DEFAULT_PATTERN = "yyyy-MM-dd HH:mm:ss"
# Functions whose result does not depend on digits beyond microseconds.
WITHOUT_NANOSECONDS = (
    "year", "quarter", "month", "monthname", "weekofyear", "day", "dayname", "dayofmonth", "dayofweek", "dayofyear",
    "weekday", "hour", "minute", "second",
)  # fmt: skip
_NOW = "make_timestamp(epoch_us(now()))"

family.template("current_date curdate", "-> date", f"{_NOW}::date", safe=True, volatile=True)
family.template("current_timestamp now", "-> timestamp", _NOW, safe=True, volatile=True)
family.template("localtimestamp", "-> timestamp_ntz", _NOW, safe=True, volatile=True)
family.template("current_timezone", "-> string", "'UTC'", safe=True)
for _name in ("year", "quarter", "month", "dayofmonth", "dayofyear", "weekofyear"):
    family.template(_name, "date -> int", f"{_name}($0)::integer")
family.template("day", "date -> int", "day($0)::integer")
family.template("dayofweek", "date -> int", "(dayofweek($0) + 1)::integer")
family.template("weekday", "date -> int", "(isodow($0) - 1)::integer")
family.template("dayname", "date -> string", "strftime($0, '%a')")
family.template("monthname", "date -> string", "strftime($0, '%b')")
family.template("last_day", "date -> date", "last_day($0)")
family.template("add_months", "date, int -> date", "($0 + to_months($1))::date")
family.template("datediff date_diff", "date, date -> int", "($0 - $1)::integer")
family.template("next_day", "date, string -> date", "spark_next_day($0, $1, $strict)")
family.template("make_date", "int, int, int -> date", "spark_make_date($0, $1, $2, $strict)")
family.template("date_from_unix_date", "int -> date", "(date '1970-01-01' + $0)")


def _time_of_day(call: Call) -> Value:
    """Return the first argument as a timestamp, for a function that ignores its date."""
    if call[0].type == STRING:
        # Spark gives a time without a date today's date, but here any will do.
        dated = render(r"regexp_replace($0, '^\d\d?:\d\d(?::\d\d(?:\.\d+)?)?$', '1970-01-01 \0')", STRING, call[0])
        call = Call(call.name, (dated,), call.ansi)
    return call.typed(0, TIMESTAMP)


@family.function("hour minute second", 1, 1)
def clock_part(call: Call) -> Value:
    return render(f"{call.name}($0)::integer", INT, _time_of_day(call))


@family.function("unix_date", 1, 1)
def unix_date(call: Call) -> Value:
    if call[0].type != DATE:
        raise call.mismatch(0, "a date")
    return render("($0 - date '1970-01-01')::integer", INT, call[0])


def _parse(call: Call, pattern: str, with_offset: bool = True) -> Value:
    parser = date_parser(pattern)
    parsed = "null::timestamp" if parser.reads_nothing else parser.sql("$0", with_offset)
    wider = literal(parser.wider_shape)
    sql = f"spark_parsed($0, {parsed}, {literal(pattern)}, {literal(parser.shape)}, {wider}{strictness(call.strict)})"
    return render(sql, TIMESTAMP, call.typed(0, STRING))


@family.function("to_date try_to_date to_timestamp try_to_timestamp to_timestamp_ltz to_timestamp_ntz", 1, 2)
def to_moment(call: Call) -> Value:
    target = DATE if call.name.endswith("date") else TIMESTAMP_NTZ if call.name.endswith("ntz") else TIMESTAMP
    if len(call) == 2 and not call[0].type.is_datetime:
        return cast(_parse(call, call.text(1), target != TIMESTAMP_NTZ), target, "ansi")
    takes_numbers = target == TIMESTAMP and call[0].type.is_numeric
    value = call[0] if call[0].type.is_datetime or takes_numbers else call.typed(0, STRING)
    return cast(value, target, "ansi" if call.strict else "legacy")


def _unix_timestamp(call: Call) -> Value:
    if not len(call):
        return render(f"spark_unix_seconds({_NOW})", BIGINT)
    if call[0].type.is_datetime:
        moment = call.typed(0, TIMESTAMP)
    elif call[0].type.kind not in ("string", "void"):
        raise call.mismatch(0, "a string, date or timestamp")
    else:
        moment = _parse(call, call.text(1) if len(call) == 2 else _DEFAULT_PATTERN)
    return render("(epoch_us($0) // 1000000)", BIGINT, moment)


family.function("to_unix_timestamp", 1, 2)(_unix_timestamp)
family.function("unix_timestamp", 0, 2)(_unix_timestamp)


def write(moment: Value, pattern: str) -> Value:
    return render(date_writer(pattern), STRING, render("spark_in_calendar($0)", TIMESTAMP, moment))


@family.function("date_format", 2, 2)
def date_format(call: Call) -> Value:
    is_time_only = set(filter(str.isalpha, call.text(1))) <= set("HhKkmsSa")
    return write(_time_of_day(call) if is_time_only else call.typed(0, TIMESTAMP), call.text(1))


@family.function("from_unixtime", 1, 2)
def from_unixtime(call: Call) -> Value:
    moment = render("make_timestamp($0 * 1000000)", TIMESTAMP, call.typed(0, BIGINT))
    return write(moment, call.text(1) if len(call) == 2 else _DEFAULT_PATTERN)


@family.function("timestamp_seconds", 1, 1)
def timestamp_seconds(call: Call) -> Value:
    seconds = call[0]
    if not seconds.type.is_numeric:
        raise call.mismatch(0, "a number")
    if seconds.type.kind == "decimal" and seconds.type.scale > 6:
        seconds = render("spark_checked($0, if($0 = round($0, 6), $0, null), 'time')", seconds.type, seconds)
    return cast(seconds, TIMESTAMP, "legacy")


@family.function("timestamp_millis timestamp_micros", 1, 1)
def timestamp_millis(call: Call) -> Value:
    if not call[0].type.is_integral:
        raise call.mismatch(0, "an integer")
    factor = 1000 if call.name.endswith("millis") else 1
    return render(f"make_timestamp($0 * {factor})", TIMESTAMP, call.typed(0, BIGINT))


@family.function("unix_seconds unix_millis unix_micros", 1, 1)
def unix_count(call: Call) -> Value:
    if call[0].type != TIMESTAMP:
        raise call.mismatch(0, "a timestamp")
    size = {"unix_seconds": 1_000_000, "unix_millis": 1000, "unix_micros": 1}[call.name]
    return render(f"spark_floor_divide(epoch_us($0), {size})", BIGINT, call[0])


@family.function("date_add dateadd date_sub", 2, 2)
def date_add(call: Call) -> Value:
    is_text = call[1].type == STRING and (call.ansi or call[1].constant is not None)
    if not is_text and call[1].type.kind not in ("tinyint", "smallint", "int", "void"):
        raise call.mismatch(1, "an int")
    sign = "-" if call.name == "date_sub" else "+"
    return render(f"($0 {sign} $1)", DATE, call.typed(0, DATE), cast(call[1], INT, "ansi"))


def _unit(name: str) -> tuple[str, int]:
    return {"quarter": ("months", 3), "dayofyear": ("days", 1)}.get(name) or UNITS[name]


@family.function("timestampadd", 3, 3)
def timestampadd(call: Call) -> Value:
    kind, size = _unit(call.text(0))
    of = TIMESTAMP_NTZ if call[2].type == TIMESTAMP_NTZ else TIMESTAMP
    count = f"$0 * {size}" if kind == "microseconds" else f"($0 * {size})::integer"
    return render(f"($1 + to_{kind}({count}))", of, call.typed(1, BIGINT), call.typed(2, of))


@family.function("timestampdiff", 3, 3)
def timestampdiff(call: Call) -> Value:
    if call.text(0) == "dayofyear":
        raise TranslationError("timestampdiff has no unit DAYOFYEAR. Use DAY.")
    kind, size = _unit(call.text(0))
    size *= 86_400_000_000 if kind == "days" else 1
    elapsed = "spark_whole_months($0, $1)" if kind == "months" else "(epoch_us($1) - epoch_us($0))"
    return render(f"({elapsed} // {size})", BIGINT, call.typed(1, TIMESTAMP), call.typed(2, TIMESTAMP))


@family.function("months_between", 2, 3)
def months_between(call: Call) -> Value:
    months = render("spark_months_between($0, $1)", DOUBLE, call.typed(0, TIMESTAMP), call.typed(1, TIMESTAMP))
    if len(call) == 2:
        return render("(floor($0 * 1e8 + 0.5) / 1e8)", DOUBLE, months)
    sql = "case when $1 then floor($0 * 1e8 + 0.5) / 1e8 when not $1 then $0 end"
    return render(sql, DOUBLE, months, call.typed(2, BOOLEAN))


_DATE_LEVELS = {
    "year": "year", "yyyy": "year", "yy": "year", "quarter": "quarter", "month": "month", "mon": "month",
    "mm": "month", "week": "week",
}  # fmt: skip
_TIME_LEVELS = {
    **_DATE_LEVELS,
    "dd": "day",
    **{unit: unit for unit in ("day", "hour", "minute", "second", "millisecond", "microsecond")},
}


@family.function("date_trunc trunc", 2, 2)
def truncate(call: Call) -> Value:
    of, at, levels = (DATE, 0, _DATE_LEVELS) if call.name == "trunc" else (TIMESTAMP, 1, _TIME_LEVELS)
    level = levels.get(call.text(1 - at).lower())
    sql = f"date_trunc('{level}', $0)::{of.duckdb}" if level else f"null::{of.duckdb}"
    return render(sql, of, call.typed(at, of))


_PARTS = {
    spelling: function
    for function, spellings in {
        "year": "year y years yr yrs",
        "quarter": "quarter qtr",
        "month": "month mon mons months",
        "weekofyear": "week w weeks",
        "day": "day d days",
        "dayofweek": "dayofweek dow",
        "dayofyear": "doy",
        "hour": "hour h hours hr hrs",
        "minute": "minute m min mins minutes",
    }.items()
    for spelling in spellings.split()
}


@family.function("extract date_part datepart", 2, 2)
def extract(call: Call) -> Value:
    part = call.text(0).lower()
    is_second = part in ("second", "s", "sec", "seconds", "secs")
    if call[1].type.kind in INTERVALS:
        return interval_part(call[1], "second" if is_second else _PARTS.get(part, part))
    if part in _PARTS:
        return FUNCTIONS[_PARTS[part]].translate(Call(_PARTS[part], (call[1],), call.ansi))
    if part in ("yearofweek", "dayofweek_iso", "dow_iso"):
        return render(f"{'isoyear' if part == 'yearofweek' else 'isodow'}($0)::integer", INT, call.typed(1, DATE))
    if is_second:
        return render("(microsecond($0) * 0.000001)::decimal(8,6)", decimal(8, 6), call.typed(1, TIMESTAMP))
    raise TranslationError(f"Spark cannot extract {call.text(0)}. Use one of: {', '.join(_PARTS)}, second.")


@family.function("make_timestamp try_make_timestamp make_timestamp_ltz", 6, 7)
@family.function("make_timestamp_ntz", 6, 6)
def make_timestamp(call: Call) -> Value:
    parts = [*(call.typed(index, INT) for index in range(5)), call.typed(5, decimal(16, 6))]
    of = TIMESTAMP_NTZ if call.name.endswith("ntz") else TIMESTAMP
    moment = render(f"spark_make_timestamp($0, $1, $2, $3, $4, $5{strictness(call.strict)})", of, *parts)
    return _move(moment, call, 6, "to") if len(call) == 7 else moment


# Java's meaning of these abbreviations, which is not always the usual one.
_SHORT_ZONES = {
    "AET": "Australia/Sydney", "AST": "America/Anchorage", "BST": "Asia/Dhaka", "CST": "America/Chicago",
    "CTT": "Asia/Shanghai", "ECT": "Europe/Paris", "IST": "Asia/Kolkata", "JST": "Asia/Tokyo",
}  # fmt: skip


def _move(moment: Value, call: Call, index: int, direction: str) -> Value:
    """Convert a timestamp from UTC to the local time of a zone, or the other way."""
    zone = call[index].constant if call[index].type == STRING else None
    if zone and (region := _SHORT_ZONES.get(zone, zone)) in regions():
        return render(f"spark_{direction}_utc($0, {literal(region)})", moment.type, moment)
    if isinstance(zone, str) and not re.fullmatch(r"Z|UTC?|GMT|[EMH]ST|(?:UTC?|GMT)?[+-][\d:]+", zone):
        raise unsupported(f"The time zone '{zone}' (use a name such as Europe/Amsterdam, or an offset)")
    sign = "+" if direction == "from" else "-"
    sql = (
        "case when $0 is null or $1 is null then null "
        f"when spark_is_region($1) then spark_{direction}_utc($0, $1) "
        f"else $0 {sign} to_seconds(spark_checked($1, spark_zone_offset($1), 'time zone')) end"
    )
    return render(sql, moment.type, moment, call.typed(index, STRING))


@family.function("from_utc_timestamp to_utc_timestamp", 2, 2)
def change_zone(call: Call) -> Value:
    return _move(call.typed(0, TIMESTAMP), call, 1, call.name.partition("_")[0])


@family.function("convert_timezone", 2, 3)
def convert_timezone(call: Call) -> Value:
    moment = call.typed(len(call) - 1, TIMESTAMP_NTZ)
    return _move(_move(moment, call, 0, "to") if len(call) == 3 else moment, call, len(call) - 2, "from")


@family.function("make_ym_interval", 0, 2)
def make_ym_interval(call: Call) -> Value:
    terms = " + ".join(["$0::bigint * 12", "$1"][: len(call)]) or "0"
    return render(f"({terms})::bigint", YEAR_TO_MONTH, *(call.typed(index, INT) for index in range(len(call))))


@family.function("make_dt_interval", 0, 4)
def make_dt_interval(call: Call) -> Value:
    terms = ["$0::bigint * 86400000000", "$1::bigint * 3600000000", "$2::bigint * 60000000", "($3 * 1000000)::bigint"]
    parts = [call.typed(index, decimal(18, 6) if index == 3 else INT) for index in range(len(call))]
    sql = " + ".join(terms[: len(call)]).replace("$3", "$3::decimal(38,6)") or "0"
    return render(f"({sql})::bigint", DAY_TO_SECOND, *parts)


@family.function("make_interval", 0, 7)
def make_interval(call: Call) -> Value:
    terms = [f"to_{unit}(${n})" for n, unit in enumerate(("years", "months", "weeks", "days", "hours", "minutes"))]
    terms.append("to_microseconds(($6::decimal(38,6) * 1000000)::bigint)")
    parts = [call.typed(index, decimal(18, 6) if index == 6 else INT) for index in range(len(call))]
    return render(f"({' + '.join(terms[: len(call)]) or 'to_days(0)'})", Type("calendar"), *parts)
