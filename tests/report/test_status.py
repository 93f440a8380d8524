"""`easyfabric status`, and the summary that ends a build."""

import json
import shutil

import pytest
import yaml
from projects import SKU_AND_QTY, column

from easyfabric.errors import EasyFabricError
from easyfabric.report.summary import Summary
from easyfabric.report.verdict import Finding

HEADER = "sku,qty\n"


def status(project):
    result = project.command("status", "--json")
    assert result.exit_code == 0, result.output
    return {entry["object"]: entry for entry in json.loads(result.stdout)}


def refuse(project, name, text="other\n1\n"):
    with pytest.raises(EasyFabricError):
        project.load(name, text)


def test_every_object_has_a_line(project):
    for name in ("changed", "same", "refused", "off", "half", "gone", "wrong"):
        project.define(name)
        project.load(name, HEADER + "A,1\nB,2\n")
    project.load("changed", HEADER + "A,5\nC,1\nD,1\n")
    project.load("same", HEADER + "B,2\nA,1\n")
    refuse(project, "refused")
    project.load("refused", only=("Silver.his", "Silver.dbo"))
    project.load("half", HEADER + "A,1\nB,3\n", only=("Bronze.dbo", "Bronze.his"))
    shutil.rmtree(project.path("Silver.dbo", "gone"))
    project.define("flat", KeepHistory=False)
    project.load("flat", HEADER + "A,1\n")
    project.define("off", IsActive=False)
    project.define("new")
    project.define("wrong", [column("sku", "nonsense", key=True)])
    project.define("formula", [*SKU_AND_QTY, column("x", SilverExpression="no_such_function(x)")])
    project.write("metadata/Objects/torn.yaml", "Table: [")

    assert {name: (entry["status"], entry["rows"], entry["change"]) for name, entry in status(project).items()} == {
        "t_changed": ("loaded", 3, "2 inserted, 1 updated, 1 deleted"),
        "t_same": ("unchanged", 2, "2 inserted"),
        "t_refused": ("refused", 2, "2 inserted"),
        "t_half": ("incomplete", 2, "1 updated"),
        "t_gone": ("incomplete", None, "2 inserted"),
        "t_flat": ("loaded", 1, "replaced"),
        "t_off": ("inactive", 2, "2 inserted"),
        "t_new": ("never loaded", None, None),
        "t_wrong": ("mistake", None, None),
        "t_formula": ("mistake", None, None),
        "metadata/Objects/torn.yaml": ("mistake", None, None),
    }
    _, *lines = project.command("status").stdout.splitlines()
    unmarked = [line.split()[0] for line in lines if not line.startswith("!")]
    assert (len(lines), unmarked) == (11, ["t_flat", "t_new", "t_off", "t_same"])


def test_a_rollback_is_the_last_change(project):
    project.define("stock")
    project.load("stock", HEADER + "A,1\nB,2\n")
    project.load("stock", HEADER + "A,1\n", run_id="bad")
    assert project.command("rollback", "stock", "--run-id", "bad", "--yes").exit_code == 0
    entry = status(project)["t_stock"]
    assert (entry["status"], entry["rows"], entry["change"]) == ("loaded", 2, "replaced (rollback)")


def test_upstreams_tables_are_counted(project):
    project.define("stock")
    project.load("stock", HEADER + "A,1\n")
    (project.root / "lakehouse").rename(project.root / "production")
    project.environment["EASYFABRIC_UPSTREAM"] = str(project.root / "production")
    assert [(entry["status"], entry["rows"]) for entry in status(project).values()] == [("upstream", 1)]


def test_a_message_is_withheld_once_its_column_is_confidential(project):
    project.define("stock")
    refuse(project, "stock", HEADER + "ZQX,1\nZQX,2\n")
    assert "ZQX" in status(project)["t_stock"]["message"]
    project.define("stock", [column("sku", key=True, Classification="sensitive"), column("qty", "int")])
    for options in ((), ("--json",)):
        output = project.command("status", *options).output
        assert "ZQX" not in output and "withheld" in output


