"""The identifiers under which this process logs."""

import os
import threading
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

_IDENTIFIERS = ("run_id", "activity_id", "parent_run_id")


@dataclass(frozen=True)
class Identity:
    log_source: str
    log_object: str | None
    run_id: str
    activity_id: str
    parent_run_id: str | None = None


_lock = threading.RLock()
_current: Identity | None = None
# The identifiers from `set_run_id`. They outlast `init_logging`, so that the two may be called in either order.
_assigned: dict[str, str] = {}


def init_logging(
    log_source: str = "Sys",
    log_object: str | None = None,
    *,
    run_id: str | None = None,
    activity_id: str | None = None,
    parent_run_id: str | None = None,
) -> str:
    """Start logging for `log_source`, and return the run id. `log_object` names rows that are about no table.

    Each identifier is the argument, else what `set_run_id` gave, else `EASYFABRIC_RUN_ID`, `EASYFABRIC_ACTIVITY_ID`
    or `EASYFABRIC_PARENT_RUN_ID`. A run id or an activity id that nobody gives is a new UUID.
    """
    global _current
    given = _present({"run_id": run_id, "activity_id": activity_id, "parent_run_id": parent_run_id})
    with _lock:
        fresh = {"run_id": str(uuid.uuid4()), "activity_id": str(uuid.uuid4())}
        _current = Identity(log_source, log_object, **(fresh | _from_environment() | _assigned | given))
        return _current.run_id


def set_run_id(run_id: str, activity_id: str | None = None, parent_run_id: str | None = None) -> None:
    """Log under an orchestrator's identifiers from now on. Those left out stay as they are."""
    global _current
    given = _present({"run_id": run_id, "activity_id": activity_id, "parent_run_id": parent_run_id})
    if "run_id" not in given:
        raise ValueError("run_id is empty. Pass the orchestrator's id, or call init_logging() for a new one.")
    with _lock:
        _assigned.update(given)
        if _current is not None:
            _current = replace(_current, **given)


def start_run(log_source: str, invocation_id: str, variables: Mapping[str, Any]) -> None:
    """Start logging a build or load. Each identifier is the var, else the environment's, else the invocation id."""
    global _current
    with _lock:
        own = {"run_id": str(invocation_id), "activity_id": str(invocation_id)}
        _current = Identity(log_source, None, **(own | _from_environment() | _assigned | _present(variables)))


def current_identity() -> Identity:
    with _lock:
        if _current is None:
            init_logging("Maintenance")
        assert _current is not None
        return _current


def current_run_id() -> str:
    return current_identity().run_id


def _from_environment() -> dict[str, str]:
    return _present({name: os.environ.get(f"EASYFABRIC_{name.upper()}") for name in _IDENTIFIERS})


def _present(values: Mapping[str, Any]) -> dict[str, str]:
    texts = {name: str(values[name]) for name in _IDENTIFIERS if values.get(name) is not None}
    return {name: text for name, text in texts.items() if text.strip()}
