"""`easyfabric load`: the order, the guards and the log of a build, without dbt."""

import json
import re

import pytest
import yaml
from projects import SKU_AND_QTY, column

import easyfabric
from easyfabric import generator
from easyfabric.errors import EasyFabricError
from easyfabric.load import nodes
from easyfabric.metadata import load_project
from easyfabric.sql.load_order import waits

HEADER = "sku,qty\n"


def load(project, *arguments, code=0):
    result = project.command("load", *arguments)
    assert result.exit_code == code, result.output
    return result.output


def findings(project, *arguments):
    verdict = json.loads(project.command("check", "--json", *arguments).stdout)
    warnings = [(f"warning {each['kind']}", each["object"]) for each in verdict["warnings"]]
    return [(each["kind"], each["object"]) for each in verdict["findings"]] + warnings


def reading(other, key="SourceFilterQuery"):
    return {"HistorySettings": {key: f"sku in (select sku from {other})"}}


def test_the_order_is_that_of_the_generated_models(project):
    project.define("a", BronzeLoadOrder=1, SilverLoadOrder=2)
    project.define("b", BronzeLoadOrder=2, SilverLoadOrder=1, KeepHistory=False)
    project.define("c", BronzeLoadOrder=-1, Layers="Bronze")
    project.define("d", **reading("his.t_a"))
    project.define("e", **reading("dbo.t_b", "DeleteFilterQuery"))
    project.define("f", Layers="Silver", **reading("his.t_d", "SilverFilterQuery"))
    project.define("g", KeepHistory=False, **reading("his.t_f", "SilverFilterQuery"))
    metadata = load_project(project.root)
    files = {
        path: text for path, text in generator.render(metadata).items() if re.match("models/(bronze|silver)/", path)
    }
    in_dbt = {
        re.split("[/.]", path)[2]: set(re.findall(r"""ref\(["'](\w+)""", text))
        for path, text in files.items()
        if not path.endswith(".yml")
    }

    def name(node):
        return f"{node.layer.lower()}_{node.schema}_{node.name}" if node.schema else node.name

    def ancestors(graph, node):
        return graph[node].union(*(ancestors(graph, parent) for parent in graph[node]))

    ours = {name(node): set(map(name, earlier)) for node, earlier in waits(metadata.objects).items()}
    assert {node: ancestors(ours, node) for node in ours} == {node: ancestors(in_dbt, node) for node in in_dbt}


def test_a_failure_skips_what_follows_and_the_advised_variable_passes_it(project):
    project.define("a", **reading("dbo.t_z"))
    project.define("other", [*SKU_AND_QTY[:1], column("qty", "int", Tests=["not_null"])])
    project.define("z", MaxDeletePercent=10)
    for name in ("a", "other", "z"):
        project.deliver(name, HEADER + "A,1\nB,1\n")
    output = load(project)
    assert "3 objects: 3 loaded" in output
    assert "declares dbt tests for t_other, which `load` does not run" in output
    assert findings(project) == []

    for name in ("a", "other", "z"):
        project.deliver(name, HEADER + "A,2\n" + "B,2\n" * (name != "z"))
    project.write("lakehouse/Bronze/Files/other/data.xlsx", "")
    output = load(project, code=1)
    assert "It was skipped because Bronze.dbo.t_z failed." in output
    assert "No object loads 1 new file in Bronze/Files: 'other/data.xlsx'" in output
    assert [project.rows("Silver.dbo", name, "qty")[0] for name in ("a", "other", "z")] == [(1,), (2,), (1,)]
    assert {("refused", "t_z"), ("skipped", "t_a")} <= set(findings(project))

    advised = re.search(r"""--vars ["'](.*?)["']""", output)[1]
    load(project, "z", "t_a", "--vars", advised.replace("{", "{run_id: again, "))
    assert project.rows("Silver.dbo", "a", "sku", "qty") == [("A", 2)]
    counted = project.rows("Meta.dbo", "row_counts", "run_id", "objectname")
    assert {name for run, name in counted if run == "again"} == {"t_a", "t_z"}


def test_a_key_that_a_notebook_repeats_fails_the_load(project):
    twice = "rows = hook.read('Silver.dbo')\nhook.write('Silver.dbo', rows.union(rows))"
    project.write("notebooks/Twice.py", f"from easyfabric import hook\n{twice}")
    project.define("stock", PostSilverNotebook={"Notebook": "Twice"})
    project.deliver("stock", HEADER + "A,1\n")
    assert "has 1 key more than once, such as sku = 'A'" in load(project, code=1)
    assert ("failed", "t_stock") in findings(project)


