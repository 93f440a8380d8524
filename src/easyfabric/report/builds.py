"""Builds as a whole: logging one that failed outside its nodes, and finding out whether the next one can start."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from duckdb import DuckDBPyConnection

from easyfabric.errors import EasyFabricError
from easyfabric.lake.lakehouse import Lakehouse
from easyfabric.lake.snapshot import open_table
from easyfabric.metadata import choose_target, load_config
from easyfabric.metadata.confidential import HIDE_ALL, any_confidential
from easyfabric.report import dbt_project
from easyfabric.report.logbook import rows
from easyfabric.report.verdict import Criteria, Finding
from easyfabric.runlog import RunLog, log_table
from easyfabric.runlog.results import digest_of

_LAST_BUILD = """
select unnest(from_json(arg_max(log_context, log_timestamp), '{
    "files": "varchar", "tables": ["varchar"], "tables_left_out": "bigint"
}')), (select count(*) = 0 from logs) as is_log_empty
from logs
where log_category = 'Build' and log_type = 'INFO'
"""

_STANDING_FAILURE = """
select log_timestamp, message
from logs
where log_category = 'Build'
qualify log_timestamp = max(log_timestamp) over () and log_type = 'ERROR'
    and not exists (from loads where log_source = 'dbt' and loaded_at > log_timestamp)
"""


@dataclass
class FailureLog:
    """Logs why a build stopped, once. dbt calls it with each of its events."""

    root: Path
    target: str | None
    # What our own calls have raised. dbt's event has only the text of an error.
    own_errors: Sequence[EasyFabricError] = ()
    # False for a dry run, and once the row is written.
    is_wanted: bool = True
    # `load` has a category of its own, because its success does not show that dbt can start.
    category: str = "Build"
    facts: Mapping[str, Any] = field(default_factory=dict)

    def __call__(self, event: Any) -> None:
        # An interrupt has no text.
        if event.info.name == "MainEncounteredError" and event.data.exc:
            self.write_dbt_error(event.data.exc)

    def write_dbt_error(self, text: str) -> None:
        if own := own_error_in(text, self.own_errors):
            self.write_own_error(own)
        else:
            # Where no environment can be selected, there is no log to write to.
            with suppress(EasyFabricError):
                self._write(dbt_project.shown_error(self.root, text))

    def write_own_error(self, error: EasyFabricError) -> None:
        self._write(HIDE_ALL.message(error), is_own=True)

    def _write(self, message: str, *, is_own: bool = False) -> None:
        if not self.is_wanted:
            return
        self.is_wanted, previous = False, choose_target(self.target)
        # Where the log cannot be found or written, `check` cannot read it either, and fails for that.
        with suppress(EasyFabricError, OSError):
            lakehouse = Lakehouse(load_config(self.root))
            if open_table(log_table(lakehouse)) is not None:
                log = RunLog(lakehouse)
                quotes: dict[str, Any] = {"may_quote": {}} if is_own or any_confidential(self.root) else {}
                log_failed_build(log, message, self.category, **self.facts, **quotes)
                log.flush()
        choose_target(previous)


def own_error_in(text: str, errors: Sequence[EasyFabricError]) -> EasyFabricError | None:
    """Return the error that dbt passes on in this text, where it indents the lines."""
    return next((error for error in errors if " ".join(str(error).split()) in " ".join(text.split())), None)


def log_failed_build(log: RunLog, message: str, category: str = "Build", **facts: Any) -> None:
    log.add("ERROR", category, message, context={"status": "failed", **facts})


def log_build(log: RunLog, files: str, tables: frozenset[str]) -> None:
    """Log the digest of dbt's files, which spares `check` a parse, and those of the tables that users' nodes build."""
    log.add("INFO", "Build", "The build reached its end.", context={"files": files, "tables": sorted(tables)})


@dataclass(frozen=True)
class ProjectState:
    """What keeps the project from building, and what it holds today as far as that is known."""

    findings: list[Finding] = field(default_factory=list)
    # The digests of users' tables, and of tests. None stands for unknown.
    tables: frozenset[str] | None = None
    tests: frozenset[str] | None = None

    def builds(self, layer: str, schema: str, name: str) -> bool | None:
        """Return whether one of users' nodes builds this table, or None if that is unknown."""
        return None if self.tables is None else digest_of(f"{layer}.{schema}.{name}".lower()) in self.tables


def project_state(con: DuckDBPyConnection, criteria: Criteria) -> ProjectState:
    if criteria.mistakes:
        return ProjectState([Finding("metadata", str(problem)) for problem in criteria.mistakes])
    (last,), findings = rows(con, _LAST_BUILD), _emptied_files(con, criteria)
    tables = None if last["tables"] is None or last["tables_left_out"] else frozenset(last["tables"])
    for failure in rows(con, _STANDING_FAILURE):
        message = f"The build of {failure['log_timestamp']:%Y-%m-%d %H:%M} UTC failed: {failure['message']}"
        return ProjectState([*findings, Finding("build_failed", f"{message}\nCorrect that, then build again.")], tables)
    if (root := criteria.root) is None or not _may_not_parse(root, last["files"], last["is_log_empty"]):
        return ProjectState(findings, tables)
    parsed = dbt_project.parse(root)
    if parsed.error is not None:
        cause = dbt_project.shown_error(root, parsed.error)
        advice = "No build can start until `easyfabric generate` and `dbt parse` pass."
        return ProjectState(
            [*findings, Finding("dbt_project", f"dbt cannot parse the project: {cause}\n{advice}")], tables
        )
    return ProjectState(findings, parsed.tables, parsed.tests)


def _may_not_parse(root: Path, files_at_last_build: str | None, is_log_empty: bool) -> bool:
    """A parse takes seconds, so the files that the last build parsed are trusted."""
    if files_at_last_build is None:
        return is_log_empty and (root / "models/monitoring").is_dir()
    return files_at_last_build != dbt_project.digest_of_files(root, dbt_project.dbt_files(root))


def _emptied_files(con: DuckDBPyConnection, criteria: Criteria) -> list[Finding]:
    """A build passes over an empty object file. That is a fault once an object which used to load is gone."""
    if not criteria.empty_files:
        return []
    loaded = con.execute("select distinct objectname from loads where \"schema\" = 'his' or source_in is not null")
    lost = ", ".join(sorted(name for (name,) in loaded.fetchall() if name not in criteria.objects))
    message = f"The file is empty, and no file describes {lost} now. Put its text back, or remove the file."
    return [Finding("metadata", f"{file}: {message}") for file in criteria.empty_files if lost]
