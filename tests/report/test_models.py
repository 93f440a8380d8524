import random
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import pyarrow as pa
import pytest
import yaml
from deltalake import DeltaTable

from easyfabric import bundled
from easyfabric.lake.upkeep import compaction
from easyfabric.report import refresh_monitoring
from easyfabric.report.latest import create_latest_tables
from easyfabric.report.logbook import private_database, rows
from easyfabric.report.monitoring import MODELS


def refresh(lake):
    with private_database(lake.lakehouse) as con:
        refresh_monitoring(con, lake.lakehouse, {})


def from_log(lake, sql):
    with lake.commit().models_from_log() as con:
        return con.execute(sql).fetchall()


def assert_stored_equals_rebuilt(lake):
    with lake.models_from_log() as con:
        for name in MODELS:
            stored, rebuilt = lake.records(name), rows(con, f"from {name}")
            assert stored
            assert sorted(map(as_text, stored)) == sorted(map(as_text, rebuilt)), name


def as_text(row):
    return [str(value) for value in row.values()]


def test_anomalies(lake):
    cases = {
        "Silver.dbo.steady": ([1000, 1010, 990, 1005], [None] * 4),
        "Silver.dbo.drop": ([1000, 1000, 499, 499], [None, None, "drop", None]),
        "Silver.dbo.half": ([1000, 1000, 500, 500], [None] * 4),
        "Silver.dbo.jump": ([1000, 2001, 2002, 2003], [None, "jump", None, None]),
        "Silver.dbo.recovers": ([1000, 10, 1000, 1000], [None, "drop", None, None]),
        "Silver.dbo.spike": ([1000, 9000, 1000, 1000], [None, "jump", None, None]),
        "Silver.dbo.zero": ([20, 20, 0, 0], [None, None, "gone_to_zero", None]),
        "Silver.dbo.tiny": ([3, 40, 2, 0], [None] * 4),
        "Silver.dbo.explodes": ([3, 3, 3, 5000], [None, None, None, "jump"]),
        "Bronze.his.shrinks": ([3, 4, 3, 3], [None, None, "history_shrank", None]),
        "Gold.dbo.leaves": ([5, 5, None, None], [None, None, "not_counted"]),
        "Gold.dbo.returns": ([5, None, 5, 5], [None, "not_counted", None, None]),
    }
    for day in range(4):
        lake.run().sweep({table: counts[day] for table, (counts, _) in cases.items() if counts[day] is not None})
    found = from_log(
        lake,
        "select concat_ws('.', layer, schema_name, objectname), list(anomaly order by counted_at) "
        "from row_count_changes group by 1",
    )
    assert dict(found) == {table: anomalies for table, (_, anomalies) in cases.items()}


def test_the_baseline_leaves_out_the_sweep_that_is_judged(lake):
    for count in (100, 200, 600):
        lake.run().sweep({"Gold.dbo.a": count})
    sql = "select baseline_count, row_change from row_count_changes order by counted_at"
    assert from_log(lake, sql) == [(None, None), (100, 100), (150, 400)]


def test_a_rollback_or_rebuild_explains_only_its_own_rows(lake):
    tables = ["Bronze.his.exact", "Silver.his.exact", "Bronze.his.more", "Silver.his.more"]
    lake.run().sweep(dict.fromkeys(tables, 10))
    lake.run().event("Rollback", "exact", {"removed": 4}).event("Rollback", "more", {"removed": 3})
    lake.load("Silver.his.exact", rebuilt=True).load("Silver.his.more", rebuilt=False).sweep(dict.fromkeys(tables, 6))
    lake.run().sweep(dict.fromkeys(tables, 6) | {"Bronze.his.exact": 5})
    sql = "select layer, objectname, row_count from row_count_changes where anomaly = 'history_shrank' order by all"
    assert from_log(lake, sql) == [("Bronze", "exact", 5), ("Bronze", "more", 6), ("Silver", "more", 6)]


