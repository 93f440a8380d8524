"""What CONTRIBUTING.md promises of the tests themselves."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import quick
from projects import REPOSITORY

SKIPS = """
import pytest
def test_without_a_library(): pytest.importorskip("no_such_library")
@pytest.mark.skipif(True, reason="there is no server")
def test_without_a_server(): ...
def test_without_public_tables(): pytest.skip("../shared is absent")
"""


def test_the_quick_tests_exist_and_leave_no_package_out():
    packages = {file.parent.name for file in REPOSITORY.glob("src/easyfabric/*/__init__.py")}
    assert set(quick.FOR_PACKAGE) == packages
    assert [path for path in quick.paths() if not Path(path).exists()] == []


def test_a_skip_fails_in_ci_on_linux_unless_it_is_for_the_shared_folder(tmp_path):
    shutil.copy(REPOSITORY / "tests/conftest.py", tmp_path)
    (tmp_path / "test_skips.py").write_text(SKIPS)
    command = [sys.executable, "-m", "pytest", "-q", "-o", f"pythonpath='{(REPOSITORY / 'tests').as_posix()}'"]
    environment = os.environ | {"CI": "true", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    output = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True).stdout
    is_strict = (platform.system(), platform.machine()) == ("Linux", "x86_64")
    assert ("1 failed, 1 skipped" in output and "1 error" in output) if is_strict else "3 skipped" in output, output
