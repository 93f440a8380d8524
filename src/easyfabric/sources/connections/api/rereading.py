"""Read a list again where its rows may have moved between two pages, and join the reads.

When a row of an earlier page goes, the others move up and one of them is on no page that we get. When one is added,
another comes twice. Neither hits the same row in the next read, which tells them from a delete and from a duplicate.
"""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, TypeVar

from easyfabric.sources.connections.api.client import ApiClient
from easyfabric.sources.connections.api.reading import LIST, PAGE, Counts, Reading
from easyfabric.sources.connections.protocol import RowRequest
from easyfabric.sources.model import ReadError
from easyfabric.sqltext import quote

T = TypeVar("T")

MAX_READS = 4
_LIST, _PAGE, _ROW, _READ, _KEY = (quote(name) for name in (LIST, PAGE, "$row number", "$read number", "$row key"))
_UNSTABLE = (
    "Ask for an order that does not change, such as by the key, with a parameter under Query, or run again when the "
    "source is less busy."
)


class _Reads:
    """The rows of the reads so far."""

    def __init__(self, request: RowRequest[Any]) -> None:
        self._con = request.con
        labels = {field.label.lower(): quote(field.label) for field in request.fields}
        self._columns = ", ".join(labels.values())
        key = [labels[name.lower()] for name in request.stored.key if name.lower() in labels] if request.stored else []
        self.has_key = bool(key)
        # A feed has any number of rows for a key.
        self._identity = ", ".join(key) if key and not request.table.load_traits.is_feed else self._columns
        self._queries: list[str] = []

    def add(self, query: str) -> None:
        self._queries.append(query)

    def as_read(self, index: int) -> str:
        return f"select {self._columns} from ({self._queries[index]})"

    def repeats(self) -> int:
        """Count how often a key of the last read came again on a later page."""
        return self._count(f"select count(distinct ({_KEY}, {_PAGE})) - count(distinct {_KEY}) from {self._rows(-1)}")

    def lost_rows(self) -> bool:
        """Return whether the last read lacks a row of the one before it. If not, no delete made that one skip a row."""
        without = "except" if self.has_key else "except all"
        rest = f"select {_KEY} from {self._rows(-2)} {without} select {_KEY} from {self._rows(-1)}"
        return self._count(f"select count(*) from ({rest})") > 0

    def always_repeats_a_row(self) -> bool:
        """Return whether each read had the very same row on two pages of a list, which then leaves out another."""
        same = f"select * from ({self._always_repeated()}) where is_one_row"
        return self._count(f"select count(*) from ({same})") > 0

    def joined(self) -> str:
        """Select each key from the last page that had it. A true duplicate keeps its rows, for the load to judge."""
        last = len(self._queries) - 1
        if not last and not self.repeats():
            return self.as_read(0)
        newest = f"select {_KEY}, max(({_READ}, {_PAGE})) as newest from {self._all()} group by all"
        return (
            f"select {self._columns} from {self._all()} join ({newest}) using ({_KEY}) "
            f"where ({_READ}, {_PAGE}) = newest "
            f"or ({_READ} = {last} and {_KEY} in (select {_KEY} from ({self._always_repeated()}))) "
            f"order by {_READ}, {_ROW}"
        )

    def _always_repeated(self) -> str:
        """Some APIs start each page with the last row of the one before, which does not count."""
        repeated = (
            f"select {_KEY}, count(distinct hash({self._columns}, {_LIST})) = 1 as is_one_row from {self._all()} "
            f"group by {_KEY}, {_READ} "
            f"having min({_PAGE}) < max({_PAGE}) and not (is_one_row and max({_ROW}) - min({_ROW}) = 1)"
        )
        return (
            f"select {_KEY}, bool_and(is_one_row) as is_one_row from ({repeated}) group by {_KEY} "
            f"having count(*) = {len(self._queries)}"
        )

    def _rows(self, index: int) -> str:
        return (
            f"(select {self._columns}, md5_number(to_json([{self._identity}])) as {_KEY}, {_PAGE}::bigint as {_PAGE}, "
            f"{_LIST}, row_number() over () as {_ROW}, {index} as {_READ} from ({self._queries[index]}))"
        )

    def _all(self) -> str:
        return f"({' union all '.join(map(self._rows, range(len(self._queries))))})"

    def _count(self, sql: str) -> int:
        return int(self._con.execute(sql).fetchall()[0][0])


def read_rows(
    client: ApiClient, request: RowRequest[T], queries: Sequence[Mapping[str, str]] = ({},), *, is_whole: bool = True
) -> T:
    """Pass the object's rows to `request.consume`. Each query is a list, whose parameters add to Query.

    `is_whole` is false where the queries ask for only some rows, so that history cannot tell whether one is missing.
    """
    reads, counts, absent = _Reads(request), Counts(), None
    is_whole &= not request.table.load_traits.is_feed
    with ExitStack() as sinks:
        for number in range(1, MAX_READS + 1):
            reading = Reading(client, request if number == 1 else replace(request, warn=lambda _: None), queries)
            reads.add(reading.spool(sinks.enter_context(reading.sink())))
            if request.is_sample or (number == 1 and not _is_in_doubt(request, reading, reads, is_whole)):
                return request.consume(reads.as_read(0))
            repeats, is_last = reads.repeats(), number == MAX_READS
            earlier_counts, counts = counts, reading.counts
            if (is_wrong := counts.short or counts.surplus > repeats) or counts.has_changed:
                # A count that changes alike in two reads does not follow the rows.
                if counts == earlier_counts or (is_last and is_wrong):
                    raise ReadError(f"{counts.disagreements[0]}. Check Paging, or run again.")
                if not is_last:
                    continue
            if not reads.has_key:
                if number > 1 and not earlier_counts.disagreements and not reads.lost_rows():
                    return request.consume(reads.as_read(-2))
                continue
            rows = reads.joined()
            earlier_absent, absent = absent, request.stored.absent_keys(rows) if request.stored and is_whole else None
            if number == 1:
                is_settled = not repeats and absent == 0
            elif reads.always_repeats_a_row():
                raise ReadError(f"each read has the same row on two pages, so another may be on none. {_UNSTABLE}")
            else:
                # A busy source loses rows during every read. It repeats few, unlike one whose order is random.
                is_only_busy = is_last and repeats <= max(reading.items // 100, 1)
                is_settled = absent == 0 or (absent == earlier_absent and (is_only_busy or not reads.lost_rows()))
            if is_settled:
                return request.consume(rows)
    remedy = _UNSTABLE if reads.has_key else "Mark the columns that identify a row with IsPrimaryKey, or run again."
    raise ReadError(f"its rows moved between the pages during each of {MAX_READS} reads. {remedy}")


def _is_in_doubt(request: RowRequest[Any], reading: Reading, reads: _Reads, is_whole: bool) -> bool:
    """Return whether rows may have moved during the first read."""
    if reading.is_paged or reading.counts.disagreements:
        return True
    stored = request.stored
    if not (stored and is_whole and reads.has_key and reading.can_change_parent(stored.key)):
        return False
    return bool(reads.repeats() or stored.absent_keys(reads.as_read(0)))
