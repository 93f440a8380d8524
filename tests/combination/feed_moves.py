"""What the source of a change feed does. See moves.py for the form of a move."""

import json
from itertools import count

from combination.model import UNCHANGED
from combination.moves import back_up, move

# Enough for a refusal, also when the filter drops some.
_EVENTS_AFTER_A_RESTART = 36


def _order(row):
    return int(row["id"])


def _has_growing_files(mode):
    return mode.load == "changes" and mode.feed_format not in ("mirroring", "delta")


@move(3)
def grow_file(world):
    if _has_growing_files(world.mode) and not world.is_restored:
        yield "and build"
        world.source.append(world.source.new_events(world.model.is_erased))
        world.build()


@move(2)
def cut_last_event(world):
    source = world.source
    if _has_growing_files(world.mode) and world.is_settled and not source.is_cut and not world.mode.is_debezium:
        order = world.chance.choice(list(source.identities))
        yield f"of order {order}, and build with allow_deletes"
        source.append([source.update(order)], cut=True)
        world.expect_refusal("cut short")
        world.build()


@move(2)
def deliver_late_event(world):
    model, source = world.model, world.source
    # The sequence of an event that was in time is even.
    lasts = [v.row for v in model.newest().values() if v.restarts == source.restarts and int(v.row["seq"]) % 2 == 0]
    taken = {row["seq"] for file in source.files for row in file.rows}
    lasts = [row for row in lasts if str(int(row["seq"]) - 1) not in taken]
    if world.mode.is_sequenced and world.is_settled and lasts:
        last = world.chance.choice(lasts)
        yield f"of order {_order(last)}, and build"
        # No filter drops this quantity.
        event = source.new_row(_order(last)) | {"seq": str(int(last["seq"]) - 1), "qty": "1"}
        source.add_files([event])
        world.build()
        rejects = [row for row in world.project.records("Meta.dbo", "rejects") if row["rule_name"] == "late_event"]
        names = [json.loads(row["value"]).get(model.definition.stored_name) for row in rejects]
        assert names.count(event["name"]) == 1, f"{event} came late, and the rejects have {rejects}"
        assert "late event" in world.command("check", codes=(0, 1)).output


@move(1.5)
def restart_sequence(world):
    model, source = world.model, world.source
    lasts = [version.row for version in model.newest().values() if version.restarts == source.restarts]
    if world.mode.is_sequenced and world.is_settled and lasts and not source.is_cut:
        yield "and build with restart_sequence"
        # The request counts for a build's first delivery, so no rollback or restore goes further back than this.
        world.backups.clear()
        world.undoable_runs[:] = world.undoable_runs[-1:]
        back_up(world)
        # An old event that never became a version would pass for a new one, so those are not delivered again.
        source.events = list(filter(model.has_version, source.events))
        if not world.mode.loads_each_file_once:
            source.files.clear()
        source.restarts += 1
        source.sequence = count(min(int(row["seq"]) for row in lasts) // 2 * 2 - 2 * _EVENTS_AFTER_A_RESTART, 2)
        source.add_files([source.update(_order(row)) for row in world.chance.choices(lasts, k=_EVENTS_AFTER_A_RESTART)])
        world.expect_refusal("restart_sequence")
        world.build()


@move(3)
def make_table_anew(world):
    if world.mode.feed_format in ("mirroring", "delta") and not world.is_restored:
        yield "with changes that no event tells, and build"
        world.source.files.clear()
        world.source.change(world.model.is_erased)
        world.build()


@move(4)
def take_new_snapshot(world):
    source = world.source
    if world.mode.is_debezium and not world.is_restored:
        files = world.chance.choice([1, 2])
        yield f"after changes that no event tells, in {files} files, and build"
        source.new_events(world.model.is_erased)
        for order in list(source.identities):
            # A snapshot leaves out no value, and needs two rows to mark its first and its last.
            if source.rows[order]["salary"] == UNCHANGED if order in source.rows else len(source.rows) < 2:
                source.update(order)
        place, marks = next(source.sequence), ["first", *["true"] * (len(source.rows) - 2), "last"]
        rows = [
            row | {"op": "R", "read_at": (place, mark)} for row, mark in zip(source.rows.values(), marks, strict=True)
        ]
        rows[-1]["snapshot_rows"] = list(source.rows.values())
        for part in [rows] if files == 1 else [rows[:1], rows[1:]]:
            source.add_files(part)
        world.build()
