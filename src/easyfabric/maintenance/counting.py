"""Counting the tables of a scope, and logging what was found."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from easyfabric.errors import EasyFabricError, TableNotFound
from easyfabric.lake.count import count_rows
from easyfabric.lake.known_counts import KnownCounts
from easyfabric.lake.lakehouse import Lakehouse
from easyfabric.lake.snapshot import has_log
from easyfabric.maintenance.scope import BadArgument, Scope, Target
from easyfabric.maintenance.spark import count_with_spark
from easyfabric.metadata.confidential import any_confidential
from easyfabric.runlog.rows import RunLog, next_timestamp

Count = dict[str, Any]

# Fewer tables are counted about as quickly as the counts of a large project are read and saved.
LEAST_TABLES_REMEMBERED = 50


@dataclass(frozen=True)
class Skipped:
    # "missing", "unreadable" or "unresolved".
    reason: str
    message: str
    target: Target | None = None
    file: str | None = None


@dataclass
class Outcome:
    started: datetime
    counts: list[Count] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)


def count_and_log(lakehouse: Lakehouse, scope: Scope, max_workers: int = 10, spark: Any = None) -> Outcome:
    if not isinstance(max_workers, int) or max_workers < 1:
        raise BadArgument(f"max_workers is {max_workers!r}. Give a whole number from 1.")

    def count(target: Target) -> Count | Skipped | None:
        try:
            table = lakehouse.table(target.layer, target.schema, target.name)
            if spark is None:
                rows = count_rows(table, earlier)
            else:
                rows = count_with_spark(spark, lakehouse.name(target.layer), target.schema, target.name, table)
        except TableNotFound as error:
            is_missing = target.is_expected and not _is_upstream(lakehouse, target)
            return Skipped("missing", str(error), target) if is_missing else None
        except EasyFabricError as error:
            return Skipped("unreadable", str(error), target)
        names = {"object": target.name, "layer": target.layer, "schema": target.schema}
        return {**names, "table": table.name, "row_count": rows}

    outcome = Outcome(next_timestamp())
    outcome.skipped += [Skipped("unresolved", cause, file=file) for file, cause in scope.unresolved.items()]
    # Two models may share a Gold table.
    targets = {(target.name, target.layer, target.schema): target for target in scope.targets}
    is_remembered = spark is None and len(targets) >= LEAST_TABLES_REMEMBERED
    earlier = KnownCounts(f"{lakehouse.files('Meta')}/_easyfabric/counts") if is_remembered else None
    with ThreadPoolExecutor(max_workers) as pool:
        for result in pool.map(count, targets.values()):
            if isinstance(result, Skipped):
                outcome.skipped.append(result)
            elif result is not None:
                outcome.counts.append(result)
    _log(lakehouse, outcome, scope)
    if earlier:
        earlier.save(forget_others=scope.is_whole_project)
    return outcome


def _is_upstream(lakehouse: Lakehouse, target: Target) -> bool:
    """Return whether upstream has the table. A developer's lakehouse is meant to lack those that it does not build."""
    if lakehouse.upstream is None:
        return False
    try:
        return has_log(lakehouse.upstream.table(target.layer, target.schema, target.name))
    except EasyFabricError:
        return False


def _log(lakehouse: Lakehouse, outcome: Outcome, scope: Scope) -> None:
    """Log the sweep. Its rows share one timestamp, which distinguishes it from other sweeps of the same run."""
    log, at = RunLog(lakehouse), outcome.started
    by_table: dict[tuple[str, bool], dict[str, Count]] = {}
    for count in outcome.counts:
        layers = by_table.setdefault((count["object"], count["layer"] == "Gold"), {})
        layers.setdefault(count["layer"], {"layer": count["layer"]})[count["schema"]] = count["row_count"]
    for (name, _), layers in by_table.items():
        context = {"objectname": name, "row_counts": list(layers.values())}
        log.add("EVENT", "RowCount", f"Row counts of {name}", objectname=name, context=context, timestamp=at)
    for skipped in outcome.skipped:
        target = skipped.target
        location: Count = {"layer": target.layer, "schema": target.schema} if target else {"file": skipped.file}
        subject, cause = target.name if target else None, {"reason": skipped.reason, **location}
        message = skipped.message
        if target and skipped.reason == "unreadable":
            # The cause is a library's error. Only dbt knows what a Gold table is built from.
            names = None if target.layer == "Gold" else [target.name]
            if any_confidential(lakehouse.config.root, names):
                message = "It cannot be counted. The cause may quote confidential data: `easyfabric sweep` shows it."
                cause["may_quote"] = {}
        log.add("WARNING", "Sweep", message, objectname=subject, context=cause, timestamp=at)
    counted, left_out = len(outcome.counts), len(outcome.skipped)
    summary = {"scope": "project" if scope.is_whole_project else "part", "counted": counted, "skipped": left_out}
    log.add("INFO", "Sweep", f"Counted {counted} tables and skipped {left_out}", context=summary, timestamp=at)
    log.flush()
