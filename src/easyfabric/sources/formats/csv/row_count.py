"""Count a CSV file's rows independently, to notice any that DuckDB loses."""

from pathlib import Path

import pyarrow as pa

_CHUNK_BYTES = 1 << 20


def count_lines(path: Path) -> int:
    count, last = 0, b"\n"
    with path.open("rb", buffering=0) as stream:
        while chunk := stream.read(_CHUNK_BYTES):
            # This is five times as fast as `count`, which looks at one byte at a time.
            count, last = count + len(chunk) - len(chunk.replace(b"\n", b"")), chunk[-1:]
    return count + (last != b"\n")


def count_records(path: Path, delimiter: str, quote: str) -> int | None:
    """Count with Arrow, which is slower than counting lines but handles empty lines and line breaks in values."""
    from pyarrow import csv

    try:
        with path.open("rb") as stream:
            batches = csv.open_csv(
                stream,
                csv.ReadOptions(autogenerate_column_names=True, use_threads=False),
                csv.ParseOptions(delimiter=delimiter, quote_char=quote or False, newlines_in_values=True),
                csv.ConvertOptions(include_columns=["f0"], column_types={"f0": pa.binary()}),
            )
            return int(sum(batch.num_rows for batch in batches))
    except pa.ArrowException:
        return None
