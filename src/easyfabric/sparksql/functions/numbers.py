"""Numeric functions."""

import re

from easyfabric.sparksql.casts import as_decimal, cast, fit_decimal
from easyfabric.sparksql.contract import unsupported
from easyfabric.sparksql.functions.dates import write
from easyfabric.sparksql.functions.registry import Call, Family
from easyfabric.sparksql.operators import arithmetic, negate, numeric
from easyfabric.sparksql.values import (
    BIGINT,
    BINARY,
    DOUBLE,
    INT,
    INTEGER_BITS,
    INTERVALS,
    STRING,
    TIMESTAMP,
    Value,
    decimal,
    render,
    strictness,
)
from easyfabric.sqltext import literal

family = Family("Numbers")
_NAN = "'nan'::double"

family.template("pi", "-> double", "pi()", safe=True)
family.template("e", "-> double", "exp(1)", safe=True)
for _name in ("exp", "cbrt", "sin", "cos", "tan", "atan", "sinh", "cosh", "tanh", "degrees", "radians"):
    family.template(_name, "double -> double", f"{_name}($0)")
for _name in ("asin", "acos"):
    family.template(_name, "double -> double", f"if(abs($0) > 1, {_NAN}, {_name}($0))")
for _name in ("ln", "log10", "log2"):
    family.template(_name, "double -> double", f"case when $0 > 0 then {_name}($0) end")
family.template("sqrt", "double -> double", f"if($0 < 0, {_NAN}, sqrt($0))")
family.template("atan2", "double, double -> double", "atan2($0 + 0, $1 + 0)")
family.template("pow power", "double, double -> double", f"if(abs($0) = 1 and not isfinite($1), {_NAN}, pow($0, $1))")
family.template("sign signum", "double -> double", "if(isnan($0) or $0 = 0, $0, sign($0)::double)")
family.template("rint", "double -> double", "if(abs($0 - trunc($0)) = 0.5, 2 * round($0 / 2), round($0))")
family.template("factorial", "int -> bigint", "case when $0 between 0 and 20 then factorial($0)::bigint end")
family.template("log1p", "double -> double", "spark_log1p($0)")
family.template("expm1", "double -> double", "if(abs($0) < 1, 2 * sinh($0 / 2) * exp($0 / 2), exp($0) - 1)")
family.template("hypot", "double, double -> double", "spark_hypot($0, $1)")
family.template("bin", "bigint -> string", "bin($0)")


@family.function("log", 1, 2)
def log(call: Call) -> Value:
    sql = (
        "case when $0 > 0 and $1 > 0 then ln($1) / ln($0) end" if len(call) == 2 else "case when $0 > 0 then ln($0) end"
    )
    return render(sql, DOUBLE, *(call.typed(index, DOUBLE) for index in range(len(call))))


_OPERATORS = {
    "mod": "%", "pmod": "pmod", "try_add": "+", "try_subtract": "-",
    "try_multiply": "*", "try_divide": "/", "try_mod": "%",
}  # fmt: skip


@family.function(" ".join(_OPERATORS), 2, 2)
def operator(call: Call) -> Value:
    return arithmetic(_OPERATORS[call.name], call[0], call[1], call.ansi, trying=call.name.startswith("try_"))


@family.function("abs negative positive", 1, 1)
def unary(call: Call) -> Value:
    value = numeric(call[0], call.ansi, call.name)
    if call.name != "abs":
        return negate(value, call.ansi) if call.name == "negative" else value
    if value.type.is_integral and not call.ansi:
        return cast(render("abs($0::hugeint)", decimal(20, 0), value), value.type, "legacy")
    return render("abs($0)", value.type, value)


@family.function("shiftleft shiftright shiftrightunsigned", 2, 2)
def shift(call: Call) -> Value:
    of = BIGINT if call[0].type == BIGINT else INT
    bits = INTEGER_BITS[of.kind]
    sql = f"($0 >> ($1 & {bits - 1}))"
    if call.name == "shiftleft":
        sql = f"spark_wrap($0::hugeint * (1::hugeint << ($1 & {bits - 1})), {bits})"
    elif call.name == "shiftrightunsigned":
        sql = f"spark_wrap(($0::hugeint & {2**bits - 1}) >> ($1 & {bits - 1}), {bits})"
    return render(f"{sql}::{of.duckdb}", of, call.typed(0, of), call.typed(1, INT))


