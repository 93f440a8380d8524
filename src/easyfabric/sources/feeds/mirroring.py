"""A table's folder in the landing zone of Fabric's open mirroring."""

import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any, TypeVar

from easyfabric.errors import DeliveryRefused
from easyfabric.metadata.feeds import DELETE, EVENT, UPSERT
from easyfabric.metadata.model import FileFormat, TableObject
from easyfabric.metadata.source_field import Field
from easyfabric.sources.binding import Binder, folded
from easyfabric.sources.connections.protocol import RowRequest
from easyfabric.sources.feeds.feed_file import FeedFile, may_go_on, newest_beside
from easyfabric.sources.feeds.marked_rows import event_of, read_description, read_marked, refusal
from easyfabric.sources.feeds.protocol import FeedFolder, FindFiles
from easyfabric.sources.formats import file_columns
from easyfabric.sources.model import SourceFile, listed
from easyfabric.sources.selection import without_subfolders
from easyfabric.sqltext import literal, quote

T = TypeVar("T")

METADATA, MARKER = "_metadata.json", "__rowMarker__"
NUMBERED = re.compile(r"(?:^|/)(\d{20})\.[^/]+$")
_LAST_NUMBER, _TIMES_MADE_ANEW = "last number", "times made anew"


@dataclass(frozen=True)
class Metadata:
    """What a table's _metadata.json says."""

    key: Sequence[str]
    is_ordered_by_time: bool
    # Each column's type, by its name. Only text files have them.
    types: Mapping[str, str]
    text_properties: Mapping[str, Any]

    @classmethod
    def of(cls, file: SourceFile | None) -> "Metadata":
        found = read_description(file) if file else {}
        try:
            columns = (found.get("schemadefinition") or {}).get("columns") or ()
            key = found.get("keycolumns") or ()
            return cls(
                key=[name.strip() for name in ([key] if isinstance(key, str) else key)],
                is_ordered_by_time=str(found.get("filedetectionstrategy")).lower() == "lastupdatetimefiledetection",
                types={column["name"].strip(): str(column.get("datatype")) for column in columns},
                text_properties=dict(found.get("fileformattypeproperties") or {}),
            )
        except (AttributeError, KeyError, TypeError, ValueError):
            raise DeliveryRefused(
                f"{file and file.name} does not have the keyColumns, SchemaDefinition and FileFormatTypeProperties "
                "that open mirroring takes. Correct it, and run again."
            ) from None

    def format_of(self, declared: FileFormat, file: SourceFile) -> FileFormat:
        """The object's own settings come first."""
        format = declared.for_file(file.name)
        if format.traits.is_typed_data_file:
            return format
        stated = {name: str(value) for name, value in self.text_properties.items() if value is not None}
        return replace(
            format,
            delimiter=format.delimiter or stated.get("columnseparator") or ",",
            quote=format.quote or stated.get("quotecharacter", '"')[:1] or "none",
            escape=format.escape or stated.get("escapecharacter", "\\")[:1] or None,
            encoding=format.encoding or stated.get("encoding"),
        )


def _metadata_beside(file: SourceFile, table: TableObject, find: FindFiles) -> Metadata:
    folder = posixpath.dirname(without_subfolders(table, file.name))
    return Metadata.of(next(iter(find(posixpath.join(folder, METADATA))), None))


def choose(folder: FeedFolder) -> list[SourceFile]:
    table = folder.table
    # A file keeps the name under which it was published. One that starts with an underscore is still being written.
    by_name = {without_subfolders(table, file.name): file for file in folder.files}
    by_name |= {file.name: file for file in folder.files if file.name in by_name}
    names = [name for name in by_name if not re.search(r"(^|/)(_[^/]*$|_scratchPad/)", name)]
    if not names:
        return []
    if len(folders := sorted(set(map(posixpath.dirname, names)))) > 1:
        raise DeliveryRefused(
            f"{table.name} has files in the folders {listed(folders)}, and open mirroring has one folder for a table. "
            f"Let SourceTable in {table.place.file} name that folder's own files."
        )
    metadata = _metadata_beside(by_name[names[0]], table, folder.find)
    _require_same_key(table, metadata)
    names.sort(key=lambda name: (by_name[name].modified, name) if metadata.is_ordered_by_time else (name,))
    files = [FeedFile(by_name[name], name, newest=by_name[names[-1]]) for name in names]
    return _by_time(folder, metadata, files) if metadata.is_ordered_by_time else _by_number(folder, metadata, files)


