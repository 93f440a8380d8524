"""The command that writes a semantic model."""

from pathlib import Path
from uuid import UUID

import click

from easyfabric.cli.output import warn


@click.command("semantic-model")
@click.argument("model")
@click.option(
    "--output",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder to write MODEL.SemanticModel in, such as a workspace's Git folder.",
)
@click.option("--workspace-id", type=click.UUID, help="The workspace of the lakehouse. Default: from Gold's path.")
@click.option(
    "--lakehouse-id", type=click.UUID, help="The lakehouse that Direct Lake reads. Default: from Gold's path."
)
def semantic_model(model: str, output: Path, workspace_id: UUID | None, lakehouse_id: UUID | None) -> None:
    """Write a Direct Lake semantic model for Power BI.

    It turns metadata/Models/MODEL/model.yaml into TMDL files.

    \b
    Examples:
      easyfabric semantic-model OrderModel --output workspace
    """
    from dataclasses import replace

    from easyfabric.lake.lakehouse import Lakehouse
    from easyfabric.metadata import ConfigManager, find_project, load_config, read_project
    from easyfabric.operations.column_lineage import with_classifications
    from easyfabric.semantic.export import model_files, write_folder
    from easyfabric.semantic.source import Source

    if (workspace_id is None) != (lakehouse_id is None):
        raise click.UsageError("Give both --workspace-id and --lakehouse-id, or neither.")
    root = find_project()
    described, lakehouse = ConfigManager(root).load_model(model), Lakehouse(load_config(root))
    source = Source(str(workspace_id), str(lakehouse_id)) if workspace_id else Source.of(lakehouse.files("Gold"))
    (described,) = with_classifications(replace(read_project(root)[0], models=(described,)), warn).models
    files = model_files(described, lakehouse, source, lambda problem: warn(str(problem)))
    folder = output / f"{described.name}.SemanticModel"
    write_folder(folder, files)
    click.echo(f"Wrote {folder}.")
    if source.advice:
        click.echo(source.advice)
