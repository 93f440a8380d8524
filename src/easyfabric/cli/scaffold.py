"""The command that writes metadata from files or a database."""

import sys
from contextlib import closing
from pathlib import Path

import click

from easyfabric.cli import exits
from easyfabric.cli.output import progress


@click.command()
@click.argument("source", required=False)
@click.option("--connection", metavar="NAME", help="The connection to use or make. Default: the folder's name.")
@click.option("--prefix", metavar="TEXT", help="The prefix for a new connection's table names. Default: none.")
@click.option(
    "--table",
    "tables",
    metavar="NAME",
    multiple=True,
    help="Take only this table or view. A pattern such as 'sales.*' works too. May be repeated.",
)
@click.option("--update", is_flag=True, help="Bring the YAML of --connection up to date with its source.")
@click.option("--check", is_flag=True, help="With --update, write nothing, and exit with 1 if the source has changed.")
def scaffold(
    source: str | None, connection: str | None, prefix: str | None, tables: tuple[str, ...], update: bool, check: bool
) -> None:
    """Write the YAML for SOURCE: files, a database or an API.

    For a file or a folder, it tries the settings, the types and the key on every row, and marks with CHECK what the
    files leave open. It copies files that are outside Bronze/Files there. Only --update changes a file that exists.

    For a database, SOURCE is a SQLite file, a connection string, or a variable that holds one. The password is never
    written. Leave SOURCE out if --connection names a database or an API that the project has already. For an API other
    than OData, --table names a path below its BaseUrl.

    \b
    Examples:
      easyfabric scaffold ~/exports --connection erp --prefix erp
      easyfabric scaffold lakehouse/Bronze/Files/erp/customers.csv
      easyfabric scaffold '${SHOP_URL}' --connection shop --table 'sales.*'
      easyfabric scaffold --connection shop --update
    """
    from easyfabric.metadata import find_project
    from easyfabric.scaffold.apis import api_catalog, is_api
    from easyfabric.scaffold.databases import database_catalog, is_database
    from easyfabric.scaffold.onboarding import Onboarding
    from easyfabric.scaffold.output.writer import Listener, Writer
    from easyfabric.scaffold.output.yaml_text import printable
    from easyfabric.scaffold.update.connection import update_connection
    from easyfabric.wording import counted

    if check and not update:
        raise click.UsageError("--check goes with --update.")
    if update and (source or prefix is not None or not connection):
        raise click.UsageError("--update reads the source that a connection has. Give --connection NAME, and no other.")
    if source is None and not connection:
        raise click.UsageError("Name a file, a folder or a database, or the --connection of a database or an API.")
    files = None
    if source is not None and not is_database(source):
        if tables:
            raise click.UsageError("--table chooses among the tables of a database. For files, name the file.")
        click.Path(exists=True)(source, ctx=click.get_current_context())
        files = Path(source)
    listener = Listener(
        done=lambda text: click.echo(printable(text)),
        review_note=lambda text: click.echo(f"  CHECK: {printable(text)}"),
        failed=lambda text: click.echo(f"Failed: {printable(text)}", err=True),
        skipped=lambda text: None if update else click.echo(printable(text)),
        busy=lambda text: progress(printable(text)),
    )
    with closing(
        Writer(find_project(), listener, connection and connection.strip(), prefix, only_checks=check)
    ) as writer:
        if update:
            update_connection(writer, writer.connection or "", tables)
        elif files:
            Onboarding(writer).add(files)
        elif source is None and is_api(writer):
            api_catalog(writer).add(tables)
        else:
            database_catalog(writer, source).add(tables)
    totals = writer.totals
    others = f"{totals.skipped} skipped"
    if update:
        others = f"{totals.updated} {'to update' if check else 'updated'}, {totals.undecided} for you to decide"
    written = f"{counted(totals.written, 'object')} {'to write' if check else 'written'}"
    click.echo(f"{written}, {others}, {totals.failures} failed.")
    if (totals.written or totals.updated) and not check:
        checks = (
            f"Review the {counted(totals.review_notes, 'comment')} marked CHECK, then run"
            if totals.review_notes
            else "Run"
        )
        click.echo(f"{checks} `easyfabric build`.")
    if totals.failures:
        sys.exit(exits.REFUSED)
    if check and (totals.written or totals.updated or totals.undecided):
        sys.exit(exits.FAILED)
