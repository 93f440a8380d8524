"""Update the objects of one connection, and add objects for its new tables."""

from collections.abc import Sequence
from dataclasses import replace

from easyfabric.errors import DeliveryRefused, EasyFabricError, NoFilesFound
from easyfabric.lake.lakehouse import Lakehouse
from easyfabric.load.delivery.drift import current_files
from easyfabric.load.step import Step
from easyfabric.metadata import load_project
from easyfabric.metadata.findings import Findings, suggest
from easyfabric.metadata.model import TableObject
from easyfabric.metadata.names import column_name
from easyfabric.metadata.section import Section, read_section
from easyfabric.metadata.traits.connections import CONNECTION_TYPES
from easyfabric.runlog import RunLog
from easyfabric.scaffold.apis import api_catalog
from easyfabric.scaffold.catalog_objects import Catalog, describe_columns, matches
from easyfabric.scaffold.databases import database_catalog
from easyfabric.scaffold.drafting.draft import Draft
from easyfabric.scaffold.drafting.protection import protect
from easyfabric.scaffold.notes import review_note
from easyfabric.scaffold.output.writer import Writer
from easyfabric.scaffold.output.yaml_text import column_entries
from easyfabric.scaffold.update.changes import Changes, Comparison
from easyfabric.scaffold.update.folders import add_new_files, delta_entry
from easyfabric.scaffold.update.object_file import ObjectFile
from easyfabric.sources.connections.delta import open_source_table
from easyfabric.sources.model import listed, shown


def update_connection(writer: Writer, name: str, wanted: Sequence[str]) -> None:
    """`wanted` holds patterns for the names of the tables to look at. Without any, that is all of them."""
    project, tree = load_project(writer.root), writer.tree
    if name.lower() not in tree.connections:
        known = (parsed.section["ConnectionName"] for parsed in tree.connections.values())
        raise EasyFabricError(f"There is no connection {name}.{suggest(name, known)} Name one that exists.")
    shared = tree.connections[name.lower()].section.over(tree.config[1].section)
    traits = CONNECTION_TYPES[shared["ConnectionType"]]
    catalog = database_catalog(writer, None) if traits.answers_queries else None
    catalog = api_catalog(writer) if traits.answers_requests else catalog
    if catalog and (catalog.tables or wanted or traits.answers_queries):
        catalog.add(wanted)
    else:
        add_new_files(writer, shared, wanted)
    lakehouse = Lakehouse(project.config)
    for table in project.objects:
        is_loaded = table.is_active and "Bronze" in table.layers and not table.bronze.replacement
        names = (table.name, table.source_table, f"{table.source_schema}.{table.source_table}")
        is_wanted = table.connection.name.lower() == name.lower() and (not wanted or matches(wanted, *names))
        if is_wanted and is_loaded and not table.skip_bronze_load:
            step = Step(replace(table, max_source_age_hours=None), writer.con, lakehouse, RunLog(lakehouse), print)
            with writer.reporting(table.name), writer.listener.busy(f"Comparing {table.name}"), step.working():
                _update_object(writer, step, shared, catalog if catalog and catalog.covers(table) else None)


def _update_object(writer: Writer, step: Step, shared: Section, catalog: Catalog | None) -> None:
    table = step.table
    file = ObjectFile(writer.root / table.place.file)
    node = file.parsed()
    assert node is not None
    settings = read_section(node, "file", table.place.file, Findings())["Table"].over(shared)
    entry = next((each for each in catalog.tables if catalog.reads(table, each)), None) if catalog else None
    try:
        if (files := current_files(step, copies_only_newest=False)) is None:
            return
        if step.table.reads_delta:
            entry = delta_entry(table.source_table, open_source_table(step.table, writer.config))
        trusts_types = entry is not None and (catalog is None or catalog.enforces_types)
        changes = Comparison(step, settings, file.columns(), files, entry, trusts_types, writer.existing).find_changes()
    except DeliveryRefused as error:
        cause = step.without_hidden_files(step.disclosure.message(error))
        # A catalog does not list everything that can be queried, so a table is gone only if the query fails too.
        if not (isinstance(error, NoFilesFound) or ((catalog or step.table.reads_delta) and not entry)):
            raise EasyFabricError(f"{table.place.file}: {cause.removeprefix(f'{table.place.file}: ')}") from None
        remedy = "If it was renamed, set SourceTable and keep the object's name with DataPlatformObjectname. If it is "
        changes = Changes(
            open_points=[
                f"Its source cannot be found. {remedy}gone, set IsActive: false, which keeps its tables. {cause}"
            ]
        )
    draft = Draft((), 0, changes.added, [])
    if catalog and entry:
        describe_columns(draft, entry, catalog.parents(writer.existing))
    protect(draft, table.short_name, quotes_values=False)
    _apply(writer, table, file, settings, changes, draft)


def _apply(
    writer: Writer, table: TableObject, file: ObjectFile, settings: Section, changes: Changes, draft: Draft
) -> None:
    place = table.place.file
    taken = [column_name(own["Dataplatformname"] or own["SourceColumn"]) for own in settings["Columns"]]
    added = column_entries(draft, settings, [*taken, *(column.typed_name for column in table.columns)])
    if changes.settings or added:
        writer.listener.done(f"{place}:")
        for text in changes.described:
            writer.listener.done(f"  {text}")
        for own in (entry.settings for entry in added):
            inactive = ", left inactive" if own.get("IsActive") is False else ""
            writer.listener.done(f"  {shown(own['SourceColumn'])} is new: {own['SourceDataType']}{inactive}")
        gone = [index for index, own in changes.settings.items() if own.keys() & {"IsActive", "IsOptional"}]
        if added and gone:
            old = listed([settings["Columns"][index]["SourceColumn"] for index in gone])
            draft.notes.append(
                review_note(
                    f"{old} went and {listed([entry.settings['SourceColumn'] for entry in added])} came. If a column "
                    "was renamed, this edit starts it anew without its past. In that case undo the edit before you "
                    "build, and list the new name under the old column's SourceAliases."
                )
            )
        writer.report_notes(draft)
        file.edit(changes.settings, added)
        writer.checked(place, writer.root / place, file.text)
        if not writer.only_checks:
            file.save()
        writer.totals.updated += 1
    for text in changes.open_points:
        writer.listener.done(f"{place} needs your decision: {text}")
    writer.totals.undecided += bool(changes.open_points)
