"""Read a CSV file with DuckDB if it is well-formed, and otherwise with our own, slower reader."""

from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import TypeVar

from easyfabric.metadata.confidential import HIDDEN
from easyfabric.metadata.model import FileFormat
from easyfabric.sources.binding import folded, report_repeats, without_last
from easyfabric.sources.decoding import TextFile, with_text
from easyfabric.sources.formats.csv.fast_path import read_with_duckdb
from easyfabric.sources.formats.csv.fixed_width import read_fixed_widths
from easyfabric.sources.formats.csv.layout import Layout, find_layout, guess_columns, without_empty_end
from easyfabric.sources.formats.csv.records import Unsplit, is_blank
from easyfabric.sources.formats.csv.swallowed_rows import holds_rows, swallowed_rows
from easyfabric.sources.formats.last_row import check_last_row
from easyfabric.sources.model import ReadError, shown
from easyfabric.sources.row_sink import Row, RowSink

T = TypeVar("T")

_MAX_ROWS_FOR_WIDTH = 101


def read(path: Path, sink: RowSink[T]) -> T:
    format = sink.table.format
    read_text = read_fixed_widths if format.fixed_widths else _read
    return with_text(path, format.encoding, lambda text: read_text(text, sink))


def columns(path: Path, format: FileFormat) -> list[str]:
    return with_text(path, format.encoding, lambda text: guess_columns(text, format))


def _read(text: TextFile, sink: RowSink[T]) -> T:
    format = sink.table.format
    layout = find_layout(text, format, sink.binder, sink.warn)
    with closing(_records(text, layout, format.footer_rows)) as records:
        first_rows = [cells for _, cells in islice(records, min(2 * format.max_bad_rows + 1, _MAX_ROWS_FOR_WIDTH))]
    if not first_rows and layout.header is None and not sink.table.allow_empty_source:
        raise ReadError("it is empty. Have the file delivered again, or set AllowEmptySource: true.")
    width = _width(layout, first_rows)

    is_trimmed = sink.table.trim or any(column.trim for column in sink.table.columns)
    if first_rows and layout.header and not is_trimmed and all(map(_is_spaced, (layout.header, first_rows[0]))):
        spaced = layout.splitter.delimiter + " "
        sink.warn(f"its values begin with a space, which is kept. Set Delimiter: {shown(spaced)} to drop it, or Trim.")
    if width < layout.named_width:
        _report_short_row(layout, width, sink)

    if first_rows and not sink.hold and (result := read_with_duckdb(text, layout, width, sink)):
        _check_last_row(text, layout, result[1], sink)
        return result[0]
    absent = [index for index, position in enumerate(layout.positions) if position is None]
    return sink.rows(_rows(text, layout, max(width, layout.named_width), sink), absent)


def _is_spaced(cells: list[str]) -> bool:
    return len(cells) > 1 and all(cell.startswith(" ") for cell in cells[1:])


def _records(text: TextFile, layout: Layout, footer_rows: int | None) -> Generator[tuple[int, list[str]], None, None]:
    """Yield the records between the header and the footer, except blank ones and rules."""
    with closing(text.lines()) as lines:
        records = layout.splitter.records(islice(lines, layout.lines_above, None), layout.lines_above + 1)
        filled = (row for row in islice(records, 0 if layout.header is None else 1, None) if not is_blank(row[1]))
        for record in without_last(filled, footer_rows) if footer_rows else filled:
            if record[1] != layout.rule:
                yield record


def _width(layout: Layout, first_rows: list[list[str]]) -> int:
    """Return the width that all rows must have. It may differ from the header's only by trailing delimiters."""
    expected = len(layout.header) if layout.header else layout.named_width
    widths = Counter(
        len(cells)
        for cells in first_rows
        if len(cells) >= layout.least_width and len(without_empty_end(cells)) <= expected
    )
    return max(widths, key=lambda width: (widths[width], width == expected), default=expected)


