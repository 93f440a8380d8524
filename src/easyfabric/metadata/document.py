"""Parses a YAML file into a tree of text values with line numbers.

PyYAML composes the nodes, and every value stays text: its constructor would turn `No` and `007` into other values.
"""

import json
import re
import stat
from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import yaml
from yaml.composer import Composer
from yaml.resolver import BaseResolver

MAX_BYTES = 5_000_000
MAX_VALUES = 500_000
MAX_DEPTH = 50

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_CORE_TAG = re.compile(r"tag:yaml\.org,2002:(str|int|float|bool|null|timestamp|map|seq|merge)")
_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ufffe\uffff]")
# Text pasted from a web page or a mail is indented with no-break spaces.
_PASTED_INDENT = re.compile(r"^[ \xa0]*(?:-[ \xa0]+)?(?:\w+:[ \xa0]+)?", re.MULTILINE)


@dataclass(slots=True)
class Scalar:
    line: int
    text: str
    # Empty for a bare value, else the quote or block indicator that opens it.
    style: str = ""


@dataclass(slots=True)
class Items:
    line: int
    items: list["Node"] = field(default_factory=list)


@dataclass(slots=True)
class Entries:
    line: int
    entries: list[tuple[Scalar, "Node"]] = field(default_factory=list)

    def find(self, key: str) -> "Node | None":
        return next((node for name, node in self.entries if name.text.strip().lower() == key.lower()), None)


Node = Scalar | Items | Entries


class BadDocument(Exception):
    def __init__(self, line: int | None, message: str) -> None:
        super().__init__(message)
        self.line = line


def read_text(path: Path) -> str:
    """Return the text of a file that is UTF-8 or has a byte-order mark, with any line endings."""
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise BadDocument(None, "This is not a regular file. Give the path of a YAML file.")
        if status.st_size > MAX_BYTES:
            raise BadDocument(None, f"The file is larger than {MAX_BYTES:,} bytes, the limit for metadata. Split it.")
        data = path.read_bytes()
    except OSError as error:
        raise BadDocument(None, f"The file cannot be read: {error.strerror}. Check its path and permissions.") from None
    try:
        text = data.decode(marked_encoding(data) or "utf-8")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise BadDocument(line, f"The file is not valid {error.encoding} here. Save it as UTF-8.") from None
    return normalized(text)


def normalized(text: str) -> str:
    return text.lstrip("\ufeff").rstrip("\x1a").replace("\r\n", "\n").replace("\r", "\n")


def marked_encoding(start: bytes) -> str | None:
    """Return the encoding that a byte-order mark names, if the text has one."""
    # The function's other answers are guesses.
    return name if (name := json.detect_encoding(start)) in ("utf-8-sig", "utf-16", "utf-32") else None


# Cached, because a command may read the metadata several times, as each filter that reads another object does.
@lru_cache(maxsize=4096)
def parse(text: str) -> Node | None:
    """Return the one document in `text`, or None if there is none. Callers share it, and must not change it."""
    if control := _CONTROL.search(text):
        raise BadDocument(
            text.count("\n", 0, control.start()) + 1,
            f"The line holds the control character U+{ord(control[0]):04X}. Remove it, and save the file as UTF-8.",
        )
    if "\xa0" in text:
        text = _PASTED_INDENT.sub(lambda match: match[0].replace("\xa0", " "), text)
    try:
        documents = [node for node in _documents(text) if not (isinstance(node, Scalar) and not node.text)]
    except yaml.YAMLError as error:
        raise _explain(error, text.split("\n")) from None
    if len(documents) > 1:
        raise BadDocument(documents[1].line, "A second YAML document starts here, after ---. Give it its own file.")
    return documents[0] if documents else None


