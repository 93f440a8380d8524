"""The code that the reference pages show."""

import re
import subprocess
import sys

from projects import REPOSITORY, Project, column

import easyfabric


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (REPOSITORY / "docs" / page).read_text(encoding="utf-8"), re.DOTALL)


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
