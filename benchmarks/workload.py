"""The benchmark's data, our project for it, and the timing of a whole process."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import duckdb
import yaml

PROGRAMS = Path(sys.executable).parent
# An earlier version may need another dbt than ours, and so an environment of its own.
EARLIER_PROGRAMS = Path(os.environ.get("EARLIER_PYTHON") or sys.executable).absolute().parent
COLUMNS = {
    "id": "bigint",
    "name": "varchar(40)",
    "email": "varchar(60)",
    "city": "varchar(30)",
    "country": "varchar(2)",
    "amount": "decimal(12,2)",
    "quantity": "int",
    "active": "bit",
    "born": "date",
    "seen": "datetime2",
}


@dataclass(frozen=True)
class Timing:
    seconds: float
    processor_seconds: float
    peak_megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s ({self.processor_seconds:.0f} s of CPU), {self.peak_megabytes:,.0f} MB"


def timed(command: list, folder: Path) -> Timing:
    # What was written before must not be flushed on this process's time.
    os.sync()
    with (folder / "output.txt").open("w") as output:
        started = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), cwd=folder, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
    if status:
        sys.exit(f"{command} failed:\n{(folder / 'output.txt').read_text()[-3000:]}")
    return Timing(
        seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (1024 if sys.platform == "linux" else 1024**2)
    )


def rows_sql(ids: str, revision: str = "0") -> str:
    """Ten text columns for each `i` that `ids` gives. Another revision gives another amount."""
    return f"""
        select
            i::varchar as id,
            'Company ' || substr(md5(i::varchar), 1, 8) as name,
            'c' || i || '@example.com' as email,
            'City ' || hash(i, 1) % 5000 as city,
            ['NL', 'DE', 'BE', 'FR', 'ES'][1 + i % 5] as country,
            ((hash(i, 2) % 1000000 + {revision}) * 0.01)::decimal(12, 2)::varchar as amount,
            (hash(i, 3) % 1000)::varchar as quantity,
            (i % 3 > 0)::varchar as active,
            strftime(date '1950-01-01' + (hash(i, 4) % 25000)::int, '%d-%m-%Y') as born,
            (timestamp '2020-01-01' + to_seconds((hash(i, 5) % 150000000)::bigint))::varchar as seen
        from ({ids})
    """


def write_csv(path: Path, sql: str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    with duckdb.connect(config={"memory_limit": "1GB"}) as con:
        con.execute("set enable_progress_bar = false")
        con.sql(sql).write_csv(str(path))
    return path


def two_days(folder: Path, rows: int) -> list[Path]:
    """The second day changes 1% of the rows, deletes 0.5% and adds 0.5%."""
    first = rows_sql(f"select range as i from range({rows})")
    kept = f"select range as i from range({rows + rows // 200}) where i % 200 <> 7 or i >= {rows}"
    second = rows_sql(kept, "(i % 100 = 3)::int")
    return [write_csv(folder / "day1.csv", first), write_csv(folder / "day2.csv", second)]


def deliver(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    target.unlink(missing_ok=True)
    target.hardlink_to(source)


class Ours:
    name = "dbt-easyfabric"

    def __init__(
        self,
        folder: Path,
        objects: int = 1,
        programs: Path = PROGRAMS,
        *,
        without_dbt: bool = False,
        **settings: object,
    ) -> None:
        """`settings` are DuckDB's. `without_dbt` runs `easyfabric load` instead of `dbt build`."""
        self.folder, self.programs, self.without_dbt = folder, programs, without_dbt
        self.objects = [f"customers{number or ''}" for number in range(objects)]
        subprocess.run([programs / "easyfabric", "init", folder, "--empty"], check=True, capture_output=True)
        connection = {"ConnectionName": "erp", "ConnectionPrefix": "erp", "ConnectionType": "fabricfiles"}
        connection |= {"BronzeFolder": "erp", "FileType": "csv", "DateFormat": "dd-MM-yyyy"}
        (folder / "metadata/Connections/erp.yaml").write_text(yaml.safe_dump(connection))
        if settings:
            with (folder / "profiles/profiles.yml").open("a") as profile:
                profile.write(f"      settings: {json.dumps(settings)}\n")
        self.define()

    def define(self, **settings: object) -> None:
        columns = [{"SourceColumn": c, "SourceDataType": t, "IsPrimaryKey": c == "id"} for c, t in COLUMNS.items()]
        for name in self.objects:
            table = {"Connection": "erp", "SourceTable": f"{name}.csv", "Columns": columns, **settings}
            (self.folder / f"metadata/Objects/{name}.yaml").write_text(yaml.safe_dump({"Table": table}))
        self.generating = timed([self.programs / "easyfabric", "generate"], self.folder)
        if not self.without_dbt:
            timed([self.programs / "dbt", "parse", "--profiles-dir", "profiles"], self.folder)

    def load(self, file: Path) -> Timing:
        for name in self.objects:
            deliver(file, self.folder / f"lakehouse/Bronze/Files/erp/{name}.csv")
        return self.run()

    def run(self) -> Timing:
        if self.without_dbt:
            return timed([self.programs / "easyfabric", "load"], self.folder)
        return timed([self.programs / "dbt", "build", "--profiles-dir", "profiles"], self.folder)

    def table(self, layer: str, schema: str) -> Path:
        return self.folder / f"lakehouse/{layer}/Tables/{schema}/erp_customers"

    def current(self, con: duckdb.DuckDBPyConnection) -> str:
        from deltalake import DeltaTable

        return f"read_parquet({DeltaTable(self.table('Silver', 'dbo')).file_uris()})"
