"""Finding the people, by their values, in the two tables that all objects share: the log and the rejects."""

import re

from easyfabric.load.erasure.files import registered_texts
from easyfabric.load.erasure.shared_tables import REJECT_ID, rejects_by_key, rejects_condition, scrubbed_log_rows
from easyfabric.load.step import Step
from easyfabric.metadata.model import STAMP
from easyfabric.operations.erase.subjects import Phrases, Subjects, any_is_among
from easyfabric.sql.dialect import DUCKDB
from easyfabric.sqltext import literal, quote


def their_log_texts(step: Step, subjects: Subjects, logs: str) -> tuple[str, int]:
    """Return a query of the texts that quote them, each after its object's name, and the number of such messages."""
    texts, finders = set(), (subjects.mentions, subjects.quotations, _quoted_keys(step, subjects, logs))

    def quotes(objectname: str, text: str) -> bool:
        usable = finders if objectname == step.table.name else [subjects.mentions]
        if is_theirs := any(phrases.found_in(text) for phrases in usable):
            texts.add(f"{objectname} {text}")
        return is_theirs

    messages = len(scrubbed_log_rows(step, logs, quotes))
    return f"from {registered_texts(step, {'text': list(texts)})}", messages


def _quoted_keys(step: Step, subjects: Subjects, logs: str) -> Phrases:
    """Return their keys as the object's messages spell them. Without history, no row may have that spelling now."""
    key = step.table.key
    if not (is_listed := subjects.erased.condition(dict.fromkeys(key, "VARCHAR"))):
        return Phrases([])
    pattern = re.compile(", ".join(rf"(?<!\w){re.escape(name)} = '(.*?)'(?!\w)" for name in key))
    texts = f"select distinct concat(message, log_context) from {logs} where objectname = {literal(step.table.name)}"
    found = [match for (text,) in step.duckdb.rows(texts) for match in pattern.finditer(text)]
    if not found:
        return Phrases([])
    parts = {name: [match[at] for match in found] for at, name in enumerate(["whole quotation", *key])}
    theirs = f'select "whole quotation" from {registered_texts(step, parts)} where {is_listed}'
    return Phrases(text for (text,) in step.duckdb.rows(theirs))


def their_rejects(step: Step, subjects: Subjects, rejects: str) -> tuple[str, int]:
    """Return a query that identifies their rows in the relation `rejects`, and the number of those rows."""
    columns = {name.lower() for name in step.con.sql(f"from {subjects.rows}").columns}
    tests = [rejects_condition(step, subjects.erased, [], rejects)]
    # A reject names its row by the key of its day, which may have been changed since, or by nothing at all.
    for names, keyed in rejects_by_key(step, rejects):
        if names and columns.issuperset(names):
            same = DUCKDB.match(names, "stored", "reject")
            # A late event has no stamp. Where a key leaves the filter, a delete has the stamp of an ordinary version.
            at_stamp = f"{same} and (reject.{STAMP} is null or abs(stored.{STAMP}) = abs(reject.{STAMP}))"
            # A restore may have taken the version away, so the stamp decides only where others share the key.
            is_theirs = (
                f"(exists (from {subjects.rows} as stored where {at_stamp}) or exists (from {subjects.rows} as stored "
                f"where {same}) and not exists (from {subjects.others()} as stored where {same}))"
            )
        elif subjects.erased.condition(dict.fromkeys(names, "VARCHAR")):
            continue
        else:
            texts = step.duckdb.rows(f'select distinct "reject value" from {keyed} where "reject value" is not null')
            quoting = registered_texts(step, {"text": [text for (text,) in texts if subjects.mentions.found_in(text)]})
            is_theirs = (
                f'"reject value" in (from {quoting}) or {any_is_among(list(map(quote, names)), subjects.values)}'
            )
        tests.append(f'{REJECT_ID} in (select "reject id" from {keyed} as reject where {is_theirs})')
    own = f"objectname = {literal(step.table.name)}"
    found, rows = step.duckdb.spool(f"select {REJECT_ID} from {rejects} where {own} and ({' or '.join(tests)})")
    return f"from {found}", rows
