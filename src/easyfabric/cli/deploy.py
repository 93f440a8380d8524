"""The command that takes a project to a Fabric workspace."""

import tempfile
from pathlib import Path

import click

from easyfabric.cli import project as project_commands


@click.command()
@click.option(
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    help="Write the workspace's items and the bundle to this folder, for Fabric's Git integration.",
)
@click.option("--publish", is_flag=True, help="Upload the bundle, test it with `doctor`, and publish the items.")
@click.option("--no-semantic-models", is_flag=True, help="Leave out the semantic models in metadata/Models.")
def deploy(output: Path | None, publish: bool, no_semantic_models: bool) -> None:
    """Take the project to a Fabric workspace.

    It writes or publishes what the workspace needs to run the project on a schedule.

    \b
    Examples:
      easyfabric deploy --target prod --output workspace
      easyfabric deploy --target prod --publish
    """
    from easyfabric.deploy.workspace import write_workspace
    from easyfabric.fabric_runtime import deploying
    from easyfabric.metadata import find_project, load_project
    from easyfabric.wording import counted

    if output is None and not publish:
        raise click.UsageError("Give --output, --publish or both.")
    if publish:
        # This fails without the extra, and should do so before the slow work.
        from easyfabric.deploy import publish as publishing
    context = click.get_current_context()
    context.with_resource(deploying())
    context.invoke(project_commands.generate)
    project = load_project(find_project())
    with tempfile.TemporaryDirectory(prefix="easyfabric-") as scratch:
        deployment = write_workspace(project, output or Path(scratch), _warn, with_models=not no_semantic_models)
        if output:
            click.echo(f"Wrote {counted(len(deployment.items), 'item')} and a bundle to {output}.")
        if not project.config.schedule.times:
            click.echo("The environment has no Schedule, so nothing starts a build.")
        if publish:
            publishing.publish(deployment, click.echo)
        else:
            click.echo(
                f"The notebook needs the bundle in Meta's Files/{deployment.bundle.place}. --publish uploads it."
            )
            if hooks := [f"{name} (import {path})" if path else name for name, path in deployment.workspace_hooks]:
                click.echo(f"The workspace also needs these notebooks: {', '.join(hooks)}.")


def _warn(problem: object) -> None:
    click.echo(f"Warning: {problem}", err=True)
