"""Parquet files that every Apache Spark opens with its default settings.

DuckDB pads each bit-packed run to 256 values, and Spark 3.5.10 refuses a run that is longer than its page. So a row
group with such a page is written again by pyarrow. That is nearly always a small file, or a file's short last group.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from easyfabric.lake.parquet.footers import holds_nan, measured
from easyfabric.lake.parquet.parts import drop_row_groups, page_header
from easyfabric.lake.parquet.stage import SPARK_FOOTER, Staged, StagedFile
from easyfabric.lake.stores import storage

_PADDED_RUN = 256
# DuckDB starts another page after 100 MB, so a smaller column chunk has just one.
_SURELY_ONE_PAGE_BYTES = 64 * 2**20
_LONGEST_PAGE_HEADER = 1024
# Without its version in the footer, Spark 3.5 refuses dates before 1582 and timestamps before 1900. This is 1901.
_FIRST_SAFE_DAY = -25_202
_UNITS_PER_DAY = {"DATE": 1, "TIMESTAMP": 86_400 * 10**6}


def spark_refuses(file: Any, footer: pq.FileMetaData) -> bool:
    return bool(_groups_with_short_pages(file, footer)) or _has_unmarked_old_dates(footer)


def readable_files(staged: Staged) -> list[StagedFile]:
    """Repair staged files in place, and return them together with any files that were split off."""
    files = []
    for file in staged.files:
        if storage.is_remote(file.path):
            files.append(file)
            continue
        with Path(file.path).open("rb") as handle:
            footer = pq.read_metadata(handle)
            short = _groups_with_short_pages(handle, footer)
        if not short:
            files.append(file)
        elif len(short) == footer.num_row_groups:
            files.append(_written_again(file, short))
            # A larger file is gone after its commit, so no caller may come to depend on a small one that stays.
            Path(file.path).unlink()
        else:
            split_off = _written_again(file, short)
            with Path(file.path).open("r+b") as handle:
                drop_row_groups(handle, short)
            files += [_measured(file, staged), _measured(split_off, staged)]
    return files


def _groups_with_short_pages(file: Any, footer: pq.FileMetaData) -> list[int]:
    if not (footer.created_by or "").startswith("DuckDB"):
        return []

    def has_short_page(group: pq.RowGroupMetaData) -> bool:
        if group.num_rows < _PADDED_RUN:
            return True
        large = (chunk for chunk in _chunks(group) if chunk.total_uncompressed_size > _SURELY_ONE_PAGE_BYTES)
        return any(min(_page_values(file, chunk)) < _PADDED_RUN for chunk in large)

    return [index for index in range(footer.num_row_groups) if has_short_page(footer.row_group(index))]


def _chunks(group: pq.RowGroupMetaData) -> list[pq.ColumnChunkMetaData]:
    return [group.column(index) for index in range(group.num_columns)]


def _start(chunk: pq.ColumnChunkMetaData) -> int:
    return int(chunk.dictionary_page_offset if chunk.has_dictionary_page else chunk.data_page_offset)


def _page_values(file: Any, chunk: pq.ColumnChunkMetaData) -> list[int]:
    counts, position = [], _start(chunk)
    while position < _start(chunk) + chunk.total_compressed_size:
        file.seek(position)
        length, values = page_header(file.read(_LONGEST_PAGE_HEADER))
        counts += [] if values is None else [values]
        position += length
    return counts


def _has_unmarked_old_dates(footer: pq.FileMetaData) -> bool:
    if all(key.encode() in (footer.metadata or {}) for key in SPARK_FOOTER):
        return False
    for column in range(footer.num_columns):
        if units := _UNITS_PER_DAY.get(footer.schema.column(column).logical_type.type):
            for group in range(footer.num_row_groups):
                found = footer.row_group(group).column(column).statistics
                if found is None or (found.has_min_max and found.min_raw < _FIRST_SAFE_DAY * units):
                    return True
    return False


def _written_again(file: StagedFile, groups: Sequence[int]) -> StagedFile:
    target = Path(f"{file.path}.mended")
    with Path(file.path).open("rb") as handle, target.open("wb") as sink:
        source = pq.ParquetFile(handle)
        bounded = [leaf.path for leaf in source.schema if not _may_hold_nan(source, groups, leaf)]
        with pq.ParquetWriter(
            sink, source.schema_arrow, store_schema=False, store_decimal_as_integer=True, write_statistics=bounded
        ) as writer:
            for group in groups:
                writer.write_table(source.read_row_group(group, use_threads=False))
            writer.add_key_value_metadata(SPARK_FOOTER)
    return replace(file, path=str(target), size=target.stat().st_size)


def _may_hold_nan(source: pq.ParquetFile, groups: Sequence[int], leaf: pq.ColumnSchema) -> bool:
    if leaf.physical_type not in ("FLOAT", "DOUBLE"):
        return False
    is_nested = leaf.path != leaf.name
    return is_nested or holds_nan(source.read_row_groups(groups, [leaf.name], use_threads=False)[leaf.name])


def _measured(file: StagedFile, staged: Staged) -> StagedFile:
    """Return the file with the figures in its footer, but no statistic that was left out before."""
    found = measured(file.path, staged.types)
    statistics = {
        kind: {name: value for name, value in values.items() if name in file.statistics.get(kind, {})}
        for kind, values in found.statistics.items()
    }
    return replace(found, statistics=statistics)
