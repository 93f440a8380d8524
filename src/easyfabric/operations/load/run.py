"""What `dbt build` and `easyfabric load` both do before, around and after the steps of their objects."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

from duckdb import DuckDBPyConnection

from easyfabric import report
from easyfabric.errors import EasyFabricError
from easyfabric.lake.lakehouse import Lakehouse
from easyfabric.load.erasure.restores import erase_again
from easyfabric.load.nodes import load_table
from easyfabric.load.step import Step
from easyfabric.maintenance.counting import Count, count_and_log
from easyfabric.maintenance.scope import Scope
from easyfabric.metadata.dbt_files import as_list
from easyfabric.metadata.model import Layer, TableObject
from easyfabric.report.summary import Summary, summarize_run
from easyfabric.runlog import RunLog
from easyfabric.sql.objects import OBJECT_TABLES

# A commit for each log row would double the time of a build of small objects.
_SECONDS_BETWEEN_FLUSHES = 5
_MOST_CAUSES_NAMED = 3
_ONE_RUN_VARIABLES = ("allow_deletes", "full_load", "restart_sequence", "drop_late_events")


class Run:
    """The state that the threads of one command share. `variables` are dbt's vars."""

    def __init__(
        self,
        lakehouse: Lakehouse,
        variables: Mapping[str, Any],
        clean_targets: Iterable[str],
        show_warning: Callable[[str], None],
    ) -> None:
        lakehouse.require_apart_from(clean_targets)
        lakehouse.require_finished_restore()
        self.lakehouse, self.variables, self.show_warning = lakehouse, variables, show_warning
        self.log = RunLog(lakehouse)
        self.logged_failures: set[tuple[Layer, str, str]] = set()
        self._seconds_spent: dict[tuple[str, Layer], float] = {}
        self._flushed = time.monotonic()

    def _named_by(self, variable: str) -> list[str]:
        """Return the objects for which this command sets a one-run variable."""
        return [name.lower() for name in as_list(self.variables.get(variable)) or []]

    @property
    def named_in_variables(self) -> set[str]:
        return {name for variable in _ONE_RUN_VARIABLES for name in self._named_by(variable)}

    def require_fitting_variables(self, active: Mapping[str, TableObject]) -> None:
        cursors = [name for name, table in active.items() if table.load_traits.reads_from_cursor]
        feeds = [name for name, table in active.items() if table.is_sequenced_feed]
        replayed = [name for name, table in active.items() if table.feed_traits and table.feed_traits.has_replays]
        for variable, fitting, setting in (
            ("allow_deletes", active, ""),
            ("full_load", cursors, " with `LoadMode: cursor`"),
            ("restart_sequence", feeds, " with `LoadMode: changes` and SequenceBy"),
            ("drop_late_events", feeds + replayed, " with `LoadMode: changes` and SequenceBy"),
        ):
            if unknown := [name for name in self._named_by(variable) if name not in fitting]:
                raise EasyFabricError(
                    f"The variable {variable} names {unknown[0]}, which is not an active object{setting}."
                )

    def erase_again(self, con: DuckDBPyConnection, objects: Iterable[TableObject]) -> dict[str, str]:
        """Erase the people whom a restore has brought back. Return the tables that may not be read, with the reason."""
        refusals: dict[str, str] = {}
        listed, by_name = self.lakehouse.objects_with_erasures, {each.name: each for each in objects}
        # After a restore, a list under another name may be that of any object.
        for table in (each for name, each in by_name.items() if name in listed or listed - by_name.keys()):
            # Imported here, so that a run without erasures starts sooner.
            from easyfabric.operations.erase.erasure import repeat_format_2_erasures

            with Step(table, con, self.lakehouse, self.log, self.show_warning).working() as step:
                try:
                    repeat_format_2_erasures(step)
                    refusals |= erase_again(step)
                except EasyFabricError as error:
                    # The other objects go on. This one's own steps try again, and fail with the same message.
                    refusals |= {step.location(*each).uri: str(error) for each in OBJECT_TABLES}
        return refusals

    def load(self, con: DuckDBPyConnection, table: TableObject, layer: Layer, schema: str) -> Step:
        name = table.name
        step = Step(table, con, self.lakehouse, self.log, self.show_warning, name in self._named_by("allow_deletes"))
        step.full_load = name in self._named_by("full_load")
        step.restart_sequence = name in self._named_by("restart_sequence")
        step.drop_late_events = name in self._named_by("drop_late_events")
        try:
            self._seconds_spent[name, layer] = load_table(
                step, layer, schema, self._seconds_spent.get((name, layer), 0)
            )
        except EasyFabricError:
            self.logged_failures.add((layer, schema, name))
            raise
        finally:
            self._flush_log_if_due()
        return step

    @property
    def tried_in_bronze(self) -> set[str]:
        loaded = {name for name, layer in self._seconds_spent if layer == "Bronze"}
        return loaded | {name for layer, _, name in self.logged_failures if layer == "Bronze"}

    def _flush_log_if_due(self) -> None:
        if time.monotonic() - self._flushed >= _SECONDS_BETWEEN_FLUSHES:
            self._flushed = time.monotonic()
            with suppress(EasyFabricError):
                self.log.flush()

    def sweep(self, con: DuckDBPyConnection, scope: Scope) -> list[Count]:
        # The run's own lakehouse remembers the logs that it has read.
        counts = count_and_log(self.lakehouse, scope).counts
        report.refresh_monitoring(con, self.lakehouse, self.variables, self.show_warning)
        return counts

    def closing_sweep(self, con: DuckDBPyConnection, scope: Callable[[], Scope]) -> list[Count] | None:
        """Return None if the sweep failed. The tables are loaded all the same, and `check` reports the gap."""
        flush_or_warn(self.log, self.show_warning)
        try:
            return self.sweep(con, scope())
        except Exception as error:
            self.show_warning(f"The sweep failed, which does not fail the build: {error}")
            return None

    def summary(self, objects: Mapping[str, TableObject], started: datetime, counts: Sequence[Count]) -> Summary:
        try:
            return summarize_run(self.lakehouse, objects, started, counts)
        except (EasyFabricError, OSError):
            # The sweep has warned of a log that cannot be read.
            return Summary()


def flush_or_warn(log: RunLog, show_warning: Callable[[str], None]) -> None:
    try:
        log.flush()
    except EasyFabricError as error:
        show_warning(f"The log was not written. {error}")


def skipped_because_of(failed: Iterable[str]) -> str:
    if not (names := sorted(failed)):
        return "The run was stopped before it."
    others = len(names) - _MOST_CAUSES_NAMED
    named = " and ".join(names[:_MOST_CAUSES_NAMED]) + (f" and {others} more" if others > 0 else "")
    return f"It was skipped because {named} failed."
