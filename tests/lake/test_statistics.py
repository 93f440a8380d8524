import json
from dataclasses import replace

import pyarrow as pa
import pytest
from deltalake import DeltaTable
from dimensions import GoldModel
from projects import STAMP, column

from easyfabric.lake.lakehouse import Lakehouse
from easyfabric.lake.snapshot import open_table
from easyfabric.metadata import load_config


def test_a_model_stores_structs_lists_and_maps(project):
    model = GoldModel(project.root, "nested", materialized="table")
    model.build("select {'n': 1, 'inner': {'m': [2]}} as parts, [{'n': 3}, null] as items, map {'k': 4} as pairs")
    assert pa.RecordBatchReader.from_stream(DeltaTable(model.path).scan()).read_all().to_pylist() == [
        {"parts": {"n": 1, "inner": {"m": [2]}}, "items": [{"n": 3}, None], "pairs": [("k", 4)]}
    ]


def test_the_bounds_of_a_timestamp_enclose_its_microseconds(project):
    model = GoldModel(project.root, "moments", materialized="table")
    model.table = replace(model.table, public_columns=None)
    model.build("select timestamptz '2025-01-31 12:00:00.999999+00' as seen")
    actions = map(json.loads, (model.path / f"_delta_log/{0:020}.json").read_text().splitlines())
    [stats] = [json.loads(action["add"]["stats"]) for action in actions if "add" in action]
    assert stats["minValues"] == {"seen": "2025-01-31T12:00:00.999Z"}
    assert stats["maxValues"] == {"seen": "2025-01-31T12:00:01.000Z"}


@pytest.mark.parametrize("width", [31, 32])
def test_a_history_knows_the_stamps_of_its_files_however_many_columns_come_first(project, width):
    names = [f"c{number}" for number in range(width)]
    project.define("wide", [column(name, key=name == "c0") for name in names])
    for value in "ab":
        project.load("wide", f"{','.join(names)}\n1{f',{value}' * (width - 1)}\n", only=("Bronze.dbo", "Bronze.his"))
    expected = [(stamp, stamp) for (stamp,) in project.rows("Bronze.his", "wide", STAMP)]
    for _ in ("from commits", "from a checkpoint"):
        history = open_table(Lakehouse(load_config(project.root)).table("Bronze", "his", "t_wide"))
        assert sorted(file.stamps for file in history.files) == expected
        project.delta("Bronze.his", "wide").create_checkpoint()
