"""The parts of docs/reference that come from the code. A page marks the place of each:

<!-- generated: NAME -->
<!-- end -->
"""

import inspect
import re
import textwrap
from collections.abc import Iterable
from pathlib import Path

import click

from easyfabric.cli import JOBS
from easyfabric.metadata.keys import TOPICS, WITHOUT_EFFECT, Key, Nested
from easyfabric.metadata.traits.connections import FILE_CONNECTIONS

_PART = re.compile(r"<!-- generated: (.+?) -->\n.*?<!-- end -->", re.DOTALL)


def stale_pages(folder: Path) -> dict[Path, str]:
    """Return the pages that differ from the code, each with the text that it should have."""
    keys = {f"keys of {topic.__name__.rpartition('.')[2]}": _key_table(topic.KEYS) for topic in TOPICS}
    keys["keys without effect"] = f"{_names(WITHOUT_EFFECT)}."
    commands = {job: "\n\n".join(map(_command, commands)) for job, commands in JOBS.items()}
    pages = {folder / "metadata.md": keys, folder / "commands.md": commands}
    wanted = {page: _filled(page, parts) for page, parts in pages.items()}
    return {page: text for page, text in wanted.items() if text != page.read_text(encoding="utf-8")}


def _filled(page: Path, parts: dict[str, str]) -> str:
    text = page.read_text(encoding="utf-8")
    if differing := set(_PART.findall(text)) ^ set(parts):
        markers = ", ".join(f"<!-- generated: {name} -->" for name in sorted(differing))
        raise click.ClickException(f"{page} does not have the same parts as the code. Add or remove {markers}.")
    return _PART.sub(lambda found: f"<!-- generated: {found[1]} -->\n\n{parts[found[1]]}\n\n<!-- end -->", text)


def _table(rows: Iterable[Iterable[str]], *headings: str) -> str:
    lines = ("| " + " | ".join(row) + " |" for row in (headings, *rows))
    return "\n".join([next(lines), "|---" * len(headings) + "|", *lines])


def _names(names: Iterable[str], conjunction: str = "and") -> str:
    *first, last = (f"`{name}`" for name in names)
    return f"{', '.join(first)} {conjunction} {last}" if first else last


def _key_table(keys: tuple[Key, ...]) -> str:
    # Where a whole table is for one kind of source, the page says so once.
    is_mixed = len({key.only_for for key in keys}) > 1
    rows = [
        (
            _names((key.name, *key.aliases), "or") + "†" * key.ours,
            key.description + _only_for(key) * is_mixed,
            _value(key),
            _default(key),
            ", ".join(key.levels),
        )
        for key in keys
    ]
    return _table(rows, "Key", "Meaning", "Value", "Default", "Level")


def _only_for(key: Key) -> str:
    if not key.only_for:
        return ""
    return f" Only for {'files' if key.only_for == FILE_CONNECTIONS else _names(key.only_for)}."


def _value(key: Key) -> str:
    if isinstance(key.kind, Nested):
        return f"{'list of ' * key.kind.many}{key.kind.level} keys"
    return key.kind.label


def _default(key: Key) -> str:
    if key.default in (None, "", ()):
        return "required" * key.required
    if isinstance(key.default, bool):
        return f"`{str(key.default).lower()}`"
    return f"`{', '.join(key.default) if isinstance(key.default, tuple) else key.default}`"


def _command(command: click.Command) -> str:
    context = click.Context(command)
    text, examples = inspect.cleandoc(command.help or "").split("\b\nExamples:\n")
    arguments = command.collect_usage_pieces(context)[1:]
    parts = [f"### {command.name}", f"```sh\n{textwrap.dedent(examples)}\n```", text.strip()]
    if arguments:
        parts.append(f"Usage: `easyfabric {command.name} {' '.join(arguments)}`")
    # The page explains --target once.
    options = [option for option in command.params if isinstance(option, click.Option) and option.name != "target"]
    if records := list(filter(None, (option.get_help_record(context) for option in options))):
        rows = [(f"`{usage.replace('|', ', ')}`", meaning.replace("*", r"\*")) for usage, meaning in records]
        parts.append(_table(rows, "Option", "Meaning"))
    return "\n\n".join(parts)
