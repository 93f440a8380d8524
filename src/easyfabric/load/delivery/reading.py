"""Read a delivery, and stage its rows as the landing table will hold them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import filterfalse

from easyfabric.engines.engine import as_text, count
from easyfabric.errors import DeliveryRefused
from easyfabric.lake.parquet.stage import Staged, stage
from easyfabric.lake.snapshot import Snapshot
from easyfabric.lake.write.column_copy import only_columns
from easyfabric.load.bronze.other_objects import VALUE_ERRORS, open_other_tables
from easyfabric.load.delivery.bad_rows import check_bad_rows
from easyfabric.load.delivery.doubts import refuse_doubts
from easyfabric.load.delivery.feed_files import read_feed
from easyfabric.load.delivery.filtered_deletes import with_needed_deletes
from easyfabric.load.delivery.staged_parts import StagedParts
from easyfabric.load.delivery.stored_rows import StoredRows
from easyfabric.load.delivery.text_hints import report_text_that_needs_a_setting
from easyfabric.load.erasure.erased_keys import read_erased_keys
from easyfabric.load.step import Step
from easyfabric.metadata.feeds import POSITION
from easyfabric.metadata.model import STAMP
from easyfabric.sources import RowRequest, SourceFile
from easyfabric.sources.binding import Binder
from easyfabric.sources.connections import connector_of
from easyfabric.sources.model import BadRow, Doubt
from easyfabric.sparksql import Guarded, cause_of
from easyfabric.sql.dialect import DUCKDB
from easyfabric.sql.landing import ROW_ORDER, LandingPlan
from easyfabric.sql.versions import Versions
from easyfabric.wording import counted

# Passes a source's rows to the request, as `Connector.read` does.
Reader = Callable[[RowRequest[Staged]], Iterable[tuple[SourceFile | None, Staged]]]


@dataclass(frozen=True)
class StagedDelivery:
    staged: Staged
    source_in: int
    filtered: int
    files: list[str]
    files_skipped: list[str]
    # The staged rows with ROW_ORDER, where the plan numbers them.
    in_order: str = ""
    # What sql/attachment.py describes.
    attachment: Staged | None = None
    # For a cursor load, the values of the fields of `Delivery` with these names.
    definition: int = 0
    cursor_history_token: int = 0
    # For `FeedFormat: delta`, its `source_version` and `source_mark`.
    source_position: tuple[int, int] = (0, 0)
    # Why its feed could not be read, so that the changes since the last load are one version.
    feed_gap: str = ""
    bad_rows: Sequence[BadRow] = ()
    # Selects, as rejects, the late events that were dropped before landing.
    late: str | None = None
    # The source's columns that were not read.
    undeclared: Sequence[str] = ()
    # The columns in which SourceFilterQuery dropped the last value of a key that it had let in.
    outdated_columns: Sequence[str] = ()
    # Selects POSITION and ROW_ORDER of erased people's events, since one of them may begin or end a snapshot.
    erased_places: str | None = None

    @property
    def is_complete(self) -> bool:
        """Whether every row was read, so that an absent key is one that the source no longer has."""
        return not self.files_skipped and not self.bad_rows

    @property
    def with_erased_places(self) -> str:
        return f"(from {self.in_order} union all by name {self.erased_places})" if self.erased_places else self.in_order

    @property
    def deduplicated(self) -> int:
        return self.source_in - self.filtered - self.staged.rows


def with_added_events(step: Step, read: StagedDelivery, rows: str, added: int) -> StagedDelivery:
    """Stage `rows` in place of the delivery's. They have ROW_ORDER, and `added` events that no file has."""
    types = read.staged.types
    staged = stage(step.con, f"select {DUCKDB.listed(types)} from {rows}", step.folder, types)
    return replace(read, staged=staged, in_order=rows, source_in=read.source_in + added)


def origin_of(step: Step, names: Sequence[str]) -> str:
    if not names:
        return step.table.source_table
    others = f" with {counted(len(names) - 1, 'other file')}" if len(names) > 1 else ""
    return "/".join(filter(None, (step.table.bronze_folder, names[0]))) + others


