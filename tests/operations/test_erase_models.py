"""An erasure reaches users' models, and no member of somebody else loses its number."""

import re
import shutil
from functools import partial

import pytest
from dimensions import GoldModel
from projects import Project, column
from traces import files_holding

from easyfabric.catalog.views import LakehouseCatalog
from easyfabric.lake.lakehouse import Lakehouse
from easyfabric.metadata import load_config
from easyfabric.operations.erase.members import MemberFinder

PEOPLE, PRODUCTS = "{{ ref('silver_dbo_t_people') }}", "{{ ref('silver_dbo_t_products') }}"
VERSIONS = "{{ versions(ref('silver_his_t_people')) }}"
STAGING = {
    "as_view": f"select id as person, age from {PEOPLE}",
    "as_table": f"{{{{ config(materialized='table') }}}} select id as person, age from {PEOPLE}",
    "growing": f"{{{{ config(materialized='incremental', unique_key='id') }}}} select id, name from {PEOPLE}"
    " {% if is_incremental() %} where id not in (select id from {{ this }}) {% endif %}",
}
# For each dimension, its SQL and the business key of person 7.
DIMENSIONS = {
    "computed": (f"select 'C-' || id as bk, name from {PEOPLE}", "C-7"),
    "on_view": ("select (person * 3)::varchar as bk, age from {{ ref('as_view') }}", "21"),
    "on_table": ("select (person * 3)::varchar as bk, age from {{ ref('as_table') }}", "21"),
    "on_growing": ("select 'C-' || id as bk, name from {{ ref('growing') }}", "C-7"),
    "versioned": (f"select 'C-' || id as bk, name, valid_from from {VERSIONS}", "C-7"),
    # Person 8 is 7 years old, and shares a town with person 7.
    "ages": (f"select distinct age::varchar as bk from {PEOPLE}", "40"),
    "towns": (f"select distinct town as bk from {PEOPLE}", None),
    "supplied": (f"select a.id::varchar as bk, b.name from {PRODUCTS} a join {PEOPLE} b on a.supplier = b.id", None),
}


def members(project):
    return {name: set(project.rows("Gold.dbo", name, f"SK_{name}", "bk")) for name in DIMENSIONS}


def without_person_7(before):
    return {name: {row for row in rows if not row[1] or row[1] != DIMENSIONS[name][1]} for name, rows in before.items()}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("built"))
    project.define("people", [column("id", "int", key=True), column("name"), column("age", "int"), column("town")])
    project.define("products", [column("id", "int", key=True), column("supplier", "int")])
    for name, sql in STAGING.items():
        project.write(f"models/staging/{name}.sql", sql)
    for name, (sql, _) in DIMENSIONS.items():
        start = ", valid_from='valid_from'" * (name == "versioned")
        project.write(
            f"models/gold/{name}.sql", f"{{{{ config(materialized='dimension', business_key='bk'{start}) }}}} {sql}"
        )
    snapshot = "{{ config(database='Gold', schema='dbo', unique_key='id', strategy='check', check_cols='all') }}"
    project.write("snapshots/kept.sql", f"{{% snapshot kept %}}{snapshot} from {PRODUCTS}{{% endsnapshot %}}")
    project.load("people", "id,name,age,town\n7,ZQXFIRST,40,Oslo\n8,kept,7,Oslo\n")
    project.deliver("people", "id,name,age,town\n7,ZQXSECOND,40,Oslo\n8,kept,7,Oslo\n")
    project.deliver("products", "id,supplier\n7,7\n8,8\n")
    assert (run := project.easyfabric("build")).code == 0, run.output
    return project.root


@pytest.fixture
def gold(built, tmp_path):
    return Project(shutil.copytree(built, tmp_path / "project"))


