import gc
import sys

import pytest
import servers
import without_waiting

# PySpark takes a main module without a file, as an xdist worker has, for its own doctests, and exits.
vars(sys.modules["__main__"]).setdefault("__file__", __file__)

without_waiting.install()

# These folders hold only short files. They come last, so that no worker idles while another ends a long one.
QUICK_FOLDERS = ("lake", "maintenance", "metadata", "runlog", "scaffold", "sources")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keep a file's tests on one worker, since they share fixtures, unless they name a group of their own."""
    for item in items:
        if not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(item.path.stem))
    items.sort(key=lambda item: item.path.parent.name in QUICK_FOLDERS)


def pytest_collection_finish():
    # The collected tests and their imports stay to the end, so the garbage collector need not look at them again.
    gc.freeze()


@pytest.fixture(scope="module")
def postgres():
    with servers.postgres() as server:
        yield server


@pytest.fixture(scope="session")
def mariadb():
    with servers.mariadb() as server:
        yield server


@pytest.fixture(scope="session")
def openssh():
    with servers.openssh() as server:
        yield server


@pytest.fixture
def during_the_wait(monkeypatch):
    """Let loads wait for new files again. A wait calls the returned object's `happens`, and takes no time."""
    return without_waiting.pretend(monkeypatch)


@pytest.fixture
def caplog(caplog):
    # Importing fabric-cicd, as an earlier test may have, raises the root logger's level.
    caplog.set_level("WARNING")
    return caplog


@pytest.fixture
def project(tmp_path):
    from projects import Project

    return Project(tmp_path / "project")


@pytest.fixture
def forked_dbt(monkeypatch):
    """Let `project.command` start dbt in a fork, for the commands that compile the project."""
    import forks

    monkeypatch.setattr("easyfabric.report.dbt_project.dbt_command", lambda: forks.command("dbt"))
