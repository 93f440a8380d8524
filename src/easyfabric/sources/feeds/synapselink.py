"""Synapse Link for Dataverse: text files without a header, whose columns are in a model.json above their folder."""

import posixpath
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any, TypeVar

from easyfabric.errors import DeliveryRefused
from easyfabric.metadata.feeds import DELETE, EVENT, NO_VERSION, POSITION
from easyfabric.metadata.source_field import Field
from easyfabric.sources.binding import Binder, folded
from easyfabric.sources.connections.protocol import RowRequest
from easyfabric.sources.feeds.feed_file import FeedFile, newest_beside
from easyfabric.sources.feeds.marked_rows import event_of, read_description, read_marked, refusal
from easyfabric.sources.feeds.protocol import FeedFolder, FindFiles
from easyfabric.sources.model import ReadError, SourceFile, listed
from easyfabric.sqltext import literal, quote

T = TypeVar("T")

MODEL, CHANGELOG = "model.json", "Changelog/changelog.info"
KEY, VERSION, IS_DELETE, CREATED, WRITTEN = "id", "versionnumber", "isdelete", "sinkcreatedon", "sinkmodifiedon"
# The columns that Synapse Link adds, by their folded names.
OWN_COLUMNS = (CREATED, WRITTEN, VERSION, IS_DELETE)
_INTERVAL = r"\d{4}-\d\d-\d\dT[\d.:]+Z"
IN_INTERVAL = re.compile(rf"(.*/|)({_INTERVAL})/.+")

# A table's attributes in their order, by their folded names.
Attributes = Mapping[str, Mapping[str, Any]]


def unfinished(find: FindFiles) -> Callable[[str], bool]:
    """Return a test for the files of the folder that is still being written, which the changelog names."""

    def is_unfinished(name: str) -> bool:
        if not (found := IN_INTERVAL.fullmatch(name)) or not (changelog := find(found[1] + CHANGELOG)):
            return False
        with changelog[0].path.open(encoding="utf-8-sig", errors="replace") as text:
            current = re.search(_INTERVAL, text.read(1000))
        if not current:
            raise DeliveryRefused(f"{changelog[0].name} names no folder. Run again when Synapse Link has written it.")
        return found[2].replace(":", ".") >= current[0].replace(":", ".")

    return is_unfinished


def choose(folder: FeedFolder) -> list[SourceFile]:
    table, is_unfinished = folder.table, unfinished(folder.find)
    files = [file for file in folder.files if file.size and not is_unfinished(file.name)]
    if files and (last := IN_INTERVAL.fullmatch(files[-1].name)) and not folder.find(last[1] + CHANGELOG):
        # Without a changelog, the last folder is finished when it has its model.
        before = [file for file in files if not file.name.startswith(last[1] + last[2])]
        models = folder.find(f"{last[1]}{last[2]}/{MODEL}")
        # The link's own model stands in only where the folders have none.
        if not models and not (before and folder.find(posixpath.join(_folder_above(before[-1]), MODEL))):
            models = folder.find(last[1] + MODEL)
        if not any(model.size for model in models):
            folder.warn(f"{last[2]} has no {MODEL} yet, so it waits for a later build.")
            files = before
    if not files and not folder.has_loaded_any:
        raise DeliveryRefused(
            f"{table.name} has no rows in a folder that Synapse Link has finished. Run again when it has written the "
            f"folder's {MODEL} and {CHANGELOG} names a later one."
        )
    return [FeedFile(file, newest=files[-1]) for file in files]


def _folder_above(file: SourceFile) -> str:
    return posixpath.dirname(posixpath.dirname(file.name))


@lru_cache(maxsize=3)
def tables_in(model: SourceFile) -> dict[str, Attributes]:
    try:
        return {
            folded(entity["name"]): {folded(each["name"]): each for each in entity.get("attributes", ())}
            for entity in read_description(model)["entities"]
        }
    except (AttributeError, KeyError, TypeError):
        raise DeliveryRefused(f"{model.name} lacks its entities or their attributes. Deliver it again.") from None


def _models(file: SourceFile, find: FindFiles) -> Iterator[tuple[SourceFile, Attributes]]:
    """Yield the folder's model and then the link's own, which fits too, as columns are only added at the end."""
    folder, name = posixpath.split(posixpath.dirname(file.name))
    for place in [folder, found[1]] if (found := IN_INTERVAL.fullmatch(file.name)) else [folder]:
        for model in find(posixpath.join(place, MODEL)):
            tables = tables_in(model) if model.size else {}
            # Files that lie beside a model are those of its only table.
            only = next(iter(tables)) if len(tables) == 1 and not name else None
            if attributes := tables.get(only or folded(name)):
                yield model, attributes


