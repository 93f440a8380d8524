"""The keys of loads that bring only what changed: change feeds and cursors."""

from easyfabric.metadata import kinds
from easyfabric.metadata.keys.key import COLUMN, HISTORY, LANDING, NOTHING, OBJECT, SHARED, Key
from easyfabric.metadata.kinds import choice
from easyfabric.metadata.traits.connections import FILE_CONNECTIONS
from easyfabric.metadata.traits.feed_formats import FEED_FORMATS
from easyfabric.metadata.traits.load_modes import LOAD_MODES

# fmt: off
KEYS = (
    Key("LoadMode", SHARED, choice(*LOAD_MODES),
        "What a delivery holds: the whole table (`snapshot`), change events (`changes`), or the rows changed since the"
        " last load (`cursor`).", shapes=LANDING | HISTORY, field="load_mode", ours=True),
    Key("FeedFormat", SHARED, choice(*FEED_FORMATS),
        "The tool that writes the change feed. It implies `LoadMode: changes`.", shapes=LANDING | HISTORY,
        field="feed_format", ours=True, only_for=FILE_CONNECTIONS),
    Key("FeedTable", OBJECT, kinds.TEXT, "The source table to load, if the feed's files hold the events of several.",
        shapes=LANDING, field="feed_table", ours=True),
    Key("WholeSnapshots", OBJECT, kinds.FLAG,
        "Set it to true if every snapshot in the feed is the whole table. A new snapshot then deletes the keys that it"
        " lacks.", shapes=NOTHING, field="whole_snapshots", ours=True),
    Key("FilesAreKept", OBJECT, kinds.FLAG,
        "Set it to true if only DMS removes the feed's files. When all are gone, the table then counts as truncated.",
        shapes=NOTHING, field="files_are_kept", ours=True),
    Key("DecimalScale", COLUMN, kinds.SCALE,
        "The number of decimals, for a decimal that a feed writes as bytes without a schema.", shapes=LANDING,
        column_field="decimal_scale", ours=True),
    Key("SequenceBy", SHARED, kinds.NAMES,
        "The columns that put a key's events in order. Under `keepone`, they pick the row to keep.",
        shapes=LANDING | HISTORY, field="sequence_by", ours=True),
    Key("DeleteWhen", SHARED, kinds.SQL, "An event for which this is true deletes its key.", shapes=HISTORY,
        field="delete_when", ours=True),
    Key("KeepEveryChange", SHARED, kinds.FLAG,
        "If false, only the last event of a key in each delivery becomes a version.", shapes=HISTORY,
        field="keep_every_change", ours=True),
    Key("CursorColumn", SHARED, kinds.TEXT,
        "The column whose value rises whenever a row changes, such as `modified_at`.", shapes=LANDING,
        field="cursor_column", ours=True),
    Key("CursorLag", SHARED, kinds.AMOUNT,
        "How far before the last cursor value to start reading. It is in seconds for a time, days for a date, and else"
        " the column's own unit.", shapes=NOTHING, field="cursor_lag", ours=True),
    Key("DetectDeletes", SHARED, kinds.FLAG,
        "A cursor load also reads all keys, to find deleted rows and rows that were committed late.", shapes=HISTORY,
        field="detect_deletes", ours=True),
    Key("IsCompared", COLUMN, kinds.FLAG, "If false, a change in this column alone makes no new version.",
        shapes=HISTORY, column_field="is_compared", ours=True),
)
# fmt: on
