"""Every key of the metadata, one module for each topic.

Validation, inheritance, the JSON Schemas, the reference page and `shaping_settings` all follow these tables.
To add a setting:

1. Add a field with its default to `TableObject`, `FileFormat`, `Connection` or `Column` in `metadata/model.py`.
2. Add a `Key` to the topic's module that names this `field` (or `column_field`) and says what it `shapes`.
3. Run `scripts/generate.py`, which writes its description into `docs/reference/metadata.md`.
"""

from easyfabric.metadata.keys import (
    api,
    column,
    connection,
    conversion,
    dbt,
    deployment,
    expectations,
    files,
    formats,
    incremental,
    loading,
    model,
    notebooks,
    project,
    sftp,
    table,
)
from easyfabric.metadata.keys.key import Key, Level, Nested
from easyfabric.metadata.model import FileFormat

__all__ = [
    "BY_LEVEL",
    "DEFAULTS",
    "KEYS",
    "TOPICS",
    "WITHOUT_EFFECT",
    "Key",
    "Level",
    "Nested",
    "takes_key",
]

TOPICS = (
    project,
    deployment,
    connection,
    sftp,
    api,
    table,
    files,
    loading,
    incremental,
    notebooks,
    formats,
    conversion,
    column,
    expectations,
    dbt,
    model,
)
KEYS: tuple[Key, ...] = tuple(key for topic in TOPICS for key in topic.KEYS)

# EasyFabric documents these keys. They steer its own generator, so here they only give a warning.
WITHOUT_EFFECT = ("BronzeTableSettings", "ColumnNamesAutoFix", "IsBronzeStringTypes", "SilverLoadType", "Workspace")

BY_LEVEL: dict[Level, dict[str, Key]] = {}
for _key in KEYS:
    for _level in _key.levels:
        BY_LEVEL.setdefault(_level, {}).update({name.lower(): _key for name in (_key.name, *_key.aliases)})

# Keys of different levels that share a name, such as IsActive, must share their default. A test checks that.
DEFAULTS = {key.name: key.default for key in KEYS}


def takes_key(format: FileFormat, name: str) -> bool:
    """Return whether files of this type have a setting, such as Sheet or RowTag."""
    return format.type in BY_LEVEL["object"][name.lower()].only_for
