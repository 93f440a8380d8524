"""A project with orders, their payments and three Gold tables, beside the model of what they should hold."""

import json
import os
import random
from collections import Counter
from contextlib import nullcontext
from itertools import count

import pytest
from combination.api_source import ApiSource, ODataSource
from combination.feed_sources import DeltaSource, MirroringSource, SynapseLinkSource
from combination.model import UNCHANGED, Definition, Mode, Model
from combination.nested_source import NestedSource
from combination.server_sources import MySqlSource, SftpSource
from combination.source import Source
from dimensions import GoldModel
from facts import Fact, changed, key_of
from projects import STAMP, TABLES, Project, column

from easyfabric.errors import ConversionFailed, EasyFabricError

_FEED = {"load": "changes", "deletes_absent_keys": False}
MODES = {
    "snapshot together": Mode(),
    "feed with a sequence, each": Mode(**_FEED, files="each", is_sequenced=True),
    "cursor with deletes": Mode("cursor", None),
    "snapshot eachdate": Mode(files="eachdate"),
    "no history, latest": Mode(files="latest", keeps_history=False),
    "feed in file order": Mode(**_FEED, files="each"),
    "snapshot each": Mode(files="each"),
    "cursor without deletes": Mode("cursor", None, deletes_absent_keys=False),
    "snapshot latest": Mode(files="latest"),
    "feed with a sequence, together": Mode(**_FEED, is_sequenced=True),
    "no history, together": Mode(keeps_history=False),
    "debezium": Mode(**_FEED, files="each", feed_format="debezium"),
    "dms": Mode(**_FEED, files="each", feed_format="dms"),
    "snapshot of an API": Mode(files=None),
    "cursor on OData": Mode("cursor", None),
    "mirroring": Mode(**_FEED, files="each", feed_format="mirroring"),
    "synapselink": Mode(**_FEED, files="each", feed_format="synapselink", is_sequenced=True),
    "delta": Mode(**_FEED, files="each", feed_format="delta"),
    "nested JSON": Mode(),
    "snapshot on SFTP": Mode(),
    "feed on SFTP": Mode(**_FEED, files="each", is_sequenced=True),
    "snapshot of MySQL": Mode(files=None),
    "cursor on MySQL": Mode("cursor", None),
}
# The modes that have a source of their own.
SOURCES = {
    "snapshot of an API": ApiSource,
    "cursor on OData": ODataSource,
    "mirroring": MirroringSource,
    "synapselink": SynapseLinkSource,
    "delta": DeltaSource,
    "nested JSON": NestedSource,
    "snapshot on SFTP": SftpSource,
    "feed on SFTP": SftpSource,
    "snapshot of MySQL": MySqlSource,
    "cursor on MySQL": MySqlSource,
}
_CURRENT, _VERSIONS = '"Silver"."dbo"."t_{object}"', '"Silver"."his"."t_{object}"'
# Each dimension's settings and SQL. The first number in a business key is that of the order.
DIMENSIONS = {
    "d_plain": ({"business_key": "id"}, f"select cast(id as int) as id, {{name}} as name from {_CURRENT}"),
    "d_computed": (
        {"business_key": "label"},
        f"select 'order ' || cast(id as int) as label, lower({{name}}) as small, {{name}} as name from {_CURRENT}",
    ),
    "d_versions": (
        {"business_key": "code", "valid_from": "valid_from"},
        f"select code, {{name}} as name, strptime(cast({STAMP} as varchar), '%Y%m%d%H%M%S') as valid_from "
        f"from {_VERSIONS} where {STAMP} > 0",
    ),
}
FACT = "Gold.dbo.f_orders"
# How the fact finds its member in each dimension.
LOOKUPS = {
    "d_plain": ["cast(id as int)"],
    "d_computed": ["'order ' || cast(id as int)"],
    "d_versions": ["code", "if(qty > 2, date '2000-01-01', date '2999-01-01')"],
}


