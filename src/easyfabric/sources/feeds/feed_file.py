"""A file of a feed, with what its format knows about it."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from easyfabric.sources.model import SourceFile

# A tool may have split a full load after a part of this size.
_LARGE_PART = 2**20


class FeedFile(SourceFile):
    """It stands for `stored`, which is downloaded only when it is read."""

    stored: SourceFile
    # Numbers that history keeps with this delivery. `FeedFolder.mark` gives them back.
    marks: Mapping[str, int]
    # Whatever was loaded under this name was another file, even if its bytes are the same.
    is_new: bool
    # These files are read instead of this one. They give the whole table, so a key that they lack is deleted.
    whole_table: Sequence[SourceFile]
    # More parts of the whole table may be on their way, so a key that these lack may still come.
    may_lack_parts: bool
    # Every file that was loaded before this one is gone, as after a truncate.
    follows_removal: bool
    # The feed's last file, which has the columns that were added since this one.
    newest: SourceFile

    def __init__(
        self,
        stored: SourceFile,
        name: str = "",
        *,
        marks: Mapping[str, int] | None = None,
        is_new: bool = False,
        whole_table: Sequence[SourceFile] = (),
        may_lack_parts: bool = False,
        follows_removal: bool = False,
        newest: SourceFile | None = None,
    ) -> None:
        vars(self).update(stored=stored, name=name or stored.name, size=stored.size, modified=stored.modified)
        vars(self).update(marks=marks or {}, whole_table=whole_table, newest=newest or stored)
        vars(self).update(is_new=is_new or bool(whole_table), may_lack_parts=may_lack_parts)
        vars(self).update(follows_removal=follows_removal)

    @property
    def path(self) -> Path:
        return self.stored.path

    def digest(self) -> str:
        return self.stored.digest()

    def check_unchanged(self) -> None:
        self.stored.check_unchanged()

    # Those of the base class would download the file.
    __eq__, __hash__, __repr__ = object.__eq__, object.__hash__, object.__repr__


def may_go_on(parts: Sequence[SourceFile], *, was_split: bool = False) -> bool:
    """Judge a full load that no change has followed yet. A part is followed by another only when it is full."""
    *before, last = parts
    if before:
        return 2 * last.size >= min(part.size for part in before)
    return was_split or last.size >= _LARGE_PART


def is_new(file: SourceFile) -> bool:
    return isinstance(file, FeedFile) and file.is_new


def whole_table_of(file: SourceFile) -> Sequence[SourceFile]:
    return file.whole_table if isinstance(file, FeedFile) else ()


def newest_beside(file: SourceFile) -> SourceFile:
    return file.newest if isinstance(file, FeedFile) else file
