"""`FeedFormat: debezium`: recordings of the real tool, and model-written events for what they lack."""

import base64
import gzip
import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
import yaml
from debezium_recordings import play
from feeds import history
from projects import REPOSITORY, SKU_AND_QTY, STAMP, TABLES, column

from easyfabric.errors import EasyFabricError
from easyfabric.sources.feeds.debezium import messages as reader

RECORDINGS = REPOSITORY / "tests/data/debezium"
PLACEHOLDER = "__debezium_unavailable_value"


def recording(name):
    return json.loads(gzip.decompress((RECORDINGS / f"{name}.json.gz").read_bytes()))


def event(op, sku=None, qty=None, row=None, **source):
    row = row or (sku and {"sku": sku, "qty": qty})
    source = {"connector": "postgresql", "table": "stock"} | source
    return {"before": row if op == "d" else None, "after": None if op == "d" else row, "source": source, "op": op}


def with_schema(payload, **columns):
    fields = [schema | {"field": name} for name, schema in columns.items()]
    return {"schema": {"type": "struct", "fields": [{"field": "after", "fields": fields}]}, "payload": payload}


def lines(*messages):
    return "".join(json.dumps(message, separators=(",", ":")) + "\n" for message in messages)


def define(project, columns=SKU_AND_QTY, **settings):
    project.define("stock", columns, {"FileType": "json"}, SourceTable="*", FeedFormat="debezium", **settings)


def landed(project, content, *names):
    project.load("stock", {"1.json": content}, only=TABLES[:1])
    return project.rows("Bronze.dbo", "stock", *names)


def test_silver_equals_the_table_that_the_real_debezium_followed(project):
    recorded = recording("postgres")
    play(project, recorded, recorded["loads"])
    versions = len(project.records("Bronze.his", "stock"))
    project.load("stock", {"9999.json": "".join(load["file"] for load in recorded["loads"])})
    assert len(project.records("Bronze.his", "stock")) == versions
    assert not project.records("Meta.dbo", "rejects")


@pytest.mark.parametrize("name", ["postgres", "postgres-without-schemas"])
def test_the_real_events_in_one_file(project, name):
    recorded = recording(name)
    play(project, recorded, [recorded["loads"][-1] | {"file": "".join(load["file"] for load in recorded["loads"])}])


def mysql(op, sku, qty, file, pos, row=0, **source):
    found = event(op, sku, qty, connector="mysql", file=f"bin.{file:06}", pos=pos, **source)
    return found | {"source": found["source"] | {"row": row}}


def sql_server(op, sku, qty, commit, change, serial=1):
    places = {"commit_lsn": f"00000027:{commit:08x}:0005", "change_lsn": change and f"00000027:{change:08x}:0003"}
    return event(op, sku, qty, connector="sqlserver", event_serial_no=change and serial, **places)


