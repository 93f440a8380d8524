"""The generated key test of a large Silver.dbo, at the cost of the files that changed since it last passed.

It trusts nothing that a load says of its changes. Data files never change, so those of the version that passed hold no
key twice. What remains is to test the added files, and to look for their new keys in the others.
"""

from collections.abc import Collection
from dataclasses import astuple

from easyfabric.engines.engine import count
from easyfabric.fingerprint import fingerprint
from easyfabric.lake import read
from easyfabric.lake.snapshot import DataFile, Snapshot, intact_version, open_table
from easyfabric.lake.stores.json_cache import read_cache, write_cache
from easyfabric.load import nearby_keys
from easyfabric.load.step import Step
from easyfabric.sql.dialect import DUCKDB
from easyfabric.sql.key_ranges import where
from easyfabric.sql.landing import repeated_hashes, repeated_numbers
from easyfabric.sql.versions import Versions


def has_no_key_twice(step: Step) -> bool:
    """Return True only if that is certain. A small table, and one that another writer changed, are not read here."""
    table = open_table(step.location("Silver", "dbo"))
    if table is None or _rows(table.files) < nearby_keys.FEWEST_ROWS_TO_SKIP:
        return False
    if table.changed_by_others or table.lost_files or not read.is_plain_parquet(table):
        return False
    uri = f"{step.lakehouse.files('Silver')}/_easyfabric/key_tests/{step.table.name}"
    passed, digest = read_cache(uri), _digest(step, table)
    if passed.get("digest") == digest:
        return True
    version = passed.get("version")
    earlier = intact_version(table.table, version) if version in range(table.version) else None
    tested = earlier.files if earlier and _digest(step, earlier) == passed.get("digest") else ()
    if is_unique := _is_unique(step, table, set(tested)):
        write_cache(uri, {"version": table.version, "digest": digest})
    return is_unique


def _digest(step: Step, table: Snapshot) -> int:
    """A version's number can repeat after a restore, but the names of its files cannot."""
    return fingerprint(step.table.key, table.types, sorted(map(astuple, table.files)))


def _is_unique(step: Step, table: Snapshot, tested: set[DataFile]) -> bool:
    engine, key, number = step.duckdb, step.table.key, step.table.integer_key

    def keys_in(files: Collection[DataFile]) -> str:
        return f"(select {DUCKDB.listed(key)} from {read.relation(step.con, table, files=list(files))})"

    def has_repeats(rows: str) -> bool:
        return engine.rows(repeated_numbers(rows, key, number) if number else repeated_hashes(rows, key)) != [(0,)]

    present = set(table.files)
    added, removed = present - tested, tested - present
    if 2 * _rows(added | removed) >= _rows(present):
        return not has_repeats(keys_in(table.files))
    if has_repeats(keys_in(added)):
        return False
    # A key of a removed file was in none of the files that stay.
    versions = Versions(DUCKDB, key)
    new, total = engine.spool(versions.without_keys_of(keys_in(added), keys_in(removed)))
    if not total:
        return True
    kept = where(keys_in(present & tested), nearby_keys.near_keys_of(engine, new, key, table))
    return not count(engine, f"({versions.with_keys_of(kept, new)})")


def _rows(files: Collection[DataFile]) -> int:
    return sum(file.rows or 0 for file in files)
