"""A data file in which a few rows are left out or have new values, at less cost than a query that writes it again.

A column whose values all stay is copied as it is encoded. For the others, Arrow passes each dictionary from the reader
to the writer, where a query would hash every value again.
"""

import io
import uuid
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from easyfabric.lake.parquet.footers import has_types, holds_nan, measured
from easyfabric.lake.parquet.parts import Parts, write_columns
from easyfabric.lake.parquet.stage import SPARK_FOOTER, StagedFile

# Each row group stays one. Smaller ones are due to be merged, and larger ones take too much memory.
FEWEST_GROUP_ROWS, MOST_GROUP_ROWS = 80_000, 250_000
_OUR_FOOTER = {key.encode(): value.encode() for key, value in SPARK_FOOTER.items()}
_OPTIONS = {"store_schema": False, "store_decimal_as_integer": True, "write_batch_size": 2**14}


class _GroupEdit:
    """The rows of one row group that leave, or that get the values of `new`."""

    def __init__(self, rows: int, positions: np.ndarray, new: pa.Table | None) -> None:
        self._positions, self._new, self.keeps_rows = _as_arrow(positions), new, new is not None
        if new is None:
            self._selection = _as_arrow(np.bincount(positions, minlength=rows) ^ 1).cast(pa.bool_())
        else:
            sources = np.arange(rows)
            sources[positions] = rows + np.arange(len(positions))
            self._selection = _as_arrow(sources)

    def changes(self, name: str, old: pa.ChunkedArray) -> bool:
        # Arrow takes 0.0 and -0.0 for equal.
        if self._new is None or pa.types.is_floating(old.type):
            return True
        return not old.take(self._positions).cast(self._new[name].type).equals(self._new[name])

    def applied(self, name: str, old: pa.ChunkedArray) -> pa.ChunkedArray:
        if self._new is None:
            return old.filter(self._selection)
        return pa.chunked_array([*old.chunks, *self._new[name].cast(old.type).chunks]).take(self._selection)


def edited_file(
    path: Path, types: Mapping[str, str], positions: np.ndarray, new: pa.Table | None, folder: Path
) -> StagedFile | None:
    """Stage a file whose rows at these ascending positions are those of `new`, or are gone if that is None.

    Return None where a query has to write the file. That includes a damaged one, which the query then reports.
    """
    target = folder / uuid.uuid4().hex
    try:
        with pa.OSFile(str(path)) as source, target.open("wb") as sink:
            footer = pq.read_metadata(source)
            if not _is_suitable(footer, types, len(positions) if new is None else 0):
                return None
            stored, edits, start = Parts.of(source), [], 0
            for rows in stored.group_rows:
                first, end = np.searchsorted(positions, [start, start + rows])
                edits.append(_GroupEdit(rows, positions[first:end] - start, None if new is None else new[first:end]))
                start += rows
            # A short row group has a dictionary even for distinct values.
            largest = footer.row_group(int(np.argmax(stored.group_rows)))
            repetitive = [name for at, name in enumerate(types) if largest.column(at).has_dictionary_page]
            file = pq.ParquetFile(source, metadata=footer, read_dictionary=repetitive, pre_buffer=False)
            changed = [_changed_column(file, name, edits, name in repetitive) for name in types]
            write_columns(sink, [(column, 0) if column else (stored, at) for at, column in enumerate(changed)])
    except (pa.ArrowException, OSError):
        return None
    return measured(str(target), types)


def _is_suitable(footer: pq.FileMetaData, types: Mapping[str, str], leaving: int) -> bool:
    # Another writer's file may hold a column in another type, or its dates in another calendar.
    is_ours = footer.metadata == _OUR_FOOTER and has_types(footer.schema.to_arrow_schema(), types)
    rows = [footer.row_group(index).num_rows for index in range(footer.num_row_groups)]
    return is_ours and sum(rows) - leaving >= FEWEST_GROUP_ROWS * len(rows) and max(rows) <= MOST_GROUP_ROWS


def _changed_column(file: pq.ParquetFile, name: str, edits: Sequence[_GroupEdit], use_dictionary: bool) -> Parts | None:
    """Return a file of this column after the edits, or None if they leave it as it is."""

    def groups() -> Iterator[tuple[_GroupEdit, pa.ChunkedArray]]:
        for index, edit in enumerate(edits):
            old = file.read_row_group(index, [name], use_threads=False)[name]
            # A column that is copied is decoded and checked too, so that no damage enters a new file.
            old.validate(full=True)
            yield edit, old

    if edits[0].keeps_rows and not any(edit.changes(name, old) for edit, old in groups()):
        return None
    # DuckDB declares a column required where its query cannot give NULL.
    encoded, schema = io.BytesIO(), pa.schema([file.schema_arrow.field(name).with_nullable(True)])
    has_nan = pa.types.is_floating(schema[0].type) and any(holds_nan(edit.applied(name, old)) for edit, old in groups())
    options = _OPTIONS | {"use_dictionary": use_dictionary, "write_statistics": not has_nan}
    with pq.ParquetWriter(encoded, schema, **options) as writer:
        for edit, old in groups():
            if len(values := edit.applied(name, old)):
                writer.write_table(pa.Table.from_arrays([_without_unused_values(values)], schema=schema))
        writer.add_key_value_metadata(SPARK_FOOTER)
    return Parts.of(encoded)


def _without_unused_values(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """A value that no row has any more must leave the dictionary, where an erasure would not find it."""
    if pa.types.is_dictionary(column.type) and any(
        len(chunk.indices.unique().drop_null()) < len(chunk.dictionary) for chunk in column.chunks
    ):
        return column.cast(column.type.value_type).dictionary_encode()
    return column


def _as_arrow(numbers: np.ndarray) -> pa.Array:
    # Arrow would import pandas to convert the array.
    return pa.Array.from_buffers(pa.int64(), len(numbers), [None, pa.py_buffer(numbers.astype(np.int64, copy=False))])
