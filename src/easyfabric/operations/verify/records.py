"""The log rows of a `verify`, from which `check` fails until a later one passes. They hold no key and no value."""

from collections.abc import Mapping, Sequence
from operator import itemgetter

from easyfabric.lake.lakehouse import Lakehouse
from easyfabric.metadata.model import TableObject
from easyfabric.operations.verify.result import Name, Result
from easyfabric.report.behind import missed_changes
from easyfabric.report.logbook import attach_log, open_loads, private_database
from easyfabric.report.verdict import Criteria
from easyfabric.report.verifications import failed_verifications
from easyfabric.runlog import RunLog


def log_results(lakehouse: Lakehouse, results: Sequence[Result], objects: Sequence[str]) -> None:
    """`objects` names those that were asked for. Without any, the whole project was verified."""
    log = RunLog(lakehouse)
    # These rows end what earlier runs found, also in a table that has left the project since.
    covered: Sequence[str | None] = objects or (None,)
    for name in covered:
        log.add("INFO", "Verify", f"Verified {name or 'the project'}.", objectname=name, context={"whole": not name})
    for result in results:
        layer, schema, name = result.name
        facts = {"layer": layer, "schema": schema, "status": result.status, "subject": result.subject}
        log.add(
            "EVENT", "Verify", result.message or "It is right.", objectname=name, context=facts | {"rows": result.rows}
        )
    log.flush()


def models_only_behind(lakehouse: Lakehouse, objects: Mapping[str, TableObject]) -> set[Name]:
    """Return the models that lack what `load` has brought, and that nothing else is known to have made wrong."""
    with open_loads(lakehouse, Criteria(objects=objects)) as con:
        behind = [model for model, missed in missed_changes(con, objects) if not any(r["is_rewrite"] for r in missed)]
        name_of = itemgetter("layer", "schema", "objectname")
        return set(map(name_of, behind)) - set(map(name_of, failed_verifications(con)))


def sources_that_differed(lakehouse: Lakehouse) -> set[str]:
    """Return the objects that differed from their source. Only another look at the source can clear them."""
    with private_database(lakehouse) as con:
        attach_log(con, lakehouse)
        return {row["objectname"] for row in failed_verifications(con) if row["subject"] == "source"}
