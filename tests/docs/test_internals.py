"""The pages for contributors name only files and functions that exist."""

import re
from functools import cache

import pytest
from guide_runner import blocks
from projects import REPOSITORY

PAGES = [REPOSITORY / "CONTRIBUTING.md", *sorted(REPOSITORY.glob("docs/internals/*.md"))]
FOLDERS = ("src", "tests", "scripts", "tools", "benchmarks", "macros", "docs", ".github")
# Other paths on these pages lie in a user's project or lakehouse.
OUR_PATH = r"[\w./-]+\.py|(?:macros|docs|tests|\.github)/[\w./-]*|[a-z_]+/(?:[a-z_]+/)+"


@cache
def paths():
    return [path for folder in FOLDERS for path in (REPOSITORY / folder).rglob("*")]


def found(name):
    """A page may leave out the start of a path, such as src/easyfabric."""
    return [path for path in paths() if path.as_posix().endswith("/" + name.rstrip("/"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_named_files_and_functions_exist(page):
    text = page.read_text(encoding="utf-8")
    assert [name for name in re.findall(f"`({OUR_PATH})`", text) if not found(name)] == []
    for pair in re.findall(r"`(\w+)`\s+(?:in\s+|\()`([\w/]+\.py)`", text):
        name, file = pair
        sources = "\n".join(path.read_text(encoding="utf-8") for path in found(file))
        assert re.search(rf"(def|class) {name}\b|^{name}\b", sources, re.MULTILINE), pair


def test_the_example_in_the_walk_through_a_load(project):
    names = {}
    exec(dict(blocks((REPOSITORY / "docs/internals/one-load.md").read_text(encoding="utf-8")))["python"], names)
    names["test_a_changed_row"](project)