def test_the_commands_in_the_record_clean_every_model_also_after_a_restore_and_a_build(gold):
    expected = without_person_7(members(gold))
    gold.back_up("Gold")
    result = gold.command("erase", "people", "--key", "7", "--yes")
    assert (result.exit_code, members(gold)) == (0, expected), result.output
    assert not [name for name in files_holding(gold, "ZQX") if "growing" not in name or "Gold" in name]

    gold.restore("Gold")
    # The incremental model still has the person, and gives the dimension a new member.
    assert (run := gold.easyfabric("build", "--select", "on_growing")).code == 0, run.output
    assert members(gold) == expected | {"on_growing": expected["on_growing"] | {(3, "C-7")}}
    build, maintain = re.findall("`easyfabric ((?:build|maintain) .*?)`", result.stdout)
    assert (run := gold.easyfabric(*build.split())).code == 0, run.output
    assert gold.command(*maintain.split()).exit_code == 0
    assert (members(gold), files_holding(gold, "ZQX")) == (expected, [])
    assert (check := gold.command("check")).exit_code == 0, check.output


def test_a_snapshot_that_keeps_them_fails_the_command(gold):
    result = gold.command("erase", "products", "--key", "8", "--yes")
    assert (result.exit_code, "No rebuild cleans Gold.dbo.kept" in result.stdout) == (1, True), result.output
    assert members(gold)["supplied"] == {(-1, None), (1, "7")}
    # Nothing is confidential here, so readers can still skip the rewritten files.
    assert max(gold.delta("Gold.dbo", "supplied").get_add_actions(flatten=True)["max.SK_supplied"].to_pylist()) == 1


def test_a_member_that_an_earlier_erasure_left_goes_when_the_key_is_erased_again(gold, monkeypatch):
    expected = without_person_7(members(gold))
    with monkeypatch.context() as patch:
        patch.setattr(MemberFinder, "find", lambda *_: None)
        gold.command("erase", "people", "--key", "7", "--yes")
    gold.command("erase", "people", "--key", "7", "--yes")
    assert [members(gold)[name] for name in ("computed", "towns")] == [expected["computed"], expected["towns"]]


def test_without_a_manifest_the_dimensions_own_sql_still_tells(gold):
    before = members(gold)
    shutil.rmtree(gold.root / "target")
    result = gold.command("erase", "people", "--key", "7", "--yes")
    assert members(gold) == without_person_7(before) | {"on_table": before["on_table"]}
    assert (result.exit_code, "Gold.dbo.on_table keeps a member" in result.stdout) == (1, True)


@pytest.mark.parametrize(("number", "outputs"), [("id::int", "1 as one"), ("(id::int * 3)", "name")])
def test_a_member_goes_whose_rows_a_filter_has_taken_out_of_silver(project, number, outputs):
    columns, people = [column("id", key=True), column("name")], GoldModel(project.root, "people", business_key="bk")
    for settings in ({}, {"HistorySettings": {"SilverFilterQuery": "name = 'Anna'"}}):
        project.define("people", columns, **settings)
        project.load("people", "id,name\n001,Anna\n002,ZQXNAME\n003,Bert\n")
        people.build_from_lakehouse(f"select 'C-' || {number} as bk, {outputs} from Silver.dbo.t_people")
    unknown, anna, _, bert = people.rows("bk")
    assert project.command("erase", "people", "--key", "002", "--yes").exit_code == 0
    assert people.rows("bk") == [unknown, anna, bert]


@pytest.mark.parametrize("erases_first", [False, True])
def test_after_a_rename_the_advised_build_lets_erase_tell_the_member(project, erases_first):
    people, query = (
        GoldModel(project.root, "people", business_key="bk"),
        "select 'C-' || id as bk, lower({}) as small from Silver.dbo.t_people",
    )
    project.define("people", [column("id", "int", key=True), column("name")])
    project.load("people", "id,name\n1,Anna\n7,ZQXNAME\n")
    people.build_from_lakehouse(query.format("name"))
    project.define("people", [column("id", "int", key=True), column("name", Dataplatformname="full_name")])
    assert project.command("migrate", "people", "--yes").exit_code == 0
    result = project.command("erase", "people", "--key", "7", "--yes" if erases_first else "--dry-run")
    assert result.exit_code == erases_first and "first build it with --full-refresh" in result.output
    project.load("people")
    people.build_from_lakehouse(query.format("full_name"))
    assert project.command("erase", "people", "--key", "7", "--yes").exit_code == 0
    assert people.rows("bk") == [(None,), ("C-1",)]
    assert not any(files_holding(project, text) for text in ("ZQX", "zqx", "C-7"))


