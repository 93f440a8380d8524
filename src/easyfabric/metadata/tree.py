"""The files below `metadata/`, each read when it is first needed."""

import os
import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from easyfabric.errors import Place
from easyfabric.metadata import document
from easyfabric.metadata.document import BadDocument, Entries, Node
from easyfabric.metadata.environments import read_settings
from easyfabric.metadata.findings import Findings, is_near_miss, show, suggest
from easyfabric.metadata.gold import resolve_model
from easyfabric.metadata.keys import DEFAULTS
from easyfabric.metadata.layout import ENVIRONMENT_FILE, SUFFIXES, entries, metadata_folder
from easyfabric.metadata.model import Config, GoldModel, TableObject
from easyfabric.metadata.objects import resolve_object
from easyfabric.metadata.section import Section, read_section
from easyfabric.metadata.variables import read_env_file

_NAME_LINE = re.compile(r"""^\W*ConnectionName["']?[ \t]*:[ \t]*["']?([^\n"'#]*)""", re.IGNORECASE | re.MULTILINE)


@dataclass
class Parsed:
    """A file's settings, and what was wrong with them."""

    section: Section
    findings: Findings = field(default_factory=Findings)


def yaml_files(folder: Path, root: Path, findings: Findings) -> list[Path]:
    """Return the YAML files at or below `folder`, except hidden ones, in the same order on every system."""
    files: list[Path] = []
    pending: list[tuple[Path, tuple[Path, ...]]] = [(folder, (folder.resolve(),))]
    while pending:
        current, above = pending.pop()
        try:
            with os.scandir(current) as scan:
                listed = [entry for entry in scan if not entry.name.startswith((".", "~$"))]
        except OSError as error:
            findings.error(
                _place(current, root), f"The folder cannot be read: {error.strerror}. Check its permissions."
            )
            continue
        for entry in listed:
            path = current / entry.name
            is_folder = os.path.isdir(entry)  # noqa: PTH112 - unlike Path.is_dir, it never raises
            if not is_folder and not entry.name.lower().endswith(SUFFIXES):
                continue
            if not is_folder and not entry.is_symlink():
                files.append(path)
                continue
            real = Path(os.path.realpath(path)) if entry.is_symlink() else above[-1] / entry.name
            if not real.is_relative_to(root) and not real.is_relative_to(metadata_folder(root).resolve()):
                findings.error(_place(path, root), "This link leads out of the project. Put the file itself here.")
            elif not is_folder:
                files.append(path)
            elif real not in above:
                pending.append((path, (*above, real)))
    return sorted(files, key=lambda path: ([part.lower() for part in path.parts], path.parts))


def _place(path: Path, root: Path) -> Place:
    return Place(path.relative_to(root).as_posix())


def _unknown(place: Place) -> Section:
    """Return a placeholder for settings that could not be read, so that their absence causes no more errors."""
    return Section(place, broken=set(DEFAULTS))


