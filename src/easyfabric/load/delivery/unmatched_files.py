"""Report delivered files that no object loads, such as one whose name has changed or that a filter misses."""

import os
import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from difflib import SequenceMatcher
from pathlib import Path, PurePosixPath

import duckdb

from easyfabric.errors import DeliveryRefused, LakehouseError
from easyfabric.fingerprint import fingerprint
from easyfabric.lake.lakehouse import Lakehouse
from easyfabric.lake.parquet.scan import empty_relation
from easyfabric.lake.read import relation
from easyfabric.lake.snapshot import open_table
from easyfabric.lake.stores import storage
from easyfabric.metadata.confidential import HIDDEN, hidden_names, names_hidden_value
from easyfabric.metadata.model import Project, TableObject
from easyfabric.metadata.project import read_project
from easyfabric.metadata.traits.file_types import FILE_TYPES
from easyfabric.runlog import LOG_COLUMNS, RunLog, log_table
from easyfabric.runlog.identity import current_identity
from easyfabric.runlog.losses import close_loss, log_loss, open_losses
from easyfabric.sources import select_names
from easyfabric.sources.file_names import CLUTTER
from easyfabric.sources.model import listed
from easyfabric.sources.selection import search_name
from easyfabric.wording import counted

_DATA_EXTENSIONS = {"zip", "dat", *(extension for kind in FILE_TYPES.values() for extension in kind.extensions)}
_UNREADABLE = (DeliveryRefused, LakehouseError, OSError, duckdb.Error)
# A file that is copied to such a folder after its load gets a new modified time, and is no new delivery.
ARCHIVE = re.compile(r"(^|/)_?(archive[ds]?|backups?|done|loaded|old|processed)/", re.IGNORECASE)
_LAST_LOAD = """
select epoch(max(log_timestamp)) from {logs}
where log_category = 'Load' and log_type = 'EVENT' and list_contains(?, objectname)
    and log_context like '%"layer": "Bronze"%' and (run_id is distinct from ? or activity_id is distinct from ?)
    and coalesce(epoch(log_timestamp) < ?::double, true)
"""


def report_unmatched_files(
    con: duckdb.DuckDBPyConnection,
    lakehouse: Lakehouse,
    log: RunLog,
    project: Project,
    built: Collection[str],
    show_warning: Callable[[str], None],
    started: datetime | None = None,
) -> None:
    """Look in the folders of the `built` objects for files that came after their previous load and match no object.

    The files of inactive objects are left out on purpose. Loads since `started` belong to this run, as those of its
    other shards do.
    """
    objects = project.objects
    readers = [table for table in objects if table.connection.traits.reads_in_place and "Bronze" in table.layers]
    # A notebook that replaces the load may read any file in its folder.
    by_notebook = {table.bronze_folder for table in readers if table.bronze.replacement}
    folders = sorted({table.bronze_folder for table in readers if table.name in built} - by_notebook)
    logs, earlier = empty_relation(LOG_COLUMNS), []
    # The loads themselves report a folder or a log that cannot be read.
    with suppress(*_UNREADABLE):
        if folders and (stored := open_table(log_table(lakehouse))) is not None:
            logs = relation(con, stored)
            earlier = open_losses(con, logs)
    for folder in folders:
        with suppress(*_UNREADABLE):
            files = _files_in(lakehouse.files("Bronze"), folder)
            unmatched, matched = _unmatched(list(files), folder, objects)
            losses = [loss for loss in earlier if loss.facts.get("folder") == folder]
            if project.unread_sources is not None:
                # A file that another object names is left to that object's load.
                unmatched = {name for name in unmatched if not _is_named(name, folder, project.unread_sources)}
            if not unmatched and not losses:
                continue
            own = [table for table in readers if table.bronze_folder == folder]
            since = _previous_load(con, logs, [table.name for table in own], started)
            new = sorted(name for name in unmatched if files[name] > since)
            if project.unread_sources is not None and (new or losses):
                # Any object that was not read may load these files.
                whole, _ = read_project(project.config.root)
                return report_unmatched_files(con, lakehouse, log, whole, built, show_warning, started)
            still_unmatched = set(map(fingerprint, unmatched))
            for loss in losses:
                if "digests_left_out" not in loss.facts and still_unmatched.isdisjoint(loss.facts["digests"]):
                    close_loss(log, loss, "the files are gone, or an object loads them")
            if new:
                show_warning(_message(new, readers))
                arrived = [name for name in matched if files[name] > since]
                # What lies in a folder before its first load is yet to be described.
                if since.timestamp() and (missed := _possible_deliveries(new, matched, arrived, folder)):
                    facts = {"folder": folder, "digests": list(map(fingerprint, missed))}
                    may_quote = {table.name: hidden_names(table) for table in own}
                    log_loss(log, _message(missed, readers), None, **facts, may_quote=may_quote)


