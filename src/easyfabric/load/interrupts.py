"""Ctrl-C during a load, which runs many statements and notebooks. Stopping the current statement is not enough."""

import sys
from typing import Any, cast

import duckdb


class Interruptible:
    """A cursor that refuses every statement once it was interrupted."""

    def __init__(self, cursor: duckdb.DuckDBPyConnection) -> None:
        self._cursor = cursor
        self.is_interrupted = False

    @property
    def con(self) -> duckdb.DuckDBPyConnection:
        return cast(duckdb.DuckDBPyConnection, self)

    def interrupt(self) -> None:
        self.is_interrupted = True
        self._cursor.interrupt()
        if notebooks := sys.modules.get("easyfabric.notebooks.running"):
            notebooks.stop_all()

    def __getattr__(self, name: str) -> Any:
        if self.is_interrupted:
            raise duckdb.InterruptException("Interrupted")
        return getattr(self._cursor, name)
