"""Commands that change tables outside a build."""

import sys
from typing import TYPE_CHECKING

import click

from easyfabric.cli import exits
from easyfabric.cli.output import confirm, progress, warn

if TYPE_CHECKING:
    from easyfabric.operations.rollback import RollbackPlan

_yes = click.option("--yes", is_flag=True, help="Go ahead without asking.")


@click.command()
@click.argument("name", metavar="[OBJECT]", required=False)
@click.option("--run-id", "run_ids", multiple=True, required=True, help="The run to take back. May be repeated.")
@click.option("--and-later", is_flag=True, help="Also take back every later load of the same objects.")
@click.option("--since", metavar="MOMENT", help="If the run made several loads, keep those stamped before this.")
@click.option(
    "--except",
    "left_out",
    multiple=True,
    metavar="OBJECT",
    help="When taking back a whole run, keep this object's loads.",
)
@_yes
def rollback(
    name: str | None, run_ids: tuple[str, ...], and_later: bool, since: str | None, left_out: tuple[str, ...], yes: bool
) -> None:
    """Take back the loads of a bad delivery.

    With OBJECT, it takes back that object's latest loads. Without, it takes back every load of the run, or none if one
    cannot go. It shows what would be removed and asks first. It keeps a copy of the removed rows, and rebuilds Silver.
    If it is interrupted, run it again. If the run id is unknown, it lists the latest loads.

    \b
    Examples:
      easyfabric rollback int_customers --run-id short-export
      easyfabric rollback --run-id short-export --except int_products
    """
    from easyfabric.metadata import find_project, load_project
    from easyfabric.operations.followers import describe_followers
    from easyfabric.operations.open_object import bring_silver_in_line, working_on
    from easyfabric.operations.rollback import EarlierRollback, plan_rollback
    from easyfabric.operations.run_rollback import planned_run_rollback
    from easyfabric.runlog import init_logging
    from easyfabric.sql.stamps import parse_moment

    if name and left_out:
        raise click.UsageError("--except is for a whole run. Leave out OBJECT.")
    init_logging(log_source="Rollback")
    moment = parse_moment(since) if since else 0
    if name is None:
        project = load_project(find_project())
        with planned_run_rollback(project, run_ids, left_out, warn, and_later=and_later, since=moment) as whole:
            _ask(whole.plans, yes)
            with progress("Rolling back"):
                copies = whole.carry_out()
                followers = describe_followers(*(plan.step for plan in whole.plans)) if copies else []
        if not whole.plans:
            click.echo("No load of that run is left to take back, and Silver is up to date.")
            return
    else:
        with working_on(find_project(), name, warn) as step:
            plan = plan_rollback(step, run_ids, and_later=and_later, since=moment)
            if isinstance(plan, EarlierRollback):
                plan.finish()
                bring_silver_in_line(step)
                click.echo("That run was already rolled back, and Silver is up to date.")
                return
            _ask([plan], yes)
            with progress("Rolling back"):
                copies = list(filter(None, [plan.carry_out()]))
                bring_silver_in_line(step)
                followers = describe_followers(step) if copies else []
    click.echo(f"Done. A copy of the rows is in {', '.join(copies)}." if copies else "Done.")
    click.echo("\n".join(["Replace or remove the bad file, or the next build loads it again.", *followers]))


def _ask(plans: "list[RollbackPlan]", yes: bool) -> None:
    for plan in plans:
        click.echo("\n  ".join([f"This takes {plan.rows:,} rows out of {plan.history.table.name}:", *plan.lines]))
    if plans:
        confirm(yes)


@click.command()
@click.argument("name", metavar="OBJECT")
@click.option("--from", "old", metavar="OLD", help="OBJECT's earlier table name, or `none` to start a new history.")
@_yes
def migrate(name: str, old: str | None, yes: bool) -> None:
    """Apply a changed key or name to OBJECT's history.

    Run it after you have changed the primary key, a column's name or the object's name in the YAML. It shows what it
    will do and asks first. It removes no row. If it is interrupted, run it again.

    \b
    Examples:
      easyfabric migrate int_customers
      easyfabric migrate int_clients --from int_customers
    """
    from easyfabric.metadata import find_project
    from easyfabric.operations.followers import describe_followers
    from easyfabric.operations.migrate import plan_migration
    from easyfabric.operations.open_object import working_on
    from easyfabric.operations.rename import plan_rename, start_anew
    from easyfabric.runlog import init_logging

    init_logging(log_source="Migration")
    with working_on(find_project(), name, warn) as step:
        if old is not None and old.lower() == "none":
            start_anew(step)
            click.echo(f"{step.table.name} takes over no history and no erased keys. Its next build starts anew.")
            return
        if old is not None:
            rename = plan_rename(step, old.lower())
            click.echo("\n  ".join([f"This renames {rename.old} to {step.table.name}:", *rename.lines]))
            confirm(yes)
            with progress("Moving"):
                rename.carry_out()
            click.echo("Done.")
            return
        with progress("Reading the history"):
            plan = plan_migration(step)
        if plan is None:
            click.echo("The stored history has this key and these names already.")
            return
        click.echo("\n  ".join([f"This rewrites {plan.history.table.name}:", *plan.lines]))
        confirm(yes)
        with progress("Rewriting"):
            plan.carry_out()
            followers = describe_followers(step)
    click.echo("\n".join(["Done.", *followers]))


