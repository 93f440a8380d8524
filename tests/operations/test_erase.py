"""An erased person leaves every file of the lakehouse, and nothing else changes."""

import itertools
import json
import os
import shutil
import sqlite3
from contextlib import closing

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import write_deltalake
from projects import STAMP, TABLES, Project, column
from traces import files_holding

from easyfabric.errors import ConcurrentWrite, ConversionFailed, DeliveryRefused
from easyfabric.lake.snapshot import open_table
from easyfabric.lake.stores import storage
from easyfabric.lake.table import Table
from easyfabric.lake.upkeep import purge
from easyfabric.lake.write import commit
from easyfabric.load.erasure.erased_keys import ErasedKeys
from easyfabric.load.history import live_rows

COLUMNS = [column("sku", key=True), column("qty", "int"), column("name")]
HEADER = "sku,qty,name\n"
LAST = HEADER + "A,3,kept\nB,1,kept\nZQXKEY,1,ZQXLAST\n"
LENIENT = {"ConversionViolationAction": "setnull"}


def erase(project, *arguments, name="stock", code=0):
    result = project.command("erase", name, *arguments, "--yes")
    assert result.exit_code == code, result.output
    return result


def others(project):
    rows = {table: project.records(table, "stock") for table in TABLES}
    return {table: sorted((r for r in rows[table] if r["sku"] != "ZQXKEY"), key=repr) for table in TABLES}


