"""`easyfabric maintain --thin-log-days`: deleting the old log rows that neither `check` nor a rollback reads."""

from datetime import UTC, datetime, timedelta

from easyfabric.lake.lakehouse import Lakehouse
from easyfabric.lake.lost_files import require_all_files
from easyfabric.lake.read import relation
from easyfabric.lake.scratch import staging_folder
from easyfabric.lake.snapshot import open_table
from easyfabric.lake.upkeep import purge
from easyfabric.lake.write.rewrite import protect
from easyfabric.metadata.model import Project
from easyfabric.report import load_runs
from easyfabric.report.logbook import private_database
from easyfabric.report.monitoring import MODELS
from easyfabric.runlog import log_table
from easyfabric.runlog.recovery import open_log_table

# However old they are, an object keeps this many counts from before its last load, as the baseline of later ones.
COUNTS_KEPT = 30

_ROW = "md5(json_array(epoch_us(log_timestamp), log_type, log_category, objectname, log_context))"

# An object loses only its earliest counts, because a gap would read as a sweep that did not count it.
_CUTOFFS = f"""
create temp table cutoffs as
with last_loads as (
    select objectname, max(log_timestamp) as loaded_at
    from logs
    where log_type = 'EVENT' and log_category = 'Load'
    group by objectname
)
select objectname as thinned_object, least(log_timestamp, to_timestamp(?)) as cutoff
from logs
join last_loads using (objectname)
where log_type = 'EVENT' and log_category = 'RowCount' and log_timestamp < loaded_at
qualify row_number() over (partition by objectname order by log_timestamp desc) = {COUNTS_KEPT}
"""

# A load or a test result stays in force until the next of its kind, so the last old one of each kind stays.
_UNNEEDED = f"""
create temp table unneeded as
with old as (
    select logs.*, try_cast(log_context as json) as context
    from logs
    left join cutoffs on thinned_object = objectname
    where (log_type = 'EVENT' and log_category in ('Load', 'RowCount') and log_timestamp < cutoff)
        or (
            log_type in ('EVENT', 'INFO') and log_category in ('Test', 'Freshness', 'Model', 'Build')
            and log_timestamp < to_timestamp(?)
        )
        or (log_type = 'INFO' and log_category = '{load_runs.CATEGORY}' and log_timestamp < ?)
)
select {_ROW} as digest
from old
-- A rollback finds the loads of Bronze.his by their delivery.
where not coalesce(json_exists(context, '$.delivery'), false)
qualify log_category in ('RowCount', '{load_runs.CATEGORY}') or log_timestamp < max(log_timestamp) over (
    partition by
        log_type, log_category, objectname, json_keys(context),
        json_extract_string(context, ['$.layer', '$.schema', '$.status', '$.unique_id'])
)
"""


def thin_log(project: Project, days: int, *, dry_run: bool) -> int:
    """Return how many rows leave the log. The monitoring models lose the same counts."""
    lakehouse = Lakehouse(project.config)
    lakehouse.require_finished_restore()
    if (log := open_log_table(log_table(lakehouse))) is None:
        return 0
    until = datetime.now(UTC) - timedelta(days=days)
    with staging_folder(project.config.root) as folder, private_database(lakehouse) as con:
        con.execute(f"create temp view logs as from {relation(con, log)}")
        con.execute(_CUTOFFS, [until.timestamp()])
        # Shards go a whole night at a time, because the rest of a night would be taken for the start of the next.
        night = load_runs.last_night(con, until)
        ((total,),) = con.execute(_UNNEEDED, [until.timestamp(), night and night.started]).fetchall()
        if dry_run:
            return int(total)
        # The log goes last. If this stops halfway, the next sweep fills the models again from the whole log.
        for name in reversed(MODELS):
            if (model := open_table(lakehouse.table("Meta", "dbo", name))) is not None:
                require_all_files(model, "The log was not thinned. Run `easyfabric sweep` first.")
                moment = "log_timestamp" if name == "row_count_log" else "counted_at"
                is_old = f"exists (from cutoffs where thinned_object = objectname and {moment} < cutoff)"
                purge.rewrite_rows(con, model, is_old, folder, {})
        _, removed = purge.rewrite_rows(con, log, f"{_ROW} in (from unneeded)", folder, {})
        protect(log.table)
    return removed