def test_reconciliation(lake):
    lake.run("first")
    for name in ("refused", "unchanged", "reused"):
        lake.load(f"Bronze.dbo.{name}", source_in=10)
    lake.load("Silver.dbo.by_notebook", live_keys=3)
    lake.run("last", days=0).load("Bronze.dbo.reused", source_in=3)
    lake.run("between", days=0).load("Bronze.dbo.reused", source_in=10)
    lake.run("last").load("Bronze.dbo.refused", "refused").load("Bronze.dbo.unchanged", "unchanged")
    lake.load("Bronze.dbo.each", source_in=1).load("Bronze.dbo.each", source_in=10)
    lake.load("Bronze.dbo.explained", source_in=15, filtered=2, deduplicated=4, notebook_change=1, rows=10)
    lake.load("Bronze.dbo.dropped", source_in=11, rows=10).load("Bronze.dbo.replaced", rows=10)
    lake.load("Silver.dbo.keys", live_keys=9).load("Silver.dbo.by_notebook").load("Gold.dbo.fact", rows=10)
    expected = {
        "Bronze.dbo.refused": ("match", "first", 0),
        "Bronze.dbo.unchanged": ("match", "first", 0),
        "Bronze.dbo.reused": ("match", "between", 0),
        "Bronze.dbo.each": ("match", "last", 0),
        "Bronze.dbo.explained": ("explained", "last", 0),
        "Bronze.dbo.dropped": ("mismatch", "last", -1),
        "Bronze.dbo.replaced": ("match", "last", 0),
        "Bronze.dbo.foreign": ("no_expectation", None, None),
        "Silver.dbo.keys": ("mismatch", "last", 1),
        "Silver.dbo.by_notebook": ("no_expectation", "last", None),
        "Gold.dbo.fact": ("match", "last", 0),
    }
    lake.sweep(dict.fromkeys(expected, 10)).run("later").load("Gold.dbo.fact", rows=99)
    sql = "select layer || '.dbo.' || objectname, (status, load_run_id, unexplained) from row_count_reconciliation"
    assert dict(from_log(lake, sql)) == expected


def test_no_row_is_lost_or_doubled_by_a_reused_run_id_or_a_clock_that_goes_back(lake):
    for days, count in ((5, 1), (0, 1), (-3, 2)):
        refresh(lake.run("nightly", "load", days).sweep({"Gold.dbo.a": count}).commit())
    versions = [DeltaTable(lake.uri(f"Meta.dbo.{name}")).version() for name in MODELS]
    refresh(lake)
    assert [DeltaTable(lake.uri(f"Meta.dbo.{name}")).version() for name in MODELS] == versions
    assert [len(lake.records(name)) for name in MODELS] == [3] * 4


def test_increments_add_up_to_a_rebuild(lake, monkeypatch):
    # The tables grow past this, so they are read both from a copy and from their files.
    monkeypatch.setattr("easyfabric.report.refresh._MOST_ROWS_COPIED", 30)
    monkeypatch.setattr(compaction, "SMALL_FILES_ALLOWED", 4)
    dice = random.Random(5)
    tables = ["Bronze.dbo.a", "Bronze.his.a", "Silver.dbo.a", "Gold.dbo.b"]
    lake.run().event("RowCount", "junk", "not JSON").event("Load", "a", "{").event("Sweep", None, "[]")
    for _ in range(6):
        for _ in range(dice.randint(1, 5)):
            lake.run().load(tables[0], source_in=dice.choice([200, 900]))
            lake.sweep(
                {table: dice.choice([0, 200, 900]) for table in dice.sample(tables, 3)},
                dice.choice(["project", "part"]),
            )
        refresh(lake.commit())
    assert_stored_equals_rebuilt(lake)
    assert len(DeltaTable(lake.uri("Meta.dbo.row_counts")).file_uris()) < 4


