"""What a team does to a lakehouse. A move does it to the project and to the model, and yields what it is about to do.

To add one, write a generator under `@move`. One that returns before it yields was not possible, and another is drawn.
"""

import shutil
from copy import deepcopy
from dataclasses import dataclass, replace
from operator import attrgetter

import pytest
from combination.checks import check_messages
from combination.model import Definition, History
from combination.source import as_csv
from combination.world import FACT
from deltalake import DeltaTable
from projects import TABLES

from easyfabric.catalog.clone import clone_erased_keys, clone_layer_table
from easyfabric.lake.lakehouse import Lakehouse
from easyfabric.lake.session import connect
from easyfabric.metadata import load_config

# Each move, and how often it is drawn.
MOVES = {}
SETTINGS = {
    "id_type": ["int", "bigint", "varchar(20)"],
    "trims_id": [False, True],
    "qty_type": ["int", "decimal(9,2)"],
    "rounds_qty": [False, True],
    "drops_time": [False, True],
    "has_note": [False, True],
    "on_failure": ["setnull", "quarantine", "raise"],
    "least_qty": [None, 0, 2],
    "warned_qty": [None, 4],
    "source_drops": [None, "3"],
    "silver_drops": [None, "2", "4"],
}
KEYS = [("id",), ("code",), ("id", "shop")]
_ADVICE = "first build it with --full-refresh"
# What can be restored, and its folders. Delivered files are the source's, and stay.
PARTS = {
    "Bronze": ["Bronze/Tables", "Bronze/Files/_easyfabric"],
    "Bronze.dbo": ["Bronze/Tables/dbo"],
    "Bronze.his": ["Bronze/Tables/his"],
    "Silver": ["Silver"],
    "Silver.his": ["Silver/Tables/his"],
    "Silver.dbo": ["Silver/Tables/dbo"],
    "Gold": ["Gold"],
    "Meta": ["Meta"],
}


def move(weight):
    def register(function):
        MOVES[function] = weight
        return function

    return register


@move(5)
def deliver(world):
    # The delivery that a restored history missed enters first. While the source stands still, that adds no version.
    if not world.is_restored:
        only = world.chance.choice([TABLES] * 5 + [TABLES[:2]])
        yield "and build" if only == TABLES else "and build Bronze alone"
        world.source.change(world.model.is_erased)
        world.build(only)


@move(8)
def build(world):
    if not world.is_settled:
        if world.model.silver_fails():
            yield "with setnull"
            world.model.definition = replace(world.model.definition, on_failure="setnull")
            world.define()
        else:
            yield ""
        world.build()


@move(5)
def redefine(world):
    if not world.is_restored:
        now = world.model.definition
        # Once a filter has dropped a value, a load no longer fills in one that is left out. The model has no such rule.
        possible = [name for name in SETTINGS if name != "source_drops" or not world.source.leaves_out_values]
        names = world.chance.sample(possible, 2)
        changes = {name: world.chance.choice([v for v in SETTINGS[name] if v != getattr(now, name)]) for name in names}
        yield f"{changes} and build"
        world.model.definition = replace(now, **changes)
        world.define()
        world.build()


@move(0.5)
def classify(world):
    if not world.model.definition.is_confidential and not world.is_restored:
        yield "the salary, build, and read the old messages"
        world.model.definition = replace(world.model.definition, is_confidential=True)
        world.define()
        world.build()
        world.read_findings()


@move(1)
def deliver_broken_file(world):
    if world.is_settled and world.mode.files and world.mode.feed_format != "delta":
        order = world.chance.choice(sorted(world.model.erased_orders or world.source.identities))
        yield f"with a malformed row of order {order}"
        text = as_csv([world.source.new_row(order)]).removesuffix("\n") + ",one,too many\n"
        world.source.put_files({f"2025-01-01_0{world.source.suffix}": text})
        world.expect_refusal()
        world.source.put_files()


