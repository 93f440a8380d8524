"""`easyfabric deploy`, with a bundle that has no wheels. No request leaves this machine."""

import base64
import json
import os
import re
import shutil
import socket
import subprocess
import uuid
from urllib.parse import parse_qs, urlsplit

import jsonschema
import pytest
import requests
import servers
import yaml
from fabric_service import SPECIFICATIONS, WORKSPACE, FabricService, needs_specifications
from projects import REPOSITORY, Project, column
from referencing import Registry, Resource
from referencing.jsonschema import DRAFT4

from easyfabric.deploy import bundle, workspace
from easyfabric.lake import stores
from easyfabric.lake.stores import credentials, storage
from easyfabric.operations import column_lineage

ONELAKE = "abfss://sales@onelake.dfs.fabric.microsoft.com"
NOTEBOOK, RUN, UPKEEP = "easyfabric_prod", "easyfabric_prod_run", "easyfabric_prod_upkeep"
GUIDE = re.search(
    r"```yaml\n# \S+\n(.*?)```", (REPOSITORY / "docs/guides/production.md").read_text(encoding="utf-8"), re.S
)[1]
STAR = [
    {"Table": {"Name": "Item", "SourceTable": "d_item", "TableType": "Dim"}},
    {"Table": {"Name": "Again", "SourceTable": "d_item", "TableType": "Dim"}},
    {"Table": {"Name": "Stock", "SourceTable": "f_stock", "TableType": "Fact", "References": [{"Table": "Item"}]}},
]


@pytest.fixture(scope="module", autouse=True)
def offline():
    resolve = socket.getaddrinfo

    def only_loopback(host, *arguments, **options):
        assert host == "127.0.0.1", f"A connection to {host} was tried."
        return resolve(host, *arguments, **options)

    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("AZURE_", "IDENTITY_", "MSI_"))]:
            patch.delenv(name)
        patch.setattr(socket, "getaddrinfo", only_loopback)
        patch.setattr(credentials, "azure_identity", lambda: pytest.fail("A credential was asked for."))
        patch.setattr(bundle, "locked_wheels", lambda *_: [])
        yield


def stock_project(root):
    project = Project(root)
    project.define("stock")
    project.write("metadata/dp.prod.yaml", GUIDE)
    return project


@pytest.fixture
def project(tmp_path):
    return stock_project(tmp_path / "project")


def deploy(project, *options, code=0):
    result = project.command("deploy", "--target", "prod", *(options or ("--output", project.root / "out")))
    assert result.exit_code == code, result.output
    return result.output


def settle(project, **settings):
    project.write("metadata/dp.prod.yaml", yaml.safe_load(GUIDE) | settings)


def written(project):
    out = project.root / "out"
    return {file.relative_to(out).as_posix(): file.read_bytes() for file in out.rglob("*") if file.is_file()}


def schedules(files, pipeline):
    listed = json.loads(files[f"{pipeline}.DataPipeline/.schedules"])["schedules"]
    keys = ("type", "times", "weekdays", "localTimeZoneId")
    return [tuple(map(each["configuration"].get, keys)) for each in listed]


@pytest.fixture(scope="module")
def star(tmp_path_factory):
    """A project with a semantic model, its files, and dbt's answers, which the other tests reuse."""
    project = stock_project(tmp_path_factory.mktemp("star") / "project")
    silver = "{{ ref('silver_dbo_t_stock') }}"
    project.write(
        "models/gold/d_item.sql", "{{ config(materialized='dimension', business_key='sku') }} select sku from " + silver
    )
    fact = "select {{ key_of(ref('d_item'), 's.sku') }} as SK_d_item, sum(qty) as qty, 1.5 as share from "
    project.write("models/gold/f_stock.sql", f"{fact}{silver} as s group by s.sku")
    project.write("metadata/Models/Stock/model.yaml", STAR)
    project.define("stock", [column("sku", key=True), column("qty", "int", Classification="internal")])
    found = {}

    def remembered(function):
        return lambda *arguments: found.setdefault(function.__name__, function(*arguments))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(workspace, "planned_shapes", remembered(workspace.planned_shapes))
        patch.setattr(column_lineage, "compile_project", remembered(column_lineage.compile_project))
        deploy(project)
    return project, written(project), found


