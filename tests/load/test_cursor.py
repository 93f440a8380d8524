"""`LoadMode: cursor`, on SQLite, a real PostgreSQL and Delta."""

import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import psycopg
import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake
from projects import TABLES, column

from easyfabric.errors import DeliveryRefused
from easyfabric.load.delivery import files
from easyfabric.load.history.modes import cursor
from easyfabric.operations.open_object import working_on
from easyfabric.sources.connections import databases
from easyfabric.sources.connections.drivers.sql_server import sql_server_literal
from easyfabric.sources.connections.queries import earlier_by


def define(project, url, kind="bigint", more=(), **settings):
    columns = [column("sku", key=True), column("qty", "int"), column("version", kind), *more]
    connection = {"ConnectionType": "database", "ConnectionString": url}
    # The check of the keys would make up for a wrong cursor, so it is off unless a test asks for it or for the default.
    settings = {"LoadMode": "cursor", "CursorColumn": "version", "DetectDeletes": False} | settings
    project.define("stock", columns, connection, SourceTable="stock", **settings)


def load(project, **options):
    """Return the keys that were read."""
    project.load("stock", **options)
    return "".join(sku for (sku,) in project.rows("Bronze.dbo", "stock", "sku"))


def silver(project):
    return dict(project.rows("Silver.dbo", "stock", "sku", "qty"))


LITE = "sqlite:///shop.db"


@pytest.fixture
def lite(project):
    with closing(sqlite3.connect(project.root / "shop.db", isolation_level=None)) as database:
        database.executescript(
            "create table stock (sku, qty, version, bin); "
            "insert into stock values ('A', 1, 8, 1), ('B', 1, 9, 2.5), ('C', 1, 10, null)"
        )
        yield database.executescript


def test_the_boundary_a_null_cursor_a_lag_and_a_changed_definition(project, lite):
    define(project, LITE, "varchar(9)")
    assert load(project) == "ABC"
    lite("insert into stock values ('D', 1, 10, 0), ('N', 1, null, 0); delete from stock where sku = 'A'")
    assert load(project) == "CDN"
    define(project, LITE, "varchar(9)", CursorLag=1)
    assert load(project) == "BCDN"
    define(project, LITE, "varchar(9)", [column("bin")])
    assert (load(project), load(project)) == ("BCDN", "CDN")
    assert "A" in silver(project)
    assert project.warnings == ["t_stock: stock of connection stock: not declared, and so not loaded: 'bin'."] * 3


def test_a_few_rows_of_many_are_compared_exactly_whatever_their_cursor(project, lite):
    lite("with n (i) as (select 1 union select i + 1 from n where i < 99) insert into stock select i, 1, 1, 0 from n")
    lite("insert into stock values ('same', 1, 10, 0), ('null', 1, null, 0), ('null same', null, null, 0)")
    define(project, LITE)
    load(project)
    lite(
        "update stock set qty = 2 where sku in ('C', 'null'); update stock set version = 11 where sku = 'A'; "
        "update stock set qty = null, version = null where sku = 'B'; insert into stock values ('new', null, null, 0)"
    )
    load(project)
    changed = [("A", "1", "11"), ("B", None, None), ("C", "2", "10"), ("new", None, None), ("null", "2", None)]
    assert project.history("stock", "sku", "qty", "version")[-1] == [("+", *row) for row in changed]
    counts = project.loads("stock", "Bronze.his")[-1]
    assert (counts["inserted"], counts["updated"]) == (1, 4)


