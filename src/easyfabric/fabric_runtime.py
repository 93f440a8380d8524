"""What a Fabric notebook's process offers, and what it may have loaded before us."""

import importlib
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from easyfabric.errors import EasyFabricError

# Fabric's runtimes come with older versions of these, and a notebook keeps whichever it imported first.
OLDEST_VERSIONS = {"duckdb": "2.0.1", "deltalake": "1.7", "pyarrow": "27"}
# Where Fabric mounts lakehouses. Every other folder is on the session's own disk.
MOUNTS = ("/lakehouse/default", "/synfs")
_DEPLOYING = "EASYFABRIC_DEPLOYING"


def notebookutils() -> Any:
    """Return Fabric's module, or None outside Fabric.

    Microsoft's dummy-notebookutils installs under the same name for editors, and its functions do nothing and succeed.
    """
    try:
        module = importlib.import_module("notebookutils")
    except ImportError:
        return None
    has_no_session = getattr(getattr(module, "runtime", None), "context", None) == {}
    file = vars(module).get("__file__")
    is_dummy = has_no_session or (file and any(Path(file).parent.parent.glob("dummy_notebookutils-*")))
    return None if is_dummy else module


@contextmanager
def deploying() -> Iterator[None]:
    """Have this process, and the programs that it starts meanwhile, read the project as Fabric will."""
    os.environ[_DEPLOYING] = "1"
    try:
        yield
    finally:
        del os.environ[_DEPLOYING]


def runs_from_bundle() -> bool:
    """Return whether the notebook that `deploy` wrote has started this job."""
    return "EASYFABRIC_RELAY" in os.environ


def hooks_may_be_in_workspace() -> bool:
    return _DEPLOYING in os.environ or notebookutils() is not None


def ends_with_session(folder: str) -> bool:
    """Return whether this is a Fabric session, and the folder is lost when it ends."""
    return bool(notebookutils()) and not any(Path(folder).is_relative_to(Path(mount).resolve()) for mount in MOUNTS)


def require_current_libraries() -> None:
    for name, oldest in OLDEST_VERSIONS.items():
        loaded = getattr(sys.modules.get(name), "__version__", oldest)
        if is_older(loaded, oldest):
            raise EasyFabricError(
                f"This process has loaded {name} {loaded}, and dbt-easyfabric needs {oldest} or later. In a notebook, "
                "install dbt-easyfabric first and restart Python with notebookutils.session.restartPython(), or put "
                "it in the notebook's environment."
            )


def is_older(version: str, other: str) -> bool:
    return _numbers(version) < _numbers(other)


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)]
