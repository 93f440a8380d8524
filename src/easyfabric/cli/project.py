"""Commands that make, check and build a project."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

import click

from easyfabric.cli import exits
from easyfabric.cli.target import use_target
from easyfabric.errors import EasyFabricError
from easyfabric.wording import counted

_FIRST_SOURCE = """\
Describe your first source there:
  files       easyfabric scaffold FILE_OR_FOLDER
  a database  easyfabric scaffold '${DATABASE_URL}' --connection NAME
  an API      write metadata/Connections/NAME.yaml, then: easyfabric scaffold --connection NAME --table PATH"""


@click.command()
@click.argument("directory", type=click.Path(file_okay=False, path_type=Path), required=False)
@click.option("--empty", is_flag=True, help="Leave out the sample objects, Gold models and files.")
@click.option(
    "--existing", is_flag=True, help="Join a dbt-duckdb project or an EasyFabric repository. DIRECTORY may be left out."
)
def init(directory: Path | None, empty: bool, existing: bool) -> None:
    """Make a dbt project in DIRECTORY, with a working sample.

    It also gets schemas for your editor, a CI workflow, and a .gitattributes that folds generated files in reviews.

    \b
    Examples:
      easyfabric init sales
      easyfabric init sales --empty
      easyfabric init --existing
    """
    from easyfabric.generator.new_project import create_project

    if existing:
        _join((directory or Path()).resolve())
        return
    if directory is None:
        raise click.UsageError("Missing argument 'DIRECTORY'.")
    create_project(directory, sample=not empty)
    _generate(directory.resolve(), check=False, quiet=True)
    click.echo(f"Made a project in {directory}. {_FIRST_SOURCE if empty else 'Run `easyfabric build` there.'}")


def _join(root: Path) -> None:
    from easyfabric.generator.existing_project import join_project
    from easyfabric.generator.new_project import create_project
    from easyfabric.metadata.layout import easyfabric_folder, environment_names

    if (root / "dbt_project.yml").is_file():
        click.echo("\n".join(join_project(root)) or "The project has all that it needs.")
    elif easyfabric_folder(root):
        create_project(root, sample=False)
        click.echo("Added dbt_project.yml, profiles/profiles.yml, editor schemas and a CI workflow.")
    else:
        raise EasyFabricError(
            f"{root} has no dbt_project.yml and no Dataplatform/DP/. Leave out --existing to make a new project."
        )
    click.echo("Generating our macros in macros/, and models in models/bronze, models/silver and models/monitoring.")
    _generate(root, check=False)
    if environments := " or ".join(sorted(environment_names(root))):
        click.echo(f"Next, run `easyfabric build --target NAME`, where NAME is {environments}.")


@click.command()
def validate() -> None:
    """Report every mistake in the metadata and its expressions.

    It writes nothing.

    \b
    Examples:
      easyfabric validate
      easyfabric validate --target prod
    """
    from easyfabric.metadata import find_project

    files = _rendered(find_project())
    layers = ("models/bronze/", "models/silver/")
    objects = {Path(path).stem for path in files if path.endswith(".yml") and path.startswith(layers)}
    click.echo(f"No mistakes in {counted(len(objects), 'active object')}.")


@click.command()
@click.option("--check", is_flag=True, help="Write nothing, and exit with 1 if a generated file is out of date.")
def generate(check: bool) -> None:
    """Turn the metadata into dbt sources, models and tests.

    `build` does this too. Commit the files that it writes.

    \b
    Examples:
      easyfabric generate
      easyfabric generate --check
    """
    from easyfabric.metadata import find_project

    _generate(find_project(), check=check)


@click.command()
def views() -> None:
    """Print SQL that opens the tables in any DuckDB.

    Run it in the DuckDB shell or a SQL editor. Its views show the tables as they are now, so print it again after a
    build.

    \b
    Examples:
      easyfabric views > lakehouse.sql
      duckdb -init lakehouse.sql
    """
    from easyfabric.catalog.script import views_script
    from easyfabric.lake.lakehouse import Lakehouse
    from easyfabric.metadata import find_project, load_config

    lakehouse = Lakehouse(load_config(find_project()))
    click.echo(views_script(lakehouse, lambda message: click.echo(f"Warning: {message}", err=True)))


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("dbt_arguments", nargs=-1, type=click.UNPROCESSED)
def build(dbt_arguments: tuple[str, ...]) -> None:
    """Load the sources, and build and test the dbt models.

    It runs `generate`, and then `dbt build` with the arguments that you give.

    \b
    Examples:
      easyfabric build
      easyfabric build --select tag:int_customers
      easyfabric build --empty
      easyfabric build --target prod
    """
    from easyfabric.metadata import find_project, load_config
    from easyfabric.metadata.layout import environment_names
    from easyfabric.metadata.targets import keeping_target, read_profile
    from easyfabric.report.builds import FailureLog

    given = _option(dbt_arguments, "--project-dir")
    root = Path(given).resolve() if given else find_project()
    arguments = ["build", *dbt_arguments]
    if not given:
        arguments += ["--project-dir", str(root)]
    has_own_profile = _option(dbt_arguments, "--profiles-dir") or _option(dbt_arguments, "--profile")
    if not _option(dbt_arguments, "--profiles-dir") and (root / "profiles/profiles.yml").exists():
        arguments += ["--profiles-dir", str(root / "profiles")]
    context, target = click.get_current_context(), _option(dbt_arguments, "--target", "-t")
    is_environment = target is not None and target.lower() in environment_names(root)
    # dbt checks any other target itself.
    use_target(context, target if is_environment else None, root)
    is_dry = "--empty" in dbt_arguments or _option(dbt_arguments, "--sample")
    failures = FailureLog(root, target, is_wanted=not is_dry)
    try:
        _generate(root, check=False, quiet=True, will_load=True)
    except EasyFabricError as error:
        failures.write_own_error(error)
        raise
    if target and is_environment and not has_own_profile and target not in (profile := read_profile(root)).targets:
        # The profile need not list every environment. dbt takes the last --target that it is given.
        arguments += ["--target", profile.default_target]
        context.with_resource(keeping_target())
    if (is_environment or not (target or has_own_profile)) and (environment := load_config(root).environment):
        click.echo(f"Environment: {environment}", err=True)
    if not sys.stdout.isatty():
        os.environ.setdefault("DBT_USE_COLORS", "false")

    from dbt.cli.main import cli as dbt

    try:
        _require_one_warning_policy(root, dbt_arguments)
        dbt.main(arguments, prog_name="dbt", obj={"callbacks": [failures]}, standalone_mode=False)
    except click.UsageError as error:
        # dbt sends no event for arguments that it refuses.
        failures.write_dbt_error(error.format_message())
        raise


def _require_one_warning_policy(root: Path, arguments: Sequence[str]) -> None:
    """dbt refuses this pair with a traceback, and without saying where the options are set."""
    from easyfabric.metadata.dbt_files import as_mapping, read_yaml

    flags = as_mapping(read_yaml(root / "dbt_project.yml").get("flags"))
    if "--warn-error" in arguments and (flags.get("warn_error_options") or _option(arguments, "--warn-error-options")):
        raise click.UsageError(
            "dbt does not take --warn-error together with --warn-error-options, or with warn_error_options under "
            "flags in dbt_project.yml. Remove those options, or leave out --warn-error and add `error: all` to them."
        )


def _option(arguments: Sequence[str], name: str, short: str | None = None) -> str | None:
    """Return the last value that dbt's arguments give the option."""
    value = None
    for argument, following in zip(arguments, [*arguments[1:], None], strict=False):
        if argument in (name, short):
            value = following
        elif argument.startswith(f"{name}="):
            value = argument.partition("=")[2]
        elif short and argument.startswith(short):
            value = argument.removeprefix(short)
    return value