class Tree:
    """The files of a project. Threads may share it once `config`, `connections` and `model_files` have been read."""

    def __init__(self, root: Path) -> None:
        read_env_file()
        self.root = root
        self.folder = metadata_folder(root)
        self.findings = Findings()
        self._texts: dict[Path, str | None] = {}

    @cached_property
    def files(self) -> list[Path]:
        return yaml_files(self.folder, self.root, self.findings)

    def place(self, path: Path) -> Place:
        return _place(path, self.root)

    def area(self, path: Path) -> str:
        """Return the lower-case name of the folder in `metadata/` that holds the file. `Model/` is `Models/`."""
        parts = path.parts[len(self.folder.parts) :]
        area = parts[0].lower() if len(parts) > 1 else ""
        return "models" if area == "model" else area

    def text(self, path: Path) -> str | None:
        """Return a file's text, to search it. If there is none, `parse` says why."""
        if path not in self._texts:
            try:
                self._texts[path] = document.read_text(path)
            except BadDocument:
                self._texts[path] = None
        return self._texts[path]

    def parse(self, path: Path, findings: Findings) -> Node | None:
        try:
            return document.parse(document.read_text(path))
        except BadDocument as error:
            findings.error(Place(self.place(path).file, error.line), str(error))
            return None

    @cached_property
    def config_files(self) -> list[Path]:
        """The config's file, and those of the environments."""
        files = (path for path in entries(self.folder) if path.suffix.lower() in SUFFIXES)
        return [path for path in files if path.stem.lower() == "config" or ENVIRONMENT_FILE.fullmatch(path.name)]

    @cached_property
    def config(self) -> tuple[Config, Parsed]:
        findings = Findings()

        def read(path: Path) -> Section:
            node, place = self.parse(path, findings), self.place(path)
            return Section(place) if node is None else read_section(node, "config", place.file, findings)

        config, settings = read_settings(self.root, self.folder, self.config_files, read, findings)
        return config, Parsed(settings, findings)

    @cached_property
    def connection_files(self) -> dict[Path, Parsed]:
        found = ((path, self._read_connection(path)) for path in self.files if path not in self.config_files)
        return {path: parsed for path, parsed in found if parsed}

    def _read_connection(self, path: Path) -> Parsed | None:
        text, is_expected = self.text(path) or "", self.area(path) == "connections"
        if not is_expected and "connectionname" not in text.lower():
            return None
        place, findings = self.place(path), Findings()
        node = self.parse(path, findings)
        named = _NAME_LINE.search(text)
        if findings.failed and (is_expected or named):
            section = _unknown(place)
        elif node is not None and (is_expected or _is_connection(node)):
            section = read_section(node, "connection", place.file, findings)
        else:
            return None
        if not section["ConnectionName"]:
            # Keep a broken connection, so that its objects report its mistake instead of an unknown connection.
            section.values["ConnectionName"] = named[1].strip() if named else path.stem
            section.broken.update(DEFAULTS)
        return Parsed(section, findings)

    @cached_property
    def connections(self) -> dict[str, Parsed]:
        by_name: dict[str, Parsed] = {}
        for parsed in self.connection_files.values():
            name = parsed.section["ConnectionName"]
            first = by_name.setdefault(name.lower(), parsed)
            if first is not parsed:
                first.findings.error(
                    parsed.section.at("ConnectionName"),
                    f"{first.section.place.file} has the ConnectionName {show(name)} too. Rename one of them.",
                )
        return by_name

    @cached_property
    def object_files(self) -> list[Path]:
        return [path for path in self.files if self.area(path) == "objects" and path not in self.connection_files]

    def read_object(self, path: Path, node: Node, findings: Findings) -> TableObject | None:
        """Build an object, and add the mistakes of its file, its connection and the config to `findings`."""
        own = read_section(node, "file", self.place(path).file, findings)["Table"]
        if own is None:
            return None
        name = own["Connection"] or ""
        connection = self.connections.get(name.lower()) or Parsed(_unknown(own.place))
        if name and name.lower() not in self.connections:
            hint = suggest(name, (parsed.section["ConnectionName"] for parsed in self.connections.values()))
            findings.error(
                own.at("Connection"),
                f"No connection is named {show(name)}.{hint} A connection is a file in metadata/Connections/ "
                "with that ConnectionName.",
            )
        config = self.config[1]
        findings.add(connection.findings)
        findings.add(config.findings)
        return resolve_object(own, connection.section.over(config.section), self.root, findings)

    @cached_property
    def model_files(self) -> dict[str, list[Path]]:
        """The model.yaml files of each model, by the model's name in lower case."""
        by_name: dict[str, list[Path]] = {}
        for path in self.files:
            if self.area(path) == "models" and path.stem.lower() == "model" and self.area(path.parent):
                by_name.setdefault(path.parent.name.lower(), []).append(path)
        return by_name

    def read_model(self, name: str, findings: Findings) -> GoldModel:
        path, *others = self.model_files[name.lower()]
        file = self.place(path).file
        for other in others:
            findings.error(self.place(other), f"{file} describes the model {path.parent.name} too. Keep one.")
        return resolve_model(path.parent.name, self.parse(path, findings), file, findings)


def _is_connection(node: Node) -> bool:
    return isinstance(node, Entries) and any(is_near_miss(key.text, "ConnectionName") for key, _ in node.entries)
