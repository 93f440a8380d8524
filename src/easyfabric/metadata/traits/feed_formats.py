"""The values of FeedFormat. Each has a module of its name in `sources/feeds`."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class FeedFormatTraits:
    # The values of FileType that the tool writes. Where FileType is not set, each file's extension chooses among them.
    file_types: tuple[str, ...]
    # The format knows the order of its files, so SourceOrder is refused and their modified times raise no doubt.
    orders_files: bool
    # Events have a position in the source's log, which Bronze stores.
    has_positions: bool
    # Positions order a key's events, as SequenceBy does, and must sort as text. Otherwise files and rows give the
    # order, which truncates and unchanged values need.
    is_ordered_by_position: bool
    # An event may leave out a value that did not change.
    has_unchanged_values: bool
    # Events may be sent again, and are told from new ones by positions as Debezium's format writes them.
    has_replays: bool
    # The folded names of the columns in which a retried event differs. See `load/history/retried_events.py`.
    retry_columns: tuple[str, ...]
    # The format can tell which files are still being written.
    has_unfinished_files: bool
    # The glob that a SourceTable stands for if it only names a table, or nothing.
    table_files: str
    # Regular expressions, or nothing: the folders that the tool makes below a table's own, whose files count as that
    # table's, and the paths of the tool's files that hold no events.
    subfolders: str
    other_files: str
    # The column by which an object without FeedFormat orders the events, and a pattern that finds it in a position.
    sequence_column: tuple[str, str] | None
    # The keys that need this format.
    own_keys: tuple[str, ...]
    # The keys that contradict this format, besides those that contradict every format.
    refused_keys: tuple[str, ...]


FEED_FORMATS = {
    "debezium": FeedFormatTraits(
        file_types=("json",),
        orders_files=False,
        has_positions=True,
        is_ordered_by_position=False,
        has_unchanged_values=True,
        has_replays=True,
        retry_columns=(),
        has_unfinished_files=False,
        table_files="",
        subfolders="",
        other_files="",
        sequence_column=("source.lsn", r"^\d*\|0*(\d+)\|"),
        own_keys=("FeedTable", "WholeSnapshots", "DecimalScale"),
        refused_keys=("JsonPath",),
    ),
    "delta": FeedFormatTraits(
        file_types=("delta",),
        orders_files=False,
        has_positions=True,
        is_ordered_by_position=False,
        has_unchanged_values=False,
        has_replays=False,
        retry_columns=(),
        has_unfinished_files=False,
        table_files="",
        subfolders="",
        other_files="",
        sequence_column=None,
        own_keys=(),
        refused_keys=(),
    ),
    "dms": FeedFormatTraits(
        file_types=("csv", "parquet"),
        orders_files=True,
        has_positions=False,
        is_ordered_by_position=False,
        has_unchanged_values=False,
        has_replays=False,
        retry_columns=(),
        has_unfinished_files=False,
        table_files="",
        subfolders=r"([-_\d]+/)+",
        other_files="",
        sequence_column=None,
        own_keys=("WholeSnapshots", "FilesAreKept"),
        refused_keys=("FixedWidths",),
    ),
    "mirroring": FeedFormatTraits(
        file_types=("csv", "parquet"),
        orders_files=True,
        has_positions=False,
        is_ordered_by_position=False,
        has_unchanged_values=False,
        has_replays=False,
        retry_columns=(),
        has_unfinished_files=False,
        table_files="",
        subfolders=r"_(ProcessedFiles|FilesReadyToDelete)/(.*/)?",
        other_files=r"(^|/)_[^/]+$|(^|/)_scratchPad/",
        sequence_column=None,
        own_keys=("WholeSnapshots",),
        refused_keys=("FixedWidths",),
    ),
    "synapselink": FeedFormatTraits(
        file_types=("csv",),
        orders_files=True,
        has_positions=True,
        is_ordered_by_position=True,
        has_unchanged_values=False,
        has_replays=False,
        retry_columns=("sinkcreatedon", "sinkmodifiedon"),
        has_unfinished_files=True,
        table_files="**/{table}/*.csv",
        subfolders="",
        other_files=r"(^|/)(model\.json$|Snapshot/|OptionsetMetadata/|Microsoft\.Athena\.)",
        sequence_column=("versionnumber", r"^0*(\d+)"),
        own_keys=(),
        refused_keys=("FixedWidths",),
    ),
}
