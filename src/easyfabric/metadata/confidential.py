"""Which columns are confidential, and what a message may quote of the data that holds them."""

import os
import re
import sys
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import quote, unquote

from easyfabric.errors import EasyFabricError
from easyfabric.metadata.model import STAMP, Column, TableObject
from easyfabric.metadata.project import read_project, read_related

HIDDEN = "<hidden>"
_CONFIDENTIAL = ("sensitive", "restricted")
_SHOW_ON_CONSOLE = "EASYFABRIC_SHOW_HIDDEN"
_LONGEST_VALUE = 200


@dataclass(frozen=True)
class Disclosure:
    """The only way from data to a message. Whatever is not known to be harmless is hidden."""

    # The columns whose values may be shown, in lower case. None stands for all.
    columns: frozenset[str] | None = frozenset()
    # The names that the metadata declares, in lower case. They are no secret when they turn up in a file.
    words: frozenset[str] = frozenset()
    # Whether a source's text may be quoted before it is split into columns. Other programs' errors can hold such text.
    quotes_unparsed_text: bool = False
    # Whether the work reads a confidential column, be it of another table.
    is_confidential: bool = True

    def shows(self, *columns: str) -> bool:
        """Return whether a value of these columns may be shown. Without a column, it may be of any."""
        return self.columns is None or (bool(columns) and self.columns.issuperset(map(str.lower, columns)))

    def value(self, value: object, *columns: str) -> str:
        if value is None:
            return "NULL"
        if not self.shows(*columns):
            return HIDDEN
        text = str(value)
        return f"'{text}'" if len(text) <= _LONGEST_VALUE else f"'{text[:_LONGEST_VALUE]}...'"

    def row(self, names: Sequence[str], values: Sequence[object]) -> str:
        return ", ".join(f"{name} = {self.value(value, name)}" for name, value in zip(names, values, strict=False))

    def source_text(self, text: str, length: int = 80) -> str:
        """Quote a source's text whose column is unknown. Punctuation and declared names are never hidden."""
        if self.quotes_unparsed_text or text.strip().lower() in self.words or not any(map(str.isalnum, text)):
            return repr(text if len(text) <= length else text[:length] + "...")
        return HIDDEN

    def source_texts(self, texts: Sequence[str], count: int = 12) -> str:
        more = f" and {len(texts) - count} more" if len(texts) > count else ""
        return ", ".join(map(self.source_text, texts[:count])) + more

    def foreign_text(self, text: str, kind: str = "text") -> str:
        """Pass on text that another program wrote. It can quote a value in any form, so it is never filtered."""
        if self.quotes_unparsed_text and not self.is_confidential:
            return text
        if os.environ.get(_SHOW_ON_CONSOLE) == "1":
            print(text, file=sys.stderr)
        return f"<hidden {kind}, which may quote confidential data. Set {_SHOW_ON_CONSOLE}=1 to see it on the console>"

    def error(self, error: BaseException, text: str | None = None) -> str:
        """Pass on a library's error, or the part of it in `text`. A hidden one is still named by its class."""
        return self.foreign_text(str(error) if text is None else text, type(error).__name__)

    def message(self, error: EasyFabricError) -> str:
        """Return the message of one of our own errors, which may pass on a library's."""
        foreign = error.foreign_text
        return str(error).replace(foreign, self.foreign_text(foreign, "error")) if foreign else str(error)


SHOW_ALL = Disclosure(None, quotes_unparsed_text=True, is_confidential=False)
HIDE_ALL = Disclosure()


def _names(column: Column) -> set[str]:
    return {name.lower() for name in (column.name, column.typed_name, column.source_name, *column.source_aliases)}


def hidden_columns(table: TableObject) -> list[Column]:
    """Return the classified columns, active or not, and those that are read or computed from one."""
    declared = (*table.columns, *table.inactive_classified)
    hidden = [column for column in declared if column.classification in _CONFIDENTIAL]
    # The list grows while it is walked, which follows a chain of expressions to its end.
    for source in hidden:
        mention = re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, _names(source)))})(?!\w)", re.IGNORECASE)
        for column in table.columns:
            expressions = filter(None, (column.source_expression, column.silver_expression))
            is_derived = _names(column) & _names(source) or any(mention.search(sql.text) for sql in expressions)
            if is_derived and column not in hidden:
                hidden.append(column)
    return hidden


def hidden_names(table: TableObject) -> list[str]:
    """Return the stored names of the hidden columns."""
    return list(dict.fromkeys(name for column in hidden_columns(table) for name in (column.name, column.typed_name)))


def any_confidential(root: Path, names: Collection[str] | None = None) -> bool:
    """Return whether one of these objects, or of all, has a confidential column. One with a mistake may have."""
    project, mistakes = read_project(root) if names is None else read_related(root, names)
    return bool(mistakes) or any(hidden_columns(t) for t in project.objects if names is None or t.name in names)


def names_hidden_value(table: TableObject, file_name: str) -> bool:
    """Return whether a confidential column is read from the file's name, or from one of its `name=value` folders."""
    folders = {unquote(folder.partition("=")[0]).lower() for folder in file_name.split("/")[:-1] if "=" in folder}
    return _reads_hidden_from_name(table) or any(_names(column) & folders for column in hidden_columns(table))


def _reads_hidden_from_name(table: TableObject) -> bool:
    expressions = filter(None, (column.source_expression for column in hidden_columns(table)))
    return any("input_file_name" in sql.text.lower() for sql in expressions)


def without_hidden_paths(table: TableObject, message: str) -> str:
    """Return a message that may name any of the source's files, without the confidential values in their paths."""
    if _reads_hidden_from_name(table):
        return HIDE_ALL.foreign_text(message, "message about its files")
    names = {each for column in hidden_columns(table) for name in _names(column) for each in (name, quote(name))}
    folder = rf"(?i)(?<!\w)({'|'.join(map(re.escape, names))})=[^/\\]*"
    return re.sub(folder, rf"\1={HIDDEN}", message) if names else message


def disclosure_of(table: TableObject) -> Disclosure:
    declared = {name for column in table.columns for name in _names(column)}
    words = frozenset(declared | {name.lower() for name in (table.format.sheet, table.format.row_tag) if name})
    hidden = {name for column in hidden_columns(table) for name in _names(column)}
    return (
        Disclosure(frozenset({*declared - hidden, STAMP.lower()}), words) if hidden else replace(SHOW_ALL, words=words)
    )
