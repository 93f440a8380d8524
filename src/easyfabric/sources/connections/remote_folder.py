"""A folder on another machine, from which `mirror` takes an object's files."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from easyfabric.errors import DeliveryRefused
from easyfabric.lake.stores import storage
from easyfabric.sources.connections.uploads import STORE_WATCH, Watch


class SourceRefused(DeliveryRefused):
    """The source's server answered, and did not allow the request."""


class RemoteFolder(Protocol):
    # The folder's path from the top of its store or server.
    path: str
    # This names the folder in messages, and in the records of its copies.
    origin: str
    # The subfolders that `files` passed over, each with a final slash.
    unlisted: Sequence[str]
    watch: Watch

    def files(self, only_in: str | None = None) -> dict[str, storage.StoredFile]:
        """Return the files below the folder by their names, or only those directly in one subfolder."""

    def has_files(self, path: str) -> bool:
        """Return whether another folder, named from the top, is known to have files."""

    def download(self, file: storage.StoredFile, target: Path) -> None:
        """Copy the whole file as it was listed, with its modified time, or refuse the delivery."""


@dataclass
class StoreFolder:
    """A folder in object storage."""

    # The URL of the top of the store, and the folder's path from there.
    root: str
    path: str
    origin: str
    # For a source outside the lakehouse. Of its store, only `list` and `read` are called.
    request: storage.Requester | None = None
    unlisted: Sequence[str] = ()
    watch: Watch = STORE_WATCH

    def files(self, only_in: str | None = None) -> dict[str, storage.StoredFile]:
        uri = f"{self.root}/{self.path}".removesuffix("/.").removesuffix("/")
        prefix = f"{only_in}/" if only_in else ""
        found = storage.remote_files(
            f"{uri}/{prefix}".removesuffix("/"), recursive=only_in is None, request=self.request
        )
        return {prefix + file.name: replace(file, name=prefix + file.name) for file in found}

    def has_files(self, path: str) -> bool:
        # The credentials may reach no further than the connection's own folder.
        with suppress(SourceRefused):
            return bool(storage.remote_files(f"{self.root}/{path}", recursive=False, request=self.request))
        return False

    def download(self, file: storage.StoredFile, target: Path) -> None:
        file.download(target)
        if self.request and file.md5:
            with target.open("rb") as copy:
                if file.md5 != hashlib.file_digest(copy, lambda: hashlib.md5(usedforsecurity=False)).digest():
                    raise DeliveryRefused(
                        f"The download of {file.name!r} from {self.origin} does not have the file's checksum. "
                        "Run again; if it happens again, have the file uploaded again."
                    )
