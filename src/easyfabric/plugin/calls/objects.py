"""Loading one of an object's four tables."""

from typing import Any

from easyfabric.errors import EasyFabricError
from easyfabric.plugin.arguments import name_of
from easyfabric.plugin.session import Session


def load(session: Session, relation: Any, code: str) -> tuple[str, int]:
    """Return a summary, and the number of rows that were written or removed."""
    run, (layer, schema, name) = session.run, name_of(relation)
    table = run.objects.get(name)
    is_landing = (layer, schema) == ("Bronze", "dbo")
    if table is None or (is_landing and session.requested_delivery != name):
        raise EasyFabricError(f"No active object is named {name}. object_table is for generated models only.")
    if run.is_dry:
        if run.is_empty and not is_landing and not table.engine_traits.runs_spark_sql:
            session.execute(f"describe {code}")
        return "checked, nothing loaded", 0
    step = run.load(session.con, table, layer, schema)
    return step.summary, step.rows_affected
