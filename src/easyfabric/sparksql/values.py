"""Spark's types, and translated expressions with their types."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from easyfabric.sparksql.contract import TranslationError, unsupported
from easyfabric.sqltext import literal, quote

INTEGER_BITS = {"tinyint": 8, "smallint": 16, "int": 32, "bigint": 64}
# Intervals are counts: of months, of whole days, or of microseconds. A `calendar` interval has all three.
INTERVALS = ("months", "days", "microseconds", "calendar")
_DUCKDB = {
    "int": "integer", "string": "varchar", "binary": "blob", "timestamp_ntz": "timestamp", "void": "varchar",
    **dict.fromkeys(INTERVALS, "bigint"), "calendar": "interval",
}  # fmt: skip


@dataclass(frozen=True)
class Type:
    """A Spark type. Both kinds of timestamp are computed as a plain TIMESTAMP in UTC."""

    kind: str
    precision: int = 0
    scale: int = 0
    # The element of an array, the value of a map, or the fields of a struct.
    members: tuple["Type", ...] = ()
    names: tuple[str, ...] = ()
    # The key of a map, unless that is a string.
    key: "Type | None" = None
    # The largest and the smallest unit of an interval, where they are known.
    span: tuple[str, ...] = field(default=(), compare=False)

    @property
    def key_type(self) -> "Type":
        return self.key or STRING

    @property
    def is_integral(self) -> bool:
        return self.kind in INTEGER_BITS

    @property
    def is_floating(self) -> bool:
        return self.kind in ("float", "double")

    @property
    def is_numeric(self) -> bool:
        return self.is_integral or self.is_floating or self.kind == "decimal"

    @property
    def is_timestamp(self) -> bool:
        return self.kind in ("timestamp", "timestamp_ntz")

    @property
    def is_datetime(self) -> bool:
        return self.is_timestamp or self.kind == "date"

    @property
    def is_atomic(self) -> bool:
        return not self.members and self.kind not in (*INTERVALS, "lambda")

    @property
    def element(self) -> "Type":
        return self.members[0]

    @property
    def duckdb(self) -> str:
        if self.kind == "array":
            return f"{self.element.duckdb}[]"
        if self.kind == "map":
            return f"map({self.key_type.duckdb}, {self.element.duckdb})"
        if self.kind == "struct":
            fields = (f"{quote(name)} {member.duckdb}" for name, member in zip(self.names, self.members, strict=True))
            return f"struct({', '.join(fields)})"
        return _DUCKDB.get(self.kind, str(self))

    def __str__(self) -> str:
        if self.kind == "decimal":
            return f"decimal({self.precision},{self.scale})"
        if self.kind in INTERVALS:
            return f"interval {' to '.join(dict.fromkeys(self.span))}".strip()
        if self.kind == "map":
            return f"map<{self.key_type},{self.element}>"
        if self.kind == "struct":
            return f"struct<{','.join(f'{name}:{of}' for name, of in zip(self.names, self.members, strict=False))}>"
        return f"array<{self.element}>" if self.kind == "array" else self.kind


VOID, BOOLEAN, STRING, BINARY = Type("void"), Type("boolean"), Type("string"), Type("binary")
INT, BIGINT, FLOAT, DOUBLE = Type("int"), Type("bigint"), Type("float"), Type("double")
DATE, TIMESTAMP, TIMESTAMP_NTZ = Type("date"), Type("timestamp"), Type("timestamp_ntz")


def decimal(precision: int, scale: int) -> Type:
    return Type("decimal", precision, scale)


def array_of(element: Type) -> Type:
    return Type("array", members=(element,))


def map_of(key: Type, element: Type) -> Type:
    return Type("map", members=(element,), key=None if key == STRING else key)


_TYPE_NAMES = {
    **{kind: kind for kind in (*INTEGER_BITS, "boolean", "string", "binary", "float", "double", "date", "timestamp")},
    "byte": "tinyint", "short": "smallint", "integer": "int", "long": "bigint", "real": "float",
    "timestamp_ltz": "timestamp", "timestamp_ntz": "timestamp_ntz",
}  # fmt: skip


def parse_type(text: str) -> Type:
    """Return the type for Spark DDL such as `decimal(9,2)` or `array<struct<id: int>>`."""
    text = text.strip()
    name = text.lower()
    if name in _TYPE_NAMES:
        return Type(_TYPE_NAMES[name])
    if re.fullmatch(r"(?:varchar|char|character)\s*\(\s*\d+\s*\)", name):
        return STRING
    if found := re.fullmatch(r"(?:decimal|dec|numeric)\s*(?:\(\s*(\d+)\s*(?:,\s*(\d+)\s*)?\))?", name):
        precision, scale = int(found[1] or 10), int(found[2] or 0)
        if not 0 < precision <= 38 or scale > precision:
            raise TranslationError(f"{text} is not a type: the precision is 1 to 38, and the scale no larger.")
        return decimal(precision, scale)
    if found := re.fullmatch(r"(?is)array\s*<(.*)>", text):
        return array_of(parse_type(found[1]))
    if found := re.fullmatch(r"(?is)map\s*<\s*string\s*,(.*)>", text):
        return Type("map", members=(parse_type(found[1]),))
    if found := re.fullmatch(r"(?is)struct\s*<(.*)>", text):
        return parse_fields(found[1])
    if re.match(r"(?:map|interval|variant|time|void)\b", name):
        raise unsupported(f"The type {text}")
    raise TranslationError(
        f"Spark SQL has no type {text}. Use one of: {', '.join(sorted(set(_TYPE_NAMES.values())))}, decimal(p,s)."
    )


@lru_cache(maxsize=256)
def parse_schema(text: str) -> Type:
    """Return the type for the schema of from_json: a nested type, or a list of fields."""
    # Spark lets every field of such a schema be NULL.
    text = re.sub(r"(?i)(`[^`]*`)|\s+not\s+null\b", r"\1", text)
    return parse_type(text) if re.match(r"(?i)\s*(?:array|struct|map)\s*<", text) else parse_fields(text)


def parse_fields(text: str) -> Type:
    """Return the struct type for a list of fields, such as `id int, name string`."""
    pieces, depth = [""], 0
    for char in text:
        depth += (char in "<(") - (char in ">)")
        if char == "," and not depth:
            pieces.append("")
        else:
            pieces[-1] += char
    names: list[str] = []
    members = []
    for piece in pieces:
        found = re.fullmatch(r"(?s)\s*(?:`([^`]+)`|(\w+))(?:\s*:|\s)(.+)", piece)
        if not found or (found[1] or found[2]).lower() in map(str.lower, names):
            raise unsupported(f"The schema '{text}'")
        names.append(found[1] or found[2])
        members.append(parse_type(found[3]))
    return Type("struct", members=tuple(members), names=tuple(names))


@dataclass(frozen=True)
class Value:
    """A DuckDB expression whose type is exactly that of `type`. It can be an operand without parentheses."""

    sql: str
    type: Type
    # The Python value of a literal.
    constant: Any = None
    # Whether it is known never to raise an error.
    safe: bool = False
    # Whether it is a column or a literal, which is cheap to repeat.
    simple: bool = False
    # Whether it is the result of a call. Its constant may be known, but Spark does not type it as a literal.
    computed: bool = False


def text_value(text: str) -> Value:
    # SQL text cannot hold NUL.
    sql = f"({' || chr(0) || '.join(map(literal, text.split(chr(0))))})" if "\0" in text else literal(text)
    return Value(sql, STRING, text, safe=True, simple=True)


def int_value(number: int, of: Type = INT) -> Value:
    sql = str(number) if number >= 0 else f"({number})"
    return Value(sql if of == INT and abs(number) < 2**31 else f"{sql}::{of.duckdb}", of, number, True, True)


def null_value(of: Type = VOID) -> Value:
    return Value(f"null::{of.duckdb}", of, safe=True, simple=True)


_PLACEHOLDER = re.compile(r"""'(?:[^']|'')*'|"(?:[^"]|"")*"|\$(\d+)""")


