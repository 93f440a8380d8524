"""Pass a source's rows to the caller as a DuckDB query."""

import os
import re
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

from easyfabric.metadata.confidential import HIDDEN, Disclosure
from easyfabric.metadata.keys import takes_key
from easyfabric.metadata.model import Column, TableObject
from easyfabric.metadata.source_field import Field
from easyfabric.sources.binding import Binder, folded
from easyfabric.sources.model import BadRow, Doubt, ReadError, Warn
from easyfabric.sqltext import literal, quote

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

T = TypeVar("T")
Row = Sequence[str | None]
# A batch of rows, as one Arrow array of text for each field.
Columns = Sequence[Any]

MAX_BAD_ROW_CHARACTERS = 8000
_BATCH_CELLS = 200_000
_BATCH_CHARACTERS = 16 << 20
_ROW_GROUP_BYTES = 4 << 20
_MOST_FETCHED_ROWS = 1000


class RowSink(Generic[T]):
    """Takes the rows of one source, as a query or as Python values, and passes them to `consume` as a query.

    With `hold`, a few rows go to that as values instead. Scratch files last until the `with` block ends.
    """

    def __init__(
        self,
        con: "DuckDBPyConnection",
        table: TableObject,
        fields: Sequence[Field],
        consume: Callable[[str], T],
        warn: Warn,
        disclosure: Disclosure,
        rows_in: Callable[[T], int] | None = None,
        file_name: str | None = None,
        undeclared: set[str] | None = None,
        hold: Callable[[Sequence[Row]], T] | None = None,
    ) -> None:
        if not fields:
            raise ValueError("at least one field must be read")
        self.con = con
        self.table = table
        self.fields = fields
        self.file_name = file_name or ""
        self.disclosure = disclosure
        self.binder = Binder(fields, file_name, disclosure, undeclared, table.source_layout)
        self.bad_rows: list[BadRow] = []
        self.doubts: list[Doubt] = []
        self.rows_in = rows_in
        self.hold = hold
        self._consume = consume
        self._unwraps = table.format.unwrap_excel_text and takes_key(table.format, "UnwrapExcelText")
        self._warn = warn
        self._warned: set[str] = set()
        self._scratch: Path | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._scratch is not None:
            shutil.rmtree(self._scratch, ignore_errors=True)

    def warn(self, message: str) -> None:
        """Warn once, even if the source is read more than once."""
        if message not in self._warned:
            self._warned.add(message)
            self._warn(message)

    def reject(self, error: ReadError, text: str) -> None:
        """Pass over a malformed row if MaxBadRows allows one more, and otherwise refuse the file."""
        limit = self.table.format.max_bad_rows
        if not limit:
            raise error.with_advice("To load the other rows without it, set MaxBadRows.")
        if len(self.bad_rows) == limit:
            raise error.with_advice(
                f"With this row, more are malformed than the {limit:,} that MaxBadRows allows. "
                f"The first is on line {self.bad_rows[0].line}."
            )
        self.bad_rows.append(BadRow(self.file_name, error.line or 0, text[:MAX_BAD_ROW_CHARACTERS]))

    def doubt(self, error: ReadError, confirmed_by: Mapping[str, Any], row: Row = ()) -> None:
        """Note what probably gives a wrong table. `row` has the fields' values, if only that row is in doubt."""
        query = self._select([literal(value) if value else None for value in row]) if row else ""
        self.doubts.append(Doubt(str(error.about(self.file_name, self.disclosure)), confirmed_by, query))

    def scratch(self, name: str) -> Path:
        if self._scratch is None:
            self._scratch = Path(tempfile.mkdtemp(prefix="easyfabric-"))
        return self._scratch / name

    def decimal_points(self) -> list[str]:
        """Return the decimal separator with which Silver will read each field's numbers."""
        return [(column and column.decimal_separator) or "." for column in self.declared_columns()]

    def declared_columns(self) -> list[Column | None]:
        """Return the column that each field fills, or None for a field that only an expression reads."""
        declared = {(folded(c.source_name), c.occurrence or 1): c for c in self.table.bronze_columns}
        return [declared.get((folded(field.name), field.occurrence or 1)) for field in self.fields]

    def path_sql(self, path: Path) -> str:
        """Return a SQL literal that DuckDB reads as this one file and not as a glob."""
        path = path.absolute()
        if os.name != "nt" and re.search(r"[\\\ud800-\udfff]", str(path)):
            # DuckDB cannot escape a backslash in a glob, or take a name that is not UTF-8.
            link = self.scratch("link")
            link.unlink(missing_ok=True)
            link.symlink_to(path)
            path = link
        return literal(re.sub(r"[*?\[]", r"[\g<0>]", str(path)))

    def consume(self, sql: str) -> T:
        if self.hold is not None:
            # A small file that is compressed may have very many rows, or very long ones.
            result = self.con.execute(f"select * from ({sql}) limit {_MOST_FETCHED_ROWS + 1}")
            fetched = iter(result.fetchone, None)
            rows = next(_batches(fetched, _MOST_FETCHED_ROWS), [])
            # DuckDB takes no other query until all rows are fetched.
            if not sum(1 for _ in fetched):
                return self.hold(rows)
        return self._consume(sql)

    def query(self, expressions: Sequence[str | None], source: str) -> T:
        """Pass on the rows of `source`. A field without an expression is NULL, or what the file's path says of it."""
        return self.consume(f"{self._select(expressions)} from {source}")

    def _select(self, expressions: Sequence[str | None]) -> str:
        columns = []
        for index, (sql, field) in enumerate(zip(expressions, self.fields, strict=True)):
            if sql is None:
                value = self.binder.from_path.get(index)
                sql = "cast(null as varchar)" if value is None else literal(value)
            elif self._unwraps:
                sql = _unwrapped(f"({sql})")
            columns.append(f"{sql} as {quote(field.label)}")
        return f"select {', '.join(columns)}"

    def rows(self, rows: Iterable[Row], absent: Collection[int] = ()) -> T:
        self.bad_rows.clear()
        batches = _batches(rows, max(1, _BATCH_CELLS // len(self.fields)))
        if self.hold is not None and not self._unwraps:
            first = list(islice(batches, 2))
            if len(first) < 2:
                return self.hold([self._completed(row, absent) for row in chain(*first)])
            batches = chain(first, batches)
        return self.columns((list(map(text_array, zip(*batch, strict=True))) for batch in batches), absent)

    def _completed(self, row: Row, absent: Collection[int]) -> Row:
        """Return the row as `query` would give it, and refuse the values that `text_array` would refuse."""
        if absent:
            row = [self.binder.from_path.get(index) if index in absent else value for index, value in enumerate(row)]
        if not "".join(filter(None, row)).isascii():
            text_array(row)
        return row

    def columns(self, batches: Iterable[Columns], absent: Collection[int] = ()) -> T:
        """Spool the batches. The caller sees none of their rows unless all could be read.

        `absent` holds, by the time of the last row, the fields that the source lacks.
        """
        import pyarrow as pa
        import pyarrow.parquet as pq

        path = self.scratch("rows.parquet")
        schema = pa.schema([(f"c{index}", pa.string()) for index in range(len(self.fields))])
        with (
            path.open("wb") as stream,
            pq.ParquetWriter(stream, schema, use_dictionary=False, write_statistics=False) as writer,
        ):
            # The writer keeps notes on every row group in memory, so small batches share one.
            group, size = [], 0
            for columns in batches:
                group.append(batch := pa.record_batch(list(columns), schema=schema))
                if (size := size + batch.nbytes) >= _ROW_GROUP_BYTES:
                    writer.write_table(pa.Table.from_batches(group))
                    group, size = [], 0
            if group:
                writer.write_table(pa.Table.from_batches(group))
        names = [None if index in absent else name for index, name in enumerate(schema.names)]
        return self.query(names, f"read_parquet({self.path_sql(path)}, hive_partitioning = false)")


def text_array(values: Sequence[str | None]) -> Any:
    import pyarrow as pa

    try:
        return pa.array(values, pa.string())
    except UnicodeEncodeError as error:
        raise half_a_character(error.object) from None


def half_a_character(value: str) -> ReadError:
    return ReadError(f"the value {HIDDEN} holds half of a Unicode character. Correct it in the source.", quotes=[value])


def _unwrapped(text: str) -> str:
    inner = f"""nullif(replace({text}[3:-2], '""', '"'), '')"""
    return (
        f"""case when {text} like '="%"' and regexp_full_match({text}, '="([^"]|"")*"') then {inner} else {text} end"""
    )


def _batches(rows: Iterable[Row], most_rows: int) -> Iterator[list[Row]]:
    batch: list[Row] = []
    characters = 0
    for row in rows:
        batch.append(row)
        characters += sum(map(len, filter(None, row)))
        if len(batch) >= most_rows or characters >= _BATCH_CHARACTERS:
            yield batch
            batch, characters = [], 0
    if batch:
        yield batch
