"""Under `FileMode: each`, a build reads an old file again only if it may have changed."""

import hashlib
import os
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from projects import Project

from easyfabric.load.delivery import known_digests

pytestmark = pytest.mark.skipif(os.name == "nt", reason="Windows reports no change time, so every file is read")
BRONZE = ("Bronze.dbo", "Bronze.his")


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setattr(known_digests, "SETTLED_NANOSECONDS", 0)
    project = Project(tmp_path)
    project.define("stock", FileMode="each")
    project.deliver("stock", {"1.csv": "sku,qty\na,1\n", "2.csv": "sku,qty\na,2\n"})
    return project


@pytest.fixture
def load(project, monkeypatch):
    """Load, and return the names of the files that were hashed."""
    hashed, digest = [], hashlib.file_digest
    monkeypatch.setattr(hashlib, "file_digest", lambda file, kind: hashed.append(file.name) or digest(file, kind))

    def run():
        hashed.clear()
        project.load("stock", only=BRONZE)
        return sorted(Path(name).name for name in hashed)

    return run


def overwrite_unseen(project):
    path = project.root / "lakehouse/Bronze/Files/stock/2.csv"
    before = path.stat()
    path.write_text("sku,qty\na,7\n")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (path.stat().st_ino, path.stat().st_size) == (before.st_ino, before.st_size)


def test_only_new_and_replaced_files_are_read(project, load):
    assert (load(), load()) == (["1.csv", "2.csv"], [])
    overwrite_unseen(project)
    assert (load(), load()) == (["2.csv"], [])
    project.write("lakehouse/Bronze/Files/stock/3.csv", "sku,qty\na,3\n")
    assert load() == ["3.csv"]
    project.write("lakehouse/Bronze/Files/_easyfabric/digests/t_stock", '{"cut')
    assert load() == ["1.csv", "2.csv", "3.csv"]
    assert project.history("stock", "qty") == [[("+", qty)] for qty in "1273"]


def test_a_file_that_changed_a_moment_ago_is_not_remembered(load, monkeypatch):
    monkeypatch.setattr(known_digests, "SETTLED_NANOSECONDS", 3600 * 10**9)
    assert load() == load() == ["1.csv", "2.csv"]


def first_seen():
    seen = {}
    return lambda path, _: {"st_ctime_ns": seen.setdefault(path, time.time_ns())}


@pytest.mark.parametrize(
    "reported",
    [
        lambda _, status: {"st_ctime_ns": status.st_mtime_ns},
        first_seen(),
        lambda *_: {"st_ino": 0},
        lambda path, status: {"st_dev": 1, "st_ctime_ns": 0} if path.suffix == ".csv" else {},
    ],
    ids=["modified time as change time", "creation time as change time", "no inode", "files on another mount"],
)
def test_every_file_is_read_where_the_file_system_could_hide_a_change(project, load, monkeypatch, reported):
    def status(path):
        true = path.stat()
        names = ("st_dev", "st_ino", "st_size", "st_mtime_ns", "st_ctime_ns")
        return SimpleNamespace(**{name: getattr(true, name) for name in names} | reported(path, true))

    monkeypatch.setattr(known_digests, "_status", status)
    load()
    overwrite_unseen(project)
    assert load() == ["1.csv", "2.csv"]
    assert project.history("stock", "qty")[-1] == [("+", "7")]
