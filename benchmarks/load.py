"""`easyfabric load` on small objects. Run it while nothing else does.

    python benchmarks/load.py [day] [one] --release FOLDER

`day` compares with `dbt build` in the checkout that --release names, or else in this one. If the release needs another
dbt, EARLIER_PYTHON names its Python.
"""

import argparse
import compileall
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import duckdb
from growth import source_of
from workload import EARLIER_PROGRAMS, PROGRAMS, Ours, Timing, deliver, timed, two_days

import easyfabric


def compare(first: Callable[[Path], Timing], second: Callable[[Path], Timing], days: list[Path], rounds: int) -> str:
    """Let the two take turns, and return how many times as long the second takes."""
    ratios = []
    for number in range(1, rounds + 1):
        timings = [load(days[number % 2]) for load in (first, second)]
        ratios.append(timings[1].seconds / timings[0].seconds)
        print(*timings, sep=" against ")
    return f"{median(ratios):.2f} times as long ({min(ratios):.2f} to {max(ratios):.2f})"


def require_same_rows(*projects: Ours) -> None:
    with duckdb.connect() as con:
        totals = {
            con.sql(f"select count(*), sum(id * amount) from {ours.current(con)}").fetchall()[0] for ours in projects
        }
    if len(totals) > 1:
        sys.exit("The projects end with different current rows.")


def day(folder: Path, arguments: argparse.Namespace) -> None:
    def build(file: Path) -> Timing:
        with source_of(arguments.release):
            return theirs.load(file)

    days, ours = two_days(folder, 1000), Ours(folder / "load", arguments.objects, without_dbt=True)
    with source_of(arguments.release):
        theirs = Ours(folder / "build", arguments.objects, EARLIER_PROGRAMS if arguments.release else PROGRAMS)
    print(f"The first day: {ours.load(days[0])} against {build(days[0])}")
    ratio = compare(ours.load, build, days, arguments.rounds)
    require_same_rows(ours, theirs)
    print(f"A day of {arguments.objects} objects of 1,000 rows: `build` takes {ratio} as `load`.")


def one(folder: Path, arguments: argparse.Namespace) -> None:
    def load_one(ours: Ours, file: Path) -> Timing:
        deliver(file, ours.folder / "lakehouse/Bronze/Files/erp/customers.csv")
        return timed([PROGRAMS / "easyfabric", "load", "erp_customers"], ours.folder)

    days, size = two_days(folder, 1000), arguments.objects * 10
    projects = [Ours(folder / f"ours{objects}", objects, without_dbt=True) for objects in (1, size)]
    # The other objects have their tables and their rows in the log, as in a project that is in use.
    print(f"Loading all {size:,} objects: {[ours.load(days[0]) for ours in projects][-1]}")
    ratio = compare(partial(load_one, projects[0]), partial(load_one, projects[1]), days, arguments.rounds)
    require_same_rows(*projects)
    print(f"One object among {size:,} takes {ratio} as in a project of one.")


if __name__ == "__main__":
    cases = {case.__name__: case for case in (day, one)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE")
    parser.add_argument("--objects", type=int, default=100, help="of a day; the case `one` has ten times as many")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--folder", help="where to work")
    parser.add_argument("--release", type=Path, help="a checkout of an earlier release")
    given = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    compileall.compile_dir(Path(easyfabric.__file__).parent, quiet=1)
    for name in given.cases or cases:
        with tempfile.TemporaryDirectory(dir=given.folder) as scratch:
            cases[name](Path(scratch).resolve(), given)