def render(template: str, result: Type, *arguments: Value, safe: bool = False) -> Value:
    """Fill `$0`, `$1`... outside quotes. Each argument is evaluated once, however often the template names it."""
    uses = [int(index) for index in _PLACEHOLDER.findall(template) if index]
    involved = [index for index, argument in enumerate(arguments) if not argument.simple]
    # Inside a CASE or a lambda an argument might be skipped or repeated, and after a NULL DuckDB skips the rest.
    direct = [index for index in uses if index in involved] == involved and not re.search(
        r"\b(?:case|lambda|if)\b", template
    )
    # No stored column has a space in its name.
    bound = {} if direct else {index: f'"arg {index}"' for index in involved}
    sql = _PLACEHOLDER.sub(
        lambda found: bound.get(int(found[1]), arguments[int(found[1])].sql) if found[1] else found[0], template
    )
    if bound:
        sql = f"invoke(lambda {', '.join(bound.values())}: {sql}, {', '.join(arguments[i].sql for i in bound)})"
    return Value(sql, result, safe=safe and all(argument.safe for argument in arguments))


def once(value: Value, build: Callable[[Value], Value]) -> Value:
    """Let `build` use a value several times, while it is written and evaluated once."""
    if value.simple:
        return build(value)
    built = build(Value('"the value"', value.type, safe=True, simple=True))
    return Value(f'invoke(lambda "the value": {built.sql}, {value.sql})', built.type, safe=built.safe and value.safe)


def strictness(strict: bool) -> str:
    """Return the last argument for a macro that raises on bad input unless it gets `strict := false`."""
    return "" if strict else ", strict := false"
