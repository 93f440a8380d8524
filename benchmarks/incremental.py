"""Database loads and change feeds, timed beside an earlier version and dlt in one run. Run it while nothing else does.

    python benchmarks/incremental.py [database] [feed] [memory] [--earlier FOLDER_OR_REVISION]

The database case starts a PostgreSQL server as the tests do. dlt takes part if DLT_PYTHON names a Python that has
`dlt[duckdb,parquet]`, `sqlalchemy`, `numpy`, `psycopg` and `connectorx`. If the earlier version needs another dbt,
EARLIER_PYTHON names a Python in which dbt-easyfabric, that dbt and `psycopg` are installed.
"""

import argparse
import compileall
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any
from unittest.mock import patch

import duckdb
import yaml
from workload import COLUMNS, EARLIER_PROGRAMS, PROGRAMS, Ours, Timing, rows_sql, timed, write_csv

REPOSITORY = Path(__file__).resolve().parent.parent
ROUNDS = 3
CHANGED_ROWS = 10_000
CURSOR = {"LoadMode": "cursor", "CursorColumn": "seen"}
WITHOUT_DBT = {"without_dbt": True}


def from_database(folder: Path, url: str, programs: Path, without_dbt: bool = False, **settings: object) -> Ours:
    ours = Ours(folder, programs=programs, without_dbt=without_dbt)
    connection = {"ConnectionName": "erp", "ConnectionPrefix": "erp", "ConnectionType": "database"}
    (folder / "metadata/Connections/erp.yaml").write_text(yaml.safe_dump(connection | {"ConnectionString": url}))
    ours.define(SourceTable="customers", **settings)
    return ours


def build(ours: Ours, **environment: str) -> Timing:
    with patch.dict(os.environ, environment):
        return ours.run()


def source_of(version: str, folder: Path) -> str:
    """Return the `src` of a checkout, or of a git revision, which is unpacked in `folder`."""
    if Path(version, "src").is_dir():
        return str(Path(version, "src").resolve())
    subprocess.run(["git", "archive", "--output", folder / "earlier.tar", version], cwd=REPOSITORY, check=True)
    shutil.unpack_archive(folder / "earlier.tar", folder / "checkout")
    return str(folder / "checkout/src")


def dlt_load(url: str, backend: str, disposition: str) -> None:
    """This runs in dlt's own Python."""
    os.environ["RUNTIME__DLTHUB_TELEMETRY"] = "false"
    import dlt
    from dlt.sources.sql_database import sql_table

    address, name = url.replace("postgresql://", "postgresql+psycopg://"), f"{backend}_{disposition}"
    settings = {"incremental": dlt.sources.incremental("seen")} if disposition == "merge" else {}
    if backend == "connectorx":
        settings["backend_kwargs"] = {"conn": url}
    rows = sql_table(address, "customers", backend=backend, **settings)
    destination = dlt.destinations.duckdb(f"{name}.duckdb")
    pipeline = dlt.pipeline(name, pipelines_dir="state", destination=destination, dataset_name="erp")
    pipeline.run(rows, write_disposition=disposition, primary_key="id", loader_file_format="parquet")


@contextmanager
def customers(folder: Path, rows: int) -> Iterator[tuple[str, Any]]:
    """Yield the URL of a server that has the table, and a session."""
    import psycopg

    sys.path.append(str(REPOSITORY / "tests"))
    import servers

    file = write_csv(folder / "rows.csv", rows_sql(f"select range as i from range({rows})"))
    types = {name: {"bit": "boolean", "datetime2": "timestamp"}.get(kind, kind) for name, kind in COLUMNS.items()}
    with servers.postgres() as server, psycopg.connect(server.url, autocommit=True) as source:
        source.execute(
            f"set datestyle = 'ISO, DMY'; create unlogged table customers ({', '.join(map(' '.join, types.items()))})"
        )
        with source.cursor().copy("copy customers from stdin (format csv, header)") as copy, file.open("rb") as text:
            shutil.copyfileobj(text, copy)
        source.execute("alter table customers add primary key (id); create index on customers (seen)")
        # Otherwise the first reader pays for marking the rows as committed.
        source.execute("vacuum analyze customers")
        yield server.url, source


class Contenders:
    """The loads of one table, each with the function that finds its current rows."""

    def __init__(self, folder: Path, url: str) -> None:
        folder.mkdir()
        self.folder, self.url = folder, url
        self.loads: dict[str, Callable[[], Timing]] = {}
        self._current: dict[str, Callable[[duckdb.DuckDBPyConnection], str]] = {}

    def add_ours(self, name: str, settings: dict, programs: Path = PROGRAMS, **environment: str) -> None:
        with patch.dict(os.environ, environment):
            ours = from_database(self.folder / f"project{len(self._current)}", self.url, programs, **settings)
        self.loads[name], self._current[name] = partial(build, ours, **environment), ours.current

    def add_dlt(self, backend: str, disposition: str) -> None:
        def current(con: duckdb.DuckDBPyConnection) -> str:
            con.execute(f"attach '{self.folder / f'{backend}_{disposition}.duckdb'}' as dlt (read_only)")
            return "dlt.erp.customers"

        if python := os.environ.get("DLT_PYTHON"):
            name = f"dlt's {disposition} with {backend}"
            command = [python, Path(__file__).resolve(), "--dlt", self.url, backend, disposition]
            self.loads[name], self._current[name] = partial(timed, command, self.folder), current

    def run(self, source: Any) -> dict[str, Timing]:
        """Time each load, and stop unless it ends with the source's rows."""
        timings = {name: load() for name, load in self.loads.items()}
        totals = "select count(*), sum(id * amount::decimal(12, 2)) from "
        expected = source.execute(totals + "customers").fetchall()
        for name in timings:
            with duckdb.connect() as con:
                if con.sql(totals + self._current[name](con)).fetchall() != expected:
                    sys.exit(f"{name} ends with other rows than the source has.")
        return timings


