"""The command that shows what a change would do."""

import json
import sys

import click

from easyfabric.cli import exits
from easyfabric.cli.output import progress


@click.command()
@click.argument("names", metavar="[OBJECT]...", nargs=-1)
@click.option(
    "--format",
    "layout",
    type=click.Choice(["text", "markdown", "json"]),
    default="text",
    help="How to print the plan. Default: text.",
)
@click.option("--examples", is_flag=True, help="Show some of the rows that differ. Confidential values stay hidden.")
@click.option("--if-upstream", is_flag=True, help="Do nothing if no upstream is set. This is meant for CI.")
def plan(names: tuple[str, ...], layout: str, examples: bool, if_upstream: bool) -> None:
    """Show what your edits would do to the stored tables.

    It runs the stored rows through the changed definitions. It writes no table, reads no source, and runs no notebook
    or hook. It exits with 1 if a build would be refused or fail.

    \b
    Examples:
      easyfabric plan
      easyfabric plan int_customers --examples
      easyfabric plan --target prod --format markdown
    """
    from easyfabric.lake.lakehouse import Lakehouse
    from easyfabric.metadata import find_project, load_config
    from easyfabric.operations.plan import output, plan_project

    if if_upstream and Lakehouse(load_config(find_project())).upstream is None:
        return
    with progress("Planning"):
        result = plan_project(find_project(), names, shows_examples=examples)
    if layout == "json":
        click.echo(json.dumps(result.as_json(), indent=2))
    else:
        click.echo(output.as_markdown(result) if layout == "markdown" else output.as_text(result))
    sys.exit(0 if result.ok else exits.FAILED)
