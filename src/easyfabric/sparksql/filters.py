"""Translates filters. A filter is a predicate on the row `candidate`, or a SELECT of the values in scope."""

from collections.abc import Mapping, Sequence

from sqlglot import exp

from easyfabric.sparksql.coercion import comparable
from easyfabric.sparksql.contract import Filter, FilterTable, own_name
from easyfabric.sparksql.expressions import attempt, bounded_depth, failure_of
from easyfabric.sparksql.operators import condition
from easyfabric.sparksql.queries.rows import FromItem, QueryScope, RowTranslator, cell
from easyfabric.sparksql.queries.select import translate_query
from easyfabric.sparksql.syntax import parse
from easyfabric.sparksql.translator import column_value, unknown
from easyfabric.sparksql.values import Value, parse_type
from easyfabric.sqltext import quote


def translate_filter(text: str, names: Mapping[str, str], tables: Mapping[str, FilterTable], ansi: bool) -> Filter:
    tree = parse(text)
    scope = QueryScope(tables, ansi, translate_query)
    columns = {name: column_value(stored, "candidate.") for name, stored in names.items()}
    with bounded_depth():
        if isinstance(tree, exp.Query):
            return _match(tree, names, scope)
        translator = RowTranslator(scope, [FromItem(own_name(tables), columns, (), "candidate")])
        test = condition(translator.value(tree), "A filter")
    value = translator.close(f"coalesce({attempt(test)}, false)")
    failed = "false" if test.safe else translator.close(failure_of(test))
    is_false = translator.close(f"coalesce(not ({attempt(test)}), false)")
    reads = tuple(names[name] for name, column in columns.items() if column.sql in value + failed)
    bare = translator.close(test.sql) if test.safe else "true"
    return Filter(value, failed, translator.volatile, tuple(scope.unreadable), is_false, reads, bare)


def matched_columns(results: Sequence[str], names: Mapping[str, str], has_star: bool) -> dict[int, str]:
    """Map the position of each result column to the stored column that it is matched with.

    A `*` that gives all the object's columns may bring others along, such as the stamp. They are left out.
    """
    matched = {index: names[name.lower()] for index, name in enumerate(results) if name.lower() in names}
    is_whole_row = has_star and set(matched.values()) == set(names.values())
    for index, name in enumerate(results):
        if index not in matched and not is_whole_row:
            remedy = "Each result column of a filter names a column of the object: give it that name with AS."
            raise unknown("column for the result", name or f"number {index + 1}", list(names), remedy)
    return matched


def compared_type(result_type: str, ansi: bool) -> str:
    """Return the type in which Spark compares Bronze text with a result of this type."""
    if result_type == "void":
        return "string"
    return str(comparable(column_value("text"), Value("result", parse_type(result_type)), ansi)[0].type)


def _match(tree: exp.Query, names: Mapping[str, str], scope: QueryScope) -> Filter:
    query = scope.query(tree)
    matched = matched_columns([name for name, _ in query.columns], names, tree.is_star)
    tests, failures, texts = [], [], []
    for index, stored in matched.items():
        result = cell("in_scope", index, query.columns[index][1])
        own, wanted = comparable(column_value(stored, "candidate."), result, scope.ansi)
        tests.append(f"{attempt(own)} is not distinct from {wanted.sql}")
        failures += [] if own.safe else [failure_of(own)]
        texts += [f"{wanted.sql} as {quote(stored)}"] if own.sql == column_value(stored, "candidate.").sql else []
    found = f"exists (select 1 from ({query.sql}) as in_scope where {' and '.join(tests)})"
    failed = f"({' or '.join(failures)})" if failures else "false"
    return Filter(
        f"({found} and not {failed})" if failures else found,
        failed,
        volatile=True,
        unreadable=tuple(scope.unreadable),
        reads=tuple(matched.values()),
        values=f"select distinct {', '.join(texts)} from ({query.sql}) as in_scope" if len(texts) == len(tests) else "",
    )
