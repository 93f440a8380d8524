"""What a build does for an object and `load` cannot: it is refused if it could change a table, and else named."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from easyfabric.errors import EasyFabricError
from easyfabric.metadata.dbt_files import model_settings, read_yaml
from easyfabric.metadata.model import TableObject
from easyfabric.sql.objects import steps
from easyfabric.wording import counted

_MODEL_HOOKS = ("pre-hook", "pre_hook", "post-hook", "post_hook")
_OUR_HOOKS = {"on-run-start": "easyfabric_before_run", "on-run-end": "easyfabric_after_run"}


def require_no_dbt_settings(root: Path, tables: Sequence[TableObject]) -> None:
    project = read_yaml(root / "dbt_project.yml")
    for table in tables:
        for layer, schema in steps(table):
            model = f"{layer.lower()}_{schema}_{table.name}"
            settings = list(model_settings(project, (layer.lower(), model)))
            # Only dbt can evaluate Jinja, so any value but true may disable the model.
            if dict(settings).get("enabled", True) is not True:
                raise EasyFabricError(
                    f"dbt_project.yml sets `enabled` for {model}, which only dbt can follow. Remove that and use "
                    f"IsActive in {table.place.file}, or name the other objects, or run `easyfabric build`."
                )
            for hook in (key for key, value in settings if key in _MODEL_HOOKS and value):
                raise EasyFabricError(
                    f"dbt_project.yml gives {model} a {hook}, which only dbt can run. Move the hook to the folders "
                    "of your own models, or name the other objects, or run `easyfabric build`."
                )


def left_to_a_build(root: Path, tables: Sequence[TableObject]) -> Iterator[str]:
    """Yield a sentence for the objects' tests, and for the project's own hooks."""
    if tested := [table.name for table in tables if _has_tests(table)]:
        named = ", ".join(tested[:3]) + (f" and {counted(len(tested) - 3, 'other object')}" if tested[3:] else "")
        yield f"The metadata declares dbt tests for {named}, which `load` does not run. `easyfabric build` does."
    project = read_yaml(root / "dbt_project.yml")
    for key, ours in _OUR_HOOKS.items():
        hooks = project.get(key)
        if any(hook and ours not in str(hook) for hook in (hooks if isinstance(hooks, list) else [hooks])):
            yield f"dbt_project.yml has an {key} hook of yours, which `load` does not run. `easyfabric build` does."


def _has_tests(table: TableObject) -> bool:
    return bool(table.tests) or any(c.tests or c.references or not c.is_nullable for c in table.columns)
