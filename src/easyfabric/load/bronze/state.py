"""The stored state of an object's two Bronze tables, and its transitions. docs/internals/design.md has the diagram.

Only this module, `file_records` and `rollback_records` spell the stored names. A value that an earlier format lacks
reads as 0.
"""

import json
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, fields, replace
from enum import Enum, IntEnum, auto
from typing import Any

from easyfabric.errors import ConcurrentWrite, DeliveryRefused
from easyfabric.lake.log.provenance import Commit, StateValues, new_token
from easyfabric.lake.parquet.stage import Staged
from easyfabric.lake.snapshot import Snapshot, intact_version
from easyfabric.lake.table import Table
from easyfabric.lake.write import commit
from easyfabric.load.bronze.file_records import LoadedFile, file_records, loaded_file, recorded_content, unread_records
from easyfabric.load.bronze.rollback_records import Rollback, rollback_of, rollback_record
from easyfabric.load.rewrites import rewrite_record
from easyfabric.metadata.model import STAMP
from easyfabric.sql.history import DeliverySettings

FORMAT = 3

# The fields of `Delivery` that are stored under another name.
_STORED_NAMES = {"cursor_history_token": "basis"}
# The version, plus one, whose rows a notebook has declared to be the whole source.
_MARKED_COMPLETE = "delivery.vouched"
# A state value is a number of 63 bits, so a text takes several.
_BYTES_IN_A_VALUE = 7


class Phase(IntEnum):
    DONE = 0
    AWAITS_HISTORY = 1
    AWAITS_MID_NOTEBOOK = 2
    LANDED_WITHOUT_HISTORY = 3


class DeliveryStatus(Enum):
    """How the landing table's delivery relates to Bronze.his. Either table may have been restored or deleted."""

    NO_DELIVERY = auto()
    IN_HISTORY = auto()
    PENDING = auto()
    # It landed while KeepHistory was off, or history has lost it since.
    MISSED = auto()
    # History has moved past it, or a rollback took it back.
    OUTDATED = auto()


@dataclass(frozen=True)
class Delivery:
    """What Bronze.dbo records of the rows that it holds."""

    number: int = 0
    state: int = Phase.DONE
    # Whether a key that it lacks is gone from the source.
    complete: int = 0
    # The date from SnapshotDate, or else the time at which it landed.
    stamp: int = 0
    # The newest SnapshotDate so far.
    snapshot: int = 0
    # A digest of its content, where `FileMode: each` or SkipIfSourceUnchanged needs one.
    content: int = 0
    # Where each file loads once, a digest of what the delivery is known by: its file's name, or its files' date.
    file: int = 0
    # Numbers can repeat after a restore. The random token tells two such deliveries apart, and `landed`, in
    # microseconds, tells which came later.
    token: int = 0
    landed: int = 0
    # The identity of history's last delivery when this one landed. It is updated when this one has entered.
    history: int = 0
    # How many files it has, unless each file is a delivery.
    parts: int = 0
    # Under `FileMode: eachdate`, how many records follow those of its files, by which they are known after a move.
    part_marks: int = 0
    # Under `FileMode: each`, two digests by which its file is known after a move, and one of the shape of its name.
    by_base_name: int = 0
    by_time: int = 0
    name_shape: int = 0
    # Under `each` and `latest`, when its file and the newest that was passed over were modified, in milliseconds.
    modified: int = 0
    newest_passed_over: int = 0
    # How many of its text files end with a line end, and how many do not.
    line_ends: int = 0
    missing_line_ends: int = 0
    # The number under which its attachment is stored, if it has one.
    attachment: int = 0
    # For a cursor load, a digest of its settings, or 0 if it cannot be continued from.
    definition: int = 0
    # The identity of the history whose cursor it was read from, or 0 if everything was read.
    cursor_history_token: int = 0
    # Where each file of a feed loads once, the bytes of its file.
    size: int = 0
    # Two digests by which that file is found after it has both grown and moved.
    by_stem: int = 0
    by_first_lines: int = 0
    # Whether a feed's sequence starts anew with it.
    restarts: int = 0
    # Under `FeedFormat: delta`, the source's version that was read, and its mark if the feed can go on from there.
    source_version: int = 0
    source_mark: int = 0

    @classmethod
    def of(cls, landing: Snapshot | None) -> "Delivery":
        if landing is not None:
            _require_known_format(landing, landing.state_value("format") or 1)
        return cls(**_read(cls, landing))

    @classmethod
    def following(cls, landing: Snapshot | None, history: Snapshot | None, **facts: int) -> "Delivery":
        """Return a new delivery that comes after all that either table has seen."""
        earlier, last = cls.of(landing), LastDelivery.of(history)
        number, landed = max(earlier.number, last.number) + 1, _later_than(earlier.landed, last.landed)
        return cls(number=number, token=new_token(), landed=landed, history=last.identity, **facts)


