"""Reads `config.yaml` and the `dp.<name>.yaml` files, and lays the selected environment over the config."""

import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from easyfabric.errors import Place
from easyfabric.metadata.config import resolve_config
from easyfabric.metadata.findings import Findings, show, suggest
from easyfabric.metadata.keys import KEYS
from easyfabric.metadata.keys.key import THROUGH_OTHER_KEYS
from easyfabric.metadata.layout import ENVIRONMENT_FILE
from easyfabric.metadata.model import Config
from easyfabric.metadata.section import Section
from easyfabric.metadata.targets import select_environment

# Names a folder that replaces every layer, for a dry run that must reach no stored table.
EMPTY_LAKEHOUSE = "EASYFABRIC_EMPTY_LAKEHOUSE"
NO_ENVIRONMENT = "No environment is selected"

_EASYFABRIC_DEFAULTS = {"ColumnNamesToLower": True, "ColumnNamesAutoFix": True}
# Objects inherit these keys, so they end up in the generated files.
_MUST_AGREE = [
    key.name
    for key in KEYS
    if "config" in key.levels and (key.field or key.column_field or key.shapes is THROUGH_OTHER_KEYS)
]


def read_settings(
    root: Path, folder: Path, files: list[Path], read: Callable[[Path], Section], findings: Findings
) -> tuple[Config, Section]:
    """Return the selected environment's config and settings. `files` holds the config's file and the environments'."""
    sections: dict[str | None, Section] = {}
    for path in files:
        named = ENVIRONMENT_FILE.fullmatch(path.name)
        section = read(path)
        first = sections.setdefault(named[1].lower() if named else None, section)
        if first is not section:
            held = f"the environment {named[1]}" if named else "the config"
            findings.error(Place(section.place.file), f"{Path(first.place.file).name} already holds {held}. Keep one.")
    environments = {name: section for name, section in sections.items() if name is not None}
    shown = folder.relative_to(root).as_posix()
    if None in sections:
        base = sections[None]
        _drop_environment_keys(base, findings)
    else:
        base = Section(Place(f"{shown}/config.yaml"), dict(_EASYFABRIC_DEFAULTS) if environments else {})
    agreed = base if None in sections else next(iter(environments.values()), base).over(base)
    for section in environments.values():
        _require_agreement(section.over(base), agreed, findings)
        resolve_config(section, base, root, findings)

    selected = select_environment(root, shown, environments)
    if selected is None and environments and None not in sections:
        findings.warn(
            Place(shown),
            f"{NO_ENVIRONMENT}, so the tables are those in EASYFABRIC_LAKEHOUSE or lakehouse/. "
            f"Select {' or '.join(environments)} with EASYFABRIC_ENV or --target.",
        )
    own = environments[selected] if selected else None
    config = resolve_config(own, base, root, findings)
    config = replace(config, environment=selected, upstream=_upstream(config, base, environments, findings))
    if empty := os.environ.get(EMPTY_LAKEHOUSE):
        config = _moved(config, empty)
    shared = {name: agreed.values[name] for name in _MUST_AGREE if name in agreed.values}
    return config, Section(agreed.place, shared, agreed.places, agreed.broken).over(own.over(base) if own else base)


@contextmanager
def empty_lakehouse(config: Config) -> Iterator[Config]:
    """Yield the config with an empty folder for each layer. Programs that start meanwhile get these folders too."""
    with tempfile.TemporaryDirectory(prefix="easyfabric-") as folder:
        os.environ[EMPTY_LAKEHOUSE] = folder
        try:
            yield _moved(config, folder)
        finally:
            del os.environ[EMPTY_LAKEHOUSE]


def _moved(config: Config, folder: str) -> Config:
    layers = {layer: replace(each, path=f"{folder}/{layer}") for layer, each in config.lakehouses.items()}
    # With an upstream of its own, EASYFABRIC_UPSTREAM does not count either.
    return replace(config, lakehouses=layers, upstream=f"{folder}/upstream")


def _drop_environment_keys(config: Section, findings: Findings) -> None:
    """Leave these keys without effect in config.yaml, where they would move or rename tables that exist."""
    for section, name in [(config, "ColumnNamesAutoFix"), *((e, "Workspace") for e in config["Lakehouses"] or ())]:
        if section.values.pop(name, None) is not None:
            findings.warn(
                section.at(name),
                f"{name} is an EasyFabric setting that has no effect here, only in dp.<name>.yaml. You can remove it.",
            )


def _require_agreement(settings: Section, agreed: Section, findings: Findings) -> None:
    for name in _MUST_AGREE:
        if settings[name] != agreed[name] and name not in settings.broken | agreed.broken:
            findings.error(
                settings.at(name),
                f"{name} differs from that of {agreed.place.file}, but it shapes the generated files, which are the "
                "same in every environment. Give it one value everywhere.",
            )


def _upstream(
    config: Config, base: Section, environments: Mapping[str, Section], findings: Findings
) -> str | Config | None:
    """Return the config of the environment that Upstream names by its file, or else the setting as it is."""
    text = config.upstream or os.environ.get("EASYFABRIC_UPSTREAM")
    if not isinstance(text, str) or not (named := ENVIRONMENT_FILE.fullmatch(text)):
        return config.upstream
    name = named[1].lower()
    if name not in environments:
        findings.error(
            Place(Path(base.place.file).parent.as_posix()),
            f"Upstream is {show(text)}, but there is no such environment.{suggest(name, environments)} Correct it.",
        )
        return None
    upstream = resolve_config(environments[name], base, config.root, findings, is_upstream=True)
    return replace(upstream, environment=name, upstream=None)
