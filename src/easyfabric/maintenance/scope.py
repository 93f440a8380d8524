"""Which tables a sweep counts."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from easyfabric.errors import EasyFabricError, MetadataError
from easyfabric.metadata import ConfigManager, read_project
from easyfabric.metadata.model import GoldModel, Layer, Project, TableObject

Names = str | Iterable[str] | None

OBJECT_LAYERS: tuple[Layer, ...] = ("Bronze", "Silver")
SCHEMAS = ("dbo", "his")


class BadArgument(EasyFabricError, ValueError):
    """A sweep was asked for something that does not exist."""


@dataclass(frozen=True)
class Target:
    name: str
    layer: Layer
    schema: str
    # False for a layer that the object's `Layers` leave out. Such a table is counted if it exists, and may be absent.
    is_expected: bool = True


@dataclass
class Scope:
    targets: list[Target] = field(default_factory=list)
    # Why a file gave no targets, by its path in the project.
    unresolved: dict[str, str] = field(default_factory=dict)
    # Whether a table that is not among the targets has left the project.
    is_whole_project: bool = False

    def add_object(self, table: TableObject, layers: Sequence[Layer], schemas: Sequence[str]) -> None:
        kept = [schema for schema in schemas if table.is_active and (schema == "dbo" or table.keep_history)]
        for layer in layers:
            # A notebook that replaces a layer need not keep its history.
            is_replaced = (table.bronze if layer == "Bronze" else table.silver).replacement is not None
            expected = [schema for schema in kept if layer in table.layers and not (is_replaced and schema == "his")]
            self.targets += [Target(table.name, layer, schema, schema in expected) for schema in kept]

    def add_model(self, model: GoldModel) -> None:
        self.targets += [Target(table.name, "Gold", "dbo") for table in model.tables]


def checked_layers(layers: Names) -> list[Layer]:
    given = _words(layers)
    if "gold" in given:
        raise BadArgument("layers holds Gold, whose tables belong to a model. Count them with count_by_model(name).")
    _require_among("layers", given, OBJECT_LAYERS)
    return [layer for layer in OBJECT_LAYERS if layer.lower() in given]


def checked_schemas(schemas: Names) -> list[str]:
    given = _words(SCHEMAS if schemas is None else schemas)
    _require_among("schemas", given, SCHEMAS)
    return [schema for schema in SCHEMAS if schema in given]


def _require_among(parameter: str, given: list[str], allowed: Sequence[str]) -> None:
    wrong = [repr(word) for word in given if word not in map(str.lower, allowed)]
    if wrong or not given:
        found = f"holds {', '.join(wrong)}" if wrong else "is empty"
        raise BadArgument(f"{parameter} {found}. Give {' or '.join(allowed)}, or both.")


def _listed(names: Names) -> list[str]:
    if names is None:
        return []
    return [str(name) for name in names] if isinstance(names, Iterable) and not isinstance(names, str) else [str(names)]


def _words(names: Names) -> list[str]:
    return [word.strip().lower() for name in _listed(names) for word in name.split(",") if word.strip()]


def scope_of(project: Project, only: Sequence[TableObject] | None = None) -> Scope:
    """Return the tables of these objects, or else of the whole project."""
    scope = Scope(is_whole_project=only is None)
    for table in project.objects if only is None else only:
        scope.add_object(table, [layer for layer in OBJECT_LAYERS if layer in table.layers], SCHEMAS)
    for model in project.models if only is None else ():
        scope.add_model(model)
    return scope


def project_scope(manager: ConfigManager) -> Scope:
    project, errors = read_project(manager.root)
    scope = scope_of(project)
    for problem in errors:
        scope.unresolved.setdefault(problem.place.file, str(problem))
    return scope


def add_folder(
    scope: Scope,
    manager: ConfigManager,
    folder: str | Path,
    layers: Sequence[Layer] | None,
    schemas: Sequence[str],
    except_folders: Names,
    except_files: Names,
) -> None:
    """Add the objects in a folder. Without `layers`, each object's own layers are counted."""
    top = manager.resolve(folder)
    folders, files = (_patterns(names, manager, top) for names in (except_folders, except_files))
    for file in manager.object_files(folder):
        if _is_excepted(file.relative_to(top), folders, files):
            continue
        in_project = file.relative_to(manager.root)
        try:
            table = manager.load_object(in_project)
        except EasyFabricError as error:
            scope.unresolved[in_project.as_posix()] = str(error)
        else:
            scope.add_object(table, layers or [layer for layer in OBJECT_LAYERS if layer in table.layers], schemas)


def add_named_model(scope: Scope, manager: ConfigManager, name: str) -> None:
    try:
        scope.add_model(manager.load_model(name))
    except MetadataError as error:
        scope.unresolved[error.problems[0].place.file] = str(error)


def _patterns(names: Names, manager: ConfigManager, top: Path) -> set[str]:
    """Normalise the exceptions. A bare name stays as it is, and a path becomes `/` plus its part below `top`."""
    below_project = top.relative_to(manager.root).as_posix().casefold()
    prefixes = (f"{below_project}/", f"{below_project.replace('metadata', 'files', 1)}/", "./")
    patterns = set()
    for name in _listed(names):
        text = name.replace("\\", "/").casefold().rstrip("/")
        prefix = next((prefix for prefix in prefixes if text.startswith(prefix)), "")
        patterns.add("/" + text.removeprefix(prefix).lstrip("/") if "/" in text else text)
    return patterns


def _is_excepted(file: Path, folders: set[str], files: set[str]) -> bool:
    def matches(path: Path, patterns: set[str]) -> bool:
        return path.name.casefold() in patterns or f"/{path.as_posix().casefold()}" in patterns

    in_folder = any(matches(parent, folders) for parent in file.parents if parent.name)
    return in_folder or matches(file, files) or matches(file.with_suffix(""), files)
