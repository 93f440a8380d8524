import gzip
import selectors
import socket
import socketserver
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from types import SimpleNamespace
from uuid import uuid4

import pytest
import servers
from azure.storage.blob import ContainerClient, ContentSettings
from relay import relay_to

from easyfabric.errors import DeliveryRefused
from easyfabric.lake.stores import retries
from easyfabric.metadata.model import Config
from easyfabric.sources import FileRequest, connector_for


def fetch_blobs(table, config, root, warn):
    request = FileRequest(
        table=table, config=config, bronze_files=str(root), scratch=root / "scratch", keep_copies=True, warn=warn
    )
    return connector_for("azblob").files(request)


@pytest.fixture(scope="module")
def server():
    with servers.azurite() as running:
        yield running


@pytest.fixture
def container(server, monkeypatch):
    monkeypatch.setenv("ERP_STORAGE", server.connection_string)
    with ContainerClient.from_connection_string(server.connection_string, uuid4().hex) as client:
        client.create_container()
        yield client


@pytest.fixture
def fetch(container, make_table, tmp_path):
    def fetch(source_table="*.csv", name="t_stock", key_vault=None, **connection):
        defaults = {"container": container.container_name, "folder": "/out/", "connection_string_secret": "erp-storage"}
        table = replace(make_table(source_table, bronze_folder="erp", connection=defaults | connection), name=name)
        config = Config(root=tmp_path, lakehouses={}, key_vault=key_vault)
        fetch.files = fetch_blobs(table, config, tmp_path, fetch.warnings.append)
        return {file.name: file.path.read_bytes() for file in fetch.files}

    fetch.warnings = []
    return fetch


def test_blobs_that_are_still_arriving_are_not_copied(container, fetch, during_the_wait, tmp_path):
    container.upload_blob("out/a.csv", b"1")
    during_the_wait.happens = lambda: container.upload_blob("out/b.csv", b"2")
    with pytest.raises(DeliveryRefused, match=r"b\.csv.* still being written"):
        fetch()
    assert not (tmp_path / "erp/a.csv").exists()


def test_the_folder_follows_the_container(container, fetch, tmp_path):
    for name in ("out/a.csv", "out/b #%.csv", "out/c.txt", "out/sub/d.csv", "outer.csv"):
        container.upload_blob(name, b"1")
    assert fetch() == {"a.csv": b"1", "b #%.csv": b"1"}
    assert fetch.files[0].modified == container.get_blob_client("out/a.csv").get_blob_properties().last_modified
    assert not (tmp_path / "erp/c.txt").exists()

    untouched = fetch.files[1]
    container.upload_blob("out/a.csv", b"2", overwrite=True)
    assert fetch() == {"a.csv": b"2", "b #%.csv": b"1"}
    untouched.check_unchanged()

    assert fetch("sub", name="t_other") == {"sub/d.csv": b"1"}
    container.delete_blob("out/a.csv")
    assert fetch() == {"b #%.csv": b"1"}
    container.delete_blob("out/b #%.csv")
    with pytest.raises(DeliveryRefused, match=r"No file for t_stock.*'c\.txt'"):
        fetch()
    assert [path.name for path in (tmp_path / "erp").rglob("*.csv")] == ["d.csv"]
    assert fetch.warnings == []


def test_files_of_others_are_never_replaced_or_deleted(container, fetch, tmp_path):
    container.upload_blob("out/a.csv", b"1")
    container.upload_blob("out/b.csv", b"1")
    fetch()
    (tmp_path / "erp/a.csv").write_bytes(b"edited")
    with pytest.raises(DeliveryRefused, match=r"'a\.csv' .* is in the way"):
        fetch()
    container.delete_blob("out/a.csv")
    with pytest.raises(DeliveryRefused, match=r"'a\.csv' .* Move it away"):
        fetch()
    assert (tmp_path / "erp/a.csv").rename(tmp_path / "a.csv").read_bytes() == b"edited"
    assert fetch() == {"b.csv": b"1"}


