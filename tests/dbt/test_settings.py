"""Every object setting through real dbt: many objects, two builds."""

import json
import os
from datetime import date, datetime

import pytest
from feeds import EVENTS, FEED, csv
from projects import SKU_AND_QTY, TABLES, Project, column

FIRST, SECOND = "sku,qty\nP1,1\nP2,2\nP3,3\n", "sku,qty\nP1,5\n"
HOOKS = [f"{moment}{layer}Notebook" for layer in ("Bronze", "Silver") for moment in ("Pre", "Mid", "Post")]
RECORD = """\
import json, pathlib
tables = [f"{path.parts[1]}.{path.parts[3]}" for path in sorted(pathlib.Path().glob("lakehouse/*/Tables/*/t_hooked"))]
with open("calls.jsonl", "a") as calls:
    print(json.dumps([notebook_type, Param001, object_yaml_file, tables]), file=calls)
"""
ODD = '{{ 1 + }} {% raw %} {# it\'s "x"'

# For each object: its settings, and the second day's keys in Silver.dbo or the text of its refusal.
OUTCOMES = {
    "skip_delete": ({"HistorySettings": {"BronzeSkipDelete": True}}, ["P1", "P2", "P3"]),
    "delete_predicate": ({"HistorySettings": {"DeleteFilterQuery": "qty = 2"}}, ["P1", "P3"]),
    "delete_select": (
        {"HistorySettings": {"BronzeDeleteFilterQuery": "SELECT sku FROM his.t_delete_select WHERE qty > 2"}},
        ["P1", "P2"],
    ),
    "source_predicate": ({"HistorySettings": {"SourceFilterQuery": "qty < 5"}, "AllowEmptySource": True}, []),
    "source_select": (
        {"HistorySettings": {"SourceFilterQuery": "SELECT min(sku) AS sku FROM dbo.t_source_select"}},
        ["P1"],
    ),
    "silver_predicate": ({"HistorySettings": {"SilverFilterQuery": "qty < 5"}}, []),
    "silver_select": ({"HistorySettings": {"SilverFilterQuery": "SELECT sku FROM dbo.t_silver_select"}}, ["P1"]),
    "guarded": ({"MaxDeletePercent": 50}, "MaxDeletePercent"),
    "overridden": ({"MaxDeletePercent": 50}, ["P1"]),
    "stale": ({"MaxSourceAgeHours": 1}, "MaxSourceAgeHours"),
    "skipped_file": ({"BronzeLoadViolationAction": "continue"}, ["P1", "P2", "P3"]),
    "ordered_first": ({"BronzeLoadOrder": 1, "SilverLoadOrder": 20}, "duplicate key"),
    "slow": ({"BronzeMaxExpectedDuration": 0.001, "SilverMaxExpectedDuration": 0.001}, ["P1"]),
}
# For each feed: the versions that it has after its sequence went back.
ONE_RUN_REQUESTS = {"restarted": 40, "late": 20}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("settings"))
    project.write("metadata/config.yaml", {"DateFormat": "dd.MM.yyyy", "ConvertPostfix": "_typed"})
    project.write("notebooks/Record.py", RECORD)
    project.write("notebooks/Hang.py", "import time\ntime.sleep(600)")
    project.write("notebooks/Fail.py", "print('giving up')\nraise SystemExit(1)")
    for layer in ("Bronze", "Silver"):
        rows = "pyarrow.table({'sku': ['N1'], 'qty': [1]})"
        project.write(
            f"notebooks/{layer}.py", f"import pyarrow\nfrom easyfabric import hook\nhook.write('{layer}.dbo', {rows})"
        )
    settings = {name: table for name, (table, _) in OUTCOMES.items()} | {
        "ordered_second": {"BronzeLoadOrder": 2, "SilverLoadOrder": 10},
        "bronze_only": {"Layers": "Bronze"},
        "inactive": {"IsActive": False},
        "frozen": {},
        "unchanged": {"SkipIfSourceUnchanged": True},
        "hooked": {hook: {"Notebook": "Record", "Param001": "007"} for hook in HOOKS},
        "hanging": {"PreBronzeNotebook": {"Notebook": "Hang", "Timeout": 0.1}},
        "giving_up": {"PreBronzeNotebook": {"Notebook": "Fail"}},
        "own_bronze": {"BronzeNotebook": {"Notebook": "Bronze"}},
        "own_silver": {"SilverNotebook": {"Notebook": "Silver"}, "KeepHistory": False},
    }
    for name, table in settings.items():
        project.define(name, **table)
        project.deliver(name, FIRST)
    many = {"SourceFilter": r"^part", "SourceOrder": r"part(\d+)"}
    project.define("many", connection={"BronzeKeyViolationAction": "keepone"}, **many)
    project.deliver("many", {f"part{n}.csv": f"sku,qty\nP1,{n}\n" for n in range(12)} | {"zzz.csv": "other\n1\n"})
    odd = [
        column("sku", key=True, Description=ODD),
        column('it\'s "x"', "date", IsNullable=False, SourceAliases=["day"]),
        column("order", SilverExpression="concat('{{ ', `order`, '\\n{% ')", IsNullable=False),
    ]
    project.define("odd", odd, Description=ODD)
    project.deliver("odd", "sku,day,order\nP1,01.03.2024,a\nP2,,\n")
    for name in ONE_RUN_REQUESTS:
        project.define(name, EVENTS, **FEED, Layers="Bronze")
        project.deliver(name, {"1.csv": csv(*(f"{900 + key},U,K{key},1" for key in range(20)))})
    first = project.easyfabric("build", "--threads", "8")
    assert first.results, first.output
    calls = [json.loads(line) for line in (project.root / "calls.jsonl").read_text().splitlines()]

    for name in [*OUTCOMES, "frozen", "ordered_second"]:
        project.deliver(name, SECOND)
    project.write("lakehouse/Bronze/Files/skipped_file/more.csv", "sku,qty\nP2,2,surplus\n")
    project.deliver("ordered_first", "sku,qty\nP1,1\nP1,2\n")
    os.utime(project.root / "lakehouse/Bronze/Files/stale/data.csv", (0, 0))
    project.define("frozen", BronzeLoadSkip=True, columns=[SKU_AND_QTY[0], column("qty", "varchar(9)")])
    project.define("bronze_only", Layers="Silver")
    project.define("hooked", IsActive=False)
    project.define("hanging", IsActive=False)
    project.define("giving_up", IsActive=False)
    unchanged = project.versions("unchanged")
    for name in ONE_RUN_REQUESTS:
        project.deliver(name, {"2.csv": csv(*(f"{key},U,K{key},2" for key in range(20)))})
    variables = "{allow_deletes: [t_overridden], restart_sequence: [t_restarted], drop_late_events: [t_late]}"
    second = project.easyfabric("build", "--vars", variables)
    assert project.versions("unchanged") == unchanged
    project.first, project.second, project.calls = first, second, calls
    return project


