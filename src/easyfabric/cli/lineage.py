"""The command that shows which column comes from which."""

import json

import click

from easyfabric.cli.output import progress


@click.command()
@click.argument("column", required=False)
@click.option("--rows", is_flag=True, help="Also follow the columns that filter, join and group the rows.")
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["text", "openlineage"]),
    default="text",
    help="openlineage prints a JSON event on each line, for the whole project or for the tables that COLUMN passes.",
)
def lineage(column: str | None, rows: bool, output_format: str) -> None:
    """Show where a column comes from, and what reads it.

    It follows COLUMN back to the source, and on to the measures of the semantic models.

    \b
    Examples:
      easyfabric lineage Gold.dbo.f_orderlines.Revenue
      easyfabric lineage "OrderModel[Total revenue]"
      easyfabric lineage --format openlineage > lineage.jsonl
    """
    from functools import partial

    from easyfabric.lake.lakehouse import Lakehouse
    from easyfabric.lineage.graph import reachable
    from easyfabric.lineage.openlineage import job_events
    from easyfabric.lineage.text import describe, node_named
    from easyfabric.metadata import find_project, load_project
    from easyfabric.operations.column_lineage import current_graph

    if column is None and (output_format == "text" or rows):
        raise click.UsageError("Name a column, as in Silver.dbo.web_orders.Status, or give --format openlineage alone.")
    project = load_project(find_project())
    with progress("Compiling the models"):
        graph = current_graph(project)
    node = None if column is None else node_named(graph, column)
    if node and output_format == "text":
        click.echo("\n".join(describe(graph, node, with_conditions=rows)))
        return
    along = set(graph.sources)
    if node:
        sides = (partial(side, with_conditions=rows) for side in (graph.sources_of, graph.readers_of))
        along = {node}.union(*(reachable(node, side) for side in sides))
    tables = {each.table for each in along}
    for event in job_events(graph, Lakehouse(project.config)):
        if event["job"]["name"] in tables:
            click.echo(json.dumps(event))
