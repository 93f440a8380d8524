"""What `--help` shows."""

import pkgutil
import re
import shlex
from importlib import import_module

import click
import pytest
from click.testing import CliRunner

from easyfabric import cli


def help_of(*arguments):
    result = CliRunner().invoke(cli.main, [*arguments, "--help"], prog_name="easyfabric")
    assert result.exit_code == 0, result.output
    return result.output


def test_every_command_is_listed_once_under_a_job_with_its_whole_summary():
    modules = [import_module(f"easyfabric.cli.{module.name}") for module in pkgutil.iter_modules(cli.__path__)]
    defined = {value for module in modules for value in vars(module).values() if isinstance(value, click.Command)}
    jobs = dict(re.findall(r"^(\w.*):\n((?:  \w.*\n)+)", help_of(), re.MULTILINE))
    assert list(jobs) == list(cli.JOBS)
    listed = [line.split(maxsplit=1) for lines in jobs.values() for line in lines.splitlines()]
    assert sorted(listed) == sorted([command.name, command.help.splitlines()[0]] for command in defined)


@pytest.mark.parametrize("name", cli.main.commands)
def test_a_command_explains_its_options_and_has_examples_that_parse(name, project, monkeypatch):
    project.write("metadata/dp.prod.yaml", "Root: production\n")
    monkeypatch.setenv("EASYFABRIC_PROJECT", str(project.root))
    command = cli.main.commands[name]
    assert all(option.help for option in command.params if isinstance(option, click.Option))
    examples = re.findall(
        rf"^ +easyfabric {name}\b(.*?)(?: > \S+)?$", help_of(name).split("Examples:")[1], re.MULTILINE
    )
    assert examples
    if name == "build":
        command = import_module("dbt.cli.main").build
    for example in examples:
        command.make_context(name, shlex.split(example)).close()
