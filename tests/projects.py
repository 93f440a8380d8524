"""Scratch projects. `load` runs an object's steps in this process; `dbt` and `easyfabric` run the commands in forks."""

import json
import os
import shutil
import subprocess
import uuid
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import forks
import pyarrow as pa
import yaml
from click.testing import CliRunner
from deltalake import DeltaTable
from deltalake.exceptions import TableNotFoundError

from easyfabric import generator
from easyfabric.cli import main
from easyfabric.engines.database import open_database
from easyfabric.generator.new_project import create_project
from easyfabric.lake.lakehouse import Lakehouse
from easyfabric.load.nodes import load_table
from easyfabric.load.step import Step
from easyfabric.metadata import load_project
from easyfabric.runlog import RunLog, init_logging
from easyfabric.sql.objects import steps

REPOSITORY = Path(__file__).resolve().parent.parent
STAMP = "SYSTEMSTATETIMESTAMP"
TABLES = ("Bronze.dbo", "Bronze.his", "Silver.his", "Silver.dbo")


def column(name, kind="varchar(20)", key=False, **settings):
    return {"SourceColumn": name, "SourceDataType": kind, **({"IsPrimaryKey": True} if key else {}), **settings}


SKU_AND_QTY = [column("sku", key=True), column("qty", "int")]


@cache
def _database():
    return open_database(REPOSITORY)


def _copy(source, target):
    shutil.rmtree(target, ignore_errors=True)
    if source.exists():
        shutil.copytree(source, target)


@dataclass
class Run:
    code: int
    output: str
    results: dict

    def status(self, node):
        return self.results[node]["status"]

    def message(self, node):
        return self.results[node]["message"]


