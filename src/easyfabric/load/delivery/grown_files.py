"""A feed's file that has grown since it was loaded gives only its new events."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace

from easyfabric.engines.engine import as_text, count
from easyfabric.errors import DeliveryRefused
from easyfabric.fingerprint import fingerprint
from easyfabric.lake.parquet.stage import stage
from easyfabric.lake.snapshot import Snapshot
from easyfabric.load.bronze.file_records import loaded_file, size_record
from easyfabric.load.delivery.reading import StagedDelivery, read_delivery
from easyfabric.load.step import Step
from easyfabric.metadata.model import STAMP
from easyfabric.sources import SourceFile
from easyfabric.sources.feeds.feed_file import is_new
from easyfabric.sources.file_names import with_fewer_folders
from easyfabric.sources.formats.line_ends import line_ends
from easyfabric.sql.dialect import DUCKDB
from easyfabric.sql.events import EventPlan
from easyfabric.sql.history import DeliverySettings
from easyfabric.sql.landing import ROW_ORDER, LandingPlan
from easyfabric.sqltext import quote

_BYTES_AT_ONCE = 2**20


def loaded_size(history: Snapshot | None, file: SourceFile) -> int:
    """Return how many of the file's first bytes were loaded as the whole file, also before a move, or else 0."""
    if is_new(file):
        return 0
    for name in map(fingerprint, (file.name, *with_fewer_folders(file.name))):
        if history is not None and (loaded := loaded_file(history, name, history)):
            recorded = loaded_file(history, size_record(name), history)
            if size := size_of_beginning(file, loaded.content, recorded.content if recorded else None):
                return size
    return 0


def size_of_beginning(file: SourceFile, content: int, known_size: int | None) -> int:
    """Return the size of the file's beginning that has this digest, or 0 if it has none or nothing follows it."""
    size, digest = 0, hashlib.sha256()
    for part in _first_bytes(file, known_size) if known_size else _lines_and_their_ends(file):
        digest.update(part)
        size += len(part)
        if size < file.size and fingerprint(digest.hexdigest()) == content:
            return size
    return 0


def _first_bytes(file: SourceFile, size: int) -> Iterator[bytes]:
    with file.path.open("rb") as stream:
        while part := stream.read(min(size - stream.tell(), _BYTES_AT_ONCE)):
            yield part


def _lines_and_their_ends(file: SourceFile) -> Iterator[bytes]:
    """Before format 3 no size was recorded, so the file may have ended on either side of any line end."""
    with file.path.open("rb") as stream:
        for line in stream:
            text = line.rstrip(b"\r\n")
            yield from (text, line[len(text) :])


def read_new_events(
    step: Step, file: SourceFile, size: int, history: Snapshot | None
) -> tuple[StagedDelivery, str | None]:
    """Return the events after the first `size` bytes, and a relation of the one that corrects a cut event, if any."""
    engine, plan, order = step.duckdb, LandingPlan(step.table), quote(ROW_ORDER)
    plan.numbers_rows, columns = True, DUCKDB.listed(plan.types)
    whole = read_delivery(step, plan, [file], history)
    with step.silent().working() as trial:
        beginning = _beginning(trial, file, size)
        before = read_delivery(trial, plan, [beginning], history)
        # An event with a line end was whole, even if keepone, a filter or an expression now gives another row for it.
        may_be_cut = "false" if all(line_ends(beginning, step.table.format)) else f"{order} = {before.source_in}"
        then, now = (f"select {columns} from {read.in_order} where {may_be_cut}" for read in (before, whole))
        cut, was_cut = engine.spool(f"{then} except {now}")
        correction, is_corrected = engine.spool(f"{now} except {then}")
    events = EventPlan(DUCKDB, DeliverySettings.of(step.table), place=step.table.place)
    if count(engine, f"({events.versions.without_keys_of(cut, correction)})"):
        raise DeliveryRefused(
            f"{file.name} ended in the middle of an event when it was loaded, and history got a row that the whole "
            f"event does not replace. Take that load back with `easyfabric rollback {step.table.name}`, and build "
            "again."
        )
    is_superseded = False
    if was_cut:
        versions = events.versions.with_keys_of(as_text(engine, history, [*plan.types, STAMP]), cut)
        last = f"({events.versions.newest(f'({versions})')})"
        is_superseded = count(engine, f"({events.without_versions(f'({events.events(cut, None)})', last)})") > 0
    # Once a later file has changed the key, the corrected event would move it back in time.
    corrects = bool(is_corrected) and not is_superseded
    new = f"(select * from {whole.in_order} where {order} > {before.source_in - corrects})"
    staged = stage(step.con, f"select {columns} from {new}", step.folder, plan.types)
    places = whole.erased_places and f"from ({whole.erased_places}) where {order} > {before.source_in}"
    return replace(
        whole, staged=staged, in_order=new, erased_places=places
    ), correction if was_cut and corrects else None


def _beginning(step: Step, file: SourceFile, size: int) -> SourceFile:
    step.folder.mkdir(parents=True, exist_ok=True)
    path = step.folder / file.path.name
    with path.open("wb") as copy:
        copy.writelines(_first_bytes(file, size))
    return SourceFile.at(path, file.name)
