"""A fact equals its model run whole. A dimension holds its model's values, and has one number for each member."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import duckdb

from easyfabric.catalog.views import LakehouseCatalog, tables_named
from easyfabric.catalog.workspace import Key
from easyfabric.errors import EasyFabricError
from easyfabric.lake.read import relation
from easyfabric.lake.snapshot import Snapshot
from easyfabric.load.models.columns import storable
from easyfabric.load.models.dimension_state import GIVEN_START, TAKEN_BACK, DimensionState, with_taken_back
from easyfabric.load.models.fact.state import FactState
from easyfabric.metadata.confidential import Disclosure
from easyfabric.operations.verify.compare import SURPLUS, count_unequal, result_of, unequal_rows
from easyfabric.operations.verify.result import Name, Result
from easyfabric.sql.clock import reads_clock
from easyfabric.sql.dialect import DUCKDB
from easyfabric.sqltext import quote

_NEEDS_VARIABLE = "Its SQL reads an environment variable that is not set here."


def verify_dimension(model: "StoredModel") -> Result:
    con, name, stored, disclosure = model.con, model.name, model.stored, model.disclosure
    state = DimensionState.of(stored)
    assert state is not None
    rows, key = relation(con, stored), state.business_key
    for unique in ([state.number], [*key, GIVEN_START] if state.valid_from else key):
        repeated = (
            f"select *, 1 as {SURPLUS} from {rows} qualify row_number() over (partition by {DUCKDB.listed(unique)}) > 1"
        )
        result = result_of(con, name, repeated, key, disclosure, "too many for one number or one member")
        if result.differs:
            return result
    if state.stored_query is None:
        return Result(name, "skipped", "It is a Python model, or has not been built by this release.")
    if state.query is None:
        return Result(name, "skipped", _NEEDS_VARIABLE)
    rows = f"(select * from {with_taken_back(rows)} where {TAKEN_BACK} is not true)"
    if state.valid_from:
        rows = f"(select * replace ({GIVEN_START} as {quote(state.valid_from)}) from {rows})"

    def lacking(values: str, query: str) -> str:
        return f"select *, 1 as {SURPLUS} from (select {values} from ({query}) except select {values} from {rows})"

    return model.compare(state.query, key, lacking, "unlike what its model gives")


def verify_fact(model: "StoredModel") -> Result:
    con, name, stored = model.con, model.name, model.stored
    state = FactState.of(stored)
    assert state is not None
    if state.query is None:
        return Result(name, "skipped", _NEEDS_VARIABLE)

    def unequal(values: str, query: str) -> str:
        found, expected = (f"(select {values} from {rows})" for rows in (relation(con, stored), f"({query})"))
        return count_unequal(unequal_rows(found, expected, list(stored.columns)), state.unique_key)

    return model.compare(state.query, state.unique_key, unequal, "unlike its model run whole")


@dataclass(frozen=True)
class StoredModel:
    con: duckdb.DuckDBPyConnection
    catalog: LakehouseCatalog
    name: Name
    stored: Snapshot
    disclosure: Disclosure
    # Gives the models that `load` has left behind. It reads the log, so it is asked only when rows differ.
    behind: Callable[[], Collection[Name]]

    def compare(self, sql: str, key: Sequence[str], wrong: Callable[[str, str], str], fault: str) -> Result:
        """`wrong` selects the wrong rows, given the values to compare and the model's query."""
        con, name = self.con, self.name
        try:
            self.catalog.prepare(con, sql)
            query, types = storable(con, sql)
        except (duckdb.Error, EasyFabricError) as error:
            # DuckDB raises the same class of error for a database that only dbt attaches.
            if isinstance(error, duckdb.BinderException) and "column" in str(error).splitlines()[0].lower():
                return Result(name, "differs", "Its last build read a column that is no longer there.")
            for table in tables_named(sql) if isinstance(error, duckdb.CatalogException) else ():
                if f"name {table[2]} does not exist" in str(error):
                    return Result(name, "differs", f"Its last build read {'.'.join(table)}, which is no longer there.")
            return Result(name, "skipped", "Its SQL does not run outside dbt.", cause=self.disclosure.error(error))
        if types.items() - self.stored.types.items():
            return Result(name, "differs", "It lacks the columns and types that its model gives.")
        # The order in which floating-point numbers are added decides their last digits.
        values = ", ".join(
            f"printf('%.10e', {quote(column)}) as {quote(column)}" if kind == "DOUBLE" else quote(column)
            for column, kind in types.items()
        )
        result = result_of(con, name, wrong(values, query), key, self.disclosure, fault)
        if result.differs and self._reads_clock(sql):
            reason = "Its model reads the clock or random numbers, so it cannot be worked out again."
            return Result(name, "skipped", reason)
        if result.differs and name in self.behind():
            return Result(name, "skipped", "It is behind `easyfabric load`. Verify it after `easyfabric build`.")
        return result

    def _reads_clock(self, sql: str) -> bool:
        """Look only at the views and macros that this model reads, as the database also has those of others."""
        read: set[Key] = set()
        self.catalog.prepare(self.con, sql, read)
        return any(map(reads_clock, [sql, *(self.catalog.workspace.entries[key].body for key in read)]))
