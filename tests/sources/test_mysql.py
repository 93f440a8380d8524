"""MySQL's protocol and SQL, on a real MariaDB whose time zone is +05:30."""

import gc
import tracemalloc
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from urllib.parse import quote

import pymysql
import pytest
import yaml
from projects import column

from easyfabric.errors import DeliveryRefused
from easyfabric.metadata.model import Config
from easyfabric.scaffold.catalogs import ForeignKey, read_catalog
from easyfabric.scaffold.files.series import BLANK_OBJECT
from easyfabric.sources import Field
from easyfabric.sources.connections.databases import DatabaseSource, read_database
from easyfabric.sources.connections.drivers.mysql import MySql

pytestmark = pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")


@pytest.fixture(scope="module")
def server(mariadb):
    return mariadb


@pytest.fixture
def sql(server):
    with pymysql.connect(
        host="127.0.0.1", port=server.port, user="root", password=server.password, autocommit=True, sql_mode=""
    ) as session:

        def run(*statements):
            with session.cursor() as cursor:
                for statement in statements:
                    cursor.execute(statement)
                return cursor.fetchall()

        run("drop database if exists shop", "create database shop charset utf8mb4", "use shop")
        yield run
        run("set global sql_mode = default, global sql_select_limit = default")


@pytest.fixture
def read(server, con, make_table, tmp_path, monkeypatch):
    def read(source_table, names, url=server.url, consume=lambda query: con.execute(query).fetchall(), **settings):
        monkeypatch.setenv("SOURCE_URL", url)
        table = make_table(source_table, connection={"connection_string": "${SOURCE_URL}"}, **settings)
        config = Config(root=tmp_path, lakehouses={})
        return read_database(con, table, [Field(name) for name in names], consume, lambda _: None, config=config)

    return read


def define(project, url, key="varchar(20)", cursor="bigint", **settings):
    columns = [column("sku", key, key=True), column("qty", "int"), column("version", cursor)]
    connection = {"ConnectionType": "database", "ConnectionString": url}
    settings = {"SourceTable": "stock", "LoadMode": "cursor", "CursorColumn": "version"} | settings
    project.define("stock", columns, connection, **settings)


def load(project):
    """Return the keys that were read."""
    project.load("stock")
    return {sku for (sku,) in project.rows("Bronze.dbo", "stock", "sku")}


# The type, the value as it is inserted, its landed text, and the type that scaffold gives it.
FORMS = [
    ("tinyint(1)", "2", "2", "smallint"),
    ("smallint unsigned", "65535", "65535", "int"),
    ("int(6) zerofill", "42", "42", "bigint"),
    ("bigint unsigned", "18446744073709551615", "18446744073709551615", "decimal(20,0)"),
    ("bigint", "-9223372036854775808", "-9223372036854775808", "bigint"),
    ("decimal(65,30)", f"{'9' * 35}.{'0' * 29}1", f"{'9' * 35}.{'0' * 29}1", "varchar(max)"),
    ("decimal(9,2) zerofill", "1.5", "1.50", "decimal(9,2)"),
    ("bit(1)", "1", "1", "boolean"),
    ("bit(64)", "0xFFFFFFFFFFFFFFFF", "18446744073709551615", "decimal(20,0)"),
    ("year", "2024", "2024", "smallint"),
    ("float", "1234567.9", "1234567.9", "real"),
    ("float(7,2)", "0.7", "0.7", "real"),
    ("double", "0.1e0 + 0.2e0", "0.30000000000000004", "double"),
    ("double", "1e20", "100000000000000000000", "double"),
    ("date", "'0000-00-00'", "0000-00-00", "date"),
    ("datetime(3)", "'0000-00-00'", "0000-00-00 00:00:00", "datetime2"),
    ("timestamp null", "'0000-00-00'", "0000-00-00 00:00:00", "datetimeoffset"),
    ("datetime(3)", "'2024-03-01 13:05:00.5'", "2024-03-01 13:05:00.500000", "datetime2"),
    ("timestamp(2) null", "'2024-03-01 13:05:00'", "2024-03-01 07:35:00+00:00", "datetimeoffset"),
    ("time(1)", "'-838:59:58.5'", "-838:59:58.500000", "time"),
    ("binary(3)", "0x00FF", "0x00FF00", "varbinary"),
    ("blob", "''", "0x", "varbinary"),
    ("point", "point(0, 0)", "0x000000000101000000" + "0" * 32, "varbinary"),
    ("json", """'{"a": 1.10}'""", '{"a": 1.10}', "varchar(max)"),
    ("enum('x', 'y')", "2", "y", "varchar(max)"),
    ("set('x', 'y')", "'y,x'", "x,y", "varchar(max)"),
    ("char(5)", "'a😀 '", "a😀", "varchar(5)"),
    ("varchar(5) charset latin1", "'€é '", "€é ", "varchar(5)"),
    ("varchar(5) collate utf8mb4_bin", "''", "", "varchar(5)"),
    ("uuid", "'123E4567-E89B-12D3-A456-426655440000'", "123e4567-e89b-12d3-a456-426655440000", "uniqueidentifier"),
    ("int invisible", "7", "7", "int"),
]
NAMES = [f"c{index}" for index in range(len(FORMS))]


