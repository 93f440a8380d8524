"""The `--target` option, which every command that works on a project has."""

from pathlib import Path

import click

from easyfabric.errors import EasyFabricError


def target_option() -> click.Option:
    return click.Option(
        ["--target", "-t"],
        metavar="NAME",
        expose_value=False,
        callback=lambda context, option, name: use_target(context, name),
        help="Use this dbt target, and the environment in metadata/dp.NAME.yaml.",
    )


def use_target(context: click.Context, name: str | None, root: Path | None = None) -> None:
    """Choose the target until the command ends, so that a later command in this process starts afresh."""
    from easyfabric.metadata import choose_target, find_project
    from easyfabric.metadata.findings import show, suggest
    from easyfabric.metadata.layout import environment_names
    from easyfabric.metadata.targets import read_profile

    previous = choose_target(None)
    context.call_on_close(lambda: choose_target(previous))
    if name is None:
        return
    root = root or find_project()
    environments = environment_names(root)
    if name.lower() not in environments and name not in (targets := read_profile(root).targets):
        known = sorted({*environments, *targets})
        raise EasyFabricError(
            f"No environment or dbt target is named {show(name)}.{suggest(name, known)} "
            f"The project has {', '.join(known) or 'none'}."
        )
    choose_target(name)
