"""The log and the monitoring models as tables of a private database. No Delta table is written."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import duckdb

from easyfabric.errors import LakehouseError
from easyfabric.lake.lakehouse import Lakehouse
from easyfabric.lake.parquet.scan import empty_relation
from easyfabric.lake.read import relation
from easyfabric.lake.session import connect, hide_progress_bar
from easyfabric.lake.stores.storage import without_secrets
from easyfabric.report.monitoring import INPUT_MODELS, render_model
from easyfabric.report.verdict import Criteria
from easyfabric.report.withheld import withhold_older_messages
from easyfabric.runlog import LOG_COLUMNS, log_table
from easyfabric.runlog.recovery import open_log_table

Row = dict[str, Any]

# Many queries look for a few rare rows. Those are copied once, as each search of the files decodes the whole log.
_SPLIT_LOG = """
create temp table rare_rows as from whole_log where coalesce(log_category, '') not in ('Load', 'RowCount');
create temp view logs as
from rare_rows
-- With the category as a constant, a query for other categories skips these parts.
union all select * replace ('Load' as log_category) from whole_log where log_category = 'Load'
union all select * replace ('RowCount' as log_category) from whole_log where log_category = 'RowCount'
"""

_SWEEP_EVENTS = """
create temp table sweep_events as
select
    log_timestamp as counted_at, objectname, message,
    unnest(from_json(try_cast(log_context as json), '{
        "scope": "varchar", "reason": "varchar", "layer": "varchar", "schema": "varchar", "file": "varchar"
    }'))
from logs
where log_category = 'Sweep'
"""

# `build` numbers the loads that belong together: an orchestrator may give every build the same identifiers.
# `repair` names the command that made a load, where that was not a build.
_LOADS = """
create temp table loads as
with events as not materialized (
    select log_timestamp as loaded_at, log_source, run_id, activity_id, objectname, message, log_context
    from logs
    where log_type = 'EVENT' and log_category = 'Load'
),
parsed as (
    select
        * exclude (log_context),
        unnest(try(from_json(log_context, '{
            "layer": "varchar", "schema": "varchar", "status": "varchar", "files_skipped": ["varchar"],
            "inserted": "bigint", "updated": "bigint", "deleted": "bigint", "rejected": "bigint",
            "duration_seconds": "double", "delivery": "bigint", "withheld": "bigint", "quarantined": "bigint",
            "quarantined_keys": "bigint", "new_live": "bigint", "new_live_rejected": "bigint",
            "source_in": "bigint", "files": "varchar", "checksum": "bigint", "undeclared": ["varchar"],
            "failed_columns": "json", "broken_rules": [{"name": "varchar", "action": "varchar", "rows": "bigint"}],
            "late": "bigint", "feed_gap": "varchar"
        }')))
    from events
),
sweeps as (select distinct counted_at, run_id from row_counts),
first_sweeps as (select run_id, min(counted_at) as swept_at from sweeps group by run_id),
-- An asof join sorts its rows, so it gets only the few loads that came after their run's first sweep.
later_sweeps as (
    select later.*, counted_at
    from (
        select distinct run_id, loaded_at from events join first_sweeps using (run_id) where loaded_at > swept_at
    ) as later
    asof join sweeps on sweeps.run_id = later.run_id and counted_at >= loaded_at
),
repairs as (
    select
        log_source, run_id, activity_id, objectname, lower(log_category) as repair, log_timestamp as started_at,
        lead(log_timestamp, 1, 'infinity') over same_command as next_at
    from logs
    where log_category in ('Rollback', 'Migration', 'Erasure', 'Verify')
    window same_command as (partition by log_source, run_id, activity_id, objectname order by log_timestamp)
)
select
    parsed.*, hash(parsed.run_id, parsed.activity_id, if(parsed.loaded_at <= swept_at, swept_at, counted_at)) as build,
    repair
from parsed
left join first_sweeps on first_sweeps.run_id = parsed.run_id
left join later_sweeps on later_sweeps.run_id = parsed.run_id and later_sweeps.loaded_at = parsed.loaded_at
left join repairs
    on repairs.run_id = parsed.run_id
    and repairs.activity_id = parsed.activity_id
    and repairs.log_source = parsed.log_source
    and repairs.objectname = parsed.objectname
    and started_at <= parsed.loaded_at
    and next_at > parsed.loaded_at
where parsed.layer is not null
"""


@contextmanager
def private_database(lakehouse: Lakehouse) -> Iterator[duckdb.DuckDBPyConnection]:
    with connect(lakehouse.config.root) as con:
        hide_progress_bar(con)
        try:
            yield con
        except duckdb.Error as error:
            raise LakehouseError(
                f"The monitoring tables beside {log_table(lakehouse).uri} cannot be read: {without_secrets(error)}"
            ) from None


def attach_log(con: duckdb.DuckDBPyConnection, lakehouse: Lakehouse, condition: str | None = None) -> None:
    """Create the views `logs`, `row_count_log` and `row_counts`. The few rows of a `condition` are read only once."""
    stored = _stored_log(con, lakehouse)
    if condition:
        con.execute(f"create temp table chosen_rows as from {stored} where {condition}")
    con.execute(f"create temp view logs as from {'chosen_rows' if condition else stored}")
    for name in INPUT_MODELS:
        con.execute(_model_from_log("view", name))


def _stored_log(con: duckdb.DuckDBPyConnection, lakehouse: Lakehouse) -> str:
    log = open_log_table(log_table(lakehouse))
    return relation(con, log) if log else empty_relation(LOG_COLUMNS)


@contextmanager
def open_logbook(lakehouse: Lakehouse) -> Iterator[Callable[[Criteria], duckdb.DuckDBPyConnection]]:
    """Start to parse the log in the background, so that the caller can read the metadata meanwhile.

    Yield a function that waits for the database with `logs`, `loads`, `sweep_events` and `row_counts`.
    """
    with private_database(lakehouse) as con, ThreadPoolExecutor(1) as pool:
        con.execute(f"create temp view whole_log as from {_stored_log(con, lakehouse)}")
        statements = [_SPLIT_LOG, _model_from_log("view", "row_count_log"), _model_from_log("table", "row_counts")]
        parsed = pool.submit(con.execute, ";".join([*statements, _SWEEP_EVENTS, _LOADS]))

        def wait(criteria: Criteria) -> duckdb.DuckDBPyConnection:
            parsed.result()
            withhold_older_messages(con, criteria, {"loads": "loaded_at", "sweep_events": "counted_at"})
            return con

        try:
            yield wait
        finally:
            con.interrupt()


@contextmanager
def open_loads(
    lakehouse: Lakehouse, criteria: Criteria, condition: str | None = None
) -> Iterator[duckdb.DuckDBPyConnection]:
    """Yield a database with only `logs` and `loads`, which is quicker. `condition` selects rows of the log."""
    with private_database(lakehouse) as con:
        attach_log(con, lakehouse, condition)
        con.execute(_LOADS)
        withhold_older_messages(con, criteria, {"loads": "loaded_at"})
        yield con


def _model_from_log(kind: str, name: str) -> str:
    query = render_model(name, {known: known for known in ("logs", *INPUT_MODELS)}, {})
    return f"create temp {kind} {name} as {query}"


def rows(con: duckdb.DuckDBPyConnection, sql: str) -> list[Row]:
    # Going through Arrow would import pandas for the first timestamp, which takes half a second.
    found = con.execute(sql).fetchall()
    names = [column[0] for column in con.description]
    return [dict(zip(names, row, strict=True)) for row in found]
