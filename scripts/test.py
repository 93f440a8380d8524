"""Set up an environment, lint, build the manual, type-check and test.

--quick runs the tests of tests/quick.py, and leaves out the manual and the type check.
--coverage also reports which lines of src the tests ran. Other arguments go to pytest.
"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

from environment import run, set_up

# tests/conftest.py decides the groups and their order.
IN_PARALLEL = ["--numprocesses", "auto", "--maxprocesses", "4", "--dist", "loadgroup", "--no-loadscope-reorder"]


def test(arguments: list[str]) -> None:
    for_pytest = [argument for argument in arguments if argument != "--coverage"]
    if for_pytest in ([], ["--quick"]):
        for_pytest += IN_PARALLEL
    if "--coverage" not in arguments:
        run("pytest", *for_pytest)
        return
    run("coverage", "erase")
    try:
        run("coverage", "run", "-m", "pytest", *for_pytest)
    finally:
        run("coverage", "combine", "--quiet")
        run("coverage", "report", "--skip-covered")
        run("coverage", "html")


def main(arguments: list[str]) -> None:
    # The tests start many processes, and each would compile its imports anew.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    set_up(for_development=True)
    run("ruff", "check", ".")
    run("ruff", "format", "--check", ".")
    run("lint-imports")
    run("python", "scripts/generate.py", "--check")
    if "--quick" in arguments:
        test(arguments)
        return
    # Without its cache, mypy would keep one core busy and the others waiting.
    with ThreadPoolExecutor() as pool:
        checks = [pool.submit(run, "mypy"), pool.submit(run, "zensical", "build", "--strict", "--clean")]
        test(arguments)
    for check in checks:
        check.result()


if __name__ == "__main__":
    main(sys.argv[1:])
