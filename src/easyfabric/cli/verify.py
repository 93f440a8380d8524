"""The command that proves the tables by value."""

import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout, suppress
from typing import TYPE_CHECKING

import click

from easyfabric.cli import exits, project
from easyfabric.cli.output import progress, warn
from easyfabric.wording import counted

if TYPE_CHECKING:
    from easyfabric.operations.verify import Result


@click.command()
@click.argument("names", metavar="[OBJECT]...", nargs=-1)
@click.option("--source", is_flag=True, help="Also compare the live rows with the source as it is now.")
@click.option(
    "--repair",
    is_flag=True,
    help="Rebuild the wrong tables that can be rebuilt. If a source differs, the next load reads it again.",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of text.")
def verify(names: tuple[str, ...], source: bool, repair: bool, as_json: bool) -> None:
    """Work the tables out again, and compare their values.

    It exits with 1 if a table differs, and `check` then fails until a later `verify` passes. It writes no table but the
    log, unless you pass --repair. Run it between builds.

    \b
    Examples:
      easyfabric verify
      easyfabric verify int_customers --source
      easyfabric verify int_customers --repair
    """
    from easyfabric.lake.lakehouse import Lakehouse
    from easyfabric.metadata import find_project, load_project
    from easyfabric.operations import verify as verification
    from easyfabric.operations.open_object import find_object
    from easyfabric.operations.verify.records import log_results, sources_that_differed
    from easyfabric.operations.verify.repair import models_to_build, repair_objects
    from easyfabric.runlog import init_logging

    init_logging(log_source="Verify")
    loaded = load_project(find_project())
    lakehouse, only = Lakehouse(loaded.config), list({name: find_object(loaded, name) for name in names}.values())
    sources = {table.name for table in loaded.objects} if source else sources_that_differed(lakehouse)

    def verified() -> list["Result"]:
        with progress("Verifying"):
            results = verification.verify(loaded, only, sources)
        log_results(lakehouse, results, [table.name for table in only])
        return results

    results, repairs = verified(), list[str]()
    found: dict[tuple[str, str], Result] = {}
    # One fault can hide the next, as a table with erased keys or lost files is not compared.
    while repair and (new := [each for each in results if each.differs and (each.table, each.subject) not in found]):
        found |= {(each.table, each.subject): each for each in new}
        if done := list(repair_objects(loaded, new, warn)):
            repairs, results = [*repairs, *done], verified()
    if repair and (models := models_to_build(lakehouse, results)):
        # dbt ends with an exit of its own. The results below tell whether it succeeded.
        with redirect_stdout(sys.stderr), suppress(SystemExit):
            project.build.main(["--select", *(f"{model}+" for model in models)])
        repairs.append(f"Built {', '.join(models)} again, with the models downstream.")
        results = verified()
    before, is_right = list(found.values()) if repairs else [], not any(result.differs for result in results)
    if as_json:
        answer = {"ok": is_right, "tables": _as_json(results), "before_repair": _as_json(before), "repairs": repairs}
        click.echo(json.dumps(answer, indent=2))
    else:
        click.echo("\n".join([*_lines(before), *repairs, *_lines(results), _summary(results, repair)]))
    sys.exit(0 if is_right else exits.FAILED)


def _lines(results: Sequence["Result"]) -> Iterator[str]:
    for result in results:
        about = " against its source" * (result.subject == "source")
        yield f"{result.status:7}  {result.table}{about}{': ' * bool(result.message)}{result.message}"
        yield from (f"           {detail}" for detail in (*result.keys, result.cause) if detail)


def _summary(results: Sequence["Result"], has_repaired: bool) -> str:
    wrong, skipped = ({each.table for each in results if each.status == status} for status in ("differs", "skipped"))
    right = {result.table for result in results} - wrong - skipped
    advice = " `easyfabric verify --repair` rebuilds what can be rebuilt." * (bool(wrong) and not has_repaired)
    return f"{counted(len(right), 'table')} right, {len(wrong):,} wrong, {len(skipped):,} skipped.{advice}"


def _as_json(results: Sequence["Result"]) -> list[dict[str, object]]:
    fields = ("table", "subject", "status", "rows", "keys", "changed_since", "message", "cause")
    return [{name: getattr(result, name) for name in fields} for result in results]
