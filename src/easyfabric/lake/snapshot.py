"""One committed version of a Delta table, with the state that its commits recorded."""

import copy
import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
from deltalake import DeltaTable
from deltalake.exceptions import TableNotFoundError

from easyfabric.errors import LakehouseError
from easyfabric.fingerprint import fingerprint
from easyfabric.lake.failures import reading
from easyfabric.lake.log.delta_log import NoLog, commit_info, log_of
from easyfabric.lake.log.provenance import Position, Provenance, files_digest
from easyfabric.lake.stores import storage
from easyfabric.lake.table import Table
from easyfabric.lake.types import from_schema_type
from easyfabric.metadata.model import STAMP

STATE_PREFIX = "easyfabric."
DEFINITION_KEY = "easyfabric"
# Delta cannot remove an application transaction, so this value stands for none.
NO_VALUE = -(2**63)
# Our own compactions say so under this key, because delta-rs calls each commit of ours a WRITE.
KEEPS_ROWS_KEY = "easyfabric.keepsRows"

_COLUMNS_WITH_STATISTICS = 32
_OPERATIONS_THAT_KEEP_ROWS = frozenset(
    {"OPTIMIZE", "REORG", "VACUUM START", "VACUUM END", "SET TBLPROPERTIES", "UNSET TBLPROPERTIES"}
    | {"ADD COLUMN", "ADD COLUMNS", "UPDATE FIELD METADATA", "UPDATE TABLE METADATA", "COMPUTE STATS"}
    | {"CLUSTER BY", "UPGRADE PROTOCOL", "ROW TRACKING BACKFILL", "DROP FEATURE"}
)


@dataclass(frozen=True)
class DataFile:
    path: str
    size: int
    rows: int | None
    deleted: int
    # This tells apart two deletion vectors that hide equally many rows.
    deletion_vector: str | None
    # The least and the greatest SYSTEMSTATETIMESTAMP, where the statistics hold them.
    stamps: tuple[int, int] | None

    @property
    def has_deletions(self) -> bool:
        return self.deleted > 0

    @property
    def last_stamp(self) -> int | None:
        return None if self.stamps is None else max(map(abs, self.stamps))


