"""Commands that reach the storage, the sources and Fabric without loading anything."""

import sys

import click

from easyfabric.cli import exits
from easyfabric.cli.output import progress
from easyfabric.wording import counted


@click.command()
def doctor() -> None:
    """Test the access to each layer and each source.

    It says what failed and what to do. In each layer it signs in, lists the files, and then writes, reads and deletes a
    scratch table below Files/_easyfabric. It only reads the sources and an upstream lakehouse. It also names each
    source whose columns no longer match the YAML.

    \b
    Examples:
      easyfabric doctor --target prod
    """
    from easyfabric.metadata import find_project, load_project
    from easyfabric.operations.doctor import diagnose

    code = 0
    for diagnosis in diagnose(load_project(find_project())):
        status = "FAILED" if diagnosis.failure else "drift" if diagnosis.drift else "ok"
        steps = ", ".join(diagnosis.passed)
        # After FAILED, a bare list would read as the steps that failed.
        click.echo(f"{status:6}  {diagnosis.subject}: {'passed ' if diagnosis.failure and steps else ''}{steps}")
        if detail := diagnosis.failure or diagnosis.drift:
            click.echo(f"        {detail}")
        if diagnosis.failure:
            code = exits.FAILED
    sys.exit(code)


@click.command("refresh-endpoints")
@click.option("--if-allowed", is_flag=True, help="Warn instead of failing if the token may not refresh.")
def refresh_endpoints(if_allowed: bool) -> None:
    """Bring Fabric's SQL endpoints up to date.

    It asks the SQL endpoint of each layer in OneLake to catch up with its tables, and waits until it has.

    \b
    Examples:
      easyfabric refresh-endpoints --target prod
    """
    from easyfabric.lake.lakehouse import Lakehouse
    from easyfabric.metadata import ConfigManager
    from easyfabric.operations import sql_endpoints
    from easyfabric.operations.fabric_api import MissingScope

    code = 0
    try:
        with progress("Refreshing"):
            for done in sql_endpoints.refresh_endpoints(Lakehouse(ConfigManager().config)):
                click.echo(f"{done.lakehouse}: {counted(done.tables - len(done.failures), 'table')} up to date")
                for failure in done.failures:
                    click.echo(f"  Not refreshed: {failure}")
                    code = exits.FAILED
    except MissingScope:
        if not if_allowed:
            raise
        click.echo(
            "Warning: The SQL endpoints are left to catch up by themselves. The token lacks the scope "
            "Item.ReadWrite.All, as a notebook's does under a service principal. Publish as a user to refresh them.",
            err=True,
        )
    sys.exit(code)
