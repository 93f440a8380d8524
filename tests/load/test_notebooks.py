import importlib.util
import json
import os
import signal
import subprocess
import sys
import time
import types
from concurrent.futures import ThreadPoolExecutor

import pytest

from easyfabric.errors import MetadataError, NotebookFailed
from easyfabric.metadata import load_project
from easyfabric.notebooks import running as notebooks

AWKWARD = 'it\'s "{x}" \\n $HOME %s crème 😀\nline two'
EXPECTED = {
    "Param001": "2024-01-01",
    "Param002": AWKWARD,
    "notebook_type": "Prebronze",
    "sourcetable": "customers.csv",
    "sourcefilter": "^cust",
    "bronzefolder": "erp",
    "delivery_folder": "/never-written/Bronze/Files/erp",
    "keyvault": "vault-dev",
    "object_yaml_file": "Files/Objects/Sales/customers.yaml",
    "param001": "2024-01-01",
    "param002": AWKWARD,
    "log_file_path": "/never-written/Meta/Tables/dbo/logs",
    "base_batch_id": "night",
}
REPORT = f"""
import json, os, sys, sibling
seen = {{name: globals()[name] for name in {list(EXPECTED)}}}
hook, project = json.loads(os.environ["EASYFABRIC_HOOK"]), os.environ["EASYFABRIC_PROJECT"]
print(json.dumps([seen, hook, project, os.getcwd(), sys.prefix]))
"""
# Starts a child, and a daemon that has left its session and lost its parent.
SPAWN = """
import os, pathlib, subprocess, sys, time
child = subprocess.Popen(["sleep", "60"])
daemon = subprocess.check_output("sleep 60 >/dev/null 2>&1 & echo $!", shell=True, start_new_session=True, text=True)
print("started", flush=True)
pathlib.Path("pids.tmp").write_text(f"{os.getpid()} {os.getppid()} {child.pid} {daemon}")
os.rename("pids.tmp", "pids")
"""
# Holds up the thread that answers the shutdown, as a busy machine does.
SLOW_CONTROL_THREAD = """
import collections, sys, threading, time
class Slow(collections.deque):
    def append(self, event, sleep=time.sleep, current=threading.current_thread):
        sleep(0.15 * (current().name == "Control"))
        super().append(event)
sys.stdout.pub_thread._events = Slow()
print("done")
"""
PARENT = """
import sys
from easyfabric.notebooks.running import run_notebook
from easyfabric.metadata import load_project
import signal; signal.signal(signal.SIGINT, signal.default_int_handler)
project = load_project(sys.argv[1])
run_notebook(project.objects[0].bronze.pre, "Prebronze", project.objects[0], project.config)
"""

linux = pytest.mark.skipif(sys.platform != "linux", reason="looks at processes through /proc")
papermill = pytest.mark.skipif(not importlib.util.find_spec("papermill"), reason="needs the notebooks extra")


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("STAGE", "dev")
    monkeypatch.setenv("EASYFABRIC_LAKEHOUSE", "/never-written")
    monkeypatch.setattr(notebooks, "current_run_id", lambda: "night")
    root = tmp_path / "a {project}"
    (root / "metadata/Objects/Sales").mkdir(parents=True)
    (root / "notebooks").mkdir()
    (root / "notebooks/sibling.py").touch()
    (root / "metadata/config.yaml").write_text("KeyVault: vault-${STAGE}")
    (root / "metadata/erp.yaml").write_text("{ConnectionName: erp, ConnectionPrefix: int, BronzeFolder: erp}")
    describe(root)
    return root


def describe(root, timeout=""):
    (root / "metadata/Objects/Sales/customers.yaml").write_text(
        f"""
        Table:
          Connection: erp
          SourceTable: customers.csv
          SourceFilter: ^cust
          Columns: [{{SourceColumn: id, IsPrimaryKey: true}}]
          PreBronzeNotebook:
            Notebook: Hook
            Timeout: {timeout}
            Param001: 2024-01-01
            Param002: {json.dumps(AWKWARD, ensure_ascii=False)}
        """,
        encoding="utf-8",
    )