class Project:
    storage_options = None

    def __init__(self, root, sample=False):
        self.root = Path(root)
        self.warnings = []
        self.environment = {}
        if not (self.root / "dbt_project.yml").exists():
            create_project(self.root, sample=sample)

    def write(self, path, content):
        target = self.root / path
        target.parent.mkdir(parents=True, exist_ok=True)
        if not isinstance(content, str | bytes):
            content = yaml.safe_dump(content, sort_keys=False)
        target.write_bytes(content if isinstance(content, bytes) else content.encode())
        return target

    def unpack(self, fixture):
        """Add what a release wrote, from tests/fixtures."""
        shutil.unpack_archive(REPOSITORY / f"tests/fixtures/{fixture}.zip", self.root)

    def define(self, name, columns=SKU_AND_QTY, connection=None, **settings):
        """An object called `name`, which reads the CSV files in its own folder."""
        files = {"ConnectionName": name, "ConnectionType": "fabricfiles", "BronzeFolder": name, "FileType": "csv"}
        self.write(f"metadata/Connections/{name}.yaml", files | {"ConnectionPrefix": "t"} | (connection or {}))
        table = {"Connection": name, "SourceTable": "*.csv", "DataPlatformObjectname": name, "Columns": columns}
        self.write(f"metadata/Objects/{name}.yaml", {"Table": table | settings})

    def deliver(self, name, files):
        """Replace the object's files. Text alone is delivered as data.csv."""
        shutil.rmtree(self.root / "lakehouse/Bronze/Files" / name, ignore_errors=True)
        for filename, content in (files if isinstance(files, dict) else {"data.csv": files}).items():
            self.write(f"lakehouse/Bronze/Files/{name}/{filename}", content)

    def load(self, name, files=None, only=TABLES, allow_deletes=False, run_id=None, **requests):
        init_logging(run_id=run_id or uuid.uuid4().hex)
        if files is not None:
            self.deliver(name, files)
        project = load_project(self.root)
        table = next(table for table in project.objects if table.name in (name, f"t_{name}"))
        lakehouse = Lakehouse(project.config)
        log = RunLog(lakehouse)
        try:
            for layer, schema in steps(table):
                if f"{layer}.{schema}" in only:
                    with _database().cursor() as con:
                        step = Step(table, con, lakehouse, log, self.warnings.append, allow_deletes, **requests)
                        load_table(step, layer, schema)
        finally:
            log.flush()

    def generate(self):
        files = generator.render(load_project(self.root))
        generator.apply(self.root, generator.pending_changes(self.root, files))

    def start(self, program, *arguments, forked=False, **options):
        environment = os.environ | {"DBT_USE_COLORS": "false"} | self.environment
        command = forks.true_command(program, *arguments)
        if forked:
            command = forks.command(program, *arguments, environment=environment)
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "stdin": subprocess.PIPE}
        return subprocess.Popen(command, cwd=self.root, env=environment, text=True, **pipes | options)

    def _run(self, program, *arguments, typed=""):
        artifact = self.root / "target/run_results.json"
        before = artifact.stat().st_mtime_ns if artifact.exists() else None
        process = self.start(program, *arguments, forked=True)
        output, _ = process.communicate(typed)
        is_new = artifact.exists() and artifact.stat().st_mtime_ns != before
        results = json.loads(artifact.read_text(encoding="utf-8"))["results"] if is_new else []
        return Run(process.returncode, output, {result["unique_id"].split(".")[2]: result for result in results})

    def easyfabric(self, *arguments, typed=""):
        return self._run("easyfabric", *arguments, typed=typed)

    def dbt(self, *arguments):
        return self._run("dbt", *arguments, "--profiles-dir", "profiles")

    def command(self, *arguments, typed=None):
        """An easyfabric command in this process, for those that do not start dbt."""
        environment = {"EASYFABRIC_PROJECT": str(self.root)} | self.environment
        return CliRunner().invoke(main, list(map(str, arguments)), typed, environment, catch_exceptions=False)

    def path(self, table, name):
        layer, schema = table.split(".")
        folder = self.root / "lakehouse" / layer / "Tables" / schema
        return folder / (f"t_{name}" if (self.root / f"metadata/Objects/{name}.yaml").exists() else name)

    def delta(self, table, name):
        try:
            return DeltaTable(self.path(table, name), storage_options=self.storage_options)
        except TableNotFoundError:
            return None

    def records(self, table, name):
        """Read by delta-rs, not by our own reader."""
        delta = self.delta(table, name)
        return pa.RecordBatchReader.from_stream(delta.scan()).read_all().to_pylist() if delta else []

    def rows(self, table, name, *columns):
        return sorted((tuple(row[c] for c in columns) for row in self.records(table, name)), key=repr)

    def history(self, name, *columns, layer="Bronze"):
        """Each load's rows in order, as '+' or '-' and the values."""
        loads = {}
        for row in self.records(f"{layer}.his", name):
            loads.setdefault(abs(row[STAMP]), []).append(("+" if row[STAMP] > 0 else "-", *(row[c] for c in columns)))
        return [sorted(loads[stamp], key=repr) for stamp in sorted(loads)]

    def back_up(self, *parts, to="backup"):
        """Copy folders of the lakehouse aside. One that does not exist is remembered as absent."""
        for part in parts:
            _copy(self.root / "lakehouse" / part, self.root / to / part)

    def restore(self, *parts, source="backup"):
        for part in parts:
            _copy(self.root / source / part, self.root / "lakehouse" / part)

    def versions(self, name, tables=TABLES):
        return [delta.version() if (delta := self.delta(table, name)) else None for table in tables]

    def loads(self, name, table):
        """The contexts of a table's Load rows, oldest first."""
        rows = sorted(self.records("Meta.dbo", "logs"), key=lambda row: row["log_timestamp"])
        wanted = [row for row in rows if row["log_type"] == "EVENT" and row["objectname"] in (name, f"t_{name}")]
        contexts = [json.loads(row["log_context"]) for row in wanted if row["log_category"] == "Load"]
        return [context for context in contexts if f"{context['layer']}.{context['schema']}" == table]
