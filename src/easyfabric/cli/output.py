"""Rows and questions, for a person at a terminal or for a program."""

import json
import shutil
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

import click

from easyfabric.cli import exits

if TYPE_CHECKING:
    from duckdb import DuckDBPyRelation

Command = TypeVar("Command", bound=Callable[..., Any])
ShowRows = Callable[["DuckDBPyRelation"], None]

_ROWS_ON_SCREEN = 200
# Values of these types need no quotes in JSON, except for nan and inf.
_BARE_IN_JSON = ("BOOLEAN", "TINYINT", "SMALLINT", "INTEGER", "BIGINT", "HUGEINT", "UBIGINT", "FLOAT", "DOUBLE")


def format_option(command: Command) -> Command:
    choice = click.Choice(["table", "csv", "json"])
    return click.option(
        "--format", "layout", type=choice, help="How to show the rows. Default: table on a terminal, and csv in a pipe."
    )(command)


def format_and_output_options(command: Command) -> Command:
    choice, file = click.Choice(["table", "csv", "json", "xlsx"]), click.Path(dir_okay=False, path_type=Path)
    command = click.option("--output", type=file, metavar="FILE.xlsx", help="Write the rows to this Excel workbook.")(
        command
    )
    return click.option(
        "--format", "layout", type=choice, help="How to show the rows. Default: table on a terminal, and csv in a pipe."
    )(command)


@contextmanager
def rows_to(layout: str | None, output: Path | None) -> Iterator[ShowRows]:
    """Yield a function that prints rows, or adds them to the workbook that is saved when the block ends."""
    if output is None and layout != "xlsx":
        yield lambda rows: print_rows(rows, layout)
        return
    if output is None:
        raise click.UsageError("--format xlsx needs --output FILE.xlsx.")
    if layout not in (None, "xlsx") or output.suffix.lower() != ".xlsx":
        raise click.UsageError(
            "--output writes a workbook, whose name ends in .xlsx. Send other formats to a file with >."
        )
    from easyfabric.cli.workbook import written_to
    from easyfabric.wording import counted

    def add(rows: "DuckDBPyRelation") -> None:
        rows = _with_distinct_names(rows)
        sheets.add(rows.columns, list(map(str, rows.types)), _as_text(rows))

    with written_to(output) as sheets:
        yield add
    click.echo(f"Wrote {counted(sheets.rows, 'row')} to {output}.", err=True)


def _with_distinct_names(rows: "DuckDBPyRelation") -> "DuckDBPyRelation":
    # As a subquery, columns that share a name get distinct ones.
    return cast("DuckDBPyRelation", rows.query("shown", "from (from shown)"))


def warn(message: str) -> None:
    click.echo(f"Warning: {message}", err=True)


def chosen_layout(layout: str | None) -> str:
    return layout or ("table" if sys.stdout.isatty() else "csv")


def print_rows(rows: "DuckDBPyRelation", layout: str | None, json_columns: Collection[str] = ()) -> None:
    """The text in `json_columns` is a JSON object on one line, which the JSON layout does not quote."""
    layout = chosen_layout(layout)
    if layout == "table":
        rows.show(max_rows=_ROWS_ON_SCREEN, max_width=shutil.get_terminal_size((10_000, 0)).columns)
        return
    rows = _with_distinct_names(rows)
    if layout == "csv":
        click.echo(",".join(map(_cell, rows.columns)))
        sys.stdout.writelines(",".join(map(_cell, row)) + "\n" for row in _as_text(rows))
        return
    is_bare = [
        str(kind) in _BARE_IN_JSON or str(kind).startswith("DECIMAL") or name in json_columns
        for name, kind in zip(rows.columns, rows.types, strict=True)
    ]
    for row in _as_text(rows):
        values = (
            text if bare and text and text[-1] not in "nf]" else json.dumps(text, ensure_ascii=False)
            for text, bare in zip(row, is_bare, strict=True)
        )
        click.echo("{" + ", ".join(f"{json.dumps(n)}: {v}" for n, v in zip(rows.columns, values, strict=True)) + "}")


def _cell(text: str | None) -> str:
    """Write NULL as an empty cell, and an empty string as a quoted one."""
    if text is None:
        return ""
    return text if text and not set(text) & set(',"\r\n') else '"' + text.replace('"', '""') + '"'


def _as_text(rows: "DuckDBPyRelation") -> Iterator[tuple[Any, ...]]:
    for batch in rows.select("cast(columns(*) as varchar)").to_arrow_reader(10_000):
        yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)


def confirm(yes: bool) -> None:
    with suppress(click.Abort):
        if yes or click.confirm("Go ahead?", err=True):
            return
    click.echo("Nothing was changed. Answer y, or pass --yes.", err=True)
    sys.exit(exits.REFUSED)


@contextmanager
def progress(message: str) -> Iterator[None]:
    """Show a spinner if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status(Text(message)):
        yield
