"""A table's log, as a build remembers it. Opening a table again looks only at the log's end, and reads what is new.

delta-rs reads a remote log from a local copy, so that each of its files is downloaded once.
"""

import copy
import json
import os
import shutil
import tempfile
import threading
import weakref
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa
from deltalake import DeltaTable

from easyfabric.errors import TableNotFound
from easyfabric.lake.log.replay import LOG, log_segment, read_actions, version_of
from easyfabric.lake.scratch import scratch_folder
from easyfabric.lake.stores import storage
from easyfabric.lake.stores.paths import unsupported_text
from easyfabric.lake.table import Table

# A file's name and something that changes when it is replaced, as it is when a table is restored from a copy.
LogFile = tuple[str, object]
Content = Mapping[str, bytes]

# For a remote log that was read before, only the hundred versions around the known one are listed.
_VERSIONS_PER_LISTING = 100


class NoLog(TableNotFound):
    """The folder holds no table."""


@dataclass(frozen=True)
class Segment:
    """The files of the log that make up one version: a checkpoint, and the commits since."""

    version: int
    files: tuple[LogFile, ...]
    commits_since_checkpoint: int


class TableVersion:
    """What delta-rs read from a segment. Without a segment it read the table itself, whose log is unusual."""

    def __init__(
        self,
        table: Table,
        version: int | None,
        segment: Segment | None = None,
        content: Content | None = None,
        transactions: Mapping[str, int] | None = None,
        opened: DeltaTable | None = None,
    ) -> None:
        self.segment = segment
        self.content = content or {}
        self._lock = threading.Lock()
        if segment is not None and table.is_remote:
            folder = local_copy(table, self.content)
            weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
            delta = DeltaTable(folder, version)
        else:
            delta = opened or DeltaTable(table.delta_uri, version, storage_options=table.storage_options)
        self._delta: DeltaTable | None = delta
        self.version: int = delta.version()
        self.schema, self.metadata, self.protocol = delta.schema(), delta.metadata(), delta.protocol()
        # None where delta-rs has to be asked for each.
        self.transactions = transactions

    @cached_property
    def add_actions(self) -> pa.Table:
        assert self._delta is not None
        return add_actions(self._delta)

    def logged_bounds(self, table: Table, column: str) -> dict[str, tuple[int, int]]:
        """Return an integer column's bounds by the path of each file. delta-rs gives only those of 32 columns."""
        bounds = {}
        for name, _ in self.segment.files if self.segment else ():
            # Without its bounds a file is read, so a log that was cleaned meanwhile only costs time.
            with suppress(OSError, ValueError, KeyError):
                data = self.content.get(name) or Path(table.uri, LOG, name).read_bytes()
                for added in filter(None, (action.get("add") for action in read_actions(name, data, ["add"]))):
                    statistics = json.loads(added.get("stats") or "{}")
                    low, high = ((statistics.get(side) or {}).get(column) for side in ("minValues", "maxValues"))
                    if type(low) is int and type(high) is int:
                        bounds[added["path"]] = low, high
        return bounds

    def take_handle(self) -> DeltaTable | None:
        """Hand delta-rs's open table to a commit.

        The commit may move it to another version, so it is handed out once.
        """
        with self._lock:
            self.add_actions  # noqa: B018
            delta, self._delta = self._delta, None
        return delta

    def with_same_rows(self, segment: Segment, content: Content, transactions: Mapping[str, int]) -> "TableVersion":
        """Return the table after a checkpoint, or a commit of state values alone. A commit on it opens it anew."""
        self.add_actions  # noqa: B018
        later = copy.copy(self)
        later._delta, later.version = None, segment.version
        later.segment, later.content, later.transactions = segment, content, transactions
        return later


@dataclass(frozen=True)
class _LogFileState:
    """What one file of the log does to the application transactions, and whether that is all that it does."""

    transactions: Mapping[str, int]
    is_only_state: bool


