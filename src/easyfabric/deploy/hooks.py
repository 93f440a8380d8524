"""Where a deployed project's hooks run: from its bundle, or from the workspace, where users put them."""

from easyfabric.metadata.model import Notebook, Project
from easyfabric.notebooks.ipynb import needs_workspace


def bundled_hooks(project: Project) -> list[Notebook]:
    return [hook for hook in _hooks(project) if not needs_workspace(hook, project.config.root)]


def workspace_hooks(project: Project) -> list[Notebook]:
    return [hook for hook in _hooks(project) if needs_workspace(hook, project.config.root)]


def _hooks(project: Project) -> list[Notebook]:
    layers = [
        settings
        for table in project.objects
        for layer, settings in (("Bronze", table.bronze), ("Silver", table.silver))
        if table.is_active and layer in table.layers
    ]
    return [hook for each in layers for hook in (each.pre, each.mid, each.post, each.replacement) if hook]
