"""The guide to a pull request, with its own files and commands, on PostgreSQL. Also the workflow's step that plans."""

import os
import re
import shlex
import subprocess

import forks
import psycopg
import pytest
import yaml
from guide_runner import COMMAND
from projects import REPOSITORY, Project

GUIDE = (REPOSITORY / "docs/guides/pull-request.md").read_text(encoding="utf-8")
SETUP, STEPS = (re.findall(r"```(\w+)\n(.*?)```", part, re.DOTALL) for part in GUIDE.split("## 1. "))
ORDERS = """
    create table orders (id int primary key, status varchar(20), amount numeric(9, 2));
    insert into orders values (1, 'paid', 12.50), (2, 'cancelled', 8.00), (3, 'paid', 3.99)"""
AUTHOR = ["-c", "user.name=test", "-c", "user.email=test@localhost"]


def write(project, text):
    project.write(text.split()[1], text)


def run(project, line):
    program, *arguments = shlex.split(line)
    if program in ("export", "unset"):
        name, _, value = arguments[0].partition("=")
        project.environment[name] = value
        return ""
    if program == "git":
        return subprocess.check_output(["git", *AUTHOR, *arguments], cwd=project.root, text=True)
    if arguments[0] == "build":
        result = project.easyfabric(*arguments)
        assert result.code == 0, result.output
        return result.output
    result = project.command(*arguments)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.fixture(scope="module")
def project(postgres, tmp_path_factory):
    with psycopg.connect(postgres.url, autocommit=True) as session:
        session.execute(ORDERS)
    project = Project(tmp_path_factory.mktemp("guide") / "project")
    project.environment["SHOP_URL"] = postgres.url
    for _, text in SETUP:
        write(project, text)
    run(project, "easyfabric build --target prod")
    run(project, "git init --quiet")
    return project


def test_the_three_edits_fail_the_plan(project, forked_dbt):
    edits = [
        ("metadata/Objects/orders.yaml", "varchar(20)", "varchar(20), IsPrimaryKey: true", "easyfabric migrate"),
        ("metadata/Objects/orders.yaml", '"decimal(9,2)"', "int", "'12.50'"),
        ("models/gold/sales.sql", "as revenue", "as turnover", "Total revenue"),
    ]
    for path, old, new, cause in edits:
        text = (project.root / path).read_text()
        project.write(path, text.replace(old, new))
        result = project.command("plan", "--target", "prod")
        project.write(path, text)
        assert result.exit_code == 1 and cause in result.stdout.partition("Problem:")[2], result.output


def test_the_guide_s_commands_give_what_it_shows(project, forked_dbt):
    for language, text in STEPS:
        if language == "console":
            _, *parts = COMMAND.split(text)
            for line, shown in zip(parts[::2], parts[1::2], strict=True):
                output = run(project, line)
                assert output == shown or not shown
        else:
            write(project, text)


@pytest.mark.skipif(os.name == "nt", reason="the workflow runs on Linux")
@pytest.mark.parametrize(("upstream", "config"), [("", ""), ("../elsewhere", ""), ("", "dp.default.yaml")])
def test_the_workflow_plans_only_with_an_upstream(tmp_path, upstream, config):
    project, summary = Project(tmp_path / "project"), tmp_path / "summary"
    if config:
        project.write(f"metadata/{config}", "Upstream: ../elsewhere\n")
    project.write("metadata/Objects/wrong.yaml", "Table: {}")
    step = yaml.safe_load((project.root / ".github/workflows/check.yml").read_bytes())["jobs"]["check"]["steps"][-1]
    script = f'easyfabric() {{ {shlex.join(forks.command("easyfabric"))} "$@"; }}\n{step["run"]}'
    variables = os.environ | {"EASYFABRIC_UPSTREAM": upstream, "GITHUB_STEP_SUMMARY": str(summary)}
    code = subprocess.run(["bash", "-ec", script], cwd=project.root, env=variables, check=False).returncode
    shows_problems = summary.exists() and "### Problems" in summary.read_text()
    assert (code, shows_problems) == ((1, True) if upstream or config else (0, False))
