"""Each object's counts, runs and rejects over time, as the columns that the page draws."""

from itertools import groupby
from typing import Any

from duckdb import DuckDBPyConnection

from easyfabric.lake.lakehouse import Lakehouse
from easyfabric.report.builds import ProjectState
from easyfabric.report.rejects import object_rejects
from easyfabric.report.verdict import Criteria

# After a delivery that did not land, the sweep counts the rows of the one before. Those are not shown as landed.
_COUNTS = """
with sweeps as (
    select
        objectname, layer = 'Gold' as is_gold, counted_at,
        max(dbo_count) filter (layer = 'Bronze') as landed,
        max(dbo_count) filter (layer <> 'Bronze') as "current",
        max(his_count) filter (layer = 'Bronze') as bronze_history,
        max(his_count) filter (layer = 'Silver') as silver_history
    from row_counts
    where objectname is not null
    group by all
),
landings as (
    select objectname, loaded_at, status in ('refused', 'failed', 'skipped') as has_failed
    from loads
    where layer = 'Bronze' and "schema" = 'dbo'
)
select
    sweeps.objectname, is_gold, epoch_ms(counted_at) / 1000 as "time",
    if(has_failed, null, landed) as landed, if(has_failed and not is_gold, 0, null) as not_landed,
    "current", bronze_history, silver_history
from sweeps
asof left join landings on landings.objectname = sweeps.objectname and landings.loaded_at <= sweeps.counted_at
order by sweeps.objectname, is_gold, counted_at
"""

# The page has each run id once, and a build gives its position in that list.
_RUN_IDS = "select run_id, row_number() over (order by run_id) - 1 as run from (select distinct run_id from loads)"

# A rollback takes back the object's loads from one delivery on. Format 1 logged only that delivery's run.
_ROLLED_BACK = """
with rollbacks as (
    select
        log_timestamp as rolled_back_at, objectname,
        unnest(from_json(try_cast(log_context as json), '{"run_id": "varchar", "first_delivery": "bigint"}'))
    from logs
    where log_type = 'EVENT' and log_category = 'Rollback'
),
spans as (
    select
        objectname, rolled_back_at,
        coalesce(max(loaded_at) filter (delivery = first_delivery), min(loaded_at)) as first_loaded_at
    from rollbacks
    join loads using (objectname, run_id)
    where delivery is not null and loaded_at < rolled_back_at
    group by all
)
select distinct objectname, build, true as rolled_back
from loads
join spans using (objectname)
where delivery is not null and loaded_at between first_loaded_at and rolled_back_at
"""

# An object that only has a Silver layer logs its changes there.
_CHANGES = ", ".join(
    f"cast(coalesce(sum({change}) filter (layer = 'Bronze'), sum({change})) as bigint) as {change}"
    for change in ("inserted", "updated", "deleted")
)

_BUILDS = f"""
with run_ids as ({_RUN_IDS}),
rolled_back as ({_ROLLED_BACK})
select
    loads.objectname, layer = 'Gold' as is_gold, epoch_ms(max(loaded_at)) / 1000 as "time",
    any_value(run) as run,
    coalesce(
        arg_min(status, loaded_at) filter (status in ('refused', 'failed', 'skipped')),
        any_value(repair),
        any_value(status) filter (status = 'loaded'),
        min(status)
    ) as status,
    left(arg_min(message, loaded_at) filter (status in ('refused', 'failed', 'skipped')), 500) as cause,
    nullif(bool_or(delivery is not null), false) as entered_history,
    bool_or(rolled_back) filter (layer <> 'Gold') as rolled_back,
    {_CHANGES},
    cast(sum(rejected) as bigint) as rejected,
    cast(sum(withheld) as bigint) as quarantined,
    round(sum(duration_seconds) filter (layer = 'Bronze'), 2) as bronze_seconds,
    round(sum(duration_seconds) filter (layer = 'Silver'), 2) as silver_seconds,
    round(sum(duration_seconds) filter (layer = 'Gold'), 2) as gold_seconds
from loads
left join run_ids using (run_id)
left join rolled_back using (objectname, build)
where loads.objectname is not null
group by loads.objectname, is_gold, build
order by loads.objectname, is_gold, "time"
"""


def list_run_ids(con: DuckDBPyConnection) -> list[str | None]:
    return [run_id for run_id, _ in con.execute(f"{_RUN_IDS} order by run").fetchall()]


def tables_that_left(con: DuckDBPyConnection, criteria: Criteria, project: ProjectState) -> set[tuple[bool, str]]:
    """Return whether each is in Gold, and its name, for the tables in the log that the project no longer has."""
    logged = con.execute(
        "select layer, \"schema\", objectname from loads union select layer, 'dbo', objectname from row_counts"
    ).fetchall()
    kept = {
        (layer == "Gold", name) for layer, schema, name in logged if project.builds(layer, schema, name) is not False
    }
    kept |= {(False, name) for name in criteria.objects} | {(True, name) for name in criteria.listed_tables}
    return {(layer == "Gold", name) for layer, _, name in logged} - kept


def object_trends(con: DuckDBPyConnection, lakehouse: Lakehouse, criteria: Criteria) -> list[dict[str, Any]]:
    """Return each object's series from the database of `open_logbook`, leaving out those without any value."""
    objects: dict[tuple[bool, str], dict[str, Any]] = {}

    def entry(name: str, is_gold: bool) -> dict[str, Any]:
        table = None if is_gold else criteria.objects.get(name)
        empty = {"name": name, "is_gold": is_gold, "counts": {}, "builds": {}, "rejects": [], "reject_total": 0}
        return objects.setdefault((is_gold, name), empty | {"short_name": table.short_name if table else name})

    for part, sql in (("counts", _COUNTS), ("builds", _BUILDS)):
        # Arrow gives columns, as the page needs them. Turning rows into columns takes as long as the query.
        points, end = con.sql(sql).to_arrow_table(), 0
        for (name, is_gold), own in groupby(zip(points[0].to_pylist(), points[1].to_pylist(), strict=True)):
            start, end = end, end + len(list(own))
            series = {key: points[key][start:end] for key in points.column_names[2:]}
            entry(name, is_gold)[part] = {
                key: values.to_pylist() for key, values in series.items() if values.null_count < len(values)
            }
    for name, rejects in object_rejects(con, lakehouse, criteria):
        entry(name, False).update(rejects)
    return [objects[key] for key in sorted(objects)]
