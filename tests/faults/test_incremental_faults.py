"""A feed or a cursor load that is killed, or whose tables are put back, still ends with every change exactly once."""

import itertools
import os
import shutil
import signal
import sqlite3
from contextlib import closing

import pytest
from projects import REPOSITORY, STAMP, TABLES, Project, column

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs signals")

DRIVER = os.environ.get("FAULT_DRIVER", "load")
EVERY_BOUNDARY = int(os.environ.get("FAULT_ROUNDS", "1")) > 1
COLUMNS = [column("sku", key=True), column("qty", "int"), column("mark", "int")]
EXPECTED = {
    "changes": {"A": ["+1", "+3", "+2"], "B": ["+1", "-1"], "C": ["+1"], "L": ["+1", "-1", "+1"]},
    "cursor": {"A": ["+1", "+2"], "B": ["+1", "-1"], "C": ["+1"], "L": ["+1"]},
}


def deliver(project, mode, day):
    if mode == "changes":
        project.define("stock", COLUMNS, LoadMode="changes", FileMode="each", DeleteWhen="mark = 2")
        events = ["A,1,0 B,1,0 C,1,0", "A,3,1 L,1,0 B,,2 L,,2 A,2,1 L,1,0"][day]
        project.deliver("stock", {f"{day}.csv": "\n".join(["sku,qty,mark", *events.split()])})
        return
    connection = {"ConnectionType": "database", "ConnectionString": "sqlite:///shop.db"}
    settings = {"SourceTable": "stock", "LoadMode": "cursor", "CursorColumn": "mark", "DetectDeletes": True}
    project.define("stock", COLUMNS, connection, **settings)
    scripts = [
        "create table stock (sku, qty, mark); insert into stock values ('A', 1, 2), ('B', 1, 3), ('C', 1, 4)",
        "delete from stock where sku < 'C'; insert into stock values ('A', 2, 5), ('L', 1, 1)",
    ]
    with closing(sqlite3.connect(project.root / "shop.db")) as database:
        database.executescript(scripts[day])


def require_every_change_once(project, mode):
    for table in ("Bronze.his", "Silver.his"):
        versions = {}
        for row in sorted(project.records(table, "stock"), key=lambda row: abs(row[STAMP])):
            versions.setdefault(row["sku"], []).append(f"{'+' if row[STAMP] > 0 else '-'}{row['qty']}")
        assert versions == EXPECTED[mode]
    assert project.rows("Silver.dbo", "stock", "sku", "qty") == [("A", 2), ("C", 1), ("L", 1)]


@pytest.fixture(scope="module", params=EXPECTED)
def start(request, tmp_path_factory):
    """The mode, and a project whose second delivery is about to load."""
    project = Project(tmp_path_factory.mktemp("start"))
    deliver(project, request.param, 0)
    project.load("stock")
    deliver(project, request.param, 1)
    return request.param, project.root


def test_a_kill_at_each_commit_boundary(start, tmp_path):
    mode, root = start
    # The quick run dies before each of Bronze's commits: of the attachment, the landing, history and the last state.
    for boundary in itertools.count() if EVERY_BOUNDARY else range(0, 8, 2):
        project = Project(shutil.copytree(root, tmp_path / str(boundary)))
        process = project.start(
            "python", REPOSITORY / "tests/saboteur.py", project.root, DRIVER, "--die-at", boundary, forked=True
        )
        output, _ = process.communicate("\n")
        project.load("stock")
        require_every_change_once(project, mode)
        if process.returncode != -signal.SIGKILL:
            assert (process.returncode, boundary > 8) == (0, True), output
            break


@pytest.mark.parametrize(
    "parts",
    [
        ["Bronze/Tables/his"],
        ["Bronze/Tables/dbo"],
        ["Bronze/Tables"],
        ["Bronze/Tables/his", "Bronze/Files/_easyfabric"],
    ],
)
def test_a_restore(start, tmp_path, parts):
    mode, root = start
    project = Project(shutil.copytree(root, tmp_path / "project"))
    project.back_up(*parts)
    project.load("stock")
    project.restore(*parts)
    project.load("stock")
    require_every_change_once(project, mode)


def test_deletes_that_were_found_enter_history_without_the_source(start, tmp_path):
    mode, root = start
    project = Project(shutil.copytree(root, tmp_path / "project"))
    project.load("stock", only=TABLES[:1])
    project.deliver("stock", {})
    (project.root / "shop.db").unlink(missing_ok=True)
    project.load("stock", only=TABLES[1:])
    require_every_change_once(project, mode)
