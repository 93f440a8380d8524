import json
from datetime import UTC, datetime
from uuid import uuid4

import pytest
import servers
from azure.storage.blob import ContainerClient
from feed_files import BRONZE, account, load, model, versions
from projects import TABLES, column

from easyfabric.engines.database import open_database
from easyfabric.errors import EasyFabricError
from easyfabric.lake.lakehouse import Lakehouse
from easyfabric.load.delivery.unmatched_files import report_unmatched_files
from easyfabric.metadata import load_project
from easyfabric.runlog import RunLog, init_logging

FIRST, SECOND, THIRD = (f"2024-03-01T13.{minute}.00Z" for minute in ("00", "15", "30"))
CHANGELOG = "Changelog/changelog.info"
COLUMNS = [column("Id", key=True), column("name")]
LATER = "3/1/2024 1:20:00 PM"


def define(project, columns=COLUMNS, connection=None):
    project.define("stock", columns, connection, FeedFormat="synapselink", SourceTable="account")


def folder(name, *rows, added=()):
    return {f"{name}/model.json": model(*added), f"{name}/account/2024.csv": "".join(rows)}


def names(project):
    return versions(project, "Id", "name")


def test_versions_added_columns_long_values_and_times(project):
    define(project, [*COLUMNS, column("size", "int"), column("SinkModifiedOn", "datetime2")])
    files = folder(FIRST, account("A", "ten", 10), account("A", "nine", 9), account("B", "b", 8))
    files |= folder(SECOND, account("C", '"x,\r\n""y"""', 11), account("A", "z", 12, 3, at=LATER), added=["size"])
    load(project, files | {f"{SECOND}/account/1.csv": account("B", "", 13, "", deleted=True)}, only=TABLES)
    assert names(project) == {"A": ["nine", "ten", "z"], "B": ["b", None], "C": ['x,\r\n"y"']}
    assert project.rows("Silver.dbo", "stock", "Id", "size", "SinkModifiedOn") == [
        ("A", 3, datetime(2024, 3, 1, 13, 20, tzinfo=UTC)),
        ("C", None, datetime(2024, 3, 1, 13, 5, tzinfo=UTC)),
    ]
    assert project.command("verify", "--source").exit_code == 0
    assert project.warnings == []


def test_a_retry_is_no_version_unless_its_values_differ(project):
    define(project, [*COLUMNS, column("SinkModifiedOn", "datetime2")])
    files = folder(FIRST, account("A", "a", 1), account("A", "a", 1, at="3/1/2024 1:06:00 PM"), account("A", "b", 2))
    load(project, files)
    files |= folder(SECOND, account("A", "a", 1, at=LATER), account("A", "b", 2, at=LATER), account("B", "x", 3))
    load(project, files | folder(THIRD, account("B", "y", 3, at=LATER)), only=TABLES)
    assert names(project) == {"A": ["a", "b"], "B": ["x", "y"]}
    assert project.command("verify", "--source").exit_code == 0
    assert project.warnings == []


def test_a_delete_with_only_its_id_follows_the_last_version(project):
    define(project)
    bare = account("A", "", "", at="3/1/2024 1:16:00 PM", deleted=True) + "B,,,,,True\n"
    files = folder(FIRST, account("A", "a", 1), account("B", "b", 2)) | folder(SECOND, bare)
    load(project, files)
    load(project, files | folder(THIRD, account("A", "back", 3, at=LATER), "B,,,,,True\n"), only=TABLES)
    assert names(project) == {"A": ["a", None, "back"], "B": ["b", None]}
    assert project.command("verify", "--source").exit_code == 0


@pytest.mark.parametrize("sign", [{CHANGELOG: SECOND}, {f"{SECOND}/model.json": ""}], ids=["changelog", "empty model"])
def test_the_folder_that_is_being_written_waits(project, sign):
    define(project)
    first = folder(FIRST, account("A", "a", 1))
    load(project, first | folder(SECOND, 'A,"3/1') | sign)
    assert names(project) == {"A": ["a"]}
    load(project, first | folder(SECOND, account("A", "b", 2)) | {CHANGELOG: THIRD})
    assert names(project) == {"A": ["a", "b"]}


def test_a_row_returns_after_a_delete_without_version_or_time(project):
    define(project)
    files = folder(FIRST, account("A", "a", 1), account("B", "b", 2)) | folder(SECOND, account("B", "c", 3, at=LATER))
    files |= {f"{SECOND}/account/1.csv": "A,,,,,True\nB,,,,,True\n"} | folder(THIRD, account("A", "back", 4, at=LATER))
    load(project, files, only=TABLES)
    assert names(project) == {"A": ["a", None, "back"], "B": ["b", "c", None]}
    assert project.command("verify", "--source").exit_code == 0
    # B may also have been deleted and then made again.
    assert "1 delete without a version, as for Id = 'B'" in " ".join(project.command("check").output.split())
    load(project, files | folder(THIRD.replace("30", "45"), account("B", "saved", 5, at=LATER)))
    assert names(project)["B"] == ["b", "c", None, "saved"]


