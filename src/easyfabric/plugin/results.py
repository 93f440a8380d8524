"""Logging what dbt reports at the end of a command: tests, freshness, and the nodes that did not finish."""

from collections.abc import Sequence
from typing import Any

from easyfabric.catalog.views import Name, layer_named
from easyfabric.generator.properties import DELIVERIES
from easyfabric.load.models.materializations import MATERIALIZATIONS
from easyfabric.operations.load.run import skipped_because_of
from easyfabric.plugin.invocation import Invocation
from easyfabric.plugin.lineage import ancestors_of, disclosure_of_node, manifest, objects_followed
from easyfabric.report.builds import own_error_in
from easyfabric.runlog.results import log_declared, log_result
from easyfabric.wording import counted

_TESTS = ("test", "unit_test")
_FAILED = ("error", "fail")
_HIDDEN_ERROR = "Its error is hidden, as it may quote confidential data. dbt's output and logs/dbt.log have it."


def log_tests_and_freshness(run: Invocation, results: Sequence[Any]) -> None:
    for result in results:
        node = result.node
        message, facts = failure_of(run, result)
        facts |= {"unique_id": node.unique_id, "name": node.name, "status": str(result.status)}
        if node.resource_type in _TESTS:
            if result.status in ("fail", "warn"):
                message = _test_message(result)
                if node.resource_type == "test":
                    facts |= {
                        "compiled_path": node.compiled_path,
                        "reads": sorted(objects_followed(run, node.unique_id)),
                    }
            log_result(run.log, "Test", _tested_table(node), message, **facts, failures=result.failures)
        elif node.resource_type == "source" and node.has_freshness:
            age = round(result.age / 3600, 1) if hasattr(result, "age") else None
            limit = {"warn": ", which is past warn_after", "error": ", which is past error_after"}.get(
                facts["status"], ""
            )
            message = message if age is None else f"its newest data was {age:,} hours old{limit}."
            log_result(run.log, "Freshness", _table_of(node), message, **facts, age_hours=age)
        elif _is_model_without_load(node):
            facts |= {"status": "pass"} if result.status == "success" else {}
            log_result(run.log, "Model", None, message, **facts)
    project = manifest()
    tests = [node for node in (*project.nodes.values(), *project.unit_tests.values()) if node.resource_type in _TESTS]
    sources = [source for source in project.sources.values() if source.has_freshness]
    models = filter(_is_model_without_load, project.nodes.values())
    log_declared(run.log, (node.unique_id for node in (*tests, *sources, *models)))


def logs_loads(node: Any) -> bool:
    """Return whether the node builds a table in a layer, whose outcome is logged as a load."""
    # A unit test has no materialization.
    materialized = getattr(node.config, "materialized", None)
    return materialized in ("object_table", *MATERIALIZATIONS) and layer_named(node.database) is not None


def _is_model_without_load(node: Any) -> bool:
    return node.resource_type in ("model", "seed", "snapshot") and not logs_loads(node)


def failure_of(run: Invocation, result: Any) -> tuple[str, dict[str, Any]]:
    """Return the message and the facts to log. dbt's message passes on the error of DuckDB, a macro or Python."""
    message, unique_id = str(result.message or result.status), result.node.unique_id
    if result.status not in ("error", "runtime error"):
        return message, {}
    disclosure = disclosure_of_node(run, unique_id)
    if not disclosure.is_confidential:
        return message, {"may_quote": {name: [] for name in sorted(objects_followed(run, unique_id))}}
    own = own_error_in(message, run.own_errors)
    return disclosure.message(own) if own else _HIDDEN_ERROR, {"may_quote": {}}


def _test_message(result: Any) -> str:
    if result.node.resource_type == "unit_test":
        return "the model's rows differ from the expected ones."
    return f"the test found {counted(result.failures or 0, 'row')}."


def _tested_table(test: Any) -> Name | None:
    """Return the table that a test is declared on, or else the only one that it reads."""
    tested = [test.attached_node] if getattr(test, "attached_node", None) else test.depends_on.nodes
    project = manifest()
    return _table_of(project.nodes.get(tested[0]) or project.sources.get(tested[0])) if len(tested) == 1 else None


def _table_of(node: Any) -> Name | None:
    layer = layer_named(node.database) if node and node.database else None
    if layer is None:
        return None
    # A delivery is shown with the table that it lands in.
    return layer, "dbo" if node.schema == DELIVERIES else node.schema.lower(), node.identifier.lower()


def why_skipped(skipped: Any, results: Sequence[Any]) -> str:
    """Name the nodes whose failure made dbt skip this one. A test counts if this node follows all that it reads."""
    upstream = {skipped.unique_id, *ancestors_of(skipped.unique_id)}
    failed = [result.node for result in results if result.status in _FAILED]
    causes = [
        node
        for node in failed
        if node.unique_id in upstream or (node.resource_type in _TESTS and upstream.issuperset(node.depends_on.nodes))
    ]
    named = (("the test " if node.resource_type in _TESTS else "") + node.name for node in causes or failed)
    return skipped_because_of(named)
