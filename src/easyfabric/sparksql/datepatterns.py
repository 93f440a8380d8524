"""Java date patterns, as Spark reads and writes them."""

import re
from dataclasses import dataclass
from functools import lru_cache

from easyfabric.sparksql.contract import TranslationError, unsupported
from easyfabric.sqltext import literal

_TOKEN = re.compile(r"([A-Za-z])\1*|'(?:[^']|'')*'|.", re.DOTALL)
_MONTHS = "January|February|March|April|May|June|July|August|September|October|November|December"
_SHORT_MONTHS = "|".join(month[:3] for month in _MONTHS.split("|"))
_FIELDS = ("year", "yy", "month", "day", "yday", "hour", "hour12", "half", "minute", "second", "fraction", "east")
_HOURS_MINUTES = r"[+-]\d\d[0-5]\d"
_HOURS_COLON_MINUTES = r"[+-]\d\d:[0-5]\d"


@dataclass(frozen=True)
class _FieldFormat:
    field: str
    shape: str
    strptime: str | None = None
    # For a field of digits, whether its width is "fixed" or "varying".
    width: str | None = None


def _number(field: str, letter: str, padded: str, bare: str, strptime: str | None) -> dict[str, _FieldFormat]:
    return {
        letter: _FieldFormat(field, bare, strptime, "varying"),
        letter * 2: _FieldFormat(field, padded, strptime, "fixed"),
    }


_READERS = {
    "y": _FieldFormat("year", r"[1-9]\d{0,3}|0[1-9]", None, "varying"),
    "yy": _FieldFormat("yy", r"\d\d", "%y", "fixed"),
    "yyy": _FieldFormat("year", r"[1-9]\d{2,3}", None, "varying"),
    "yyyy": _FieldFormat("year", r"[1-9]\d{3}|0[1-9]\d\d|00[1-9]\d|000[1-9]", "%Y", "varying"),
    **_number("month", "M", "0[1-9]|1[0-2]", "0?[1-9]|1[0-2]", "%m"),
    **_number("month", "L", "0[1-9]|1[0-2]", "0?[1-9]|1[0-2]", "%m"),
    "MMM": _FieldFormat("month", _SHORT_MONTHS, "%b"),
    "MMMM": _FieldFormat("month", _MONTHS, "%B"),
    **_number("day", "d", r"0[1-9]|[12]\d|3[01]", r"0?[1-9]|[12]\d|3[01]", "%d"),
    "D": _FieldFormat("yday", r"\d{1,3}", None, "varying"),
    "DD": _FieldFormat("yday", r"\d{2,3}", None, "varying"),
    "DDD": _FieldFormat("yday", r"\d{3}", None, "fixed"),
    **_number("hour", "H", r"[01]\d|2[0-3]", r"[01]?\d|2[0-3]", "%H"),
    **_number("hour", "k", r"0[1-9]|1\d|2[0-4]", r"0?[1-9]|1\d|2[0-4]", None),
    **_number("hour12", "h", "0[1-9]|1[0-2]", "0?[1-9]|1[0-2]", "%I"),
    **_number("hour12", "K", r"0\d|1[01]", r"0?\d|1[01]", None),
    **_number("minute", "m", r"[0-5]\d", r"[0-5]?\d", "%M"),
    **_number("second", "s", r"[0-5]\d", r"[0-5]?\d", "%S"),
    **{"S" * n: _FieldFormat("fraction", rf"\d{{1,{n}}}", "%f" if n <= 6 else None, "varying") for n in range(1, 10)},
    "a": _FieldFormat("half", "AM|PM", "%p"),
    "X": _FieldFormat("east", r"Z|[+-]\d\d(?:[0-5]\d)?"),
    "XX": _FieldFormat("east", f"Z|{_HOURS_MINUTES}"),
    "XXX": _FieldFormat("east", f"Z|{_HOURS_COLON_MINUTES}"),
    "x": _FieldFormat("east", r"[+-]\d\d(?:[0-5]\d)?"),
    "xx": _FieldFormat("east", _HOURS_MINUTES),
    "xxx": _FieldFormat("east", _HOURS_COLON_MINUTES),
    **{"Z" * n: _FieldFormat("east", _HOURS_MINUTES) for n in (1, 2, 3)},
    **dict.fromkeys(("ZZZZZ", "XXXXX"), _FieldFormat("east", rf"Z|{_HOURS_COLON_MINUTES}(?::[0-5]\d)?")),
    **dict.fromkeys(("z", "zz", "zzz", "VV"), _FieldFormat("east", f"(?-i:Z|UTC|GMT)|{_HOURS_COLON_MINUTES}")),
}