@pytest.mark.parametrize("at", ["", LATER], ids=["no time", "the same second"])
def test_a_row_returns_in_the_file_of_its_delete_without_version(project, at):
    define(project)
    a, b, c = (account(key, "", "", at=at, deleted=True) for key in "ABC")
    rows = [account("A", "last", 3, at=LATER), a, account("A", "back", 4, at=LATER)]
    rows += [b, account("B", "back", 5, at=LATER), b, account("C", "new", 6, at=LATER)]
    files = folder(FIRST, account("A", "a", 1), account("B", "b", 2)) | folder(SECOND, *rows)
    load(project, files | {f"{SECOND}/account/1.csv": c}, only=TABLES)
    assert names(project) == {"A": ["a", "last", None, "back"], "B": ["b", None, "back", None], "C": ["new", None]}
    assert project.command("verify", "--source").exit_code == 0
    assert project.warnings == []


def test_the_last_folder_waits_for_its_own_model_where_the_others_have_one(project):
    define(project)
    files = {"model.json": model(), f"{SECOND}/account/2024.csv": account("A", "b", 2)}
    load(project, files | folder(FIRST, account("A", "a", 1)))
    assert names(project) == {"A": ["a"]}


def test_a_model_without_types_or_id_beside_its_files(project):
    project.define("stock", FeedFormat="synapselink")
    attributes = [{"name": name} for name in ("sku", "SinkModifiedOn", "qty", "versionnumber", "IsDelete")]
    rows = "P1,3/1/2024 9:05:00 AM,1,1,\nP1,3/1/2024 10:05:00 AM,2,1,\n"
    load(project, {"model.json": json.dumps({"entities": [{"name": "x", "attributes": attributes}]}), "1.csv": rows})
    assert versions(project, "sku", "qty") == {"P1": ["1", "2"]}


def test_append_only_files_grow(project):
    define(project)
    files = {"model.json": model(), "account/2024.csv": account("A", "a", 1), "account/Snapshot/2024_1.csv": "x"}
    load(project, files)
    load(project, files | {"account/2024.csv": account("A", "a", 1) + account("A", "b", 2)})
    assert names(project) == {"A": ["a", "b"]}


def test_a_column_that_only_the_link_s_model_has_is_null_and_its_own_files_raise_no_warning(project):
    define(project, [*COLUMNS, column("size")])
    others = {"Microsoft.Athena.TrickleFeedService/account-model.json": "{}"}
    load(project, folder(FIRST, account("A", "a", 1)) | {"model.json": model("size")} | others)
    assert versions(project, "Id", "size") == {"A": [None]}
    metadata = load_project(project.root)
    lakehouse = Lakehouse(metadata.config)
    init_logging()
    for name in ("model.json", "contact/2024.csv"):
        project.write(f"lakehouse/Bronze/Files/stock/{SECOND}/{name}", "x")
    with open_database(project.root) as con:
        report_unmatched_files(con, lakehouse, RunLog(lakehouse), metadata, ["t_stock"], project.warnings.append)
    (warning,) = project.warnings
    assert f"1 new file in Bronze/Files: 'stock/{SECOND}/contact/2024.csv'" in warning


def test_blobs_are_read_without_the_folder_that_is_being_written(project, monkeypatch):
    with (
        servers.azurite() as server,
        ContainerClient.from_connection_string(server.connection_string, uuid4().hex) as blobs,
    ):
        blobs.create_container()
        monkeypatch.setenv("LINK", server.connection_string)
        source = {"ConnectionType": "azblob", "Container": blobs.container_name, "ConnectionString": "${LINK}"}
        define(project, connection=source)
        files = folder(FIRST, account("A", "a", 1)) | folder(SECOND, account("A", "b", 2)) | {CHANGELOG: SECOND}
        for name, text in files.items():
            blobs.upload_blob(name, text)
        project.load("stock", only=BRONZE)
        assert names(project) == {"A": ["a"]}
        assert not (project.root / "lakehouse/Bronze/Files/stock" / SECOND).exists()
        blobs.upload_blob(CHANGELOG, THIRD, overwrite=True)
        project.load("stock", only=BRONZE)
    assert names(project) == {"A": ["a", "b"]}


@pytest.mark.parametrize(
    ("columns", "files", "message"),
    [
        ([column("name", key=True)], {}, "Make Id the only IsPrimaryKey"),
        ([*COLUMNS, column("nane")], {}, "model.json of .* lacks the declared column 'nane'"),
        (COLUMNS, {f"{FIRST}/model.json": model(table="contact")}, "no model.json above its folder describes"),
        (COLUMNS, {f"{FIRST}/model.json": model().replace("IsDelete", "other")}, "no feed of changes"),
        (COLUMNS, {f"{FIRST}/account/2024.csv": account("A", "a", "")}, "a row has no versionnumber"),
        (COLUMNS, {f"{FIRST}/account/2024.csv": account("A", "a", 1) + "B,,,b\n"}, "line 2: the row has 4 values"),
        (COLUMNS, {CHANGELOG: FIRST}, "no rows in a folder that Synapse Link has finished"),
        (COLUMNS, {CHANGELOG: ""}, "changelog.info names no folder"),
    ],
)
def test_refusals(project, columns, files, message):
    define(project, columns)
    with pytest.raises(EasyFabricError, match=message):
        load(project, folder(FIRST, account("A", "a", 1)) | files)
    assert names(project) == {}
