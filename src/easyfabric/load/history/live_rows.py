"""The live rows of Bronze.his, at a cost that follows the table and not its history.

A long history has a cache: its live rows as of some load. Later versions are applied to it. The cache can be
deleted at any time, and is ignored unless it was made from this very history.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from easyfabric.engines.engine import Engine, as_text, count, is_single_load, last_stamp, row_count
from easyfabric.errors import LakehouseError
from easyfabric.fingerprint import fingerprint
from easyfabric.lake.log.provenance import TOKENS_KEPT, Position, StateValues
from easyfabric.lake.read import files_after
from easyfabric.lake.snapshot import DataFile, Snapshot, open_table
from easyfabric.lake.write import cleanup, commit
from easyfabric.load.bronze.state import first_stamp
from easyfabric.load.step import Step
from easyfabric.metadata.model import STAMP
from easyfabric.sql.history import history_types
from easyfabric.sql.key_ranges import EVERY_KEY, where
from easyfabric.sql.versions import Versions

# With fewer later versions than this, or than half the live rows, applying them is quicker than rewriting the cache.
FEWEST_VERSIONS_TO_CACHE = 200_000


@dataclass(frozen=True)
class CacheState:
    """What the cache records: a digest of the key, the history that it was made from, and up to which stamp."""

    key: int
    history: Position | None
    stamp: int

    @classmethod
    def of(cls, cache: Snapshot) -> "CacheState":
        return cls(cache.state_value("key") or 0, Position.read(cache.state_value), cache.state_value("stamp") or 0)

    @property
    def values(self) -> StateValues:
        return {"key": self.key, "stamp": self.stamp, **(self.history.state if self.history else {})}


class LiveRows:
    def __init__(self, step: Step, engine: Engine, history: Snapshot, key: Sequence[str]) -> None:
        self._engine = engine
        self.history = history
        self.table = history.table
        self._versions = Versions(engine.dialect, key)
        self._location = step.lakehouse.live_rows_cache(step.table.name)
        self._key_digest = fingerprint(sorted(name.lower() for name in key))
        self._is_long = self._rows_in_files_after(0) >= FEWEST_VERSIONS_TO_CACHE
        self._cache = self._usable_cache() if self._is_long else None
        # The stamp up to which the live rows are known without a search: from the cache, or else from the first load.
        self._known_until = CacheState.of(self._cache).stamp if self._cache else first_stamp(history)

    def _rows_in_files_after(self, stamp: int) -> int:
        unknown = FEWEST_VERSIONS_TO_CACHE
        return sum(unknown if file.rows is None else file.rows for file in files_after(self.history, stamp))

    def _usable_cache(self) -> Snapshot | None:
        with suppress(LakehouseError):
            if (cache := open_table(self._location)) is None:
                return None
            made = CacheState.of(cache)
            is_of_this_history = made.key == self._key_digest and self.history.only_grew_since(made.history)
            if is_of_this_history and not cache.changed_by_others and not cache.lost_files:
                return cache
        return None

    def relation(self, columns: Sequence[str], keys: str = EVERY_KEY) -> str:
        """Return the live rows, with these columns and the stamp. `keys` is a condition on the key's columns."""

        def rows_of(table: Snapshot, after: int = 0) -> str:
            return where(as_text(self._engine, table, [*columns, STAMP], after), keys)

        if is_single_load(self.history):
            return rows_of(self.history)
        if not self._is_long or not self._known_until:
            return f"({self._versions.live(rows_of(self.history))})"
        if self._cache is not None:
            known = rows_of(self._cache)
        else:
            known = where(rows_of(self.history), f"{self._versions.stamp} = {self._known_until}")
        return f"({self._versions.brought_up_to_date(known, rows_of(self.history, self._known_until))})"

    def with_older_versions(self, columns: Sequence[str]) -> str:
        """Return the live rows and perhaps others. This needs no join, so any condition on it can skip row groups."""
        if self._cache is None:
            return as_text(self._engine, self.history, columns)
        later = as_text(self._engine, self.history, columns, self._known_until)
        return f"(from {as_text(self._engine, self._cache, columns)} union all from {later})"

    def at_least(self) -> int:
        """Return a number that the live rows are not below, without reading a key."""
        if is_single_load(self.history):
            return row_count(self._engine, self.history)
        if not self._is_long or not self._known_until:
            return 0
        later = count(self._engine, as_text(self._engine, self.history, [STAMP], self._known_until))
        known = row_count(self._engine, self._cache) if self._cache else row_count(self._engine, self.history) - later
        return max(known - later, 0)

    @property
    def sources(self) -> list[tuple[Snapshot, Sequence[DataFile]]]:
        """The data files that `relation` reads."""
        if self._cache is None:
            return [(self.history, self.history.files)]
        return [(self._cache, self._cache.files), (self.history, files_after(self.history, self._known_until))]

    def refresh_cache(self) -> None:
        """Write the cache if it is due. If that fails, later loads are only slower."""
        with suppress(LakehouseError):
            if self._is_due():
                self._write_cache()
            elif self._cache is not None:
                self._refresh_token(self._cache)

    def _is_due(self) -> bool:
        if self._rows_in_files_after(self._known_until) < FEWEST_VERSIONS_TO_CACHE or is_single_load(self.history):
            return False
        if not self._known_until:
            return True
        later = count(self._engine, as_text(self._engine, self.history, [STAMP], self._known_until))
        known = row_count(self._engine, self._cache) if self._cache else self._rows_in_files_after(0) - later
        return later >= max(FEWEST_VERSIONS_TO_CACHE, known // 2)

    def _write_cache(self) -> None:
        columns = self._with_key([name for name in self.history.columns if name.lower() != STAMP.lower()])
        staged = self._engine.stage(f"select * from {self.relation(columns)}", self._location, history_types(columns))
        made = CacheState(self._key_digest, self.history.position, last_stamp(self._engine, self.history))
        commit.replace(self._location, open_table(self._location), staged, made.values)
        cleanup.drop_replaced_files(self._location)

    def _refresh_token(self, cache: Snapshot) -> None:
        """Record a newer commit token in the cache, before history forgets the one that the cache has."""
        made, position = CacheState.of(cache), self.history.position
        if made.history and position.commit.number - made.history.commit.number >= TOKENS_KEPT // 2:
            commit.set_state(cache, replace(made, history=position).values)

    def _with_key(self, columns: Sequence[str]) -> list[str]:
        """Return the stored names, with the key spelled as declared."""
        declared = {name.lower(): name for name in self._versions.key}
        return [declared.get(name.lower(), name) for name in columns]