def test_an_unexpected_error_is_logged_and_hidden_for_confidential_data(project, monkeypatch):
    def fail(step):
        raise ValueError("Jansen")

    project.define("secret", [*SKU_AND_QTY, column("name", Classification="sensitive")])
    project.define("open")
    monkeypatch.setitem(nodes._LOADERS, ("Bronze", "dbo"), fail)
    load(project, code=1)
    logged = project.rows("Meta.dbo", "logs", "objectname", "message")
    assert [name for name, message in logged if "Jansen" in message] == ["t_open"]
    assert [each["status"] for each in project.loads("secret", "Bronze.dbo")] == ["failed"]


def test_a_load_that_cannot_start_fails_check_until_one_runs(project, monkeypatch):
    project.define("stock")
    project.define("old", IsActive=False)
    project.deliver("stock", HEADER + "A,1\n")
    load(project)
    for arguments, code, cause in (
        (["stok"], 4, "Did you mean t_stock"),
        (["old"], 4, "t_old is not active"),
        (["--vars", "{full_load: [t_stock]}"], 4, "not an active object with `LoadMode: cursor`"),
        (["--vars", "[1"], 2, "Write a YAML mapping"),
        (["--shard", "3/2"], 2, "Write 2/4"),
        (["stock", "--shard", "1/2"], 2, "divides the whole project"),
    ):
        assert cause in load(project, *arguments, code=code)
        assert cause in max(project.rows("Meta.dbo", "logs", "log_timestamp", "message"))[1]
    project.write("metadata/Objects/old.yaml", "Table: [")
    monkeypatch.setenv("EASYFABRIC_PROJECT", str(project.root))
    with pytest.raises(EasyFabricError, match="exit code 3"):
        easyfabric.run("load")
    project.define("old", IsActive=False)
    assert findings(project) == [("build_failed", None)]
    easyfabric.run("load")
    assert findings(project) == []


def test_a_failed_start_is_not_cleared_by_a_load_of_another_object(project):
    for name in ("stock", "other"):
        project.define(name)
        project.deliver(name, HEADER + "A,1\n")
    load(project)
    load(project, "stock", "--vars", "{allow_deletes: [nobody]}", code=4)
    load(project, "other")
    assert findings(project) == [("build_failed", None)]
    load(project, "stock")
    assert findings(project) == []


def test_what_a_load_found_stands_until_its_own_object_is_loaded_again(project):
    for name in ("stock", "shrinking", "other"):
        project.define(name, MaxDeletePercent=100, Layers="Bronze")
        project.deliver(name, HEADER + "".join(f"{number},1\n" for number in range(200)))
    load(project)
    project.back_up("Bronze/Tables/his/t_stock")
    project.load("stock", HEADER + "".join(f"{number},2\n" for number in range(200)))
    project.restore("Bronze/Tables/his/t_stock")
    project.deliver("shrinking", HEADER + "1,1\n")
    load(project, "stock", "shrinking")
    load(project, "other")
    assert set(findings(project)) == {("recovered", "t_stock"), ("drop", "t_shrinking")}
    load(project, "stock", "shrinking")
    assert findings(project) == []


def test_settings_of_an_object_s_models_are_refused(project):
    for name in ("stock", "other"):
        project.define(name)
        project.deliver(name, HEADER + "A,1\n")
    settings = yaml.safe_load((project.root / "dbt_project.yml").read_text())

    def configure(models, everywhere=()):
        hooks = {"on-run-start": [settings["on-run-start"], "select 1"]}
        project.write("dbt_project.yml", settings | hooks | {"models": {settings["name"]: models, **dict(everywhere)}})

    for models, everywhere, cause in (
        ({"bronze": {"+enabled": False}}, {}, "sets `enabled` for bronze_dbo_t_stock"),
        ({"+enabled": "{{ target.name == 'prod' }}"}, {}, "sets `enabled`"),
        ({"silver": {"+post-hook": []}}, {"post-hook": "select 1"}, "gives bronze_dbo_t_stock a post-hook"),
        ({"silver": {"silver_his_t_stock": {"+pre_hook": {"sql": "select 1"}}}}, {}, "silver_his_t_stock a pre_hook"),
    ):
        configure(models, everywhere)
        assert cause in load(project, "stock", code=4)
    assert project.delta("Bronze.dbo", "stock") is None
    load(project, "other")
    enabled = {layer: {"+enabled": True} for layer in ("bronze", "silver")}
    configure({"+enabled": False, "gold": {"+post-hook": "select 1"}, **enabled})
    output = load(project)
    assert ("on-run-start hook of yours" in output, "on-run-end" in output) == (True, False)


