"""The keys that say how a delivery enters Bronze and Silver, and which deliveries are refused."""

from easyfabric.metadata import kinds
from easyfabric.metadata.keys.key import (
    HISTORY,
    LANDING,
    NOTHING,
    SHARED,
    SILVER,
    THROUGH_OTHER_KEYS,
    Key,
    Levels,
    Nested,
)
from easyfabric.metadata.kinds import choice
from easyfabric.metadata.traits.connections import FILE_CONNECTIONS

_HISTORY_SETTINGS: Levels = ("history",)

# fmt: off
KEYS = (
    Key("KeepHistory", SHARED, kinds.FLAG,
        "Keeps every version of each row in the `his` tables. It needs a primary key.", shapes=HISTORY | SILVER,
        field="keep_history"),
    Key("SkipIfSourceUnchanged", SHARED, kinds.FLAG,
        "Skips the load if neither the files nor the settings have changed.", shapes=NOTHING,
        field="skip_if_source_unchanged", only_for=FILE_CONNECTIONS),
    Key("AllowEmptySource", SHARED, kinds.FLAG, "Accepts a delivery without rows, even though it deletes every key.",
        shapes=NOTHING, field="allow_empty_source", ours=True),
    Key("MaxDeletePercent", ("config", *SHARED), kinds.PERCENT,
        "A delivery that deletes a greater share of the live keys is refused. If unset, it is refused when it deletes "
        "over 20% and at least 100 keys.", shapes=NOTHING, field="max_delete_percent", ours=True),
    Key("BronzeKeyViolationAction", SHARED, choice("raise", "keepone"),
        "`raise` refuses a delivery that has a key twice. `keepone` keeps the key's last row in the last file.",
        shapes=LANDING, field="on_duplicate_key"),
    Key("BronzeLoadViolationAction", SHARED, choice("stop", "continue"),
        "`stop` fails on an unreadable file. `continue` skips it, and that load deletes nothing.", shapes=LANDING,
        field="on_unreadable_file", only_for=FILE_CONNECTIONS),
    Key("BronzeLoadSkip", SHARED, kinds.FLAG, "Leaves Bronze as it is, and still builds Silver.", shapes=NOTHING,
        field="skip_bronze_load"),
    Key("HistorySettings", SHARED, Nested("history"),
        "Filters and rules for deletes. An object inherits each of its keys separately.", shapes=THROUGH_OTHER_KEYS),
    Key("SourceFilterQuery", _HISTORY_SETTINGS, kinds.SQL, "Only rows that pass this filter enter the landing table.",
        shapes=LANDING, field="source_filter_query"),
    Key("BronzeDeleteFilterQuery", _HISTORY_SETTINGS, kinds.SQL,
        "A row that the delivery lacks is deleted only if it passes this filter.", shapes=HISTORY,
        field="delete_filter_query", aliases=("DeleteFilterQuery",)),
    Key("BronzeSkipDelete", _HISTORY_SETTINGS, kinds.FLAG, "Never deletes a key that the delivery lacks.",
        shapes=HISTORY, field="skip_delete"),
    Key("SilverFilterQuery", _HISTORY_SETTINGS, kinds.SQL, "Only rows that pass this filter enter Silver.",
        shapes=SILVER, field="silver_filter_query"),
)
# fmt: on
