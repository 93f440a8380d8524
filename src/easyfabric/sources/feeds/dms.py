"""What AWS DMS writes to S3: a full load in LOAD files, and then changes in files that are named by their time."""

import re
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import UTC, timedelta
from itertools import islice
from typing import TypeVar

from easyfabric.errors import DeliveryRefused
from easyfabric.metadata.confidential import disclosure_of
from easyfabric.metadata.feeds import EVENT, UPSERT
from easyfabric.metadata.model import FileFormat, TableObject
from easyfabric.metadata.source_field import Field
from easyfabric.sources.binding import Binder, folded
from easyfabric.sources.connections.protocol import RowRequest
from easyfabric.sources.decoding import TextFile, with_text
from easyfabric.sources.feeds.feed_file import FeedFile, may_go_on
from easyfabric.sources.feeds.marked_rows import event_of, read_marked
from easyfabric.sources.feeds.protocol import FeedFolder, FindFiles
from easyfabric.sources.file_names import with_fewer_folders
from easyfabric.sources.formats.csv.records import RecordSplitter, is_blank
from easyfabric.sources.model import FILE_NAME, ReadError, SourceFile
from easyfabric.sqltext import quote

T = TypeVar("T")

PART = re.compile(r"(?:^|/)LOAD(\d[0-9A-Fa-f]{2,7})\.[^/]+$")
CHANGES = re.compile(r"(?:^|/)(\d{4}[01]\d[0-3]\d)-(\d{6,})\.[^/]+$")
OPERATION, OPERATIONS = "Op", ("I", "U", "D")
TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(\.\d+)?")
# Files that are uploaded together finish in any order.
_TOGETHER = timedelta(minutes=1)
# A file of changes that was modified this close to the time in its name is no later copy.
_OWN_TIME = timedelta(minutes=5)
# The first two digits of a part's number may name a range of a parallel load, whose parts count from 1.
_RANGE = 16**6
# The marks: the last file of changes, and of the last full load its last part, its start, and the changes before it.
_LAST_CHANGES, _LAST_PART, _STARTED, _SUPERSEDED = "last changes", "last part", "started", "superseded"


def choose(folder: FeedFolder) -> list[SourceFile]:
    for file in folder.files:
        if not PART.search(file.name) and not CHANGES.search(file.name):
            raise DeliveryRefused(
                f"{file.name} is not named like a file of DMS, such as LOAD00000001.csv or 20240301-130500123.csv, so "
                f"its place in the feed is unknown. Take it away, or set SourceFilter in {folder.table.place.file}."
            )
    last, files = folder.mark(_LAST_CHANGES), [_as_it_was_loaded(folder, file) for file in folder.files]
    changes: list[SourceFile] = [
        FeedFile(file, marks={_LAST_CHANGES: max(_time(file), last)})
        for file in sorted((file for file in files if CHANGES.search(file.name)), key=_time)
    ]
    parts = _without_leftovers(folder, sorted((f for f in files if PART.search(f.name)), key=_number))
    loaded = [part for part in parts if folder.was_loaded(part.name)]
    last_part = folder.mark(_LAST_PART) or max(map(_number, loaded), default=0)
    waiting = [part for part in parts if folder.state(part) != "loaded" or _number(part) > last_part]
    is_reload = any(_number(part) <= last_part and folder.state(part) == "replaced" for part in waiting)
    # A reload may also come in another file type.
    is_reload |= 0 < last_part < _RANGE and any(_number(part) == 1 and part not in loaded for part in waiting)
    marks = {_SUPERSEDED: folder.mark(_SUPERSEDED), _STARTED: folder.mark(_STARTED)}
    if waiting and (is_reload or not last_part):
        marks[_STARTED] = _started(folder.table, parts[0])
        marks[_SUPERSEDED] = _superseded(folder, parts[0], marks[_STARTED], changes, is_reload=is_reload)
    earlier = [file for file in changes if _time(file) <= marks[_SUPERSEDED]]
    later = changes[len(earlier) :]
    # A full load has replaced the rows that these would change.
    earlier = [file for file in earlier if folder.state(file) == "loaded" or (waiting and _time(file) > last)]
    _refuse_late_changes(folder, later, last)
    is_emptied = not parts and all(_time(file) > last and not folder.was_loaded(file.name) for file in changes)
    if is_emptied and (last or last_part) and folder.table.files_are_kept is not False:
        return _after_removal(folder, later)
    if not waiting:
        return [*earlier, *parts, *later]

    replayed = [file for file in later if _time(file) <= last]
    if not (is_reload or (earlier and not last_part) or last > folder.mark(_SUPERSEDED)):
        _require_every_part(parts, last_part)
        new = (FeedFile(p, marks=marks | {_LAST_PART: max(_number(p), last_part)}, is_new=True) for p in waiting)
        return [*earlier, *(part for part in parts if part not in waiting), *new, *later]
    _require_every_part(parts, 0)
    if last > marks[_SUPERSEDED] and last not in map(_time, replayed):
        raise DeliveryRefused(
            f"{waiting[0].name} came after later changes, whose files are gone, and would undo them. Put those files "
            "back, or have DMS reload the table."
        )
    # A part that has not changed may be left from the last full load, so the rows of the others win.
    files = [*(part for part in parts if part not in waiting), *waiting, *replayed]
    # DMS writes a table's changes only after its full load has ended. The ranges of a parallel one end in any order.
    is_open = not later and (_number(parts[-1]) > _RANGE or may_go_on(parts, was_split=last_part > 1))
    marks[_LAST_PART] = _number(parts[-1])
    whole = FeedFile(files[-1], marks=marks, whole_table=files, may_lack_parts=is_open)
    return [*earlier, whole, *later[len(replayed) :]]


