"""Warnings about differences between model.yaml and the dbt models under models/gold."""

import re

from easyfabric.errors import Place, Problem
from easyfabric.generator.star_schemas import untested_references
from easyfabric.generator.text import read_utf8
from easyfabric.metadata.dbt_files import without_jinja_suffix
from easyfabric.metadata.model import Project

_ALIAS = re.compile(r"""\balias\s*[=:]\s*["']?(\w+)""")


def gold_warnings(project: Project) -> list[Problem]:
    root = project.config.root
    built: dict[str, str] = {}
    aliased_in_yaml: set[str] = set()
    for found in sorted((root / "models/gold").rglob("*.*")):
        file = without_jinja_suffix(found)
        text = read_utf8(found) if found.is_file() and file.suffix in (".sql", ".py", ".yml", ".yaml") else ""
        aliases = [alias.lower() for alias in _ALIAS.findall(text)]
        if file.suffix in (".yml", ".yaml"):
            aliased_in_yaml.update(aliases)
        elif file.suffix in (".sql", ".py") and not re.search(r"""["']ephemeral["']|enabled *= *[Ff]alse""", text):
            built[next(iter(aliases), file.stem.lower())] = found.relative_to(root).as_posix()
    listed = {table.name: table.place for model in project.models for table in model.tables}
    unbuilt = [
        Problem(place, f"No dbt model builds Gold.dbo.{name}. Add models/gold/{name}.sql, or remove the entry.")
        for name, place in listed.items()
        if name not in built and name not in aliased_in_yaml
    ]
    unlisted = [
        Problem(
            Place(path),
            f"Gold.dbo.{name} will be built, but its rows are not counted, so `check` cannot tell if it shrinks. "
            f"To have them counted, add the line `- Table: {{Name: {name}}}` to a model.yaml, such as "
            "metadata/Models/Sales/model.yaml.",
        )
        for name, path in built.items()
        if name not in listed and not aliased_in_yaml
    ]
    return unbuilt + unlisted + untested_references(project)
