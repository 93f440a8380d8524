"""JSON as Spark's reader and writer treat it.

The reader takes single quotes, control characters, repeated keys and any text after the value.
"""

import json
import re
from decimal import Decimal
from typing import Any

from easyfabric.sparksql.contract import inexact

_SPACE = re.compile(r"[ \t\r\n]*")
_TOKEN = re.compile(
    r"""(?s)"(?:[^"\\]++|\\["\\/bfnrt']|\\u[0-9a-fA-F]{4})*+"|'(?:[^'\\]++|\\["\\/bfnrt']|\\u[0-9a-fA-F]{4})*+'"""
    r"|-?(?:0(?![0-9])|[1-9][0-9]*+)(?:\.[0-9]++)?+(?:[eE][+-]?[0-9]++)?+(?![.eE])|(?:true|false|null)(?!\w)|[][{}:,]"
)
_NOT_FINITE = re.compile(r"(?:NaN|-?Infinity)(?!\w)")


class JsonMembers(tuple[tuple[str, Any], ...]):
    """An object's pairs of name and value, in their order."""


class JsonNumber(str):
    """A number as it was written."""

    @property
    def is_whole(self) -> bool:
        return self.lstrip("-").isdigit()


class Broken(ValueError):
    def __init__(self, rest: str) -> None:
        # The text from the fault on.
        self.rest = rest
        # What has been read of each array or object that is open at the fault, the innermost first.
        self.unfinished: list[Any] = []


class _JsonReader:
    def __init__(self, text: str, by_schema: bool) -> None:
        self.text, self.by_schema, self.at = text, by_schema, 0

    def token(self, *allowed: str) -> str:
        space = _SPACE.match(self.text, self.at)
        start = space.end() if space else self.at
        found = _TOKEN.match(self.text, start) or (_NOT_FINITE.match(self.text, start) if self.by_schema else None)
        if not found or (allowed and found[0] not in allowed) or (min(found[0]) < " " and self.by_schema):
            raise Broken(self.text[start:])
        self.at = found.end()
        return found[0]

    def value(self, token: str) -> Any:
        if token in ("[", "{"):
            return self._items("]" if token == "[" else "}")
        if token[0] in "\"'":
            body = re.sub(r"\\.|\"", lambda found: {"\\'": "'", '"': '\\"'}.get(found[0], found[0]), token[1:-1])
            text = json.loads(f'"{body}"', strict=False)
            if re.search("[\ud800-\udfff]", text):
                raise inexact("half a character in JSON")
            return text
        if token in "]}:,":
            raise Broken(self.text[self.at - 1 :])
        return json.loads(token) if token in ("true", "false", "null") else JsonNumber(token)

    def _items(self, closing: str) -> Any:
        items: list[Any] = []
        finished = list if closing == "]" else JsonMembers
        try:
            self._read_into(items, closing)
        except Broken as fault:
            fault.unfinished.append(finished(items))
            raise
        return finished(items)

    def _read_into(self, items: list[Any], closing: str) -> None:
        token = self.token()
        while items or token != closing:
            if closing == "}":
                if token[0] not in "\"'":
                    raise Broken(self.text[self.at - len(token) :])
                self.token(":")
                items.append((self.value(token), self.value(self.token())))
            else:
                items.append(self.value(token))
            if self.token(",", closing) == closing:
                break
            token = self.token()


def read(text: str, by_schema: bool = False) -> Any:
    """Return the first value of the text, or raise `Broken`.

    The functions with a schema take NaN and Infinity without quotes, and refuse control characters.
    """
    reader = _JsonReader(text, by_schema)
    value = reader.value(reader.token())
    if isinstance(value, JsonNumber) and text[reader.at : reader.at + 1].strip(" \t\r\n"):
        raise Broken(text[reader.at :])
    return value


def written(value: Any) -> str:
    if isinstance(value, JsonMembers):
        return "{" + ",".join(f"{written(name)}:{written(each)}" for name, each in value) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(written, value)) + "]"
    if isinstance(value, JsonNumber):
        return ("0" if value == "-0" else str(value)) if value.is_whole else _double(value)
    # Characters beyond the basic plane are escaped, and escapes are in upper case.
    text = re.sub("[^\x00-\uffff]", lambda found: json.dumps(found[0])[1:-1], json.dumps(value, ensure_ascii=False))
    return re.sub(r"\\u(....)|\\.", lambda found: f"\\u{found[1].upper()}" if found[1] else found[0], text)


def _double(text: str) -> str:
    if _NOT_FINITE.match(text):
        return f'"{text}"'
    number = float(text)
    if not number or 1e-3 <= abs(number) < 1e7:
        return repr(number)
    if not 1e-300 < abs(number) < 2**54:
        raise inexact(f"the JSON number {text}")
    digits, _, power = f"{Decimal(repr(number)).normalize():E}".partition("E")
    return f"{digits if '.' in digits else digits + '.0'}E{int(power)}"
