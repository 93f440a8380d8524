"""The sftp connection: a folder on an SFTP server, mirrored in the object's Bronze folder."""

import os
import re
import stat
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO

from easyfabric.errors import DeliveryRefused
from easyfabric.lake.stores.storage import StoredFile
from easyfabric.sources.connections import mirror
from easyfabric.sources.connections.credentials import expanded
from easyfabric.sources.connections.files import FileConnector
from easyfabric.sources.connections.protocol import FileRequest
from easyfabric.sources.connections.ssh import SshServer
from easyfabric.sources.connections.uploads import SFTP_WATCH
from easyfabric.sources.model import SourceFile, shown
from easyfabric.sources.selection import pattern_below, pattern_of

MAX_NAMES = 1_000_000
MAX_DEPTH = 40
# The most that paramiko asks for in one request.
_BLOCK_BYTES = 32 << 10
READ_AHEAD_BYTES = 512 * _BLOCK_BYTES


class SftpConnector(FileConnector):
    def files(self, request: FileRequest) -> list[SourceFile]:
        folder = SftpFolder(request)
        with folder.connected():
            return mirror.copy_files(request, folder)

    def delivered_at(self, request: FileRequest) -> datetime | None:
        folder = SftpFolder(request)
        with folder.connected():
            return mirror.newest_file(request, folder)


