"""Arrays, maps and structs."""

from easyfabric.sparksql.casts import cast
from easyfabric.sparksql.coercion import implicit, unify, wider
from easyfabric.sparksql.contract import TranslationError, unsupported
from easyfabric.sparksql.functions.registry import Call, Family
from easyfabric.sparksql.values import (
    BOOLEAN,
    DATE,
    INT,
    STRING,
    TIMESTAMP,
    VOID,
    Type,
    Value,
    array_of,
    render,
    text_value,
)
from easyfabric.sqltext import quote

family = Family("Arrays, maps and structs")
_OVER_ITEMS = ("transform", "filter", "exists", "forall")
HIGHER_ORDER = (
    *_OVER_ITEMS,
    "aggregate",
    "reduce",
    "array_sort",
    "zip_with",
    "map_zip_with",
    "map_filter",
    "transform_keys",
    "transform_values",
)


def lambda_of(call: Call, index: int, *parameters: Type) -> Value:
    """Return an argument that must be a lambda with exactly these parameters."""
    if call[index].type.kind != "lambda":
        raise call.mismatch(index, "a lambda")
    body: Value = call[index].constant(*parameters, folding=True)
    return body


def map_key(value: Value, key: Value, ansi: bool) -> Value:
    of = value.type.key_type
    if of != STRING and wider(of, key.type, ansi, strings=False) != of:
        raise unsupported(f"A key of type {key.type} in a map with keys of type {of}")
    return implicit(key, of, ansi, "A key")


def field_of(value: Value, name: str) -> Value:
    of = value.type
    if of.kind == "map" and of.key_type == STRING:
        return render("map_extract_value($0, $1)", of.element, value, text_value(name))
    struct = of.element if of.kind == "array" else of
    for stored, member in zip(struct.names, struct.members, strict=False):
        if stored.lower() == name.lower():
            if of.kind == "array":
                return render("list_transform($0, lambda x: x[$1])", array_of(member), value, text_value(stored))
            return render("struct_extract($0, $1)", member, value, text_value(stored))
    raise TranslationError(f"A value of type {of} has no field {name}. Put a name that holds a dot in backticks.")


def subscript(value: Value, index: Value, ansi: bool) -> Value:
    if value.type.kind == "struct" and isinstance(index.constant, str):
        return field_of(value, index.constant)
    if value.type.kind == "map":
        return render("map_extract_value($0, $1)", value.type.element, value, map_key(value, index, ansi))
    if value.type.kind != "array" or not index.type.is_integral:
        raise TranslationError(f"A value of type {value.type} cannot be indexed with {index.type}. Check the brackets.")
    place = "if($1 < 0, 2147483648, $1::bigint + 1)"
    if isinstance(index.constant, int) and 0 <= index.constant < 2**31:
        place = str(index.constant + 1)
    sql = f"spark_element($0, {place}, {str(ansi).lower()})"
    return render(sql, value.type.element, value, cast(index, INT, "ansi"))


@family.function("element_at try_element_at", 2, 2)
def element_at(call: Call) -> Value:
    if call[0].type.kind == "map":
        return subscript(call[0], call[1], call.ansi)
    if call[1].type.kind not in ("tinyint", "smallint", "int"):
        raise call.mismatch(1, "an int")
    sql = f"spark_element($0, $1, {str(call.strict).lower()})"
    return render(sql, call.array(0).type.element, call[0], call.typed(1, INT))


@family.function("get", 2, 2)
def get(call: Call) -> Value:
    return subscript(call.array(0), call.typed(1, INT), ansi=False)


@family.function("array", 0, None)
def array(call: Call) -> Value:
    if not len(call):
        return Value("([]::varchar[])", array_of(VOID))
    items = unify(call.arguments, call.ansi, "array")
    return Value(f"list_value({', '.join(item.sql for item in items)})", array_of(items[0].type))


@family.function("size cardinality array_size", 1, 1)
def size(call: Call) -> Value:
    is_map = call[0].type.kind == "map" and call.name != "array_size"
    count = "cardinality($0)::integer" if is_map else "len($0)::integer"
    sql = count if call.ansi or call.name == "array_size" else f"coalesce({count}, -1)"
    return render(sql, INT, call[0] if is_map else call.array(0))


def _simple_array(call: Call, index: int = 0) -> Value:
    if not call.array(index).type.element.is_atomic:
        raise unsupported(f"{call.name} of {call[index].type}")
    return call[index]


def _alike(call: Call, other: Type) -> Type:
    """Return the element type of the first argument, widened to hold `other`."""
    element = _simple_array(call).type.element
    common = wider(element, other, call.ansi, strings=False)
    takes_null = call.name in ("array_append", "array_prepend")
    if (
        common is None
        or (other.kind == "void" and not takes_null)
        or (common.kind == "decimal" and other not in (element, VOID))
    ):
        raise call.mismatch(1, f"values of type {element}")
    return common


