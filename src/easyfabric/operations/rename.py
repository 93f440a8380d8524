"""`easyfabric migrate NEW --from OLD`: give a renamed object all that is stored under its earlier name.

Every step can be repeated. History moves last, so builds go on refusing the object until it has the rest.
"""

from contextlib import suppress
from dataclasses import dataclass

from easyfabric.errors import DeliveryRefused, EasyFabricError, LakehouseError
from easyfabric.fingerprint import fingerprint
from easyfabric.lake.parquet.stage import Staged
from easyfabric.lake.snapshot import has_log, open_table
from easyfabric.lake.stores import storage
from easyfabric.lake.table import Table
from easyfabric.lake.upkeep.purge import rewrite_rows
from easyfabric.lake.write import commit
from easyfabric.lake.write.move import move_folder
from easyfabric.lake.write.retry import retry_lost_race
from easyfabric.load.bronze.earlier_names import origin_record, undeclared
from easyfabric.load.erasure.erased_keys import add_erased_keys, copy_erased_keys
from easyfabric.load.step import Step
from easyfabric.operations.rewrite import require_writable_tables
from easyfabric.runlog import log_table
from easyfabric.runlog.recovery import open_log_table
from easyfabric.runlog.rejects import rejects_table
from easyfabric.sql.objects import OBJECT_TABLES
from easyfabric.sqltext import literal

_PRIVATE_FOLDERS = ("attachments", "live", "rolled_back")


@dataclass(frozen=True)
class Rename:
    step: Step
    old: str
    # Each table under its old and its new name.
    tables: list[tuple[Table, Table]]

    @property
    def lines(self) -> list[str]:
        moves = [f"Move {old.name} to {new.name}." for old, new in self.tables if has_log(old)]
        return [*moves, "Its erased keys, rollback copies, rejects and rows of the log follow."]

    def carry_out(self) -> None:
        step, lakehouse, name = self.step, self.step.lakehouse, self.step.table.name
        _record_origin(step, fingerprint(self.old))
        copy_erased_keys(step.con, lakehouse, self.old, lakehouse, name)
        for shared in (log_table(lakehouse), rejects_table(lakehouse)):
            self._rename_rows(shared)
        for folder in _PRIVATE_FOLDERS:
            old, new = (lakehouse.private_table("Bronze", f"{folder}/{each}") for each in (self.old, name))
            move_folder(old, new, step.folder)
        for old, new in self.tables:
            if _are_different_tables(old, new):
                if new.is_append_only:
                    raise _two_histories(new, self.old)
                # The new name was built already. This is no history, so a load makes it again.
                storage.remove_folder(old.uri)
            move_folder(old, new, step.folder)
        if step.has_erasures:
            # A list of format 2 lacks the ids of its tables. The next build reports a list that it cannot use.
            with suppress(DeliveryRefused):
                add_erased_keys(step, ())
        for left in (*lakehouse.erased_keys(self.old), origin_record(step)):
            storage.remove_folder(left.uri)
        step.log.add("EVENT", "Migration", f"Renamed from {self.old}.", objectname=name)
        step.log.flush()

    @retry_lost_race
    def _rename_rows(self, location: Table) -> None:
        if table := open_log_table(location):
            is_theirs, name = f"objectname = {literal(self.old)}", literal(self.step.table.name)
            rewrite_rows(self.step.con, table, is_theirs, self.step.folder, {}, {"objectname": name})


def plan_rename(step: Step, old: str) -> Rename:
    lakehouse, name = step.lakehouse, step.table.name
    require_writable_tables(step, rejects_table(lakehouse))
    if not undeclared(step, {old}):
        raise EasyFabricError(f"{old} is still an object of this project. Remove or rename its YAML first.")
    # Another tool maintains a layer that the object leaves out.
    own = sorted(
        (each for each in OBJECT_TABLES if each[0] in step.table.layers), key=lambda each: each == ("Bronze", "his")
    )
    tables = [(lakehouse.table(*each, old), lakehouse.table(*each, name)) for each in own]
    record = open_table(origin_record(step))
    is_under_way = record is not None and record.state_value("from") == fingerprint(old)
    if not is_under_way and not any(map(has_log, [*(table for table, _ in tables), *lakehouse.erased_keys(old)])):
        raise EasyFabricError(f"Nothing is stored under the name {old}. Give the table name, such as int_customers.")
    for earlier, present in tables:
        if present.is_append_only and (_are_different_tables(earlier, present) if is_under_way else has_log(present)):
            raise _two_histories(present, old)
    return Rename(step, old, tables)


def _two_histories(present: Table, old: str) -> EasyFabricError:
    return EasyFabricError(
        f"{present.name} has a history of its own, and two cannot be joined. To go on with that of {old}, first move "
        f"the folder {present.uri} away."
    )


def start_anew(step: Step) -> None:
    _record_origin(step, 0)


def _record_origin(step: Step, digest: int) -> None:
    record = origin_record(step)
    commit.replace(record, open_table(record), Staged({"unused": "VARCHAR"}), {"from": digest})


def _are_different_tables(old: Table, new: Table) -> bool:
    # A table that is half copied or half removed cannot be opened.
    with suppress(LakehouseError):
        return len({table.stored.metadata.id for table in map(open_table, (old, new)) if table}) == 2
    return False