@dataclass(frozen=True)
class LastDelivery:
    """What Bronze.his records of the last delivery that it committed. One that changes nothing makes no commit."""

    number: int = 0
    snapshot: int = 0
    file: int = 0
    token: int = 0
    landed: int = 0

    @classmethod
    def of(cls, history: Snapshot | None) -> "LastDelivery":
        return cls(**_read(cls, history))

    @property
    def identity(self) -> int:
        # Format 1 has only the number.
        return self.token or self.number


@dataclass(frozen=True)
class HistoryDefinition:
    """What Bronze.his remembers of its definition: its key, and the source of every column that it ever had."""

    key: list[str]
    sources: Mapping[str, str]
    format: int = FORMAT

    @classmethod
    def of(cls, history: Snapshot | None) -> "HistoryDefinition | None":
        """Return None for a history that another tool wrote."""
        if history is None or (stored := history.stored_definition) is None:
            return None
        _require_known_format(history, stored["format"])
        return cls(**stored)

    @classmethod
    def under(
        cls, settings: DeliverySettings, history: Snapshot | None, renamed: Iterable[str] = ()
    ) -> "HistoryDefinition":
        earlier, gone = cls.of(history), {name.lower() for name in renamed}
        kept = {name: source for name, source in earlier.sources.items() if name not in gone} if earlier else {}
        sources = {name.lower(): names[0].lower() for name, names in settings.sources.items()}
        return cls(sorted(name.lower() for name in settings.key), kept | sources)


# Reading


def delivery_status(landing: Snapshot | None, history: Snapshot | None) -> DeliveryStatus:
    delivery, last = Delivery.of(landing), LastDelivery.of(history)
    if not delivery.number:
        return DeliveryStatus.NO_DELIVERY
    is_pending = delivery.state in (Phase.AWAITS_HISTORY, Phase.AWAITS_MID_NOTEBOOK)
    if history is None:
        return DeliveryStatus.PENDING if is_pending else DeliveryStatus.MISSED
    if not delivery.token:
        return _status_in_format_1(delivery, history, is_pending)
    if last.token == delivery.token:
        return DeliveryStatus.IN_HISTORY
    if last.identity == delivery.history and delivery.state != Phase.LANDED_WITHOUT_HISTORY:
        return (
            DeliveryStatus.PENDING
            if is_pending and delivery.number > last_migrated(history)
            else DeliveryStatus.IN_HISTORY
        )
    if last.landed > delivery.landed:
        return DeliveryStatus.OUTDATED
    return DeliveryStatus.PENDING if is_pending else DeliveryStatus.MISSED


