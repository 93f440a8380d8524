"""Work that should cost what changed, and a delivery of very many files. Run it while nothing else does.

    python benchmarks/changes.py [files] [filter] [old] [--release CHECKOUT] [--rows 5000000]

`files` compares with the checkout that --release names. If it needs another dbt, EARLIER_PYTHON names its Python.
"""

import argparse
import json
import shutil
import tempfile
import time
from pathlib import Path
from statistics import median

import duckdb
from deltalake import DeltaTable
from growth import ROUNDS, scaled, source_of
from workload import EARLIER_PROGRAMS, PROGRAMS, Ours, Timing, deliver, rows_sql, timed, write_csv

FILES = "lakehouse/Bronze/Files/erp"


def build(ours: Ours) -> Timing:
    return timed([ours.programs / "dbt", "build", "--profiles-dir", "profiles"], ours.folder)


def seconds_of(ours: Ours, prefix: str) -> float:
    results = json.loads((ours.folder / "target/run_results.json").read_text())["results"]
    return sum(node["execution_time"] for node in results if node["unique_id"].split(".")[2].startswith(prefix))


def numbered(first: int, end: int, revision: int = 0) -> str:
    return rows_sql(f"select range as i from range({first}, {end})", str(revision))


def files(folder: Path, rows: int, release: Path | None) -> None:
    """20,000 files of one row are one delivery."""
    total = scaled(20_000, rows, 20)
    records = duckdb.sql(numbered(0, total)).to_arrow_table().to_pylist()
    texts = {"csv": lambda row: f"{','.join(row)}\n{','.join(row.values())}\n", "json": json.dumps}
    for kind, text_of in texts.items():
        source = folder / kind
        source.mkdir()
        for row in records:
            (source / f"{row['id']}.{kind}").write_text(text_of(row))
        seconds = []
        for name, checkout in (("ours", None), ("release", release))[: 2 if release else 1]:
            with source_of(checkout):
                ours = Ours(folder / f"{name}_{kind}", programs=EARLIER_PROGRAMS if checkout else PROGRAMS)
                ours.define(DataPlatformObjectname="customers", SourceTable=f"*.{kind}", FileType=kind)
                shutil.copytree(source, ours.folder / FILES)
                seconds.append((timing := build(ours)).seconds)
            landed = len(DeltaTable(ours.table("Bronze", "dbo")).file_uris())
            print(f"{total:,} {kind} files, {name}: {timing}, landed in {landed:,} Parquet files")
        if release:
            print(f"The release takes {seconds[1] / seconds[0]:.1f} times as long.")


def delete_filter(folder: Path, rows: int, _: Path | None) -> None:
    """A delivery replaces one recent group of 10,000 rows, of which it drops 200. The key test follows it."""
    group, projects = scaled(10_000, rows, 1000), {}

    def grouped(sql: str) -> str:
        return f"select * replace ('City ' || lpad((id::int // {group})::varchar, 5, '0') as city) from ({sql})"

    for size in (rows // 10, rows * 2):
        projects[size] = ours = Ours(folder / f"ours{size}")
        ours.define(HistorySettings={"BronzeDeleteFilterQuery": "SELECT DISTINCT city FROM dbo.erp_customers"})
        ours.load(write_csv(folder / f"all{size}.csv", grouped(numbered(0, size))))
    measured: dict[str, list[list[float]]] = {"the build": [], "Bronze": [], "the key test": []}
    for revision in range(1, ROUNDS + 1):
        for pairs in measured.values():
            pairs.append([])
        for size, ours in projects.items():
            first = (size // group - revision) * group
            changed = grouped(numbered(first + group // 50, first + group, revision))
            timing = ours.load(write_csv(folder / f"changed{size}_{revision}.csv", changed))
            parts = timing.seconds, seconds_of(ours, "bronze_"), seconds_of(ours, "unique_key_")
            for pairs, seconds in zip(measured.values(), parts, strict=True):
                pairs[-1].append(seconds)
    for name, pairs in measured.items():
        few, many = map(median, zip(*pairs, strict=True))
        print(f"{name}: {few:.2f} s in {rows // 10:,} rows, {many:.2f} s in {rows * 2:,}: {many / few:.2f} times")


def old_files(folder: Path, rows: int, _: Path | None) -> None:
    """Under `FileMode: each`, a build finds no new file beside 10 old ones, which are tiny or hold 1 GB together."""
    seconds = []
    for size in (10, rows * 2 // 10):
        ours = Ours(folder / f"each{size}")
        ours.define(DataPlatformObjectname="customers", SourceTable="*.csv", FileMode="each", KeepHistory=False)
        source = write_csv(folder / f"day{size}.csv", numbered(0, size))
        for day in range(10):
            deliver(source, ours.folder / FILES / f"{day}.csv")
        # A file that changed a moment before it was read is read once more.
        time.sleep(2)
        build(ours)
        seconds.append(median(build(ours).seconds for _ in range(ROUNDS)))
        print(f"A build beside {10 * source.stat().st_size / 1e6:,.0f} MB of old files: {seconds[-1]:.1f} s")
    print(f"That is {seconds[1] / seconds[0]:.2f} times as long.")


CASES = {"files": files, "filter": delete_filter, "old": old_files}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--release", type=Path)
    options = parser.parse_args()
    for case in options.cases:
        with tempfile.TemporaryDirectory() as scratch:
            CASES[case](Path(scratch), options.rows, options.release)
