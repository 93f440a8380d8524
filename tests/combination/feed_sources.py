"""The shop as open mirroring, Synapse Link and a Delta table's change data feed deliver it."""

import json
import shutil
from datetime import datetime, timedelta
from itertools import count

import pyarrow as pa
from combination.model import Delivery
from combination.source import FIELDS, Source
from deltalake import DeltaTable, write_deltalake
from feed_files import numbered, parquet

_COLUMNS = [name for name in FIELDS if name != "op"]


def _texts(rows):
    return {name: pa.array([row[name] for row in rows], pa.string()) for name in _COLUMNS}


class MirroringSource(Source):
    """The first file is the initial load, and Fabric has moved all but the newest."""

    def __init__(self, project, mode, chance):
        super().__init__(project, mode, chance)
        self._metadata = {"fileDetectionStrategy": "LastUpdateTimeFileDetection"} if chance.random() < 0.3 else {}
        self.keeps_times |= bool(self._metadata)

    def add_files(self, rows):
        super().add_files(rows if self.files else list(self.rows.values()))

    def put_files(self, extra=None):
        paths, contents = {}, {"t/_metadata.json": json.dumps(self._metadata)}
        for number, file in enumerate(self.files, 1):
            path = f"t/{'_ProcessedFiles/' * (file is not self.files[-1])}{numbered(number, 'parquet')}"
            markers = {"__rowMarker__": [2 if row["op"] == "D" else 4 for row in file.rows]} if number > 1 else {}
            paths[path], contents[path] = file, parquet(**_texts(file.rows), **markers)
        contents |= {f"t/{numbered(len(self.files) + 1)}": text for text in (extra or {}).values()}
        self._deliver(contents, paths)

    def deliveries(self):
        return [Delivery(file.stem, file.rows, is_whole=file is self.files[0]) for file in self.files]


class DeltaSource(Source):
    """Each event is a commit. The table lies outside the lakehouse, which some moves remove, and is copied in."""

    def __init__(self, project, mode, chance):
        super().__init__(project, mode, chance)
        self._table, self._reads = project.root / "mirrored", count()

    def add_files(self, rows):
        if not self.files:
            shutil.rmtree(self._table, ignore_errors=True)
            feed = {"delta.enableChangeDataFeed": "true"}
            write_deltalake(self._table, pa.table(_texts(self.rows.values())), configuration=feed)
            rows = []
        table = DeltaTable(self._table)
        for row in rows:
            if row["op"] == "D":
                table.delete(f"id = '{row['id']}'")
            else:
                write_deltalake(table, pa.table(_texts([row])), mode="overwrite", predicate=f"id = '{row['id']}'")
        super().add_files(rows)

    def put_files(self, extra=None):
        self.project.deliver("orders", {})
        shutil.copytree(self._table, self.project.root / "lakehouse/Bronze/Files/orders/t")

    def deliveries(self):
        """The whole table comes last. It changes nothing, unless the feed has a gap or the definition is new."""
        whole = Delivery(f"read {next(self._reads)}", list(self.rows.values()), is_whole=True)
        return [*(Delivery(file.stem, file.rows) for file in self.files), whole]


class SynapseLinkSource(Source):
    """A file has a folder of its own, and one more is still being written. A repeated event has a later time."""

    _NAMES = ("id", "SinkCreatedOn", "SinkModifiedOn", "versionnumber", "IsDelete", *_COLUMNS[1:])

    def new_events(self, is_erased):
        only_id = dict.fromkeys(["code", "shop", "customer"])
        return [row | only_id if row["op"] == "D" else row for row in super().new_events(is_erased)]

    def put_files(self, extra=None):
        attributes = [{"name": name, "dataType": "string"} for name in self._NAMES]
        model = json.dumps({"entities": [{"name": "t", "attributes": attributes}]})
        paths = {f"{file.stem[:10]}T00.00.00Z/t/2024.csv": file for file in self.files}
        contents = {path: self._text(file) for path, file in paths.items()}
        contents |= {f"{name[:10]}T00.00.00Z/t/2024.csv": text for name, text in (extra or {}).items()}
        contents |= {path.replace("t/2024.csv", "model.json"): model for path in contents}
        unfinished = "2026-01-01T00.00.00Z"
        self._deliver(contents | {f"{unfinished}/t/2024.csv": "1,", "Changelog/changelog.info": unfinished}, paths)

    def _text(self, file):
        lines = []
        for number, row in enumerate(file.rows):
            written = f"{datetime.fromisoformat(file.stem[:10]) + timedelta(seconds=number):%m/%d/%Y %I:%M:%S %p}"
            own = [written, written, row["seq"], "True" * (row["op"] == "D")]
            lines.append(",".join([row["id"], *own, *(row[name] or "" for name in _COLUMNS[1:])]))
        return "\n".join(lines) + "\n" * (not file.is_cut)
