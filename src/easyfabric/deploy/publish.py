"""`easyfabric deploy --publish`: takes a deployment into its workspace.

The notebook names the bundle that runs, so it is replaced last. Until then the schedule runs the last bundle.
"""

import base64
import logging
import re
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from easyfabric.deploy.items import LAKEHOUSE, NOTEBOOK, PIPELINE, SEMANTIC_MODEL, Item
from easyfabric.deploy.output import write_items
from easyfabric.deploy.workspace import Deployment
from easyfabric.errors import EasyFabricError
from easyfabric.lake.stores import storage
from easyfabric.lake.stores.credentials import fabric_api_token
from easyfabric.notebooks.ipynb import code_cells
from easyfabric.operations.fabric_api import FabricApi, cause
from easyfabric.semantic import tmdl
from easyfabric.semantic.source import Source

try:
    import fabric_cicd
    from azure.core.credentials import AccessToken
except ImportError:
    raise EasyFabricError("--publish needs the extra dbt-easyfabric[azure,deploy]. Install that.") from None

# A job that is just starting may still name one of them.
_EARLIER_BUNDLES_KEPT = 3
_API = FabricApi(
    "Publishing needs the Contributor role in the workspace. A service principal also needs the tenant setting that "
    "lets it call Fabric's public APIs."
)


def publish(deployment: Deployment, say: Callable[[str], None]) -> None:
    workspace = _Workspace(deployment, say)
    trial = replace(deployment.notebook, name=f"{deployment.notebook.name}_doctor")
    workspace.require_room_for([trial, *deployment.items])
    workspace.require_hooks()
    is_first = workspace.id_of(deployment.notebook) is None
    try:
        workspace.send([item for item in deployment.lakehouses if workspace.id_of(item) is None])
        say(f"Uploading the bundle {deployment.bundle.digest}.")
        _upload(deployment)
        workspace.send([trial])
        say(f"Running doctor on that bundle, in the notebook {trial.name}.")
        workspace.run_doctor(trial)
        models = [workspace.connected(model) for model in deployment.models]
        # A pipeline can only name a notebook that exists.
        kinds = (NOTEBOOK, PIPELINE, SEMANTIC_MODEL) if is_first else (PIPELINE, SEMANTIC_MODEL, NOTEBOOK)
        for kind in kinds:
            workspace.send([deployment.notebook, *deployment.pipelines, *models], only=kind)
    except EasyFabricError as error:
        state = "The deployment is not complete" if is_first else "The schedule still runs the last bundle"
        raise EasyFabricError(f"{error}\n{state}. Publishing again is safe.") from None
    say(f"Published to the workspace {workspace.name}.")
    try:
        _remove_old_bundles(deployment)
    except EasyFabricError as error:
        say(f"Warning: Old bundles stay in Meta until the next publish. {error}")


def _remove_old_bundles(deployment: Deployment) -> None:
    home, _, current = f"{deployment.lakehouse.files('Meta')}/{deployment.bundle.place}".rpartition("/")
    newest_first = sorted(storage.files_below(home), key=lambda file: file.modified, reverse=True)
    digests = dict.fromkeys(file.name.partition("/")[0] for file in newest_first)
    others = [name for name in digests if name != current and re.fullmatch(r"[0-9a-f]{64}", name)]
    for name in others[_EARLIER_BUNDLES_KEPT:]:
        storage.remove_folder(f"{home}/{name}")


def _upload(deployment: Deployment) -> None:
    """A file that is there whole is left alone, because the running notebook may be reading it."""
    bundle = deployment.bundle
    home = f"{deployment.lakehouse.files('Meta')}/{bundle.place}"
    sizes = {file.name: file.size for file in storage.files_below(home)}
    for name, file in bundle.files.items():
        if sizes.get(name) != file.stat().st_size:
            storage.upload(file, f"{home}/{name}")


def _code(notebook: bytes) -> list[str]:
    """Blank lines and the ends of lines may change on the way through Fabric."""
    return [line.rstrip() for cell in code_cells(notebook) or () for line in cell.splitlines() if line.strip()]


class _Token:
    """Gives fabric-cicd the identity that our own requests have."""

    def get_token(self, *scopes: str, **options: Any) -> AccessToken:
        return AccessToken(fabric_api_token(), int(time.time()) + 60)


