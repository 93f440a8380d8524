"""The comment that lists a model's settings, so that a reviewer and `state:modified` see each change to them."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from easyfabric.metadata.keys import DEFAULTS
from easyfabric.metadata.model import Layer, Notebook, TableObject
from easyfabric.metadata.shaping import running_settings, shaping_settings
from easyfabric.notebooks.ipynb import code_cells

_HEADING = "Settings:"
_COMMENT = re.compile(rf"^(?:#|--)\n(?:#|--) {_HEADING}\n(?:(?:#|--)  .*\n)*", re.MULTILINE)
_JINJA = re.compile(r"\{(?=[{%#])")


def with_settings(code: str, table: TableObject, layer: Layer, schema: str, root: Path) -> str:
    """Return the model's code with its settings at the end of its opening comment."""
    settings = _settings(table, layer, schema, root)
    if not settings:
        return code
    marker = code.partition(" ")[0]
    end = re.search(rf"^(?!{marker} (?!depends_on))", code, re.MULTILINE)
    assert end is not None
    comment = "".join(f"{marker}   {line}\n" for line in _lines(settings))
    return f"{code[: end.start()]}{marker}\n{marker} {_HEADING}\n{comment}{code[end.start() :]}"


def without_settings(code: str) -> str:
    return _COMMENT.sub("", code, count=1)


def _settings(table: TableObject, layer: Layer, schema: str, root: Path) -> dict[str, Any]:
    is_landing = (layer, schema) == ("Bronze", "dbo")
    if layer == "Bronze":
        settings = shaping_settings(table, "landing" if is_landing else "history")
    else:
        # With history, Silver.dbo only picks rows from Silver.his.
        settings = {} if schema == "dbo" and table.keep_history else shaping_settings(table, "silver")
    columns = {}
    for position, column in enumerate(settings.pop("Columns", ()), 1):
        name = column.pop("Dataplatformname", f"(position {position})")
        if column.get("SourceColumn") == name:
            del column["SourceColumn"]
        # The SQL names every column itself.
        if column or is_landing:
            columns[name] = column
    if table.engine != DEFAULTS["Engine"] and not is_landing:
        settings["Engine"] = table.engine
    if is_landing or layer == "Silver":
        settings |= running_settings(table, layer)
        for moment, notebook in _notebooks(table, layer).items():
            code = {"Code": _code_digest(root / notebook.path)} if notebook.path else {}
            settings[f"{moment}{layer}Notebook"] = {"Notebook": notebook.name, **notebook.parameters, **code}
    elif replacement := table.bronze.replacement:
        settings["BronzeNotebook"] = replacement.name
    return settings | ({"Columns": columns} if columns else {})


def _notebooks(table: TableObject, layer: Layer) -> dict[str, Notebook]:
    own = table.bronze if layer == "Bronze" else table.silver
    by_moment = {"Pre": own.pre, "": own.replacement, "Mid": own.mid, "Post": own.post}
    return {moment: notebook for moment, notebook in by_moment.items() if notebook}


def _code_digest(path: Path) -> str:
    """Return a digest that git's line endings and a notebook's saved outputs do not change."""
    content = path.read_bytes().replace(b"\r\n", b"\n")
    if path.suffix == ".ipynb" and (cells := code_cells(content)) is not None:
        content = json.dumps(cells).encode()
    return f"sha256 {hashlib.sha256(content).hexdigest()[:16]}"


def _lines(settings: Mapping[str, Any]) -> Iterator[str]:
    for key, value in settings.items():
        name = _one_line(key)
        if isinstance(value, list) and value and all(isinstance(item, Mapping) for item in value):
            value = {str(number): item for number, item in enumerate(value, 1)}
        if isinstance(value, Mapping):
            yield f"{name}:" if value else name
            yield from (f"  {line}" for line in _lines(value))
        elif (
            isinstance(value, str) and "\n" in value and all(_is_plain(line.lstrip(" ")) for line in value.split("\n"))
        ):
            yield f"{name}: |"
            yield from (f"  {line}" for line in value.split("\n"))
        else:
            yield f"{name}: {_one_line(value)}"


def _one_line(value: Any) -> str:
    """Return the value as it is or, if that could end the comment or start Jinja, as JSON."""
    if isinstance(value, str) and _is_plain(value):
        return value
    text = json.dumps(value, ensure_ascii=False)
    return _JINJA.sub(r"\\u007b", text if text.isprintable() else json.dumps(value))


def _is_plain(text: str) -> bool:
    return bool(text) and text.isprintable() and text == text.strip() and not _JINJA.search(text)