def test_without_history_a_dropped_person_is_found_by_their_key_alone(project):
    project.define("people", [column("id", "int", key=True), column("name"), column("shop")], KeepHistory=False)
    people, shops = (GoldModel(project.root, name, business_key="bk") for name in ("people", "shops"))
    queries = {people: "'C-' || id as bk, name", shops: "distinct 'shop ' || shop as bk"}
    for rows in ("1,Anna,1\n7,ZQXNAME,1\n8,Bert,7\n", "1,Anna,1\n"):
        project.load("people", "id,name,shop\n" + rows)
        for model, outputs in queries.items():
            catalog = LakehouseCatalog(model.con, Lakehouse(load_config(project.root)))
            model.build(f"select {outputs} from Silver.dbo.t_people", partial(catalog.prepare, model.con))
    assert project.command("erase", "people", "--key", "07", "--yes").exit_code == 0
    assert people.rows("bk") == [(None,), ("C-1",), ("C-8",)]
    assert shops.rows("bk") == [(None,), ("shop 1",), ("shop 7",)]
    assert not files_holding(project, "ZQX")


@pytest.mark.parametrize("renamed", [{"name": {"Dataplatformname": "full_name"}}, {"object": "persons"}])
def test_a_member_whose_key_is_their_own_value_goes_although_a_rename_broke_the_sql(project, renamed):
    people, columns = GoldModel(project.root, "people", business_key="mail"), [column("id", key=True), column("mail")]
    project.define("people", [*columns, column("name")])
    project.load("people", "id,mail,name\n1,anna@example.com,Anna\n7,zqx@example.com,ZQXNAME\n")
    people.build_from_lakehouse("select mail, name from Silver.dbo.t_people")
    name = renamed.get("object", "people")
    project.define("people", [*columns, column("name", **renamed.get("name", {}))], DataPlatformObjectname=name)
    old_name = ["--from", "t_people"] if "object" in renamed else []
    assert project.command("migrate", name, *old_name, "--yes").exit_code == 0
    project.command("erase", name, "--key", "7", "--yes")
    assert people.rows("mail") == [(None,), ("anna@example.com",)]


def test_a_member_goes_that_has_a_part_of_their_key_after_the_object_was_renamed(project):
    people = GoldModel(project.root, "people", business_key="id")
    columns = [column("id", key=True), column("shop", key=True), column("name")]
    project.define("people", columns)
    project.load("people", "id,shop,name\n1,N,Anna\n7,S,ZQXNAME\n")
    people.build_from_lakehouse("select id, name from Silver.dbo.t_people")
    project.define("people", columns, DataPlatformObjectname="persons")
    assert project.command("migrate", "persons", "--from", "t_people", "--yes").exit_code == 0
    assert project.command("erase", "persons", "--key", "id=7", "--key", "shop=S", "--yes").exit_code == 0
    assert people.rows("id") == [(None,), ("1",)]


@pytest.mark.parametrize(
    ("key", "business_key", "code"),
    [("id shop", "id", 0), ("id shop", "'C-' || id", 0), ("code", "id", 0), ("code", "'C-' || id", 1)],
)
def test_a_member_that_lacks_their_whole_key_goes_or_fails_the_command_when_a_rename_broke_the_sql(
    project, key, business_key, code
):
    name = "id" if business_key == "id" else "label"
    people, theirs = GoldModel(project.root, "people", business_key=name), {"id": "07", "shop": "N", "code": "b"}
    columns = [column(each, key=each in key.split()) for each in theirs]
    project.define("people", [*columns, column("name")])
    project.load("people", "id,shop,code,name\n1,N,a,Anna\n07,N,b,ZQXNAME\n")
    people.build_from_lakehouse(f"select {business_key} as {name}, name from Silver.dbo.t_people")
    project.define("people", [*columns, column("name", Dataplatformname="full_name")])
    assert project.command("migrate", "people", "--yes").exit_code == 0
    result = project.command("erase", "people", *(f"--key={each}={theirs[each]}" for each in key.split()), "--yes")
    assert (result.exit_code, len(people.rows(name))) == (code, 2 + code), result.output
    assert ("first build it with --full-refresh" in result.output) == bool(code)


