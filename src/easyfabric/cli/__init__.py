"""The command line. Commands import what they need when they run, so that --help is quick."""

import atexit
import gc
import io
import sys
from itertools import chain
from typing import Any

import click

from easyfabric.cli import (
    accept,
    backup,
    deploy,
    doctor,
    erase,
    exits,
    explore,
    lineage,
    load,
    monitor,
    plan,
    project,
    repair,
    scaffold,
    semantic,
    verify,
)
from easyfabric.cli.interrupts import plain_interrupts
from easyfabric.cli.target import target_option
from easyfabric.errors import EasyFabricError, MetadataError
from easyfabric.fabric_runtime import require_current_libraries

# Every command, under the heading that it has in --help and in docs/reference/commands.md.
JOBS: dict[str, tuple[click.Command, ...]] = {
    "Describe the sources": (project.init, scaffold.scaffold, project.validate, project.generate),
    "Try a change": (explore.preview, plan.plan),
    "Load": (project.build, load.load),
    "Look at the data": (explore.sql, explore.history, lineage.lineage, project.views),
    "Monitor": (monitor.status, monitor.check, monitor.report, monitor.sweep, verify.verify, accept.accept),
    "Repair and maintain": (repair.rollback, repair.migrate, erase.erase, backup.backup, repair.maintain),
    "Go to production": (doctor.doctor, deploy.deploy, semantic.semantic_model, doctor.refresh_endpoints),
}


class _Commands(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        for job, commands in JOBS.items():
            with formatter.section(job):
                formatter.write_dl(
                    [(f"{command.name:{width}}", command.get_short_help_str(60)) for command in commands]
                )

    def invoke(self, ctx: click.Context) -> Any:
        # By default, Python would spend a tenth of a short command on searching new modules and metadata for garbage.
        usual = gc.get_threshold()
        gc.set_threshold(50_000)
        ctx.call_on_close(lambda: gc.set_threshold(*usual))
        # Its last search, at the exit, takes as long as loading a small object.
        atexit.register(gc.freeze)
        try:
            with plain_interrupts():
                return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (EasyFabricError, OSError) as error:
            click.echo(str(error), err=True)
            sys.exit(exits.METADATA if isinstance(error, MetadataError) else exits.REFUSED)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="dbt-easyfabric")
def main() -> None:
    """Load source tables into Bronze and Silver Delta tables, keep their history, and count the result.

    Commands work on the project in EASYFABRIC_PROJECT, or else on the nearest folder with metadata/. Run
    `easyfabric COMMAND --help` for a command's options and examples.

    \b
    Exit codes:
      0  all is well
      1  a build or a check failed
      2  the command line is wrong
      3  the metadata has mistakes
      4  refused for another reason
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Rows hold any character, which the locale's encoding may lack.
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")


for command in chain(*JOBS.values()):
    main.add_command(command)
    # `build` hands the option on to dbt, and `report` writes a page even if the target is refused.
    if command not in (project.init, project.build, monitor.report):
        command.params.append(target_option())


def run(*arguments: str) -> None:
    """Run a command in this process, as in `run("build", "--select", "tag:erp")`, and raise if it fails.

    Use this in a notebook, whose token and Spark session are not available to another process.
    """
    require_current_libraries()
    code: object = None
    try:
        main(list(arguments), prog_name="easyfabric")
    except SystemExit as ended:
        code = ended.code
    # Raised out here, so that a `check` in a finally block does not hide the failure of the build before it.
    if code:
        raise EasyFabricError(f"easyfabric {' '.join(arguments[:1])} ended with exit code {code}.")
