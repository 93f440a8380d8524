"""The notebook's jobs where a step fails in ways that a real night does not show."""

import json
import os
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from easyfabric.deploy import jobs, model_refresh
from easyfabric.lake.stores import credentials

REFRESHES = "/groups/W/datasets/D/refreshes"


@pytest.fixture
def night(tmp_path, monkeypatch):
    """Runs a job whose commands end with the given codes. One server plays Power BI and takes the alerts."""
    from projects import Project

    answers = {
        "GET /groups/W/datasets": [(200, {"value": [{"id": "D", "name": "Shop"}]})],
        f"POST {REFRESHES}": [(202, {})],
        f"GET {REFRESHES}/R": [(202, {"status": "Unknown"}), (200, {"status": "Completed"})],
    }
    alerts, commands = [], []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            sent, status, body = self.rfile.read(int(self.headers.get("Content-Length", 0))), 200, {}
            if self.path == "/alerts":
                alerts.append(json.loads(sent)["title"])
            elif self.headers["Authorization"] == "Bearer pbi":
                status, body = answers[f"{self.command} {self.path}"].pop(0)
            self.send_response(status)
            self.send_header("Location", f"{REFRESHES}/R")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        do_POST = do_GET

    def run(job, **codes):
        def command(arguments):
            commands.append(" ".join(arguments[4:]))
            return SimpleNamespace(returncode=codes.get(arguments[4].replace("-", "_"), 0))

        monkeypatch.setattr(jobs, "subprocess", SimpleNamespace(run=command))
        return jobs.run_job(tmp_path, job)

    project = Project(tmp_path / "project/shop")
    project.write("metadata/dp.prod.yaml", {"Lakehouses": [{"Layer": "Gold", "Workspace": "sales"}]})
    project.write(
        "metadata/Models/Shop/model.yaml", [{"Table": {"Name": "total", "SourceTable": "total", "TableType": "Fact"}}]
    )
    settings = {"name": "shop", "target": "prod", "key_vault": "v", "vault_variables": []}
    (tmp_path / "settings.json").write_text(json.dumps(settings | {"variables": {"EASYFABRIC_ENV": "prod"}}))
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        secrets = SimpleNamespace(getToken=str, getSecret=lambda vault, name: f"{url}/alerts")
        runtime = SimpleNamespace(context={"currentWorkspaceId": "W"})
        monkeypatch.setitem(sys.modules, "notebookutils", SimpleNamespace(credentials=secrets, runtime=runtime))
        monkeypatch.setattr(credentials._FABRIC_API_TOKEN, "renew_at", 0)
        monkeypatch.setattr(model_refresh, "API", url)
        monkeypatch.setattr(model_refresh, "POLL_SECONDS", 0)
        monkeypatch.setattr(os, "environ", os.environ | {"NO_PROXY": "127.0.0.1"})
        monkeypatch.chdir(tmp_path)
        yield SimpleNamespace(run=run, answers=answers, alerts=alerts, commands=commands)
        server.shutdown()


@pytest.mark.parametrize(
    ("codes", "alerted"),
    [
        ({}, None),
        ({"build": 1, "check": 1}, None),
        ({"build": -9}, "build"),
        ({"check": -9}, "check"),
        ({"check": 1, "refresh_endpoints": 4}, "check, refresh-endpoints"),
    ],
)
def test_every_step_runs_and_what_check_did_not_report_is_sent(night, codes, alerted):
    assert night.run("build", **codes) == bool(codes)
    assert night.commands == [
        "build --target=prod",
        "check --target=prod",
        "refresh-endpoints --target=prod --if-allowed",
    ]
    assert not any(night.answers.values())
    assert night.alerts == ([f"shop: The job build failed in: {alerted}."] if alerted else [])


def test_a_model_that_is_not_refreshed_fails_the_night(night, capsys):
    night.answers[f"GET {REFRESHES}/R"] = [(200, {"status": "Failed", "messages": [{"message": "duplicate 'Ann'"}]})]
    assert (night.run("build"), night.alerts) == (1, ["shop: The job build failed in: refresh-models."])
    output = capsys.readouterr().out
    assert "Shop was not refreshed. Its status is Failed" in output and "Ann" not in output


def test_upkeep_verifies_after_a_failed_maintain(night):
    assert (night.run("upkeep", maintain=1), night.commands[-1]) == (1, "verify --target=prod")
    assert night.alerts == ["shop: The job upkeep failed in: maintain."]


def test_shards_only_load_and_the_job_after_them_checks_the_night(night):
    assert (night.run("load 2/4", load=1), night.commands) == (1, ["load --shard 2/4 --target=prod"])
    assert night.run("models") == 0
    assert night.commands[1:3] == ["build --exclude tag:bronze tag:silver --target=prod", "check --target=prod"]
    assert (night.run("load", load=1, check=1), night.commands[-3]) == (1, "load --target=prod")
    assert night.alerts == ["shop: The job load 2/4 failed in: load."]


def test_an_unknown_job_runs_nothing(night, capsys):
    assert (night.run("Build "), night.commands) == (2, [])
    assert "Give one of build, load, models, upkeep, doctor" in capsys.readouterr().out
