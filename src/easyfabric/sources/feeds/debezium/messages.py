"""Copy a file's messages to plain JSON Lines, with a number in place of each schema.

A schema is most of its message, and a file has few different ones. So DuckDB parses only what remains.
"""

import io
import json
import re
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from easyfabric.sources.decoding import MAX_RECORD_CHARACTERS, TextFile
from easyfabric.sources.formats.json_stream import JsonStream
from easyfabric.sources.model import MalformedRow, ReadError
from easyfabric.sources.text_values import json_text

# Kafka Connect's description of a value.
Schema = dict[str, Any]

_MAX_SCHEMAS = 1000
_LEAST_BUFFER_BYTES = 1 << 20
_PIECE_LINES = 100_000
_SCHEMA = re.compile(rb'\{"schema": ?(\{.*?\}), ?"payload":')


@dataclass(frozen=True)
class Lines:
    path: Path
    # A line's "schema" is an index in this list.
    schemas: list[Schema]
    # The JSON pointer of the event in each line.
    root: str
    has_lines_without_schema: bool
    # No line is longer. DuckDB's buffers are a multiple of this.
    most_bytes: int = MAX_RECORD_CHARACTERS


@dataclass(frozen=True)
class Message:
    line: int
    payload: Any
    schema: Schema | None
    # Kafka's key, where the file has it.
    key: Any

    @property
    def table(self) -> tuple[str, ...] | None:
        """The parts of the table's name, if this is an event that changes one."""
        event = self.payload if isinstance(self.payload, dict) else {}
        if event.get("op") not in ("r", "c", "u", "d", "t") or not isinstance(source := event.get("source"), dict):
            return None
        return tuple(str(source[part]) for part in ("db", "schema", "table") if source.get(part))


class NotPlainLines(Exception):
    """The file needs `copy_by_messages`."""


def copy_by_blocks(text: TextFile, path: Path) -> Generator[Lines, None, None]:
    """This is quick, and assumes that each line is a message's value. It raises where that is plainly not so.

    Each piece has the schemas so far, and overwrites the previous one, which is far cheaper than growing a file.
    """
    if text.encoding != "utf-8":
        raise NotPlainLines
    numbers: dict[bytes, int] = {}
    starts: dict[bytes, bytes] = {}
    with path.open("wb") as copy, closing(text.blocks()) as blocks:
        rest, longest, copied = b"", _LEAST_BUFFER_BYTES, 0
        for block in chain(blocks, [b""]):
            lines = io.BytesIO(rest + block).readlines()
            rest = lines.pop() if block and not block.endswith(b"\n") else b""
            if len(rest) > MAX_RECORD_CHARACTERS:
                raise NotPlainLines
            longest, copied = max([longest, *map(len, lines)]), copied + len(lines)
            copy.write(b"".join(_numbered(lines, starts, numbers)))
            # Without schemas, only all lines together tell the columns.
            if not block or (numbers and copied >= _PIECE_LINES):
                copy.truncate()
                yield Lines(path, _schemas(numbers), "/payload" if numbers else "", not numbers, longest)
                copy.seek(0)
                copied = 0


def _schemas(numbers: dict[bytes, int]) -> list[Schema]:
    try:
        return [json.loads(schema) for schema in numbers]
    except (ValueError, RecursionError):
        raise NotPlainLines from None


def _numbered(lines: list[bytes], starts: dict[bytes, bytes], numbers: dict[bytes, int]) -> Iterator[bytes]:
    """`starts` maps the known beginnings of lines to their short forms. Comparing is quicker than a search."""
    for line in lines:
        for start in starts:
            if line.startswith(start):
                break
        else:
            if not (found := _SCHEMA.match(line)):
                yield line
                continue
            start = found[0]
            starts[start] = b'{"schema":%d,"payload":' % _number_of(found[1], numbers)
        yield starts[start] + line[len(start) :]


def _number_of(schema: bytes, numbers: dict[bytes, int]) -> int:
    if numbers.setdefault(schema, len(numbers)) == _MAX_SCHEMAS:
        raise ReadError(f"it has more than the limit of {_MAX_SCHEMAS:,} schemas. Deliver each table's events apart.")
    return numbers[schema]


def copy_by_messages(text: TextFile, path: Path, reject: Callable[[ReadError, str], None]) -> Lines:
    """This takes every layout, and keeps each message's line for errors."""
    numbers: dict[bytes, int] = {}
    has_lines_without_schema = False
    with path.open("w", encoding="utf-8", errors="backslashreplace") as copy:
        for message in parse_messages(text, reject):
            is_typed = bool(column_schemas(message.schema))
            has_lines_without_schema |= not is_typed
            number = _number_of(json.dumps(message.schema).encode(), numbers) if is_typed else None
            copy.write(json_text({"schema": number, "line": message.line, "payload": message.payload}) + "\n")
    return Lines(path, [json.loads(schema) for schema in numbers], "/payload", has_lines_without_schema)


def parse_messages(text: TextFile, reject: Callable[[ReadError, str], None] = lambda *_: None) -> Iterator[Message]:
    """Yield the messages that are no tombstones. `reject` receives each malformed line."""
    with closing(text.chunks()) as chunks:
        first = next(chunks, "").lstrip().partition("\n")[0].rstrip()
    if first.startswith("[") or first.endswith("{"):
        with closing(text.chunks()) as chunks:
            yield from _parsed(JsonStream(chunks), None)
        return
    with closing(text.lines()) as lines:
        for number, line in enumerate(lines, 1):
            # kcat and Kafka's console consumer can write the key and a tab first. kcat's -Z writes NULL.
            *before, value = line.strip("\r\n").split("\t")
            try:
                if value != "NULL":
                    yield from list(_parsed(JsonStream(iter([value]), number), before[-1] if before else None))
            except MalformedRow as error:
                reject(error, line.rstrip("\r\n"))


def _parsed(stream: JsonStream, key: Any) -> Iterator[Message]:
    while character := stream.peek():
        for _ in stream.items() if character == "[" else range(1):
            stream.peek()
            yield from _unwrapped(stream.line, stream.value(), key)


def _unwrapped(line: int, value: Any, key: Any, schema: Schema | None = None) -> Iterator[Message]:
    """kcat's -J and some sinks put the value, often as text, in an object with the key or the offset."""
    if type(value) is str and value.startswith("{"):
        yield from _parsed(JsonStream(iter([value]), line), key)
    elif isinstance(value, dict) and "op" not in value and (name := _wrapped_name(value)):
        schema = value["schema"] if isinstance(value.get("schema"), dict) else None
        yield from _unwrapped(line, value[name], value.get("key", key), schema)
    elif value is not None:
        yield Message(line, value, schema, key)


def _wrapped_name(value: dict[str, Any]) -> str | None:
    is_wrapper = len(value) == 1 or not {"schema", "key", "offset"}.isdisjoint(value)
    return next((name for name in ("payload", "value") if is_wrapper and name in value), None)


def column_schemas(envelope: Schema | None) -> dict[str, Schema]:
    """Return the schema of each column. That of a heartbeat or a transaction's marker has none."""
    rows = (field for field in (envelope or {}).get("fields", ()) if field.get("field") in ("before", "after"))
    return {column["field"]: column for row in rows for column in row.get("fields", ())}
