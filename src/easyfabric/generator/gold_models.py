"""Finds the dbt model that builds each Gold table, without starting dbt."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from easyfabric.generator.text import read_utf8
from easyfabric.metadata.dbt_files import as_mapping, model_settings, read_yaml, without_jinja_suffix

_ALIAS = re.compile(r"""\balias\s*=\s*["'](\w+)["']""")
_MAY_HAVE_NO_TABLE = re.compile(r"""\benabled["']?\s*[=:](?!\s*[Tt]rue\b)|["']ephemeral["']""")


def models_by_table(root: Path) -> dict[str, str]:
    """Map each table to its model's name.

    dbt refuses a whole project for one ref() to a model that is disabled, so a model that may be is left out.
    """
    described = {entry.get("name"): entry for entry in _described_models(root)}
    versioned = tuple(f"{name}_v" for name, entry in described.items() if "versions" in entry)
    project = read_yaml(root / "dbt_project.yml")
    found = {}
    takes_jinja_suffixes = as_mapping(project.get("flags")).get("allow_jinja_file_extensions")
    for path in sorted((root / "models/gold").rglob("*.*")):
        file = without_jinja_suffix(path) if takes_jinja_suffixes else path
        if file.suffix not in (".sql", ".py") or not path.is_file() or not re.fullmatch(r"\w+", file.stem):
            continue
        text = read_utf8(path)
        config = dict(model_settings(project, (*file.relative_to(root / "models").parent.parts, file.stem)))
        config |= as_mapping(described.get(file.stem, {}).get("config"))
        is_certain = config.get("enabled", True) is True and not _MAY_HAVE_NO_TABLE.search(text)
        if is_certain and config.get("materialized") != "ephemeral" and not file.stem.startswith(versioned):
            found[str(next(iter(_ALIAS.findall(text)), config.get("alias") or file.stem)).lower()] = file.stem
    return found


def runs_tests_in(root: Path, folder: str) -> bool:
    paths = read_yaml(root / "dbt_project.yml").get("test-paths") or ["tests"]
    return any(Path(folder).is_relative_to(str(path)) for path in paths)


def _described_models(root: Path) -> Iterator[dict[str, Any]]:
    for file in sorted((root / "models").rglob("*.y*ml")):
        if file.parent.relative_to(root).as_posix() not in ("models/bronze", "models/silver", "models/monitoring"):
            models = read_yaml(file).get("models")
            entries = map(as_mapping, models if isinstance(models, list) else ())
            yield from (entry for entry in entries if isinstance(entry.get("name"), str))
