"""PostgreSQL, through psycopg."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from easyfabric.metadata.model import Connection
from easyfabric.sources.connections.credentials import require
from easyfabric.sources.connections.drivers.postgres_copy import copy_query
from easyfabric.sources.connections.drivers.protocol import CONNECT_SECONDS, Driver
from easyfabric.sources.connections.queries import BYTES, NUMBER, SourceColumn
from easyfabric.sources.model import ReadError
from easyfabric.sources.row_sink import Columns, text_array
from easyfabric.sources.text_values import text_of

# Turns a column of PostgreSQL's text into the text that lands, given the decimal separator.
Rewrite = Callable[[Any, str], Any]

# From this version on, a float is written with its fewest digits.
_SHORTEST_FLOATS_SINCE = 12_00_00
# The tables that we have read and whose file is no longer the one in our snapshot.
_REWRITTEN_TABLES = (
    "select relname::text from pg_locks join pg_class on pg_class.oid = relation where pid = pg_backend_pid() "
    "and relkind = 'r' and relfilenode not in (0, pg_relation_filenode(relation))"
)


class Postgres(Driver):
    # Our session is in UTC. `reset_val` is the zone that it began in, as the sessions of the source's writers do.
    clock_query = (
        "select (now() at time zone 'UTC')::text, (now() at time zone reset_val)::text "
        "from pg_settings where name = 'TimeZone'"
    )

    def __init__(self, connection: Connection) -> None:
        self._psycopg = require("psycopg", "postgres", connection)
        self.error = self._psycopg.Error
        self._types: dict[int, tuple[str, str]] = {}

    def connect(self, text: str, project: Path) -> None:
        try:
            options = self._psycopg.conninfo.conninfo_to_dict(re.sub(r"^(postgres(?:ql)?)\+\w+:", r"\1:", text))
        except self.error:
            raise ReadError(
                "its connection string is malformed. Write postgresql://user:password@host:port/database, "
                "with characters such as @, / and % in the password percent-encoded."
            ) from None
        options = {"connect_timeout": CONNECT_SECONDS, **options, "client_encoding": "utf8"}
        self.session = self._psycopg.connect(**options)
        self.session.read_only = True
        # The transaction's snapshot is taken by its first query, and serves all that follow.
        self.session.isolation_level = self._psycopg.IsolationLevel.REPEATABLE_READ
        self.session.execute(
            "set local timezone = 'UTC'; set local datestyle = 'ISO'; set local intervalstyle = 'iso_8601'; "
            "set local extra_float_digits = 3"
        )

    def refuse_hidden_rows(self) -> None:
        self.session.execute("set local row_security = off")

    def is_about_hidden_rows(self, error: Any) -> bool:
        # The error has the code of any missing privilege, and its text is in the server's language.
        return bool(error.diag.source_function == "check_enable_rls")

    def relation(self, parts: Sequence[str]) -> str:
        """Use the name as written if it exists, else in lower case, as PostgreSQL stores unquoted names."""
        exact = super().relation(parts)
        found = self.session.execute("select to_regclass(%s)", [exact]).fetchone()[0]
        return exact if found else exact.lower()

    def column_names(self, relation: str, parts: Sequence[str]) -> list[str]:
        """Every role sees all columns in the catalog, also those that it may not read."""
        query = (
            "select attname::text from pg_attribute where attrelid = %s::regclass and attnum > 0 and not attisdropped"
        )
        return [name for (name,) in self.session.execute(f"{query} order by attnum", [relation])]

    def read(self, described: Sequence[Any], decimal_points: Sequence[str], rows: str) -> Iterator[Columns]:
        selected, rewrites = zip(*map(self._select, described), strict=True)
        batches: Iterator[Columns]
        if self.session.execute("show statement_timeout").fetchone()[0] == "0":
            batches = copy_query(self.session, f"select {', '.join(selected)} from {rows}", len(selected))
        else:
            # The limit would apply to the whole of a COPY, but to each fetch of a cursor.
            cursor = self.session.cursor(name="easyfabric")
            cursor.execute(f"select {', '.join(f'({sql})::text' for sql in selected)} from {rows}")
            batches = (list(map(text_array, batch)) for batch in self.fetch_columns(cursor))
        return (
            [
                rewrite(text, point) if rewrite else text
                for rewrite, text, point in zip(rewrites, batch, decimal_points, strict=True)
            ]
            for batch in self._unless_rewritten(batches)
        )

    def _unless_rewritten(self, batches: Iterator[Columns]) -> Iterator[Columns]:
        """A table that is truncated and filled again looks empty to an older snapshot, such as one that waited."""
        yield from batches
        if rewritten := self.session.execute(_REWRITTEN_TABLES).fetchone():
            raise ReadError(
                f"{rewritten[0]} was truncated or rewritten as the read began, so its rows may be missing. "
                "Nothing was loaded; run again."
            )

    def _select(self, description: Any) -> tuple[str, Rewrite | None]:
        """Return the SQL that selects a column, and what turns its text into the text of any other source.

        COPY writes every value as text, and a cast before that nearly doubles the server's work. So the common types
        get none, where it would give the same text.
        """
        if description is None:
            return "null::text", None
        name = self.quote(description.name)
        kind, category = self._type_of(description)
        if kind in ("numeric", "money"):
            return f"{name}::numeric", _with_decimal_point
        if kind in ("float4", "float8"):
            is_shortest = self.session.info.server_version >= _SHORTEST_FLOATS_SINCE
            return name, partial(_float_text, unusual="e|^-0$" if is_shortest else "")
        if kind in ("timestamp", "timestamptz", "time"):
            return name, partial(_time_text, has_offset=kind == "timestamptz")
        if kind in ("int2", "int4", "int8", "date", "uuid"):
            return name, None
        if kind == "bytea":
            return f"'0x' || upper(encode({name}, 'hex'))", None
        if kind == "bpchar":
            # A cast to text would drop the padding.
            return f"textin(bpcharout({name}))", None
        return f"to_json({name})::text" if category in ("A", "C") else f"{name}::text", None

    def hold_one_state(self) -> bool:
        return True

    def compared_column(self, relation: str, description: Any) -> SourceColumn:
        kind, category = self._type_of(description)

        def write(text: str) -> str:
            # A quoted value takes the column's type, but a lag can take a whole number out of its range.
            if kind in ("int2", "int4", "int8") and NUMBER.fullmatch(text):
                return text
            value = f"\\x{text[2:]}" if kind == "bytea" and BYTES.fullmatch(text) else text
            return str(self._psycopg.sql.Literal(value).as_string(self.session))

        return SourceColumn(self.quote(description.name), write, is_text=category == "S")

    def _type_of(self, description: Any) -> tuple[str, str]:
        """Return the name and the category of a column's type."""
        if (oid := description.type_code) not in self._types:
            query = "select typname::text, typcategory::text from pg_type where oid = %s"
            self._types[oid] = self.session.execute(query, [oid]).fetchone()
        return self._types[oid]


