"""The cursor that dbt uses, which makes the lakehouse's tables visible before each statement."""

import threading
from typing import Any

from easyfabric.plugin import statements
from easyfabric.plugin.bridge import Bridge
from easyfabric.plugin.session import Session

_model_thread = threading.local()


def hand_over(result: Any, name: str) -> None:
    """Register a Python model's result on its node's cursor. dbt-duckdb passes data frames a different one."""
    _model_thread.cursor.register(name, result)


class DeliveryRequest:
    """The value of dbt.source() in a landing model. Nothing is read until the materialization loads it."""

    def __init__(self, session: Session, name: str) -> None:
        self._session = session
        self._name = name

    def accept(self) -> None:
        self._session.requested_delivery = self._name


class Cursor:
    def __init__(self, session: Session) -> None:
        self._cursor = session.cursor
        self._session = session

    @property
    def easyfabric(self) -> Bridge:
        _model_thread.cursor = self._cursor
        return Bridge(self._session)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._cursor, name)

    def execute(self, sql: str, *parameters: Any) -> Any:
        if statements.is_bridge_call(sql):
            return self._cursor
        return self._session.execute(sql, *parameters)

    def executemany(self, sql: str, *parameters: Any) -> Any:
        with self._session.running(sql):
            return self._cursor.executemany(sql, *parameters)

    def query(self, sql: str) -> Any:
        if name := statements.delivery_named(sql):
            return DeliveryRequest(self._session, name)
        return None if statements.names_load_order(sql) else self.sql(sql)

    def sql(self, sql: str, **options: Any) -> Any:
        with self._session.running(sql):
            return self._cursor.sql(sql, **options)

    def table(self, name: str) -> Any:
        return self.sql(f"select * from {name}")

    view = table

    def cursor(self) -> "Cursor":
        """dbt-duckdb writes a Python model's data frame through a second cursor, which it never closes."""
        return Cursor(self._session.on_new_cursor())

    def rollback(self) -> None:
        self._session.execute("rollback")

    def interrupt(self) -> None:
        self._session.interrupt()

    def close(self) -> None:
        self._session.close()
