"""A shop whose orders change, and which delivers them as files or keeps them in SQLite.

Customers have the numbers that orders have, so a command that mixes the two up hits somebody else.
"""

import json
import os
import re
import sqlite3
import time
from contextlib import closing
from dataclasses import dataclass, field
from datetime import date, timedelta
from itertools import count, groupby

from combination.model import UNCHANGED, Delivery, as_cut

FIELDS = ("id", "code", "shop", "customer", "qty", "day", "salary", "seq", "note", "op", "name")
# The values that only one order has hold its number in this form, and every salary has one of the other two.
PERSONAL = re.compile(r"WHO(\d+)X")
SECRET = re.compile(r"SECRET|424242\.\d")
_ORDERS_IN_PLAY = 6


def as_csv(rows):
    return "".join(",".join(row) + "\n" for row in [FIELDS, *([row[name] or "" for name in FIELDS] for row in rows)])


def as_debezium(rows):
    def envelope(row):
        values, op = {name: row[name] for name in FIELDS if name != "op"}, row["op"].lower()
        place, mark = row.get("read_at", (int(row["seq"]), "false"))
        source = {"connector": "postgresql", "lsn": place, "ts_ms": place, "snapshot": mark}
        return {
            "before": values if op == "d" else None,
            "after": values if op in "ur" else None,
            "source": source,
            "op": op,
        }

    # Without a schema, text in a decimal column would be taken for a decimal's bytes.
    texts = [{"field": name, "type": "string"} for name in FIELDS if name != "op"]
    schema = {
        "type": "struct",
        "fields": [{"field": side, "type": "struct", "fields": texts} for side in ("before", "after")],
    }
    return "".join(json.dumps({"schema": schema, "payload": envelope(row)}) + "\n" for row in rows)


@dataclass
class File:
    stem: str
    written: list
    restarts: int
    suffix: str = ".csv"
    has_grown: bool = False
    is_cut: bool = False
    modified: int = field(default_factory=time.time_ns)

    @property
    def rows(self):
        return [*self.written[:-1], as_cut(self.written[-1])] if self.is_cut else self.written

    @property
    def text(self):
        return (as_csv if self.suffix.endswith(".csv") else as_debezium)(self.rows).removesuffix("\n" * self.is_cut)

    def grow(self, rows, is_cut):
        self.written, self.has_grown, self.is_cut, self.modified = [*self.written, *rows], True, is_cut, time.time_ns()