def test_deletes_late_rows_and_the_guards(project, lite, monkeypatch):
    settings = {"DetectDeletes": None, "MaxDeletePercent": 40, "HistorySettings": {"SourceFilterQuery": "qty < 9"}}
    define(project, LITE, more=[column("bin", key=True)], **settings)
    load(project)
    lite("insert into stock values ('L', 1, 1, null), ('M''', 1, 1, 0.5); delete from stock where sku = 'A'")
    project.deliver("stock", {})
    assert "Keys: 2 inserted, 0 updated, 1 deleted" in project.command("preview", "stock").output
    assert sorted(load(project)) == sorted("CLM'")
    lite("update stock set qty = 9, version = 11 where sku = 'B'; delete from stock where sku = 'L'")
    with pytest.raises(DeliveryRefused, match="delete 2 of 4 live keys"):
        load(project)
    load(project, allow_deletes=True)
    assert silver(project) == {"C": 1, "M'": 1}
    monkeypatch.setattr(cursor, "MOST_KEYS_TO_FETCH", 0)
    lite("insert into stock values ('O', 1, 1, 1)")
    load(project)
    assert (project.loads("stock", "Bronze.dbo")[-1]["source_in"], len(silver(project))) == (4, 3)
    lite("delete from stock")
    with pytest.raises(DeliveryRefused, match="AllowEmptySource"):
        load(project, allow_deletes=True)


def test_rows_that_a_source_purged_long_ago_are_not_deleted_unasked(project, lite):
    lite("insert into stock values " + ", ".join(f"({n}, 1, 1, 1)" for n in range(100)))
    define(project, LITE)
    load(project, only=TABLES[:2])
    lite("delete from stock where version = 1")
    define(project, LITE, DetectDeletes=None)
    with pytest.raises(DeliveryRefused, match=r"delete 100 of 103 .*`DetectDeletes: false`"):
        load(project)
    define(project, LITE)
    assert (load(project), len(silver(project))) == ("C", 103)


@pytest.mark.parametrize("has_entered", [False, True])
@pytest.mark.parametrize("history", ["restored", "deleted"])
def test_a_delivery_that_was_read_against_another_history_hides_no_row(project, lite, history, has_entered):
    define(project, LITE)
    load(project, only=TABLES[:2])
    project.back_up("Bronze/Tables/his")
    lite(
        "update stock set qty = 2, version = 11 where sku = 'A'; update stock set qty = 2, version = 12 where sku = 'B'"
    )
    load(project, only=TABLES[:2])
    lite("update stock set qty = 2, version = 13 where sku = 'C'")
    assert load(project, only=TABLES[: 1 + has_entered]) == "BC"
    if history == "restored":
        project.restore("Bronze/Tables/his")
    else:
        shutil.rmtree(project.path("Bronze.his", "stock"))
    assert load(project) == "ABC"
    assert (silver(project), load(project, only=TABLES[:1])) == ({"A": 2, "B": 2, "C": 2}, "C")


def test_a_rollback_moves_the_cursor_and_takes_back_a_full_read(project, lite):
    define(project, LITE)
    load(project)
    lite("update stock set qty = 2, version = version + 3 where sku < 'C'")
    load(project, run_id="second")
    assert project.command("rollback", "stock", "--run-id", "second", "--yes").exit_code == 0
    assert load(project) == "ABC"
    assert load(project) == "B"
    define(project, LITE, more=[column("bin")])
    load(project, run_id="wider")
    assert project.command("rollback", "stock", "--run-id", "wider", "--yes").exit_code == 0
    assert load(project) == "ABC"


@pytest.mark.parametrize(
    ("kind", "pattern", "versions", "read"),
    [
        ("int", None, ("10", "99", "100"), "BC"),
        ("varchar(9)", None, ("0010", "0099", "0100"), "BC"),
        ("date", "yyyy/MM/dd", ("2025/01/30", "2025/01/31", "2025/02/01"), "BC"),
        ("date", "dd-MM-yyyy", ("2025-01-30", "2025-01-31", "2025-02-01"), "BC"),
        ("date", "dd-MM-yyyy", ("30-01-2025", "31-01-2025", "01-02-2025"), "ABC"),
        ("date", "yyyy/M/d", ("2025/9/1", "2025/9/30", "2025/10/1"), "ABC"),
    ],
)
def test_a_cursor_that_the_source_holds_as_text_misses_no_row(project, lite, kind, pattern, versions, read):
    project.write("metadata/config.yaml", {"DateFormat": pattern} if pattern else "")
    define(project, LITE, kind)
    lite("drop table stock; create table stock (sku, qty, version text)")
    lite(f"insert into stock values ('A', 1, '{versions[0]}'), ('B', 1, '{versions[1]}')")
    load(project, only=TABLES[:2])
    lite(f"insert into stock values ('C', 1, '{versions[2]}')")
    assert load(project, only=TABLES[:1]) == read
    assert ["does not sort by time" in warning for warning in project.warnings] == [True] * (read == "ABC")


