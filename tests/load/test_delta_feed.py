"""`FeedFormat: delta`, on feeds that delta-rs wrote, and on a table of Spark's with a deletion vector."""

import json
import shutil
import tarfile
from pathlib import Path

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake
from feed_files import versions
from feeds import BRONZE, history
from projects import SKU_AND_QTY, column

from easyfabric.errors import DeliveryRefused

PUBLIC_TABLES = Path(__file__).resolve().parents[3] / "shared/acceptance/delta_tables.tar.gz"
ENABLED = "delta.enableChangeDataFeed"


def rows(**quantities):
    return pa.table({"sku": list(quantities), "qty": list(quantities.values())})


class Source:
    def __init__(self, project, mapping=None, **options):
        self.project, self.path = project, project.root / "lakehouse/Bronze/Files/stock/stock"
        self.define()
        properties = {ENABLED: "true"} | ({"delta.columnMapping.mode": mapping} if mapping else {})
        write_deltalake(self.path, rows(A=1, B=1), configuration=properties, **options)
        self.load()

    def define(self, columns=SKU_AND_QTY):
        self.project.define("stock", columns, SourceTable="stock", FeedFormat="delta")

    def set(self, sku, *quantities):
        for qty in quantities:
            DeltaTable(self.path).update({"qty": str(qty)}, predicate=f"sku = '{sku}'")

    def load(self, **options):
        self.project.load("stock", **{"only": BRONZE} | options)
        return history(self.project)


@pytest.mark.parametrize("partitions", [None, ["sku"]])
def test_every_change_between_two_loads_is_a_version(project, partitions):
    source = Source(project, partition_by=partitions)
    source.set("A", 2, 3)
    merge = DeltaTable(source.path).merge(rows(A=4, C=1), "s.sku = t.sku", source_alias="s", target_alias="t")
    merge.when_matched_update_all().when_not_matched_insert_all().execute()
    DeltaTable(source.path).delete("sku = 'B'")
    DeltaTable(source.path).optimize.compact()
    DeltaTable(source.path).update({"sku": "'D'"}, predicate="sku = 'C'")
    write_deltalake(source.path, rows(A=4, B=2, E=1), mode="overwrite")
    expected = {"A": [1, 2, 3, 4], "B": [1, -1, 2], "C": [1, -1], "D": [1, -1], "E": [1]}
    assert source.load(only=(*BRONZE, "Silver.his", "Silver.dbo")) == expected
    assert project.rows("Silver.dbo", "stock", "sku", "qty") == [("A", 4), ("B", 2), ("E", 1)]
    before = project.versions("stock")[1]
    assert (source.load(), project.versions("stock")[1], project.warnings) == (expected, before, [])
    source.set("E", 2)
    verified = project.command("verify", "--source")
    assert (verified.exit_code, "1 key changed after the last load" in verified.output) == (0, True)
    assert "1 updated" in project.command("preview", "t_stock").output


@pytest.mark.parametrize(("mapping", "partitions"), [("name", ["sku"]), ("id", None)])
def test_a_table_with_column_mapping_keeps_every_change_until_its_files_expire(project, mapping, partitions):
    source = Source(project, mapping, partition_by=partitions)
    source.set("A", 2, 3)
    DeltaTable(source.path).delete("sku = 'B'")
    write_deltalake(source.path, rows(C=1), mode="append")
    write_deltalake(source.path, rows(A=4, C=1), mode="overwrite")
    assert (source.load(), project.warnings) == ({"A": [1, 2, 3, 4], "B": [1, -1], "C": [1]}, [])
    lose_change_files(source)
    assert source.load()["A"] == [1, 2, 3, 4, 3]
    assert ["have expired" in warning for warning in project.warnings] == [True]


@pytest.mark.parametrize("mapping", ["name", "id"])
def test_a_table_with_column_mapping_keeps_every_change_of_a_struct(project, mapping):
    path = project.root / "lakehouse/Bronze/Files/stock/stock"
    project.define("stock", [column("sku", key=True), column("box")], SourceTable="stock", FeedFormat="delta")
    options = {"configuration": {ENABLED: "true", "delta.columnMapping.mode": mapping}}
    for size in (1, 2, 3):
        boxes = [{"size": size, "parts": [{"n": size}, None]}, {"size": 0, "parts": None}, None]
        write_deltalake(path, pa.table({"sku": list("ABC"), "box": boxes}), mode="overwrite", **options)
        options = {}
        if size != 2:
            project.load("stock", only=BRONZE)
    found = versions(project, "sku", "box")
    assert [json.loads(box) for box in found["A"]] == [{"size": n, "parts": [{"n": n}, None]} for n in (1, 2, 3)]
    assert (len(found["B"]), found["C"], project.warnings) == (1, [None], [])


def test_an_erased_key_stays_out(project):
    source = Source(project)
    source.set("A", 2)
    assert project.command("erase", "t_stock", "--key", "A", "--yes").exit_code == 0
    source.set("B", 2, 3)
    assert source.load() == source.load(full_load=True) == {"B": [1, 2, 3]}


