"""Files that were moved or loaded under another FileMode, and files whose names and times disagree."""

import hashlib
import os
import time

import pytest
from projects import TABLES

from easyfabric.errors import DeliveryRefused, UnreadableFile

FEED = {"LoadMode": "changes", "FileMode": "each", "SourceTable": "**/*.csv"}
START = time.time() - 100 * 3600


def put(project, name, qty, hour=None):
    path = project.write(f"lakehouse/Bronze/Files/stock/{name}", f"sku,qty\nA,{qty}\n")
    if hour is not None:
        os.utime(path, (START + hour * 3600,) * 2)
    return path


def load(project):
    project.load("stock", only=TABLES[:2])
    return [int(qty) for ((_, qty),) in project.history("stock", "qty")]


@pytest.mark.parametrize(
    ("target", "keeps_time"), [("in/archive/2025/1.csv", False), ("done/1.csv", True), ("in/1_loaded.csv", True)]
)
def test_a_moved_file_does_not_load_again_but_new_ones_with_its_bytes_do(project, target, keeps_time):
    project.define("stock", **FEED)
    first, _ = put(project, "in/1.csv", 1, 1), put(project, "in/2.csv", 2, 2)
    load(project)
    first.unlink()
    put(project, target, 1, 1 if keeps_time else None)
    assert load(project) == [1, 2]
    put(project, target, 1)
    put(project, "in/3.csv", 1)
    assert load(project) == [1, 2, 1]
    assert project.warnings == []


def test_dated_folders_may_repeat_a_file_and_a_doubtful_move_is_refused(project):
    project.define("stock", **FEED)
    for day, qty in enumerate((1, 2, 1, 3), start=1):
        path = put(project, f"2025-01-0{day}/stock.csv", qty, day)
        load(project)
        path.unlink()
    path = put(project, "done/stock.csv", 2)
    with pytest.raises(DeliveryRefused, match="unknown whether it was moved"):
        load(project)
    path.rename(path.with_name("stock_again.csv"))
    assert load(project) == [1, 2, 1, 3, 2]


@pytest.mark.parametrize("mode", ["latest", "together"])
def test_files_that_another_file_mode_loaded_do_not_load_again(project, mode):
    project.define("stock", FileMode=mode, BronzeKeyViolationAction="keepone")
    put(project, "1.csv", 1), put(project, "2.csv", 2)
    load(project)
    project.define("stock", FileMode="each")
    put(project, "1.csv", 1), put(project, "2.csv", 2), put(project, "3.csv", 3)
    assert load(project) == load(project) == [2, 3]


@pytest.mark.parametrize("mode", ["each", "latest"])
@pytest.mark.parametrize("is_late", [False, True])
def test_names_that_sort_against_their_times_are_refused(project, mode, is_late):
    project.define("stock", FileMode=mode)
    january, february = ("31-01.csv", 1, 1), ("01-02.csv", 2, 2)
    put(project, *(february if is_late else january))
    load(project)
    put(project, *(january if is_late else february))
    with pytest.raises(DeliveryRefused, match=r"01-02.csv is newer than 31-01.csv.*SourceOrder"):
        load(project)
    if not is_late:
        project.define("stock", FileMode=mode, SourceOrder=r"-(\d+)")
        assert load(project) == [1, 2]


@pytest.mark.parametrize("mode", ["each", "latest"])
def test_a_copy_that_resets_all_times_is_not_refused(project, mode):
    project.define("stock", FileMode=mode)
    put(project, "1.csv", 1, 2), put(project, "2.csv", 2, 1)
    load(project)
    put(project, "3.csv", 3, 10), put(project, "2.csv", 2, 11), put(project, "1.csv", 1, 12)
    assert load(project) == load(project)
    put(project, "4.csv", 4, 13)
    assert load(project)[-3:] == [2, 3, 4]


@pytest.mark.parametrize("target", ["in/archive", "done"])
def test_the_moved_parts_of_a_date_do_not_load_again(project, target):
    project.define("stock", FileMode="eachdate", SourceTable="**/*.csv", SnapshotDate=r"(\d{4}-\d\d-\d\d)")
    first, second = put(project, "in/2025-01-01_1.csv", 1), put(project, "in/2025-01-02_1.csv", 2)
    load(project)
    for path, qty in ((first, 1), (second, 2)):
        path.unlink()
        put(project, f"{target}/{path.name}", qty)
    assert load(project) == [1, 2]
    project.write("lakehouse/Bronze/Files/stock/in/2025-01-02_2.csv", "sku,qty\nB,7\n")
    put(project, "in/2025-01-03_1.csv", 1)
    project.load("stock", only=TABLES[:2])
    assert sorted(int(row["qty"]) for row in project.records("Bronze.his", "stock")) == [1, 1, 2, 7, 7]
    assert project.warnings == []


def test_the_copy_of_a_part_does_not_load_with_a_late_part(project):
    project.define("stock", FileMode="eachdate", SourceTable="**/*.csv", SnapshotDate=r"(\d{4}-\d\d-\d\d)")
    put(project, "2025-01-01_1.csv", 1)
    load(project)
    put(project, "archive/2025-01-01_1.csv", 1)
    project.write("lakehouse/Bronze/Files/stock/2025-01-01_2.csv", "sku,qty\nB,7\n")
    assert sorted(load(project)) == [1, 7]


@pytest.mark.parametrize(
    ("target", "is_gone", "expected"),
    [
        ("done/a.csv", True, [1, 2, 3]),
        ("in/a.1.csv", True, [1, 2, 3]),
        ("south/a.csv", False, [1, 2, 1, 2, 3]),
        ("in/b.csv", True, [1, 2, 1, 2, 3]),
    ],
)
def test_a_file_that_has_grown_and_moved_gives_only_its_new_events(project, target, is_gone, expected):
    project.define("stock", **FEED)
    first = put(project, "in/a.csv", "1\nA,2")
    load(project)
    if is_gone:
        first.unlink()
    put(project, target, "1\nA,2\nA,3")
    assert load(project) == load(project) == expected


def test_a_first_file_lands_only_with_its_digest(project, monkeypatch):
    def denied(*_):
        raise PermissionError(13, "Permission denied")

    project.define("stock", **FEED)
    put(project, "1.csv", 1)
    with monkeypatch.context() as patched, pytest.raises(UnreadableFile, match=r"1.csv.*Permission denied"):
        patched.setattr(hashlib, "file_digest", denied)
        load(project)
    assert not project.path("Bronze.dbo", "stock").exists()
    assert load(project) == load(project) == [1]
