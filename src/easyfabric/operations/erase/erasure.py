"""An erasure's steps in order, and its record. Each step can be repeated, so running it again finishes it."""

import secrets
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime

from easyfabric.catalog.views import layer_named
from easyfabric.engines.engine import count
from easyfabric.errors import DeliveryRefused, EasyFabricError
from easyfabric.lake.log.features import require_writable_features
from easyfabric.lake.lost_files import require_all_files
from easyfabric.lake.snapshot import open_table
from easyfabric.lake.write import commit
from easyfabric.load.bronze.definition import require_continuable
from easyfabric.load.bronze.delta_restore import follow_restored_history
from easyfabric.load.bronze.state import DeliveryStatus
from easyfabric.load.bronze.tables import open_bronze_tables
from easyfabric.load.erasure.erased_keys import add_erased_keys, read_erased_keys
from easyfabric.load.erasure.erased_rows import erased_rows_in
from easyfabric.load.erasure.key_hasher import Places
from easyfabric.load.erasure.new_names import follow_new_name
from easyfabric.load.erasure.object_tables import Cleaning, rollback_copies, without_key
from easyfabric.load.erasure.owners import refuse_list_of_other_tables
from easyfabric.load.erasure.restores import require_no_new_spellings
from easyfabric.load.erasure.shared_tables import LOGS, REJECTS, erase_from_shared_tables
from easyfabric.load.erasure.state import erased_until
from easyfabric.load.history.entry import without_pending_delivery
from easyfabric.load.models.dimension_state import DimensionState
from easyfabric.load.models.query_input import Path
from easyfabric.load.step import Step
from easyfabric.metadata import load_project
from easyfabric.metadata.model import Project
from easyfabric.operations.built_models import forget_sql_that_quotes
from easyfabric.operations.erase import log_tables
from easyfabric.operations.erase.leftovers import left_to_do
from easyfabric.operations.erase.members import MemberFinder
from easyfabric.operations.erase.models import models_left
from easyfabric.operations.erase.request import Request, read_request
from easyfabric.operations.erase.search import SearchResult, search
from easyfabric.operations.erase.subjects import Subjects, find_subjects
from easyfabric.operations.open_object import bring_silver_in_line
from easyfabric.operations.rewrite import require_writable_tables
from easyfabric.operations.stored_models import Model, model_tables, read_models
from easyfabric.runlog import current_run_id, log_table
from easyfabric.runlog.recovery import open_log_table
from easyfabric.sql.history import DeliverySettings
from easyfabric.sql.objects import OBJECT_TABLES
from easyfabric.wording import counted


@dataclass(frozen=True)
class ErasureRecord:
    """What an erasure did. It holds no value, so it can go in the request's file."""

    lines: Sequence[str]
    is_complete: bool
    by_hand: Sequence[str] = ()


