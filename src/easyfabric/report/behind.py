"""Users' models that `easyfabric load` has left behind their inputs, since it builds none."""

import json
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from duckdb import DuckDBPyConnection

from easyfabric.report.builds import ProjectState
from easyfabric.report.load_runs import LOG_SOURCE
from easyfabric.report.logbook import rows
from easyfabric.report.quality import Graded
from easyfabric.report.verdict import Criteria, Finding
from easyfabric.sources.model import listed
from easyfabric.sql.objects import steps
from easyfabric.sqltext import literal

# A nightly build, with half a day to spare.
_HOURS_UNTIL_FAILURE = 36

# Each table that dbt loaded last, and that a run of `load` has followed.
_BUILT_BEFORE_A_LOAD = f"""
select objectname, layer, "schema", max(loaded_at) as built_at
from loads
group by objectname, layer, "schema"
having arg_max(status = 'loaded' and log_source = 'dbt', loaded_at)
    and built_at < (select max(loaded_at) from loads where log_source = '{LOG_SOURCE}')
order by all
"""

_CHANGES = f"""
select objectname, layer, "schema", loaded_at
from loads
where log_source = '{LOG_SOURCE}' and status = 'loaded' and coalesce(inserted + updated + deleted, 1) > 0
"""


def models_behind(con: DuckDBPyConnection, criteria: Criteria, project: ProjectState) -> Iterator[Graded]:
    """It is a warning at first, because frequent loads may take turns with a nightly build."""
    models = [
        row
        for row in rows(con, _BUILT_BEFORE_A_LOAD)
        if (row["layer"] == "Gold" or row["objectname"] not in criteria.objects)
        and project.builds(row["layer"], row["schema"], row["objectname"]) is not False
    ]
    if not models:
        return
    moments = ", ".join(f"{literal(model['built_at'].isoformat())}::timestamptz" for model in models)
    logged = rows(con, f"from logs where log_category = 'Load' and log_timestamp in ({moments})")
    facts = {row["log_timestamp"]: json.loads(row["log_context"]) for row in logged}
    # With history, a new delivery in the landing table may change nothing.
    changes = [
        row
        for row in rows(con, f"{_CHANGES} and loaded_at > least({moments})")
        if (table := criteria.objects.get(row["objectname"]))
        and (row["layer"], row["schema"]) in (("Bronze", "his"), steps(table)[-1])
    ]
    limit = timedelta(hours=_HOURS_UNTIL_FAILURE if criteria.max_age_hours is None else criteria.max_age_hours)
    for model in models:
        # Where the log lacks the whole list, the model may read any object.
        own = facts[model["built_at"]]
        reads = own["reads"] if "reads" in own and "reads_left_out" not in own else criteria.objects
        if missed := [row for row in changes if row["loaded_at"] > model["built_at"] and row["objectname"] in reads]:
            since, names = min(row["loaded_at"] for row in missed), sorted({row["objectname"] for row in missed})
            message = (
                f"It lacks what `easyfabric load` has changed in {listed(names)} since {since:%Y-%m-%d %H:%M} UTC. "
                "Run `easyfabric build`."
            )
            yield Finding.about(model, "behind", message), datetime.now(UTC) - since > limit
