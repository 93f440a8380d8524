"""Finds the files that concern a few objects, without parsing those of all the others."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path

from easyfabric.metadata.findings import Findings
from easyfabric.metadata.model import TableObject
from easyfabric.metadata.names import table_name
from easyfabric.metadata.tree import Tree

Needs = Callable[[TableObject], Iterable[str]]

_WORD = re.compile(r"[^\W_]+")
_SOURCE_TABLE = re.compile(r"""^ +SourceTable: +["']?([^\n"'#]*)""", re.MULTILINE)


def related_files(tree: Tree, names: Collection[str], needs: Needs) -> set[Path] | None:
    """Return the files of the objects with these names or short names, and of all that they depend on.

    An object's name ends with words from its own file, so only files that hold those words are parsed.
    None means that one of these files has a mistake, or that a name was not found.
    """
    words = {path: _possible_words(tree.text(path)) for path in tree.object_files}
    separator = tree.config[1].section["DefaultSeparator"]
    prefixes = {table_name((each.section["ConnectionPrefix"] or "") + separator) for each in tree.connections.values()}
    files: dict[str, list[tuple[Path, TableObject]]] = {}
    pending, seen, related = set(names), set(names), set()
    while pending:
        stems = [_words(stem) for name in pending for stem in {name, *map(name.removeprefix, prefixes)}]
        for path in [path for path, own in words.items() if own is None or any(map(own.issuperset, stems))]:
            del words[path]
            findings = Findings()
            node = tree.parse(path, findings)
            table = None if node is None else tree.read_object(path, node, findings)
            if findings.failed:
                return None
            if table:
                for name in {table.name, table.short_name}:
                    files.setdefault(name, []).append((path, table))
        if pending - files.keys():
            return None
        found = [each for name in pending for each in files[name]]
        related |= {path for path, _ in found}
        pending = {name for _, table in found for name in (*_named_by(table), *needs(table))} - seen
        seen |= pending
    return related


def written_source_tables(tree: Tree, files: Iterable[Path]) -> frozenset[str]:
    """Return each SourceTable of these files that can be seen without parsing them."""
    return frozenset(value.strip() for path in files for value in _SOURCE_TABLE.findall(tree.text(path) or ""))


def _named_by(table: TableObject) -> Iterator[str]:
    yield table.name
    yield from (column.references.table for column in table.columns if column.references)
    if table.parent:
        yield table_name(table.parent)


def _words(text: str) -> set[str]:
    return set(_WORD.findall(unicodedata.normalize("NFC", text.lower()).casefold()))


def _possible_words(text: str | None) -> set[str] | None:
    """Return None if a value may hold any word: between double quotes, a backslash can spell any letter."""
    return None if text is None or ("\\" in text and '"' in text) else _words(text)
