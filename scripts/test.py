"""Set up an environment, lint, type-check and test. Arguments go to pytest."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

from environment import run, set_up

if __name__ == "__main__":
    # The tests start many processes, and each would compile its imports anew.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    set_up(for_development=True)
    run("ruff", "check", ".")
    run("ruff", "format", "--check", ".")
    run("lint-imports")
    run("python", "scripts/generate.py", "--check")
    # tests/conftest.py decides the groups and their order.
    in_parallel = ["--numprocesses", "auto", "--maxprocesses", "4", "--dist", "loadgroup", "--no-loadscope-reorder"]
    # Without its cache, mypy would keep one core busy and the others waiting.
    with ThreadPoolExecutor() as pool:
        type_check = pool.submit(run, "mypy")
        run("pytest", *(sys.argv[1:] or in_parallel))
    type_check.result()
