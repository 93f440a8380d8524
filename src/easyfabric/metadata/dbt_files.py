"""What we need to know of dbt's own files to read them without starting dbt."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import yaml

from easyfabric.errors import EasyFabricError

VARS_FILE = "vars.yml"


def without_jinja_suffix(file: Path) -> Path:
    """Return `orders.sql` for `orders.sql.j2`, which dbt 1.12 reads under the flag allow_jinja_file_extensions."""
    return file.with_suffix("") if file.suffix in (".j2", ".jinja", ".jinja2") else file


def as_list(value: Any) -> list[str] | None:
    """Accept a list, or text with commas between the items."""
    if value is None:
        return None
    return [str(item).strip() for item in (value if isinstance(value, list | tuple) else str(value).split(","))]


def as_mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


@lru_cache(maxsize=16)
def parse_yaml(content: bytes) -> Any:
    """A command reads dbt_project.yml many times. Callers share the result, and must not change it."""
    return yaml.safe_load(content)


def read_yaml(file: Path) -> dict[str, Any]:
    """Return the file's mapping. One that cannot be read counts as empty, because dbt reports it."""
    try:
        return as_mapping(parse_yaml(file.read_bytes()))
    except (OSError, ValueError, yaml.YAMLError):
        return {}


def model_settings(project: dict[str, Any], path: Sequence[str]) -> Iterator[tuple[str, Any]]:
    """Yield what dbt_project.yml sets for the model with these folders and name, the most general first."""
    level = project
    for part in ("models", str(project.get("name")), *path):
        level = as_mapping(level.get(part))
        yield from ((str(key).lstrip("+"), value) for key, value in level.items())


def clean_targets(root: Path) -> list[str]:
    """Return the folders that `dbt clean` deletes. `project_variables` reports a file that cannot be read."""
    file = root / "dbt_project.yml"
    settings = (parse_yaml(file.read_bytes()) if file.exists() else None) or {}
    return as_list(settings.get("clean-targets", "target")) or []


def project_variables(root: Path) -> dict[str, Any]:
    """Return the vars of dbt_project.yml, or else of vars.yml. Those under the project's own name win, as in dbt."""
    name = None
    for file in (root / "dbt_project.yml", root / VARS_FILE):
        try:
            settings = (parse_yaml(file.read_bytes()) if file.exists() else None) or {}
            name = name or settings.get("name")
            if variables := dict(settings.get("vars") or {}):
                own = variables.get(name)
                return variables | (own if isinstance(own, dict) else {})
        except (yaml.YAMLError, AttributeError, TypeError, ValueError) as error:
            raise EasyFabricError(f"{file.name}: its vars cannot be read: {error}. Run `dbt parse`.") from None
    return {}