class SftpFolder:
    """Only the subfolders that SourceTable can match are listed, so another that is closed to us does no harm."""

    watch = SFTP_WATCH

    def __init__(self, request: FileRequest) -> None:
        connection = request.table.connection
        self._server = SshServer(connection, request.config)
        self._table = request.table
        self._client: Any = None
        self._count = 0
        # What is wrong with a name. It matters only if the object selects it.
        self._faults: dict[str, str] = {}
        self.path = expanded("Folder", connection.folder or ".", connection)
        self.origin = f"{self._server.url}/{PurePosixPath('~', self.path).as_posix().lstrip('/')}"
        self._unlisted: list[str] = []
        self.unlisted: Sequence[str] = self._unlisted

    @contextmanager
    def connected(self) -> Iterator[None]:
        """Use the open session, or open one: a file that is known may be downloaded long after the listing."""
        if self._client is not None:
            yield
            return
        try:
            with self._server.session() as self._client:
                yield
        finally:
            self._client = None

    def files(self, only_in: str | None = None) -> dict[str, StoredFile]:
        self._count = 0
        self._unlisted.clear()
        with self._listing(self.path):
            top = PurePosixPath(self._client.normalize(self.path))
        found = self._walk("", pattern_of(self._table), (top,))
        return {file.name: file for file in found if only_in in (None, file.name.rpartition("/")[0])}

    def has_files(self, path: str) -> bool:
        with self._listing(path), suppress(FileNotFoundError, PermissionError):
            return bool(self._client.listdir(path))
        return False

    def download(self, file: StoredFile, target: Path) -> None:
        if fault := self._faults.get(file.name):
            raise DeliveryRefused(
                f"{shown(file.name)} in {self.origin} {fault}. Replace it, or leave it out with SourceFilter."
            )
        changed = DeliveryRefused(
            f"{shown(file.name)} in {self.origin} changed while it was being copied. "
            "Run again when the delivery is complete."
        )
        # SFTP gives whole seconds. Only once the file's second has passed does a further write change its time.
        if 0 < (rest := file.modified.timestamp() + 1.05 - time.time()) < 2:
            time.sleep(rest)
        target.parent.mkdir(parents=True, exist_ok=True)
        refusing = self._server.refusing(
            f"did not give {shown(file.name)}", "Check its permissions and this machine's free space, and run again."
        )
        with self.connected(), refusing, target.open("wb") as copy:
            with self._client.open(file.uri, "rb") as remote:
                has_its_size = _copy(remote, copy, file.size)
            if not has_its_size or _stored(file.uri, file.name, self._client.stat(file.uri)) != file:
                raise changed
        os.utime(target, (file.modified.timestamp(),) * 2)

    def _walk(self, prefix: str, pattern: Sequence[str], way: tuple[PurePosixPath, ...]) -> Iterator[StoredFile]:
        """`way` has the real paths of the folders from the top to this one."""
        with self._listing(str(way[-1])):
            entries = self._client.listdir_attr(str(way[-1]))
        self._count += len(entries)
        if self._count > MAX_NAMES or len(way) > MAX_DEPTH:
            raise DeliveryRefused(
                f"{self.origin} has more than {MAX_NAMES:,} names, or more than {MAX_DEPTH} levels of folders. "
                "Choose a narrower Folder or SourceTable."
            )
        for entry in entries:
            if not entry.filename or {"/", "\0"} & {*entry.filename}:
                listed = shown(prefix + entry.filename)
                raise DeliveryRefused(f"{self.origin} lists {listed}, which is no name of a file. Tell its owner.")
            if re.search("[\udc80-\udcff]", entry.filename):
                # Read as Latin-1, the name most likely matches a SourceTable that means it, and so is not passed over.
                entry.filename = entry.filename.encode(errors="surrogateescape").decode("latin-1")
                path, attributes, fault = way[-1] / entry.filename, entry, "has a name that is not UTF-8"
            else:
                path, attributes, fault = self._followed(way[-1] / entry.filename, entry, way[0])
            name = prefix + entry.filename
            below = pattern_below(self._table, pattern, entry.filename)
            is_folder = stat.S_ISDIR(attributes.st_mode or 0)
            # A broken link may have led to a folder of the object's files.
            may_be_folder = is_folder or (stat.S_ISLNK(attributes.st_mode or 0) and "." not in entry.filename)
            if may_be_folder and below is None:
                self._unlisted.append(name + "/")
            elif may_be_folder and fault:
                raise DeliveryRefused(f"{shown(name)} in {self.origin} {fault}. Remove it, or narrow SourceTable.")
            elif is_folder and below is not None:
                yield from self._walk(name + "/", below, (*way, path)) if path not in way else ()
            elif fault or stat.S_IFMT(attributes.st_mode or 0) not in (0, stat.S_IFREG):
                self._faults[name] = fault or "is not a regular file"
                yield StoredFile(str(path), name, 0, datetime.fromtimestamp(entry.st_mtime or 0, UTC), None)
            else:
                yield _stored(str(path), name, attributes)

    def _followed(self, path: PurePosixPath, entry: Any, top: PurePosixPath) -> tuple[PurePosixPath, Any, str]:
        """Return the real path and its attributes, and what is wrong if the entry is a link that we do not follow."""
        if not stat.S_ISLNK(entry.st_mode or 0):
            return path, entry, ""
        with self._listing(str(path)):
            try:
                attributes, real = self._client.stat(str(path)), PurePosixPath(self._client.normalize(str(path)))
            except (FileNotFoundError, PermissionError):
                return path, entry, "is a broken link"
        return real, attributes, "" if real.is_relative_to(top) else "is a link that leads outside Folder"

    def _listing(self, path: str) -> AbstractContextManager[None]:
        return self._server.refusing(f"cannot list {shown(path)}", "Check Folder and its permissions, and run again.")


def _copy(remote: Any, target: BinaryIO, size: int) -> bool:
    """Copy a file, and return whether it has this size.

    paramiko's own `getfo` asks for the whole file ahead. If the server sends short blocks, or once catches up with the
    requests, it keeps all later answers in memory and never uses them.
    """
    for start in range(0, size + 1, _BLOCK_BYTES):
        if start % READ_AHEAD_BYTES == 0:
            remote._prefetch_data.clear()
            remote.prefetch(min(start + READ_AHEAD_BYTES, size))
        if target.write(remote.read(_BLOCK_BYTES)) != min(_BLOCK_BYTES, size - start):
            return False
    return True


def _stored(path: str, name: str, attributes: Any) -> StoredFile:
    """SFTP has no ETag, so the size and the time stand in for it. A server may leave out the time."""
    size, seconds = attributes.st_size or 0, attributes.st_mtime or 0
    return StoredFile(path, name, size, datetime.fromtimestamp(seconds, UTC), f"{size} {seconds}" if seconds else None)