def _rendered(root: Path, *, will_load: bool = False) -> dict[str, str]:
    """Return the generated files, or raise one error with the mistakes in the YAML and in its expressions."""
    from easyfabric import generator
    from easyfabric.errors import MetadataError
    from easyfabric.generator.hooks import hook_warnings
    from easyfabric.metadata import read_project
    from easyfabric.metadata.environments import NO_ENVIRONMENT

    project, problems = read_project(root)
    for warning in (*project.warnings, *hook_warnings(root), *(() if problems else generator.gold_warnings(project))):
        # The generated files are the same in every environment.
        if will_load or not warning.message.startswith(NO_ENVIRONMENT):
            click.echo(f"Warning: {warning}", err=True)
    try:
        files = generator.render(project)
    except MetadataError as error:
        raise MetadataError((*problems, *error.problems)) from None
    if problems:
        raise MetadataError(problems)
    return files


def _generate(root: Path, *, check: bool, quiet: bool = False, will_load: bool = False) -> None:
    from easyfabric import generator

    changes = generator.pending_changes(root, _rendered(root, will_load=will_load))
    if check and changes:
        click.echo("\n".join(["Out of date:", *changes.paths, "Run `easyfabric generate`."]), err=True)
        sys.exit(exits.FAILED)
    generator.apply(root, changes)
    if not quiet:
        done = f"Wrote {counted(len(changes.write), 'file')} and removed {len(changes.remove)}."
        click.echo(done if changes else "The generated files are up to date.")
