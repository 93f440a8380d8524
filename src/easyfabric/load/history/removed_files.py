"""DMS shows a truncate only by removing the table's files. So may a job that clears loaded files away.

After a truncate, each key begins with an insert. So an update or a delete of a live key shows that there was none.
"""

from collections.abc import Sequence

from easyfabric.errors import DeliveryRefused
from easyfabric.lake.snapshot import Snapshot
from easyfabric.load.delivery.reading import StagedDelivery, origin_of, read_delivery, with_added_events
from easyfabric.load.history.live_rows import LiveRows
from easyfabric.load.step import Step
from easyfabric.metadata.feeds import DELETE, EVENT, UPSERT
from easyfabric.sources import SourceFile
from easyfabric.sources.feeds.feed_file import FeedFile
from easyfabric.sql.dialect import DUCKDB
from easyfabric.sql.landing import ROW_ORDER, LandingPlan
from easyfabric.sql.versions import Versions
from easyfabric.sqltext import quote

_ORDER = quote(ROW_ORDER)


def after_a_truncate(
    step: Step, read: StagedDelivery, files: Sequence[SourceFile], history: Snapshot | None
) -> StagedDelivery:
    """Put a delete of every live key before the events, if the table was truncated."""
    if history is None or not any(isinstance(file, FeedFile) and file.follows_removal for file in files):
        return read
    # Imported here, so that other loads start without the CSV reader.
    from easyfabric.sources.feeds.dms import read_inserts

    table, engine, key = step.table, step.duckdb, DUCKDB.listed(step.table.key)
    live, total = engine.spool(f"select {key} from {LiveRows(step, engine, history, table.key).relation(table.key)}")
    with step.silent().working() as trial:
        inserts = read_delivery(
            trial, LandingPlan(table), files, history, lambda request: [(files[0], read_inserts(request, files[0]))]
        )
        of_live = Versions(DUCKDB, table.key).with_keys_of(inserts.in_order, live)
        first = {
            kind
            for (kind,) in engine.rows(f"select distinct arg_min({EVENT}, {_ORDER}) from ({of_live}) group by {key}")
        }
    if not total or DELETE in first:
        return read
    if not table.files_are_kept:
        start = f"Every file before {origin_of(step, read.files)} is gone, which is how DMS shows a truncate"
        setting = f"If something else removes loaded files, set `FilesAreKept: false` in {table.place.file}."
        if UPSERT in first:
            raise DeliveryRefused(
                f"{start}, and it inserts keys that are live. {setting} If only DMS does, set it to true, and every "
                "earlier row is deleted."
            )
        step.report_loss("Bronze", f"{start}. No key was deleted. {setting} If not, have DMS reload the table.")
        return read
    deletes = f"select *, '{DELETE}' as {EVENT}, 0 as {_ORDER} from {live}"
    return with_added_events(step, read, f"(from {read.in_order} union all by name {deletes})", total)
