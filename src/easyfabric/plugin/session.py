"""One dbt cursor's access to DuckDB and the lakehouse."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import duckdb

from easyfabric.catalog.changes import RelationChanges
from easyfabric.catalog.sqlnames import Reader
from easyfabric.catalog.unbuilt import explaining_unbuilt
from easyfabric.catalog.views import Name
from easyfabric.errors import EasyFabricError
from easyfabric.load.interrupts import Interruptible
from easyfabric.plugin import statements
from easyfabric.plugin.errors import as_dbt_errors
from easyfabric.plugin.invocation import Invocation

T = TypeVar("T")

_NO_ROWS = "select null where false"


def _may_write(statement: duckdb.Statement) -> bool:
    """Return whether its effect can outlast the command. EXPLAIN ANALYZE and EXECUTE run any other statement."""
    # DuckDB gives the type MULTI to any statement with a PIVOT.
    if statement.type.name in ("CREATE", "MULTI"):
        reader = Reader(statement.query)
        if reader.take("create or replace", "create"):
            return not reader.take("temp", "temporary", "macro", "function", "secret")
        return bool(reader.take("copy", "insert", "update", "delete", "merge", "explain"))
    return statement.type.name not in ("SELECT", "SET", "CALL", "PRAGMA", "TRANSACTION", "LOAD", "ATTACH", "DETACH")


class Session:
    def __init__(self, cursor: duckdb.DuckDBPyConnection, invocation: Invocation, parent: "Session | None" = None):
        self.cursor = cursor
        self.run = invocation
        # The object whose source a landing model has asked for on this cursor.
        self.requested_delivery: str | None = None
        # The table of a layer that a seed or snapshot is building in memory.
        self.checked_out: Name | None = None
        self._loads = Interruptible(cursor)
        self.is_closed = False
        self.in_transaction = False
        # The statement that each PREPARE on this cursor has named.
        self._prepared: dict[str, str] = {}
        self._changes: RelationChanges = parent._changes if parent else RelationChanges(invocation.catalog)
        self._has_parent = parent is not None
        # Every further cursor that the node has opened.
        self._children: list[Session] = parent._children if parent else []

    def on_new_cursor(self) -> "Session":
        child = Session(self.cursor.cursor(), self.run, self)
        self._children.append(child)
        return child

    def execute(self, sql: str, *parameters: Any) -> Any:
        with as_dbt_errors():
            return self.run_each(sql, lambda last: self.cursor.execute(last, *parameters))

    def run_each(self, sql: str, run_last: Callable[[str], T]) -> T:
        """Run the statements one by one, because each can change what the names in the next one mean."""
        # A query in a model's Jinja could write a file or an attached database, which no dry run takes back.
        found, skips_writes = self.cursor.extract_statements(sql), self.run.only_compiles
        *earlier, last = [_NO_ROWS if skips_writes and _may_write(each) else each.query for each in found] or [sql]
        if earlier and self.run.catalog.workspace.is_file:
            # Making a table visible commits dbt's transaction, and in a file that cannot be undone.
            self.prepare(sql)
        with self._changes.together():
            for statement in earlier:
                self._run(statement, self.cursor.execute)
            return self._run(last, run_last)

    def _run(self, sql: str, run: Callable[[str], T]) -> T:
        """Prepare for one statement, and record what it changes so that the end of the node can save that."""
        if command := statements.transaction_command(sql):
            self.in_transaction = True
            result = self._end_transaction(command, lambda: run(sql)) if command != "begin" else run(sql)
            if command == "rollback":
                self._changes.continue_after_failure(self.cursor)
            return result
        reader = Reader(sql)
        verb, name = reader.take("prepare", "execute"), ".".join(reader.path()).lower()
        if verb == "prepare":
            reader.skip_past("as")
            self._prepared[name] = reader.rest()
        effective = self._prepared.get(name, sql) if verb == "execute" else sql
        with as_dbt_errors(), self.outside_transaction() as con:
            self._changes.continue_after_failure(con)
            writes = self._changes.writes_of(self.cursor, effective)
            self._changes.load_targets(con, writes)
        self.prepare(effective)
        with explaining_unbuilt(self.run.catalog):
            result = run(sql)
        self._changes.record(writes, in_transaction=self.in_transaction)
        return result

    def _end_transaction(self, command: str, run: Callable[[], T]) -> T:
        is_committed = False
        try:
            result = run()
            is_committed = command == "commit"
            return result
        finally:
            self.in_transaction = False
            self._changes.end_transaction(committed=is_committed)

    def rollback(self) -> None:
        """Roll back for dbt, which does so when a node has failed."""
        with as_dbt_errors():
            self._end_transaction("rollback", lambda: self.cursor.execute("rollback"))

    def prepare(self, sql: str) -> None:
        """Make the tables that the statement names visible, at their latest versions."""
        with as_dbt_errors(), self.outside_transaction() as con:
            if name := statements.delivery_named(sql):
                raise EasyFabricError(
                    f"The source of {name} is not a table. Query Bronze.dbo.{name}, or look at the "
                    f"files with `easyfabric preview {name}`."
                )
            self.run.catalog.prepare(con, sql)

    @contextmanager
    def outside_transaction(self) -> Iterator[Any]:
        """Yield a connection that commits dbt's open transaction before its first statement, and begin another after.

        A DuckDB transaction can write to one database only, and other threads must see our views at once.
        """
        con = _CommitsFirst(self) if self.in_transaction else None
        try:
            yield con or self.cursor
        finally:
            if con and not self.in_transaction:
                self.cursor.execute("begin")
                self.in_transaction = True

    def close(self) -> None:
        """Save what the node has built outside the layers. dbt closes its cursor when a node or a hook ends."""
        try:
            with as_dbt_errors():
                if self.in_transaction:
                    self.rollback()
                if self.checked_out and not self.run.is_dry:
                    self.run.catalog.release(self.cursor, self.checked_out)
                if not self._has_parent:
                    # A thread that outlives its node must fail, as nothing would save its writes.
                    while self._children:
                        self._children.pop().cursor.close()
                    self._changes.finish(self.cursor, save=not self.run.is_dry, abandon=self._loads.is_interrupted)
        finally:
            self.checked_out, self.is_closed = None, True
            self.cursor.close()

    def interrupt(self) -> None:
        self._loads.interrupt()

    @property
    def con(self) -> Any:
        """Return the connection for loads, which refuses every statement after Ctrl-C."""
        return self._loads.con


class _CommitsFirst:
    def __init__(self, session: Session) -> None:
        self._session = session

    def __getattr__(self, name: str) -> Any:
        session = self._session
        if session.in_transaction:
            session.cursor.execute("commit")
            session.in_transaction = False
        return getattr(session.cursor, name)
