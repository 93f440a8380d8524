"""Find the events among a file's messages, and give each the declared columns."""

import re
from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, TypeVar

import duckdb

from easyfabric.metadata.confidential import HIDDEN
from easyfabric.metadata.feeds import DELETE, EVENT, POSITION, TRUNCATE, UPSERT
from easyfabric.sources.binding import RecordBinder, too_deep
from easyfabric.sources.decoding import TextFile, with_text
from easyfabric.sources.feeds.debezium import positions
from easyfabric.sources.feeds.debezium.messages import (
    Lines,
    NotPlainLines,
    Schema,
    column_schemas,
    copy_by_blocks,
    copy_by_messages,
)
from easyfabric.sources.feeds.debezium.values import PROBLEMS, Decoder
from easyfabric.sources.model import ReadError, shown
from easyfabric.sources.row_sink import RowSink
from easyfabric.sqltext import literal

T = TypeVar("T")

# The columns of the messages with one schema's number, or with None for no schema.
_Layouts = dict[int | None, Mapping[str, Schema | None]]

_SOURCE_FIELDS = ("connector", "db", "schema", "table", "snapshot", *positions.SOURCE_FIELDS)
# The Parquet writer holds a row group for each thread.
_ROWS_IN_MEMORY = 16384
# DuckDB parses a fraction into a double. In quotes it keeps its digits.
_FRACTION = r"""'([^\\:,\[{\s]"\s*:\s*)(-?\d+[.eE][\d.eE+-]*)', '\1"\2"', 'g'"""


def read_messages(path: Path, sink: RowSink[T]) -> T:
    """The last two of the sink's fields are EVENT and POSITION."""
    return with_text(path, sink.table.format.encoding, lambda text: _read(text, sink))


def _read(text: TextFile, sink: RowSink[T]) -> T:
    copy = sink.scratch("messages.jsonl")
    if decoded := _decode_plain_file(text, copy, sink):
        files, layouts = decoded
    else:
        files = [sink.scratch("parsed.parquet")]
        try:
            layouts = _decode(copy_by_messages(text, copy, sink.reject), files[0], sink)
        except RecursionError:
            raise too_deep(1) from None
        except duckdb.InvalidInputException as error:
            raise _explained(error, sink) from None
    copy.unlink()
    rows = f"read_parquet([{', '.join(map(sink.path_sql, files))}], hive_partitioning = false)"
    found = sink.con.execute(
        f"select distinct source_table, layout, connector, kind = '{UPSERT}' from {rows}"
    ).fetchall()
    _refuse_other_sources({row[0] for row in found} - {""}, {row[2] for row in found} - {None}, sink)
    binder = RecordBinder(sink.binder, sink.warn)
    for number in {layout for _, layout, _, is_upsert in found if is_upsert}:
        binder.keys_in([*layouts.get(number, ()), EVENT, POSITION])
    binder.finish()
    # What the file's path says of a column counts only where the events lack it.
    from_path = binder.absent & set(sink.binder.from_path)
    own = [None if index in from_path else f"c{index}" for index in range(len(sink.fields) - 2)]
    return sink.query([*own, "kind", "position"], rows)


def _decode_plain_file(text: TextFile, copy: Path, sink: RowSink[Any]) -> tuple[list[Path], _Layouts] | None:
    """Return None for a file with another layout or a fault. Reading it message by message tells which, and where."""
    files: list[Path] = []
    with suppress(NotPlainLines, duckdb.InvalidInputException), closing(copy_by_blocks(text, copy)) as pieces:
        for lines in pieces:
            files.append(sink.scratch(f"events{len(files)}.parquet"))
            layouts = _decode(lines, files[-1], sink)
        return files, layouts
    return None


