"""Time and peak memory of loading one file of Debezium events with schemas, from the file to Silver.dbo.

    python benchmarks/debezium.py [--events 250000 1000000]

The peer is DuckDB's own JSON reader, which writes the file's `payload` to Parquet. Our time is that of a build, less
that of the same build of five events. A million events take 4 GB of disk.
"""

import argparse
import gzip
import json
import sys
import tempfile
from pathlib import Path

import duckdb
from workload import Ours, timed

from easyfabric.sqltext import literal

RECORDING = Path(__file__).resolve().parent.parent / "tests/data/debezium/postgres.json.gz"
LOAD = json.loads(gzip.decompress(RECORDING.read_bytes()))["loads"][0]
PEER = "import duckdb, sys; duckdb.sql(f\"copy (select payload from read_json('{sys.argv[1]}')) to 'peer.parquet'\")"
VALUES = {
    "id": "key",
    "name": "'name ' || hash(n)",
    "note": "md5(n::varchar)",
    "photo": "null",
    "price": "to_base64(unhex(lpad(hex(n % 30000), 4, '0')))",
    "wide": "null",
    "weight": "{'scale': 3, 'value': to_base64(unhex(lpad(hex(n % 8000000), 6, '0')))}",
    "ratio": "n / 8",
    "active": "n % 2 = 0",
    "born": "n % 20000",
    "seen": "1700000000000000 + n * 1001",
    "paid": "null",
    "sold": "'2024-03-01T11:05:00.000000Z'",
}


def write(path: Path, events: int) -> None:
    """Four events in five create a row, and the fifth updates one. The schema is a recorded one."""
    message = next(json.loads(line) for line in LOAD["file"].splitlines() if '"op":"u"' in line)
    message["payload"] |= {"after": "%s", "op": "%s"}
    message["payload"]["source"] |= {"ts_ms": "%d", "sequence": '["%d","%d"]', "lsn": "%d"}
    line = json.dumps(message, separators=(",", ":")).replace('"%s"', "%s", 1).replace(':"%d"', ":%d")
    row = ", ".join(f"'{name}': {sql}" for name, sql in VALUES.items())
    duckdb.execute(
        f"copy (select printf({literal(line)}, to_json({{{row}}})::varchar, 1700000000000 + n, n, n + 1, n + 1, op) "
        f"from (select n, if(n % 5 = 4, 'u', 'c') as op, n - if(op = 'u', 3, 0) as key from range({events}) t(n))) "
        f"to {literal(str(path))} (format csv, header false, quote '', escape '')"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--events", type=int, nargs="+", default=[250_000, 1_000_000])
    parser.add_argument("--memory-limit", help="ours, as in 500MB")
    parser.add_argument("--write", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.write:
        write(options.write, options.events[0])
        return
    settings = {"memory_limit": options.memory_limit} if options.memory_limit else {}
    print("| Events | DuckDB | Build | Build of five events | Time ÷ DuckDB |\n|---|---|---|---|---|")
    for events in options.events:
        with tempfile.TemporaryDirectory() as folder:
            root, builds = Path(folder), []
            for count in (5, events):
                file, ours = root / f"{count}.json", Ours(root / f"ours{count}", **settings)
                # Written by another process, since a child inherits its parent's peak.
                timed([sys.executable, Path(__file__).resolve(), "--write", file, "--events", count], root)
                ours.define(FeedFormat="debezium", FileType="json", Columns=LOAD["columns"], DateFormat="yyyy-MM-dd")
                builds.append(ours.load(file))
            (start, build), peer = builds, timed([sys.executable, "-c", PEER, file], root)
            ratio = (build.seconds - start.seconds) / peer.seconds
            print(f"| {events:,} | {peer} | {build} | {start} | {ratio:.1f} |", flush=True)


if __name__ == "__main__":
    main()
