"""Which tables are verified, and in which order."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache, partial

import duckdb

from easyfabric.catalog.query_inputs import path_of
from easyfabric.catalog.views import LakehouseCatalog
from easyfabric.engines.database import open_like_a_build
from easyfabric.errors import EasyFabricError
from easyfabric.lake.lakehouse import Lakehouse
from easyfabric.lake.lost_files import describe_lost_files
from easyfabric.lake.snapshot import Snapshot, open_table
from easyfabric.lake.stores.storage import without_secrets
from easyfabric.load.models.dimension_state import DimensionState
from easyfabric.load.models.fact.state import FactState
from easyfabric.load.step import Step
from easyfabric.metadata.confidential import HIDE_ALL, SHOW_ALL, Disclosure, hidden_columns
from easyfabric.metadata.model import Layer, Project, TableObject
from easyfabric.operations.stored_models import read_models
from easyfabric.operations.verify.bronze import verify_history
from easyfabric.operations.verify.erased import tables_with_erased_people, verify_erasures
from easyfabric.operations.verify.models import StoredModel, verify_dimension, verify_fact
from easyfabric.operations.verify.records import models_only_behind
from easyfabric.operations.verify.result import Name, Result, Subject
from easyfabric.operations.verify.silver import SilverRebuild
from easyfabric.operations.verify.source import verify_source
from easyfabric.runlog import RunLog
from easyfabric.sql.objects import steps


def verify(project: Project, only: Sequence[TableObject] = (), sources: Collection[str] = ()) -> list[Result]:
    """Verify these objects, or else all objects and models. `sources` names those to compare with their source."""
    lakehouse, results = Lakehouse(project.config), []
    lakehouse.require_finished_restore()
    with open_like_a_build(project.config.root) as con:
        for table in only or [table for table in project.objects if table.is_active]:
            # Looking changes nothing, so this log is never flushed.
            with Step(table, con, lakehouse, RunLog(lakehouse), lambda message: None).working() as step:
                results += _verify_object(step, with_source=table.name in sources)
        if only:
            return results
        results += _verify_models(con, project, lakehouse)
    wrong = {result.name for result in results if result.differs}
    holding = {each.name: each for each in tables_with_erased_people(project, lakehouse) if each.name not in wrong}
    return [*(result for result in results if result.name not in holding), *holding.values()]


def _attempt(
    name: Name, disclosure: Disclosure, work: Callable[[], list[Result]], subject: Subject = "rows"
) -> list[Result]:
    """A table that cannot be read is not right, and must not keep the others from being verified."""
    try:
        return work()
    except EasyFabricError as error:
        cause = disclosure.message(error)
    except (duckdb.Error, OSError) as error:
        cause = disclosure.error(error, without_secrets(error))
    return [Result(name, "differs", "It cannot be verified.", subject=subject, cause=cause)]


def _verify_object(step: Step, *, with_source: bool) -> list[Result]:
    table, upstream = step.table, step.lakehouse.upstream
    bronze: Name = ("Bronze", "his" if table.keep_history else "dbo", table.name)
    stored: dict[tuple[Layer, str], Snapshot | None] = {}
    results: list[Result] = []

    def look_at(layer: Layer, schema: str) -> list[Result]:
        snapshot = stored[layer, schema] = open_table(step.location(layer, schema))
        loss = describe_lost_files(snapshot) if snapshot else None
        return [Result((layer, schema, table.name), "differs", f"{loss}.")] if loss else []

    def upstreams(layer: Layer, schema: str) -> Snapshot | None:
        return open_table(upstream.table(layer, schema, table.name)) if upstream else None

    for layer, schema in dict.fromkeys([*steps(table), bronze[:2]]):
        results += _attempt((layer, schema, table.name), step.disclosure, partial(look_at, layer, schema))
    if results := results or _attempt(bronze, step.disclosure, lambda: verify_erasures(step)):
        # A table that lost files cannot be compared, and a key that differs may be an erased one.
        return results
    if not any(stored.values()):
        return [Result(bronze, "skipped", "It has not been built.")]
    own = stored[bronze[:2]]
    if (source := own or upstreams(*bronze[:2])) is None:
        is_replaced = table.bronze.replacement or table.silver.replacement
        return [Result(bronze, "skipped" if is_replaced else "differs", "It does not exist.")]
    if own is not None and table.keep_history:
        results += _attempt(bronze, step.disclosure, lambda: [verify_history(step, own, stored.get(("Bronze", "dbo")))])
    # A table that only upstream has is read from there, so it is not missing.
    silver = {
        schema: snapshot
        for (layer, schema), snapshot in stored.items()
        if layer == "Silver" and (snapshot or not upstreams(layer, schema))
    }
    if silver and table.silver.replacement:
        results.append(Result(("Silver", "dbo", table.name), "skipped", "A notebook makes it."))
    elif silver:
        rebuild = SilverRebuild(step, source)
        for schema, snapshot in silver.items():
            name: Name = ("Silver", schema, table.name)
            results += _attempt(name, step.disclosure, partial(rebuild.verify, name, snapshot))
    if with_source and own is not None:
        results += _attempt(bronze, step.disclosure, lambda: [verify_source(step, own)], "source")
    return results


def _verify_models(con: duckdb.DuckDBPyConnection, project: Project, lakehouse: Lakehouse) -> Iterator[Result]:
    # A model holds erased people until its next build, and theirs are then the keys that differ.
    hides_values = lakehouse.objects_with_erasures or any(map(hidden_columns, project.objects))
    disclosure = HIDE_ALL if hides_values else SHOW_ALL
    objects, models = {table.name: table for table in project.objects}, read_models(project)
    catalog, behind = LakehouseCatalog(con, lakehouse), cache(partial(models_only_behind, lakehouse, objects))

    def verify_model(name: Name) -> list[Result]:
        stored = open_table(lakehouse.table(*name))
        check = verify_dimension if DimensionState.of(stored) else verify_fact if FactState.of(stored) else None
        if stored is None or check is None:
            return []
        if loss := describe_lost_files(stored):
            return [Result(name, "differs", f"{loss}.")]
        return [check(StoredModel(con, catalog, name, stored, disclosure, behind))]

    layers: tuple[Layer, ...] = ("Silver", "Gold")
    names = [
        (layer, schema, table)
        for layer in layers
        for schema in lakehouse.schema_names(layer)
        for table in lakehouse.table_names(layer, schema)
        if layer == "Gold" or table not in objects
    ]
    for name in names:
        for result in _attempt(name, disclosure, partial(verify_model, name)):
            # No build would ever mend another tool's table, or that of a model which was removed.
            is_unbuilt = result.differs and models is not None and path_of(*name) not in models
            yield Result(name, "skipped", "No model in target/manifest.json builds it.") if is_unbuilt else result
