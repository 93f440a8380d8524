"""from_json and from_csv, which read text by a schema."""

import re
from collections.abc import Mapping
from typing import Any

from easyfabric.sparksql.casts import cast
from easyfabric.sparksql.contract import TranslationError, unsupported
from easyfabric.sparksql.functions.dates import to_moment
from easyfabric.sparksql.functions.registry import Call, Family
from easyfabric.sparksql.functions.rowwise import first, in_python
from easyfabric.sparksql.rowwise.jackson import Broken, JsonMembers, JsonNumber, read
from easyfabric.sparksql.values import STRING, TIMESTAMP, Type, Value, parse_schema, render, text_value
from easyfabric.sqltext import literal, quote

family = Family("JSON and CSV")
JSON = Type("json")
_FORMATS = {"date": "dateformat", "timestamp": "timestampformat", "timestamp_ntz": "timestampntzformat"}


def options_of(call: Call, index: int, *known: str) -> dict[str, str]:
    """Return the options by their lower-case names."""
    if len(call) <= index:
        return {}
    if not isinstance(call[index].constant, dict):
        raise unsupported(f"{call.name} with options that are not a map of string literals")
    options = {name.lower(): value for name, value in call[index].constant.items()}
    if options.get("mode", "").upper() == "PERMISSIVE":
        del options["mode"]
    for name in options.keys() - {*known, *_FORMATS.values()}:
        raise unsupported(f"The option {name} of {call.name}")
    return options


def json_pointer(name: str) -> str:
    return literal("/" + name.replace("~", "~0").replace("/", "~1"))


def _moment(text: Value, of: Type, options: Mapping[str, str]) -> Value:
    if pattern := options.get(_FORMATS[of.kind]):
        name = {"date": "to_date", "timestamp": "to_timestamp", "timestamp_ntz": "to_timestamp_ntz"}[of.kind]
        return to_moment(Call(name, (text, text_value(pattern)), ansi=False))
    # Spark reads these in the ways of its older versions.
    doubtful = {"date": r"^[+-]?\d+$|GMT", "timestamp": "GMT", "timestamp_ntz": r":.*[A-Za-z+-]"}[of.kind]
    return cast(render(f"spark_unless($0, {literal(doubtful)}, '{of.kind}')", STRING, text), of, "try")


def _from_json(document: Value, of: Type, options: Mapping[str, str]) -> Value:
    """Read JSON that has the shape of the type, with text for every leaf."""
    if of.kind == "binary" or (of.kind == "map" and of.key_type != STRING):
        raise unsupported(f"The type {of} in from_json")
    if of.is_atomic:
        text = render("json_extract_string($0, '$')", STRING, document)
        if not of.is_datetime:
            return cast(text, of, "try")
        leaf = Value('"json text"', STRING, simple=True)
        moment = _moment(leaf, of, options).sql
        if of == TIMESTAMP:
            seconds = f"make_timestamp(try_cast({leaf.sql}[2:] as bigint) * 1000000)"
            moment = f"case when starts_with({leaf.sql}, '@') then {seconds} else {moment} end"
        return Value(f"invoke(lambda {leaf.sql}: {moment}, {text.sql})", of)
    own = '"json value"'
    if of.kind == "struct":
        values = (Value(f"json_extract({own}, {json_pointer(name)})", JSON) for name in of.names)
        fields = (
            f"{quote(name)} := {_from_json(value, member, options).sql}"
            for name, value, member in zip(of.names, values, of.members, strict=True)
        )
        sql = f"struct_pack({', '.join(fields)})"
    else:
        item = _from_json(Value('"json item"', JSON, simple=True), of.element, options)
        path = "'$[*]'" if of.kind == "array" else "'$.*'"
        sql = f'list_transform(json_extract({own}, {path}), lambda "json item": {item.sql})'
        sql = sql if of.kind == "array" else f"map(json_keys({own}), {sql})"
    return Value(f"invoke(lambda {own}: case when json_type({own}) <> 'NULL' then {sql} end, {document.sql})", of)


def _schema(call: Call) -> Type:
    if call[0].type != STRING:
        raise call.mismatch(0, "a string")
    return parse_schema(call.text(1))


@family.function("from_json", 2, 3)
def from_json(call: Call) -> Value:
    # multiLine tells Spark how to split a file, and has no effect on a single value.
    of, options = _schema(call), options_of(call, 2, "multiline")
    return _from_json(render("$0::json", JSON, first(in_python("json_for_schema", call[0], call[1]))), of, options)


