"""Convert Bronze rows, and judge the values that fail."""

from collections.abc import Sequence
from dataclasses import dataclass

from easyfabric.engines.engine import count
from easyfabric.errors import ConversionFailed
from easyfabric.lake.parquet.stage import Staged
from easyfabric.load.bronze.other_objects import VALUE_ERRORS
from easyfabric.load.rejects import record_rejects
from easyfabric.load.step import Step
from easyfabric.metadata.model import STAMP
from easyfabric.sparksql import Filter, cause_of, conversion_hint
from easyfabric.sql.rejects import conversion_rejects, failing_rows, in_groups
from easyfabric.sql.silver import Conversion, SilverPlan
from easyfabric.sqltext import quote
from easyfabric.wording import counted

_REMEDY = "Silver stays as it was. Deliver a corrected value, or let the filter handle it (try_cast gives NULL)."


@dataclass(frozen=True)
class Failures:
    """The Bronze rows in which a conversion fails, with a flag for each of `conversions`."""

    relation: str
    conversions: Sequence[Conversion]


def convert(step: Step, plan: SilverPlan, rows: str, schema: str) -> tuple[Staged, Failures | None]:
    step.engine.isolate_failures(rows, [conversion.sql.failed for conversion in plan.conversions])
    types = plan.history_types if schema == "his" else plan.current_types
    staged = step.engine.stage(plan.converted(rows, in_lists=True), step.location("Silver", schema), types)
    return staged, find_failures(step, plan.conversions, rows, staged)


def find_failures(step: Step, conversions: Sequence[Conversion], rows: str, converted: Staged) -> Failures | None:
    """A failure leaves a NULL, so only columns that gained one are looked at again, and all in one pass."""
    engine, name = step.engine, step.engine.dialect.quote
    suspects = [conversion for conversion in conversions if converted.nulls(conversion.name)]
    if casts := [conversion for conversion in suspects if conversion.column.silver_expression is None]:
        (filled,) = engine.rows(f"select {', '.join(f'count({name(c.column.name)})' for c in casts)} from {rows}")
        sound = {c.name for c, n in zip(casts, filled, strict=True) if n == converted.rows - converted.nulls(c.name)}
        suspects = [conversion for conversion in suspects if conversion.name not in sound]
    return flag_failures(step, suspects, rows)


def flag_failures(step: Step, suspects: Sequence[Conversion], rows: str) -> Failures | None:
    if not suspects:
        return None
    relation, total = step.engine.spool(failing_rows(step.engine.dialect, suspects, rows))
    return Failures(relation, suspects) if total else None


def live_among(step: Step, plan: SilverPlan, some: str, rows: str) -> str:
    """Return the rows of `some` that no later version in `rows` has corrected or deleted."""
    if not step.table.keep_history:
        return some
    versions = plan.bronze
    live = versions.live(f"({versions.with_keys_of(versions.keys_and_stamps(rows), some)})")
    same = f"{versions.same_key('some_rows', 'live')} and some_rows.{versions.stamp} = live.{versions.stamp}"
    return f"(select some_rows.* from {some} as some_rows semi join ({live}) as live on {same})"


def count_failures(step: Step, conversions: Sequence[Conversion], failing: str) -> list[tuple[Conversion, int]]:
    """Return each conversion that fails in `failing`, with its number of rows."""
    counts = ", ".join(f"count(case when {step.engine.dialect.quote(each.flag)} then 1 end)" for each in conversions)
    (totals,) = step.engine.rows(f"select {counts} from {failing} as failing")
    return [(conversion, total) for conversion, total in zip(conversions, totals, strict=True) if total]


