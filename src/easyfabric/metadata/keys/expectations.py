"""The keys of rules on rows."""

from easyfabric.metadata import kinds
from easyfabric.metadata.keys.key import SHARED, SILVER, THROUGH_OTHER_KEYS, Key, Levels, Nested
from easyfabric.metadata.kinds import choice

_EXPECTATION: Levels = ("expectation",)

# fmt: off
KEYS = (
    Key("Expectations", SHARED, Nested("expectation", many=True), "Rules that each row must meet to enter Silver.",
        shapes=SILVER, field="expectations", computed=True, ours=True),
    Key("Name", _EXPECTATION, kinds.NAME, "The rule's name in messages and in the rejects.",
        shapes=THROUGH_OTHER_KEYS, required=True, ours=True),
    Key("Condition", _EXPECTATION, kinds.SQL,
        "What is true for a good Silver row. A row breaks the rule if this is false or fails.",
        shapes=THROUGH_OTHER_KEYS, required=True, ours=True),
    Key("Action", _EXPECTATION, choice("warn", "quarantine", "fail"),
        "`warn` loads a row that breaks the rule, `quarantine` keeps it out of Silver, and `fail` fails Silver.",
        shapes=THROUGH_OTHER_KEYS, unset="warn", ours=True),
)
# fmt: on
