"""Commands that count the tables and check the runs."""

import json
import sys
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from easyfabric.cli import exits
from easyfabric.cli.output import progress, warn
from easyfabric.cli.target import target_option, use_target
from easyfabric.errors import EasyFabricError, Problem

if TYPE_CHECKING:
    from easyfabric.lake.lakehouse import Lakehouse
    from easyfabric.metadata.model import Project
    from easyfabric.report.verdict import Criteria

_json = click.option("--json", "as_json", is_flag=True, help="Print JSON instead of text.")
_max_age = click.option(
    "--max-age-hours",
    type=click.FloatRange(min=0),
    help="Also report it if nothing has loaded for this many hours, as when builds no longer start.",
)


@click.command()
@click.option("--folder", help="Count the objects in this folder, such as Files/Objects/Sales.")
@click.option("--model", help="Count the Gold tables of this model.")
@click.option("--layers", help="Count Bronze, Silver or Bronze,Silver. Default: the layers that each object has.")
@click.option("--schemas", help="Count dbo, his or dbo,his. Default: both.")
@click.option("--except-folder", "except_folders", multiple=True, help="Leave out a folder. May be repeated.")
@click.option("--except-file", "except_files", multiple=True, help="Leave out an object's file. May be repeated.")
@_json
def sweep(as_json: bool, **choice: Any) -> None:
    """Count the rows of every table, and log the counts.

    It prints each count with its change since the last sweep.

    \b
    Examples:
      easyfabric sweep
      easyfabric sweep --folder Files/Objects/Sales --layers Silver
    """
    from easyfabric.lake.lakehouse import Lakehouse
    from easyfabric.maintenance.counting import count_and_log
    from easyfabric.maintenance.scope import BadArgument
    from easyfabric.maintenance.sweeps import choose_scope
    from easyfabric.metadata import ConfigManager
    from easyfabric.report import format_counts, refresh_monitoring
    from easyfabric.report.changes import with_changes
    from easyfabric.report.logbook import private_database

    manager = ConfigManager()
    lakehouse, thresholds = Lakehouse(manager.config), _thresholds(manager.root)
    try:
        scope = choose_scope(manager, **choice)
    except BadArgument as error:
        raise click.UsageError(str(error).replace("count_by_model(name)", "--model NAME")) from None
    with progress("Counting"):
        outcome = count_and_log(lakehouse, scope)
    with private_database(lakehouse) as con:
        counts = with_changes(con, lakehouse, outcome.counts, outcome.started)
        click.echo(json.dumps(counts, indent=2) if as_json else format_counts(counts))
        for skipped in outcome.skipped:
            warn(f"Not counted: {skipped.message}")
        refresh_monitoring(con, lakehouse, thresholds, warn)


@click.command()
@_json
def status(as_json: bool) -> None:
    """Show each object's last load, last change and rows.

    An object's line starts with ! if its last load deleted rows, warned or did not finish. Use `check` if you need an
    exit code.

    \b
    Examples:
      easyfabric status
    """
    from easyfabric.generator import expression_mistakes
    from easyfabric.lake.lakehouse import Lakehouse
    from easyfabric.metadata import find_project, load_config, read_project
    from easyfabric.metadata.project import objects_with_mistakes
    from easyfabric.report.status import project_status, status_lines
    from easyfabric.report.verdict import Criteria

    root = find_project()
    lakehouse, (project, mistakes) = Lakehouse(load_config(root)), read_project(root)
    mistakes = (*mistakes, *expression_mistakes(project))
    criteria = Criteria(objects={table.name: table for table in project.objects}, mistakes=mistakes)
    with progress("Reading the log"):
        statuses = project_status(lakehouse, criteria, objects_with_mistakes(project, mistakes))
    if as_json:
        click.echo(json.dumps(list(map(asdict, statuses)), indent=2, default=lambda moment: moment.isoformat()))
    else:
        click.echo("\n".join(status_lines(statuses)) or "The project has no objects.")
    if mistakes:
        warn("No build can start, as the metadata has mistakes. `easyfabric validate` lists them.")


