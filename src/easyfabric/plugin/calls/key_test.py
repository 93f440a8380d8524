"""The part of the generated key test that knows which files it has tested before."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import duckdb

from easyfabric.errors import LakehouseError
from easyfabric.load.silver.key_test import has_no_key_twice
from easyfabric.load.step import Step
from easyfabric.plugin.errors import show_warning
from easyfabric.plugin.session import Session


def has_unique_keys(session: Session, relation: Any, columns: Sequence[str]) -> bool:
    """Return False where that is not certain. The test's query then decides, and reports any error."""
    run = session.run
    # Users may put the test on any model. With the config `where`, the relation is the text of a query.
    if run.is_dry or run.catalog.favors_upstream or isinstance(relation, str):
        return False
    table = run.objects.get(relation.identifier)
    if table is None or (relation.database, relation.schema, list(columns)) != ("Silver", "dbo", list(table.key)):
        return False
    with (
        suppress(LakehouseError, duckdb.Error),
        Step(table, session.con, run.lakehouse, run.log, show_warning).working() as step,
    ):
        return has_no_key_twice(step)
    return False
