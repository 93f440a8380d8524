"""What the guides need before their first command. tests/guide_runner.py says how a guide finds its fixture."""

import os

import forks
import pytest
from guide_runner import Shell


@pytest.fixture
def true_shell(tmp_path):
    if os.name != "posix":
        pytest.skip("the manual uses a POSIX shell")
    return Shell(tmp_path)


@pytest.fixture
def shell(true_shell):
    for program in ("easyfabric", "dbt"):
        true_shell.add_program(program, forks.command(program))
    return true_shell
