"""Which members of a dimension came from the people to erase.

The dimension's SQL runs with their rows and without them. A member that is removed by mistake loses its number for
good, so one that only depends on them, such as their supplier's product, loses its values and nothing else.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

import duckdb

from easyfabric.catalog.query_inputs import path_of
from easyfabric.catalog.views import layer_named
from easyfabric.engines.engine import count
from easyfabric.errors import EasyFabricError
from easyfabric.lake.snapshot import Snapshot
from easyfabric.load.erasure.spellings import under_later_settings, usual
from easyfabric.load.models.dimension.settings import UNKNOWN_MEMBER
from easyfabric.load.models.dimension_state import DimensionState
from easyfabric.load.models.query_input import Input, Path
from easyfabric.load.step import Step
from easyfabric.metadata.model import STAMP, Column, Project
from easyfabric.operations.erase.dimension_query import DimensionQuery, member_texts, opened_query
from easyfabric.operations.erase.subjects import Subjects, any_is_among
from easyfabric.operations.followers import objects_read
from easyfabric.operations.stored_models import Model
from easyfabric.sql.dialect import DUCKDB
from easyfabric.sql.silver import SilverPlan
from easyfabric.sqltext import quote

# The SQL may leave some rows out, so their keys are tried in several.
_ROWS_TO_TRY = 20
_NO_MEMBERS = """(select '' as "member text", '' as "version text" where false)"""


@dataclass(frozen=True)
class TheirMembers:
    # Queries of the texts of the members to remove, and of the versions that lose their values.
    removed: str
    blanked: str
    rows: int
    # Whether a member stays that may be theirs.
    is_uncertain: bool
    # A query of the texts of such members. They are listed, as nothing else would tell once the values are gone.
    in_doubt: str


@dataclass(frozen=True)
class _Runs:
    """The members that the SQL gives with every row, without theirs, and with theirs alone."""

    inputs: list[Input]
    with_them: str = _NO_MEMBERS
    without_them: str = _NO_MEMBERS
    only_them: str = _NO_MEMBERS
    # Whether the business key is made of another object's key.
    is_borrowed: bool = False
    # Whether a member comes from a model's rows that have their key in some column, and cannot be told to be theirs.
    has_suspects: bool = False
    # The members that other people's rows would give, if they had the keys that are erased.
    with_their_keys: str = _NO_MEMBERS
    # The members that their rows would give, if no filter or rule kept any out of Silver.
    unfiltered: str = _NO_MEMBERS


@dataclass(frozen=True)
class MemberFinder:
    step: Step
    subjects: Subjects
    project: Project
    models: Mapping[Path, Model] | None

    def find(self, path: Path, table: Snapshot, dimension: DimensionState) -> TheirMembers | None:
        """Return None for a dimension that does not read the object."""
        step, names = self.step, objects_read(self.step, self.project, table)
        runs = self._runs(table, dimension, names)
        inputs = runs.inputs if runs else []
        is_fed = self._reads_object(path) or any(map(self._is_own, inputs)) or step.table.name in names.values()
        if not is_fed and not (any(map(self._may_hold_them, inputs)) if runs else self._reads_object(path) is None):
            return None
        types = {name: kind for name, kind in table.types.items() if name != dimension.number}
        key_types = {name: types[name] for name in dimension.business_key}
        is_only_source = all(map(self._is_own, inputs)) if runs else self._reads_nothing_else(path)
        by_key = self._by_key(path, types, key_types, is_sure=is_only_source) or "false"
        key_is_value = self.subjects.value_condition(key_types)
        if not runs and is_fed:
            key_is_value += f" or ({self.subjects.value_condition(types)} and {self._made_of_own_value(key_types)})"
        stored, _ = step.duckdb.spool(
            f"select {member_texts(dimension)}, {by_key} as has_key, {self._made_of_key(key_types)} as is_like_key, "
            f"{self.subjects.value_condition(types)} as has_values, {key_is_value} as key_is_value "
            f"from {step.duckdb.relation(table)} where {quote(dimension.number)} != {UNKNOWN_MEMBER}"
        )
        given = runs or _Runs([])

        def is_in(members: str, text: str) -> str:
            return f'"{text} text" in (select "{text} text" from {members})'

        erased = self.subjects.erased
        listed = [each for each in erased.places if self.subjects.is_repeated and path_of(*each.table) == path]
        was_in_doubt = erased.is_among(listed, "doubt", '"member text"')
        was_in_doubt += f" and not {is_in(given.without_them, 'member')} and not {given.is_borrowed}"
        is_settled = f"({was_in_doubt} and {is_in(given.with_their_keys, 'member')})"
        # History accounts for everybody else's members. So a member that it does not give is from an earlier erasure.
        has_history = bool(runs and is_only_source and step.table.keep_history)
        is_left_over = f"(is_like_key and ({has_history} or {is_in(given.with_their_keys, 'member')}))"
        touched = f"({is_in(given.with_them, 'version')} or has_key or has_values or {is_left_over}) "
        touched += f"and not {is_in(given.without_them, 'version')}"
        theirs = f"(has_key or is_like_key or {is_in(given.only_them, 'member')} or (key_is_value and {is_fed})"
        theirs += f" or (has_values and {is_in(given.unfiltered, 'member')}))"
        theirs += f" and not {is_in(given.without_them, 'member')} and not {given.is_borrowed}"
        removed, members = step.duckdb.spool(
            f'select "member text" from {stored} where ({touched} and {theirs}) or {is_settled}'
        )
        blanked = f"(from {stored} where {touched} and not {is_in(removed, 'member')})"
        has_suspects = runs.has_suspects if runs else count(step.duckdb, stored, "is_like_key")
        is_uncertain = bool(
            (count(step.duckdb, blanked, "key_is_value") and not given.is_borrowed)
            or (has_suspects and not members)
            # A build may mend the SQL, which then tells whether these are theirs or only depend on them.
            or (not runs and is_fed and dimension.query and count(step.duckdb, blanked))
        )
        return TheirMembers(
            f"from {removed}",
            f'select "version text" from {blanked}',
            count(step.duckdb, stored, is_in(removed, "member")) + count(step.duckdb, blanked),
            is_uncertain or bool(count(step.duckdb, stored, f"{was_in_doubt} and not {is_in(removed, 'member')}")),
            f'select "member text" from {blanked} where {is_uncertain}',
        )

    def _runs(self, table: Snapshot, dimension: DimensionState, names: Mapping[str, str]) -> _Runs | None:
        """Return None if the SQL is unknown, or fails outside dbt."""
        downstream = {path: model for path, model in (self.models or {}).items() if self._reads_object(path)}
        with (
            suppress(duckdb.Error, EasyFabricError),
            opened_query(self.step, table, dimension, downstream, names) as query,
        ):
            if dimension.query is None:
                return None
            if not any(self._is_own(each) or self._may_hold_them(each) for each in query.inputs):
                return _Runs(query.inputs)
            with_them = self._ever_given(query, lambda each: "true")
            without_them = self._ever_given(query, lambda each: f"not {self._theirs(each, or_values=True)}")
            only_them = self._ever_given(query, lambda each: self._theirs(each, if_none="true"))
            runs = _Runs(query.inputs, with_them, without_them, only_them, self._is_borrowed(query))
            runs = replace(runs, unfiltered=self._unfiltered(query))
            return replace(runs, has_suspects=self._has_suspects(query), with_their_keys=self._with_their_keys(query))
        return None

    def _ever_given(self, query: DimensionQuery, condition: Callable[[Input], str]) -> str:
        """A dimension keeps its members, so every version of the object's rows may have given one."""

        def every_version(each: Input) -> str:
            layer = layer_named(each.path[0])
            history = self.step.open(layer, "his") if layer and self._is_own(each) and each.path[1] == "dbo" else None
            versions = f"(from {self.step.duckdb.relation(history)} where {quote(STAMP)} > 0)" if history else each.rows
            return f"select {DUCKDB.listed(each.types)} from {versions} where {condition(each)}"

        results = [query.members(lambda each: f"from {each.rows} where {condition(each)}")]
        # The SQL may count on one row for each key.
        with suppress(duckdb.Error):
            results.append(query.members(every_version))
        return f"({' union all '.join(f'from {result}' for result in results)})"

    def _unfiltered(self, query: DimensionQuery) -> str:
        """A member outlasts its rows in Silver, which a later filter or rule may keep out."""

        def rows_of(each: Input) -> str:
            if not self._is_own(each) or each.path[0] == "bronze":
                return f"from {each.rows} where {self._theirs(each, if_none='true')}"
            versions = f"(from {self.subjects.rows} where coalesce({quote(STAMP)} > 0, true))"
            converted = SilverPlan(self.step.table, DUCKDB).converted(versions, in_lists=True)
            return f"select {DUCKDB.listed(each.types)} from ({converted})"

        with suppress(duckdb.Error, EasyFabricError):
            return query.members(rows_of)
        return _NO_MEMBERS

    def _with_their_keys(self, query: DimensionQuery) -> str:
        """Without history, no row is left of a person whom the source has dropped, but the dimension keeps them."""
        key = [column for column in self.step.table.bronze_columns if column.is_key]

        def rows_of(each: Input) -> str:
            if not self._is_own(each):
                return f"from {each.rows}"
            texts = ", ".join(f"{usual(column)} as {quote(column.name)}" for column in key)
            keys = (f"try_cast(theirs.{quote(c.name)} as {each.types[c.name]}) as {quote(c.name)}" for c in key)
            return (
                f"select others.* replace ({', '.join(keys)}) from (from {each.rows} limit {_ROWS_TO_TRY}) as others, "
                f"(select distinct {texts} from {self.subjects.primary_keys}) as theirs"
            )

        with suppress(duckdb.Error, KeyError):
            if key and (self.subjects.is_repeated or not self.step.table.keep_history):
                return query.members(rows_of)
        return _NO_MEMBERS

    def _is_borrowed(self, query: DimensionQuery) -> bool:
        """Give the other objects new keys, and see whether every column of the business key follows them."""
        keys = {table.name: table.key for table in self.project.objects if table.name != self.step.table.name}

        def with_new_keys(each: Input) -> str:
            moves = {"VARCHAR": "{} || '~'", **dict.fromkeys(("SMALLINT", "INTEGER", "BIGINT"), "-1 - {}")}
            names = [name for name in keys.get(each.path[2], ()) if each.types.get(name) in moves]
            moved = ", ".join(f"{moves[each.types[name]].format(quote(name))} as {quote(name)}" for name in names)
            return f"select * replace ({moved}) from {each.rows}" if moved else f"from {each.rows}"

        with suppress(duckdb.Error):
            if any(each.path[2] in keys for each in query.inputs):
                before, after = query.members(), query.members(with_new_keys)
                names = map(quote, query.dimension.business_key)
                new = (f"(select {name} from {after} except select {name} from {before})" for name in names)
                return all(count(self.step.duckdb, values) for values in new)
        return False

    def _theirs(self, table: Input, *, or_values: bool = False, if_none: str = "false") -> str:
        """Return SQL for their rows in an input. `if_none` stands for it in a table that cannot have any."""
        if self._is_own(table):
            return self.subjects.row_condition(table.types, is_bronze=table.path[0] == "bronze")
        if not self._may_hold_them(table):
            return if_none
        by_key = self._by_key(table.path, table.types, table.types, is_sure=self._has_same_keys(table)) or "false"
        return f"({by_key} or {self.subjects.value_condition(table.types)})" if or_values else by_key

    def _by_key(self, path: Path, types: Mapping[str, str], key: Mapping[str, str], *, is_sure: bool) -> str | None:
        """A column with the key's name may hold other numbers, so the row must have another value of theirs too."""
        subjects = self.subjects
        if (is_listed := subjects.erased.condition(key, is_bronze=False)) is None or is_sure:
            return is_listed
        evidence = [subjects.value_condition(types)]
        if self._reads_object(path):
            columns = {column.name.lower() for column in self.step.table.bronze_columns if not column.is_key}
            alike = [quote(name) for name in types if name.lower() in columns]
            # The number keeps a value from matching that of another column.
            if cells := [f"'{number} ' || cast({name} as varchar)" for number, name in enumerate(alike)]:
                theirs = f"(select unnest([{', '.join(cells)}]) as value from {subjects.rows})"
                evidence.append(any_is_among(cells, theirs))
        return f"coalesce({is_listed} and ({' or '.join(evidence)}), false)"

    def _has_same_keys(self, table: Input) -> bool:
        key, current = DUCKDB.listed(self.step.table.key), self.step.open("Silver", "dbo")
        if key and current and self._reads_nothing_else(table.path):
            ours, theirs = (f"select {key} from {rows}" for rows in (self.step.duckdb.relation(current), table.rows))
            with suppress(duckdb.Error):
                return not count(self.step.duckdb, f"(({ours} except {theirs}) union ({theirs} except {ours}))")
        return False

    def _has_suspects(self, query: DimensionQuery) -> bool:
        def suspects(table: Input) -> str:
            if not self._may_hold_them(table):
                return "false"
            by_name = self.subjects.erased.condition(table.types, is_bronze=False)
            return f"({by_name or self._made_of_key(table.types)} and not {self._theirs(table)})"

        if not any(map(self._may_hold_them, query.inputs)):
            return False
        given, kept = query.members(), query.members(lambda each: f"from {each.rows} where not {suspects(each)}")
        return bool(count(self.step.duckdb, f"(from {given} except from {kept})"))

    def _made_of_key(self, key_types: Mapping[str, str]) -> str:
        """Return SQL for a row that has each part of their key in these columns, as in C-7 or md5('7')."""
        key = [column for column in self.step.table.bronze_columns if column.is_key]
        return f"({' and '.join(_made_of(key_types, each, self.subjects.primary_keys) for each in key) or 'false'})"

    def _made_of_own_value(self, key_types: Mapping[str, str]) -> str:
        """Return SQL for a row whose key has what only they have in a part of their key, or in a column of its name."""
        subjects, names = self.subjects, {name.lower() for name in key_types}
        tests = []
        for column in (each for each in self.step.table.bronze_columns if each.is_key or each.name.lower() in names):
            shared = f"select {usual(column)} from {subjects.others()} where {usual(column)} is not null"
            tests.append(_made_of(key_types, column, f"(from {subjects.rows} where {usual(column)} not in ({shared}))"))
        return f"({' or '.join(tests) or 'false'})"

    def _is_own(self, table: Input) -> bool:
        return table.path[0] in ("bronze", "silver") and table.path[2] == self.step.table.name

    def _may_hold_them(self, table: Input) -> bool:
        is_object = table.path[0] in ("bronze", "silver") and any(table.path[2] == t.name for t in self.project.objects)
        return not is_object and self._reads_object(table.path) is not False

    def _reads_object(self, path: Path) -> bool | None:
        """Return None where no manifest tells."""
        model = (self.models or {}).get(path)
        return self.step.table.name in model.objects if model else None

    def _reads_nothing_else(self, path: Path) -> bool:
        model = (self.models or {}).get(path)
        return model is not None and model.objects == {self.step.table.name}


def _made_of(key_types: Mapping[str, str], column: Column, rows: str) -> str:
    """Return SQL for a row that has, in these columns, a value of `column` in `rows`."""
    cells, cell = ", ".join(f"cast({quote(name)} as varchar)" for name in key_types), '"one cell"'
    pieces = (
        rf"flatten(list_transform([{cells}], lambda {cell}: [{cell}, regexp_replace({cell}, '^\D*0*', ''), "
        rf"regexp_replace({cell}, '^\w*\W', '')] || regexp_split_to_array({cell}, '[\W_]')))"
    )
    # The SQL may trim a text key, or cast it to a number or a date.
    spellings = ", ".join([quote(column.name), usual(column), *under_later_settings(column).values()])
    forms = f"select unnest([text, md5(text), sha256(text)]) from (select unnest([{spellings}]) as text from {rows})"
    return f"exists (from unnest({pieces}) as pieces (piece) where piece in ({forms}))"