def test_a_restore_of_several_objects_is_one_finding(project, monkeypatch):
    names = ("a", "b", "c")
    for name in names:
        project.define(name)
        project.load(name, HEADER + "A,1\n")
    project.back_up("Bronze/Tables", "Silver")
    for name in names:
        project.load(name, HEADER + "A,2\n")
    project.command("sweep")
    project.restore("Bronze/Tables", "Silver")

    def findings():
        project.command("sweep")
        found = json.loads(project.command("check", "--json").stdout)["findings"]
        return [(finding["kind"], finding["message"].split()[0]) for finding in found]

    assert findings() == [("history_shrank", "6")]
    monkeypatch.setenv("EASYFABRIC_ACTIVITY_ID", "one build")
    for name in names:
        project.load(name, run_id="night")
    assert findings() == [("recovered", "12")]
    warned = [row["message"] for row in project.records("Meta.dbo", "logs") if row["log_category"] == "Recovery"]
    restore, other = Summary(warnings=["Another.", *warned]).distinct_warnings
    assert (restore.startswith("12 tables were put back"), other) == (True, "Another.")


def test_a_build_cuts_a_long_error_but_not_the_command_for_a_tests_rows():
    name = "accepted_values_" * 10
    test = Finding("test_failed", f"{name}: the test found 1 row. `dbt show --select {name}` shows the rows.")
    model, shown = Summary(findings=[Finding("failed", name * 2), test]).lines
    assert model.endswith("...") and f"`dbt show --select {name}`" in shown


def test_a_build_ends_with_what_changed_and_what_needs_attention(project):
    for name in ("quiet", "shrinks", "refused"):
        project.define(name)
        project.load(name, HEADER + "A,1\nB,2\n")
    project.deliver("shrinks", "sku,qty,extra\nA,1,x\n")
    project.deliver("refused", "other\n1\n")
    project.define("later")
    project.write("models/gold/early.sql", "select * from {{ ref('silver_dbo_t_later') }}")

    run = project.easyfabric("build", "--exclude", "tag:t_later", "tag:monitoring")
    ending = [line.split(maxsplit=1)[-1] for line in run.output.partition("Done. PASS")[2].splitlines()[2:]]
    _, refused, shrinks, model, warning, totals = ending
    assert refused.startswith("! t_refused") and " refused " in refused and "sku" in refused
    assert shrinks.startswith("! t_shrinks") and shrinks.split()[-5:] == ["1", "deleted", "1", "1", "warning"]
    assert model.startswith("! failed: Gold.dbo.early") and "Silver.dbo.t_later is not built yet" in model
    assert "extra" in warning and run.output.count(warning) == 1
    assert totals == "3 objects: 1 loaded, 1 refused, 1 unchanged. 1 deleted row. 1 failed model. 1 warning."

    project.deliver("shrinks", "sku,qty,extra\nA,2,x\n")
    project.define("quiet", Owner="sales")
    output = project.dbt("build", "--select", "tag:t_shrinks", "--log-format", "json").output
    *_, line, _, warning, totals = (json.loads(text)["info"] for text in output.splitlines())
    assert ("1 updated" in line["msg"], warning["level"], "metadata has 1 warning" in warning["msg"]) == (
        True,
        "warn",
        True,
    )
    assert totals["msg"] == "1 object: 1 loaded. 2 warnings."

    project.deliver("shrinks", "sku,qty,extra\nA,3,x\n")
    assert project.dbt("build", "--select", "tag:t_shrinks", "--quiet").output == ""
    flags = {"require_all_warnings_handled_by_warn_error": True, "send_anonymous_usage_stats": False}
    settings = yaml.safe_load((project.root / "dbt_project.yml").read_text())
    project.write("dbt_project.yml", settings | {"flags": flags})
    strict = project.dbt("build", "--select", "tag:t_quiet", "--warn-error").output
    assert "Traceback" not in strict and "metadata has 1 warning" in strict, strict
