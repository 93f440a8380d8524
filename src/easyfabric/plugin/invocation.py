"""The state that the nodes of one dbt command share."""

import atexit
import os
import threading
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import duckdb
from dbt.adapters.base import impl
from dbt.adapters.factory import get_adapter_by_type
from dbt.flags import get_flags
from dbt_common.invocation import get_invocation_id

from easyfabric import generator, runlog
from easyfabric.catalog.views import LakehouseCatalog, Name
from easyfabric.errors import EasyFabricError
from easyfabric.generator.hooks import hook_warnings
from easyfabric.generator.star_schemas import STAR_SCHEMA_FOLDERS
from easyfabric.lake.lakehouse import Lakehouse
from easyfabric.lake.snapshot import Snapshot
from easyfabric.load.models.input_record import InputRecord
from easyfabric.metadata import load_config, load_project
from easyfabric.metadata.model import Layer, Project, TableObject
from easyfabric.metadata.targets import follow_dbt
from easyfabric.operations.compiled_project import COMPILED_ROOT, COMPILES_INCREMENTS
from easyfabric.operations.load.run import Run, flush_or_warn
from easyfabric.plugin import manifest
from easyfabric.plugin.errors import show_warning
from easyfabric.sql.objects import column_types, steps


def _dbt_config() -> Any:
    return get_adapter_by_type("duckdb").config


def _bridge_of_this_thread() -> Any:
    return get_adapter_by_type("duckdb").connections.get_thread_connection().handle.cursor().easyfabric


def has_project() -> bool:
    """Return whether dbt has loaded a project. `dbt debug` connects with a profile alone."""
    return hasattr(_dbt_config(), "project_root")


def project_root() -> Path:
    return Path(os.environ.get(COMPILED_ROOT) or _dbt_config().project_root).resolve()


def is_dry_run() -> bool:
    flags = get_flags()
    return bool(getattr(flags, "EMPTY", False) or getattr(flags, "SAMPLE", None) or os.environ.get(COMPILED_ROOT))


class Invocation(Run):
    def __init__(self, con: duckdb.DuckDBPyConnection) -> None:
        config, flags = _dbt_config(), get_flags()
        self.id = get_invocation_id()
        self.root = project_root()
        project_vars = config.vars.to_dict()
        variables = project_vars | project_vars.get(config.project_name, {}) | config.cli_vars
        self.is_empty = bool(getattr(flags, "EMPTY", False))
        follow_dbt(config.target_name, is_named=bool(getattr(flags, "TARGET", None)))
        super().__init__(Lakehouse(load_config(self.root)), variables, config.clean_targets, show_warning)
        self.is_dry = is_dry_run()
        # `plan` and `lineage` compile a copy of the project, which has the generated files as they should be.
        self.only_compiles = bool(os.environ.get(COMPILED_ROOT))
        self.compiles_increments = bool(os.environ.get(COMPILES_INCREMENTS))
        self.catalog = LakehouseCatalog(con, self.lakehouse, manifest.relations_to_build())
        self.catalog.favors_upstream = bool(getattr(flags, "DEFER", False) and getattr(flags, "FAVOR_STATE", False))
        # The version that each incremental model had when is_incremental() was called.
        self.extended: dict[Name, Snapshot | None] = {}
        # By dbt's id of each model, how its inputs were rewritten since its last run, and what it reads in this one.
        self.rewrites: dict[str, list[str]] = {}
        self.input_records: dict[str, InputRecord] = {}
        # What our calls have raised. dbt's results have only the text of an error.
        self.own_errors: list[EasyFabricError] = []
        # The metadata, once a node has needed it and it had no mistake.
        self.project: Project | None = None
        self._objects: dict[str, TableObject] | None = None
        self._lock = threading.Lock()
        runlog.start_run("dbt", self.id, self.variables)
        # The handler gets only the log, or a notebook's process would keep every command's Invocation in memory.
        atexit.register(flush_or_warn, self.log, show_warning)
        _forget_repeated_flags()
        # From here on `easyfabric_bridge()` needs no query, which dbt would log three times.
        config.easyfabric_bridge = _bridge_of_this_thread

    @cached_property
    def objects(self) -> dict[str, TableObject]:
        return {name: table for name, table in self.all_objects.items() if table.is_active}

    @cached_property
    def tables_in_layers(self) -> set[tuple[str, str]]:
        """The schema and name of each table in Bronze, Silver and Gold. One listing serves the whole command."""
        layers: tuple[Layer, ...] = ("Bronze", "Silver", "Gold")
        schemas = [(layer, schema) for layer in layers for schema in self.catalog.schema_names(layer)]
        return {(each[1].lower(), name.lower()) for each in schemas for name in self.catalog.table_names(*each)}

    @property
    def all_objects(self) -> dict[str, TableObject]:
        """Return the objects, inactive ones too, after checking that the generated models match the metadata."""
        with self._lock:
            if self._objects is None:
                project = load_project(self.root)
                if not self.only_compiles:
                    self._require_current_models(project)
                self.project = project
                self._objects = {table.name: table for table in project.objects}
            return self._objects

    def _require_current_models(self, project: Project) -> None:
        for problem in hook_warnings(self.root):
            show_warning(str(problem))
        changes = generator.pending_changes(self.root, generator.render(project))
        changed = changes.paths
        # Exposures and the tests of references change no table, so an edit of model.yaml need not stop a load.
        stale = [path for path in changed if not path.startswith(STAR_SCHEMA_FOLDERS) and path not in changes.harmless]
        if changed and not stale:
            show_warning(f"{changed[0]} is out of date, which changes no load. Run `easyfabric generate`.")
        if stale:
            others = f" and {len(stale) - 1} more" if len(stale) > 1 else ""
            raise EasyFabricError(
                f"The generated files do not match the metadata: {stale[0]}{others}. Run `easyfabric generate`."
            )

    def declare_tables(self, objects: list[TableObject]) -> None:
        """Let the objects' tables read as empty where they do not exist."""
        for table in objects:
            for layer, schema in steps(replace(table, layers=("Bronze", *table.layers))):
                self.catalog.declared[layer, schema, table.name] = column_types(table, layer, schema)


def _forget_repeated_flags() -> None:
    """Undo a leak in dbt-adapters, which makes each command in one process slower than the last.

    Every command adds the adapter's behavior flags to a global list, and then inspects the stack for each entry.
    """
    flags = getattr(impl, "DEFAULT_BASE_BEHAVIOR_FLAGS", [])
    flags[:] = {flag["name"]: flag for flag in flags}.values()
