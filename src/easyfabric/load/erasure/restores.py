"""Erasing people again before a run reads their object, as a restore of any table or list may have undone that."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from weakref import WeakKeyDictionary

from easyfabric.errors import DeliveryRefused
from easyfabric.lake.snapshot import Snapshot, has_log, open_table
from easyfabric.load.bronze.delta_restore import follow_restored_history
from easyfabric.load.bronze.earlier_names import undeclared
from easyfabric.load.erasure import state
from easyfabric.load.erasure.erased_keys import (
    ErasedKeys,
    copy_erased_keys,
    first_entry_of_other_names,
    read_erased_keys,
)
from easyfabric.load.erasure.erased_rows import erased_rows_in
from easyfabric.load.erasure.new_names import follow_new_name
from easyfabric.load.erasure.object_tables import Cleaning
from easyfabric.load.erasure.owners import (
    listed_ids,
    other_list_names,
    refuse_list_of_other_tables,
    refuse_tables_of_another_list,
    table_ids,
)
from easyfabric.load.erasure.shared_tables import LOGS, erase_from_shared_tables
from easyfabric.load.step import Step
from easyfabric.metadata.model import Layer
from easyfabric.runlog import RunLog
from easyfabric.sql.objects import OBJECT_TABLES
from easyfabric.wording import counted


@dataclass
class _Checked:
    """What one run knows of one object."""

    erased: ErasedKeys | None = None
    # For the URI of each table that holds erased people and is not ours to change, why it may not be read.
    refusals: dict[str, str] = field(default_factory=dict)


_runs: WeakKeyDictionary[RunLog, dict[str, _Checked]] = WeakKeyDictionary()


def erase_again(step: Step) -> dict[str, str]:
    """Do this once in a run. Return the URIs of others' tables that may not be read, each with the reason."""
    checked = _runs.setdefault(step.log, defaultdict(_Checked))[step.table.name]
    if checked.erased is None and (step.has_erasures or other_list_names(step)):
        follow_restored_history(step)
        name, erased = step.table.name, read_erased_keys(step)
        bronze = filter(None, (open_table(step.location("Bronze", schema)) for schema in ("dbo", "his")))
        if not all(state.is_checked(table, erased) for table in bronze):
            refuse_list_of_other_tables(step)
        copy_erased_keys(step.con, step.lakehouse, name, step.lakehouse, name)
        for each in with_unowned_tables(step, erased):
            _clean(each, erased, name)
        for other in other_list_names(step):
            copy_erased_keys(step.con, step.lakehouse, other, step.lakehouse, name)
        checked.erased, checked.refusals = erased, _refusals(step, erased)
    return checked.refusals


def with_unowned_tables(step: Step, erased: ErasedKeys) -> Iterator[Step]:
    """A restore from before a rename puts back tables that no object owns. It shows in the log or in Bronze.dbo."""
    lakehouse, name = step.lakehouse, step.table.name
    log = open_table(lakehouse.table(*LOGS))
    if not log or state.erased_until(log, name) < erased.listed_at or not has_log(step.location("Bronze", "dbo")):
        stored = {each for schema in ("dbo", "his") for each in lakehouse.table_names("Bronze", schema)}
        for unowned in sorted(undeclared(step, stored - {name})):
            if table_ids(lakehouse, unowned) & listed_ids(step, name):
                with replace(step, table=replace(step.table, name=unowned)).working() as other:
                    yield other
    yield step


def _clean(step: Step, erased: ErasedKeys, name: str) -> None:
    # A shared table records only the last erasure under this name, and one under another may have come before that.
    first = first_entry_of_other_names(step, erased)
    removed = dict(erase_from_shared_tables(step, erased, first and first - 1))
    require_no_new_spellings(step, erased)
    removed |= Cleaning(step, erased).all_tables()
    if places := [f"{counted(rows, 'row')} of {table}" for table, rows in removed.items() if rows]:
        step.warn(
            f"Erased people were back, as after a restore, and were erased again: {', '.join(places)}. If models "
            f"were restored or built from them, run the commands that `easyfabric erase {name}` prints."
        )


def require_clean_input(step: Step, layer: Layer, schema: str) -> None:
    follow_new_name(step)
    refuse_tables_of_another_list(step)
    if (refusals := erase_again(step)) and layer == "Silver":
        source: tuple[Layer, str] = (
            ("Silver", "his") if schema == "dbo" and step.table.keep_history else ("Bronze", schema)
        )
        if (table := _own_or_upstream(step, *source)) and table.table.uri in refusals:
            raise DeliveryRefused(refusals[table.table.uri])


def check_built_table(step: Step, layer: Layer, schema: str) -> None:
    """A table that is new, or that a notebook wrote, has not been checked against the list yet."""
    erased = _runs[step.log][step.table.name].erased
    if erased and (table := open_table(step.location(layer, schema))) and not state.is_checked(table, erased):
        Cleaning(step, read_erased_keys(step)).table(layer, schema, is_new=True)


def require_no_new_spellings(step: Step, erased: ErasedKeys) -> None:
    """An erasure lists every spelling in history. So a row with another one was loaded as somebody else."""
    history = open_table(step.location("Bronze", "his"))
    if history is None or history.lost_files or state.is_checked(history, erased):
        return
    if rows := erased_rows_in(step, erased, history) - erased_rows_in(step, erased, history, as_spelled=True):
        name = step.table.name
        raise DeliveryRefused(
            f"{history.table.name} has {counted(rows, 'row')} whose key is another spelling of an erased one, as 007 "
            f"is of 7 under the type or Trim that {step.table.place.file} has now. See them with `easyfabric erase "
            f"{name} --dry-run`. If they are that person's, run `easyfabric erase {name}`. If not, set the key back."
        )


def _own_or_upstream(step: Step, layer: Layer, schema: str) -> Snapshot | None:
    lakehouses = filter(None, (step.lakehouse, step.lakehouse.upstream))
    return next(filter(None, (open_table(each.table(layer, schema, step.table.name)) for each in lakehouses)), None)


def _refusals(step: Step, erased: ErasedKeys) -> dict[str, str]:
    refusals = {}
    for layer, schema in OBJECT_TABLES:
        if (table := _own_or_upstream(step, layer, schema)) is None or state.is_checked(table, erased):
            continue
        if table.table.is_upstream:
            remedy = "It is upstream's, so build or erase them there, or load this object here."
        elif layer == "Bronze" and layer not in step.table.layers:
            remedy = "Another tool maintains it, so remove them and their old versions with that tool."
        else:
            continue
        if erased_rows_in(step, erased, table):
            refusals[table.table.uri] = f"{table.table.name} holds rows of erased people, so it is not read. {remedy}"
    return refusals
