"""Runs of `easyfabric load` as a whole: one that could not start, and the shards that make up a night."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from duckdb import DuckDBPyConnection

from easyfabric.lake.lakehouse import Lakehouse
from easyfabric.metadata.model import TableObject
from easyfabric.report.logbook import Row, attach_log, private_database, rows
from easyfabric.report.verdict import Criteria, Finding
from easyfabric.runlog import RunLog
from easyfabric.sources.model import listed
from easyfabric.sql.load_order import shard_numbers
from easyfabric.sql.objects import steps
from easyfabric.sqltext import literal

LOG_SOURCE, CATEGORY = "load", "LoadRun"
_LONGEST_NIGHT = timedelta(hours=12)

# A shard has `started`, then `passed` or `ended` with a failed object. Any load has `failed` if it could not start.
_RUNS = f"""
select
    log_timestamp as logged_at, run_id, activity_id, message,
    unnest(from_json(try_cast(log_context as json), '{{
        "status": "varchar", "shard": "integer", "shards": "integer", "given_id": "varchar", "names": ["varchar"]
    }}'))
from logs
where log_category = '{CATEGORY}'
"""

_FAILED_STARTS = f"from ({_RUNS}) where shard is null order by logged_at desc"
_LAST_LOADS = "select objectname, max(loaded_at) from loads where repair is null and layer <> 'Gold' group by all"


def log_shard(log: RunLog, status: str, shard: Mapping[str, Any]) -> None:
    """The row is committed at once, as the other shards read it."""
    log.add(
        "INFO", CATEGORY, f"Shard {shard['shard']}/{shard['shards']} {status}.", context={"status": status, **shard}
    )
    log.flush()


@dataclass
class Night:
    """The shards that together load the project once."""

    shards: int
    started: datetime
    given_id: str | None = None
    # The last row of each shard, and the run and activity id of every attempt.
    latest: dict[int, Row] = field(default_factory=dict)
    attempts: set[tuple[str, str]] = field(default_factory=set)

    def includes(self, start: Row) -> bool:
        """Without an id that they share, a shard that has passed and starts again begins the next night."""
        if start["shards"] != self.shards or start["logged_at"] - self.started > _LONGEST_NIGHT:
            return False
        if self.given_id and start["given_id"]:
            return bool(self.given_id == start["given_id"])
        return self.status(start["shard"]) != "passed"

    def status(self, shard: int) -> str | None:
        return self.latest[shard]["status"] if shard in self.latest else None

    @property
    def unfinished(self) -> list[int]:
        return [shard for shard in range(1, self.shards + 1) if self.status(shard) not in ("passed", "ended")]

    @property
    def is_over(self) -> bool:
        return not self.unfinished


def last_night(con: DuckDBPyConnection, before: datetime | None = None) -> Night | None:
    night, limit = None, literal(before.isoformat() if before else "infinity")
    for row in rows(con, f"from ({_RUNS}) where shard is not null and logged_at < {limit} order by logged_at"):
        attempt = row["run_id"], row["activity_id"]
        if row["status"] in ("started", "failed"):
            if night is None or not night.includes(row):
                night = Night(row["shards"], row["logged_at"])
            night.given_id = night.given_id or row["given_id"]
            night.attempts.add(attempt)
        if night and attempt in night.attempts:
            night.latest[row["shard"]] = row
    return night


def stored_night(lakehouse: Lakehouse) -> Night | None:
    with private_database(lakehouse) as con:
        attach_log(con, lakehouse)
        return last_night(con)


def create_shard_attempts(con: DuckDBPyConnection, night: Night | None) -> None:
    """Create the table `shard_attempts`, with the identifiers under which the night's shards have run."""
    con.execute(
        "create or replace temp table shard_attempts (run_id varchar, activity_id varchar, night_start timestamptz)"
    )
    if night:
        values = (", ".join(map(literal, (*attempt, night.started.isoformat()))) for attempt in night.attempts)
        con.execute(f"insert into shard_attempts values ({'), ('.join(values)})")


def _standing_failure(con: DuckDBPyConnection, active: Sequence[TableObject]) -> Row | None:
    """Return the latest load that could not start, and none of whose objects has been loaded since."""
    failures = rows(con, _FAILED_STARTS)
    last_loads = dict(con.execute(_LAST_LOADS).fetchall()) if failures else {}
    for row in failures:
        names = {name.lower() for name in row["names"] or ()}
        wanted = [table for table in active if names & {table.name, table.short_name}] or active
        # While the metadata has a mistake, no object may be known.
        moments = [last_loads.get(table.name) for table in wanted] or list(last_loads.values())
        if not any(moment and moment > row["logged_at"] for moment in moments):
            return row
    return None


def load_run_findings(con: DuckDBPyConnection, criteria: Criteria, night: Night | None) -> Iterator[Finding]:
    active = [table for table in criteria.objects.values() if table.is_active]
    if row := _standing_failure(con, active):
        message = f"The load of {row['logged_at']:%Y-%m-%d %H:%M} UTC failed: {row['message']}"
        yield Finding("build_failed", f"{message}\nCorrect that, then load again.")
    if night is None or night.is_over:
        return
    # A build or a load without shards makes up for a shard.
    since = f"repair is null and loaded_at > {literal(night.started.isoformat())}"
    loaded = set(con.execute(f'select objectname, layer, "schema" from loads where {since}').fetchall())
    numbers = shard_numbers(active, night.shards)
    behind = [table.name for table in active if (table.name, *steps(table)[-1]) not in loaded]
    for shard in night.unfinished:
        if names := [name for name in behind if numbers[name] == shard]:
            outcome = {None: "has not run", "started": "is running or was killed", "failed": "could not start"}
            share, status = f"{shard}/{night.shards}", night.status(shard)
            cause = f" {night.latest[shard]['message']}" if status == "failed" else ""
            yield Finding(
                "shard",
                f"Shard {share} of the load that began at {night.started:%Y-%m-%d %H:%M} UTC {outcome[status]}.{cause} "
                f"Not loaded: {listed(names)}. Run `easyfabric load --shard {share}`.",
            )
