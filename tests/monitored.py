"""A project whose tables and log a test writes directly, without dbt."""

import json
import uuid
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest
import yaml
from click.testing import CliRunner
from deltalake import DeltaTable, write_deltalake

from easyfabric import ConfigManager
from easyfabric.lake.lakehouse import Lakehouse
from easyfabric.lake.logtable import append_rows
from easyfabric.report.logbook import open_logbook
from easyfabric.report.monitoring import MODELS, render_model
from easyfabric.report.verdict import Criteria
from easyfabric.runlog import LOG_COLUMNS, identity, log_table

START = datetime(2025, 1, 1, tzinfo=UTC)


@pytest.fixture
def lake(tmp_path, monkeypatch):
    """In a process that has not logged yet."""
    monkeypatch.setattr(identity, "_current", None)
    monkeypatch.setattr(identity, "_assigned", {})
    for name in ("RUN_ID", "ACTIVITY_ID", "PARENT_RUN_ID", "LAKEHOUSE", "PROJECT"):
        monkeypatch.delenv(f"EASYFABRIC_{name}", raising=False)
    return Monitored(tmp_path / "sales")


class Monitored:
    def __init__(self, root):
        self.root = root
        self.write("metadata/Connections/int.yaml", {
            "ConnectionName": "int", "ConnectionPrefix": "int", "ConnectionType": "fabricfiles", "FileType": "csv"
        })  # fmt: skip
        self.lakehouse = Lakehouse(self.manager.config)
        self.now = START
        self.run_id = self.activity_id = None
        self._story = []

    @property
    def manager(self):
        return ConfigManager(self.root)

    def write(self, path, content):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(content if isinstance(content, str) else yaml.safe_dump(content), "utf-8")

    def define(self, path, **settings):
        columns = [{"SourceColumn": "id", "SourceDataType": "int", "IsPrimaryKey": True}]
        table = {"Connection": "int", "SourceTable": path.rpartition("/")[2] + ".csv", "Columns": columns}
        self.write(f"metadata/Objects/{path}.yaml", {"Table": table | settings})

    def uri(self, table):
        return self.lakehouse.table(*table.split(".")).uri

    def fill(self, table, rows):
        write_deltalake(self.uri(table), pa.table({"id": pa.array(range(rows), pa.int64())}), mode="overwrite")

    def records(self, name):
        return pa.table(DeltaTable(self.uri(f"Meta.dbo.{name}")).scan().read_all()).to_pylist()

    def logged(self, category):
        rows = sorted(self.records("logs"), key=lambda row: (row["log_timestamp"], row["objectname"] or ""))
        return [row | {"context": json.loads(row["log_context"])} for row in rows if row["log_category"] == category]

    @contextmanager
    def models_from_log(self):
        """Yield a database in which every monitoring model is worked out from the whole log."""
        with open_logbook(self.lakehouse) as logbook:
            con = logbook(Criteria())
            for name in MODELS[2:]:
                query = render_model(name, {known: known for known in ("logs", *MODELS)}, {})
                con.execute(f"create temp view {name} as {query}")
            yield con

    def command(self, *arguments):
        from easyfabric.cli import main

        return CliRunner().invoke(main, arguments, env={"EASYFABRIC_PROJECT": str(self.root)}, catch_exceptions=False)

    # The rest tells a story in log rows, which `commit` writes.

    def run(self, run_id=None, activity_id=None, days=1):
        self.run_id, self.activity_id = run_id or str(uuid.uuid4()), activity_id or str(uuid.uuid4())
        self.now += timedelta(days=days)
        return self

    def event(self, category, name, context, message="", log_type="EVENT", same_moment=False):
        self.now += timedelta(milliseconds=not same_moment)
        text = context if isinstance(context, str) else json.dumps(context)
        self._story.append(
            (self.now, log_type, category, "dbt", name, message, text, self.run_id, self.activity_id, None)
        )
        return self

    def load(self, table, status="loaded", message="", **facts):
        layer, schema, name = table.split(".")
        return self.event("Load", name, {"layer": layer, "schema": schema, "status": status, **facts}, message)

    def sweep(self, counts, scope="project"):
        self.event("Sweep", None, {"scope": scope}, log_type="INFO")
        objects = {}
        for table, rows in counts.items():
            layer, schema, name = table.split(".")
            objects.setdefault(name, {}).setdefault(layer, {"layer": layer})[schema] = rows
        for name, layers in objects.items():
            self.event("RowCount", name, {"objectname": name, "row_counts": list(layers.values())}, same_moment=True)
        return self

    def commit(self):
        if self._story:
            append_rows(log_table(self.lakehouse), LOG_COLUMNS, self._story)
            self._story = []
        return self

    def findings(self):
        result = self.commit().command("check", "--json")
        assert result.exit_code in (0, 1), result.output
        verdict = json.loads(result.stdout)
        assert verdict["ok"] == (result.exit_code == 0) == (not verdict["findings"])
        return [(finding["kind"], finding["table"]) for finding in verdict["findings"]]
