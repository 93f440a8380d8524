"""Withholding logged messages that may quote a column which was classified after they were written.

The context of such a message has `may_quote`: the objects whose values it may hold, each with the columns that were
hidden. Rows of earlier releases lack it.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from duckdb import DuckDBPyConnection

from easyfabric.metadata.confidential import hidden_names
from easyfabric.report.verdict import Criteria
from easyfabric.sql.other_objects import names_in_filters
from easyfabric.sqltext import literal

_WITHHELD = "Its message is withheld, as it may quote a column that is confidential now. Meta.dbo.logs has it."

# The other messages that `check` and the report show hold only names and counts.
_QUOTING = """
select distinct objectname, log_category, log_context
from (
    select *, try_cast(log_context as json) as facts
    from logs
    -- Searching the text spares parsing nearly every row.
    where regexp_matches(log_context, '"(refused|failed|error|runtime error|unreadable)"') or log_category = 'Loss'
)
where (facts ->> 'status') in ('refused', 'failed', 'error', 'runtime error') and (facts ->> 'age_hours') is null
    or (facts ->> 'reason') = 'unreadable'
    or (log_category = 'Loss' and log_type = 'WARNING')
"""


def withhold_older_messages(con: DuckDBPyConnection, criteria: Criteria, copies: Mapping[str, str]) -> None:
    """Replace the view `logs` by one without those messages, and take them out of the tables that were made from it.

    `copies` has each such table's name, with its column for `log_timestamp`.
    """
    hidden_now = {name: hidden_names(table) for name, table in criteria.objects.items()}
    if not criteria.mistakes and not any(hidden_now.values()):
        return

    def is_outdated(may_quote: Mapping[str, Sequence[str]] | None) -> bool:
        # An object that has a mistake or a new name may have confidential columns that cannot be known now.
        return may_quote is None or any(
            name not in hidden_now or not set(hidden_now[name]) <= set(hidden) for name, hidden in may_quote.items()
        )

    outdated = [
        (name or "", context)
        for name, category, context in con.execute(_QUOTING).fetchall()
        if is_outdated(_may_quote(name, category, json.loads(context), criteria))
    ]
    if not outdated:
        return
    con.execute("alter view logs rename to stored_logs")
    con.execute("create temp table outdated (objectname varchar, log_context varchar)")
    con.executemany("insert into outdated values (?, ?)", outdated)
    is_listed = "(coalesce(objectname, ''), log_context) in (select (objectname, log_context) from outdated)"
    message = f"if({is_listed}, {literal(_WITHHELD)}, message)"
    con.execute(f"create temp view logs as select * replace ({message} as message) from stored_logs")
    for table, moment in copies.items():
        con.execute(
            f"update {table} as copied set message = {literal(_WITHHELD)} "
            f"where exists (from stored_logs where {is_listed} and log_timestamp = copied.{moment} "
            "and objectname is not distinct from copied.objectname and message is not distinct from copied.message)"
        )


def _may_quote(
    name: str, category: str, facts: Mapping[str, Any], criteria: Criteria
) -> Mapping[str, Sequence[str]] | None:
    """Return None where the message may quote any object."""
    if "may_quote" in facts and "may_quote_left_out" not in facts:
        return dict(facts["may_quote"])
    if category == "Test" or facts.get("layer") not in ("Bronze", "Silver") or name not in criteria.objects:
        return None
    return dict.fromkeys([name, *names_in_filters(criteria.objects[name])], ())