@pytest.fixture
def with_model(star, tmp_path, monkeypatch):
    monkeypatch.setattr(workspace, "planned_shapes", lambda config: star[2]["planned_shapes"])
    monkeypatch.setattr(column_lineage, "compile_project", lambda project: star[2]["compile_project"])
    return Project(shutil.copytree(star[0].root, tmp_path / "copy"))


def test_the_guide_s_environment_gives_a_whole_workspace(star):
    files = star[1]
    lakehouses = {f"{name}.Lakehouse" for name in ("Bronze", "Silver", "Gold", "Meta")}
    others = {f"{NOTEBOOK}.Notebook", f"{RUN}.DataPipeline", f"{UPKEEP}.DataPipeline", "Stock.SemanticModel"}
    assert {path.partition("/")[0] for path in files if path.endswith("/.platform")} == lakehouses | others
    assert schedules(files, RUN) == [("Daily", ["02:00"], None, "W. Europe Standard Time")]
    assert schedules(files, UPKEEP) == [("Weekly", ["12:00"], ["Sunday"], "W. Europe Standard Time")]
    assert json.loads(files[f"{RUN}.DataPipeline/pipeline-content.json"])["properties"]["concurrency"] == 1
    assert b'"vCores": 4' in files[f"{NOTEBOOK}.Notebook/notebook-content.py"]


def test_the_semantic_model_is_that_of_the_built_tables(star, with_model):
    with_model.deliver("stock", "sku,qty\nA,1\n")
    assert with_model.easyfabric("build").code == 0
    assert with_model.command("semantic-model", "Stock", "--output", with_model.root / "stored").exit_code == 0
    stored = with_model.root / "stored"
    files = [*stored.glob("*/definition/tables/*"), *stored.glob("*/definition/relationships.tmdl")]
    assert len(files) == 4
    logical_id = json.loads((stored / "Stock.SemanticModel/.platform").read_bytes())["config"]["logicalId"]
    assert not any(logical_id.encode() in file.read_bytes() for file in files)
    assert b"Classification = internal" in star[1]["Stock.SemanticModel/definition/tables/Stock.tmdl"]
    assert all(file.read_bytes() == star[1][file.relative_to(stored).as_posix()] for file in files)


def test_another_checkout_gives_the_same_files(star, with_model):
    deploy(with_model)
    assert written(with_model) == star[1]


@needs_specifications
def test_the_items_fit_microsoft_s_schemas(star):
    kinds = (".platform", ".schedules", ".pbism")
    documents = [json.loads(content) for path, content in star[1].items() if path.endswith(kinds)]
    assert len(documents) == 11
    for document in documents:
        schema = SPECIFICATIONS / urlsplit(document["$schema"]).path.lstrip("/")
        jsonschema.validate(document, json.loads(schema.read_bytes()))
        for schedule in document.get("schedules", ()):
            when = schedule["configuration"]
            require_fit(when, f"common/job_scheduling.json#/definitions/{when['type']}ScheduleConfig")


def test_a_later_run_removes_only_its_own_files_and_no_lakehouse(with_model):
    theirs = ("out/Stock.SemanticModel/definition/roles/Reader.tmdl", "out/Mine.Notebook/.platform", "kept.txt")
    for path in theirs:
        with_model.write(path, "mine")
    with (with_model.root / "out/.easyfabric-files").open("a") as listed:
        listed.write("\n../kept.txt")
    shutil.rmtree(with_model.root / "metadata/Models")
    settle(with_model, Lakehouses=[{"Layer": "Gold", "Lakehouse": "Marts", "Workspace": "sales"}], Schedule=None)
    assert "no Schedule" in deploy(with_model)
    files = written(with_model)
    assert all((with_model.root / path).read_text() == "mine" for path in theirs)
    assert [sum(path.startswith(start) for path in files) for start in ("Stock.", "bundles/")] == [1, 2]
    assert {"Gold.Lakehouse/.platform", "Marts.Lakehouse/.platform"} <= files.keys()
    assert schedules(files, RUN) == []


def test_git_takes_the_items_and_leaves_the_bundle(project):
    deploy(project)
    git = ["git", "-C", project.root / "out"]
    subprocess.run([*git, "init", "--quiet"], check=True)
    added = subprocess.check_output([*git, "add", "--all", "--dry-run"], text=True)
    assert f"{NOTEBOOK}.Notebook/notebook-content.py" in added and "bundles/" not in added


