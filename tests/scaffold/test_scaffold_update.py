"""`scaffold --update`, and what scaffold takes from a catalog."""

import shutil
import sqlite3
from contextlib import closing
from decimal import Decimal

import psycopg
import pyarrow as pa
import pytest
import servers
from api_server import api_server
from deltalake import write_deltalake
from projects import column

from easyfabric.scaffold.update.wider_types import wider_type


def yaml_files(project):
    return {path: path.read_bytes() for path in project.root.glob("metadata/**/*.yaml")}


def check(project, connection, *options):
    before = yaml_files(project)
    result = project.command("scaffold", "--connection", connection, "--update", "--check", *options)
    assert yaml_files(project) == before
    return result


def update(project, connection, undecided=False):
    """Check, update, and see that the result is valid and leaves nothing more to do."""
    checked = check(project, connection)
    assert checked.exit_code == 1, checked.output
    result = project.command("scaffold", "--connection", connection, "--update")
    assert (result.exit_code, project.command("validate").exit_code) == (0, 0), result.output
    again = check(project, connection)
    assert (again.exit_code, "0 objects to write, 0 to update" in again.output) == (undecided, True), again.output
    return result.output


def sqlite(project, script):
    with closing(sqlite3.connect(project.root / "shop.db")) as db:
        db.executescript(script)


def test_postgres_from_the_first_scaffold_on(exports, monkeypatch):
    project = exports.project
    with servers.postgres() as server, psycopg.connect(server.url, autocommit=True) as session:
        session.execute("""
            create table staff (id int primary key, boss int references staff, email text not null, password text,
                password_changed_at timestamp, price numeric(5,2), code varchar(5), fax text, qty text, n bigint);
            comment on table staff is 'Who''s here: {{ x }}'; comment on column staff.boss is E'Two\\nlines # one';
            create table shift (staff int references staff, day date, updated_at timestamp, primary key (staff, day));
            create table log (token text primary key, staff int, day date, foreign key (staff, day) references shift);
            insert into staff values (1, null, 'a@b.c', 'ZQX', null, 1.5, 'x', '123', '7', 1);
        """)
        monkeypatch.setenv("SHOP", server.url)
        output = exports.scaffold({}, "--connection=shop", source="${SHOP}").output
        staff = exports.columns("staff")
        assert exports.table("staff")["Description"] == "Who's here: {{ x }}"
        assert staff["boss"] == {"SourceDataType": "int", "References": "staff.id", "Description": "Two\nlines # one"}
        assert (staff["email"]["IsNullable"], staff["email"]["Classification"]) == (False, "restricted")
        assert [name for name, own in staff.items() if own.get("IsActive") is False] == ["password"]
        assert "(staff, day) refers to shift (staff, day)" in exports.text("log")
        assert (exports.key("log"), "References:" in exports.text("log")) == (["token"], False)
        written = b"".join(yaml_files(project).values()).decode()
        assert [text.count(words) for text in (written, output) for words in ("TimeZone", "LoadMode")] == [1] * 4

        path = project.root / "metadata/Objects/shop/staff.yaml"
        chosen = path.read_text().replace("qty\n      SourceDataType: varchar(max)", "qty\n      SourceDataType: int")
        path.write_text(chosen.replace("SourceDataType: bigint", "SourceDataType: int\n      SilverDataType: int"))
        project.load("staff")
        assert check(project, "shop").exit_code == 0

        session.execute("""
            alter table staff alter id type bigint, alter price type numeric(6,4), alter code type text, drop fax;
            create table team (id int primary key, head bigint not null references staff);
            alter table staff add team int references team, add api_key text;
            alter table shift drop constraint shift_pkey cascade, add id serial primary key;
            drop table log;
        """)
        output = update(project, "shop", undecided=True)
        staff = exports.columns("staff")
        types = [staff[name]["SourceDataType"] for name in ("id", "price", "code", "qty", "n")]
        assert types == ["bigint", "decimal(7,4)", "varchar(max)", "int", "int"]
        assert (staff["team"]["References"], exports.columns("team")["head"]["References"]) == ("team.id", "staff.id")
        assert (staff["api_key"]["IsActive"], exports.key("shift")) == (False, ["staff", "day"])
        assert "primary key is (id)" in output and "log.yaml needs your decision: Its source cannot be found" in output
        assert exports.silver("staff", "id", "price", "team") == [(1, Decimal("1.5"), None)]
        assert project.history("staff", "fax")[0] == [("+", "123")]

        for name, old, new in (
            ("log", "Table:\n", "Table:\n  IsActive: false\n"),
            ("shift", "SourceColumn: id\n", "SourceColumn: id\n      IsPrimaryKey: false\n"),
        ):
            path.with_stem(name).write_text(exports.text(name).replace(old, new, 1))
        assert check(project, "shop").exit_code == 0


