"""Reading only that part of history which a partial delivery and its BronzeDeleteFilterQuery can change."""

from collections.abc import Sequence
from contextlib import suppress

from easyfabric.engines.engine import Engine
from easyfabric.load.bronze.other_objects import VALUE_ERRORS
from easyfabric.load.history.live_rows import LiveRows
from easyfabric.load.nearby_keys import near_keys_of
from easyfabric.sparksql import Filter
from easyfabric.sql.dialect import DUCKDB
from easyfabric.sql.history import DeliverySettings
from easyfabric.sql.key_ranges import EVERY_KEY, where


def keys_in_reach(engine: Engine, settings: DeliverySettings, rows: str, live: LiveRows, scope: Filter | None) -> str:
    """Return a condition that holds for the delivered keys, and for the live ones that the filter takes or fails on."""
    key, history = settings.key, live.history
    # A filter that counts unreadable rows reads a whole history anyway.
    if scope is None or scope.unreadable or near_keys_of(engine, rows, key, history) == EVERY_KEY:
        return EVERY_KEY
    # A filter may raise on a row that is no longer live. The comparison with all live rows then decides.
    with suppress(*VALUE_ERRORS):
        stored, is_reached = live.with_older_versions(settings.columns), f"({scope.value}) or ({scope.failed})"
        if columns := [name for name in settings.columns if name in scope.reads]:
            values = _values_in_reach(engine, stored, columns, scope, is_reached)
            stored = where(stored, near_keys_of(engine, values, columns, history))
        listed = DUCKDB.listed(key)
        reached = f"select {listed} from {stored} as candidate where {is_reached}"
        return near_keys_of(engine, engine.spool(f"select {listed} from {rows} union all {reached}")[0], key, history)
    return EVERY_KEY


def _values_in_reach(engine: Engine, stored: str, columns: Sequence[str], scope: Filter, is_reached: str) -> str:
    """Statistics say nothing of text that the filter converts, so each distinct value of those columns is tried."""
    if scope.values:
        return engine.spool(scope.values)[0]
    distinct, _ = engine.spool(
        f"select distinct {DUCKDB.listed(columns)} from {stored} as candidate where {scope.bare}"
    )
    return engine.spool(f"from {distinct} as candidate where {is_reached}")[0]
