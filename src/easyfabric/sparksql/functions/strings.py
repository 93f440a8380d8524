"""String functions."""

import re
from dataclasses import replace
from functools import reduce

from easyfabric.sparksql.casts import cast
from easyfabric.sparksql.coercion import unify
from easyfabric.sparksql.contract import TranslationError, unsupported
from easyfabric.sparksql.functions.conditionals import decode_cases
from easyfabric.sparksql.functions.registry import Call, Family, Handler
from easyfabric.sparksql.functions.rowwise import first, in_python
from easyfabric.sparksql.values import BIGINT, BINARY, INT, STRING, Value, array_of, int_value, render, text_value

family = Family("Strings")

family.template("upper ucase", "string -> string", "spark_upper($0)")
family.template("lower lcase", "string -> string", "spark_lower($0)")
family.template("initcap", "string -> string", "spark_initcap($0)")
# DuckDB's strings are always valid.
family.template("is_valid_utf8", "string -> boolean", "(strlen($0) >= 0)", safe=True)
family.template("btrim", "string, string=' ' -> string", "trim($0, $1)", safe=True)
family.template("replace", "string, string, string='' -> string", "replace($0, $1, $2)", safe=True)
family.template("translate", "string, string, string -> string", "translate($0, $1, $2)", safe=True)
family.template("repeat", "string, int -> string", "repeat($0, $1)")
family.template("space", "int -> string", "repeat(' ', $0)")
family.template("instr", "string, string -> int", "instr($0, $1)::integer", safe=True)
family.template("locate position", "string, string, int=1 -> int", "spark_locate($0, $1, $2)")
family.template("contains", "string, string -> boolean", "contains($0, $1)", safe=True)
family.template("startswith", "string, string -> boolean", "starts_with($0, $1)", safe=True)
family.template("endswith", "string, string -> boolean", "ends_with($0, $1)", safe=True)
family.template("split_part", "string, string, int -> string", "spark_split_part($0, $1, $2)")
family.template("substring_index", "string, string, int -> string", "spark_substring_index($0, $1, $2)")
family.template("ascii", "string -> int", "if($0 = '', 0, unicode($0))")
family.template("chr char", "bigint -> string", "if($0 < 0, '', chr(($0 % 256)::integer))")
family.template(
    "find_in_set",
    "string, string -> int",
    "case when $0 is not null and $1 is not null then coalesce(list_position(string_split($1, ','), $0), 0) end",
)
family.template(
    "levenshtein",
    "string, string, int=2147483647 -> int",
    "invoke(lambda edits: case when edits <= $2 then edits when edits > $2 then -1 end, spark_levenshtein($0, $1))",
)
family.template(
    "luhn_check",
    "string -> boolean",
    r"case when regexp_full_match($0, '\d+') then list_sum(list_transform(string_split(reverse($0), ''), lambda c, i: "
    r"if(i % 2 = 1, c, translate(c, '0123456789', '0246813579'))::integer)) % 10 = 0 "
    r"else spark_unless($0, '[^\PN\x00-\x7f]', 'luhn_check') <> $0 end",
)
family.template("soundex", "string -> string", "spark_soundex($0)")
family.template(
    "url_encode",
    "string -> string",
    "replace(replace(replace(url_encode($0), '%20', '+'), '%2A', '*'), '~', '%7E')",
)
family.template(
    "url_decode",
    "string -> string",
    r"url_decode(replace(spark_unless($0, '%(?:[^0-9a-fA-F]|.[^0-9a-fA-F]|.?$)', 'url_decode'), '+', ' '))",
)
family.template(
    "try_url_decode",
    "string -> string",
    r"case when not regexp_matches(spark_unless($0, '%.?[^ -~]|%[+-]', 'url_decode'), "
    "'%(?:[^0-9a-fA-F]|.[^0-9a-fA-F]|.?$)') then url_decode(replace($0, '+', ' ')) end",
)


def _text(call: Call, index: int = 0) -> Value:
    """Return an argument as a string. Binary is refused, because Spark would count its bytes."""
    if call[index].type == BINARY:
        raise unsupported(f"{call.name} of binary")
    return call.typed(index, STRING)


def _on_bytes_too(translate: Handler) -> Handler:
    """Let a function count bytes where all its texts are binary."""

    def on_either(call: Call) -> Value:
        if call[0].type != BINARY or call.name == "right" or any(each.type == STRING for each in call.arguments[2:]):
            return translate(call)
        if call.name == "overlay" and call[1].type != BINARY:
            raise call.mismatch(1, "binary")
        zero = [Value("unhex('00')", BINARY)] if call.name.endswith("pad") and len(call) == 2 else []
        arguments = (
            render("spark_bytes_as_text($0)", STRING, each) if each.type == BINARY else each
            for each in (*call.arguments, *zero)
        )
        return render("spark_text_as_bytes($0)", BINARY, translate(replace(call, arguments=tuple(arguments))))

    return on_either


