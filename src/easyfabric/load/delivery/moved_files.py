"""Where each file loads once, telling a file that was loaded under another name or FileMode from a new one.

Equal bytes prove nothing, as a source may deliver the same snapshot or event again. Such a file has the same kind of
name as before, with other digits. A moved file has another kind of name, and keeps its base name or its modified time.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import PurePosixPath

from easyfabric.errors import DeliveryRefused, UnreadableFile
from easyfabric.fingerprint import fingerprint
from easyfabric.load.bronze import state
from easyfabric.load.bronze.file_records import LoadedFile, loaded_file, shape_record, size_record
from easyfabric.load.bronze.rollback_records import rollback_of
from easyfabric.load.bronze.tables import BronzeTables
from easyfabric.load.delivery.grown_files import size_of_beginning
from easyfabric.load.delivery.loaded_files import file_digests, is_loaded, loaded_content, name_digest
from easyfabric.load.delivery.snapshot_dates import date_of
from easyfabric.load.step import Step
from easyfabric.sources import SourceFile
from easyfabric.sources.file_names import with_fewer_folders
from easyfabric.sources.file_times import modified_ms

# Digesting larger files would slow every load that takes them together.
_LARGEST_DIGESTED_BYTES = 4 * 2**20
_LONGEST_MARKED_LINE = 2**16


def marks_of(step: Step, file: SourceFile) -> dict[str, int]:
    """Return the fields of `Delivery` by which the file is known after a move."""
    same = file.digest(), _date(step, file)
    return {
        "by_base_name": fingerprint("base name", file.name.rpartition("/")[2], *same),
        "by_time": fingerprint("time", modified_ms(file), *same),
        "name_shape": _shape(file.name),
    }


def marks_of_parts(step: Step, files: Sequence[SourceFile]) -> dict[int, int]:
    """Return the records by which the files of a date are known after a move."""
    marks = [marks_of(step, file) for file in files if step.table.file_mode_traits.groups_by_date]
    return {each[mark]: each["name_shape"] for each in marks for mark in ("by_time", "by_base_name")}


def marks_for_growth(step: Step, file: SourceFile) -> dict[str, int]:
    """Return the fields of `Delivery` by which a feed's file is known after it has grown."""
    if not _may_grow(step):
        return {}
    by_first_lines, by_stem = _growth_marks(step, file, [_stem(file)])
    return {"size": file.size, "by_stem": by_stem, "by_first_lines": by_first_lines}


def without_copied_parts(step: Step, tables: BronzeTables, files: list[SourceFile]) -> list[SourceFile]:
    """Leave out a loaded part's copy in a deeper folder while the part is there, or its date would have it twice."""
    if not step.table.file_mode_traits.groups_by_date:
        return files
    names = {file.name for file in files}
    deeper = [file for file in files if not names.isdisjoint(with_fewer_folders(file.name))]
    copies = set(deeper).intersection(loaded_otherwise(step, tables, files) if deeper else ())
    return [file for file in files if file not in copies]


def quick_digest(file: SourceFile) -> int:
    return file_digests(file)[1] if file.size <= _LARGEST_DIGESTED_BYTES else fingerprint(file.size, modified_ms(file))


def loaded_otherwise(step: Step, tables: BronzeTables, files: Sequence[SourceFile]) -> dict[SourceFile, int]:
    """Return the files that are loaded but not recorded under their present name, each with its delivery's number."""
    found = _loaded_under_another_mode(step, tables, files) if step.table.file_mode_traits.delivers_each_file else {}
    for file in files:
        # A file that cannot be read is reported when its turn comes. One whose record is 0 is to load again.
        with suppress(UnreadableFile):
            is_waiting = not is_loaded(step, tables, file) and loaded_content(step, tables, name_digest(file)) != 0
            if is_waiting and file not in found and (record := _before_move(step, tables, file, files)):
                found[file] = record.delivery
    return found


def record_loaded_otherwise(step: Step, tables: BronzeTables, files: Sequence[SourceFile]) -> bool:
    """Record their present names, as a copy of the folder loses the times. Return whether there were any."""
    table = tables.history if step.table.keep_history else tables.landing
    if table is None:
        return False
    found = loaded_otherwise(step, tables, files)
    records = {name_digest(file): LoadedFile(file_digests(file)[1], number) for file, number in found.items()}
    for file in files if _may_grow(step) else ():
        with suppress(OSError):
            if file not in found and loaded_content(step, tables, name_digest(file)) is None:
                records |= _before_growth_and_move(step, tables, file, files)
    if records:
        state.count_as_loaded(table, records)
    return bool(records)


def has_landed_rows(step: Step, file: SourceFile, landed: state.Delivery) -> bool:
    """Return whether this is the file of the landing table's delivery, which may have been moved or have grown."""
    if not step.table.file_mode_traits.delivers_each_file:
        return False
    if landed.file not in map(fingerprint, (file.name, *with_fewer_folders(file.name))):
        return landed.by_time == marks_of(step, file)["by_time"]
    has_grown = landed.size and size_of_beginning(file, landed.content, landed.size)
    return bool(has_grown) or landed.content == file_digests(file)[1]


