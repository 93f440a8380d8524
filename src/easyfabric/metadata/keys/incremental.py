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
        "A delivery is the whole table, a feed of events, or the rows from a cursor on.", shapes=LANDING | HISTORY,
        field="load_mode", ours=True),
    Key("FeedFormat", SHARED, choice(*FEED_FORMATS), "The tool that wrote a feed. It implies `LoadMode: changes`.",
        shapes=LANDING | HISTORY, field="feed_format", ours=True, only_for=FILE_CONNECTIONS),
    Key("FeedTable", OBJECT, kinds.TEXT, "The source table whose events load, where a feed's files have several.",
        shapes=LANDING, field="feed_table", ours=True),
    Key("WholeSnapshots", OBJECT, kinds.FLAG, "Whether a new snapshot in a feed deletes the keys that it lacks.",
        shapes=NOTHING, field="whole_snapshots", ours=True),
    Key("FilesAreKept", OBJECT, kinds.FLAG, "Whether only DMS removes its files, so that their loss is a truncate.",
        shapes=NOTHING, field="files_are_kept", ours=True),
    Key("DecimalScale", COLUMN, kinds.SCALE, "The scale of a decimal that a feed writes as bytes without a schema.",
        shapes=LANDING, column_field="decimal_scale", ours=True),
    Key("SequenceBy", SHARED, kinds.NAMES, "The columns that order a key's events, and pick the row for `keepone`.",
        shapes=LANDING | HISTORY, field="sequence_by", ours=True),
    Key("DeleteWhen", SHARED, kinds.SQL, "An event for which this is true deletes its key.", shapes=HISTORY,
        field="delete_when", ours=True),
    Key("KeepEveryChange", SHARED, kinds.FLAG, "If false, only a key's last event in a delivery becomes a version.",
        shapes=HISTORY, field="keep_every_change", ours=True),
    Key("CursorColumn", SHARED, kinds.TEXT, "The column that rises whenever a row changes.", shapes=LANDING,
        field="cursor_column", ours=True),
    Key("CursorLag", SHARED, kinds.AMOUNT, "How far before the cursor to read: seconds, or the column's own unit.",
        shapes=NOTHING, field="cursor_lag", ours=True),
    Key("DetectDeletes", SHARED, kinds.FLAG, "A cursor load also reads every key, to find deletes and late commits.",
        shapes=HISTORY, field="detect_deletes", ours=True),
    Key("IsCompared", COLUMN, kinds.FLAG, "If false, a change in this column alone is no new version.", shapes=HISTORY,
        column_field="is_compared", ours=True),
)
# fmt: on