def _decode(lines: Lines, target: Path, sink: RowSink[Any]) -> _Layouts:
    layouts: _Layouts = {number: column_schemas(schema) for number, schema in enumerate(lines.schemas)}
    if lines.has_lines_without_schema:
        keys = f"select distinct json_keys(json, '{lines.root}/after') as keys from ({_events(lines, [], [], sink)})"
        names = sink.con.execute(f"select distinct unnest(keys) from ({keys} where layout is null) order by 1")
        layouts[None] = dict.fromkeys(name for (name,) in names.fetchall())
    count, declared = len(sink.fields) - 2, sink.declared_columns()
    # For each field, its name and schema in each layout that has it.
    found: list[dict[int | None, tuple[str, Schema | None]]] = [{} for _ in range(count)]
    for number, layout in layouts.items():
        listed = list(layout)
        for index, at in enumerate(sink.binder.positions(listed)[:count]):
            if at is not None:
                found[index][number] = listed[at], layout[listed[at]]
    for index, field in enumerate(sink.fields[:count]):
        if None in layouts:
            # A file of deletes alone has no `after` that spells the name.
            found[index].setdefault(None, (field.name, None))
    wanted = list(dict.fromkeys(name for places in found for name, _ in places.values()))
    key = [
        name for at, column in enumerate(declared[:count]) if column and column.is_key for name, _ in found[at].values()
    ]
    columns = []
    for index, places in enumerate(found):
        branches: dict[str, list[str]] = {}
        for number, (name, schema) in places.items():
            pointer = f"'{lines.root}/' || if(op = 'd', 'before', 'after') || {literal(_pointer(name))}"
            exact = f"regexp_replace(json, {_FRACTION}) ->> ({pointer})"
            decoder = Decoder(index, declared[index], f"json_type(json, {pointer})", f"({exact})")
            branches.setdefault(decoder.text(f"v{wanted.index(name)}", schema), []).append(
                "layout is null" if number is None else f"layout = {number}"
            )
        cases = " ".join(f"when {' or '.join(tests)} then {sql}" for sql, tests in branches.items())
        columns.append(f"{f'case {cases} end' if cases else 'null::varchar'} as c{index}")
    kind = f"case op when 'd' then '{DELETE}' when 't' then '{TRUNCATE}' else '{UPSERT}' end"
    position = positions.position(lambda name: f'"source {name}"', "op = 'r'")
    sink.con.execute(
        f'copy (select source_table, layout, "source connector" as connector, {kind} as kind, {position} as position, '
        f"{', '.join(columns)} from ({_events(lines, wanted, key, sink)})) to {literal(str(target))} "
        "(format parquet, preserve_order true, write_bloom_filter false, dictionary_size_limit 1024, "
        f"row_group_size {_ROWS_IN_MEMORY})"
    )
    return layouts