def _require_same_key(table: TableObject, metadata: Metadata) -> None:
    declared = [Field.of(column) for column in table.columns if column.is_key]
    if metadata.key and not Binder(declared).count_in(metadata.key) == len(declared) == len(metadata.key):
        raise DeliveryRefused(
            f"{METADATA} has the keyColumns {listed(metadata.key)}, and the key of {table.name} is "
            f"{listed([field.name for field in declared])}. Updates and deletes would reach other rows. Move "
            f"IsPrimaryKey to those columns in {table.place.file}."
        )


def _by_time(folder: FeedFolder, metadata: Metadata, files: Sequence[FeedFile]) -> list[SourceFile]:
    """A folder that was made anew uses names again, so each of its files is marked with how often that had happened."""

    def marks(loaded: Sequence[FeedFile], times: int) -> dict[str, int]:
        return {f"{_TIMES_MADE_ANEW} at {file.name}": times for file in loaded}

    times = folder.mark(_TIMES_MADE_ANEW)
    is_new = [folder.mark(*marks([file], times)) != times for file in files]
    states = ["new" if new else folder.state(file) for file, new in zip(files, is_new, strict=True)]
    if "replaced" not in states:
        return [_as_new(file, marks([file], times)) if new else file for file, new in zip(files, is_new, strict=True)]
    if "loaded" in states:
        raise _overwritten(files[states.index("replaced")])
    count, times = _initial_files(folder, metadata, files), times + 1
    initial = _initial_load(folder, metadata, files, count, marks(files[:count], times) | {_TIMES_MADE_ANEW: times})
    return [initial, *(_as_new(file, marks([file], times)) for file in files[count:])]


def _by_number(folder: FeedFolder, metadata: Metadata, files: Sequence[FeedFile]) -> list[SourceFile]:
    for file in files:
        if not NUMBERED.search(file.name):
            raise DeliveryRefused(
                f"{file.name} is not named by a number of 20 digits, so its place in the feed is unknown. Take it "
                f'away, or set "fileDetectionStrategy": "LastUpdateTimeFileDetection" in {METADATA}.'
            )
    numbers = list(map(_number, files))
    if len(set(numbers)) < len(numbers):
        twice = [file.name for file in files if numbers.count(_number(file)) > 1]
        raise DeliveryRefused(f"{listed(twice)} repeat a number. Take away those that are not part of the feed.")
    # Loads without a FeedFormat left no mark.
    known = (n for n in (*reversed(numbers), numbers[0] - 1) if folder.was_loaded(_named(files[0], n)))
    last = folder.mark(_LAST_NUMBER) or next(known, 0)
    old = [file for file in files if _number(file) <= last]
    replaced = [file for file in old if folder.state(file) == "replaced"]
    chosen: list[SourceFile] = list(old)
    if replaced and numbers[0] <= 1:
        # The folder was made anew. Files after the first that have not changed may belong to it too.
        count = _initial_files(folder, metadata, files) if replaced[0] is files[0] else len(old)
        _require_no_gap(files, 0)
        last = numbers[count - 1]
        chosen = [_initial_load(folder, metadata, files, count, {_LAST_NUMBER: last})]
    elif replaced and _number(replaced[0]) < last:
        raise _overwritten(replaced[0])
    new = [file for file in files if _number(file) > last]
    _require_no_gap(new, last)
    return [*chosen, *(_as_new(file, {_LAST_NUMBER: _number(file)}) for file in new)]


