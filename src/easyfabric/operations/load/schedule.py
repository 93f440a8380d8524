"""Running the objects' steps side by side, each after those that it waits for."""

from collections.abc import Callable, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from graphlib import TopologicalSorter

from duckdb import DuckDBPyConnection

from easyfabric.engines.database import cursor_like_a_build
from easyfabric.errors import EasyFabricError
from easyfabric.lake.stores.storage import without_secrets
from easyfabric.load.interrupts import Interruptible
from easyfabric.load.models.events import log_model
from easyfabric.load.step import Step
from easyfabric.metadata.model import TableObject
from easyfabric.metadata.targets import Profile
from easyfabric.operations.load.run import Run, skipped_because_of
from easyfabric.operations.load.unique_keys import require_unique_keys
from easyfabric.sql.load_order import Node


class Schedule:
    def __init__(
        self,
        run: Run,
        con: DuckDBPyConnection,
        profile: Profile,
        chosen: Mapping[str, TableObject],
        show_error: Callable[[str], None],
    ) -> None:
        self._run, self._con, self._profile, self._chosen, self._show_error = run, con, profile, chosen, show_error
        self._running: dict[Future[bool], tuple[Node, Interruptible]] = {}

    def load(self, graph: Mapping[Node, set[Node]], threads: int) -> bool:
        """Return whether every chosen table loaded. The other nodes only pass on the order and failures, as in dbt."""
        order, ready = TopologicalSorter(graph), list[Node]()
        order.prepare()
        # For each node that has ended, the failed tables that keep those after it from loading.
        failures: dict[Node, set[str]] = {}
        with ThreadPoolExecutor(threads) as pool:
            try:
                while order.is_active():
                    # The newest node goes first, so that an object is finished before the next one is begun.
                    ready += reversed(order.get_ready())
                    if ready and len(self._running) < threads:
                        node = ready.pop()
                        causes = {cause for earlier in graph[node] for cause in failures[earlier]}
                        if self._is_chosen(node) and not causes:
                            cursor = Interruptible(cursor_like_a_build(self._con, self._profile))
                            self._running[pool.submit(self._load_table, node, cursor)] = node, cursor
                            continue
                        self._skip(node, causes)
                    else:
                        future = wait(self._running, return_when=FIRST_COMPLETED).done.pop()
                        node, cursor = self._running.pop(future)
                        cursor.close()
                        causes = set() if future.result() else {".".join(node)}
                    failures[node] = causes
                    order.done(node)
            except BaseException:
                for _, cursor in self._running.values():
                    cursor.interrupt()
                for node in graph.keys() - failures.keys() - {node for node, _ in self._running.values()}:
                    self._skip(node, set())
                raise
        return not any(failures.values())

    def _is_chosen(self, node: Node) -> bool:
        return bool(node.schema) and node.name in self._chosen

    def _skip(self, node: Node, causes: set[str]) -> None:
        if self._is_chosen(node):
            log_model(self._run.log, node, "skipped", skipped_because_of(causes), 0)

    def _load_table(self, node: Node, cursor: Interruptible) -> bool:
        run, table = self._run, self._chosen[node.name]
        try:
            step = run.load(cursor.con, table, node.layer, node.schema)
            if (node.layer, node.schema) == ("Silver", "dbo"):
                require_unique_keys(step)
        except BaseException as error:
            # A panic in delta-rs is no Exception.
            message = str(error)
            if node not in run.logged_failures:
                step = Step(table, cursor.con, run.lakehouse, run.log, run.show_warning)
                if isinstance(error, EasyFabricError):
                    message = step.disclosure.message(error)
                else:
                    message = step.disclosure.error(error, f"{type(error).__name__}: {without_secrets(error)}")
                step.record(node.layer, node.schema, "failed", message, may_quote=step.may_quote)
            self._show_error(f"{'.'.join(node)}: {message}")
            return False
        return True
