"""Let an object's FeedFormat choose its files and read them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Literal, cast

from easyfabric.errors import NoFilesFound
from easyfabric.fingerprint import fingerprint
from easyfabric.lake.parquet.stage import Staged
from easyfabric.lake.snapshot import Snapshot
from easyfabric.load.bronze.file_records import loaded_file
from easyfabric.load.bronze.rollback_records import rollback_of
from easyfabric.load.bronze.state import LastDelivery
from easyfabric.load.step import Step
from easyfabric.metadata.model import FileFormat
from easyfabric.sources import FileRequest, RowRequest, SourceFile
from easyfabric.sources.connections import connector_of
from easyfabric.sources.feeds.feed_file import FeedFile, whole_table_of
from easyfabric.sources.feeds.protocol import FeedFolder, FeedWithUnfinishedFiles, feed_of
from easyfabric.sources.feeds.without_format import refuse_what_needs_a_format


def chosen_files(step: Step, history: Snapshot | None, files: list[SourceFile]) -> list[SourceFile]:
    if not step.table.load_traits.is_feed:
        return files

    def recorded(name: int) -> int:
        record = history and loaded_file(history, name, history)
        return record.content if record else 0

    def state(file: SourceFile) -> Literal["new", "loaded", "replaced"]:
        if not (content := recorded(fingerprint(file.name))):
            return "new"
        return "loaded" if content == fingerprint(file.digest()) else "replaced"

    folder = FeedFolder(
        table=step.table,
        files=files,
        find=partial(_find, step),
        was_loaded=lambda name: history is not None and loaded_file(history, fingerprint(name), history) is not None,
        state=state,
        mark=lambda name: recorded(_mark_record(name)),
        has_loaded_any=_has_a_delivery(history),
        warn=step.warn,
        report_loss=partial(step.report_loss, "Bronze"),
    )
    if step.table.feed_format:
        return feed_of(step.table).choose(folder)
    refuse_what_needs_a_format(folder)
    return files


def read_feed(step: Step, request: RowRequest[Staged]) -> Iterator[tuple[SourceFile | None, Staged]]:
    for file in request.files:
        for part in whole_table_of(file) or [file]:
            yield part, feed_of(step.table).read(request, part, partial(_find, step))


def feed_records(files: Sequence[SourceFile]) -> dict[int, int]:
    """Return the marks that are stored with the delivery, and the digests of the files that it stands for."""
    records = {fingerprint(part.name): fingerprint(part.digest()) for file in files for part in whole_table_of(file)}
    marks = (mark for file in files if isinstance(file, FeedFile) for mark in file.marks.items())
    return records | {_mark_record(name): value for name, value in marks}


def unfinished_files(step: Step) -> Callable[[str], bool]:
    if not (step.table.feed_traits and step.table.feed_traits.has_unfinished_files):
        return lambda _: False
    return cast(FeedWithUnfinishedFiles, feed_of(step.table)).unfinished(partial(_find, step))


def _mark_record(name: str) -> int:
    return fingerprint("mark", name)


def _has_a_delivery(history: Snapshot | None) -> bool:
    return any(rollback_of(history, number) is None for number in range(1, LastDelivery.of(history).number + 1))


def _find(step: Step, pattern: str) -> Sequence[SourceFile]:
    # A trial read removes the files that it has downloaded.
    if pattern not in step.found_files or not all(file.path.exists() for file in step.found_files[pattern]):
        table = replace(
            step.table,
            source_table=pattern,
            format=FileFormat(type="json"),
            source_filter=None,
            source_order=None,
            file_mode="together",
            feed_format=None,
        )
        upstream = step.lakehouse.upstream
        request = FileRequest(
            table=table,
            config=step.lakehouse.config,
            bronze_files=step.lakehouse.files("Bronze"),
            scratch=step.folder / "found",
            keep_copies=False,
            only_in=None if "*" in pattern else pattern.rpartition("/")[0],
            warn=step.warn,
            upstream_files=upstream.files("Bronze") if upstream else None,
        )
        try:
            step.found_files[pattern] = connector_of(table).files(request)
        except NoFilesFound:
            step.found_files[pattern] = []
    return step.found_files[pattern]