def test_a_column_that_is_added_reaches_every_row(project):
    source = Source(project)
    source.set("A", 2, 3)
    write_deltalake(source.path, rows(C=1).append_column("note", [["c"]]), mode="append", schema_mode="merge")
    DeltaTable(source.path).update({"note": "'b'"}, predicate="sku = 'B'")
    assert source.load() == {"A": [1, 2, 3], "B": [1], "C": [1]}
    source.set("A", 4, 5)
    source.define([*SKU_AND_QTY, column("note")])
    assert source.load(only=(*BRONZE, "Silver.his", "Silver.dbo"))["A"] == [1, 2, 3, 4, 5]
    assert project.rows("Silver.dbo", "stock", "sku", "note") == [("A", None), ("B", "b"), ("C", "c")]


def test_a_rollback_and_a_restore_move_the_position_back(project):
    source = Source(project)
    project.back_up("Bronze/Tables/his")
    source.set("A", 2, 3)
    source.load(run_id="second")
    assert project.command("rollback", "t_stock", "--run-id", "second", "--yes").exit_code == 0
    assert (history(project)["A"], source.load()["A"]) == ([1], [1, 2, 3])
    source.set("A", 4)
    source.load()
    project.restore("Bronze/Tables/his")
    assert source.load()["A"] == [1, 2, 3, 4]


def lose_change_files(source):
    source.set("A", 2, 3)
    shutil.rmtree(source.path / "_change_data")


def lose_the_log(source):
    source.set("A", 2, 3)
    DeltaTable(source.path).create_checkpoint()
    for version in (0, 1):
        (source.path / f"_delta_log/{version:020}.json").unlink()


def switch_off(source):
    DeltaTable(source.path).alter.set_table_properties({ENABLED: "false"})
    source.set("A", 2, 3)
    DeltaTable(source.path).alter.set_table_properties({ENABLED: "true"})


def replace_table(source):
    shutil.rmtree(source.path)
    write_deltalake(source.path, rows(A=3, B=1), configuration={ENABLED: "true"})


def repeat_a_key_for_a_while(source):
    write_deltalake(source.path, rows(A=3), mode="append")
    DeltaTable(source.path).delete("sku = 'A' and qty = 1")


@pytest.mark.parametrize("harm", [lose_change_files, lose_the_log, switch_off, replace_table, repeat_a_key_for_a_while])
def test_a_table_whose_feed_has_a_gap_is_compared_whole(project, harm):
    source = Source(project)
    harm(source)
    DeltaTable(source.path).delete("sku = 'B'")
    assert source.load() == {"A": [1, 3], "B": [1, -1]}
    if harm is lose_change_files:
        assert "feed_gap" in project.command("check", "--json").output
    source.set("A", 4, 5)
    assert source.load()["A"] == [1, 3, 4, 5]
    if harm is lose_change_files:
        assert "feed_gap" not in project.command("check", "--json").output
    assert ["compared whole" in warning for warning in project.warnings] == [True]


def test_a_key_that_is_there_twice_is_refused(project):
    source = Source(project)
    write_deltalake(source.path, rows(A=2), mode="append")
    with pytest.raises(DeliveryRefused, match="has 2 rows for sku = 'A'"):
        source.load()


def with_column_mapping(line):
    action = json.loads(line)
    if "protocol" in action:
        for features in ("readerFeatures", "writerFeatures"):
            action["protocol"][features].append("columnMapping")
    if metadata := action.get("metaData"):
        schema = json.loads(metadata["schemaString"])
        schema["fields"][0]["metadata"] = {"delta.columnMapping.id": 1, "delta.columnMapping.physicalName": "value"}
        metadata["schemaString"] = json.dumps(schema)
        metadata["configuration"] |= {"delta.columnMapping.mode": "name", "delta.columnMapping.maxColumnId": "1"}
    return json.dumps(action)


@pytest.mark.skipif(not PUBLIC_TABLES.exists(), reason="../shared/acceptance, with the public tables, is absent")
@pytest.mark.parametrize("is_mapped", [False, True])
def test_a_delete_that_spark_wrote_as_a_deletion_vector(project, is_mapped):
    """None of the public tables has its feed on. Such a delete has no change file, so the property is all it lacks."""
    folder = project.root / "lakehouse/Bronze/Files/stock"
    with tarfile.open(PUBLIC_TABLES) as archive:
        archive.extractall(folder, [each for each in archive if "dv-small" in each.name], filter="data")
    first, second = sorted((folder / "dv-small/_delta_log").glob("*.json"))
    first.write_text(first.read_text().replace('"configuration":{', f'"configuration":{{"{ENABLED}":"true",'))
    if is_mapped:
        first.write_text("\n".join(map(with_column_mapping, first.read_text().splitlines())))
    held_back = second.rename(project.root / second.name)
    project.define("stock", [column("value", key=True)], SourceTable="dv-small", FeedFormat="delta")
    project.load("stock", only=BRONZE)
    held_back.rename(second)
    project.load("stock", only=BRONZE)
    assert (project.history("stock", "value")[1], project.warnings) == ([("-", "0"), ("-", "9")], [])
