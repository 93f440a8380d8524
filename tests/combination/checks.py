"""What must hold after every move. Tables are read by delta-rs, and files without the product's help."""

import re
from collections import Counter, defaultdict
from functools import lru_cache
from pathlib import Path

import pyarrow.parquet as pq
from combination.source import PERSONAL, SECRET
from combination.world import FACT, files_below
from projects import STAMP

from easyfabric.metadata import load_project
from easyfabric.operations.verify import verify


def check_all(world):
    check_history(world)
    wrong = [*wrong_silver(world), *wrong_dimensions(world), *wrong_fact(world)]
    for table, found, expected in wrong:
        assert world.may_lag(table), f"{table} holds\n{found}\nand should hold\n{expected}"
    check_verify(world, [table for table, _, _ in wrong])
    check_messages(world)
    check_files(world)


def _values(world, row, stored=False):
    definition = world.model.definition
    names = {"name": definition.stored_name} if stored else {}
    return tuple(row.get(names.get(name, name)) for name in definition.columns)


def check_history(world):
    """Each key has the model's versions in the model's order. Of a delete row, the key and the name are compared."""
    definition, found, expected = world.model.definition, defaultdict(list), defaultdict(list)
    for row in sorted(world.project.records(world.history_table, world.name), key=lambda row: abs(row.get(STAMP, 1))):
        is_delete = row.get(STAMP, 1) < 0
        found[definition.key_of(row)].append(row[definition.stored_name] if is_delete else _values(world, row, True))
    for _, is_delete, row, _ in world.model.history.versions:
        expected[definition.key_of(row)].append(row["name"] if is_delete else _values(world, row))
    for key in sorted({*found, *expected}):
        assert found[key] == expected[key], f"{world.history_table} has for {key}\n{found[key]}\nnot\n{expected[key]}"


def wrong_silver(world):
    found = [_values(world, row, stored=True) for row in world.project.records("Silver.dbo", world.name)]
    expected = [_values(world, row) for row in world.model.silver()]
    if len(found) != len(expected) or set(found) != set(expected):
        yield f"Silver.dbo.t_{world.name}", sorted(found, key=repr), sorted(expected, key=repr)


def wrong_dimensions(world):
    """Check that members keep their numbers, and yield the dimensions that lack a current row of the model."""
    expected = {(int(row["id"]), row["name"]) for row in world.model.silver()}
    erased = {order for order, identity in world.source.identities.items() if world.model.is_erased(identity)}
    for name, dimension in world.dimensions.items():
        known, numbers, found = world.numbers[name], {}, set()
        for row in world.project.records("Gold.dbo", name):
            if row[f"SK_{name}"] != -1:
                order = int(re.search(r"\d+", str(row[dimension.config["business_key"]]))[0])
                numbers[order, row.get("SYSTEMVALIDFROM")] = row[f"SK_{name}"]
                found.add((order, row["name"]))
                check_member(world, order, row)
        for member, number in known.items():
            is_kept = numbers.get(member) == number or member[0] in erased
            assert is_kept, f"{name}: member {member} had number {number}, and now has {numbers.get(member)}"
        known |= numbers
        assert len(set(known.values())) == len(known), f"{name} gave a number twice: {known}"
        if not expected <= found:
            yield f"Gold.dbo.{name}", sorted(found, key=repr), sorted(expected, key=repr)


def check_member(world, order, row):
    """Only a rollback or a restore takes a member back, and an order that history lacks has no findable member."""
    if row.get("SYSTEMTAKENBACK") or row.get("valid_from", True) is None:
        assert "valid_from" in row or (world.rewrites & {"rollback", "restore"} and row["name"] is None), row
        world.taken_back.add(order)
    # A member that returned is taken back again only while the dimension has its old versions.
    elif world.is_settled and world.mode.keeps_history and order not in world.taken_back:
        assert order in {int(version.row["id"]) for version in world.model.history.versions}, f"{row} is in no load"


def wrong_fact(world):
    found = Counter((row["id"], row["qty"], row["name"]) for row in world.project.records("Gold.dbo", "f_orders"))
    expected = Counter((row["id"], row["qty"], row["name"]) for row in world.model.silver() if row["qty"] != 1)
    if found != expected:
        yield FACT, found, expected


def check_verify(world, wrong_tables):
    """`verify` passes what is up to date, and fails while a table is behind."""
    results = verify(load_project(world.project.root))
    world.messages.append(repr(results))
    differing = [result for result in results if result.status == "differs"]
    if not world.is_restored:
        unexpected = [result for result in differing if not world.may_lag(result.table)]
        assert not unexpected, f"verify fails on tables that should be up to date: {unexpected}"
    if world.is_settled:
        assert all(result.status == "ok" for result in results), f"verify skips tables: {results}"
    # Without dbt, `verify` knows of a model only once its table is there.
    if world.names_in_gold is None:
        wrong_tables = [table for table in wrong_tables if not table.startswith("Gold")]
    wrong_tables = set(wrong_tables) - {each.table for each in results if "behind `easyfabric load`" in each.message}
    assert differing or not wrong_tables, f"verify passes, although {wrong_tables} are behind: {results}"


def check_messages(world):
    if world.chance.random() < 0.04:
        world.read_findings()
    for message in world.messages:
        secret = world.model.definition.is_confidential and SECRET.search(message)
        assert not secret, f"a message shows a secret: {_around(secret)}"
        for found in PERSONAL.finditer(message) if not world.is_restored else ():
            assert int(found[1]) not in world.model.erased_orders, f"a message shows an erased order: {_around(found)}"
    world.messages.clear()


def check_files(world):
    """No file holds an erased order, and neither Delta's logs nor ours hold a secret. Delivered files do not count."""
    home = world.project.root / "lakehouse"
    for file, *version in files_below(home):
        place = file.removeprefix(str(home))[1:].replace("\\", "/")
        if not place.startswith("Bronze/Files/orders"):
            orders, secret = _planted(file, *version)
            erased = orders & world.model.erased_orders
            is_excused = world.is_restored or (world.fact_may_hold_erased and re.search("[fi]_orders", place))
            assert is_excused or not erased, f"{place} holds the erased orders {erased}"
            is_log = "_delta_log" in place or place.startswith("Meta/Tables/dbo/logs/")
            assert not (world.was_always_confidential and is_log and secret), f"{place} holds a secret: {secret}"


@lru_cache(maxsize=4096)
def _planted(file, *version):
    text = Path(file).read_text("latin-1")
    if file.endswith(".parquet"):
        text += str(pq.ParquetFile(file).read(use_threads=False).to_pydict())
    secret = SECRET.search(text)
    return {int(order) for order in PERSONAL.findall(text)}, secret and _around(secret)


def _around(match):
    return match.string[max(match.start() - 200, 0) : match.end() + 50]
