"""A backup or a restore that is killed loses nothing, and running it again finishes it.

Each test kills at one of the command's writes. FAULT_ROUNDS asks for them all, and also for a first backup and a
restore of a lakehouse that was lost.
"""

import os
import random
import shutil
import signal
from types import SimpleNamespace

import pytest
from interruptions import some_of
from projects import REPOSITORY, TABLES, Project
from traces import files_holding

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs signals")

DAYS = ["sku,qty\nA,1\nZQXKEY,1\n", "sku,qty\nA,2\nB,1\nZQXKEY,1\n"]
BACK_UP, RESTORE = (), ("--restore", "--yes")


def run(project, *arguments):
    result = project.command(*arguments)
    assert result.exit_code == 0, result.output


def backup(project, options):
    return "backup", project.root / "safe/lakehouse", *options


def bronze(project):
    return project.history("stock", "sku", "qty"), project.rows("Bronze.dbo", "stock", "sku", "qty")


@pytest.fixture(scope="module")
def days(tmp_path_factory):
    """The first day has no backup yet. The second has the first day's, one more load, and an erasure."""
    first = Project(tmp_path_factory.mktemp("first"))
    first.define("stock")
    first.load("stock", DAYS[0])
    second = Project(shutil.copytree(first.root, tmp_path_factory.mktemp("second"), dirs_exist_ok=True))
    run(second, *backup(second, BACK_UP))
    second.load("stock", DAYS[1])
    run(second, "erase", "stock", "--key", "ZQXKEY", "--yes")
    return first, second


def killed_copies(original, options, folder):
    """Yield copies of the project, in each of which the command was killed at another write."""

    def attempt(*faults):
        shutil.rmtree(folder, ignore_errors=True)
        project = Project(shutil.copytree(original.root, folder))
        script = REPOSITORY / "tests/saboteur.py"
        process = project.start("python", script, folder, "restore" if options else "backup", *faults, forked=True)
        output, _ = process.communicate("\n")
        assert process.returncode == (-signal.SIGKILL if faults else 0), output
        return project, output

    points = range(attempt()[1].count("boundary\n"))
    for point in points if os.environ.get("FAULT_ROUNDS") else [random.Random(0).choice(points)]:
        print(f"Killed at {point} of {len(points)}")
        yield attempt("--die-at", point)[0]


def restored_elsewhere(project):
    """Return what a lakehouse that was lost whole gets back, or None if there is no backup yet."""
    folder = project.root.with_name("elsewhere")
    shutil.rmtree(folder, ignore_errors=True)
    other = Project(shutil.copytree(project.root, folder))
    shutil.rmtree(folder / "lakehouse")
    result = other.command(*backup(other, RESTORE))
    if "holds no complete backup" in result.output:
        return None
    assert result.exit_code == 0, result.output
    return verified(other)


def verified(project):
    restored = bronze(project)
    project.load("stock", only=TABLES[1:])
    run(project, "verify")
    return restored


@pytest.mark.parametrize("day", some_of([1, 0], 2))
def test_a_killed_backup(days, tmp_path, day):
    earlier, later = bronze(days[0]) if day else None, bronze(days[day])
    for project in killed_copies(days[day], BACK_UP, tmp_path / "killed"):
        assert restored_elsewhere(project) in (earlier, later)
        run(project, *backup(project, BACK_UP))
        assert restored_elsewhere(project) == later
        assert bool(files_holding(SimpleNamespace(root=project.root / "safe"), "ZQX")) == (day == 0)


@pytest.mark.parametrize("is_lost", some_of([False, True], 2))
def test_a_killed_restore(days, tmp_path, is_lost):
    original = Project(shutil.copytree(days[1].root, tmp_path / "original"))
    if is_lost:
        run(original, *backup(original, BACK_UP))
        shutil.rmtree(original.root / "lakehouse")
    for project in killed_copies(original, RESTORE, tmp_path / "killed"):
        run(project, *backup(project, RESTORE))
        assert verified(project) == bronze(days[is_lost])
        project.load("stock", DAYS[1])
        assert project.rows("Silver.dbo", "stock", "sku", "qty") == [("A", 2), ("B", 1)]