@dataclass(frozen=True)
class Erasure:
    step: Step
    subjects: Subjects
    # How many rows will go from each table.
    places: Counter[str]
    # Queries of the list's entries for their places in the log, the rejects and dimensions.
    entries: Sequence[str]
    # The dimensions that may keep a member of theirs.
    uncertain: Sequence[str]
    project: Project
    models: Mapping[Path, Model] | None
    # Whether its rows are those that refer to people of another object.
    is_followed: bool
    # When the newest entry of the list was added, before this request.
    listed_before: int
    removed: Counter[str] = field(default_factory=Counter)

    def list_people(self) -> None:
        """From here on, no delivery brings them back, and a build would finish the work."""
        step, subjects, name = self.step, self.subjects, self.step.table.name
        follow_restored_history(step)
        follow_new_name(step)
        # This row explains the shorter tables to a sweep, also if the erasure is interrupted.
        about = f"About to erase {counted(subjects.keys, 'key')}."
        step.log.add("INFO", "Erasure", about, objectname=name, context={"layer": "Bronze"})
        step.log.flush()
        tables = open_bronze_tables(step)
        landing = tables.landing if tables.status == DeliveryStatus.PENDING else None
        if landing and (landing.changed_by_others or tables.delivery.attachment):
            # That delivery needs an earlier version or an attachment, and both are about to go.
            with suppress(DeliveryRefused):
                without_pending_delivery(step)
        add_erased_keys(step, [*subjects.entries, *self.entries])
        forget_sql_that_quotes(step.lakehouse, subjects.mentions.found_in)

    def remove_rows(self) -> None:
        step, subjects = self.step, self.subjects
        erased, has_shared_key = read_erased_keys(step), count(step.duckdb, subjects.rows, without_key(step))
        try:
            removed = dict(Cleaning(step, erased, subjects.value_condition, self.is_followed).all_tables())
            removed |= erase_from_shared_tables(step, erased, self.listed_before)
        finally:
            step.log.flush()
        self.removed.update(removed)
        # Without a key, or with one that people share, Silver's rows cannot be told apart as Bronze's are.
        if (has_shared_key or self.is_followed or not step.table.key) and step.open("Silver", "dbo") is not None:
            bring_silver_in_line(step)

    def finish(self) -> ErasureRecord:
        step, subjects, name = self.step, self.subjects, self.step.table.name
        found = search(step, subjects)
        if found.remaining:
            # A build that ran at the same time may have logged or rejected them once more.
            add_erased_keys(step, _entries_of_log_tables(step, subjects, Counter()))
            self.remove_rows()
            found = search(step, subjects)
        # An attempt that then lost a race, or a build, may have taken the rows out before our last count.
        removed = Counter({table: max(rows, self.places[table]) for table, rows in self.removed.items()})
        context = {"keys": subjects.keys, "files_searched": found.files, "files_left": found.remaining.total()}
        step.log.add("EVENT", "Erasure", f"Erased {counted(subjects.keys, 'key')}.", objectname=name, context=context)
        step.log.flush()
        return self._record(removed, found)

    def _record(self, removed: Counter[str], found: SearchResult) -> ErasureRecord:
        step = self.step
        left = models_left(step, self.subjects, self.project, self.models, found)
        is_complete = not (found.remaining or left.lasting or left.unreadable or self.uncertain)
        moment = f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S} UTC"
        lines = [
            f"Erasure of {counted(self.subjects.keys, 'key')} from {step.table.name}, {moment}, run {current_run_id()}",
            "",
            "Removed, with all old versions of these tables:",
            *(f"  {line}" for line in describe_places(step, removed)),
            "",
            f"Searched {counted(found.files, 'file')}: "
            + ("none of these tables holds the rows any more." if is_complete else "the erasure is NOT complete."),
        ]
        lines += [
            f"  Still in {folder}: {counted(files, 'file')}. Run this again when no build is running. A file that a "
            "killed run left in the log's folder can go after a day. Delete any file there that Delta did not write."
            for folder, files in found.remaining.items()
        ]
        lines += [
            f"  No rebuild cleans {table}. Delete their rows and its old versions with a Delta tool, or the table."
            for table in left.lasting
        ]
        lines += [
            f"  {table} cannot be opened, and may hold them. Restore or remove it, and repeat this command."
            for table in left.unreadable
        ]
        lines += [
            f"  {table} keeps a member that may be theirs. Build it with --full-refresh, and repeat this command. If "
            "the member still stays and is theirs, delete it and the old versions with a Delta tool."
            for table in self.uncertain
        ]
        lines += [
            f"  Values that only they had are also in {folder}: {counted(files, 'file')}."
            for folder, files in found.elsewhere.items()
        ]
        lines += [f"  Could not be read: {name}" for name in found.unreadable]
        others = [
            table.name
            for table in self.project.objects
            if table.name != step.table.name
            and any(step.lakehouse.table(*each, table.name).uri in found.holding_values for each in OBJECT_TABLES)
        ]
        by_hand = left_to_do(step, self.subjects, self.models, left.unlinked, others)
        return ErasureRecord(lines, is_complete, by_hand)


def describe_by_hand(*records: ErasureRecord) -> list[str]:
    """Say each thing once. What holds for every object comes last."""
    times = Counter(line for record in records for line in record.by_hand)
    return ["Left to do by hand:", *(f"  - {line}" for line in sorted(times, key=times.__getitem__))]


def describe_places(step: Step, places: Counter[str]) -> list[str]:
    log = log_table(step.lakehouse).name
    return [f"{name}: {counted(rows, 'message' if name == log else 'row')}" for name, rows in places.items()]


