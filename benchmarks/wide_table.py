"""Two days' builds and an erasure of one key, for a table of many columns with a rule and a dimension over it.

    python benchmarks/wide_table.py [--columns 500 2000] [--rounds 3] [--release CHECKOUT]

The checkout that --release names is timed at the first width. If it needs another dbt, EARLIER_PYTHON names its Python.
"""

import argparse
import compileall
import sys
import tempfile
from itertools import cycle
from pathlib import Path
from statistics import median

import duckdb
from deltalake import DeltaTable
from growth import source_of
from workload import EARLIER_PROGRAMS, PROGRAMS, Ours, Timing, timed, write_csv

import easyfabric

ROWS = 1000
# Each type with its text, made from a random number `n`.
KINDS = [
    ("varchar(40)", "'Text ' || n % 5000"),
    ("int", "n % 1000"),
    ("decimal(12,2)", "(n % 1000000 * 0.01)::decimal(12, 2)"),
    ("varchar(2)", "['NL', 'DE', 'BE'][1 + n % 3]"),
    ("date", "strftime(date '1950-01-01' + (n % 25000)::int, '%d-%m-%Y')"),
    ("bit", "n % 3 > 0"),
    ("nvarchar(200)", "md5(n::varchar)"),
    ("datetime2", "timestamp '2020-01-01' + to_seconds(n % 150000000)"),
    ("bigint", "n"),
    ("decimal(18,4)", "(n % 1000000 * 0.0001)::decimal(18, 4)"),
    ("float", "n % 100000 / 8"),
]
RULE = {"Name": "not_the_highest", "Condition": "c1 < 990", "Action": "quarantine"}
DIMENSION = """{{ config(materialized='dimension', business_key='id', valid_from='valid_from') }}
select * from {{ versions(ref('silver_his_erp_customers')) }}
"""


def two_days(folder: Path, width: int) -> list[Path]:
    """A tenth of the values are empty. The second day changes 1% of the rows, deletes 0.5% and adds 0.5%."""
    values = ", ".join(
        f"invoke(lambda n: if(n % 10 = 0, null, {sql}), (hash(i, {number}, revision) >> 8)::bigint) as c{number}"
        for number, (_, sql) in zip(range(width - 1), cycle(KINDS))
    )
    first = f"select range as i, 0 as revision from range({ROWS})"
    second = f"select range as i, (i % 100 = 3)::int as revision from range({ROWS + 5}) where i % 200 <> 7"
    return [
        write_csv(folder / f"day{day}.csv", f"select i as id, {values} from ({ids})")
        for day, ids in enumerate((first, second), 1)
    ]


def wide_project(folder: Path, width: int, programs: Path = PROGRAMS) -> Ours:
    ours = Ours(folder, programs=programs)
    kinds = zip(range(width - 1), cycle(KINDS))
    columns = [{"SourceColumn": f"c{number}", "SourceDataType": kind} for number, (kind, _) in kinds]
    key = {"SourceColumn": "id", "SourceDataType": "bigint", "IsPrimaryKey": True}
    (folder / "models/gold").mkdir(parents=True, exist_ok=True)
    (folder / "models/gold/d_customer.sql").write_text(DIMENSION)
    ours.define(Columns=[key, *columns], Expectations=[RULE])
    return ours


def run(folder: Path, width: int, days: list[Path], programs: Path) -> dict[str, Timing]:
    ours = wide_project(folder, width, programs)
    timings = {"first build": ours.load(days[0]), "second build": ours.load(days[1])}
    before = members(ours)
    timings["erasure"] = timed([programs / "easyfabric", "erase", "erp_customers", "--key", "503", "--yes"], folder)
    if before - members(ours) != {503}:
        sys.exit("The erasure did not take exactly its key out of the dimension.")
    return timings


def members(ours: Ours) -> set[int]:
    dimension = DeltaTable(ours.folder / "lakehouse/Gold/Tables/dbo/d_customer")
    return {key for (key,) in duckdb.read_parquet(dimension.file_uris()).project("id").fetchall()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--columns", type=int, nargs="+", default=[500, 2000])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--release", type=Path, help="a checkout of an earlier release")
    options = parser.parse_args()
    compileall.compile_dir(Path(easyfabric.__file__).parent, quiet=1)
    base = options.columns[0], None
    variants = [base, *([(base[0], options.release)] if options.release else [])]
    variants += [(width, None) for width in options.columns[1:]]
    rounds: dict[tuple[int, Path | None], list[dict[str, Timing]]] = {variant: [] for variant in variants}
    for _ in range(options.rounds):
        for width, checkout in variants:
            with tempfile.TemporaryDirectory() as scratch, source_of(checkout):
                days, programs = two_days(Path(scratch), width), EARLIER_PROGRAMS if checkout else PROGRAMS
                rounds[width, checkout].append(run(Path(scratch, "ours"), width, days, programs))
    for (width, checkout), timings in rounds.items():
        for command in timings[0]:
            pairs = zip(timings, rounds[base], strict=True)
            ratio = median(own[command].seconds / other[command].seconds for own, other in pairs)
            middle = sorted((own[command] for own in timings), key=lambda timing: timing.seconds)[len(timings) // 2]
            name = f"{width:,} columns, {command}{' of the release' if checkout else ''}"
            print(f"{name}: {middle}; {ratio:.2f} times ours at {base[0]:,} columns")


if __name__ == "__main__":
    main()
