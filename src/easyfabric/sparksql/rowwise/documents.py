"""Reads JSON and CSV values as Spark does, also where they are not well formed."""

import json
import re
from functools import lru_cache
from typing import Any, Literal

from easyfabric.sparksql.contract import inexact
from easyfabric.sparksql.rowwise.jackson import Broken, JsonMembers, JsonNumber, read, written
from easyfabric.sparksql.values import INTEGER_BITS, Type, parse_schema

_STEP = re.compile(r"\.\*|\['\*'\]|\.\s*+([^.\[]+)|\['\s*+([^'?]+)'\]|\[(\d{1,18}|\*)\]")
# A name, a position, `...` for every item, or None for `.*`, which Spark reads but never matches.
Path = tuple[Any, ...]


@lru_cache(maxsize=256)
def _steps(path: str) -> Path | None:
    if not re.fullmatch(rf"\$(?:{_STEP.pattern})*+", path):
        if re.search(r"\s", path):
            raise inexact(f"the JSON path {path}")
        return None
    found = _STEP.findall(path[1:])
    return tuple(name or quoted or (... if at == "*" else int(at) if at else None) for name, quoted, at in found)


def _select(value: Any, path: Path, style: Literal["raw", "quoted", "flat"], out: list[str]) -> bool:
    """Write what the path leads to, and return whether that is anything."""
    if not path:
        if style == "flat" and isinstance(value, list):
            return sum(_select(item, path, style, out) for item in value) > 0
        out.append(value if style == "raw" and type(value) is str else written(value))
        return True
    step, rest = path[0], path[1:]
    if isinstance(step, str) and isinstance(value, JsonMembers):
        return any(name == step and each is not None and _select(each, rest, style, out) for name, each in value)
    if not isinstance(value, list):
        return False
    goes_on_wide = rest[:1] == (...,)
    if isinstance(step, int):
        return step < len(value) and _select(value[step], rest, "quoted" if goes_on_wide else style, out)
    if step is not ...:
        return False
    items: list[str] = []
    inner: Literal["flat", "quoted"] = "flat" if goes_on_wide or style == "flat" else "quoted"
    found = sum(_select(item, rest[goes_on_wide:], inner, items) for item in value)
    if goes_on_wide or style == "quoted" or found > 1:
        out.append(f"[{','.join(items)}]")
    elif found:
        # A single match stands without brackets, and keeps its quotes.
        out.append(",".join(items))
    return found > 0


def json_at_path(text: str, path: str) -> list[str | None]:
    steps, out = _steps(path), list[str]()
    try:
        return [" ".join(out) if steps is not None and _select(read(text), steps, "raw", out) else None]
    except Broken:
        return [None]


def json_members(text: str, kind: str) -> list[str | None]:
    """Return `found` and then an object's keys or one text for each item of an array. Return nothing for others."""
    try:
        value = read(text)
    except Broken:
        return []
    if kind == "object":
        return ["found", *(name for name, _ in value)] if isinstance(value, JsonMembers) else []
    return ["found", *[""] * len(value)] if isinstance(value, list) else []


class _Misfit(Exception):
    """A value is not of the type that the schema gives."""


def _fitted(value: Any, of: Type) -> Any:
    """Return the value with every leaf as text. A field that does not fit is NULL, and the others are kept."""
    if value is None:
        return None
    if of.kind == "struct" and isinstance(value, JsonMembers):
        fields, types = {}, dict(zip(of.names, of.members, strict=True))
        for name, each in value:
            if name in types:
                try:
                    fields[name] = _fitted(each, types[name])
                except _Misfit:
                    continue
        return fields
    if (of.kind == "array" and isinstance(value, list)) or (of.kind == "map" and isinstance(value, JsonMembers)):
        try:
            if of.kind == "array":
                return [_fitted(item, of.element) for item in value]
            if len(dict(value)) == len(value):
                return {name: _fitted(each, of.element) for name, each in value}
        except _Misfit:
            pass
        # Spark's result then depends on the values that follow.
        raise inexact(f"the JSON value {written(value)} as {of.kind}")
    return _leaf(value, of)


