"""What needs attention, judged from the log.

A finding stays until the table's own next load or count clears it, so a later sweep or a partial build hides nothing.
"""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from duckdb import DuckDBPyConnection

from easyfabric.errors import Problem
from easyfabric.metadata.confidential import HIDDEN, names_hidden_value
from easyfabric.report.behind import models_behind
from easyfabric.report.builds import ProjectState, project_state
from easyfabric.report.deliveries import late_deliveries, undeclared_columns
from easyfabric.report.latest import create_latest_tables
from easyfabric.report.load_runs import Night, create_shard_attempts, last_night, load_run_findings
from easyfabric.report.logbook import Row, rows
from easyfabric.report.losses import loss_findings
from easyfabric.report.lost_log import standing_log_recovery
from easyfabric.report.quality import quality_findings
from easyfabric.report.verdict import Criteria, Finding, Verdict
from easyfabric.report.verifications import failed_verifications
from easyfabric.wording import counted

_CLOCK_TOLERANCE = timedelta(minutes=1)
_MOST_TABLES_NAMED = 5

# Each table's latest load. A table that a later sweep of the project did not look for has left the project.
_LATEST_LOADS = """
with latest as (
    select objectname, layer, "schema", unnest(arg_max(struct_pack(loaded_at, build, status, message), loaded_at))
    from loads
    group by objectname, layer, "schema"
),
known as (
    select objectname, layer, schema_name as "schema" from recent_changes, moments
    where counted_at >= project_sweep and row_count is not null
    union
    select objectname, layer, "schema" from sweep_events, moments where counted_at >= project_sweep
),
skipped_files as (
    select objectname, layer, "schema", list_sort(list_distinct(flatten(list(files_skipped)))) as files
    from loads semi join latest using (objectname, layer, "schema", build)
    where len(files_skipped) > 0
    group by all
)
select
    latest.*, files,
    known.objectname is not null or build = last_build or project_sweep is null or loaded_at > project_sweep as is_known
from latest
left join skipped_files using (objectname, layer, "schema")
left join known using (objectname, layer, "schema")
cross join moments
where status in ('refused', 'failed', 'skipped') or files is not null
order by status = 'skipped', objectname, loaded_at
"""

_MISMATCHES = "from last_reconciliation where status = 'mismatch' order by objectname, layer"

_UNCOUNTED = """
with counted as (
    select objectname, layer, schema_name as "schema", max(counted_at) as last_count
    from recent_changes where row_count is not null group by all
)
select objectname, layer, "schema", file, unnest(arg_max(struct_pack(reason, message), counted_at))
from sweep_events
left join counted using (objectname, layer, "schema")
cross join moments
where sweep_events.reason is not null
    and counted_at >= coalesce(project_sweep, last_sweep)
    and (last_count is null or last_count < counted_at)
group by objectname, layer, "schema", file
order by objectname, layer, "schema", file
"""

# An anomaly stands until the next build, for as long as the count stays what it was.
# After `load`, it stands until its own object is loaded again.
_ANOMALIES = """
with latest as (
    select objectname, layer, schema_name, max(counted_at) as last_at, arg_max_null(row_count, counted_at) as last_count
    from recent_changes
    group by all
)
select changes.*
from recent_changes as changes
join latest using (objectname, layer, schema_name)
left join loaded_without_dbt as own on own.objectname = changes.objectname and changes.layer <> 'Gold'
cross join moments
where anomaly is not null
    and row_count is not distinct from last_count
    and counted_at >= if(
        row_count is null, coalesce(last_load, project_sweep), coalesce(own.loaded_at, last_load, last_at)
    )
qualify row_number() over (partition by changes.objectname, layer, schema_name order by counted_at desc) = 1
order by changes.objectname, layer, schema_name
"""

