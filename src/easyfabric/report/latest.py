"""The moments of the latest run, and the monitoring models' rows from there on. A finding needs no older row."""

from collections.abc import Mapping
from typing import Any

from duckdb import DuckDBPyConnection

from easyfabric.report.load_runs import LOG_SOURCE
from easyfabric.report.monitoring import render_model

_MOMENTS = """
create or replace temp table moments as
select
    (select max(counted_at) from sweep_events where scope = 'project') as project_sweep,
    greatest((select max(counted_at) from sweep_events), (select max(counted_at) from row_counts)) as last_sweep,
    (select max(loaded_at) from loads) as last_load,
    (select max(loaded_at) from loads where repair is null) as last_built,
    (select arg_max(build, loaded_at) from loads) as last_build,
    (select max(log_timestamp) from logs) as last_row,
    (select arg_max(run_id, log_timestamp) from logs where log_category in ('Load', 'Sweep', 'RowCount')) as run_id
"""

# A table that the last sweep of the project did not count has left it.
_LAST_COUNTS = """
create or replace temp table last_counts as
select *
from row_counts
where dbo_count is not null and counted_at >= (select coalesce(project_sweep, '-infinity') from moments)
qualify counted_at = max(counted_at) over (partition by objectname, layer)
"""

# The objects that `easyfabric load` has loaded last. Other loads, or a build of Gold, may follow before `check` runs.
_LOADED_WITHOUT_DBT = f"""
create or replace temp table loaded_without_dbt as
select objectname, unnest(arg_max(struct_pack(loaded_at, run_id, activity_id), loaded_at))
from loads semi join last_counts using (objectname, layer)
where layer <> 'Gold'
group by objectname
having arg_max(log_source, loaded_at) = '{LOG_SOURCE}'
"""

# A count is compared with the last successful load of its own run, or else of any run. None before these can be that.
_FIRST_LOADS = """
create or replace temp table first_loads as
select objectname, min(earliest) as earliest
from (
    select
        objectname,
        least(
            coalesce(max(loaded_at) filter (status = 'loaded'), '-infinity'),
            coalesce(max(loaded_at) filter (is_own and status = 'loaded'), min(loaded_at) filter (is_own))
        ) as earliest
    from (
        select
            counts.*, loaded_at, status,
            loads.run_id = counts.run_id and loads.activity_id = counts.activity_id as is_own
        from last_counts as counts
        left join (from loads where "schema" = 'dbo') as loads
            on loads.objectname = counts.objectname and loads.layer = counts.layer and loaded_at <= counted_at
    )
    group by objectname, layer, run_id, activity_id
)
group by objectname
"""
_LATER_LOG = """(
    select logs.* from logs join first_loads using (objectname)
    where log_category = 'Load' and log_timestamp >= earliest
        and log_timestamp >= (select min(earliest) from first_loads)
    union all
    from logs where log_category = 'Erasure'
)"""

# Without a load or a sweep of the project, each table's last count is judged, however old it is.
_SINCE = """(
    select if(
        coalesce(last_load, project_sweep) is null,
        '-infinity',
        least(last_load, project_sweep, last_sweep, (select min(loaded_at) from loaded_without_dbt))
    )
    from moments
)"""
# Told that it holds these, the incremental model works out only the later changes.
_EARLIER_CHANGES = f"""(
    select * exclude (dbo_count, his_count), unnest(['dbo', 'his']) as schema_name,
        unnest([dbo_count, his_count]) as row_count
    from row_counts
    where counted_at < {_SINCE}
)"""


def create_latest_tables(con: DuckDBPyConnection, thresholds: Mapping[str, Any]) -> None:
    """Add `moments`, `loaded_without_dbt`, `last_reconciliation` and `recent_changes` to a logbook's database."""
    for sql in (_MOMENTS, _LAST_COUNTS, _LOADED_WITHOUT_DBT, _FIRST_LOADS):
        con.execute(sql)
    reconciled = render_model("row_count_reconciliation", {"logs": _LATER_LOG, "row_counts": "last_counts"}, {})
    con.execute(f"create or replace temp table last_reconciliation as {reconciled}")
    relations = {"logs": "logs", "row_counts": "row_counts"}
    changes = render_model("row_count_changes", relations, thresholds, this=_EARLIER_CHANGES)
    con.execute(f"create or replace temp table recent_changes as from ({changes}) where counted_at >= {_SINCE}")
