"""Reasons to refuse a delivery. They run on staged rows, before the landing table commits.

Each load mode lists its guards in one tuple, which builds, notebooks and `preview` all follow.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from easyfabric.engines.engine import Engine, as_text, count, row_count
from easyfabric.errors import DeliveryRefused, MetadataError
from easyfabric.lake.parquet.stage import Staged
from easyfabric.lake.snapshot import Snapshot
from easyfabric.load.bronze.attachments import open_attachment
from easyfabric.load.bronze.other_objects import VALUE_ERRORS, open_other_tables
from easyfabric.load.bronze.state import Delivery
from easyfabric.load.history.keys_in_reach import keys_in_reach
from easyfabric.load.history.live_rows import LiveRows
from easyfabric.load.step import Step
from easyfabric.metadata.model import STAMP
from easyfabric.sparksql import Filter, cause_of
from easyfabric.sql.dialect import DUCKDB
from easyfabric.sql.history import DeliverySettings, HistoryPlan
from easyfabric.sql.landing import repeated_hashes, repeated_keys, repeated_numbers
from easyfabric.sql.versions import Versions
from easyfabric.wording import counted

_KEYS_SHOWN = 5


class DeleteLimit(NamedTuple):
    """A delivery is refused if it deletes more than `percent` of the live keys, and at least `keys` of them."""

    percent: float
    keys: int

    def is_passed(self, live: int, deleted: int) -> bool:
        return deleted >= self.keys and deleted * 100 > self.percent * live


DEFAULT_LIMIT = DeleteLimit(percent=20, keys=100)


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """A delivery's rows, with all that decides whether and how they enter history."""

    settings: DeliverySettings
    # A relation with the settings' columns, as text.
    rows: str
    row_count: int
    # What messages call it: its files, or the table that a notebook wrote.
    origin: str
    complete: bool
    history: Snapshot | None
    # Without history, a delivery deletes from the previous landing table.
    previous: Snapshot | None = None
    # The table that holds `rows`, once they have landed.
    landing: Snapshot | None = None
    # The files that hold `rows` and their delivery, while a build is about to land them.
    staged: Staged | None = None
    delivery: Delivery | None = None
    # The name of a file that lacks its last line end, although the previous delivery had one.
    cut_file: str | None = None
    is_deduplicated: bool = False
    # The delivery's attachment as a relation, if it has one. See sql/attachment.py.
    attachment: str | None = None
    # Whether a feed's sequence starts anew with it.
    restarts: bool = False


Guard = Callable[[Step, Candidate], None]


class TooManyDeletes(DeliveryRefused):
    """The rows are sound, but the delivery would delete more than the object allows."""


def require_unique_keys(step: Step, candidate: Candidate) -> None:
    key, rows = candidate.settings.key, candidate.rows
    if not key or candidate.is_deduplicated:
        return
    number = next((name for name in key if name == step.table.integer_key), None)
    if step.duckdb.rows(repeated_numbers(rows, key, number) if number else repeated_hashes(rows, key)) == [(0,)]:
        return
    if repeated := step.duckdb.rows(repeated_keys(rows, key, _KEYS_SHOWN)):
        examples = "; ".join(f"{step.disclosure.row(key, row)} ({row[-2]} rows)" for row in repeated)
        raise DeliveryRefused(
            f"{candidate.origin} has {counted(repeated[0][-1], 'duplicate key')}: {examples}. Correct the source, "
            f"extend the primary key in {step.table.place.file}, or set `BronzeKeyViolationAction: keepone`."
        )


def require_delete_filter_to_run(step: Step, candidate: Candidate) -> None:
    """Try a delete filter that has a SELECT before landing. If it failed later, the delivery would be stuck."""
    if "select" not in (candidate.settings.delete_filter or "").lower():
        return
    try:
        _deleted_keys(step, candidate)
    except VALUE_ERRORS as error:
        cause = step.disclosure.error(error, cause_of(error))
        raise DeliveryRefused(
            f"{step.table.place.file}: BronzeDeleteFilterQuery fails on a delivered row: {cause}. Correct the source, "
            "or let the filter handle that value (try_cast gives NULL)."
        ) from None


