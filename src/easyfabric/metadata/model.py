"""Metadata after validation: frozen, with every default and inherited setting filled in.

The defaults of the fields here are the defaults of the YAML keys that name them (see `metadata.keys`). A field that
names a mode, a type of connection or file, or an engine has a property with its traits (see `metadata.traits`).
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from easyfabric.errors import Place, Problem
from easyfabric.metadata.api_model import Auth, Paging
from easyfabric.metadata.datatypes import STRING, DataType
from easyfabric.metadata.names import table_name
from easyfabric.metadata.semantic import SemanticModel
from easyfabric.metadata.traits.connections import CONNECTION_TYPES, ConnectionTraits
from easyfabric.metadata.traits.engines import ENGINES, EngineTraits
from easyfabric.metadata.traits.feed_formats import FEED_FORMATS, FeedFormatTraits
from easyfabric.metadata.traits.file_modes import FILE_MODES, FileModeTraits
from easyfabric.metadata.traits.file_types import FILE_TYPES, FileTypeTraits
from easyfabric.metadata.traits.load_modes import LOAD_MODES, LoadModeTraits

Layer = Literal["Bronze", "Silver", "Gold", "Meta"]
LAYERS: tuple[Layer, ...] = ("Bronze", "Silver", "Gold", "Meta")

STAMP = "SYSTEMSTATETIMESTAMP"
SOURCE_KEY = "SYSTEMSOURCEKEY"


@dataclass(frozen=True)
class SparkSql:
    """An expression or filter as the user wrote it."""

    text: str
    place: Place = field(repr=False, compare=False)


@dataclass(frozen=True)
class Expectation:
    name: str
    condition: SparkSql
    action: Literal["warn", "quarantine", "fail"]


@dataclass(frozen=True)
class Reference:
    """The target of a foreign key. In a `Project`, these are the `name` of an object and of one of its columns."""

    table: str
    column: str


@dataclass(frozen=True, kw_only=True)
class Column:
    name: str
    source_name: str
    place: Place = field(repr=False, compare=False)
    source_aliases: tuple[str, ...] = ()
    occurrence: int | None = None
    is_optional: bool = False
    null_values: tuple[str, ...] = ()
    trim: bool = False
    # Which of Trim and NullValues are written at some level. Then even `false` and `[]` confirm how cells load.
    written_keys: frozenset[str] = field(default=frozenset(), repr=False, compare=False)
    description: str = ""
    type: DataType = STRING
    # `type` again, if it is a decimal or date that the source declares. Silver then rounds no value and drops no time.
    exact_type: DataType | None = None
    is_key: bool = False
    is_nullable: bool = True
    references: Reference | None = None
    is_z_order: bool = False
    is_silver_only: bool = False
    is_compared: bool = True
    source_expression: SparkSql | None = None
    silver_expression: SparkSql | None = None
    # The Silver column that holds the value in `type`: `name`, or `name` with the postfix.
    typed_name: str
    date_formats: tuple[str, ...] = ()
    decimal_scale: int | None = None
    decimal_separator: str | None = None
    thousands_separator: str | None = None
    currency_symbol: str | None = None
    time_zone: str | None = None
    two_digit_year_max: int | None = None
    locale: str | None = None
    on_conversion_failure: Literal["raise", "setnull", "quarantine"] = "raise"
    ansi: bool = True
    classification: Literal["public", "internal", "restricted", "sensitive"] | None = None
    # These are handed to dbt as the user wrote them.
    tests: tuple[Any, ...] = field(default=(), hash=False)
    tags: tuple[str, ...] = ()
    meta: Mapping[str, Any] | None = field(default=None, hash=False)

    @property
    def convert_postfix(self) -> str:
        return self.typed_name.removeprefix(self.name)


@dataclass(frozen=True, kw_only=True)
class Notebook:
    name: str
    # Relative to the project. Empty for a notebook that exists only in the Fabric workspace.
    path: str
    timeout: float | None = None
    parameters: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class LayerSettings:
    load_order: int | None = None
    max_expected_duration: float = 1800
    pre: Notebook | None = None
    mid: Notebook | None = None
    post: Notebook | None = None
    replacement: Notebook | None = None


@dataclass(frozen=True, kw_only=True)
class FileFormat:
    type: str = "csv"
    # Without the dot.
    extension: str | None = None
    delimiter: str | None = None
    header: bool = True
    multiline: bool | None = None
    escape: str | None = None
    encoding: str | None = None
    json_path: str | None = None
    row_tag: str | None = None
    skip_tags: tuple[str, ...] = ()
    sheet: str | None = None
    # One character, or "none".
    quote: str | None = None
    # This and the flags below are None until they are written. 0 and false confirm what would be refused.
    footer_rows: int | None = None
    fixed_widths: tuple[int, ...] = ()
    max_bad_rows: int = 0
    fill_merged_cells: bool | None = None
    unwrap_excel_text: bool | None = None
    # The types that a file's own extension may choose instead, for a feed whose tool writes several.
    other_types: tuple[str, ...] = ()

    def for_file(self, name: str) -> "FileFormat":
        extension = name.lower().removesuffix(".gz").rpartition(".")[2]
        return next((replace(self, type=t) for t in self.other_types if extension in FILE_TYPES[t].extensions), self)

    @property
    def traits(self) -> FileTypeTraits:
        return FILE_TYPES[self.type]

    @property
    def binds_by_position(self) -> bool:
        return not self.header or bool(self.fixed_widths)


@dataclass(frozen=True, kw_only=True)
class Connection:
    name: str
    place: Place = field(repr=False, compare=False)
    prefix: str = ""
    separator: str = "_"
    type: str = "fabricfiles"
    container: str | None = None
    folder: str | None = None
    connection_string_secret: str | None = None
    connection_string: str | None = field(default=None, repr=False)
    host: str | None = field(default=None, repr=False)
    port: str = "22"
    user: str | None = None
    password: str | None = field(default=None, repr=False)
    private_key: str | None = field(default=None, repr=False)
    passphrase: str | None = field(default=None, repr=False)
    host_key: str | None = field(default=None, repr=False)
    base_url: str | None = None
    auth: Auth | None = None
    paging: Paging | None = None
    query: Mapping[str, str] | None = field(default=None, repr=False, hash=False)
    headers: Mapping[str, str] | None = field(default=None, repr=False, hash=False)
    max_pages: int = 10_000
    max_megabytes: int = 10_000
    max_seconds: int = 14_400

    @property
    def traits(self) -> ConnectionTraits:
        return CONNECTION_TYPES[self.type]


@dataclass(frozen=True, kw_only=True)
class TableObject:
    """One source table. `columns` holds the active columns only."""

    name: str
    place: Place = field(compare=False)
    connection: Connection
    source_table: str
    columns: tuple[Column, ...]
    description: str = ""
    is_active: bool = True
    keep_history: bool = True
    layers: tuple[Layer, ...] = ("Bronze", "Silver")
    bronze_folder: str = ""
    format: FileFormat = FileFormat()
    # These two apply to source columns that only an expression reads. A declared column has its own settings.
    null_values: tuple[str, ...] = ()
    trim: bool = False
    source_schema: str | None = None
    allow_row_security: bool = False
    # The table name of the object for whose rows an API is asked.
    parent: str | None = None
    not_found_is_empty: bool = False
    source_filter: str | None = None
    source_order: str | None = None
    file_mode: str = "together"
    load_mode: str = "snapshot"
    feed_format: str | None = None
    feed_table: str | None = None
    whole_snapshots: bool | None = None
    files_are_kept: bool | None = None
    # What a FeedFormat stores in Bronze besides the declared columns.
    feed_columns: tuple[Column, ...] = field(default=(), repr=False)
    # These two name columns as the user wrote them; `bronze_column` finds them.
    sequence_by: tuple[str, ...] = ()
    cursor_column: str | None = None
    delete_when: SparkSql | None = None
    keep_every_change: bool = True
    cursor_lag: float | None = None
    cursor_parameter: str | None = None
    detect_deletes: bool = True
    snapshot_date: str | None = None
    max_source_age_hours: float | None = None
    skip_if_source_unchanged: bool = False
    allow_empty_source: bool = False
    max_delete_percent: float | None = None
    on_duplicate_key: Literal["raise", "keepone"] = "raise"
    on_unreadable_file: Literal["stop", "continue"] = "stop"
    skip_bronze_load: bool = False
    source_filter_query: SparkSql | None = None
    delete_filter_query: SparkSql | None = None
    silver_filter_query: SparkSql | None = None
    expectations: tuple[Expectation, ...] = ()
    skip_delete: bool = False
    ansi: bool = True
    engine: str = "duckdb"
    bronze: LayerSettings = LayerSettings()
    silver: LayerSettings = LayerSettings()
    # These are handed to dbt as the user wrote them.
    tests: tuple[Any, ...] = ()
    tags: tuple[str, ...] = ()
    meta: Mapping[str, Any] | None = None
    freshness: Mapping[str, Any] | None = None
    # The source names of the Bronze columns, in YAML order and inactive ones too: a headerless file's layout.
    source_layout: tuple[str, ...] = field(default=(), repr=False)
    # Inactive columns that have a Classification. Their values are still in the files, and may be in history.
    # The classified columns of a Parent that SourceTable names are here too.
    inactive_classified: tuple[Column, ...] = field(default=(), repr=False)

    @property
    def load_traits(self) -> LoadModeTraits:
        return LOAD_MODES[self.load_mode]

    @property
    def feed_traits(self) -> FeedFormatTraits | None:
        return FEED_FORMATS[self.feed_format] if self.feed_format else None

    @property
    def file_mode_traits(self) -> FileModeTraits:
        return FILE_MODES[self.file_mode]

    @property
    def engine_traits(self) -> EngineTraits:
        return ENGINES[self.engine]

    @property
    def short_name(self) -> str:
        """The name without the connection's prefix and separator."""
        prefix = self.connection.prefix
        return self.name.removeprefix(table_name(prefix + self.connection.separator)) if prefix else self.name

    @property
    def bronze_columns(self) -> tuple[Column, ...]:
        return (*(column for column in self.columns if not column.is_silver_only), *self.feed_columns)

    def bronze_column(self, name: str) -> Column | None:
        """Return the column with this stored name, or else with this name in the source."""
        wanted, columns = name.lower(), self.bronze_columns
        by_source = (c for c in columns if wanted in map(str.lower, (c.source_name, *c.source_aliases)))
        return next((c for c in columns if c.name.lower() == wanted), next(by_source, None))

    @property
    def sequence_columns(self) -> tuple[Column, ...]:
        """The columns of SequenceBy, where the load has events or duplicates to order."""
        is_used = self.load_traits.is_feed or self.on_duplicate_key == "keepone"
        return tuple(filter(None, map(self.bronze_column, self.sequence_by))) if is_used else ()

    @property
    def is_sequenced_feed(self) -> bool:
        """Whether its events carry their own order, so that its files may come in any order."""
        return self.load_traits.is_feed and bool(self.sequence_by)

    @property
    def loads_each_file_once(self) -> bool:
        return self.file_mode_traits.loads_once and not self.reads_delta

    @property
    def reads_delta(self) -> bool:
        return self.format.traits.is_table and self.connection.traits.delivers_files

    @property
    def reads_delta_feed(self) -> bool:
        return self.reads_delta and bool(self.feed_format)

    @property
    def key(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns if column.is_key)

    @property
    def integer_key(self) -> str | None:
        """The first key column that holds whole numbers, if any. It allows a quicker search for duplicate keys."""
        plain = (c for c in self.columns if c.is_key and not c.silver_expression and not c.thousands_separator)
        return next((column.name for column in plain if column.type.kind in ("int", "bigint")), None)


