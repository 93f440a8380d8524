"""After any fault, the next build ends with the tables of an undisturbed run.

FAULT_ROUNDS multiplies the random cases. The faulty builds take turns between the bare steps and `easyfabric load`,
unless FAULT_DRIVER is steps, load or dbt.
"""

import itertools
import os
import random
import re
import shutil
import signal
import threading
import time
from contextlib import contextmanager

import pyarrow as pa
import pytest
from deltalake import DeltaTable
from projects import REPOSITORY, STAMP, TABLES, Project, column

from easyfabric.errors import DeliveryRefused
from easyfabric.load.delivery import staged_parts

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs signals and resource limits")

ROUNDS = int(os.environ.get("FAULT_ROUNDS", "1"))
DRIVERS = [os.environ["FAULT_DRIVER"]] * 2 if os.environ.get("FAULT_DRIVER") else ["load", "steps"]
COLUMNS = [column("id", "int", key=True), column("qty", "int")]
DAYS = [
    (COLUMNS, "id,qty\n" + "".join(f"{n},{n}\n" for n in range(3000)) + "03000,bad\n"),
    ([*COLUMNS, column("bin")], "id,qty,bin\n" + "".join(f"{n},{n + n % 2},\n" for n in range(500, 3200)) + "1,x,A\n"),
]


def set_day(project, day):
    columns, text = DAYS[day]
    project.define("stock", columns, ConversionViolationAction="setnull")
    project.deliver("stock", text)


def outcome(project):
    """Every table, with the order of loads in place of their stamps."""
    histories = [project.history("stock", "id", "qty", layer=layer) for layer in ("Bronze", "Silver")]
    current = [project.rows(table, "stock", "id", "qty") for table in ("Bronze.dbo", "Silver.dbo")]
    return histories, current, project.rows("Meta.dbo", "rejects", "row_key", "value")


def sizes(project):
    deltas = [project.delta(table, "stock") for table in TABLES]
    return [pa.RecordBatchReader.from_stream(delta.scan()).read_all().num_rows if delta else 0 for delta in deltas]


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    """For each day: a project just before its build, the outcome, and the sizes of the tables before and after."""
    project, days = Project(tmp_path_factory.mktemp("undisturbed")), []
    for day in range(len(DAYS)):
        set_day(project, day)
        start = shutil.copytree(project.root, tmp_path_factory.mktemp("start"), dirs_exist_ok=True)
        before = sizes(project)
        project.load("stock")
        days.append((start, outcome(project), list(zip(before, sizes(project), strict=True))))
    return days


@pytest.fixture
def attempt(undisturbed, tmp_path):
    """Gives a project to do harm to. A reader watches meanwhile, and one more build must then mend everything."""
    numbers = itertools.count()

    @contextmanager
    def attempting(day):
        start, expected, whole_sizes = undisturbed[day]
        project = Project(shutil.copytree(start, tmp_path / str(next(numbers))))
        seen, done = [], threading.Event()

        def watch():
            while not done.wait(0.1):
                try:
                    seen.append(sizes(project))
                except Exception as error:
                    seen.append([error] * len(TABLES))

        reader = threading.Thread(target=watch)
        reader.start()
        try:
            yield project
        finally:
            done.set()
            reader.join()
        for reading_ in [*seen, sizes(project)]:
            assert all(size in whole for size, whole in zip(reading_, whole_sizes, strict=True)), reading_
        project.load("stock")
        assert outcome(project) == expected

    return attempting


def start(project, *faults, driver):
    process = project.start("python", REPOSITORY / "tests/saboteur.py", project.root, driver, *faults, forked=True)
    assert process.stdout.readline() == "ready\n"
    return process


@pytest.mark.parametrize("day", [0, 1])
def test_a_kill_at_each_commit_boundary(attempt, day):
    # In the quick run, only before each commit: the moment after one differs from that by files that nobody reads.
    for boundary in itertools.count(step=2 if ROUNDS == 1 else 1):
        with attempt(day) as project:
            process = start(project, "--die-at", boundary, driver=DRIVERS[day])
            output, _ = process.communicate("\n")
        if process.returncode != -signal.SIGKILL:
            break
    assert (process.returncode, boundary >= 14) == (0, True), output


