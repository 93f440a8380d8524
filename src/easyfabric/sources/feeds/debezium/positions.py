"""An event's position, as text with four parts: `time|change|commit|kind`. The first three each sort as text.

- `time` is the millisecond of the commit, or of the snapshot.
- `change` is the change's place in the log. It rises for each key, but not across keys: PostgreSQL sends whole
  transactions in the order of their commits.
- `commit` rises in the order in which Debezium sends. It is the previous commit's place in PostgreSQL.
- `kind` is `r` for a row that a snapshot has read. Its `change` and `commit` are where the log was then. It is
  FIRST_ROW, MIDDLE_ROW or LAST_ROW by its place among the table's rows, except in an incremental snapshot.

A part that the event does not state is empty.
"""

from collections.abc import Callable

SOURCE_FIELDS = ("ts_ms", "lsn", "sequence", "file", "pos", "row", "commit_lsn", "change_lsn", "event_serial_no")
FIRST_ROW, MIDDLE_ROW, LAST_ROW = "rf", "rm", "rl"
CONNECTORS = ("postgresql", "mysql", "mariadb", "sqlserver")
_PARTS = ("time", "change", "commit")


def position(source: Callable[[str], str], is_snapshot: str) -> str:
    """`source` gives the SQL for `snapshot` or one of SOURCE_FIELDS."""

    def padded(number: str, digits: int = 20) -> str:
        # This takes a third of the time of lpad.
        return f"right('{'0' * digits}' || nullif({number}, ''), {digits})"

    # `sequence` is the text ["previous commit","change"]. An incremental snapshot has only that, and no `lsn`.
    previous_commit = f"""if({source("sequence")} like '["%', split_part({source("sequence")}, '"', 2), null)"""
    # A binary log's name ends in a number, which outgrows its six digits.
    file_number = f"regexp_extract({source('file')}, '[0-9]+$')"
    binlog = f"{padded(file_number, 10)} || {padded(source('pos'))}"
    # SQL Server's places are hexadecimal, and of one width.
    sql_server = f"lower({source('commit_lsn')})"
    row = padded(f"coalesce({source('row')}, '0')", 10)
    change = (
        f"coalesce({padded(source('lsn'))}, {binlog} || {row}, "
        f"{sql_server} || concat(' ', lower({source('change_lsn')}), ' ', {padded(source('event_serial_no'), 10)}))"
    )
    commit = f"coalesce({padded(previous_commit)}, {binlog}, {sql_server})"
    # Among several tables, the marks are `first_in_data_collection` and `last_in_data_collection`.
    mark = source("snapshot")
    kind = (
        f"case when {mark} like 'first%' then '{FIRST_ROW}' when {mark} like 'last%' then '{LAST_ROW}' "
        f"when {mark} = 'true' then '{MIDDLE_ROW}' else 'r' end"
    )
    return f"concat({padded(source('ts_ms'), 14)}, '|', {change}, '|', {commit}, '|', if({is_snapshot}, {kind}, ''))"


def part(position: str, name: str) -> str:
    return f"nullif(split_part({position}, '|', {_PARTS.index(name) + 1}), '')"


def parts(position: str) -> str:
    """Select the parts as `time`, `change`, `commit` and `is_snapshot`, with NULL for an empty one."""
    places = (f'{part(position, name)} as "{name}"' for name in _PARTS)
    return f"{', '.join(places)}, {position} like '%|r%' as is_snapshot"