def _status_in_format_1(delivery: Delivery, history: Snapshot, is_pending: bool) -> DeliveryStatus:
    """Format 1 has no tokens, and no phase for a load without history. Its rollbacks left the landing table alone."""
    last = LastDelivery.of(history)
    if delivery.history and delivery.history == last.identity and not rollback_of(history, delivery.number):
        return DeliveryStatus.IN_HISTORY
    if last.token or last.number > delivery.number or rollback_of(history, delivery.number):
        return DeliveryStatus.OUTDATED
    if last.number == delivery.number:
        return DeliveryStatus.IN_HISTORY
    if is_pending:
        return DeliveryStatus.PENDING
    recorded = loaded_file(history, delivery.file, history)
    is_unrecorded = delivery.file and (recorded is None or recorded.content != delivery.content)
    return DeliveryStatus.MISSED if is_unrecorded else DeliveryStatus.IN_HISTORY


def settings_of(landing: Snapshot) -> DeliverySettings | None:
    """Return the settings that the delivery landed with, unless another tool wrote the table anew."""
    return DeliverySettings(**landing.stored_definition) if landing.stored_definition else None


def as_landed(landing: Snapshot) -> Snapshot | None:
    """Return the table as our last commit left it, or None where those rows are gone."""
    if landing.changed_by_others:
        return intact_version(landing.table, landing.provenance.version)
    return None if landing.lost_files else landing


def before_delivery(landing: Snapshot) -> Snapshot | None:
    """Return the table as it was before a delivery that awaits its Mid notebook."""
    stored = landing.state_value("delivery.previous")
    return intact_version(landing.table, stored - 1) if stored else None


def is_marked_complete(landing: Snapshot) -> bool:
    return landing.state_value(_MARKED_COMPLETE) == landing.version + 1


def parts_of(landing: Snapshot | None) -> dict[int, int]:
    """Return the files that count as loaded with the delivery. Files that are read at every build do not."""
    return files_of(landing) if Delivery.of(landing).file else {}


def files_of(landing: Snapshot | None) -> dict[int, int]:
    """Return the digests of the names and contents of the delivery's files, unless each file is a delivery."""
    delivery = Delivery.of(landing)
    if landing is None:
        return {}
    names = (f"delivery.part.{number}" for number in range(delivery.parts + delivery.part_marks))
    return {landing.state_value(name) or 0: landing.state_value(f"{name}.content") or 0 for name in names}


def cursor_definition(history: Snapshot | None) -> int:
    """Return the digest of the settings under which history has every row up to its cursor, or 0."""
    if history is None or history.changed_by_others:
        return 0
    is_taken_back = rollback_of(history, history.state_value("cursor.delivery") or 0) is not None
    return 0 if is_taken_back else history.state_value("cursor.definition") or 0


def cursor_after(history: Snapshot | None, delivery: Delivery) -> dict[str, int]:
    """Return what changes in history's cursor state as the delivery enters.

    A delivery that was read from another history's cursor leaves a gap, so the next load has to read everything.
    """
    is_same_definition = delivery.definition and delivery.definition == cursor_definition(history)
    if is_same_definition and delivery.cursor_history_token in (0, LastDelivery.of(history).identity):
        return {}
    if delivery.definition and not delivery.cursor_history_token:
        return {"cursor.definition": delivery.definition, "cursor.delivery": delivery.number}
    return {"cursor.definition": 0} if history and history.state_value("cursor.definition") else {}


def first_stamp(history: Snapshot) -> int:
    """Return the stamp of the first load, or 0 once anything but our appends has changed the table."""
    return (history.state_value("first") or 0) if history.epoch == 0 else 0


def last_migrated(history: Snapshot) -> int:
    """Return the number of the last delivery that entered under an earlier key."""
    return history.state_value("migrated") or 0


def sequence_before(history: Snapshot) -> dict[str, str | None] | None:
    """Return the greatest sequence of the last delivery without SequenceBy. It is empty if it may not be stored."""
    size = history.state_value("unsequenced.bytes")
    if not size or rollback_of(history, history.state_value("unsequenced.delivery") or 0):
        return None
    pieces = (history.state_value(f"unsequenced.{at}") or 0 for at in range(0, size, _BYTES_IN_A_VALUE))
    return dict(json.loads(b"".join(piece.to_bytes(_BYTES_IN_A_VALUE, "little") for piece in pieces)[:size]))