@click.command()
@_max_age
@click.option(
    "--notify",
    "urls",
    metavar="URL",
    multiple=True,
    envvar="EASYFABRIC_NOTIFY",
    help="If the check fails, send the findings to this webhook or Apprise URL. May be repeated. "
    "Default: EASYFABRIC_NOTIFY, which keeps the secret off the command line.",
)
@_json
def check(max_age_hours: float | None, urls: tuple[str, ...], as_json: bool) -> None:
    """Exit with 1, and say why, if a run needs attention.

    It fails if the latest build could not start, the project does not parse, a test failed or too many rows were
    rejected. It also fails for a count that differs from its load, an unusual count, a table that the build had to
    recover, and an object that was refused, skipped, late or not counted. It shows warnings too, but they do not fail
    it.

    It counts nothing itself. Run `easyfabric sweep` first to see what has changed since the last build.

    \b
    Examples:
      easyfabric check
      easyfabric check --max-age-hours 26
    """
    from easyfabric.lake.lakehouse import Lakehouse
    from easyfabric.metadata import find_project, load_config, read_project
    from easyfabric.report.alerts import BadAddress, Recipients, write_job_summary
    from easyfabric.report.findings import judge
    from easyfabric.report.logbook import open_logbook

    try:
        recipients = Recipients(urls)
    except BadAddress as error:
        raise click.BadParameter(str(error), param_hint="--notify") from None
    root = find_project()

    def announce(summary: str, lines: Sequence[str], *, has_failed: bool) -> None:
        for failure in recipients.notify(f"{root.name}: {summary}", lines) if has_failed else ():
            warn(failure)
        write_job_summary(f"easyfabric check: {summary}", lines)

    try:
        lakehouse, thresholds = Lakehouse(load_config(root)), _thresholds(root)
        with progress("Reading the log"), open_logbook(lakehouse) as logbook:
            criteria = _criteria(lakehouse, *read_project(root), thresholds, max_age_hours)
            verdict = judge(logbook(criteria), criteria)
    except (EasyFabricError, OSError) as error:
        announce("The check could not run.", [str(error)], has_failed=True)
        raise
    if as_json:
        swept_at = verdict.swept_at and verdict.swept_at.isoformat()
        click.echo(json.dumps({"ok": not verdict.findings, **asdict(verdict), "swept_at": swept_at}, indent=2))
    else:
        click.echo("\n".join([*verdict.lines, verdict.summary]))
    announce(verdict.summary, verdict.lines, has_failed=bool(verdict.findings))
    sys.exit(exits.FAILED if verdict.findings else 0)


@click.command()
@click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The file to write. Default: target/report.html in the project.",
)
@_max_age
@click.option("--target", "-t", metavar="NAME", help=target_option().help)
def report(output: Path | None, max_age_hours: float | None, target: str | None) -> None:
    """Write an HTML page of findings and trends.

    The page works offline, and shows what `check` finds and each table's runs. If the project or its log cannot be
    read, the page says so, and the command fails.

    \b
    Examples:
      easyfabric report --output report.html
    """
    from easyfabric.lake.lakehouse import Lakehouse
    from easyfabric.metadata import find_project, load_config, read_project
    from easyfabric.operations.column_lineage import lineage_for_report
    from easyfabric.report.logbook import open_logbook
    from easyfabric.report.page import render_failure, render_page

    root = None
    try:
        root = find_project()
        output = output or root / "target" / "report.html"
        use_target(click.get_current_context(), target, root)
        lakehouse, thresholds = Lakehouse(load_config(root)), _thresholds(root)
        with progress("Reading the log"), open_logbook(lakehouse) as logbook:
            project, mistakes = read_project(root)
            criteria = _criteria(lakehouse, project, mistakes, thresholds, max_age_hours)
            lineage = lineage_for_report(lakehouse, None if mistakes else project)
            page = render_page(logbook(criteria), lakehouse, criteria, lineage)
    except Exception as error:
        if output:
            _write_page(output, render_failure(root.name if root else "no project", error))
        raise
    _write_page(output, page)


def _write_page(output: Path, page: str) -> None:
    output.parent.mkdir(parents=True, exist_ok=True)
    output.write_text(page, encoding="utf-8")
    click.echo(f"Wrote {output}")


def _criteria(
    lakehouse: "Lakehouse",
    project: "Project",
    mistakes: Sequence[Problem],
    thresholds: dict[str, Any],
    max_age_hours: float | None,
) -> "Criteria":
    from easyfabric.generator import expression_mistakes
    from easyfabric.lake.session import connect
    from easyfabric.metadata.findings import Ignored, Unused
    from easyfabric.metadata.project import EMPTY_FILE
    from easyfabric.operations.followers import stopped_models
    from easyfabric.operations.verify.erased import tables_with_erased_people
    from easyfabric.report.verdict import Criteria, Finding

    root = lakehouse.config.root
    with connect(root) as con:
        stopped = list(stopped_models(con, project, lakehouse))
    return Criteria(
        thresholds,
        max_age_hours,
        objects={table.name: table for table in project.objects},
        mistakes=(*mistakes, *expression_mistakes(project)),
        ignored=[warning for warning in project.warnings if isinstance(warning, Ignored)],
        unused=[warning for warning in project.warnings if isinstance(warning, Unused)],
        empty_files=[warning.place.file for warning in project.warnings if warning.message == EMPTY_FILE],
        listed_tables={table.name for model in project.models for table in model.tables},
        root=root,
        stopped_models=[Finding("stopped", model.message, model.name, model.table) for model in stopped],
        erased_rows=[
            Finding("erased", each.message, each.name[2], each.table)
            for each in tables_with_erased_people(project, lakehouse)
        ],
    )


def _thresholds(root: Path) -> dict[str, Any]:
    from easyfabric.metadata.dbt_files import project_variables
    from easyfabric.report.thresholds import checked_thresholds, unknown_thresholds

    variables = project_variables(root)
    for message in unknown_thresholds(variables):
        warn(message)
    return checked_thresholds(variables)
