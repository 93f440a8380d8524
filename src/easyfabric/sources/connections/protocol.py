"""What every type of connection provides to a load."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Generic, Protocol, TypeVar

from easyfabric.metadata.confidential import Disclosure
from easyfabric.metadata.model import Config, TableObject
from easyfabric.metadata.source_field import Field
from easyfabric.sources.model import BadRow, Doubt, SourceFile, Warn
from easyfabric.sources.row_sink import Row

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class FileRequest:
    """The object whose files are wanted, and where they may be put."""

    table: TableObject
    config: Config
    # The path or URI of Bronze/Files.
    bronze_files: str
    # A local folder that lasts as long as the load.
    scratch: Path
    # Whether files from outside the lakehouse are also stored in Bronze/Files. A preview stores nothing.
    keep_copies: bool
    warn: Warn
    # The upstream lakehouse's Bronze/Files, which is read if ours has no file of the object.
    upstream_files: str | None = None
    # A remote file that is still being written is not fetched, as it would change during its download.
    is_unfinished: Callable[[str], bool] = lambda _: False
    # The one sub-folder that can hold the wanted files, so that a large remote folder is not listed whole.
    only_in: str | None = None


@dataclass(frozen=True)
class ParentRow:
    # By the names that SourceTable has between braces.
    values: Mapping[str, str]
    # The same, as far as a message may show them.
    shown: str


class Stored(Protocol):
    """What the lakehouse has of the object and its Parent. A connector asks only for what it needs."""

    @property
    def key(self) -> Sequence[str]:
        """The labels of the fields from which the primary key is made."""

    @property
    def parent_rows(self) -> Sequence[ParentRow]: ...

    def absent_keys(self, source_sql: str) -> int | None:
        """Count the live keys that these rows of the source lack, or return None if there is no history."""


@dataclass(frozen=True, kw_only=True)
class RowRequest(Generic[T]):
    """The object whose rows are wanted, and the function that takes them. `read_file` explains the callbacks."""

    con: "DuckDBPyConnection"
    table: TableObject
    config: Config
    fields: Sequence[Field]
    files: Sequence[SourceFile]
    consume: Callable[[str], T]
    rows_in: Callable[[T], int]
    hold: Callable[[Sequence[Row]], T] | None = None
    reject: Callable[[BadRow], None] | None = None
    undeclared: set[str] | None = None
    doubts: list[Doubt] | None = None
    warn: Warn
    disclosure: Disclosure
    stored: Stored | None = None
    # Only the source's columns are wanted, so the read may end once it has seen them.
    is_sample: bool = False


class ConnectorWithoutFiles:
    """What a database and an API have in common: they are asked for rows, and deliver no files."""

    def location(self, table: TableObject) -> str:
        return table.source_table

    def files(self, request: FileRequest) -> list[SourceFile]:
        return []

    def delivered_at(self, request: FileRequest) -> datetime | None:
        return None


class Connector(Protocol):
    """The behaviour of one ConnectionType."""

    def location(self, table: TableObject) -> str:
        """Say where the object's rows are delivered, for documentation."""

    def files(self, request: FileRequest) -> list[SourceFile]:
        """Return the files to load, on this machine and in load order. A source without files gives none."""

    def delivered_at(self, request: FileRequest) -> datetime | None:
        """Return when the newest file was delivered, without fetching any. A source without files gives None."""

    def read(self, request: RowRequest[T]) -> Iterator[tuple[SourceFile | None, T]]:
        """Pass the rows to `request.consume`, part by part, and yield each result with its file, if it has one.

        A part is read only after the one before it was yielded. A file that is not yielded was skipped.
        """
