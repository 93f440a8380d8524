"""A new snapshot of Debezium, and the live keys that it lacks. All but the recording is model-written."""

import gzip
import json

import pytest
from debezium_recordings import play
from feeds import history
from projects import REPOSITORY, SKU_AND_QTY, TABLES

from easyfabric.errors import EasyFabricError


def event(op, sku, time, mark="false", qty=1):
    source = {"connector": "postgresql", "table": "stock", "ts_ms": time, "lsn": time, "snapshot": mark}
    return json.dumps({"after": {"sku": sku, "qty": qty}, "source": source, "op": op}) + "\n"


def snapshot(skus, time):
    marks = ["first", *["true"] * (len(skus) - 2), "last"]
    return [event("r", sku, time, mark) for sku, mark in zip(skus, marks, strict=True)]


def define(project, **settings):
    project.define("stock", SKU_AND_QTY, {"FileType": "json"}, SourceTable="*", FeedFormat="debezium", **settings)


def load(project, files):
    for name, events in files.items():
        project.write(f"lakehouse/Bronze/Files/stock/{name}.json", "".join(events))
    project.load("stock", only=TABLES[:2])


def deleted(project):
    return "".join(sorted(sku for sku, versions in history(project).items() if versions[-1] < 0))


def test_a_snapshot_over_several_builds_deletes_what_it_lacks_once_it_is_declared_whole(project):
    define(project)
    new = snapshot("abd", 30)
    load(project, {"1": snapshot("abcde", 10)})
    # The first attempt broke off, and e vanished before the second.
    with pytest.raises(EasyFabricError, match=r"2\.json has a snapshot that lacks 3 live keys.*marked as its last"):
        load(project, {"2": [event("r", "e", 20, "first"), *new[:2]]})
    with pytest.raises(EasyFabricError, match=r"3\.json ends a snapshot that lacks 2 live keys.*WholeSnapshots: true"):
        load(project, {"3": [new[2], event("c", "f", 40)]})
    define(project, WholeSnapshots=True, MaxDeletePercent=10)
    with pytest.raises(EasyFabricError, match="would delete 2 of 5 live keys"):
        load(project, {})
    project.load("stock", allow_deletes=True)
    assert history(project) == {"a": [1], "b": [1], "c": [1, -1], "d": [1], "e": [1, -1], "f": [1]}
    verified = project.command("verify")
    assert verified.exit_code == 0, verified.output
    before = history(project)
    load(project, {"4": [*snapshot("abcde", 10), *new]})
    assert history(project) == before


def test_silver_equals_the_table_after_the_real_debezium_lost_its_slot(project):
    recorded = json.loads(gzip.decompress((REPOSITORY / "tests/data/debezium/postgres-lost-slot.json.gz").read_bytes()))
    *_, before, after = loads = recorded["loads"]
    play(project, recorded, [before | {"file": "".join(load["file"] for load in loads[:-1])}, after])


OLD = snapshot("abcd", 10)
FIRST, MIDDLE, LAST = snapshot("abd", 30)


@pytest.mark.parametrize(
    ("files", "settings", "expected"),
    [
        ([[*OLD, FIRST, MIDDLE, LAST]], {}, "c"),
        ([OLD, [FIRST, LAST], [MIDDLE]], {}, "c"),
        ([OLD, [FIRST, MIDDLE, LAST]], {"HistorySettings": {"SourceFilterQuery": "sku <> 'd'"}}, "c"),
        ([OLD, [FIRST, MIDDLE, LAST]], {"WholeSnapshots": False}, ""),
        ([OLD, [event("r", "a", 40, "incremental")]], {}, ""),
    ],
    ids=["one file", "another partition", "last row filtered out", "not whole", "incremental"],
)
def test_which_keys_a_snapshot_deletes(project, files, settings, expected):
    define(project, **{"WholeSnapshots": True} | settings)
    load(project, {str(number): events for number, events in enumerate(files)})
    assert deleted(project) == expected


@pytest.mark.parametrize(
    ("events", "settings", "cause"),
    [
        ([MIDDLE, LAST], {}, "no file has its first row"),
        ([MIDDLE], {}, "no row is marked as its first or last"),
        ([FIRST, MIDDLE[:30] + "\n", LAST], {"MaxBadRows": 1}, "cannot be read whole"),
        ([FIRST, LAST], {"FeedTable": "sto*"}, "another table of FeedTable"),
    ],
    ids=["no first row", "no marks", "bad row", "shards"],
)
def test_a_doubtful_snapshot_deletes_nothing_and_check_says_so(project, events, settings, cause):
    define(project, WholeSnapshots=True, **settings)
    load(project, {"1": OLD, "2": events})
    assert not deleted(project)
    assert cause in " ".join(project.command("check").output.split())
    define(project, WholeSnapshots=True)
    (project.root / "lakehouse/Bronze/Files/stock/2.json").unlink()
    load(project, {"3": snapshot("abd", 50)})
    assert deleted(project) == "c"


@pytest.mark.parametrize(
    "files",
    [{"2": [FIRST, MIDDLE, LAST]}, {"2": [FIRST], "3": [MIDDLE], "4": [LAST]}, {"1": [*OLD, FIRST, MIDDLE, LAST]}],
    ids=["one file", "three files", "a grown file"],
)
def test_erased_people_may_be_a_snapshots_first_and_last_row(project, files):
    define(project, WholeSnapshots=True)
    load(project, {"1": OLD})
    assert project.command("erase", "t_stock", "--key", "a", "--key", "d", "--yes").exit_code == 0
    load(project, files)
    assert history(project) == {"b": [1], "c": [1, -1]}


def test_a_snapshot_without_a_last_row_is_refused_until_it_is_declared_complete(project):
    define(project)
    load(project, {"1": OLD})
    for settings in ({}, {"WholeSnapshots": True}):
        define(project, **settings)
        with pytest.raises(EasyFabricError, match="no row is marked as its last"):
            load(project, {"2": [FIRST, event("u", "a", 40, qty=2)]})
    project.load("stock", allow_deletes=True)
    assert (deleted(project), history(project)["a"]) == ("bcd", [1, 2])