def hours_from_now(hours, pattern="%Y-%m-%d %H:%M:%S"):
    return (datetime.now(UTC) + timedelta(hours=hours)).strftime(pattern)


@pytest.mark.parametrize(
    ("kind", "settings", "ahead", "zone", "pattern"),
    [
        ("datetime2", {}, 23, 0, "%Y-%m-%d %H:%M:%S"),
        ("varchar(30)", {}, 1, 2, "%Y-%m-%dT%H:%M:%S+02:00"),
        ("date", {}, 24, 0, "%Y-%m-%d"),
        ("datetime2", {"DateFormat": "yyyyMMddHHmmss"}, 1, 0, "%Y%m%d%H%M%S"),
        ("datetime2", {"TimeZone": "Pacific/Honolulu"}, 1, -10, "%Y-%m-%d %H:%M:%S"),
    ],
)
def test_a_row_that_is_dated_ahead_hides_no_change(project, lite, kind, settings, ahead, zone, pattern):
    define(project, LITE, kind, **settings)
    old, last, now, typo = (hours_from_now(hours + zone, pattern) for hours in (-200, -100, 0, ahead))
    lite(f"delete from stock; insert into stock values ('O', 1, '{old}', 0), ('A', 1, '{last}', 0)")
    lite(f"insert into stock values ('T', 1, '{typo}', 0)")
    load(project, only=TABLES[:2])
    lite(f"insert into stock values ('N', 1, '{now}', 0)")
    assert load(project, only=TABLES[:1]) == "ANT"


def test_a_row_that_was_dated_ahead_hides_no_change_once_its_time_has_come(project, lite, monkeypatch):
    define(project, LITE, "datetime2")
    lite(f"update stock set version = '{hours_from_now(-30)}'")
    lite(f"update stock set version = '{hours_from_now(-23)}' where sku = 'B'")
    with monkeypatch.context() as yesterday:
        yesterday.setattr("easyfabric.sql.stamps.now", lambda: int(hours_from_now(-24, "%Y%m%d%H%M%S")))
        load(project, only=TABLES[:2])
    lite(f"update stock set qty = 2, version = '{hours_from_now(-23.5)}' where sku = 'A'")
    assert "A" in load(project, only=TABLES[:1])


@pytest.mark.parametrize(
    ("zone", "last", "later", "read"),
    [
        ("Europe/Amsterdam", "2025-10-26 02:45:00", "2025-10-26 02:10:00", "BCN"),
        (None, "2025-11-02 01:45:00", "2025-11-02 01:10:00", "BCN"),
        ("Asia/Tokyo", "2025-10-26 02:45:00", "2025-10-26 02:10:00", "C"),
        (None, "2025-06-01T10:00:00", "2025-06-01 11:00:00", "CN"),
        (None, "2025-06-02 00:30:00+02:00", "2025-06-01T23:00:00Z", "CN"),
        (None, "2025-06-01T10:00:00Z", "2025-06-01T10:00:00.5Z", "CN"),
        (None, "2025-06-01 10:00:00.000", "2025-06-01 10:00", "CN"),
        (None, "2025-06-01 10:00:00", "2025-06-01 09:00:00-0500", "CN"),
    ],
)
def test_times_compare_as_times_and_a_repeated_hour_is_read_again(project, lite, zone, last, later, read):
    define(project, LITE, "datetime2", TimeZone=zone)
    lite("update stock set version = iif(sku = 'A', '2025-05-01 00:00:00', '2025-06-01T01:00:00')")
    lite(f"update stock set version = '{last}' where sku = 'C'")
    load(project, only=TABLES[:2])
    lite(f"insert into stock values ('N', 1, '{later}', 0)")
    assert load(project, only=TABLES[:1]) == read