def _with_decimal_point(numbers: Any, decimal_point: str) -> Any:
    return numbers if decimal_point == "." else pc.replace_substring(numbers, ".", decimal_point)


def _float_text(floats: Any, decimal_point: str, unusual: str) -> Any:
    def through_python(some: Any) -> Any:
        return pa.array([text_of(float(text)) for text in some.to_pylist()], pa.string())

    return _with_decimal_point(_rewrite_matches(floats, unusual, through_python), decimal_point)


def _time_text(times: Any, _: str, has_offset: bool) -> Any:
    def with_six_decimals(some: Any) -> Any:
        padded = pc.replace_substring_regex(some, r"\.\d+", r"\000000")
        return pc.replace_substring_regex(padded, r"(\.\d{6})0*", r"\1")

    times = _rewrite_matches(times, r"\.\d{1,5}(\D|$)", with_six_decimals)
    return pc.replace_substring(times, "+00", "+00:00") if has_offset else times


def _rewrite_matches(texts: Any, pattern: str, rewrite: Callable[[Any], Any]) -> Any:
    """Finding the few values that need a change is much quicker than rewriting them all."""
    matches = pc.match_substring_regex(texts, pattern)
    return pc.replace_with_mask(texts, matches, rewrite(texts.filter(matches))) if matches.true_count else texts
