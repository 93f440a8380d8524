"""The manual as a site. scripts/test.py builds it in strict mode, which fails on a broken link."""

import re
import shutil
import subprocess
import tomllib
from collections import Counter

import pytest
from forks import true_command
from markdown_it import MarkdownIt
from projects import REPOSITORY

DOCS, SETTINGS = REPOSITORY / "docs", REPOSITORY / "zensical.toml"


def build(folder, *options):
    shutil.copy(SETTINGS, folder)
    return subprocess.run(true_command("zensical", "build", *options), cwd=folder, capture_output=True)


def test_the_navigation_has_every_page_once():
    navigation = tomllib.loads(SETTINGS.read_text(encoding="utf-8"))["project"]["nav"]
    listed = re.findall(r"[\w/-]+\.md", str(navigation))
    assert sorted(listed) == sorted(page.relative_to(DOCS).as_posix() for page in DOCS.rglob("*.md"))


@pytest.mark.parametrize(("target", "code"), [("#home", 0), ("#away", 1), ("away.md", 1)])
def test_a_strict_build_fails_on_a_broken_link(tmp_path, target, code):
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs/README.md").write_text(f"# Home\n\n[there]({target})\n")
    assert build(tmp_path, "--strict").returncode == code


def test_the_site_shows_the_lists_tables_and_code_that_github_does(tmp_path):
    """The site's Markdown needs a blank line before a list or a table, and four spaces for what is within a list."""

    def blocks(html):
        return Counter(re.findall(r"<(li|tr|pre)\b", html))

    shutil.copytree(DOCS, tmp_path / "docs")
    build(tmp_path).check_returncode()
    site, differing = tmp_path / "target/site", []
    for page in DOCS.rglob("*.md"):
        built = site / page.relative_to(DOCS).as_posix().removesuffix(".md").removesuffix("README") / "index.html"
        article = built.read_text(encoding="utf-8").split("<article")[1].split("</article>")[0]
        if blocks(article) != blocks(MarkdownIt().enable("table").render(page.read_text(encoding="utf-8"))):
            differing.append(page.name)
    assert differing == []
