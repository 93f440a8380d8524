"""A build in a process of its own, which can be made to fail.

    python saboteur.py PROJECT steps|load|dbt [--die-at BOUNDARY] [--pause-at COMMIT] [--largest-file BYTES]
    python saboteur.py PROJECT backup|restore [--die-at BOUNDARY]

The boundaries of a run are numbered from 0: just before each Delta commit, and just after it. `--pause-at`
numbers the commits to the tables of t_stock, and waits before that one for a line of input.

A backup goes to PROJECT/safe/lakehouse. It and a restore have a boundary before each change to a file or folder too,
and print a line for each.
"""

import argparse
import itertools
import os
import resource
import signal
import sys
from pathlib import Path

import deltalake
from deltalake.table import TableAlterer

from easyfabric.errors import EasyFabricError
from easyfabric.lake import logtable
from easyfabric.lake.write import commit

COMMITS = [
    (deltalake.DeltaTable, "create_write_transaction"),
    (deltalake.DeltaTable, "restore"),
    (TableAlterer, "add_columns"),
    (TableAlterer, "set_column_metadata"),
    (TableAlterer, "set_table_properties"),
    (commit, "create_table_with_add_actions"),
    (logtable, "write_deltalake"),
]
COMMANDS = {
    "load": ["load"],
    "dbt": ["build"],
    "backup": ["backup", "safe/lakehouse"],
    "restore": ["backup", "safe/lakehouse", "--restore", "--yes"],
}


def die_at(boundary, folders=()):
    """Changes to the files in `folders` are boundaries too."""
    passed = itertools.count()

    def cross(last_act=lambda: None):
        if folders:
            os.write(1, b"boundary\n")
        if next(passed) == boundary:
            last_act()
            os.kill(os.getpid(), signal.SIGKILL)

    def before_change(event, arguments):
        if event not in ("open", "os.mkdir", "os.rename", "os.remove", "os.rmdir"):
            return
        if not any(map((path := Path(str(arguments[0])).absolute()).is_relative_to, folders)):
            return
        if event == "os.rename":
            # The kill comes while the file is being written.
            cross(lambda: os.truncate(path, path.stat().st_size // 2))
        elif event == "open":
            if arguments[2] & (os.O_WRONLY | os.O_RDWR):
                cross()
        elif path.exists() != (event == "os.mkdir"):
            cross()

    if folders:
        sys.addaudithook(before_change)

    def guarded(original):
        def committing(*arguments, **options):
            cross()
            original(*arguments, **options)
            cross()

        return committing

    for owner, name in COMMITS:
        setattr(owner, name, guarded(getattr(owner, name)))


def pause_at(number):
    passed = itertools.count()

    def pausing(original):
        def committing(target, *arguments, **options):
            table = target.table if isinstance(target, TableAlterer) else target
            if "t_stock" in str(getattr(table, "table_uri", table)) and next(passed) == number:
                print("paused", flush=True)
                sys.stdin.readline()
            return original(target, *arguments, **options)

        return committing

    for owner, name in COMMITS:
        setattr(owner, name, pausing(getattr(owner, name)))


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("project")
    parser.add_argument("driver", choices=["steps", *COMMANDS])
    parser.add_argument("--die-at", type=int)
    parser.add_argument("--pause-at", type=int)
    parser.add_argument("--largest-file", type=int)
    arguments = parser.parse_args()
    from projects import Project

    from easyfabric.cli import main as easyfabric

    # A process that a shell started in the background ignores Ctrl-C, and so would its children.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if arguments.driver in ("backup", "restore"):
        die_at(arguments.die_at, [Path(arguments.project, name) for name in ("safe", "lakehouse")])
    elif arguments.die_at is not None:
        die_at(arguments.die_at)
    if arguments.pause_at is not None:
        pause_at(arguments.pause_at)
    if arguments.largest_file:
        resource.setrlimit(resource.RLIMIT_FSIZE, (arguments.largest_file,) * 2)
    print("ready", flush=True)
    sys.stdin.readline()
    if arguments.driver != "steps":
        os.environ["EASYFABRIC_PROJECT"] = arguments.project
        try:
            easyfabric(COMMANDS[arguments.driver])
        finally:
            print("finished", flush=True)
    try:
        Project(arguments.project).load("stock")
    except EasyFabricError as error:
        print(f"{type(error).__name__}: {error}")
        sys.exit(1)
    print("finished", flush=True)


if __name__ == "__main__":
    main()