@pytest.mark.parametrize(("business_key", "can_tell"), [("reverse(id)", True), ("md5(upper(mail))", False)])
def test_a_repeat_fails_for_as_long_as_the_member_in_doubt_stays(project, business_key, can_tell):
    people, columns = GoldModel(project.root, "people", business_key="bk"), [column("id", key=True), column("mail")]
    query = f"select {business_key} as bk, {{}} from Silver.dbo.t_people"
    project.define("people", [*columns, column("name")])
    project.load("people", "id,mail,name\nab,a@x,Anna\ncd,c@x,ZQXNAME\nef,e@x,Emma\n")
    people.build_from_lakehouse(query.format("name"))
    project.define("people", [*columns, column("name", Dataplatformname="full_name")])
    assert project.command("migrate", "people", "--yes").exit_code == 0
    erase = partial(project.command, "erase", "people", "--yes", "--key")
    assert [erase("cd").exit_code, erase("cd").exit_code, len(people.rows())] == [1, 1, 4]
    project.load("people")
    people.build_from_lakehouse(query.format("full_name as name"))
    assert (erase("cd").exit_code, len(people.rows())) == ((0, 3) if can_tell else (1, 4))
    assert erase("ef").exit_code == 0


def test_check_and_verify_fail_while_a_restored_table_holds_them(project):
    def failing():
        results = [project.command(name) for name in ("check", "verify")]
        found = [set(re.findall(r"(?:erased:|differs ) (\S+):", result.output)) for result in results]
        assert [result.exit_code for result in results] == [bool(each) for each in found], results[0].output
        assert found[0] == found[1]
        return found[0]

    project.define("people", [column("id", "int", key=True), column("name")])
    models = {
        "sales": f"{{{{ config(materialized='fact', unique_key='id') }}}} from {{{{ changed({PEOPLE[3:-3]}) }}}}",
        "names": f"{{{{ config(materialized='table') }}}} select name from {PEOPLE}",
        "others": f"{{{{ config(materialized='table') }}}} from {PEOPLE} where id = 8",
        "unrelated": "{{ config(materialized='table') }} select 7 as id",
    }
    for name, sql in models.items():
        project.write(f"models/gold/{name}.sql", sql)
    project.deliver("people", "id,name\n7,ZQXNAME\n8,kept\n")
    assert project.easyfabric("build").code == 0
    project.back_up("Gold", "Bronze/Tables/his")
    assert project.command("erase", "people", "--key", "7", "--yes").exit_code == 0
    assert project.easyfabric("build").code == 0
    assert failing() == set()
    project.restore("Gold")
    project.deliver("people", "id,name\n7,ZQXNAME\n8,kept\n9,new\n")
    assert project.command("load").exit_code == 0
    assert failing() == {"Gold.dbo.sales", "Gold.dbo.names"}
    project.restore("Bronze/Tables/his")
    assert "erased: Bronze.his.t_people" in project.command("check").output
    assert project.easyfabric("build").code == project.command("verify").exit_code == 0
    assert "erased:" not in project.command("check").output


def test_the_record_names_what_clears_each_finding_of_check(project):
    for name in ("people", "products", "gone"):
        project.define(name, [column("id", "int", key=True)])
        project.deliver(name, "id\n7\n8\n")
    models = {"removed": PEOPLE, "unrelated": "{{ ref('silver_dbo_t_gone') }}", "names_it": f"{PRODUCTS} as t_people"}
    for name, source in models.items():
        project.write(f"models/gold/{name}.sql", f"{{{{ config(materialized='table') }}}} from {source}")
    assert project.easyfabric("build").code == 0
    for pattern in ("models/gold/removed.sql", "models/gold/unrelated.sql", "*/**/gone.yaml"):
        next(project.root.glob(pattern)).unlink()
    assert project.easyfabric("build", "--select", "names_it").code == 0
    result = project.command("erase", "people", "--key", "7", "--yes")
    assert (result.exit_code, re.findall(r"No rebuild cleans (\S+)\.", result.output)) == (1, ["Gold.dbo.removed"])
    assert "--select tag:t_people+ names_it+ " in result.output
    assert re.findall(r"erased: (\S+):", project.command("check").output) == ["Gold.dbo.names_it", "Gold.dbo.removed"]