# Transitions of Bronze.dbo


def land(
    table: Table,
    landing: Snapshot | None,
    staged: Staged,
    delivery: Delivery,
    settings: DeliverySettings,
    parts: Mapping[int, int],
) -> Commit:
    state = _values(delivery) | _part_values(parts)
    if delivery.state == Phase.AWAITS_MID_NOTEBOOK:
        state["delivery.previous"] = landing.version + 1 if landing else 0
    else:
        state |= _file_records(landing, delivery, parts if delivery.file else {})
    return commit.replace(table, landing, staged, state, asdict(settings))


def register(landing: Snapshot, delivery: Delivery, settings: DeliverySettings) -> Snapshot:
    """Make a delivery of rows that a notebook or another tool wrote."""
    return commit.set_definition(landing, asdict(settings), _values(delivery))


def marked_complete(landing: Snapshot | None) -> StateValues:
    """Return the state with which a notebook's write says that it holds the whole source."""
    return {_MARKED_COMPLETE: landing.version + 2 if landing else 1}


def finish_mid_notebook(landing: Snapshot, settings: DeliverySettings, *, keep_history: bool) -> Snapshot:
    phase = Phase.AWAITS_HISTORY if keep_history else Phase.LANDED_WITHOUT_HISTORY
    state = {"delivery.state": int(phase), **_file_records(landing, Delivery.of(landing), parts_of(landing))}
    return commit.set_definition(landing, asdict(settings), state)


def finish(landing: Snapshot, delivery: Delivery, last: LastDelivery) -> None:
    """Record that history has the delivery. If another writer is first, the next step tries again."""
    state = _values(replace(delivery, state=Phase.DONE, history=last.identity))
    with suppress(ConcurrentWrite):
        commit.set_state(landing, state)


def abandon(landing: Snapshot) -> None:
    """Give up a delivery whose rows are gone, so that its files are read again."""
    commit.set_state(landing, _values(Delivery()))


def revert(landing: Snapshot, earlier: Snapshot | None, columns: Iterable[str], **changes: int) -> Commit:
    """Put back an earlier version with its delivery. Without one, the table is left empty."""
    if earlier is None:
        return commit.replace(landing.table, landing, Staged(dict.fromkeys(columns, "VARCHAR")), _values(Delivery()))
    state = _values(replace(Delivery.of(earlier), **changes)) | _part_values(files_of(earlier))
    return commit.restore(landing, earlier, state)


# Transitions of Bronze.his


def start_history(
    table: Table, staged: Staged, delivery: Delivery, settings: DeliverySettings, files: Mapping[int, int]
) -> Commit:
    """`files` gives digests of the names and contents of further files that count as loaded with this delivery."""
    bounds = {file.statistics[side].get(STAMP, 0) for file in staged.files for side in ("minValues", "maxValues")}
    state = {**_entered(None, delivery, files), "first": max(*bounds, 0) if len(bounds) == 1 else 0}
    state |= cursor_after(None, delivery)
    return commit.replace(table, None, staged, state, asdict(HistoryDefinition.under(settings, None)))


def define_history(history: Snapshot, settings: DeliverySettings) -> Snapshot:
    """Store the definition if it is new. This also migrates an earlier format, and gives format 1 its first token."""
    definition = HistoryDefinition.under(settings, history)
    if definition == HistoryDefinition.of(history) and not history.changed_by_others:
        return history
    return commit.set_definition(history, asdict(definition))


def enter_history(
    history: Snapshot, staged: Staged, delivery: Delivery, files: Mapping[int, int], cursor: StateValues
) -> Commit:
    return commit.append(history, staged, {**_entered(history, delivery, files), **cursor})


