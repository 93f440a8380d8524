"""The keys of a `model.yaml`."""

from easyfabric.metadata import kinds
from easyfabric.metadata.keys.key import Key, Levels, Nested

_TABLE: Levels = ("model table",)
_REFERENCE: Levels = ("model reference",)
_COLUMN: Levels = ("model column",)
_MEASURE: Levels = ("model measure",)
_HIERARCHY: Levels = ("model hierarchy",)
_TABLE_TYPE = kinds.choice("Fact", "Dim", also={"dimension": "Dim"})

# fmt: off
KEYS = (
    Key("Table", ("model entry",), Nested("model table"), "One Gold table.", required=True),
    Key("Name", _TABLE, kinds.TEXT, "Its name in the model."),
    Key("SourceTable", _TABLE, kinds.TEXT, "Its name in Gold, if it is not `Name`."),
    Key("SourceSchema", _TABLE, kinds.TEXT, "The schema in Gold that the semantic model reads, if it is not `dbo`."),
    Key("TableType", _TABLE, _TABLE_TYPE,
        "Whether it is a fact or a dimension. Power BI does not sum the numbers of a `Dim`."),
    Key("Description", _TABLE, kinds.PROSE, "Shown in Power BI.", unset=""),
    Key("DataCategory", _TABLE, kinds.TEXT, "`Time`, with `IsKey` on a date column, marks a date table."),
    Key("IsHidden", _TABLE, kinds.FLAG, "Hides the table from report authors."),
    Key("References", _TABLE, Nested("model reference", many=True), "The dimensions that it points to."),
    Key("Columns", _TABLE, Nested("model column", many=True), "Settings for columns. The others are shown as stored."),
    Key("Measures", _TABLE, Nested("model measure", many=True), "Its measures."),
    Key("Hierarchies", _TABLE, Nested("model hierarchy", many=True), "Its hierarchies."),
    Key("Table", _REFERENCE, kinds.NAME, "The `Name` of the other table.", required=True),
    Key("Column", _REFERENCE, kinds.TEXT, "This table's column, if it is not `SK_<other>`.", ours=True),
    Key("MultiDirectionalFilter", _REFERENCE, kinds.FLAG, "Lets filters flow both ways.", unset=False),
    Key("Name", _COLUMN, kinds.TEXT, "Its name in the model."),
    Key("SourceColumn", _COLUMN, kinds.TEXT, "Its name in Gold, if it is not `Name`."),
    Key("Type", _COLUMN, kinds.DATA_TYPE, "Its type, which is checked against the stored one."),
    Key("IsHidden", _COLUMN, kinds.FLAG, "Hides the column. `SK_` columns are hidden unless this is false."),
    Key("IsKey", _COLUMN, kinds.FLAG, "The column identifies a row.", unset=False),
    Key("OrderByColumn", _COLUMN, kinds.TEXT, "The column that it is sorted by."),
    Key("Description", _COLUMN, kinds.PROSE, "Shown in Power BI.", unset="", ours=True),
    Key("FormatString", _COLUMN, kinds.VERBATIM, "How Power BI shows its values.", ours=True),
    Key("Name", _MEASURE, kinds.NAME, "Its name, which no other measure of the model has.", required=True),
    Key("Expression", _MEASURE, kinds.TEXT, "Its formula, in DAX.", required=True),
    Key("Description", _MEASURE, kinds.PROSE, "Shown in Power BI.", unset=""),
    Key("FormatString", _MEASURE, kinds.VERBATIM, "How Power BI shows its value, such as `'#,##0.00'`."),
    Key("DisplayFolder", _MEASURE, kinds.TEXT, "Its folder in the list of fields."),
    Key("Name", _HIERARCHY, kinds.NAME, "Its name.", required=True),
    Key("Levels", _HIERARCHY, kinds.NAMES, "Its columns, from the top down.", required=True),
)
# fmt: on
