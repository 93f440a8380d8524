"""Imports what commands need, and then forks one for each client.

    python -m forks.server SOCKET

Nothing here may open DuckDB or a Delta table, because their threads would be missing in a fork.
"""

import gc
import importlib
import marshal
import os
import pkgutil
import runpy
import select
import signal
import socket
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import without_waiting

from forks import dbt_caches

PACKAGES = ("cli", "plugin", "load", "catalog", "report", "generator", "maintenance", "sparksql")
MODULES = ("dbt.task.build", "dbt.task.docs.generate", "sqlparse", "projects")


def prepare(folder):
    gc.set_threshold(50_000)
    for package in PACKAGES:
        path = importlib.import_module(f"easyfabric.{package}").__path__
        for module in pkgutil.walk_packages(path, f"easyfabric.{package}."):
            importlib.import_module(module.name)
    for name in MODULES:
        importlib.import_module(name)
    without_waiting.install()
    dbt_caches.install(folder)
    dbt_caches.fill(folder)
    gc.collect()
    gc.freeze()


def serve(address):
    """Return, in each fork, the request that it is to carry out."""
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address)
        listener.listen()
        print("listening", flush=True)
        while True:
            ready = select.select([listener, sys.stdin], [], [], 0.2)[0]
            with suppress(ChildProcessError):
                os.waitpid(-1, os.WNOHANG)
            if sys.stdin in ready:
                os._exit(0)
            if ready:
                with listener.accept()[0] as client:
                    if os.fork() == 0:
                        return take_request(client)


def take_request(client):
    """Fork again, so that one process runs the command and the other reports how it ended."""
    streams = socket.recv_fds(client, 1, 3)[1]
    with client.makefile("rb") as file:
        request = marshal.load(file)
    pid = os.fork()
    for number, stream in enumerate(streams):
        if pid == 0:
            os.dup2(stream, number)
        os.close(stream)
    if pid == 0:
        return request
    try:
        threading.Thread(target=kill_with_client, args=(client, pid), daemon=True).start()
        client.sendall(b"%d\n" % pid)
        # The command stays a zombie until the client is told, so that no other process can have its id meanwhile.
        ended = os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
        client.sendall(b"%d\n" % (ended.si_status if ended.si_code == os.CLD_EXITED else -ended.si_status))
    finally:
        os.waitpid(pid, 0)
        os._exit(0)


def kill_with_client(client, pid):
    with suppress(OSError):
        client.recv(1)
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)


def run(arguments, folder, environment):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    time.tzset()
    tempfile.tempdir = None
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.argv, sys.path[0] = arguments, str(Path(arguments[0]).parent)
    runpy.run_path(arguments[0], run_name="__main__")


if __name__ == "__main__":
    prepare(Path(sys.argv[1]).parent)
    run(*serve(sys.argv[1]))
