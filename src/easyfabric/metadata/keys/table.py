"""The keys that name an object, and say whether and when it is loaded."""

from easyfabric.metadata import kinds
from easyfabric.metadata.keys.key import LANDING, NOTHING, OBJECT, SHARED, THROUGH_OTHER_KEYS, Key, Nested
from easyfabric.metadata.kinds import choice
from easyfabric.metadata.traits.engines import ENGINES

# fmt: off
KEYS = (
    Key("Table", ("file",), Nested("object"), "The object that this file describes.", required=True),
    Key("Connection", OBJECT, kinds.NAME, "The `ConnectionName` of its source.", shapes=LANDING,
        field="connection.name", computed=True, required=True),
    Key("SourceTable", OBJECT, kinds.NAME,
        "What to read: a file, a glob, a folder, a name without extension, a database table or an API path.",
        shapes=LANDING, field="source_table", computed=True, required=True),
    Key("Columns", OBJECT, Nested("column", many=True), "The columns to load.", shapes=THROUGH_OTHER_KEYS,
        required=True, aliases=("Fields",)),
    Key("DataPlatformObjectname", OBJECT, kinds.TEXT,
        "The table's name after the prefix. By default it is `SourceTable` without its extension.", shapes=NOTHING),
    Key("IgnoreSourceKey", OBJECT, kinds.FLAG,
        "Stops `scaffold --update` from comparing the object's key with the source's.", shapes=NOTHING, ours=True,
        unset=False),
    Key("Description", ("connection", "object", "column"), kinds.PROSE,
        "The text that dbt docs show for an object or a column. It is not inherited.", shapes=NOTHING,
        field="description", column_field="description"),
    Key("IsActive", SHARED, kinds.FLAG, "If false, the object is not loaded.", shapes=NOTHING, field="is_active"),
    Key("Layers", SHARED, kinds.LAYER_LIST, "The layers to load. Give only `Silver` if another tool writes Bronze.",
        shapes=NOTHING, field="layers"),
    Key("Engine", ("config", *SHARED), choice(*ENGINES), "The engine that runs the history and Silver steps.",
        shapes=NOTHING, field="engine", ours=True),
    *(
        key
        for layer in ("Bronze", "Silver")
        for key in (
            Key(f"{layer}LoadOrder", SHARED, kinds.INTEGER,
                "Objects with a lower number finish this layer before those with a higher one start it.",
                shapes=NOTHING, field=f"{layer.lower()}.load_order"),
            Key(f"{layer}MaxExpectedDuration", SHARED, kinds.DURATION,
                "A load of this layer that takes longer logs a warning.", shapes=NOTHING,
                field=f"{layer.lower()}.max_expected_duration"),
        )
    ),
)
# fmt: on