# For each key: the events of a first file, those of a second, and the quantities in history, negated for a delete.
HISTORIES = {
    "open": ([event("r", "open", 1, lsn=448)], [event("u", "open", 2, lsn=264)], [1, 2]),
    "open twice": (
        [event("r", "open twice", 1, lsn=448), event("u", "open twice", 2, lsn=264)],
        [event("r", "open twice", 1, lsn=448)],
        [1, 2],
    ),
    "no row": (
        [event("u", "no row", qty, connector="mysql", file="bin.01", pos=qty) for qty in (1, 2)],
        [event("u", "no row", 1, connector="mysql", file="bin.01", pos=1)],
        [1, 2],
    ),
    "old key": (
        [event("c", "old key", 1, lsn=5), event("u", "old key", 2, lsn=6) | {"before": {"sku": "old key", "qty": 1}}],
        [event("u", "new key", 3, lsn=7) | {"before": {"sku": "old key", "qty": 2}}],
        [1, 2, -2],
    ),
    "new key": ([], [], [3]),
    "replay": (
        [event("c", "replay", 1, lsn=9), event("u", "replay", 2, lsn=10), event("d", "replay", lsn=11)],
        [event("c", "replay", 1, lsn=9), event("u", "replay", 2, lsn=10)],
        [1, 2, -2],
    ),
    "incremental": (
        [event("c", "incremental", 1, lsn=5), event("r", "incremental", 2)],
        [event("c", "incremental", 1, lsn=5), event("u", "incremental", 3, lsn=6)],
        [1, 2, 3],
    ),
    "old snapshot": (
        [event("r", "old snapshot", 1, ts_ms=10), event("u", "old snapshot", 2, lsn=6, ts_ms=11)],
        [event("r", "old snapshot", 1, ts_ms=10)],
        [1, 2],
    ),
    "failover": (
        [mysql("c", "failover", 1, 80, 4, ts_ms=10)],
        [mysql("u", "failover", qty, 1, pos, ts_ms=20) for qty, pos in ((2, 4), (3, 9), (2, 4))],
        [1, 2, 3],
    ),
    "binlog": (
        [mysql("c", "binlog", 1, 999_999, 900), mysql("u", "binlog", 2, 1_000_000, 4)],
        [mysql("u", "binlog", 3, 1_000_000, 4, row=1), mysql("u", "binlog", 2, 1_000_000, 4)],
        [1, 2, 3],
    ),
    "waited": (
        [mysql("c", "waited", 1, 1, 4, ts_ms=20), mysql("u", "waited", 2, 1, 9, ts_ms=10)],
        [mysql("c", "waited", 1, 1, 4, ts_ms=20)],
        [1, 2],
    ),
    "commits": (
        [sql_server("r", "commits", 1, 9, None), sql_server("d", "commits", 1, 10, 8)],
        [sql_server("c", "commits", 2, 10, 8, serial=2), sql_server("d", "commits", 1, 10, 8)],
        [1, -1, 2],
    ),
}


@pytest.mark.parametrize("parts", [[[0], [1]], [[0, 1]]], ids=["later file", "same file"])
def test_a_replay_adds_no_version_and_every_other_event_does(project, parts):
    define(project)
    for number, own in enumerate(parts):
        events = [each for part in own for case in HISTORIES.values() for each in case[part]]
        project.load("stock", {f"{number}.json": lines(*events)}, only=TABLES[:2])
    assert history(project) == {key: case[2] for key, case in HISTORIES.items()}


def test_events_that_only_came_late_are_rejects_and_many_are_refused(project):
    define(project)
    skus = [f"P{number}" for number in range(20)]
    project.load("stock", {"1.json": lines(*(event("u", sku, 2, lsn=9) for sku in skus))})
    with pytest.raises(EasyFabricError, match=r"20 events that are older .*drop_late_events"):
        project.load("stock", {"2.json": lines(*(event("c", sku, 1, lsn=5) for sku in skus))})
    project.load("stock", drop_late_events=True)
    assert set(project.rows("Silver.dbo", "stock", "qty")) == {(2,)}
    assert project.rows("Meta.dbo", "rejects", "rule_name") == [("late_event",)] * 20
    assert "20 late events" in project.command("check").output


def test_a_truncate_that_is_replayed_or_out_of_turn_deletes_only_older_rows(project):
    define(project)
    a, b, c, d = (event("c", sku, 1, lsn=lsn) for sku, lsn in zip("abcd", (1, 3, 5, 7), strict=True))
    for number, (events, live) in enumerate(
        [([a, event("t", lsn=2), b], "b"), ([event("t", lsn=2), c], "bc"), ([d, event("t", lsn=4)], "cd")]
    ):
        project.load("stock", {f"{number}.json": lines(*events)})
        assert project.rows("Silver.dbo", "stock", "sku") == [(sku,) for sku in live]


