"""Benchmarks of the sweep beside the footer method, and of the log as it ages.

python benchmarks/sweep.py [files] [tables] [log] [year] [commands] [--release CHECKOUT]

`commands` times `check` and `report` as whole processes, beside those of the checkout that --release names.
"""

import argparse
import compileall
import functools
import json
import random
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from easyfabric import ConfigManager  # isort: skip (sets RUST_LOG before delta-rs loads)

import pyarrow as pa
import pyarrow.parquet as pq
import workload
import yaml
from deltalake import DeltaTable, write_deltalake

import easyfabric
from easyfabric.lake.count import count_rows
from easyfabric.lake.lakehouse import Lakehouse
from easyfabric.lake.logtable import append_rows
from easyfabric.maintenance import count_by_folder
from easyfabric.report import refresh_monitoring
from easyfabric.report.builds import log_build
from easyfabric.report.dbt_project import dbt_files, digest_of_files
from easyfabric.report.findings import judge
from easyfabric.report.logbook import attach_log, open_logbook, private_database
from easyfabric.report.page import render_page
from easyfabric.report.verdict import Criteria
from easyfabric.runlog import LOG_COLUMNS, RunLog, log_table

ROWS = pa.table({"id": range(100), "name": [f"name {number}" for number in range(100)]})
CONNECTION = "{ConnectionName: b, ConnectionPrefix: b, ConnectionType: fabricfiles, FileType: csv}"
OBJECT = (
    "Table: {Connection: b, SourceTable: %s, KeepHistory: false, Columns: [{SourceColumn: id, SourceDataType: int}]}"
)


def timed(work: Callable[[], Any], times: int = 1) -> tuple[float, Any]:
    """The median of the seconds, and the last result."""
    seconds = []
    for _ in range(times):
        started = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds), result


def reopened(lakehouse: Lakehouse) -> Lakehouse:
    """Return the lakehouse as a new command finds it, without the tables that this one remembers."""
    return Lakehouse(lakehouse.config)


def by_footers(uri: str) -> int:
    return DeltaTable(uri).to_pyarrow_dataset().count_rows()


def many_files(lakehouse: Lakehouse) -> None:
    table = lakehouse.table("Bronze", "dbo", "big")
    write_deltalake(table.uri, ROWS)
    add = next(
        action["add"]
        for action in map(json.loads, Path(table.uri, "_delta_log", f"{0:020}.json").read_text().splitlines())
        if "add" in action
    )
    names = [f"part-{number}.parquet" for number in range(1999)]
    for name in names:
        pq.write_table(ROWS, Path(table.uri, name))
    adds = ({"add": add | {"path": name, "size": Path(table.uri, name).stat().st_size}} for name in names)
    Path(table.uri, "_delta_log", f"{1:020}.json").write_text("\n".join(map(json.dumps, adds)))
    for state in ("log only", "checkpointed"):
        footers, expected = timed(lambda: by_footers(table.uri), 7)
        ours, counted = timed(lambda: count_rows(reopened(lakehouse).table("Bronze", "dbo", "big")), 7)
        assert counted == expected == 200_000
        print(f"2,000 files, {state}: footers {footers * 1e3:.0f} ms, log {ours * 1e3:.1f} ms, {footers / ours:.1f}x")
        DeltaTable(table.uri).create_checkpoint()


def many_tables(lakehouse: Lakehouse) -> None:
    root = lakehouse.config.root
    (root / "metadata/Objects").mkdir()
    (root / "metadata/connection.yaml").write_text(CONNECTION)
    write_deltalake(root / "template", ROWS)
    for number in range(1000):
        (root / f"metadata/Objects/t{number}.yaml").write_text(OBJECT % f"t{number}.csv")
        shutil.copytree(root / "template", lakehouse.table("Bronze", "dbo", f"b_t{number}").uri)

    def with_footers() -> int:
        manager = ConfigManager(root)
        names = [manager.load_object(file).name for file in manager.object_files("Files/Objects")]
        with ThreadPoolExecutor(10) as pool:
            return sum(pool.map(by_footers, (lakehouse.table("Bronze", "dbo", name).uri for name in names)))

    footers, expected = timed(with_footers)
    ours, counts = timed(lambda: count_by_folder("Files/Objects", ConfigManager(root), layers=["Bronze"]))
    assert sum(count["row_count"] for count in counts) == expected == 100_000
    print(
        f"1,000 tables, YAML included: footers {footers:.1f} s, sweep with its log {ours:.1f} s, {footers / ours:.1f}x"
    )
    again, same = timed(lambda: count_by_folder("Files/Objects", ConfigManager(root), layers=["Bronze"]))
    assert same == counts
    print(f"The same tables again, unchanged: {again:.1f} s")


def aging_log(lakehouse: Lakehouse) -> None:
    def append() -> None:
        log = RunLog(reopened(lakehouse))
        for number in range(10):
            context = {"objectname": f"t{number}", "row_counts": [{"layer": "Bronze", "dbo": number}]}
            log.add("EVENT", "RowCount", "", objectname=f"t{number}", context=context)
        log.flush()

    def read() -> Any:
        with private_database(lakehouse) as con:
            attach_log(con, reopened(lakehouse))
            return con.sql("select count(message) from logs").fetchall()

    for first, last in ((1, 100), (101, 1900), (1901, 2000)):
        appending = timed(lambda: [append() for _ in range(first, last + 1)])[0] / (last + 1 - first)  # noqa: B023
        reading, rows = timed(read, 5)
        assert rows == [(last * 10,)]
        print(f"log, runs {first}-{last}: append {appending * 1e3:.0f} ms, read {reading * 1e3:.0f} ms")


