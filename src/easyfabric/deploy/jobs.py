"""The notebook's jobs. `launcher.py` runs this module in the bundle's environment."""

import json
import os
import re
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from easyfabric.errors import EasyFabricError
from easyfabric.fabric_runtime import notebookutils

# Every step runs, whatever became of those before it.
JOBS = {
    "build": ("build", "check", "refresh-endpoints", "refresh-models"),
    "load": ("load", "check", "refresh-endpoints"),
    # The job "load K/N" only loads its shard. This one follows when all of them have ended.
    "models": ("build --exclude tag:bronze tag:silver", "check", "refresh-endpoints", "refresh-models"),
    "upkeep": ("maintain", "verify"),
    "doctor": ("doctor",),
}
_NOTIFY = "EASYFABRIC_NOTIFY"
# A failed `check` has sent the alert, and that tells of the build too.
_COVERED_BY_CHECK = {"build", "load", "check"}


@dataclass(frozen=True)
class JobSettings:
    """What `deploy` knew and a Fabric session does not."""

    # The project's folder in the bundle, which alerts are titled with.
    name: str
    target: str | None
    # The vault's URL.
    key_vault: str | None
    variables: Mapping[str, str]
    # The variables whose values are read from the vault.
    vault_variables: Sequence[str]


def run_job(bundle: Path, job: str) -> int:
    shard = re.fullmatch(r"load (\d+/\d+)", job)
    if not (steps := (f"load --shard {shard[1]}",) if shard else JOBS.get(job)):
        print(f"The parameter job is {job!r}. Give one of {', '.join(JOBS)}, or a shard such as 'load 2/4'.")
        return 2
    settings = JobSettings(**json.loads((bundle / "settings.json").read_bytes()))
    root = bundle / "project" / settings.name
    os.chdir(root)
    os.environ.update({**_from_vault(settings), **settings.variables, "EASYFABRIC_PROJECT": str(root)})
    codes = {step.split()[0]: _run_step(step, settings.target) for step in steps}
    failed = [name for name, code in codes.items() if code]
    if not failed:
        return 0
    summary = f"The job {job} failed in: {', '.join(failed)}."
    # A `check` that was killed has sent nothing.
    if codes.get("check", 0) <= 0 or not _COVERED_BY_CHECK.issuperset(failed):
        _failure_of(partial(_alert, f"{settings.name}: {summary}"))
    print(summary)
    return 1


def _from_vault(settings: JobSettings) -> dict[str, str]:
    if not settings.key_vault:
        print("Warning: The environment has no KeyVault, so no alert can go out.")
        return {}
    values = {}
    for variable in dict.fromkeys((_NOTIFY, *settings.vault_variables)):
        # A secret's name cannot hold an underscore.
        name = variable.replace("_", "-")
        try:
            values[variable] = str(notebookutils().credentials.getSecret(settings.key_vault, name) or "")
        except Exception as error:
            # The variable may have a default, or belong to an inactive object. A step that needs it fails by itself.
            effect = "no alert can go out" if variable == _NOTIFY else f"{variable} is not set"
            print(f"Warning: The secret {name} cannot be read from the KeyVault, so {effect}. {str(error)[:300]}")
    return values


def _run_step(name: str, target: str | None) -> int:
    print(f"== {name}")
    if name == "refresh-models":
        return _failure_of(_refresh_models)
    if name == "refresh-endpoints" and not _is_in_onelake():
        print("No layer is in OneLake.")
        return 0
    # Each command has its own process, so that `check` still runs after a build that ran out of memory.
    command = [sys.executable, "-P", "-m", "easyfabric", *name.split(), *([f"--target={target}"] if target else [])]
    # No role gives a service principal's notebook the scope for this step, so every night would fail.
    options = ["--if-allowed"] if name == "refresh-endpoints" else []
    return subprocess.run([*command, *options]).returncode


def _failure_of(step: Callable[[], None]) -> int:
    try:
        step()
    except EasyFabricError as error:
        print(error)
        return 1
    return 0


def _is_in_onelake(layers: Sequence[str] = ()) -> bool:
    from easyfabric.lake.stores.azure_hosts import is_onelake
    from easyfabric.metadata import expand_variables, find_project, load_config

    try:
        places = load_config(find_project()).lakehouses.items()
        paths = [expand_variables(place.path or "") for layer, place in places if not layers or layer in layers]
    except EasyFabricError:
        # The step says what is wrong.
        return True
    return any("://" in path and is_onelake(path) for path in paths)


def _refresh_models() -> None:
    from easyfabric.deploy.model_refresh import refresh_models
    from easyfabric.metadata import find_project, load_project

    if not _is_in_onelake(["Gold"]):
        print("Gold is not in OneLake.")
        return
    names = [model.name for model in load_project(find_project()).models]
    refresh_models(notebookutils().runtime.context["currentWorkspaceId"], names, print)


def _alert(title: str) -> None:
    from easyfabric.report.alerts import Recipients

    run = os.environ.get("EASYFABRIC_RUN_ID")
    advice = f"The notebook's output in Fabric says why.{f' The run id is {run}.' if run else ''}"
    for failure in Recipients(os.environ.get(_NOTIFY, "").split()).notify(title, [advice]):
        print(f"Warning: {failure}")


if __name__ == "__main__":
    sys.exit(run_job(Path(sys.argv[1]), sys.argv[2]))