def describe_failures(step: Step, failing: str, conversions: Sequence[Conversion]) -> list[str]:
    """Return a line for each conversion that fails in `failing`: column, count, a value and its key."""
    engine, key = step.engine, step.table.key
    name, listed = engine.dialect.quote, engine.dialect.listed
    lines = []
    if len(groups := in_groups(conversions)) > 1:
        for group in groups:
            needed = dict.fromkeys([*key, *(part for each in group for part in (*each.sql.reads, each.flag))])
            narrow, _ = engine.spool(f"select {listed(needed)} from {failing} as failing")
            lines += describe_failures(step, narrow, group)
        return lines
    for conversion, failed in count_failures(step, conversions, failing):
        column, reads = conversion.column, conversion.sql.reads
        wanted = list(dict.fromkeys([*reads, *key])) or [conversion.flag]
        (row,) = engine.rows(
            f"select {listed(wanted)} from {failing} as failing where {name(conversion.flag)} "
            f"order by {listed(wanted)} limit 1"
        )
        values = dict(zip(wanted, row, strict=True))
        at_key = f" at {step.disclosure.row(key, [values[part] for part in key])}" if key else ""
        if column.silver_expression:
            inputs = step.disclosure.row(reads, [values[part] for part in reads])
            cause = (
                f"its SilverExpression gives no {column.type} for {counted(failed, 'row')}, such as {inputs}{at_key}."
            )
        else:
            value = values[column.name]
            example = step.disclosure.value(value, column.name)
            cause = f"{counted(failed, 'value')} cannot become {column.type}, such as {example}{at_key}."
            # A hint tells what the value looks like, and may quote a part of it.
            cause += conversion_hint(column, value) if step.disclosure.shows(column.name) else ""
        lines.append(f"{column.place}: column {column.name}: {cause}")
    return lines


def require_live_values_to_convert(step: Step, plan: SilverPlan, found: Sequence[Failures], rows: str) -> None:
    lines: list[str] = []
    only_keys = True
    for failures in found:
        if blocking := [conversion for conversion in failures.conversions if conversion.blocks]:
            live = live_among(step, plan, failures.relation, rows)
            failing, total = step.engine.spool(f"select * from {live} as failing")
            if total and (described := describe_failures(step, failing, blocking)):
                record_rejects(step, conversion_rejects(plan, blocking, step.engine.in_duckdb(failing)))
                lines += described
                only_keys &= all(conversion.is_key for conversion in blocking)
    if lines:
        actions = ", set `ConversionViolationAction` to `quarantine` or `setnull` (not for a key)"
        by_setting = "" if only_keys else actions
        raise ConversionFailed(
            "\n".join(lines) + f"\nBronze has the delivery, and Silver stays as it was. Deliver a corrected value, "
            f"change the type or add a SilverExpression{by_setting}, or leave the rows out with SilverFilterQuery. "
            "Meta.dbo.rejects lists every such value."
        )


def record_failures(step: Step, plan: SilverPlan, failures: Failures, outcome: str) -> int:
    """Record the failures as rejects, and return their number. Delete rows only repeat values, and do not count."""
    rejects = conversion_rejects(plan, failures.conversions, step.engine.in_duckdb(failures.relation))
    new = record_rejects(step, rejects)
    rejected = count(step.duckdb, f"({rejects})", f"coalesce({quote(STAMP)}, 1) > 0")
    if worth_warning := min(new, rejected):
        step.warn(f"{counted(worth_warning, 'value')} failed to convert {outcome}. Meta.dbo.rejects lists them.")
    return rejected


def require_filter_to_hold(step: Step, plan: SilverPlan, scope: Filter, rows: str) -> None:
    engine, query = step.engine, step.table.silver_filter_query
    assert query is not None
    engine.isolate_failures(rows, [scope.failed])
    try:
        if scope.volatile:
            # A SELECT raises the errors of live rows itself.
            count(engine, rows, scope.value)
        failing, total = engine.spool(f"select * from {rows} as candidate where {scope.failed}")
        unreadable = sum(engine.rows(counting)[0][0] for counting in scope.unreadable)
    except VALUE_ERRORS as error:
        cause = step.disclosure.error(error, cause_of(error))
        raise ConversionFailed(f"{query.place}: SilverFilterQuery fails on a live row: {cause}. {_REMEDY}") from None
    live = live_among(step, plan, failing, rows)
    if total and (blocking := count(engine, live)):
        (row,) = engine.rows(f"select {engine.dialect.listed(plan.inputs)} from {live} as failing limit 1")
        raise ConversionFailed(
            f"{query.place}: SilverFilterQuery fails on {counted(blocking, 'row')}, such as "
            f"{step.disclosure.row(plan.inputs, row)}. {_REMEDY}"
        )
    total += unreadable
    if total:
        step.warn(f"SilverFilterQuery failed on {counted(total, 'old row')}, which count as out of its scope.")
