"""`easyfabric accept`."""

import click

from easyfabric.wording import counted


@click.command()
@click.argument("names", metavar="[OBJECT]...", nargs=-1)
def accept(names: tuple[str, ...]) -> None:
    """Close the `loss` findings of `check`.

    Run it once you have put a loss right, or can live with it. Without OBJECT it closes all of them. It changes no
    table but the log, which records when you did so.

    \b
    Examples:
      easyfabric accept int_customers
    """
    from easyfabric.lake.lakehouse import Lakehouse
    from easyfabric.metadata import find_project, load_project
    from easyfabric.operations.open_object import find_object
    from easyfabric.report.logbook import attach_log, private_database
    from easyfabric.runlog import RunLog, init_logging
    from easyfabric.runlog.losses import close_loss, open_losses

    init_logging(log_source="Accept")
    project = load_project(find_project())
    wanted, lakehouse = {find_object(project, name).name for name in names}, Lakehouse(project.config)
    with private_database(lakehouse) as con:
        attach_log(con, lakehouse)
        losses = [loss for loss in open_losses(con, "logs") if not wanted or loss.object in wanted]
    log = RunLog(lakehouse)
    for loss in losses:
        close_loss(log, loss, "accepted")
    log.flush()
    click.echo(f"Accepted {counted(len({(loss.object, loss.message) for loss in losses}), 'finding')}.")
