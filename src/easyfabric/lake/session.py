"""Settings that every DuckDB database which reads or writes the lakehouse needs."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import duckdb

from easyfabric.lake.scratch import scratch_folder
from easyfabric.sqltext import literal


def database_settings(project: Path | None) -> dict[str, str]:
    return {
        "autoinstall_known_extensions": "false",
        # `keepone` depends on the order of rows in a file.
        "preserve_insertion_order": "true",
        # Two processes that share a spill folder overwrite each other's files.
        "temp_directory": str(scratch_folder(project) / "spill"),
        # The cache keeps files in memory that a build reads once or twice.
        "enable_external_file_cache": "false",
    }


KEEP_UTC = "set global TimeZone = 'UTC'"


def connect(project: Path | None, **settings: str) -> duckdb.DuckDBPyConnection:
    con = duckdb.connect(config={**database_settings(project), **settings})
    con.execute(KEEP_UTC)
    return con


# A profile may change these for its models. Under `nocase`, for one, a load would not see that abc became ABC.
LOAD_SETTINGS = {
    "TimeZone": "UTC",
    "default_collation": "",
    "default_order": "ASCENDING",
    "default_null_order": "NULLS_LAST",
    "integer_division": "false",
    "preserve_insertion_order": "true",
}


def current_settings(con: duckdb.DuckDBPyConnection, names: Collection[str]) -> dict[str, str]:
    if not names:
        return {}
    listed = ", ".join(f"cast(current_setting('{name}') as varchar)" for name in names)
    [values] = con.execute(f"select {listed}").fetchall()
    return dict(zip(names, values, strict=True))


@contextmanager
def session_settings(con: duckdb.DuckDBPyConnection, wanted: Mapping[str, str]) -> Iterator[dict[str, str]]:
    """Apply settings to this connection for a while, and yield the values that they replace."""
    replaced = {name: value for name, value in current_settings(con, wanted).items() if value != wanted[name]}
    try:
        for name in replaced:
            con.execute(f"set session {name} = {literal(wanted[name])}")
        yield replaced
    finally:
        for name, value in replaced.items():
            con.execute(f"set session {name} = {literal(value)}")


def hide_progress_bar(con: duckdb.DuckDBPyConnection) -> None:
    # In a notebook without ipywidgets there is no bar, and DuckDB refuses any change of the setting.
    with suppress(duckdb.InvalidInputException):
        con.execute("set enable_progress_bar = false")