def day_of_runs(day: int, objects: int) -> list[tuple[Any, ...]]:
    dice, rows = random.Random(day), []
    start = datetime.now(UTC).replace(hour=0, minute=0, second=0) - timedelta(days=370 - day)

    def add(seconds: int, category: str, name: str | None, context: dict[str, Any]) -> None:
        at, run = start + timedelta(seconds=seconds), f"run {day}"
        rows.append((at, "EVENT", category, "dbt", name, "", json.dumps(context), run, run, None))

    for number in range(objects):
        name, live = f"b_t{number}", 1000 * (number + 1) + 3 * day
        facts = {"source_in": live, "live_keys": live, "inserted": 3, "updated": dice.randrange(50), "deleted": 0}
        for layer, schema in (("Bronze", "dbo"), ("Bronze", "his"), ("Silver", "his"), ("Silver", "dbo")):
            step = {"layer": layer, "schema": schema, "status": "loaded", "duration_seconds": round(dice.random(), 3)}
            add(number, "Load", name, step | facts)
        counts = [{"layer": layer, "dbo": live, "his": live + 50 * day} for layer in ("Bronze", "Silver")]
        add(objects, "RowCount", name, {"objectname": name, "row_counts": counts})
    add(objects, "Sweep", None, {"scope": "project"})
    return rows


def year_of_runs(lakehouse: Lakehouse) -> None:
    def refresh() -> None:
        with private_database(lakehouse) as con:
            refresh_monitoring(con, reopened(lakehouse), {})

    def check() -> Any:
        with open_logbook(reopened(lakehouse)) as logbook:
            return judge(logbook(Criteria()), Criteria())

    def report() -> str:
        with open_logbook(reopened(lakehouse)) as logbook:
            return render_page(logbook(Criteria()), lakehouse, Criteria(), {})

    for objects, days in ((6, range(-9, 0)), (500, range(365))):
        for day in days[:-1]:
            append_rows(log_table(lakehouse), LOG_COLUMNS, day_of_runs(day, objects))
        refresh()
        append_rows(log_table(lakehouse), LOG_COLUMNS, day_of_runs(days[-1], objects))
        refreshing, (checking, verdict) = timed(refresh)[0], timed(check)
        assert not verdict.findings
        reporting, page = timed(report)
        print(
            f"{objects} objects, {len(days)} runs: refresh {refreshing:.2f} s, check {checking:.2f} s, "
            f"report {reporting:.2f} s and {len(page) / 1e6:.1f} MB"
        )


def project_after_a_year(root: Path, objects: int = 500) -> None:
    """Make a project of ten columns an object, with the log of 365 daily builds."""
    workload.timed([sys.executable, "-m", "easyfabric", "init", root, "--empty"], root.parent)
    (root / "metadata/Connections/b.yaml").write_text(CONNECTION)
    columns = [{"SourceColumn": c, "SourceDataType": t, "IsPrimaryKey": c == "id"} for c, t in workload.COLUMNS.items()]
    for number in range(objects):
        table = {"Connection": "b", "SourceTable": f"t{number}.csv", "Columns": columns}
        (root / f"metadata/Objects/t{number}.yaml").write_text(yaml.safe_dump({"Table": table}))
    workload.timed([sys.executable, "-m", "easyfabric", "generate"], root)
    lakehouse = Lakehouse(ConfigManager(root).config)
    # Builds merge the log's files once there are sixteen small ones.
    for first in range(5, 370, 16):
        rows = [row for day in range(first, min(first + 16, 370)) for row in day_of_runs(day, objects)]
        append_rows(log_table(lakehouse), LOG_COLUMNS, rows)
    log = RunLog(lakehouse)
    log_build(log, digest_of_files(root, dbt_files(root)), frozenset())
    log.flush()


def commands(lakehouse: Lakehouse, release: Path | None) -> None:
    root = lakehouse.config.root / "project"
    project_after_a_year(root)
    # An installed package has its bytecode.
    for package in (Path(easyfabric.__file__).parent, *([release / "src"] if release else [])):
        compileall.compile_dir(package, quiet=1)
    programs = {"now": [sys.executable]}
    if release:
        programs["release"] = ["env", f"PYTHONPATH={release.resolve()}/src", workload.EARLIER_PROGRAMS / "python"]
    for command in ("check", "report"):
        rounds = [
            {name: workload.timed([*python, "-m", "easyfabric", command], root) for name, python in programs.items()}
            for _ in range(3)
        ]
        for name in programs:
            middle = sorted((each[name] for each in rounds), key=lambda timing: timing.seconds)[1]
            ratio = statistics.median(each[name].seconds / each["now"].seconds for each in rounds)
            print(f"{command}, {name}: {middle}" + (f"; {ratio:.2f} times as long" if name != "now" else ""))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="CASE", help="default: all")
    parser.add_argument("--release", type=Path, help="a checkout of an earlier release")
    arguments = parser.parse_args()
    benchmarks = {"files": many_files, "tables": many_tables, "log": aging_log, "year": year_of_runs}
    benchmarks["commands"] = functools.partial(commands, release=arguments.release)
    names = arguments.names or list(benchmarks)
    if unknown := set(names) - set(benchmarks):
        parser.error(f"there is no benchmark {unknown.pop()}")
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "metadata").mkdir()
            # Explicit paths, so that EASYFABRIC_LAKEHOUSE cannot point the benchmark at real tables.
            layers = [{"Layer": layer, "Path": f"lakehouse/{layer}"} for layer in ("Bronze", "Silver", "Gold", "Meta")]
            Path(folder, "metadata/config.yaml").write_text(json.dumps({"Lakehouses": layers}))
            benchmarks[name](Lakehouse(ConfigManager(folder).config))


if __name__ == "__main__":
    main()
