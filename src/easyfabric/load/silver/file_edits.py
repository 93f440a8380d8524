"""Which of Silver.dbo's files are edited instead of written again by a query, and with which rows."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from easyfabric.lake import read
from easyfabric.lake.parquet.edit import edited_file
from easyfabric.lake.parquet.stage import StagedFile
from easyfabric.lake.snapshot import DataFile, Snapshot
from easyfabric.load.step import Step
from easyfabric.metadata.model import STAMP
from easyfabric.sql.silver import SilverPlan
from easyfabric.sqltext import quote

FILE_NUMBER, _ROW_NUMBER = quote("file number"), quote("row number")
# Smaller files are left to the query, which merges them.
SMALLEST_FILE_BYTES = 4 * 2**20
# The new rows are held in memory, outside DuckDB's limit. This is their size as Parquet.
_MOST_NEW_BYTES = 64 * 2**20


class Edit(NamedTuple):
    staged: StagedFile
    # Whether the file has its keys' new rows. Otherwise it only lacks the old ones.
    has_new_rows: bool


def stored_keys(step: Step, target: Snapshot) -> str:
    """Return a relation of each row's key and stamp, with its file and its position there."""
    outputs = f"*, file_row_number as {_ROW_NUMBER}"
    return read.numbered_by_file(step.con, target, [*step.table.key, STAMP], FILE_NUMBER, outputs)


def edit_files(
    step: Step, plan: SilverPlan, target: Snapshot, files: Sequence[DataFile], replaced: str, arriving: str
) -> dict[int, Edit]:
    """Edit those of `files` that allow it, and return them by their number. `replaced` are rows of `stored_keys`."""
    # A key column of this name hides DuckDB's own.
    has_positions = "file_row_number" not in map(str.lower, step.table.key)
    if target.table.is_remote or not has_positions or all(file.size < SMALLEST_FILE_BYTES for file in files):
        return {}
    stamp = quote(STAMP)
    pairs = f"{replaced} as old left join {arriving} as new on {plan.by_typed_key.same_key('old', 'new')}"
    found = step.engine.rows(
        f"select {FILE_NUMBER}, count(*), count(new.{stamp}), quantile_disc(old.{stamp}, 0.5) "
        f"from {pairs} group by all order by 1"
    )
    stored = target.files
    if sum(total * stored[at].size / (stored[at].rows or 1) for at, total, *_ in found) > _MOST_NEW_BYTES:
        return {}
    rows = step.con.sql(f"select {_ROW_NUMBER}, new.* from {pairs} order by {FILE_NUMBER}, 1").to_arrow_table()
    step.folder.mkdir(parents=True, exist_ok=True)
    ((threads,),) = step.engine.rows("select current_setting('threads')")
    with ThreadPoolExecutor(threads) as pool:
        started = {}
        for at, total, updated, usual_stamp in found:
            file, own, rows = stored[at], rows[:total], rows[total:]
            # Rows that change twice running are moved to a small file, where their next change costs less.
            change_often = file.stamps is not None and file.stamps[0] < usual_stamp == file.stamps[1]
            new = own if updated == total and not change_often else None
            if file in files and file.size >= SMALLEST_FILE_BYTES:
                path, positions = Path(target.table.uri, file.path), np.from_dlpack(own.column(0).combine_chunks())
                started[at] = pool.submit(edited_file, path, target.types, positions, new, step.folder), new is not None
    return {at: Edit(staged, has_new_rows) for at, (job, has_new_rows) in started.items() if (staged := job.result())}
