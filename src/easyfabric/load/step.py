"""`Step`: the connection, lakehouse and log with which one dbt node loads one object."""

import shutil
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import duckdb

from easyfabric.engines.duckdb_engine import DuckDBEngine
from easyfabric.engines.engine import Engine, row_count
from easyfabric.lake.lakehouse import Lakehouse
from easyfabric.lake.scratch import scratch_folder
from easyfabric.lake.session import LOAD_SETTINGS, session_settings
from easyfabric.lake.snapshot import Snapshot, open_table
from easyfabric.lake.table import Table
from easyfabric.load import recovery
from easyfabric.metadata.confidential import HIDDEN, Disclosure, any_confidential, disclosure_of, hidden_names
from easyfabric.metadata.model import Layer, Notebook, TableObject
from easyfabric.runlog import RunLog
from easyfabric.runlog.losses import log_loss
from easyfabric.runlog.recovery import Found
from easyfabric.sources.model import SourceFile
from easyfabric.sql.other_objects import names_in_filters
from easyfabric.wording import counted

NO_CHANGES = {"inserted": 0, "updated": 0, "deleted": 0}


@dataclass
class Step:
    table: TableObject
    con: duckdb.DuckDBPyConnection
    lakehouse: Lakehouse
    log: RunLog
    show_warning: Callable[[str], None]
    # The one-run override of MaxDeletePercent.
    allow_deletes: bool = False
    # The one-run request that a cursor load read everything.
    full_load: bool = False
    # The one-run requests that a feed's next delivery start its sequence anew, or may be mostly late events.
    restart_sequence: bool = False
    drop_late_events: bool = False
    summary: str = ""
    # The table that the node builds, and the number of its rows that the node wrote or removed.
    builds: tuple[Layer, str] | None = None
    rows_affected: int = 0
    # The delivered files whose names hold a confidential value.
    hidden_files: set[str] = field(default_factory=set)
    # The events of this build's later files that may belong before some of the next delivery, as a relation.
    later_events: str | None = None
    # The files that a FeedFormat has looked for beside its events, by their pattern.
    found_files: dict[str, list[SourceFile]] = field(default_factory=dict)
    # The snapshots of a feed that this build has searched the files for, by their time and place in the log.
    searched_snapshots: set[str] = field(default_factory=set)
    # The profile's DuckDB settings that are switched off while the step works.
    model_settings: Mapping[str, str] = field(default_factory=dict)
    _since: float = field(default_factory=time.monotonic)

    @cached_property
    def disclosure(self) -> Disclosure:
        """What this object's messages may quote. The error of a filter can also quote the objects that it reads."""
        own, others = disclosure_of(self.table), names_in_filters(self.table)
        # Unparsed text has no key, so it may be an erased person's.
        own = replace(own, quotes_unparsed_text=False) if self.has_erasures else own
        return (
            replace(own, is_confidential=True)
            if others and any_confidential(self.lakehouse.config.root, others)
            else own
        )

    @property
    def may_quote(self) -> dict[str, list[str]]:
        """The objects whose values a message may hold, each with the columns that are hidden."""
        others = () if self.disclosure.is_confidential else sorted(names_in_filters(self.table))
        return {name: [] for name in others} | {self.table.name: hidden_names(self.table)}

    @property
    def has_erasures(self) -> bool:
        return self.table.name in self.lakehouse.objects_with_erasures

    @cached_property
    def folder(self) -> Path:
        return scratch_folder(self.lakehouse.config.root) / uuid.uuid4().hex

    @cached_property
    def duckdb(self) -> Engine:
        return DuckDBEngine(self.con, self.folder)

    @cached_property
    def engine(self) -> Engine:
        """The engine of the history and Silver steps. Landing always uses DuckDB, so values have one text form."""
        if self.table.engine_traits.is_in_process:
            return self.duckdb
        from easyfabric.engines.spark_engine import SparkEngine

        return SparkEngine(self.table, self.lakehouse, self.con, self.disclosure)

    def silent(self) -> "Step":
        """Return a step for reading a file on trial. What it warns of is neither shown nor logged."""
        return Step(self.table, self.con, self.lakehouse, RunLog(self.lakehouse), lambda _: None, allow_deletes=True)

    def location(self, layer: Layer, schema: str) -> Table:
        return self.lakehouse.object_table(layer, schema, self.table)

    def open(self, layer: Layer, schema: str) -> Snapshot | None:
        name = (layer, schema, self.table.name)
        return recovery.open_watched(
            self.con, self.lakehouse, self.log, name, self.location(layer, schema), self.show_warning
        )

    def open_input(self, layer: Layer, schema: str) -> Snapshot | None:
        """Open a table that Silver is made from, which is upstream's where this lakehouse has none."""
        own, upstream = self.open(layer, schema), self.lakehouse.upstream
        if own is not None or upstream is None or not self.table.engine_traits.is_in_process:
            return own
        # The two Bronze tables belong together, so both come from one lakehouse.
        if layer == "Bronze" and any(open_table(self.location(layer, each)) for each in ("dbo", "his")):
            return None
        return open_table(upstream.object_table(layer, schema, self.table))

    def report_recovery(self, layer: Layer, schema: str, found: Found, snapshot: Snapshot | None) -> None:
        recovery.report(self.lakehouse, self.log, (layer, schema, self.table.name), found, snapshot, self.show_warning)

    def without_hidden_files(self, message: str) -> str:
        for name in sorted(self.hidden_files, key=len, reverse=True):
            message = message.replace(name, HIDDEN)
        return message

    def warn(self, message: str) -> None:
        message = self.without_hidden_files(message)
        self.log.add("WARNING", "Load", message, objectname=self.table.name)
        self.show_warning(f"{self.table.name}: {message}")

    def report_loss(self, layer: Layer, message: str) -> None:
        """Warn that this layer may be wrong from now on. `check` fails until someone accepts that."""
        message = self.without_hidden_files(message)
        schema = "his" if self.table.keep_history else "dbo"
        log_loss(self.log, message, self.table.name, layer=layer, schema=schema, may_quote=self.may_quote)
        self.show_warning(f"{self.table.name}: {message}")

    def record(self, layer: Layer, schema: str, status: str, message: str = "", **facts: Any) -> None:
        now = time.monotonic()
        context = {"layer": layer, "schema": schema, "status": status, "duration_seconds": round(now - self._since, 3)}
        self._since = now
        self.summary = self.without_hidden_files(message) or status
        for kind in facts.keys() & {"files", "files_skipped"}:
            facts[kind] = [HIDDEN if name in self.hidden_files else name for name in facts[kind]]
        if (layer, schema) == self.builds:
            self.rows_affected = _rows_affected(self.rows_affected, facts)
        self.log.add("EVENT", "Load", self.summary, objectname=self.table.name, context=context | facts)

    def run(self, notebook: Notebook | None, notebook_type: str) -> None:
        if notebook is not None:
            from easyfabric.notebooks.running import run_notebook

            run_notebook(notebook, notebook_type, self.table, self.lakehouse.config, self.disclosure)
            self.log.add(
                "INFO", "Notebook", f"{notebook_type} notebook {notebook.name} ran", objectname=self.table.name
            )

    def run_after(self, layer: Layer, notebook: Notebook | None, notebook_type: str) -> None:
        """Run a notebook that follows the load of `dbo`, and log what it does to that table to explain the count."""
        if notebook is None:
            return
        before = self.open(layer, "dbo")
        self.run(notebook, notebook_type)
        after = self.open(layer, "dbo")
        if before and after and (rows := row_count(self.duckdb, after)) != row_count(self.duckdb, before):
            facts = {"rows" if layer == "Bronze" else "live_keys": rows}
            self.record(layer, "dbo", "loaded", f"{counted(rows, 'row')} after {notebook.name}", **facts)

    @contextmanager
    def working(self) -> Iterator["Step"]:
        """Whatever was staged and not committed is gone afterwards."""
        try:
            with session_settings(self.con, LOAD_SETTINGS) as self.model_settings:
                yield self
        finally:
            for engine in {vars(self).get("duckdb"), vars(self).get("engine")}:
                if engine is not None:
                    with suppress(duckdb.Error):
                        engine.close()
            shutil.rmtree(self.folder, ignore_errors=True)


def _rows_affected(so_far: int, facts: Mapping[str, Any]) -> int:
    """A table that was replaced counts all its rows. Any other load adds its changes."""
    if "rows" in facts or (facts.get("rebuilt") and "live_keys" in facts):
        return int(facts.get("rows", facts.get("live_keys")))
    changes = [facts[kind] for kind in NO_CHANGES if kind in facts]
    return so_far + int(facts.get("rows_added", sum(changes)))


def changes_summary(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{number:,} {kind}" for kind, number in counts.items())
