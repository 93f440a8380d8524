"""Users' models after an erasure: which of them a rebuild cleans, and dropping their old versions afterwards."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

import duckdb

from easyfabric.catalog.query_inputs import path_of
from easyfabric.catalog.views import layer_named
from easyfabric.engines.database import open_like_a_build
from easyfabric.engines.engine import count
from easyfabric.errors import EasyFabricError
from easyfabric.lake.lakehouse import Lakehouse
from easyfabric.lake.table import Table
from easyfabric.lake.upkeep import purge
from easyfabric.load.erasure.erased_keys import read_erased_keys
from easyfabric.load.erasure.shared_tables import erase_from_dimension, member_text
from easyfabric.load.models.dimension_state import DimensionState
from easyfabric.load.models.query_input import Path
from easyfabric.load.step import Step
from easyfabric.metadata.model import Project
from easyfabric.operations.erase.dimension_query import opened_query
from easyfabric.operations.erase.search import SearchResult
from easyfabric.operations.erase.subjects import Subjects
from easyfabric.operations.stored_models import Model, model_tables
from easyfabric.operations.verify.erased_models import models_with_erased_people
from easyfabric.runlog import RunLog


@dataclass
class ModelsLeft:
    # The models that read the object, or hold their values, in a way which dbt does not know of.
    unlinked: list[str] = field(default_factory=list)
    # The tables that hold them, or may, and that no rebuild cleans.
    lasting: list[str] = field(default_factory=list)
    # The tables that cannot be opened, and that hold their values or may be a model's.
    unreadable: list[str] = field(default_factory=list)


def models_left(
    step: Step, subjects: Subjects, project: Project, models: Mapping[Path, Model] | None, found: SearchResult
) -> ModelsLeft:
    unlinked = [model.name for model in (models or {}).values() if step.table.name in model.unlinked_objects]
    left, unreadable = ModelsLeft(unlinked), dict[Path, Table]()
    # `check` fails for these, so the record must say what clears each.
    failing = {path_of(*each.name) for each in models_with_erased_people(step, [each.name for each in project.objects])}
    for path, table in model_tables(project, step.lakehouse, unreadable).items():
        model, has_values = (models or {}).get(path), table.table.uri in found.holding_values
        if model is not None:
            keeps_rows, may_read_object = model.keeps_rows, step.table.name in model.objects
            left.unlinked += [model.name] if path in failing and not may_read_object else []
        else:
            is_snapshot = "snapshot" in (table.stored_definition or {}) or table.stored_name("dbt_scd_id") is not None
            may_read_object = is_snapshot if models is None else path in failing
            keeps_rows = models is not None or is_snapshot or table.provenance.version is None
        if not keeps_rows:
            left.unlinked += [model.name] if has_values and model and not model.objects and path not in failing else []
            continue
        # Without the key's columns, a table that is made from the object must be taken to have their rows.
        by_key = subjects.erased.condition(table.types, is_bronze=False) or str(bool(subjects.keys) or path in failing)
        if has_values or (may_read_object and count(step.duckdb, step.duckdb.relation(table), by_key)):
            left.lasting.append(table.table.name)
    left.unreadable = [
        location.name
        for path, location in unreadable.items()
        if models is None or path in models or location.uri in found.holding_values
    ]
    return left


def drop_old_versions_of_models(project: Project, *, dry_run: bool) -> Iterator[str]:
    """Leave each stored model with its present version alone, and yield its name."""
    lakehouse = Lakehouse(project.config)
    lakehouse.require_finished_restore()
    if not dry_run:
        log = RunLog(lakehouse)
        with open_like_a_build(project.config.root) as con:
            for table in (each for each in project.objects if each.name in lakehouse.objects_with_erasures):
                with Step(table, con, lakehouse, log, print).working() as step:
                    _erase_returned_members(step, project)
        log.flush()
    for model in model_tables(project, lakehouse).values():
        if model.provenance.version is not None:
            if not dry_run:
                purge.drop_old_versions(model, {}, None)
            yield model.table.name


def _erase_returned_members(step: Step, project: Project) -> None:
    """A build before the full refresh brings a member back from an incremental model that still had its rows."""
    erased = read_erased_keys(step)
    for path, table in model_tables(project, step.lakehouse).items():
        name = (layer_named(path[0]) or "Meta", path[1], path[2])
        places, dimension = [each for each in erased.places if each.table == name], DimensionState.of(table)
        if places and dimension and dimension.query:
            given = None
            with suppress(duckdb.Error, EasyFabricError), opened_query(step, table, dimension, {}, {}) as query:
                given = query.members()
            if given:
                # A version that the model gives now is somebody else's.
                spared = f'{member_text(dimension, with_version=True)} in (select "version text" from {given})'
                erase_from_dimension(step, erased, places, name, spared)
