"""`easyfabric load --shard`: several sessions load one lakehouse, and `check` judges them as a whole."""

import json
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from projects import Project

from easyfabric.metadata import load_project
from easyfabric.report.load_runs import Night
from easyfabric.sql.load_order import shard_numbers

NAMES = "abcde"


def define(project, day):
    for name in NAMES:
        project.define(name)
        project.deliver(name, f"sku,qty\nA,{day}\nB,1\n")


def findings(project):
    return {each["kind"]: each["message"] for each in json.loads(project.command("check", "--json").stdout)["findings"]}


def test_shards_are_stable_and_keep_dependent_objects_together(project):
    project.define("first", SilverLoadOrder=1)
    project.define("second", SilverLoadOrder=2)
    project.define("plain")
    project.define("a_reader", HistorySettings={"SilverFilterQuery": "sku in (select sku from his.t_plain)"})
    tables = {table.name: table for table in load_project(project.root).objects}
    many = [replace(tables["t_plain"], name=f"t_{number}") for number in range(200)]
    for shards in range(2, 8):
        before = shard_numbers([tables["t_plain"], *many], shards)
        after = shard_numbers([*tables.values(), *many], shards)
        assert before.items() <= after.items()
        assert (after["t_first"], after["t_plain"]) == (after["t_second"], after["t_a_reader"])
        sizes = Counter(after.values())
        assert sorted(sizes) == list(range(1, shards + 1))
        assert max(sizes.values()) < 1.5 * len(after) / shards


@pytest.fixture(scope="module")
def night(tmp_path_factory):
    """A new lakehouse, after three processes have loaded it at once."""
    project = Project(tmp_path_factory.mktemp("shards"))
    define(project, 1)
    assert set(shard_numbers(load_project(project.root).objects, 3).values()) == {1, 2, 3}
    processes = [project.start("easyfabric", "load", "--shard", f"{shard}/3", forked=True) for shard in (1, 2, 3)]
    outputs = [process.communicate()[0] for process in processes]
    assert [process.returncode for process in processes] == [0, 0, 0], outputs
    assert "Warning" not in "".join(outputs)
    return project


def test_processes_at_once_load_each_object_once_and_count_it_when_all_have_ended(night):
    for name in NAMES:
        assert night.rows("Silver.dbo", name, "sku", "qty") == [("A", 1), ("B", 1)]
        assert len(night.loads(name, "Silver.dbo")) == 1
    counts = night.rows("Meta.dbo", "row_count_reconciliation", "counted_at", "objectname", "layer", "status")
    assert {status for *_, status in counts} == {"match"}
    assert len(set(counts)) == len(counts) == 2 * len(NAMES) * len({moment for moment, *_ in counts})
    assert findings(night) == {}


def test_check_fails_until_every_shard_of_the_next_night_has_passed(night):
    def load(shard, *arguments):
        return night.command("load", "--shard", f"{shard}/3", *arguments).exit_code

    numbers = shard_numbers(load_project(night.root).objects, 3)
    first = next(name for name in NAMES if numbers[f"t_{name}"] == 1)
    night.back_up(f"Bronze/Tables/his/t_{first}")
    night.load(first, "sku,qty\nA,7\nB,1\n")
    night.restore(f"Bronze/Tables/his/t_{first}")
    define(night, 2)
    assert (load(1), load(3, "--vars", "{allow_deletes: [nobody]}"), load(2)) == (0, 4, 0)
    assert "Shard 3/3 of the load that began at" in findings(night)["shard"]
    assert "could not start. The variable allow_deletes names nobody" in findings(night)["shard"]
    # A later shard is no new build, so it does not clear what an earlier one found.
    assert load(3) == 0
    assert list(findings(night)) == ["recovered"]

    assert (load(2), load(1)) == (0, 0)
    assert "Shard 3/3 of the load" in findings(night)["shard"]
    assert night.command("load").exit_code == 0
    assert findings(night) == {}


@pytest.mark.parametrize(
    ("earlier_id", "start", "is_included"),
    [
        (None, {"shard": 2}, True),
        (None, {"shard": 3}, True),
        (None, {"shard": 1}, False),
        (None, {"shard": 3, "shards": 4}, False),
        (None, {"shard": 3, "hours": 24}, False),
        ("monday", {"shard": 1, "given_id": "monday"}, True),
        ("monday", {"shard": 3, "given_id": "tuesday"}, False),
        ("monday", {"shard": 3}, True),
    ],
)
def test_which_starts_belong_to_a_night(earlier_id, start, is_included):
    night = Night(3, datetime(2025, 1, 1, tzinfo=UTC), earlier_id, {1: {"status": "passed"}, 2: {"status": "ended"}})
    row = {"shards": 3, "given_id": None, "logged_at": night.started + timedelta(hours=start.get("hours", 1))}
    assert night.includes(row | start) == is_included
