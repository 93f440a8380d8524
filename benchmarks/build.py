"""Whole builds, timed beside their peers in one run. Run it while nothing else does.

    python benchmarks/build.py [peers] [cores] [partial] [history] [large] [many] [small] [recent] [backfill] [wide]
                               [years] [verify] [guard] [plan]

`small` compares with the checkout that --release names. If it needs another dbt, EARLIER_PYTHON names its Python.
`peers` compares with those that --peers names, in --rounds rounds. dlt must be installed here or in the Python that
DLT_PYTHON names, and duckrun needs DUCKRUN_PYTHON to name a Python that has `duckrun[dbt]`.
"""

import argparse
import compileall
import functools
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import median

import duckdb
from deltalake import DeltaTable
from growth import backfill, recent, small, wide, years
from peers import DbtSnapshot, Dlt, Duckrun, Script
from workload import COLUMNS, PROGRAMS, Ours, Timing, rows_sql, timed, two_days, write_csv

import easyfabric

ROUNDS = 3
PEERS = {"dbt": DbtSnapshot, "script": Script, "dlt": Dlt, "duckrun": Duckrun}
LATER_TABLES = (("Bronze", "his"), ("Silver", "his"), ("Silver", "dbo"))


class WithoutDbt(Ours):
    name = "easyfabric load"

    def __init__(self, folder: Path) -> None:
        super().__init__(folder, without_dbt=True)


def digest(tool: Ours | Script | DbtSnapshot) -> tuple:
    with duckdb.connect() as con:
        con.execute("set TimeZone = 'UTC'; set enable_progress_bar = false")
        values = ", ".join("seen::timestamp" if name == "seen" else name for name in COLUMNS)
        return con.sql(f"select count(*), sum(hash({values})) from {tool.current(con)}").fetchall()[0]


def node_seconds(ours: Ours) -> dict[str, float]:
    results = json.loads((ours.folder / "target/run_results.json").read_text())["results"]
    return {result["unique_id"].split(".")[2]: round(result["execution_time"], 2) for result in results}


def installed_peers() -> list[str]:
    has_dlt = not subprocess.run([Dlt.python, "-c", "import dlt"], capture_output=True).returncode
    return ["dbt", "script", *["dlt"] * has_dlt, *["duckrun"] * ("DUCKRUN_PYTHON" in os.environ)]


def peers(folder: Path, rows: int, names: list[str] | None = None, rounds: int = ROUNDS) -> None:
    kinds = [Ours, WithoutDbt, *(PEERS[name] for name in names or installed_peers())]
    days = two_days(folder, rows)
    print(f"{rows:,} rows, {days[0].stat().st_size / 1e6:.0f} MB")
    timings: dict[tuple[str, str], list[Timing]] = defaultdict(list)
    # The tools take turns, so that a slow spell of the machine does not fall on one of them.
    for _ in range(rounds):
        tools = [kind(folder / kind.__name__) for kind in kinds]
        for day in days:
            for tool in tools:
                timings[day.stem, tool.name].append(tool.load(day))
            print(f"{day.stem}: {node_seconds(tools[0])}")
        if len({digest(tool) for tool in tools}) > 1:
            sys.exit("The tools end with different current rows.")
        before = commits(tools[0])
        print(f"The same again: {tools[0].load(days[1])}, {commits(tools[0]) - before} commits to history and Silver")
        for tool in tools:
            shutil.rmtree(tool.folder)
    for (day, name), own in timings.items():
        print(f"{day}, {name}: {sorted(own, key=lambda timing: timing.seconds)[rounds // 2]}")
        for base in (Ours.name, WithoutDbt.name):
            ratios = [theirs.seconds / ours.seconds for theirs, ours in zip(own, timings[day, base], strict=True)]
            print(f"  {median(ratios):.2f} times {base} ({min(ratios):.2f} to {max(ratios):.2f})")
    print("The current rows agree.")


def commits(ours: Ours) -> int:
    return sum(DeltaTable(ours.table(*table)).version() for table in LATER_TABLES)


def cores(folder: Path, rows: int) -> None:
    days, available, seconds = two_days(folder, rows), sorted(os.sched_getaffinity(0)), defaultdict(list)
    for number in range(ROUNDS):
        for count in (1, 2):
            ours = Ours(folder / f"ours{number}_{count}", threads=count)
            os.sched_setaffinity(0, available[:count])
            for day in days:
                seconds[day.stem, count].append(ours.load(day).seconds)
            os.sched_setaffinity(0, available)
            shutil.rmtree(ours.folder)
    for day in days:
        one, two = (median(seconds[day.stem, count]) for count in (1, 2))
        print(f"{day.stem}: {one:.1f} s with one core and {two:.1f} s with two, {one / two:.2f} times as fast")


