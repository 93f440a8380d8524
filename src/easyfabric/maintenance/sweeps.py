"""The functions that start a sweep."""

import logging
from pathlib import Path

from easyfabric.errors import TableNotFound
from easyfabric.lake.lakehouse import Lakehouse
from easyfabric.maintenance.counting import Count, count_and_log
from easyfabric.maintenance.scope import (
    SCHEMAS,
    BadArgument,
    Names,
    Scope,
    add_folder,
    add_named_model,
    checked_layers,
    checked_schemas,
    project_scope,
)
from easyfabric.maintenance.spark import active_session
from easyfabric.metadata import ConfigManager

_logger = logging.getLogger("easyfabric")


def count_by_folder(
    table_folder: str | Path,
    config_manager: ConfigManager | None = None,
    except_folders: Names = (),
    except_files: Names = (),
    layers: Names = None,
    schemas: Names = SCHEMAS,
    max_workers: int = 10,
    skip_missing_tables: bool = True,
) -> list[Count]:
    """Count and log the Bronze or Silver tables of the active objects in a folder such as `Files/Objects/Sales`.

    `layers` is required. Each count is a dict of `object`, `layer`, `schema`, `table` and `row_count`.
    """
    wanted = checked_layers(layers), checked_schemas(schemas)
    manager, scope = config_manager or ConfigManager(), Scope()
    add_folder(scope, manager, table_folder, *wanted, except_folders, except_files)
    return _count(manager, scope, max_workers, skip_missing_tables)


def count_by_model(
    model_name: str,
    config_manager: ConfigManager | None = None,
    max_workers: int = 10,
    skip_missing_tables: bool = True,
) -> list[Count]:
    """Count and log the Gold tables of `metadata/Models/<model_name>/model.yaml`."""
    manager, scope = config_manager or ConfigManager(), Scope()
    add_named_model(scope, manager, model_name)
    return _count(manager, scope, max_workers, skip_missing_tables)


def _count(manager: ConfigManager, scope: Scope, max_workers: int, skip_missing_tables: bool) -> list[Count]:
    outcome = count_and_log(Lakehouse(manager.config), scope, max_workers, active_session())
    missing = [skipped.message for skipped in outcome.skipped if skipped.reason == "missing"]
    if missing and not skip_missing_tables:
        raise TableNotFound("\n".join([*missing, "Build first, or pass skip_missing_tables=True."]))
    for skipped in outcome.skipped:
        _logger.warning("Not counted: %s", skipped.message)
    return outcome.counts


def sweep(
    config_manager: ConfigManager,
    *,
    folder: str | None = None,
    model: str | None = None,
    layers: Names = None,
    schemas: Names = None,
    except_folders: Names = (),
    except_files: Names = (),
) -> list[Count]:
    """Sweep as dbt's hook and run-operation do. This never uses Spark, whose catalog may not know the tables."""
    scope = choose_scope(config_manager, folder, model, layers, schemas, except_folders, except_files)
    return count_and_log(Lakehouse(config_manager.config), scope).counts


def choose_scope(
    manager: ConfigManager,
    folder: str | None,
    model: str | None,
    layers: Names,
    schemas: Names,
    except_folders: Names,
    except_files: Names,
) -> Scope:
    """Return the tables to count, which is the whole project by default.

    `layers` on its own selects objects only. The other filters on their own keep the Gold models in.
    """
    narrows_objects = layers is not None or schemas is not None or bool(except_folders or except_files)
    if not (folder or model or narrows_objects):
        return project_scope(manager)
    if model and not folder and narrows_objects:
        raise BadArgument(
            "layers, schemas, except_folders and except_files apply to a folder, and a model has Gold.dbo tables only. "
            "Give a folder too, or leave them out."
        )
    scope, wanted_schemas = Scope(), checked_schemas(schemas)
    if folder or not model:
        wanted_layers = None if layers is None else checked_layers(layers)
        top = str(folder or _objects_folder(manager))
        add_folder(scope, manager, top, wanted_layers, wanted_schemas, except_folders, except_files)
    every_model = not folder and layers is None and "dbo" in wanted_schemas
    for name in [str(model)] if model else manager.model_names() if every_model else []:
        add_named_model(scope, manager, name)
    return scope


def _objects_folder(manager: ConfigManager) -> str:
    names = (path.name for path in manager.resolve("Files").iterdir())
    return "Files/" + next((name for name in names if name.lower() == "objects"), "Objects")
