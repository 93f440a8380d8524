"""`easyfabric init`: a copy of the bundled project."""

import json
import os
import re
from importlib.metadata import distribution, version
from pathlib import Path

from easyfabric import bundled
from easyfabric.errors import EasyFabricError
from easyfabric.generator import git_attributes
from easyfabric.generator.render import SCHEMA_FOLDER
from easyfabric.lake.stores.paths import require_supported
from easyfabric.metadata.layout import easyfabric_folder, metadata_folder

_ALWAYS = ("dbt_project.yml", "profiles/profiles.yml")
_SAMPLE = ("metadata", "notebooks", "models/gold", "lakehouse/Bronze/Files", "samples/day2")
_DEPLOY_WORKFLOW = ".github/workflows/deploy.yml"
EMPTY_CONFIG = "# Settings for every object, such as DateFormat.\nConvertPostfix: _convert\n"

_GITIGNORE = """\
.env
.venv/
.tmp/
.user.yml
__pycache__/
dbt_packages/
logs/
target/

# Data does not belong in git. Back it up another way: Bronze history and the logs cannot be rebuilt.
lakehouse/
"""

_NO_GOLD_YET = b"""\
  # Remove this once models/gold/ has a model. Until then dbt would warn of the settings for it below.
  # dbt refuses --warn-error while this is here.
  warn_error_options:
    silence: [UnusedResourceConfigPath]
"""

_WORKFLOW = """\
name: check
on: [pull_request]
jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install -r requirements.txt
      - run: easyfabric generate --check
      - run: dbt build --empty --profiles-dir profiles
      - name: Plan the change on the upstream lakehouse, if there is one
        env:
          # Set this repository variable to production's root, and add here the credentials that may read it.
          EASYFABRIC_UPSTREAM: ${{ vars.EASYFABRIC_UPSTREAM }}
        run: |
          set -o pipefail
          easyfabric plan --if-upstream --format markdown | tee -a "$GITHUB_STEP_SUMMARY"
"""

_SCHEMA_PATTERNS = {
    "object": ["Objects/**/*"],
    "connection": ["Connections/**/*"],
    "model": ["Models/*/model", "Model/*/model"],
    "config": ["config", "dp.*"],
}


def create_project(root: Path, *, sample: bool) -> None:
    if not os.environ.get("EASYFABRIC_LAKEHOUSE"):
        remedy = "Nothing was written. Choose another folder, or set EASYFABRIC_LAKEHOUSE to one."
        require_supported(str((root / "lakehouse").resolve()), "The lakehouse", remedy)
    if sample and easyfabric_folder(root):
        raise EasyFabricError(f"{root} is an EasyFabric repository, so nothing was written. Add --existing.")
    home = bundled.path("")
    sources = [home / name for name in _ALWAYS]
    if sample:
        sources += [
            file for folder in _SAMPLE for file in sorted((home / folder).rglob("*.*")) if _is_sample(file, home)
        ]
    files = {file.relative_to(home).as_posix(): file.read_bytes() for file in sources}
    files |= {name: text.encode() for name, text in _repository_files(root).items()}
    # A new repository often has these already.
    optional = (".gitignore", ".sqlfluff", ".vscode/settings.json", "requirements.txt", _DEPLOY_WORKFLOW)
    if taken := [name for name in files if (root / name).exists() and name not in optional]:
        raise EasyFabricError(
            f"{root / taken[0]} exists already, so nothing was written. "
            "Choose another folder, or join a dbt project with --existing."
        )
    # An EasyFabric repository gets no config.yaml, because its own defaults apply only without one.
    if not sample and not easyfabric_folder(root):
        files["metadata/config.yaml"] = EMPTY_CONFIG.encode()
    if not sample:
        files["dbt_project.yml"] = files["dbt_project.yml"].replace(b"\nflags:\n", b"\nflags:\n" + _NO_GOLD_YET)
    for name, content in files.items():
        if not (root / name).exists():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(content)
    if marked := git_attributes.with_generated_files_marked(root):
        (root / git_attributes.FILE).write_bytes(marked.encode())
    make_folders(root)


def make_folders(root: Path) -> None:
    in_metadata = () if easyfabric_folder(root) else ("metadata/Objects", "metadata/Connections")
    for folder in (*in_metadata, "lakehouse/Bronze/Files", SCHEMA_FOLDER):
        (root / folder).mkdir(parents=True, exist_ok=True)


def _is_sample(file: Path, home: Path) -> bool:
    return file.is_file() and not any(part.startswith(("_", ".")) for part in file.relative_to(home).parts)


def editor_settings(root: Path) -> str:
    folder = metadata_folder(root).relative_to(root).as_posix()
    schemas = {
        f"./{SCHEMA_FOLDER}/{kind}.json": [f"{folder}/{name}.{suffix}" for name in names for suffix in ("yaml", "yml")]
        for kind, names in _SCHEMA_PATTERNS.items()
    }
    return json.dumps({"yaml.schemas": schemas}, indent=2) + "\n"


def _repository_files(root: Path) -> dict[str, str]:
    return {
        ".gitignore": _GITIGNORE,
        ".github/workflows/check.yml": _WORKFLOW,
        _DEPLOY_WORKFLOW: Path(__file__).with_name("deploy_workflow.yml").read_text(encoding="utf-8"),
        ".vscode/settings.json": editor_settings(root),
        ".sqlfluff": Path(__file__).with_name("sqlfluff.cfg").read_text(encoding="utf-8"),
        "requirements.txt": _requirement(),
    }


def _requirement() -> str:
    """Return where this package was installed from. With its name alone, pip could install someone else's."""
    origin = json.loads(distribution("dbt-easyfabric").read_text("direct_url.json") or "{}")
    advice = "# Where CI installs dbt-easyfabric from. It must be a place that CI can reach.\n"
    if not origin:
        return f"{advice}dbt-easyfabric=={version('dbt-easyfabric')}\n"
    url = re.sub(r"//[^/@]*:[^/@]*@", "//", origin["url"])
    if repository := origin.get("vcs_info"):
        url = f"{repository['vcs']}+{url}@{repository['commit_id']}"
    return f"{advice}dbt-easyfabric @ {url}\n"
