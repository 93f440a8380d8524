"""`easyfabric doctor`: try each layer and each object's source the way a build will, and change nothing that lasts."""

import shlex
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import duckdb

from easyfabric.engines.database import open_database
from easyfabric.errors import EasyFabricError, LakehouseError
from easyfabric.lake.lakehouse import Lakehouse
from easyfabric.lake.parquet.stage import stage
from easyfabric.lake.read import relation
from easyfabric.lake.scratch import scratch_folder
from easyfabric.lake.snapshot import open_table
from easyfabric.lake.stores import storage
from easyfabric.lake.write import commit
from easyfabric.load.delivery.drift import Drift, current_files, find_drift
from easyfabric.load.step import Step
from easyfabric.metadata.model import LAYERS, Layer, Project
from easyfabric.runlog import RunLog
from easyfabric.sources import SourceFile
from easyfabric.sources.model import listed

# What is tried, how, and what to do if it fails. Our errors mostly name their own remedy too.
Trial = tuple[str, Callable[[], object], str]

_NOTHING_TO_READ = "no rows to read"
_READ_ROLE = "Check the path, and give this identity read access: in Fabric, a role in the workspace."
_WRITE_ROLE = "Give this identity write access: Contributor in Fabric, Storage Blob Data Contributor in Azure."


@dataclass(frozen=True)
class Diagnosis:
    subject: str
    passed: Sequence[str]
    # The first trial that failed, with its cause and remedy. Later ones were not tried.
    failure: str | None = None
    # The source's new columns, which fail no load.
    drift: str | None = None


def diagnose(project: Project) -> Iterator[Diagnosis]:
    lakehouse = Lakehouse(project.config)
    with open_database(project.config.root) as con:
        for layer in LAYERS:
            yield _try_layer(con, lakehouse, layer)
        for layer in LAYERS if lakehouse.upstream else ():
            assert lakehouse.upstream is not None
            yield _try(f"Upstream {_name(lakehouse.upstream, layer)}", _upstream_trials(con, lakehouse.upstream, layer))
        loaded = [t for t in project.objects if t.is_active and "Bronze" in t.layers and not t.bronze.replacement]
        for table in (table for table in loaded if not table.skip_bronze_load):
            with Step(table, con, lakehouse, RunLog(lakehouse), lambda message: None).working() as step:
                yield _try_source(step)


def _try(subject: str, trials: Sequence[Trial]) -> Diagnosis:
    passed: list[str] = []
    for name, trial, remedy in trials:
        try:
            outcome = trial()
        except (EasyFabricError, OSError, duckdb.Error) as error:
            return Diagnosis(subject, passed, f"{name} failed: {storage.without_secrets(error)} {remedy}".strip())
        passed.append(_NOTHING_TO_READ if outcome is _NOTHING_TO_READ else name)
    return Diagnosis(subject, passed)


def _name(lakehouse: Lakehouse, layer: Layer) -> str:
    return f"{layer} ({lakehouse.files(layer).removesuffix('/Files')})"


def _access_trials(lakehouse: Lakehouse, layer: Layer) -> list[Trial]:
    table = lakehouse.table(layer, "dbo", "logs")
    signing_in: list[Trial] = [("sign in", lambda: table.storage_options, "")] if table.is_remote else []
    return [*signing_in, ("list", partial(lakehouse.schema_names, layer), _READ_ROLE)]


