"""`easyfabric plan` on objects' tables. test_plan_random.py holds its numbers against real loads."""

import json
import shutil

import duckdb
import pyarrow.parquet as pq
import pytest
from projects import column

from easyfabric.operations.plan.values import comparable

SKU, QTY = column("sku", key=True), column("qty", "int")
PRICE = column("price", "decimal(9,2)")
STOCK = "sku,qty,price\nA,1,1.25\nB,2,2.00\nC,3,3.10\n"
ROUNDED = PRICE | {"SilverDataType": "decimal(9,1)"}


def planned(project, *arguments, ok=True):
    run = project.command("plan", "--format", "json", *arguments)
    assert run.exit_code == (0 if ok else 1), run.output
    plan = json.loads(run.stdout)
    assert plan["ok"] == ok
    return plan | {"tables": {each["table"].removesuffix(".t_stock"): each for each in plan["tables"]}}


def numbers(table):
    return table["added"], table["removed"], table["changed"]


def files(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


@pytest.fixture
def stock(project):
    project.define("stock", [SKU, QTY, PRICE])
    project.load("stock", STOCK)
    return project


def test_a_type_change_is_counted_by_value_and_nothing_is_written_or_read_from_the_source(stock):
    stock.define("stock", [SKU, QTY | {"SilverDataType": "decimal(9,2)"}, ROUNDED])
    stock.deliver("stock", STOCK + "NEW,9,9.99\n")
    before = files(stock.root / "lakehouse")
    tables = planned(stock)["tables"]
    assert list(tables) == ["Silver.his", "Silver.dbo"]
    assert numbers(tables["Silver.dbo"]) == (0, 0, 1)
    assert tables["Silver.dbo"]["columns"] == {
        "qty": {"changed": 0, "to_null": 0, "type": ["INTEGER", "DECIMAL(9,2)"]},
        "price": {"changed": 1, "to_null": 0, "type": ["DECIMAL(9,2)", "DECIMAL(9,1)"]},
    }
    assert "changed sku = 'A': price '1.25' -> '1.3'" in stock.command("plan", "--examples").output
    assert "1.25" not in stock.command("plan").output
    assert files(stock.root / "lakehouse") == before
    assert "easyfabric plan t_stock" in stock.command("preview", "stock").output


def test_with_nothing_changed_no_data_file_is_opened(project):
    for name, settings in {"a": {}, "b": {"KeepHistory": False}, "c": {"Trim": True}}.items():
        project.define(name, [SKU, QTY, column("price", SilverExpression="qty * 2")], **settings)
        project.load(name, "sku,qty,price\nA,1,1\n")
    for file in (project.root / "lakehouse").rglob("*.parquet"):
        if "_delta_log" not in file.parts:
            file.write_bytes(b"x" * file.stat().st_size)
    assert planned(project) == {"ok": True, "problems": [], "tables": {}, "notes": []}
    project.define("a", [SKU, QTY | {"SilverDataType": "bigint"}])
    assert "t_a cannot be planned" in planned(project, ok=False)["problems"][0]


def test_only_the_affected_columns_are_read(stock):
    for file in (stock.root / "lakehouse").glob("*/Tables/*/t_stock/*.parquet"):
        footer, content = pq.read_metadata(file), bytearray(file.read_bytes())
        chunk = footer.row_group(0).column(footer.schema.names.index("qty"))
        start = chunk.dictionary_page_offset or chunk.data_page_offset
        content[start : start + chunk.total_compressed_size] = b"\xff" * chunk.total_compressed_size
        file.write_bytes(content)
    stock.define("stock", [SKU, QTY, PRICE | {"SilverExpression": "cast(price as double) * 2"}])
    assert "price_convert" in planned(stock)["tables"]["Silver.dbo"]["columns"]
    stock.define("stock", [SKU, QTY, ROUNDED])
    assert planned(stock)["tables"]["Silver.dbo"]["changed"] == 1
    stock.define("stock", [SKU, QTY | {"SilverExpression": "qty * 2"}, PRICE])
    planned(stock, ok=False)


@pytest.mark.parametrize("keep_history", [True, False])
def test_rows_that_silver_lacks_are_checked_but_not_counted(project, keep_history):
    project.define("stock", [SKU, QTY, PRICE], KeepHistory=keep_history)
    project.load("stock", STOCK)
    project.load("stock", STOCK.replace("B,2", "B,7") + "D,4.5,1\n", only=("Bronze.dbo", "Bronze.his"))
    project.define("stock", [SKU, QTY, ROUNDED], KeepHistory=keep_history)
    plan = planned(project, ok=False)
    assert "'4.5'" in plan["problems"][0]
    assert numbers(plan["tables"]["Silver.dbo"]) == (0, 0, 1)


@pytest.mark.parametrize(
    ("columns", "settings", "words"),
    [
        ([SKU, QTY | {"IsPrimaryKey": True}, PRICE], {}, "migrate t_stock"),
        ([SKU, QTY | {"Dataplatformname": "units"}, PRICE], {}, "migrate t_stock"),
        ([SKU, QTY, PRICE], {"DataPlatformObjectname": "goods"}, "migrate t_goods --from t_stock"),
        ([SKU, QTY, column("price", "int")], {}, "2 values cannot become"),
        ([SKU, QTY | {"SilverExpression": "qty +"}], {}, "stock.yaml"),
        ([SKU, QTY | {"SourceDataType": "nonsense"}], {}, "stock.yaml"),
        ([SKU, QTY], {"Expectations": [{"Name": "few", "Condition": "qty < 3", "Action": "fail"}]}, "rule few"),
        ([SKU, QTY], {"MaxDeletePercent": 10, "HistorySettings": {"SourceFilterQuery": "sku = 'A'"}}, "delete 2 of 3"),
        ([SKU | {"SourceExpression": "left(sku, 0)"}, QTY], {}, "duplicate key"),
        ([SKU, QTY | {"SourceExpression": "cast(sku as int)"}], {}, "SourceExpression of qty fails"),
    ],
)
def test_what_a_build_would_refuse_is_a_problem(stock, columns, settings, words):
    stock.define("stock", columns, **settings)
    assert words in planned(stock, ok=False)["problems"][0]


def test_keys_that_collide_are_a_problem(project):
    project.define("stock", [SKU, QTY])
    project.load("stock", "sku,qty\n007,1\n7,2\n")
    project.define("stock", [column("sku", "int", key=True), QTY])
    assert "collide" in planned(project, ok=False)["problems"][0]


def test_it_says_what_stored_text_cannot_tell(stock):
    rule = {"Name": "known", "Condition": "colour is not null", "Action": "fail"}
    stock.define("stock", [SKU, QTY, column("colour")], Expectations=[rule])
    plan = planned(stock)
    assert (plan["tables"]["Bronze.his"]["added"], plan["tables"]["Bronze.his"]["added_at_most"]) == (0, 3)
    assert {name: each["type"] for name, each in plan["tables"]["Silver.dbo"]["columns"].items()} == {
        "colour": [None, "VARCHAR"],
        "price": ["DECIMAL(9,2)", None],
    }
    assert "cannot tell what the change to colour gives" in plan["notes"][0]


def test_an_expression_is_never_applied_to_its_own_stored_result(project):
    project.define("stock", [SKU, QTY | {"SourceExpression": "concat(qty, '0')"}])
    project.load("stock", "sku,qty\nA,1\nB,2\n")
    project.define("stock", [SKU, QTY | {"SourceExpression": "concat(qty, '00')"}])
    assert planned(project)["tables"]["Bronze.his"] | {"columns": {}} == {
        "table": "Bronze.his.t_stock", "added": 0, "removed": 0, "changed": 0, "columns": {}, "added_at_most": 2,
    }  # fmt: skip


def test_a_feed_gains_no_versions_and_its_silver_is_replayed(project):
    settings = {"LoadMode": "changes", "SequenceBy": "seq", "FileMode": "each"}
    project.define("stock", [SKU, PRICE, column("seq", "int")], **settings)
    project.load("stock", "sku,price,seq\nA,1.25,1\nA,1.35,2\n")
    project.define("stock", [SKU, ROUNDED, column("seq", "int")], Trim=True, **settings)
    plan = planned(project)
    assert {name: each["changed"] for name, each in plan["tables"].items()} == {"Silver.his": 2, "Silver.dbo": 1}
    assert "later events" in plan["notes"][0]


def test_new_and_removed_objects(stock):
    (stock.root / "metadata/Objects/stock.yaml").unlink()
    stock.define("shops", [column("id", key=True)])
    plan = planned(stock)
    assert [each["new"] for each in plan["tables"].values()] == [True] * 4
    assert "t_stock: no object has this name" in plan["notes"][-1]


def test_it_plans_on_upstream_where_we_have_no_tables(stock, tmp_path):
    shutil.move(stock.root / "lakehouse", tmp_path / "production")
    stock.environment["EASYFABRIC_UPSTREAM"] = str(tmp_path / "production")
    stock.define("stock", [SKU, QTY, ROUNDED])
    assert planned(stock, "stock")["tables"]["Silver.dbo"]["changed"] == 1
    stock.define("stock", [SKU, QTY, PRICE], DataPlatformObjectname="goods")
    assert "--from t_stock" in planned(stock, ok=False)["problems"][0]
    assert not (stock.root / "lakehouse").exists()


SECRET = {"Classification": "sensitive"}


@pytest.mark.parametrize(("before", "after"), [(SECRET, SECRET), ({}, SECRET), (SECRET, {})])
def test_confidential_values_are_never_shown(project, before, after):
    project.define("stock", [SKU, column("pin")])
    project.load("stock", "sku,pin\nA,zqx\n")
    project.define("stock", [SKU, column("pin") | before])
    project.load("stock")
    for change in ({"SourceExpression": "upper(pin)"}, {"SourceDataType": "int"}):
        project.define("stock", [SKU, column("pin") | after | change])
        output = project.command("plan", "--examples").output
        assert "<hidden>" in output and "zqx" not in output.lower()


def test_users_text_stays_text_in_markdown(project):
    project.define("stock", [SKU, column("note")])
    project.load("stock", 'sku,note\nA,"```\n# <b>x</b> | y"\n')
    project.define("stock", [SKU, column("note", SourceExpression="upper(note)")])
    markdown = project.command("plan", "--examples", "--format", "markdown").stdout
    assert "| `note` |  | 1 | 0 |  |" in markdown
    assert "````text\nchanged sku = 'A': note '```\\n# <b>x</b> | y' -> '```\\n# <B>X</B> | Y'\n````" in markdown


def test_values_are_compared_whatever_their_types():
    same = [
        ("2", "2.00"), ("0.1::float", "0.1"), ("1e20", "100000000000000000000"), ("'1.50'", "1.5"), ("true", "1"),
        ("date '2024-01-02'", "timestamptz '2024-01-02 00:00:00+00'"), ("'2024-01-02'", "date '2024-01-02'"),
        ("0.5::decimal(38, 38)", "0.5::double"), ("1e-7", "0.0000001"), ("null::int", "null::varchar"),
    ]  # fmt: skip
    other = [
        ("'007'", "7"), ("1.25", "1.3"), ("9007199254740993", "9007199254740993::double"), ("'1e3'", "100"),
        ("date '2024-01-02'", "timestamptz '2024-01-02 10:00:00+00'"), ("100", "1::double"), ("'x'", "null::int"),
    ]  # fmt: skip
    with duckdb.connect() as con:
        con.execute("set TimeZone = 'UTC'")
        for one, two in same + other:
            first, second = con.execute(f"select typeof({one}), typeof({two})").fetchone()
            test = f"{comparable(one, first, second)} is not distinct from {comparable(two, second, first)}"
            assert con.execute(f"select {test}").fetchone()[0] == ((one, two) in same), (one, two)


def test_switching_history_on_and_off(project):
    project.define("stock", [SKU, QTY, PRICE], KeepHistory=False)
    project.load("stock", STOCK)
    project.define("stock", [SKU, QTY, ROUNDED])
    tables = planned(project)["tables"]
    assert {name: numbers(each) for name, each in tables.items()} == {
        "Bronze.his": (3, 0, 0),
        "Silver.his": (3, 0, 0),
        "Silver.dbo": (0, 0, 1),
    }
    project.load("stock")
    project.define("stock", [SKU, QTY, PRICE], KeepHistory=False)
    assert {name: numbers(each) for name, each in planned(project)["tables"].items()} == {"Silver.dbo": (0, 0, 1)}


def test_other_delete_rules_add_versions(project):
    project.define("stock", HistorySettings={"BronzeSkipDelete": True})
    project.load("stock", "sku,qty\nA,1\nB,2\n")
    project.load("stock", "sku,qty\nA,1\n")
    project.define("stock")
    tables = planned(project)["tables"]
    assert (numbers(tables["Bronze.his"]), numbers(tables["Silver.dbo"])) == ((1, 0, 0), (0, 1, 0))


def test_a_table_without_a_key_is_compared_as_a_multiset(project):
    project.define("stock", [QTY, PRICE], KeepHistory=False)
    project.load("stock", "qty,price\n1,1.25\n1,1.25\n2,2.00\n")
    project.define("stock", [QTY, ROUNDED], KeepHistory=False)
    table = planned(project, "--examples")["tables"]["Silver.dbo"]
    assert (numbers(table), table["columns"]["price"]["changed"]) == ((2, 2, 0), 2)
    assert table["examples"] == ["added qty = '1', price = '1.30'", "removed qty = '1', price = '1.25'"]
    project.define("stock", [QTY | {"IsPrimaryKey": True}, PRICE], KeepHistory=False)
    assert "duplicate key" in planned(project, ok=False)["problems"][0]


def test_it_plans_on_format_2(project):
    project.unpack("format-2")
    (project.root / "models/gold/item.sql").unlink()
    assert planned(project, "stock")["tables"] == {}
    definition = project.root / "metadata/Objects/stock.yaml"
    definition.write_text(definition.read_text().replace("Table:\n", "Table:\n  NullValues: ['-1']\n", 1))
    assert planned(project, "stock")["tables"]["Bronze.his"]["added"] == 1
