"""Commands in processes that are forked from one which has already imported dbt and our package.

The imports and dbt's first parse of its own macros take longer than a small build. A forked command still has its own
process, streams, environment, signals and exit code. `Project.start` runs the true command.
"""

import atexit
import os
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

# Python reads its own variables as it starts, so a fork cannot change them.
_AT_START = {name: value for name, value in os.environ.items() if name.startswith("PYTHON")}
_ENVIRONMENT = dict(os.environ)


def true_command(program, *arguments):
    return [str(Path(sys.executable).with_name(program)), *map(str, arguments)]


def command(program, *arguments, environment=os.environ):
    """Return a command line that acts like this program of our environment. `python` takes a script's path."""
    wanted = {name: value for name, value in environment.items() if name.startswith("PYTHON")}
    # The system libraries of macOS do not survive a fork, and Windows has none.
    if sys.platform != "linux" or wanted != _AT_START or os.environ.get("TRUE_COMMANDS"):
        return true_command(program, *arguments)
    line = list(map(str, arguments)) if program == "python" else true_command(program, *arguments)
    return [sys.executable, "-I", "-S", str(Path(__file__).with_name("client.py")), _address(), *line]


@cache
def _address():
    folder = tempfile.TemporaryDirectory(prefix="forks-")
    address = str(Path(folder.name, "socket"))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    tests = Path(__file__).parent.parent
    line = [sys.executable, "-m", "forks.server", address]
    server = subprocess.Popen(line, cwd=tests, env=_ENVIRONMENT, text=True, **pipes)
    atexit.register(folder.cleanup)
    atexit.register(server.wait)
    # The server ends when its input closes, which also happens if this process is killed.
    atexit.register(server.stdin.close)
    said = []
    while (text := server.stdout.readline()) != "listening\n":
        assert text, "".join(said)
        said.append(text)
    return address