# Text that Java may read and the shapes above do not: signed years, extra leading zeros, names of zones.
_BEYOND = {
    "y": r"[+-]?\d+",
    "yyy": r"[+-]?\d{3,}",
    "yyyy": r"\+\d{5,}|-\d{4,}|\d{4}",
    **dict.fromkeys(("z", "zz", "zzz", "VV"), ".+"),
}


@dataclass(frozen=True)
class DateParser:
    """How to read text in one Java pattern."""

    pattern: str
    # A regular expression without groups that the whole text must match.
    shape: str
    # The same with a group for each of `fields`.
    grouped: str
    fields: tuple[str, ...]
    strptime: str | None
    # Matches all that `shape` does, and text on which Java's answer is not known.
    wider_shape: str
    # Java gives all the digits of `yyyyMd` to the year, so such a pattern reads nothing.
    reads_nothing: bool

    def sql(self, text: str, with_offset: bool = True) -> str:
        """Return SQL that parses the text as a TIMESTAMP, or gives NULL if it does not fit.

        The result is in UTC. If `with_offset` is false, it is the time as written.
        """
        if self.strptime:
            parsed = f"spark_strptime({text}, {literal(self.shape)}, {literal(self.strptime)})"
            return f"spark_this_century({parsed})" if "yy" in self.fields else parsed
        absent = [field for field in _FIELDS if field not in self.fields]
        names = ", ".join(map(literal, ("matched", *self.fields, *absent)))
        shape = literal(f"(?i)^({self.grouped}){'()' * len(absent)}$")
        return f"spark_read_fields({text}, {shape}, [{names}], {str(with_offset).lower()})"


def pattern_tokens(pattern: str) -> list[tuple[str, str]]:
    """Split a pattern into pairs of a kind (`field`, `text`, `[` or `]`) and its text."""
    tokens = []
    depth = 0
    for match in _TOKEN.finditer(pattern):
        token = match.group()
        if match.group(1):
            if token[0] in "YWwuec":
                hint = " Use yyyy for the year." if token[0] in "Yu" else ""
                if "%" in pattern:
                    hint = " Write a Java pattern, such as dd-MM-yyyy for %d-%m-%Y."
                raise TranslationError(f"Spark refuses the letter {token[0]} in the date pattern '{pattern}'.{hint}")
            if token[0] not in "GyDMLdQqEFahKkHmsSVzOXxZ":
                raise TranslationError(
                    f"{token[0]} is not allowed in the date pattern '{pattern}'. Put literal text in single quotes."
                )
            tokens.append(("field", token))
        elif token in "'{}#" or (token == "]" and not depth):
            raise TranslationError(f"The date pattern '{pattern}' has a stray {token}. Remove it, or quote it.")
        elif token in "[]":
            depth += 1 if token == "[" else -1
            tokens.append((token, token))
        else:
            tokens.append(("text", token[1:-1].replace("''", "'") or "'" if token[0] == "'" else token))
    return tokens + [("]", "]")] * depth


def escape_regex(text: str) -> str:
    """Escape text for a regular expression, in a way that Java and RE2 read alike."""
    return re.sub(r"[\\.^$*+?()\[\]{}|]", r"\\\g<0>", text)


@lru_cache(maxsize=256)
def date_parser(pattern: str) -> DateParser:
    shape = grouped = wider = layout = ""
    fields: list[str] = []
    strptime_can = True
    reads_nothing = False
    digits: list[str] = []
    for kind, token in pattern_tokens(pattern):
        if kind != "field":
            piece = token_shape(kind, token)
            shape, grouped, wider = shape + piece, grouped + piece, wider + piece
            layout += token.replace("%", "%%")
            # strptime matches letters in one case only.
            strptime_can &= kind == "text" and not any(char.isalnum() for char in token)
            if kind == "text":
                digits = []
            continue
        if token[0] in "EFQq":
            raise TranslationError(f"Spark can write {token} but not read it: remove it from the pattern '{pattern}'.")
        reader = _READERS.get(token)
        if reader is None or reader.field in fields:
            raise unsupported(f"{'A second ' if reader else ''}{token} in the date pattern '{pattern}'")
        fields.append(reader.field)
        digits = [*digits, token] if reader.width else []
        varying = [each for each in digits if _READERS[each].width == "varying"]
        reads_nothing |= len(varying) > 1
        strptime_can &= bool(reader.strptime) and not (len(digits) > 1 and set(varying) - {"yyyy"})
        shape += f"(?:{reader.shape})"
        grouped += f"({reader.shape})"
        zeros = "0*" if len(token) == 1 and reader.width and token != "S" else ""
        wider += f"{zeros}(?:{_BEYOND.get(token, reader.shape)})"
        layout += reader.strptime or ""
    found = set(fields)
    if not found or any(clash <= found for clash in ({"year", "yy"}, {"hour", "hour12"}, {"yday", "day"})):
        raise unsupported(f"The date pattern '{pattern}'")
    strptime_can &= bool(found & {"year", "yy"}) and ("hour12" in found) == ("half" in found)
    if strptime_can:
        # strptime checks the ranges itself, and the shorter shape is easier to read.
        shape = "".join(_loose_shape(kind, token) for kind, token in pattern_tokens(pattern))
    return DateParser(
        pattern,
        f"(?i){shape}" if re.search("[A-Za-z]", shape.replace(r"\d", "")) else shape,
        grouped,
        tuple(fields),
        layout if strptime_can else None,
        f"(?i){wider}",
        reads_nothing,
    )


