"""The code of an object's models: the statements of sql/, with dbt's references for inputs."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from easyfabric.generator.line_breaks import INDENT, with_line_breaks
from easyfabric.generator.text import model_name, signature, source_name, without_jinja
from easyfabric.metadata.model import STAMP, Layer, SparkSql, TableObject
from easyfabric.sql.dialect import Tables
from easyfabric.sql.events import EventPlan
from easyfabric.sql.expectations import RulePlan
from easyfabric.sql.history import DeliverySettings, HistoryPlan
from easyfabric.sql.landing import LandingPlan
from easyfabric.sql.objects import dialect_for
from easyfabric.sql.other_objects import bronze_inputs, other_tables
from easyfabric.sql.silver import SilverPlan

# The sqlfluff rules that the statements of sql/ do not follow. docs/internals/models.md says why.
_UNCHECKED_RULES = "AL05,LT05,LT08,LT14"


@dataclass(frozen=True)
class SqlModel:
    """A model's statements. Laying them out as its text takes longer than translating them."""

    table: TableObject
    about: str
    inputs: Mapping[str, str]
    steps: Mapping[str, str]
    final: str
    after: Sequence[str] = ()

    def __str__(self) -> str:
        return _sql(self.table, self.about, self.inputs, self.steps, self.final, self.after)


def landing_model(table: TableObject, after: Sequence[str], objects: Sequence[TableObject]) -> str:
    plan = LandingPlan(table)
    # The result is not used. Translating the filter here makes `generate` report a mistake in it.
    plan.source_scope("landed", "history", _other_inputs(table, table.source_filter_query, objects)[0])
    # The delete filter runs before the delivery lands too, as a guard.
    read = [other for other, _ in bronze_inputs(table, objects)]
    loaded = [model_name(other.table, "Bronze", other.schema) for other in read if "Bronze" in other.table.layers]
    after = list(dict.fromkeys([*after, *loaded]))
    waits = "".join(f'    dbt.ref("{name}")\n' for name in after)
    return (
        f"# {signature(table)}\n\n\n"
        "def model(dbt, session):\n"
        '    """The delivery is streamed to Parquet as text, guarded, and then committed."""\n'
        f"{waits}"
        f'    return dbt.source("{source_name(table)}", "{table.name}")\n'
    )


def bronze_history_model(table: TableObject, objects: Sequence[TableObject]) -> SqlModel:
    settings, dialect = DeliverySettings.of(table), dialect_for(table)
    others, references = _other_inputs(table, table.delete_filter_query, objects)
    steps: dict[str, str] = {}
    stamp = "(select stamp from pending_load)"
    is_attached = not settings.skip_delete if settings.traits.reads_from_cursor else settings.traits.is_feed
    attachment = "attachment" if is_attached else None

    def keep(name: str, sql: str) -> str:
        steps[name] = sql
        return name

    if settings.traits.is_feed:
        feed = EventPlan(dialect, settings, place=(table.delete_when or table).place)
        previous = f"(select max(abs({dialect.quote(STAMP)})) from history)"
        restart = "(select restart_stamp from pending_load)"
        final = feed.appended(feed.steps("delivery", attachment, "history", restart, keep), stamp, previous, keep)
        about = "The rows to append: one for each event that changes its key."
    else:
        plan = HistoryPlan(dialect, settings)
        scope = settings.delete_scope(dialect, table.name, table.place, "delivery", "history", others)
        live = keep("live_rows", plan.versions.live("history"))
        if settings.traits.reads_from_cursor:
            live = keep("touched_rows", plan.touched(live, "delivery", attachment))
        changes = plan.changes("delivery", live, scope, keep, complete="(select is_complete from pending_load)")
        final = plan.new_versions(changes, stamp)
        about = "The rows to append: one for each new, changed, returning or vanished key."
    inputs = {
        "pending_load": "{{ easyfabric_pending_load() }}",
        "delivery": _all_rows(table, "Bronze", "dbo"),
        "history": "{{ easyfabric_stored_history() }}",
        **references,
    }
    if attachment:
        inputs[attachment] = "{{ easyfabric_pending_attachment() }}"
    return SqlModel(table, about, inputs, steps, f"{final}\nwhere exists (select 1 from pending_load)")


