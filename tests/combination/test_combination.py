"""Random moves on every kind of object, each followed by all checks. docs/internals/testing.md says how to run more."""

import os
from functools import cache
from types import SimpleNamespace

import projects
import pytest
from combination import backup_moves, checks, feed_moves, moves, reference_moves  # noqa: F401
from combination.world import MODES, World

from easyfabric.engines import database
from easyfabric.lake.log import delta_log
from easyfabric.lake.parquet import edit
from easyfabric.load.history import live_rows
from easyfabric.load.silver import file_edits, merge

STEPS = int(os.environ.get("COMBINATION_STEPS", "0"))
FIRST, _, LAST = os.environ.get("COMBINATION_SEEDS", f"0-{len(MODES) - 1}").partition("-")
LEFT_OUT = os.environ.get("COMBINATION_WITHOUT", "").split()
FAVOURED = os.environ.get("COMBINATION_FAVOUR", "").split()
# A command also sweeps, which takes as long as the steps, so only every third seed loads through one.
DOORS = os.environ.get("COMBINATION_DOOR", "load steps steps").split()


@pytest.fixture(scope="module", autouse=True)
def one_database(tmp_path_factory):
    """Let loads, commands and `verify` share a database, as opening theirs would take a third of the time."""
    shared = database.open_database(tmp_path_factory.mktemp("database"), threads="1")
    with shared, pytest.MonkeyPatch.context() as patch:
        patch.setattr(projects, "_database", lambda: shared)
        patch.setattr(database, "connect", lambda project, **settings: shared.cursor())
        patch.setattr(database, "sparksql", SimpleNamespace(install=lambda con: None))
        patch.setattr(database, "read_profile", cache(database.read_profile))
        yield


@pytest.fixture(autouse=True)
def versions_parsed_once(monkeypatch):
    """Every load, model and command still finds a table's log files itself, but delta-rs parses the same ones once."""
    parsed, parse = {}, delta_log.TableVersion

    def version_of(table, version, segment=None, content=None, transactions=None, opened=None):
        # A handle that a commit has moved on is not kept, so that `verify` does not depend on it.
        if segment is None or opened is not None:
            return parse(table, version, segment, content, transactions, opened)
        if (table.uri, segment) not in parsed:
            parsed[table.uri, segment] = parse(table, version, segment, content, transactions)
        return parsed[table.uri, segment]

    monkeypatch.setattr(delta_log, "TableVersion", version_of)


def draw(world):
    """Return a move that is possible now, paused before it acts, and its description."""
    weights = {move: weight for move, weight in moves.MOVES.items() if move.__name__ not in LEFT_OUT}
    weights |= {move: 4 * weight for move, weight in weights.items() if move.__name__ in FAVOURED}
    while True:
        [move] = world.chance.choices(list(weights), weights.values()) if world.source.events else [moves.deliver]
        acting = move(world)
        if (details := next(acting, None)) is not None:
            return acting, f"{move.__name__} {details}"


def seed_and_mode(seed):
    return f"{seed}-{list(MODES)[seed % len(MODES)].replace(',', '').replace(' ', '_')}"


@pytest.mark.parametrize("seed", range(int(FIRST), int(LAST or FIRST) + 1), ids=seed_and_mode)
def test_no_move_harms_a_row_or_shows_a_secret(tmp_path, monkeypatch, request, seed):
    if seed % 2:
        monkeypatch.setattr(live_rows, "FEWEST_VERSIONS_TO_CACHE", 2)
        # Even the smallest file of Silver.dbo is then edited, as large ones are.
        monkeypatch.setattr(merge, "SMALL_FILE_BYTES", 0)
        monkeypatch.setattr(file_edits, "SMALLEST_FILE_BYTES", 0)
        monkeypatch.setattr(edit, "FEWEST_GROUP_ROWS", 1)
    door = DOORS[sum(divmod(seed, len(MODES))) % len(DOORS)]
    world, story = World(tmp_path / "project", seed, request.getfixturevalue, door), []
    # Starting a server takes as long as a few steps.
    steps = STEPS or (3 if world.source.fixtures else 6)
    try:
        for step in range(1, steps + 1):
            acting, description = draw(world)
            story.append(f"{step:3} {description}")
            next(acting, None)
            checks.check_all(world)
            if world.is_settled and (not world.backups or world.chance.random() < 0.2):
                moves.back_up(world)
                story.append(f"    ({world.backups[-1].folder})")
    except (Exception, pytest.fail.Exception) as error:
        replay = f"COMBINATION_SEEDS={seed} COMBINATION_STEPS={step} COMBINATION_DOOR={door}"
        error.add_note("\n".join([f"{world.mode_name}. To replay, set {replay}", *story]))
        raise