@pytest.fixture
def forms(sql):
    columns = ", ".join(f"{name} {form[0]}" for name, form in zip(NAMES, FORMS, strict=True))
    sql(
        f"create table forms (id int primary key, {columns})",
        f"insert into forms (id, {', '.join(NAMES)}) values (1, {', '.join(form[1] for form in FORMS)})",
        "insert into forms (id) values (2)",
    )


def test_text_forms_do_not_depend_on_the_servers_settings(sql, forms, read):
    expected = [tuple(form[2] for form in FORMS), (None,) * len(FORMS)]
    assert read("forms", NAMES) == expected
    sql("set global sql_mode = 'ANSI,TRADITIONAL,PAD_CHAR_TO_FULL_LENGTH', global sql_select_limit = 1")
    assert read("forms", NAMES) == expected


def test_each_landed_text_finds_its_row_again(server, forms, make_table, tmp_path):
    driver = MySql(make_table("forms").connection)
    driver.connect(server.url, tmp_path)
    with driver.session, driver.session.cursor() as cursor:
        for name, (kind, _, text, _) in zip(driver.column_names("forms", [])[1:], FORMS, strict=True):
            compared = driver.compared_column("forms", *driver.describe(name, "forms"))
            found = cursor.execute(f"select id from forms where {compared.sql} in ({compared.literal(text)})")
            assert found == (kind != "point"), kind
        clock = driver.clock()
    assert clock.local - clock.utc == timedelta(hours=5, minutes=30)


def test_names_and_filters_stay_text(server, sql, read):
    sql("create table `a``%s b` (`x``%` int)", "insert into `a``%s b` values (1), (2)")
    url = server.url.replace("mysql:", "mariadb+pymysql:").removesuffix("shop")
    assert read("a`%s b", ["x`%"], url, source_schema="shop", source_filter="`x``%` like '2%' # why") == [("2",)]


@pytest.mark.parametrize("mode", ["", "NO_BACKSLASH_ESCAPES,ANSI_QUOTES"])
def test_the_key_check_finds_late_rows_and_deletes(project, server, sql, mode):
    sql(
        f"set global sql_mode = '{mode}'",
        "create table stock (sku varchar(20) collate utf8mb4_unicode_ci, qty int, version bigint unsigned)",
        "insert into stock values ('a', 1, 1), ('b', 1, 2), ('top', 1, 18446744073709551615)",
    )
    define(project, server.url, cursor="decimal(20,0)")
    load(project)
    sql(r"insert into stock values ('x\\', 1, 1), ('\\'' or 1 -- 😀', 1, 1)", "delete from stock where sku = 'b'")
    assert load(project) == {"top", "x\\", "\\' or 1 -- 😀"}
    # The server takes these for the key `a`, and we do not.
    sql("insert into stock values ('A', 2, 1), ('a ', 3, 1), ('á', 4, 1)")
    load(project)
    assert sorted(project.rows("Silver.dbo", "stock", "sku", "qty")) == sorted(sql("select sku, qty from stock"))
    assert project.command("verify", "--source").exit_code == 0


