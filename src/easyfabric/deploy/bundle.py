"""The bundle: one archive with the project, its wheels and the launcher, which the notebook installs from Meta."""

import hashlib
import json
import os
import re
import tempfile
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from easyfabric.deploy.archives import write_archive
from easyfabric.deploy.hooks import bundled_hooks
from easyfabric.deploy.jobs import JobSettings
from easyfabric.deploy.literal_secrets import refuse_literal_secrets, refuse_secret_variables
from easyfabric.deploy.project_files import ARCHIVE, ProjectFiles
from easyfabric.deploy.wheels import lock_text, locked_wheels
from easyfabric.lake.stores.azure_hosts import key_vault_url
from easyfabric.metadata.dbt_files import without_jinja_suffix
from easyfabric.metadata.document import read_text
from easyfabric.metadata.layout import ENVIRONMENT_FILE, SUFFIXES, metadata_folder
from easyfabric.metadata.model import Config, Project
from easyfabric.metadata.targets import named_target
from easyfabric.metadata.variables import VARIABLE, expand_variables

_DBT_VARIABLE = re.compile(rb"""env_var\(\s*['"](\w+)['"]""")


@dataclass(frozen=True)
class Bundle:
    # The SHA-256 of the archive.
    digest: str
    # The files on this machine, by their names in `place`.
    files: Mapping[str, Path]
    warnings: tuple[str, ...] = ()

    @property
    def place(self) -> str:
        """The bundle's folder below Meta's Files."""
        return f"_easyfabric/bundles/{self.digest}"


def write_bundle(project: Project, folder: Path) -> Bundle:
    """Write the bundle to `folder/<digest>/`. The same project and the same installed packages give the same bytes."""
    config, found = project.config, ProjectFiles(project.config.root)
    refuse_literal_secrets(found.own, config)
    metadata = _metadata_text(config, found)
    settings = _settings(config, found, metadata)
    refuse_secret_variables(settings.variables)
    with tempfile.TemporaryDirectory() as scratch:
        wheels = locked_wheels(config.root, _extras(project, metadata), Path(scratch))
        members: dict[str, Path | bytes] = {
            "launcher.py": Path(__file__).with_name("launcher.py"),
            "relay/notebookutils.py": Path(__file__).with_name("notebookutils_relay.py"),
            "settings.json": json.dumps(asdict(settings), indent=2, sort_keys=True).encode(),
            "requirements.lock": lock_text(wheels).encode(),
            **{f"wheels/{wheel.name}": wheel for wheel in wheels},
            **{f"project/{settings.name}/{name}": file for name, file in found.all.items()},
        }
        folder.mkdir(parents=True, exist_ok=True)
        # The items beside this folder go into Git, and GitHub refuses a push with a file of over 100 MB.
        (folder / ".gitignore").write_bytes(b"*\n")
        # It gets its name once it is whole.
        with tempfile.TemporaryDirectory(dir=folder, prefix=".") as aside:
            draft = Path(aside, ARCHIVE)
            write_archive(draft, members)
            with draft.open("rb") as content:
                digest = hashlib.file_digest(content, "sha256").hexdigest()
            (folder / digest).mkdir(exist_ok=True)
            archive = draft.replace(folder / digest / ARCHIVE)
    return Bundle(digest, {ARCHIVE: archive}, _warnings(settings, metadata))


def _metadata_text(config: Config, found: ProjectFiles) -> str:
    """Return all metadata but that of other environments, without the lines that are comments."""
    texts = []
    for file in found.own.values():
        named = ENVIRONMENT_FILE.fullmatch(file.name)
        is_metadata = file.is_relative_to(metadata_folder(config.root)) and file.suffix.lower() in SUFFIXES
        if is_metadata and (not named or named[1].lower() == config.environment):
            texts.append(re.sub(r"(?m)^\s*#.*", "", read_text(file)))
    return "\n".join(texts)


def _settings(config: Config, found: ProjectFiles, metadata: str) -> JobSettings:
    # A Fabric session has none of this machine's variables. Those that only name places go with the bundle.
    places = " ".join(_places(config))
    variables = {name: expand_variables(f"${{{name}}}") for name in VARIABLE.findall(places)}
    if os.environ.get("EASYFABRIC_LAKEHOUSE"):
        variables["EASYFABRIC_LAKEHOUSE"] = os.environ["EASYFABRIC_LAKEHOUSE"]
    if config.environment:
        variables["EASYFABRIC_ENV"] = config.environment
    suffixes = (".sql", *SUFFIXES)
    dbt_files = (file for file in found.own.values() if without_jinja_suffix(file).suffix.lower() in suffixes)
    of_dbt = {name.decode() for file in dbt_files for name in _DBT_VARIABLE.findall(file.read_bytes())}
    return JobSettings(
        name=re.sub(r"[^\w-]", "_", "-".join(filter(None, (found.dbt_name, config.environment)))),
        target=named_target() or config.environment,
        key_vault=config.key_vault and key_vault_url(expand_variables(config.key_vault)),
        variables=variables,
        vault_variables=sorted({*VARIABLE.findall(metadata), *of_dbt} - set(variables)),
    )


def _places(config: Config) -> list[str]:
    upstream = _places(config.upstream) if isinstance(config.upstream, Config) else [config.upstream or ""]
    layers = [text for layer in config.lakehouses.values() for text in (layer.name, layer.path or "")]
    return [*layers, config.key_vault or "", *upstream]


def _extras(project: Project, metadata: str) -> set[str]:
    active = [table for table in project.objects if table.is_active]
    connections = [table.connection for table in active]
    # A connection string is a secret, so which database it names is known only in Fabric.
    has_database = any(
        each.traits.answers_queries and not (each.connection_string or "").lower().startswith("sqlite:")
        for each in connections
    )
    needed = {
        "azure": True,
        "alerts": bool(project.config.key_vault),
        "notebooks": any(hook.path.endswith(".ipynb") for hook in bundled_hooks(project)),
        "s3": "s3://" in metadata,
        "sftp": any(each.traits.signs_in_over_ssh for each in connections),
        "spark": any(not table.engine_traits.is_in_process for table in active),
        **dict.fromkeys(("mysql", "postgres", "sqlserver"), has_database),
    }
    return {extra for extra, is_needed in needed.items() if is_needed}


def _warnings(settings: JobSettings, metadata: str) -> tuple[str, ...]:
    if settings.key_vault:
        return ()
    unset = sorted(set(VARIABLE.findall(metadata)) - set(settings.variables))
    return (
        "The environment has no KeyVault, so in Fabric no alert can go out"
        + (f", and there is no value for {', '.join(unset)}" if unset else "")
        + ". Set KeyVault, and store each variable there with - for _, as in EASYFABRIC-NOTIFY.",
    )
