"""The keys that say how a file is read."""

from easyfabric.metadata import kinds
from easyfabric.metadata.keys.key import ANYWHERE, CONFIG, LANDING, NOTHING, OBJECT, SHARED, Key
from easyfabric.metadata.kinds import choice
from easyfabric.metadata.traits.connections import FILE_CONNECTIONS
from easyfabric.metadata.traits.file_types import FILE_TYPES

# fmt: off
KEYS = (
    Key("FileType", SHARED, choice(*FILE_TYPES, also={"xlsx": "excel", "jsonl": "json"}),
        "The files' format. By default it follows their extension, or else is `csv`.", shapes=LANDING,
        field="format.type", computed=True, only_for=FILE_CONNECTIONS),
    Key("FileExtension", SHARED, kinds.EXTENSION,
        "The files' extension, if `SourceTable` is a folder or a name without one.", shapes=LANDING,
        field="format.extension", computed=True, only_for=FILE_CONNECTIONS),
    Key("Delimiter", SHARED, kinds.DELIMITER, "The character between cells. By default it is detected.", shapes=LANDING,
        field="format.delimiter", only_for=("csv",)),
    Key("Header", SHARED, kinds.FLAG, "If false, the file has no row of column names.", shapes=LANDING,
        field="format.header", only_for=("csv", "excel")),
    Key("Multiline", SHARED, kinds.FLAG, "Whether one record may span several lines.", shapes=LANDING,
        field="format.multiline", only_for=("csv", "json")),
    Key("Escape", SHARED, kinds.CHARACTER,
        "The character that escapes a quote in a quoted cell. With `Quote: none`, it escapes the delimiter.",
        shapes=LANDING, field="format.escape", only_for=("csv",)),
    Key("Quote", SHARED, kinds.QUOTE, "The character around a quoted cell. By default it is the double quote.",
        shapes=LANDING, field="format.quote", ours=True, only_for=("csv",)),
    Key("FooterRows", SHARED, kinds.ROW_COUNT,
        "Drops this many rows from the end, not counting blank ones. 0 loads a row that looks like a total.",
        shapes=LANDING, field="format.footer_rows", ours=True, only_for=("csv", "excel")),
    Key("FixedWidths", OBJECT, kinds.WIDTHS, "The width of each declared column, in characters.", shapes=LANDING,
        field="format.fixed_widths", ours=True, only_for=("csv",)),
    Key("MaxBadRows", SHARED, kinds.ROW_COUNT,
        "Up to this many malformed rows go to the rejects. A load that has any deletes nothing.", shapes=LANDING,
        field="format.max_bad_rows", ours=True, only_for=("csv", "json")),
    Key("UnwrapExcelText", SHARED, kinds.FLAG, 'Reads a cell `="0042"` as `0042`.', shapes=LANDING,
        field="format.unwrap_excel_text", ours=True, only_for=("csv", "excel")),
    Key("Encoding", (*CONFIG, *SHARED), kinds.ENCODING,
        "The text's encoding. By default it is UTF-8, and Parquet's binary columns stay binary.", shapes=LANDING,
        field="format.encoding", ours=True, only_for=("csv", "json", "xml", "parquet")),
    Key("JsonPath", SHARED, kinds.TEXT, "Where the rows are, such as `$.rows`.", shapes=LANDING,
        field="format.json_path", only_for=("json", "api")),
    Key("RowTag", SHARED, kinds.TEXT, "The element that holds one row.", shapes=LANDING, field="format.row_tag",
        ours=True, only_for=("xml",)),
    Key("SkipTags", SHARED, kinds.NAMES, "Elements that look like rows but are none, and must not load.",
        shapes=NOTHING, field="format.skip_tags", ours=True, only_for=("xml",)),
    Key("Sheet", SHARED, kinds.TEXT, "The worksheet to read, or `'*'` for all that have the columns.", shapes=LANDING,
        field="format.sheet", ours=True, only_for=("excel",)),
    Key("FillMergedCells", SHARED, kinds.FLAG,
        "If true, every cell of a merged range gets its value. If false, only the first does.", shapes=LANDING,
        field="format.fill_merged_cells", ours=True, only_for=("excel",)),
    Key("NullValues", ANYWHERE, kinds.NULL_VALUES, "A cell that equals one of these is NULL, in Bronze and Silver.",
        shapes=LANDING, field="null_values", column_field="null_values", ours=True),
    Key("Trim", ANYWHERE, kinds.FLAG, "Drops the spaces around each value, in Bronze and Silver.", shapes=LANDING,
        field="trim", column_field="trim", ours=True),
)
# fmt: on
