"""The digests of delivered files on a disk, kept between builds so that old files need not be read again.

A digest is reused while the file's inode, size, modified time and change time are the same. A writer can preserve the
first three, but the kernel sets the change time. As in git's index, a file that changed just before it was read is not
remembered, because a second change within the same tick of the clock would not show.
"""

import os
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from easyfabric.fingerprint import fingerprint
from easyfabric.lake.stores import storage
from easyfabric.lake.stores.json_cache import read_cache, write_cache
from easyfabric.load.step import Step
from easyfabric.sources import SourceFile

# This also leaves time for a write that was under way to end.
SETTLED_NANOSECONDS = 2 * 10**9
# Longer than a tick of the clock with which Linux dates files.
_TICK_SECONDS = 0.011


class KnownDigests:
    def __init__(self, step: Step) -> None:
        self._uri = f"{step.lakehouse.files('Bronze')}/_easyfabric/digests/{step.table.name}"
        self._stored: dict[str, str] = {}
        self._trusted: dict[str, SourceFile] = {}

    def recall(self, files: Sequence[SourceFile]) -> None:
        """Give their digests to the files that have not changed. Call this before any of them is read."""
        if storage.is_remote(self._uri):
            return
        self._stored = read_cache(self._uri)
        unknown: dict[str, tuple[SourceFile, os.stat_result]] = {}
        for file in files:
            # A file that cannot be opened is reported when it is read.
            with suppress(OSError):
                status = _status(file.path)
                identity = status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
                if (key := str(fingerprint(file.name, *identity))) in self._stored:
                    file.recall_digest(self._stored[key])
                    self._trusted[key] = file
                else:
                    unknown[key] = file, status
        if unknown and (now := _probe(Path(self._uri).parent)):
            for key, (file, status) in unknown.items():
                if status.st_dev == now.st_dev and status.st_ctime_ns < now.st_ctime_ns - SETTLED_NANOSECONDS:
                    self._trusted[key] = file

    def close(self) -> None:
        """Save the digests that the load has worked out since."""
        digests = {key: file.known_digest for key, file in self._trusted.items() if file.known_digest}
        if digests != self._stored:
            write_cache(self._uri, digests)


def _status(path: Path) -> os.stat_result:
    """NFS may answer from its cache for a file that is not opened."""
    with path.open("rb", buffering=0) as stream:
        return os.fstat(stream.fileno())


def _probe(folder: Path) -> os.stat_result | None:
    """Return the status of a file that changed just now, or None if this file system would hide such a change.

    Windows gives the time of creation as the change time, and FAT and many mounts give the modified time.
    """
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".", dir=folder) as scratch:
            before = _overwritten(Path(scratch, "probe"))
            time.sleep(_TICK_SECONDS)
            after = _overwritten(Path(scratch, "probe"))
        if before.st_ino == after.st_ino != 0 and before.st_ctime_ns < after.st_ctime_ns != after.st_mtime_ns:
            return after
    return None


def _overwritten(path: Path) -> os.stat_result:
    """Write the file as a copy does that preserves the size and the modified time."""
    path.write_bytes(b"probe")
    os.utime(path, (10**9, 10**9))
    return _status(path)