def test_someone_else_s_files_are_not_overwritten(project):
    theirs = [project.write(f"out/{item}/.platform", "mine") for item in ("Gold.Lakehouse", f"{NOTEBOOK}.Notebook")]
    assert "was not written by this command" in deploy(project, code=4)
    assert theirs[1].read_text() == "mine"
    shutil.rmtree(theirs[1].parent)
    deploy(project)
    assert theirs[0].read_text() == "mine"


def test_layers_may_share_a_lakehouse_and_a_schedule_may_name_days(project):
    layers = [
        {"Layer": "Bronze", "Workspace": "sales"},
        {"Layer": "Meta", "Path": f"{ONELAKE}/Bronze.Lakehouse/Files/m"},
    ]
    settle(project, Lakehouses=layers, Schedule=["14:30", "2:00"], ScheduleDays="monday", ScheduleTimeZone="utc")
    deploy(project)
    assert sum(path.endswith(".Lakehouse/.platform") for path in written(project)) == 3
    assert schedules(written(project), RUN) == [("Weekly", ["02:00", "14:30"], ["Monday"], "UTC")]


@pytest.mark.parametrize(
    ("settings", "code", "message"),
    [
        ({"Schedule": "0 2 * * *"}, 3, "Write a time from 00:00"),
        ({"Schedule": "24:00"}, 3, "Write a time from 00:00"),
        ({"Schedule": [f"{n // 60}:{n % 60:02}" for n in range(101)]}, 3, "Fabric takes 100"),
        ({"Schedule": None, "ScheduleDays": "Monday"}, 3, "no time of day"),
        ({"ScheduleTimeZone": "Europe/Berlin"}, 3, "Write W. Europe Standard Time"),
        ({"ScheduleTimeZone": "CEST"}, 3, "Windows' name"),
        ({"NotebookCores": 3}, 3, "2, 4, 8"),
        ({"Lakehouses": None}, 4, "not in a Fabric workspace"),
        (
            {"Lakehouses": [{"Layer": "Bronze", "Workspace": "a"}, {"Layer": "Gold", "Workspace": "b"}]},
            4,
            "one workspace",
        ),
        (
            {"Lakehouses": [{"Layer": "Gold", "Workspace": "a", "Lakehouse": "my-gold"}]},
            4,
            "no lakehouse named my-gold",
        ),
    ],
)
def test_settings_that_cannot_work_are_refused_before_a_file_is_written(project, settings, code, message):
    settle(project, **settings)
    assert message in deploy(project, code=code)
    assert not written(project)


def test_a_model_without_its_table_is_refused_or_left_out(with_model):
    with_model.write("metadata/Models/Stock/model.yaml", [{"Table": {"Name": "absent", "TableType": "Dim"}}])
    assert "has no table Gold.dbo.absent in the project" in deploy(with_model, code=3)
    deploy(with_model, "--output", with_model.root / "out", "--no-semantic-models")
    assert not (with_model.root / "out/Stock.SemanticModel").exists()


@pytest.fixture(scope="module")
def azurite():
    with servers.azurite() as server:
        yield server


@pytest.fixture
def fabric(azurite, monkeypatch):
    from azure.storage.blob import BlobServiceClient

    service, container = FabricService(), uuid.uuid4().hex
    send, store_of = requests.adapters.HTTPAdapter.send, stores.store_of

    def transport(adapter, request, **options):
        is_azurite = request.url.startswith(f"http://127.0.0.1:{azurite.port}/")
        return send(adapter, request, **options) if is_azurite else service.send(request)

    monkeypatch.setattr(requests.adapters.HTTPAdapter, "send", transport)
    monkeypatch.setattr(credentials, "_FABRIC_API_TOKEN", credentials._Token(lambda _: ("fake-token", 0)))
    monkeypatch.setattr(stores, "store_of", lambda _: store_of(f"az://{container}"))
    monkeypatch.setenv("AZURE_STORAGE_CONNECTION_STRING", azurite.connection_string)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    BlobServiceClient.from_connection_string(azurite.connection_string).create_container(container)
    return service


def running_bundle(fabric):
    """Return the bundle that the scheduled notebook names, which must have been uploaded."""
    url = re.search(r"source = '(.*)'", fabric.text(NOTEBOOK, "notebook-content.py"))[1]
    assert storage.read_range(url, 0, 2) == b"PK"
    return url