def _events(lines: Lines, names: list[str], key: list[str], sink: RowSink[Any]) -> str:
    """Select the object's events, with the named columns as v0, v1 and so on. Each line is parsed only once here.

    An update of the `key` also deletes the old one. Debezium does that itself only for the database's primary key.
    """
    root = lines.root
    fixed = {"sent op": f"{root}/op", "number": "/schema", "line": "/line"}
    fixed |= {f"source {name}": f"{root}/source/{name}" for name in _SOURCE_FIELDS}
    rows = [f"{root}/{side}{_pointer(name)}" for name in names for side in ("before", "after")]
    cells = f"json_extract_string(json, [{', '.join(map(literal, [*fixed.values(), *rows]))}])"
    outputs = [f'cells[{number}] as "{name}"' for number, name in enumerate(fixed, 1)]
    places = range(len(fixed) + 1, len(fixed) + len(rows), 2)
    outputs += [f"if(op = 'd', cells[{at}], cells[{at + 1}]) as v{index}" for index, at in enumerate(places)]
    outputs.append("try_cast(number as int) as layout")
    outputs.append("""concat_ws('.', "source db", "source schema", "source table") as source_table""")
    keys = f"json_keys(json, '{root or '$'}')"
    # A tombstone, a heartbeat, a transaction's marker, and a change of the table's definition.
    is_other_message = (
        f"json_type(json) = 'NULL' or json_type(json, '{root or '$'}') = 'NULL' or {keys} = ['ts_ms'] "
        f"or list_has_all({keys}, ['status', 'event_count']) or list_has_all({keys}, ['source', 'ddl'])"
    )
    # The text test is quick, and passes every event as Debezium writes it.
    has_row = (
        f"""if(contains(json, if(op = 'd', '"before":{{', '"after":{{')), true, """
        f"json_type(json, '{root}/' || if(op = 'd', 'before', 'after')) = 'OBJECT')"
    )
    has_table = (
        f"regexp_full_match(source_table, {literal(table_pattern(name))})"
        if (name := sink.table.feed_table)
        else "true"
    )
    typed = [str(number) for number, schema in enumerate(lines.schemas) if column_schemas(schema)]
    has_layout = "true" if lines.has_lines_without_schema else f"layout in ({', '.join(typed) or 'null'})"
    is_event = (
        f"case when op is null then if({is_other_message}, false, error('Debezium line ' || concat(line))) "
        f"when op = 'm' or not (source_table = '' or {has_table}) then false when op = 't' then true "
        f"when op in ('r', 'c', 'u', 'd') and {has_row} and {has_layout} then true "
        "else error('Debezium line ' || concat(line)) end"
    )
    source = (
        f"read_ndjson_objects({sink.path_sql(lines.path)}, compression = 'uncompressed', hive_partitioning = false, "
        f"maximum_object_size = {lines.most_bytes})"
    )
    # DuckDB would move the filter below a plain projection, and parse the line again for each test.
    parsed = f"select json, unnest([{cells}]) as cells from {source}"
    differs = [f"cells[{at}] <> cells[{at + 1}]" for at, name in zip(places, names, strict=True) if name in key]
    ops = f"if(cells[1] = 'u' and ({' or '.join(differs) or 'false'}), ['d', 'u'], [cells[1]])"
    parsed = f"select *, unnest({ops}) as op from ({parsed})"
    return f"select * from (select json, op, {', '.join(outputs)} from ({parsed})) where {is_event}"


def _pointer(name: str) -> str:
    return "/" + name.replace("~", "~0").replace("/", "~1")


def table_pattern(feed_table: str) -> str:
    """Return a regular expression for the full names, such as `shop.public.stock`, that FeedTable takes."""
    return r"(?i)(.*\.)?" + ".*".join(map(re.escape, feed_table.split("*")))


def _explained(error: duckdb.Error, sink: RowSink[Any]) -> ReadError:
    if found := re.match(r"[\w ]+: Debezium field (\d+) (\w+)", str(error)):
        return ReadError(f"the column {shown(sink.fields[int(found[1])].name)} {PROBLEMS[found[2]]}")
    if found := re.match(r"[\w ]+: Debezium line (\d+)", str(error)):
        return ReadError(
            "this is no Debezium event with an `op` and its row in `after`, or in `before` for a delete. Deliver the "
            "events whole, without a transform that flattens them, or load them with `LoadMode: changes` in place of "
            "FeedFormat.",
            int(found[1]),
        )
    return ReadError(f"its events cannot be read: {HIDDEN}. Have the file delivered again.", quotes=[error])


def _refuse_other_sources(tables: set[str], connectors: set[str], sink: RowSink[Any]) -> None:
    if len(tables) > 1 and not sink.table.feed_table:
        raise ReadError(
            f"it has the events of several tables: {HIDDEN}. Name this object's table in FeedTable.",
            quotes=[sorted(tables)],
        )
    if unknown := sorted(connectors - set(positions.CONNECTORS)):
        raise ReadError(
            f"its events come from the connector {HIDDEN}, and only those of {', '.join(positions.CONNECTORS)} are "
            "understood. Load them with `LoadMode: changes` and SequenceBy in place of FeedFormat.",
            quotes=[unknown],
        )
