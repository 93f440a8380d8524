"""Whose list it is. A list has the ids of its object's tables, because a restore can give those another name."""

import json
from collections.abc import Iterable
from contextlib import suppress
from weakref import WeakKeyDictionary

from easyfabric.errors import DeliveryRefused, LakehouseError
from easyfabric.lake.lakehouse import Lakehouse
from easyfabric.lake.read import relation
from easyfabric.lake.snapshot import open_table
from easyfabric.load.bronze.earlier_names import undeclared
from easyfabric.load.step import Step
from easyfabric.metadata.model import Layer
from easyfabric.sql.objects import OBJECT_TABLES
from easyfabric.sqltext import literal

_BRONZE = [each for each in OBJECT_TABLES if each[0] == "Bronze"]
# The table ids on each list whose name no object has, and on every list.
_unowned: WeakKeyDictionary[Lakehouse, dict[str, set[str]]] = WeakKeyDictionary()
_listed: WeakKeyDictionary[Lakehouse, dict[str, set[str]]] = WeakKeyDictionary()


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


def refuse_tables_of_another_list(step: Step) -> None:
    """A restore can put an object's tables back under a name that another object has taken since."""
    lakehouse, name = step.lakehouse, step.table.name
    if lakehouse not in _listed:
        _listed[lakehouse] = {each: listed_ids(step, each) for each in sorted(lakehouse.objects_with_erasures)}
    ids = table_ids(lakehouse, name, _BRONZE) if _listed[lakehouse].keys() - {name} else set()
    owners = [each for each, listed in _listed[lakehouse].items() if listed & ids]
    if owners and name not in owners and not undeclared(step, set(owners)) and not listed_ids(step, name) & ids:
        raise DeliveryRefused(
            f"{step.table.place.file}: people were erased from these tables under the name {owners[0]}, which is "
            "another object's. After a restore, give the objects the names that they had in the backup. If the "
            f"tables are a copy, erase those people from {name} too."
        )


def refuse_list_of_other_tables(step: Step) -> None:
    """A list keeps its name in a restore. The tables that come back under that name may be another object's."""
    lakehouse, name = step.lakehouse, step.table.name
    own = table_ids(lakehouse, name)
    if not (foreign := listed_ids(step, name) - own):
        return
    others = set(lakehouse.table_names("Bronze", "dbo")) - {name}
    # An object without history just starts anew beside its earlier tables.
    spared = set() if table_ids(lakehouse, name, [("Bronze", "his")]) else undeclared(step, others)
    for other in sorted(others - spared):
        if (ids := table_ids(lakehouse, other, _BRONZE)) & foreign and not ids & own:
            folders = " and ".join(location.uri for location in lakehouse.erased_keys(name))
            raise DeliveryRefused(
                f"{step.table.place.file}: its list has people who were erased from the tables that {other} has now, "
                f"so the same keys may be other people here. Rename {folders} to {other}, or delete them if that "
                f"has a list. Then repeat any erasure that was meant for the tables of {name}."
            )


def table_ids(lakehouse: Lakehouse, name: str, tables: Iterable[tuple[Layer, str]] = OBJECT_TABLES) -> set[str]:
    ids = set()
    for each in tables:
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