BLOCK = """\
---
# ours
table:
    connection:   'shop'   # here
    SourceTable: "items"
    NullValues: NULL
    Columns:
    -   SourceColumn: id   # key
        IsPrimaryKey: Yes
        SourceDataType: "{int}"  # was

    -   SourceColumn: old
        Description: >
          long
          text{off}{new}

    # the end
    KeepHistory: TRUE"""
FLOW = """\
Table:
  Connection: shop
  SourceTable: items
  Fields:
  - {{ SourceColumn: id, SourceDataType: {int}, IsPrimaryKey: True }}  # key
  - {{ SourceColumn: old{off} }}{new}
"""
JSON = """{{"Table": {{"Connection": "shop", "SourceTable": "items", "Columns": [
  {{"SourceColumn": "id", "SourceDataType": "{int}", "IsPrimaryKey": true}},
  {{"SourceColumn": "old"{off}}}{new},
]}}}}
"""
ANCHORS = """\
x-old: &old {{SourceColumn: old, SourceDataType: text{off}}}
Table:
  Connection: shop
  SourceTable: items
  Columns:
    - {{SourceColumn: id, SourceDataType: &number {int}, IsPrimaryKey: true}}
    - *old
    - {{<<: *old, SourceColumn: kept, SourceDataType: {number}{on}}}{new}
"""
TIER = "{SourceColumn: tier, SourceDataType: varchar(50)}"


