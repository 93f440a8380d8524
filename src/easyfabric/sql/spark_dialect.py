"""Spark's SQL. Users' expressions and filters go in as they were written, but for the names of columns and tables."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from easyfabric import sparksql
from easyfabric.errors import MetadataError, Problem
from easyfabric.fingerprint import fingerprint
from easyfabric.metadata.model import Column, Expectation, SparkSql
from easyfabric.sparksql import Filter, FilterTable, Guarded
from easyfabric.sparksql.contract import own_name, unknown_table
from easyfabric.sql.dialect import Names, SqlDialect, key_text, located

_QUOTED = r"""(?:[rR]'[^']*'|[rR]"[^"]*"|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_COMMENT = r"(?:--[^\n]*|/\*.*?\*/)"
_NAME = r"(?:`(?:[^`]|``)+`|\w+)"
_TOKEN = re.compile(rf"(?P<text>{_QUOTED})|(?P<comment>{_COMMENT})|(?P<name>{_NAME}(?:\s*\.\s*{_NAME})*)", re.DOTALL)
_READS_MORE_THAN_ITS_ROW = re.compile(
    r"\b(select|over|current_\w+|curdate|localtimestamp|(now|getdate|uuid|randn?|random|randstr|uniform|shuffle)\s*\("
    r"|unix_timestamp\s*\(\s*\)|monotonically_increasing_id)",
    re.IGNORECASE,
)

# Returns the name and type of each result column of a query.
Describe = Callable[[str], list[tuple[str, str]]]


@dataclass(frozen=True)
class RiskyLogic:
    """Spark cannot catch an error for one row. The engine finds the inputs that raise, and puts them in the guard."""

    sql: str
    reads: tuple[str, ...]
    origin: str