@pytest.mark.parametrize(("name", "versions"), ONE_RUN_REQUESTS.items())
def test_a_variable_says_what_events_with_a_lower_sequence_are(built, name, versions):
    assert built.second.status(f"bronze_his_t_{name}") == "success"
    assert len(built.records("Bronze.his", name)) == versions


@pytest.mark.parametrize("name", OUTCOMES)
def test_the_second_day(built, name):
    expected, node = OUTCOMES[name][1], f"bronze_dbo_t_{name}"
    if isinstance(expected, str):
        assert built.second.status(node) == "error"
        assert expected in built.second.message(node)
        expected = ["P1", "P2", "P3"]
    else:
        assert built.second.status(f"silver_dbo_t_{name}") == "success"
    assert built.rows("Silver.dbo", name, "sku") == [(key,) for key in expected]


def test_failures_show_no_traceback_and_the_sweep_still_runs(built):
    assert built.second.code == 1
    assert "Traceback" not in built.first.output + built.second.output
    assert len({row["run_id"] for row in built.records("Meta.dbo", "row_count_log")}) == 2


def test_lower_orders_finish_first_and_a_failure_skips_the_higher(built):
    def moment(node, end):
        return datetime.fromisoformat(built.first.results[node]["timing"][-1][end])

    assert moment("bronze_his_t_ordered_first", "completed_at") < moment("bronze_dbo_t_ordered_second", "started_at")
    assert moment("silver_dbo_t_ordered_second", "completed_at") < moment("silver_his_t_ordered_first", "started_at")
    assert built.second.status("bronze_dbo_t_ordered_second") == "skipped"
    assert built.loads("ordered_second", "Bronze.dbo")[-1]["status"] == "skipped"


def test_layers_and_activity_decide_which_nodes_exist(built):
    assert [node for node in built.first.results if "t_bronze_only" in node and "silver" in node] == []
    assert [node for node in built.second.results if "t_bronze_only" in node and "silver" not in node] == []
    assert len(built.records("Silver.dbo", "bronze_only")) == 3
    assert built.versions("inactive") == [None] * 4


def test_bronze_load_skip_still_builds_silver(built):
    assert built.rows("Silver.dbo", "frozen", "qty") == [("1",), ("2",), ("3",)]


def test_many_files_load_in_natural_order_with_the_connections_setting(built):
    assert built.rows("Silver.dbo", "many", "qty") == [(11,)]


def test_going_over_the_expected_duration_is_logged(built):
    log = built.records("Meta.dbo", "logs")
    warnings = {
        row["message"].split()[0] for row in log if (row["log_type"], row["objectname"]) == ("WARNING", "t_slow")
    }
    assert warnings == {"Bronze", "Silver"}


def test_hooks_run_in_their_places_with_their_parameters(built):
    seen = [(kind, set(tables)) for kind, _, _, tables in built.calls]
    kinds = ["Prebronze", "Midbronze", "Postbronze", "Presilver", "Midsilver", "Postsilver"]
    assert seen == [(kind, set(TABLES[:n])) for kind, n in zip(kinds, (0, 1, 2, 2, 3, 4), strict=True)]
    assert {(call[1], call[2]) for call in built.calls} == {("007", "Files/Objects/hooked.yaml")}
    assert "timed out" in built.first.message("bronze_dbo_t_hanging")
    assert "giving up" in built.first.message("bronze_dbo_t_giving_up")


def test_a_notebook_replaces_a_layer(built):
    assert built.rows("Silver.dbo", "own_bronze", "sku") == built.rows("Silver.dbo", "own_silver", "sku") == [("N1",)]


def test_users_text_stays_text_and_nulls_warn(built):
    assert built.rows("Silver.dbo", "odd", 'it\'s_"x"', "order_typed") == [
        (None, None),
        (date(2024, 3, 1), "{{ a\n{% "),
    ]
    assert [r["status"] for node, r in built.second.results.items() if node.startswith("not_null")] == ["warn"] * 2
    node = json.loads((built.root / "target/manifest.json").read_text())["nodes"]["model.lakehouse.silver_dbo_t_odd"]
    assert node["description"].startswith(ODD)
    assert node["columns"]["sku"]["description"] == ODD