@pytest.fixture(scope="module")
def spread(tmp_path_factory):
    """A lakehouse in which the person's values have reached every place that they can."""
    project = Project(tmp_path_factory.mktemp("spread"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(live_rows, "FEWEST_VERSIONS_TO_CACHE", 2)
        project.define("stock", COLUMNS)
        with pytest.raises(ConversionFailed, match="ZQXQTY"):
            project.load("stock", HEADER + "A,1,kept\nZQXKEY,ZQXQTY,ZQXNAME\n")
        project.define("stock", COLUMNS, **LENIENT)
        project.load("stock", HEADER + "A,many,kept\nZQXKEY,ZQXQTY,ZQXSECOND\n")
        with pytest.raises(DeliveryRefused, match="ZQXKEY"):
            project.load("stock", HEADER + "ZQXKEY,1,x\nZQXKEY,2,x\n")
        project.load("stock", HEADER + "A,9,junk\nZQXKEY,9,ZQXJUNK\n", run_id="bad")
        assert project.command("rollback", "stock", "--run-id", "bad", "--yes").exit_code == 0
        project.load("stock", HEADER + "A,2,kept\nB,1,kept\n")
        project.load("stock", {"ZQXLAST.csv": LAST})
        project.load("stock", LAST, run_id="last")
    project.command("sweep")
    return project.root


@pytest.fixture
def loaded(spread, tmp_path):
    return Project(shutil.copytree(spread, tmp_path / "project"))


def test_planted_values_leave_every_file_and_nothing_else_changes(loaded):
    places = ["Bronze/Tables/dbo", "Bronze/Tables/his", "Silver/Tables/his", "Silver/Tables/dbo", "_delta_log"]
    holding = " ".join(files_holding(loaded, "ZQX"))
    assert all(place in holding for place in [*places, "/live/", "/rolled_back/", "dbo/rejects", "dbo/logs"])
    before, log = others(loaded), loaded.records("Meta.dbo", "logs")
    untouched = [f for f in loaded.delta("Bronze.his", "stock").file_uris() if "ZQX" not in str(pq.read_table(f))]

    record = erase(loaded, "--key", "ZQXKEY").stdout
    assert files_holding(loaded, "ZQX") == []
    assert others(loaded) == before
    assert set(untouched) <= set(loaded.delta("Bronze.his", "stock").file_uris())
    assert loaded.rows("Meta.dbo", "rejects", "value") == [("many",)]
    assert {row["log_timestamp"] for row in log} <= {row["log_timestamp"] for row in loaded.records("Meta.dbo", "logs")}
    assert "ZQX" not in record
    assert all(text in record for text in ("Bronze.his.t_stock: 4 rows", "data.csv", "Direct Lake", "none of these"))
    for table, name in (("Bronze.his", "stock"), ("Meta.dbo", "logs"), ("Meta.dbo", "rejects")):
        assert loaded.delta(table, name).metadata().configuration["delta.appendOnly"] == "true"

    loaded.command("sweep")
    assert (check := loaded.command("check")).exit_code == 0, check.output
    versions, loaded.warnings = loaded.versions("stock", TABLES[1:]), []
    loaded.load("stock")
    assert (loaded.versions("stock", TABLES[1:]), loaded.warnings) == (versions, [])
    assert (loaded.loads("stock", "Bronze.dbo")[-1]["filtered"], files_holding(loaded, "ZQX")) == (1, [])


def test_a_dry_run_and_a_refusal_show_the_rows_and_change_nothing(loaded):
    before = sorted(loaded.root.glob("lakehouse/**/*"))
    shown = loaded.command("erase", "stock", "--key", "ZQXKEY", "--dry-run")
    assert all(text in shown.output for text in ("ZQXNAME", "ZQXJUNK", "Silver.dbo.t_stock: 1 row", "rejects: 3 rows"))
    declined = loaded.command("erase", "stock", "--key", "ZQXKEY", typed="n\n")
    assert (shown.exit_code, declined.exit_code, "ZQXNAME" in declined.output) == (0, 4, True)
    assert "No stored row" in erase(loaded, "--key", "typo", code=4).output
    assert "names nobody" in erase(loaded, code=4).output
    assert "--where fails on" in erase(loaded, "--where", "qty > 5", code=4).output
    assert sorted(loaded.root.glob("lakehouse/**/*")) == before


def test_an_erasure_that_is_cut_short_anywhere_finishes_when_run_again(spread, tmp_path, monkeypatch):
    for boundary in itertools.count(step=1 if "FAULT_ROUNDS" in os.environ else 7):
        project, passed = Project(shutil.copytree(spread, tmp_path / str(boundary))), itertools.count()
        before = others(project)

        def dying(original, passed=passed, boundary=boundary):
            def call(*arguments):
                if next(passed) >= boundary:
                    raise SystemExit(9)
                return original(*arguments)

            return call

        with monkeypatch.context() as patch:
            for module, name in ((commit, "writing"), (purge, "writing"), (storage, "delete_files")):
                patch.setattr(module, name, dying(getattr(module, name)))
            if project.command("erase", "stock", "--key", "ZQXKEY", "--yes").exit_code == 0:
                break
        if boundary % 2:
            project.load("stock")
        erase(project, "--key", "ZQXKEY")
        assert (files_holding(project, "ZQX"), others(project)) == ([], before), boundary
    assert boundary >= 28


def test_a_build_at_the_same_time_loses_its_race_and_no_file_of_its_own(loaded):
    location = Table("landing", str(loaded.path("Bronze.dbo", "stock")))
    stale = open_table(location)
    for name, sku in (("part-running.parquet", "C"), ("part-killed.parquet", "ZQXKEY")):
        pq.write_table(pa.table({"sku": [sku], "qty": ["1"], "name": ["x"]}), f"{location.uri}/{name}")
    erase(loaded, "--key", "ZQXKEY")
    assert [file.name for file in loaded.path("Bronze.dbo", "stock").glob("part-[kr]*")] == ["part-running.parquet"]
    with pytest.raises(ConcurrentWrite):
        commit.set_state(stale, {})


def test_the_record_counts_the_rows_after_a_lost_race(loaded, monkeypatch):
    drop, raced = purge.drop_old_versions, set()

    def losing_once(base, *arguments):
        if base.table.uri not in raced:
            raced.add(base.table.uri)
            commit.set_state(base, {})
        return drop(base, *arguments)

    monkeypatch.setattr(purge, "drop_old_versions", losing_once)
    record = erase(loaded, "--key", "ZQXKEY").stdout
    assert all(
        text in record for text in ("Bronze.his.t_stock: 4 rows", "Silver.dbo.t_stock: 1 row", "rejects: 3 rows")
    )


def test_rollback_migrate_and_a_changed_key_do_not_bring_the_person_back(loaded):
    loaded.load("stock", HEADER + "A,4,kept\nB,1,kept\nZQXKEY,4,ZQXLAST\n", run_id="undone")
    erase(loaded, "--key", "ZQXKEY")
    assert loaded.command("rollback", "stock", "--run-id", "undone", "--yes").exit_code == 0
    assert loaded.rows("Silver.dbo", "stock", "sku", "qty") == [("A", 3), ("B", 1)]
    loaded.define(
        "stock", [column("sku", Dataplatformname="item"), column("qty", "int", key=True), COLUMNS[2]], **LENIENT
    )
    assert loaded.command("migrate", "stock", "--yes").exit_code == 0
    loaded.load("stock", HEADER + "A,3,kept\nZQXKEY,7,ZQXLAST\n")
    assert (loaded.rows("Silver.dbo", "stock", "item"), files_holding(loaded, "ZQX")) == ([("A",)], [])
    loaded.define("stock", [column("qty", "int", key=True), COLUMNS[2]], **LENIENT)
    with pytest.raises(DeliveryRefused, match="erased by the column sku"):
        loaded.load("stock")


@pytest.fixture(scope="module")
def erased_with_backup(spread, tmp_path_factory):
    project = Project(shutil.copytree(spread, tmp_path_factory.mktemp("erased") / "project"))
    project.back_up("Bronze", "Silver", "Meta")
    erase(project, "--key", "ZQXKEY")
    return project.root


@pytest.mark.parametrize(
    "restored", [["Bronze"], ["Silver"], ["Meta"], ["Bronze/Files", "Bronze/Tables/dbo"], ["Bronze", "Meta/Tables"]]
)
def test_after_a_restore_the_next_load_of_any_table_erases_them_again(erased_with_backup, tmp_path, restored):
    project = Project(shutil.copytree(erased_with_backup, tmp_path / "project"))
    before = others(project)
    project.restore(*restored)
    project.load("stock", only=TABLES[3:])
    assert (files_holding(project, "ZQX"), others(project)) == ([], before)
    assert project.rows("Meta.dbo", "rejects", "value") == [("many",)]
    assert any("were erased again" in warning for warning in project.warnings)
    assert len(list(project.root.glob("lakehouse/*/Files/_easyfabric/erased/t_stock"))) == 2


def test_a_load_without_a_restore_reads_no_table_for_erased_rows(erased_with_backup, tmp_path, monkeypatch):
    project = Project(shutil.copytree(erased_with_backup, tmp_path / "project"))
    monkeypatch.setattr(ErasedKeys, "condition", lambda *_, **__: pytest.fail("A table was searched."))
    versions = project.versions("stock")
    project.load("stock", only=TABLES[1:])
    assert project.versions("stock") == versions


def test_upstreams_restored_history_is_not_read(erased_with_backup, tmp_path, monkeypatch):
    project = Project(shutil.copytree(erased_with_backup, tmp_path / "project"))
    project.restore("Bronze")
    monkeypatch.setenv("EASYFABRIC_UPSTREAM", str((project.root / "lakehouse").rename(tmp_path / "production")))
    with pytest.raises(DeliveryRefused, match="It is upstream's"):
        project.load("stock", only=TABLES[2:])
    assert files_holding(project, "ZQX") == []


@pytest.mark.parametrize("is_restored", [False, True])
@pytest.mark.parametrize(
    ("earlier", "kept", "theirs"),
    [
        (column("sku", "int", True), "1", "007"),
        (column("sku", "date", True, DateFormat="d/M/yyyy"), "1/1/2020", "7/1/2020"),
    ],
)
def test_they_leave_a_silver_that_converted_the_key_in_another_way(project, earlier, kept, theirs, is_restored):
    project.define("stock", [earlier, *COLUMNS[1:]])
    project.load("stock", f"{HEADER}{kept},1,kept\n{theirs},1,ZQXNAME\n")
    project.back_up("Silver")
    project.define("stock", COLUMNS)
    if is_restored:
        project.load("stock")
    erase(project, "--key", theirs)
    if is_restored:
        project.restore("Silver")
    assert bool(files_holding(project, "ZQX")) == is_restored
    project.load("stock", f"{HEADER}{kept},1,kept\n")
    assert not files_holding(project, "ZQX")
    assert project.rows("Silver.dbo", "stock", "sku") == [(kept,)]


def test_a_message_goes_that_has_their_key_in_a_spelling_which_no_row_has_now(project):
    project.define("stock", [column("sku", "int", True), *COLUMNS[1:]], KeepHistory=False)
    for row in ("007,ZQXQTY,a", "008,KEPTQTY,b"):
        with pytest.raises(ConversionFailed):
            project.load("stock", f"{HEADER}{row}\n")
    project.load("stock", HEADER + "7,1,a\n8,1,b\n")
    erase(project, "--key", "7")
    assert not files_holding(project, "ZQX")
    assert "KEPTQTY" in str(project.records("Meta.dbo", "logs"))


def test_a_new_type_never_erases_history_that_was_somebody_elses(project):
    project.define("stock", [column("id", key=True)])
    project.load("stock", "id\n7\n007\n8\n")
    erase(project, "--key", "7")
    project.define("stock", [column("id", "int", key=True)])
    with pytest.raises(DeliveryRefused, match="1 row whose key is another spelling"):
        project.load("stock")
    assert project.rows("Bronze.his", "stock", "id") == [("007",), ("8",)]
    erase(project)
    project.load("stock")
    assert project.rows("Silver.dbo", "stock", "id") == [(8,)]


def test_silver_gets_back_the_order_that_format_2_erased_with_a_customer(project):
    """The release that wrote format 2 loaded orders 1 and 7, of customers 7 and 8, and erased customer 7."""
    project.unpack("format-2-erased-order")
    assert project.rows("Silver.his", "stock", "id") == []
    project.load("stock")
    assert [project.rows(table, "stock", "id", "customer") for table in TABLES[2:]] == [[(7, 8)]] * 2
    versions = project.versions("stock", TABLES[1:])
    project.load("stock")
    assert project.versions("stock", TABLES[1:]) == versions


def test_a_restore_from_before_an_erasure_in_format_2_is_erased_from_the_log_too(project):
    """The backup is from before that erasure, and its log has a refusal that quotes order 1."""
    project.unpack("format-2-erased-order")
    project.restore("Bronze/Tables", "Meta/Tables")
    assert files_holding(project, "id = '1'")
    assert (run := project.easyfabric("build", "--select", "silver_dbo_t_stock")).code == 0, run.output
    assert (files_holding(project, "id = '1'"), project.rows("Bronze.his", "stock", "id")) == ([], [("7",)])


@pytest.mark.parametrize("keep_history", [True, False])
@pytest.mark.parametrize(
    "arguments",
    [
        ["--key", "shop=N", "--key", "id=7", "--key", "", "--key", "8"],
        ["--where", "name LIKE 'ZQX%'"],
        ["--keys-from", "id;remark;SHOP\r\n7;asked;N\r\n\r\n8;asked;\r\n"],
        ["--keys-from", "N,7\n,8\n"],
        ["--key", "name=ZQXONE", "--key", "name=ZQXTWO"],
    ],
)
def test_compound_and_typed_keys_in_every_spelling(project, tmp_path, keep_history, arguments):
    project.define(
        "stock", [column("shop", key=True), column("id", "int", key=True), column("name")], KeepHistory=keep_history
    )
    project.load("stock", "shop,id,name\nN,007,ZQXONE\n,8,ZQXTWO\nS,7,kept\nN,8,kept\n")
    if arguments[0] == "--keys-from":
        (tmp_path / "keys.csv").write_text(arguments[1], "utf-8-sig", newline="")
        arguments = ["--keys-from", tmp_path / "keys.csv"]
    erase(project, *arguments)
    project.load("stock", "shop,id,name\nN,07,ZQXNEW\n,8,ZQXNEW\nS,7,kept\nN,8,kept\n")
    assert project.rows("Silver.dbo", "stock", "shop", "id") == [("N", 8), ("S", 7)]
    assert (len(project.records("Bronze.his", "stock")), files_holding(project, "ZQX")) == (2 * keep_history, [])


GUID = "6F9619FF-8B86-D011-B42D-00C04FC964FF"
DAY_FIRST = {"SourceDataType": "date", "DateFormat": "dd/MM/yyyy"}


@pytest.mark.parametrize(
    ("before", "erased", "after", "delivered", "other"),
    [
        ({}, "7", {"SourceDataType": "int"}, "007", "70"),
        ({}, "007", {"SourceDataType": "decimal(9,2)"}, "7.0", "7.5"),
        ({"SourceDataType": "decimal(9,2)"}, "7.0", {"SourceDataType": "bigint"}, "07", "70"),
        ({}, " 7", {"Trim": True}, "7  ", "007"),
        ({"Trim": True}, " 7", {}, " 7", "007"),
        ({}, "none", {"NullValues": ["none", "unknown"]}, "none", "unknown"),
        ({}, "2020-12-31", DAY_FIRST, "31/12/2020", "30/12/2020"),
        ({}, GUID, {"SourceDataType": "uniqueidentifier"}, GUID.lower(), "0" + GUID[1:]),
        ({}, "007", {}, "007", "7"),
        ({}, "7", {}, "7", " 7"),
    ],
)
def test_a_key_stays_out_under_other_settings_and_takes_no_other_with_it(
    project, before, erased, after, delivered, other
):
    def load(settings, rows):
        project.define("stock", [column("shop", key=True), column("id", key=True) | settings, column("name")])
        project.load("stock", "shop,id,name\n" + rows, only=TABLES[:2])

    load(before, f"01,{erased},ZQXNAME\n")
    erase(project, "--where", "name = 'ZQXNAME'")
    load(after, f"01,{delivered},ZQXNAME\n01,{other},kept\n1,{delivered},kept\n")
    assert (project.rows("Bronze.dbo", "stock", "name"), files_holding(project, "ZQX")) == ([("kept",)] * 2, [])


@pytest.mark.parametrize(("kind", "delivered"), [("int", "009"), ("decimal(9,2)", "9.0"), ("varchar(9)", "9")])
def test_a_list_in_format_2_holds_under_another_type(project, kind, delivered):
    project.unpack("format-2")
    project.define("stock", [column("id", kind, key=True), column("qty", "int")])
    project.load("stock", f"id,qty\n{delivered},1\n90,2\n", only=TABLES[:1])
    assert project.rows("Bronze.dbo", "stock", "id") == [("90",)]


def test_erasing_customer_7_spares_order_7(project):
    project.define("stock", [column("id", "int", key=True), column("customer", "int")])
    project.load("stock", "id,customer\n1,7\n7,8\n")
    erase(project, "--key", "customer=7")
    assert [project.rows(table, "stock", "id") for table in TABLES] == [[("7",)], [("7",)], [(7,)], [(7,)]]


@pytest.mark.parametrize("arguments", [["--key", "sku=ZQXKEY"], ["--where", "name = 'ZQXNAME'"]])
def test_an_object_without_a_key(project, arguments):
    project.define("stock", [column("sku"), *COLUMNS[1:]], KeepHistory=False, **LENIENT)
    project.load("stock", HEADER + "A,1,kept\nA,1,kept\nZQXKEY,ZQXQTY,ZQXNAME\n")
    assert "no primary key" in erase(project, "--key", "ZQXKEY", code=4).output
    erase(project, *arguments)
    project.load("stock")
    assert (project.rows("Silver.dbo", "stock", "sku"), files_holding(project, "ZQX")) == ([("A",), ("A",)], [])


def test_the_next_load_may_get_the_stamp_of_erased_rows(project):
    project.define("stock", FileMode="latest", SnapshotDate=r"(\d{8})")
    for rows in ("A,1\n", "A,1\nZQXKEY,1\n"):
        project.load("stock", {"20250101.csv": f"sku,qty\n{rows}"})
    erase(project, "--key", "ZQXKEY")
    project.load("stock", {"20250101.csv": "sku,qty\nA,2\n"})
    assert project.rows("Silver.dbo", "stock", "qty", STAMP) == [(2, 20250101000001)]


def test_versions_from_before_a_change_of_key_are_named_and_erased_by_the_earlier_key(project):
    project.define("stock")
    project.load("stock", "sku,qty\nAZQX,1\nB,1\nC,1\n")
    for key in ("sku", "id"):
        project.define("stock", [column("sku", key=key == "sku"), column("qty", "int"), column("id", key=key == "id")])
        project.command("migrate", "stock", "--yes")
        project.load("stock", "sku,qty,id\nAZQX,1,1\nB,1,2\nC,1,3\n")
    assert "by the earlier key" in erase(project, "--key", "1").stdout
    erase(project, "--key", "sku=AZQX")
    project.load("stock")
    assert (project.rows("Silver.dbo", "stock", "sku"), files_holding(project, "ZQX")) == ([("B",), ("C",)], [])


def test_notebooks_and_other_tools_do_not_bring_the_person_back(loaded):
    erase(loaded, "--key", "ZQXKEY")
    rows = {"sku": ["A", "ZQXKEY"], "qty": ["5", "5"], "name": ["kept", "ZQXNAME"]}
    loaded.write(
        "notebooks/Own.py",
        f"import pyarrow\nfrom easyfabric import hook\nhook.write('Bronze.dbo', pyarrow.table({rows}))",
    )
    loaded.define("stock", COLUMNS, BronzeNotebook={"Notebook": "Own"}, **LENIENT)
    loaded.load("stock")
    assert (loaded.rows("Silver.dbo", "stock", "qty"), files_holding(loaded, "ZQX")) == ([(1,), (5,)], [])
    loaded.define("stock", COLUMNS, **LENIENT)
    write_deltalake(loaded.path("Bronze.dbo", "stock"), pa.table(rows), mode="overwrite")
    loaded.load("stock", only=TABLES[1:])
    assert not [table for table in TABLES if ("ZQXKEY",) in loaded.rows(table, "stock", "sku")]


def test_unparsed_text_goes_at_an_erasure_and_is_never_kept_again(project):
    malformed = LAST + "ZQXKEY,1,ZQXUNSEEN, Jr\n"

    def load_malformed_rows():
        project.define("stock", COLUMNS)
        for rows in (malformed, HEADER + "B,1,ZQXUNSEEN, Sr\n"):
            with pytest.raises(DeliveryRefused, match="line"):
                project.load("stock", rows)
        project.define("stock", COLUMNS, MaxBadRows=2)
        project.load("stock", malformed + "ZQXUNSEEN,1,2,3\n")

    load_malformed_rows()
    with pytest.raises(DeliveryRefused, match="sku = 'A'"):
        project.load("stock", HEADER + "A,1,x\nA,2,x\n")
    assert all(table in " ".join(files_holding(project, "ZQXUNSEEN")) for table in ("logs", "rejects"))
    erase(project, "--key", "ZQXKEY")
    assert files_holding(project, "ZQX") == []
    load_malformed_rows()
    assert (files_holding(project, "ZQX"), "ZQX" in str(project.warnings)) == ([], False)
    assert project.rows("Meta.dbo", "rejects", "line", "value") == [("5", None), ("6", None)]
    assert any("sku = 'A'" in message for (message,) in project.rows("Meta.dbo", "logs", "message"))


def test_the_search_names_other_tables_that_hold_the_values(loaded):
    write_deltalake(loaded.root / "lakehouse/Gold/Tables/dbo/letters", pa.table({"addressee": ["ZQXNAME"]}))
    record = erase(loaded, "--key", "ZQXKEY", code=1).stdout
    assert "also in Gold/Tables/dbo/letters: 2 files" in record and "No rebuild cleans Gold.dbo.letters" in record


def test_the_search_fails_the_command_when_a_file_survives(loaded, monkeypatch):
    monkeypatch.setattr(storage, "delete_files", lambda uris: None)
    assert "Still in Bronze/Tables/his/t_stock" in erase(loaded, "--key", "ZQXKEY", code=1).stdout


def test_a_thousand_keys_take_as_many_commits_as_one(project, tmp_path):
    project.define("stock")
    project.load("stock", "sku,qty\n" + "".join(f"K{key},1\n" for key in range(3000)))
    versions = [project.versions("stock")]
    for keys in (range(1), range(1, 1001)):
        (tmp_path / "keys.txt").write_text("".join(f"K{key}\n" for key in keys))
        erase(project, "--keys-from", tmp_path / "keys.txt")
        versions.append(project.versions("stock"))
    assert [2 * version for version in versions[1]] == [sum(pair) for pair in zip(*versions[::2], strict=True)]
    assert len(project.records("Silver.dbo", "stock")) == 1999


def test_a_lakehouse_in_format_1_with_its_waiting_delivery(project):
    project.unpack("format-1")
    assert any("_delta_log" in name for name in files_holding(project, "many"))
    erase(project, "--key", "2")
    assert files_holding(project, "many") == []
    project.load("stock", only=TABLES[1:])
    assert project.history("stock", "id") == [[("+", "007")], [("+", "3")], [("+", "4")]]
    assert project.rows("Silver.dbo", "stock", "id") == [(3,), (4,), (7,)]
    events = [row for row in project.records("Meta.dbo", "logs") if row["log_category"] == "Erasure"]
    assert [json.loads(row["log_context"])["keys"] for row in events if row["message"].startswith("Erased")] == [1]


def test_a_feed_with_a_waiting_delivery(project):
    columns = [*COLUMNS, column("op"), column("seq", "int")]
    project.define("stock", columns, LoadMode="changes", SequenceBy="seq", DeleteWhen="op = 'D'")
    header = "sku,qty,name,op,seq\n"
    project.load("stock", header + "A,1,kept,I,1\nZQXKEY,1,ZQXONE,I,2\nZQXKEY,,,D,3\n")
    project.load("stock", header + "ZQXKEY,2,ZQXTWO,I,4\nA,2,kept,U,5\n", only=TABLES[:1])
    erase(project, "--key", "ZQXKEY")
    project.load("stock")
    assert project.history("stock", "sku", "qty", layer="Silver") == [[("+", "A", 1)], [("+", "A", 2)]]
    assert files_holding(project, "ZQX") == []


def test_a_cursor_whose_newest_row_is_erased(project):
    with closing(sqlite3.connect(project.root / "erp.db", isolation_level=None)) as source:
        source.executescript("create table stock (sku, qty); insert into stock values ('A', 1), ('ZQXKEY', 2)")
    project.define("stock", SourceTable="stock", LoadMode="cursor", CursorColumn="qty", DetectDeletes=True)
    database = {"ConnectionType": "database", "ConnectionString": "sqlite:///erp.db", "ConnectionPrefix": "t"}
    project.write("metadata/Connections/stock.yaml", {"ConnectionName": "stock"} | database)
    project.load("stock")
    erase(project, "--key", "ZQXKEY")
    project.load("stock")
    assert (project.history("stock", "sku"), files_holding(project, "ZQX")) == ([[("+", "A")]], [])


def test_development_does_not_load_whom_its_upstream_has_erased(loaded, monkeypatch):
    erase(loaded, "--key", "ZQXKEY")
    production = (loaded.root / "lakehouse").rename(loaded.root / "production")
    monkeypatch.setenv("EASYFABRIC_UPSTREAM", str(production))
    loaded.load("stock")
    assert loaded.rows("Bronze.his", "stock", "sku") == [("A",), ("B",)]


def test_the_rows_shown_before_asking_stay_out_of_the_record(loaded):
    result = loaded.command("erase", "stock", "--key", "ZQXKEY", typed="y\n")
    assert (result.exit_code, "ZQXNAME" in result.stderr) == (0, True)
    assert "Erasure of 1 key" in result.stdout and "ZQX" not in result.stdout


def test_an_empty_value_outside_the_key_names_nobody(project):
    project.define("stock", COLUMNS)
    project.load("stock", HEADER + "A,1,Ann\nB,2,\nC,3,Cas\n")
    requests = project.write("requests.csv", "name,received\nAnn,May\n,June\n")
    for arguments in (["--key", "name="], ["--key", "qty= "], ["--keys-from", requests]):
        assert "everybody who has none" in erase(project, *arguments, code=4).output
    assert len(project.records("Silver.dbo", "stock")) == 3
    erase(project, "--where", "name IS NULL")
    assert project.rows("Silver.dbo", "stock", "sku") == [("A",), ("C",)]


@pytest.mark.parametrize("by_hand", [True, False])
def test_a_new_name_does_not_bring_the_person_back(project, by_hand):
    project.define("stock", COLUMNS, KeepHistory=by_hand)
    project.load("stock", LAST)
    erase(project, "--key", "ZQXKEY")
    project.define("other", COLUMNS)
    project.load("other", LAST)
    project.define("stock", COLUMNS, DataPlatformObjectname="goods")
    with pytest.raises(DeliveryRefused, match="erased from t_stock, which has left the project"):
        project.load("goods")
    if by_hand:
        for folder in list(project.root.glob("lakehouse/Bronze/Tables/*/t_stock")):
            folder.rename(folder.with_name("t_goods"))
    else:
        assert project.command("migrate", "t_goods", "--from", "t_stock", "--yes").exit_code == 0
    project.load("goods")
    assert project.rows("Silver.dbo", "t_goods", "sku") == [("A",), ("B",)]
    project.define("later", COLUMNS)
    project.load("later", LAST)
    assert len(project.records("Silver.dbo", "later")) == len(project.records("Silver.dbo", "other")) == 3


def test_a_table_that_cannot_be_opened_does_not_stop_an_erasure(project):
    project.define("stock", COLUMNS)
    project.load("stock", LAST)
    broken = project.write(f"lakehouse/Gold/Tables/dbo/broken/_delta_log/{0:020}.json", "{")
    assert "Gold.dbo.broken cannot be opened" in erase(project, "--key", "ZQXKEY", code=1).output
    assert project.rows("Silver.dbo", "stock", "sku") == [("A",), ("B",)]
    shutil.rmtree(broken.parents[1])
    erase(project, "--key", "ZQXKEY")


def test_a_reject_of_a_key_that_left_the_filter_goes_after_the_key_was_changed(project):
    settings = {"ConversionViolationAction": "setnull", "HistorySettings": {"SilverFilterQuery": "qty <> '0'"}}
    project.define("stock", [column("sku", key=True), column("id"), column("qty", "int")], **settings)
    project.load("stock", "sku,id,qty\nZQX,7,many\nB,8,1\n")
    project.load("stock", "sku,id,qty\nZQX,7,0\nB,8,1\n")
    project.define("stock", [column("sku"), column("id", key=True), column("qty", "int")], **settings)
    assert project.command("migrate", "stock", "--yes").exit_code == 0
    erase(project, "--key", "7")
    assert project.rows("Meta.dbo", "rejects", "row_key") == []


def test_a_reject_under_an_earlier_key_goes_although_a_restore_took_its_version(project):
    def define(*key):
        columns = [column(name, key=name in key) for name in ("id", "shop")] + [column("qty", "int")]
        project.define("stock", columns, ConversionViolationAction="setnull")

    define("id")
    project.load("stock", "id,shop,qty\n5,N,1\n6,N,1\n")
    before = project.delta("Bronze.his", "stock").version()
    project.load("stock", "id,shop,qty\n5,N,ZQXQTY\n6,N,other\n")
    project.delta("Bronze.his", "stock").restore(before)
    project.load("stock", "id,shop,qty\n5,N,2\n6,N,2\n")
    define("id", "shop")
    assert project.command("migrate", "stock", "--yes").exit_code == 0
    assert project.command("erase", "stock", "--key", "id=5", "--key", "shop=N", "--yes").exit_code == 0
    assert not files_holding(project, "ZQXQTY") and files_holding(project, "other")


def test_the_final_search_reads_the_rejects_that_stay(project):
    project.define("stock", ConversionViolationAction="setnull")
    project.load("stock", "sku,qty\na,many\nb,few\n")
    result = project.command("erase", "stock", "--key", "a", "--yes")
    assert (result.exit_code, "Could not be read" in result.output) == (0, False), result.output
    assert project.rows("Meta.dbo", "rejects", "value") == [("few",)]
