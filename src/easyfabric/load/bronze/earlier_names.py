"""An object's tables and erased keys are stored under its name, so a new name must not leave them behind."""

from contextlib import suppress
from weakref import WeakKeyDictionary

from easyfabric.errors import DeliveryRefused, LakehouseError
from easyfabric.lake.snapshot import Snapshot, has_log, open_table
from easyfabric.lake.table import Table
from easyfabric.load.bronze.state import HistoryDefinition
from easyfabric.load.step import Step
from easyfabric.metadata.model import STAMP
from easyfabric.metadata.names import table_name
from easyfabric.metadata.project import read_related
from easyfabric.runlog import RunLog
from easyfabric.sql.history import DeliverySettings

# For each run, the names of the histories that no object owns.
_unowned: WeakKeyDictionary[RunLog, list[str]] = WeakKeyDictionary()


def undeclared(step: Step, names: set[str]) -> set[str]:
    """Return the names that no object has."""
    return names and names - {table.name for table in read_related(step.lakehouse.config.root, names)[0].objects}


def origin_record(step: Step) -> Table:
    """Place the empty table by which `migrate --from` notes its answer: a move that is under way, or `none`."""
    return step.lakehouse.private_table("Bronze", f"origin/{step.table.name}")


def refuse_unowned_history(step: Step) -> None:
    """An object without history that has the key and columns of another history may have been renamed."""
    if not step.table.keep_history or step.table.skip_bronze_load:
        return
    _refuse_history_with_prefix(step)
    if open_table(step.location("Bronze", "his")):
        return
    if step.log not in _unowned:
        stored = set(step.lakehouse.table_names("Bronze", "his"))
        _unowned[step.log] = sorted(undeclared(step, stored))
    for old in _unowned[step.log]:
        with suppress(LakehouseError):
            if (history := open_table(step.lakehouse.table("Bronze", "his", old))) and _fits(step, history):
                refuse_until_migrated(
                    step, old, f"has the key and columns of {history.table.name}, which no object owns"
                )


def _refuse_history_with_prefix(step: Step) -> None:
    """Release 0.2.0 ignored BronzeConnectionPrefix. EasyFabric may have left a history under the right name too."""
    table, connection = step.table, step.table.connection
    old = table_name(connection.prefix + connection.separator + table.name)
    if connection.prefix and table.short_name == table.name and has_log(step.lakehouse.table("Bronze", "his", old)):
        refuse_until_migrated(step, old, f"Bronze.his.{old} has its name with the ConnectionPrefix")


def _fits(step: Step, history: Snapshot) -> bool:
    """Columns may have been added or removed along with the name."""
    declared = HistoryDefinition.under(DeliverySettings.of(step.table), None)
    ours, theirs = set(declared.sources), {name.lower() for name in history.columns} - {STAMP.lower()}
    if (stored := HistoryDefinition.of(history)) is None:
        return ours == theirs
    return declared.key == stored.key and (ours <= theirs or theirs <= ours)


def refuse_until_migrated(step: Step, old: str, evidence: str) -> None:
    name, record = step.table.name, open_table(origin_record(step))
    if record is None or record.state_value("from"):
        raise DeliveryRefused(
            f"{step.table.place.file}: {name} is new, and {evidence}. If that is its earlier name, run `easyfabric "
            f"migrate {name} --from {old}`. If it starts anew, run `easyfabric migrate {name} --from none`."
        )
