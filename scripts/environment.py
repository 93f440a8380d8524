"""The virtual environment of run.py and test.py. Needs nothing but Python."""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
HOME = ROOT / ".venv"
PROGRAMS = HOME / ("Scripts" if os.name == "nt" else "bin")
PINS = ROOT / "requirements-dev.txt"


def run(program: str, *arguments: object) -> None:
    """Run one of the environment's programs, and stop with its exit code if it fails."""
    environment = os.environ | {"PATH": f"{PROGRAMS}{os.pathsep}{os.environ.get('PATH', '')}"}
    code = subprocess.run([str(PROGRAMS / program), *map(str, arguments)], cwd=ROOT, env=environment).returncode
    if code:
        sys.exit(code)


def set_up(*, for_development: bool) -> None:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit(f"Python 3.11 or later is needed, and this is {sys.version.split()[0]}.")
    wanted = hashlib.sha256(PINS.read_bytes() + (ROOT / "pyproject.toml").read_bytes() + bytes(ROOT)).hexdigest()
    receipt = HOME / ("installed-for-development" if for_development else "installed")
    if receipt.exists() and receipt.read_text() == wanted:
        return
    print(f"Installing into {HOME}", flush=True)
    if not (PROGRAMS / "pip").exists() and not (PROGRAMS / "pip.exe").exists():
        venv.create(HOME, with_pip=True)
    pins = ["--requirement" if for_development else "--constraint", PINS]
    # Most modules of the development tools are never imported, and the others are compiled when they are.
    options = ["--quiet", "--no-compile"] if for_development else ["--quiet"]
    run("python", "-m", "pip", "install", *options, *pins, "--editable", ROOT)
    receipt.write_text(wanted)