def converting_model(
    table: TableObject, plan: SilverPlan, after: Sequence[str], objects: Sequence[TableObject]
) -> SqlModel:
    """Return the model of Silver.his or, without history, Silver.dbo."""
    schema, rows = ("his", "history") if table.keep_history else ("dbo", "delivery")
    inputs = {rows: _all_rows(table, "Bronze", schema)}
    steps = {}
    if table.silver_filter_query is not None:
        if table.keep_history and "Bronze" in table.layers:
            inputs["delivery"] = _all_rows(table, "Bronze", "dbo")
        landed = "delivery" if "delivery" in inputs else f"Bronze.dbo.{plan.dialect.quote(table.name)}"
        others, references = _other_inputs(table, table.silver_filter_query, objects)
        inputs |= references
        scope = plan.scope(landed, "history", others)
        assert scope is not None
        steps["admitted"], rows = plan.admitted(rows, scope), "admitted"

    def keep(name: str, sql: str) -> str:
        steps[name] = sql
        return name

    rows = RulePlan(plan).kept(rows, keep)
    about = "A value that fails to convert is NULL here. The load then raises, or records it in Meta.dbo.rejects."
    return SqlModel(table, about, inputs, steps, plan.converted(rows), after)


def current_model(table: TableObject, plan: SilverPlan) -> SqlModel:
    inputs = {"history": _all_rows(table, "Silver", "his")}
    steps = {"live_rows": plan.by_bronze_key.live("history")}
    return SqlModel(
        table, "The newest version of each key, unless that is a delete.", inputs, steps, plan.current("live_rows")
    )


def load_order_model(members: Sequence[str]) -> str:
    references = "".join(f"-- depends_on: {{{{ ref('{name}') }}}}\n" for name in members)
    config = "{{ config(materialized='load_order', database='Meta', schema='load_order') }}"
    return f"-- {signature(None)}\n{config}\n{references}\nselect true as is_reached\n"


def _other_inputs(
    table: TableObject, query: SparkSql | None, objects: Sequence[TableObject]
) -> tuple[Tables, dict[str, str]]:
    """Return the other objects' tables that a filter reads, and the named queries that refer to them."""
    tables, inputs = {}, {}
    for other in other_tables(query.text if query else None, table.name, objects):
        name = model_name(other.table, "Bronze", other.schema)
        tables[other.name] = other.for_filter(dialect_for(table), f"all_{name}")
        inputs[f"all_{name}"] = _all_rows(other.table, "Bronze", other.schema)
    return tables, inputs


def _all_rows(table: TableObject, layer: Layer, schema: str) -> str:
    if layer in table.layers:
        return f"select * from {{{{ ref('{model_name(table, layer, schema)}') }}}}"
    return f"select * from {{{{ source('bronze_{schema}', '{table.name}') }}}}"


def _sql(
    table: TableObject,
    about: str,
    inputs: Mapping[str, str],
    steps: Mapping[str, str],
    final: str,
    after: Sequence[str],
) -> str:
    # Spark's SQL holds users' expressions as they wrote them, and is not in the dialect that the project is linted in.
    if table.engine_traits.runs_spark_sql:
        steps, unchecked = {name: _indented(sql) for name, sql in steps.items()}, "all"
    else:
        steps = {name: with_line_breaks(sql, INDENT) for name, sql in steps.items()}
        final, unchecked = with_line_breaks(final), _UNCHECKED_RULES
    # An input that no step reads must still be built first.
    read = set(re.findall(r"\w+", " ".join((*steps.values(), final)))) if "delivery" in inputs else set(inputs)
    unread = "".join(
        f"-- depends_on: {sql.removeprefix('select * from ')}\n"
        for name, sql in inputs.items()
        if name not in read and "ref(" in sql
    )
    inputs = {name: sql for name, sql in inputs.items() if name in read or "ref(" not in sql}
    bodies = {name: f"    {sql}" for name, sql in inputs.items()} | {n: without_jinja(sql) for n, sql in steps.items()}
    named = ",\n\n".join(f"{name} as (\n{body}\n)" for name, body in bodies.items())
    waits = "".join(f"-- depends_on: {{{{ ref('{name}') }}}}\n" for name in after)
    header = f"-- {signature(table)}\n-- {about}\n-- noqa: disable={unchecked}\n{unread}{waits}"
    return f"{header}\nwith {named}\n\n{without_jinja(final)}\n"


def _indented(sql: str) -> str:
    """Indent the SQL. A line that begins inside a literal stays as it is."""
    lines, quotes = [], 0
    for line in sql.split("\n"):
        lines.append(f"    {line}" if line and quotes % 2 == 0 else line)
        quotes += line.count("'")
    return "\n".join(lines)
