"""What the tables should hold, by the rules of the docs. It shares no code with the product.

A row is a dict of texts. It belongs to one order, whose `id`, `code`, `shop` and `customer` never change.
"""

import re
from dataclasses import dataclass, field
from datetime import datetime, time
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import NamedTuple

UNCHANGED = "__debezium_unavailable_value"


@dataclass(frozen=True)
class Mode:
    load: str = "snapshot"
    # None for a database or an API.
    files: str | None = "together"
    keeps_history: bool = True
    is_sequenced: bool = False
    deletes_absent_keys: bool = True
    feed_format: str | None = None

    @property
    def is_debezium(self):
        """Its feed has truncates, snapshots, and updates that leave the salary out."""
        return self.feed_format == "debezium"

    @property
    def loads_each_file_once(self):
        return self.files in ("each", "eachdate")


@dataclass(frozen=True)
class Definition:
    """The part of the object's YAML that can change."""

    name: str = "orders"
    key: tuple = ("id",)
    id_type: str = "int"
    trims_id: bool = False
    qty_type: str = "int"
    # Whether SilverDataType asks to round a decimal quantity, and to drop the time of the day.
    rounds_qty: bool = False
    drops_time: bool = False
    has_note: bool = False
    stored_name: str = "name"
    is_confidential: bool = True
    on_failure: str = "setnull"
    # A smaller quantity is quarantined, and this one is warned of.
    least_qty: int | None = None
    warned_qty: int | None = None
    # The quantities that the two filters drop.
    source_drops: str | None = None
    silver_drops: str | None = None

    @property
    def columns(self):
        return ["id", "code", "shop", "customer", "qty", "day", "salary", "seq", *["note"] * self.has_note, "name"]

    def key_of(self, row):
        return tuple(row[name] for name in self.key)


class Delivery(NamedTuple):
    name: str
    rows: list
    # How often the source had restarted its sequence by then.
    restarts: int = 0
    # In a feed, it has every row of the table.
    is_whole: bool = False


class Version(NamedTuple):
    run: str
    is_delete: bool
    row: dict
    restarts: int = 0


class Load(NamedTuple):
    run: str
    delivery: Delivery


@dataclass
class History:
    """Without KeepHistory, it is the last delivery."""

    versions: list = field(default_factory=list)
    loads: list = field(default_factory=list)

    @property
    def restarts(self):
        return max((load.delivery.restarts for load in self.loads), default=0)

    def rows_loaded_from(self, name):
        return next((load.delivery.rows for load in reversed(self.loads) if load.delivery.name == name), None)