def test_publishing_fills_an_empty_workspace_and_can_be_repeated(with_model, fabric):
    deploy(with_model, "--publish")
    assert [job[:2] for job in fabric.jobs] == [
        (f"{NOTEBOOK}_doctor", [{"name": "job", "type": "Text", "value": "doctor"}])
    ]
    (run,), (upkeep,) = (
        json.loads(fabric.text(name, "pipeline-content.json"))["properties"]["activities"] for name in (RUN, UPKEEP)
    )
    assert [run["typeProperties"][key] for key in ("workspaceId", "notebookId")] == [
        WORKSPACE,
        fabric.named(NOTEBOOK)["id"],
    ]
    assert upkeep["typeProperties"]["pipeline"]["referenceName"] == fabric.named(RUN)["id"]
    assert "02:00" in fabric.text(RUN, ".schedules")
    assert all(
        guid in fabric.text("Stock", "definition/expressions.tmdl") for guid in (WORKSPACE, fabric.named("Gold")["id"])
    )
    assert fabric.named("Meta")["properties"]["defaultSchema"] == "dbo"

    ids, first = set(fabric.items), running_bundle(fabric)
    role = {"path": "definition/roles/North.tmdl", "payload": base64.b64encode(b"role North\n").decode()}
    fabric.named("Stock")["definition"]["parts"].append(role)
    with_model.write("macros/new.sql", "")
    fabric.requests.clear()
    deploy(with_model, "--publish")
    assert (set(fabric.items), running_bundle(fabric) != first) == (ids, True)
    assert fabric.text("Stock", role["path"]) == "role North\n"
    assert {re.sub(r".*/|\?.*", "", path) for _, path in fabric.writes} == {
        "updateDefinition",
        "getDefinition",
        "instances",
    }


def test_publishing_keeps_three_earlier_bundles_and_what_is_no_bundle(project, fabric):
    home = f"{ONELAKE}/Meta.Lakehouse/Files/_easyfabric/bundles"
    for name in ("notes", *(digit * 64 for digit in "12345")):
        storage.write_remote(f"{home}/{name}/bundle.zip", b"PK")
    deploy(project, "--publish")
    left = {file.uri for file in storage.files_below(home)}
    assert len(left) == 5 and {running_bundle(fabric), f"{home}/notes/bundle.zip"} < left


def test_a_failure_at_any_step_leaves_the_last_bundle_running(with_model, fabric):
    deploy(with_model, "--publish")
    first = running_bundle(fabric)
    with_model.write("macros/new.sql", "")
    for fabric.refuses, fabric.job_status, cause in (
        (None, "Failed", "No access."),
        (None, "Deduped", "Deduped"),
        *((name, "Completed", "definition is refused") for name in (UPKEEP, "Stock", NOTEBOOK)),
    ):
        output = deploy(with_model, "--publish", code=4)
        assert cause in output and "still runs the last bundle" in output, output
        assert running_bundle(fabric) == first


@pytest.mark.parametrize(
    ("item", "message"),
    [
        (("Notebook", NOTEBOOK.upper()), "did not publish"),
        (("SemanticModel", "Stock"), "did not publish"),
        (("DataPipeline", RUN, "Published by easyfabric deploy for other_meta"), "did not publish"),
        (("DataPipeline", "easyfabric_old_run", "Published by easyfabric deploy for meta"), "Both would run"),
        (("Lakehouse", "Gold"), "without schemas"),
    ],
)
def test_an_item_in_the_way_stops_publishing_before_any_write(with_model, fabric, item, message):
    fabric.add(*item)
    assert message in deploy(with_model, "--publish", code=4)
    assert fabric.writes == []


def ipynb(code, kernel):
    return json.dumps({"cells": [{"cell_type": "code", "source": code}], "metadata": {"kernelspec": {"name": kernel}}})


def test_a_jupyter_hook_goes_in_the_bundle_with_what_runs_it(project, fabric, monkeypatch):
    extras = set()
    monkeypatch.setattr(bundle, "locked_wheels", lambda root, wanted, scratch: extras.update(wanted) or [])
    project.write("notebooks/Tidy.ipynb", ipynb("tidy()", "python3"))
    project.define("stock", PostSilverNotebook={"Notebook": "Tidy"})
    deploy(project, "--publish")
    assert "notebooks" in extras


