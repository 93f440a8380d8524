"""Meta and Gold tables that were deleted, put back from a copy, or lost data files."""

import shutil

import pytest
from projects import Project

from easyfabric import connect
from easyfabric.errors import LakehouseError
from easyfabric.report import refresh_monitoring
from easyfabric.report.logbook import private_database, rows
from easyfabric.report.monitoring import MODELS, render_model

HISTORY, CURRENT, OTHER = "Bronze.his.int_a", "Silver.dbo.int_a", "Silver.dbo.int_b"


def build(lake, counts, recovered=None, **run):
    lake.run(**run)
    if recovered:
        layer, schema, name = recovered.split(".")
        lake.event("Recovery", name, {"layer": layer, "schema": schema, "found": "restored"}, "Found it.", "WARNING")
    for table, count in counts.items():
        lake.load(table, live_keys=count)
    return lake.sweep(counts).commit()


def refresh(lake):
    warnings = []
    with private_database(lake.lakehouse) as con:
        refresh_monitoring(con, lake.lakehouse, {}, warnings.append)
    return warnings


def assert_models_equal_a_rebuild(lake):
    with lake.models_from_log() as con:
        for name in MODELS:
            stored, rebuilt = (
                sorted([str(value) for value in row.values()] for row in records)
                for records in (lake.records(name), rows(con, f"from {name}"))
            )
            assert stored and stored == rebuilt, name


def lose_a_file(folder):
    newest = max(folder.glob("*.parquet"), key=lambda file: file.stat().st_mtime_ns)
    newest.unlink()
    return newest.name


@pytest.mark.parametrize("run", [{}, {"run_id": "same", "activity_id": "same"}])
def test_a_recovery_is_named_once_until_the_next_build(lake, run):
    build(lake, {HISTORY: 5000, CURRENT: 1000, OTHER: 1000}, **run)
    after = {HISTORY: 300, CURRENT: 200, OTHER: 200}
    build(lake, after, recovered=HISTORY, **run)
    assert lake.findings() == [("recovered", HISTORY), ("drop", OTHER)]
    assert ("recovered", HISTORY) in lake.run().sweep(after).findings()
    lake.command("report")
    assert (lake.root / "target/report.html").read_text("utf-8").count('"kind":"recovered"') == 1
    assert build(lake, after, **run).findings() == []
    assert build(lake, after | {HISTORY: 299}, **run).findings() == [("history_shrank", HISTORY)]


def test_a_recovery_after_the_sweep_is_cleared_by_a_build_with_the_same_identifiers(lake):
    same = {"run_id": "same", "activity_id": "same"}
    build(lake, {CURRENT: 1}, **same)
    context = {"layer": "Meta", "schema": "dbo", "found": "missing", "after_sweep": True}
    assert lake.event("Recovery", "logs", context, log_type="WARNING").findings() == [("recovered", "Meta.dbo.logs")]
    assert build(lake, {CURRENT: 1}, **same).findings() == []


def test_a_lost_log_stands_until_every_object_has_loaded_again(lake):
    lake.define("a"), lake.define("b"), lake.define("c", IsActive=False)
    counts, lost = {CURRENT: 1, OTHER: 1}, [("recovered", "Meta.dbo.logs")]
    context = {"layer": "Meta", "schema": "dbo", "found": "restored", "after_sweep": True}
    assert build(lake, counts).event("Recovery", "logs", context, "It lacks 2.", "WARNING").findings() == lost
    assert lake.run().load("Gold.dbo.int_b").sweep({"Gold.dbo.int_b": 1}, scope="part").findings() == lost
    assert lake.run().load(CURRENT, live_keys=1).sweep(counts | {"Gold.dbo.int_b": 1}).findings() == lost
    assert "Build or load these again: 'int_b'." in lake.command("check").output
    assert lake.run().load(OTHER, live_keys=1).sweep(counts | {"Gold.dbo.int_b": 1}).findings() == []
    lake.define("added_later")
    assert lake.findings() == []


def test_a_sweep_that_row_counts_lacks_makes_no_table_absent(lake):
    for _ in range(2):
        build(lake, {CURRENT: 1})
    with lake.models_from_log() as con:
        first_only = "(from row_counts order by counted_at limit 1)"
        changes = rows(con, render_model("row_count_changes", {"logs": "logs", "row_counts": first_only}, {}))
    assert [(row["row_count"], row["anomaly"]) for row in changes] == [(1, None)]


def test_a_recovery_in_silver_does_not_excuse_bronze(lake):
    build(lake, {HISTORY: 5, CURRENT: 5})
    build(lake, {HISTORY: 4, CURRENT: 4}, recovered=CURRENT)
    assert lake.findings() == [("recovered", CURRENT), ("history_shrank", HISTORY)]