def _with_element(names: str, sql: str, result: Type | None) -> None:
    @family.function(names, 2, 2)
    def translate(call: Call) -> Value:
        of = _alike(call, call[1].type)
        items = cast(call[0], array_of(of), call.mode)
        return render(sql, result or items.type, items, cast(call[1], of, call.mode))


def _with_array(names: str, sql: str, result: Type | None = None) -> None:
    @family.function(names, 2, 2)
    def translate(call: Call) -> Value:
        of = array_of(_alike(call, call.array(1).type.element))
        guarded = f"case when $0 is not null and $1 is not null then {sql} end"
        return render(guarded, result or of, cast(call[0], of, call.mode), cast(call[1], of, call.mode))


_with_element(
    "array_contains",
    "case when list_contains($0, $1) then true when list_count($0) = len($0) and $1 is not null then false end",
    BOOLEAN,
)
_with_element(
    "array_position",
    "case when $0 is not null and $1 is not null then coalesce(list_position($0, $1), 0)::bigint end",
    Type("bigint"),
)
_with_element(
    "array_remove", "case when $1 is not null then list_filter($0, lambda x: x is distinct from $1) end", None
)
_with_element("array_append", "case when $0 is not null then list_append($0, $1) end", None)
_with_element("array_prepend", "case when $0 is not null then list_prepend($1, $0) end", None)
_with_array("array_union", "spark_distinct(list_concat($0, $1))")
_with_array("array_intersect", "spark_distinct(list_filter($0, lambda x: list_position($1, x) is not null))")
_with_array("array_except", "spark_distinct(list_filter($0, lambda x: list_position($1, x) is null))")
_with_array(
    "arrays_overlap",
    "case when list_has_any($0, $1) then true "
    "when len($0) * len($1) = 0 or list_count($0) + list_count($1) = len($0) + len($1) then false end",
    BOOLEAN,
)
_ONE_ARRAY = {
    "array_distinct": "spark_distinct($0)",
    "array_compact": "list_filter($0, lambda x: x is not null)",
    "array_min": "list_min($0)",
    "array_max": "list_max($0)",
}


@family.function(" ".join(_ONE_ARRAY), 1, 1)
def one_array(call: Call) -> Value:
    of = _simple_array(call).type
    return render(_ONE_ARRAY[call.name], of.element if call.name in ("array_min", "array_max") else of, call[0])


@family.function("array_sort", 1, 2)
def array_sort(call: Call) -> Value:
    if len(call) == 1:
        return render("list_sort($0, 'asc', 'nulls last')", call[0].type, _simple_array(call))
    of = call.array(0).type
    order = lambda_of(call, 1, of.element, of.element)
    if order.type != INT:
        raise TranslationError(f"The lambda of array_sort must give an int, but gives {order.type}.")
    # An item's place is the number of items before it. Places repeat only if the lambda contradicts itself.
    verdict = f"""spark_checked(0, invoke({order.sql}, "sort other", "sort item"), 'order')"""
    before = f'case when "sort j" = "sort i" then false else {verdict} < ("sort j" < "sort i")::integer end'
    count = f'len(list_filter("sort items", lambda "sort other", "sort j": {before}))'
    places = f'list_transform("sort items", lambda "sort item", "sort i": {count})'
    return Value(f'invoke(lambda "sort items": spark_arranged("sort items", {places}), {call[0].sql})', of)


@family.function("sort_array", 1, 2)
def sort_array(call: Call) -> Value:
    if len(call) == 2 and not isinstance(call[1].constant, bool):
        raise call.mismatch(1, "true or false")
    order = "'asc', 'nulls first'" if len(call) == 1 or call[1].constant else "'desc', 'nulls last'"
    return render(f"list_sort($0, {order})", call[0].type, _simple_array(call))


@family.function("array_join", 2, 3)
def array_join(call: Call) -> Value:
    texts = cast(_simple_array(call), array_of(STRING), call.mode)
    sql = "spark_join($0, $1)"
    if len(call) == 3:
        sql = "case when $2 is not null then spark_join(list_transform($0, lambda x: coalesce(x, $2)), $1) end"
    return render(sql, STRING, texts, *(call.typed(index, STRING) for index in range(1, len(call))))


@family.function("slice", 3, 3)
def slice_(call: Call) -> Value:
    return render("spark_slice($0, $1, $2)", call[0].type, call.array(0), call.typed(1, INT), call.typed(2, INT))