class _Workspace:
    def __init__(self, deployment: Deployment, say: Callable[[str], None]) -> None:
        self._deployment, self._say = deployment, say
        found = _API.find("workspaces", deployment.locations["Meta"].workspace)
        self.name, self._id, self._path = found["displayName"], found["id"], f"workspaces/{found['id']}"
        self._list_items()

    def _list_items(self) -> None:
        self._items = {
            (each["type"], each["displayName"].lower()): each for each in _API.listing(f"{self._path}/items")
        }

    def id_of(self, item: Item) -> str | None:
        return self._items.get((item.kind, item.name.lower()), {}).get("id")

    def require_room_for(self, items: Sequence[Item]) -> None:
        """Refuse, before anything is written, what would harm an item or could never run."""
        wanted = {(item.kind, item.name.lower()) for item in items}
        for (kind, name), found in self._items.items():
            is_ours = found.get("description") == self._deployment.description
            subject = f"The workspace {self.name} has a {kind} {found['displayName']}"
            if (kind, name) in wanted and kind != LAKEHOUSE and not is_ours:
                raise EasyFabricError(
                    f"{subject} that this project did not publish, so nothing was published. Rename it or, to have it "
                    f"replaced, give it this description: {self._deployment.description}"
                )
            if (kind, name) not in wanted and kind == PIPELINE and is_ours:
                raise EasyFabricError(
                    f"{subject} that was published for the same lakehouse under another environment's name. Both would "
                    "run, so nothing was published. Delete that pipeline."
                )
        for layer, location in self._deployment.locations.items():
            if location.has_names and (LAKEHOUSE, location.lakehouse.lower()) not in self._items:
                continue
            lakehouse = _API.find(f"{self._path}/lakehouses", location.lakehouse)
            if not location.folder and not lakehouse.get("properties", {}).get("defaultSchema"):
                raise EasyFabricError(
                    f"The lakehouse {lakehouse['displayName']} was made without schemas, which {layer} needs, so "
                    "nothing was published. Give the layer another Lakehouse."
                )

    def require_hooks(self) -> None:
        """Refuse a hook that the workspace lacks, or has with other code than the project's file."""
        hooks = self._deployment.workspace_hooks
        if absent := [name for name, _ in hooks if (NOTEBOOK, name.lower()) not in self._items]:
            raise EasyFabricError(
                f"The workspace {self.name} lacks notebooks that hooks run from there, so nothing was published: "
                f"{', '.join(absent)}. Import each under that name, or make it a .py file in notebooks/."
            )
        for name, path in (hook for hook in hooks if hook[1]):
            address = f"notebooks/{self._items[NOTEBOOK, name.lower()]['id']}/getDefinition?format=ipynb"
            parts = self._definition(address, f"the notebook {name}")
            theirs = next((content for part, content in parts.items() if part.endswith(".ipynb")), b"")
            if _code(theirs) != _code((self._deployment.lakehouse.config.root / path).read_bytes()):
                raise EasyFabricError(
                    f"{path} has other code than the notebook {name} in the workspace {self.name}, which would run in "
                    "its place, so nothing was published. Import the file there, or export that notebook over the file."
                )

    def _definition(self, address: str, title: str) -> dict[str, bytes]:
        result = _API.result(_API.ask("POST", f"{self._path}/{address}"), f"Reading {title}")
        return {part["path"]: base64.b64decode(part["payload"]) for part in result["definition"]["parts"]}

    def send(self, items: Sequence[Item], only: str | None = None) -> None:
        """Create or update the items. With `only`, those of other kinds are there to be referred to."""
        kinds = sorted({item.kind for item in items if only in (None, item.kind)})
        if not kinds:
            return
        self._say(f"Publishing {', '.join(item.folder for item in items if item.kind in kinds)}.")
        logging.getLogger("fabric_cicd").setLevel(logging.WARNING)
        # Otherwise an item that someone has put in a folder is moved out of it.
        fabric_cicd.append_feature_flag("disable_workspace_folder_publish")
        with tempfile.TemporaryDirectory(prefix="easyfabric-") as folder:
            write_items(Path(folder), items, self._deployment.description)
            try:
                target = fabric_cicd.FabricWorkspace(
                    workspace_id=self._id,
                    repository_directory=folder,
                    item_type_in_scope=kinds,
                    token_credential=_Token(),
                    skip_parameterization=True,
                )
                fabric_cicd.publish_all_items(target)
            # fabric-cicd's errors have no public base class.
            except Exception as error:
                causes = [f"{name}: {each}" for name, each in getattr(error, "errors", ())] or [str(error)]
                raise EasyFabricError("\n".join([f"A {kinds[0]} was not published.", *causes])) from None

    def run_doctor(self, notebook: Item) -> None:
        self._list_items()
        notebook_id, parameters = self.id_of(notebook), [{"name": "job", "type": "Text", "value": "doctor"}]
        start = f"{self._path}/notebooks/{notebook_id}/jobs/execute/instances?beta=false"
        answer = _API.ask("POST", start, json={"parameters": parameters, "executionData": {"compute": "Jupyter"}})
        job_id = quote(urlsplit(answer.headers["Location"]).path.rpartition("/")[2], safe="")
        path = f"{self._path}/items/{notebook_id}/jobs/instances/{job_id}"
        job = _API.wait(answer, path, ("NotStarted", "InProgress"), f"The notebook {notebook.name}")
        if job["status"] != "Completed":
            raise EasyFabricError(
                f"doctor ended as {job['status']}: {cause(job.get('failureReason'))} Its output is in the last run of "
                f"the notebook {notebook.name}, in Fabric's Monitor."
            )

    def connected(self, model: Item) -> Item:
        """Return the model with the ids of Gold, and with the roles that were added to it in the workspace.

        An update replaces the whole definition, and without its roles a model shows every row to every reader.
        """
        gold = _API.find(f"{self._path}/lakehouses", self._deployment.locations["Gold"].lakehouse)
        files = {**model.files, **tmdl.source_file(Source(self._id, gold["id"]))}
        if model_id := self.id_of(model):
            address = f"semanticModels/{model_id}/getDefinition?format=TMDL"
            for path, content in self._definition(address, f"the semantic model {model.name}").items():
                if Path(path).parent == Path(tmdl.ROLES_FOLDER):
                    files[path] = content.decode()
        return replace(model, files=files)
