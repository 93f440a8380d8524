"""Rows written to Parquet and not yet committed. Checks run on them, so that a refusal commits nothing."""

import re
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from duckdb import DuckDBPyConnection

from easyfabric.lake.parquet.scan import parquet_relation
from easyfabric.sqltext import literal, quote

# Spark 3.5 reads dates before 1582 only from a file that says which calendar it has, as this does.
SPARK_FOOTER = {"org.apache.spark.version": "3.5.0"}
DIRECT_LAKE_ROWS = 2**20

_FOOTER = ", ".join(f"{literal(key)}: {literal(value)}" for key, value in SPARK_FOOTER.items())
# No Delta reader needs the Bloom filters.
_OPTIONS = f"format parquet, return_stats, write_bloom_filter false, kv_metadata {{{_FOOTER}}}"
# Files are kept small, as a load rewrites them whole.
_SMALL_FILES = "file_size_bytes '32MB'"
# A smaller dictionary gives up sooner on columns of distinct values. But each column then fills memory of that size,
# however few rows it has.
_SMALL_DICTIONARY = "dictionary_size_limit 8192"
_MOST_SMALL_DICTIONARIES = 100
# Each thread holds a row group several times over while it writes, and cannot spill it. So long rows get shorter
# groups. Where there is no memory limit, DuckDB shows one in a unit that it cannot parse.
_MEMORY_LIMIT = "coalesce(try(parse_formatted_bytes(current_setting('memory_limit'))), 1e15)::bigint"
_FITS_IN_MEMORY = f"row_group_size_bytes ({_MEMORY_LIMIT} // current_setting('threads') // 10)"
# DuckDB's own limit gives a dictionary to each column with up to a fifth as many distinct values as rows.
_FOR_DIRECT_LAKE = f"row_group_size {DIRECT_LAKE_ROWS}"
_INTEGERS = ("TINYINT", "SMALLINT", "INTEGER", "BIGINT")
_LONGEST_BOUND = 32
_MODERN_TIMESTAMP = re.compile(r"(19|2[01])\d\d-\d\d-\d\d \d\d:\d\d:\d\d(\.\d+)?\+00")
_EXACT_AS_FLOAT = re.compile(r"-?\d{1,11}(\.\d{1,4}0*)?")


@dataclass(frozen=True)
class StagedFile:
    path: str
    size: int
    rows: int
    # Delta's minValues, maxValues and nullCount.
    statistics: Mapping[str, Mapping[str, Any]]


@dataclass(frozen=True)
class Staged:
    # DuckDB's type name for each column.
    types: Mapping[str, str]
    files: Sequence[StagedFile] = ()

    @property
    def rows(self) -> int:
        return sum(file.rows for file in self.files)

    def nulls(self, column: str) -> int:
        """Return the number of NULLs in the column, or more where a file has no statistics for it."""
        return sum(file.statistics["nullCount"].get(column, file.rows) for file in self.files)

    @property
    def relation(self) -> str:
        return parquet_relation((file.path for file in self.files), self.types)

    def __add__(self, other: "Staged") -> "Staged":
        return Staged(self.types, (*self.files, *other.files))


def describe(con: DuckDBPyConnection, sql: str) -> dict[str, str]:
    return {row[0]: row[1] for row in con.execute(f"describe {sql}").fetchall()}


def stage(
    con: DuckDBPyConnection,
    sql: str,
    folder: Path,
    types: Mapping[str, str] | None = None,
    *,
    direct_lake: bool = False,
    in_order: bool = False,
    small_files: bool = False,
) -> Staged:
    """Stream a query into Parquet below `folder`, in any order unless `in_order`. Given `types` are not checked.

    With `direct_lake` the files suit Power BI, and take longer to write. With `small_files` too, each holds one row
    group.
    """
    types = types or describe(con, sql)
    folder.mkdir(parents=True, exist_ok=True)
    # Without an order to keep, each thread ends with a short row group of its own.
    order = f"preserve_order {direct_lake or in_order}"
    file_size = "row_groups_per_file 1" if small_files else "file_size_bytes '256MB'"
    quick = f"{_SMALL_FILES}, {_SMALL_DICTIONARY}" if len(types) <= _MOST_SMALL_DICTIONARIES else _SMALL_FILES
    quick += f", {_FITS_IN_MEMORY}"
    options = f"{_OPTIONS}, {order}, {f'{_FOR_DIRECT_LAKE}, {file_size}' if direct_lake else quick}"
    written = con.execute(f"copy (\n{sql}\n) to {literal(str(folder / uuid.uuid4().hex))} ({options})").fetchall()
    files = [StagedFile(path, size, rows, _statistics(stats, types)) for path, rows, size, _, stats, *_ in written]
    return Staged(types, [file for file in files if file.rows])


def _statistics(reported: Mapping[str, Mapping[str, str]], types: Mapping[str, str]) -> dict[str, dict[str, Any]]:
    result: dict[str, dict[str, Any]] = {"minValues": {}, "maxValues": {}, "nullCount": {}}
    for name, type_name in types.items():
        # Delta has no count for a struct as a whole, and delta-rs refuses a commit that gives one.
        column = {} if type_name.startswith("STRUCT(") else reported.get(quote(name), {})
        if "null_count" in column:
            result["nullCount"][name] = int(column["null_count"])
        is_exact = column.get("min_is_exact") == column.get("max_is_exact") == "true"
        if is_exact and (bounds := delta_bounds([column["min"], column["max"]], type_name)):
            result["minValues"][name], result["maxValues"][name] = bounds
    return result


def delta_bounds(bounds: Sequence[str], type_name: str) -> list[Any] | None:
    """Return a column's least and greatest value, given as DuckDB prints them, in the form of Delta's statistics.

    Readers skip files by these bounds, so only those that every reader takes for the same value are kept.
    """
    if type_name in _INTEGERS:
        return list(map(int, bounds))
    if type_name == "TIMESTAMP WITH TIME ZONE" and all(map(_MODERN_TIMESTAMP.fullmatch, bounds)):
        # Delta holds milliseconds. The upper bound is rounded up, as Trino rounds the values and would skip them.
        return [_in_milliseconds(bounds[0]), _in_milliseconds(bounds[1], timedelta(microseconds=999))]
    if type_name.startswith("DECIMAL(") and all(map(_EXACT_AS_FLOAT.fullmatch, bounds)):
        return list(map(float, bounds))
    return list(bounds) if all(_is_plain_bound(bound, type_name) for bound in bounds) else None


def _in_milliseconds(timestamp: str, added: timedelta = timedelta()) -> str:
    return (datetime.fromisoformat(timestamp) + added).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _is_plain_bound(bound: str, type_name: str) -> bool:
    if type_name == "DATE":
        return len(bound) == len("2000-01-01")
    printable = bound.isascii() and bound.isprintable() and "\\" not in bound
    return type_name == "VARCHAR" and printable and len(bound) <= _LONGEST_BOUND