@pytest.mark.parametrize(("line_end", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig")])
@pytest.mark.parametrize(
    ("layout", "off", "new"),
    [
        (BLOCK, "\n        IsActive: false", "\n    -   SourceColumn: tier\n        SourceDataType: varchar(50)"),
        (FLOW, ", IsActive: false", f"\n  - {TIER}"),
        (JSON, ", IsActive: false", f",\n  {TIER}"),
        (ANCHORS, ", IsActive: false", f"\n    - {TIER}"),
    ],
    ids=["block", "flow", "json", "anchors"],
)
def test_nothing_else_in_the_file_changes(project, layout, off, new, line_end, encoding):
    def saved(**parts):
        return layout.format(**parts).replace("\n", line_end).encode(encoding)

    project.write("metadata/Connections/shop.yaml", {"ConnectionName": "shop", "ConnectionType": "fabricfiles"})
    path = project.write("metadata/Objects/items.yaml", saved(int="int", number="*number", off="", on="", new=""))
    rows = "id,tier,kept\n9000000000,gold,1\n" if layout is ANCHORS else "id,tier\n9000000000,gold\n"
    project.write("lakehouse/Bronze/Files/items.csv", rows)
    update(project, "shop")
    assert path.read_bytes() == saved(int="bigint", number="int", off=off, on=", IsActive: true", new=new)


def test_choices_are_no_drift(project):
    sqlite(
        project, "create table items (id integer primary key, n, a, b, c); create table tmp_1 (x); create table z (x)"
    )
    sqlite(project, "insert into items values (1, 'n/a', 1, 2, 3)")
    columns = [
        column("nr", "smallint", key=True, SourceAliases=["id"]),
        column("n", "int", ConversionViolationAction="setnull"),
        column("both", SourceExpression="concat(a, b)"),
        column("c", IsActive=False),
        column("later", IsOptional=True),
    ]
    database = {"ConnectionType": "database", "ConnectionString": "sqlite:///shop.db", "IgnoreTables": "tmp_*"}
    project.define("shop", columns, database, SourceTable="items")
    checked = check(project, "shop", "--table", "items")
    assert checked.exit_code == 0, checked.output
    assert "z.yaml" in update(project, "shop") and not list(project.root.glob("metadata/**/tmp*"))

    sqlite(project, "alter table items rename a to a2")
    assert "The source lacks 'a'" in update(project, "shop", undecided=True)
    assert "a2" not in (project.root / "metadata/Objects/shop.yaml").read_text()


def test_a_cursor_object_gets_the_new_column_of_old_rows(project):
    sqlite(project, "create table t (sku primary key, qty, old); insert into t values ('A', 1, 'x'), ('B', 9, 'y')")
    database = {"ConnectionType": "database", "ConnectionString": "sqlite:///shop.db"}
    columns = [column("sku", key=True), column("qty", "int"), column("old")]
    project.define("shop", columns, database, SourceTable="t", LoadMode="cursor", CursorColumn="qty")
    project.define("other", [column("sku", key=True, References="t_shop.old")])
    project.load("shop")
    sqlite(project, "alter table t drop old; alter table t add tier default 'gold'")
    project.write("models/gold/olds.sql", "select old from {{ ref('silver_dbo_t_shop') }}")
    output = update(project, "shop")
    assert "SourceAliases" in output and "read it: 'models/gold/olds.sql'" in output
    assert "CHECK: 'old' went and 'tier' came." in output and "marked CHECK, then run" in output
    project.load("shop")
    assert project.rows("Silver.dbo", "shop", "sku", "tier") == [("A", "gold"), ("B", "gold")]
    assert project.history("shop", "old")[0] == [("+", "x"), ("+", "y")]


def test_a_key_that_lost_a_column_is_reported(project):
    sqlite(project, "create table t (sku primary key, qty)")
    database = {"ConnectionType": "database", "ConnectionString": "sqlite:///shop.db"}
    columns = [column("sku", key=True), column("qty", key=True)]
    project.define("shop", columns, database, SourceTable="t")
    assert "primary key is (sku), and the object's (sku, qty)" in update(project, "shop", undecided=True)
    project.define("shop", columns, database, SourceTable="t", IgnoreSourceKey=True)
    assert check(project, "shop").exit_code == 0


@pytest.mark.parametrize(
    "text",
    [
        "x-all: &all {Columns: [{SourceColumn: sku, IsPrimaryKey: true}]}\nTable: {<<: *all, %s}\n",
        "Table: {Columns: [{SourceColumn: sku, IsPrimaryKey: true}], %s}\n\x1a",
    ],
)
def test_a_layout_that_cannot_be_edited_is_left_alone(project, text):
    project.define("stock")
    project.deliver("stock", "sku,qty\nA,1\n")
    path = project.write("metadata/Objects/stock.yaml", text % "Connection: stock, SourceTable: data.csv")
    before = path.read_bytes()
    result = project.command("scaffold", "--connection", "stock", "--update")
    assert (result.exit_code, path.read_bytes(), "'qty' is new: int" in result.stdout) == (4, before, True)
    assert "Make these changes yourself" in result.stderr


def test_files_that_load_together(project):
    project.define("stock", [column("sku", key=True), column("qty", "int"), column("old"), column("day", "date")])
    files = {"a.csv": "sku,qty,old,day\nA,1,x,\n", "b.csv": "Title\n\nsku,qty,size,day\nB,2.5,3,ZQX\n"}
    project.deliver("stock", files | {"prices.json": '[{"id": 1}]', "archive/old.json": '[{"id": 1}]'})
    output = update(project, "stock", undecided=True)
    assert ("'day' has 1 value" in output, "ZQX" in output, "prices.yaml" in output) == (True, False, True)
    assert "old.yaml" not in output
    project.load("stock", files | {"b.csv": files["b.csv"].replace("ZQX", "")})
    assert project.rows("Silver.dbo", "stock", "qty", "old", "size") == [(1, "x", None), (Decimal("2.5"), None, 3)]


def test_a_key_that_json_leaves_out_keeps_loading(project):
    project.define("stock", FileType="json", SourceTable="*.json")
    project.deliver("stock", {"a.json": '[{"sku": "A"}, {"sku": "B", "size": 1}]'})
    update(project, "stock")
    project.load("stock", {"a.json": '[{"sku": "A", "qty": 2}]'})
    assert project.rows("Silver.dbo", "stock", "qty", "size") == [(2, None)]


def test_delta_tables(project):
    project.define("stock", [column("sku", key=True), column("qty", "int"), column("old")], SourceTable="items")
    path = project.root / "metadata/Objects/stock.yaml"
    path.write_text(path.read_text() + "  FileType: delta\n")
    folder = project.root / "lakehouse/Bronze/Files/stock"
    write_deltalake(folder / "items", pa.table({"sku": ["A"], "qty": [1], "price": [Decimal("1.25")]}))
    write_deltalake(folder / "shops", pa.table({"id": [7]}))
    assert "SourceDataType: bigint" in update(project, "stock")
    project.load("stock")
    project.load("shops")
    assert project.rows("Silver.dbo", "stock", "price") == [(Decimal("1.25"),)]
    assert project.rows("Silver.dbo", "t_shops", "id") == [(7,)]
    shutil.rmtree(folder / "shops")
    assert "shops.yaml needs your decision" in check(project, "stock").output


def test_an_odata_service(project):
    def metadata(**types):
        properties = "".join(f'<Property Name="{name}" Type="Edm.{kind}"/>' for name, kind in types.items())
        return f"""<Edmx xmlns="http://docs.oasis-open.org/odata/ns/edmx" Version="4.0"><DataServices>
            <Schema xmlns="http://docs.oasis-open.org/odata/ns/edm" Namespace="n">
            <EntityType Name="Item"><Key><PropertyRef Name="id"/></Key>{properties}</EntityType>
            <EntityContainer Name="c"><EntitySet Name="Items" EntityType="n.Item"/></EntityContainer>
            </Schema></DataServices></Edmx>"""

    with api_server() as server:
        api = {"ConnectionName": "erp", "ConnectionType": "api", "BaseUrl": server.url, "Paging": "odata"}
        project.write("metadata/Connections/erp.yaml", api)
        server.answer = lambda request: metadata(id="Int32", old="String", code="String")
        update(project, "erp")
        child = {"Connection": "erp", "SourceTable": "parts/{code}", "Parent": "items", "IsActive": False}
        project.write("metadata/Objects/parts.yaml", {"Table": child | {"Columns": [column("id", key=True)]}})
        server.answer = lambda request: metadata(id="Int64", code="String", tier="Int16")
        output = update(project, "erp")
        assert "'old' is gone" in output and "SourceDataType: bigint" in output and "'tier' is new" in output
        server.answer = lambda request: metadata(id="Int64", tier="Int16")
        assert "The source lacks 'code'" in update(project, "erp", undecided=True)


def test_a_child_is_compared_once_its_parent_has_loaded(project):
    with api_server() as server:
        api = {"ConnectionName": "erp", "ConnectionType": "api", "BaseUrl": server.url, "Paging": "none"}
        project.write("metadata/Connections/erp.yaml", api | {"JsonPath": "$.items"})
        shared = {"Connection": "erp", "Columns": [column("id", key=True)]}
        project.write("metadata/Objects/orders.yaml", {"Table": shared | {"SourceTable": "orders"}})
        child = {"SourceTable": "orders/{id}/lines", "DataPlatformObjectname": "lines", "Parent": "orders"}
        project.write("metadata/Objects/lines.yaml", {"Table": shared | child})
        server.answer = lambda request: '{"items": [{"id": 1%s}]}' % (', "qty": 2' * ("lines" in request.path))
        assert (project.command("doctor").exit_code, check(project, "erp").exit_code) == (0, 0)
        project.load("orders")
        assert "'qty' is new" in update(project, "erp")


@pytest.mark.parametrize(
    ("declared", "found", "wider"),
    [
        ("int", "decimal(9,0)", None),
        ("int", "decimal(10,0)", "decimal(10,0)"),
        ("bigint", "decimal(9,2)", "decimal(21,2)"),
        ("decimal(18,4)", "int", None),
        ("decimal(38,0)", "decimal(5,2)", None),
        ("nvarchar(max)", "varchar(9)", None),
        ("real", "double", "double"),
        ("int", "double", None),
    ],
)
def test_a_wider_type_holds_both(declared, found, wider):
    assert wider_type(declared, found) == wider


def test_a_secret_inside_json_text_does_not_load(exports):
    row = '[{"id": 1, "tags": [{"name": "password"}], "logins": [{"user": "a", "password": "ZQX"}]%s}]'
    exports.scaffold({"shops.json": row % ""})
    project = exports.project
    project.write("lakehouse/Bronze/Files/erp/shops.json", row % ', "link": {"host": "h", "apiKey": "ZQX"}')
    assert "ZQX" not in update(project, "erp") + exports.text("shops")
    assert [name for name, own in exports.columns("shops").items() if "IsActive" in own] == ["logins", "link"]
    assert exports.silver("shops", "tags") == [('[{"name":"password"}]',)]
    assert "ZQX" not in str(project.records("Bronze.his", "shops"))


def test_a_price_gets_a_third_decimal(project):
    project.define("stock", [column("sku", key=True), column("price", "decimal(5,2)")])
    project.deliver("stock", "sku,price\nA,1.234\n")
    update(project, "stock")
    project.load("stock")
    assert project.rows("Silver.dbo", "stock", "price") == [(Decimal("1.234"),)]
