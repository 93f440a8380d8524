"""The file formats. Each has one module or package, named as its entry in `metadata/traits/file_types.py`."""

from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, TypeVar, cast

from easyfabric.errors import DeliveryRefused
from easyfabric.metadata.confidential import SHOW_ALL, Disclosure, disclosure_of
from easyfabric.metadata.model import FileFormat, TableObject
from easyfabric.metadata.source_field import Field
from easyfabric.sources.formats import archive
from easyfabric.sources.model import BadRow, Doubt, ReadError, SourceFile, Warn
from easyfabric.sources.row_sink import Row, RowSink

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

T = TypeVar("T")

# Up to this size, our own readers are quicker than starting a query and writing a Parquet file.
SMALL_FILE_BYTES = 32 << 10


class FormatReader(Protocol):
    """The functions that the module of a file format defines."""

    def read(self, path: Path, sink: RowSink[T]) -> T:
        """Pass the file's rows to the sink, and return the sink's result."""

    def columns(self, path: Path, format: FileFormat) -> list[str]:
        """Return the file's column names, without the help of declared columns."""


def read_file(
    con: "DuckDBPyConnection",
    file: SourceFile,
    table: TableObject,
    fields: Sequence[Field],
    consume: Callable[[str], T],
    warn: Warn,
    rows_in: Callable[[T], int] | None = None,
    reject: Callable[[BadRow], None] | None = None,
    disclosure: Disclosure | None = None,
    undeclared: set[str] | None = None,
    doubts: list[Doubt] | None = None,
    read: Callable[[Path, RowSink[T]], T] | None = None,
    hold: Callable[[Sequence[Row]], T] | None = None,
) -> T:
    """Call `consume` with a SELECT of one VARCHAR column for each field, rows in file order.

    The query is valid only during the call. When `consume` raises, it may be called again with another query,
    so `con` must not be in a transaction. The same happens where `rows_in` finds fewer rows in its result than the
    file has. `reject` receives the malformed rows that MaxBadRows let pass, once the file has been read.
    `undeclared` gains the names of the columns that no field reads. `doubts` gains what probably gives a wrong table,
    for the caller to judge. Without it, the first doubt refuses the file. `read` replaces the file type's reader.
    `hold` is called instead of `consume` for a small file with few rows, and gets their values.
    """
    file.check_unchanged()
    disclosure = disclosure or disclosure_of(table)
    try:
        with RowSink(
            con,
            table,
            fields,
            consume,
            lambda message: warn(f"{file.name}: {message}"),
            disclosure,
            rows_in,
            file.name,
            undeclared,
            hold if file.size <= SMALL_FILE_BYTES else None,
        ) as sink:
            read = read or _reader(table.format).read
            if archive.is_archive(file.path):
                result = archive.read(file.path, sink, read, _columns, extensions_of(table.format), warn)
            else:
                result = read(file.path, sink)
    except Exception as error:
        # A file that is still being written is not a bad file, which a load might skip.
        file.check_unchanged()
        if isinstance(error, ReadError):
            raise error.about(file.name, disclosure) from None
        raise
    file.check_unchanged()
    if doubts is not None:
        doubts += sink.doubts
    elif sink.doubts:
        raise DeliveryRefused(sink.doubts[0].message)
    for row in sink.bad_rows:
        if reject is None:
            raise ReadError("the row is malformed, and MaxBadRows does not apply here.", row.line).about(row.file)
        reject(row)
    return result


def file_columns(file: SourceFile, format: FileFormat) -> list[str]:
    """Return the names of the file's columns, as far as they can be found without declared fields."""
    try:
        if archive.is_archive(file.path):
            with archive.first_member(file.path, extensions_of(format)) as member:
                return _columns(member, format)
        return _columns(file.path, format)
    except ReadError as error:
        raise error.about(file.name, SHOW_ALL) from None


def extensions_of(format: FileFormat) -> tuple[str, ...]:
    """Return the extensions of the object's files, or of the members if FileExtension names the zip around them."""
    extension = (format.extension or "").lower().removesuffix("zip").rstrip(".")
    return (extension,) if extension else format.traits.extensions


def _columns(path: Path, format: FileFormat) -> list[str]:
    return _reader(format).columns(path, format)


def _reader(format: FileFormat) -> FormatReader:
    # Imported on first use, because the library behind a format may be slow to load.
    return cast(FormatReader, import_module(f"{__name__}.{format.type}"))
