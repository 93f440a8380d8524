"""Comparing a large delivery with history one range of keys at a time, which is much quicker than spilling to disk."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from math import ceil

import duckdb
import pyarrow.parquet as pq

from easyfabric.engines.engine import Engine
from easyfabric.lake.parquet.stage import Staged
from easyfabric.lake.read import is_plain_parquet, open_data_file
from easyfabric.lake.snapshot import DataFile, Snapshot
from easyfabric.load.history.live_rows import LiveRows
from easyfabric.sql.key_ranges import EVERY_KEY, RowGroup, all_of, hash_slices, slice_starts, slices_at, times_read

SHARE_OF_MEMORY = 0.4
# A join holds 16 bytes for each value, and the text of longer ones, which Parquet shrinks to about a third.
_BYTES_PER_VALUE, _COMPRESSION = 16, 3
# Where keys are in no order, each slice reads every row. Spilling costs about as much as reading them this often.
_MOST_READS = 4
# A slice that runs out of memory is tried again in so many parts, and then in the next number.
_PARTS_TO_TRY = (4, 16, 64)


def key_slices(engine: Engine, landing: Snapshot | Staged | None, live: LiveRows, key: Sequence[str]) -> list[str]:
    """Return conditions of which every key meets exactly one."""
    if landing is None or not engine.skips_row_groups:
        return [EVERY_KEY]
    values = sum(file.rows or 0 for file in landing.files) * len(landing.types)
    needed = values * _BYTES_PER_VALUE + sum(file.size for file in landing.files) * _COMPRESSION
    slices = ceil(needed / (engine.memory_limit * SHARE_OF_MEMORY))
    for name in key if slices > 1 else ():
        if isinstance(landing, Staged):
            footers = [(name, pq.read_metadata(file.path)) for file in landing.files]
        else:
            footers = _footers([(landing, landing.files)], name)
        stored = _footers(live.sources, name)
        groups = _row_groups([*footers, *stored]) if footers and stored else []
        starts = slice_starts(groups, slices) if groups and not live.table.hides(name) else []
        if starts and times_read(groups, starts) <= _MOST_READS:
            return slices_at(name, starts)
    return [EVERY_KEY]


def spool_slice(engine: Engine, query: Callable[[str], str], keys: str, key: Sequence[str]) -> list[str]:
    """Compute the query for the keys that meet a condition, and return the relations that hold its rows.

    File sizes say little of text that repeats, and DuckDB cannot spill every join of long rows. So a slice may turn
    out too large. It is then cut by a hash of the key, which needs no order but reads the slice once for each part.
    """
    slices = [keys]
    for parts in _PARTS_TO_TRY:
        with suppress(duckdb.OutOfMemoryException):
            return [engine.spool(query(each))[0] for each in slices]
        slices = [all_of(keys, part) for part in hash_slices(key, parts)]
    return [engine.spool(query(each))[0] for each in slices]


def _footers(sources: Sequence[tuple[Snapshot, Sequence[DataFile]]], column: str) -> list[tuple[str, pq.FileMetaData]]:
    """Return each file's footer with its name for the column, or nothing where a table cannot be read by its files."""
    footers = []
    for table, files in sources:
        name = table.stored_name(column) or ""
        if table.columns.get(name) != "string" or not is_plain_parquet(table, files):
            return []
        for file in files:
            with open_data_file(table.table, file) as handle:
                footers.append((name, pq.read_metadata(handle)))
    return footers


def _row_groups(footers: Sequence[tuple[str, pq.FileMetaData]]) -> list[RowGroup]:
    """Return the column's bounds in each row group, or nothing where some are unknown."""
    groups = []
    for name, footer in footers:
        if name not in footer.schema.names:
            return []
        position = footer.schema.names.index(name)
        for group in map(footer.row_group, range(footer.num_row_groups)):
            found = group.column(position).statistics
            if found is None or not found.has_min_max:
                return []
            least, greatest = (bound.decode(errors="ignore") for bound in (found.min_raw, found.max_raw))
            groups.append(RowGroup(least, greatest, group.num_rows))
    return groups
