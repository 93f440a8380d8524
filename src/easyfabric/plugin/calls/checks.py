"""The checks before a run."""

from collections.abc import Mapping
from typing import Any

from easyfabric.catalog.views import layer_named
from easyfabric.load.models.placement import require_storable
from easyfabric.plugin.session import Session


def before_run(session: Session, nodes: Mapping[str, Mapping[str, Any]]) -> None:
    run = session.run
    objects = run.objects
    for node in nodes.values():
        require_storable(node, layer_named(node["database"]), objects)
    run.require_fitting_variables(objects)
    if run.is_dry:
        run.declare_tables(list(objects.values()))
        run.catalog.reads_tables = not run.is_empty
    else:
        # Every object is checked, whatever is selected, because any model may read a restored table.
        run.catalog.refusals |= run.erase_again(session.con, objects.values())
