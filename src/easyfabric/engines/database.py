"""A DuckDB database for work outside dbt."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from easyfabric import sparksql
from easyfabric.errors import EasyFabricError
from easyfabric.lake.session import connect, hide_progress_bar
from easyfabric.metadata.targets import Profile, read_profile
from easyfabric.sqltext import literal, quote

_HAS_SETTING = "from duckdb_settings() where lower(name) = $1 or list_contains(aliases, $1)"


def open_database(project: Path, **settings: str) -> duckdb.DuckDBPyConnection:
    con = connect(project, **settings)
    sparksql.install(con)
    return con


@contextmanager
def open_like_a_build(root: Path) -> Iterator[duckdb.DuckDBPyConnection]:
    """Open a database as dbt-duckdb does: with the profile's `config_options`, and then its `settings`."""
    profile = read_profile(root)
    with _from_profile("config_options"):
        con = open_database(root, **profile.duckdb_options("config_options"))
    with con:
        yield _with_settings(con, profile)


def cursor_like_a_build(con: duckdb.DuckDBPyConnection, profile: Profile) -> duckdb.DuckDBPyConnection:
    """Return a cursor for another thread. A cursor does not inherit the settings of its connection."""
    return _with_settings(con.cursor(), profile)


def _with_settings(con: duckdb.DuckDBPyConnection, profile: Profile) -> duckdb.DuckDBPyConnection:
    hide_progress_bar(con)
    with _from_profile("settings"):
        settings = profile.duckdb_options("settings")
    for name, value in settings.items():
        with _from_profile(f"setting {name}"):
            # Any other belongs to an extension that only dbt loads.
            if con.execute(_HAS_SETTING, [name.lower()]).fetchall():
                con.execute(f"set {quote(name)} = {literal(value)}")
    return con


@contextmanager
def _from_profile(place: str) -> Iterator[None]:
    import jinja2

    try:
        yield
    except (duckdb.Error, jinja2.TemplateError) as error:
        raise EasyFabricError(
            f"profiles.yml: the {place} cannot be used: {error}\nCorrect it, or set the variable that it reads."
        ) from None