def _leaf(value: Any, of: Type) -> str:
    is_text, is_number = type(value) is str, isinstance(value, JsonNumber)
    if of.kind == "string" or (of.kind == "boolean" and isinstance(value, bool)):
        return value if is_text else written(value)
    if is_number and value.is_whole and of.is_integral:
        limit = 2 ** (INTEGER_BITS[of.kind] - 1)
        if of.kind == "tinyint" and 128 <= float(value) < 256:
            raise inexact(f"the JSON value {value} as tinyint")
        if len(value) < 21 and -limit <= int(value) < limit:
            return str(value)
    elif (is_number and (of.is_floating or of.kind == "decimal")) or (is_text and of.is_datetime):
        return str(value)
    elif is_text and of.kind == "decimal" and re.fullmatch(r"[+-]?[0-9.,]+(?:[eE][+-]?[0-9]+)?", value):
        return str(value).replace(",", "")
    elif is_text and of.is_floating and value in ("NaN", "Infinity", "+Infinity", "-Infinity", "+INF", "-INF"):
        return str(value)
    elif is_number and value.is_whole and of.kind == "timestamp":
        return f"@{value}"
    raise _Misfit


def _fitted_document(value: Any, of: Type) -> Any:
    is_single_row = of.kind == "array" and of.element.kind == "struct" and isinstance(value, JsonMembers)
    return _fitted([value] if is_single_row else value, of)


def json_for_schema(text: str, schema: str) -> list[str | None]:
    """Return well-formed JSON in the shape of the schema."""
    of = parse_schema(schema)
    nothing = "{}" if of.kind == "struct" else None
    if not text.strip(" \t\r\n"):
        return [None]
    try:
        value = read(text, by_schema=True)
        return [nothing if value is None else json.dumps(_fitted_document(value, of))]
    except _Misfit:
        return [nothing]
    except Broken as fault:
        if fault.unfinished and not _is_hopeless(fault, of):
            # Spark may go on after the fault, and keep some fields.
            raise inexact(f"the JSON text {text}") from None
        return [nothing]


def _is_hopeless(fault: Broken, of: Type) -> bool:
    """Return whether the text is cut off, is of the wrong kind, or breaks between the outermost brackets."""
    try:
        _fitted_document(fault.unfinished[-1], of)
    except _Misfit:
        return True
    if re.fullmatch(r"""["'][^\]}"']*|[\w.+-]*\s*""", fault.rest):
        return True
    # Spark reads a string only when it needs it, and knows more spellings of infinity.
    return len(fault.unfinished) == 1 and not re.match(r"""["']|[+-]?I|\+""", fault.rest)


@lru_cache(maxsize=16)
def _csv_field(separator: str, escape: str) -> re.Pattern[str]:
    mark = re.escape(separator)
    plain = rf'(?!")[^{mark}\r\n]*'
    if escape == '"':
        quoted = r'(?:[^"\r\n]|"")*'
    else:
        quoted = r'(?:[^"\\\r\n]|\\["\\])*'
        # Where text follows the closing quote, Spark keeps the field as it is written, up to the next separator.
        plain += rf'|"[^"\\\r\n]*"+[^"\\{mark}\x00-\x20][^\\{mark}\r\n]*'
    return re.compile(rf'(?:"({quoted})"|({plain}))(?={mark}|\Z)')


def csv_fields(text: str, separator: str, escape: str, null_value: str) -> list[str | None]:
    fields: list[str | None] = []
    at = 0
    while at <= len(text):
        if not (found := _csv_field(separator, escape).match(text, at)) or "\0" in text:
            raise inexact(f"the CSV text {text}")
        value = found[2] if found[1] is None else re.sub(f"{re.escape(escape)}(.)", r"\1", found[1])
        fields.append(None if value == null_value or found[2] == "" else value)
        at = found.end() + 1
    return fields
