"""The project's graph of columns: as dbt compiles it now, or as the report can have it without starting dbt."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Any

from easyfabric.errors import EasyFabricError
from easyfabric.lake.lakehouse import Lakehouse
from easyfabric.lineage.build import build_graph
from easyfabric.lineage.graph import ANY, Graph
from easyfabric.lineage.measures import classified
from easyfabric.lineage.models import INCREMENT_CODE, DbtNodes, stored_columns, table_of
from easyfabric.metadata.model import Project
from easyfabric.operations.compiled_project import compile_project
from easyfabric.report.dbt_project import dbt_files

_UNKNOWN = "The lineage could not be worked out. `easyfabric lineage` says why."
_WITHOUT_MODELS = (
    "Models are left out, as dbt has not compiled the project since it changed. Build it and write the report again, "
    "or use `easyfabric lineage`."
)


def current_graph(project: Project) -> Graph:
    compiled, stored = compile_project(project), partial(stored_columns, Lakehouse(project.config))
    nodes = {**compiled.nodes, **compiled.sources}
    incremental = (node for node in compiled.models.values() if node["config"]["materialized"] == "incremental")
    # The SQL of later runs may query the model's own table while it compiles.
    if built := [node for node in incremental if node["language"] == "sql" and stored(table_of(node))]:
        later = compile_project(project, increments=built).nodes
        for key in (node["unique_id"] for node in built):
            nodes[key] = {**nodes[key], INCREMENT_CODE: later[key]["compiled_code"]}
    return build_graph(project, nodes, stored)


def with_classifications(project: Project, warn: Callable[[str], None]) -> Project:
    """Return the project with the classification of each column and measure in its semantic models."""
    if not project.models or not _classifies_columns(project):
        return project
    try:
        graph = current_graph(project)
    except EasyFabricError as error:
        warn(f"The semantic model has no classifications, as its columns could not be followed. {error}")
        return project
    return replace(project, models=tuple(classified(model, graph) for model in project.models))


def _classifies_columns(project: Project) -> bool:
    """Return whether any column may have a classification. Asking dbt takes seconds."""
    columns = (column for table in project.objects for column in (*table.columns, *table.inactive_classified))
    properties = (file for file in dbt_files(project.config.root) if file.suffix in (".yml", ".yaml"))
    return any(c.classification for c in columns) or any(b"classification" in f.read_bytes() for f in properties)


def lineage_for_report(lakehouse: Lakehouse, project: Project | None) -> dict[str, Any]:
    """`project` is None where the metadata has mistakes."""
    if project is None:
        return {"note": _UNKNOWN}
    try:
        nodes = _last_compiled(project)
        graph = build_graph(project, nodes or {}, partial(stored_columns, lakehouse))
    except (EasyFabricError, KeyError):
        return {"note": _UNKNOWN}
    shown = [node for node in graph.sources if node.name != ANY or graph.readers_of(node) or graph.sources[node]]
    positions = {node: position for position, node in enumerate(shown)}
    tables = {table: position for position, table in enumerate(dict.fromkeys((n.table, n.is_measure) for n in shown))}
    return {
        "note": _WITHOUT_MODELS if nodes is None else "",
        "tables": [
            {"table": name, "is_measure": is_measure, "note": "" if is_measure else graph.table(name).note}
            for name, is_measure in tables
        ],
        "columns": [
            [
                tables[node.table, node.is_measure],
                node.name,
                [positions[source] for source in sorted(graph.sources[node]) if source in positions],
                graph.classification(node),
            ]
            for node in shown
        ],
    }


def _last_compiled(project: Project) -> DbtNodes | None:
    """Return the nodes of the last dbt command, unless one of dbt's files has changed, moved or gone since it began."""
    root = project.config.root
    with suppress(OSError, ValueError, KeyError, TypeError):
        manifest = json.loads((root / "target/manifest.json").read_bytes())
        started = datetime.fromisoformat(manifest["metadata"]["invocation_started_at"]).timestamp()
        nodes: DbtNodes = manifest["nodes"] | manifest["sources"]
        own = [n for n in nodes.values() if n["package_name"] == manifest["metadata"]["project_name"]]
        files = {*dbt_files(root), *(root / node["original_file_path"] for node in own)}
        # A copied or moved file keeps its time of modification, but not the time of its last change of status.
        if all(max(status.st_mtime, status.st_ctime) < started for status in (file.stat() for file in files)):
            return nodes
    return None