@move(2)
def rename_file(world):
    # Only its bytes and its time tell such a file, and those of a file that has grown were others at its first load.
    files = [file for file in world.source.files[:-1] if not file.has_grown]
    has_free_names = world.mode.feed_format in (None, "debezium")
    if files and world.mode.files == "each" and world.source.keeps_times and has_free_names:
        file = world.chance.choice(files)
        yield f"{file.stem} and build"
        file.suffix = f"_done{file.suffix}"
        world.source.put_files()
        world.build()


@move(2)
def roll_back(world):
    if len(world.undoable_runs) > 1 and not world.is_restored:
        first = world.chance.randrange(1, len(world.undoable_runs))
        run = world.undoable_runs[first]
        yield f"{run} and later"
        del world.undoable_runs[first:]
        world.model.roll_back({f"run{later}" for later in range(int(run[3:]), next(world.run_numbers))})
        world.rewrite_history("rollback", world.name, "--run-id", run, "--and-later")


@move(1.5)
def migrate(world):
    now, rows = world.model.definition, [version.row for version in world.model.history.versions]
    # While each order has one spelling, every key tells the same rows apart, and a new key adds no row.
    has_one_spelling = len({row["id"] for row in rows}) == len({row["code"] for row in rows})
    if world.mode.keeps_history and has_one_spelling and not world.is_restored:
        keys = [{"key": key} for key in KEYS if key != now.key and world.mode.feed_format != "synapselink"]
        change = world.chance.choice([*keys, {"stored_name": f"{now.stored_name}_"}])
        yield str(change)
        world.model.definition = replace(now, **change)
        world.define()
        world.undoable_runs.clear()
        world.rewrite_history("migrate", world.name)


@move(1)
def rename_object(world):
    if not world.is_restored:
        old, new = world.name, f"{world.name}2"
        yield f"to {new}"
        world.model.definition = replace(world.model.definition, name=new)
        world.define()
        if world.mode.keeps_history or world.model.erased_orders:
            world.expect_refusal(f"migrate t_{new} --from t_{old}")
        world.command("migrate", new, "--from", f"t_{old}", "--yes")
        world.stale.add("Gold")


def stored_rows(world):
    """A delete that holds only its id names nobody."""
    rows = (version.row for version in world.model.history.versions)
    return [row for row in rows if row["code"] and not world.model.is_erased(row)]


def _build_gold(world):
    world.build()
    if not world.is_settled:
        world.model.definition = replace(world.model.definition, on_failure="setnull")
        world.define()
        world.build()


def erase_people(world, rows, *arguments):
    yield " ".join(map(repr, arguments))
    command = ("erase", world.name, *arguments)
    # A dimension's stored SQL fails on a renamed column or object, so `erase` may be unable to tell its members apart.
    is_outdated = world.names_in_gold not in (None, world.names)
    if is_outdated and world.chance.random() < 0.5 and _ADVICE in world.project.command(*command, "--dry-run").output:
        _build_gold(world)
        # That build spoke of them while they were still there.
        check_messages(world)
        is_outdated = False
    world.model.erased_orders |= {int(row["id"]) for row in rows}
    world.model.erase()
    result = world.command(*command, "--yes", codes=(0, 1) if is_outdated else (0,))
    if result.exit_code:
        assert _ADVICE in result.output, result.output
        _build_gold(world)
        world.command("erase", world.name, "--yes")
    world.stale.add(FACT)
    world.fact_may_hold_erased = True


@move(1)
def erase_by_key(world):
    if rows := stored_rows(world):
        definition, code = world.model.definition, world.chance.choice(rows)["code"]
        theirs = [row for row in rows if row["code"] == code]
        # One spelling names them all, unless the key is text that is compared exactly.
        is_exact = definition.id_type.startswith("varchar") and not definition.trims_id
        keys = dict.fromkeys(map(definition.key_of, theirs if is_exact else theirs[-1:]))
        parts = (f"--key={name}={value}" for key in keys for name, value in zip(definition.key, key, strict=True))
        yield from erase_people(world, theirs, *parts)


@move(1.5)
def erase_by_customer(world):
    if rows := stored_rows(world):
        # Where it can, it takes a customer whose number is the key of somebody else's order.
        keys_of_others = {row["id"] for row in rows if row["id"] != row["customer"]}
        customer = world.chance.choice([row for row in rows if row["customer"] in keys_of_others] or rows)["customer"]
        world.model.erased_customers.add(customer)
        yield from erase_people(
            world, [row for row in rows if row["customer"] == customer], f"--key=customer={customer}"
        )


