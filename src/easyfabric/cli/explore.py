"""Commands that only read."""

import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from easyfabric.cli import exits
from easyfabric.cli.interrupts import interruptible
from easyfabric.cli.output import (
    ShowRows,
    chosen_layout,
    format_and_output_options,
    format_option,
    print_rows,
    progress,
    rows_to,
    warn,
)
from easyfabric.errors import EasyFabricError

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

    from easyfabric.catalog.views import LakehouseCatalog

_PREVIEW_ROWS = 20


@click.command()
@click.argument("name", metavar="OBJECT")
@click.option("--expression", help="Show what this SilverExpression gives for the object's rows.")
@click.option("--limit", type=click.IntRange(min=0), help="The most rows to show. Default: 20, or all in a workbook.")
@format_and_output_options
def preview(name: str, expression: str | None, limit: int | None, layout: str | None, output: Path | None) -> None:
    """Show what a build would do with OBJECT's delivery.

    It shows the Silver rows, the values that fail, and how many keys would change. It writes no table, runs no
    notebook, and always uses DuckDB. Rows go to standard output, and findings to standard error. It exits with 1 if the
    build would fail, and with 4 if the delivery cannot be read.

    \b
    Examples:
      easyfabric preview int_customers
      easyfabric preview int_customers --expression "upper(left(City, 3))"
    """
    from easyfabric.metadata import find_project
    from easyfabric.operations import preview as previews
    from easyfabric.operations.open_object import working_on

    with rows_to(layout, output) as show, working_on(find_project(), name, warn) as step:
        with progress(f"Reading {step.table.name}"):
            result = previews.preview(step) if expression is None else previews.try_expression(step, expression)
        rows = step.con.sql(result.rows)
        show(rows if output and limit is None else rows.limit(_PREVIEW_ROWS if limit is None else limit))
    for line in (*result.facts, *(f"Would fail: {obstacle}" for obstacle in result.obstacles)):
        click.echo(line, err=True)
    sys.exit(exits.FAILED if result.obstacles else 0)


@click.command()
@click.argument("name", metavar="OBJECT")
@click.option("--key", "key", multiple=True, help="Show one key. Give VALUE or COLUMN=VALUE for each key column.")
@click.option("--since", metavar="MOMENT", help="List the changes from this date or time (UTC) on.")
@click.option("--until", metavar="MOMENT", help="List the changes up to this time, or to the end of this date.")
@click.option("--run-id", "run_ids", multiple=True, help="List the changes that this run made. May be repeated.")
@format_option
def history(
    name: str, key: tuple[str, ...], since: str | None, until: str | None, run_ids: tuple[str, ...], layout: str | None
) -> None:
    """Show OBJECT's changes, with their old and new values.

    The values are shown as they were delivered. With --key alone, it shows every version of that key, and exits with 1
    if there is none.

    \b
    Examples:
      easyfabric history int_customers --key 1004
      easyfabric history int_customers --since 2025-03-04 --until 2025-03-04
    """
    from easyfabric.metadata import find_project
    from easyfabric.metadata.confidential import SHOW_ALL
    from easyfabric.operations.key_history import constant_values, versions_of_key
    from easyfabric.operations.open_object import working_on
    from easyfabric.operations.table_changes import VALUE_COLUMNS, changes_of_table
    from easyfabric.sql.dialect import DUCKDB

    lists_changes = since is not None or until is not None or run_ids
    if not (key or lists_changes):
        raise click.UsageError("Give --key, --since, --until or --run-id.")
    with working_on(find_project(), name, warn) as step:
        if lists_changes:
            with interruptible(step.con):
                print_rows(step.con.sql(changes_of_table(step, since, until, run_ids, key)), layout, VALUE_COLUMNS)
            return
        versions, found = step.duckdb.spool(versions_of_key(step, key))
        if not found:
            click.echo(f"{step.table.name} has never had the key {', '.join(key)}.", err=True)
            sys.exit(exits.FAILED)
        rows = step.con.table(versions)
        if chosen_layout(layout) != "table":
            print_rows(rows, layout)
            return
        # A terminal hides the middle of a wide table, which may be just where the change is.
        constant = constant_values(step, versions, rows.columns[2:])
        print_rows(rows.select(DUCKDB.listed(name for name in rows.columns if name not in constant)), layout)
        if constant:
            # Like the rows above it, this line is the data that was asked for.
            click.echo(f"In every version: {SHOW_ALL.row(list(constant), list(constant.values()))}")


@click.command()
@click.argument("query", required=False)
@format_and_output_options
def sql(query: str | None, layout: str | None, output: Path | None) -> None:
    """Run a DuckDB query on the lakehouse.

    Without QUERY, it reads standard input or opens a prompt.

    \b
    Examples:
      easyfabric sql "select * from Silver.dbo.int_customers"
      easyfabric sql "show all tables"
      easyfabric sql "from Silver.dbo.int_customers" --output customers.xlsx
    """
    from easyfabric.query import open_catalog

    is_prompt = query is None and sys.stdin.isatty()
    if is_prompt and output:
        raise click.UsageError("--output needs a QUERY.")
    with rows_to(layout, output) as show:
        con, catalog = open_catalog()
        if is_prompt:
            _prompt(con, catalog, show)
        else:
            _answer(con, catalog, sys.stdin.read() if query is None else query, show)


def _answer(con: "DuckDBPyConnection", catalog: "LakehouseCatalog", query: str, show: ShowRows) -> None:
    import duckdb

    from easyfabric.catalog.unbuilt import explaining_unbuilt
    from easyfabric.lake.stores.storage import without_secrets

    try:
        catalog.prepare(con, query)
        if query.lower().split()[:1] in (["show"], ["use"]) or "information_schema" in query.lower():
            catalog.prepare_all(con)
        with interruptible(con), explaining_unbuilt(catalog):
            for statement in con.extract_statements(query):
                if (rows := con.sql(statement)) is not None:
                    show(rows)
    except BrokenPipeError:
        raise
    except (duckdb.Error, OSError) as error:
        raise EasyFabricError(_explained(without_secrets(error), catalog)) from None


def _explained(error: str, catalog: "LakehouseCatalog") -> str:
    """Replace DuckDB's guess at a missing table, which is usually one of its own, because it has not seen ours."""
    from easyfabric.metadata.findings import suggest

    if "base table" in error:
        return f"{error}\nThe lakehouse is read-only here."
    if not (missing := re.search(r"Table with name (.+) does not exist!", error)):
        return error
    stored = catalog.all_names()
    if namesakes := [".".join(table) for table in stored if table[2].lower() == missing[1].lower()]:
        return f"There is no table {missing[1]} in that place. Write its whole name: {', '.join(namesakes)}."
    hint = suggest(missing[1], [name for _, _, name in stored])
    return f"There is no table {missing[1]}.{hint} `show all tables` lists those that `easyfabric build` has made."


def _prompt(con: "DuckDBPyConnection", catalog: "LakehouseCatalog", show: ShowRows) -> None:
    with suppress(ImportError):
        import readline  # noqa: F401
    click.echo("End a query with a semicolon. `show all tables;` lists the tables, and `exit` leaves.")
    query = ""
    while True:
        try:
            query += input("   ...> " if query else "lakehouse> ") + "\n"
            if query.strip().rstrip(";").lower() in ("exit", "quit"):
                return
            if query.rstrip().endswith(";") or not query.strip():
                entered, query = query, ""
                _answer(con, catalog, entered, show)
        except EasyFabricError as error:
            click.echo(str(error), err=True)
        except KeyboardInterrupt:
            query = ""
            click.echo()
        except EOFError:
            return
