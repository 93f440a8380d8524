"""Cases of build.py in which a load should cost what changed, however much is stored."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from statistics import mean, median
from tempfile import mkdtemp
from unittest.mock import patch

from workload import EARLIER_PROGRAMS, PROGRAMS, Ours, rows_sql, two_days, write_csv

# Some cases load in this process, as the tests do, so that dbt's start does not hide them.
sys.path.append(str(Path(__file__).resolve().parent.parent / "tests"))

ROUNDS = 3
FULL_SIZE = 5_000_000


def scaled(number: int, rows: int, least: int) -> int:
    return max(number * rows // FULL_SIZE, least)


@contextmanager
def source_of(checkout: Path | None) -> Iterator[None]:
    """Have the programs that start meanwhile use another checkout's code."""
    with patch.dict(os.environ, {"PYTHONPATH": str(checkout.resolve() / "src")} if checkout else {}):
        yield


def small(folder: Path, rows: int, release: Path | None = None) -> None:
    if release is None:
        print("The small objects were left out, as they need --release.")
        return
    objects, days = scaled(100, rows, 2), two_days(folder, 1000)
    projects = {}
    for name, checkout in (("ours", None), ("release", release)):
        with source_of(checkout):
            projects[checkout] = Ours(folder / name, objects, EARLIER_PROGRAMS if checkout else PROGRAMS)
            projects[checkout].load(days[0])
    ratios = []
    for number in range(1, ROUNDS + 1):
        timings = []
        for checkout, project in projects.items():
            with source_of(checkout):
                timings.append(project.load(days[number % 2]))
        ratios.append(timings[1].seconds / timings[0].seconds)
        print(f"A day of {objects} objects of 1,000 rows: {timings[0]}; the release: {timings[1]}")
    print(f"The release takes {median(ratios):.2f} times as long ({min(ratios):.2f} to {max(ratios):.2f}).")