@family.function("length len char_length character_length octet_length bit_length", 1, 1)
def length(call: Call) -> Value:
    is_binary = call[0].type == BINARY
    count = "octet_length" if is_binary else "strlen" if call.name in ("octet_length", "bit_length") else "length"
    sql = f"({count}($0) * 8)::integer" if call.name == "bit_length" else f"{count}($0)::integer"
    return render(sql, INT, call[0] if is_binary else call.typed(0, STRING), safe=True)


@family.function("trim ltrim rtrim", 1, 2)
def trim(call: Call) -> Value:
    # DuckDB would take no-break spaces too.
    marks = call.typed(0, STRING) if len(call) == 2 else text_value(" ")
    return render(f"{call.name}($0, $1)", STRING, call.typed(len(call) - 1, STRING), marks, safe=True)


@family.function("substring substr", 2, 3)
@_on_bytes_too
def substring(call: Call) -> Value:
    bounds = [call.typed(index, INT) for index in range(1, len(call))]
    if all(isinstance(bound.constant, int) and bound.constant > 0 for bound in bounds):
        return render(f"substring($0, {', '.join(bound.sql for bound in bounds)})", STRING, _text(call), safe=True)
    return render("spark_substring($0, $1, $2)", STRING, _text(call), *bounds, int_value(2**31 - 1))


@family.function("left right", 2, 2)
@_on_bytes_too
def side(call: Call) -> Value:
    count = call.typed(1, INT)
    positive = isinstance(count.constant, int) and count.constant >= 0
    return render(
        f"{call.name}($0, {'$1' if positive else 'if($1 < 0, 0, $1)'})", STRING, _text(call), count, safe=True
    )


@family.function("lpad rpad", 2, 3)
@_on_bytes_too
def pad(call: Call) -> Value:
    size, filler = call.typed(1, INT), call.typed(2, STRING) if len(call) == 3 else text_value(" ")
    sql = f"{call.name}($0, $1, $2)"
    if not filler.constant:
        sql = f"if($2 = '', left($0, if($1 < 0, 0, $1)), {sql})"
    return render(sql, STRING, _text(call), size, filler)


@family.function("overlay", 3, 4)
@_on_bytes_too
def overlay(call: Call) -> Value:
    size = call.typed(3, INT) if len(call) == 4 else int_value(-1)
    tail = "spark_substring($0, $2 + if($3 >= 0, $3, length($1) + $3 * 0), 2147483647)"
    sql = f"(spark_substring($0, 1, $2 - 1) || $1 || {tail})"
    return render(sql, STRING, _text(call), _text(call, 1), call.typed(2, INT), size)


def _joined(values: list[Value]) -> Value:
    sql = f"({' || '.join(value.sql for value in values)})"
    return Value(sql, values[0].type, safe=all(value.safe for value in values))


@family.function("concat", 1, None)
def concat(call: Call) -> Value:
    if all(each.type.kind == "array" for each in call.arguments):
        sql = "case when $0 is not null and $1 is not null then list_concat($0, $1) end"
        return reduce(lambda a, b: render(sql, a.type, a, b), unify(call.arguments, call.ansi, "concat"))
    of = BINARY if all(each.type == BINARY for each in call.arguments) else STRING
    return _joined([call.typed(index, of) for index in range(len(call))])


@family.function("concat_ws", 1, None)
def concat_ws(call: Call) -> Value:
    glue = call.typed(0, STRING)
    parts = [
        cast(each, array_of(STRING), call.mode) if each.type.kind == "array" else call.typed(index, STRING)
        for index, each in enumerate(call.arguments[1:], 1)
    ]
    if parts and all(part.type == STRING for part in parts):
        listed = ", ".join(f"${index}" for index in range(len(call)))
        return render(f"concat_ws({listed})", STRING, glue, *parts, safe=True)
    lists = ", ".join(f"[${index}]" if part.type == STRING else f"${index}" for index, part in enumerate(parts, 1))
    return render(f"spark_join(flatten([{lists or '[]::varchar[]'}]), $0)", STRING, glue, *parts)


@family.function("reverse", 1, 1)
def reverse(call: Call) -> Value:
    if call[0].type.kind == "array":
        return render("list_reverse($0)", call[0].type, call[0])
    return render("spark_reverse($0)", STRING, _text(call))


@family.function("elt", 2, None)
def elt(call: Call) -> Value:
    options = ", ".join(f"${index}" for index in range(1, len(call)))
    sql = f"spark_element([{options}], if($0 < 1, {len(call)}, $0), {str(call.ansi).lower()})"
    return render(sql, STRING, call.typed(0, INT), *(_text(call, index) for index in range(1, len(call))))


@family.function("mask", 1, 5)
def mask(call: Call) -> Value:
    marks: list[str | None] = ["X", "x", "n", None]
    for index in range(1, len(call)):
        marks[index - 1] = None if call[index].type.kind == "void" else call.text(index)
    if call[0].type.kind not in ("string", "void") or any(mark is not None and len(mark) != 1 for mark in marks):
        raise TranslationError("mask takes a string, then single characters or NULL. Correct the call.")
    upper, lower, digit, other = ("c" if mark is None else text_value(mark).sql for mark in marks)
    each = (
        rf"case when regexp_matches(c, '\p{{Lu}}') then {upper} when regexp_matches(c, '\p{{Ll}}') then {lower} "
        rf"when regexp_matches(c, '\p{{Nd}}') then {digit} else {other} end"
    )
    letters = r"regexp_extract_all($0, '(?s).')"
    return render(f"spark_join(list_transform({letters}, lambda c: {each}), '')", STRING, call[0])


