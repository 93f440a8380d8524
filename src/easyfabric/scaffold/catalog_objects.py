"""Turn the tables of a catalog into objects, with its descriptions, NOT NULL and foreign keys."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from easyfabric.errors import EasyFabricError
from easyfabric.metadata.model import TableObject
from easyfabric.metadata.section import Section
from easyfabric.scaffold.catalogs import CatalogColumn, CatalogTable
from easyfabric.scaffold.drafting import words
from easyfabric.scaffold.drafting.columns import ColumnDraft
from easyfabric.scaffold.drafting.draft import TIME_ZONE, Draft, has_local_times
from easyfabric.scaffold.drafting.type_guesses import TypeGuess
from easyfabric.scaffold.notes import Note, review_note
from easyfabric.scaffold.output.destination import Destination
from easyfabric.scaffold.output.writer import Writer
from easyfabric.scaffold.output.yaml_text import table_yaml, with_comments
from easyfabric.sources import Field
from easyfabric.sources.binding import folded
from easyfabric.sources.model import listed
from easyfabric.wording import counted

# The object that reads each table, by the table's schema and name.
Parents = Mapping[tuple[str | None, str], TableObject]

_LOCAL_TIME_TYPES = ("datetime", "datetime2", "smalldatetime")
_CURSOR = Note("It could be the CursorColumn.")


@dataclass(frozen=True)
class Catalog:
    """A connection's tables, as `scaffold` and `scaffold --update` use them."""

    tables: Sequence[CatalogTable]
    reads: Callable[[TableObject, CatalogTable], bool]
    # Writes an object for each table that has none. It takes the patterns of `--table`.
    add: Callable[[Sequence[str]], None]
    # Whether every value has its column's type.
    enforces_types: bool
    # Whether the object reads nothing but columns of a table, so that the catalog can tell what it lacks.
    covers: Callable[[TableObject], bool]

    def parents(self, objects: Iterable[TableObject]) -> Parents:
        return {(t.schema, t.name): own for own in objects for t in self.tables if self.reads(own, t)}


@dataclass(frozen=True)
class NewObject:
    table: CatalogTable
    name: str
    # SourceTable, and the other keys that say where the rows are.
    source: Mapping[str, object]
    draft: Draft


def matches(patterns: Iterable[str], *names: str) -> bool:
    return any(p.lower() == name.lower() or fnmatchcase(name.lower(), p.lower()) for p in patterns for name in names)


def chosen_tables(
    catalog: Sequence[CatalogTable], wanted: Sequence[str], destination: Destination, writer: Writer
) -> list[CatalogTable]:
    for pattern in wanted:
        if not any(matches([pattern], table.name, str(table)) for table in catalog):
            raise EasyFabricError(f"No table matches --table {pattern}. There are {listed(list(map(str, catalog)))}.")
    if wanted:
        return [table for table in catalog if matches(wanted, table.name, str(table))]
    catalog = [table for table in catalog if not matches(destination.inherited["IgnoreTables"], table.name, str(table))]
    if views := [str(table) for table in catalog if table.is_view]:
        writer.listener.skipped(f"Left out the views {listed(views)}. Name them with --table.")
    return [table for table in catalog if not table.is_view]


def fields_of_table(table: CatalogTable) -> list[Field]:
    names = [folded(column.name) for column in table.columns]
    counts = Counter(names)
    return [
        Field(column.name, occurrence=names[: index + 1].count(known) if counts[known] > 1 else None)
        for index, (column, known) in enumerate(zip(table.columns, names, strict=True))
    ]


def declared_column(index: int, source: Field, column: CatalogColumn) -> ColumnDraft:
    guess = TypeGuess(column.type or "varchar(max)", rounds=column.rounds)
    return ColumnDraft(index, source, [], guess, notes=list(column.notes), null_values=column.null_values)


def draft_table(table: CatalogTable, inherited: Section, columns: list[ColumnDraft] | None = None) -> Draft:
    """Without `columns`, they get the catalog's types."""
    if columns is None:
        columns = [declared_column(n, source, table.columns[n]) for n, source in enumerate(fields_of_table(table))]
    for choice, column in zip(columns, table.columns, strict=True):
        choice.trim, choice.null_values = inherited["Trim"], (*inherited["NullValues"], *column.null_values)
    draft = Draft((), 0, columns, [])
    draft.key = tuple(choice for choice, column in zip(columns, table.columns, strict=True) if column.is_key)
    if not draft.key:
        draft.settings["KeepHistory"] = False
        advice = "If there is a key, mark it IsPrimaryKey and set KeepHistory: true."
        draft.notes.append(review_note(f"It has no primary key, so no history is kept. {advice}"))
    elif cursor := _likely_cursor(table, columns):
        cursor.notes.append(_CURSOR)
    return draft


