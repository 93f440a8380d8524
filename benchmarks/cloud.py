"""What a day's build of one object asks of object storage: requests, bytes, and time beside the same build on a disk.

    python benchmarks/cloud.py [--rows N] [--days N] [--delay-ms N] [--list]

Azurite is the storage, behind a relay that counts the requests and delays each. A table is the size of Bronze.dbo.
"""

import argparse
import os
import sys
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path
from statistics import median
from urllib.parse import unquote

from azure.storage.blob import BlobServiceClient
from workload import PROGRAMS, Ours, rows_sql, timed, write_csv

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
import servers
from relay import relay_to


def main(folder: Path, rows: int, days: int, delay_ms: float, *, show_requests: bool) -> None:
    local, cloud = Ours(folder / "local"), Ours(folder / "cloud")
    with servers.azurite() as server, relay_to(server.port) as relay:
        lake = BlobServiceClient.from_connection_string(server.connection_string).create_container("lake")
        os.environ["AZURE_STORAGE_CONNECTION_STRING"] = replace(server, port=relay.port).connection_string

        def build(label: str, sql: str) -> float:
            file = write_csv(folder / "delivery.csv", sql)
            on_disk = local.load(file)
            with file.open("rb") as content:
                lake.upload_blob("Bronze/Files/erp/customers.csv", content, overwrite=True)
            relay.reset()
            relay.delay_seconds = delay_ms / 1000
            command = ["env", "EASYFABRIC_LAKEHOUSE=az://lake", PROGRAMS / "dbt", "build", "--profiles-dir", "profiles"]
            timing = timed(command, cloud.folder)
            # The delivered file is no part of the lakehouse's tables.
            down = sum(size for line, size in relay.received.items() if "customers.csv" not in line)
            up, ratio = sum(relay.sent.values()), timing.seconds / on_disk.seconds
            table = table_bytes or sum(file.stat().st_size for file in local.table("Bronze", "dbo").glob("*.parquet"))
            print(
                f"{label}: {len(relay.requests)} requests, {down / table:.2f} tables down, {up / table:.2f} up, "
                f"{timing.seconds:.1f} s, {ratio:.2f} times the build on a disk"
            )
            if show_requests:
                for line, count in sorted(Counter(relay.requests).items(), key=lambda item: item[0].split()[1]):
                    print(f"  {count:3} {relay.received.get(line, 0):10,} {unquote(line)}")
            return ratio

        table_bytes = 0
        build("day 1", rows_sql(f"select range as i from range({rows})"))
        table_bytes = sum(file.stat().st_size for file in local.table("Bronze", "dbo").glob("*.parquet"))
        print(f"{rows:,} rows are a table of {table_bytes / 1e6:.1f} MB. Each later day changes 1% of them.")
        everything = f"select range as i from range({rows})"
        ratios = [
            build(f"day {day}", rows_sql(everything, f"(i % 100 = 3)::int * {day}")) for day in range(2, days + 1)
        ]
        print(f"A later day takes {median(ratios):.2f} times as long as on a disk.")
        for project in (local, cloud):
            project.define(HistorySettings={"BronzeSkipDelete": True})
        for age, first in (("newest", rows - 1000), ("oldest", 0)):
            build(f"the {age} 1,000 keys alone", rows_sql(f"select range + {first} as i from range(1000)", "100"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--days", type=int, default=14, choices=range(2, 100), metavar="N")
    parser.add_argument("--delay-ms", type=float, default=30)
    parser.add_argument("--list", action="store_true", help="show every request, with the bytes that came back")
    arguments = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch).resolve(), arguments.rows, arguments.days, arguments.delay_ms, show_requests=arguments.list)
