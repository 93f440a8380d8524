"""The generated notebook itself, with real wheels, on Fabric's Python and among its older libraries."""

import json
import os
import platform
import subprocess
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import nbformat
import pytest
import servers
import yaml
from azure.storage.blob import BlobServiceClient, generate_container_sas
from projects import REPOSITORY

from easyfabric.deploy.bundle import write_bundle
from easyfabric.deploy.launcher import PYTHON
from easyfabric.deploy.notebook import notebook_source
from easyfabric.lake.stores import storage
from easyfabric.metadata import load_project

FABRIC_LIBRARIES = "duckdb==1.4.4 deltalake==1.2.1 pyarrow==22.0.0 protobuf==5.29.5"
VAULT = "https://vault.invalid/"
HOOK = """\
import os, pathlib, notebookutils
from easyfabric.lake.stores.credentials import fabric_api_token
seen = [fabric_api_token(), notebookutils.credentials.getToken("storage"), os.environ["SHOP_CODE"]]
pathlib.Path(os.environ["SEEN"]).write_text(" ".join(seen))
"""
_CELL = """from easyfabric import hook; hook.write("Bronze.dbo", hook.read("Bronze.dbo").filter("sku <> 'test'"))"""
TIDY = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(_CELL)])

pytestmark = [
    pytest.mark.skipif(
        (platform.system(), platform.machine()) != ("Linux", "x86_64"), reason="Fabric's wheels need it"
    ),
    pytest.mark.parametrize("store", ["azurite"], indirect=True),
]


@pytest.fixture
def webhook():
    """Takes alerts. It is also the session's proxy, so a request for a package index would arrive here and fail."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

        def do_CONNECT(self):
            server.received.append(self.requestline)
            self.send_error(403)

        do_GET = do_CONNECT

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_nights_in_fabric(cloud, webhook, tmp_path_factory):
    python, work = servers.python_with(FABRIC_LIBRARIES, version=PYTHON), tmp_path_factory.mktemp("session")
    account = BlobServiceClient.from_connection_string(os.environ["AZURE_STORAGE_CONNECTION_STRING"])
    key, expiry = account.credential.account_key, datetime.now(UTC) + timedelta(hours=1)
    session = {
        "storage": account.url.rstrip("/"),
        "signature": generate_container_sas(account.account_name, "lake", key, permission="r", expiry=expiry),
        "secrets": {f"{VAULT}EASYFABRIC-NOTIFY": f"{webhook.url}/alerts", f"{VAULT}SHOP-CODE": "from-the-vault"},
    }
    proxies = {spelled: webhook.url for name in ("http_proxy", "https_proxy") for spelled in (name, name.upper())}
    variables = {name: os.environ[name] for name in ("PATH", "AZURE_STORAGE_CONNECTION_STRING")}
    variables |= proxies | {"no_proxy": "127.0.0.1", "HOME": str(work), "SEEN": str(work / "seen")}

    def deploy():
        project = load_project(cloud.root)
        bundle = write_bundle(project, cloud.root / "out")
        url = f"{cloud.home}/Meta.Lakehouse/Files/{bundle.place}/bundle.zip"
        storage.upload(bundle.files["bundle.zip"], url)
        (work / bundle.digest).write_text(notebook_source(project, bundle), encoding="utf-8")
        return work / bundle.digest, url

    def run(notebook, **parameters):
        command = [python, REPOSITORY / "tests/fabric_session.py", notebook]
        command.append(json.dumps(session | {"parameters": parameters}))
        done = subprocess.run(command, cwd=work, env=variables, capture_output=True, text=True, timeout=600)
        return done.returncode, done.stdout + done.stderr

    settings = yaml.safe_load((cloud.root / "metadata/config.yaml").read_text())
    cloud.write("metadata/config.yaml", settings | {"KeyVault": VAULT})
    cloud.write("notebooks/Hook.py", HOOK)
    cloud.write("macros/shop.sql", "{% macro shop() %}{{ env_var('SHOP_CODE') }}{% endmacro %}")
    cloud.write("notebooks/Tidy.ipynb", nbformat.writes(TIDY))
    cloud.define("stock", PreBronzeNotebook={"Notebook": "Hook.py"}, MidBronzeNotebook={"Notebook": "Tidy"})
    cloud.deliver("stock", "sku,qty\nA,1\nB,2\ntest,9\n")
    first, first_url = deploy()

    code, output = run(first, run_id="night-1")
    assert (code, webhook.received) == (0, []), output
    assert "Session: 1.4.4 1.2.1 22.0.0 5.29.5" in output
    assert sorted(row["qty"] for row in cloud.records("Silver.dbo", "stock")) == [1, 2]
    assert {row["run_id"] for row in cloud.records("Meta.dbo", "row_count_log")} == {"night-1"}
    assert (work / "seen").read_text() == "pbi-token-1 storage-token-2 from-the-vault"

    cloud.deliver("stock", "sku,amount\nA,1\nB,3\n")
    code, output = run(first, run_id="night-2")
    assert code and output.rstrip().endswith("The job build failed in: build, check."), output
    (alert,) = webhook.received
    assert "t_stock" in alert["message"] and "qty" in alert["message"]
    assert webhook.url not in output

    cloud.deliver("stock", "sku,qty\nA,1\nB,3\n")
    cloud.write("models/gold/total.sql", "select sum(qty)::int as qty from {{ ref('silver_dbo_t_stock') }}")
    second, _ = deploy()
    code, output = run(second, run_id="night-3")
    assert (code, second != first) == (0, True), output
    assert [row["qty"] for row in cloud.records("Gold.dbo", "total")] == [4]

    code, output = run(second, job="upkeep")
    assert (code, "== maintain" in output, " 0 wrong" in output) == (0, True, True), output

    storage.upload(cloud.write("upload", "something else"), first_url)
    code, output = run(first, job="doctor")
    assert code and "is not the bundle that was deployed" in output
    assert webhook.received == [alert]
