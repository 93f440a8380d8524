"""Storing users' models."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import duckdb

from easyfabric.errors import EasyFabricError
from easyfabric.lake.scratch import staging_folder
from easyfabric.lake.snapshot import open_table
from easyfabric.lake.stores.storage import without_secrets
from easyfabric.load.hidden_bounds import confidential_digest, record_classification
from easyfabric.load.models.build import ModelBuild
from easyfabric.load.models.columns import storable
from easyfabric.load.models.dimension_state import DimensionState
from easyfabric.load.models.events import log_model
from easyfabric.load.models.incremental import version_to_extend
from easyfabric.load.models.materializations import MATERIALIZATIONS
from easyfabric.load.models.placement import require_unreserved
from easyfabric.load.models.settings import ModelSettings
from easyfabric.load.models.snapshot import snapshot_rows, snapshot_to_extend
from easyfabric.load.recovery import open_watched, report
from easyfabric.metadata.confidential import Disclosure
from easyfabric.plugin.arguments import name_of
from easyfabric.plugin.calls.relations import is_in_lakehouse, is_own_table
from easyfabric.plugin.calls.rewrites import record_of
from easyfabric.plugin.errors import show_warning
from easyfabric.plugin.inputs import inputs_of, scratch_of
from easyfabric.plugin.lineage import disclosure_of_node, environment_variables, objects_referred_to
from easyfabric.plugin.session import Session
from easyfabric.report.monitoring import MODELS
from easyfabric.runlog.recovery import log_recovery


def can_be_extended(session: Session, relation: Any) -> bool:
    if session.run.only_compiles:
        return session.run.compiles_increments
    if not is_in_lakehouse(session, relation):
        return is_own_table(session, relation)
    run, name = session.run, name_of(relation)
    if name not in run.extended:
        table, is_monitoring = run.lakehouse.table(*name), name[:2] == ("Meta", "dbo") and name[2] in MODELS
        run.extended[name] = None if run.is_dry else version_to_extend(table, is_derived_from_log=is_monitoring)
    return run.extended[name] is not None


def check_out(session: Session, relation: Any, node: Mapping[str, Any]) -> bool:
    """Let dbt's own materialization build a seed or snapshot in memory. Return whether it starts from stored rows."""
    run, name = session.run, name_of(relation)
    require_unreserved(name, run.objects, node["original_file_path"])
    ModelSettings.of(node)
    is_snapshot = node["config"]["materialized"] == "snapshot"
    base = run.extended[name] = snapshot_to_extend(run.lakehouse.table(*name)) if is_snapshot else None
    session.checked_out = name
    run.catalog.hold_in_memory(session.con, name, snapshot_rows(session.con, base) if base else None)
    return base is not None


@contextmanager
def _hiding_values(disclosure: Disclosure) -> Iterator[None]:
    """Keep values off the console too. It does show a mistake in the SQL, which DuckDB finds before it reads a row."""
    try:
        yield
    except (duckdb.ParserException, duckdb.BinderException, duckdb.CatalogException):
        raise
    except duckdb.Error as error:
        raise EasyFabricError(disclosure.error(error, without_secrets(error))) from None


def store(
    session: Session, relation: Any, query: str, node: Mapping[str, Any], is_incremental: bool
) -> tuple[str, int | None]:
    """Return a summary, and the number of rows that the node's query gave."""
    run, name = session.run, name_of(relation)
    require_unreserved(name, run.objects, "This model")
    if run.is_dry:
        # A dry run refuses the same settings as a real one.
        ModelSettings.of(node)
        session.prepare(query)
        rows = storable(session.con, query)[0]
        run.catalog.hold_in_memory(session.con, name, rows, append=is_incremental and bool(node.get("batch")))
        return "built in memory", None

    def report_loss(message: str) -> None:
        log_recovery(run.log, name, "lost_files", message)
        show_warning(message)

    started = time.monotonic()
    # These build on their own rows, so a restore or a deletion loses something. Other models are simply rebuilt.
    is_watched = node["config"]["materialized"] in ("dimension", "incremental", "snapshot") and name[0] != "Meta"
    disclosure = disclosure_of_node(run, node["unique_id"])
    table = run.lakehouse.model_table(*name, is_confidential=disclosure.is_confidential)
    watched = open_watched(session.con, run.lakehouse, run.log, name, table, show_warning) if is_watched else None
    if watched and DimensionState.of(watched) and watched.restored_by_others:
        report(run.lakehouse, run.log, name, "restored", watched, show_warning)
    with _hiding_values(disclosure), staging_folder(run.root) as folder:
        # is_incremental() opened the table by its name alone.
        extends = opened.as_version_of(table) if is_incremental and (opened := run.extended.get(name)) else None
        if is_incremental and node.get("batch"):
            # dbt itself decides whether a batch is incremental, and each builds on the one before.
            extends = version_to_extend(table, is_derived_from_log=False)
        build = ModelBuild(
            session.con,
            name[0],
            table,
            node,
            query,
            session.prepare,
            folder,
            report_loss,
            extends,
            show_warning,
            disclosure,
            inputs_of(session),
            record_of(session, node, is_incremental),
            environment_variables(),
            partial(scratch_of, session),
        )
        stored = MATERIALIZATIONS[node["config"]["materialized"]](build)
    record_classification(table, confidential_digest(run.all_objects.values()))
    run.catalog.release(session.con, name)
    facts: dict[str, Any] = {"reads": objects_referred_to(run, node["unique_id"])}
    # After an erasure, this shows whether any model's table has gone back to before it.
    if (is_watched or run.lakehouse.objects_with_erasures) and (written := open_table(table)):
        facts["commit"] = str(written.provenance.commit)
    log_model(run.log, name, "loaded", stored.summary, time.monotonic() - started, stored.rows, **facts)
    return stored.summary, stored.rows if stored.affected is None else stored.affected