def database(folder: Path, rows: int, earlier: str | None = None) -> None:
    def change(number: int) -> None:
        source.execute(
            "update customers set amount = amount + 1, "
            f"seen = timestamp '2025-06-0{number + 1}' + id * interval '1 ms' "
            f"where id % {max(rows // CHANGED_ROWS, 1)} = {number}"
        )

    with customers(folder, rows) as (url, source):
        full, cursors = Contenders(folder / "full", url), Contenders(folder / "cursors", url)
        full.add_ours("full load", {})
        full.add_ours("full load without dbt", WITHOUT_DBT)
        if earlier:
            full.add_ours(f"full load of {earlier}", {}, EARLIER_PROGRAMS, PYTHONPATH=source_of(earlier, folder))
        full.add_dlt("connectorx", "replace")
        full.add_dlt("pyarrow", "replace")
        print(f"The first {rows:,} rows")
        report({name: [timing] for name, timing in full.run(source).items()}, "full load")
        change(0)
        print(f"All rows again, of which {CHANGED_ROWS:,} changed")
        # This backend is far from dlt's fastest, and replacing a table costs it the same again.
        full.loads.pop("dlt's replace with pyarrow", None)
        report({name: [timing] for name, timing in full.run(source).items()}, "full load")

        cursors.add_ours("cursor", CURSOR | {"DetectDeletes": False})
        cursors.add_ours("cursor without dbt", CURSOR | {"DetectDeletes": False} | WITHOUT_DBT)
        cursors.add_ours("cursor with its key check", CURSOR)
        cursors.add_dlt("connectorx", "merge")
        cursors.run(source)
        rounds = []
        for number in range(1, ROUNDS + 1):
            change(number)
            rounds.append(cursors.run(source))
        print(f"{CHANGED_ROWS:,} changed rows")
        report({name: [timings[name] for timings in rounds] for name in cursors.loads}, "cursor without dbt")


def report(timings: dict[str, list[Timing]], base: str) -> None:
    for name, own in timings.items():
        ratio = median(timing.seconds / other.seconds for timing, other in zip(own, timings[base], strict=True))
        print(f"{name}: {sorted(own, key=lambda timing: timing.seconds)[len(own) // 2]}; {ratio:.2f} times the {base}")


def events(folder: Path, count: int) -> Path:
    """Each key has ten events, of which one in twenty deletes. `quantity` is their sequence."""
    rows = rows_sql(f"select range as i from range({count})")
    changed = f"(id::bigint % {count // 10})::varchar as id, id as quantity, (hash(id) % 20 > 0)::varchar as active"
    return write_csv(folder / f"events{count}.csv", f"select * replace ({changed}) from ({rows})")


def load_feed(folder: Path, file: Path, **settings: object) -> Timing:
    ours = Ours(folder, **settings)
    ours.define(LoadMode="changes", SequenceBy="quantity", DeleteWhen="active = 'false'")
    return ours.load(file)


def feed(folder: Path, rows: int) -> None:
    count = rows // 5
    snapshot, changes = (
        write_csv(folder / "all.csv", rows_sql(f"select range as i from range({count})")),
        events(folder, count),
    )
    timings: dict[str, list[Timing]] = {"snapshot": [], "feed": []}
    for number in range(ROUNDS):
        timings["snapshot"].append(Ours(folder / f"snapshot{number}").load(snapshot))
        timings["feed"].append(load_feed(folder / f"feed{number}", changes))
    print(f"{count:,} rows, and as many events over {count // 10:,} keys")
    report(timings, "snapshot")


def memory(folder: Path, rows: int) -> None:
    for count in (rows // 2, rows * 2):
        timing = load_feed(folder / str(count), events(folder, count), memory_limit="1GB")
        print(f"{count:,} events with a memory_limit of 1 GB: {timing}")


if __name__ == "__main__":
    cases = {case.__name__: case for case in (database, feed, memory)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE")
    parser.add_argument("--rows", type=int, default=5_000_000, help="the table's size; a feed has a fifth as many")
    parser.add_argument("--folder", help="where to work")
    parser.add_argument("--earlier", help="a checkout or a git revision whose full load is timed too")
    parser.add_argument("--dlt", nargs=3, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    if arguments.dlt:
        dlt_load(*arguments.dlt)
        sys.exit()
    # An installed package has its bytecode.
    compileall.compile_dir(REPOSITORY / "src", quiet=1)
    cases["database"] = partial(database, earlier=arguments.earlier)
    for name in arguments.cases or cases:
        with tempfile.TemporaryDirectory(dir=arguments.folder) as scratch:
            cases[name](Path(scratch).resolve(), arguments.rows)
