"""The command that copies what cannot be rebuilt, and puts it back."""

import click

from easyfabric.cli.output import confirm, progress, warn
from easyfabric.wording import counted


@click.command()
@click.argument("destination")
@click.option("--restore", is_flag=True, help="Replace the lakehouse's tables with those of the backup.")
@click.option("--yes", is_flag=True, help="Do not ask before a restore.")
@click.option(
    "--force",
    is_flag=True,
    help="Back up even if the backup then loses data. With --restore, skip the backup's damaged tables.",
)
def backup(destination: str, restore: bool, yes: bool, force: bool) -> None:
    """Copy what cannot be rebuilt, or put it back.

    It copies Bronze, the log, dimensions, snapshots, incremental models and other tools' tables to DESTINATION, which
    is a folder or an abfss://, az:// or s3:// URL. A later backup copies only new files. A backup may run during a
    build. If a backup or a restore is interrupted, run it again.

    \b
    Examples:
      easyfabric backup /mnt/safe/sales
      easyfabric backup /mnt/safe/sales --restore
    """
    from easyfabric.lake.lakehouse import Lakehouse
    from easyfabric.metadata import find_project, load_project
    from easyfabric.operations.backup.copy import back_up
    from easyfabric.operations.backup.restore import plan_restore

    project = load_project(find_project())
    if restore:
        with progress("Reading the backup"):
            plan = plan_restore(Lakehouse(project.config), destination, force=force)
        click.echo(f"This puts back {counted(len(plan.tables), 'table')} from the backup of {plan.record.taken_at}.")
        heading = "What these tables gained since is lost:" if plan.losses else "No table loses rows."
        click.echo("\n".join(["\n  ".join([heading, *plan.losses]), *plan.notes]))
        confirm(yes)
        with progress("Restoring"):
            plan.carry_out()
        click.echo("Done. Run `easyfabric build` to bring Silver and the models in line, and then `easyfabric verify`.")
        return
    with progress("Copying"):
        done = back_up(project, destination, force=force)
    for message in done.warnings:
        warn(message)
    copied = f"{counted(done.files, 'new data file')}, {done.bytes / 1e6:,.1f} MB"
    click.echo(f"Backed up {counted(done.tables, 'table')} to {done.home}: {copied}.")