@pytest.mark.parametrize(
    ("kind", "declared", "values"),
    [
        ("timestamp(3) null", "datetimeoffset", ["2024-01-01 10:00:00", "2024-01-01 11:00:00.5", "0000-00-00"]),
        ("varchar(9) collate utf8mb4_general_ci", "varchar(9)", ["a", "b ", "C"]),
        ("float", "real", ["0.1", "0.7", "0.8"]),
    ],
)
def test_a_cursor_alone_reads_the_boundary_and_what_follows(project, server, sql, kind, declared, values):
    sql(
        "set global sql_mode = 'TRADITIONAL'",
        f"create table stock (sku char(1) primary key, qty int, version {kind})",
        f"insert into stock values ('A', 1, '{values[0]}'), ('B', 1, '{values[1]}')",
    )
    define(project, server.url, cursor=declared, DetectDeletes=False, NullValues=["0000-00-00 00:00:00"])
    load(project)
    sql(f"insert into stock values ('C', 1, '{values[2]}')")
    assert load(project) == {"B", "C"}


def test_all_queries_of_a_load_see_one_state(project, server, sql, monkeypatch):
    sql("create table stock (sku char(1) primary key, qty int, version int)", "insert into stock values ('A', 1, 1)")
    sql("insert into stock values ('B', 1, 2)", "set global transaction isolation level read committed")
    define(project, server.url)
    load(project)
    read = DatabaseSource.read

    def read_then_delete(*arguments):
        result = read(*arguments)
        sql("delete from stock where sku = 'A'")
        return result

    monkeypatch.setattr(DatabaseSource, "read", read_then_delete)
    load(project)
    assert project.rows("Silver.dbo", "stock", "sku") == [("A",), ("B",)]
    load(project)
    assert project.rows("Silver.dbo", "stock", "sku") == [("B",)]


def test_a_zero_date_does_not_convert_unless_it_is_listed(project, server, sql):
    sql("create table stock (sku char(1), qty int, version date)", "insert into stock values ('A', 1, '0000-00-00')")
    define(project, server.url, cursor="date")
    with pytest.raises(Exception, match="NullValues"):
        load(project)
    define(project, server.url, cursor="date", NullValues=["0000-00-00"])
    load(project)
    assert project.rows("Silver.dbo", "stock", "version") == [(None,)]


def test_rows_stream(sql, read, con):
    sql("create view wide as select repeat('x', 2000) as text from seq_1_to_20000")
    tracemalloc.start()
    try:
        counted = read(
            "wide", ["text"], consume=lambda query: con.execute(f"select count(*) from ({query})").fetchall()
        )
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert counted == [(20_000,)]
    assert peak < 25e6


@pytest.mark.parametrize("ending", ["signal sqlstate '45000'", "kill query connection_id()", "kill connection_id()"])
def test_a_query_that_breaks_off_is_refused(sql, read, ending):
    sql(f"create function fails(n int) returns int begin if n = 5000 then {ending}; end if; return 1; end")
    with pytest.raises(DeliveryRefused, match="broke off"):
        read("seq_1_to_9000", ["seq"], source_filter="fails(seq)")
    gc.collect()


def test_a_user_with_column_grants_and_a_password_in_any_script(server, sql, read):
    password = "p@ss/wörd€#"
    sql(
        "create table people (id int, name text, salary int)",
        "insert into people values (1, 'Ann', 9)",
        f"create or replace user reader identified by '{password}'",
        "grant select (id, name), insert (salary) on people to reader",
    )
    url = f"mysql://reader:{quote(password, safe='')}@127.0.0.1:{server.port}/shop"
    assert read("people", ["id", "name"], url) == [("1", "Ann")]
    with pytest.raises(DeliveryRefused, match="salary"):
        read("people", ["id", "salary"], url)
    for wrong, cause in [(url.replace("%23", "x"), "Access denied"), (url.replace("%23", "#"), "malformed")]:
        with pytest.raises(DeliveryRefused, match=cause) as refusal:
            read("people", ["id"], wrong)
        assert "p%40ss" not in str(refusal.value)


