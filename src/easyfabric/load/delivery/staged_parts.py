"""Stage the parts of a delivery in their order. The rows of small files are gathered, and staged together."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import pyarrow as pa

from easyfabric.lake.parquet.stage import Staged, stage
from easyfabric.load.step import Step
from easyfabric.sources.row_sink import Row, text_array
from easyfabric.sql.dialect import DUCKDB
from easyfabric.sql.landing import LandingPlan

# The gathered values are staged when they take about this much memory.
GATHERED_BYTES = 64 << 20
_BYTES_PER_VALUE = 60


@dataclass(frozen=True)
class _HeldRows(Staged):
    """The rows of a small file, which are not written yet."""

    values: Sequence[Row] = ()

    @property
    def rows(self) -> int:
        return len(self.values)


class StagedParts:
    """A reader may try a file several times, or skip it. So a result of `stage` or `hold` counts only after `add`."""

    def __init__(self, step: Step, plan: LandingPlan, uncleaned: Sequence[str]) -> None:
        self._step, self._plan, self._uncleaned = step, plan, uncleaned
        self._labels = [field.label for field in plan.fields]
        self._parts: list[Staged] = []
        self._gathered: list[Row] = []
        self._gathered_bytes = 0
        self._numbered = 0

    def stage(self, source_sql: str) -> Staged:
        self._stage_gathered()
        sql, types = self._plan.read(source_sql, self._numbered, self._uncleaned)
        part = stage(self._step.con, sql, self._step.folder, types)
        self._numbered += part.rows
        return part

    def hold(self, rows: Sequence[Row]) -> Staged:
        return _HeldRows({}, (), rows)

    def add(self, part: Staged) -> None:
        if not isinstance(part, _HeldRows):
            self._parts.append(part)
            return
        self._gathered += part.values
        self._gathered_bytes += sum(_BYTES_PER_VALUE + len(value or "") for value in chain(*part.values))
        if self._gathered_bytes >= GATHERED_BYTES:
            self._stage_gathered()

    def together(self) -> Staged:
        self._stage_gathered()
        types = self._parts[0].types if self._parts else self._plan.read("", 0, self._uncleaned)[1]
        return Staged(types, [file for part in self._parts for file in part.files])

    def _stage_gathered(self) -> None:
        rows, self._gathered, self._gathered_bytes = self._gathered, [], 0
        if not rows:
            return
        con, name = self._step.con, f"gathered_{uuid.uuid4().hex}"
        columns = {f"c{index}": text_array(values) for index, values in enumerate(zip(*rows, strict=True))}
        con.register(name, pa.table(columns))
        try:
            self._parts.append(self.stage(f"select * from {name} as gathered({DUCKDB.listed(self._labels)})"))
        finally:
            con.unregister(name)
