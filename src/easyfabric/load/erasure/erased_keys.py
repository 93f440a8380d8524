"""The list of what was erased from an object, as salted hashes, so that no delivery or restore brings it back."""

import json
import secrets
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from duckdb import DuckDBPyConnection

from easyfabric.engines.engine import count
from easyfabric.errors import DeliveryRefused
from easyfabric.fingerprint import fingerprint
from easyfabric.lake.lakehouse import Lakehouse
from easyfabric.lake.lost_files import require_all_files
from easyfabric.lake.parquet.stage import Staged, stage
from easyfabric.lake.read import relation
from easyfabric.lake.scratch import staging_folder
from easyfabric.lake.snapshot import open_table
from easyfabric.lake.write import commit
from easyfabric.lake.write.retry import retry_lost_race
from easyfabric.load.erasure import spellings
from easyfabric.load.erasure.key_hasher import KeyHasher, Places
from easyfabric.load.erasure.owners import other_list_names, owner_entries
from easyfabric.load.step import Step
from easyfabric.metadata.datatypes import STRING
from easyfabric.metadata.model import Column
from easyfabric.sql.dialect import DUCKDB
from easyfabric.sql.landing import UNCLEANED
from easyfabric.sqltext import literal

_LIST_COLUMNS = {"key_columns": "VARCHAR", "salt": "VARCHAR", "digest": "VARCHAR", "listed_at": "BIGINT"}


@dataclass(frozen=True)
class ErasedKeys:
    hashers: Sequence[KeyHasher] = ()
    # The entries that count under the object's present settings, as a relation with the columns of the stored list.
    relation: str = ""
    # When the newest entry was listed, in microseconds.
    listed_at: int = 0
    places: Sequence[Places] = ()
    # This changes with the entries, and with the settings that decide which rows they match.
    token: int = 0
    # The entries of `relation`, and those that count only once a text column is trimmed, a number or a date.
    all_entries: str = ""
    # The names that the object had at its erasures.
    names: Sequence[str] = ()

    def __bool__(self) -> bool:
        return bool(self.hashers)

    def condition(self, types: Mapping[str, str], *, is_bronze: bool = True, as_spelled: bool = False) -> str | None:
        """Return SQL that is true for an erased row, or None for a table that has no columns to tell by.

        With `as_spelled`, a row counts only if its key is listed letter for letter.
        """
        digests = [each for h in self.hashers for each in h.digests(types, is_bronze=is_bronze, as_spelled=as_spelled)]
        tests = [f"coalesce({digest} in (select digest from {self.relation}), false)" for digest in digests]
        return f"({' or '.join(tests)})" if tests else None

    def was_typed_in(self, types: Mapping[str, str]) -> bool:
        """Whether a Silver table has a number or a date in a listed column that is text now."""
        typed = {name.lower() for name, kind in types.items() if kind != "VARCHAR"}
        return any(c.type == STRING and c.name.lower() in typed for each in self.hashers for c in each.columns)

    def is_among(self, places: Sequence[Places], kind: str, text: str) -> str:
        tests = [f"{each.digest(kind, text)} in (select digest from {self.relation})" for each in places]
        return f"({' or '.join(tests) or 'false'})"

    def hasher_for(self, columns: Sequence[Column]) -> KeyHasher:
        """Return the hasher in use for these columns, so that a load hashes each row once, or else a new one."""
        in_use = (each for each in self.hashers if list(each.columns) == list(columns) and not each.is_format_2)
        return next(in_use, None) or KeyHasher(columns, secrets.token_hex(16))

    @property
    def cleaned_columns(self) -> list[str]:
        """The columns to test before Trim and NullValues as well, as those may be newer than an erasure."""
        hashers = (each for each in self.hashers if any(column.trim or column.null_values for column in each.columns))
        return [column.name for hasher in hashers for column in hasher.columns]

    def filtered(self, step: Step, staged: Staged) -> Staged:
        """Return the staged rows without those of erased people, and without the uncleaned columns."""
        types = {name: kind for name, kind in staged.types.items() if not name.startswith(UNCLEANED)}
        uncleaned = [replace(h, columns=[replace(c, name=UNCLEANED + c.name) for c in h.columns]) for h in self.hashers]
        condition = replace(self, hashers=[*self.hashers, *uncleaned]).condition(staged.types)
        if types == staged.types and (condition is None or not count(step.duckdb, staged.relation, condition)):
            return staged
        kept = f"select {DUCKDB.listed(types)} from {staged.relation} where not {condition or 'false'}"
        return stage(step.con, kept, step.folder, types)


