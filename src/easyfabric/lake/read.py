"""A snapshot as a DuckDB relation."""

import uuid
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from duckdb import DuckDBPyConnection

from easyfabric.errors import LakehouseError
from easyfabric.lake.parquet.scan import parquet_relation
from easyfabric.lake.snapshot import DataFile, Snapshot
from easyfabric.lake.stores.storage import RangeReader
from easyfabric.lake.table import Table
from easyfabric.lake.types import duckdb_type
from easyfabric.metadata.model import STAMP
from easyfabric.sqltext import quote


def files_after(snapshot: Snapshot, stamp: int) -> list[DataFile]:
    return [file for file in snapshot.files if file.last_stamp is None or file.last_stamp > stamp]


def relation(
    con: DuckDBPyConnection,
    snapshot: Snapshot,
    after: int = 0,
    alias: str | None = None,
    files: Sequence[DataFile] | None = None,
) -> str:
    """Return SQL for a FROM clause on `con`. With `after`, files that hold no later stamp may be left out.

    A table that delta-rs must read for us is registered on `con` alone, as `alias` where that is given. `files`
    limits the relation to some data files, and needs a table that `is_plain_parquet`.
    """
    chosen = files if files is not None else files_after(snapshot, after) if after else snapshot.files
    if is_plain_parquet(snapshot, chosen):
        return parquet_relation(_paths(con, snapshot.table, chosen), snapshot.types)
    if files is not None:
        raise LakehouseError(f"{snapshot.table.name} uses Delta features that keep its files from being read apart.")
    stamp = quote(snapshot.stored_name(STAMP) or STAMP)
    name = alias or f"scan_{uuid.uuid4().hex}"
    con.register(name, _Scan(snapshot, f"{stamp} > {after} or {stamp} < -{after}" if after else None))
    return name


def numbered_by_file(
    con: DuckDBPyConnection, snapshot: Snapshot, columns: Sequence[str], number: str, outputs: str = "*"
) -> str:
    """Return some columns of a table that `is_plain_parquet`, with each row's index in `files` as `number`.

    `outputs` may add DuckDB's virtual columns.
    """
    types = {name: kind for name, kind in snapshot.types.items() if name in columns}
    paths = _paths(con, snapshot.table, snapshot.files)
    # DuckDB's own file_index would be hidden by a column of that name.
    scans = (parquet_relation([path], types) for path in paths)
    parts = (f"select {outputs}, {index} as {number} from {scan}" for index, scan in enumerate(scans))
    return f"({' union all '.join(parts)})"


def is_plain_parquet(snapshot: Snapshot, files: Sequence[DataFile] | None = None) -> bool:
    """Return whether DuckDB can read the data files as they are."""
    # Other writers lay out lists and maps in several ways, which delta-rs knows.
    nested = ("array", "struct", "map") if snapshot.provenance.version == snapshot.version else ()
    if not snapshot.has_plain_layout or not all(
        duckdb_type(kind) or kind in nested for kind in snapshot.columns.values()
    ):
        return False
    return not any(file.has_deletions or "://" in file.path for file in (snapshot.files if files is None else files))


def open_data_file(table: Table, file: DataFile) -> Any:
    """Return a seekable binary file. Of a remote one, only bytes that this build has not had yet are fetched."""
    uri = f"{table.uri}/{file.path}"
    if table.is_remote:
        return RangeReader(file.size, partial(table.memory.copies.read, uri, file.size))
    return Path(uri).open("rb")


def _paths(con: DuckDBPyConnection, table: Table, files: Sequence[DataFile]) -> list[str]:
    if not table.is_remote:
        return [f"{table.uri}/{file.path}" for file in files]
    from easyfabric.lake.stores.filesystem import duckdb_paths

    return duckdb_paths(con, table.memory.copies, [(f"{table.uri}/{file.path}", file.size) for file in files])


class _Scan:
    """Starts a new stream for each use. A single stream would read as empty the second time a query names it."""

    def __init__(self, snapshot: Snapshot, predicate: str | None) -> None:
        self._snapshot = snapshot
        self._predicate = predicate

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        return self._snapshot.delta.scan(predicate=self._predicate).__arrow_c_stream__(requested_schema)
