"""The command that loads objects without dbt."""

import re
import sys
from contextlib import suppress
from dataclasses import replace
from typing import Any

import click

from easyfabric.cli import exits
from easyfabric.cli.output import progress, warn
from easyfabric.errors import EasyFabricError

_MOST_SHARDS = 1000


def _variables(context: click.Context, option: click.Parameter, text: str) -> dict[str, Any]:
    import yaml

    with suppress(yaml.YAMLError):
        if isinstance(variables := yaml.safe_load(text) or {}, dict):
            return variables
    raise click.BadParameter('Write a YAML mapping, such as "{allow_deletes: [int_customers]}".')


def _shard(context: click.Context, option: click.Parameter, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if (found := re.fullmatch(r"(\d{1,4})/(\d{1,4})", text)) and 1 <= int(found[1]) <= int(found[2]) <= _MOST_SHARDS:
        return int(found[1]), int(found[2])
    raise click.BadParameter(f"Write 2/4 for the second of four shards. There can be {_MOST_SHARDS:,} at most.")


class _LoggingMistakes(click.Command):
    """A scheduled load whose command line is wrong must fail `check` too."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            rest = super().parse_args(ctx, args)
            if ctx.params.get("names") and ctx.params.get("shard"):
                raise click.UsageError("--shard divides the whole project. Leave it out, or name no object.", ctx)
        except click.UsageError as error:
            from easyfabric.metadata import find_project
            from easyfabric.operations.load.objects import log_failed_start

            with suppress(EasyFabricError):
                log_failed_start(find_project(), EasyFabricError(error.format_message()), {})
            raise
        return rest


@click.command(cls=_LoggingMistakes)
@click.argument("names", metavar="[OBJECT]...", nargs=-1)
@click.option(
    "--vars", "variables", metavar="YAML", default="", callback=_variables, help="Set variables, as with dbt's --vars."
)
@click.option("--shard", metavar="K/N", callback=_shard, help="Split the objects into N parts, and load only part K.")
@click.option("--threads", type=click.IntRange(min=1), help="How many tables load at once. Default: the profile's.")
def load(names: tuple[str, ...], variables: dict[str, Any], shard: tuple[int, int] | None, threads: int | None) -> None:
    """Load Bronze and Silver without dbt.

    It loads the objects that you name, or all of them, and counts and logs their rows. It runs no dbt test or model.

    \b
    Examples:
      easyfabric load
      easyfabric load int_customers --vars "{allow_deletes: [int_customers]}"
      easyfabric load --shard 2/4
    """
    from easyfabric.metadata import find_project, load_config
    from easyfabric.operations.load.objects import Request, load_objects
    from easyfabric.report.summary import Summary

    root, request = find_project(), Request(names, variables, shard, threads)
    with suppress(EasyFabricError):
        if environment := load_config(root).environment:
            click.echo(f"Environment: {environment}", err=True)
    warnings: list[str] = []
    try:
        with progress("Loading"):
            outcome = load_objects(root, request, warnings.append, lambda message: click.echo(message, err=True))
        for line in outcome.summary.lines:
            click.echo(line)
    finally:
        for warning in Summary(warnings=warnings).distinct_warnings:
            warn(warning)
    click.echo("\n".join([*outcome.notes, replace(outcome.summary, warnings=warnings).totals or "No object to load."]))
    sys.exit(0 if outcome.has_loaded_all else exits.FAILED)