@family.function(" ".join(_OVER_ITEMS), 2, 2)
def higher_order(call: Call) -> Value:
    items = call.array(0)
    if call[1].type.kind != "lambda":
        raise call.mismatch(1, "a lambda, such as x -> trim(x)")
    body: Value = call[1].constant(items.type.element, *([INT] if call.name in ("transform", "filter") else []))
    mapped = Value(f"list_transform({items.sql}, {body.sql})", array_of(body.type))
    if call.name == "transform":
        return mapped
    if body.type != BOOLEAN:
        raise TranslationError(f"The lambda of {call.name} must give a condition, but gives {body.type}.")
    if call.name == "filter":
        return Value(f"list_filter({items.sql}, {body.sql})", items.type)
    decisive = "true" if call.name == "exists" else "false"
    sql = (
        f"case when list_contains($0, {decisive}) then {decisive} when list_count($0) = len($0) then not {decisive} end"
    )
    return render(sql, BOOLEAN, mapped)


@family.function("aggregate reduce", 3, 4)
def aggregate(call: Call) -> Value:
    items, start = call.array(0), call[1]
    if not start.type.is_atomic or start.type.kind == "void" or call[2].type.kind != "lambda":
        raise unsupported(f"{call.name} with anything but an array, a plain value and a lambda")
    step: Value = call[2].constant(start.type, items.type.element, folding=True)
    if step.type != start.type:
        raise TranslationError(f"The lambda of {call.name} gives {step.type}. Cast the start to that type.")
    if len(call) == 3:
        return Value(f"list_reduce({items.sql}, {step.sql}, {start.sql}::{start.type.duckdb})", start.type)
    finish = lambda_of(call, 3, start.type)
    total = f'list_reduce("all items", {step.sql}, {start.sql}::{start.type.duckdb})'
    sql = f'case when "all items" is not null then invoke({finish.sql}, {total}) end'
    return Value(f'invoke(lambda "all items": {sql}, {items.sql})', finish.type)


@family.function("named_struct", 2, None)
def named_struct(call: Call) -> Value:
    names = tuple(call.text(index) for index in range(0, len(call), 2))
    values = call.arguments[1::2]
    if len(set(map(str.lower, filter(None, names)))) != len(values) or len(call) % 2:
        raise TranslationError("named_struct takes pairs of a name and a value, each name once. Correct the call.")
    fields = ", ".join(f"{quote(name)} := {value.sql}" for name, value in zip(names, values, strict=True))
    return Value(f"struct_pack({fields})", Type("struct", members=tuple(value.type for value in values), names=names))


@family.function("sequence", 2, 3)
def sequence(call: Call) -> Value:
    if call[0].type == call[1].type == TIMESTAMP and len(call) == 3 and call[2].type.kind in ("days", "microseconds"):
        counts = "spark_sequence(epoch_us($0), epoch_us($1), $2)"
        stride = cast(call[2], Type("microseconds"), "ansi")
        return render(
            f"list_transform({counts}, lambda x: make_timestamp(x))", array_of(TIMESTAMP), call[0], call[1], stride
        )
    is_dates = call[0].type == call[1].type == DATE
    start, stop, *steps = call.arguments if is_dates else unify(call.arguments, call.ansi, "sequence", strings=False)
    if is_dates and steps and steps[0].type.kind == "months" and (steps[0].constant or 0) > 0:
        months = f"range(0, date_diff('month', $0, $1) + 1, {steps[0].constant})"
        dates = (
            f"list_filter(list_transform({months}, lambda i: ($0 + to_months(i::integer))::date), lambda x: x <= $1)"
        )
        sql = (
            f"case when $0 <= $1 then {dates} when $0 > $1 and spark_fail('the sequence runs backwards') then null end"
        )
        return render(sql, array_of(DATE), start, stop)
    if not (start.type.is_integral or (is_dates and all(step.type.kind == "days" for step in steps))):
        raise unsupported(f"sequence of {start.type} with these steps")
    step = "$2" if steps else "if($1 < $0, -1, 1)"
    first, last = ("0", "($1 - $0)") if is_dates else ("$0", "$1")
    numbers = f"spark_sequence({first}::bigint, {last}::bigint, {step}::bigint)"
    sql = f"list_transform({numbers}, lambda i: $0 + i::integer)" if is_dates else f"{numbers}::{start.type.duckdb}[]"
    return render(sql, array_of(start.type), start, stop, *steps)


@family.function("flatten", 1, 1)
def flatten(call: Call) -> Value:
    if call.array(0).type.element.kind != "array":
        raise call.mismatch(0, "an array of arrays")
    return render("case when list_count($0) = len($0) then flatten($0) end", call[0].type.element, call[0])


@family.function("array_repeat", 2, 2)
def array_repeat(call: Call) -> Value:
    count = "spark_checked($1, if($1 < 1000000, $1, null), 'count')"
    return render(f"list_transform(range({count}), lambda i: $0)", array_of(call[0].type), call[0], call.typed(1, INT))
