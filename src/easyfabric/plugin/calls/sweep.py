"""The sweep after a run, and the `sweep` macro."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC
from typing import Any

from dbt_common.invocation import get_invocation_started_at

from easyfabric import report
from easyfabric.errors import EasyFabricError
from easyfabric.load.delivery.unmatched_files import report_unmatched_files
from easyfabric.load.models.events import log_model
from easyfabric.maintenance.scope import project_scope, scope_of
from easyfabric.maintenance.sweeps import choose_scope
from easyfabric.metadata import ConfigManager
from easyfabric.metadata.dbt_files import as_list
from easyfabric.operations.load.run import flush_or_warn
from easyfabric.plugin.arguments import name_of
from easyfabric.plugin.builds import log_end_of_build
from easyfabric.plugin.column_lineage import follow_columns
from easyfabric.plugin.errors import show_warning
from easyfabric.plugin.results import failure_of, log_tests_and_freshness, logs_loads, why_skipped
from easyfabric.plugin.session import Session
from easyfabric.plugin.summary import build_end
from easyfabric.wording import counted


def after_run(session: Session, results: Sequence[Any]) -> str:
    outcome, warnings = _log_and_sweep(session, results), []
    # The start of the run has reported metadata that cannot be used.
    with suppress(EasyFabricError):
        warnings = follow_columns(session.run, session.run.all_objects.values())
    # Under --warn-error a warning ends this hook, so these come after the log is written.
    for warning in warnings:
        show_warning(warning)
    return outcome


def _log_and_sweep(session: Session, results: Sequence[Any]) -> str:
    if session.run.is_dry:
        return "No sweep: --empty and --sample change no table."
    for result in results:
        _log_if_unfinished(session, result, results)
    log_tests_and_freshness(session.run, results)
    log_end_of_build(session.run, results)
    _warn_of_files_and_metadata(session)
    run = session.run
    counts = run.closing_sweep(
        session.con, lambda: scope_of(run.project) if run.project else project_scope(ConfigManager(run.root))
    )
    # The start of the run has reported metadata that cannot be used.
    with suppress(EasyFabricError):
        if end := build_end():
            end.summary = run.summary(run.objects, get_invocation_started_at().replace(tzinfo=UTC), counts or [])
    if counts is None:
        return "The sweep did not finish."
    return f"Swept {counted(len(counts), 'table')}. Run `easyfabric check` to review the counts."


def after_tests(session: Session, results: Sequence[Any]) -> None:
    """Log the results of `dbt test` or `dbt source freshness`, after which nothing is swept."""
    if not session.run.is_dry:
        log_tests_and_freshness(session.run, results)
        flush_or_warn(session.run.log, show_warning)


def sweep(
    session: Session, folder: Any, model: Any, layers: Any, schemas: Any, except_folders: Any, except_files: Any
) -> str:
    try:
        scope = choose_scope(
            ConfigManager(session.run.root),
            folder=folder,
            model=model,
            layers=as_list(layers),
            schemas=as_list(schemas),
            except_folders=as_list(except_folders) or (),
            except_files=as_list(except_files) or (),
        )
        counts = session.run.sweep(session.con, scope)
    except ValueError as error:
        raise EasyFabricError(str(error)) from None
    return report.format_counts(counts)


def _warn_of_files_and_metadata(session: Session) -> None:
    run = session.run
    if not (built := run.tried_in_bronze) or (project := run.project) is None:
        return
    report_unmatched_files(session.con, run.lakehouse, run.log, project, built, show_warning)
    # `generate` shows these before the build, and plain dbt never does.
    if project.warnings and (end := build_end()):
        listed = counted(len(project.warnings), "warning")
        end.warnings.append(f"The metadata has {listed}. Run `easyfabric validate`.")


def _log_if_unfinished(session: Session, result: Any, results: Sequence[Any]) -> None:
    run, node = session.run, result.node
    if not logs_loads(node):
        return
    if result.status == "skipped":
        log_model(run.log, name_of(node), "skipped", why_skipped(node, results), 0)
    elif result.status == "error" and name_of(node) not in run.logged_failures:
        message, facts = failure_of(run, result)
        log_model(run.log, name_of(node), "failed", message, result.execution_time, **facts)
