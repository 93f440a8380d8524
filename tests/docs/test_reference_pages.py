"""The generated parts of docs/reference."""

import runpy
import shutil
import tomllib

import click
import pytest
from projects import REPOSITORY

stale_pages = runpy.run_path(str(REPOSITORY / "scripts/reference_pages.py"))["stale_pages"]


@pytest.mark.parametrize(("name", "line"), [("metadata.md", "| `Sheet`"), ("commands.md", "| `--follow`")])
def test_an_edited_part_is_written_again_and_a_missing_one_is_refused(tmp_path, name, line):
    page = shutil.copytree(REPOSITORY / "docs/reference", tmp_path / "reference") / name
    text = page.read_text(encoding="utf-8")
    page.write_text(text.replace(line, "| `Other`"), encoding="utf-8")
    assert stale_pages(page.parent) == {page: text}
    page.write_text(text.replace("<!-- generated:", "<!--", 1), encoding="utf-8")
    with pytest.raises(click.ClickException, match="Add or remove <!-- generated: "):
        stale_pages(page.parent)


def test_every_extra_is_listed():
    extras = tomllib.loads((REPOSITORY / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    table = (REPOSITORY / "docs/reference/commands.md").read_text(encoding="utf-8").partition("## Extras")[2]
    assert [extra for extra in extras["optional-dependencies"] if f"`{extra}`" not in table] == []
