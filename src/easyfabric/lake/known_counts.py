"""Row counts kept between sweeps. A count is reused while the files of the log that gave it are the same."""

import os
from contextlib import suppress

from easyfabric.fingerprint import fingerprint
from easyfabric.lake.log.delta_log import Segment
from easyfabric.lake.log.replay import LOG
from easyfabric.lake.stores.json_cache import read_cache, write_cache
from easyfabric.lake.table import Table


class KnownCounts:
    def __init__(self, uri: str) -> None:
        self._uri = uri
        # Each table's name, with the digest of its log and its rows.
        self._stored = read_cache(uri)
        self._counted: dict[str, list[int]] = {}

    def has(self, table: Table) -> bool:
        return table.name in self._stored

    def recall(self, table: Table, segment: Segment | None) -> int | None:
        match self._stored.get(table.name):
            case [int(digest), int(rows)] if digest == _digest(table, segment):
                self._counted[table.name] = [digest, rows]
                return rows
        return None

    def remember(self, table: Table, segment: Segment | None, rows: int) -> None:
        if (digest := _digest(table, segment)) is not None:
            self._counted[table.name] = [digest, rows]

    def save(self, *, forget_others: bool) -> None:
        if (counts := self._counted if forget_others else self._stored | self._counted) != self._stored:
            write_cache(self._uri, counts)


def _digest(table: Table, segment: Segment | None) -> int | None:
    if segment is None:
        return None
    with suppress(OSError):
        # A writer can preserve a file's size and modified time, but the kernel sets the change time.
        paths = () if table.is_remote else (f"{table.uri}/{LOG}/{name}" for name, _ in segment.files)
        return fingerprint(table.uri, segment.files, [os.stat(path).st_ctime_ns for path in paths])  # noqa: PTH116
    return None