@dataclass
class Model:
    mode: Mode
    definition: Definition
    history: History = field(default_factory=History)
    erased_orders: set = field(default_factory=set)
    erased_customers: set = field(default_factory=set)

    def is_erased(self, row):
        return int(row["id"]) in self.erased_orders or row["customer"] in self.erased_customers

    def erase(self):
        self.history.versions = [version for version in self.history.versions if not self.is_erased(version.row)]

    def roll_back(self, runs):
        self.history.versions = [version for version in self.history.versions if version.run not in runs]
        self.history.loads = [load for load in self.history.loads if load.run not in runs]

    def newest(self):
        return {self.definition.key_of(version.row): version for version in self.history.versions}

    def live(self):
        return {key: version.row for key, version in self.newest().items() if not version.is_delete}

    def load(self, deliveries, run):
        self.erase()
        if not self.mode.keeps_history:
            self.history = History()
        if self.mode.feed_format == "delta" and self.history.rows_loaded_from(deliveries[0].name) is None:
            # A table that history has never read is taken as it is.
            self.history.loads += [Load(run, delivery) for delivery in deliveries[:-1]]
        # The events of a build's files are ordered together.
        events = []
        for delivery in deliveries:
            known = self.history.rows_loaded_from(delivery.name) if self.mode.loads_each_file_once else None
            if known != delivery.rows:
                self.history.loads.append(Load(run, delivery))
                new = delivery.rows[len(known or ()) :]
                if delivery.is_whole:
                    self._enter_events(events, run)
                    events = [*_deletes_of_others(self.live().values(), new), *self._landed(new)]
                elif self.mode.is_debezium:
                    self._enter_events(self._landed(self._made_whole(new)), run)
                elif self.mode.load == "changes":
                    self._correct_cut_events(self._landed(delivery.rows), run)
                    events += self._landed(new)
                else:
                    self._enter_table(self._landed(new), run)
        self._enter_events(events, run)

    def _made_whole(self, events):
        """The object's filter drops an update whose salary has no previous value."""
        live = {row["code"]: row for row in self.live().values()}
        for event in events:
            if "snapshot_rows" in event:
                yield from _deletes_of_others(live.values(), event["snapshot_rows"])
            if event["op"] == "T":
                yield from _deletes_of_others(live.values(), [])
                live = {}
            elif event["op"] == "D":
                live.pop(event["code"], None)
                yield event
            elif event["salary"] != UNCHANGED or event["code"] in live:
                salary = live[event["code"]]["salary"] if event["salary"] == UNCHANGED else event["salary"]
                live[event["code"]] = event | {"salary": salary}
                yield live[event["code"]]

    def _landed(self, rows):
        definition = self.definition
        kept = [row for row in rows if not self.is_erased(row) and not _is_dropped(row, definition.source_drops)]
        kept = [row | {"id": row["id"].strip()} if definition.trims_id else row for row in kept]
        return kept if definition.has_note else [row | {"note": None} for row in kept]

    def _enter_table(self, rows, run):
        live, delivered = self.live(), {self.definition.key_of(row): row for row in rows}
        if self.mode.deletes_absent_keys:
            self.history.versions += [Version(run, True, row) for key, row in live.items() if key not in delivered]
        for key, row in delivered.items():
            if key not in live or self._differ(row, live[key]):
                self.history.versions.append(Version(run, False, row))

    def _differ(self, row, other):
        return any(row[name] != other[name] for name in self.definition.columns)

    def _correct_cut_events(self, events, run):
        for event in events:
            last = self.newest().get(self.definition.key_of(event))
            was_cut = last and (last.row["seq"], last.row["name"]) == (event["seq"], as_cut(event)["name"])
            if was_cut and not last.is_delete and last.row["name"] != event["name"]:
                self.history.versions.append(Version(run, False, event, self.history.restarts))

    def has_version(self, event):
        """No two events have one name, and a delete has none."""
        place = self.definition.key_of(event), event["seq"], event["op"] == "D"
        return any(
            (self.definition.key_of(row), row["seq"], is_delete) == place and event["name"] in (None, row["name"])
            for _, is_delete, row, _ in self.history.versions
        )

    def _enter_events(self, events, run):
        restarts = self.history.restarts
        for event in sorted(events, key=lambda event: int(event["seq"])) if self.mode.is_sequenced else events:
            last = self.newest().get(self.definition.key_of(event))
            is_live = last is not None and not last.is_delete
            is_older = last and last.restarts == restarts and int(event["seq"]) <= int(last.row["seq"])
            # Synapse Link's retry has a later time, so it counts if it brings a column that was declared since.
            is_retry = self.mode.feed_format == "synapselink" and is_live and event["seq"] == last.row["seq"]
            if self.mode.is_sequenced and not is_retry:
                if is_older or self.has_version(event):
                    continue
            elif is_live and not self._differ(event, last.row) and event["op"] != "D":
                continue
            if event["op"] != "D":
                self.history.versions.append(Version(run, False, event, restarts))
            elif self.mode.is_sequenced:
                row = (last.row if last else event) | {"seq": event["seq"]}
                self.history.versions.append(Version(run, True, row, restarts))
            elif is_live:
                self.history.versions.append(Version(run, True, last.row))

    def converted(self, row):
        """Return the Silver row, and whether a value failed to convert."""
        definition = self.definition
        types = {"id": definition.id_type, "qty": definition.qty_type, "salary": "decimal", "customer": "int"}
        types |= {"seq": "int", "day": "date"}
        on_purpose = {"qty": definition.rounds_qty, "day": definition.drops_time}
        typed = {name: _converted(row[name], kind, on_purpose.get(name)) for name, kind in types.items()}
        return row | typed, any(row[name] is not None and typed[name] is None for name in types)

    def silver(self):
        definition, current = self.definition, {}
        for _, is_delete, row, _ in self.history.versions:
            typed, has_failed = self.converted(row)
            breaks_rule = None not in (definition.least_qty, typed["qty"]) and typed["qty"] < definition.least_qty
            if is_delete or _is_dropped(row, definition.silver_drops):
                current.pop(definition.key_of(row), None)
            elif not breaks_rule and not (has_failed and definition.on_failure == "quarantine"):
                current[definition.key_of(row)] = typed
        return list(current.values())

    def silver_fails(self):
        rows = [row for row in self.live().values() if not _is_dropped(row, self.definition.silver_drops)]
        return self.definition.on_failure == "raise" and any(self.converted(row)[1] for row in rows)


def as_cut(event):
    """Return the event as a file gives it that ends within the name, which is the last field."""
    return event | {"name": event["name"] and event["name"].rstrip("0123456789")}


def _deletes_of_others(live, rows):
    codes = {row["code"] for row in rows}
    return [row | {"op": "D", "qty": None} for row in live if row["code"] not in codes]


def _is_dropped(row, qty):
    return qty is not None and row["qty"] == qty


def _converted(text, kind, may_lose_detail):
    if text is None or kind.startswith("varchar"):
        return text
    if kind == "date":
        moment = datetime.fromisoformat(text)
        return moment.date() if may_lose_detail or moment.time() == time() else None
    if kind.startswith("decimal") and re.fullmatch(r"-?\d+(\.\d+)?", text):
        rounded = Decimal(text).quantize(Decimal("0.01"), ROUND_HALF_UP)
        return rounded if may_lose_detail or rounded == Context(prec=15).create_decimal(text) else None
    return int(text) if re.fullmatch(r" *-?\d+", text) else None
