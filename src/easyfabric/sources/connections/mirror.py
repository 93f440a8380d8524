"""Bring an object's files from a remote folder to this machine, whole, because readers seek and may read twice."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from easyfabric.errors import DeliveryRefused, LakehouseError
from easyfabric.lake.stores import storage
from easyfabric.sources.connections.known_files import download_unknown
from easyfabric.sources.connections.local_copies import LocalCopies, copy_path
from easyfabric.sources.connections.local_files import local_files, names_to_load
from easyfabric.sources.connections.protocol import FileRequest
from easyfabric.sources.connections.remote_folder import RemoteFolder
from easyfabric.sources.connections.uploads import require_finished
from easyfabric.sources.file_times import noting_passed_over
from easyfabric.sources.model import SourceFile, Warn
from easyfabric.sources.selection import delta_log_above, nothing_found, select_names


def newest_file(request: FileRequest, source: RemoteFolder) -> datetime:
    return max(file.modified for file in _files_to_load(request, source)[0])


def copy_files(request: FileRequest, source: RemoteFolder) -> list[SourceFile]:
    """Return the files to load from outside the lakehouse, and keep copies in Bronze/Files if that is asked for."""
    if storage.is_remote(request.bronze_files) or not request.keep_copies:
        return download_files(request, source, upload=request.keep_copies)
    table, root = request.table, Path(request.bronze_files)
    with _refusing(request, source):
        copies = LocalCopies(table, root, source)
        # The search for local files gives the warnings about their order.
        present, names = _finished_files(request, source, lambda _: None)
        copies.remove_all_but(present)
        if not names:
            raise nothing_found(table, source.origin, list(present))
        copies.update([present[name] for name in names])
    return local_files(request, root)


def download_files(request: FileRequest, source: RemoteFolder, *, upload: bool = False) -> list[SourceFile]:
    """Return the files to load, in the load's scratch folder. With `upload`, they also go to a remote Bronze/Files."""

    def download(file: storage.StoredFile) -> SourceFile:
        path = copy_path(request.table, request.scratch, source.origin, file.name)
        with _refusing(request, source):
            source.download(file, path)
        if upload:
            storage.upload(path, f"{request.bronze_files}/{path.relative_to(request.scratch).as_posix()}")
        return SourceFile.at(path, file.name)

    wanted, passed_over = _files_to_load(request, source)
    return noting_passed_over(download_unknown(request, wanted, download), passed_over)


def _files_to_load(request: FileRequest, source: RemoteFolder) -> tuple[list[storage.StoredFile], dict[str, datetime]]:
    """Also return the times of the object's other files."""
    with _refusing(request, source):
        present, selected = _finished_files(request, source, request.warn)
        names = names_to_load(request.table, selected)
    if not names:
        raise nothing_found(request.table, source.origin, list(present))
    return [present[name] for name in names], {name: present[name].modified for name in {*selected} - {*names}}


def _finished_files(
    request: FileRequest, source: RemoteFolder, warn: Warn
) -> tuple[dict[str, storage.StoredFile], list[str]]:
    """Return the folder's files, and the names of the object's."""

    def list_again() -> list[storage.StoredFile]:
        later = source.files(request.only_in)
        return [later[name] for name in _selected(request, source, list(later), lambda _: None)]

    present = source.files(request.only_in)
    names = _selected(request, source, list(present), warn)
    require_finished(request, source.watch, [present[name] for name in names], list_again)
    return present, names


def _selected(request: FileRequest, source: RemoteFolder, names: Sequence[str], warn: Warn) -> list[str]:
    table = request.table
    selected = select_names(
        table, [*names, *source.unlisted, *delta_log_above(table, source.path, source.has_files)], warn
    )
    return [name for name in selected if not request.is_unfinished(name)]


@contextmanager
def _refusing(request: FileRequest, source: RemoteFolder) -> Iterator[None]:
    try:
        yield
    except LakehouseError as error:
        raise DeliveryRefused(f"The files of {request.table.name} could not be fetched whole. {error}") from None
    except OSError as error:
        raise DeliveryRefused(
            f"The files of {request.table.name} cannot be copied from {source.origin}: {error}. "
            "Check the folder's permissions and free space, and run again."
        ) from None