def recent(folder: Path, rows: int) -> None:
    changed, projects = scaled(10_000, rows, 10), {}
    for size in (rows // 10, rows * 2):
        projects[size] = Ours(folder / f"ours{size}")
        projects[size].define(HistorySettings={"BronzeSkipDelete": True})
        projects[size].load(write_csv(folder / f"all{size}.csv", rows_sql(f"select range as i from range({size})")))
    ratios = []
    for revision in range(1, ROUNDS + 1):
        seconds = []
        for size, ours in projects.items():
            # Each round has other keys, as those that changed before would be found in a small file.
            last = size - (revision - 1) * changed
            newest = rows_sql(f"select range as i from range({last - changed}, {last})", str(revision))
            timing = ours.load(write_csv(folder / f"changed{size}_{revision}.csv", newest))
            seconds.append(timing.seconds)
            print(f"{changed:,} recent keys changed in {size:,} rows: {timing}")
        ratios.append(seconds[1] / seconds[0])
    print(f"In 20 times the rows they take {median(ratios):.2f} times as long.")


def backfill(folder: Path, rows: int) -> None:
    from projects import Project

    from easyfabric.load.landing import land

    files, project, moments = scaled(400, rows, 20), Project(folder / "ours"), []
    project.define("stock", FileMode="each")
    days = {
        f"{day:04}.csv": "sku,qty\n" + "".join(f"{sku},{0 if sku % 20 else day}\n" for sku in range(1000))
        for day in range(files + 3)
    }
    untimed_land = land._land

    def timed_land(*arguments: object) -> int:
        moments.append(time.process_time())
        return untimed_land(*arguments)

    with patch.object(land, "_land", timed_land):
        project.load("stock", days)
    # The first two files create the tables and import code. A tenth of the files spans checkpoints and merges.
    seconds, tenth = [end - start for start, end in pairwise(moments[2:])], files // 10
    first, last = mean(seconds[:tenth]), mean(seconds[-tenth:])
    print(f"Of {files} files, the first {tenth} take {first:.3f} s of CPU each, and the last {last:.3f} s.")
    print(f"That is {last / first:.2f} times as long, and {last / seconds[0]:.2f} times the very first of them.")


def years(folder: Path, rows: int) -> None:
    """Build one object each day for five years, without `maintain`.

    delta-rs reads the real clock, so the days are short instead: the tables' retentions span about 7 and 30 builds.
    """
    from projects import Project

    from easyfabric import ConfigManager, maintenance, report
    from easyfabric.lake import session
    from easyfabric.lake.lakehouse import Lakehouse
    from easyfabric.lake.write import transaction

    days, month = scaled(1825, rows, 60), 30

    def build(project: Project, day: int, *, monitors: bool = True) -> float:
        project.deliver("stock", "sku,qty\n" + "".join(f"{sku},{0 if sku % 100 else day}\n" for sku in range(1000)))
        started = time.process_time()
        project.load("stock")
        manager = ConfigManager(project.root)
        maintenance.sweep(manager)
        if monitors:
            report.refresh_monitoring(con, Lakehouse(manager.config), {})
        return time.process_time() - started

    def stored(project: Project) -> str:
        files = [file for file in project.root.glob("lakehouse/*/Tables/**/*") if file.is_file()]
        return f"{len(files):,} files of {sum(file.stat().st_size for file in files) / 1e6:.1f} MB"

    trial, old, young = projects = [Project(folder / name) for name in ("trial", "old", "young")]
    for project in projects:
        project.define("stock")
    with session.connect(None) as con:
        # The first builds import the code, and the next tell how long a day is.
        build(trial, 0)
        build(trial, 1)
        started = time.monotonic()
        for day in range(2, 10):
            build(trial, day, monitors=False)
        milliseconds = round((time.monotonic() - started) / 8 * 1000)
        retentions = {
            "delta.deletedFileRetentionDuration": f"interval {7 * milliseconds} milliseconds",
            "delta.logRetentionDuration": f"interval {30 * milliseconds} milliseconds",
        }
        with patch.dict(transaction.NEW_TABLE_PROPERTIES, retentions):
            for day in range(days - month):
                # To save time, one refresh of the monitoring models catches up with ten sweeps.
                build(old, day, monitors=(days - month - day) % 10 == 1)
                if day + 1 in (90, 365):
                    print(f"After {day + 1} days the tables have {stored(old)}.")
            build(young, 0)
            # The two take turns, so that a slow spell of the machine falls on both.
            pairs = [(build(young, day + 1), build(old, days - month + day)) for day in range(month)]
    week, last_month = mean(first for first, _ in pairs[:7]), mean(last for _, last in pairs)
    print(f"After {days:,} days the tables have {stored(old)}.")
    print(f"A build takes {week:.3f} s of CPU in the first week, and {last_month:.3f} s in the last month.")
    first_month = mean(first for first, _ in pairs)
    print(f"That is {last_month / week:.2f} times as long, and {last_month / first_month:.2f} times the first month.")


def wide(folder: Path, rows: int) -> None:
    from projects import Project, column

    def load(width: int, last_value: str) -> float:
        project, names = Project(Path(mkdtemp(dir=folder), "ours")), [f"c{number}" for number in range(width)]
        columns = [column("id", key=True), *(column(name, "int") for name in names)]
        project.define("wide", columns, ConversionViolationAction="setnull")
        lines = [["id", *names], *([str(row)] * (width + 1) for row in range(999)), ["999", *[last_value] * width]]
        project.deliver("wide", "".join(",".join(line) + "\n" for line in lines))
        started = time.process_time()
        project.load("wide")
        return time.process_time() - started

    # This imports the code.
    load(1, "x")
    for width in (scaled(250, rows, 5), scaled(1000, rows, 20)):
        pairs = [(load(width, "1"), load(width, "x")) for _ in range(ROUNDS)]
        seconds, ratio = median(clean for clean, _ in pairs), median(failing / clean for clean, failing in pairs)
        print(f"{width:,} columns: {seconds:.1f} s of CPU, and {ratio:.2f} times that if a row fails in each")