def require_tolerable_deletes(step: Step, candidate: Candidate) -> None:
    # A cursor load can delete only the keys in its attachment.
    at_most = count(step.duckdb, candidate.attachment) if candidate.attachment else None
    is_doubtful = candidate.cut_file or (candidate.row_count == 0 and not step.table.allow_empty_source)
    if at_most is None and candidate.settings.delete_filter and candidate.history and _delete_limit(step, candidate):
        at_most = _deleted_keys(step, candidate)
    if is_doubtful or may_pass_delete_limit(step, candidate, at_most):
        require_deletes_within_limit(step, candidate, *live_and_deleted(step, candidate))


def may_pass_delete_limit(step: Step, candidate: Candidate, at_most: int | None = None) -> bool:
    """Return whether the deletes have to be counted, given that there are `at_most` so many."""
    limit, history = _delete_limit(step, candidate), candidate.history
    if limit is None or at_most is None or history is None:
        return limit is not None
    if at_most < limit.keys:
        return False
    key = candidate.settings.key
    live = LiveRows(step, step.duckdb, history, key)
    return limit.is_passed(live.at_least(), at_most) and limit.is_passed(
        count(step.duckdb, live.relation(key)), at_most
    )


def _delete_limit(step: Step, candidate: Candidate) -> DeleteLimit | None:
    """Return None where the delivery cannot pass a limit."""
    percent, history = step.table.max_delete_percent, candidate.history
    if step.allow_deletes or percent == 100:
        return None
    if percent is not None:
        return DeleteLimit(percent, keys=1)
    if history is None or sum(file.rows or DEFAULT_LIMIT.keys for file in history.files) < DEFAULT_LIMIT.keys:
        return None
    # Under a filter that only Spark can run, every ordinary delivery would seem to delete the keys out of its scope.
    return None if candidate.settings.delete_filter and _scope_on_duckdb(step, candidate) is None else DEFAULT_LIMIT


def require_deletes_within_limit(step: Step, candidate: Candidate, live: int, deleted: int) -> None:
    table, origin, limit = step.table, candidate.origin, _delete_limit(step, candidate)
    is_emptied = candidate.row_count == 0 and 0 < live == deleted
    if is_emptied and not table.allow_empty_source:
        raise TooManyDeletes(
            f"{origin} has no rows, which would delete all {counted(live, 'row')} of {table.name}. If the source is "
            f"really empty, set `AllowEmptySource: true` in {table.place.file}."
        )
    if deleted:
        require_whole_files(step, candidate)
    if limit is None or not limit.is_passed(live, deleted) or (is_emptied and limit is DEFAULT_LIMIT):
        return
    start = f"{origin} would delete {deleted:,} of {counted(live, 'live key')} ({deleted / live:.1%})"
    if limit is DEFAULT_LIMIT:
        to_keep = " To keep such keys live, set `DetectDeletes: false`." * table.load_traits.reads_from_cursor
        raise TooManyDeletes(
            f"{start}, which is more than the default of {limit.percent:g}%. If that is right, {_allow_once(step)}. "
            f"If it is usual for this source, set a higher MaxDeletePercent in {table.place.file}.{to_keep}"
        )
    raise TooManyDeletes(
        f"{start}, and MaxDeletePercent for {table.place.file} is {limit.percent:g}. If that is right, "
        f"{_allow_once(step)}."
    )


def require_whole_files(step: Step, candidate: Candidate) -> None:
    if candidate.cut_file and not step.allow_deletes:
        raise TooManyDeletes(
            f"{candidate.cut_file} is probably cut short: its last line has no line end, and the previous delivery "
            f"had one. Have the file delivered again. If it is whole, {_allow_once(step)}."
        )


def _allow_once(step: Step) -> str:
    return f'build once with --vars "{{allow_deletes: [{step.table.name}]}}"'


