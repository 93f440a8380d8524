"""Failed conversions and breaches as rows of Meta.dbo.rejects. The rejects are always selected on DuckDB."""

from collections.abc import Sequence

from easyfabric.metadata.model import STAMP
from easyfabric.sql.dialect import SqlDialect
from easyfabric.sql.expectations import Rule, RulePlan
from easyfabric.sql.silver import Conversion, SilverPlan, by_shared_lambda
from easyfabric.sqltext import literal, quote

# DuckDB compares each test in a select list with every other, and binds every column of a relation for each query.
_COLUMNS_AT_ONCE = 40


def in_groups(conversions: Sequence[Conversion]) -> list[Sequence[Conversion]]:
    return [conversions[start : start + _COLUMNS_AT_ONCE] for start in range(0, len(conversions), _COLUMNS_AT_ONCE)]


def failing_rows(dialect: SqlDialect, conversions: Sequence[Conversion], rows: str) -> str:
    """Select the rows in which a conversion fails, with a flag for each conversion that says whether it does.

    Store the result before filtering it: DuckDB would compute a list of flags again for each flag in a condition.
    """
    shared, alone = by_shared_lambda(conversions, dialect.failure_lambda)
    any_failed, lists, flags = [dialect.quote(conversion.flag) for conversion in alone], [], []
    for group in in_groups(alone):
        tests = ", ".join(f"{conversion.sql.failed} as {dialect.quote(conversion.flag)}" for conversion in group)
        rows = f"(select *, {tests} from {rows}) as flagged"
    for test, alike in shared.items():
        name, texts = quote(f"flags of {alike[0].name}"), ", ".join(quote(each.column.name) for each in alike)
        rows = f"(select *, list_transform([{texts}], {test}) as {name} from {rows}) as flagged"
        any_failed.append(f"list_contains({name}, true)")
        lists.append(name)
        flags += [f"{name}[{position}] as {quote(each.flag)}" for position, each in enumerate(alike, start=1)]
    outputs = f"* exclude ({', '.join(lists)}), {', '.join(flags)}" if lists else "*"
    return f"select {outputs} from {rows} where {' or '.join(any_failed)}"


def conversion_rejects(plan: SilverPlan, conversions: Sequence[Conversion], failures: str) -> str:
    """Select a reject for each flag of `conversions` that is set in `failures`."""
    reads = [conversion.sql.reads for conversion in conversions]
    # A select for each conversion would bind every column again, so the time would grow with the square of the number
    # of columns.
    lists = {
        "column_name": [literal(conversion.name) for conversion in conversions],
        "value": [quote(names[0]) if len(names) == 1 else as_json(names) for names in reads],
        "target_type": [literal(conversion.column.type.spark) for conversion in conversions],
        "has_failed": [quote(conversion.flag) for conversion in conversions],
    }
    unnested = ", ".join(f"unnest([{', '.join(items)}])" for items in lists.values())
    return (
        f"select * exclude (has_failed) from (select {unnested}, {_version(plan)} from {failures}) "
        f"as candidates ({', '.join(lists)}) where has_failed"
    )


def breach_rejects(plan: RulePlan, rules: Sequence[Rule], breaches: str) -> str:
    """Select a reject for each flag of `rules` that is set in `breaches`. Its value has the columns that it reads."""
    return " union all ".join(
        f"select {literal(rule.name)} as rule_name, {as_json(plan.inputs_of(rule))} as value, {_version(plan.silver)} "
        f"from {breaches} where {quote(rule.flag)}"
        for rule in rules
    )


def _version(plan: SilverPlan) -> str:
    stamp = quote(STAMP) if plan.table.keep_history else "cast(null as bigint)"
    return f"{as_json(plan.table.key or plan.inputs)} as row_key, {stamp} as {quote(STAMP)}"


def as_json(names: Sequence[str]) -> str:
    return f"cast(json_object({', '.join(f'{literal(name)}, {quote(name)}' for name in names)}) as varchar)"
