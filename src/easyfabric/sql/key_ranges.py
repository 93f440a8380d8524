"""Conditions on a key column that let DuckDB skip row groups by their statistics.

A condition keeps all versions of a key or none, so it can be applied before any step that works key by key.
"""

import heapq
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from operator import itemgetter
from typing import TypeVar

from easyfabric.sqltext import literal, quote

Key = TypeVar("Key", str, int)

EVERY_KEY = "true"
# Each range costs two comparisons for each row that is read.
_MOST_RANGES = 8


@dataclass(frozen=True)
class RowGroup:
    """The least and the greatest text of a key column in a row group."""

    least: str
    greatest: str
    rows: int


def where(rows: str, condition: str) -> str:
    return rows if condition == EVERY_KEY else f"(select * from {rows} where {condition})"


def all_of(*conditions: str) -> str:
    return " and ".join(condition for condition in conditions if condition != EVERY_KEY) or EVERY_KEY


def covering(column: str, spans: Sequence[tuple[Key, Key]], *, or_null: bool) -> str:
    """Return a condition that holds for every value in these spans, and leaves out the widest gaps between them."""
    # Numbers that are stored as text sort in numeric order only among those of the same length.
    spans = sorted(spans, key=lambda span: (len(span[0]) if isinstance(span[0], str) else 0, span))
    gaps: list[int] = [_gap(before[1], after[0]) for before, after in pairwise(spans)]
    cuts: list[int] = heapq.nlargest(_MOST_RANGES - 1, range(1, len(spans)), key=lambda at: gaps[at - 1])
    parts = [spans[start:end] for start, end in pairwise([0, *sorted(cuts), len(spans)]) if start < end]
    ranges: list[tuple[Key, Key]] = []
    # As text, the ranges of numbers with different lengths mostly overlap. Joined, they take fewer comparisons.
    for low, high in sorted((min(part)[0], max(map(itemgetter(1), part))) for part in parts):
        if ranges and low <= ranges[-1][1]:
            ranges[-1] = ranges[-1][0], max(high, ranges[-1][1])
        else:
            ranges.append((low, high))
    # SQL text cannot hold a zero byte.
    if any("\0" in str(bound) for bounds in ranges for bound in bounds):
        return EVERY_KEY
    tests: list[str] = [f"{quote(column)} between {_sql(low)} and {_sql(high)}" for low, high in ranges]
    return f"({' or '.join([*tests, *([f'{quote(column)} is null'] if or_null else [])]) or 'false'})"


def _gap(before: Key, after: Key) -> int:
    if isinstance(before, int):
        return after - before
    if len(before) != len(after):
        return 1
    for at, character in enumerate(before):
        if character != after[at]:
            return -at
    return -len(after)


def _sql(value: str | int) -> str:
    return literal(value) if isinstance(value, str) else str(value)


def slice_starts(groups: Sequence[RowGroup], slices: int) -> list[str]:
    """Return the keys at which each slice but the first starts, so that all have about as many of the rows."""
    groups = sorted(groups, key=lambda group: group.least)
    before = [0, *accumulate(group.rows for group in groups)]
    chosen = (bisect_right(before, before[-1] * number // slices) - 1 for number in range(1, slices))
    return sorted({groups[index].least for index in chosen if index > 0 and "\0" not in groups[index].least})


def times_read(groups: Sequence[RowGroup], starts: Sequence[str]) -> float:
    """Return how often the average row is read when each slice reads the row groups that it overlaps."""
    reads = (1 + bisect_right(starts, group.greatest) - bisect_right(starts, group.least) for group in groups)
    return sum(times * group.rows for times, group in zip(reads, groups, strict=True)) / sum(g.rows for g in groups)


def slices_at(column: str, starts: Sequence[str]) -> list[str]:
    """Return conditions of which every key meets exactly one."""
    if not starts:
        return [EVERY_KEY]
    name, bounds = quote(column), list(map(literal, starts))
    inner = [f"({name} >= {start} and {name} < {end})" for start, end in pairwise(bounds)]
    return [f"({name} < {bounds[0]} or {name} is null)", *inner, f"({name} >= {bounds[-1]})"]


def hash_slices(key: Sequence[str], slices: int) -> list[str]:
    """Return conditions of which every key meets exactly one. They skip no row groups."""
    return [f"hash({', '.join(map(quote, key))}) % {slices} = {number}" for number in range(slices)]
