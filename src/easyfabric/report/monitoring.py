"""The SQL of models/monitoring, rendered without dbt."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import jinja2

from easyfabric import bundled

# Each model reads only the log and the input models before it.
INPUT_MODELS = ("row_count_log", "row_counts")
MODELS = (*INPUT_MODELS, "row_count_reconciliation", "row_count_changes")


def render_model(name: str, relations: Mapping[str, str], variables: Mapping[str, Any], this: str | None = None) -> str:
    """Return a model's query. With `this`, it selects only the rows that the stored table lacks.

    `relations` gives the SQL for `logs` and for the earlier models.
    """
    return _template(name).render(
        config=lambda **_: "",
        ref=relations.__getitem__,
        source=lambda _, table: relations[table],
        var=variables.get,
        this=this,
        is_incremental=lambda: this is not None,
    )


@cache
def _template(name: str) -> jinja2.Template:
    text = (bundled.path("models/monitoring") / f"{name}.sql").read_text(encoding="utf-8")
    return jinja2.Environment(undefined=jinja2.StrictUndefined).from_string(text)
