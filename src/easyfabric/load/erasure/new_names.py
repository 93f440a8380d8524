"""The list of erased keys is stored under the object's name, so a new name must not leave it behind."""

from contextlib import suppress
from dataclasses import replace

from easyfabric.errors import DeliveryRefused
from easyfabric.lake.snapshot import open_table
from easyfabric.lake.stores import storage
from easyfabric.load.bronze.earlier_names import refuse_until_migrated, undeclared
from easyfabric.load.erasure.erased_keys import copy_erased_keys, read_erased_keys
from easyfabric.load.erasure.state import erased_until
from easyfabric.load.step import Step
from easyfabric.sql.objects import OBJECT_TABLES


def follow_new_name(step: Step) -> None:
    """Give tables that were renamed by hand their list. Refuse a new object that may be one with erasures."""
    lakehouse, name = step.lakehouse, step.table.name
    if step.has_erasures or not lakehouse.objects_with_erasures:
        return
    tables = {each: table for each in OBJECT_TABLES if (table := open_table(step.location(*each)))}
    applied = {erased_until(table) for table in tables.values()}
    if applied == {0}:
        return
    # A restore leaves Silver as it is, so that may be from an object which had this name in between.
    in_bronze = {erased_until(table) for (layer, _), table in tables.items() if layer == "Bronze"}
    gone = undeclared(step, lakehouse.objects_with_erasures)
    for old in sorted(lakehouse.objects_with_erasures):
        own_copies = [copy.uri for copy in lakehouse.erased_keys(old) if open_table(copy)]
        if not own_copies or (not tables and old not in gone):
            continue
        moments = _erased_at(step, old)
        if moments & (applied if old in gone or "Bronze" not in step.table.layers else in_bronze):
            copy_erased_keys(step.con, lakehouse, old, lakehouse, name)
            for uri in own_copies if old in gone else ():
                storage.remove_folder(uri)
            return
        if moments and not tables:
            refuse_until_migrated(step, old, f"people were erased from {old}, which has left the project")


def _erased_at(step: Step, name: str) -> set[int]:
    """Return the times of the erasures under that name, or none if this object lacks the columns that they used."""
    with suppress(DeliveryRefused), replace(step, table=replace(step.table, name=name)).working() as earlier:
        if erased := read_erased_keys(earlier):
            return {moment for (moment,) in earlier.duckdb.rows(f"select distinct listed_at from {erased.relation}")}
    return set()
