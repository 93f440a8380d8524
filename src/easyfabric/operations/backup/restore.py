"""`easyfabric backup --restore`. Every step can be repeated, so running it again finishes it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from easyfabric.errors import DamagedTable, EasyFabricError
from easyfabric.lake.failures import writing
from easyfabric.lake.lakehouse import RESTORE_MARK, Lakehouse
from easyfabric.lake.session import connect
from easyfabric.lake.snapshot import Snapshot, open_table
from easyfabric.lake.stores import storage
from easyfabric.lake.table import Table
from easyfabric.lake.write import mirror
from easyfabric.lake.write.unused_files import remove_emptied_folders, unused_files
from easyfabric.load.erasure.erased_keys import first_entry_missing_in
from easyfabric.load.erasure.state import erased_until, record_applied
from easyfabric.operations.backup.destination import opened
from easyfabric.operations.backup.erased_lists import damaged_copies, listed_objects, merge_lists
from easyfabric.operations.backup.record import Record
from easyfabric.wording import counted


@dataclass(frozen=True)
class Restore:
    lakehouse: Lakehouse
    backup: Lakehouse
    record: Record
    tables: Mapping[str, mirror.TableFiles]
    # What the lakehouse has that is damaged, and that a build or the backup's lists give again.
    damaged_tables: Sequence[Table]
    damaged_lists: Sequence[Table]
    # A line for each table that has, or may have, rows that the backup lacks.
    losses: Sequence[str]
    notes: Sequence[str]

    def carry_out(self) -> None:
        lakehouse, mark = self.lakehouse, f"{self.backup.backup}\n".encode()
        with opened(self.backup) as destination, connect(lakehouse.config.root) as con:
            # The lists come first, so that no build can read a restored table without them.
            merge_lists(con, self.backup, lakehouse, self.damaged_lists)
            # Every file is copied, because one in a damaged lakehouse may have the right name and size.
            for path, files in self.tables.items():
                with writing(table := lakehouse.table_at(path)):
                    mirror.copy_files(list(files.data.values()), table.uri, destination.scratch)
            mirror.put(
                lakehouse.restore_mark_folder, RESTORE_MARK, lambda path: path.write_bytes(mark), destination.scratch
            )
            for path, files in self.tables.items():
                with writing(table := lakehouse.table_at(path)):
                    mirror.replace_log(table, files.log_names, files.log_names, files.read_log, destination.scratch)
                    _remove_unused_files(table)
            for table in self.damaged_tables:
                storage.remove_folder(table.uri)
            for name in listed_objects(lakehouse):
                firsts = (first_entry_missing_in(con, self.backup, lakehouse, name), self.record.unapplied.get(name))
                if first := min(filter(None, firsts), default=0):
                    self._apply_again(name, first)
            storage.delete_files([f"{lakehouse.restore_mark_folder}/{RESTORE_MARK}"])

    def _apply_again(self, name: str, first: int) -> None:
        """A shared table records only the last erasure that it went through, and may have missed one before that."""
        for table in map(self.lakehouse.table_at, self.tables):
            if (restored := open_table(table)) and erased_until(restored, name) >= first:
                record_applied(table, name, first - 1)


def _remove_unused_files(table: Table) -> None:
    if restored := open_table(table):
        unused = unused_files(restored, storage.files_below(table.uri))
        storage.delete_files(file.uri for file in (*unused.removed, *unused.unknown))
        remove_emptied_folders(restored)


def plan_restore(lakehouse: Lakehouse, location: str, *, force: bool) -> Restore:
    backup = lakehouse.backup_at(location)
    with opened(backup) as destination:
        destination.finish()
        record = destination.record()
    if record is None or not record.taken_at:
        raise EasyFabricError(f"{backup.backup} holds no complete backup. Name the folder that `backup` wrote to.")
    tables, faults = {}, []
    for path in record.tables:
        try:
            if files := mirror.table_files(backup.table_at(path)):
                tables[path] = files
            else:
                faults.append(f"{path} is gone.")
        except DamagedTable as error:
            faults.append(str(error))
    faults += [f"The list of keys erased from {name} is gone." for name in set(record.lists) - listed_objects(backup)]
    if faults and not force:
        raise EasyFabricError(
            "\n  ".join([f"The backup in {backup.backup} is damaged:", *faults])
            + "\nNothing was changed. To restore its other tables, add --force."
        )
    losses = [loss for path, files in tables.items() if (loss := _loss(lakehouse.table_at(path), files))]
    damaged = [table for table in map(lakehouse.table_at, record.rebuilt) if _present(table) == "damaged"]
    damaged_lists = damaged_copies(lakehouse)
    notes = [f"{table.name}: damaged, and is removed for the next build to make again" for table in damaged]
    notes += [f"{table.name}: damaged, and is made again from the list's other copies" for table in damaged_lists]
    notes += [f"Not restored: {fault}" for fault in faults]
    return Restore(lakehouse, backup, record, tables, damaged, damaged_lists, losses, notes)


def _loss(table: Table, copy: mirror.TableFiles) -> str | None:
    present = _present(table)
    if isinstance(present, mirror.TableFiles):
        present = _rows(present.snapshot) if _has_gained(present, copy) else None
    return present and f"{table.name}: {present} -> {_rows(copy.snapshot)}"


def _has_gained(present: mirror.TableFiles, copy: mirror.TableFiles) -> bool:
    # Versions and row counts can repeat after a restore, so only an equal commit shows a common past.
    shared = min(present.snapshot.version, copy.snapshot.version)
    if (commit := present.commit(shared)) is None or commit != copy.commit(shared):
        return True
    has_same_files = present.snapshot.deleted_rows == copy.snapshot.deleted_rows
    return not (has_same_files or present.snapshot.kept_rows_since(shared))


def _present(table: Table) -> mirror.TableFiles | str | None:
    """Return the table's files, or why they cannot be told, or None where there is no table."""
    try:
        return mirror.table_files(table)
    except DamagedTable:
        return "damaged"
    except mirror.DataElsewhere:
        return "a shallow clone"


def _rows(table: Snapshot) -> str:
    if any(file.rows is None for file in table.files):
        return f"version {table.version}"
    return f"{counted(sum((file.rows or 0) - file.deleted for file in table.files), 'row')} in version {table.version}"
