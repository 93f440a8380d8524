"""The keys that choose the files of a delivery."""

from easyfabric.metadata import kinds
from easyfabric.metadata.keys.key import HISTORY, LANDING, NOTHING, SHARED, Key
from easyfabric.metadata.kinds import choice
from easyfabric.metadata.traits.connections import FILE_CONNECTIONS
from easyfabric.metadata.traits.file_modes import FILE_MODES

# fmt: off
KEYS = (
    Key("BronzeFolder", SHARED, kinds.FOLDER, "The folder below `Bronze/Files` that holds the files.", shapes=LANDING,
        field="bronze_folder"),
    Key("SourceFilter", SHARED, kinds.TEXT,
        "For files, a regular expression that picks them by name. For a database, a WHERE clause.", shapes=LANDING,
        field="source_filter"),
    Key("SourceOrder", SHARED, kinds.REGEX,
        "Orders the files by the parts of their names that its groups match, with 9 before 10.", shapes=LANDING,
        field="source_order", only_for=FILE_CONNECTIONS),
    Key("FileMode", SHARED, choice(*FILE_MODES),
        "`together` reads all files as one delivery, and `latest` only the last file. `each` makes a delivery of each "
        "new file, and `eachdate` of each new date's files.", shapes=LANDING, field="file_mode", ours=True,
        only_for=FILE_CONNECTIONS),
    Key("SnapshotDate", SHARED, kinds.REGEX, "Finds the date in a file's name. That date becomes the load's stamp.",
        shapes=LANDING | HISTORY, field="snapshot_date", ours=True, only_for=FILE_CONNECTIONS),
    Key("MaxSourceAgeHours", SHARED, kinds.HOURS, "A delivery is refused if its newest file is older than this.",
        shapes=NOTHING, field="max_source_age_hours", ours=True, only_for=FILE_CONNECTIONS),
)
# fmt: on
