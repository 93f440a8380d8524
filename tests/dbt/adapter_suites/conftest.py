"""dbt's fixtures, set up for a DuckDB profile with our plugin."""

import json
import os
from pathlib import Path

import pytest
from dbt.tests.fixtures.project import *  # noqa: F403

# The name of every test in the suites, and whether each one that ran here passed.
RESULTS = {"collected": [], "passed": [], "failed": []}


def name_of(nodeid):
    return nodeid.partition("::Test")[2].partition("[")[0]


def pytest_collection_modifyitems(items):
    """Keep every n-th suite, if SUITES_PART is as in `0/4`."""
    RESULTS["collected"] = [name_of(item.nodeid) for item in items]
    part, parts = map(int, os.environ.get("SUITES_PART", "0/1").split("/"))
    suites = list(dict.fromkeys(item.cls for item in items))[part::parts]
    items[:] = [item for item in items if item.cls in suites]


def pytest_runtest_logreport(report):
    if report.failed or (report.passed and report.when == "call"):
        RESULTS[report.outcome].append(name_of(report.nodeid))


def pytest_sessionfinish():
    if path := os.environ.get("SUITES_RESULTS"):
        Path(path).write_text(json.dumps(RESULTS))


@pytest.fixture(scope="class")
def dbt_profile_target():
    return {
        "type": "duckdb",
        "path": ":memory:",
        "threads": 4,
        "disable_transactions": True,
        "plugins": [{"module": "easyfabric.plugin"}],
    }


@pytest.fixture(scope="class")
def logs_dir(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DBT_LOG_PATH", folder := str(tmp_path_factory.mktemp("logs")))
        yield folder
