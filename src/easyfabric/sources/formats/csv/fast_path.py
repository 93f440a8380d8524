"""Have DuckDB read a CSV file, or a copy of it without the parts that DuckDB cannot take."""

from collections import deque
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TypeVar

import duckdb

from easyfabric.sources.decoding import TextFile
from easyfabric.sources.formats.csv.duckdb_scan import safe_scan, tail
from easyfabric.sources.formats.csv.layout import Layout
from easyfabric.sources.formats.csv.records import RecordSplitter, is_blank
from easyfabric.sources.formats.csv.row_count import count_lines, count_records
from easyfabric.sources.formats.csv.swallowed_rows import swallowed_rows
from easyfabric.sources.row_sink import RowSink
from easyfabric.sqltext import literal

T = TypeVar("T")

_SAMPLE_BYTES = 1 << 16
_BLOCK_BYTES = 1 << 20


def read_with_duckdb(text: TextFile, layout: Layout, width: int, sink: RowSink[T]) -> tuple[T, list[str]] | None:
    """Return the sink's result and the last row's cells, or None if the file needs our own reader."""
    if not _suits_duckdb(text, layout):
        return None
    footer_rows, skipped_lines = sink.table.format.footer_rows, layout.rule_line or layout.lines_above
    is_plain = text.is_plain_utf8 and not skipped_lines and not footer_rows
    path = text.path if is_plain else _plain_copy(text, skipped_lines, sink)
    if footer_rows and not _cut_footer(path, layout, footer_rows):
        return None
    for version, its_layout in _versions(path, layout, sink):
        if scan := safe_scan(version, its_layout, width, sink):
            try:
                result = sink.query([_value_sql(position, width) for position in layout.positions], scan)
            except (duckdb.InvalidInputException, duckdb.NotImplementedException) as error:
                if "CSV" not in str(error):
                    raise
                if "Invalid unicode" in str(error):
                    # Decode the whole file now, so that an encoding error comes before the slow reader starts.
                    deque(text.chunks(), maxlen=0)
            else:
                if _check_rows(version, layout, width, scan, sink, result):
                    return result, _last_cells(version, layout.splitter)
    return None


def _value_sql(position: int | None, width: int) -> str | None:
    if position is None or position >= width:
        return None
    # bcp writes nothing for NULL, and a zero byte for empty text.
    return f"case when c{position} = chr(0) then '' else nullif(c{position}, '') end"


def _check_rows(path: Path, layout: Layout, width: int, scan: str, sink: RowSink[T], result: T) -> bool:
    """Return whether the result certainly has every row, and no stray quote has joined any."""
    splitter = layout.splitter
    if sink.rows_in is not None:
        expected = sink.rows_in(result) + layout.starts_with_header
        if count_lines(path) == expected:
            return True
        # Rows of empty cells are skipped, so they too send the file to our own reader.
        if count_records(path, splitter.delimiter, splitter.quote) != expected:
            return False
    if sink.table.format.quote is not None:
        return True
    cells, delimiter = ", ".join(f"c{position}" for position in range(width)), literal(splitter.delimiter)
    suspects = sink.con.execute(
        f"select {cells} from (select * from {scan}) where regexp_matches(concat({cells}), '[\\r\\n]') "
        f"and len(string_split(concat({cells}), {delimiter})) >= {width}"
    )
    return not any(swallowed_rows(row, splitter.delimiter) for row in iter(suspects.fetchone, None))


def _suits_duckdb(text: TextFile, layout: Layout) -> bool:
    splitter = layout.splitter
    # DuckDB takes the first line break that it sees for the end of every line, even a quoted one.
    if any("\n" in name or "\r" in name for name in layout.header or ()):
        return False
    if (
        len(splitter.delimiter.encode()) > 1
        or splitter.delimiter in (" ", splitter.quote)
        or not splitter.quote.isascii()
    ):
        return False
    # DuckDB drops an escape character that escapes nothing, so that "c:\data" would lose its backslash.
    return splitter.escape == splitter.quote or not any(splitter.escape in chunk for chunk in text.chunks())


def _plain_copy(text: TextFile, skipped_lines: int, sink: RowSink[T]) -> Path:
    """Copy the file without its first lines, as UTF-8. This also verifies gzip's checksum, which DuckDB does not."""
    with closing(text.lines()) as lines:
        skip = sum(map(len, islice(lines, skipped_lines)))
    path = sink.scratch("plain.csv")
    with path.open("w", encoding="utf-8", newline="") as copy:
        for chunk in text.chunks():
            copy.write(chunk[skip:])
            skip = max(0, skip - len(chunk))
    return path


def _cut_footer(copy: Path, layout: Layout, rows: int) -> bool:
    """Cut the footer from our own copy. Return False if one of its rows may span lines."""
    with copy.open("r+b") as stream:
        size = stream.seek(0, 2)
        start = stream.seek(max(0, size - _BLOCK_BYTES))
        lines = stream.read().splitlines(keepends=True)[1 if start else 0 :]
        while rows and lines:
            size -= len(lines[-1])
            line = lines.pop().decode()
            if layout.splitter.quote and line.count(layout.splitter.quote) % 2:
                return False
            rows -= not is_blank(next(layout.splitter.records([line]))[1])
        stream.truncate(size)
    return not rows


def _versions(path: Path, layout: Layout, sink: RowSink[T]) -> Iterator[tuple[Path, Layout]]:
    """Yield the file and, if its line ends are mixed, a copy with LF only. The likelier one comes first."""
    with path.open("rb") as stream:
        sample = stream.read(_SAMPLE_BYTES)
    ends = sample.rstrip(b"\r") + b" " + tail(path).lstrip(b"\n")
    # In a file with quotes, the other kind of line end may be inside a value.
    is_mixed = _kinds_of_line_end(ends) > 1 and not (layout.splitter.quote and layout.splitter.quote.encode() in ends)
    if not is_mixed:
        yield path, layout
    copy, is_changed = sink.scratch("lf.csv"), False
    with path.open("rb") as stream, copy.open("wb") as target:
        while block := stream.read(_BLOCK_BYTES):
            block += stream.read(1) if block.endswith(b"\r") else b""
            if b"\r" in block:
                block, is_changed = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n"), True
            target.write(block)
    if is_changed:
        # A line break in a value may have been changed as well, so a copy that has one is not used.
        yield copy, replace(layout, splitter=replace(layout.splitter, multiline=False))


def _kinds_of_line_end(text: bytes) -> int:
    both = text.count(b"\r\n")
    return (both > 0) + (text.count(b"\r") > both) + (text.count(b"\n") > both)


def _last_cells(path: Path, splitter: RecordSplitter) -> list[str]:
    """Return the last record that is not blank. One that is longer than the file's tail has no cells."""
    record, end = b"", tail(path)
    is_cut = len(end) < path.stat().st_size
    for line in reversed(end.splitlines(keepends=True)[is_cut:]):
        record = line + record
        # Unless its quotes pair up, this line lies inside a quoted value, or has a quote that encloses nothing.
        if not splitter.quote or record.count(splitter.quote.encode()) % 2 == 0:
            *_, (_, cells) = splitter.records(part.decode() for part in record.splitlines(keepends=True))
            if not is_blank(cells):
                return cells
            record = b""
    return []