class _LimitedComposer(Composer, BaseResolver):
    """PyYAML's composer with limits. The composer in libyaml takes none, and overflows the C stack on deep nesting."""

    def __init__(self, text: str) -> None:
        Composer.__init__(self)
        BaseResolver.__init__(self)
        parser = _LOADER(text)
        self.check_event, self.peek_event, self.get_event = parser.check_event, parser.peek_event, parser.get_event
        self.depth = self.values = 0
        # The number of values below each anchor that is complete.
        self.sizes: dict[str, int] = {}

    def compose_node(self, parent: Any, index: Any) -> Any:
        event = self.peek_event()
        line, values_before = event.start_mark.line + 1, self.values
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.sizes:
                raise BadDocument(
                    line, "A value starts with *, but no finished &anchor above has that name. If it is text, quote it."
                )
            self._count(self.sizes[event.anchor], line)
            return super().compose_node(parent, index)
        if event.tag and not _CORE_TAG.fullmatch(event.tag):
            raise BadDocument(line, "A value starts with !, which YAML takes for a tag. Put the value in quotes.")
        if self.depth >= MAX_DEPTH and not isinstance(event, yaml.ScalarEvent):
            raise BadDocument(line, f"The YAML nests deeper than {MAX_DEPTH} levels, the limit. Flatten it.")
        self._count(1, line)
        # YAML allows an anchor's name to be used again, and PyYAML does not.
        self.anchors.pop(event.anchor, None)
        self.sizes.pop(event.anchor, None)
        self.depth += 1
        node = super().compose_node(parent, index)
        self.depth -= 1
        if event.anchor:
            self.sizes[event.anchor] = self.values - values_before
        return node

    def _count(self, values: int, line: int) -> None:
        self.values += values
        if self.values > MAX_VALUES:
            raise BadDocument(
                line, f"With its aliases expanded, the file holds over {MAX_VALUES:,} values, the limit. Split it."
            )


def _documents(text: str) -> list[Node]:
    # The cache converts an anchored node once, however many aliases it has.
    @cache
    def convert(node: yaml.Node) -> Node:
        line = node.start_mark.line + 1
        if isinstance(node, yaml.ScalarNode):
            return Scalar(line, node.value, node.style or "")
        if isinstance(node, yaml.SequenceNode):
            return Items(line, [convert(item) for item in node.value])
        return _entries(line, [(convert(key), convert(value)) for key, value in node.value])

    composer, documents = _LimitedComposer(text), []
    while composer.check_node():
        documents.append(convert(composer.get_node()))
    return documents


def _entries(line: int, pairs: list[tuple[Node, Node]]) -> Entries:
    entries: list[tuple[Scalar, Node]] = []
    merged: list[Node] = []
    for key, value in pairs:
        if not isinstance(key, Scalar):
            raise BadDocument(key.line, "A key is a list or a mapping. If a value starts with { or [, quote it.")
        if key.text == "<<" and not key.style:
            merged += value.items if isinstance(value, Items) else [value]
        else:
            entries.append((key, value))
    taken = {key.text.lower() for key, _ in entries} if merged else set()
    for source in merged:
        if not isinstance(source, Entries):
            raise BadDocument(source.line, "<< merges mappings only. Give it an alias of one, such as *defaults.")
        entries += [entry for entry in source.entries if entry[0].text.lower() not in taken]
        taken.update(key.text.lower() for key, _ in source.entries)
    return Entries(line, entries)


def _explain(error: yaml.YAMLError, lines: list[str]) -> BadDocument:
    """Describe a syntax error with a remedy. PyYAML's own message quotes the line, which may hold a secret."""
    problem = getattr(error, "problem", None) or "it cannot be parsed"
    mark, opened = getattr(error, "problem_mark", None), getattr(error, "context_mark", None)
    context = getattr(error, "context", None) or ""
    if opened and ("simple key" in context or ("quoted scalar" in context and "escape" not in problem)):
        mark = opened
    number = min(mark.line, len(lines) - 1) if mark else None
    line = "" if number is None else lines[number]
    if "nesting" in problem:
        # A recent libyaml has a limit of its own, and looks ahead far enough to reach it first.
        problem, remedy = f"it nests deeper than {MAX_DEPTH} levels, the limit", "Flatten it."
    elif re.match(r"[ -]*\t", line):
        problem, remedy = "the line is indented with a tab", "Indent with spaces."
    elif line.lstrip().startswith("```"):
        problem, remedy = "the line is a Markdown code fence", "Remove the lines with ```."
    elif "escape" in problem or "hexdecimal" in problem:
        remedy = "Between double quotes a backslash starts an escape. Use single quotes."
    elif re.search("[“”‘’„]", line):
        remedy = "The line has curly quotes. Use straight ones."
    elif "quoted scalar" in context:
        remedy = "Close the quote that opens on this line."
    elif "simple key" in context:
        remedy = "Write a key as `Key: value`, with a space after the colon."
    elif "flow mapping" in context and re.search(r"\([^)]*,", line):
        remedy = "Between { and }, a comma ends a value. Put all of a value that has one in quotes."
    elif re.search(r""":\s+[-*&%@`,?'"\[{|>]|: .*: """, line):
        remedy = (
            "If the value starts with a symbol or has a colon, put all of it in quotes. If not, check the indentation."
        )
    else:
        remedy = "Check the indentation, and that each key here and on the line above ends in a colon and a space."
    return BadDocument(None if number is None else number + 1, f"This is not valid YAML: {problem}. {remedy}")