def _rows(text: TextFile, layout: Layout, width: int, sink: RowSink[T]) -> Iterator[Row]:
    header, delimiter = layout.header or [], layout.splitter.delimiter
    most = len(header) or layout.named_width
    last = layout.named_width - 1
    # The sink fills in a field that the file lacks, so any cell can stand for it here.
    positions = [position or 0 for position in layout.positions]
    repeats: list[int] = []
    unnamed: set[int] = set()
    last_row: list[str] = []
    trusts_quotes = sink.table.format.quote is not None
    for line, cells in _records(text, layout, sink.table.format.footer_rows):
        if isinstance(cells, Unsplit):
            sink.reject(cells.error, cells[0])
            continue
        if header and 0 < last < len(cells) and cells[last] == header[last] and _repeats_header(cells, header):
            repeats.append(line)
            continue
        if layout.least_width <= len(cells) < layout.named_width:
            _report_short_row(layout, len(cells), sink)
            cells += [""] * (width - len(cells))
        if len(cells) != width or not is_blank(cells[most:]):
            wrong = _wrong_width(layout, line, cells, width if len(cells) != width else most)
            if sink.table.format.quote is None and holds_rows(cells, delimiter, width):
                raise wrong.with_advice(
                    "MaxBadRows does not apply, as lines in its quotes look like rows. "
                    """If they are one value, set `Quote: '"'`."""
                )
            sink.reject(wrong, delimiter.join(cells))
            continue
        if width > layout.named_width and not is_blank(cells[layout.named_width :]):
            found = {at for at in range(layout.named_width, len(cells)) if cells[at].strip()} - unnamed
            unnamed |= found
            sink.binder.report_undeclared([f"column {at + 1}" for at in sorted(found)], sink.warn)
        whole = "".join(cells)
        if not trusts_quotes and ("\n" in whole or "\r" in whole) and (error := swallowed_rows(cells, delimiter, line)):
            sink.doubt(error, {"quote": '"'})
            trusts_quotes = True
        last_row = cells
        if "\0" in whole:
            # bcp writes nothing for NULL, and a zero byte for empty text.
            yield ["" if cells[position] == "\0" else cells[position] or None for position in positions]
        else:
            yield [cells[position] or None for position in positions]
    _check_last_row(text, layout, last_row, sink)
    report_repeats(repeats, sink.warn)


def _check_last_row(text: TextFile, layout: Layout, cells: list[str], sink: RowSink[T]) -> None:
    row = [None if at is None or at >= len(cells) else cells[at] for at in layout.positions]
    with closing(_records(text, layout, None)) as records:
        check_last_row(cells, row, (each for _, each in records), sink)


def _report_short_row(layout: Layout, width: int, sink: RowSink[T]) -> None:
    sink.binder.report_absent([index for index, at in enumerate(layout.positions) if (at or 0) >= width], sink.warn)


def _repeats_header(cells: list[str], header: list[str]) -> bool:
    # Concatenated files repeat the byte-order mark, which keeps the first cell's quotes from counting as quotes.
    first = cells[0].lstrip("\ufeff")
    is_same = folded(header[0]) in (folded(first), folded(first.strip("\"'")))
    return is_same and without_empty_end(cells[1:]) == without_empty_end(header[1:])


def _wrong_width(layout: Layout, line: int, cells: list[str], width: int) -> ReadError:
    delimiter = layout.splitter.delimiter
    if len(cells) > width:
        remedy = f"Put quotes around values that hold {shown(delimiter)}, or set Delimiter if it is another."
        if any(cell.endswith("\\") for cell in cells[:-1]):
            remedy += " If a backslash escapes it, set Quote: none and Escape: \\."
        elif any(cell.startswith("'") for cell in cells):
            remedy += """ If values are in single quotes, set Quote: "'"."""
    else:
        remedy = (
            "Complete the row, or set FooterRows if it is a footer. If the file was cut short, have it delivered again."
        )
        if layout.header is None:
            remedy += " Last columns that a row may lack need IsOptional: true."
    if any("\n" in cell for cell in cells):
        remedy += " If the file quotes nothing, set Quote: none."
    model = "the header" if layout.header and width == len(layout.header) else "the first row"
    return ReadError(
        f"the row has {len(cells)} value{'s' * (len(cells) > 1)} where {model} has {width}: {HIDDEN}. {remedy}",
        line,
        [delimiter.join(cells)],
    )
