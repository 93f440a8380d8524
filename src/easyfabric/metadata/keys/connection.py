"""The keys that say how to reach a source."""

from easyfabric.metadata import kinds
from easyfabric.metadata.keys.key import CONNECTION, LANDING, NOTHING, SHARED, THROUGH_OTHER_KEYS, Key
from easyfabric.metadata.kinds import choice
from easyfabric.metadata.traits.connections import CONNECTION_TYPES

_WITH_CONNECTION_STRING = tuple(name for name, traits in CONNECTION_TYPES.items() if traits.needs_connection_string)

# fmt: off
KEYS = (
    Key("ConnectionName", CONNECTION, kinds.NAME, "The name that objects refer to.", shapes=THROUGH_OTHER_KEYS,
        required=True),
    Key("ConnectionPrefix", CONNECTION, kinds.TEXT, "The start of the table names of its objects.", shapes=NOTHING,
        field="connection.prefix", computed=True),
    Key("ConnectionString", CONNECTION, kinds.LATE_TEXT, "How to reach a database or a storage account.",
        shapes=NOTHING, field="connection.connection_string", ours=True, only_for=_WITH_CONNECTION_STRING),
    Key("KeyvaultSecretConnectionstring", CONNECTION, kinds.SECRET_NAME,
        "The name of the secret that holds the connection string.", shapes=NOTHING,
        field="connection.connection_string_secret", only_for=_WITH_CONNECTION_STRING),
    Key("IgnoreTables", CONNECTION, kinds.NAMES, "Tables for which `scaffold` writes no object, by name or pattern.",
        shapes=NOTHING, ours=True, unset=()),
    Key("ConnectionType", SHARED, choice(*CONNECTION_TYPES, also={"fabricfile": "fabricfiles"}),
        "The kind of source. `fabricfiles` is a folder in the lakehouse's `Bronze/Files`.", shapes=LANDING,
        field="connection.type"),
    Key("Container", SHARED, kinds.LATE_TEXT, "The blob container.", shapes=LANDING, field="connection.container",
        only_for=("azblob",)),
    Key("Folder", SHARED, kinds.REMOTE_FOLDER, "The folder in the container, or on the server.", shapes=LANDING,
        field="connection.folder", only_for=("azblob", "sftp")),
    Key("SourceSchema", SHARED, kinds.TEXT, "The schema that holds the source table.", shapes=LANDING,
        field="source_schema", only_for=("database",)),
    Key("AllowRowSecurity", SHARED, kinds.FLAG,
        "Accepts a PostgreSQL table whose row-level security may hide rows, and loads the visible ones.",
        shapes=NOTHING, field="allow_row_security", ours=True, only_for=("database",)),
)
# fmt: on
