"""The tutorial and the guides, followed as a reader would. tests/guide_runner.py has the conventions."""

import pytest
from guide_runner import blocks
from projects import REPOSITORY

GUIDES = sorted(REPOSITORY.glob("docs/guides/*.md"))
OWN_TESTS = {"production.md": "tests/deploy/test_deploy.py", "pull-request.md": "tests/dbt/test_pull_request.py"}


def test_the_tutorial(true_shell):
    true_shell.follow((REPOSITORY / "docs/tutorial.md").read_text(encoding="utf-8"))
    assert (true_shell.folder / "report.html").exists()


@pytest.mark.parametrize("guide", GUIDES, ids=lambda guide: guide.stem)
def test_guide(guide, request):
    if guide.name in OWN_TESTS:
        assert f"guides/{guide.name}" in (REPOSITORY / OWN_TESTS[guide.name]).read_text(encoding="utf-8")
        return
    page = guide.read_text(encoding="utf-8")
    assert "console" in dict(blocks(page)), "Nothing runs this guide. Put its commands in console blocks."
    fixture = f"guide_{guide.stem.replace('-', '_')}"
    try:
        request.getfixturevalue(fixture)
    except pytest.FixtureLookupError as error:
        if error.argname != fixture:
            raise
    request.getfixturevalue("shell").follow(page)


def test_the_runner_keeps_the_folder_and_variables_and_writes_files(true_shell):
    true_shell.stand_ins["EXAMPLE"] = "real"
    true_shell.follow(
        "```console\n$ mkdir a && cd a\n$ export WORD='two  words'\n$ false  # exits with 1\n```\n"
        "1. Then:\n   ```csv\n   # b/c.csv\n   id,EXAMPLE\n   ```\n"
        '```console\n$ echo "$WORD" and \\\n  more\ntwo words ... more\n```\n'
    )
    assert true_shell.folder.name == "a"
    assert (true_shell.folder / "b/c.csv").read_text() == "id,real\n"


@pytest.mark.parametrize("block", ["$ false", "$ true  # exits with 1", "$ echo a\n$ echo b\na", "echo a"])
def test_the_runner_fails_where_the_page_is_wrong(true_shell, block):
    with pytest.raises(AssertionError):
        true_shell.follow(f"```console\n{block}\n```\n")
