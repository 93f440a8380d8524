"""Remote files whose digest is known from an earlier build, so that those which are loaded need no download.

The record only says which content an ETag stands for. Whether that content is loaded is still for Bronze to say, so
the record cannot go stale, and may be deleted at any time.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path

from easyfabric.errors import DeliveryRefused
from easyfabric.fingerprint import fingerprint
from easyfabric.lake.stores import storage
from easyfabric.lake.stores.json_cache import read_cache, write_cache
from easyfabric.sources.connections.protocol import FileRequest
from easyfabric.sources.model import SourceFile


class _KnownFile(SourceFile):
    """A file that is downloaded only if its rows are read after all, as they are after a rollback."""

    _download: Callable[[], SourceFile]
    _digest: str

    def __init__(self, listed: storage.StoredFile, digest: str, download: Callable[[], SourceFile]) -> None:
        vars(self).update(name=listed.name, size=listed.size, modified=listed.modified)
        vars(self).update(_digest=digest, _download=download)

    @cached_property
    def _local(self) -> SourceFile:
        file = self._download()
        if file.digest() != self._digest:
            raise DeliveryRefused(
                f"{self.name} has other content under the same ETag, or its record is damaged. "
                "Delete Bronze/Files/_easyfabric/digests, and run again."
            )
        return file

    @property
    def path(self) -> Path:
        return self._local.path

    def digest(self) -> str:
        return self._digest

    def check_unchanged(self) -> None:
        self._local.check_unchanged()

    # Those of the base class would download the file.
    __eq__, __hash__, __repr__ = object.__eq__, object.__hash__, object.__repr__


def download_unknown(
    request: FileRequest, listed: Sequence[storage.StoredFile], download: Callable[[storage.StoredFile], SourceFile]
) -> list[SourceFile]:
    """Return the files. Where each loads once into a remote lakehouse, only new or changed ones are downloaded."""
    is_ours = request.bronze_files != request.upstream_files
    if not (request.table.loads_each_file_once and storage.is_remote(request.bronze_files) and is_ours):
        return [download(file) for file in listed]
    uri = f"{request.bronze_files}/_easyfabric/digests/{request.table.name}"
    known = read_cache(uri)
    keys = [str(fingerprint(file.name, file.size, file.modified.isoformat(), file.etag)) for file in listed]
    files = [
        _KnownFile(file, known[key], partial(download, file)) if file.etag and key in known else download(file)
        for key, file in zip(keys, listed, strict=True)
    ]
    record = {key: file.digest() for key, file in zip(keys, files, strict=True)}
    if record != known and request.keep_copies:
        write_cache(uri, record)
    return files
