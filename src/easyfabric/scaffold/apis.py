"""Turn an API into objects: OData's entity sets from its `$metadata`, and any other path from a first read."""

import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

import yaml

from easyfabric.errors import EasyFabricError
from easyfabric.lake.scratch import scratch_folder
from easyfabric.metadata.api_model import odata_option
from easyfabric.metadata.confidential import SHOW_ALL
from easyfabric.metadata.model import TableObject
from easyfabric.metadata.traits.connections import CONNECTION_TYPES
from easyfabric.scaffold.catalog_objects import Catalog, NewObject, chosen_tables, draft_table, matches, write_objects
from easyfabric.scaffold.catalogs import CatalogColumn, CatalogTable
from easyfabric.scaffold.drafting.draft import draft_object
from easyfabric.scaffold.drafting.fields import fields_of
from easyfabric.scaffold.drafting.rows import ProfiledRows
from easyfabric.scaffold.files.discovery import tables_in
from easyfabric.scaffold.files.json_tables import json_tables
from easyfabric.scaffold.notes import review_note
from easyfabric.scaffold.odata_catalog import read_entity_sets
from easyfabric.scaffold.output.destination import Destination, check_prefix, file_name
from easyfabric.scaffold.output.writer import Writer
from easyfabric.sources import SourceFile
from easyfabric.sources.binding import folded
from easyfabric.sources.connections.api.client import ApiClient, BadStatus, open_client, without_parameters
from easyfabric.sources.connections.api.paging import Listing
from easyfabric.sources.decoding import with_text
from easyfabric.sources.formats.json_walk import JsonWalk
from easyfabric.sources.formats.paths import Paths
from easyfabric.sources.model import ReadError, listed
from easyfabric.sources.text_values import json_text

SAMPLE_ROWS = 10_000
_NAME = re.compile(r"\w+")


def is_api(writer: Writer) -> bool:
    parsed = writer.tree.connections.get((writer.connection or "").lower())
    return parsed is not None and CONNECTION_TYPES[parsed.section["ConnectionType"]].answers_requests


def api_catalog(writer: Writer) -> Catalog:
    return _Api(writer).catalog


