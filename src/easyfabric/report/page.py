"""The report, as one self-contained HTML file."""

import json
import re
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from duckdb import DuckDBPyConnection

from easyfabric.errors import EasyFabricError, MetadataError
from easyfabric.lake.lakehouse import Lakehouse
from easyfabric.report.builds import project_state
from easyfabric.report.failed_tests import queries_of_failed_tests
from easyfabric.report.findings import judge
from easyfabric.report.trends import list_run_ids, object_trends, tables_that_left
from easyfabric.report.verdict import Criteria, Finding, Verdict

_ASSETS = Path(__file__).with_name("assets")


def render_page(con: DuckDBPyConnection, lakehouse: Lakehouse, criteria: Criteria, lineage: dict[str, Any]) -> str:
    """Return the page for the database of `open_logbook`."""
    project = project_state(con, criteria)
    verdict = judge(con, criteria, project)
    # A table that has left the project stays in the list while a finding names it.
    named = {(str(finding.table).startswith("Gold."), str(finding.object)) for finding in verdict.findings}
    left = tables_that_left(con, criteria, project) - named
    objects = [each for each in object_trends(con, lakehouse, criteria) if (each["is_gold"], each["name"]) not in left]
    queries = queries_of_failed_tests(con, lakehouse, criteria)
    parts = {"run_ids": list_run_ids(con), "objects": objects, "queries": queries, "lineage": lineage}
    return _page(lakehouse.config.root.name, verdict, **parts)


def render_failure(project: str, error: Exception) -> str:
    """Return a page that says why there is no report. It takes the place of an older one that may say all is well."""
    if isinstance(error, MetadataError):
        findings = [Finding("metadata", str(problem)) for problem in error.problems]
    else:
        cause = str(error) if isinstance(error, EasyFabricError | OSError) else "The command's output has the cause."
        findings = [Finding("no_report", f"The tables could not be checked. {cause}")]
    return _page(project, Verdict(None, None, findings, []), run_ids=[], objects=[], queries={}, lineage={})


def _page(project: str, verdict: Verdict, **parts: Any) -> str:
    data = {
        "project": project,
        "written_at": datetime.now(UTC).timestamp(),
        "run_id": verdict.run_id,
        "swept_at": verdict.swept_at and verdict.swept_at.timestamp(),
        "findings": [asdict(finding) for finding in verdict.findings],
        "warnings": [asdict(warning) for warning in verdict.warnings],
        **parts,
    }
    # Inside a script element, only "<" can end the text.
    text = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    return re.sub(r"@@([\w./]+)@@", lambda slot: text if slot[1] == "data" else _asset(slot[1]), _asset("page.html"))


def _asset(name: str) -> str:
    return (_ASSETS / name).read_text(encoding="utf-8")