def partial(folder: Path, rows: int) -> None:
    changed = write_csv(folder / "changed.csv", rows_sql("select range * 5 as i from range(10000)", "1"))
    for size in (rows // 10, rows):
        ours = Ours(folder / f"ours{size}")
        ours.define(HistorySettings={"BronzeSkipDelete": True})
        ours.load(write_csv(folder / "all.csv", rows_sql(f"select range as i from range({size})")))
        print(f"10,000 changed rows into {size:,}: {ours.load(changed)} {node_seconds(ours)}")


def history(folder: Path, rows: int) -> None:
    rows //= 5
    days = two_days(folder, rows)
    seconds = []
    for old_loads in (0, 29):
        ours = Ours(folder / f"ours{old_loads}")
        for revision in range(old_loads):
            old = rows_sql(f"select range as i from range({rows})", str(revision + 2))
            ours.load(write_csv(folder / "old.csv", old))
        ours.load(days[0])
        timing = ours.load(days[1])
        seconds.append(timing.seconds)
        print(f"{rows:,} rows with {old_loads + 1} versions each: {timing} {node_seconds(ours)}")
    print(f"With the long history a day takes {seconds[1] / seconds[0]:.2f} times as long.")


def large(folder: Path, rows: int) -> None:
    totals = []
    for size in (rows, rows * 10):
        ours = Ours(folder / f"ours{size}", memory_limit="3GB")
        totals.append([])
        for day in two_days(folder, size):
            totals[-1].append(ours.load(day))
            print(f"{size:,} rows, {day.stem}: {totals[-1][-1]} {node_seconds(ours)}")
            day.unlink()
        shutil.rmtree(ours.folder)
    ratios = [f"{big.seconds / base.seconds:.1f}" for base, big in zip(*totals, strict=True)]
    print(f"Ten times the rows take {' and '.join(ratios)} times as long.")


def verify(folder: Path, rows: int) -> None:
    days = two_days(folder, rows)
    for name, settings in (("no limit", {}), ("memory_limit 1GB", {"memory_limit": "1GB"})):
        ours = Ours(folder / "ours", **settings)
        first, _ = map(ours.load, days)
        proof = timed([PROGRAMS / "easyfabric", "verify"], ours.folder)
        print(f"{name}: first load {first}; verify {proof}; {proof.seconds / first.seconds:.2f} times as long")
        shutil.rmtree(ours.folder)


def plan(folder: Path, rows: int) -> None:
    """The plan of one changed expression, on a history of two days."""
    days = two_days(folder, rows)
    for name, settings in (("no limit", {}), ("memory_limit 1GB", {"memory_limit": "1GB"})):
        ours = Ours(folder / "ours", **settings)
        file = ours.folder / "metadata/Objects/customers.yaml"
        expression = "SourceColumn: quantity\n    SilverExpression: quantity + 1"
        file.write_text(file.read_text().replace("SourceColumn: quantity", expression))
        timed([PROGRAMS / "easyfabric", "generate"], ours.folder)
        first, _ = map(ours.load, days)
        file.write_text(file.read_text().replace("quantity + 1", "quantity + 2"))
        planned = timed([PROGRAMS / "easyfabric", "plan"], ours.folder)
        if (
            f"Silver.dbo.erp_customers: 0 added, 0 removed, {rows:,} changed"
            not in (ours.folder / "output.txt").read_text()
        ):
            sys.exit("The plan did not find every row changed.")
        print(f"{name}: first load {first}; plan {planned}; {planned.seconds / first.seconds:.2f} times as long")
        shutil.rmtree(ours.folder)


def guard(folder: Path, rows: int) -> None:
    """`MaxDeletePercent: 100` counts no deletes, so the ratio is what the default limit costs."""
    days, seconds = two_days(folder, rows), defaultdict(list)
    turns = [("default", {}), ("no limit", {"MaxDeletePercent": 100})]
    for _ in range(ROUNDS):
        turns.reverse()
        for name, settings in turns:
            ours = Ours(folder / "ours")
            ours.define(**settings)
            _, second = map(ours.load, days)
            seconds[name].append(second.seconds)
            print(f"{name}, second day: {second} {node_seconds(ours)}")
            shutil.rmtree(ours.folder)
    ratios = [guarded / free for guarded, free in zip(seconds["default"], seconds["no limit"], strict=True)]
    print(f"With the guard it takes {median(ratios):.3f} times as long ({min(ratios):.3f} to {max(ratios):.3f}).")


def many(folder: Path, rows: int) -> None:
    days, ours = two_days(folder, 200), Ours(folder / "ours", objects=250)
    print(f"Generating 250 objects: {ours.generating}")
    # As many as our models, and as many as our objects.
    trivial = {
        count: DbtSnapshot(folder / f"trivial{count}", {f"models/m{n}.sql": f"select {n} as n" for n in range(count)})
        for count in (1000, 250)
    }
    for day in days:
        own = ours.load(day)
        print(f"{ours.name}, {day.stem}: {own}")
        for count, peer in trivial.items():
            theirs = peer.load(day)
            print(f"{count:,} trivial models: {theirs}; ours takes {own.seconds / theirs.seconds:.2f} times as long")


if __name__ == "__main__":
    every_case = (peers, cores, partial, history, large, many, small, recent, backfill, wide, years, verify, guard)
    cases = {case.__name__: case for case in (*every_case, plan)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE")
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--folder", help="where to work; the large case needs 30 GB")
    parser.add_argument("--release", type=Path, help="a checkout of an earlier release")
    parser.add_argument("--peers", nargs="+", choices=PEERS, help="by default, all that are installed")
    parser.add_argument("--rounds", type=int, default=ROUNDS, help="of the peers case")
    arguments = parser.parse_args()
    cases["peers"] = functools.partial(peers, names=arguments.peers, rounds=arguments.rounds)
    if arguments.release and not (arguments.release / "src/easyfabric").is_dir():
        parser.error(f"{arguments.release} has no src/easyfabric. Name the root of a checkout.")
    cases["small"] = functools.partial(small, release=arguments.release)
    sys.stdout.reconfigure(line_buffering=True)
    # pip compiles the peers as it installs them, but not an editable install.
    compileall.compile_dir(Path(easyfabric.__file__).parent, quiet=1)
    for name in arguments.cases or cases:
        with tempfile.TemporaryDirectory(dir=arguments.folder) as scratch:
            cases[name](Path(scratch).resolve(), arguments.rows)