def _likely_cursor(table: CatalogTable, columns: Sequence[ColumnDraft]) -> ColumnDraft | None:
    """Return a rowversion, or a time whose name suggests the last change. Scaffold only suggests it as a cursor."""
    versions = [choice for choice, column in zip(columns, table.columns, strict=True) if column.is_row_version]
    changes = [choice for choice in columns if words.is_change_time(choice.name)]
    times = [choice for choice in changes if "datetime" in choice.guess.type]
    return next(iter([*versions, *times, *(choice for choice in changes if choice.guess.type == "date")]), None)


def describe_columns(draft: Draft, table: CatalogTable, parents: Parents) -> None:
    """A foreign key becomes References only if it has one column, and an object loads the column that it names."""
    targets: dict[str, str] = {}
    for key in table.foreign_keys:
        parent = parents.get((key.parent_schema, key.parent_name))
        if len(key.columns) == 1 and parent and (target := parent.bronze_column(key.parent_columns[0])):
            targets.setdefault(folded(key.columns[0]), f"{parent.name}.{target.name}")
    by_name = {column.name: column for column in table.columns}
    for choice in draft.columns:
        column, settings = by_name[choice.name], draft.column_settings.setdefault(choice.source, {})
        if not column.is_nullable:
            settings["IsNullable"] = False
        if target_name := targets.get(folded(column.name)):
            settings["References"] = target_name
        if column.description.strip():
            settings["Description"] = _prose(column.description)


def _prose(text: str) -> str:
    """The metadata refuses these two characters."""
    return text.replace("\0", "").replace("\b", "").strip()


def write_objects(writer: Writer, destination: Destination, objects: Sequence[NewObject], existing: Parents) -> None:
    """All are checked before any is written, so that References names no object that fails."""
    parents, valid = dict(existing), []
    for new in objects:
        with writer.reporting(str(new.table)):
            path = writer.path_of(destination, new.name)
            checked = writer.checked(str(new.table), path, _yaml(destination, new))
            writer.claim_name(str(new.table), checked, path)
            parents[new.table.schema, new.table.name] = checked
            valid.append(new)
    notes = _connection_notes([new.draft for new in valid], destination)
    if destination.new_file:
        path, text = destination.new_file
        destination = replace(destination, new_file=(path, with_comments(notes, text)))
    elif valid:
        # The connection's own file is the user's by now.
        valid[0].draft.notes.extend(notes)
    for new in valid:
        with writer.reporting(str(new.table)):
            describe_columns(new.draft, new.table, parents)
            size = counted(len(new.draft.columns), "column")
            writer.write(destination, writer.path_of(destination, new.name), _yaml(destination, new), new.draft, size)
            writer.report_notes(new.draft)
    if destination.new_file:
        writer.report_notes(Draft((), 0, [], notes))
    writer.existing += tuple(parents[new.table.schema, new.table.name] for new in valid)


def _yaml(destination: Destination, new: NewObject) -> str:
    table = new.table
    settings = {"Connection": destination.connection, **new.source, "DataPlatformObjectname": new.name}
    settings |= {"Description": _prose(table.description)} if table.description.strip() else {}
    composite = [
        Note(
            f"({', '.join(key.columns)}) refers to {key.parent_name} ({', '.join(key.parent_columns)}). "
            "References takes one column, so this foreign key is not tested."
        )
        for key in table.foreign_keys
        if len(key.columns) > 1
    ]
    origin = Note(f"Made by `easyfabric scaffold` from the {'view' if table.is_view else 'table'} {table}.")
    draft = replace(new.draft, notes=[*new.draft.notes, *composite])
    return table_yaml(origin, draft, {**settings, **draft.settings}, destination.inherited)


def _connection_notes(drafts: Sequence[Draft], destination: Destination) -> list[Note]:
    """What holds for many tables is said once, so that it does not bury the notes about one."""
    columns, notes = [column for draft in drafts for column in draft.columns], []
    local = (c for c in columns if (has_local_times(c) if c.shapes else c.guess.type in _LOCAL_TIME_TYPES))
    if not destination.inherited["TimeZone"] and any(local):
        notes.append(TIME_ZONE)
    if cursor := next((column.name for column in columns if _CURSOR in column.notes), None):
        notes.append(
            review_note(
                "Every load of this connection reads whole tables. To read only the changed rows of a large one, give "
                "its object LoadMode: cursor and a column that rises with every change, such as "
                f"CursorColumn: {cursor}. A comment marks each likely column."
            )
        )
    return notes
