"""Every file that `generate` owns, as text."""

import json
from collections import defaultdict
from collections.abc import Sequence

from easyfabric import bundled
from easyfabric.errors import MetadataError, Problem
from easyfabric.generator import models
from easyfabric.generator.properties import properties
from easyfabric.generator.settings import with_settings
from easyfabric.generator.star_schemas import STAR_SCHEMA_FOLDERS, star_schema_files
from easyfabric.generator.text import SIGNATURE, model_name
from easyfabric.metadata import json_schemas
from easyfabric.metadata.model import Layer, Project, TableObject
from easyfabric.sql.load_order import load_orders
from easyfabric.sql.objects import dialect_for, steps
from easyfabric.sql.other_objects import require_no_circle
from easyfabric.sql.silver import SilverPlan

BUNDLED_FOLDERS = ("macros", "models/monitoring")
SCHEMA_FOLDER = ".schemas"
GENERATED_FOLDERS = ("models/bronze", "models/silver", SCHEMA_FOLDER, *BUNDLED_FOLDERS, *STAR_SCHEMA_FOLDERS)


def render(project: Project) -> dict[str, str]:
    """Return the text of each file by its path, or raise with every expression that cannot be translated."""
    active = [table for table in project.objects if table.is_active]
    require_no_circle(active)
    files = _bundled_files() | star_schema_files(project)
    if (project.config.root / SCHEMA_FOLDER).is_dir():
        files |= _editor_schemas()
    waits: dict[tuple[str, Layer], list[str]] = defaultdict(list)
    for layer in ("Bronze", "Silver"):
        files |= _load_order(active, layer, waits)
    problems: list[Problem] = []
    by_name = {table.name: table for table in active}
    for table in active:
        for layer, schema in steps(table):
            try:
                for path, code in _model_file(table, layer, schema, waits[table.name, layer], active).items():
                    files[path] = with_settings(str(code), table, layer, schema, project.config.root)
            except MetadataError as error:
                problems += error.problems
        for layer in table.layers:
            files[f"models/{layer.lower()}/{table.name}.yml"] = properties(table, layer, by_name)
    if problems:
        raise MetadataError(dict.fromkeys(problems))
    return files


def expression_mistakes(project: Project) -> tuple[Problem, ...]:
    """Return what `render` would raise, without the time that it takes to lay the files out."""
    active = [table for table in project.objects if table.is_active]
    try:
        require_no_circle(active)
        star_schema_files(project)
    except MetadataError as error:
        return error.problems
    problems: list[Problem] = []
    for table in active:
        for layer, schema in steps(table):
            try:
                _model_file(table, layer, schema, (), active)
            except MetadataError as error:
                problems += error.problems
    return tuple(dict.fromkeys(problems))


def _model_file(
    table: TableObject, layer: Layer, schema: str, after: Sequence[str], objects: Sequence[TableObject]
) -> dict[str, str | models.SqlModel]:
    path = f"models/{layer.lower()}/{model_name(table, layer, schema)}"
    if (layer, schema) == ("Bronze", "dbo"):
        return {f"{path}.py": models.landing_model(table, after, objects)}
    if layer == "Bronze":
        return {f"{path}.sql": models.bronze_history_model(table, objects)}
    plan = SilverPlan(table, dialect_for(table))
    if schema == "dbo" and table.keep_history:
        return {f"{path}.sql": models.current_model(table, plan)}
    return {f"{path}.sql": models.converting_model(table, plan, after, objects)}


def _load_order(
    tables: Sequence[TableObject], layer: Layer, waits: dict[tuple[str, Layer], list[str]]
) -> dict[str, str]:
    files, by_name = {}, {table.name: table for table in tables}
    for order in load_orders(tables, layer):
        members = [model_name(by_name[last.name], layer, last.schema) for last in order.last_tables]
        files[f"models/{layer.lower()}/{order.name}.sql"] = models.load_order_model(members)
        for table in order.next_objects:
            waits[table.name, layer].append(order.name)
    return files


def _bundled_files() -> dict[str, str]:
    return {
        f"{folder}/{file.name}": file.read_text(encoding="utf-8")
        for folder in BUNDLED_FOLDERS
        for file in sorted(bundled.path(folder).glob("*.*"))
        if file.suffix in (".sql", ".yml")
    }


def _editor_schemas() -> dict[str, str]:
    # JSON has no comments, so the signature is a keyword on the first line.
    opening = f'{{"$comment": "{SIGNATURE}, which overwrites changes.",'
    return {
        f"{SCHEMA_FOLDER}/{kind}.json": f"{opening}{json.dumps(schema, indent=1)[1:]}\n"
        for kind, schema in json_schemas().items()
    }
