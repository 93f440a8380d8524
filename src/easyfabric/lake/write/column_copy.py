"""Staging rows by copying their encoded columns, which costs a tenth of encoding them again."""

import io
import uuid
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from easyfabric.lake.parquet.footers import measured
from easyfabric.lake.parquet.parts import Parts, write_columns
from easyfabric.lake.parquet.stage import Staged
from easyfabric.lake.read import open_data_file
from easyfabric.lake.snapshot import Snapshot
from easyfabric.lake.types import delta_type


def copy_columns(
    source: Snapshot, types: Mapping[str, str], folder: Path, constants: Mapping[str, int]
) -> Staged | None:
    """Stage these columns of every row, or return None where a query has to. `constants` are bigint columns to add.

    Only files that this process wrote are copied. Damage to an older one would pass unseen, as no value is decoded.
    """
    table = source.table
    copied = {name: delta_type(name, kind) for name, kind in types.items() if name not in constants}
    is_fresh = all(f"{table.uri}/{file.path}" in table.memory.files_written for file in source.files)
    if source.changed_by_others or not is_fresh or not copied.items() <= source.columns.items():
        return None
    folder.mkdir(parents=True, exist_ok=True)
    files = []
    for file in source.files:
        path = folder / uuid.uuid4().hex
        with open_data_file(table, file) as handle, path.open("wb") as target:
            stored = Parts.of(handle)
            columns = {name: (stored, position) for position, name in enumerate(stored.names)}
            if not copied.keys() <= columns.keys():
                return None
            for name, value in constants.items():
                columns[name] = _constant_column(name, value, stored.group_rows), 0
            write_columns(target, [columns[name] for name in types])
        files.append(measured(str(path), types))
    return Staged(types, files)


def only_columns(staged: Staged, types: Mapping[str, str]) -> Staged:
    """Copy some of the columns of staged files on this machine."""
    files = []
    for file in staged.files:
        path = Path(file.path).with_name(uuid.uuid4().hex)
        with Path(file.path).open("rb") as handle, path.open("wb") as target:
            stored = Parts.of(handle)
            write_columns(target, [(stored, stored.names.index(name)) for name in types])
        files.append(measured(str(path), types))
    return Staged(types, files)


def in_pieces(staged: Staged, piece_bytes: int) -> Staged:
    """Cut staged files on this machine between their row groups, into files of about this size."""
    files = []
    for file in staged.files:
        if (wanted := round(file.size / piece_bytes)) < 2:
            files.append(file)
            continue
        with Path(file.path).open("rb") as handle:
            stored = Parts.of(handle)
            groups, columns = len(stored.group_rows), [(stored, position) for position in range(len(stored.names))]
            for start, end in pairwise(sorted({groups * number // wanted for number in range(wanted + 1)})):
                with Path(f"{file.path}.{start}").open("wb") as target:
                    write_columns(target, columns, range(start, end))
                files.append(measured(f"{file.path}.{start}", staged.types))
    return Staged(staged.types, files)


def _constant_column(name: str, value: int, group_rows: Sequence[int]) -> Parts:
    # Arrow would import pandas to convert a Python number.
    number = pa.Array.from_buffers(pa.int64(), 1, [None, pa.py_buffer(value.to_bytes(8, "little", signed=True))])
    column = pa.Table.from_arrays([pa.repeat(number[0], max(group_rows))], [name])
    file = io.BytesIO()
    with pq.ParquetWriter(file, column.schema) as writer:
        for rows in group_rows:
            writer.write_table(column.slice(0, rows), row_group_size=rows)
    return Parts.of(file)
