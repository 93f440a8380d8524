"""Finding a project, and loading all of its metadata."""

import os
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from easyfabric.errors import EasyFabricError, MetadataError, Problem
from easyfabric.metadata.document import Entries
from easyfabric.metadata.findings import Findings
from easyfabric.metadata.keys import BY_LEVEL
from easyfabric.metadata.layout import easyfabric_folder, metadata_folder
from easyfabric.metadata.model import Config, GoldModel, Project, TableObject
from easyfabric.metadata.parents import with_parents
from easyfabric.metadata.references import with_resolved_references
from easyfabric.metadata.related import Needs, related_files, written_source_tables
from easyfabric.metadata.tree import Tree
from easyfabric.metadata.variables import read_env_file

EMPTY_FILE = "The file is empty, and is ignored. Describe an object under Table, or remove it."
_HOW_TO_START = "Run this inside a project, set EASYFABRIC_PROJECT to one, or make one with `easyfabric init DIR`."


def find_project(start: Path | None = None) -> Path:
    """Return `EASYFABRIC_PROJECT`, else the nearest folder with `metadata/` or `Dataplatform/DP/` at or above `start`.

    `start` defaults to the working directory.
    """
    read_env_file()
    if named := os.environ.get("EASYFABRIC_PROJECT"):
        root = Path(named).expanduser().resolve()
        if not metadata_folder(root).is_dir():
            raise EasyFabricError(f"EASYFABRIC_PROJECT is {named}, which has no metadata/ folder. Correct or unset it.")
        return root
    start = Path(start or Path.cwd()).resolve()
    for folder in (start, *start.parents):
        # A Python package that is called metadata, such as this one, does not make its parent a project.
        if (metadata := metadata_folder(folder)).is_dir() and not (metadata / "__init__.py").exists():
            return folder
    raise EasyFabricError(f"There is no metadata/ folder at or above {start}. {_HOW_TO_START}")


def project_root(root: str | Path) -> Path:
    root = Path(root).resolve()
    if not metadata_folder(root).is_dir():
        raise EasyFabricError(f"{root} has no metadata/ folder. {_HOW_TO_START}")
    return root


def load_config(root: Path) -> Config:
    """Return the settings of `metadata/config.yaml` and the selected environment, or else the defaults."""
    config, parsed = Tree(Path(root).resolve()).config
    parsed.findings.raise_errors()
    return config


def load_project(root: Path) -> Project:
    """Return all metadata, or raise a `MetadataError` that lists every mistake in it."""
    project, errors = read_project(root)
    if errors:
        raise MetadataError(errors)
    return project


def read_project(root: Path) -> tuple[Project, tuple[Problem, ...]]:
    """Return the valid objects and models, and the errors. An error in the config makes all of them invalid."""
    tree = Tree(Path(root).resolve())
    return _read(tree, tree.files, tree.model_files)


def read_related(
    root: Path, names: Collection[str], needs: Needs = lambda table: ()
) -> tuple[Project, tuple[Problem, ...]]:
    """Like `read_project`, but it may leave out the models, and the objects that these ones do not depend on.

    `needs` gives an object's dependencies besides its Parent and References. After any mistake all is read.
    """
    tree = Tree(Path(root).resolve())
    if (files := related_files(tree, names, needs)) is not None:
        project, errors = _read(tree, [path for path in tree.files if path in files], ())
        if not errors:
            unread = [path for path in tree.object_files if path not in files]
            return replace(project, unread_sources=written_source_tables(tree, unread) if unread else None), ()
    return _read(tree, tree.files, tree.model_files)


def _read(tree: Tree, files: Sequence[Path], model_names: Collection[str]) -> tuple[Project, tuple[Problem, ...]]:
    config, parsed_config = tree.config
    findings = Findings()
    objects = _read_objects(tree, files, findings)
    models = _read_models(tree, model_names, findings)
    for parsed in (parsed_config, *tree.connections.values(), *tree.connection_files.values()):
        findings.add(parsed.findings)
    findings.add(tree.findings)
    if (other := easyfabric_folder(tree.root)) and other != tree.folder:
        findings.ignore(tree.place(other), "The folder is ignored, because metadata/ has YAML files. Keep one of them.")
    if parsed_config.findings.failed:
        models = ()
    return Project(config=config, objects=objects, models=models, warnings=findings.warnings), findings.errors


def objects_with_mistakes(project: Project, errors: Sequence[Problem]) -> list[tuple[str, Problem]]:
    """Return each such object's name, or its file where a mistake leaves that unknown, with its first mistake."""
    tree, found = Tree(project.config.root), []
    valid = {table.place.file: table for table in project.objects}
    for path in tree.object_files if errors else ():
        file, own = tree.place(path).file, Findings()
        table = valid.get(file)
        if table is None and (node := tree.parse(path, own)) is not None:
            table = tree.read_object(path, node, own)
        # The message of a name that two objects share is on the second, and starts with the first one's file.
        about = (error for error in errors if error.place.file == file or error.message.startswith(file))
        if mistake := next(iter((*own.errors, *about)), None):
            found.append((table.name if table and table.name else file, mistake))
    return found


def _read_objects(tree: Tree, files: Sequence[Path], findings: Findings) -> tuple[TableObject, ...]:
    first_with_name: dict[str, TableObject] = {}
    valid: dict[str, TableObject] = {}
    others = {*tree.config_files, *tree.connection_files, *(p for paths in tree.model_files.values() for p in paths)}
    for path in files:
        if path in others:
            continue
        if tree.area(path) != "objects":
            _warn_if_misplaced(tree, path, findings)
            continue
        own = Findings()
        node = tree.parse(path, own)
        if node is None and not own.failed:
            own.warn(tree.place(path), EMPTY_FILE)
        table = None if node is None else tree.read_object(path, node, own)
        if table and table.name:
            first = first_with_name.setdefault(table.name, table)
            if first is not table:
                own.error(
                    table.place,
                    f"{first.place.file} has the table name {table.name} too. Give one another DataPlatformObjectname.",
                )
                valid.pop(table.name, None)
            if not own.failed:
                valid[table.name] = table
        findings.add(own)
    named = {name: valid.get(name) for name in first_with_name}
    tables = with_parents(dict(sorted(valid.items())), findings)
    return tuple(with_resolved_references(table, named, findings) for table in tables)


def _warn_if_misplaced(tree: Tree, path: Path, findings: Findings) -> None:
    own = Findings()
    node = tree.parse(path, own)
    if tree.area(path) == "models" and path.stem.lower() != "model":
        return
    if node is not None or own.failed:
        home = "below metadata/Objects/" if isinstance(node, Entries) and node.find("Table") else None
        has_settings = isinstance(node, Entries) and any(map(node.find, BY_LEVEL["config"]))
        (findings.ignore if home or has_settings else findings.warn)(
            tree.place(path),
            f"The file is ignored. Move it {home}."
            if home
            else "The file is ignored: it is not config.yaml, a connection, an object or Models/<Model>/model.yaml.",
        )


def _read_models(tree: Tree, names: Collection[str], findings: Findings) -> tuple[GoldModel, ...]:
    models = []
    for name in sorted(names):
        own = Findings()
        model = tree.read_model(name, own)
        if not own.failed:
            models.append(model)
        findings.add(own)
    return tuple(models)