def _is_named(name: str, folder: str, source_tables: Collection[str]) -> bool:
    name = name.removeprefix(f"{folder}/")
    return name in source_tables or name.rpartition(".")[0] in source_tables


def _message(names: Sequence[str], objects: Sequence[TableObject]) -> str:
    shown = [HIDDEN if _is_hidden(name, objects) else name for name in names]
    return (
        f"No object loads {counted(len(names), 'new file')} in Bronze/Files: {listed(shown)}. Correct the file's name, "
        "or the SourceTable, SourceFilter or SourceOrder of its object. Or add an object, with `IsActive: false` for "
        "files that are not wanted."
    )


def _possible_deliveries(
    new: Sequence[str], matched: Collection[str], arrived: Sequence[str], folder: str
) -> list[str]:
    """Return the files that are named like those that load, or have their type and came when none of those did."""

    def stem(name: str) -> str:
        return name.removeprefix(folder).lower().removesuffix(".gz").rpartition(".")[0]

    def letters(name: str) -> str:
        return "".join(filter(str.isalpha, stem(name)))

    def is_alike(one: str, other: str) -> bool:
        return bool(one and other and (one in other or other in one)) or SequenceMatcher(a=one, b=other).ratio() >= 0.8

    usual_names, usual_types = set(map(letters, matched)), {PurePosixPath(name.lower()).suffix for name in matched}
    # A control file has the stem of the delivery that it comes with.
    delivered = set(map(stem, arrived))
    return [
        name
        for name in new
        if (stem(name) not in delivered and any(is_alike(letters(name), usual) for usual in usual_names))
        or (not arrived and (not matched or PurePosixPath(name.lower()).suffix in usual_types))
    ]


def _is_hidden(name: str, objects: Sequence[TableObject]) -> bool:
    return any(name.startswith(table.bronze_folder) and names_hidden_value(table, name) for table in objects)


def _files_in(bronze_files: str, folder: str) -> dict[str, datetime]:
    """Return each file's path below Bronze/Files, with its modified time."""
    if storage.is_remote(bronze_files):
        stored = storage.remote_files(f"{bronze_files}/{folder}".rstrip("/"))
        return {f"{folder}/{file.name}".lstrip("/"): file.modified for file in stored}
    files = {}
    for parent, _, names in os.walk(Path(bronze_files, folder)):
        below = Path(parent).relative_to(bronze_files).as_posix()
        for name in names:
            modified = datetime.fromtimestamp(os.lstat(f"{parent}/{name}").st_mtime, UTC)
            files[f"{below}/{name}".removeprefix("./")] = modified
    return files


def _unmatched(names: Sequence[str], folder: str, objects: Sequence[TableObject]) -> tuple[set[str], set[str]]:
    """Return the data files that no object loads, and the files that an active object does."""
    matched: set[str] = set()
    extensions = _DATA_EXTENSIONS | {(table.format.extension or "csv").lower() for table in objects}
    delta_tables = tuple({name.partition("_delta_log/")[0] for name in names if "/_delta_log/" in name})
    left = {
        name
        for name in names
        if name.lower().removesuffix(".gz").rpartition(".")[2] in extensions
        and not name.startswith(delta_tables)
        and not ARCHIVE.search(name.removeprefix(folder))
        and not any(map(CLUTTER.fullmatch, name.split("/")))
    }
    for table in objects:
        prefix = f"{table.bronze_folder}/".lstrip("/")
        if len(table.bronze_folder) > len(folder):
            # Files in a deeper BronzeFolder are looked at when its own objects are built.
            left = {name for name in left if not name.startswith(prefix)}
        elif table.connection.traits.delivers_files and left:
            own = [name.removeprefix(prefix) for name in names if name.startswith(prefix)]
            loadable = {prefix + name for name in _loadable(table, own)}
            left -= loadable
            if table.feed_traits and (others := table.feed_traits.other_files):
                left -= {prefix + name for name in own if re.search(others, name)}
            matched |= loadable if table.is_active else set()
    return left, matched


def _loadable(table: TableObject, names: Sequence[str]) -> list[str]:
    selected = select_names(table, names, lambda _: None)
    if not (table.source_order and table.file_mode_traits.reads_last_only):
        return selected
    # A file that SourceOrder misses comes first, so it is never the latest.
    order = re.compile(table.source_order)
    return [name for name in selected if search_name(order, name) or name == selected[-1]]


def _previous_load(con: duckdb.DuckDBPyConnection, logs: str, names: list[str], before: datetime | None) -> datetime:
    run = current_identity()
    values = [names, run.run_id, run.activity_id, before and before.timestamp()]
    ((seconds,),) = con.execute(_LAST_LOAD.format(logs=logs), values).fetchall()
    return datetime.fromtimestamp(seconds or 0, UTC)
