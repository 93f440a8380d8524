"""The exact number of rows in any Delta table, from its log. No column data is read."""

import json
import re
from urllib.parse import unquote, urlsplit

import pyarrow as pa

from easyfabric.errors import LakehouseError, TableNotFound
from easyfabric.lake.known_counts import KnownCounts
from easyfabric.lake.log.delta_log import NoLog, log_of
from easyfabric.lake.log.removals import file_actions, listed_content
from easyfabric.lake.log.replay import LOG, Action
from easyfabric.lake.stores import storage
from easyfabric.lake.stores.storage import without_secrets
from easyfabric.lake.table import Table

_COLUMNS = ("add.stats", "add.stats_parsed.numRecords", "protocol")
# Any other reader feature may hide rows, or keep commits outside the log.
_FEATURES_THAT_KEEP_THE_COUNT = frozenset(
    {"columnMapping", "deletionVectors", "timestampNtz", "v2Checkpoint", "vacuumProtocolCheck", "typeWidening"}
    | {"variantType", "variantShredding", "collations", "geospatial", "timestampNanos", "checkpointProtection"}
)


def count_rows(table: Table, earlier: KnownCounts | None = None) -> int:
    """Count the rows. Raise `TableNotFound` if there is no table, and `LakehouseError` if it cannot be counted."""
    try:
        known, without_statistics = _read_log(table, earlier)
        return known + sum(_footer_rows(table, path) for path in without_statistics)
    except (OSError, ValueError, pa.ArrowException) as error:
        cause = without_secrets(error)
        raise LakehouseError(f"{table.name} at {table.uri} cannot be counted: {cause}", foreign_text=cause) from None


def _read_log(table: Table, earlier: KnownCounts | None) -> tuple[int, list[str]]:
    """Return the row count in the log less all deleted rows, and the files for which the log has no count."""
    try:
        return _ask_delta_rs(table, earlier)
    except NoLog:
        raise TableNotFound(f"{table.name} does not exist: there is no Delta table at {table.uri}.") from None
    except LakehouseError as error:
        raise ValueError(str(error)) from None
    except BaseException as error:
        is_unreachable = table.is_remote and isinstance(error, OSError)
        # A Rust panic does not derive from Exception.
        if is_unreachable or not (isinstance(error, Exception) or type(error).__name__ == "PanicException"):
            raise
        return _replay(table, error)


def _ask_delta_rs(table: Table, earlier: KnownCounts | None) -> tuple[int, list[str]]:
    log = log_of(table)
    if earlier and earlier.has(table) and (rows := earlier.recall(table, log.unread_segment(table))) is not None:
        return rows, []
    opened = log.open(table, None)
    known, without_statistics = _sum_up(opened.add_actions)
    if earlier and not without_statistics:
        earlier.remember(table, opened.segment, known)
    return known, without_statistics


def _sum_up(actions: pa.Table) -> tuple[int, list[str]]:
    if not actions.num_rows:
        return 0, []
    # Importing pyarrow.compute takes longer than these sums.
    records = actions["num_records"].to_pylist()
    known = sum(filter(None, records))
    if "deletion_vector" in actions.column_names:
        known -= sum(vector["cardinality"] or 0 for vector in actions["deletion_vector"].to_pylist() if vector)
    return known, [path for path, rows in zip(actions["path"].to_pylist(), records, strict=True) if rows is None]


def _replay(table: Table, refusal: BaseException) -> tuple[int, list[str]]:
    """Read the log ourselves. delta-rs refuses some column types and features that do not affect the count."""
    try:
        actions = file_actions(listed_content(table), _COLUMNS)
        _require_countable(actions.protocol)
        stated = [(add["path"], _stated_rows(add)) for add in actions.adds.values()]
        deleted = sum(
            add["deletionVector"]["cardinality"] for add in actions.adds.values() if add.get("deletionVector")
        )
    except (OSError, ValueError, KeyError, TypeError, AttributeError, pa.ArrowException) as error:
        summary = str(refusal).partition("\n")[0]
        raise ValueError(f"{error} (delta-rs: {summary})") from None
    return sum(rows or 0 for _, rows in stated) - deleted, [path for path, rows in stated if rows is None]


def _stated_rows(add: Action) -> int | None:
    try:
        statistics = json.loads(add["stats"]) if add.get("stats") else add.get("stats_parsed")
    except ValueError:
        return None
    rows = (statistics or {}).get("numRecords")
    return rows if isinstance(rows, int) else None


def _require_countable(protocol: Action | None) -> None:
    if protocol is None:
        raise ValueError(f"its log names no protocol. Restore the {LOG} folder from a backup.")
    features = {re.sub(r"-(preview|dev)$", "", name) for name in protocol.get("readerFeatures") or ()}
    unknown = sorted(features - _FEATURES_THAT_KEEP_THE_COUNT)
    if protocol["minReaderVersion"] > 3:
        unknown.append(f"reader version {protocol['minReaderVersion']}")
    if unknown:
        raise ValueError(f"it needs {', '.join(unknown)}, which may change the count. Count it with Spark.")


def _footer_rows(table: Table, reference: str) -> int:
    import pyarrow.parquet as pq

    with storage.reader(_location(table, reference)) as file:
        return int(pq.read_metadata(file).num_rows)


def _location(table: Table, reference: str) -> str:
    """Resolve the URI of a data file, which is relative to the table unless the table is a clone."""
    if not re.match(r"/|[A-Za-z][A-Za-z0-9+.-]+:/", reference):
        return f"{table.uri}/{unquote(reference)}"
    target, home = urlsplit(reference, allow_fragments=False), urlsplit(table.uri)
    if not table.is_remote and target.scheme in ("", "file"):
        # Only a clone needs this, and it imports an HTTP client.
        from urllib.request import url2pathname

        return url2pathname(target.path)
    if table.is_remote and target.netloc == home.netloc:
        return f"{home.scheme}://{home.netloc}{unquote(target.path)}"
    # A path in the log must not send our credentials to another address.
    raise ValueError(f"its file {reference} is in other storage. Count it with an active Spark session.")
