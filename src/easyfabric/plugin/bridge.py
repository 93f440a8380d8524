"""The object that `easyfabric_bridge()` gives to macros.

A new call is a function in `calls/` that takes the session first, and a line in this table.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from easyfabric.catalog.unbuilt import explaining_unbuilt
from easyfabric.errors import EasyFabricError
from easyfabric.plugin.calls import (
    built_models,
    checks,
    clone,
    dimensions,
    docs,
    facts,
    freshness,
    history,
    key_test,
    models,
    objects,
    pending_load,
    references,
    relations,
    rewrites,
    sweep,
)
from easyfabric.plugin.errors import as_dbt_errors
from easyfabric.plugin.session import Session

_CALLS: dict[str, Callable[..., Any]] = {
    "before_run": checks.before_run,
    "is_in_lakehouse": relations.is_in_lakehouse,
    "is_stored": relations.is_stored,
    "list_schemas": relations.list_schemas,
    "list_relations": relations.list_relations,
    "describe_catalog": relations.describe_catalog,
    "persist_docs": docs.persist_docs,
    "clone": clone.clone,
    "load": objects.load,
    "pending_load": pending_load.pending_load,
    "pending_attachment": pending_load.pending_attachment,
    "stored_history": pending_load.stored_history,
    "delivered_at": freshness.delivered_at,
    "can_be_extended": models.can_be_extended,
    "starts_anew": rewrites.starts_anew,
    "record_of": rewrites.record_of,
    "save_record": rewrites.save_record,
    "check_out": models.check_out,
    "store": models.store,
    "store_dimension": dimensions.store_dimension,
    "store_fact": facts.store_fact,
    "changed": facts.changed,
    "key_of": dimensions.key_of,
    "is_calendar": references.is_calendar,
    "first_column": references.first_column,
    "has_unique_keys": key_test.has_unique_keys,
    "calendar_ends": dimensions.calendar_ends,
    "history_key": history.history_key,
    "history_columns": history.history_columns,
    "stamp_at": history.stamp_at,
    "record_models": built_models.record_models,
    "after_run": sweep.after_run,
    "after_tests": sweep.after_tests,
    "sweep": sweep.sweep,
}


class Bridge:
    def __init__(self, session: Session) -> None:
        self._session = session

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name not in _CALLS:
            raise AttributeError(name)
        return partial(self._call, _CALLS[name])

    def _call(self, function: Callable[..., Any], /, *arguments: Any, **named: Any) -> Any:
        with as_dbt_errors(), explaining_unbuilt(self._session.run.catalog):
            try:
                return function(self._session, *arguments, **named)
            except EasyFabricError as error:
                self._session.run.own_errors.append(error.with_traceback(None))
                raise
