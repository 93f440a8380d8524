import gc
import os
import platform
import sys

import pytest
import quick
import servers
import without_waiting

# PySpark takes a main module without a file, as an xdist worker has, for its own doctests, and exits.
vars(sys.modules["__main__"]).setdefault("__file__", __file__)

without_waiting.install()

# These folders hold only short files. They come last, so that no worker idles while another ends a long one.
SHORT_FOLDERS = ("lake", "maintenance", "metadata", "runlog", "scaffold", "sources")


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="Run the tests in tests/quick.py, which need no server.")


def pytest_configure(config):
    if config.getoption("quick"):
        servers.ARE_ALLOWED = False
        config.args = quick.paths()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _without_skips_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _without_skips_in_ci((yield))


def _without_skips_in_ci(report):
    """Every test can run on x86-64 Linux, so a skip there hides a test. Only ../shared is not ours to provide."""
    is_ci = os.environ.get("CI", "").lower() == "true" and servers.ARE_ALLOWED
    if is_ci and report.skipped and (platform.system(), platform.machine()) == ("Linux", "x86_64"):
        reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else str(report.longrepr)
        if "../shared" not in reason:
            report.outcome, report.longrepr = "failed", f"No test may be skipped under CI=true. {reason}"
    return report


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keep a file's tests on one worker, since they share fixtures, unless they name a group of their own."""
    for item in items:
        if not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(item.path.stem))
    items.sort(key=lambda item: item.path.parent.name in SHORT_FOLDERS)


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