@move(0.7)
def erase_by_condition(world):
    if rows := [row for row in stored_rows(world) if row["name"]]:
        row = world.chance.choice(rows)
        yield from erase_people(world, [row], f"--where={world.model.definition.stored_name} = '{row['name']}'")


@dataclass
class Backup:
    folder: str
    definition: Definition
    history: History
    numbers: dict


def back_up(world):
    """This is no move, as it changes nothing that needs checking."""
    folder = f"backup{next(world.run_numbers)}"
    world.project.back_up(*PARTS["Bronze"], "Silver", "Gold", "Meta", to=folder)
    world.backups.append(Backup(folder, world.model.definition, *deepcopy((world.model.history, world.numbers))))


def _usable_backups(world):
    names = attrgetter("name", "key", "stored_name")
    return [backup for backup in world.backups if names(backup.definition) == names(world.model.definition)]


@move(1.5)
def restore_by_delta(world):
    histories = [("Bronze.his", world.name)] * 2 * world.mode.keeps_history
    table, name = world.chance.choice([*histories, *(("Gold.dbo", name) for name in world.dimensions)])
    path = world.project.path(table, name)
    for backup in _usable_backups(world) if world.is_settled else ():
        copy = world.project.root / backup.folder / path.relative_to(world.project.root / "lakehouse")
        files = [(file, path / file.relative_to(copy)) for file in copy.rglob("*.*")]
        # An erasure or the restore of a folder may have ended that version.
        if files and all(now.exists() and now.read_bytes() == then.read_bytes() for then, now in files):
            version = DeltaTable(copy).version()
            if version < DeltaTable(path).version():
                yield f"{table} to its version in {backup.folder}"
                DeltaTable(path).restore(version)
                world.rewrites.add("restore")
                if table == "Bronze.his":
                    world.model.history = deepcopy(backup.history)
                else:
                    world.numbers = deepcopy(backup.numbers)
                world.stale, world.is_restored = {"Silver", "Gold"}, True
                world.undoable_runs.clear()
                return


@move(3)
def restore(world):
    if (backups := _usable_backups(world)) and world.is_settled:
        backup, parts = world.chance.choice(backups), world.chance.sample(list(PARTS), world.chance.randint(1, 3))
        if "Bronze" in parts and "Meta" in parts:
            # These hold the two lists of erased keys, and nothing else knows of an erasure.
            parts.remove("Meta")
        yield f"{parts} from {backup.folder}"
        world.project.restore(*(folder for part in parts for folder in PARTS[part]), source=backup.folder)
        if {"Bronze", world.history_table} & set(parts):
            world.model.history = deepcopy(backup.history)
        if "Gold" in parts:
            world.numbers = deepcopy(backup.numbers)
        world.fact_may_hold_erased |= bool(world.model.erased_orders)
        world.rewrites.add("restore")
        world.stale, world.is_restored = {"Silver", "Gold"}, True
        world.undoable_runs.clear()


@move(0.8)
def clone(world):
    if world.is_settled:
        yield "and go on in the clone, without its upstream"
        root = world.project.root
        upstream = (root / "lakehouse").rename(root / "upstream")
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("EASYFABRIC_UPSTREAM", str(upstream))
            lakehouse = Lakehouse(load_config(root))
            clone_erased_keys(connect(root), lakehouse)
            for table in sorted(upstream.glob("*/Tables/*/*")):
                layer, _, schema, name = table.relative_to(upstream).parts
                clone_layer_table(lakehouse, (layer, schema, name), (layer, schema, name), replace=False)
        shutil.rmtree(upstream)
        world.source.put_files()
        world.backups.clear()
        world.undoable_runs.clear()


@move(1)
def maintain(world):
    options = world.chance.choice([[], ["--retention-hours=720"], ["--drop-old-model-versions"]])
    yield " ".join(options)
    world.command("maintain", *options)
    if world.is_settled and "--drop-old-model-versions" in options:
        world.fact_may_hold_erased = False