class _Project(Project):
    """The checks read most tables several times, so this reads one again only after a file of it has changed."""

    def __init__(self, root):
        super().__init__(root)
        self._read = {}

    def delta(self, table, name):
        return self._once(super().delta, table, name)

    def records(self, table, name):
        return self._once(super().records, table, name)

    def _once(self, read, table, name):
        key = read.__name__, frozenset(files_below(self.path(table, name)))
        if key not in self._read:
            self._read[key] = read(table, name)
        return self._read[key]


def files_below(folder):
    """Yield each file's path, with what changes when it is replaced."""
    if os.path.isdir(folder):  # noqa: PTH112
        for entry in os.scandir(folder):
            if entry.is_dir():
                yield from files_below(entry.path)
            else:
                yield entry.path, entry.stat().st_mtime_ns, entry.stat().st_size


class World:
    def __init__(self, root, seed, fixture, door):
        self.door = door
        self.chance, self.project = random.Random(seed), _Project(root)
        self.mode_name = list(MODES)[seed % len(MODES)]
        self.mode = MODES[self.mode_name]
        # A confidential column hides much else from messages, so some objects begin without one.
        self.was_always_confidential = self.chance.random() < 0.6
        id_type = self.chance.choice(["int", "varchar(20)"])
        self.model = Model(self.mode, Definition(id_type=id_type, is_confidential=self.was_always_confidential))
        kind = SOURCES.get(self.mode_name, Source)
        self.source = kind(self.project, self.mode, self.chance, *map(fixture, kind.fixtures))
        # Each dimension adds a tenth to the time, so the seeds take turns.
        possible = [name for name, (_, sql) in DIMENSIONS.items() if self.mode.keeps_history or _VERSIONS not in sql]
        name = possible[sum(divmod(seed, len(MODES))) % len(possible)]
        self.dimensions = {name: GoldModel(self.project.root, name, **DIMENSIONS[name][0])}
        self.fact = Fact(self.project.root, "f_orders")
        self.incremental = GoldModel(self.project.root, "i_orders", materialized="incremental")
        # The moves so far that rewrite history.
        self.rewrites = set()
        # The orders that a dimension has marked as taken back.
        self.taken_back = set()
        # The files of both keep an erased order until they are built and their old versions are dropped.
        self.fact_may_hold_erased = False
        # The number that each member of each dimension was first seen with.
        self.numbers = {name: {} for name in self.dimensions}
        # The layers that may lag behind Bronze, and whether a restore has happened, since the last build.
        self.stale, self.is_restored = set(), False
        # The `names` under which Gold last read the object. None until Gold is built.
        self.names_in_gold = None
        self.backups, self.undoable_runs, self.run_numbers = [], [], count(1)
        # The id by which each order's payment names it. That object exists once a move needs it.
        self.payments, self.erased_payments, self.amount = {}, set(), 0
        # Everything that the product has said since the last check.
        self.messages = self.project.warnings
        self.define()

    @property
    def name(self):
        return self.model.definition.name

    @property
    def names(self):
        """The names of the object and of the one column that gets renamed, as the models' SQL takes them."""
        return {"object": self.name, "name": self.model.definition.stored_name}

    @property
    def history_table(self):
        return "Bronze.his" if self.mode.keeps_history else "Bronze.dbo"

    @property
    def is_settled(self):
        return not self.stale and not self.is_restored

    def may_lag(self, table):
        return bool({table, table.partition(".")[0]} & self.stale)

    def define(self):
        mode, definition = self.mode, self.model.definition
        types = {"id": definition.id_type, "qty": definition.qty_type, "salary": "decimal(9,2)"}
        types |= {"customer": "int", "seq": "bigint", "day": "date"}
        more = {
            "id": {"Trim": definition.trims_id},
            "qty": {"SilverDataType": types["qty"]} if definition.rounds_qty else {},
            "day": {"SilverDataType": "date"} if definition.drops_time else {},
            "name": {"Dataplatformname": definition.stored_name},
            "salary": {"Classification": "sensitive" if definition.is_confidential else "internal"},
        } | self.source.columns
        has_op = mode.load == "changes" and mode.feed_format in (None, "dms")
        columns = [
            column(name, types.get(name, "varchar(20)"), name in definition.key, **more.get(name, {}))
            for name in [*["op"] * has_op, *definition.columns]
        ]
        settings = {"LoadMode": mode.load, "KeepHistory": mode.keeps_history, "AllowEmptySource": True}
        settings |= (
            _rules(definition) | _filters(definition, mode) | {"ConversionViolationAction": definition.on_failure}
        )
        if mode.files is None and mode.load != "cursor":
            settings |= {"SourceTable": "t"}
        elif mode.files is None:
            settings |= {"SourceTable": "t", "CursorColumn": "seq", "DetectDeletes": mode.deletes_absent_keys}
        else:
            settings |= {"FileMode": mode.files, "SourceTable": f"**/*{self.source.suffix}"}
        if mode.files == "eachdate":
            settings |= {"SnapshotDate": r"(\d{4}-\d\d-\d\d)"}
        if mode.feed_format in ("mirroring", "synapselink", "delta"):
            settings["SourceTable"] = "t"
        if mode.feed_format:
            del settings["FileMode"]
            settings |= {"FeedFormat": mode.feed_format} | ({"WholeSnapshots": True} if mode.is_debezium else {})
        elif mode.load == "changes":
            settings |= {"DeleteWhen": "op = 'D'"} | ({"SequenceBy": "seq"} if mode.is_sequenced else {})
        for folder in ("Objects", "Connections"):
            for earlier in (self.project.root / "metadata" / folder).glob("*.yaml"):
                earlier.unlink()
        files = {"BronzeFolder": "orders", "FileType": None} | self.source.connection
        self.project.define(self.name, columns, files, **settings | self.source.settings)
        if self.payments:
            referring = column("sale", References=f"t_{self.name}.id")
            columns = [column("id", "int", True), referring, column("amount", "int")]
            self.project.define("payments", columns, AllowEmptySource=True)
        if mode.files is None:
            database = {"ConnectionType": "database", "ConnectionString": "sqlite:///shop.db"}
            names = {"ConnectionName": self.name, "ConnectionPrefix": "t"}
            connection = names | (self.source.connection or database)
            self.project.write(f"metadata/Connections/{self.name}.yaml", connection)

    def load_payments(self, run=None):
        rows = "".join(f"{order},{text},{self.amount}\n" for order, text in self.payments.items())
        self.project.load("payments", f"id,sale,amount\n{rows}", run_id=run)
        kept = {(order, self.amount) for order in self.payments.keys() - self.erased_payments}
        assert set(self.project.rows("Silver.dbo", "payments", "id", "amount")) == kept

    def build(self, only=TABLES):
        """Return the run's id."""
        run = f"run{next(self.run_numbers)}"
        if self.payments:
            self.load_payments(run)
        restarts = self.source.restarts > self.model.history.restarts
        self.model.load(self.source.deliveries(), run)
        if self.mode.keeps_history and any(version.run == run for version in self.model.history.versions):
            self.undoable_runs.append(run)
        fails = only == TABLES and self.model.silver_fails()
        if only == TABLES and self.door != "steps":
            self._load_by_command(run, restarts, fails)
        else:
            with pytest.raises(ConversionFailed) if fails else nullcontext() as failure:
                self.project.load(self.name, None, only, self.source.is_cut, run, restart_sequence=restarts)
            if fails:
                self.messages.append(str(failure.value))
        if fails or only != TABLES:
            self.stale |= {"Silver", "Gold"}
            return run
        self._build_dimensions()
        self._build_fact()
        if self.mode.keeps_history:
            self._build_incremental()
        self.stale, self.is_restored = set(), False
        self.names_in_gold = self.names
        return run

    def _load_by_command(self, run, restarts, fails):
        name = f"t_{self.name}"
        switches = {"allow_deletes": self.source.is_cut, "restart_sequence": restarts}
        variables = json.dumps({"run_id": run} | {switch: [name] for switch, is_on in switches.items() if is_on})
        if self.door == "load":
            self.command("load", name, "--vars", variables, codes=[int(fails)])
        else:
            # The test of a reference would need the other object, which this build leaves out.
            tables = ["--select", f"tag:{name}", "--indirect-selection", "cautious"]
            built = self.project.easyfabric("build", *tables, "--vars", variables)
            self.messages.append(built.output)
            assert built.code == fails, built.output
            # Gold is built here without dbt, and the manifest would say that no model builds it.
            (self.project.root / "target/manifest.json").unlink()
        if fails:
            silver = [load for table in TABLES[2:] for load in self.project.loads(self.name, table)[-1:]]
            assert "refused" in [load["status"] for load in silver], self.messages[-1]

    def expect_refusal(self, cause=None):
        with pytest.raises(EasyFabricError, match=cause) as refusal:
            self.project.load(self.name)
        self.messages.append(str(refusal.value))

    def _build_dimensions(self):
        for name, dimension in self.dimensions.items():
            dimension.build_from_lakehouse(DIMENSIONS[name][1].format(**self.names))

    def _build_incremental(self):
        """It copies Silver.his, so it must stop exactly when its rows are no longer the start of that table."""
        tables = [("Gold.dbo", "i_orders"), ("Silver.his", self.name)]
        query = f"from {_VERSIONS}".format(**self.names)
        if self.project.delta(*tables[0]) is None:
            self.incremental.build_from_lakehouse(query)
            return
        ours, theirs = ({f.name: str(f.type) for f in self.project.delta(*each).schema().fields} for each in tables)
        shared = [name for name in ours if name in theirs]
        last = max((abs(stamp) for (stamp,) in self.project.rows(*tables[0], STAMP)), default=0)
        read, now = (
            Counter(row for row in self.project.rows(*each, STAMP, *shared) if abs(row[0]) <= last) for each in tables
        )
        differs = read != now or any(ours[name] != theirs[name] for name in shared)
        said = " ".join(self.incremental.rewrites())
        self.messages.append(said)
        assert bool(said) == differs or ("migration" in said and "migrate" in self.rewrites), (said, read, now)
        extends = not said and ours == theirs
        self.incremental.build_from_lakehouse(f"{query} where abs({STAMP}) > {last * extends}", extends)

    def _build_fact(self):
        definition, [(name, dimension)] = self.model.definition, self.dimensions.items()
        columns = ", ".join(dict.fromkeys([*definition.key, "id", "qty"]))
        query = (
            f"select {columns}, {definition.stored_name} as name, {key_of(dimension, *LOOKUPS[name])} as member "
            f"from {changed(self.name, *definition.key)} where qty is distinct from 1"
        )
        self.messages.append(self.fact.build(query, unique_key=definition.key))
        assert self.fact.equals_its_model(), self.messages[-1]

    def command(self, *arguments, codes=(0,)):
        result = self.project.command(*arguments)
        self.messages.append(result.output)
        assert result.exit_code in codes, result.output
        return result

    def read_findings(self):
        page = self.project.root / "report.html"
        self.command("check", codes=(0, 1))
        self.command("report", "--output", page)
        self.messages.append(page.read_text(encoding="utf-8"))

    def rewrite_history(self, *arguments):
        """Run a command that changes Bronze.his and then has Silver follow."""
        self.rewrites.add(arguments[0])
        fails = self.model.silver_fails()
        result = self.command(*arguments, "--yes", codes=(4,) if fails else (0,))
        assert not fails or "Silver could not follow" in result.output, result.output
        self.stale = {"Silver", "Gold"} if fails else {"Gold"}


def _rules(definition):
    rules = [{"Name": "modest", "Condition": "salary < 424242.5"}]
    if definition.least_qty is not None:
        rules.append({"Name": "enough", "Condition": f"qty >= {definition.least_qty}", "Action": "quarantine"})
    if definition.warned_qty is not None:
        rules.append({"Name": "usual", "Condition": f"qty <> {definition.warned_qty} or code is null"})
    return {"Expectations": rules}


def _filters(definition, mode):
    drops = {"SourceFilterQuery": definition.source_drops, "SilverFilterQuery": definition.silver_drops}
    filters = {name: f"qty IS DISTINCT FROM '{qty}'" for name, qty in drops.items() if qty}
    if mode.is_debezium:
        filters["SourceFilterQuery"] = f"{filters.get('SourceFilterQuery', 'true')} AND salary <> '{UNCHANGED}'"
    return {"HistorySettings": filters}