# A recovery stands until another build starts. Builds that share their identifiers have a sweep between them.
# The shards of the latest night all count as having started with the first.
# What `load` found stands until its own object is loaded again.
_RECOVERIES = """
with builds as (
    select run_id, activity_id, least(min(loaded_at), any_value(night_start)) as started_at
    from loads left join shard_attempts using (run_id, activity_id)
    group by run_id, activity_id, build
),
recoveries as (
    select
        log_timestamp as found_at, run_id, activity_id, objectname, message,
        unnest(from_json(try_cast(log_context as json), '{
            "layer": "varchar", "schema": "varchar", "found": "varchar", "after_sweep": "boolean"
        }'))
    from logs
    where log_type = 'WARNING' and log_category = 'Recovery'
),
swept as (
    select recoveries.*, if(after_sweep, found_at, sweeps.counted_at) as swept_at
    from recoveries
    asof left join (select distinct counted_at, run_id from row_counts) as sweeps
        on sweeps.run_id = recoveries.run_id and sweeps.counted_at >= recoveries.found_at
)
select *
from swept
where not exists (
    from builds
    where started_at > found_at
        and (builds.run_id, builds.activity_id) is distinct from (swept.run_id, swept.activity_id)
) and not exists (from builds where started_at > swept_at)
    or exists (
        from loaded_without_dbt as own
        where (own.objectname, own.run_id, own.activity_id) = (swept.objectname, swept.run_id, swept.activity_id)
            and own.loaded_at <= coalesce(swept_at, 'infinity')
    )
order by found_at
"""

_UNSWEPT_REPAIRS = """
select
    objectname, 'Bronze' as layer, 'his' as "schema", lower(log_category) as kind,
    arg_max(message, log_timestamp) as message
from logs, moments
where log_type = 'EVENT' and log_category in ('Rollback', 'Migration') and log_timestamp > last_sweep
group by all
order by all
"""
_FOUND = {
    "restored": "It was put back from an earlier copy.",
    "missing": "It was deleted.",
    "lost_files": "It had lost data files.",
}


def judge(con: DuckDBPyConnection, criteria: Criteria, project: ProjectState | None = None) -> Verdict:
    """Return the findings in the database of `open_logbook`."""
    project = project or project_state(con, criteria)
    create_latest_tables(con, criteria.thresholds)
    (moments,) = rows(con, "from moments")
    night = last_night(con)
    loads = list(_failed_loads(con, criteria, project))
    uncounted = list(_uncounted(con))
    reported = {finding.table for finding in uncounted}
    anomalies = [finding for finding in _anomalies(con, criteria) if finding.table not in reported]
    # An object whose first load was refused has no tables to count, which needs no second finding.
    not_loaded = {finding.object for finding in loads if finding.kind != "files_skipped"}
    uncounted = [finding for finding in uncounted if finding.object not in not_loaded or finding.kind != "missing"]
    findings = [*_gaps(moments), *_silence(moments, criteria.max_age_hours), *loads]
    findings += _recoveries(con, criteria, night)
    graded = [*quality_findings(con, criteria, project.tests), *models_behind(con, criteria, project)]
    findings += [
        *load_run_findings(con, criteria, night),
        *(finding for finding, fails in graded if fails),
        *_mismatches(con),
        *_wrong_values(con),
        *criteria.erased_rows,
        *loss_findings(con, criteria),
        *(Finding("ignored", str(problem)) for problem in criteria.ignored),
        *uncounted,
        *_with_shrunken_as_one(anomalies),
        *late_deliveries(con, criteria),
    ]
    # A stopped model that a build has tried says so in its own error.
    told = {finding.table for finding in loads if "was rewritten by" in finding.message}
    findings += [*(finding for finding in criteria.stopped_models if finding.table not in told), *project.findings]
    warnings = [
        *(finding for finding, fails in graded if not fails),
        *undeclared_columns(con, criteria),
        *_unused_keys(criteria),
        *_repairs(con),
    ]
    return Verdict(moments["run_id"], moments["last_sweep"], findings, warnings)