def token_shape(kind: str, token: str) -> str:
    """Return a regular expression without groups for one token of a pattern that `date_parser` accepts."""
    if kind == "field":
        return f"(?:{_READERS[token].shape})"
    return {"[": "(?:", "]": ")?"}.get(kind) or escape_regex(token)


def _loose_shape(kind: str, token: str) -> str:
    if kind == "text":
        return escape_regex(token)
    if token in ("dd", "MM"):
        return r"\d\d"
    shape = _READERS[token].shape
    return f"(?:{shape})" if "|" in shape else shape


_WRITERS = {
    "yy": "%y", "yyyy": "%Y", "M": "%-m", "MM": "%m", "MMM": "%b", "MMMM": "%B", "L": "%-m", "LL": "%m", "LLL": "%b",
    "LLLL": "%B", "d": "%-d", "dd": "%d", "D": "%-j", "DDD": "%j", "E": "%a", "EE": "%a", "EEE": "%a", "EEEE": "%A",
    "H": "%-H", "HH": "%H", "h": "%-I", "hh": "%I", "m": "%-M", "mm": "%M", "s": "%-S", "ss": "%S", "a": "%p",
    "SSS": "%g", "SSSSSS": "%f", "SSSSSSS": "%f0", "SSSSSSSS": "%f00", "SSSSSSSSS": "%f000", "G": "AD", "GG": "AD",
    "GGG": "AD", "GGGG": "Anno Domini", "X": "Z", "XX": "Z", "XXX": "Z", "XXXX": "Z", "XXXXX": "Z", "x": "+00",
    "xx": "+0000", "xxx": "+00:00", "xxxx": "+0000", "xxxxx": "+00:00", "Z": "+0000", "ZZ": "+0000", "ZZZ": "+0000",
    "ZZZZ": "GMT", "ZZZZZ": "Z", "O": "GMT", "OOOO": "GMT", "VV": "UTC", "z": "UTC", "zz": "UTC", "zzz": "UTC",
    "zzzz": "Coordinated Universal Time",
}  # fmt: skip
_COMPUTED = {
    "y": "year($0)::varchar",
    "yyy": "printf('%03d', year($0))",
    "yyyyy": "printf('%05d', year($0))",
    "DD": "printf('%02d', dayofyear($0))",
    "k": "((hour($0) + 23) % 24 + 1)::varchar",
    "kk": "printf('%02d', (hour($0) + 23) % 24 + 1)",
    "K": "(hour($0) % 12)::varchar",
    "KK": "printf('%02d', hour($0) % 12)",
    **{"S" * n: f"left(strftime($0, '%f'), {n})" for n in (1, 2, 4, 5)},
    **dict.fromkeys(("Q", "q"), "quarter($0)::varchar"),
    **dict.fromkeys(("QQ", "qq"), "'0' || quarter($0)"),
    "QQQ": "'Q' || quarter($0)",
    "QQQQ": "['1st', '2nd', '3rd', '4th'][quarter($0)] || ' quarter'",
}


def date_writer(pattern: str) -> str:
    """Return a template that formats the TIMESTAMP `$0` with a Java pattern."""
    pieces = []
    layout = ""
    for kind, token in pattern_tokens(pattern):
        if kind == "text":
            layout += token.replace("%", "%%")
        elif token in _WRITERS:
            layout += _WRITERS[token]
        elif token in _COMPUTED:
            pieces += [f"strftime($0, {literal(layout)})"] if layout else []
            pieces.append(_COMPUTED[token])
            layout = ""
        elif kind == "field":
            raise unsupported(f"{token} in the date pattern '{pattern}'")
    pieces += [f"strftime($0, {literal(layout)})"] if layout else []
    return f"({' || '.join(pieces)})" if pieces else "left($0::varchar, 0)"
