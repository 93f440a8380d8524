"""Get the files that an object's connection delivers, and refuse them if they are stale."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from easyfabric.errors import DeliveryRefused, EasyFabricError, NoFilesFound
from easyfabric.load.bronze.state import LastDelivery
from easyfabric.load.bronze.tables import BronzeTables
from easyfabric.load.delivery.cursors import newest_cursor_time
from easyfabric.load.delivery.feed_files import chosen_files, unfinished_files
from easyfabric.load.delivery.known_digests import KnownDigests
from easyfabric.load.delivery.moved_files import without_copied_parts
from easyfabric.load.step import Step
from easyfabric.metadata.confidential import names_hidden_value, without_hidden_paths
from easyfabric.sources import FileRequest, SourceFile
from easyfabric.sources.connections import connector_of
from easyfabric.sources.selection import SourceIsDeltaTable


def delivered_files(step: Step, *, keep_copies: bool = True) -> list[SourceFile]:
    """Return the files to load, on this machine and in load order. A database delivers none.

    With `keep_copies`, files that are fetched from elsewhere are also stored in Bronze/Files.
    """
    try:
        with _hiding_paths(step):
            files = connector_of(step.table).files(_request(step, keep_copies=keep_copies))
    except SourceIsDeltaTable as error:
        _read_as_delta(step, error)
        return []
    if step.disclosure.is_confidential:
        step.hidden_files |= {file.name for file in files if names_hidden_value(step.table, file.name)}
    if files:
        _refuse_stale_delivery(step, files)
    return files


def delivered_files_or_none(
    step: Step, tables: BronzeTables, *, keep_copies: bool = True, digests: KnownDigests | None = None
) -> list[SourceFile]:
    """Return the delivered files. An empty folder is fine after the first load, as a source may remove loaded files."""
    try:
        files = delivered_files(step, keep_copies=keep_copies)
    except NoFilesFound:
        if not tables.delivery.number and tables.history is None:
            raise
        _require_recent_delivery(step, tables)
        files = []
    if digests is not None:
        digests.recall(files)
    return chosen_files(step, tables.history, without_copied_parts(step, tables, files))


def delivered_at(step: Step) -> datetime | None:
    """Return when the newest of the files to load was delivered, whether or not it has been loaded.

    For a cursor load, that is the newest time in its CursorColumn.
    """
    if moment := newest_cursor_time(step):
        return moment
    try:
        with _hiding_paths(step):
            return connector_of(step.table).delivered_at(_request(step, keep_copies=False))
    except SourceIsDeltaTable as error:
        _read_as_delta(step, error)
        return delivered_at(step)


@contextmanager
def _hiding_paths(step: Step) -> Iterator[None]:
    """Until the files are listed, the step does not know which names to hide."""
    try:
        yield
    except EasyFabricError as error:
        # This one hides the names that it lists.
        if not isinstance(error, NoFilesFound):
            error.args = (without_hidden_paths(step.table, step.disclosure.message(error)),)
            error.foreign_text = ""
        raise


def _read_as_delta(step: Step, refusal: SourceIsDeltaTable) -> None:
    """Have the rest of the step read the folder as a Delta table, unless the object has settings for loose files."""
    table = step.table
    is_about_files = table.source_filter or table.source_order or table.snapshot_date or table.max_source_age_hours
    chooses_files = table.file_mode_traits.loads_once or table.file_mode_traits.reads_last_only
    if (
        is_about_files
        or chooses_files
        or not (table.connection.traits.reads_in_place and table.load_traits.is_whole_table)
    ):
        raise refusal
    step.table = replace(table, format=replace(table.format, type="delta"))


def _request(step: Step, *, keep_copies: bool) -> FileRequest:
    upstream = step.lakehouse.upstream
    return FileRequest(
        table=step.table,
        config=step.lakehouse.config,
        bronze_files=step.lakehouse.files("Bronze"),
        scratch=step.folder / "files",
        keep_copies=keep_copies,
        is_unfinished=unfinished_files(step),
        warn=lambda message: step.warn(without_hidden_paths(step.table, message)),
        upstream_files=upstream.files("Bronze") if upstream else None,
    )


def _refuse_stale_delivery(step: Step, files: list[SourceFile]) -> None:
    limit = step.table.max_source_age_hours
    newest = max(files, key=lambda file: file.modified)
    hours = (datetime.now(UTC) - newest.modified) / timedelta(hours=1)
    if limit is not None and hours > limit:
        raise DeliveryRefused(
            f"The delivery is stale: its newest file, {newest.name}, is {hours:.1f} hours old, and MaxSourceAgeHours "
            f"in {step.table.place.file} is {limit:g}. Have the source deliver again, or raise the limit."
        )


def _require_recent_delivery(step: Step, tables: BronzeTables) -> None:
    """Apply MaxSourceAgeHours to an empty folder, which has no file to date."""
    limit, landed = step.table.max_source_age_hours, max(tables.delivery.landed, LastDelivery.of(tables.history).landed)
    hours = (datetime.now(UTC) - datetime.fromtimestamp(landed / 1e6, UTC)) / timedelta(hours=1)
    if limit is not None and landed and hours > limit:
        raise DeliveryRefused(
            f"The delivery is stale: no file has come for {hours:.1f} hours, and MaxSourceAgeHours in "
            f"{step.table.place.file} is {limit:g}. Have the source deliver again, or raise the limit."
        )
