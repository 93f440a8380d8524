"""The fabricfiles connection: files that the source puts in Bronze/Files."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import TypeVar

from easyfabric.errors import NoFilesFound, UnreadableFile
from easyfabric.lake.stores import storage
from easyfabric.metadata.model import TableObject
from easyfabric.sources.connections import mirror
from easyfabric.sources.connections.local_files import local_files
from easyfabric.sources.connections.protocol import FileRequest, RowRequest
from easyfabric.sources.connections.remote_folder import StoreFolder
from easyfabric.sources.connections.uploads import LOCAL_WATCH, require_finished
from easyfabric.sources.formats import read_file
from easyfabric.sources.model import SourceFile
from easyfabric.sources.selection import find_files, object_folder

T = TypeVar("T")


class FileConnector:
    def location(self, table: TableObject) -> str:
        return "/".join(filter(None, ("Bronze/Files", table.bronze_folder, table.source_table)))

    def files(self, request: FileRequest) -> list[SourceFile]:
        return _ours_or_upstream(_fetch, request)

    def delivered_at(self, request: FileRequest) -> datetime | None:
        return _ours_or_upstream(_newest_file, request)

    def read(self, request: RowRequest[T]) -> Iterator[tuple[SourceFile | None, T]]:
        table, skipped = request.table, 0
        for file in request.files:
            try:
                result = read_file(
                    request.con,
                    file,
                    table,
                    request.fields,
                    request.consume,
                    request.warn,
                    request.rows_in,
                    request.reject,
                    request.disclosure,
                    request.undeclared,
                    request.doubts,
                    hold=request.hold,
                )
            except UnreadableFile as error:
                skipped += 1
                if table.on_unreadable_file == "stop" or skipped == len(request.files):
                    raise
                outcome = "its events are missing" if table.load_traits.is_feed else "this load deletes nothing"
                request.warn(f"Skipped a file, so {outcome}. {error}")
            else:
                yield file, result


def _ours_or_upstream(look: Callable[[FileRequest], T], request: FileRequest) -> T:
    try:
        return look(request)
    except NoFilesFound as error:
        if request.upstream_files is None:
            raise
        with suppress(NoFilesFound):
            return look(replace(request, bronze_files=request.upstream_files))
        raise NoFilesFound(f"{error} The upstream lakehouse has none in {request.upstream_files} either.") from None


def _fetch(request: FileRequest) -> list[SourceFile]:
    if storage.is_remote(request.bronze_files):
        return mirror.download_files(request, _remote_folder(request))
    root = Path(request.bronze_files)
    files = local_files(request, root)
    require_finished(request, LOCAL_WATCH, files, lambda: find_files(request.table, root, lambda _: None))
    return files


def _newest_file(request: FileRequest) -> datetime:
    if storage.is_remote(request.bronze_files):
        return mirror.newest_file(request, _remote_folder(request))
    return max(file.modified for file in local_files(request, Path(request.bronze_files)))


def _remote_folder(request: FileRequest) -> StoreFolder:
    path = object_folder(request.table, request.scratch).relative_to(request.scratch).as_posix()
    return StoreFolder(request.bronze_files, path, f"{request.bronze_files}/{path}".removesuffix("/."))