EVENTS = [with_schema(event("c", "ł", 1, lsn=1), sku={"type": "string"}, qty={"type": "int32"}), None]
EVENTS += [{"ts_ms": 1}, event("m"), {"status": "END", "event_count": 1}, event("c", "b", 2, lsn=2)]
LAYOUTS = {
    "gzip": gzip.compress(lines(*EVENTS).encode()),
    "windows": lines(*EVENTS).replace("\n", "\r\n").encode("utf-16"),
    "array": json.dumps(EVENTS, indent=2),
    "kcat -J": lines(*({"offset": 1, "key": "{}", "payload": each and json.dumps(each)} for each in EVENTS)),
    "kcat -K -Z": "".join(f'{{"sku":"x"}}\t{json.dumps(each) if each else "NULL"}\n' for each in EVENTS),
    "key and value": lines(*({"key": {"sku": "x"}, "value": each} for each in EVENTS)),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(project, layout):
    define(project)
    assert landed(project, LAYOUTS[layout], "sku", "qty") == [("b", "2"), ("ł", "1")]


def test_events_that_are_longer_than_a_block(project):
    define(project)
    skus = [letter * 2_500_000 for letter in "abc"]
    assert landed(project, lines(*(event("c", sku, 1) for sku in skus)), "sku") == [(sku,) for sku in skus]


@pytest.mark.parametrize("ending", ["", lines(event("c", "c", 4))])
def test_a_file_in_pieces_with_a_later_schema_or_layout(project, monkeypatch, ending):
    monkeypatch.setattr(reader, "_PIECE_LINES", 1)
    define(project, [column("sku", key=True), column("qty", "decimal(9,1)")])
    sku, whole = {"type": "string"}, {"type": "int32"}
    # Each event ends in another block, and is shorter than the one that it overwrites.
    content = lines(
        with_schema(event("c", "a", 1, padding="x" * 600_000), sku=sku, qty=whole),
        with_schema(event("u", "a", 2, padding="x" * 500_000), sku=sku, qty=whole),
        with_schema(event("u", "a", as_bytes(35, 1), padding="x" * 400_000), sku=sku, qty=decimal(1)),
    )
    if not ending:
        monkeypatch.delattr(reader, "parse_messages")
    project.load("stock", {"1.json": content + ending}, only=TABLES[:2])
    versions = sorted(project.rows("Bronze.his", "stock", "sku", STAMP, "qty"))
    assert [qty for *_, qty in versions] == ["1", "2", "3.5", *(["4"] if ending else [])]


def as_bytes(number, size):
    return base64.b64encode(number.to_bytes(size, signed=True)).decode()


def named(name, kind, **more):
    return {"type": kind, "name": f"io.debezium.{name}"} | more


def decimal(scale):
    return {"type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": str(scale)}}


def test_values_by_their_schema(project):
    cases = [
        (decimal(2), as_bytes(-5, 1), "-0.05"),
        (decimal(2), "1234", "-26588.24"),
        (decimal(0), as_bytes(1 - 10**38, 16), "-" + "9" * 38),
        (decimal(-2), as_bytes(128, 2), "12800"),
        (decimal(9), "<exact>", "12345678901234.123456789"),
        (decimal(2), as_bytes(-12, 1), "-0.12"),
        (decimal(2), as_bytes(-(10**35), 15), "-1" + "0" * 33 + ".00"),
        (named("time.Date", "int32"), -1, "1969-12-31"),
        (named("time.Timestamp", "int64"), -1, "1969-12-31 23:59:59.999"),
        (named("time.NanoTimestamp", "int64"), 100, "1970-01-01 00:00:00.0000001"),
        (named("time.MicroTimestamp", "int64"), 9223372036825200000, "infinity"),
        (named("time.MicroTime", "int64"), -90_000_000_000, "-25:00:00"),
        (named("time.Time", "int32"), 47_100_250, "13:05:00.25"),
        ({"type": "array", "items": named("time.Date", "int32")}, [1, None], '["1970-01-02",null]'),
        ({"type": "array", "items": decimal(1)}, [as_bytes(15, 1)], '["1.5"]'),
        ({"type": "bytes"}, "", "0x"),
    ]
    names = [f"c/{number}" for number in range(len(cases))]
    define(project, [column(name, "text", name == "c/0", Dataplatformname=name.replace("/", "")) for name in names])
    schemas, values, expected = (dict(zip(names, each, strict=True)) for each in zip(*cases, strict=True))
    content = lines(with_schema(event("c", row=values), **schemas)).replace('"<exact>"', expected["c/4"])
    assert landed(project, content, *(name.replace("/", "") for name in names)) == [tuple(expected.values())]