def _attributes(file: SourceFile, find: FindFiles) -> Attributes:
    for model, attributes in _models(file, find):
        if lacking := [each for each in (VERSION, IS_DELETE) if each not in attributes]:
            raise DeliveryRefused(
                f"{model.name} has no column {listed(lacking)} for {file.name}, so that is no feed of changes. "
                "Export the table with Append only, or with the incremental folder structure."
            )
        return attributes
    raise DeliveryRefused(
        f"{file.name} has no header, and no {MODEL} above its folder describes its table. Deliver that file, and let "
        "the connection's folder be the link's container."
    )


def read(request: RowRequest[T], file: SourceFile, find: FindFiles) -> T:
    attributes = _attributes(file, find)
    key = [Field.of(column) for column in request.table.columns if column.is_key]
    if KEY in attributes and (len(key) > 1 or not Binder(key).declares(KEY)):
        raise DeliveryRefused(
            "A delete of Synapse Link holds only the row's Id. Make Id the only IsPrimaryKey in "
            f"{request.table.place.file}."
        )
    names = [attribute["name"] for attribute in attributes.values()]
    known = dict(attributes)
    if Binder(request.fields).count_in(names) < len(request.fields):
        # A declared column may have been added since.
        known = {name: each for _, later in _models(newest_beside(file), find) for name, each in later.items()} | known
    binder = Binder(request.fields, file.name, request.disclosure, request.undeclared, request.table.source_layout)
    try:
        binder.require([each["name"] for each in known.values()], request.warn)
        positions = binder.positions(names)
    except ReadError as error:
        raise error.about(f"The {MODEL} of {file.name}", request.disclosure) from None
    unread = [name for at, name in enumerate(names) if at not in positions and folded(name) not in OWN_COLUMNS]
    binder.report_undeclared(unread, request.warn)

    # A row lacks the columns that were added after it was written.
    declared, least = dict(zip(positions, request.fields, strict=True)), list(attributes).index(IS_DELETE)
    fields = [replace(declared.get(at, Field(name)), is_optional=at > least) for at, name in enumerate(names)]
    cells = {
        name: _iso_time(quote(field.label)) if _is_time(name, attribute) else quote(field.label)
        for (name, attribute), field in zip(attributes.items(), fields, strict=True)
    }
    by_label = dict(zip((field.label for field in fields), cells.values(), strict=True))
    fields += [request.fields[at] for at in binder.from_path if positions[at] is None]
    event = event_of(cells[IS_DELETE], "IsDelete", ("", "False", "0"), ("True", "1"))
    unordered = refusal("a row has no versionnumber, which orders the changes. Have the file delivered again.")
    version = (
        f"case when regexp_full_match({cells[VERSION]}, '[0-9]{{1,19}}') "
        f"then lpad({cells[VERSION]}, {len(NO_VERSION)}, '0') "
        f"when {event} = '{DELETE}' then '{NO_VERSION}' else {unordered} end"
    )
    # A delete follows an update of the same version. The file and the row place a delete that has no version.
    interval = found[2].replace(":", ".") if (found := IN_INTERVAL.fullmatch(file.name)) else ""
    written = f"{literal(interval)}, '|', {cells.get(WRITTEN, 'null')}"
    place = f"{literal(f'|{posixpath.basename(file.name)}|')}, lpad((row_number() over ())::varchar, 12, '0')"
    position = f"concat({version}, if({event} = '{DELETE}', 'd', 'c'), {written}, {place})"
    format = request.table.format
    format = replace(format, header=False, delimiter=format.delimiter or ",", quote=format.quote or '"')
    return read_marked(
        replace(request, warn=lambda message: None if "optional and not there" in message else request.warn(message)),
        file,
        format,
        fields,
        {EVENT: event, POSITION: position},
        lambda field: by_label.get(field.label, quote(field.label)),
    )


def _is_time(name: str, attribute: Mapping[str, Any]) -> bool:
    return name in (CREATED, WRITTEN) or str(attribute.get("datatype")).lower().startswith("datetime")


def _iso_time(cell: str) -> str:
    """SinkCreatedOn and SinkModifiedOn are written as 6/28/2021 4:34:35 PM, and the other times in ISO 8601."""
    moment = f"try_strptime(replace({cell}, chr(8239), ' '), ['%m/%d/%Y %I:%M:%S %p', '%m/%d/%Y %H:%M:%S'])"
    return f"coalesce(strftime({moment}, '%Y-%m-%dT%H:%M:%SZ'), {cell})"
