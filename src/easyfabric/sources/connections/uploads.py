"""Look twice at files that were modified a moment ago, because their writer may only have paused."""

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from easyfabric.errors import DeliveryRefused
from easyfabric.lake.stores.storage import StoredFile
from easyfabric.sources.connections.protocol import FileRequest
from easyfabric.sources.model import SourceFile, shown

Listing = Sequence[StoredFile | SourceFile]


class Watch(NamedTuple):
    # How long the files must have stayed as they are.
    seconds: float
    # How far the clock that dates them may be behind ours.
    clock_lag: float = 0

    def seconds_left(self, files: Listing) -> float:
        age = time.time() - max(file.modified for file in files).timestamp()
        return min(self.seconds, self.seconds + self.clock_lag - age)


LOCAL_WATCH = Watch(1)
# Object storage gives times in whole seconds.
STORE_WATCH = Watch(2)
# SFTP has no way to ask a server for its time.
SFTP_WATCH = Watch(5, clock_lag=15 * 60)


def require_finished(request: FileRequest, watch: Watch, files: Listing, list_again: Callable[[], Listing]) -> None:
    """Only a load waits. A feed does not: its file may grow all day, and the next load takes the rest."""
    if not files or not request.keep_copies or request.table.load_traits.is_feed:
        return
    if (seconds := watch.seconds_left(files)) <= 0:
        return
    time.sleep(seconds)
    before, after = ({file.name: (file.size, file.modified) for file in each} for each in (files, list_again()))
    # Where a delivery is one file, a new file is no part of it.
    traits = request.table.file_mode_traits
    for name in before if traits.delivers_each_file or traits.reads_last_only else before | after:
        if before.get(name) != after.get(name):
            raise DeliveryRefused(
                f"{shown(name)} changed a moment ago, so the files of {request.table.name} are probably still being "
                "written. Run again when the delivery is complete."
            )