def _after_removal(folder: FeedFolder, changes: Sequence[SourceFile]) -> list[SourceFile]:
    """For a truncate, DMS only removes the table's files. `load/history/removed_files.py` judges the next one."""
    if changes:
        first = FeedFile(changes[0], marks={_LAST_CHANGES: _time(changes[0])}, follows_removal=True)
        return [first, *changes[1:]]
    message = (
        f"{folder.table.source_table} has no file left, which is how DMS shows a truncate. If the table is empty, put "
        "an empty LOAD00000001.csv there and set `AllowEmptySource: true`, which deletes every key. If something else "
        f"removes loaded files, set `FilesAreKept: false` in {folder.table.place.file}."
    )
    if folder.table.files_are_kept:
        raise DeliveryRefused(f"{message} The next file of DMS also loads as one that follows a truncate.")
    folder.report_loss(message)
    return []


def _as_it_was_loaded(folder: FeedFolder, file: SourceFile) -> SourceFile:
    """A file that was moved to an archive keeps its first name, or it would seem to come late."""
    for name in filter(folder.was_loaded, (file.name, *with_fewer_folders(file.name))):
        if CHANGES.search(name) or folder.state(FeedFile(file, name)) == "loaded":
            return FeedFile(file, name)
    return file


def _number(part: SourceFile) -> int:
    return int(PART.findall(part.name)[0], 16)


def _time(changes: SourceFile) -> int:
    return _as_number("".join(CHANGES.findall(changes.name)[0]))


def _as_number(moment: str) -> int:
    """Return the digits from the year to the millisecond."""
    return int(re.sub(r"\D", "", moment).ljust(17, "0")[:17])


def _without_leftovers(folder: FeedFolder, parts: Sequence[SourceFile]) -> list[SourceFile]:
    """A reload overwrites the parts that it needs, and may leave the further parts of a larger full load."""
    older = [part for part in parts if part.modified < parts[0].modified - _TOGETHER]
    for part in older:
        if folder.state(part) != "loaded" and part.modified < parts[0].modified - timedelta(hours=12):
            raise DeliveryRefused(
                f"{part.name} is much older than {parts[0].name}, so it may be left from an earlier full load. If so, "
                "take it away. If not, deliver it again."
            )
    return [part for part in parts if part not in older or folder.state(part) != "loaded"]


