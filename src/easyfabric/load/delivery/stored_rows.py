"""What an API's connector has to know of the lakehouse: its parent's rows, and whether a read lacks live keys."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from easyfabric.engines.engine import as_text, count
from easyfabric.errors import MetadataError, ParentNotLoaded
from easyfabric.lake.lost_files import require_all_files
from easyfabric.lake.snapshot import Snapshot
from easyfabric.load.bronze.tables import open_bronze_tables
from easyfabric.load.erasure.erased_keys import read_erased_keys
from easyfabric.load.step import Step
from easyfabric.metadata.model import STAMP
from easyfabric.metadata.parents import placeholders
from easyfabric.metadata.project import read_related
from easyfabric.metadata.source_field import Field
from easyfabric.sources.connections.protocol import ParentRow
from easyfabric.sql.dialect import DUCKDB
from easyfabric.sql.landing import LandingPlan
from easyfabric.sql.versions import Versions


class StoredRows:
    def __init__(self, step: Step, history: Snapshot | None = None) -> None:
        self._step, self._history = step, history

    @cached_property
    def _key_plan(self) -> LandingPlan:
        """A cursor may read only the keys, so the plan has no other column unless an expression needs them."""
        table = self._step.table
        key = tuple(column for column in table.bronze_columns if column.is_key)
        return LandingPlan(table if any(column.source_expression for column in key) else replace(table, columns=key))

    @property
    def key(self) -> list[str]:
        labels: list[str] = []
        for column in (column for column in self._step.table.bronze_columns if column.is_key):
            reads = self._key_plan.expressions[column.name].reads if column.source_expression else None
            labels += [Field.of(column).label] if reads is None else [name.removeprefix("source ") for name in reads]
        return list(dict.fromkeys(labels))

    def absent_keys(self, source_sql: str) -> int | None:
        step, key, plan = self._step, self._step.table.key, self._key_plan
        if self._history is None or not all(map(self._history.stored_name, key)):
            return None
        live = _live_rows(step, self._history, key)
        read = plan.computed(f"({plan.read(source_sql, 0)[0]})")
        return count(step.duckdb, f"({Versions(DUCKDB, key).without_keys_of(live, read)})")

    @cached_property
    def parent_rows(self) -> list[ParentRow]:
        table, engine = self._step.table, self._step.duckdb
        step = self._parent_step()
        parent, tables = step.table, open_bronze_tables(step)
        snapshot = tables.history if parent.keep_history else tables.landing
        names = {name: column.name for name in placeholders(table) if (column := parent.bronze_column(name))}
        # Without its rows the object would be empty, and lose all its keys.
        if snapshot is None or not all(map(snapshot.stored_name, names.values())):
            raise ParentNotLoaded(
                f"{table.place.file}: its Parent {parent.name} has not loaded {', '.join(names.values())} yet. "
                f"Build {parent.name} first."
            )
        require_all_files(snapshot, f"It is the Parent of {table.name}. Load it again, or restore it from a backup.")
        columns = [column.name for column in parent.bronze_columns]
        rows = _live_rows(step, snapshot, columns) if parent.keep_history else as_text(engine, snapshot, columns)
        tests = [f"{DUCKDB.quote(name)} <> ''" for name in names.values()]
        if is_erased := read_erased_keys(step).condition(dict.fromkeys(columns, "VARCHAR")):
            tests.append(f"not {is_erased}")
        wanted = DUCKDB.listed(names.values())
        found = engine.rows(f"select distinct {wanted} from {rows} where {' and '.join(tests)} order by all")
        stored = list(names.values())
        return [ParentRow(dict(zip(names, row, strict=True)), step.disclosure.row(stored, row)) for row in found]

    def _parent_step(self) -> Step:
        project, errors = read_related(self._step.lakehouse.config.root, [self._step.table.parent or ""])
        parent = next((table for table in project.objects if table.name == self._step.table.parent), None)
        if parent is None:
            raise MetadataError(errors)
        step = replace(self._step, table=parent)
        step.folder = self._step.folder
        return step


def _live_rows(step: Step, history: Snapshot, columns: Sequence[str]) -> str:
    return f"({Versions(DUCKDB, step.table.key).live(as_text(step.duckdb, history, [*columns, STAMP]))})"