def test_a_filter_reads_upstream_s_table_of_an_object_that_is_not_loaded_here(project):
    project.define("other")
    project.define("stock", **reading("dbo.t_other", "SilverFilterQuery"))
    project.load("other", HEADER + "A,1\n")
    project.deliver("stock", HEADER + "A,1\nB,2\n")
    project.write("metadata/dp.default.yaml", "")
    project.write("metadata/dp.dev.yaml", {"Root": "dev", "Upstream": "lakehouse"})
    before = sorted((project.root / "lakehouse").rglob("*"))
    load(project, "stock", "--target", "dev")
    assert project.command("sql", "--target", "dev", "select sku from Silver.dbo.t_stock").stdout == "sku\nA\n"
    assert findings(project, "--target", "dev") == []
    assert sorted((project.root / "lakehouse").rglob("*")) == before


def test_people_are_erased_again_in_an_object_that_is_not_named(project):
    for name in ("stock", "other"):
        project.define(name)
        project.deliver(name, HEADER + "A,1\nB,1\n")
    project.load("stock")
    project.back_up("Bronze/Tables", "Silver")
    assert project.command("erase", "stock", "--key", "B", "--yes").exit_code == 0
    project.restore("Bronze/Tables", "Silver")
    assert "were erased again" in load(project, "other")
    assert project.rows("Silver.dbo", "stock", "sku") == project.rows("Bronze.his", "stock", "sku") == [("A",)]


def test_the_target_selects_the_environment_and_the_profile_s_settings_apply(project):
    project.define("stock")
    project.load("stock", HEADER + "a,1\n")
    project.write("metadata/dp.default.yaml", "")
    project.write("metadata/dp.dev.yaml", {"Root": "dev", "Upstream": "lakehouse"})
    project.deliver("stock", HEADER + "a,1\nA,2\n")
    profile = (project.root / "profiles/profiles.yml").read_text()
    project.write("profiles/profiles.yml", f"{profile}      settings: {{memory_limit: much}}\n")
    assert "the setting memory_limit cannot be used" in load(project, "--target", "dev", code=4)
    # Under this collation the two keys would be one, so a load must switch it off in each of its threads.
    project.write("profiles/profiles.yml", f"{profile}      settings: {{default_collation: nocase}}\n")
    assert "Environment: dev" in load(project, "--target", "dev")
    in_dev = project.command("sql", "--target", "dev", "select sum(qty) as n from Silver.dbo.t_stock")
    assert (in_dev.stdout, project.rows("Silver.dbo", "stock", "sku")) == ("n\n3\n", [("a",)])


def test_check_knows_what_a_load_leaves_to_the_next_build(project):
    project.define("stock", [*SKU_AND_QTY[:1], column("qty", "int", Tests=["not_null"])])
    project.define("other")
    fact = "{{ config(materialized='fact', unique_key='sku') }} select sku, qty from {{ changed(ref('%s')) }}"
    project.write("models/gold/totals.sql", fact % "silver_dbo_t_other")
    project.write("models/gold/unlinked.sql", "select sku from Silver.dbo.t_other")
    project.load("other", HEADER + "A,1\n")
    project.deliver("stock", HEADER + "A,\n")
    assert project.easyfabric("build").code == 1

    project.deliver("stock", HEADER + "A,1\n")
    load(project)
    assert findings(project) == [("test_failed", "t_stock")]
    project.deliver("other", HEADER + "A,2\n")
    load(project, "other")
    verified = project.command("verify")
    assert (verified.exit_code, "skipped  Gold.dbo.totals: It is behind" in verified.stdout) == (0, True)
    behind = [("test_failed", "t_stock"), ("warning behind", "totals"), ("warning behind", "unlinked")]
    assert findings(project) == behind
    assert ("behind", "totals") in findings(project, "--max-age-hours", 0)

    load(project, "--vars", "{allow_deletes: [nobody]}", code=4)
    assert project.easyfabric("build", "--exclude", "tag:bronze", "tag:silver").code == 0
    assert set(findings(project)) == {("test_failed", "t_stock"), ("build_failed", None)}

    assert project.command("erase", "other", "--key", "A", "--yes").exit_code == 0
    load(project, "stock")
    assert ("warning behind", "unlinked") in findings(project)
    assert "differs  Gold.dbo.totals" in project.command("verify").stdout