@family.function("bit_count", 1, 1)
def bit_count(call: Call) -> Value:
    if not call[0].type.is_integral:
        raise call.mismatch(0, "an integer")
    # Versions of Spark count the bits of a short negative number in different widths.
    whole = "$0" if call[0].type == BIGINT else "spark_checked($0, case when $0 >= 0 then $0 end, 'number of bits')"
    return render(f"bit_count({whole})::integer", INT, call[0])


def _round_exact(value: Value, places: int, rule: str) -> Value:
    """Round an exact number, and return it as text without an exponent."""
    if abs(places) > 38:
        raise unsupported("Rounding to more than 38 places")
    return render(f"spark_positional(spark_round_text($0::varchar, {places}, '{rule}'))", STRING, value)


@family.function("round bround", 1, 2)
def round_(call: Call) -> Value:
    value, places = numeric(call[0], call.ansi, call.name), call.integer(1) if len(call) == 2 else 0
    of, rule = value.type, "up" if call.name == "round" else "even"
    if of.is_floating:
        if abs(places) > 20:
            raise unsupported("Rounding a double to more than 20 places")
        return render(f"spark_round_double($0::double, {places}, '{rule}')::{of.duckdb}", of, value)
    if of.is_integral:
        rounded = fit_decimal(_round_exact(value, min(places, 0), rule), decimal(38, 0), "ansi")
        return value if places >= 0 else cast(rounded, of, call.mode)
    scale = max(0, min(of.scale, places))
    result = decimal(min(38, max(of.precision - of.scale + 1 + scale, 1 - places)), scale)
    return fit_decimal(value if rule == "up" and places >= 0 else _round_exact(value, places, rule), result, "ansi")


@family.function("floor ceil ceiling", 1, 2)
def floor(call: Call) -> Value:
    value, name = numeric(call[0], call.ansi, call.name), "floor" if call.name == "floor" else "ceiling"
    if len(call) == 2:
        wide = {"double": decimal(30, 15), "float": decimal(14, 7)}.get(value.type.kind) or as_decimal(value.type)
        wide = decimal(38, 18) if call[0].type == STRING else wide
        places = call.integer(1)
        scale = max(0, min(wide.scale, places))
        result = decimal(min(38, max(wide.precision - wide.scale + 1 + scale, 1 - places)), scale)
        return fit_decimal(_round_exact(cast(call[0], wide, call.mode), places, name), result, "ansi")
    of = value.type
    if of.kind == "decimal":
        result = decimal(of.precision - of.scale + 1, 0) if of.scale else of
        return render(f"{name}($0)::{result.duckdb}", result, value)
    if of.is_integral:
        return cast(value, BIGINT, call.mode)
    if call.ansi:
        return render(f"if(isnan($0), 0, {name}($0))::bigint", BIGINT, value)
    return render(f"spark_saturate({name}($0), 64)::bigint", BIGINT, value)


@family.function("conv", 3, 3)
def conv(call: Call) -> Value:
    bases = call.integer(1), call.integer(2)
    if not (2 <= bases[0] <= 36 and (2 <= bases[1] <= 36 or bases[1] == -10)):
        raise unsupported("conv with a base outside 2 to 36, other than to -10,")
    if bases[1] == -10:
        digits = f"spark_conv($0, {bases[0]}, 10, {str(call.ansi).lower()})"
        signed = f"spark_wrap({digits}::hugeint, 64)::varchar"
        return render(signed, STRING, render("spark_unless($0, '-', 'conv')", STRING, call.typed(0, STRING)))
    return render(f"spark_conv($0, {bases[0]}, {bases[1]}, {str(call.ansi).lower()})", STRING, call.typed(0, STRING))


@family.function("format_number", 2, 2)
def format_number(call: Call) -> Value:
    if not call[0].type.is_numeric:
        raise call.mismatch(0, "a number")
    layout = (
        re.fullmatch(r"(#*,##0|#*0|#*,###|#+)(?:\.(0*)(#*))?", str(call[1].constant))
        if call[1].type == STRING
        else None
    )
    layout = None if layout and (layout[0].endswith(".") or ("0" not in layout[1] and layout[2])) else layout
    places = len((layout[2] or "") + (layout[3] or "")) if layout else call.integer(1)
    if not 0 <= places <= 18:
        raise unsupported("format_number with places outside 0 to 18")
    if call[0].type.is_floating:
        # Java rounds the exact binary value, as printf does.
        written = f"if(abs($0) < pow(10, {15 - places}), printf('%.{places}f', $0::double), null)"
        digits = f"spark_checked($0, {written}, 'number')"
    else:
        rounded = f"spark_positional(spark_round_text(ltrim($0::varchar, '-'), {places}, 'even'))::decimal(38,{places})"
        digits = f"if($0 < 0, '-', '') || {rounded}"
    if layout and layout[3]:
        digits = rf"rtrim(regexp_replace({digits}, '0{{1,{len(layout[3])}}}$', ''), '.')"
    return render(
        f"({digits})" if layout and "," not in layout[1] else f"spark_group_thousands({digits})", STRING, call[0]
    )