def _require_every_part(parts: Sequence[SourceFile], last_loaded: int) -> None:
    numbers = set(map(_number, parts))
    for part in parts:
        if (before := _number(part) - 1) % _RANGE and before > last_loaded and before not in numbers:
            raise DeliveryRefused(
                f"The full load lacks LOAD{before:08X}, which comes before {part.name}. Run again when it is there."
            )


def _refuse_late_changes(folder: FeedFolder, changes: Sequence[SourceFile], last: int) -> None:
    for file in changes:
        if _time(file) < last and not folder.was_loaded(file.name):
            raise DeliveryRefused(
                f"{file.name} came after later changes were loaded, and would undo them. Take those loads back with "
                f"`easyfabric rollback {folder.table.name}`, or have DMS reload the table."
            )


def _superseded(
    folder: FeedFolder, first: SourceFile, started: int, changes: Sequence[SourceFile], *, is_reload: bool
) -> int:
    """Return the time of the last file of changes that was written before this full load, or 0."""
    # DMS can be set to write the start of the task, which says nothing about a reload.
    started *= started != folder.mark(_STARTED)
    last = folder.mark(_LAST_CHANGES)

    def is_earlier(file: SourceFile) -> bool:
        is_older, was_loaded = file.modified < first.modified - _TOGETHER, _time(file) <= last
        if _time(file) < started:
            return True
        if _has_own_time(file) or started:
            return is_older and _has_own_time(file)
        if is_reload and was_loaded:
            return file.modified < first.modified + _TOGETHER
        if is_older and (is_reload or was_loaded):
            raise DeliveryRefused(
                f"It is unknown whether DMS wrote {file.name} before or after the full load in {first.name}, which was "
                "delivered later. If before, take it away. If after, deliver it again."
            )
        return False

    is_gone = last not in map(_time, changes) and not 0 < started < last
    return max([last * is_gone, *map(_time, filter(is_earlier, changes))])


def _has_own_time(changes: SourceFile) -> bool:
    earliest, latest = (
        _as_number(f"{changes.modified.astimezone(UTC) + gap:%Y%m%d%H%M%S}") for gap in (-_OWN_TIME, _OWN_TIME)
    )
    return earliest <= _time(changes) <= latest


def _started(table: TableObject, first: SourceFile) -> int:
    """Return the first row's value in the timestamp column of DMS, or 0."""
    fields = [Field.of(column) for column in table.bronze_columns if column not in table.feed_columns]
    return _as_number(_layout(table, first, fields).first_timestamp)


def read(request: RowRequest[T], file: SourceFile, find: FindFiles) -> T:
    return _read(request, file, ("I", "U"), ("D",))


def read_inserts(request: RowRequest[T], file: SourceFile) -> T:
    """Read as `read` does, with only an insert as an upsert."""
    return _read(request, file, ("I",), ("U", "D"))


def _read(request: RowRequest[T], file: SourceFile, upserts: Sequence[str], deletes: Sequence[str]) -> T:
    table = request.table
    layout, format = _layout(table, file, request.fields), format_of(table.format, file)
    event = f"'{UPSERT}'"
    if layout.operation and not PART.search(file.name):
        event = event_of(quote(layout.operation.label), OPERATION, upserts, deletes)
    as_written = {Field.of(c).label for c in table.bronze_columns if c.is_key or "NullValues" in c.written_keys}

    def cell(field: Field) -> str:
        is_plain = format.traits.is_typed_data_file or field.label in as_written
        return quote(field.label) if is_plain else f"nullif({quote(field.label)}, 'NULL')"

    return read_marked(request, file, replace(format, header=layout.has_header), layout.fields, {EVENT: event}, cell)


@dataclass(frozen=True)
class _Layout:
    has_header: bool
    # The requested fields, and the columns that DMS has put before them.
    fields: list[Field]
    operation: Field | None
    first_timestamp: str


