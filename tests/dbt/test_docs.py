"""What the docs tell people to run."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from projects import REPOSITORY, Project, column

import easyfabric
from easyfabric.cli import main


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (REPOSITORY / "docs" / page).read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.skipif(os.name != "posix", reason="the tutorial uses a POSIX shell")
def test_the_tutorial(tmp_path):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    folder, output = tmp_path, ""
    for line in "".join(blocks("tutorial.md", "console")).splitlines():
        if line.startswith("$ cd "):
            folder /= line.removeprefix("$ cd ")
        elif line.startswith("$ "):
            done = subprocess.run(line[2:], shell=True, cwd=folder, env=environment, capture_output=True, text=True)
            output = done.stdout + done.stderr
            assert done.returncode == 0, f"{line}\n{output}"
        else:
            assert line in output
    assert (folder / "report.html").exists()


def test_the_notebook_cell_builds_twice_in_one_process_and_checks_and_raises_on_failure(project, tmp_path):
    project.define("stock")
    project.deliver("stock", "sku,qty\nP1,1\n")
    (cell,) = blocks("reference/cloud.md", "python")
    cell = cell.replace("/lakehouse/default/Files/project", project.root.as_posix())
    cell = cell.replace("/tmp/project", (tmp_path / "copy").as_posix())
    deliver = f"open({str(project.root / 'lakehouse/Bronze/Files/stock/data.csv')!r}, 'a').write('P2,x')\n"
    done = subprocess.run([sys.executable, "-c", cell + deliver + cell], cwd=tmp_path, capture_output=True, text=True)
    assert "easyfabric build ended with exit code 1" in done.stderr, done.stdout
    assert "easyfabric check ended with exit code 1" in done.stderr
    copy = Project(tmp_path / "copy")
    assert copy.history("stock", "sku") == [[("+", "P1")], [("+", "P2")]]
    assert len({row["run_id"] for row in copy.records("Meta.dbo", "row_count_log")}) == 2


def test_the_t_sql_for_looking_back(project):
    columns = [column("id", "int", key=True), column("qty", "int")]
    project.define("customers", columns, {"ConnectionPrefix": "int"}, FileMode="each", SnapshotDate=r"(\d{8})")
    files = {
        "20250101.csv": "id,qty\n1,1\n2,1\n3,1\n",
        "20250115.csv": "id,qty\n1,2\n2,1\n",
        "20250301.csv": "id,qty\n1,2\n",
    }
    project.load("int_customers", project.deliver("customers", files))
    as_of, periods, _ = blocks("reference/history.md", "sql")[-1].split(";")
    con = easyfabric.connect(project.root)
    assert sorted(con.sql(as_of).select("id, qty").fetchall()) == [(1, 2), (2, 1)]
    assert con.sql(periods).filter("id = 3").select("valid_from, valid_to").fetchall() == [
        (20250101000000, 20250115000000)
    ]


def test_every_link_in_the_docs_leads_somewhere():
    for page in [REPOSITORY / "README.md", *REPOSITORY.glob("docs/**/*.md")]:
        for target in re.findall(r"\]\((?!https?:)([\w./-]+)(?:#[\w-]*)?\)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


def test_every_link_to_a_heading_finds_it():
    for page in [REPOSITORY / "README.md", *REPOSITORY.glob("docs/**/*.md")]:
        for target, anchor in re.findall(r"\]\((?!https?:)([\w./-]*)#([\w-]+)\)", page.read_text(encoding="utf-8")):
            text = (page.parent / target if target else page).read_text(encoding="utf-8")
            headings = re.findall(r"^#+ (.+)", re.sub(r"```.*?```", "", text, flags=re.DOTALL), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
            assert anchor in anchors, f"{page.name}: {target}#{anchor}"


def test_the_page_of_commands_has_every_command_and_option_and_no_other():
    page = (REPOSITORY / "docs/reference/commands.md").read_text(encoding="utf-8")
    table = page.split("| Command | Options | Does |")[1].split("\n\n")[0]
    rows = re.findall(r"^\| `([\w-]+).*?\|(.*?)\|", table, re.MULTILINE)
    assert {name: set(re.findall(r"`(-[\w-]+)`", options)) for name, options in rows} == {
        name: {flag for option in command.params for flag in option.opts if flag[0] == "-"} - {"--target", "-t"}
        for name, command in main.commands.items()
    }