def test_a_changed_folder_leaves_no_old_copy_and_two_origins_do_not_mix(container, fetch):
    container.upload_blob("out/a.csv", b"1")
    container.upload_blob("new/b.csv", b"2")
    fetch()
    assert fetch(folder="new") == {"b.csv": b"2"}
    with pytest.raises(DeliveryRefused, match="BronzeFolder of its own"):
        fetch(name="t_other")


def test_objects_share_a_blob(container, fetch):
    packed = gzip.compress(b"sku\n1\n")
    container.upload_blob("out/a.csv", packed, content_settings=ContentSettings(content_encoding="gzip"))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda name: fetch(name=name), "abcd")) == [{"a.csv": packed}] * 4


def test_odd_names_of_other_blobs_do_not_stop_a_load(container, fetch):
    for name in ("out/a.csv", "out/old//b.txt", "out/tab\t.txt"):
        container.upload_blob(name, b"1")
    assert fetch() == {"a.csv": b"1"}


def test_a_wrong_checksum_is_refused(container, fetch):
    blob = container.upload_blob("out/a.csv", b"1")
    blob.set_http_headers(ContentSettings(content_md5=bytearray(16)))
    with pytest.raises(DeliveryRefused, match="checksum"):
        fetch()


@contextmanager
def cutting_proxy(port, after_bytes):
    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            passed = 0
            upstream, selector = socket.create_connection(("127.0.0.1", port)), selectors.DefaultSelector()
            with upstream, selector, suppress(OSError):
                for end in (self.request, upstream):
                    selector.register(end, selectors.EVENT_READ)
                while passed < after_bytes:
                    source = selector.select()[0][0].fileobj
                    if not (data := source.recv(8192)):
                        return
                    (self.request if source is upstream else upstream).sendall(data)
                    passed += len(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.02,)).start()
        try:
            yield proxy.server_address[1]
        finally:
            proxy.shutdown()


def test_an_interrupted_download_is_refused_and_leaves_no_part(server, container, fetch, tmp_path, monkeypatch):
    container.upload_blob("out/a.csv", b"old")
    fetch()
    before = sorted(tmp_path.rglob("*"))
    container.upload_blob("out/a.csv", b"x" * 500_000, overwrite=True)
    monkeypatch.setattr(retries, "RETRIES", 0)
    monkeypatch.setattr(time, "sleep", lambda _: None)
    with cutting_proxy(server.port, 100_000) as port, pytest.raises(DeliveryRefused, match="cannot be copied"):
        fetch(connection_string=replace(server, port=port).connection_string)
    assert sorted(tmp_path.rglob("*")) == before
    assert (tmp_path / "erp/a.csv").read_bytes() == b"old"
    assert fetch() == {"a.csv": b"x" * 500_000}


def test_a_busy_server_is_waited_for(server, container, fetch):
    container.upload_blob("out/a.csv", b"1")
    with relay_to(server.port) as relay:
        relayed = replace(server, port=relay.port).connection_string
        listing = relay.fail("comp=list", 429, times=2, retry_after="1")
        download = relay.fail(r"GET .*a\.csv", 429, times=1)
        assert fetch(connection_string=relayed) == {"a.csv": b"1"}
        assert download.met_at and listing.met_at[1] - listing.met_at[0] >= 1
        relay.fail("comp=list", 429, retry_after="3600")
        with pytest.raises(DeliveryRefused, match=r"stays busy.*Try again later"):
            fetch(connection_string=relayed)


def test_a_folder_inside_a_delta_table_is_not_read_as_parquet(container, make_table, tmp_path):
    for name in ("out/_delta_log/0.json", "out/year=2025/a.parquet"):
        container.upload_blob(name, b"1")
    connection = {"container": container.container_name, "connection_string_secret": "erp-storage"}
    table = make_table("*.parquet", bronze_folder="erp", connection=connection | {"folder": "out/year=2025"})
    table = replace(table, format=replace(table.format, type="parquet"))
    with pytest.raises(DeliveryRefused, match="belongs to a Delta table"):
        fetch_blobs(table, Config(root=tmp_path, lakehouses={}), tmp_path, pytest.fail)