class _Log:
    def __init__(self, table: Table) -> None:
        self._folder = f"{table.uri}/{LOG}"
        self._lock = threading.Lock()
        self._latest: TableVersion | None = None
        self._listed: dict[str, storage.StoredFile] = {}
        self._downloaded: dict[LogFile, bytes] = {}
        self._parsed: dict[LogFile, _LogFileState] = {}
        # The table on which our last commit was made, and the files that it was read from.
        self._used: tuple[DeltaTable, Segment] | None = None

    def open(self, table: Table, version: int | None) -> TableVersion:
        with self._lock:
            segment = self._followed_on_disk(table) if version is None else None
            if segment is None:
                names = self._list(table, whole=version is not None)
                if not any(name.endswith((".json", ".parquet")) for name in names):
                    raise NoLog(f"{table.uri} has no {LOG}.")
                segment = self._segment(table, names, version)
            if segment is not None and self._latest is not None and segment == self._latest.segment:
                return self._latest
            opened = self._read(table, version, segment)
            if version is None:
                if self._latest is not None and self._latest.metadata.id != opened.metadata.id:
                    table.memory.copies.forget(table.uri)
                self._latest = opened
                in_use = segment.files if segment else ()
                self._downloaded = {file: self._downloaded[file] for file in in_use if file in self._downloaded}
                self._parsed = {file: self._parsed[file] for file in in_use if file in self._parsed}
            return opened

    def unread_segment(self, table: Table) -> Segment | None:
        """List the latest version's files without reading them. Return None if the log has been read already."""
        with self._lock:
            return None if self._latest else self._segment(table, self._list(table, whole=False), None)

    def is_latest(self, table: Table, opened: TableVersion) -> bool:
        with self._lock:
            now = self._segment(table, self._list(table, whole=False), None)
        return now is not None and opened.segment is not None and now.files[-1] == opened.segment.files[-1]

    def remember(self, name: str, etag: str | None, content: bytes) -> None:
        with self._lock:
            self._downloaded[name, etag] = content

    def keep_handle(self, delta: DeltaTable, segment: Segment) -> None:
        """Keep a table on a disk after a commit, as moving it to the next version costs half as much as opening it."""
        with self._lock:
            self._used = delta, segment

    def _updated_handle(self, segment: Segment) -> DeltaTable | None:
        used, self._used = self._used, None
        if used is None or used[1].files != segment.files[: len(used[1].files)]:
            return None
        used[0].update_incremental()
        return used[0] if used[0].version() == segment.version else None

    def _read(self, table: Table, version: int | None, segment: Segment | None) -> TableVersion:
        if segment is not None:
            # A file may have been cleaned away since the listing. delta-rs says best what is wrong with a damaged one.
            with suppress(FileNotFoundError, storage.FileMissing, ValueError, KeyError, pa.ArrowException):
                return self._read_segment(table, segment)
        return TableVersion(table, version)

    def _read_segment(self, table: Table, segment: Segment) -> TableVersion:
        content = self._download(segment) if table.is_remote else {}
        # delta-rs would replay the log for each application transaction.
        transactions: dict[str, int] = {}
        for file in segment.files:
            if file not in self._parsed:
                data = content[file[0]] if table.is_remote else Path(self._folder, file[0]).read_bytes()
                self._parsed[file] = _state_in(file[0], data)
            transactions.update(self._parsed[file].transactions)
        if (known := self._latest) and known.segment:
            is_next = known.segment.files == segment.files[:-1]
            is_same = known.segment.files[-1] == segment.files[-1]
            if is_same or (is_next and self._parsed[segment.files[-1]].is_only_state):
                return known.with_same_rows(segment, content, transactions)
        return TableVersion(table, segment.version, segment, content, transactions, self._updated_handle(segment))

    def _followed_on_disk(self, table: Table) -> Segment | None:
        """Return the latest segment without listing the log, unless the files that we know are gone or replaced."""
        known = self._latest.segment if self._latest and not table.is_remote else None
        if known is None:
            return None
        names, version = [name for name, _ in known.files], known.version
        while True:
            if self._exists(checkpoint := f"{version:020}.checkpoint.parquet"):
                names = [checkpoint, f"{version:020}.json"]
            if not self._exists(f"{version + 1:020}.json"):
                break
            version += 1
            names.append(f"{version:020}.json")
        with suppress(OSError):
            if self._identity(table, known.files[-1][0]) == known.files[-1][1]:
                return self._segment(table, names, None)
        return None

    def _exists(self, name: str) -> bool:
        return os.path.exists(f"{self._folder}/{name}")  # noqa: PTH110

    def _list(self, table: Table, *, whole: bool) -> list[str]:
        if not table.is_remote:
            with suppress(FileNotFoundError, NotADirectoryError):
                return os.listdir(self._folder)  # noqa: PTH208
            return []
        if whole or not self._list_nearby():
            self._listed = {file.name: file for file in storage.remote_files(self._folder)}
        return list(self._listed)

    def _list_nearby(self) -> bool:
        """Bring the listing up to date from the versions around the last known one. Return whether that sufficed."""
        known = self._latest.segment if self._latest else None
        if known is None:
            return False
        name, etag = known.files[-1]
        start = f"{known.version // _VERSIONS_PER_LISTING:018}"
        nearby = {file.name: file for file in storage.remote_files(self._folder, start)}
        if name not in nearby or nearby[name].etag != etag or f"{start}99.json" in nearby:
            return False
        self._listed = {name: file for name, file in self._listed.items() if not name.startswith(start)} | nearby
        return True

    def _segment(self, table: Table, names: list[str], version: int | None) -> Segment | None:
        # These hold parts of a log that only delta-rs reads.
        if any(name.startswith(("_sidecars", "_staged_commits")) for name in names):
            return None
        with suppress(ValueError, FileNotFoundError):
            checkpoint, commits = log_segment(names, version)
            last = version_of([*checkpoint, *commits][-1]) if checkpoint or commits else None
            # The last commit identifies the version, even where a checkpoint covers it.
            head = commits or [f"{last or 0:020}.json"]
            if last is not None and version in (None, last) and head[-1] in names:
                files = tuple((name, self._identity(table, name)) for name in (*checkpoint, *head))
                return Segment(last, files, len(commits))
        return None

    def _identity(self, table: Table, name: str) -> object:
        if table.is_remote:
            return self._listed[name].etag
        status = os.stat(f"{self._folder}/{name}")  # noqa: PTH116
        return status.st_size, status.st_mtime_ns, status.st_ino

    def _download(self, segment: Segment) -> Content:
        missing = [file for file in segment.files if file not in self._downloaded]
        fetched = storage.concurrently(storage.StoredFile.read, (self._listed[name] for name, _ in missing))
        self._downloaded.update(zip(missing, fetched, strict=True))
        return {file[0]: self._downloaded[file] for file in segment.files}