def read_delivery(
    step: Step, plan: LandingPlan, files: Sequence[SourceFile], history: Snapshot | None, reader: Reader | None = None
) -> StagedDelivery:
    """Read the delivery, apply its expressions and filter, and stage the rows. A database has no `files`."""
    table = step.table
    loaded: list[str] = []
    bad_rows: list[BadRow] = []
    unread: set[str] = set()
    doubts: list[Doubt] = []
    erased = read_erased_keys(step)
    parts = StagedParts(step, plan, erased.cleaned_columns)
    request = RowRequest(
        con=step.con,
        table=table,
        config=step.lakehouse.config,
        fields=plan.fields,
        files=files,
        consume=parts.stage,
        hold=parts.hold if len(files) > 1 else None,
        rows_in=lambda part: part.rows,
        reject=bad_rows.append,
        undeclared=unread,
        doubts=doubts,
        warn=step.warn,
        disclosure=step.disclosure,
        stored=StoredRows(step, history),
    )
    reader = reader or (partial(read_feed, step) if table.feed_format else connector_of(table).read)
    for file, part in reader(request):
        parts.add(part)
        if file:
            loaded.append(file.name)
    names_read, every_row = set(loaded), parts.together()
    skipped = [file.name for file in files if file.name not in names_read] if len(loaded) < len(files) else []
    source_in = every_row.rows
    # Erased people go first, so that no later message quotes them.
    read = erased.filtered(step, every_row)
    origin = origin_of(step, loaded)
    check_bad_rows(step, bad_rows)
    refuse_doubts(step, plan, doubts, plan.computed(read.relation), history)
    # A query of the keys alone leaves declared columns unread too.
    undeclared = sorted(filterfalse(Binder(plan.fields).declares, unread))
    if files:
        report_text_that_needs_a_setting(step, read.relation, origin)
    if not plan.expressions and not table.source_filter_query and read.types == plan.types:
        return StagedDelivery(
            read, source_in, source_in - read.rows, loaded, skipped, bad_rows=bad_rows, undeclared=undeclared
        )
    refuse_failing_expressions(step, plan.expressions, read.relation, origin)
    rows, kept = plan.computed(read.relation), read.rows
    if plan.expressions and (is_erased := erased.condition(plan.types)):
        # An expression may make the key.
        rows, kept = step.duckdb.spool(f"select * from {rows} where not {is_erased}")
    places = None
    if kept < source_in and table.feed_traits and table.feed_traits.has_replays:
        order = DUCKDB.quote(ROW_ORDER)
        places = f"select {POSITION}, {order} from {every_row.relation} anti join {rows} using ({order})"
    if table.source_filter_query and not plan.completes_events:
        rows, kept = filtered(step, plan, rows, history, origin)
    if plan.deduplicates:
        _refuse_unreadable_sequences(step, plan, rows, origin)
        rows = plan.last_of_each_key(rows)
    if not plan.expressions and rows == plan.computed(read.relation):
        staged = only_columns(read, plan.types)
    else:
        staged = stage(step.con, f"select {DUCKDB.listed(plan.types)} from {rows}", step.folder, plan.types)
    return StagedDelivery(
        staged,
        source_in,
        source_in - kept,
        loaded,
        skipped,
        rows,
        bad_rows=bad_rows,
        undeclared=undeclared,
        erased_places=places,
    )


def _refuse_unreadable_sequences(step: Step, plan: LandingPlan, rows: str, origin: str) -> None:
    """A sequence that does not convert would lose to any other, and keepone would keep the wrong row."""
    table = step.table
    key = DUCKDB.listed(table.key)
    repeated = f"(select {key} from {rows} group by {key} having count(*) > 1)"
    for column, typed in zip(table.sequence_columns, plan.typed_sequence, strict=True):
        unreadable = f"(select * from {rows} where {typed.failed})"
        disputed, names = Versions(DUCKDB, table.key).with_keys_of(unreadable, repeated), [*table.key, column.name]
        for row in step.duckdb.rows(f"select {DUCKDB.listed(names)} from ({disputed}) limit 1"):
            raise DeliveryRefused(
                f"{origin}: keepone cannot choose a row by the sequence {column.name}, which is not a {column.type} in "
                f"{step.disclosure.row(names, row)}. Correct the source, or the column's type in {table.place.file}."
            )


def refuse_failing_expressions(step: Step, expressions: Mapping[str, Guarded], read: str, origin: str) -> None:
    if not expressions:
        return
    counts = ", ".join(f"count(*) filter ({expression.failed})" for expression in expressions.values())
    (failures,) = step.duckdb.rows(f"select {counts} from {read}")
    for (name, expression), failed in zip(expressions.items(), failures, strict=True):
        if failed:
            inputs = DUCKDB.listed(expression.reads) or "null"
            (row,) = step.duckdb.rows(f"select {inputs} from {read} where {expression.failed} limit 1")
            example = step.disclosure.row([used.removeprefix("source ") for used in expression.reads], row)
            raise DeliveryRefused(
                f"{origin}: the SourceExpression of {name} fails on {counted(failed, 'row')}, such as {example}. "
                f"Correct the source, or handle that value in {step.table.place.file} (try_cast gives NULL)."
            )


def filtered(step: Step, plan: LandingPlan, rows: str, history: Snapshot | None, origin: str) -> tuple[str, int]:
    table, engine = step.table, step.duckdb
    assert table.source_filter_query is not None
    others = open_other_tables(step, engine, table.source_filter_query.text)
    scope = plan.source_scope(rows, as_text(engine, history, [*plan.types, STAMP]), others)
    assert scope is not None
    refusal = partial(
        "{0}: SourceFilterQuery ({1}) fails on {2}. Correct the source, or let the filter handle that value "
        "(try_cast gives NULL).".format,
        origin,
        table.source_filter_query.place,
    )
    try:
        if failed := count(engine, rows, scope.failed):
            (row,) = engine.rows(f"select * from {rows} as candidate where {scope.failed} limit 1")
            raise DeliveryRefused(
                refusal(f"{counted(failed, 'row')}, such as {step.disclosure.row(list(plan.types), row)}")
            )
        kept = engine.spool(f"select * from {rows} as candidate where {scope.value}")
        if table.load_traits.is_feed:
            kept = with_needed_deletes(step, rows, scope, kept, history, origin)
    except VALUE_ERRORS as error:
        cause = step.disclosure.error(error, cause_of(error))
        raise DeliveryRefused(refusal(f"a delivered row: {cause}")) from None
    if unreadable := sum(engine.rows(query)[0][0] for query in scope.unreadable):
        step.warn(f"SourceFilterQuery failed on {counted(unreadable, 'old row')}, which count as out of its scope.")
    return kept