def _inferred(value: Any) -> str:
    if (
        isinstance(value, JsonMembers)
        and value
        and all(re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) for name, _ in value)
    ):
        if len(dict(value)) == len(value):
            return f"STRUCT<{', '.join(f'{name}: {_inferred(each)}' for name, each in sorted(value))}>"
    elif isinstance(value, list) and len(kinds := set(map(_inferred, value)) or {"STRING"}) == 1:
        return f"ARRAY<{kinds.pop()}>"
    elif isinstance(value, JsonNumber):
        if len(value) < 19:
            return "BIGINT" if value.is_whole else "DOUBLE"
    elif value is None or isinstance(value, str | bool):
        return "BOOLEAN" if isinstance(value, bool) else "STRING"
    raise unsupported("schema_of_json of mixed arrays, long numbers or unusual names")


@family.function("schema_of_json", 1, 1)
def schema_of_json(call: Call) -> Value:
    try:
        return text_value(_inferred(read(call.text(0), by_schema=True)))
    except Broken:
        raise TranslationError("The example in schema_of_json is not valid JSON. Correct it.") from None


def _from_csv(text: Value, of: Type, options: Mapping[str, str]) -> Value:
    if of == STRING or of.is_datetime:
        return text if of == STRING else _moment(text, of, options)
    if not (of.is_numeric or of.kind == "boolean"):
        raise unsupported(f"The type {of} in from_csv")
    number = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
    shape = rf"[\x00-\x20]*{number}[dDfF]?[\x00-\x20]*|NaN|-?Inf|[+-]?Infinity" if of.is_floating else number
    shape = r"[+-]?\d+" if of.is_integral else "(?i)true|false" if of.kind == "boolean" else shape
    # Java also reads the digits of other scripts, and hexadecimal doubles.
    text = render(r"spark_unless($0, '[^\PN\x00-\x7f]|0[xX].*[pP]', 'from_csv')", STRING, text)
    if of.kind == "decimal":
        text = render("replace($0, ',', '')", STRING, text)
    return cast(render(f"case when regexp_full_match($0, {literal(shape)}) then $0 end", STRING, text), of, "try")


@family.function("from_csv", 2, 3)
def from_csv(call: Call) -> Value:
    of, options = _schema(call), options_of(call, 2, "sep", "delimiter", "nullvalue", "quote", "escape")
    escape = options.get("escape", "\\")
    if options.get("quote", '"') != '"' or escape not in ('"', "\\"):
        raise unsupported('from_csv with a quote other than ", or an escape other than " and \\,')
    separator = options.get("sep", options.get("delimiter", ","))
    if of.kind != "struct":
        raise TranslationError("The schema of from_csv is a list of fields, such as 'id INT, name STRING'.")
    if len(separator) != 1 or separator in '"\\\r\n':
        raise unsupported(f"The separator '{separator}' in from_csv")
    texts = [Value(f'"csv fields"[{index + 1}]', STRING, simple=True) for index in range(len(of.names))]
    fields = ", ".join(
        f"{quote(name)} := {_from_csv(text, member, options).sql}"
        for name, text, member in zip(of.names, texts, of.members, strict=True)
    )
    row = f'case when "csv fields" is not null then struct_pack({fields}) end'
    split = in_python("csv_fields", call[0], separator, escape, options.get("nullvalue", ""))
    return Value(f'invoke(lambda "csv fields": {row}, {split.sql})', of)


@family.function("to_csv", 1, 1)
def to_csv(call: Call) -> Value:
    of = call[0].type
    if of.kind != "struct" or not all(
        each.is_numeric or each.kind in ("string", "boolean", "date") for each in of.members
    ):
        raise unsupported("to_csv of anything but a struct of strings, numbers, booleans and dates")
    texts = (
        cast(Value(f'"csv row"[{literal(name)}]', member), STRING, "legacy")
        for name, member in zip(of.names, of.members, strict=True)
    )
    line = " || ',' || ".join(f"spark_csv_field({text.sql})" for text in texts)
    if len(of.members) == 1:
        # Spark fails on a line without any text.
        line = f"spark_unless({line}, '^$', 'to_csv')"
    return Value(f'invoke(lambda "csv row": case when "csv row" is not null then {line} end, {call[0].sql})', STRING)
