"""What `check` says about rejects, rules and repairs, after real loads, and where it sends its findings."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from servers import free_port


def verdict(project, *, sweep=True):
    if sweep:
        project.command("sweep")
    result = project.command("check", "--json")
    found = json.loads(result.stdout)
    assert result.exit_code == bool(found["findings"])
    return [{each["kind"]: each["message"] for each in found[part]} for part in ("findings", "warnings")]


def rows(bad, total=100, value="x"):
    return "sku,qty\n" + "".join(f"P{n},{value if n < bad else n}\n" for n in range(total))


@pytest.mark.parametrize(("bad", "total", "fails"), [(11, 100, True), (10, 100, False), (99, 99, False)])
def test_check_fails_past_a_share_of_enough_new_rows(project, bad, total, fails):
    project.define("stock", ConversionViolationAction="setnull", KeepHistory=False)
    project.load("stock", rows(bad, total))
    findings, warnings = verdict(project)
    assert f"{bad} of {total} new rows lost a value" in (findings if fails else warnings)["rejects"]
    assert not (warnings if fails else findings)


def test_rejects_stand_through_an_idle_build_until_the_rows_are_corrected(project):
    rules = [
        {"Name": "not_negative", "Condition": "qty >= 0", "Action": "quarantine"},
        {"Name": "small", "Condition": "qty < 98"},
    ]
    project.define("stock", Expectations=rules)
    project.load("stock", rows(30, value="-1"))
    project.load("stock")
    findings, warnings = verdict(project)
    assert "rule not_negative (30)" in findings["rejects"]
    assert "small is broken by 2 of 100" in warnings["rule_broken"]
    assert "30 absent from Silver" in warnings["quarantined"]
    reconciled = project.rows("Meta.dbo", "row_count_reconciliation", "layer", "row_count", "quarantined", "status")
    assert reconciled == [("Bronze", 100, None, "match"), ("Silver", 70, 30, "explained")]

    project.write("dbt_project.yml", {"vars": {"row_count_reject_percent": 30}})
    assert not verdict(project, sweep=False)[0]
    project.load("stock", rows(0))
    assert verdict(project) == [{}, {}]


def test_a_rollback_is_not_taken_for_a_killed_build(project):
    project.define("stock")
    project.load("stock", rows(0, 1))
    project.load("stock", rows(0, 2), run_id="bad")
    project.command("sweep")
    assert project.command("rollback", "stock", "--run-id", "bad", "--yes").exit_code == 0
    findings, warnings = verdict(project, sweep=False)
    assert not findings and "Took back run bad" in warnings["rollback"]
    project.load("stock")
    assert list(verdict(project, sweep=False)[0]) == ["not_swept"]


def test_a_removed_object_is_called_removed(lake):
    lake.define("b", IsActive=False)
    lake.run().sweep({"Bronze.dbo.int_a": 5, "Bronze.dbo.int_b": 5}).run().sweep({}).commit()
    removed, inactive, _ = lake.command("check").stdout.splitlines()
    assert "removed from the metadata" in removed and "inactive" in inactive


def test_stale_events_are_explained_and_a_feed_may_vary_in_size(lake):
    for events in (1000, 1000, 3):
        lake.run().load("Bronze.dbo.feed", source_in=events, load_mode="changes").load("Bronze.his.feed", stale=2)
        lake.sweep({"Bronze.dbo.feed": events})
    assert lake.findings() == []
    lake.command("sweep")
    assert {(row["stale"], row["status"]) for row in lake.records("row_count_reconciliation")} == {(2, "explained")}


@pytest.fixture
def webhook():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.posts.append((self.path, json.loads(self.rfile.read(int(self.headers["Content-Length"])))))
            self.send_response(500 if "broken" in self.path else 200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.posts, server.address = [], f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_findings_are_sent_only_when_the_check_fails(lake, webhook, monkeypatch):
    monkeypatch.setenv("EASYFABRIC_NOTIFY", f"http://{webhook.address}/hook?sig=a%2Bb json://{webhook.address}/second")
    assert lake.run().sweep({}).commit().command("check").exit_code == 0
    assert webhook.posts == []
    lake.run().load("Bronze.dbo.int_a", "refused", "no file").sweep({}).commit()
    assert lake.command("check").exit_code == 1
    assert [path for path, _ in webhook.posts] == ["/hook?sig=a%2Bb", "/second"]
    message = webhook.posts[0][1]
    assert message["title"].startswith("sales: 1 finding needs attention")
    assert message["message"] == "refused: Bronze.dbo.int_a: no file"


def test_a_check_that_cannot_run_is_announced_too(lake, webhook):
    lake.write("metadata/config.yaml", "Lakehouses: [")
    assert lake.command("check", "--notify", f"json://{webhook.address}/").exit_code == 3
    assert "config.yaml" in webhook.posts[0][1]["message"]


def test_an_alert_that_fails_says_so_without_its_url(lake, webhook):
    urls = [f"json://{webhook.address}/broken/TOKEN", f"json://127.0.0.1:{free_port()}/TOKEN"]
    result = lake.command("check", "--notify", urls[0], "--notify", urls[1])
    assert result.exit_code == 1 and result.stderr.count("was not delivered") == 2
    unknown = lake.command("check", "--notify", "nosuchservice://TOKEN")
    assert unknown.exit_code == 2
    assert "TOKEN" not in result.output + unknown.output


def test_the_job_summary_gets_the_findings_as_text(lake, monkeypatch, tmp_path):
    summary = tmp_path / "summary.md"
    summary.write_text("earlier step\n")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary))
    lake.run().load("Bronze.dbo.int_a", "refused", "a\n```\n# b").sweep({}).commit().command("check")
    text = summary.read_text()
    assert text.startswith("earlier step\n\n### easyfabric check: 1 finding needs attention")
    assert text.endswith("\n````text\nrefused: Bronze.dbo.int_a: a\n```\n# b\n````\n")