def _layout(table: TableObject, file: SourceFile, fields: Sequence[Field]) -> _Layout:
    format = format_of(table.format, file)
    try:
        rows = first_rows(file, format)
    except ReadError as error:
        raise error.about(file.name, disclosure_of(table)) from None
    binder = Binder(fields)
    # A header that lacks a column is still a header, and must not load as a row.
    if format.traits.is_typed_data_file or (format.header and rows and _is_header(rows[0], table)):
        names, first = [*rows[0], "", ""], [*(rows[1:] or [[]])[0], "", ""]
        has_operation, at = folded(OPERATION) in map(folded, names), folded(names[0]) == folded(OPERATION)
        operation = next((f for f in fields if folded(f.name) == folded(OPERATION)), Field(OPERATION))
        added = [operation] * (has_operation and operation not in fields)
        has_timestamp = bool(TIMESTAMP.fullmatch(first[at])) and not binder.declares(names[at])
        added += [Field(names[at])] * has_timestamp
        return _Layout(True, [*added, *fields], operation if has_operation else None, first[at] * has_timestamp)
    return _layout_by_position(table, file, fields, rows)


def _is_header(cells: Sequence[str], table: TableObject) -> bool:
    keys = Binder([Field.of(column) for column in table.columns if column.is_key])
    declared = Binder([Field.of(column) for column in table.bronze_columns])
    # A value may be the key's name, as the country code ID is.
    has_values = cells[0] in OPERATIONS or any(re.fullmatch(r"[-\d.: ]*", cell) for cell in cells)
    is_named = cells[0] == OPERATION or (keys.is_header(cells) and not has_values)
    return is_named or 2 * declared.count_in(cells) > len(cells)


def _layout_by_position(
    table: TableObject, file: SourceFile, fields: Sequence[Field], rows: Sequence[Sequence[str]]
) -> _Layout:
    """Without a header, DMS's own columns show by their values, and by a row that is wider than the table."""
    computed = {column.source_name for column in table.columns if column.source_expression}
    by_name = {field.name: field for field in fields}
    own = [by_name.get(name, Field(name)) for name in table.source_layout if name in by_name or name not in computed]
    own = own or list(fields)
    operation = next((field for field in own if field.name == OPERATION), Field(OPERATION))
    own = [field for field in own if field != operation]
    least = max((at + 1 for at, field in enumerate(own) if not field.is_optional), default=1)
    first = [*(rows or [[]])[0], "", ""]
    width = len(first) - 2
    if PART.search(file.name):
        has_operation = width > least and all(row[0] == "I" for row in rows)
    else:
        has_operation = all(row[0] in OPERATIONS for row in rows) or (
            width > len(own) and not TIMESTAMP.match(first[0])
        )
    has_timestamp = bool(TIMESTAMP.fullmatch(first[has_operation])) and width - has_operation > least
    if has_timestamp and width - has_operation <= len(own):
        column = table.bronze_column(own[0].name)
        has_timestamp = column is not None and column.type.kind != "timestamp"
        if column is None or (column.type.kind == "string" and not column.is_key):
            raise DeliveryRefused(
                f"{file.name} has no header, and its first time may be {own[0].name} or the timestamp column of DMS. "
                f"Declare that column first in {table.place.file}, with SourceDataType: datetime2."
            )
    added = [operation] * has_operation + [Field("timestamp of DMS")] * has_timestamp
    from_path = [field for field in fields if field.name == FILE_NAME]
    return _Layout(
        False, [*added, *own, *from_path], operation if has_operation else None, first[has_operation] * has_timestamp
    )


def format_of(declared: FileFormat, file: SourceFile) -> FileFormat:
    return replace(declared.for_file(file.name), delimiter=declared.delimiter or ",", quote=declared.quote or '"')


def first_rows(file: SourceFile, format: FileFormat) -> list[list[str]]:
    """Return the first records of a text file, or the names and the first row of a Parquet file."""

    def records(text: TextFile) -> list[list[str]]:
        with closing(text.lines()) as lines:
            rows = (cells for _, cells in RecordSplitter.of(format, format.delimiter or ",").records(lines))
            return list(islice((cells for cells in rows if not is_blank(cells)), 20))

    if not format.traits.is_typed_data_file:
        return with_text(file.path, format.encoding, records)
    from easyfabric.sources.formats import parquet

    return parquet.first_texts(file.path)
