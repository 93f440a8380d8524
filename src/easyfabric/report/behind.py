"""Users' models that `easyfabric load` has left behind their inputs, since it builds none."""

import json
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta

from duckdb import DuckDBPyConnection

from easyfabric.metadata.model import TableObject
from easyfabric.report.builds import ProjectState
from easyfabric.report.load_runs import LOG_SOURCE
from easyfabric.report.logbook import Row, rows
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

# Where only `load` runs, nothing passes an erasure, a rollback or a migration on to the models either.
_CHANGES = f"""
select objectname, layer, "schema", loaded_at, false as is_rewrite
from loads
where log_source = '{LOG_SOURCE}' and status = 'loaded' and coalesce(inserted + updated + deleted, 1) > 0
union all
select objectname, 'Bronze', 'his', log_timestamp, true
from logs
where log_type = 'EVENT' and log_category in ('Erasure', 'Rollback', 'Migration')
    and coalesce(json_extract_string(try_cast(log_context as json), '$.removed'), '') <> '0'
"""


def models_behind(con: DuckDBPyConnection, criteria: Criteria, project: ProjectState) -> Iterator[Graded]:
    """It is a warning at first, because frequent loads may take turns with a nightly build."""
    limit = timedelta(hours=_HOURS_UNTIL_FAILURE if criteria.max_age_hours is None else criteria.max_age_hours)
    for model, missed in missed_changes(con, criteria.objects):
        if project.builds(model["layer"], model["schema"], model["objectname"]) is False:
            continue
        since, names = min(row["loaded_at"] for row in missed), sorted({row["objectname"] for row in missed})
        message = (
            f"It lacks the changes to {listed(names)} since {since:%Y-%m-%d %H:%M} UTC, as `easyfabric load` builds "
            "no model. Run `easyfabric build`."
        )
        yield Finding.about(model, "behind", message), datetime.now(UTC) - since > limit


def missed_changes(con: DuckDBPyConnection, objects: Mapping[str, TableObject]) -> Iterator[tuple[Row, list[Row]]]:
    """Yield the last build of each model that is behind, with the changes to its inputs since."""
    models = [
        row for row in rows(con, _BUILT_BEFORE_A_LOAD) if row["layer"] == "Gold" or row["objectname"] not in objects
    ]
    if not models:
        return
    moments = ", ".join(f"{literal(model['built_at'].isoformat())}::timestamptz" for model in models)
    logged = rows(con, f"from logs where log_category = 'Load' and log_timestamp in ({moments})")
    facts = {row["log_timestamp"]: json.loads(row["log_context"]) for row in logged}
    # With history, a new delivery in the landing table may change nothing.
    changes = [
        row
        for row in rows(con, f"from ({_CHANGES}) where loaded_at > least({moments})")
        if (table := objects.get(row["objectname"]))
        and (row["layer"], row["schema"]) in (("Bronze", "his"), steps(table)[-1])
    ]
    for model in models:
        # Where the log lacks the whole list, the model may read any object.
        own = facts[model["built_at"]]
        reads = own["reads"] if "reads" in own and "reads_left_out" not in own else objects
        if missed := [row for row in changes if row["loaded_at"] > model["built_at"] and row["objectname"] in reads]:
            yield model, missed
