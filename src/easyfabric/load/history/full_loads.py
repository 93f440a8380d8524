"""A feed that starts again with the whole table. History gets only what differs, as it does from a snapshot."""

from collections.abc import Sequence

from easyfabric.errors import DeliveryRefused
from easyfabric.lake.snapshot import Snapshot
from easyfabric.load.delivery.reading import StagedDelivery, with_added_events
from easyfabric.load.history.live_rows import LiveRows
from easyfabric.load.step import Step
from easyfabric.metadata.feeds import DELETE, EVENT
from easyfabric.sources import SourceFile
from easyfabric.sources.feeds.feed_file import FeedFile, whole_table_of
from easyfabric.sql.dialect import DUCKDB
from easyfabric.sql.landing import ROW_ORDER
from easyfabric.sql.versions import Versions
from easyfabric.sqltext import quote
from easyfabric.wording import counted


def as_differences(
    step: Step, read: StagedDelivery, files: Sequence[SourceFile], history: Snapshot | None
) -> StagedDelivery:
    """Keep each key's last event, and add a delete for each live key that has none."""
    if not any(map(whole_table_of, files)):
        return read
    key, order = step.table.key, quote(ROW_ORDER)
    last = f"select max({order}) from {read.in_order} group by {DUCKDB.listed(key)}"
    events, gone = f"select * from {read.in_order} where {order} in ({last})", 0
    if not read.is_complete:
        step.report_loss("Bronze", f"The full load in {files[0].name} has malformed rows, so it deleted no absent key.")
    elif history is not None and step.table.whole_snapshots is not False:
        live = LiveRows(step, step.duckdb, history, key).relation(key)
        keys, gone = step.duckdb.spool(Versions(DUCKDB, key).without_keys_of(live, read.in_order))
        is_declared_whole = step.allow_deletes or step.table.whole_snapshots
        if gone and not is_declared_whole and any(isinstance(f, FeedFile) and f.may_lack_parts for f in files):
            raise DeliveryRefused(
                f"The full load that ends with {files[0].name} lacks {counted(gone, 'live key')}, and more parts may "
                "be on their way. Run again when a file of changes has followed it. If it is complete, build once with "
                f'--vars "{{allow_deletes: [{step.table.name}]}}". If no build ever runs during a full load, set '
                f"`WholeSnapshots: true` in {step.table.place.file}."
            )
        events += f" union all by name select {DUCKDB.listed(key)}, '{DELETE}' as {EVENT}, 0 as {order} from {keys}"
    return with_added_events(step, read, step.duckdb.spool(events)[0], gone)
