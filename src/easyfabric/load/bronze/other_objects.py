"""Opens the Bronze tables of other objects for a filter."""

from dataclasses import replace

import duckdb

from easyfabric.engines.engine import Engine, as_text
from easyfabric.errors import MetadataError, TableNotFound
from easyfabric.lake.lost_files import require_all_files
from easyfabric.lake.snapshot import Snapshot
from easyfabric.load.bronze.tables import open_bronze_tables
from easyfabric.load.step import Step
from easyfabric.metadata.model import STAMP
from easyfabric.metadata.project import read_related
from easyfabric.sparksql import FilterTable
from easyfabric.sql.other_objects import OtherTable, named_tables, other_tables

# What DuckDB raises where a filter's SELECT fails on a value.
VALUE_ERRORS = (duckdb.InvalidInputException, duckdb.ConversionException, duckdb.OutOfRangeException)


def _read_by(step: Step, text: str | None) -> list[OtherTable]:
    if not (named := named_tables(text, step.table.name)):
        return []
    project, errors = read_related(step.lakehouse.config.root, [name for _, name in named])
    others = other_tables(text, step.table.name, project.objects)
    if errors and len(others) < len(named):
        raise MetadataError(errors)
    return others


def open_other_tables(
    step: Step, engine: Engine, text: str | None, *, for_silver: bool = False
) -> dict[str, FilterTable]:
    """Return the other objects' tables that a filter reads, by their names in the filter."""
    tables = {}
    for other in _read_by(step, text):
        names = [column.name for column in other.table.bronze_columns] + [STAMP] * (other.schema == "his")
        tables[other.name] = other.for_filter(engine.dialect, as_text(engine, _open(step, other, for_silver), names))
    return tables


def _open(step: Step, other: OtherTable, for_silver: bool) -> Snapshot:
    """Refuse a table that cannot be read. Treating it as empty would make the filter drop or delete rows."""
    tables = open_bronze_tables(replace(step, table=other.table), for_silver=for_silver)
    snapshot = tables.landing if other.schema == "dbo" else tables.history
    subject = f"{step.table.place.file}: a filter reads Bronze.{other.name}"
    if snapshot is None:
        raise TableNotFound(f"{subject}, which does not exist. Load {other.table.name} first.")
    if other.schema == "dbo" and tables.is_rolled_back:
        raise TableNotFound(f"{subject}, whose delivery was rolled back. Load a new delivery of it first.")
    require_all_files(snapshot, f"A filter of {step.table.name} reads it. Load it again, or restore it from a backup.")
    return snapshot