def test_mistakes_are_explained_without_the_secret(server, fetch, monkeypatch):
    monkeypatch.setenv("WHOLE", server.connection_string)
    wrong = replace(server, key=server.key[4:])
    for connection, message in [
        ({"container": "absent"}, "container does not exist"),
        ({"connection_string": wrong.connection_string}, "Check Container and the connection string"),
        ({"connection_string": replace(server, key=wrong.key[:-3]).connection_string}, "connection string"),
        ({"connection_string": f"AccountKey {server.key};x"}, "not that of a storage account"),
        ({"connection_string": "${UNSET_STORAGE}"}, "UNSET_STORAGE"),
        ({"connection_string_secret": "other-secret"}, "OTHER_SECRET"),
        ({"connection_string_secret": "${WHOLE}"}, "must be the name of a secret"),
    ]:
        with pytest.raises(DeliveryRefused, match=message) as refusal:
            fetch(**connection)
        assert server.key[10:30] not in "".join(traceback.format_exception(refusal.value))


@pytest.mark.parametrize("in_fabric", [True, False])
def test_key_vault(server, container, fetch, monkeypatch, in_fabric):
    def secret(url, name):
        return {("https://kv.vault.azure.net/", "in-vault"): server.connection_string}[url, name]

    def client(url, credential):
        return nullcontext(SimpleNamespace(get_secret=lambda name: SimpleNamespace(value=secret(url, name))))

    # Stand-ins for all three, so that nothing looks for a credential or a vault.
    notebookutils = SimpleNamespace(credentials=SimpleNamespace(getSecret=secret))
    monkeypatch.setitem(sys.modules, "notebookutils", notebookutils if in_fabric else None)
    monkeypatch.setitem(sys.modules, "azure.identity", SimpleNamespace())
    monkeypatch.setattr("easyfabric.sources.connections.credentials.azure_identity", object)
    monkeypatch.setitem(
        sys.modules, "azure.keyvault.secrets", None if in_fabric else SimpleNamespace(SecretClient=client)
    )
    container.upload_blob("out/a.csv", b"1")
    assert fetch(key_vault="kv", connection_string_secret="in-vault") == {"a.csv": b"1"}
    with pytest.raises(DeliveryRefused, match="the secret absent cannot be read from"):
        fetch(key_vault="kv", connection_string_secret="absent")


@pytest.mark.parametrize("keep_copies", [True, False])
def test_copies_reach_the_lakehouse_only_when_kept(container, make_table, tmp_path, keep_copies):
    for name in ("a.csv", "b.csv"):
        container.upload_blob(name, name.encode())
    connection = {"container": container.container_name, "connection_string_secret": "erp-storage"}
    request = FileRequest(
        table=make_table("*.csv", bronze_folder="erp", file_mode="latest", connection=connection),
        config=Config(root=tmp_path, lakehouses={}),
        bronze_files=str(tmp_path / "Files"),
        scratch=tmp_path / "scratch",
        keep_copies=keep_copies,
        warn=pytest.fail,
    )
    (file,) = connector_for("azblob").files(request)
    assert file.path == tmp_path / ("Files" if keep_copies else "scratch") / "erp/b.csv"
    assert file.path.read_bytes() == b"b.csv"
    assert (tmp_path / "Files").exists() == keep_copies


def test_the_age_of_a_delivery_is_that_of_its_newest_blob(container, make_table, tmp_path):
    blob = container.upload_blob("a.csv", b"1")
    connection = {"container": container.container_name, "connection_string_secret": "erp-storage"}
    request = FileRequest(
        table=make_table("*.csv", connection=connection),
        config=Config(root=tmp_path, lakehouses={}),
        bronze_files=str(tmp_path / "Files"),
        scratch=tmp_path / "scratch",
        keep_copies=False,
        warn=pytest.fail,
    )
    assert connector_for("azblob").delivered_at(request) == blob.get_blob_properties().last_modified
    assert not list(tmp_path.rglob("*.csv"))