def plan_erasure(step: Step, request: Request, *, must_match: bool = True) -> Erasure:
    table, history = step.table, step.open("Bronze", "his")
    if history is not None and table.keep_history and "Bronze" in table.layers:
        require_continuable(step, DeliverySettings.of(table), history)
    refuse_list_of_other_tables(step)
    subjects = find_subjects(step, request)
    _require_erasable(step, subjects, [column.name for column in request.columns])
    places: Counter[str] = Counter()
    tables = [(step.open(layer, schema), layer) for layer, schema in OBJECT_TABLES]
    for stored, layer in [*tables, *((open_table(copy), "Bronze") for copy in rollback_copies(step))]:
        if stored is not None:
            theirs = subjects.row_condition(stored.types, is_bronze=layer == "Bronze")
            places[stored.table.name] = count(step.duckdb, step.duckdb.relation(stored), theirs)
    entries = _entries_of_log_tables(step, subjects, places)
    project, uncertain = load_project(step.lakehouse.config.root), []
    finder = MemberFinder(step, subjects, project, read_models(project))
    for path, stored in model_tables(project, step.lakehouse, unreadable={}).items():
        layer_name, dimension = layer_named(path[0]), DimensionState.of(stored)
        if layer_name and dimension and (members := finder.find(path, stored, dimension)):
            require_writable_features(stored.table, stored.stored)
            listed = Places((layer_name, path[1], path[2]), secrets.token_hex(16))
            kinds = {"rows": members.removed, "values": members.blanked, "doubt": members.in_doubt}
            entries += [listed.entries(*each) for each in kinds.items()]
            places[stored.table.name] = members.rows
            uncertain += [stored.table.name] * members.is_uncertain
    # A request that names nobody, or only people who are listed, finishes or repeats the earlier erasures.
    is_repeated = subjects.unknown_keys < max(len(request.keys), 1) and read_erased_keys(step)
    if must_match and not places.total() and not is_repeated and not search(step, subjects).remaining:
        if not request.keys and request.where is None:
            raise EasyFabricError(
                f"The request names nobody, and {table.name} has no earlier erasure to finish. Name people with --key, "
                "--keys-from or --where."
            )
        raise EasyFabricError(
            f"No stored row of {table.name} matches, in any version, so nothing was changed. Check the spelling with "
            f"`easyfabric history {table.name} --key VALUE`."
        )
    is_followed, listed_before = request.followed is not None, read_erased_keys(step).listed_at
    return Erasure(step, subjects, places, entries, uncertain, project, finder.models, is_followed, listed_before)


def repeat_format_2_erasures(step: Step) -> None:
    """Such a list lacks their places in the log and in dimensions, so those are found from a restored history."""
    erased, history = read_erased_keys(step), open_table(step.location("Bronze", "his"))
    if any(hasher.is_format_2 for hasher in erased.hashers) and history and "Bronze" in step.table.layers:
        is_restored = not history.lost_files and erased_until(history) < erased.listed_at
        if is_restored and erased_rows_in(step, erased, history):
            require_no_new_spellings(step, erased)
            erasure = plan_erasure(step, read_request(step.table, [], None, None))
            erasure.list_people()
            erasure.remove_rows()
            record = erasure.finish()
            lines = [*record.lines, "", *describe_by_hand(record)]
            step.warn("\n".join(["Erased people were back, as after a restore, and were erased again.", *lines]))


def _entries_of_log_tables(step: Step, subjects: Subjects, places: Counter[str]) -> list[str]:
    """Return the list's entries for their rejects and messages, and count those in `places`."""
    entries = []
    for name, kind, find in ((REJECTS, "rows", log_tables.their_rejects), (LOGS, "text", log_tables.their_log_texts)):
        if table := open_log_table(step.lakehouse.table(*name)):
            texts, places[table.table.name] = find(step, subjects, step.duckdb.relation(table))
            entries.append(Places(name, secrets.token_hex(16)).entries(kind, texts))
    return entries


def _require_erasable(step: Step, subjects: Subjects, columns: list[str]) -> None:
    """Refuse, before anything changes, an object of which some table could not be cleaned."""
    name = step.table.name
    require_writable_tables(step, step.lakehouse.table(*REJECTS))
    for layer, schema in OBJECT_TABLES:
        if (table := step.open(layer, schema)) is None:
            continue
        remedy = f"Run `easyfabric migrate {name}` if you renamed it, and build" if table.files else ""
        if remedy and (absent := [column for column in columns if table.stored_name(column) is None]):
            raise EasyFabricError(f"{table.table.name} has no column {absent[0]}, so nothing was erased. {remedy}.")
        if layer in step.table.layers or layer == "Silver":
            require_all_files(table, "Nothing was erased. Build to have it rebuilt, or restore it from a backup.")
            commit.require_writable(table)
        elif count(step.duckdb, step.duckdb.relation(table), subjects.row_condition(table.types)):
            raise EasyFabricError(
                f"Another tool maintains {table.table.name}, and Silver would get the rows back from there. "
                "Nothing was erased. Remove them and their old versions with that tool, and run this again with --key."
            )
