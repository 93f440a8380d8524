"""Bringing Silver.dbo up to date. Only the data files that hold a changed or deleted key are written again."""

from collections.abc import Sequence
from dataclasses import dataclass

from easyfabric.engines.engine import count, later_than, row_count
from easyfabric.lake.log.provenance import Commit
from easyfabric.lake.parquet.stage import Staged
from easyfabric.lake.snapshot import DataFile, Snapshot
from easyfabric.lake.upkeep.compaction import SMALL_FILE_BYTES, has_many_small_files
from easyfabric.lake.write.column_copy import in_pieces
from easyfabric.lake.write.rewrite import Rewrite, works_by_file
from easyfabric.load.nearby_keys import near_keys_of
from easyfabric.load.silver.file_edits import FILE_NUMBER, edit_files, stored_keys
from easyfabric.load.silver.state import SilverState
from easyfabric.load.step import Step, changes_summary
from easyfabric.sql.key_ranges import where
from easyfabric.sql.silver import SilverPlan

# What is written of the table is cut into files of this size, unless there would be more than eight.
PIECE_BYTES = 8 * 2**20


@dataclass(frozen=True)
class _Replaced:
    """The keys that leave the table or get a new row, and the files that hold them."""

    keys: str
    total: int
    files: Sequence[DataFile]


def merge_later_versions(step: Step, plan: SilverPlan, target: Snapshot, history: Snapshot, state: SilverState) -> None:
    engine, consumed = step.engine, SilverState.of(target).consumed
    later = f"(select * from {engine.relation(history, consumed)} where {later_than(engine, consumed)})"
    arriving, arrivals = engine.spool(plan.current(f"({plan.by_bronze_key.live(later)})"))
    replaced = _find_replaced(step, plan, target, _outdated_keys(step, plan, history, later))
    updated = 0
    if replaced.total and arrivals:
        updated = count(engine, f"({plan.by_typed_key.with_keys_of(replaced.keys, arriving)})")
    changes = {"inserted": arrivals - updated, "updated": updated, "deleted": replaced.total - updated}
    live_keys = row_count(engine, target) + arrivals - replaced.total
    committed = _write(step, plan, target, replaced, arriving, state)
    facts = {"rebuilt": False, "live_keys": live_keys, "commit": str(committed), **state.quarantine.facts}
    step.record("Silver", "dbo", "loaded", changes_summary(changes), **facts, **changes)


def in_files_to_replace(step: Step, staged: Staged) -> Staged:
    """Split staged rows of Silver.dbo into several files, so that a later load rewrites only some of them."""
    is_modest = sum(file.size for file in staged.files) <= 8 * PIECE_BYTES
    return in_pieces(staged, PIECE_BYTES) if is_modest and step.table.engine_traits.is_in_process else staged


def _outdated_keys(step: Step, plan: SilverPlan, history: Snapshot, later: str) -> str:
    """Return rows with the typed keys whose row in Silver.dbo, if they have one, is no longer current."""
    if not SilverState.of(history).has_non_canonical_keys:
        return later
    # A key such as 7 stays if it is live under another spelling, such as 007, which these loads did not touch.
    engine, typed = step.engine, plan.by_typed_key
    nearby = where(engine.relation(history), near_keys_of(engine, later, step.table.key, history))
    spellings, _ = engine.spool(typed.with_keys_of(plan.keys_only(nearby), later))
    untouched = plan.by_bronze_key.live(f"({plan.by_bronze_key.without_keys_of(spellings, later)})")
    return f"({typed.without_keys_of(plan.keys_only(later), f'({untouched})')})"


def _works_by_file(step: Step, target: Snapshot) -> bool:
    return step.table.engine_traits.is_in_process and works_by_file(target)


def _find_replaced(step: Step, plan: SilverPlan, target: Snapshot, leaving: str) -> _Replaced:
    engine, files = step.engine, target.files
    nearby = near_keys_of(engine, leaving, step.table.key, target)
    if not files or not _works_by_file(step, target):
        stored = plan.typed_keys(where(engine.relation(target), nearby))
        keys, total = engine.spool(plan.by_typed_key.with_keys_of(stored, leaving))
        return _Replaced(keys, total, files if total else ())
    keys, total = engine.spool(plan.by_typed_key.with_keys_of(where(stored_keys(step, target), nearby), leaving))
    numbers = engine.rows(f"select distinct {FILE_NUMBER} from {keys} order by 1")
    return _Replaced(keys, total, [files[number] for (number,) in numbers])


def _write(
    step: Step, plan: SilverPlan, target: Snapshot, replaced: _Replaced, arriving: str, state: SilverState
) -> Commit:
    def staged(*parts: str) -> Staged:
        return in_files_to_replace(step, step.engine.stage(" union all ".join(parts), target.table, plan.current_types))

    def kept(files: Sequence[DataFile]) -> str:
        part = Rewrite(target, files)
        rows = step.engine.relation(target) if part.is_whole else part.rows(step.con)
        return plan.by_typed_key.without_keys_of(rows, replaced.keys)

    large, small, edits = [], list(replaced.files), {}
    if _works_by_file(step, target) and (replaced.total or has_many_small_files(target, SMALL_FILE_BYTES)):
        # Rows that changed tend to change again, so they are kept apart from the large files.
        # The small files are written again with them, so that those do not pile up.
        large = [file for file in replaced.files if file.size >= SMALL_FILE_BYTES]
        small = [file for file in target.files if file.size < SMALL_FILE_BYTES]
        edits = edit_files(step, plan, target, large, replaced.keys, arriving)
    if with_new_rows := ", ".join(str(number) for number, edit in edits.items() if edit.has_new_rows):
        placed = where(replaced.keys, f"{FILE_NUMBER} in ({with_new_rows})")
        arriving = f"({plan.by_typed_key.without_keys_of(arriving, placed)})"
    written = in_files_to_replace(step, Staged(plan.current_types, [edit.staged for edit in edits.values()]))
    written += staged(*([kept(small)] if small else []), f"select * from {arriving}")
    edited = {target.files[number] for number in edits}
    if others := [file for file in large if file not in edited]:
        # Over remote files, DuckDB's join scatters the rows, and each later load would have to move every file.
        order = f" order by {step.engine.dialect.listed(step.table.key)}" if target.table.is_remote else ""
        written = staged(kept(others) + order) + written
    return Rewrite(target, [*large, *small]).commit(written, state.values).commit