class Snapshot:
    """State values are integers kept as application transactions. The stored definition is JSON in a column's metadata.

    Both are committed with the rows that they describe, and both outlive the cleaning of the log.
    """

    def __init__(self, table: Table, version: int | None) -> None:
        self.table = table
        self.stored = log_of(table).open(table, version)
        self.version = self.stored.version
        self._handle: tuple[DeltaTable, object] | None = None

    def as_version_of(self, table: Table) -> "Snapshot":
        """Return this version for writes that know more of the same table than its name."""
        same = copy.copy(self)
        same.table = table
        return same

    def open_handle(self, *, latest: bool = False) -> DeltaTable:
        with reading(self.table):
            version = None if latest else self.version
            return DeltaTable(self.table.delta_uri, version, storage_options=self.table.storage_options)

    @property
    def delta(self) -> DeltaTable:
        """The table as delta-rs itself reaches it, which costs requests. Commits go through `transaction`.

        It is opened again when the credentials have changed, as a load can outlast an access token.
        """
        options = self.table.storage_options
        if self._handle is None or self._handle[1] != options:
            self._handle = self.open_handle(), options
        return self._handle[0]

    @cached_property
    def fields(self) -> list[dict[str, Any]]:
        return list(json.loads(self.stored.schema.to_json())["fields"])

    @cached_property
    def columns(self) -> dict[str, str]:
        """Map each column to Delta's name for its type."""
        return {f["name"]: f["type"] if isinstance(f["type"], str) else f["type"]["type"] for f in self.fields}

    @property
    def types(self) -> dict[str, str]:
        """Map each column to DuckDB's name for its type."""
        return {field["name"]: from_schema_type(field["type"]) for field in self.fields}

    def stored_name(self, name: str) -> str | None:
        return self._by_lower_name.get(name.lower())

    @cached_property
    def _by_lower_name(self) -> dict[str, str]:
        return {name.lower(): name for name in reversed(self.columns)}

    @cached_property
    def properties(self) -> dict[str, str]:
        return self.stored.metadata.configuration

    @cached_property
    def has_plain_layout(self) -> bool:
        """Whether the Parquet files hold every column, under its own name."""
        mapped = self.properties.get("delta.columnMapping.mode", "none") != "none"
        return not mapped and not self.stored.metadata.partition_columns

    @cached_property
    def stored_definition(self) -> dict[str, Any] | None:
        texts = (field["metadata"][DEFINITION_KEY] for field in self.fields if DEFINITION_KEY in field["metadata"])
        return next(map(json.loads, texts), None)

    def state_value(self, name: str) -> int | None:
        if self.stored.transactions is not None:
            value = self.stored.transactions.get(STATE_PREFIX + name)
        else:
            with reading(self.table):
                value = self.delta.transaction_version(STATE_PREFIX + name)
        return None if value == NO_VALUE else value

    @cached_property
    def files(self) -> tuple[DataFile, ...]:
        with reading(self.table):
            actions = self.stored.add_actions
        stamp = self.stored_name(STAMP)

        def values(column: str, field: str | None = None) -> list[Any]:
            if column in actions.column_names and field is None:
                return list(actions[column].to_pylist())
            if column in actions.column_names and pa.types.is_struct(actions[column].type):
                # Reading the other fields would cost time by the table's width, and a timestamp imports pandas.
                parts = dict(zip(actions[column].type.names, actions[column].flatten(), strict=True))
                if field in parts:
                    return list(parts[field].to_pylist())
            return [None] * actions.num_rows

        bounds = [values(side, stamp) if stamp else [None] * actions.num_rows for side in ("min", "max")]
        is_left_out = self.has_plain_layout and stamp in list(self.columns)[_COLUMNS_WITH_STATISTICS:]
        logged = self.stored.logged_bounds(self.table, stamp) if stamp and is_left_out else {}
        return tuple(
            DataFile(
                unquote(path),
                size,
                rows,
                deleted=vector["cardinality"] if vector else 0,
                deletion_vector=json.dumps(vector, sort_keys=True) if vector else None,
                stamps=logged.get(path) if low is None or high is None else (low, high),
            )
            for path, size, rows, vector, low, high in zip(
                values("path"),
                values("size_bytes"),
                values("num_records"),
                values("deletion_vector"),
                *bounds,
                strict=True,
            )
        )

    @property
    def deleted_rows(self) -> dict[str, int]:
        """Map each data file to the number of its rows that a deletion vector hides."""
        return {file.path: file.deleted for file in self.files}

    @cached_property
    def lost_files(self) -> list[str]:
        """The data files that the log names, but that are gone or were cut short."""
        paths = [file for file in self.files if "://" not in file.path]
        if not self.table.is_remote:
            return sorted(file.path for file in paths if _size_on_disk(Path(self.table.uri, file.path)) != file.size)
        # One listing serves a whole build. It is repeated only for a file that another run may have added since.
        present = self.table.memory.files_seen.setdefault(self.table.uri, set())
        if unseen := [file.path for file in paths if file.path not in present]:
            listed = storage.remote_files(self.table.uri, recursive=any("/" in path for path in unseen))
            present.update(file.name for file in listed)
        return sorted(file.path for file in paths if file.path not in present)

    @property
    def provenance(self) -> Provenance:
        return Provenance(self.state_value)

    @cached_property
    def _foreign_change(self) -> int | None:
        """The newest version in which another writer changed rows, or may have, since our last commit."""
        ours = self.provenance.version
        if ours == self.version or self.provenance.files == files_digest(self.deleted_rows):
            return None
        unexplained = self.version
        while unexplained > (-1 if ours is None else ours) and _keeps_rows(self._commit_info(unexplained)):
            unexplained -= 1
        return None if unexplained == ours else unexplained

    @property
    def changed_by_others(self) -> bool:
        return self._foreign_change is not None

    @property
    def restored_by_others(self) -> bool:
        """Whether Delta's own RESTORE brought back earlier rows. It leaves the state values as they were."""
        change = self._foreign_change
        return change is not None and self._commit_info(change).get("operation") == "RESTORE"

    @property
    def foreign_restore(self) -> tuple[int, int] | None:
        """The version of the newest such RESTORE, whatever followed it, and the latest that it may have gone to."""
        ours = self.provenance.version
        for version in () if ours is None else range(self._foreign_change or 0, ours, -1):
            if (info := self._commit_info(version)).get("operation") == "RESTORE":
                named = str((info.get("operationParameters") or {}).get("version"))
                return version, int(named) if named.isdecimal() else version - 1
        return None

    def _commit_info(self, version: int) -> Mapping[str, Any]:
        with reading(self.table):
            return commit_info(self.table, version) or {}

    @property
    def epoch(self) -> int:
        """The last version that did more than append our own rows."""
        return self.provenance.epoch if self._foreign_change is None else self._foreign_change

    @cached_property
    def position(self) -> Position:
        """What a step stores to remember that it has read the table up to here."""
        commit = self.provenance.commit
        if commit.number and not self.changed_by_others:
            return Position(commit, self.epoch)
        # No token covers these rows, so the files themselves identify them.
        files = sorted((file.path, file.size, file.deletion_vector or "") for file in self.files)
        return Position(commit, fingerprint(str(self.stored.metadata.id), self.epoch, files))

    def kept_rows_since(self, version: int) -> bool:
        """Return whether every later commit says that it changed no row, as a compaction does."""
        return all(_keeps_rows(self._commit_info(later)) for later in range(version + 1, self.version + 1))

    def only_grew_since(self, position: Position | None) -> bool:
        """Return whether every row that a step read at `position` is still there, unchanged."""
        if position is None or position.epoch != self.position.epoch:
            return False
        return position == self.position or bool(self.provenance.includes(position.commit))


def _size_on_disk(path: Path) -> int | None:
    return path.stat().st_size if path.is_file() else None


def _keeps_rows(commit: Mapping[str, Any]) -> bool:
    return commit.get("operation") in _OPERATIONS_THAT_KEEP_ROWS or KEEPS_ROWS_KEY in commit


def open_table(table: Table, version: int | None = None) -> Snapshot | None:
    """Return the table as it is now, or at `version`. Return None where there is no table."""
    with reading(table):
        try:
            return Snapshot(table, version)
        except NoLog:
            return None
        except TableNotFoundError:
            if not has_log(table):
                return None
        # Either the table was created just now, or its log is damaged. A damaged table must not count as absent.
        return Snapshot(table, version)


def intact_version(table: Table, version: int | None) -> Snapshot | None:
    """Return an earlier version, unless its log has expired or its files were vacuumed."""
    with suppress(LakehouseError):
        earlier = None if version is None else open_table(table, version)
        if earlier is not None and not earlier.lost_files:
            return earlier
    return None


def has_log(table: Table) -> bool:
    return any(name.endswith((".json", ".parquet")) for name in storage.file_names(f"{table.uri}/_delta_log"))