class Source:
    # The keys of a connection of its own, and the fixtures whose servers its constructor takes.
    connection, fixtures = {}, ()

    def __init__(self, project, mode, chance):
        self.project, self.mode, self.chance = project, mode, chance
        # By order: what never changes, and the row of each that exists now.
        self.identities, self.rows = {}, {}
        # The events that may be delivered again.
        self.events, self.files = [], []
        # Odd numbers are left for late events, and lower ones for restarts.
        self.sequence, self.restarts = count(1000, 2), 0
        # Otherwise each delivery resets every file's modified time, as a copy of the folder would.
        self.keeps_times = chance.random() < 0.6
        self.leaves_out_values = mode.is_debezium and chance.random() < 0.7
        self.suffix = ".json" if mode.is_debezium else ".csv"
        # What the object's YAML has beyond what the mode implies: for the table, and by column.
        self.settings, self.columns = {}, {}
        self._serials, self._days = count(1), count()

    def change(self, is_erased):
        """Change a few orders, and deliver the result."""
        events = self.new_events(is_erased)
        if self.mode.files is None:
            self._write_database()
        else:
            self.add_files(events if self.mode.load == "changes" else list(self.rows.values()))

    def new_events(self, is_erased):
        """The orders of erased people go on changing too, and new orders take their place."""
        while sum(not is_erased(identity) for identity in self.identities.values()) < _ORDERS_IN_PLAY:
            self._add_order()
        first = len(self.events)
        for order in self.chance.choices(list(self.identities), k=4 if self.events else 7):
            if self.mode.is_debezium and self.chance.random() < 0.08:
                self.rows.clear()
                self.events.append(dict.fromkeys(FIELDS) | {"seq": str(next(self.sequence)), "op": "T"})
            if order in self.rows and self.chance.random() < 0.25:
                del self.rows[order]
                deleted = {"seq": str(next(self.sequence)), "op": "D"}
                self.events.append(dict.fromkeys(FIELDS) | self.identities[order] | deleted)
            else:
                self.update(order)
        events = self.events[first:]
        if self.mode.is_sequenced:
            events.append(self.chance.choice(self.events))
            self.chance.shuffle(events)
        return events

    def update(self, order):
        keeps_salary = self.leaves_out_values and order in self.rows and self.chance.random() < 0.6
        self.rows[order] = self.new_row(order) | ({"salary": UNCHANGED} if keeps_salary else {})
        self.events.append(self.rows[order])
        return self.rows[order]

    def _add_order(self):
        order = len(self.identities) + 1
        # Trim makes a padded key another key, and only a load that deletes absent keys ends the old one.
        spelling = self.chance.choice(["", "0", " " if self.mode.deletes_absent_keys else ""])
        self.identities[order] = {
            "id": f"{spelling}{order}",
            "code": f"WHO{order}X",
            "shop": self.chance.choice("NS"),
            "customer": str(self.chance.randint(max(order - 4, 1), max(order, 4))),
        }

    def new_row(self, order):
        serial, choice = next(self._serials), self.chance.choice
        decimals = choice(["1.5", "2.500", "1.555", "1.995", "0.30000000000000004"])
        return self.identities[order] | {
            "name": f"WHO{order}XN{serial}",
            "qty": choice(["1", "2", "3", "4", "4", "-1", decimals, decimals, None, f"WHO{order}XQ{serial}"]),
            "day": choice(["2024-03-01"] * 6 + ["2024-03-02 00:00:00", "2024-03-03 23:59:00", None]),
            "salary": choice([f"424242.{serial % 100:02}"] * 7 + [f"SECRET{serial}"]),
            "seq": str(next(self.sequence)),
            "note": choice(["a", "b", None]),
            "op": "U",
        }

    def add_files(self, rows):
        self._complete_cut_event()
        if self.mode.files == "together" and self.mode.load == "snapshot":
            self.files.clear()
        day = date(2024, 1, 1) + timedelta(next(self._days))
        parts = [rows[::2], rows[1::2]] if self.mode.files in ("together", "eachdate") else [rows]
        self.files += [File(f"{day}_{number}", part, self.restarts, self.suffix) for number, part in enumerate(parts)]
        self.put_files()

    def append(self, events, *, cut=False):
        """Let the newest file grow. With `cut`, the end of the last event is missing until the next delivery."""
        self._complete_cut_event()
        self.files[-1].grow(events, cut)
        self.put_files()

    def _complete_cut_event(self):
        if self.is_cut:
            self.files[-1].grow([], False)

    @property
    def is_cut(self):
        return any(file.is_cut for file in self.files)

    def put_files(self, extra=None):
        # Where each file loads once, all but the newest are moved to a folder that sorts first.
        archived = self.files[:-1] if self.mode.files == "each" else []
        paths = {f"{'0_archive/' * (file in archived)}{file.stem}{file.suffix}": file for file in self.files}
        self._deliver({path: self.text_of(file) for path, file in paths.items()} | (extra or {}), paths)

    def text_of(self, file):
        return file.text

    def _deliver(self, contents, paths):
        self.project.deliver("orders", {self._named(path): content for path, content in contents.items()})
        for path, file in paths.items() if self.keeps_times else ():
            os.utime(
                self.project.root / "lakehouse/Bronze/Files/orders" / self._named(path),
                ns=(file.modified, file.modified),
            )

    def _named(self, path):
        return re.sub(r"(\d{4})-(\d\d)-(\d\d)_", r"\1\2\3-00000", path) if self.mode.feed_format == "dms" else path

    def _write_database(self):
        columns = ", ".join(f"{name} {'integer' if name == 'seq' else 'text'}" for name in FIELDS)
        with closing(sqlite3.connect(self.project.root / "shop.db")) as database, database:
            database.executescript(f"pragma synchronous = off; drop table if exists t; create table t ({columns})")
            database.executemany(f"insert into t values (:{', :'.join(FIELDS)})", self.rows.values())

    def deliveries(self):
        if self.mode.files is None:
            return [Delivery("table", list(self.rows.values()))]
        files = self.files[-1:] if self.mode.files == "latest" else self.files
        groups = groupby(files, lambda file: "all" if self.mode.files == "together" else file.stem.partition("_")[0])
        return [
            Delivery(name, [row for file in group for row in file.rows], group[-1].restarts)
            for name, group in ((name, list(group)) for name, group in groups)
        ]