def read_erased_keys(step: Step, added: Sequence[str] = (), *, with_stored: bool = True) -> ErasedKeys:
    """Return the object's list. `added` has queries of entries that are not stored yet.

    Upstream's list counts too, because its delivered files may be read, and they still hold those people.
    """
    stored = _lists_of(step) if with_stored else []
    if not stored and not added:
        return ErasedKeys()
    entries, _ = step.duckdb.spool(" union ".join([*stored, *(f"select *, 0 as listed_at from ({q})" for q in added)]))
    groups = step.duckdb.rows(f"select key_columns, salt, max(listed_at) from {entries} group by all order by all")
    # The entries without a salt only say whose list it is.
    owners, groups = [group[0] for group in groups if not group[1]], [group for group in groups if group[1]]
    hashers, places, waiting = list[KeyHasher](), list[Places](), ["''", *map(literal, owners)]
    for description, salt, listed_at in groups:
        facts = json.loads(description)
        if is_format_2 := isinstance(facts, list):
            facts = {"columns": [[*names, False] for names in facts], "needs": []}
        if "table" in facts:
            places.append(Places(tuple(facts["table"]), salt, listed_at))
            continue
        columns = [_column(step, *names) for names in facts["columns"]]
        if any(need and need not in spellings.settings_of(c) for need, c in zip(facts["needs"], columns, strict=False)):
            waiting.append(literal(description))
        hasher = KeyHasher(columns, salt, [column.name for column in columns] == list(step.table.key), is_format_2)
        hashers += [each for each in _under_each_name(step, hasher, facts["columns"]) if each not in hashers]
    counting = f"(from {entries} where key_columns not in ({', '.join(waiting)}))"
    (content,) = step.duckdb.rows(f"select bit_xor(distinct ('0x' || left(digest, 15))::bigint) from {counting}")
    token = fingerprint(content, sorted(spellings.usual(column) for hasher in hashers for column in hasher.columns))
    listed_at, names = max((group[2] for group in groups), default=0), [json.loads(each)["object"] for each in owners]
    return ErasedKeys(hashers, counting, listed_at, places, token, entries, names)


def _under_each_name(step: Step, hasher: KeyHasher, listed: Sequence[Sequence[str]]) -> list[KeyHasher]:
    """A rollback copy, a reject or a restored table may be from before a column got its present name."""
    present, hashers = {column.name.lower() for column in step.table.columns}, [hasher]
    for names in ([names[0] for names in listed], [names[1] for names in listed]):
        pairs = zip(hasher.columns, names, strict=True)
        columns = [column if name.lower() in present else replace(column, name=name) for column, name in pairs]
        hashers += [renamed for renamed in [replace(hasher, columns=columns)] if renamed not in hashers]
    return hashers


def _lists_of(step: Step) -> list[str]:
    names, lakehouses = (step.table.name, *other_list_names(step)), (step.lakehouse, step.lakehouse.upstream)
    return [query for name in names for query in _stored_lists(step.con, lakehouses, name)]


