"""The change data feed of a Delta table that anyone may have written."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
from deltalake.exceptions import DeltaError

from easyfabric.fingerprint import fingerprint
from easyfabric.lake.failures import reading
from easyfabric.lake.log.delta_log import actions_in, commit_info
from easyfabric.lake.log.replay import LOG
from easyfabric.lake.snapshot import Snapshot
from easyfabric.lake.stores import storage

CHANGE_TYPE, COMMIT_VERSION = "_change_type", "_commit_version"
_ENABLED = "delta.enableChangeDataFeed"
_MAPPING = "delta.columnMapping"
_EXPIRED = "files of its feed have expired"
# Each file of a commit with the change to its rows, or with None if they state their own.
_ChangedFiles = list[tuple[Mapping[str, Any], str | None]]


class FeedGap(Exception):
    """The feed does not give every change. The message says why."""


def commit_mark(snapshot: Snapshot, version: int) -> int:
    """Return a digest that tells this version from the same number in a table that was replaced or restored."""
    with reading(snapshot.table):
        return fingerprint(str(snapshot.stored.metadata.id), dict(commit_info(snapshot.table, version) or {}))


def require_feed(snapshot: Snapshot) -> None:
    if snapshot.properties.get(_ENABLED, "").lower() != "true":
        raise FeedGap(f"{_ENABLED} is not true")


def require_feed_since(snapshot: Snapshot, version: int, mark: int) -> None:
    """`mark` is that of `version`, at which the feed was on."""
    if version > snapshot.version or commit_mark(snapshot, version) != mark:
        raise FeedGap("it was replaced, or its log has expired")
    for number in range(version + 1, snapshot.version + 1):
        for metadata in actions_in(_commit(snapshot, number), "metaData"):
            if (metadata.get("configuration") or {}).get(_ENABLED, "").lower() != "true":
                raise FeedGap("its feed was switched off for a while")
            if not _only_adds_columns(Snapshot(snapshot.table, number - 1), metadata):
                raise FeedGap("its columns or partitions were changed")


def _commit(snapshot: Snapshot, number: int) -> bytes:
    with reading(snapshot.table), storage.reader(f"{snapshot.table.uri}/{LOG}/{number:020}.json") as file:
        return bytes(file.read())


def _only_adds_columns(before: Snapshot, metadata: Mapping[str, Any]) -> bool:
    """The feed reads old files under the newest schema."""
    types = {(f["name"], _physical_name(f)): f["type"] for f in json.loads(metadata["schemaString"])["fields"]}
    has_same_partitions = metadata["partitionColumns"] == before.stored.metadata.partition_columns
    return has_same_partitions and all(types.get((f["name"], _physical_name(f))) == f["type"] for f in before.fields)


def _physical_name(field: Mapping[str, Any]) -> str:
    return str((field.get("metadata") or {}).get(f"{_MAPPING}.physicalName", field["name"]))


def copy_changes(snapshot: Snapshot, columns: Sequence[str], after: int, target: Path) -> None:
    """Stream the changes of the versions after `after` into one Parquet file, in no order."""
    import pyarrow.parquet as pq

    with reading(snapshot.table), target.open("wb") as stream:
        try:
            if snapshot.properties.get(f"{_MAPPING}.mode", "none") == "none":
                changes = snapshot.delta.load_cdf(after + 1, snapshot.version, columns=list(columns))
                batches = pa.RecordBatchReader.from_stream(changes)
            else:
                batches = _mapped_changes(snapshot, columns, after)
            with pq.ParquetWriter(stream, batches.schema, use_dictionary=False, write_statistics=False) as writer:
                for batch in batches:
                    writer.write_batch(batch)
        except (FileNotFoundError, storage.FileMissing):
            raise FeedGap(_EXPIRED) from None
        except (OSError, DeltaError, pa.ArrowException) as error:
            # Any other failure may pass, and the changes can then still be read.
            if re.search("Object at location .* not found", str(error)):
                raise FeedGap(_EXPIRED) from None
            raise


def _mapped_changes(snapshot: Snapshot, columns: Sequence[str], after: int) -> pa.RecordBatchReader:
    """delta-rs reads no feed of a table with column mapping, so this reads the files that each commit names."""
    import pyarrow.parquet as pq

    kinds = {field["name"]: field["type"] for field in snapshot.fields}
    types = {field.name: field.type for field in pa.schema(snapshot.stored.schema.to_arrow())}
    types |= {CHANGE_TYPE: pa.string(), COMMIT_VERSION: pa.int64()}
    schema = pa.schema([(name, types[name]) for name in columns])
    physical = {field["name"]: _physical_name(field) for field in snapshot.fields}
    is_by_id = snapshot.properties[f"{_MAPPING}.mode"] == "id"

    def batches() -> Iterator[pa.RecordBatch]:
        for number in range(after + 1, snapshot.version + 1):
            changed = _changed_files(_commit(snapshot, number))
            masks = _deletion_vectors(snapshot, number, changed)
            for action, change in changed:
                fixed: dict[str, Any] = {CHANGE_TYPE: change, COMMIT_VERSION: number}
                for name in snapshot.stored.metadata.partition_columns:
                    if physical[name] not in (action.get("partitionValues") or {}):
                        raise FeedGap("it has column mapping, and its log lacks a file's partition")
                    fixed[name] = action["partitionValues"][physical[name]] or None
                with storage.reader(f"{snapshot.table.uri}/{unquote(action['path'])}") as stream:
                    file = pq.ParquetFile(stream, coerce_int96_timestamp_unit="us")
                    stored = _stored_names(snapshot.fields, file.schema_arrow, is_by_id=is_by_id)
                    stored |= {} if change else {CHANGE_TYPE: CHANGE_TYPE}
                    wanted = _changed_rows(masks.get(action["path"]), change, file.metadata.num_rows)
                    for batch in file.iter_batches(
                        columns=[stored[name] for name in columns if name in stored] or None
                    ):
                        if wanted is not None:
                            batch, wanted = batch.filter(wanted[: len(batch)]), wanted[len(batch) :]
                        arrays = [
                            _renamed(batch[stored[field.name]], kinds.get(field.name), field.type, is_by_id=is_by_id)
                            if field.name in stored
                            else _repeated(fixed.get(field.name), field.type, len(batch))
                            for field in schema
                        ]
                        yield pa.record_batch(arrays, schema=schema)

    return pa.RecordBatchReader.from_batches(schema, batches())


def _changed_files(commit: bytes) -> _ChangedFiles:
    found: _ChangedFiles = [(action, None) for action in actions_in(commit, "cdc")]
    found = found or [
        (action, change)
        for kind, change in (("remove", "delete"), ("add", "insert"))
        for action in actions_in(commit, kind)
        if action["dataChange"]
    ]
    if any("://" in action["path"] for action, _ in found):
        raise FeedGap("it has column mapping, and a change is in another table's file")
    return found


def _deletion_vectors(snapshot: Snapshot, number: int, changed: _ChangedFiles) -> dict[str, dict[str | None, pa.Array]]:
    """For each file that has a vector on either side of a commit, return which rows are kept on each of its sides."""
    paths = {action["path"] for action, _ in changed if action.get("deletionVector")}
    masks: dict[str, dict[str | None, pa.Array]] = {path: {} for path in paths}
    for side, version in (("delete", number - 1), ("insert", number)):
        actions = [action for action, change in changed if change == side and action["path"] in paths]
        waiting = {unquote(PurePosixPath(a["path"]).name): a["path"] for a in actions if a.get("deletionVector")}
        for action in actions:
            masks[action["path"]][side] = pa.array([], pa.bool_())
        for batch in Snapshot(snapshot.table, version).delta.deletion_vectors() if waiting else ():
            for uri, kept in zip(*pa.record_batch(batch).columns, strict=True):
                if path := waiting.pop(unquote(PurePosixPath(uri.as_py()).name), None):
                    masks[path][side] = kept.values
        if waiting:
            raise FeedGap("it has column mapping, and a deletion vector cannot be read")
    return masks


def _changed_rows(masks: Mapping[str | None, pa.Array] | None, change: str | None, total: int) -> pa.Array | None:
    """A row that a file keeps on both sides of a commit has not changed. Rows past the end of a mask are kept."""
    import pyarrow.compute as pc

    if masks is None:
        return None
    kept = {side: pa.concat_arrays([mask, pa.repeat(True, total - len(mask))]) for side, mask in masks.items()}
    own = kept.pop(change)
    return pc.and_not(own, *kept.values()) if kept else own


def _stored_names(fields: Sequence[Mapping[str, Any]], stored: Iterable[Any], *, is_by_id: bool) -> dict[str, str]:
    """Return the name that a file has for each of these fields. Under the mode `id`, it has them by their numbers."""
    names = {(f.metadata or {}).get(b"PARQUET:field_id", b"").decode() if is_by_id else f.name: f.name for f in stored}
    marks = {f["name"]: str(f["metadata"].get(f"{_MAPPING}.id")) if is_by_id else _physical_name(f) for f in fields}
    return {name: names[mark] for name, mark in marks.items() if mark in names}


def _renamed(values: Any, kind: Any, target: Any, *, is_by_id: bool) -> pa.Array:
    """Cast a file's values to the table's type, which is `kind` in Delta's words and `target` in Arrow's."""
    if '"struct"' not in json.dumps(kind):
        return values.cast(target)
    inner = partial(_renamed, is_by_id=is_by_id)
    if kind["type"] == "array":
        items = inner(values.values, kind["elementType"], target.value_type)
        return pa.ListArray.from_arrays(values.offsets, items, mask=values.is_null()).cast(target)
    if kind["type"] == "map":
        raise FeedGap("it has column mapping, and a declared column holds a struct in a map")
    stored = _stored_names(kind["fields"], values.type, is_by_id=is_by_id)
    members = [
        inner(values.field(stored[field.name]), member["type"], field.type)
        if field.name in stored
        else pa.nulls(len(values), field.type)
        for member, field in zip(kind["fields"], target, strict=True)
    ]
    return pa.StructArray.from_arrays(members, fields=list(target), mask=values.is_null())


def _repeated(value: object, kind: pa.DataType, times: int) -> pa.Array:
    """A partition's value is text, and a time in it may lack its zone."""
    values = pa.repeat(value, times)
    if pa.types.is_timestamp(kind) and isinstance(value, str) and not value.endswith("Z"):
        values = values.cast(pa.timestamp("us"))
    return values.cast(kind)
