"""Taking erased people out of the tables that are not one object's own: the log, the rejects and dimensions.

`erase` finds their places by their values, and lists those places as hashes. So this works after a restore too, when
the values are gone.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from easyfabric.engines.engine import count
from easyfabric.lake.snapshot import Snapshot, open_table
from easyfabric.lake.upkeep import purge
from easyfabric.lake.write.retry import retry_lost_race
from easyfabric.load.erasure import state
from easyfabric.load.erasure.erased_keys import ErasedKeys
from easyfabric.load.erasure.files import count_in_file, registered_texts
from easyfabric.load.erasure.key_hasher import Places
from easyfabric.load.erasure.object_tables import drop_old_versions
from easyfabric.load.models.dimension.settings import UNKNOWN_MEMBER
from easyfabric.load.models.dimension.store import remove_members
from easyfabric.load.models.dimension_state import GIVEN_START, TAKEN_BACK, DimensionState
from easyfabric.load.recovery import TableName, open_watched
from easyfabric.load.step import Step
from easyfabric.metadata.model import STAMP
from easyfabric.runlog.recovery import open_log_table
from easyfabric.sql.dialect import DUCKDB, key_text
from easyfabric.sqltext import literal, quote

LOGS: TableName = ("Meta", "dbo", "logs")
REJECTS: TableName = ("Meta", "dbo", "rejects")
ERASED_MESSAGE = "This message quoted a value that was erased."
_UNPARSED_MESSAGE = "This message quoted unparsed text, which an erasure removed."
REJECT_ID = f"json_array(row_key, value, {quote(STAMP)})::varchar"
_LOG_ROW = "md5(json_array(objectname, message, log_context))"
_ERASED_TEXT = "(erased)"
# These say what a row is about, in our own words. Monitoring depends on them.
_OWN_WORDS = frozenset({"layer", "schema", "status", "objectname", "commit", "found", "scope", "reason", "run_id"})
# A value whose column is known is quoted after that column's name, so any other quotation is unparsed text.
_NAMED_VALUE = re.compile(r"(?<= = )'.*?'(?!\w)", re.DOTALL)
_QUOTATION = re.compile(r"""(?<!\w)['"]""")

# This takes the name of a log row's object and one of the row's texts.
Quotes = Callable[[str, str], bool]


def erase_from_shared_tables(step: Step, erased: ErasedKeys, since: int | None = None) -> Iterator[tuple[str, int]]:
    """Apply to each table what was listed since it was last cleaned, and yield how many of its rows that changed.

    With `since`, every entry after that moment is applied once more.
    """
    for name in dict.fromkeys([LOGS, REJECTS, *(places.table for places in erased.places)]):
        location = step.lakehouse.table(*name)
        table = open_table(location)
        if table is None or table.lost_files or (name[0] != "Meta" and DimensionState.of(table) is None):
            continue
        own = [places for places in erased.places if places.table == name]
        listed_at = erased.listed_at if name[0] == "Meta" else max(places.listed_at for places in own)
        applied = state.applied_until(table, erased, step.table.name, since)
        if applied >= listed_at and since is None:
            if state.erased_until(table, step.table.name) < applied:
                state.record_applied(location, step.table.name, applied)
            continue
        erase = {LOGS: _erase_from_log, REJECTS: _erase_rejects}.get(name, erase_from_dimension)
        changed = erase(step, erased, [places for places in own if places.listed_at > applied], name)
        state.record_applied(location, step.table.name, listed_at)
        yield location.name, changed


def _erase_from_log(step: Step, erased: ErasedKeys, places: Sequence[Places], name: TableName) -> int:
    """Every row stays, as the proof of its run. Only text that quotes them is replaced."""
    location = step.lakehouse.table(*name)
    digests = {each for (each,) in step.duckdb.rows(f"select digest from {erased.relation}")} if places else set()

    def quotes(objectname: str, text: str) -> bool:
        # A text is listed with the name that its object had on that day.
        names = {objectname, *(erased.names if objectname == step.table.name else ())}
        return any(each.digest_of(f"{name} {text}") in digests for each in places for name in names)

    @retry_lost_race
    def rewrite() -> int:
        table = open_log_table(location)
        if table is None or not (
            scrubbed := scrubbed_log_rows(step, step.duckdb.relation(table), quotes, unparsed=True)
        ):
            return 0
        messages, contexts = zip(*scrubbed.values(), strict=True)
        texts = registered_texts(step, {"digest": list(scrubbed), "new_message": messages, "new_context": contexts})
        replacements = {
            column: f"(select new_{part} from {texts} where digest = {_LOG_ROW})"
            for column, part in (("message", "message"), ("log_context", "context"))
        }
        condition = f"{_LOG_ROW} in (select digest from {texts})"
        return purge.rewrite_rows(step.con, table, condition, step.folder, {}, replacements)[1]

    changed = rewrite()
    # A run that appends to the log tries again after a lost race, with the same file.
    drop_old_versions(location, None)
    return changed


def scrubbed_log_rows(
    step: Step, logs: str, quotes: Quotes, *, unparsed: bool = False
) -> dict[str, tuple[str, str | None]]:
    """Return a new message and context for each row of the relation `logs` that quotes them, by the row's digest.

    With `unparsed`, that includes the object's messages which quote text without a key, as it may be anyone's.
    """
    rows = step.duckdb.rows(
        f"select distinct {_LOG_ROW}, objectname, message, log_context from {logs} "
        "where log_category not in ('RowCount', 'Erasure')"
    )
    scrubbed = {}
    for digest, objectname, message, context in rows:
        facts: Any = None
        with suppress(ValueError, TypeError):
            facts = json.loads(context)
        is_summary = isinstance(facts, dict) and facts.get("status") in ("loaded", "unchanged")
        is_theirs = partial(quotes, objectname)
        new_message = ERASED_MESSAGE if message and not is_summary and is_theirs(message) else message
        if unparsed and message and objectname == step.table.name and _quotes_unparsed_text(message, facts):
            new_message = _UNPARSED_MESSAGE
        new_facts = _without(facts, is_theirs)
        new_context = context if new_facts == facts else json.dumps(new_facts)
        if facts is None and context and is_theirs(context):
            new_context = None
        if (new_message, new_context) != (message, context):
            scrubbed[digest] = new_message, new_context
    return scrubbed


def _quotes_unparsed_text(message: str, facts: Any) -> bool:
    layer, status = (facts.get("layer"), facts.get("status")) if isinstance(facts, dict) else (None, None)
    if status in ("loaded", "unchanged") or (layer, status) == ("Silver", "refused"):
        return False
    has_output = status == "failed" and "\n" in message
    return (has_output and "<hidden " not in message) or bool(_QUOTATION.search(_NAMED_VALUE.sub("", message)))


def _without(facts: Any, is_theirs: Callable[[str], bool]) -> Any:
    if isinstance(facts, dict):
        return {name: fact if name in _OWN_WORDS else _without(fact, is_theirs) for name, fact in facts.items()}
    if isinstance(facts, list):
        return [_without(fact, is_theirs) for fact in facts]
    return _ERASED_TEXT if isinstance(facts, str) and is_theirs(facts) else facts


def rejects_by_key(step: Step, rejects: str) -> Iterator[tuple[list[str], str]]:
    """Yield the object's rejects for each key that it has had: the key's names, and a relation with those columns."""
    key = """map_entries(json_transform(try_cast(row_key as json), '"map(varchar, varchar)"'))"""
    found, _ = step.duckdb.spool(
        f"select distinct {REJECT_ID} as id, value, {quote(STAMP)}, [part.value for part in {key}] as parts, "
        f"coalesce(to_json([lower(part.key) for part in {key}])::varchar, '[]') as names "
        f"from {rejects} where objectname = {literal(step.table.name)}"
    )
    for (names,) in step.duckdb.rows(f"select distinct names from {found}"):
        parts = "".join(f", parts[{at}] as {quote(name)}" for at, name in enumerate(json.loads(names), start=1))
        outputs = f'id as "reject id", value as "reject value", {quote(STAMP)}{parts}'
        yield json.loads(names), f"(select {outputs} from {found} where names = {literal(names)})"


def rejects_condition(step: Step, erased: ErasedKeys, places: Sequence[Places], rejects: str) -> str:
    """Return SQL for their rows in the relation `rejects`."""
    tests = [erased.is_among(places, "rows", REJECT_ID)]
    for names, keyed in rejects_by_key(step, rejects):
        if condition := erased.condition(dict.fromkeys(names, "VARCHAR")):
            tests.append(f'{REJECT_ID} in (select "reject id" from {keyed} where {condition})')
    return f"(objectname = {literal(step.table.name)} and ({' or '.join(tests)}))"


def _erase_rejects(step: Step, erased: ErasedKeys, places: Sequence[Places], name: TableName) -> int:
    location, theirs = step.lakehouse.table(*name), partial(rejects_condition, step, erased, places)

    @retry_lost_race
    def rewrite() -> int:
        if (table := open_log_table(location)) is None:
            return 0
        return purge.rewrite_rows(step.con, table, theirs(step.duckdb.relation(table)), step.folder, {})[1]

    def holds_them(uri: str) -> bool:
        return bool(count_in_file(step, uri, lambda rows, _: count(step.duckdb, rows, theirs(rows))))

    @retry_lost_race
    def blank_malformed_rows() -> None:
        if table := open_log_table(location):
            malformed = f"objectname = {literal(step.table.name)} and row_key is null and value is not null"
            purge.rewrite_rows(step.con, table, malformed, step.folder, {}, {"value": "null"})

    removed = rewrite()
    blank_malformed_rows()
    drop_old_versions(location, holds_them)
    return removed


def member_text(dimension: DimensionState, *, with_version: bool = False) -> str:
    """Return SQL for the text by which a member, or one version of it, is listed."""
    names = [*dimension.business_key, *([GIVEN_START] if with_version and dimension.valid_from else [])]
    return key_text([f"cast({quote(name)} as varchar)" for name in names], always=True)


def attributes_of(table: Snapshot, dimension: DimensionState) -> Mapping[str, str]:
    """Return a dimension's columns, without those that say which member a row is, and when."""
    prefix = (dimension.valid_from or "").removesuffix("valid_from")
    period = (dimension.valid_from, GIVEN_START, f"{prefix}valid_to", f"{prefix}is_current")
    fixed = {dimension.number, TAKEN_BACK, *dimension.business_key, *(period if dimension.valid_from else ())}
    return {name: kind for name, kind in table.types.items() if name not in fixed}


def erase_from_dimension(
    step: Step, erased: ErasedKeys, places: Sequence[Places], name: TableName, spared: str = "false"
) -> int:
    """Their members go, and their numbers stay taken. Another's member that held their values only loses those."""
    location = step.lakehouse.model_table(*name, is_confidential=step.lakehouse.has_confidential_columns)
    table = open_watched(step.con, step.lakehouse, step.log, name, location, step.show_warning)
    if table is None or (dimension := DimensionState.of(table)) is None:
        return 0
    is_member = f"{quote(dimension.number)} != {UNKNOWN_MEMBER} and not ({spared})"
    theirs = f"{is_member} and {erased.is_among(places, 'rows', member_text(dimension))}"
    blanks = dict.fromkeys(map(quote, attributes_of(table, dimension)), "null")
    has_values = " or ".join(f"{column} is not null" for column in blanks) or "false"
    quoting = f"{is_member} and ({has_values}) and "
    quoting += erased.is_among(places, "values", member_text(dimension, with_version=True))

    @retry_lost_race
    def remove() -> int:
        stored = open_table(table.table) or table
        keys = f"select {DUCKDB.listed(dimension.business_key)} from {step.duckdb.relation(stored)} where {theirs}"
        return remove_members(step.con, stored, step.duckdb.spool(keys)[0], step.folder)

    @retry_lost_race
    def blank() -> int:
        return purge.rewrite_rows(step.con, open_table(table.table) or table, quoting, step.folder, {}, blanks)[1]

    def holds_them(rows: str, types: Mapping[str, str]) -> int:
        return count(step.duckdb, rows, f"({theirs}) or ({quoting})") if types == table.types else 0

    changed = remove() + blank()
    drop_old_versions(table.table, lambda uri: bool(count_in_file(step, uri, holds_them)))
    if changed:
        # Without a number of rows, this ends what reconciliation expected from the last build.
        facts = {"layer": name[0], "schema": name[1], "status": "loaded", "removed": changed}
        step.log.add("EVENT", "Erasure", f"{changed:,} removed", objectname=name[2], context=facts)
    return changed