def _before_move(step: Step, tables: BronzeTables, file: SourceFile, files: Sequence[SourceFile]) -> LoadedFile | None:
    if (tables.history if step.table.keep_history else tables.landing) is None:
        return None
    content, shallower = file_digests(file)[1], list(with_fewer_folders(file.name))
    for name in shallower:
        if (record := _record(step, tables, fingerprint(name))) and record.content == content:
            return record
    marks = marks_of(step, file)
    for mark in ("by_time", "by_base_name"):
        # What such a record holds is the shape of the loaded file's name.
        record = _record(step, tables, marks[mark])
        if record is None or record.content == marks["name_shape"]:
            continue
        if record.content in map(_shape, shallower):
            return record
        alike = (other for other in files if _shape(other.name) == record.content)
        if any(_date(step, other) == _date(step, file) and other.digest() == file.digest() for other in alike):
            continue
        if mark == "by_time" or step.table.snapshot_date:
            return record
        changes_nothing = step.table.load_traits.is_whole_table and tables.delivery.content == content
        if not changes_nothing and not step.table.is_sequenced_feed:
            raise DeliveryRefused(
                f"{file.name} has the name and the bytes of a file that was loaded from another folder and is gone. "
                "It is unknown whether it was moved or is a new delivery. If it was moved, leave it out with "
                f"SourceTable or SourceFilter in {step.table.place.file}. If it is new, give it another name."
            )
    return None


def _before_growth_and_move(
    step: Step, tables: BronzeTables, file: SourceFile, files: Sequence[SourceFile]
) -> dict[int, LoadedFile]:
    """Return the records of the loaded file that this one continues, under its new name. A rotation adds to a name."""
    stem = _stem(file)
    stems = [stem[: end.start()] for end in re.finditer(r"[\W_]|$", stem)]
    for mark in filter(None, (_record(step, tables, mark) for mark in _growth_marks(step, file, stems))):
        name = mark.content
        loaded, size, shape = (_record(step, tables, each) for each in (name, size_record(name), shape_record(name)))
        if not (loaded and size and shape) or shape.content == _shape(file.name):
            continue
        is_still_there = any(
            file_digests(other)[1] == loaded.content or size_of_beginning(other, loaded.content, size.content)
            for other in files
            if other.size >= size.content and name_digest(other) == name
        )
        if not is_still_there and size_of_beginning(file, loaded.content, size.content):
            return {name_digest(file): loaded, size_record(name_digest(file)): size}
    return {}


def _growth_marks(step: Step, file: SourceFile, stems: Sequence[str]) -> list[int]:
    """The first two lines tell apart files of one name in several folders, but a short file may not have them yet."""
    with file.path.open("rb") as stream:
        lines = [stream.readline(_LONGEST_MARKED_LINE).rstrip().hex() for _ in range(2)]
    return [fingerprint("stem", stem, _date(step, file), start) for start in (lines, None) for stem in stems]


def _may_grow(step: Step) -> bool:
    return step.table.load_traits.is_feed and step.table.file_mode_traits.delivers_each_file


def _stem(file: SourceFile) -> str:
    return PurePosixPath(file.name).stem


def _date(step: Step, file: SourceFile) -> int:
    return date_of(step, file) if step.table.snapshot_date else 0


def _loaded_under_another_mode(step: Step, tables: BronzeTables, files: Sequence[SourceFile]) -> dict[SourceFile, int]:
    last, table = tables.delivery, step.table
    if last.file or not tables.holds_last_delivery(keep_history=table.keep_history):
        return {}
    taken = state.files_of(tables.landing)
    if not taken and rollback_of(tables.history, last.number + 1):
        # A rollback put this delivery back, and dropped the name of its file.
        return {}
    digests = {f: [taken.get(fingerprint(name)) for name in (f.name, *with_fewer_folders(f.name))] for f in files}
    present = [file for file in files if any(digests[file])]
    found = {file: last.number for file in present if quick_digest(file) in digests[file]}
    if last.modified and present and not table.is_sequenced_feed:
        # Under `latest`, the earlier files were loaded or passed over. No rollback changes that.
        found |= dict.fromkeys(files[: files.index(present[0])], 0)
    if len(taken) <= 1 and not present and not table.snapshot_date and not table.is_sequenced_feed:
        for file in files:
            if modified_ms(file) * 1000 < last.landed and not is_loaded(step, tables, file):
                raise DeliveryRefused(
                    f"{file.name} is older than the last load, which was not under `FileMode: each`, so it may be "
                    f"loaded already. Build once more with the earlier FileMode in {table.place.file} and then switch, "
                    "or take away the files that were loaded. If the file is new, deliver it again."
                )
    return {file: number for file, number in found.items() if not is_loaded(step, tables, file)}


def _record(step: Step, tables: BronzeTables, name: int) -> LoadedFile | None:
    table = tables.history if step.table.keep_history else tables.landing
    return loaded_file(table, name, tables.history) if table else None


def _shape(name: str) -> int:
    return fingerprint(re.sub(r"\d+", "0", name))
