"""Indent a model's SQL, and break the lines that are too long, such as translated expressions.

Only white space and needless quotes change. DuckDB's tokenizer finds the words, so literals are never touched.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import duckdb

INDENT = "    "
_WIDTH = 100
_CLOSERS = {"(": ")", "[": "]", "{": "}", "case": "end"}
_JOINS = {"join", "left", "full", "semi", "anti", "cross"}
_CLAUSES = {"select", "from", "on", "where", "group", "having", "qualify", "order", "rows", "union", *_JOINS}
# Where what follows one of these does not fit on its line, it goes below it.
_HEADS = {"select", "distinct", "on", "where", "by", "having", "qualify", "when", "then", "else"}
# The places to break a line, best first, told by the words before and after.
_BREAKS: Sequence[Callable[[str, str], bool]] = (
    lambda before, after: after in _CLAUSES and before not in _JOINS and before != "distinct",
    lambda _, after: after in ("when", "else"),
    lambda _, after: after == "then",
    lambda before, after: before in _HEADS and after not in ("distinct", "from"),
    lambda before, _: before == ",",
    lambda _, after: after == "or",
    lambda _, after: after in ("and", "||"),
)


class _Part(NamedTuple):
    """A word or sign or, with `inside`, everything from a bracket or `case` to its end."""

    text: str
    space_after: str
    inside: Sequence["_Part"] = ()


# `easyfabric build` renders every model twice: to write it, and when the plugin compares it.
@cache
def with_line_breaks(sql: str, indent: str = "") -> str:
    encoded = sql.encode()
    groups: list[list[_Part]] = [[]]
    # The clause that is being read at each depth. In a SELECT, each column gets a line.
    clauses: dict[int, str] = {}
    for start, end in pairwise([*(start for start, _ in duckdb.tokenize(sql)), len(encoded)]):
        written, group = encoded[start:end].decode(), groups[-1]
        # A comment needs its line end.
        text = written if written.startswith("--") else written.rstrip(" \n")
        space = "\n" if "\n" in written[len(text) :] else " " * (text != written or text == ",")
        if text in _CLAUSES and not (group and group[-1].text == "distinct"):
            clauses[len(groups)] = text
        elif text == "," and clauses.get(len(groups)) == "select":
            space = "\n"
        part = _Part(_without_needless_quotes(text), space)
        if text in _CLOSERS:
            groups.append([part])
            clauses[len(groups)] = ""
        elif len(groups) > 1 and text == _CLOSERS[group[0].text]:
            inside = [*groups.pop(), part]
            groups[-1].append(_Part(_joined(inside), space, inside))
        else:
            group.append(part)
    return "\n".join(_lines([part for group in groups for part in group], indent))


@cache
def _without_needless_quotes(text: str) -> str:
    name = text[1:-1]
    is_plain = text[0] == '"' and name.isascii() and name.isidentifier()
    return name if is_plain and duckdb.tokenize(name) == [(0, duckdb.token_type.identifier)] else text


def _joined(parts: Sequence[_Part]) -> str:
    return "".join([part.text + part.space_after for part in parts[:-1]]) + parts[-1].text


def _lines(parts: Sequence[_Part], indent: str) -> Iterator[str]:
    line = indent + _joined(parts)
    # What sql/ has written on several lines stays on several.
    if len(line) <= _WIDTH and "\n" not in line:
        yield line
        return
    for is_break in _BREAKS:
        if starts := [at for at in range(1, len(parts)) if is_break(parts[at - 1].text, parts[at].text)]:
            for start, end in pairwise([0, *starts, len(parts)]):
                is_below = start > 0 and (parts[start].text in ("on", "then") or parts[start - 1].text in _HEADS)
                yield from _lines(parts[start:end], indent + INDENT * is_below)
            return
    at = max(range(len(parts)), key=lambda at: len(parts[at].text) * (len(parts[at].inside) > 2))
    if len(parts[at].inside) <= 2:
        yield line
        return
    opener, *inside, closer = parts[at].inside
    yield from _lines([*parts[:at], opener], indent)
    yield from _lines(inside, indent + INDENT)
    yield from _lines([closer, *parts[at + 1 :]], indent)
