"""What the generated key test protects in a dbt build."""

from dataclasses import replace

from easyfabric.errors import ConversionFailed
from easyfabric.load.silver.key_test import has_no_key_twice
from easyfabric.load.step import Step
from easyfabric.metadata.model import TableObject
from easyfabric.wording import counted


def require_unique_keys(loaded: Step) -> None:
    table = loaded.table
    if not table.key or _is_unique_by_construction(table):
        return
    with replace(loaded).working() as step:
        if has_no_key_twice(step) or (stored := step.open("Silver", "dbo")) is None:
            return
        engine = step.duckdb
        key = engine.dialect.listed(table.key)
        repeated = f"select {key} from {engine.relation(stored)} group by {key} having count(*) > 1"
        for *values, total in engine.rows(f"select *, count(*) over () from ({repeated}) limit 1"):
            raise ConversionFailed(
                f"{table.place.file}: {stored.table.name} has {counted(total, 'key')} more than once, such as "
                f"{step.disclosure.row(table.key, values)}. Correct the notebook or the tool that wrote those rows, "
                "or the columns with IsPrimaryKey."
            )


def _is_unique_by_construction(table: TableObject) -> bool:
    """Our own history gives one live row for each key, and Silver refuses keys that become one. A notebook may not."""
    layers = (table.bronze, table.silver)
    has_notebook = any(each.pre or each.mid or each.post or each.replacement for each in layers)
    return table.keep_history and "Bronze" in table.layers and not has_notebook
