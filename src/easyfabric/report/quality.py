"""Findings on the rows themselves: dbt's tests, freshness, rejected values and broken rules."""

import json
import shlex
from collections.abc import Container, Iterator

from duckdb import DuckDBPyConnection

from easyfabric.report.logbook import Row, rows
from easyfabric.report.verdict import Criteria, Finding
from easyfabric.runlog.results import digest_of
from easyfabric.wording import counted

# A finding, and whether it fails `check`.
Graded = tuple[Finding, bool]

# A skipped test has no result, so the one before it stands.
_LATEST_RESULTS = """
with results as (
    select
        log_timestamp as ran_at, log_category as category, objectname, message,
        unnest(from_json(try_cast(log_context as json), '{
            "unique_id": "varchar", "name": "varchar", "status": "varchar", "layer": "varchar", "schema": "varchar",
            "compiled_path": "varchar", "reads": ["varchar"], "reads_left_out": "bigint"
        }'))
    from logs
    where log_type = 'EVENT' and log_category in ('Test', 'Freshness', 'Model')
),
latest as (
    select unnest(arg_max(results, ran_at)) from results where status <> 'skipped' group by unique_id
)
select * from latest where status <> 'pass' order by category desc, objectname, name
"""

_DECLARED = """
select arg_max(log_context, log_timestamp) from logs where log_type = 'INFO' and log_category = 'Test'
"""

# A load that converted nothing leaves the one before it in force, so building again hides no rejects.
_LATEST_CONVERSIONS = """
select unnest(arg_max(loads, loaded_at))
from loads
where new_live_rejected is not null
group by objectname
having arg_max(new_live, loaded_at) is not null
order by objectname
"""

# These stand until a later build loads a delivery.
_MISSED_EVENTS = """
with entered as not materialized (from loads where layer = 'Bronze' and status = 'loaded')
select objectname, layer, "schema", sum(late) as late, max(feed_gap) as feed_gap
from entered
semi join (select objectname, arg_max(build, loaded_at) as build from entered group by all) using (objectname, build)
where late > 0 or feed_gap is not null
group by all
order by objectname
"""

_QUARANTINES = """
with latest as (
    select unnest(arg_max(loads, loaded_at))
    from loads
    where layer = 'Silver' and "schema" = 'dbo' and status in ('loaded', 'unchanged')
    group by objectname
)
select * from latest where quarantined_keys > 0 order by objectname
"""


def quality_findings(con: DuckDBPyConnection, criteria: Criteria, tests: Container[str] | None) -> Iterator[Graded]:
    """`tests` has the digests of today's tests, where those may differ from the ones that dbt last logged."""
    yield from result_findings(con, tests)
    for load in rows(con, _LATEST_CONVERSIONS):
        if _is_loaded_to_silver(load, criteria):
            yield from _rejects(load, criteria)
    for load in rows(con, _MISSED_EVENTS):
        if load["objectname"] in criteria.objects and load["feed_gap"]:
            message = (
                f"The latest load compared the whole table, as {load['feed_gap']}. Its rows are right, but history "
                "lacks any version between that load and the one before. Keep the source's change data feed on, and "
                "build before its files expire."
            )
            yield Finding.about(load, "feed_gap", message), False
        if load["objectname"] in criteria.objects and load["late"]:
            message = (
                f"The latest load dropped {counted(load['late'], 'late event')}: no newer than the key's last, and "
                "not in history. Meta.dbo.rejects lists them. If they are later changes, "
                "correct the feed's order, as with another column in SequenceBy."
            )
            yield Finding.about(load, "late_events", message), False
    for load in rows(con, _QUARANTINES):
        if _is_loaded_to_silver(load, criteria):
            absent = load["quarantined"]
            message = (
                f"{counted(load['quarantined_keys'], 'live row')} in quarantine: {absent:,} absent from Silver, "
                f"{load['quarantined_keys'] - absent:,} at their last good version. Meta.dbo.rejects lists them."
            )
            yield Finding.about(load, "quarantined", message), False


def _is_loaded_to_silver(load: Row, criteria: Criteria) -> bool:
    table = criteria.objects.get(load["objectname"])
    return table is not None and table.is_active and "Silver" in table.layers and not table.silver.replacement


def unpassed_results(con: DuckDBPyConnection) -> list[Row]:
    return rows(con, _LATEST_RESULTS)


def result_findings(con: DuckDBPyConnection, tests: Container[str] | None) -> Iterator[Graded]:
    ((context,),) = con.execute(_DECLARED).fetchall()
    logged = json.loads(context) if context else {}
    for result in unpassed_results(con):
        digest = digest_of(result["unique_id"])
        # A long list loses its end in the log. It is sorted, so it says nothing of a digest past that end.
        is_cut_off = not logged or ("declared_left_out" in logged and digest > logged["declared"][-1])
        if (tests is not None and digest not in tests) or not (is_cut_off or digest in logged["declared"]):
            continue
        fails, when = result["status"] != "warn", f"{result['ran_at']:%Y-%m-%d %H:%M} UTC"
        if result["category"] == "Test":
            kind, message = "test_failed" if fails else "test_warned", f"{result['name']}: {result['message']}"
            if result["compiled_path"]:
                message += f" `dbt show --select {shlex.quote(result['name'])}` shows the rows."
        elif result["category"] == "Model":
            kind, message = "failed", f"{result['name']}: {result['message']}"
        else:
            kind, message = "freshness", f"{result['name']}, checked at {when}: {result['message']}"
        yield Finding.about(result, kind, message), fails


def _rejects(load: Row, criteria: Criteria) -> Iterator[Graded]:
    new, lost = load["new_live"], load["new_live_rejected"]
    causes = [f"column {name} ({count:,})" for name, count in json.loads(load["failed_columns"] or "{}").items()]
    for rule in load["broken_rules"] or ():
        if rule["action"] == "warn":
            message = f"{rule['name']} is broken by {rule['rows']:,} of {counted(new, 'new row')}, which were loaded."
            yield Finding.about(load, "rule_broken", message), False
        else:
            causes.append(f"rule {rule['name']} ({rule['rows']:,})")
    if lost:
        percent = float(criteria.thresholds.get("row_count_reject_percent", 10))
        min_rows = float(criteria.thresholds.get("row_count_min_rows", 100))
        message = (
            f"{lost:,} of {counted(new, 'new row')} lost a value or went into quarantine: {', '.join(causes)}. "
            "Meta.dbo.rejects lists them. Correct the source, or the type, format or rule."
        )
        yield Finding.about(load, "rejects", message), new >= min_rows and 100 * lost > percent * new