def test_the_placeholder_in_arrays_and_bytes_keeps_the_value(project):
    data = PLACEHOLDER.encode()
    placeholders = {"a": [PLACEHOLDER], "b": list(data), "c": base64.b64encode(data).decode()}
    define(project, [column("sku", key=True), column("a"), column("b"), column("c", "varbinary(9)")])
    first = event("c", row={"sku": "x", "a": ["p"], "b": [1], "c": "/w=="}, lsn=1)
    second = event("u", row={"sku": "x"} | placeholders, lsn=2)
    assert landed(project, lines(first, second), "a", "b", "c") == [('["p"]', "[1]", "0xFF")] * 2


@pytest.mark.parametrize(
    ("kind", "value", "remedy", "expected"),
    [
        ("decimal(10,2)", "BOI=", {"DecimalScale": 2}, Decimal("12.50")),
        ("datetime2", 1709298300000, {"DateFormat": "epoch-millis"}, datetime(2024, 3, 1, 13, 5, tzinfo=UTC)),
        ("time", 47100000, {"SourceDataType": "bigint"}, 47100000),
    ],
)
def test_without_a_schema_a_scale_or_unit_is_asked_for(project, kind, value, remedy, expected):
    others = [column("sku", key=True), column("day", "date"), column("scaled", "decimal(9,3)"), column("text", "money")]
    row = {"sku": "x", "day": 19783, "scaled": {"scale": 1, "value": "fQ=="}, "text": "1.25", "v": value}
    define(project, [*others, column("v", kind)])
    with pytest.raises(EasyFabricError, match=r"1\.json: the column 'v' .* no schema tells"):
        project.load("stock", {"1.json": lines(event("c", row=row))})
    define(project, [*others, column("v", kind, **remedy)])
    project.load("stock")
    rows = project.rows("Silver.dbo", "stock", "day", "scaled", "text", "v")
    assert rows == [(date(2024, 3, 1), Decimal("12.5"), Decimal("1.25"), expected)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lines(event("c", "a", 1), event("t", table="other")), "several tables.*FeedTable"),
        (lines(event("c", "a", 1), {"sku": "b", "qty": 1}), "line 2: this is no Debezium event"),
        (lines(event("d")), "line 1: this is no Debezium event"),
        (lines(event("c", "a", 1), event("c", "b", 1))[:-9], "line 2: it is not valid JSON"),
        (lines(event("c", "a", 1, connector="oracle")), "connector 'oracle'"),
        (lines(event("c", row={"sku": "a"})), "lacks the declared column 'qty'"),
    ],
    ids=["two tables", "flattened", "no row", "cut", "connector", "column"],
)
def test_refusals(project, content, message):
    define(project)
    with pytest.raises(EasyFabricError, match=message):
        landed(project, content)


def test_feed_table_chooses_the_events_and_a_misspelled_one_is_refused(project):
    content = lines(event("c", "a", 1, schema="public"), event("t", table="old_stock"))
    define(project, FeedTable="stok")
    with pytest.raises(EasyFabricError, match=r"no event of the FeedTable 'stok', only of .*public\.stock"):
        landed(project, content)
    define(project, FeedTable="Stock")
    assert landed(project, content, "sku") == [("a",)]


def test_scaffold_takes_the_types_from_the_schema_and_the_key_from_kafkas(project):
    loads = recording("postgres")["loads"]
    project.write("shop/0001.json", loads[0]["file"])
    project.write("shop/0002.json", "".join(load["file"] for load in loads[1:]))
    project.write("shop/keyed.json", '{"qty":1}\t' + lines(event("c", "a", 1, table="keyed")))
    result = project.command("scaffold", project.root / "shop")
    assert result.exit_code == 0, result.output
    found = {
        path.stem: yaml.safe_load(path.read_text())["Table"] for path in project.root.glob("metadata/Objects/**/*.yaml")
    }
    keys = {
        name: [c["SourceColumn"] for c in table["Columns"] if c.get("IsPrimaryKey")] for name, table in found.items()
    }
    assert (keys["stock"], keys["keyed"]) == (["id"], ["qty"])
    types = {c["SourceColumn"]: c["SourceDataType"] for c in found["stock"]["Columns"]}
    assert [types[name] for name in ("price", "born", "seen", "added")] == [
        "decimal(10,2)",
        "date",
        "datetime2",
        "bigint",
    ]
    project.load("stock")
    assert len(project.records("Silver.dbo", "stock")) == len(loads[-1]["rows"])