def script(root, code):
    (root / "notebooks/Hook.py").write_text(code, encoding="utf-8")


def fabric_script(root, code):
    """A notebook as Fabric keeps it in Git."""
    cells = {"PARAMETERS CELL": 'param001 = ""', "METADATA": "# META {}", "CELL": code}
    script(root, "".join(f"# {kind} {'*' * 20}\r\n\r\n{text}\r\n\r\n" for kind, text in cells.items()))


def ipynb(root, *sources):
    """A notebook as Fabric exports it, whose first cell holds the parameters' defaults."""
    cells = [
        {"cell_type": "code", "source": source, "metadata": {}, "outputs": [], "execution_count": None}
        for source in ("Param001 = 'default'", *sources)
    ]
    cells[0]["metadata"]["tags"] = ["parameters"]
    metadata = {"kernelspec": {"name": "synapse_pyspark", "display_name": "Synapse PySpark"}}
    content = {"nbformat": 4, "nbformat_minor": 4, "metadata": metadata, "cells": cells}
    (root / "notebooks/Hook.ipynb").write_text(json.dumps(content), encoding="utf-8-sig")


def run(root):
    project = load_project(root)
    return notebooks.run_notebook(project.objects[0].bronze.pre, "Prebronze", project.objects[0], project.config)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def survivors(root):
    def is_alive(pid):
        try:
            with open(f"/proc/{pid}/stat") as stat:  # noqa: PTH123
                return stat.read().rpartition(")")[2].split()[0] != "Z"
        except OSError:
            return False

    pids = (root / "pids").read_text().split()
    assert len(pids) == 4
    return list(filter(is_alive, pids))


@pytest.mark.parametrize("write", [script, fabric_script, pytest.param(ipynb, marks=papermill)])
def test_parameters_arrive_as_text_in_this_python(root, write):
    write(root, REPORT)
    assert json.loads(run(root)) == [EXPECTED, EXPECTED | {"object": "int_customers"}, str(root), str(root), sys.prefix]


@papermill
def test_a_kernel_that_is_slow_to_shut_down_adds_nothing_to_the_output(root):
    ipynb(root, SLOW_CONTROL_THREAD)
    assert run(root).strip() == "done"


def test_a_failure_shows_the_end_of_the_output_and_only_the_script_s_frames(root):
    script(root, "for n in range(500): print('row', n)\nraise ValueError('no rate for crème')")
    with pytest.raises(NotebookFailed) as caught:
        run(root)
    message = str(caught.value)
    assert message.startswith("The Prebronze notebook notebooks/Hook.py of int_customers failed with exit code 1")
    assert message.endswith("ValueError: no rate for crème")
    assert "row 499" in message and "row 100\n" not in message
    assert 'Hook.py", line 2' in message and "runpy" not in message


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("import sys; sys.exit(3)", "exit code 3. It printed nothing"),
        ("def broken(:", "SyntaxError"),
        ("input()", "EOFError"),
        pytest.param("import os; os.kill(os.getpid(), 9)", "signal 9", marks=linux),
    ],
)
def test_every_way_to_fail_is_reported(root, code, said):
    script(root, code)
    with pytest.raises(NotebookFailed, match=said):
        run(root)


def test_long_and_undecodable_output_is_cut_to_its_end(root):
    script(root, "import sys; sys.stdout.buffer.write(b'x' * 3_000_000 + b'\\xff the end'); sys.exit(0)")
    output = run(root)
    assert output.startswith("[2,000,009 bytes left out]") and output.endswith("\ufffd the end")


@linux
@pytest.mark.parametrize("write", [script, pytest.param(ipynb, marks=papermill)])
def test_a_failure_leaves_no_process(root, write, monkeypatch):
    # Through a pipe, Jupyter would show a child's output a second time, sooner or later. It makes none under pytest.
    monkeypatch.delenv("PYTEST_CURRENT_TEST")
    child = "os.system('test -p /dev/stdout || echo $((6 * 7))nd')"
    write(root, SPAWN + child + "\n\n\n\nraise KeyError('rate')")
    with pytest.raises(NotebookFailed, match=r"(?s)started.*KeyError: 'rate'") as caught:
        run(root)
    assert "\x1b" not in str(caught.value) and str(caught.value).count("42nd") == 1
    assert survivors(root) == []