class _Api:
    def __init__(self, writer: Writer) -> None:
        self._writer, name = writer, writer.connection or ""
        parsed = writer.tree.connections[name.lower()]
        parsed.findings.raise_errors()
        check_prefix(parsed, name, writer.prefix)
        settings = parsed.section.over(writer.tree.config[1].section)
        self._destination = Destination(settings["ConnectionName"], settings, "")
        self.catalog = Catalog(self._entity_sets(), self._reads, self._add, enforces_types=True, covers=self._covers)

    def _blank_object(self, path: str) -> TableObject:
        """Return an object with the settings that one for this path would inherit."""
        table = {"Connection": self._destination.connection, "SourceTable": path, "DataPlatformObjectname": "new"}
        text = yaml.safe_dump({"Table": table | {"KeepHistory": False, "Columns": [{"SourceColumn": "id"}]}})
        return self._writer.checked(path, self._writer.path_of(self._destination, "new"), text)

    @contextmanager
    def _client(self, table: TableObject) -> Iterator[ApiClient]:
        try:
            with (
                self._writer.listener.busy(f"Reading {table.source_table}"),
                open_client(table.connection, self._writer.config, SHOW_ALL) as client,
            ):
                yield client
        except ReadError as error:
            name = f"{table.source_table} of connection {table.connection.name}"
            raise EasyFabricError(f"{name}: {error.message(SHOW_ALL)}") from None

    def _entity_sets(self) -> list[CatalogTable]:
        table = self._blank_object("$metadata")
        if not (table.connection.paging and table.connection.paging.traits.speaks_odata):
            return []
        with self._client(table) as client:
            url = without_parameters(client.url("$metadata"), [name for name in client.query if name.startswith("$")])
            try:
                return read_entity_sets(client.get(url, {"Accept": "application/xml"}).body)
            except BadStatus as error:
                if error.status != 404:
                    raise
        return []

    def _reads(self, own: TableObject, table: CatalogTable) -> bool:
        return self._path_of(own) == table.name

    def _path_of(self, own: TableObject) -> str | None:
        is_ours = own.connection.name.lower() == self._destination.connection.lower()
        return own.source_table.strip("/") if is_ours else None

    def _covers(self, own: TableObject) -> bool:
        """An object can also read what no entity type lists: expanded rows, annotations, or a part of a value."""
        is_reshaped = any(odata_option(own.connection.query or {}, name) for name in ("select", "expand", "apply"))
        if not self.catalog.tables or is_reshaped or own.format.json_path or not _NAME.fullmatch(own.source_table):
            return False
        names = {
            folded(each.name) for table in self.catalog.tables if self._reads(own, table) for each in table.columns
        }
        wholes = {name.partition(".")[0] for name in names}
        others = {folded(column.source_name) for column in own.bronze_columns if not column.source_expression} - names
        return all(_NAME.fullmatch(name) and name not in wholes for name in others)

    def _add(self, wanted: Sequence[str]) -> None:
        writer, destination, tables = self._writer, self._destination, self.catalog.tables
        if not tables and not wanted:
            raise EasyFabricError(
                f"Connection {destination.connection} has no $metadata at its BaseUrl to list its tables. Name a path "
                "below BaseUrl with --table."
            )
        paths = [each for each in wanted if not tables or "/" in each or "(" in each]
        patterns = [each for each in wanted if each not in paths]
        chosen = chosen_tables(tables, patterns, destination, writer) if patterns or not paths else []
        own = [table for table in writer.existing if self._path_of(table)]
        objects: dict[str, NewObject] = {}
        for path, table in [*((table.name, table) for table in chosen), *((path, None) for path in paths)]:
            name = file_name(PurePosixPath(path).stem)
            readers = (each for each in own if matches([path], each.source_table, *[each.name] * (table is None)))
            with writer.reporting(path):
                if writer.skips(path, writer.path_of(destination, name), next(readers, None)):
                    continue
                if name in objects:
                    raise EasyFabricError(f"{path}: another table has the name {name} too. Write its object yourself.")
                objects[name] = (
                    NewObject(table, name, {"SourceTable": path}, draft_table(table, destination.inherited))
                    if table
                    else self._from_first_read(path, name)
                )
        write_objects(writer, destination, list(objects.values()), self.catalog.parents(writer.existing))

    def _from_first_read(self, path: str, name: str) -> NewObject:
        blank, inherited = self._blank_object(path), self._destination.inherited
        with tempfile.TemporaryDirectory(dir=scratch_folder(self._writer.root)) as folder:
            sample = Path(folder, "rows.jsonl")
            with self._client(blank) as client:
                assert blank.connection.paging is not None
                known_path = blank.format.json_path or blank.connection.paging.traits.rows_path
                rows_path = known_path or _rows_path(client, path)
                is_whole = _write_sample(Listing(client, client.url(path), rows_path), sample)
            parts = tables_in(SourceFile.at(sample, "rows.jsonl"), inherited)
            fields, notes = fields_of(parts)
            rows = ProfiledRows(self._writer.con, Path(folder), fields)
            rows.add(parts[0], lambda _: None)
            if not is_whole:
                notes.append(review_note(f"The columns, types and key are those of the first {rows.count:,} rows."))
            draft = draft_object(rows, parts, inherited, [*notes, *parts[0].notes])
        if draft.settings["NullValues"] == inherited["NullValues"]:
            del draft.settings["NullValues"]
        table = CatalogTable(None, path, False, [CatalogColumn(each.name, None, False) for each in draft.columns])
        found_path = {"JsonPath": rows_path} if rows_path and not known_path else {}
        return NewObject(table, name, {"SourceTable": path, **found_path}, draft)


def _rows_path(client: ApiClient, path: str) -> str | None:
    answer = client.get(client.url(path))
    found = [table.json_path for table in with_text(answer.body, answer.charset, json_tables)]
    if len(found) > 1:
        raise ReadError(f"the answer has rows at {listed(list(map(str, found)))}. Give the connection one as JsonPath.")
    return found[0] if found else None


def _write_sample(listing: Listing, sample: Path) -> bool:
    """Write a line for each row of the first pages, and return whether those were all."""
    walk, count = JsonWalk(listing.rows_path, Paths([])), 0
    with sample.open("w", encoding="utf-8", errors="replace") as stream:
        for page in listing.pages():
            if count >= SAMPLE_ROWS and page.items:
                return False
            for _, row, _ in walk.rows_in(with_text(page.answer.body, page.answer.charset, lambda text: text)):
                count += 1
                stream.write(json_text(row) + "\n")
    if not count:
        raise ReadError("it has no rows to take the columns from. Try again when it has some.")
    return True