@pytest.fixture
def sql(postgres):
    with psycopg.connect(postgres.url, autocommit=True) as session:
        session.execute(
            "drop table if exists stock; create table stock (sku text primary key, qty int, version timestamptz); "
            "insert into stock values ('A', 1, '2025-01-01 12:00:00.000001+02'), "
            "('B', 1, '2025-01-01 05:00:00.000002-05'), ('C', 1, '2025-01-01 10:00:00+00')"
        )
        yield session.execute


def test_microseconds_zones_the_boundary_and_infinity(project, postgres, sql):
    sql("alter role postgres set timezone = 'Asia/Tokyo'")
    define(project, postgres.url, "datetimeoffset", SourceFilter="sku not like '%?' -- no tests")
    load(project)
    sql("insert into stock values ('D', 1, '2025-01-01 19:00:00.000002+09'), ('F', 1, '9999-01-01'), ('?', 1, null)")
    assert load(project) == "BDF"
    sql("insert into stock values ('E', 1, '2025-01-01 10:00:00.000003+00'), ('I', 1, 'infinity')")
    assert (load(project, only=TABLES[:2]), load(project, only=TABLES[:2])) == ("BDEFI", "EFI")
    with working_on(project.root, "stock", print) as step:
        assert files.delivered_at(step) == datetime(2025, 1, 1, 10, 0, 0, 3, UTC)


@pytest.mark.parametrize(
    ("settings", "found"), [({}, False), ({"CursorLag": 60}, True), ({"DetectDeletes": None}, True)]
)
def test_a_transaction_that_commits_late(project, postgres, sql, settings, found):
    define(project, postgres.url, "datetimeoffset", **settings)
    with psycopg.connect(postgres.url) as late:
        late.execute("insert into stock values ('L', 1, '2025-01-01 09:59:30+00')")
        load(project)
    load(project)
    assert ("L" in silver(project)) == found


@pytest.mark.parametrize("detects_deletes", [False, True])
def test_a_source_that_was_restored(project, postgres, sql, detects_deletes):
    define(project, postgres.url, "datetimeoffset", DetectDeletes=detects_deletes)
    sql("drop table if exists backup; create table backup as select * from stock")
    sql("update stock set qty = 2, version = '2025-01-05' where sku = 'A'")
    sql("insert into stock values ('X', 1, '2025-01-05')")
    load(project)
    sql("truncate stock; insert into stock select * from backup")
    load(project)
    assert (silver(project)["A"], "X" in silver(project)) == (1, not detects_deletes)
    assert any("restored" in warning for warning in project.warnings) != detects_deletes
    sql("update stock set qty = 3, version = '2025-01-02' where sku = 'B'")
    sql("insert into stock values ('Y', 1, '2025-01-06')")
    load(project)
    assert (silver(project)["B"], load(project, only=TABLES[:1])) == (3, "Y")


def test_local_times_stay_behind_the_server_s_own_clock(project, postgres, sql):
    sql("alter role postgres set timezone = 'Pacific/Honolulu'; set timezone = 'Pacific/Honolulu'")
    sql("alter table stock alter version type timestamp")
    sql("insert into stock values ('P', 1, now() - interval '1 day'), ('T', 1, now() + interval '1 hour')")
    define(project, postgres.url, "datetime2")
    load(project, only=TABLES[:2])
    sql("insert into stock values ('N', 1, now())")
    assert {"N", "P", "T"} <= set(load(project, only=TABLES[:1]))


def test_numbers_in_a_text_column(project, postgres, sql):
    sql("alter table stock alter version type varchar(9) using '99'")
    define(project, postgres.url)
    load(project, only=TABLES[:2])
    sql("insert into stock values ('D', 1, '100'), ('E', 1, '98')")
    assert load(project, only=TABLES[:1]) == "ABCD"