def _stored_lists(con: DuckDBPyConnection, lakehouses: Iterable[Lakehouse | None], name: str) -> list[str]:
    copies = list(filter(None, (open_table(copy) for each in lakehouses if each for copy in each.erased_keys(name))))
    for copy in copies:
        require_all_files(copy, "Erased people could come back. Restore it, or delete it and keep its other copy.")
    return [f"select {DUCKDB.listed(_LIST_COLUMNS)} from {relation(con, copy)}" for copy in copies]


def _column(step: Step, source_name: str, name: str, was_trimmed: bool, is_number: bool = False) -> Column:
    columns = step.table.bronze_columns
    by_source = (c for c in columns if source_name.lower() in map(str.lower, (c.source_name, *c.source_aliases)))
    by_name = (column for column in columns if column.name.lower() == name.lower())
    candidates = sorted(by_source, key=lambda column: column.name.lower() != name.lower())
    if column := next(iter(candidates), None) or next(by_name, None):
        kind = spellings.ANY_NUMBER if is_number and column.type == STRING else column.type
        return replace(column, trim=column.trim or was_trimmed, type=kind)
    folders = " and ".join(location.uri for location in step.lakehouse.erased_keys(step.table.name))
    raise DeliveryRefused(
        f"{step.table.place.file}: people were erased by the column {name}, which is no longer loaded, so a delivery "
        f"could bring them back. Keep that column active. Or delete {folders}, and erase them again by another column."
    )


def add_erased_keys(step: Step, entries: Sequence[str]) -> ErasedKeys:
    """Store the entries that these queries give, and return the whole list."""
    listed_at = max(time.time_ns() // 1000, read_erased_keys(step).listed_at + 1)
    added = [f"select *, {listed_at} as listed_at from ({query})" for query in (*entries, *owner_entries(step))]
    _store(step.con, step.lakehouse, step.table.name, [*_lists_of(step), *added])
    return read_erased_keys(step)


def copy_erased_keys(con: DuckDBPyConnection, source: Lakehouse, name: str, target: Lakehouse, new_name: str) -> None:
    """Add an object's list to that of another name or lakehouse. Copied onto itself, its two copies become equal."""
    _store(con, target, new_name, _stored_lists(con, [source], name))


def first_entry_missing_in(con: DuckDBPyConnection, lacking: Lakehouse, having: Lakehouse, name: str) -> int | None:
    """Return when the earliest entry was listed that only one of two lakehouses has."""
    known, entries = (" union all ".join(_stored_lists(con, [each], name)) for each in (lacking, having))
    unknown = f"anti join ({known}) using (key_columns, digest)" if known else ""
    return con.execute(f"select min(listed_at) from ({entries}) {unknown}").fetchall()[0][0] if entries else None


def first_entry_of_other_names(step: Step, erased: ErasedKeys) -> int | None:
    """Return when the earliest entry was listed that the list under this name lacks."""
    own = " union all ".join(_stored_lists(step.con, (step.lakehouse, step.lakehouse.upstream), step.table.name))
    lacking = f"select min(listed_at) from {erased.relation} anti join ({own}) using (key_columns, digest)"
    return step.duckdb.rows(lacking)[0][0] if own else None


@retry_lost_race
def _store(con: DuckDBPyConnection, lakehouse: Lakehouse, name: str, entries: Sequence[str]) -> None:
    """Complete both copies of the list. Either one outlives the loss or the restore of the other's layer."""
    if not entries:
        return
    lakehouse.objects_with_erasures.add(name)
    earliest = f"select key_columns, salt, digest, min(listed_at) as listed_at from ({' union all '.join(entries)})"
    with staging_folder(lakehouse.config.root) as folder:
        for location in lakehouse.erased_keys(name):
            stored = open_table(location)
            known = f"anti join {relation(con, stored)} using (key_columns, digest)" if stored else ""
            staged = stage(con, f"select * from ({earliest} group by all) {known}", folder, _LIST_COLUMNS)
            if stored is None:
                commit.replace(location, None, staged)
            elif staged.rows:
                commit.append(stored, staged)