@pytest.mark.parametrize("table", ["", "logs", *MODELS])
@pytest.mark.parametrize("damage", ["deleted", "restored"])
def test_the_models_follow_the_log(lake, tmp_path, table, damage):
    folder = lake.root / "lakehouse/Meta/Tables/dbo" / table
    for count in (1000, 100, 3000):
        refresh(build(lake, {CURRENT: count}))
        if count == 1000:
            shutil.copytree(folder, tmp_path / "copy")
    shutil.rmtree(folder)
    if damage == "restored":
        shutil.copytree(tmp_path / "copy", folder)
    warnings = refresh(build(lake, {CURRENT: 1001}))
    assert_models_equal_a_rebuild(lake)
    found = [row["context"]["found"] for row in lake.logged("Recovery")]
    assert found == ([{"deleted": "missing"}.get(damage, damage)] if table == "logs" else [])
    assert len(warnings) == len(found)
    assert refresh(lake) == []


@pytest.mark.parametrize("table", MODELS)
def test_a_model_that_lost_files_is_rebuilt(lake, table):
    for count in (10, 11):
        refresh(build(lake, {CURRENT: count}))
    lost = lose_a_file(lake.root / "lakehouse/Meta/Tables/dbo" / table)
    (warning,) = refresh(lake)
    assert lost in warning
    assert_models_equal_a_rebuild(lake)
    assert lake.findings() == [("recovered", f"Meta.dbo.{table}")]


def test_a_log_that_lost_files_is_refused_and_still_takes_rows(lake):
    build(lake, {CURRENT: 1})
    folder = lake.root / "lakehouse/Meta/Tables/dbo/logs"
    (file,) = folder.glob("*.parquet")
    content = file.read_bytes()
    file.unlink()
    # Enough commits for the log to try to compact itself.
    for _ in range(41):
        build(lake, {CURRENT: 1})
    for command in (["check"], ["report"], ["sql", "from Meta.dbo.logs"]):
        result = lake.command(*command)
        assert (result.exit_code, file.name in result.stderr, "Restore the files" in result.stderr) == (4, True, True)
    lake.fill(CURRENT, 1)
    assert connect(lake.root).sql(f"select count(*) from {CURRENT}").fetchall() == [(1,)]
    file.write_bytes(content)
    assert len(lake.logged("Load")) == 42


def test_rejects_that_lost_files_are_refused_until_moved_away(project):
    project.define("stock", ConversionViolationAction="setnull")
    project.load("stock", "sku,qty\nA,x\n")
    lost = lose_a_file(project.path("Meta.dbo", "rejects"))
    with pytest.raises(LakehouseError, match=lost):
        project.load("stock", "sku,qty\nA,y\n")
    shutil.rmtree(project.path("Meta.dbo", "rejects"))
    project.load("stock")
    assert project.rows("Meta.dbo", "rejects", "value") == [("y",)]


def test_builds_after_damage_to_gold_and_meta(tmp_path, lake):
    project = Project(tmp_path / "project")
    lake.root = project.root
    lake.lakehouse = type(lake.lakehouse)(lake.manager.config)
    project.define("stock")
    project.deliver("stock", "sku,qty\nA,1\n")
    rows_of_silver = "select sku from {{ ref('silver_dbo_t_stock') }}"
    project.write("models/gold/whole.sql", rows_of_silver)
    for name in ("growing", "gone"):
        config = "{{ config(materialized='incremental', unique_key='sku') }}"
        project.write(f"models/gold/{name}.sql", config + rows_of_silver)
    assert project.easyfabric("build").code == 0

    lost = {name: lose_a_file(project.path("Gold.dbo", name)) for name in ("whole", "growing")}
    shutil.rmtree(project.path("Gold.dbo", "gone"))
    lose_a_file(project.path("Meta.dbo", "row_counts"))
    run = project.easyfabric("build")
    assert [node for node, result in run.results.items() if result["status"] == "error"] == ["growing"], run.output
    assert lost["growing"] in run.message("growing") and "--full-refresh" in run.message("growing")
    assert lost["whole"] in run.output
    assert project.rows("Gold.dbo", "whole", "sku") == project.rows("Gold.dbo", "gone", "sku") == [("A",)]
    assert sorted(lake.findings()) == [
        ("failed", "Gold.dbo.growing"),
        ("recovered", "Gold.dbo.gone"),
        ("recovered", "Gold.dbo.whole"),
        ("recovered", "Meta.dbo.row_counts"),
    ]
    assert_models_equal_a_rebuild(lake)

    log_file = lose_a_file(project.path("Meta.dbo", "logs"))
    project.deliver("stock", "sku,qty\nA,1\nB,1\n")
    run = project.easyfabric("build", "--full-refresh")
    assert log_file in run.message("row_count_log")
    assert project.rows("Gold.dbo", "growing", "sku") == [("A",), ("B",)]

    shutil.rmtree(project.path("Meta.dbo", "logs"))
    assert project.easyfabric("build").code == 0
    assert lake.findings() == [("recovered", "Meta.dbo.logs")]
    assert_models_equal_a_rebuild(lake)
