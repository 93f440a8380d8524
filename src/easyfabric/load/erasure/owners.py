"""Whose list it is. A list has the ids of its object's tables, because a restore can give those another name."""

import json
from contextlib import suppress
from weakref import WeakKeyDictionary

from easyfabric.errors import LakehouseError
from easyfabric.lake.lakehouse import Lakehouse
from easyfabric.lake.read import relation
from easyfabric.lake.snapshot import open_table
from easyfabric.load.bronze.earlier_names import undeclared
from easyfabric.load.step import Step
from easyfabric.sql.objects import OBJECT_TABLES
from easyfabric.sqltext import literal

# The table ids on each list whose name no object has.
_unowned: WeakKeyDictionary[Lakehouse, dict[str, set[str]]] = WeakKeyDictionary()


def owner_entries(step: Step) -> list[str]:
    """Return queries of the list's entries for the object's tables."""
    described = literal(json.dumps({"object": step.table.name}))
    ids = table_ids(step.lakehouse, step.table.name)
    return [f"select {described} as key_columns, '' as salt, {literal(each)} as digest" for each in ids]


def other_list_names(step: Step) -> list[str]:
    """Return the names that have left the project, and under which people were erased from this object's tables."""
    lakehouse = step.lakehouse
    if lakehouse not in _unowned:
        gone = undeclared(step, set(lakehouse.objects_with_erasures))
        _unowned[lakehouse] = {name: listed_ids(step, name) for name in gone}
    own = table_ids(lakehouse, step.table.name) if _unowned[lakehouse] else set()
    return [name for name, ids in _unowned[lakehouse].items() if ids & own and name != step.table.name]


def table_ids(lakehouse: Lakehouse, name: str) -> set[str]:
    ids = set()
    for each in OBJECT_TABLES:
        # A damaged table fails its own load.
        with suppress(LakehouseError):
            if table := open_table(lakehouse.table(*each, name)):
                ids.add(str(table.stored.metadata.id))
    return ids


def listed_ids(step: Step, name: str) -> set[str]:
    ids = set()
    for location in step.lakehouse.erased_keys(name):
        with suppress(LakehouseError):
            if (copy := open_table(location)) and not copy.lost_files:
                query = f"select digest from {relation(step.con, copy)} where salt = ''"
                ids |= {each for (each,) in step.con.execute(query).fetchall()}
    return ids