def rolled_back(history: Snapshot, landing: Snapshot | None, rollback: Rollback, snapshot: int) -> StateValues:
    """Return the state for the commit that takes rows out. It makes every earlier delivery outdated."""
    landed = _later_than(Delivery.of(landing).landed, LastDelivery.of(history).landed)
    last = LastDelivery(number=rollback.last, snapshot=snapshot, token=new_token(), landed=landed)
    return {**_values(last), **rollback_record(rollback), **rewrite_record("rollback", history)}


def key_changed(landing: Snapshot | None, history: Snapshot) -> StateValues:
    """Return the state for the commit that gives history another key."""
    delivery = Delivery.of(landing)
    entered = delivery.number if delivery_status(landing, history) == DeliveryStatus.IN_HISTORY else 0
    return {"migrated": max(entered, LastDelivery.of(history).number)}


def forget_what_was_read(landing: Snapshot | None, history: Snapshot | None, files: Iterable[int]) -> None:
    """Have the next load read its source in full. `files` has the digests of the names of those that load again."""
    unread = unread_records(files)
    if landing is not None:
        commit.set_state(landing, {"delivery.content": 0, **unread})
    if history is not None:
        commit.set_state(history, {"cursor.definition": 0, **unread})


def count_as_loaded(table: Snapshot, files: Mapping[int, LoadedFile]) -> None:
    """Record files, by the digests of their names, as loaded by earlier deliveries."""
    records = (file_records(None, file.delivery, {name: file.content}) for name, file in files.items())
    commit.set_state(table, {name: value for record in records for name, value in record.items()})


def record_sequence_before(history: Snapshot, delivery: int, sequence: Mapping[str, str | None]) -> None:
    text = json.dumps(sequence).encode()
    pieces = {
        f"unsequenced.{at}": int.from_bytes(text[at : at + _BYTES_IN_A_VALUE], "little")
        for at in range(0, len(text), _BYTES_IN_A_VALUE)
    }
    commit.set_state(history, {**pieces, "unsequenced.bytes": len(text), "unsequenced.delivery": delivery})


def last_after(delivery: Delivery) -> LastDelivery:
    return LastDelivery(**{field.name: getattr(delivery, field.name) for field in fields(LastDelivery)})


def as_already_entered(delivery: Delivery, last: LastDelivery) -> Delivery:
    """Give the delivery the identity of history's last one, so that it lands again but does not enter history again."""
    return replace(delivery, **asdict(last))


def _entered(history: Snapshot | None, delivery: Delivery, files: Mapping[int, int]) -> StateValues:
    return _values(last_after(delivery)) | _file_records(history, delivery, files, history)


def _part_values(parts: Mapping[int, int]) -> dict[str, int]:
    values: dict[str, int] = {}
    for number, (name, content) in enumerate(parts.items()):
        values |= {f"delivery.part.{number}": name, f"delivery.part.{number}.content": content}
    return values


def _file_records(
    table: Snapshot | None, delivery: Delivery, files: Mapping[int, int], history: Snapshot | None = None
) -> dict[str, int]:
    content = recorded_content(delivery.content, delivery.parts)
    files = {**files, **dict.fromkeys((delivery.by_base_name, delivery.by_time), delivery.name_shape)}
    return file_records(table, delivery.number, {**files, delivery.file: content}, history)


def _stored_name(field: str) -> str:
    return f"delivery.{_STORED_NAMES.get(field, field)}"


def _read(kind: Any, table: Snapshot | None) -> dict[str, int]:
    return {field.name: table.state_value(_stored_name(field.name)) or 0 for field in fields(kind)} if table else {}


def _values(state: Delivery | LastDelivery) -> dict[str, int]:
    return {_stored_name(name): int(value) for name, value in asdict(state).items()} | {"format": FORMAT}


def _later_than(*moments: int) -> int:
    return max(time.time_ns() // 1000, max(moments) + 1)


def _require_known_format(table: Snapshot, stored_format: int) -> None:
    if stored_format > FORMAT:
        raise DeliveryRefused(f"{table.table.name} was written by a later release of dbt-easyfabric. Upgrade this one.")
