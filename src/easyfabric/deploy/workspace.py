"""`easyfabric deploy`: all that a workspace needs, worked out from the project alone."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from easyfabric.deploy import items
from easyfabric.deploy.bundle import Bundle, write_bundle
from easyfabric.deploy.hooks import workspace_hooks
from easyfabric.deploy.items import NOTEBOOK, PLATFORM_FILE, SEMANTIC_MODEL, Item
from easyfabric.deploy.locations import Location, locate
from easyfabric.deploy.notebook import notebook_source
from easyfabric.deploy.output import write_items
from easyfabric.errors import EasyFabricError
from easyfabric.lake.lakehouse import Lakehouse
from easyfabric.metadata.environments import empty_lakehouse
from easyfabric.metadata.model import Layer, Project
from easyfabric.notebooks.ipynb import name_in_workspace
from easyfabric.operations.column_lineage import with_classifications
from easyfabric.semantic.export import model_files
from easyfabric.semantic.shapes import planned_shapes
from easyfabric.semantic.source import Source

_LONGEST_DESCRIPTION = 256


@dataclass(frozen=True)
class Deployment:
    lakehouse: Lakehouse
    locations: Mapping[Layer, Location]
    bundle: Bundle
    lakehouses: list[Item]
    notebook: Item
    pipelines: list[Item]
    models: list[Item]
    # Each hook that runs from the workspace: its name there, and its file in the project, if any.
    workspace_hooks: list[tuple[str, str]]

    @property
    def items(self) -> list[Item]:
        return [*self.lakehouses, self.notebook, *self.pipelines, *self.models]

    @property
    def description(self) -> str:
        """Every item has this, and publishing knows ours by it. No two projects have the same Meta."""
        meta = f"{self.locations['Meta'].lakehouse}/{self.locations['Meta'].folder}".rstrip("/").lower()
        return f"Published by easyfabric deploy for {meta}"[:_LONGEST_DESCRIPTION]


def write_workspace(project: Project, folder: Path, warn: Callable[[object], None], *, with_models: bool) -> Deployment:
    config, lakehouse = project.config, Lakehouse(project.config)
    locations = locate(lakehouse)
    lakehouses = items.lakehouses(locations)
    models = _semantic_models(project, lakehouse, locations["Gold"], warn) if with_models and project.models else []
    bundle = write_bundle(project, folder / "bundles")
    for warning in bundle.warnings:
        warn(warning)
    name = re.sub(r"\W", "_", f"easyfabric_{config.environment or 'default'}")
    notebook = Item(NOTEBOOK, name, {"notebook-content.py": notebook_source(project, bundle, config.notebook_cores)})
    pipelines = items.pipelines(notebook, config.schedule)
    hooks = sorted({(name_in_workspace(hook), hook.path) for hook in workspace_hooks(project)})
    deployment = Deployment(lakehouse, locations, bundle, lakehouses, notebook, pipelines, models, hooks)
    write_items(folder, deployment.items, deployment.description, [*bundle.files.values()])
    return deployment


def _semantic_models(
    project: Project, lakehouse: Lakehouse, gold: Location, warn: Callable[[object], None]
) -> list[Item]:
    if gold.folder:
        raise EasyFabricError(
            f"Gold is in the folder {gold.folder} of its lakehouse, where Direct Lake finds no tables. Take that "
            "folder out of Gold's Path, or add --no-semantic-models."
        )
    with empty_lakehouse(project.config) as config:
        shapes = planned_shapes(config)
        project = with_classifications(replace(project, config=config), warn)
    models = []
    for model in project.models:
        files = model_files(model, lakehouse, Source.of(lakehouse.files("Gold")), warn, shapes)
        # An item writes this file itself, with the description that publishing knows it by.
        del files[PLATFORM_FILE]
        models.append(Item(SEMANTIC_MODEL, model.name, files))
    return models