def during_the_key_scan(monkeypatch, action):
    batches = databases.DatabaseSource._batches

    def interrupted(source, sink, wanted):
        if len(sink.fields) == 2:
            action("before")
        for number, batch in enumerate(batches(source, sink, wanted)):
            if number == 0 and len(sink.fields) == 2:
                action("during")
            yield batch

    monkeypatch.setattr(databases.DatabaseSource, "_batches", interrupted)


def test_a_connection_that_is_cut_during_the_key_scan_deletes_nothing(project, postgres, sql, monkeypatch):
    # The keys are more than a socket's buffers hold, so the server is still sending when it is stopped.
    sql("insert into stock select n || repeat('x', 10000), 1, '2024-01-01' from generate_series(1, 5000) as n")
    define(project, postgres.url, "datetimeoffset", DetectDeletes=True)
    load(project, only=TABLES[:2])
    before = project.versions("stock")
    others = "select pg_terminate_backend(pid, 5000) from pg_stat_activity where query ilike 'copy (select%stock%'"
    during_the_key_scan(monkeypatch, lambda moment: moment == "during" and sql(others))
    with pytest.raises(DeliveryRefused, match="broke off"):
        load(project)
    assert project.versions("stock") == before


def test_rows_and_keys_are_of_one_moment(project, postgres, sql, monkeypatch):
    define(project, postgres.url, "datetimeoffset", DetectDeletes=True)
    load(project)
    during_the_key_scan(monkeypatch, lambda moment: sql("delete from stock where sku = 'A'"))
    load(project)
    assert "A" in silver(project)


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        ("datetime2", pa.array([datetime(2025, 1, 1, 10, 0, 0, n, UTC) for n in range(4)])),
        ("decimal(9,2)", pa.array([Decimal(text) for text in ("8.50", "9.99", "10.00", "10.01")])),
    ],
)
def test_a_delta_table(project, kind, values):
    path = project.root / "lakehouse/Bronze/Files/stock/table"

    def append(skus, positions):
        rows = {"sku": list(skus), "qty": [1] * len(skus), "Version": values.take(positions)}
        write_deltalake(path, pa.table(rows), mode="append", partition_by="sku")

    columns = [column("sku", key=True), column("qty", "int"), column("version", kind)]
    settings = {"SourceTable": "table", "FileType": "delta", "LoadMode": "cursor", "CursorColumn": "version"}
    project.define("stock", columns, **settings)
    append("ABC", [0, 1, 2])
    load(project)
    append("DL", [3, 0])
    DeltaTable(path).delete("sku = 'A'")
    assert (load(project), list(silver(project))) == ("CDL", list("BCDL"))
    project.define("stock", columns, DetectDeletes=False, **settings)
    assert (load(project), load(project)) == ("BCDL", "D")


@pytest.mark.parametrize(
    ("value", "lag", "expected"),
    [
        ("9007199254740993", 1.5, "9007199254740991"),
        ("10.25", 0.5, "9.75"),
        ("0x0000000000000100", 1, "0x00000000000000FF"),
        ("2025-03-01", 2, "2025-02-27"),
        ("2025-03-01", 1e12, "1900-01-01"),
        ("2025-03-01 00:00:01.500000+00:00", 2, "2025-02-28 23:59:59+00:00"),
        ("2025-03-01T00:00:03Z", 2, "2025-03-01T00:00:01.000000Z"),
        ("v7", 1, None),
    ],
)
def test_the_lag(value, lag, expected):
    assert earlier_by(value, lag) == expected


def test_sql_server_s_literals_take_the_column_s_type():
    cases = [("2025-01-01 10:00:00.007000", datetime), ("0x00FF", bytes), ("0x00FF", str), ("-7", int), ("é'", str)]
    written = ["'2025-01-01T10:00:00.007'", "0x00FF", "'0x00FF'", "-7", "N'é'''"]
    assert [sql_server_literal(*case) for case in cases] == written
