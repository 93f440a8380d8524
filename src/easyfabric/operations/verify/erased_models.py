"""Users' models that still have erased people. Only a build takes them out, so `load` leaves them after a restore."""

import json
from collections.abc import Collection, Iterator
from contextlib import suppress

from easyfabric.engines.engine import count
from easyfabric.errors import LakehouseError
from easyfabric.lake.log.provenance import Commit
from easyfabric.lake.snapshot import open_table
from easyfabric.load.erasure.erased_keys import read_erased_keys
from easyfabric.load.models.dimension_state import DimensionState
from easyfabric.load.models.input_record import KEEP, InputRecord
from easyfabric.load.step import Step
from easyfabric.operations.verify.result import Result
from easyfabric.runlog import log_table
from easyfabric.runlog.recovery import open_log_table
from easyfabric.wording import counted

# For each model, the facts of its last build and the commits of its builds since a moment.
_BUILDS = """
select
    facts ->> 'layer', facts ->> 'schema', objectname, arg_max(facts, log_timestamp),
    list(facts ->> 'commit') filter (epoch_us(log_timestamp) > {moment})
from (
    select *, try_cast(log_context as json) as facts
    from {logs}
    where log_type = 'EVENT' and log_category = 'Load' and contains(log_context, '"reads"')
)
where (facts ->> 'status') = 'loaded'
group by all
order by all
"""


def models_with_erased_people(step: Step, objects: Collection[str]) -> Iterator[Result]:
    """Dimensions are left out, as the list names their members."""
    name, erased = step.table.name, read_erased_keys(step)
    if not erased or (log := open_log_table(log_table(step.lakehouse))) is None:
        return
    builds = step.duckdb.rows(_BUILDS.format(logs=step.duckdb.relation(log), moment=erased.listed_at))
    # A name that no object has, and under which nothing is stored, may be this one's earlier name.
    others = {*objects, *step.lakehouse.table_names("Bronze", "dbo")} - {name, *(set(erased.names) - set(objects))}
    for layer, schema, model, last_build, commits in builds:
        facts, table = json.loads(last_build), None
        if "reads_left_out" in facts or not others.issuperset(facts["reads"]):
            with suppress(LakehouseError):
                table = open_table(step.lakehouse.table(layer, schema, model))
        if table is None or table.lost_files or DimensionState.of(table):
            continue
        is_built = any(table.provenance.includes(Commit.parse(each) or Commit()) is not False for each in commits or ())
        is_snapshot = "snapshot" in (table.stored_definition or {})
        keeps_rows = is_snapshot or (InputRecord.of(table) or InputRecord()).on_rewrite == KEEP
        by_key = erased.condition(table.types, is_bronze=False)
        # Where a model reads other objects too, a column with the key's name may hold their keys.
        if is_built and not (keeps_rows and by_key and facts["reads"] == [name]):
            continue
        if rows := count(step.duckdb, step.duckdb.relation(table), by_key or "true"):
            found = f"holds {counted(rows, 'row')} of" if by_key else "is from before an erasure, and may hold"
            remedy = (
                "Delete their rows and its old versions with a Delta tool"
                if is_snapshot
                else f"Run the commands that `easyfabric erase {name}` prints"
            )
            message = f"It {found} people who were erased from {name}. {remedy}, or delete a table that is not needed."
            yield Result((layer, schema, model), "differs", message, rows if by_key else 0, subject="erased keys")