def _charset(call: Call) -> None:
    if call.text(1).upper() != "UTF-8":
        raise unsupported(f"The character set {call.text(1)}")


@family.function("encode", 2, 2)
def encode(call: Call) -> Value:
    if call.text(1).upper() in ("US-ASCII", "ISO-8859-1", "UTF-16LE", "UTF-16BE"):
        digits = {
            "UTF-16BE": "printf('%04x', unicode(c))",
            "UTF-16LE": "printf('%02x%02x', unicode(c) % 256, unicode(c) // 256)",
        }.get(call.text(1).upper(), "printf('%02x', unicode(c))")
        last = {"US-ASCII": "7f", "ISO-8859-1": "ff"}.get(call.text(1).upper(), "ffff")
        letters = rf"regexp_extract_all(spark_unless($0, '[^\x00-\x{{{last}}}]', 'encode'), '(?s).')"
        return render(
            f"unhex(spark_join(list_transform({letters}, lambda c: {digits}), ''))", BINARY, call.typed(0, STRING)
        )
    _charset(call)
    return render("encode($0)", BINARY, call.typed(0, STRING))


@family.function("decode", 2, None)
def decode(call: Call) -> Value:
    if len(call) > 2:
        return decode_cases(call)
    if call.text(1).upper() in ("US-ASCII", "ISO-8859-1", "UTF-16LE", "UTF-16BE"):
        return first(in_python("decoded", render("hex($0)", STRING, call.typed(0, BINARY)), call[1]))
    _charset(call)
    return render("decode($0)", STRING, call.typed(0, BINARY))


_SPECIFIER = re.compile(r"%(?:(\d+)\$)?([-+0,]*)(\d*)(?:\.(\d+))?(.?)", re.DOTALL)


@family.function("format_string printf", 1, None)
def format_string(call: Call) -> Value:
    layout = call.text(0)
    pieces, done, following = [], 0, 1
    for found in _SPECIFIER.finditer(layout):
        pieces.append(text_value(layout[done : found.start()]))
        done = found.end()
        if found[0] in ("%%", "%n"):
            pieces.append(text_value("%" if found[0] == "%%" else "\n"))
            continue
        index = int(found[1] or following)
        following += not found[1]
        if not 0 < index < len(call):
            raise TranslationError(f"{call.name} has no argument for {found[0]}. Add one.")
        pieces.append(_formatted(call[index], found))
    return _joined([*pieces, text_value(layout[done:])])


def _formatted(value: Value, specifier: re.Match[str]) -> Value:
    _, flags, width, places, letter = specifier.groups()
    of = value.type
    valid = bool(width) or not set(flags) & {"-", "0"}
    is_word = letter == "s" and flags in ("", "-") and (of.is_integral or of.kind in ("string", "boolean", "double"))
    if not places and (is_word or (letter == "d" and of.is_integral)):
        text = cast(value, STRING, "ansi")
    elif letter in ("x", "X") and of.kind in ("int", "bigint") and not places and not set(flags) & {"+", ","}:
        unsigned = "$0 & 4294967295" if of == INT else "$0"
        text = render(f"{'lower' if letter == 'x' else ''}(hex({unsigned}))", STRING, cast(value, BIGINT, "ansi"))
    elif letter == "f" and of.is_floating and int(places or 6) <= 18:
        digits = f"spark_round_text(spark_positional(abs($0::double)::varchar), {places or 6}, 'up')"
        rounded = f"spark_checked($0, spark_positional({digits}), 'number')::decimal(38,{places or 6})"
        # Java applies the precision to the word null too.
        sql = f"coalesce(if(signbit($0), '-', '') || {rounded}, {text_value('null'[: int(places or 4)]).sql})"
        text = render(sql, STRING, value)
    else:
        valid = False
    if not valid or {"-", "0"} <= set(flags) or len(set(flags)) < len(flags):
        raise unsupported(f"The format {specifier[0]} for {of}")
    number = "spark_group_thousands($0)" if "," in flags else "$0"
    number = f"if($0[1] = '-', '', '+') || {number}" if "+" in flags else number
    if set(flags) & {",", "+"}:
        text = render(rf"if(regexp_matches($0, '\d'), {number}, $0)", STRING, text)
    text = render("coalesce($0, 'null')", STRING, text)
    if not width:
        return text
    gap = f"{width} - length(spark_unless($0, '[^\\x00-\\x{{ffff}}]', 'the width'))"
    padded = f"$0 || repeat(' ', {gap})" if "-" in flags else f"repeat(' ', {gap}) || $0"
    if "0" in flags:
        zeros = f"regexp_extract($0, '^[+-]') || repeat('0', {gap}) || ltrim($0, '+-')"
        padded = f"if(starts_with('null', $0), {padded}, {zeros})"
    return render(f"({padded})", STRING, text)
