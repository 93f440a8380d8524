"""From Bronze strings to Silver's types."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from easyfabric import sparksql
from easyfabric.errors import MetadataError, Problem
from easyfabric.fingerprint import fingerprint
from easyfabric.metadata import shaping_settings
from easyfabric.metadata.datatypes import STRING, DataType
from easyfabric.metadata.model import SOURCE_KEY, STAMP, Column, TableObject
from easyfabric.sparksql import Filter, Guarded
from easyfabric.sql.dialect import SqlDialect, Tables, expression_names, filter_tables, key_text
from easyfabric.sql.versions import Versions

# Raised whenever these steps give other rows for the same definition, so that Silver rebuilds.
_VERSION = 1
# Equal values of these types always print alike, which 0.0 and -0.0 do not.
_ONE_TEXT_FORM = ("string", "smallint", "int", "bigint", "decimal", "date", "boolean")
_WORTH_A_LIST = 20


@dataclass(frozen=True)
class Conversion:
    column: Column
    sql: Guarded

    @property
    def name(self) -> str:
        return self.column.typed_name

    @property
    def is_key(self) -> bool:
        return self.column.is_key and self.column.silver_expression is None

    @property
    def blocks(self) -> bool:
        """Whether a live value that fails stops the load."""
        return self.is_key or self.column.on_conversion_failure == "raise"

    @property
    def quarantines(self) -> bool:
        """Whether a value that fails keeps its row out of Silver."""
        return not self.blocks and self.column.on_conversion_failure == "quarantine"

    @property
    def flag(self) -> str:
        """The name of the column that says whether this conversion fails in a row."""
        return f"failed {self.name}"


def by_shared_lambda(
    conversions: Sequence[Conversion], lambda_of: Callable[[Column], str | None]
) -> tuple[dict[str, list[Conversion]], list[Conversion]]:
    """Return the conversions of each lambda that many of them have in common, and all the others.

    Over a list of columns, DuckDB binds a lambda and compiles its regular expressions once.
    """
    lambdas = [lambda_of(conversion.column) for conversion in conversions]
    uses = Counter(lambdas)
    shared: dict[str, list[Conversion]] = {}
    alone = []
    for function, conversion in zip(lambdas, conversions, strict=True):
        if function and uses[function] >= _WORTH_A_LIST:
            shared.setdefault(function, []).append(conversion)
        else:
            alone.append(conversion)
    return shared, alone


class SilverPlan:
    version = (_VERSION, sparksql.VERSION)

    def __init__(self, table: TableObject, dialect: SqlDialect) -> None:
        self.table = table
        self.dialect = dialect
        self.names = expression_names(table)
        self.inputs = [column.name for column in table.bronze_columns]
        self.conversions = self._conversions()
        self.types: dict[str, DataType] = {}
        for column in table.columns:
            if column.typed_name != column.name:
                self.types[column.name] = STRING
            self.types[column.typed_name] = column.type
        # Conversion can merge keys that Bronze tells apart, so Silver.his then keeps Bronze's key too.
        self.has_typed_key = any(conversion.is_key for conversion in self.conversions)
        self.guid_key = [c.name for c in table.columns if c.is_key and c.type.is_guid and not c.silver_expression]
        self.keys_can_collide = self.has_typed_key or bool(self.guid_key)
        self.bronze = Versions(dialect, table.key)
        self.by_typed_key = self.bronze
        self.by_bronze_key = Versions(dialect, [SOURCE_KEY] if self.has_typed_key else table.key)

    def _conversions(self) -> list[Conversion]:
        conversions: list[Conversion] = []
        problems: list[Problem] = []
        for column in self.table.columns:
            if self.table.engine_traits.runs_spark_sql and column.silver_expression and column.ansi != self.table.ansi:
                problems.append(
                    Problem(column.place, "With `Engine: spark`, set AnsiMode on the object, not on a column.")
                )
            if column.silver_expression or column.type != STRING:
                try:
                    conversions.append(Conversion(column, self.dialect.conversion(column, self.names)))
                except MetadataError as error:
                    problems += error.problems
        if problems:
            raise MetadataError(problems)
        return conversions

    @cached_property
    def current_types(self) -> dict[str, str]:
        """DuckDB's type for each column of Silver.dbo."""
        types = {name: data_type.duckdb.upper() for name, data_type in self.types.items()}
        types = {name: "TIMESTAMP WITH TIME ZONE" if kind == "TIMESTAMPTZ" else kind for name, kind in types.items()}
        return types | ({STAMP: "BIGINT"} if self.table.keep_history else {})

    @cached_property
    def history_types(self) -> dict[str, str]:
        return self.current_types | ({SOURCE_KEY: "VARCHAR"} if self.has_typed_key else {})

    @cached_property
    def fingerprint(self) -> int:
        """A digest of every setting that shapes Silver. Which engine runs it is not one of them."""
        return fingerprint(*self.version, shaping_settings(self.table, "silver"), *self.guid_key)

    def scope(self, landed: str, history: str, others: Tables | None = None) -> Filter | None:
        table = self.table
        if table.silver_filter_query is None:
            return None
        is_live = self.dialect.is_live(table.key)
        tables = filter_tables(table.name, self.names, landed, history if table.keep_history else None, others, is_live)
        return self.dialect.filter(table.silver_filter_query, self.names, tables, table.ansi)

    def is_volatile(self, scope: Filter | None) -> bool:
        return any(conversion.sql.volatile for conversion in self.conversions) or bool(scope and scope.volatile)

    def converted(self, rows: str, *, in_lists: bool = False) -> str:
        """With `in_lists`, many columns that convert alike share one cast. That binds sooner, and is harder to read."""
        quote = self.dialect.quote
        values, lists = {conversion.name: conversion.sql.value for conversion in self.conversions}, []
        shared = by_shared_lambda(self.conversions, self.dialect.conversion_lambda)[0] if in_lists else {}
        for function, alike in shared.items():
            name, texts = quote(f"values like {alike[0].name}"), self.dialect.listed(each.column.name for each in alike)
            lists.append(f"list_transform([{texts}], {function}) as {name}")
            values |= {each.name: f"{name}[{position}]" for position, each in enumerate(alike, start=1)}
        if lists:
            rows = f"(select *, {', '.join(lists)} from {rows}) as with_lists"
        if self.table.keep_history and self.has_typed_key:
            values[SOURCE_KEY] = key_text([quote(name) for name in self.table.key])
        names = self.history_types if self.table.keep_history else self.current_types
        outputs = [f"{values[name]} as {quote(name)}" if name in values else quote(name) for name in names]
        return "select\n    " + ",\n    ".join(outputs) + f"\nfrom {rows}"

    def converted_keys(self, rows: str) -> str:
        quote = self.dialect.quote
        values = {conversion.name: conversion.sql.value for conversion in self.conversions}
        typed = ", ".join(f"{values.get(name, quote(name))} as {quote(name)}" for name in self.table.key)
        source = key_text([quote(name) for name in self.table.key])
        return f"(select {typed}, {source} as {quote(SOURCE_KEY)} from {rows})"

    def keys_only(self, history: str) -> str:
        quote = self.dialect.quote
        source = quote(SOURCE_KEY) if self.has_typed_key else key_text([quote(name) for name in self.table.key])
        return (
            f"(select {self.dialect.listed([*self.table.key, STAMP])}, {source} as {quote(SOURCE_KEY)} from {history})"
        )

    @property
    def compared_key(self) -> list[str]:
        """SQL for each part of the converted key, without the letter case of a uniqueidentifier."""
        quote = self.dialect.quote
        return [f"lower({quote(name)})" if name in self.guid_key else quote(name) for name in self.table.key]

    def typed_keys(self, rows: str) -> str:
        return f"(select {self.dialect.listed(self.table.key)} from {rows})"

    def readable_key(self, source_key: str | None) -> str | None:
        if source_key is None or len(self.table.key) == 1:
            return source_key
        parts = []
        while source_key:
            if source_key.startswith("-"):
                part, source_key = "NULL", source_key[2:]
            else:
                length, _, rest = source_key.partition(":")
                part, source_key = rest[: int(length)], rest[int(length) + 1 :]
            parts.append(part)
        return ", ".join(parts)

    def non_canonical_keys(self, converted: str) -> str | None:
        """Select a key whose text differs from its converted value, as 007 does from 7. Only then can keys collide.

        Return None where the key's types can print equal values differently, so that no such query exists.
        """
        if self.guid_key or any(self.types[name].kind not in _ONE_TEXT_FORM for name in self.table.key):
            return None
        printed = key_text([f"cast({self.dialect.quote(name)} as string)" for name in self.table.key])
        return f"select 1 from {converted} where {self.dialect.quote(SOURCE_KEY)} is distinct from {printed} limit 1"

    def admitted(self, rows: str, scope: Filter) -> str:
        """Select the rows that pass the filter. In a history, a key that leaves it or the source gets a delete row."""
        if not self.table.keep_history:
            return f"select * from {rows} as candidate where {scope.value}"
        quote, stamp = self.dialect.quote, self.bronze.stamp
        inside, entered, key = quote("is inside"), quote("last inside"), self.dialect.listed(self.table.key)
        return (
            f"with judged as (\n"
            f"    select *, {stamp} > 0 and {scope.value} as {inside}\n"
            f"    from {rows} as candidate\n"
            f"),\n\n"
            f"moves as (\n"
            f"    select {key}, {stamp}, {inside},\n"
            f"        lag(case when {inside} then {stamp} end) over (partition by {key} order by abs({stamp}), {stamp})"
            f" as {entered}\n"
            f"    from judged\n"
            f")\n\n"
            f"select {self.dialect.listed(self.inputs)}, {stamp} from judged where {inside}\n"
            f"union all\n"
            f"select {self.dialect.listed(self.inputs, 'earlier')}, -abs(moves.{stamp}) as {stamp}\n"
            f"from moves\n"
            f"join {rows} as earlier\n"
            f"    on {self.bronze.same_key('moves', 'earlier')} and earlier.{stamp} = moves.{entered}\n"
            f"where not moves.{inside}"
        )

    def current(self, history: str) -> str:
        outputs = ",\n    ".join(map(self.dialect.quote, self.current_types))
        return f"select\n    {outputs}\nfrom {history}"