@pytest.mark.parametrize("seed", range(4 * ROUNDS))
def test_a_kill_at_a_random_moment(attempt, seed):
    # A fast machine may finish before the moment comes, so it is halved until the kill meets a running build.
    driver = DRIVERS[seed // 2 % 2]
    moment = random.Random(seed).uniform(0.05, 0.5) * {"steps": 1, "load": 2, "dbt": 16}[driver]
    for halvings in range(6):
        with attempt(seed % 2) as project:
            process = start(project, driver=driver)
            print(file=process.stdin, flush=True)
            time.sleep(moment / 2**halvings)
            process.kill()
            output, _ = process.communicate()
        if "finished" not in output:
            break
    assert (process.returncode, "finished" in output) == (-signal.SIGKILL, False), output


def go_on(process):
    print(file=process.stdin, flush=True)


def reaches_its_pause(process):
    return any(line == "paused\n" for line in process.stdout)


def ending(process):
    """How a build ended: `won`, `lost` a race and said so, or else its output."""
    with process:
        output = process.stdout.read()
    if "Traceback" in output or (process.returncode and "Another run wrote" not in output):
        return output
    return "lost" if process.returncode else "won"


@pytest.mark.parametrize(("day", "driver"), [(0, "dbt"), *[*itertools.product((0, 1), DRIVERS)] * ROUNDS])
def test_two_builds_at_once(attempt, day, driver):
    # Each has worked out its first commit from the same version before either commits, so exactly one must lose.
    with attempt(day) as project:
        project.generate()
        processes = [start(project, "--pause-at", 0, driver=driver) for _ in range(2)]
        for process in processes:
            go_on(process)
            assert reaches_its_pause(process)
        for process in processes:
            go_on(process)
        assert sorted(map(ending, processes)) == ["lost", "won"]


@pytest.mark.parametrize("day", [0, 1] if ROUNDS > 1 else [1])
def test_a_build_that_is_overtaken_before_any_commit_loses(attempt, day):
    endings = []
    for commit in itertools.count():
        with attempt(day) as project:
            overtaken = start(project, "--pause-at", commit, driver=DRIVERS[day])
            go_on(overtaken)
            if not reaches_its_pause(overtaken):
                assert ending(overtaken) == "won"
                break
            project.load("stock")
            go_on(overtaken)
            endings.append(ending(overtaken))
    # The commit that only marks the delivery as done gives way, and its build goes on.
    endings.remove("won")
    assert set(endings) == {"lost"} and len(endings) >= len(TABLES)


@pytest.mark.parametrize(("day", "limit"), [(0, 1000), (0, 30_000), (1, 1000), (1, 28_000)])
def test_a_disk_that_takes_no_more(attempt, day, limit):
    with attempt(day) as project:
        output, _ = start(project, "--largest-file", limit, driver="steps").communicate("\n")
        assert re.search(r"^LakehouseError: .*File too large", output, re.MULTILINE), output


@pytest.mark.parametrize("driver", ["load", "dbt"])
def test_ctrl_c_stops_a_build_and_its_notebook(attempt, driver):
    with attempt(1) as project:
        project.write("notebooks/Wait.py", "import os, time\nopen('pid', 'w').write(str(os.getpid()))\ntime.sleep(600)")
        project.define("stock", DAYS[1][0], ConversionViolationAction="setnull", MidBronzeNotebook={"Notebook": "Wait"})
        process, pid = start(project, driver=driver), project.root / "pid"
        print(file=process.stdin, flush=True)
        while not (pid.exists() and pid.read_text()):
            assert process.poll() is None
            time.sleep(0.05)
        # The build is halfway, which keeps no reader out.
        assert project.command("sql", "select count(*) as n from Silver.dbo.t_stock").stdout == "n\n3001\n"
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=60)
        assert process.returncode != 0
        with pytest.raises(ProcessLookupError):
            os.kill(int(pid.read_text()), 0)
        set_day(project, 1)


def test_a_landing_model_that_runs_twice(attempt):
    with attempt(1) as project:
        for _ in range(2):
            project.load("stock", only=TABLES[:1])


def test_a_file_that_is_replaced_while_it_is_read(attempt, monkeypatch):
    with attempt(1) as project, monkeypatch.context() as patch:
        stage = staged_parts.stage

        def stage_and_replace(*arguments):
            staged = stage(*arguments)
            project.deliver("stock", DAYS[1][1])
            return staged

        project.deliver("stock", "id,qty,bin\n1,1,half a file\n")
        patch.setattr(staged_parts, "stage", stage_and_replace)
        with pytest.raises(DeliveryRefused, match="replaced"):
            project.load("stock")


def tidy_up(project, *, expire):
    """What another tool's upkeep does, at its harshest."""
    for path in project.root.glob("lakehouse/*/Tables/*/*"):
        DeltaTable(path).optimize.compact()
        DeltaTable(path).vacuum(0, dry_run=False, enforce_retention_duration=False, full=True)
        table = DeltaTable(path)
        table.create_checkpoint()
        for entry in path.glob("_delta_log/0*") if expire else ():
            if int(entry.name[:20]) < table.version():
                entry.unlink()


@pytest.mark.parametrize("expire", [False, True])
@pytest.mark.parametrize("steps_done", range(5))
def test_another_tools_upkeep_between_any_two_steps(undisturbed, tmp_path, steps_done, expire):
    project = Project(shutil.copytree(undisturbed[1][0], tmp_path / "project"))
    project.load("stock", only=TABLES[:steps_done])
    tidy_up(project, expire=expire)
    project.load("stock")
    assert outcome(project) == undisturbed[1][1]
    assert project.rows("Silver.his", "stock", STAMP) == project.rows("Bronze.his", "stock", STAMP)


def test_compaction_by_another_tool_is_no_change(project):
    project.define("stock")
    for qty in range(3):
        project.load("stock", f"sku,qty\nP1,{qty}\n")
    tidy_up(project, expire=False)
    before = project.versions("stock", TABLES[1:])
    project.load("stock")
    assert project.versions("stock", TABLES[1:]) == before
