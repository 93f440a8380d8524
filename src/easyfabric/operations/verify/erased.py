"""No table holds an erased key, as one can after a restore."""

from collections.abc import Iterator
from contextlib import suppress

import duckdb

from easyfabric.engines.database import open_like_a_build
from easyfabric.engines.engine import count
from easyfabric.errors import EasyFabricError
from easyfabric.lake.lakehouse import Lakehouse
from easyfabric.lake.snapshot import open_table
from easyfabric.load.erasure import shared_tables, state
from easyfabric.load.erasure.erased_keys import ErasedKeys, read_erased_keys
from easyfabric.load.erasure.erased_rows import erased_rows_in
from easyfabric.load.erasure.object_tables import rollback_copies
from easyfabric.load.erasure.restores import with_unowned_tables
from easyfabric.load.models.dimension_state import DimensionState
from easyfabric.load.step import Step
from easyfabric.metadata.model import Project
from easyfabric.operations.verify.erased_models import models_with_erased_people
from easyfabric.operations.verify.result import Name, Result
from easyfabric.runlog import RunLog
from easyfabric.sql.objects import OBJECT_TABLES
from easyfabric.wording import counted


def tables_with_erased_people(project: Project, lakehouse: Lakehouse) -> list[Result]:
    """Look at models too. This reads only the tables that are not known to have followed the erasures."""
    listed, names, results = lakehouse.objects_with_erasures, {table.name for table in project.objects}, list[Result]()
    if not listed:
        return results
    with open_like_a_build(project.config.root) as con:
        for table in (each for each in project.objects if each.name in listed or listed - names):
            step = Step(table, con, lakehouse, RunLog(lakehouse), lambda message: None)
            # A table or a list that cannot be read fails its own load.
            with suppress(EasyFabricError, duckdb.Error), step.working():
                results += verify_erasures(step, trusts_state=True) if table.is_active else ()
                results += models_with_erased_people(step, names)
    return results


def verify_erasures(step: Step, *, trusts_state: bool = False) -> list[Result]:
    """Return a result for each table that holds the object's erased keys."""
    if not (erased := read_erased_keys(step)):
        return []
    found: dict[Name, int] = {}
    for each in with_unowned_tables(step, erased):
        places = (*_in_own(each, erased, trusts_state), *_in_shared(each, erased, trusts_state))
        found |= {name: rows for name, rows in places if rows}
    about = f"of keys that were erased from {step.table.name}. A build of that object erases them again."
    return [
        Result(name, "differs", f"It holds {counted(rows, 'row')} {about}", rows, subject="erased keys")
        for name, rows in found.items()
    ]


def _in_own(step: Step, erased: ErasedKeys, trusts_state: bool) -> Iterator[tuple[Name, int]]:
    """That includes a table which the object no longer loads, such as a history from before KeepHistory: false."""
    places = {place: [step.location(*place)] for place in OBJECT_TABLES}
    places["Bronze", "rolled_back"] = rollback_copies(step)
    places["Bronze", "live"] = [step.lakehouse.live_rows_cache(step.table.name)]
    for (layer, schema), locations in places.items():
        tables = [table for table in map(open_table, locations) if table and not table.lost_files]
        tables = [table for table in tables if not (trusts_state and state.is_checked(table, erased))]
        yield (layer, schema, step.table.name), sum(erased_rows_in(step, erased, table) for table in tables)


def _in_shared(step: Step, erased: ErasedKeys, trusts_state: bool) -> Iterator[tuple[Name, int]]:
    for name in dict.fromkeys([shared_tables.REJECTS, *(places.table for places in erased.places)]):
        if (table := open_table(step.lakehouse.table(*name))) is None or table.lost_files:
            continue
        rows, listed = step.duckdb.relation(table), [places for places in erased.places if places.table == name]
        applied = state.applied_until(table, erased, step.table.name)
        if name == shared_tables.REJECTS and not (trusts_state and applied >= erased.listed_at):
            yield name, count(step.duckdb, rows, shared_tables.rejects_condition(step, erased, listed, rows))
        elif dimension := DimensionState.of(table):
            # After the erasure, somebody else may bring a member with the same business key, such as a city.
            later = [places for places in listed if places.listed_at > applied]
            yield name, count(step.duckdb, rows, erased.is_among(later, "rows", shared_tables.member_text(dimension)))