@linux
def test_a_timeout_leaves_no_process(root, monkeypatch):
    wait = subprocess.Popen.wait

    def wait_once_it_has_started(process, timeout=None):
        wait_until(lambda: (root / "pids").exists() or process.poll() is not None)
        return wait(process, timeout)

    monkeypatch.setattr(subprocess.Popen, "wait", wait_once_it_has_started)
    describe(root, timeout=0.1)
    script(root, "import signal; signal.signal(signal.SIGTERM, signal.SIG_IGN)" + SPAWN + "time.sleep(60)")
    with pytest.raises(NotebookFailed, match=r"(?s)timed out.*Timeout of 0\.1 seconds.*started"):
        run(root)
    assert survivors(root) == []


@linux
@pytest.mark.parametrize("write", [script, pytest.param(ipynb, marks=papermill)])
def test_stop_all_ends_a_notebook_on_another_thread(root, write):
    write(root, SPAWN + "time.sleep(60)")
    with ThreadPoolExecutor() as pool:
        running = pool.submit(run, root)
        wait_until(lambda: (root / "pids").exists() or running.done())
        notebooks.stop_all()
        assert survivors(root) == []
        with pytest.raises(NotebookFailed, match="was interrupted"):
            running.result()


@linux
@pytest.mark.parametrize("name", ["SIGINT", "SIGKILL"])
def test_no_process_outlives_the_build(root, name):
    script(root, SPAWN + "time.sleep(600)")
    command = [sys.executable, "-c", PARENT, str(root)]
    with subprocess.Popen(command, start_new_session=True, stderr=subprocess.DEVNULL) as parent:
        wait_until(lambda: (root / "pids").exists() or parent.poll() is not None)
        assert len(survivors(root)) == 4
        os.killpg(parent.pid, getattr(signal, name))
    wait_until(lambda: not survivors(root))


def test_ipynb_without_papermill_names_the_extra(root, monkeypatch):
    ipynb(root, "1")
    monkeypatch.setitem(sys.modules, "papermill", None)
    with pytest.raises(NotebookFailed, match=r"dbt-easyfabric\[notebooks\]"):
        run(root)


@papermill
def test_a_damaged_ipynb_is_named(root):
    (root / "notebooks/Hook.ipynb").write_text("print(1)")
    with pytest.raises(NotebookFailed, match=r"Hook\.ipynb is not a Jupyter notebook") as caught:
        run(root)
    assert "Traceback" not in str(caught.value)


def enter_fabric(monkeypatch, run):
    module = types.ModuleType("notebookutils")
    module.notebook = types.SimpleNamespace(run=run)
    monkeypatch.setitem(sys.modules, "notebookutils", module)
    monkeypatch.setattr("easyfabric.fabric_runtime.MOUNTS", ["/never-written"])


def test_fabric_runs_a_workspace_notebook(root, monkeypatch):
    with pytest.raises(MetadataError, match="'Hook' is not in notebooks/"):
        run(root)
    calls = []
    enter_fabric(monkeypatch, lambda *arguments: calls.append(arguments) or "exit value")
    assert run(root) == "exit value"
    describe(root, timeout=0.5)
    ipynb(root, "raise ValueError('ran here')")
    run(root)
    arguments = EXPECTED | {"useRootDefaultLakehouse": True}
    assert calls == [("Hook", 604800, arguments), ("Hook", 1, arguments)]
    # A deployed job has no Spark for this notebook either.
    monkeypatch.setenv("EASYFABRIC_RELAY", str(root / "relay"))
    assert run(root) == "exit value"


def test_fabric_reports_a_failure_and_still_runs_scripts_here(root, monkeypatch):
    def fail(*_):
        raise RuntimeError("Timeout when exe cell")

    enter_fabric(monkeypatch, fail)
    with pytest.raises(NotebookFailed, match="Hook of int_customers failed in Fabric: RuntimeError: Timeout when"):
        run(root)
    script(root, "print('here')")
    assert run(root) == "here\n"
