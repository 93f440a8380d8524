"""Does what a page of the manual tells its reader to do, top to bottom, starting in an empty folder.

Commands are in `console` blocks:

    $ easyfabric build
    Completed successfully
    $ easyfabric check    # exits with 1
    int_customers: ... rows

- A line that starts with `$ ` runs in a POSIX shell. A backslash at its end continues it on the next line. The folder
  and the exported variables carry over to the next command, also between blocks.
- The command must exit with 0, unless it ends in the comment `# exits with N`.
- Each other line must appear in what the command above it printed. `...` stands for any text within a line, and the
  number of spaces does not matter.

A block in any other language is written to a file if its first line is a comment that holds only a path, such as
`# metadata/Objects/orders.yaml`, `-- models/gold/sales.sql` or `# exports/orders.csv`. The path starts at the shell's
folder, the comment itself is left out, and a file that exists is replaced. All other blocks are only for reading.

A guide that needs a server or data has a fixture in tests/docs/conftest.py that is named for it: `guide_add_api` for
add-api.md. It takes the fixture `shell`, and prepares it:

    shell.environment["SHOP_URL"] = postgres.url
    shell.stand_ins["https://api.example.com"] = url     # replaced in the page's commands, output and files
    shell.write("exports/orders.csv", text)
    shell.run("easyfabric init sales && cd sales")
    shell.add_program("psql", [sys.executable, script])
"""

import json
import os
import re
import shlex
import subprocess
import sys
import textwrap
from pathlib import Path

BLOCK = re.compile(r"^( *)```(\w*)\n(.*?)^\1```", re.DOTALL | re.MULTILINE)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n", re.MULTILINE)
FILE = re.compile(r"(?:#|--|//) ([\w./-]*\.\w+)\n(.*)", re.DOTALL)
EXIT_CODE = re.compile(r"\s# exits with (\d+)$")
PRINT_STATE = "import json, os; print(json.dumps([os.getcwd(), dict(os.environ)]))"


def blocks(page):
    """Return the language and the text of each fenced block."""
    return [(language, textwrap.dedent(text)) for _, language, text in BLOCK.findall(page)]


class Shell:
    def __init__(self, scratch):
        self.folder, self._programs, self._state = scratch / "home", scratch / "programs", scratch / "state.json"
        self.folder.mkdir()
        self._programs.mkdir()
        self.stand_ins = {}
        path = os.pathsep.join([str(self._programs), str(Path(sys.executable).parent), os.environ["PATH"]])
        # A table leaves out the columns that do not fit the terminal.
        self.environment = os.environ | {"PATH": path, "COLUMNS": "200"}
        for role in ("AUTHOR", "COMMITTER"):
            self.environment |= {f"GIT_{role}_NAME": "test", f"GIT_{role}_EMAIL": "test@localhost"}

    def add_program(self, name, command):
        program = self._programs / name
        program.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n', encoding="utf-8")
        program.chmod(0o755)

    def write(self, path, text):
        file = self.folder / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text, encoding="utf-8")

    def run(self, command, exit_code=0):
        """Return what the command printed."""
        keep_state = f"{shlex.join([sys.executable, '-I', '-S', '-c', PRINT_STATE])} > {shlex.quote(str(self._state))}"
        done = subprocess.run(
            ["sh", "-c", f"trap {shlex.quote(keep_state)} EXIT\n{command}"],
            cwd=self.folder,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        )
        assert done.returncode == exit_code, f"$ {command}\nexited with {done.returncode}:\n{done.stdout}"
        folder, self.environment = json.loads(self._state.read_bytes())
        self.folder = Path(folder)
        return done.stdout

    def follow(self, page):
        for shown, real in self.stand_ins.items():
            page = page.replace(shown, str(real))
        for language, text in blocks(page):
            if language == "console":
                self._run_block(text)
            elif file := FILE.match(text):
                self.write(*file.groups())

    def _run_block(self, text):
        before, *parts = COMMAND.split(text)
        assert not before, f"A console block starts with `$ `, and this one does not:\n{text}"
        for command, shown in zip(parts[::2], parts[1::2], strict=True):
            output = self.run(command, int(code[1]) if (code := EXIT_CODE.search(command)) else 0)
            for line in shown.splitlines():
                pattern = ".*".join(" +".join(map(re.escape, part.split())) for part in line.split("..."))
                assert re.search(pattern, output), f"$ {command}\ndid not print {line!r}:\n{output}"
