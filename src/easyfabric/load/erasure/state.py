"""What a table records of the erasures that were applied to it. A restore puts back what it recorded earlier."""

from easyfabric.lake.log.provenance import StateValues
from easyfabric.lake.snapshot import Snapshot, open_table
from easyfabric.lake.table import Table
from easyfabric.lake.write import commit
from easyfabric.lake.write.retry import retry_lost_race
from easyfabric.load.erasure.erased_keys import ErasedKeys
from easyfabric.load.models.dimension_state import DimensionState
from easyfabric.load.rewrites import rewrite_record

# Erased rows have left the table, and its old versions still hold them. No list is as old as this.
UNFINISHED: StateValues = {"erased": 1, "erased.list": 0}


def erased_until(table: Snapshot, name: str | None = None) -> int:
    """Return when the newest applied entry was listed. A shared table records this for each object's `name`."""
    return table.state_value(f"erased.from.{name}" if name else "erased") or 0


def applied_until(table: Snapshot, erased: ErasedKeys, name: str, since: int | None = None) -> int:
    """Return how far a shared table has followed the list. What it records under `name` counts only up to `since`."""
    if table.restored_by_others:
        return 0
    own = erased_until(table, name) if since is None else min(erased_until(table, name), since)
    # A dimension must not follow an entry twice, as somebody else may have brought the member back. So the object's
    # other names count too, unless another object has taken one.
    moments = {each.listed_at for each in erased.places} if DimensionState.of(table) else set()
    return max({own} | moments & {erased_until(table, other) for other in erased.names if other != name})


def is_checked(table: Snapshot, erased: ErasedKeys) -> bool:
    return table.state_value("erased.list") == erased.token and not table.changed_by_others


def record_checked(location: Table, erased: ErasedKeys) -> None:
    values = {"erased": erased.listed_at, "erased.list": erased.token}
    _record(location, {**values, **rewrite_record("erasure", None, erased.listed_at)})


def record_applied(location: Table, name: str, listed_at: int) -> None:
    _record(location, {f"erased.from.{name}": listed_at})


@retry_lost_race
def _record(location: Table, values: StateValues) -> None:
    if (table := open_table(location)) and any(table.state_value(name) != value for name, value in values.items()):
        commit.set_state(table, values)