class SparkDialect(SqlDialect):
    def __init__(self, *, describe: Describe | None = None) -> None:
        """Without `describe` there is no Spark at hand, and the SQL is for reading: it has no guards."""
        self._describe = describe
        self._guarded = describe is not None
        # Keyed by the placeholder that the SQL has in place of the guard.
        self.risky: dict[str, RiskyLogic] = {}

    def quote(self, name: str) -> str:
        return "`" + name.replace("`", "``") + "`"

    def stamp_plus(self, stamp: str, seconds: str) -> str:
        layout = "'yyyyMMddHHmmss'"
        moment = f"timestamp_seconds(cast(to_timestamp(cast({stamp} as string), {layout}) as bigint) + {seconds})"
        return f"cast(date_format({moment}, {layout}) as bigint)"

    def conversion(self, column: Column, names: Names) -> Guarded:
        expression = column.silver_expression
        with located(expression.place if expression else column.place, f"Column {column.name}"):
            if expression is None:
                return Guarded(*sparksql.convert_text_on_spark(self.quote(column.name), column), (column.name,), False)
            sql, reads = self._bound(expression, names, {})
            raises = self._guard(sql, reads, f"{expression.place}: the SilverExpression of {column.name}")
            value, failed = self._converted(sql, raises, column)
        return Guarded(value, f"({raises} or {failed})", reads, _is_volatile(expression.text))

    def failure_lambda(self, column: Column) -> None:
        """Spark tests each column by itself."""

    def conversion_lambda(self, column: Column) -> None:
        """Spark casts each column by itself."""

    def _safe_cast(self, sql: str, raises: str, type_name: str) -> str:
        # The cast is inside, as an optimiser may turn a CASE of booleans into an AND that evaluates both sides.
        cast = f"cast({sql} as {type_name})"
        return f"(case when {raises} then null else {cast} end)" if self._guarded else cast

    def _converted(self, result: str, raises: str, column: Column) -> tuple[str, str]:
        """Convert a value. Text is read with the column's formats, and any other type is cast to text first."""
        text = self._safe_cast(result, raises, "string")
        if column.type.kind in ("string", "binary"):
            return self._safe_cast(result, raises, column.type.spark), "false"
        as_declared = sparksql.convert_text_on_spark(text, column)
        plain = Column(name=column.name, source_name="", typed_name="", place=column.place, type=column.type)
        as_printed = sparksql.convert_text_on_spark(text, plain)
        value, failed = (
            a if a == b else f"(case when typeof({result}) = 'string' then {a} else {b} end)"
            for a, b in zip(as_declared, as_printed, strict=True)
        )
        return value, failed

    def condition(self, rule: Expectation, names: Names, types: Mapping[str, str], ansi: bool) -> Guarded:
        sql, reads = self._bound(rule.condition, names, {})
        raises = self._guard(sql, reads, f"{rule.condition.place}: rule {rule.name}")
        is_false = f"(coalesce({self._safe_cast(f'not {sql}', raises, 'int')}, 0) = 1)"
        return Guarded(is_false, raises, reads, _is_volatile(rule.condition.text))

    def filter(
        self, query: SparkSql, names: Names, tables: Mapping[str, FilterTable], ansi: bool, subject: str = "The filter"
    ) -> Filter:
        sql, reads = self._bound(query, names, tables)
        if re.match(r"[\s(]*(select|with)\b", _code(query.text), re.IGNORECASE):
            return self._among_results(query, sql, names, ansi)
        raises = self._guard(sql, reads, f"{query.place}: {subject}")
        # NOT makes Spark insist on a boolean, where the cast alone would take any number.
        value = f"(coalesce({self._safe_cast(f'not {sql}', raises, 'int')}, 1) = 0)"
        return Filter(value, raises, _is_volatile(query.text))

    def _among_results(self, query: SparkSql, sql: str, names: Names, ansi: bool) -> Filter:
        """Match each result with its column as `<=>` does, which reads Bronze's text in the result's type."""
        from easyfabric.sparksql.filters import compared_type, matched_columns

        written = _result_names(query.text)
        results = [
            (name, "") for each in written for name in (dict.fromkeys(names.values()) if each == "*" else [each])
        ]
        if self._describe:
            results = self._describe(f"select * from {sql} as results")
        with located(query.place, "The filter"):
            columns = matched_columns([name for name, _ in results], names, "*" in written)
            kinds = {index: compared_type(results[index][1] or "string", ansi) for index in columns}
        if not self._describe:
            same = " and ".join(f"candidate.{name} <=> results.{name}" for name in map(self.quote, columns.values()))
            return Filter(f"exists (select 1 from {sql} as results where {same or 'true'})", "false", True)
        own, wanted, failures = [], [], []
        for index, kind in kinds.items():
            text = f"candidate.{self.quote(columns[index])}"
            typed = f"{'try_cast' if ansi else 'cast'}({text} as {kind})"
            # Adding zero makes -0.0 print as 0.0, which it equals.
            zero = " + 0" if kind in ("float", "double") else ""
            own.append(f"cast({typed}{zero} as string)")
            wanted.append(f"cast(cast(results.c{index} as {kind}){zero} as string)")
            failures += [f"({text} is not null and {typed} is null)"] if ansi and kind != "string" else []
        # One text for the row, as not every Spark server takes a correlated, NULL-safe subquery.
        listed = f"{sql} as results({', '.join(f'c{index}' for index in range(len(results)))})"
        found = f"({key_text(own, always=True)} in (select {key_text(wanted, always=True)} from {listed}))"
        failed = f"({' or '.join(failures)})" if failures else "false"
        return Filter(f"({found} and not {failed})" if failures else found, failed, True)

    def _guard(self, sql: str, reads: tuple[str, ...], origin: str) -> str:
        if not self._guarded:
            return "false"
        stand_in = f"raises_{fingerprint(sql):x}()"
        self.risky[stand_in] = RiskyLogic(sql, reads, origin)
        return stand_in

    def _bound(self, logic: SparkSql, names: Names, tables: Mapping[str, FilterTable]) -> tuple[str, tuple[str, ...]]:
        """The text with stored names for source names and relations for tables, and the columns that it may read."""
        code = _code(logic.text)
        depths = [0]
        for bracket in re.findall(r"[()]", code):
            depths.append(depths[-1] + (1 if bracket == "(" else -1))
        if ";" in code or depths[-1] or min(depths) < 0 or re.search(r"['\"`]", code):
            raise MetadataError([Problem(logic.place, "Write one expression, with its brackets and quotes closed.")])
        reads: dict[str, None] = {}
        # The object's name stands for the row that is judged, unless one of its tables is read without an alias.
        outer_name = own_name(tables)
        for token in _TOKEN.finditer(logic.text):
            parts = [part.lower() for part in _parts(token["name"] or "")]
            if parts[-2:] in (["dbo", outer_name], ["his", outer_name]):
                outer_name = outer_name if _is_alias(logic.text[token.end() :].lstrip()) else ""

        def bind(token: re.Match[str]) -> str:
            if token["name"] is None:
                return token["text"] or " "
            written, parts = re.findall(_NAME, token["name"]), _parts(token["name"])
            before, after = logic.text[: token.start()].rstrip().lower(), logic.text[token.end() :].lstrip()
            if table := tables.get(".".join(parts).lower().removeprefix("bronze.")):
                return table.sql if _is_alias(after) else f"{table.sql} as {self.quote(parts[-1])}"
            if len(parts) > 1 and parts[-2].lower() in ("dbo", "his") and re.search(r"\b(from|join)$", before):
                with located(logic.place, "The filter"):
                    raise unknown_table(".".join(parts))
            is_type = re.search(r"(\bas|::)$", before) and after.startswith(")")
            if after.startswith(("(", "'")) or is_type:
                return token[0]
            name = parts[-1].lower()
            if len(parts) == 2 and parts[0].lower() == outer_name:
                written[0] = "candidate"
            if name in names:
                reads[names[name]] = None
            stored = _stored_name(name, logic, [names, *(table.names for table in tables.values())])
            return ".".join([*written[:-1], written[-1] if stored.lower() == name else self.quote(stored)])

        return f"({_TOKEN.sub(bind, logic.text).strip()})", tuple(reads)


