"""Runs Spark SQL on DuckDB. The result is either the one that Spark gives or an error.

`evaluate` is public. The other names serve the rest of this package. sqlglot loads only for an expression.
"""

from collections.abc import Mapping
from typing import Any

from easyfabric.metadata.model import Column
from easyfabric.sparksql.constants import cause_of as cause_of
from easyfabric.sparksql.contract import VERSION as VERSION
from easyfabric.sparksql.contract import Filter as Filter
from easyfabric.sparksql.contract import FilterTable as FilterTable
from easyfabric.sparksql.contract import Guarded as Guarded
from easyfabric.sparksql.contract import TranslationError as TranslationError
from easyfabric.sparksql.hints import conversion_hint as conversion_hint
from easyfabric.sparksql.macros import install as install
from easyfabric.sparksql.onspark import convert_text_on_spark as convert_text_on_spark
from easyfabric.sparksql.plain import convert_text as convert_text
from easyfabric.sqltext import quote

__all__ = ["evaluate"]


def evaluate(expression: str, row: Mapping[str, str | None], ansi: bool = True) -> Any:
    """Return the value of a Spark SQL expression for one row of strings, or raise EasyFabricError if Spark fails.

    >>> evaluate("to_date(day, 'd/M/yy')", {"day": "31/12/99"})
    datetime.date(2099, 12, 31)
    """
    from easyfabric.sparksql import expressions

    return expressions.evaluate(expression, row, ansi)


def convert_column(column: Column, names: Mapping[str, str]) -> Guarded:
    """Return SQL for a column's Silver value.

    `names` maps each lower-case name that an expression may use to the stored name.
    """
    if column.silver_expression:
        from easyfabric.sparksql import expressions

        return expressions.convert_expression(column.silver_expression.text, column, names)
    text = quote(column.name)
    return Guarded(convert_text(text, column), text_fails(text, column), (column.name,), False)


def text_fails(text: str, column: Column) -> str:
    """Return the condition that `text` is not blank and does not convert to the column's type."""
    value = convert_text(text, column)
    return "false" if value == text else f"silver_failed({text}, {value})"


def translate_text(expression: str, names: Mapping[str, str], ansi: bool) -> Guarded:
    """Return SQL for an expression's result, cast to string."""
    from easyfabric.sparksql import expressions

    return expressions.translate_text(expression, names, ansi)


def referenced_columns(expression: str) -> tuple[str, ...]:
    """Return the column names that an expression uses, as written."""
    from easyfabric.sparksql import expressions

    return expressions.referenced_columns(expression)


def translate_filter(text: str, names: Mapping[str, str], tables: Mapping[str, FilterTable], ansi: bool) -> Filter:
    """Translate a predicate, or a SELECT of the values in scope. `tables` has keys like `his.int_customers`."""
    from easyfabric.sparksql import filters

    return filters.translate_filter(text, names, tables, ansi)