@click.command()
@click.argument("names", metavar="[OBJECT]...", nargs=-1)
@click.option("--dry-run", is_flag=True, help="Say what would be done, and change nothing.")
@click.option(
    "--retention-hours",
    type=click.IntRange(min=168),
    help="Keep unused files this long, in later builds too. Default: the table's own retention, normally 168.",
)
@click.option(
    "--drop-old-model-versions",
    is_flag=True,
    help="Delete all earlier versions of Gold tables and other models now, and do nothing else. Use it after `erase`.",
)
@click.option(
    "--thin-log-days",
    type=click.IntRange(min=7, max=36_500),
    help="Also delete the log's counts, loads and test results that are older than this many days. Default: keep all.",
)
@click.option(
    "--drop-table-features",
    is_flag=True,
    help="Turn off Delta features that builds cannot write, such as liquid clustering, and do nothing else.",
)
def maintain(
    names: tuple[str, ...],
    dry_run: bool,
    retention_hours: int | None,
    drop_old_model_versions: bool,
    thin_log_days: int | None,
    drop_table_features: bool,
) -> None:
    """Merge small files, and delete unused ones.

    In Delta's terms, it compacts, z-orders, vacuums and checkpoints the project's tables. No row changes, unless you
    pass --thin-log-days.

    \b
    Examples:
      easyfabric maintain
      easyfabric maintain --thin-log-days 400 --dry-run
    """
    from easyfabric.errors import LakehouseError
    from easyfabric.metadata import find_project, load_project
    from easyfabric.operations.maintain import maintain as maintain_tables
    from easyfabric.operations.open_object import find_object

    if drop_table_features and (retention_hours or drop_old_model_versions or thin_log_days):
        raise click.UsageError("--drop-table-features takes only OBJECT and --dry-run.")
    project, code = load_project(find_project()), 0
    if thin_log_days:
        from easyfabric.operations.thin_log import thin_log

        if names or drop_old_model_versions:
            raise click.UsageError(
                "--thin-log-days covers the whole log. Leave out OBJECT and --drop-old-model-versions."
            )
        removed = thin_log(project, thin_log_days, dry_run=dry_run)
        click.echo(f"Meta.dbo.logs: {'would ' * dry_run}delete old rows: {removed:,}")
    if drop_old_model_versions:
        from easyfabric.operations.erase.models import drop_old_versions_of_models

        if names or retention_hours:
            raise click.UsageError("--drop-old-model-versions covers all models, and takes no OBJECT or retention.")
        for name in drop_old_versions_of_models(project, dry_run=dry_run):
            click.echo(f"{name}: {'would drop' if dry_run else 'dropped'} its old versions")
        return
    only = [find_object(project, name) for name in names]
    for done in maintain_tables(project, only, retention_hours, dry_run=dry_run, drops_features=drop_table_features):
        if isinstance(done, LakehouseError):
            click.echo(str(done), err=True)
            code = exits.FAILED
            continue
        after = "" if done.files_after is None else f" -> {done.files_after}"
        actions = [f"{done.rewrite} (files: {done.files}{after})"] if done.rewrite else []
        actions += [f"delete unused files: {done.unused_files}"] if done.unused_files else []
        click.echo(f"{done.table}: {'would ' * (dry_run and bool(actions))}{', '.join(actions) or 'in order'}")
        for name, value in done.unreadable.items():
            click.echo(
                f"{done.table}: {name} is {value!r}, which cannot be read, so nothing is deleted by it. Set it to a "
                "time such as 'interval 30 days', in weeks or smaller units.",
                err=True,
            )
    sys.exit(code)
