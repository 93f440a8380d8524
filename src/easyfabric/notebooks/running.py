"""Running the notebooks that an object names."""

import contextlib
import importlib.util
import json
import math
import os
import re
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from typing import IO

from easyfabric.errors import NotebookFailed
from easyfabric.fabric_runtime import notebookutils, runs_from_bundle
from easyfabric.lake.lakehouse import Lakehouse
from easyfabric.metadata import expand_variables
from easyfabric.metadata.confidential import Disclosure, disclosure_of
from easyfabric.metadata.layout import files_path
from easyfabric.metadata.model import LAYERS, Config, Notebook, TableObject
from easyfabric.metadata.targets import target_variables
from easyfabric.notebooks.ipynb import name_in_workspace, needs_workspace
from easyfabric.runlog.identity import current_run_id

MAX_OUTPUT_BYTES = 1_000_000

_TAIL_LINES = 40
_TAIL_CHARACTERS = 4000
# Fabric has no "unlimited", and stops a notebook after 90 seconds unless it is told otherwise.
_FABRIC_NO_TIMEOUT = 7 * 24 * 3600
_SECONDS_TO_STOP = 10
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")

_running: dict[subprocess.Popen[bytes], threading.Event] = {}
_lock = threading.Lock()


def run_notebook(
    notebook: Notebook, notebook_type: str, table: TableObject, config: Config, disclosure: Disclosure | None = None
) -> str:
    """Run a notebook to its end and return its output. Every process that it started is ended too."""
    disclosure = disclosure or disclosure_of(table)
    parameters = {
        **notebook.parameters,
        # EasyFabric's notebooks declare them in lower case.
        **{name.lower(): value for name, value in notebook.parameters.items()},
        "notebook_type": notebook_type,
        "sourcetable": table.source_table,
        "sourcefilter": table.source_filter or "",
        "bronzefolder": table.bronze_folder,
        "delivery_folder": f"{Lakehouse(config).files('Bronze')}/{table.bronze_folder}".rstrip("/"),
        "keyvault": expand_variables(config.key_vault or "", "KeyVault", allow_empty=True),
        "object_yaml_file": files_path(table.place.file),
        "log_file_path": Lakehouse(config).table("Meta", "dbo", "logs").uri,
        "base_batch_id": current_run_id(),
        # A notebook in the Fabric workspace does not inherit our variables.
        **({"easyfabric_env": config.environment} if config.environment else {}),
    }
    title = f"The {notebook_type} notebook {notebook.path or notebook.name} of {table.name}"
    runs_here = not needs_workspace(notebook, config.root) if runs_from_bundle() else notebook.path.endswith(".py")
    if not runs_here and notebookutils():
        return _run_in_fabric(notebook, parameters, title, disclosure)
    path = config.root / notebook.path
    if not path.is_file():
        raise NotebookFailed(f"{title} does not exist. Add it to notebooks/ as a .py or .ipynb file.")
    if path.suffix == ".ipynb" and not all(map(importlib.util.find_spec, ("papermill", "ipykernel"))):
        raise NotebookFailed(f"{title} needs papermill and ipykernel. Run: pip install 'dbt-easyfabric[notebooks]'")
    token = _storage_token(Lakehouse(config))
    environment = os.environ | {
        **({"AZURE_STORAGE_TOKEN": token} if token else {}),
        **target_variables(),
        "EASYFABRIC_HOOK": json.dumps(parameters | {"object": table.name}),
        "EASYFABRIC_PROJECT": str(config.root),
        "PYTHONIOENCODING": "utf-8",
        "PYTHONUNBUFFERED": "1",
    }
    try:
        failure, output = _run_here(path, config.root, environment, notebook.timeout)
    except OSError as error:
        raise NotebookFailed(f"{title} could not be started: {error.strerror}.") from None
    output = output.replace(token, "***") if token else output
    if failure:
        raise NotebookFailed(f"{title} {failure}. {_tail(output, disclosure)}")
    return output


def _storage_token(lakehouse: Lakehouse) -> str | None:
    """Return the token for a script's process, since Fabric gives tokens only to the notebook's own."""
    tables = (lakehouse.table(layer, "dbo", "any") for layer in LAYERS if notebookutils())
    return next(filter(None, ((table.storage_options or {}).get("azure_storage_token") for table in tables)), None)


def stop_all() -> None:
    """Stop the notebooks that other threads are running here, and wait until their processes are gone."""
    with _lock:
        running = dict(_running)
    for process, stopped in running.items():
        stopped.set()
        _ask_to_stop(process)
    for process in running:
        _stop(process)


def _run_here(path: Path, root: Path, environment: dict[str, str], timeout: float | None) -> tuple[str | None, str]:
    """Run the notebook on this machine. Return how it failed, if it did, and its output."""
    # Output goes to a file, because a pipe would block when full, or stay open in a child of the notebook.
    with tempfile.TemporaryFile() as output:
        # -P keeps this package's folder off the notebook's import path.
        command = [sys.executable, "-P", str(Path(__file__).with_name("guard.py")), str(path)]
        process = subprocess.Popen(
            command,
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            cwd=root,
            env=environment,
            # The guard must outlive a signal to our process group, to end the notebook's processes.
            start_new_session=True,
        )
        stopped = threading.Event()
        try:
            with _lock:
                _running[process] = stopped
            code = process.wait(timeout)
            failure = f"failed with exit code {code}" if code else None
        except subprocess.TimeoutExpired:
            failure = f"timed out, and was stopped. Make it quicker, or raise its Timeout of {timeout:g} seconds"
        finally:
            _stop(process)
            with _lock:
                _running.pop(process, None)
        return "was interrupted" if failure and stopped.is_set() else failure, _read_end(output)


def _ask_to_stop(process: subprocess.Popen[bytes]) -> None:
    assert process.stdin
    # Closing is not enough if a fork of this process holds the pipe too.
    with _lock, contextlib.suppress(OSError, ValueError), process.stdin:
        if process.poll() is None:
            process.stdin.write(b"\n")


def _stop(process: subprocess.Popen[bytes]) -> None:
    _ask_to_stop(process)
    try:
        process.wait(_SECONDS_TO_STOP)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


def _read_end(output: IO[bytes]) -> str:
    skipped = output.seek(max(0, output.seek(0, os.SEEK_END) - MAX_OUTPUT_BYTES))
    text = _COLOUR.sub("", output.read().decode("utf-8", "replace")).replace("\r\n", "\n")
    return f"[{skipped:,} bytes left out]\n{text}" if skipped else text


def _tail(output: str, disclosure: Disclosure) -> str:
    tail = "\n".join(output.rstrip().split("\n")[-_TAIL_LINES:])[-_TAIL_CHARACTERS:]
    return f"Its output ends:\n{disclosure.foreign_text(tail, 'output')}" if tail else "It printed nothing."


def _run_in_fabric(notebook: Notebook, parameters: dict[str, str], title: str, disclosure: Disclosure) -> str:
    name = name_in_workspace(notebook)
    timeout = math.ceil(notebook.timeout or _FABRIC_NO_TIMEOUT)
    try:
        # Without this, Fabric refuses a notebook whose default lakehouse is not its caller's.
        return str(notebookutils().notebook.run(name, timeout, {**parameters, "useRootDefaultLakehouse": True}) or "")
    except Exception as error:
        # Fabric puts the cause first, and a long Java stack after it.
        cause = disclosure.foreign_text(_COLOUR.sub("", str(error))[:_TAIL_CHARACTERS])
        raise NotebookFailed(f"{title} failed in Fabric: {type(error).__name__}: {cause}") from None
