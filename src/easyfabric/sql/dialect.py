"""What differs between engines. The steps themselves are written once, in SQL that both accept."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from easyfabric import sparksql, sqltext
from easyfabric.errors import MetadataError, Place, Problem
from easyfabric.metadata.model import STAMP, Column, Expectation, SparkSql, TableObject
from easyfabric.sparksql import Filter, FilterTable, Guarded

Names = Mapping[str, str]
Tables = Mapping[str, FilterTable]


class SqlDialect:
    """DuckDB's SQL, with users' Spark SQL translated."""

    def quote(self, name: str) -> str:
        return sqltext.quote(name)

    def listed(self, names: Iterable[str], alias: str = "") -> str:
        prefix = f"{alias}." if alias else ""
        return ", ".join(prefix + self.quote(name) for name in names)

    def match(self, names: Iterable[str], left: str, right: str) -> str:
        return " and ".join(f"{left}.{name} is not distinct from {right}.{name}" for name in map(self.quote, names))

    def stamp_plus(self, stamp: str, seconds: str) -> str:
        layout = "'%Y%m%d%H%M%S'"
        moment = f"strptime(cast({stamp} as varchar), {layout}) + to_seconds({seconds})"
        return f"cast(strftime({moment}, {layout}) as bigint)"

    def is_live(self, key: Sequence[str]) -> str:
        """Return a condition for whether a row of a history is the live version of its key."""
        stamp, per_key = self.quote(STAMP), f"partition by {self.listed(key)}" if key else ""
        return f"{stamp} = max(abs({stamp})) over ({per_key})"

    def conversion(self, column: Column, names: Names) -> Guarded:
        place = column.silver_expression.place if column.silver_expression else column.place
        with located(place, f"Column {column.name}"):
            return sparksql.convert_column(column, names)

    def failure_lambda(self, column: Column) -> str | None:
        """Return a function that says whether a text fails the column's cast. Columns that convert alike share it."""
        text = self.quote("any text")
        return None if column.silver_expression else f"lambda {text}: {sparksql.text_fails(text, column)}"

    def conversion_lambda(self, column: Column) -> str | None:
        """Return a function that casts a text as the column does."""
        text = self.quote("any text")
        return None if column.silver_expression else f"lambda {text}: {sparksql.convert_text(text, column)}"

    def condition(self, rule: Expectation, names: Names, types: Mapping[str, str], ansi: bool) -> Guarded:
        """Return SQL on typed Silver values. Its value says whether the rule's condition is false."""
        from easyfabric.sparksql.conditions import translate_condition

        with located(rule.condition.place, f"Rule {rule.name}"):
            return translate_condition(rule.condition.text, names, types, ansi)

    def filter(
        self, query: SparkSql, names: Names, tables: Mapping[str, FilterTable], ansi: bool, subject: str = "The filter"
    ) -> Filter:
        with located(query.place, subject):
            return sparksql.translate_filter(query.text, names, tables, ansi)


DUCKDB = SqlDialect()


@contextmanager
def located(place: Place, subject: str) -> Iterator[None]:
    try:
        yield
    except sparksql.TranslationError as error:
        raise MetadataError([Problem(place, f"{subject}: {error}")]) from None


def key_text(parts: Sequence[str], *, always: bool = False) -> str:
    """Join several texts into one. Each is prefixed with its length, so ('4', '56') differs from ('45', '6').

    A single text stays as it is, NULL included, unless `always`.
    """
    if len(parts) == 1 and not always:
        return parts[0]
    return " || '|' || ".join(f"coalesce(cast(length({part}) as string) || ':' || {part}, '-')" for part in parts)


def expression_names(table: TableObject) -> dict[str, str]:
    """Map each name that an expression may use to its stored name. A stored name beats another's source name."""
    columns = table.bronze_columns
    by_source = {name.lower(): c.name for c in columns for name in (*c.source_aliases, c.source_name)}
    return by_source | {column.name.lower(): column.name for column in columns}


def history_table(relation: str, names: Names, is_live: str) -> FilterTable:
    return FilterTable(relation, {**names, STAMP.lower(): STAMP}, is_live)


def filter_tables(
    name: str, names: Names, landed: str, history: str | None, others: Tables | None = None, is_live: str = "false"
) -> dict[str, FilterTable]:
    """Return what a filter can read. For a Bronze filter, no row of its own history counts as live.

    An error on a live row fails the load, so no delivery could ever arrive to correct that row.
    """
    tables = {f"dbo.{name}": FilterTable(landed, names)}
    if history is not None:
        tables[f"his.{name}"] = history_table(history, names, is_live)
    return {**tables, **(others or {})}
