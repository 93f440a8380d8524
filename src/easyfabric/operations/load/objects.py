"""`easyfabric load` from its first check to its summary."""

import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from duckdb import DuckDBPyConnection

from easyfabric.engines.database import open_like_a_build
from easyfabric.errors import EasyFabricError, MetadataError
from easyfabric.lake.lakehouse import Lakehouse
from easyfabric.load.delivery.unmatched_files import report_unmatched_files
from easyfabric.maintenance.counting import Count
from easyfabric.maintenance.scope import scope_of
from easyfabric.metadata import load_config, load_project
from easyfabric.metadata.dbt_files import clean_targets, project_variables
from easyfabric.metadata.model import Project, TableObject
from easyfabric.metadata.project import read_related
from easyfabric.metadata.targets import named_target, read_profile
from easyfabric.operations.load.dbt_only import left_to_a_build, require_no_dbt_settings
from easyfabric.operations.load.run import Run, flush_or_warn
from easyfabric.operations.load.schedule import Schedule
from easyfabric.operations.open_object import find_object
from easyfabric.report import load_runs
from easyfabric.report.builds import FailureLog
from easyfabric.report.summary import Summary
from easyfabric.runlog import start_run
from easyfabric.runlog.identity import current_identity
from easyfabric.sql.load_order import shard_numbers, waits
from easyfabric.sql.other_objects import names_in_filters, require_no_circle


@dataclass(frozen=True)
class Request:
    # No names stand for every active object.
    names: Sequence[str] = ()
    variables: Mapping[str, Any] = field(default_factory=dict)
    # This session's number, and the number of sessions.
    shard: tuple[int, int] | None = None
    threads: int | None = None


@dataclass(frozen=True)
class Outcome:
    has_loaded_all: bool
    summary: Summary
    notes: list[str]


def load_objects(
    root: Path, request: Request, show_warning: Callable[[str], None], show_error: Callable[[str], None]
) -> Outcome:
    """Raise if the load cannot start. An object that fails stops only those that wait for it."""
    own_id, started = str(uuid.uuid4()), datetime.now(UTC)
    start_run(load_runs.LOG_SOURCE, own_id, request.variables)
    try:
        variables = {**project_variables(root), **request.variables}
        start_run(load_runs.LOG_SOURCE, own_id, variables)
        run = Run(Lakehouse(load_config(root)), variables, clean_targets(root), show_warning)
        project = _related_objects(run, request.names) if request.names else load_project(root)
        with open_like_a_build(root) as con:
            try:
                return _load(run, con, project, request, _shard_facts(request, own_id), started, show_error)
            finally:
                flush_or_warn(run.log, show_warning)
    except (EasyFabricError, OSError) as error:
        log_failed_start(root, error, {"names": list(request.names), **_shard_facts(request, own_id)})
        raise


def _related_objects(run: Run, names: Sequence[str]) -> Project:
    """Read what a load of these objects needs, so that it takes no longer in a large project."""
    root = run.lakehouse.config.root
    wanted = {*map(str.lower, names), *run.named_in_variables, *run.lakehouse.objects_with_erasures}
    project, errors = read_related(root, wanted, names_in_filters)
    if errors:
        raise MetadataError(errors)
    has_order = any(layer.load_order is not None for t in project.objects for layer in (t.bronze, t.silver))
    # Through its load order, one named object may wait for an object that was not read, and that for another.
    return load_project(root) if has_order and len(names) > 1 else project


def log_failed_start(root: Path, error: Exception, facts: Mapping[str, Any]) -> None:
    failures = FailureLog(root, named_target(), category=load_runs.CATEGORY, facts=facts)
    failures.write_own_error(error if isinstance(error, EasyFabricError) else EasyFabricError(str(error)))


def _shard_facts(request: Request, own_id: str) -> dict[str, Any]:
    if request.shard is None:
        return {}
    identity = current_identity()
    given_id = identity.parent_run_id or (identity.run_id if identity.run_id != own_id else None)
    return {"shard": request.shard[0], "shards": request.shard[1], "given_id": given_id}


def _load(
    run: Run,
    con: DuckDBPyConnection,
    project: Project,
    request: Request,
    shard: Mapping[str, Any],
    started: datetime,
    show_error: Callable[[str], None],
) -> Outcome:
    active = {table.name: table for table in project.objects if table.is_active}
    tables, profile = list(active.values()), read_profile(project.config.root)
    require_no_circle(tables)
    run.require_fitting_variables(active)
    chosen, threads = _chosen(project, active, request), request.threads or profile.threads
    require_no_dbt_settings(project.config.root, list(chosen.values()))
    for warning in project.warnings:
        run.show_warning(str(warning))
    if shard:
        load_runs.log_shard(run.log, "started", shard)
    # A filter may read any object's restored table, but never one of another shard.
    run.erase_again(con, chosen.values() if shard else tables)
    has_loaded_all = Schedule(run, con, profile, chosen, show_error).load(waits(tables), threads)
    notes = list(left_to_a_build(project.config.root, list(chosen.values())))
    if not shard:
        counts = _sweep(run, con, project, run.tried_in_bronze, list(chosen.values()) if request.names else None)
    else:
        load_runs.log_shard(run.log, "passed" if has_loaded_all else "ended", shard)
        # A sweep beside another shard would count tables that are half loaded, so the last shard sweeps for all.
        if (night := load_runs.stored_night(run.lakehouse)) and night.is_over:
            counts = _sweep(run, con, project, set(active), None, night.started)
        else:
            counts, notes = [], [*notes, "Other shards have yet to end. The last one counts the tables."]
    return Outcome(has_loaded_all, run.summary(active, started, counts), notes)


def _chosen(project: Project, active: dict[str, TableObject], request: Request) -> dict[str, TableObject]:
    if request.shard:
        numbers = shard_numbers(list(active.values()), request.shard[1])
        return {name: table for name, table in active.items() if numbers[name] == request.shard[0]}
    named = [find_object(project, name) for name in request.names]
    for table in (each for each in named if not each.is_active):
        raise EasyFabricError(f"{table.place.file}: {table.name} is not active. Set `IsActive: true` to load it.")
    return {table.name: table for table in named} or active


def _sweep(
    run: Run,
    con: DuckDBPyConnection,
    project: Project,
    tried: set[str],
    only: Sequence[TableObject] | None,
    started: datetime | None = None,
) -> list[Count]:
    report_unmatched_files(con, run.lakehouse, run.log, project, tried, run.show_warning, started)
    return run.closing_sweep(con, lambda: scope_of(project, only)) or []
