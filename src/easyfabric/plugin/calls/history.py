"""The values that the `versions` and `as_of` macros put in their SQL."""

from collections.abc import Mapping, Sequence
from typing import Any

from easyfabric.catalog.history import compared_columns, fixture_key_columns, key_columns
from easyfabric.catalog.views import Name
from easyfabric.errors import EasyFabricError
from easyfabric.metadata.dbt_files import as_list
from easyfabric.metadata.model import LAYERS
from easyfabric.plugin.arguments import name_of
from easyfabric.plugin.session import Session
from easyfabric.sql.dialect import DUCKDB
from easyfabric.sql.stamps import parse_moment
from easyfabric.sqltext import quote


def history_key(session: Session, relation: Any, node: Mapping[str, Any], added_columns: Sequence[str] = ()) -> str:
    if _is_fixture(relation, node):
        return DUCKDB.listed(fixture_key_columns(session.run.objects, _replaced_table(relation, node), added_columns))
    return DUCKDB.listed(key_columns(session.run.objects, name_of(relation), added_columns))


def history_columns(session: Session, relation: Any, node: Mapping[str, Any], columns: Any) -> list[str]:
    name = _replaced_table(relation, node) if _is_fixture(relation, node) else name_of(relation)
    return [*map(quote, compared_columns(session.run.objects, name, as_list(columns) or []))]


def _is_fixture(relation: Any, node: Mapping[str, Any]) -> bool:
    return bool(relation.is_cte and node["resource_type"] == "unit_test")


def _replaced_table(fixture: Any, test: Mapping[str, Any]) -> Name:
    """Return the history table that a unit test's input stands for. dbt names the input after the table's alias."""
    name = fixture.identifier.removeprefix("__dbt__cte__")
    inputs = {unique_id.rpartition(".")[2] for unique_id in test["depends_on"]["nodes"]}
    for layer in LAYERS:
        if f"{layer.lower()}_his_{name}" in inputs:
            return layer, "his", name
    raise EasyFabricError(f"{name} is not a history table. Pass the ref of a bronze_his or silver_his model.")


def stamp_at(session: Session, moment: object) -> int:
    return parse_moment(str(moment))