def test_an_increment_looks_as_far_back_as_each_table_needs(lake):
    lake.run().sweep({})
    lake.run().load("Bronze.dbo.still", source_in=500).load("Bronze.his.still", stale=2)
    lake.load("Bronze.dbo.feed", source_in=500, load_mode="changes")
    for day in range(20):
        lake.run().load("Bronze.dbo.daily", source_in=1000 + day)
        rare = {"Gold.dbo.rare": 1000 + day} if day < 9 else {}
        lake.sweep({"Bronze.dbo.daily": 1000 + day, "Bronze.dbo.still": 500, "Bronze.dbo.feed": 500, **rare})
    refresh(lake.commit())
    # A slow run counts after a quicker one has loaded, counted and been stored.
    lake.run("slow", "slow").load("Bronze.dbo.daily", source_in=1)
    lake.run().load("Bronze.dbo.daily", source_in=2).sweep({"Bronze.dbo.daily": 2}, "part")
    refresh(lake.commit())
    counts = {"Bronze.dbo.daily": 1, "Bronze.dbo.still": 500, "Bronze.dbo.feed": 5, "Gold.dbo.rare": 10}
    refresh(lake.run("slow", "slow").sweep(counts).commit())
    refresh(lake.run().sweep({}).commit())
    assert_stored_equals_rebuilt(lake)

    paired = {row["objectname"]: row for row in lake.records("row_count_reconciliation") if row["run_id"] == "slow"}
    assert (paired["daily"]["expected_count"], paired["still"]["stale"]) == (1, 2)
    changes = {row["objectname"]: row for row in lake.records("row_count_changes") if row["run_id"] == "slow"}
    assert (changes["rare"]["baseline_count"], changes["rare"]["anomaly"]) == (1005, "drop")
    assert changes["feed"]["anomaly"] is None
    assert [row["anomaly"] for row in lake.records("row_count_changes")].count("not_counted") == 5


@pytest.mark.parametrize("seed", range(4))
def test_the_rows_that_check_judges_are_those_of_the_whole_models(lake, seed):
    dice = random.Random(seed)
    tables = ["Bronze.dbo.a", "Bronze.his.a", "Silver.dbo.a", "Bronze.dbo.b", "Gold.dbo.b"]
    for _ in range(40):
        lake.run(*dice.choice([(), (), ("same", "same"), ("same",)]))
        for table in dice.sample(tables, dice.randint(0, 3)):
            count = dice.choice([None, 200, 900])
            lake.load(table, dice.choice(["loaded", "unchanged", "failed"]), rows=count, live_keys=count)
        counts = {table: dice.choice([0, 200, 900]) for table in dice.sample(tables, 4)}
        lake.sweep(counts, dice.choice(["project", "part"]))
    with lake.commit().models_from_log() as con:
        create_latest_tables(con, {})
        whole = {
            "last_reconciliation": "from row_count_reconciliation "
            "where counted_at >= (select project_sweep from moments) "
            "qualify counted_at = max(counted_at) over (partition by objectname, layer)",
            "recent_changes": "from row_count_changes "
            "where counted_at >= (select least(project_sweep, last_load) from moments)",
        }
        for name, expected in whole.items():
            assert sorted(map(as_text, rows(con, f"from {name}"))) == sorted(map(as_text, rows(con, expected))) != []


def test_refreshes_at_once_add_each_row_once(lake):
    for _ in range(2):
        lake.run().load("Gold.dbo.a", rows=1).sweep({"Gold.dbo.a": 1}).commit()
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(refresh, [lake] * 4))
    assert_stored_equals_rebuilt(lake)


def test_every_column_is_described(lake):
    models = yaml.safe_load((bundled.path("models/monitoring") / "monitoring.yml").read_text("utf-8"))["models"]
    with lake.models_from_log() as con:
        columns = {name: con.sql(f"from {name}").columns for name in MODELS}
    assert {model["name"]: [column["name"] for column in model["columns"]] for model in models} == columns


def test_the_documented_query_runs(lake):
    page = (Path(__file__).parents[2] / "docs/reference/row-counts.md").read_text("utf-8")
    (twin,) = re.findall(r"```sql\n-- DuckDB\n(.*?)```", page, re.DOTALL)
    lake.run("r1").sweep({"Bronze.dbo.a": 1, "Bronze.his.a": 3_000_000_000, "Silver.dbo.a": 2}).commit()
    with duckdb.connect() as con:
        con.register("found", pa.Table.from_pylist(lake.records("logs")))
        con.execute("attach ':memory:' as Meta; create schema Meta.dbo; create table Meta.dbo.logs as from found")
        found = sorted(row[1:] for row in con.execute(twin).fetchall())
    assert found == [("r1", "a", "Bronze", 1, 3_000_000_000), ("r1", "a", "Silver", 2, None)]