def log_of(table: Table) -> _Log:
    log: _Log = table.memory.logs.get(table.uri) or table.memory.logs.setdefault(table.uri, _Log(table))
    return log


def local_copy(table: Table, content: Content) -> Path:
    """Return a new local table that has these log files and no data files. The caller removes it."""
    # The project's path may hold characters that delta-rs cannot use.
    parent = scratch_folder(table.memory.project)
    folder = Path(tempfile.mkdtemp(dir=None if unsupported_text(str(parent)) else parent))
    (folder / LOG).mkdir()
    for name, data in content.items():
        (folder / LOG / name).parent.mkdir(exist_ok=True)
        (folder / LOG / name).write_bytes(data)
    return folder


def add_actions(delta: DeltaTable) -> pa.Table:
    # pa.table() would import pandas where that is installed, which takes a second.
    return pa.RecordBatchReader.from_stream(delta.get_add_actions(flatten=False)).read_all()


def _state_in(name: str, data: bytes) -> _LogFileState:
    if name.endswith(".json"):
        found = actions_in(data, "txn")
        is_only_state = bool(found) and len(found) + len(actions_in(data, "commitInfo")) == len(data.splitlines())
        return _LogFileState({each["appId"]: each["version"] for each in found}, is_only_state)
    import pyarrow.parquet as pq

    columns = pq.ParquetFile(pa.BufferReader(data)).read(["txn"], use_threads=False).columns
    if not columns:
        return _LogFileState({}, False)
    parts = dict(zip(columns[0].type.names, columns[0].flatten(), strict=True))
    pairs = zip(parts["appId"].to_pylist(), parts["version"].to_pylist(), strict=True)
    return _LogFileState({name: value for name, value in pairs if name is not None}, False)


def actions_in(commit: bytes, kind: str) -> list[Mapping[str, Any]]:
    marker = f'"{kind}"'.encode()
    lines = b",".join(line for line in commit.splitlines() if marker in line)
    return [action[kind] for action in json.loads(b"[%b]" % lines) if action.get(kind)]


def commit_info(table: Table, version: int) -> Mapping[str, Any] | None:
    """Return what a commit says of itself, or None if it has expired."""
    name = f"{version:020}.json"
    with suppress(FileNotFoundError, storage.FileMissing), storage.reader(f"{table.uri}/{LOG}/{name}") as file:
        return next(iter(actions_in(file.read(), "commitInfo")), {})
    return None