def _parts(dotted: str) -> list[str]:
    return [part[1:-1].replace("``", "`") if part[0] == "`" else part for part in re.findall(_NAME, dotted)]


def dotted_names(text: str) -> list[list[str]]:
    """Return the lower-case parts of each name in Spark SQL."""
    return [_parts(token["name"].lower()) for token in _TOKEN.finditer(text) if token["name"]]


def _stored_name(name: str, logic: SparkSql, tables: list[Names]) -> str:
    """Return the stored name of a column. The text alone does not tell its table, so all tables must agree."""
    stored = next((names[name] for names in tables if names.get(name, name).lower() != name), name)
    for names in tables:
        if (name in names or stored.lower() in names) and names.get(name, "").lower() != stored.lower():
            message = (
                f"{name} is the source's name for {stored}, but not in every table that the filter reads. "
                "With `Engine: spark`, write the stored name."
            )
            raise MetadataError([Problem(logic.place, message)])
    return stored


def _is_alias(following: str) -> bool:
    word = re.match(r"\w+|`", following)
    keywords = "where group order having limit union intersect except minus join left right full inner cross on using"
    keywords += " qualify semi anti natural offset window lateral"
    return word is not None and word[0].lower() not in keywords.split()


def _code(text: str) -> str:
    """Without comments, literals and quoted names."""
    return _TOKEN.sub(lambda token: token[0] if token["name"] and "`" not in token[0] else " ", text)


def _is_volatile(text: str) -> bool:
    return _READS_MORE_THAN_ITS_ROW.search(_code(text)) is not None


def _result_names(select: str) -> list[str]:
    import sqlglot

    try:
        return list(getattr(sqlglot.parse_one(select, read="spark"), "named_selects", ()))
    except sqlglot.errors.SqlglotError:
        return []
