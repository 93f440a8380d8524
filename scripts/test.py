"""Set up an environment, lint, type-check and test. Arguments go to pytest."""

import os
import sys

from environment import run, set_up

if __name__ == "__main__":
    # The tests start many processes, and each would compile its imports anew.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    set_up(for_development=True)
    run("ruff", "check", ".")
    run("ruff", "format", "--check", ".")
    run("mypy")
    run("lint-imports")
    run("python", "scripts/generate.py", "--check")
    # tests/conftest.py decides the groups and their order.
    in_parallel = ["--numprocesses", "auto", "--maxprocesses", "4", "--dist", "loadgroup", "--no-loadscope-reorder"]
    run("pytest", *(sys.argv[1:] or in_parallel))
