"""The files that are read, and the errors that reading can raise."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from easyfabric.errors import DeliveryRefused, UnreadableFile
from easyfabric.metadata.confidential import HIDDEN, HIDE_ALL, SHOW_ALL, Disclosure

Warn = Callable[[str], None]

# The field with this name is not a column: it holds the path of the file that a row comes from.
FILE_NAME = "input_file_name()"


@dataclass(frozen=True)
class BadRow:
    """A malformed row that MaxBadRows lets a load pass over."""

    file: str
    line: int
    text: str


@dataclass(frozen=True)
class Doubt:
    """Something that reads without an error, but probably gives a wrong table. It refuses the delivery."""

    message: str
    # The fields of `FileFormat` that confirm the file as it is read.
    confirmed_by: Mapping[str, Any]
    # A SELECT of the one row that is in doubt, if a filter may drop it.
    row: str = ""


@dataclass(frozen=True)
class SourceFile:
    """A delivered file. `name` is relative to the object's folder, with forward slashes; `modified` is in UTC."""

    name: str
    path: Path
    size: int
    modified: datetime
    _seen: dict[str, str] = field(default_factory=dict, init=False, repr=False, compare=False)

    @classmethod
    def at(cls, path: Path, name: str | None = None) -> "SourceFile":
        status = path.stat()
        file = cls(name or path.name, path, status.st_size, datetime.fromtimestamp(status.st_mtime, UTC))
        file._seen["version"] = f"{status.st_ino} {status.st_size} {status.st_mtime_ns}"
        return file

    def digest(self) -> str:
        """Return the SHA-256 of the file's content."""
        if "digest" not in self._seen:
            self.check_unchanged()
            try:
                with self.path.open("rb") as stream:
                    digest = hashlib.file_digest(stream, "sha256").hexdigest()
            except OSError as error:
                raise inaccessible(error).about(self.name) from None
            self.check_unchanged()
            self._seen["digest"] = digest
        return self._seen["digest"]

    @property
    def known_digest(self) -> str | None:
        return self._seen.get("digest")

    def recall_digest(self, digest: str) -> None:
        self._seen["digest"] = digest

    def check_unchanged(self) -> None:
        """Refuse a file that has changed since it was found, so that its digest and its rows belong together."""
        try:
            version = SourceFile.at(self.path)._seen["version"]
        except OSError:
            version = None
        if version is None or self._seen.setdefault("version", version) != version:
            raise DeliveryRefused(
                f"{self.name} was changed, replaced or removed while it was being loaded. "
                "Run again when the delivery is complete."
            )


class ReadError(Exception):
    """A source cannot be read. The message gives the cause and the remedy; `about` adds the source's name.

    A parser does not know what may be shown. So its message has HIDDEN wherever it would quote the source, and `quotes`
    has what belongs in each place: a text, a list of texts, or a library's error.
    """

    def __init__(
        self, message: str, line: int | None = None, quotes: Sequence[str | list[str] | BaseException] = ()
    ) -> None:
        super().__init__(message)
        self.line = line
        self.quotes = quotes

    def message(self, disclosure: Disclosure) -> str:
        def fill(quote: str | list[str] | BaseException) -> str:
            if isinstance(quote, BaseException):
                return disclosure.error(quote, " ".join(str(quote).split())[:500])
            return disclosure.source_text(quote) if isinstance(quote, str) else disclosure.source_texts(quote, 30)

        start, *rest = str(self).split(HIDDEN, len(self.quotes))
        return start + "".join(fill(quote) + text for quote, text in zip(self.quotes, rest, strict=True))

    def with_advice(self, advice: str) -> "ReadError":
        return ReadError(f"{self} {advice}", self.line, self.quotes)

    def about(self, name: str, disclosure: Disclosure = HIDE_ALL) -> UnreadableFile:
        place = name if self.line is None else f"{name}, line {self.line}"
        return UnreadableFile(f"{place}: {self.message(disclosure)}")


class MalformedRow(ReadError):
    """One row cannot be read, but the rows after it can."""


def inaccessible(error: OSError) -> ReadError:
    return ReadError(
        f"it cannot be read ({error.strerror}). Check its permissions, and close programs that have it open."
    )


# For the names of columns and files, and for settings. What a source holds is quoted through its object's Disclosure.
shown, listed = SHOW_ALL.source_text, SHOW_ALL.source_texts
