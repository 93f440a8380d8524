import shutil

from deltalake import DeltaTable
from monitored import START

from easyfabric.lake import session
from easyfabric.report.monitoring import MODELS
from easyfabric.report.refresh import refresh_monitoring


def refresh(lake):
    warnings = []
    with session.connect(lake.root) as con:
        refresh_monitoring(con, lake.commit().lakehouse, {}, warnings.append)
    return warnings


def contents(lake, name):
    return sorted(lake.records(name), key=repr)


def forty_days(lake):
    """`daily` loads each day and ends in a drop. `stuck` loads once, and is refused on the second day."""
    for day in range(40):
        rows = 1000 + day if day < 39 else 10
        lake.run().load("Bronze.dbo.int_daily", source_in=rows, rows=rows)
        lake.load("Bronze.his.int_daily", delivery=day + 1, inserted=1, updated=0, deleted=0)
        lake.load(
            "Silver.dbo.int_daily", *(() if day < 3 else ("unchanged",)), **({"live_keys": day} if day < 3 else {})
        )
        if day < 2:
            lake.load("Bronze.dbo.int_stuck", "refused" if day else "loaded", **({} if day else {"rows": 5}))
        result = {"unique_id": "test.a", "name": "a", "status": ["pass", "pass", "fail", "skipped"][min(day, 3)]}
        lake.event("Test", "int_daily", result)
        lake.event("Load", "int_daily", {}, "A warning.", log_type="WARNING")
        lake.sweep({"Bronze.dbo.int_daily": rows, "Silver.dbo.int_daily": min(day, 2), "Bronze.dbo.int_stuck": 5})
    assert refresh(lake) == []


def test_a_thinned_log_gives_the_same_findings_and_keeps_every_load_of_history(lake):
    forty_days(lake)
    findings, before = lake.findings(), {name: contents(lake, name) for name in ("logs", *MODELS)}
    assert {"refused", "test_failed", "drop"} <= {kind for kind, _ in findings}

    assert lake.command("maintain").exit_code == 0
    assert "would delete old rows: 0\n" in lake.command("maintain", "--thin-log-days", "36500", "--dry-run").stdout
    # 9 counts, 9 landings, 2 + 6 loads of Silver, and 1 + 36 test results.
    assert "would delete old rows: 63\n" in lake.command("maintain", "--thin-log-days", "7", "--dry-run").stdout
    assert contents(lake, "logs") == before["logs"]

    assert "logs: delete old rows: 63\n" in lake.command("maintain", "--thin-log-days", "7").stdout
    assert len(lake.records("logs")) == len(before["logs"]) - 63
    assert [row["context"]["delivery"] for row in lake.logged("Load") if "delivery" in row["context"]] == [
        *range(1, 41)
    ]
    assert DeltaTable(lake.uri("Meta.dbo.logs")).metadata().configuration["delta.appendOnly"] == "true"
    assert (refresh(lake), lake.findings()) == ([], findings)
    kept = {
        name: [
            row
            for row in before[name]
            if row["objectname"] == "int_stuck" or ((row.get("counted_at") or row["log_timestamp"]) - START).days >= 10
        ]
        for name in MODELS
    }
    assert {name: contents(lake, name) for name in MODELS} == kept

    shutil.rmtree(lake.uri("Meta.dbo.row_count_reconciliation"))
    assert (refresh(lake), contents(lake, "row_count_reconciliation")) == ([], kept["row_count_reconciliation"])
    assert "delete old rows: 0\n" in lake.command("maintain", "--thin-log-days", "7").stdout


def test_thinning_is_refused_for_recent_days_and_for_one_object(lake):
    assert lake.command("maintain", "--thin-log-days", "0").exit_code == 2
    assert "covers the whole log" in lake.command("maintain", "daily", "--thin-log-days", "30").output


def test_thinning_keeps_the_shards_from_the_last_old_night_on(lake):
    for _ in range(3):
        for shard in (1, 2):
            lake.run(days=int(shard == 1))
            for status in ("started", "passed"):
                lake.event("LoadRun", None, {"status": status, "shard": shard, "shards": 2}, log_type="INFO")
    lake.commit()
    assert lake.command("maintain", "--thin-log-days", "7").exit_code == 0
    assert [row["context"]["shard"] for row in lake.logged("LoadRun")] == [1, 1, 2, 2]
