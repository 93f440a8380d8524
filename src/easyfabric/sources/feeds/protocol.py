"""What a FeedFormat provides to a load.

A format is a line in `metadata/traits/feed_formats.py`, and a module of that name here with the functions of `Feed`.
It only chooses files and reads them as events. The rest is `LoadMode: changes` with `FileMode: each`, which remembers
the loaded files and takes only the new events of one that has grown.

`read` passes `request.consume` one SELECT, with the events in file order and these VARCHAR columns:

- one for each of `request.fields`, named by its label. These are the source table's own columns. A delete needs only
  its key, and a truncate none. Under `has_unchanged_values`, the text UNCHANGED stands for the key's previous value,
  or for that of the key which was deleted at the same position, as when a key changes.
- EVENT, which is UPSERT, DELETE or TRUNCATE. A line that is no event, such as a tombstone, gives no row.
- POSITION, under `has_positions`. It may be NULL, unless `is_ordered_by_position`.

These names are in `metadata/feeds.py`. Bronze stores EVENT and POSITION, also in a delete's row, and Silver does not.
`load/history/feed_events.py` turns truncates into deletes and fills unchanged values before the delivery lands.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Literal, Protocol, TypeVar, cast

from easyfabric.metadata.model import TableObject
from easyfabric.metadata.source_field import Field
from easyfabric.sources.connections.protocol import RowRequest
from easyfabric.sources.formats import read_file
from easyfabric.sources.model import SourceFile, Warn

T = TypeVar("T")

# Returns the files that a path or glob names below the object's BronzeFolder, such as a model.json, on this machine.
# It gives none where nothing matches, and looks only once in a load.
FindFiles = Callable[[str], Sequence[SourceFile]]


@dataclass(frozen=True, kw_only=True)
class FeedFolder:
    table: TableObject
    # The files that SourceTable names, loaded or not, in the order of their names or of SourceOrder. A remote file is
    # downloaded when its `path` is used.
    files: Sequence[SourceFile]
    find: FindFiles
    # Whether history has a file of this name, also if it is gone or has changed since. A rollback takes that back.
    was_loaded: Callable[[str], bool]
    # How the file compares with what history has under its name.
    state: Callable[[SourceFile], Literal["new", "loaded", "replaced"]]
    # What the last `FeedFile` with a mark of this name had, or 0. A rollback takes that back too.
    mark: Callable[[str], int]
    # Whether history has any file.
    has_loaded_any: bool
    warn: Warn
    # Has `check` fail until someone accepts that the table may be wrong.
    report_loss: Warn


class Feed(Protocol):
    """The functions that the module of a feed format defines."""

    def choose(self, folder: FeedFolder) -> list[SourceFile]:
        """Return the files that hold events and are ready, in load order, or raise `DeliveryRefused`.

        Keep the loaded ones in the list, as the load passes over them itself.
        """

    def read(self, request: RowRequest[T], file: SourceFile, find: FindFiles) -> T:
        """Pass the file's events to `request.consume`, and return its result. Raise `UnreadableFile` for a bad file."""


class FeedWithUnfinishedFiles(Feed, Protocol):
    """A feed with the trait `has_unfinished_files`."""

    def unfinished(self, find: FindFiles) -> Callable[[str], bool]:
        """Return a test for the names of the files that are still being written, so that they are not fetched."""


def feed_of(table: TableObject) -> Feed:
    return cast(Feed, import_module(f"{__package__}.{table.feed_format}"))


def read_events(
    request: RowRequest[T], file: SourceFile, fields: Sequence[Field], as_events: Callable[[str], str]
) -> T:
    """Read `fields` with the reader of the file's type. `as_events` turns that reader's SELECT into the feed's.

    It must keep every row. To read with other settings, such as no header, pass a request with another `table`.
    """
    table = replace(request.table, format=request.table.format.for_file(file.name))
    return read_file(
        request.con,
        file,
        table,
        fields,
        lambda rows: request.consume(as_events(rows)),
        request.warn,
        request.rows_in,
        request.reject,
        request.disclosure,
        request.undeclared,
        request.doubts,
    )
