"""The generated parts of docs/reference."""

import runpy
import shutil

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
