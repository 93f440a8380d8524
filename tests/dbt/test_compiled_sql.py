"""Each generated model's compiled SQL gives the rows that the real load then writes."""

import sqlite3
from contextlib import closing

import pytest
from projects import SKU_AND_QTY, STAMP, TABLES, column

import easyfabric

FIRST, SECOND = "sku,qty\n1,1\n2,1\n03,2\n4,2\n", "sku,qty\n1,5\n2,1\n5,x\n"
LENIENT = {"ConversionViolationAction": "setnull"}
RULES = [
    {"Name": "{{ odd }}", "Condition": "qty % 2 = 1 AND qty < 5 OR sku = '{{'", "Action": "quarantine"},
    {"Name": "known", "Condition": "qty IS NOT NULL"},
]
OBJECTS = {
    "plain": {},
    "first_load": {},
    "skips_deletes": {"HistorySettings": {"BronzeSkipDelete": True}},
    "delete_filter": {"HistorySettings": {"BronzeDeleteFilterQuery": "sku = '4'"}},
    "delete_select": {"HistorySettings": {"BronzeDeleteFilterQuery": "SELECT qty FROM dbo.t_delete_select"}},
    "skipped_file": {"BronzeLoadViolationAction": "continue"},
    "silver_filter": {"HistorySettings": {"SilverFilterQuery": "qty <> '5'"}},
    "typed_key": {"columns": [column("sku", "int", key=True), column("qty", "int", SilverExpression="qty * 2")]},
    "no_history": {"KeepHistory": False},
    "rules": {"Expectations": RULES},
    "filtered_rules": {"Expectations": RULES, "HistorySettings": {"SilverFilterQuery": "qty <> '5'"}},
    "rules_no_history": {"Expectations": RULES, "KeepHistory": False},
    "quarantine": {"columns": [SKU_AND_QTY[0], column("qty", "int", ConversionViolationAction="quarantine")]},
    "new_column": {},
    "nothing_pending": {},
    "other_rules": {},
    "feed": {"LoadMode": "changes", "SequenceBy": "qty", "DeleteWhen": "qty = 7"},
    "restarted": {"LoadMode": "changes", "SequenceBy": "qty", "FileMode": "each"},
    "feed_by_row": {"LoadMode": "changes", "FileMode": "each", "DeleteWhen": "qty = 7"},
    "last_events": {"LoadMode": "changes", "SequenceBy": "qty", "KeepEveryChange": False},
    "cursor": {
        "connection": {"ConnectionType": "database", "ConnectionString": "sqlite:///shop.db"},
        "SourceTable": "stock",
        "LoadMode": "cursor",
        "CursorColumn": "qty",
        "DetectDeletes": True,
    },
}
EVENTS = "sku,qty\n1,8\n1,7\n1,5\n1,5\n2,1\n4,7\n5,7\n6,1\n"


def change_database(project, script):
    with closing(sqlite3.connect(project.root / "shop.db")) as database:
        database.executescript(script)


def test_compiled_models_agree_with_the_loads(project):
    change_database(project, "create table stock (sku, qty); insert into stock values ('1', 1), ('2', 2), ('3', 3)")
    for name, settings in OBJECTS.items():
        project.define(name, **LENIENT, **settings)
        if name != "first_load":
            project.load(name, FIRST)
        if name == "new_column":
            project.define(name, [*SKU_AND_QTY, column("twin", SourceExpression="sku")], **LENIENT)
        if name == "cursor":
            change_database(project, "delete from stock where sku = '2'; insert into stock values ('4', 0), ('5', 9)")
        second = EVENTS if settings.get("LoadMode") == "changes" else SECOND
        files = {"a.csv": second} | ({"b.csv": "other\n1\n"} if name == "skipped_file" else {})
        if name == "restarted":
            files = {"a.csv": "sku,qty\n1,1\n2,0\n4,1\n"}
        only = TABLES[:2] if name == "nothing_pending" else TABLES[:1]
        project.load(name, files, only=only, restart_sequence=name == "restarted")
    project.define("other_rules", HistorySettings={"BronzeSkipDelete": True}, **LENIENT)
    project.generate()
    run = project.dbt("compile")
    assert run.code == 0, run.output

    def compiled(con, table, name):
        layer, schema = table.lower().split(".")
        sql = (project.root / f"target/compiled/lakehouse/models/{layer}/{layer}_{schema}_t_{name}.sql").read_text()
        return con.sql(sql).to_arrow_table().to_pylist()

    def in_order(rows):
        return sorted((sorted(row.items()) for row in rows), key=repr)

    with easyfabric.connect(project.root) as con, pytest.raises(Exception, match="landed under other settings"):
        compiled(con, "Bronze.his", "other_rules")
    for table in TABLES[1:]:
        names = [name for name in OBJECTS if table == TABLES[3] or not name.endswith("no_history")]
        names.remove("other_rules")
        # Connecting opens every table, so all objects share a connection.
        with easyfabric.connect(project.root) as con:
            shown = {name: compiled(con, table, name) for name in names}
        for name in names:
            before = {row.get(STAMP) for row in project.records(table, name)}
            project.load(name, only=[table])
            written = [row for row in project.records(table, name) if table != "Bronze.his" or row[STAMP] not in before]
            assert in_order(shown[name]) == in_order(written), (name, table)
            assert shown[name] or name == "nothing_pending"


def test_full_load_ignores_the_cursor_once(project):
    change_database(project, "create table stock (sku, qty); insert into stock values ('1', 1), ('2', 2)")
    project.define("cursor", **OBJECTS["cursor"])
    project.load("cursor")
    run = project.easyfabric("build", "--select", "bronze_dbo_t_cursor", "--vars", "{full_load: [t_cursor]}")
    assert run.code == 0, run.output
    project.load("cursor")
    assert [load["rows"] for load in project.loads("cursor", "Bronze.dbo")] == [2, 2, 1]