def _unused_keys(criteria: Criteria) -> Iterator[Finding]:
    """A key that stands in every object's file gives one warning."""
    by_message: dict[str, list[Problem]] = {}
    for problem in criteria.unused:
        by_message.setdefault(problem.message, []).append(problem)
    for first, *others in by_message.values():
        yield Finding("ignored", str(first) + (f" So it is in {counted(len(others), 'other file')}." if others else ""))


def _gaps(moments: Row) -> Iterator[Finding]:
    if moments["last_sweep"] is None:
        yield Finding("not_swept", "The log holds no sweep. Run `easyfabric build` or `easyfabric sweep`.")
    elif moments["last_built"] is not None and moments["last_built"] > moments["last_sweep"]:
        yield Finding(
            "not_swept",
            "Tables were loaded after the last sweep: a build is running, was killed, or could not sweep. "
            "Run `easyfabric build` or `easyfabric sweep`.",
        )
    if moments["last_row"] is not None and moments["last_row"] > datetime.now(UTC) + _CLOCK_TOLERANCE:
        yield Finding(
            "clock",
            f"The log has rows up to {moments['last_row']:%Y-%m-%d %H:%M} UTC, which is in the future, so the latest "
            "run cannot be identified. Correct the clocks of the machines that build and check.",
        )


def _silence(moments: Row, max_age_hours: float | None) -> Iterator[Finding]:
    last = moments["last_built"]
    if max_age_hours is not None and (last is None or (datetime.now(UTC) - last) / timedelta(hours=1) > max_age_hours):
        since = f"since {last:%Y-%m-%d %H:%M} UTC" if last else "yet"
        yield Finding("no_recent_build", f"No build has run {since}. Find why it was not started, or did not start.")


def _failed_loads(con: DuckDBPyConnection, criteria: Criteria, project: ProjectState) -> Iterator[Finding]:
    reported = set()
    for load in rows(con, _LATEST_LOADS):
        is_object = load["layer"] != "Gold" and load["objectname"] in criteria.objects
        is_built = None if is_object else project.builds(load["layer"], load["schema"], load["objectname"])
        if not (load["is_known"] if is_built is None else is_built):
            continue
        if load["files"]:
            # A column that is read from their names may have been classified since.
            table = criteria.objects.get(load["objectname"])
            files = ", ".join(
                HIDDEN if (names_hidden_value(table, name) if table else criteria.mistakes) else name
                for name in load["files"]
            )
            yield Finding.about(load, "files_skipped", f"The load left out {files}. Correct or remove those files.")
        # One cause skips all later steps of its object.
        subject = load["objectname"], load["layer"] == "Gold"
        if load["status"] in ("refused", "failed") or (load["status"] == "skipped" and subject not in reported):
            reported.add(subject)
            yield Finding.about(load, load["status"], load["message"] or "The log gives no cause.")


def _recoveries(con: DuckDBPyConnection, criteria: Criteria, night: Night | None) -> Iterator[Finding]:
    """A restore of several objects is one finding. A table that is newer than the copy is missing after it."""
    create_shard_attempts(con, night)
    found = rows(con, _RECOVERIES)
    if log := standing_log_recovery(con, criteria):
        found = [*(row for row in found if (row["layer"], row["objectname"]) != ("Meta", "logs")), log]
    restored = [row for row in found if row["found"] in ("restored", "missing") and row["layer"] != "Meta"]
    if len({row["objectname"] for row in restored}) > 1:
        found = [row for row in found if row not in restored]
        by_outcome: dict[str, list[Finding]] = {}
        for row in restored:
            # After its first sentence, a message says what follows for that kind of table.
            outcome = (row["message"] or "").partition(". ")[2]
            by_outcome.setdefault(outcome, []).append(Finding.about(row, "recovered", outcome))
        outcomes = [f"{_tables_of(findings)}: {outcome}".removesuffix(": ") for outcome, findings in by_outcome.items()]
        cause = f"{len(restored):,} tables were put back from an earlier copy or deleted, as in a restore."
        yield Finding("recovered", "\n  ".join([cause, *outcomes]))
    for row in found:
        yield Finding.about(row, "recovered", row["message"] or _FOUND.get(row["found"], "The log gives no cause."))


