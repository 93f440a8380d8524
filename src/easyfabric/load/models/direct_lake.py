"""Columns and values that Power BI's Direct Lake cannot take. They are stored all the same, with a warning."""

from duckdb import DuckDBPyConnection

from easyfabric.lake.parquet.stage import Staged
from easyfabric.sqltext import quote

LONGEST_TEXT = 32_764


def unsupported_columns(con: DuckDBPyConnection, rows: Staged) -> list[str]:
    """Return a sentence for each such column, with the remedy."""
    found, tests = [], {}
    for name, kind in rows.types.items():
        column = quote(name)
        if kind == "BLOB":
            found.append(f"{name} is binary. Turn it into text, with hex() or base64().")
        elif kind.endswith("]") or kind.startswith(("STRUCT(", "MAP(")):
            found.append(f"{name} is a list, struct or map. Flatten it, or use to_json().")
        elif kind in ("FLOAT", "DOUBLE"):
            tests[f"{name} holds NaN. Replace that by NULL."] = f"isnan({column})"
        elif kind == "VARCHAR":
            # Counting bytes is quicker, and rules out nearly every value.
            is_long = f"strlen({column}) > {LONGEST_TEXT} and length({column}) > {LONGEST_TEXT}"
            tests[f"{name} holds text of more than {LONGEST_TEXT:,} characters. Shorten it, with left()."] = is_long
    if tests and rows.rows:
        any_row = ", ".join(f"bool_or({test})" for test in tests.values())
        (answers,) = con.execute(f"select {any_row} from {rows.relation}").fetchall()
        found += [sentence for sentence, holds in zip(tests, answers, strict=True) if holds]
    return found
