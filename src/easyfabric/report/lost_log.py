"""A log that was deleted or restored may lack an object's failure, and only that object's next load can tell."""

from duckdb import DuckDBPyConnection

from easyfabric.report.logbook import Row, rows
from easyfabric.report.verdict import Criteria
from easyfabric.sources.model import listed

_LAST_LOSS = """
select log_timestamp as found_at, 'Meta' as layer, objectname, log_context ->> 'found' as found, message
from logs
where log_type = 'WARNING' and log_category = 'Recovery' and objectname = 'logs'
    and (try_cast(log_context as json) ->> 'layer') = 'Meta'
order by found_at desc
limit 1
"""
_LOADED_SINCE = "select distinct objectname from loads where loaded_at > $1 and layer <> 'Gold' and repair is null"
_COUNTED_NEXT = """
select objectname from row_counts
where layer <> 'Gold'
    and counted_at = (select min(counted_at) from sweep_events where scope = 'project' and counted_at > $1)
"""


def standing_log_recovery(con: DuckDBPyConnection, criteria: Criteria) -> Row | None:
    """Return the last recovery of the log, unless every object has been loaded since."""
    for loss in rows(con, _LAST_LOSS):
        loaded, counted = (
            {name for (name,) in con.execute(sql, [loss["found_at"]]).fetchall()}
            for sql in (_LOADED_SINCE, _COUNTED_NEXT)
        )
        active = {name for name, table in criteria.objects.items() if table.is_active}
        # An object that the next sweep of the project did not count came later, and has lost nothing.
        if waiting := sorted(active.intersection(counted or active) - loaded):
            advice = f"It may lack failures of objects. Build or load these again: {listed(waiting)}."
            return loss | {"message": f"{loss['message']} {advice}"}
    return None