@dataclass(frozen=True, kw_only=True)
class GoldTable:
    name: str
    place: Place = field(repr=False, compare=False)


@dataclass(frozen=True, kw_only=True)
class GoldModel:
    name: str
    place: Place = field(compare=False)
    tables: tuple[GoldTable, ...]
    semantic: SemanticModel = field(default=SemanticModel(), repr=False)


@dataclass(frozen=True, kw_only=True)
class LakehouseSetting:
    name: str
    path: str | None = None
    # Where the path is set, if a file sets it.
    place: Place | None = field(default=None, compare=False)


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """When a deployed project runs. Without times nothing starts a build, and without days it builds on all."""

    times: tuple[str, ...] = ()
    days: tuple[str, ...] = ()
    time_zone: str = "UTC"
    upkeep_day: str = "Sunday"
    upkeep_time: str = "12:00"


@dataclass(frozen=True, kw_only=True)
class Config:
    """Project-wide settings. Text that names a place or a secret keeps its `${VAR}` until it is used."""

    root: Path
    # There is an entry for every layer.
    lakehouses: Mapping[Layer, LakehouseSetting]
    key_vault: str | None = None
    spark_url: str | None = field(default=None, repr=False)
    # The name in `dp.<name>.yaml`, if such a file is in use.
    environment: str | None = None
    # The folder or URL that holds the layers of a lakehouse that is only read, or the config that describes it.
    upstream: "str | Config | None" = None
    schedule: Schedule = Schedule()
    notebook_cores: int = 2


@dataclass(frozen=True, kw_only=True)
class Project:
    """`objects` is sorted by name, and holds inactive objects too."""

    config: Config
    objects: tuple[TableObject, ...]
    models: tuple[GoldModel, ...]
    warnings: tuple[Problem, ...] = ()
    # Where only some objects were read, the SourceTables of the others, as far as their files show them plainly.
    unread_sources: frozenset[str] | None = None
