"""Parquet files that DuckDB did not just write, as staged files. Their footers give the statistics."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from easyfabric.errors import LakehouseError
from easyfabric.lake.parquet.stage import Staged, StagedFile, delta_bounds
from easyfabric.lake.stores import storage

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_ARROW_TYPES = {
    "BOOLEAN": ("bool",),
    "SMALLINT": ("int16",),
    "INTEGER": ("int32",),
    "BIGINT": ("int64",),
    "FLOAT": ("float",),
    "DOUBLE": ("double",),
    "VARCHAR": ("string", "large_string", "string_view"),
    "BLOB": ("binary", "large_binary", "binary_view"),
    "DATE": ("date32[day]",),
}


def parquet_files(folder: str) -> list[str]:
    return [f"{folder}/{name}" for name in storage.file_names(folder) if name.endswith(".parquet")]


def staged_from(folder: str, types: Mapping[str, str]) -> Staged:
    files = []
    for path in parquet_files(folder):
        with storage.reader(path) as file:
            size = file.seek(0, 2)
            footer = pq.read_metadata(file)
        if footer.num_rows:
            _require_types(path, footer.schema.to_arrow_schema(), types)
            files.append(StagedFile(path, size, footer.num_rows, _statistics(footer, types)))
    return Staged(types, files)


def measured(path: str, types: Mapping[str, str]) -> StagedFile:
    with Path(path).open("rb") as file:
        footer = pq.read_metadata(file)
    return StagedFile(path, Path(path).stat().st_size, footer.num_rows, _statistics(footer, types))


def has_types(schema: pa.Schema, types: Mapping[str, str]) -> bool:
    return schema.names == list(types) and all(_is_stored_as(field.type, types[field.name]) for field in schema)


def holds_nan(values: pa.ChunkedArray) -> bool:
    """Arrow must write no statistics for such a column. Its bounds leave NaN out, so a filter would skip those rows."""
    return any(chunk.is_nan().true_count for chunk in values.chunks)


def _require_types(path: str, schema: pa.Schema, types: Mapping[str, str]) -> None:
    if not has_types(schema, types):
        written = ", ".join(f"{field.name} {field.type}" for field in schema)
        raise LakehouseError(
            f"Spark wrote ({written}) to {path}, where {dict(types)} was asked for. Nothing was committed."
        )


def _is_stored_as(arrow_type: pa.DataType, wanted: str) -> bool:
    if pa.types.is_decimal(arrow_type):
        return wanted == f"DECIMAL({arrow_type.precision},{arrow_type.scale})"
    if pa.types.is_timestamp(arrow_type):
        return wanted == "TIMESTAMP WITH TIME ZONE" and arrow_type.unit == "us" and arrow_type.tz is not None
    return str(arrow_type) in _ARROW_TYPES.get(wanted, ())


def _statistics(footer: pq.FileMetaData, types: Mapping[str, str]) -> dict[str, dict[str, Any]]:
    result: dict[str, dict[str, Any]] = {"minValues": {}, "maxValues": {}, "nullCount": {}}
    # A nested column has several columns in the file, and no statistics in the log.
    leaves = [footer.schema.column(position) for position in range(footer.num_columns)]
    positions = {leaf.name: position for position, leaf in enumerate(leaves) if leaf.path == leaf.name}
    for name, type_name in types.items():
        if (position := positions.get(name)) is None:
            continue
        groups = [footer.row_group(group).column(position).statistics for group in range(footer.num_row_groups)]
        if all(group is not None and group.has_null_count for group in groups):
            result["nullCount"][name] = sum(group.null_count for group in groups)
        filled = [group for group in groups if group is None or group.num_values]
        has_bounds = filled and all(group is not None and group.has_min_max for group in filled)
        printed = _printed_bounds(filled, type_name) if has_bounds else None
        if printed and (bounds := delta_bounds(printed, type_name)):
            result["minValues"][name], result["maxValues"][name] = bounds
    return result


def _printed_bounds(groups: Sequence[pq.Statistics], type_name: str) -> list[str] | None:
    """Return the least and the greatest value of all row groups as DuckDB prints them, if Delta can hold them."""
    if type_name.startswith("DECIMAL("):
        return [f"{min(group.min for group in groups):f}", f"{max(group.max for group in groups):f}"]
    bounds = min(group.min_raw for group in groups), max(group.max_raw for group in groups)
    try:
        if type_name == "DATE":
            return [(_EPOCH + timedelta(days=days)).date().isoformat() for days in bounds]
        if type_name == "TIMESTAMP WITH TIME ZONE":
            return [str(_EPOCH + timedelta(microseconds=moment)).removesuffix(":00") for moment in bounds]
    except OverflowError:
        return None
    return [bound.decode(errors="replace") if isinstance(bound, bytes) else str(bound) for bound in bounds]
