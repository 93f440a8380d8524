"""The values that macros pass, as the types that the rest of the package takes."""

from typing import Any

from easyfabric.catalog.views import Name, layer_named
from easyfabric.errors import EasyFabricError


def name_of(relation: Any) -> Name:
    layer = layer_named(relation.database)
    if layer is None:
        raise EasyFabricError(f"{relation} is not in Bronze, Silver, Gold or Meta.")
    return layer, relation.schema.lower(), relation.identifier.lower()
