"""The command that takes a person out of history."""

import sys
from contextlib import ExitStack, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING

import click

from easyfabric.cli import exits
from easyfabric.cli.output import confirm, print_rows, progress, warn
from easyfabric.wording import counted

if TYPE_CHECKING:
    from easyfabric.operations.erase.erasure import Erasure

_ROWS_BEFORE_ASKING = 20


@click.command()
@click.argument("name", metavar="OBJECT")
@click.option(
    "--key",
    "keys",
    multiple=True,
    metavar="[COLUMN=]VALUE",
    help="The key to erase. Repeat it for each key column and each person.",
)
@click.option(
    "--where",
    metavar="SQL",
    help="Erase every key that has a version which meets this condition. It reads Bronze, where values are text.",
)
@click.option(
    "--keys-from", type=click.Path(exists=True, dir_okay=False, path_type=Path), help="Erase the keys in this CSV file."
)
@click.option("--follow", is_flag=True, help="Also erase other objects' rows that point to these by References.")
@click.option("--except", "left_out", multiple=True, metavar="OBJECT", help="With --follow, keep this object's rows.")
@click.option("--dry-run", is_flag=True, help="Show the rows and where they are, and change nothing.")
@click.option("--yes", is_flag=True, help="Go ahead without asking.")
def erase(
    name: str,
    keys: tuple[str, ...],
    where: str | None,
    keys_from: Path | None,
    follow: bool,
    left_out: tuple[str, ...],
    dry_run: bool,
    yes: bool,
) -> None:
    """Take a person's rows out of OBJECT for good.

    The rows leave its tables, their old versions, the rejects and the log's messages. It shows what will go and asks
    first, and then prints a record that holds no values. Neither a later delivery nor a restore brings the keys back.
    Without a key, it finishes earlier erasures.

    \b
    Examples:
      easyfabric erase int_customers --key 1003 --dry-run
      easyfabric erase int_customers --key 1003 --follow
    """
    from easyfabric.metadata import find_project
    from easyfabric.operations.backup.erasing import ready_for_erasure
    from easyfabric.operations.erase.following import planned_erasures
    from easyfabric.operations.erase.request import read_request
    from easyfabric.operations.followers import describe_followers
    from easyfabric.operations.open_object import working_on
    from easyfabric.runlog import init_logging

    if left_out and not follow:
        raise click.UsageError("--except needs --follow.")
    init_logging(log_source="Erasure")
    with working_on(find_project(), name, warn) as step, ready_for_erasure(step), ExitStack() as stack:
        with progress("Looking for the rows"):
            request = read_request(step.table, keys, keys_from, where)
            erasures = stack.enter_context(planned_erasures(step, request, left_out, follow=follow))
        for erasure in reversed(erasures.each):
            _show(erasure, dry_run, yes)
        # The record ends with these notes too.
        for note in erasures.notes if dry_run or not yes else ():
            warn(note)
        if dry_run:
            return
        confirm(yes)
        with progress("Erasing"):
            record = erasures.carry_out()
            followers = [] if step.lakehouse.backup else describe_followers(*(each.step for each in erasures.each))
    click.echo("\n".join([*record.lines, *([""] if followers else []), *followers]))
    sys.exit(0 if record.is_complete else exits.FAILED)


def _show(erasure: "Erasure", dry_run: bool, yes: bool) -> None:
    from easyfabric.metadata.model import STAMP
    from easyfabric.operations.erase.erasure import describe_places

    step, subjects = erasure.step, erasure.subjects
    # The landing table's row has no stamp, and is left out where history has the same.
    landed, versions = (f"from {subjects.rows} where {STAMP} is {test}" for test in ("null", "not null"))
    only_landed = " except ".join(f"select * exclude ({STAMP}) {each}" for each in (landed, versions))
    rows = step.con.sql(f"from ({versions} union all by name ({only_landed})) order by all")
    has_list = subjects.keys and (dry_run or not yes)
    if erasure.is_followed:
        heading = f"The rows of {step.table.name} that lead to them:" if has_list else f"In {step.table.name}:"
        click.echo(f"\n{heading}", err=True)
    if has_list and dry_run:
        print_rows(rows, None)
        sys.stdout.flush()
    elif has_list:
        # Standard output is the record that people file away, so it must not hold the person's values.
        with redirect_stdout(sys.stderr):
            print_rows(rows.limit(_ROWS_BEFORE_ASKING), "table")
    plan = f"This erases {counted(subjects.keys, 'key')}, and ends time travel on these tables:"
    click.echo("\n  ".join([plan, *describe_places(step, erasure.places)]), err=True)
    if subjects.unknown_keys:
        warn(f"No row is stored for {counted(subjects.unknown_keys, 'key')}. They are kept out of later deliveries.")
    for dimension in erasure.uncertain:
        warn(
            f"{dimension} has a member that may be theirs, and that would stay. To let this command tell, first "
            "build it with --full-refresh, and keep the key's name in the models that it reads."
        )