def _try_layer(con: duckdb.DuckDBPyConnection, lakehouse: Lakehouse, layer: Layer) -> Diagnosis:
    token = uuid.uuid4().hex
    table = lakehouse.private_table(layer, f"doctor_{token}", "The scratch table")

    def write() -> None:
        commit.replace(table, None, stage(con, f"select '{token}' as token", scratch_folder(lakehouse.config.root)))

    def write_conditionally() -> None:
        first, second = open_table(table), open_table(table)
        assert first is not None and second is not None
        commit.set_state(first, {"doctor": 1})
        with suppress(LakehouseError):
            commit.set_state(second, {"doctor": 2})
            raise EasyFabricError("a second writer replaced the first one's commit.")

    def read() -> None:
        written = open_table(table)
        if written is None or con.execute(f"select token from {relation(con, written)}").fetchall() != [(token,)]:
            raise EasyFabricError("the table that was just written does not read back.")
        # Files that we wrote may be served from this machine, so the storage is asked for one as well.
        with storage.reader(f"{table.uri}/{written.files[0].path}") as file:
            file.read()

    def delete() -> None:
        storage.remove_folder(table.uri)
        if storage.files_below(table.uri):
            raise EasyFabricError(f"{table.uri} is still there.")

    racing = "Two builds at once could lose history here. Use storage that supports conditional writes."
    trials: list[Trial] = [
        *_access_trials(lakehouse, layer),
        ("write", write, _WRITE_ROLE),
        ("conditional write", write_conditionally, racing),
        ("read", read, _READ_ROLE),
        ("delete", delete, "`maintain` and `erase` need to delete files. " + _WRITE_ROLE),
    ]
    diagnosis = _try(_name(lakehouse, layer), trials)
    if diagnosis.failure and "list" in diagnosis.passed:
        with suppress(EasyFabricError, OSError):
            storage.remove_folder(table.uri)
    return diagnosis


def _upstream_trials(con: duckdb.DuckDBPyConnection, upstream: Lakehouse, layer: Layer) -> list[Trial]:
    def read() -> str | None:
        names = (
            (schema, name) for schema in upstream.schema_names(layer) for name in upstream.table_names(layer, schema)
        )
        table = next(filter(None, (open_table(upstream.table(layer, *name)) for name in names)), None)
        if table is None and layer == "Bronze":
            raise EasyFabricError("it has no tables.")
        if table is None or not table.files:
            return _NOTHING_TO_READ
        with storage.reader(f"{table.table.uri}/{table.files[0].path}") as file:
            file.read(4)
        return None

    return [*_access_trials(upstream, layer), ("read", read, _READ_ROLE)]


def _try_source(step: Step) -> Diagnosis:
    table = step.table
    subject, files, drifts = f"{table.name} (connection {table.connection.name})", list[SourceFile](), list[Drift]()

    def find_files() -> str | None:
        found = current_files(step, copies_only_newest=True)
        files.extend(found or ())
        return _NOTHING_TO_READ if found is None else None

    def read_columns() -> None:
        drifts.extend([find_drift(step, file) for file in files] or [find_drift(step, None)])

    has_files = table.connection.traits.delivers_files
    finding = "find files" if has_files else "read its Parent"
    diagnosis = _try(subject, [(finding, find_files, "")] if has_files or table.parent else [])
    if not diagnosis.failure and _NOTHING_TO_READ not in diagnosis.passed:
        reading = _try(subject, [("read columns" if has_files else "sign in and query", read_columns, "")])
        diagnosis = replace(reading, passed=[*diagnosis.passed, *reading.passed])
    if diagnosis.failure:
        return replace(diagnosis, failure=step.without_hidden_files(diagnosis.failure))
    new = list(dict.fromkeys(name for drift in drifts for name in drift.new))
    gone = list(dict.fromkeys(field.label for drift in drifts for field in drift.gone))
    found = [f"It lacks {listed(gone, 50)}, so the next load is refused."] if gone else []
    found += [f"It has {listed(new, 50)}, which {table.place.file} does not list."] if new else []
    run = "If a column was renamed, list its new name under SourceAliases. Otherwise run" if gone and new else "Run"
    remedy = f"{run} `easyfabric scaffold --connection {shlex.quote(table.connection.name)} --update`."
    message = " ".join(["The source's columns have drifted.", *found, remedy]) if found else None
    return replace(diagnosis, failure=message) if gone else replace(diagnosis, drift=message)
