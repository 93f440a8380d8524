"""The process in which a `.py` script runs, or from which papermill drives a `.ipynb` notebook."""

import json
import logging
import os
import re
import runpy
import sys
import traceback
from pathlib import Path
from typing import Any

# A Unix socket's path takes about 100 bytes at most.
_LONGEST_SOCKET_FOLDER = 80
# At exit ipykernel closes its sockets under the thread that answers the shutdown, which then may print a traceback.
_AWAIT_CONTROL_THREAD = "__import__('atexit').register(get_ipython().kernel.control_thread.join, 2)"
# Fabric keeps a notebook in Git as a script, with a comment before each cell. This finds the end of one cell.
_PARAMETERS_CELL = re.compile(rb"(?ms)^# PARAMETERS CELL \*{4}.*?^(?=# [A-Z ]+ \*{4})")


def run_script(path: Path, parameters: dict[str, str]) -> None:
    sys.argv = [str(path)]
    sys.path.insert(0, str(path.parent))
    try:
        source = path.read_bytes()
        if cell := _PARAMETERS_CELL.search(source):
            # That cell assigns defaults. Ours follow on the line of the next comment, so line numbers stay as they are.
            code = source[: cell.end()] + f"globals().update({parameters!a})  ".encode() + source[cell.end() :]
            exec(compile(code, path, "exec"), {"__name__": "__main__", "__file__": str(path), **parameters})
        else:
            runpy.run_path(str(path), parameters, "__main__")
    except Exception as error:
        frames = error.__traceback__
        while frames and frames.tb_frame.f_code.co_filename != str(path):
            frames = frames.tb_next
        traceback.print_exception(type(error), error, frames)
        sys.exit(1)


def run_ipynb(path: Path, parameters: dict[str, str], scratch: Path) -> None:
    import nbformat
    import papermill
    from nbclient.exceptions import DeadKernelError

    try:
        notebook = nbformat.reads(path.read_text(encoding="utf-8-sig"), as_version=4)
    except Exception as error:
        sys.exit(f"{path.name} is not a Jupyter notebook: {str(error)[:200]}. Save it again as .ipynb.")
    notebook.metadata.setdefault("papermill", {})
    for cell in notebook.cells:
        cell.setdefault("metadata", {})
        if cell.cell_type == "code":
            # Saved outputs may hold errors from an earlier run.
            cell.outputs = []
    logging.getLogger("papermill").setLevel(logging.CRITICAL)
    os.environ["IPYTHONDIR"] = str(scratch)
    # Let a notebook import the modules beside it, as a script can.
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, (str(path.parent), os.environ.get("PYTHONPATH"))))
    try:
        papermill.execute_notebook(
            notebook,
            None,
            parameters,
            kernel_name="python3",
            language="python",
            progress_bar=False,
            stdout_file=sys.stdout,
            stderr_file=sys.stderr,
            kernel_manager_class=_manager_of_this_python(scratch),
        )
    except papermill.PapermillExecutionError as error:
        print(*error.traceback, f"Cell {error.exec_count} raised {error.ename}: {error.evalue}", sep="\n")
        sys.exit(1)
    except DeadKernelError:
        sys.exit("The notebook's kernel died. It may have run out of memory.")


def _manager_of_this_python(scratch: Path) -> Any:
    """Return a kernel manager for this Python. The file names a kernel of another machine, such as synapse_pyspark."""
    from jupyter_client.kernelspec import KernelSpec
    from jupyter_client.manager import AsyncKernelManager

    class ThisPython(AsyncKernelManager):
        def __init__(self, **settings: Any) -> None:
            super().__init__(**settings, connection_file=str(scratch / "kernel.json"))
            if sys.platform != "win32" and len(os.fsencode(scratch)) <= _LONGEST_SOCKET_FOLDER:
                # A socket file needs no port, which parallel notebooks would race for and other users could see.
                self.transport, self.ip = "ipc", str(scratch / "ipc")

        @property
        def kernel_spec(self) -> KernelSpec:
            # Jupyter interrupts a kernel before it shuts it down, and the kernel may log that as an error.
            argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}", "--log-level=CRITICAL"]
            # What a child process prints reaches our output directly, and would otherwise show twice.
            argv.append("--IPKernelApp.capture_fd_output=False")
            argv.append(f"--IPKernelApp.exec_lines={_AWAIT_CONTROL_THREAD}")
            return KernelSpec(argv=argv, language="python", display_name="Python")

    return ThisPython


def main(path: Path, scratch: Path) -> None:
    parameters = json.loads(os.environ["EASYFABRIC_HOOK"])
    # As a global, it would hide Python's own `object`.
    del parameters["object"]
    if path.suffix == ".py":
        run_script(path, parameters)
    else:
        run_ipynb(path, parameters, scratch)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
