"""dbt's adapter suites give the results in docs/internals/tested.md. They run apart, as dbt has global state."""

import json
import os
import re
import subprocess
from pathlib import Path

import forks
import pytest
from projects import REPOSITORY

SUITES = Path(__file__).with_name("adapter_suites")
PARTS = 4


@pytest.mark.skipif(not os.environ.get("CI"), reason="takes minutes; set CI=true to run it")
@pytest.mark.parametrize("part", [pytest.param(n, marks=pytest.mark.xdist_group(f"suites{n}")) for n in range(PARTS)])
def test_the_docs_give_the_count_and_name_each_failure(tmp_path, part):
    options = ["-rfE", "--tb=short", "--show-capture=no", "-p", "no:cacheprovider", f"--basetemp={tmp_path / 'runs'}"]
    command = forks.command("pytest", "suites.py", f"--confcutdir={SUITES}", *options)
    file = tmp_path / "results.json"
    environment = os.environ | {"SUITES_PART": f"{part}/{PARTS}", "SUITES_RESULTS": str(file)}
    done = subprocess.run(command, cwd=SUITES, env=environment, capture_output=True, text=True)
    assert done.returncode in (0, 1), done.stdout + done.stderr
    results = json.loads(file.read_text())
    page = (REPOSITORY / "docs/internals/tested.md").read_text(encoding="utf-8")
    named, everything = set(re.findall(r"`(\w+::test\w+)`", page)), results["collected"]
    suites = list(dict.fromkeys(name.partition("::")[0] for name in everything))[part::PARTS]
    share = [name for name in everything if name.partition("::")[0] in suites]
    assert set(results["failed"]) == named.intersection(share), done.stdout
    assert results["passed"] == [name for name in share if name not in named], done.stdout
    assert named <= set(everything)
    assert f"{len(everything) - len(named)} of {len(everything)} tests pass" in page