_NUMBER_FORMAT = re.compile(r"(S|MI)?(\$)?([09](?:[09,]*[09])?)(?:\.([09]+))?(S|MI)?")


def _number_format(call: Call) -> tuple[str, str, str, str, str]:
    found = _NUMBER_FORMAT.fullmatch(call.text(1).upper().replace("G", ",").replace("D", "."))
    if not found or (found[1] and found[5]) or ",," in found[3] or len(found[0]) > 38:
        raise unsupported(f"The number format '{call.text(1)}'")
    before, dollar, whole, fraction, after = found.groups("")
    return before, dollar, whole, fraction, after


@family.function("to_number try_to_number", 2, 2)
def to_number(call: Call) -> Value:
    before, dollar, whole, fraction, after = _number_format(call)
    first, *rest = whole.split(",")
    forms = []
    for skipped in range(1 if whole[0] == "0" else len(rest) + 1):
        groups = [first, *rest][skipped:]
        least = len(groups[0]) if whole[0] == "0" else 1
        forms.append(rf"\d{{{least},{len(groups[0])}}}" + "".join(rf",\d{{{len(group)}}}" for group in groups[1:]))
    signs = {"S": "[+-]?", "MI": "-?", "": ""}
    decimals = rf"(?:\.\d{{1,{len(fraction)}}})?" if fraction else ""
    digits = f"(?:{'|'.join(forms)}){decimals}"
    if fraction and whole[0] == "9":
        digits += rf"|\.\d{{1,{len(fraction)}}}"
    if whole[0] == "9":
        digits = f" *(?:{digits})" + ("" if after else " *")
    shape = f"{signs[before]}{re.escape(dollar)}(?:{digits}){signs[after]}"
    result = decimal(len(whole.replace(",", "")) + len(fraction), len(fraction))
    # Spark reads some text outside the shape: with spaces, a bare point, or odd groups.
    doubtful = r"\s|(?:^|\D)\.|\.(?:\D|$)" + ("|," if rest else "")
    sql = f"spark_to_number($0, {literal(shape)}, {literal(doubtful)}{strictness(call.name == 'to_number')})"
    return render(f"{sql}::{result.duckdb}", result, call.typed(0, STRING))


_BINARY_TEXTS = {"base64": "spark_base64($0)", "hex": "hex($0)", "utf-8": "decode($0)"}


@family.function("to_char to_varchar", 2, 2)
def to_char(call: Call) -> Value:
    if call[0].type.is_datetime:
        return write(call.typed(0, TIMESTAMP), call.text(1))
    if call[0].type == BINARY and (sql := _BINARY_TEXTS.get(call.text(1).lower())):
        return render(sql, STRING, call[0])
    before, dollar, whole, fraction, after = _number_format(call)
    if before or not (call[0].type.is_integral or call[0].type.kind == "decimal"):
        raise unsupported(f"{call.name} of {call[0].type} with the format '{call.text(1)}'")
    digits = f"spark_to_char(ltrim($0::varchar, '-'), {literal(whole)}, {len(fraction)})"
    sign = {"S": "if($0 < 0, '-', '+')", "MI": "if($0 < 0, '-', ' ')"}.get(after)
    return render(f"({' || '.join(filter(None, [dollar and literal(dollar), digits, sign]))})", STRING, call[0])


@family.function("width_bucket", 4, 4)
def width_bucket(call: Call) -> Value:
    if any(each.type.kind in INTERVALS for each in call.arguments):
        if not call[0].type == call[1].type == call[2].type:
            raise unsupported("width_bucket of different kinds of interval")
        call = Call(call.name, (*(Value(each.sql, BIGINT) for each in call.arguments[:3]), call[3]), call.ansi)
    sql = (
        "case when $3 > 0 and $3 < 9223372036854775807 and not isnan($0) and isfinite($1) and isfinite($2) "
        "and $1 <> $2 then case when if($1 < $2, $0 < $1, $0 > $1) then 0 "
        "when if($1 < $2, $0 >= $2, $0 <= $2) then $3 + 1 "
        "else trunc($3 * ($0 - $1) / ($2 - $1))::bigint + 1 end end"
    )
    return render(sql, BIGINT, *(call.typed(index, DOUBLE) for index in range(3)), call.typed(3, BIGINT))
