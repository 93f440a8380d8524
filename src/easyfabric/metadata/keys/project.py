"""The keys of `config.yaml` that hold for the whole project."""

from easyfabric.metadata import kinds
from easyfabric.metadata.keys.key import CONFIG, NOTHING, THROUGH_OTHER_KEYS, Key, Levels, Nested, Shapes
from easyfabric.metadata.kinds import choice
from easyfabric.metadata.model import LAYERS

_LAKEHOUSE: Levels = ("lakehouse",)
_TYPED_COPY: Shapes = {"silver": lambda table, column: column is not None and column.typed_name != column.name}

# fmt: off
KEYS = (
    Key("Lakehouses", CONFIG, Nested("lakehouse", many=True), "Where each layer is stored.", shapes=NOTHING),
    Key("Root", CONFIG, kinds.LATE_TEXT, "The folder or URL that holds all layers.", shapes=NOTHING, ours=True),
    Key("Upstream", CONFIG, kinds.LATE_TEXT,
        "Another lakehouse, such as production. It is read where yours lacks a table or files, and never written.",
        shapes=NOTHING, ours=True),
    Key("KeyVault", CONFIG, kinds.LATE_TEXT,
        "The Azure key vault that holds the project's secrets. Notebooks receive its name.", shapes=NOTHING),
    Key("SparkUrl", CONFIG, kinds.LATE_TEXT, "The Spark Connect server for `Engine: spark`.", shapes=NOTHING,
        ours=True),
    Key("ConvertPostfix", CONFIG, kinds.WORD, "The suffix of the column that holds a `SilverExpression`'s result.",
        shapes=_TYPED_COPY, column_field="convert_postfix", computed=True, unset="_convert"),
    Key("DefaultSeparator", CONFIG, kinds.WORD, "Separates the prefix from the name of a table.", shapes=NOTHING,
        field="connection.separator"),
    Key("BronzeConnectionPrefix", CONFIG, kinds.FLAG, "Table names start with `ConnectionPrefix`.",
        shapes=THROUGH_OTHER_KEYS, unset=True),
    Key("SilverConnectionPrefix", CONFIG, kinds.FLAG, "It must have the same value as `BronzeConnectionPrefix`.",
        shapes=THROUGH_OTHER_KEYS, unset=True),
    Key("BronzeKeepSourceColumnNames", CONFIG, kinds.FLAG,
        "If true, a `Dataplatformname` that renames a Bronze column is an error.", shapes=THROUGH_OTHER_KEYS,
        unset=False),
    Key("ColumnNamesToLower", CONFIG, kinds.FLAG, "Column names are stored in lower case.", shapes=THROUGH_OTHER_KEYS,
        unset=False),
    Key("ColumnNamesAutoFix", CONFIG, kinds.FLAG,
        "Puts `z` before a column name of only digits. It works only in an environment.", shapes=THROUGH_OTHER_KEYS,
        unset=False),
    Key("Layer", _LAKEHOUSE, choice(*LAYERS), "The layer that this entry is for.", required=True),
    Key("Lakehouse", _LAKEHOUSE, kinds.LATE_TEXT, "The lakehouse's name, if it is not the layer's."),
    Key("Workspace", _LAKEHOUSE, kinds.LATE_TEXT,
        "The Fabric workspace that holds the lakehouse. It works only in an environment."),
    Key("Path", _LAKEHOUSE, kinds.LATE_TEXT, "The folder or URL that holds this layer's `Tables` and `Files`.",
        ours=True),
)
# fmt: on