def _with_shrunken_as_one(anomalies: list[Finding]) -> list[Finding]:
    """This is how a restore looks to a sweep that comes before the objects' next load."""
    shrunken = [finding for finding in anomalies if finding.kind == "history_shrank"]
    if len({finding.object for finding in shrunken}) < 2:
        return anomalies
    message = (
        f"{len(shrunken):,} tables lost rows, as in a restore, and no rollback or rebuild explains it: "
        f"{_tables_of(shrunken)}. Meta.dbo.row_count_changes has their counts."
    )
    return [Finding("history_shrank", message), *(finding for finding in anomalies if finding not in shrunken)]


def _tables_of(findings: list[Finding]) -> str:
    tables = sorted({str(finding.table) for finding in findings})
    others = len(tables) - _MOST_TABLES_NAMED
    return ", ".join(tables[:_MOST_TABLES_NAMED]) + (f" and {others:,} more" if others > 0 else "")


def _repairs(con: DuckDBPyConnection) -> Iterator[Finding]:
    for row in rows(con, _UNSWEPT_REPAIRS):
        advice = "The counts are from before that, until the next build or `easyfabric sweep`."
        yield Finding.about(row, row["kind"], f"{row['message']} {advice}")


def _mismatches(con: DuckDBPyConnection) -> Iterator[Finding]:
    for row in rows(con, _MISMATCHES):
        expected = f"{row['expected_count']:,}"
        if row["layer"] == "Silver":
            claim = f"its load found {expected} live keys"
            claim += f" besides {row['quarantined']:,} in quarantine" if row["quarantined"] else ""
        elif row["source_in"] in (None, row["expected_count"]):
            claim = f"its load left {expected}"
        else:
            parts = ("filtered", "deduplicated", "notebook_change")
            steps = ", ".join(f"{part.replace('_', ' ')} {row[part]:,}" for part in parts if row[part])
            claim = f"its load left {expected} (read {row['source_in']:,}, {steps})"
        yield Finding.about(
            row,
            "mismatch",
            f"It has {counted(row['row_count'], 'row')}, but {claim}: {row['unexplained']:+,} "
            "unexplained. Find what else wrote to it, then build again.",
        )


def _wrong_values(con: DuckDBPyConnection) -> Iterator[Finding]:
    for row in failed_verifications(con):
        advice = "Run `easyfabric verify` to see the keys, and add --repair to rebuild what can be."
        yield Finding.about(row, "verify", f"{row['message']} {advice}")


def _uncounted(con: DuckDBPyConnection) -> Iterator[Finding]:
    for row in rows(con, _UNCOUNTED):
        kind = row["reason"]
        yield Finding(kind, row["message"]) if row["file"] else Finding.about(row, kind, row["message"])


def _why_not_counted(row: Row, criteria: Criteria) -> str:
    table = criteria.objects.get(row["objectname"])
    if row["layer"] == "Gold":
        return "No model.yaml lists it now"
    if table is None:
        return "Its object was removed from the metadata" + (", or has a mistake" if criteria.mistakes else "")
    return "That follows from a change of KeepHistory or Layers" if table.is_active else "Its object is inactive"


def _anomalies(con: DuckDBPyConnection, criteria: Criteria) -> Iterator[Finding]:
    for row in rows(con, _ANOMALIES):
        if row["row_count"] is None:
            message = f"It had {row['previous_count']:,} rows, and the sweep no longer counts it. "
            message += f"{_why_not_counted(row, criteria)}. The next build clears this finding."
        else:
            message = f"It went from {row['previous_count']:,} to {row['row_count']:,} rows"
            usual = f", where {row['baseline_count']:,.0f} is usual."
            message += ", and no rollback or rebuild explains it." if row["anomaly"] == "history_shrank" else usual
        yield Finding.about(row, row["anomaly"], message)
