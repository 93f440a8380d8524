"""Bringing the stored monitoring models up to date with the log."""

import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from duckdb import DuckDBPyConnection, Error

from easyfabric.lake.lakehouse import Lakehouse
from easyfabric.lake.lost_files import describe_lost_files
from easyfabric.lake.parquet.stage import describe, stage
from easyfabric.lake.read import relation
from easyfabric.lake.scratch import staging_folder
from easyfabric.lake.snapshot import Snapshot, open_table
from easyfabric.lake.table import Table
from easyfabric.lake.upkeep.compaction import has_many_small_files, merge_small_files
from easyfabric.lake.write import commit
from easyfabric.lake.write.retry import retry_lost_race
from easyfabric.report.monitoring import INPUT_MODELS, MODELS, render_model
from easyfabric.report.thresholds import checked_thresholds
from easyfabric.runlog import RunLog, log_table
from easyfabric.runlog.recovery import Found, log_recovery, open_log_table

# For each damaged table in Meta.dbo, what was found and the message about it.
Damage = dict[str, tuple[Found, str]]
# Gives a table's SQL for a FROM clause.
Read = Callable[[Snapshot], str]

_MOST_ROWS_COPIED = 50_000

_SWEEPS_NOT_IN_LOG = """
select count(*) filter (logged.log_timestamp is null), count(*)
from ({sweeps}) as stored (counted_at)
left join (select distinct log_timestamp from {logs} where log_category in ('RowCount', 'Sweep')) as logged
    on logged.log_timestamp = stored.counted_at
where stored.counted_at is not null
"""


def refresh_monitoring(
    con: DuckDBPyConnection,
    lakehouse: Lakehouse,
    variables: Mapping[str, Any],
    warn: Callable[[str], None] = lambda _: None,
) -> None:
    """Add to each model in Meta.dbo the rows that it lacks. Concurrent runs add each row once.

    A model that has lost data files is rebuilt. All are rebuilt if they hold sweeps that the log no longer has.
    """
    stored = {name: snapshot for name in MODELS if (snapshot := open_table(lakehouse.table("Meta", "dbo", name)))}
    # The log is opened after the models, so that it has every sweep that another run has added to them.
    if (log := open_log_table(log_table(lakehouse))) is None:
        return
    with staging_folder(lakehouse.config.root) as folder, _reader(con) as read:
        inputs = {"logs": log}
        damage = _find_damage(con, read, stored, log)
        for name in MODELS:
            # Opened again, the log has the loads of every sweep that another run has added to row_counts meanwhile.
            if name == "row_count_reconciliation":
                inputs["logs"] = open_table(log.table) or log
            thresholds = checked_thresholds(variables) if name == "row_count_changes" else {}
            query = partial(render_model, name, {each: read(inputs[each]) for each in inputs}, thresholds)
            table, rebuild = lakehouse.table("Meta", "dbo", name), name in damage or "logs" in damage
            updated = _update(con, read, table, query, folder, rebuild=rebuild)
            if name in INPUT_MODELS:
                inputs[name] = updated
    run_log = RunLog(lakehouse)
    for name, (found, message) in damage.items():
        log_recovery(run_log, ("Meta", "dbo", name), found, message, after_sweep=True)
        warn(message)
    run_log.flush()


@contextmanager
def _reader(con: DuckDBPyConnection) -> Iterator[Read]:
    """Each query names a table several times, and opens all its files each time. So a small one is copied first."""
    copies: dict[tuple[object, ...], str] = {}

    def read(snapshot: Snapshot) -> str:
        if sum(_MOST_ROWS_COPIED if file.rows is None else file.rows for file in snapshot.files) >= _MOST_ROWS_COPIED:
            return relation(con, snapshot)
        if (key := (snapshot.table.uri, snapshot.files, *snapshot.columns)) not in copies:
            name = f"monitored_{uuid.uuid4().hex}"
            con.execute(f"create temp table {name} as from {relation(con, snapshot)}")
            copies[key] = name
        return copies[key]

    try:
        yield read
    finally:
        for name in copies.values():
            with suppress(Error):
                con.execute(f"drop table {name}")


def _find_damage(con: DuckDBPyConnection, read: Read, stored: Mapping[str, Snapshot], log: Snapshot) -> Damage:
    damage: Damage = {}
    sweeps = []
    for name, snapshot in stored.items():
        if loss := describe_lost_files(snapshot):
            damage[name] = "lost_files", f"{loss}. It was rebuilt from the log."
        else:
            column = "log_timestamp" if name == "row_count_log" else "counted_at"
            sweeps.append(f"select distinct {column} from {read(snapshot)}")
    if sweeps:
        logs = read(log)
        ((gone, total),) = con.execute(_SWEEPS_NOT_IN_LOG.format(sweeps=" union ".join(sweeps), logs=logs)).fetchall()
        if gone:
            damage["logs"] = (
                "missing" if gone == total else "restored",
                f"The log lacks {gone:,} of the sweeps in the monitoring models, so it was deleted or put back from an "
                "earlier copy. The models were rebuilt from the log as it is now.",
            )
    return damage


@retry_lost_race
def _update(
    con: DuckDBPyConnection, read: Read, table: Table, query: Callable[..., str], folder: Path, *, rebuild: bool
) -> Snapshot:
    base, types = open_table(table), describe(con, query())
    # A model that an earlier release stored may lack a column.
    rebuild = rebuild or (base is not None and types.keys() != base.columns.keys())
    staged = stage(con, query(this=None if base is None or rebuild else read(base)), folder, types)
    if base is None or rebuild:
        commit.replace(table, base, staged)
    elif staged.rows:
        commit.append(base, staged)
    stored = open_table(table)
    assert stored is not None
    if has_many_small_files(stored):
        merge_small_files(table)
    return stored