def live_and_deleted(step: Step, candidate: Candidate) -> tuple[int, int]:
    """Return how many keys are live, and how many of them the delivery would delete."""
    return (_deletes_from_history if step.table.keep_history else _deletes_from_landing)(step, candidate)


def _live_rows_at_risk(step: Step, candidate: Candidate) -> LiveRows | None:
    """Return None where the delivery can delete nothing."""
    settings, history = candidate.settings, candidate.history
    if history is None or settings.skip_delete or not candidate.complete:
        return None
    if settings.traits.reads_from_cursor and candidate.attachment is None:
        return None
    return LiveRows(step, step.duckdb, history, settings.key)


def _deletes_from_history(step: Step, candidate: Candidate) -> tuple[int, int]:
    live = _live_rows_at_risk(step, candidate)
    return count(step.duckdb, live.relation(candidate.settings.key)) if live else 0, _deleted_keys(step, candidate)


def _deleted_keys(step: Step, candidate: Candidate) -> int:
    if (stored := _live_rows_at_risk(step, candidate)) is None:
        return 0
    settings, engine, scope = candidate.settings, step.duckdb, _scope_on_duckdb(step, candidate)
    live = stored.relation(settings.columns, keys_in_reach(engine, settings, candidate.rows, stored, scope))
    at_risk = f"({HistoryPlan(DUCKDB, settings).gone(live, candidate.attachment)})" if candidate.attachment else live
    absent = f"({Versions(DUCKDB, settings.key).without_keys_of(at_risk, candidate.rows)})"
    return count(engine, absent, scope.value if scope else "true")


def delete_scope(step: Step, engine: Engine, candidate: Candidate) -> Filter | None:
    settings, table = candidate.settings, step.table
    if not settings.delete_filter:
        return None
    every_version = as_text(engine, candidate.history, [*settings.columns, STAMP])
    others = open_other_tables(step, engine, settings.delete_filter)
    return settings.delete_scope(engine.dialect, table.name, table.place, candidate.rows, every_version, others)


def _scope_on_duckdb(step: Step, candidate: Candidate) -> Filter | None:
    try:
        return delete_scope(step, step.duckdb, candidate)
    except MetadataError:
        # Only Spark can run this filter, and guards run on DuckDB. They assume the worst: every absent key goes.
        if not step.table.engine_traits.runs_spark_sql:
            raise
        return None


def _deletes_from_landing(step: Step, candidate: Candidate) -> tuple[int, int]:
    if (previous := candidate.previous) is None:
        return 0, 0
    key, before = step.table.key, row_count(step.duckdb, previous)
    if not key or not all(map(previous.stored_name, key)) or previous.lost_files:
        return before, max(before - candidate.row_count, 0)
    absent = Versions(DUCKDB, key).without_keys_of(as_text(step.duckdb, previous, key), candidate.rows)
    return before, count(step.duckdb, f"({absent})")


def landed_candidate(
    step: Step,
    settings: DeliverySettings,
    landing: Snapshot,
    history: Snapshot | None,
    previous: Snapshot | None,
    *,
    complete: bool,
    with_attachment: bool = True,
) -> Candidate:
    """Return the candidate for rows that are in the landing table already, whoever wrote them."""
    origin = landing.table.name
    if absent := [name for name in settings.columns if landing.stored_name(name) is None]:
        raise DeliveryRefused(
            f"{origin} lacks the column {absent[0]}. Have the notebook or tool that wrote it keep every column that "
            f"{step.table.place.file} declares."
        )
    rows, total = as_text(step.duckdb, landing, settings.columns), row_count(step.duckdb, landing)
    attachment = open_attachment(step, Delivery.of(landing)) if with_attachment else None
    return Candidate(
        settings=settings,
        rows=rows,
        row_count=total,
        origin=origin,
        complete=complete,
        history=history,
        previous=previous,
        landing=landing,
        restarts=bool(Delivery.of(landing).restarts),
        attachment=step.duckdb.relation(attachment) if attachment else None,
    )