def test_hooks_that_run_from_the_workspace_must_be_there_with_the_project_s_code(project, fabric):
    def import_hook(code):
        part = {"path": "notebook-content.ipynb", "payload": base64.b64encode(ipynb(code, "").encode()).decode()}
        fabric.named("Tidy")["definition"] = {"parts": [part]}

    project.write("notebooks/Tidy.ipynb", ipynb("tidy(2)", "synapse_pyspark"))
    project.define("stock", PreBronzeNotebook={"Notebook": "Fetch"}, PostSilverNotebook={"Notebook": "tidy"})
    assert "needs these notebooks: Fetch, Tidy (import notebooks/Tidy.ipynb)." in deploy(project)
    fabric.add("Notebook", "Fetch")
    assert "nothing was published: Tidy." in deploy(project, "--publish", code=4)
    fabric.add("Notebook", "Tidy")
    import_hook("tidy(1)")
    assert "notebooks/Tidy.ipynb has other code" in deploy(project, "--publish", code=4)
    assert all("getDefinition" in path for _, path in fabric.writes)
    import_hook(["tidy(2)\r\n", "\r\n"])
    deploy(project, "--publish")
    assert "is not in notebooks/" in project.command("generate").output


@pytest.mark.parametrize("by_guid", [False, True])
def test_lakehouses_that_exist_are_not_touched(project, fabric, by_guid):
    layers = ("Bronze", "Silver", "Gold", "Meta")
    ids = [fabric.add("Lakehouse", name.lower(), properties={"defaultSchema": "dbo"})["id"] for name in layers]
    if by_guid:
        entries = zip(layers, ids, strict=True)
        settle(project, Lakehouses=[{"Layer": name, "Workspace": WORKSPACE, "Lakehouse": key} for name, key in entries])
    deploy(project, "--publish")
    assert [key for key, item in fabric.items.items() if item["type"] == "Lakehouse"] == ids
    assert not [path for _, path in fabric.writes if any(key in path for key in ids)]


def require_fit(value, reference):
    def read(uri):
        return Resource(json.loads((SPECIFICATIONS / uri.removeprefix("file:///")).read_bytes()), DRAFT4)

    schema = {"$ref": f"file:///fabric-rest-api-specs/{reference}"}
    errors = jsonschema.Draft4Validator(schema, registry=Registry(retrieve=read)).iter_errors(value)
    # The Swagger types a parameter's value as an object, though its own examples give text.
    assert not [error.message for error in errors if error.json_path != "$.parameters[0].value"]


@needs_specifications
def test_our_requests_are_in_the_swagger(with_model, fabric):
    for _ in range(2):
        deploy(with_model, "--publish")
    operations = {
        (method.upper(), re.sub(r"{\w+}", "{}", path.partition("?")[0])): (file.parent.name, operation)
        for file in SPECIFICATIONS.glob("*/*/swagger.json")
        for path, methods in json.loads(file.read_bytes())["paths"].items()
        for method, operation in methods.items()
    }
    ours = [request for request in fabric.requests if "fabric-cicd" not in request.headers["User-Agent"]]
    seen = set()
    for request in ours:
        url = urlsplit(request.url)
        folder, operation = operations[request.method, re.sub(r"[0-9a-f-]{36}", "{}", url.path.removeprefix("/v1"))]
        seen.add(operation["operationId"])
        query = {each["name"]: each.get("required") for each in operation["parameters"] if each["in"] == "query"}
        assert {name for name in query if query[name]} <= parse_qs(url.query).keys() <= query.keys()
        if request.body:
            (body,) = (each["schema"]["$ref"] for each in operation["parameters"] if each["in"] == "body")
            require_fit(json.loads(request.body), f"{folder}/{body.removeprefix('./')}")
    assert len(seen) == 6


def test_the_workflow_s_last_step_publishes_and_one_that_exists_is_kept(project, fabric, tmp_path):
    workflow = ".github/workflows/deploy.yml"
    command = yaml.safe_load((project.root / workflow).read_bytes())["jobs"]["deploy"]["steps"][-1]["run"]
    assert project.command(*command.split()[1:]).exit_code == 0
    assert running_bundle(fabric)
    (tmp_path / workflow).parent.mkdir(parents=True)
    (tmp_path / workflow).write_text("mine")
    assert (Project(tmp_path).root / workflow).read_text() == "mine"