def test_tls(server, sql, read):
    sql(
        "create view tls as select variable_value <> '' as is_on from information_schema.session_status "
        "where variable_name = 'ssl_cipher'"
    )
    trusted = f"ssl-ca={server.certificate}"
    for options in ("", "charset=utf8mb4", "ssl-mode=REQUIRED", f"{trusted}&ssl_mode=verify_ca"):
        assert read("tls", ["is_on"], f"{server.url}?{options}") == [("1",)], options
    assert read("tls", ["is_on"], f"{server.url}?ssl-mode=disabled") == [("0",)]
    assert read("tls", ["is_on"], f"{server.url.replace('127.0.0.1', 'localhost')}?{trusted}") == [("1",)]
    for options, cause in {
        trusted: "not valid for '127.0.0.1'",
        "ssl-mode=verify_identity": "certificate verify failed",
        "ssl-ca=absent.pem": "cannot be read",
        f"{trusted}&ssl-mode=required": "would not be used",
        "useSSL=true": "not known",
        "ssl-mode=strict": "not known",
    }.items():
        with pytest.raises(DeliveryRefused, match=cause):
            read("tls", ["is_on"], f"{server.url}?{options}")


def test_scaffold(project, server, sql, forms, monkeypatch):
    sql(
        "create table Sale (id int primary key, form int not null comment 'Which form', day date not null, "
        "foreign key (form) references forms (id)) comment 'One sale'",
        "create table `sale.old` (code char(1) primary key)",
        "create view recent as select id from Sale",
        "insert into Sale values (1, 2, '0000-00-00')",
        "insert into `sale.old` values ('x')",
        "create or replace user reader identified by 'reader-secret'",
        "grant select on shop.* to reader",
    )
    monkeypatch.setenv("SHOP_URL", f"mysql://reader:reader-secret@127.0.0.1:{server.port}/shop")
    result = project.command("scaffold", "${SHOP_URL}", "--connection=shop")
    assert result.exit_code == 0, result.output
    assert "Left out the views 'recent'" in result.output
    tables = {
        path.stem: yaml.safe_load(path.read_text())["Table"] for path in project.root.glob("metadata/Objects/*/*")
    }
    assert [own["SourceDataType"] for own in tables["forms"]["Columns"][1:]] == [form[3] for form in FORMS]
    assert "SourceSchema" not in tables["sale"]
    for name in tables:
        project.load(name)
    assert project.rows("Silver.dbo", "sale", "id", "form", "day") == [(1, 2, None)]
    assert project.rows("Silver.dbo", "sale_old", "code") == [("x",)]
    (row,) = [row for row in project.records("Silver.dbo", "forms") if row["id"] == 1]
    assert (row["c3"], row["c7"], row["c16"]) == (Decimal(2**64 - 1), True, None)
    assert row["c18"] == datetime(2024, 3, 1, 7, 35, tzinfo=UTC)

    path = project.root / "metadata/Objects/shop/sale.yaml"
    path.write_text(path.read_text().replace("  SourceTable:", "  SourceSchema: shop\n  SourceTable:"))
    path.rename(path.with_stem("ours"))
    result = project.command("scaffold", "--connection=shop", "--update", "--check", "--table=sale")
    assert result.exit_code == 0, result.output

    sale = next(t for t in read_catalog(server.url, BLANK_OBJECT.connection, project.root) if t.name == "Sale")
    assert (sale.description, sale.foreign_keys) == ("One sale", [ForeignKey(("form",), None, "forms", ("id",))])
    assert [(own.is_key, own.is_nullable, own.description) for own in sale.columns] == [
        (True, False, ""),
        (False, False, "Which form"),
        (False, True, ""),
    ]


def test_scaffold_names_the_urls_database_if_the_connection_has_another(project, server, sql):
    sql("create table stock (sku char(1) primary key)", "insert into stock values ('A')")
    connection = {"ConnectionName": "shop", "ConnectionPrefix": "t", "ConnectionType": "database"}
    connection |= {"ConnectionString": f"{server.url}?ssl-mode=required", "SourceSchema": "other"}
    project.write("metadata/Connections/shop.yaml", connection)
    assert project.command("scaffold", "--connection=shop").exit_code == 0
    project.load("stock")
    assert project.rows("Silver.dbo", "t_stock", "sku") == [("A",)]