def _initial_load(
    folder: FeedFolder,
    metadata: Metadata,
    files: Sequence[FeedFile],
    count: int,
    marks: Mapping[str, int] | None = None,
) -> FeedFile:
    is_open = count == len(files) and may_go_on(files) and _is_unmarked(folder, metadata, files[-1])
    return FeedFile(files[count - 1], marks=marks, whole_table=files[:count], may_lack_parts=is_open)


def _number(file: SourceFile) -> int:
    return int(NUMBERED.findall(file.name)[0])


def _named(like: SourceFile, number: int) -> str:
    return f"{number:020}".join(like.name.rsplit(f"{_number(like):020}", 1))


def _as_new(file: FeedFile, marks: Mapping[str, int] | None = None) -> FeedFile:
    return FeedFile(file, marks=marks, is_new=True, newest=file.newest)


def _require_no_gap(files: Sequence[FeedFile], last: int) -> None:
    for file in files:
        if _number(file) > last + 1:
            raise DeliveryRefused(
                f"{_named(file, last + 1)} is missing, and {file.name} cannot load without its changes. Run again when "
                "it is there. Fabric deletes a file seven days after it has processed it: if it is gone, have the "
                "publisher make the table's folder anew."
            )
        last = _number(file)


def _overwritten(file: SourceFile) -> DeliveryRefused:
    return DeliveryRefused(
        f"{file.name} was loaded with other content, and a published file must not change. Put back what it was, or "
        "take it away. If the table's folder was made anew, deliver all of its files, from the first."
    )


def _initial_files(folder: FeedFolder, metadata: Metadata, files: Sequence[FeedFile]) -> int:
    """Count the files of the initial load: those without markers, or else those that are there."""
    return len(list(takewhile(lambda file: _is_unmarked(folder, metadata, file), files))) or len(files)


def _is_unmarked(folder: FeedFolder, metadata: Metadata, file: SourceFile) -> bool:
    return folded(MARKER) not in map(folded, file_columns(file, metadata.format_of(folder.table.format, file)))


def read(request: RowRequest[T], file: SourceFile, find: FindFiles) -> T:
    table = request.table
    metadata = _metadata_beside(file, table, find)
    format = metadata.format_of(table.format, file)
    names, newest = file_columns(file, format), newest_beside(file)
    keys = {Field.of(column) for column in table.columns if column.is_key}
    binder = Binder(request.fields, file.name)
    absent = [request.fields[at] for at in binder.required if not Binder([request.fields[at]]).count_in(names)]
    # A column may have been added since, and a file of deletes needs only the key.
    later = file_columns(newest, metadata.format_of(table.format, newest)) if absent else ()
    is_marked = folded(MARKER) in map(folded, names)
    absent = [field for field in absent if field not in keys and (is_marked or Binder([field]).count_in(later))]
    fields, event = [field for field in request.fields if field not in absent], f"'{UPSERT}'"
    if is_marked:
        marker = next((field for field in fields if folded(field.name) == folded(MARKER)), Field(MARKER))
        fields += [marker] * (marker not in fields)
        event = event_of(_cell(marker, metadata, format), MARKER, ("", "0", "1", "4"), ("2",))
    if lacking := [field.name for field in absent if not Binder([field]).count_in(later)]:
        cause = f"it lacks {listed(lacking)}. Correct SourceColumn, or set IsOptional: true if the source dropped it."
        event = f"case when {event} = '{DELETE}' then '{DELETE}' else {refusal(cause)} end"
    return read_marked(request, file, format, fields, {EVENT: event}, lambda field: _cell(field, metadata, format))


def _cell(field: Field, metadata: Metadata, format: FileFormat) -> str:
    null = None if format.traits.is_typed_data_file else metadata.text_properties.get("nullvalue")
    return f"nullif({quote(field.label)}, {literal(str(null))})" if null else quote(field.label)
