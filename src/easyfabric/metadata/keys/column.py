"""The keys of one column."""

from easyfabric.metadata import kinds
from easyfabric.metadata.keys.key import COLUMN, HISTORY, LANDING, NOTHING, SILVER, THROUGH_OTHER_KEYS, Key, Shapes
from easyfabric.metadata.references import REFERENCE

# An expression or a filter may call a column by its names in the source.
_NAMED_IN_SQL: Shapes = {
    "history": lambda table, column: table.delete_filter_query is not None,
    "silver": lambda table, column: bool(
        table.silver_filter_query or table.expectations or any(c.silver_expression for c in table.columns)
    ),
}

# fmt: off
KEYS = (
    Key("SourceColumn", COLUMN, kinds.NAME, "The column's name in the source.", shapes=LANDING | _NAMED_IN_SQL,
        column_field="source_name", required=True),
    Key("SourceAliases", COLUMN, kinds.NAMES, "Other names that it has, or had, in the source.",
        shapes=LANDING | _NAMED_IN_SQL, column_field="source_aliases", ours=True),
    Key("Occurrence", COLUMN, kinds.ORDINAL, "Which one to read if the source has several columns of this name.",
        shapes=LANDING, column_field="occurrence", ours=True),
    Key("IsOptional", COLUMN, kinds.FLAG, "If true, a delivery may lack the column, which is then NULL.",
        shapes=LANDING, column_field="is_optional", ours=True),
    Key("Dataplatformname", COLUMN, kinds.TEXT, "Its name in the lakehouse, if it is not `SourceColumn`.",
        shapes=LANDING | HISTORY | SILVER, column_field="name", computed=True),
    Key("SourceDataType", COLUMN, kinds.DATA_TYPE, "Its type. A column with no type is text.", shapes=SILVER,
        column_field="exact_type", computed=True),
    Key("SilverDataType", COLUMN, kinds.DATA_TYPE,
        "Its type in Silver, if it is not `SourceDataType`. It may round decimals and drop a time.", shapes=SILVER,
        column_field="type", computed=True),
    Key("SourceExpression", COLUMN, kinds.SQL,
        "Computes the value from the source's columns, before it is stored in Bronze.", shapes=LANDING,
        column_field="source_expression"),
    Key("SilverExpression", COLUMN, kinds.SQL, "Computes the Silver value from the text in Bronze.", shapes=SILVER,
        column_field="silver_expression"),
    Key("IsSilverOnly", COLUMN, kinds.FLAG, "The column exists only in Silver, and its `SilverExpression` fills it.",
        shapes=SILVER, column_field="is_silver_only"),
    Key("IsPrimaryKey", COLUMN, kinds.FLAG, "The column is part of the key that identifies a row.",
        shapes=LANDING | HISTORY | SILVER, column_field="is_key"),
    Key("IsActive", COLUMN, kinds.FLAG, "If false, the column is not loaded.", shapes=THROUGH_OTHER_KEYS, unset=True),
    Key("IsNullable", COLUMN, kinds.FLAG, "If false, a dbt `not_null` test warns of NULLs.", shapes=NOTHING,
        column_field="is_nullable"),
    Key("References", COLUMN, REFERENCE,
        "The column that this one points to. A dbt test warns of values that are missing there.", shapes=NOTHING,
        column_field="references", ours=True),
    Key("IsZOrder", COLUMN, kinds.FLAG, "`easyfabric maintain` z-orders the table by this column.", shapes=NOTHING,
        column_field="is_z_order"),
    Key("Classification", COLUMN, kinds.choice("public", "internal", "restricted", "sensitive"),
        "How confidential its values are. It becomes dbt meta, and messages hide `restricted` and `sensitive` values.",
        shapes=NOTHING, column_field="classification"),
)
# fmt: on
