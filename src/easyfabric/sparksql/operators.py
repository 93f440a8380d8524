"""Spark's arithmetic, comparison and logic."""

from easyfabric.sparksql.casts import Mode, cast, fit_decimal, mode_of
from easyfabric.sparksql.coercion import comparable, implicit, literal_as_decimal, unify, wider
from easyfabric.sparksql.contract import TranslationError, unsupported
from easyfabric.sparksql.intervals import DAY_TO_SECOND, YEAR_TO_MONTH, merged, spanning
from easyfabric.sparksql.values import (
    BIGINT,
    BOOLEAN,
    DATE,
    DOUBLE,
    INT,
    INTEGER_BITS,
    INTERVALS,
    STRING,
    TIMESTAMP,
    VOID,
    Type,
    Value,
    decimal,
    int_value,
    render,
)

_DAY = 86_400_000_000


def compare(operator: str, left: Value, right: Value, ansi: bool) -> Value:
    equality = operator not in ("<", "<=", ">", ">=")
    return render(f"($0 {operator} $1)", BOOLEAN, *comparable(left, right, ansi, equality), safe=True)


def condition(value: Value, what: str) -> Value:
    if value.type not in (BOOLEAN, VOID):
        raise TranslationError(f"{what} needs a condition, but is given {value.type}. Compare it with a value.")
    return cast(value, BOOLEAN, "ansi")


def connect(operator: str, left: Value, right: Value, ansi: bool) -> Value:
    """Translate AND or OR. As in Spark, the right side is skipped when the left side decides."""
    if BOOLEAN not in (left.type, right.type):
        left, right = condition(left, operator.upper()), condition(right, operator.upper())
    left, right = (implicit(each, BOOLEAN, ansi, operator.upper()) for each in (left, right))
    if left.safe and right.safe:
        return Value(f"({left.sql} {operator} {right.sql})", BOOLEAN, safe=True)
    return Value(f"spark_{operator}({left.sql}, {right.sql})", BOOLEAN)


def choose(conditions: list[Value], outcomes: list[Value], ansi: bool, what: str) -> Value:
    """Translate CASE. If there is one more outcome than there are conditions, it is the ELSE."""
    outcomes = unify(outcomes, ansi, what)
    branches = [
        f"when {condition(test, what).sql} then {outcome.sql}"
        for test, outcome in zip(conditions, outcomes, strict=False)
    ]
    branches += [f"else {outcome.sql}" for outcome in outcomes[len(conditions) :]]
    safe = all(each.safe for each in conditions + outcomes)
    return Value(f"case {' '.join(branches)} end", outcomes[0].type, safe=safe)


def numeric(value: Value, ansi: bool, what: str) -> Value:
    return value if value.type.is_numeric else implicit(value, DOUBLE, ansi, what)


def negate(value: Value, ansi: bool) -> Value:
    if value.type.kind in INTERVALS:
        return render("(- $0)", value.type, value)
    value = numeric(value, ansi, "A minus sign")
    if value.type.is_integral:
        return arithmetic("-", int_value(0, value.type), value, ansi)
    return render("(- $0)", value.type, value, safe=True)


def bitwise(operator: str, left: Value, right: Value, ansi: bool) -> Value:
    left, right = unify([left, right], ansi, f"The operator {operator}", strings=ansi)
    if not left.type.is_integral:
        raise TranslationError(f"The operator {operator} needs integers, but is given {left.type}. Add a CAST.")
    return render("xor($0, $1)" if operator == "^" else f"($0 {operator} $1)", left.type, left, right, safe=True)


def arithmetic(operator: str, left: Value, right: Value, ansi: bool, trying: bool = False) -> Value:
    """Translate `+`, `-`, `*`, `/`, `%`, `div` or `pmod`. With `trying`, overflow and a zero divisor give NULL."""
    if any(each.type.is_datetime or each.type.kind in INTERVALS for each in (left, right)):
        # Spark's try_ forms differ only far beyond the year 9999, where this fails.
        if trying and STRING in (left.type, right.type):
            raise unsupported("A try_ function on text and a date or interval")
        return _calendar(operator, left, right, ansi)
    mode: Mode = "try" if trying else mode_of(ansi)
    left, right = _operands(operator, left, right, ansi, mode)
    if operator not in ("/", "%", "div", "pmod") or right.constant:
        return _compute(operator, left, right, mode)
    # Spark evaluates the divisor even if the dividend is NULL, so both are bound before they are used.
    divisor = "spark_divisor($1, $0)" if mode == "ansi" else "if($1 = 0, null, $1)"
    template = _compute(operator, Value("$0", left.type), Value(divisor, right.type), mode)
    return render(template.sql, template.type, left, right)


def _compute(operator: str, left: Value, right: Value, mode: Mode) -> Value:
    if left.type.kind == "decimal":
        return _decimal_arithmetic(operator, left, right, mode)
    of = left.type
    if operator in ("%", "pmod"):
        # DuckDB refuses the smallest integer modulo -1.
        remainder = "($0 % $1)" if of.is_floating else f"($0::hugeint % $1)::{of.duckdb}"
        if operator == "pmod":
            remainder = f"spark_pmod($0{'' if of.is_floating else '::hugeint'}, $1)::{of.duckdb}"
        return render(remainder, of, left, right)
    symbol = "//" if operator == "div" else operator
    if of.is_floating or mode == "ansi":
        return render(f"($0 {symbol} $1)", of, left, right)
    exact = f"($0::hugeint {symbol} $1)"
    if mode == "try":
        return render(f"try_cast({exact} as {of.duckdb})", of, left, right)
    return render(f"spark_wrap({exact}, {INTEGER_BITS[of.kind]})::{of.duckdb}", of, left, right)


def _operands(operator: str, left: Value, right: Value, ansi: bool, mode: Mode) -> tuple[Value, Value]:
    """Cast both operands to one type, or to two decimal types."""
    given = f"{left.type} and {right.type}"
    if not ansi:
        left, right = (cast(each, DOUBLE, mode) if each.type == STRING else each for each in (left, right))
    common = wider(left.type, right.type, ansi)
    common = DOUBLE if common == VOID else common
    if common is None or not common.is_numeric or (operator == "div" and common.is_floating):
        raise TranslationError(f"Spark cannot apply {operator} to {given}. CAST them to a suitable number type.")
    if common.kind == "decimal":
        left, right = (
            cast(each, common if each.type == VOID else literal_as_decimal(each), mode) for each in (left, right)
        )
        return left, right
    left, right = cast(left, common, mode), cast(right, common, mode)
    common = {"/": DOUBLE, "div": BIGINT}.get(operator, common)
    return cast(left, common, mode), cast(right, common, mode)


def _bounded(precision: int, scale: int) -> Type:
    """Limit a decimal type to 38 digits. Like Spark, drop decimal places to do so, but keep at least six."""
    if precision <= 38:
        return decimal(precision, scale)
    return decimal(38, max(38 - (precision - scale), min(scale, 6)))


def _decimal_arithmetic(operator: str, left: Value, right: Value, mode: Mode) -> Value:
    (p1, s1), (p2, s2) = ((each.type.precision, each.type.scale) for each in (left, right))
    scale = max(s1, s2)
    if operator == "div":
        whole = render("spark_decimal_divide($0, $1, 0)", STRING, left, right)
        return render("spark_positional($0)::bigint", BIGINT, whole)
    if operator == "/":
        places = max(6, s1 + p2 + 1)
        result = _bounded(p1 - s1 + s2 + places, places)
        exact = f"spark_positional(spark_decimal_divide($0, $1, {result.scale + 1}))"
    elif operator == "*":
        result = _bounded(p1 + p2 + 1, s1 + s2)
        exact = "spark_positional(spark_decimal_multiply($0, $1))"
        if p1 + p2 <= 38:
            exact = "($0 * $1)" if p1 + p2 <= 18 else f"($0::decimal({max(p1, 19)},{s1}) * $1)"
    else:
        whole_digits = max(p1 - s1, p2 - s2) + 1
        common = decimal(min(38, whole_digits + scale), scale).duckdb
        pair = (f"$0::{common}", f"$1::{common}")
        exact = f"spark_pmod({', '.join(pair)})" if operator == "pmod" else f"({f' {operator} '.join(pair)})"
        if operator not in ("+", "-"):
            whole_digits = min(p1 - s1, p2 - s2)
        result = _bounded(whole_digits + scale, scale)
    return fit_decimal(render(exact, STRING, left, right), result, mode)


def _calendar(operator: str, left: Value, right: Value, ansi: bool) -> Value:
    mode = mode_of(ansi)
    if operator in ("+", "*") and (right.type.is_datetime or (operator == "*") == (right.type.kind in INTERVALS)):
        left, right = (right, left) if not left.type.is_datetime else (left, right)
    kinds = (left.type.kind, right.type.kind)
    if "calendar" in kinds:
        if not left.type.is_datetime or operator not in ("+", "-"):
            raise unsupported("make_interval, other than added to a date or timestamp,")
        if left.type == DATE:
            whole_days = "case when $0 = date_trunc('day', $0) then $0 end"
            right = render(f"spark_checked($0, {whole_days}, 'interval to add to a date')", right.type, right)
        return render(f"($0 {operator} $1)::{left.type.duckdb}", left.type, left, right)
    if operator == "*" and kinds[0] in INTERVALS and right.type.is_integral:
        left = left if kinds[0] == "months" else _microseconds(left)
        return render("($0 * $1)", YEAR_TO_MONTH if kinds[0] == "months" else DAY_TO_SECOND, left, right)
    if operator == "*" and kinds[0] in ("days", "microseconds") and right.type == DOUBLE:
        return render("round($0::double * $1)::bigint", DAY_TO_SECOND, _microseconds(left), right)
    if operator in ("+", "-"):
        if kinds[1] in INTERVALS:
            return _shift(left, negate(right, ansi) if operator == "-" else right, ansi)
        if kinds[0] == "date" and kinds[1] in ("tinyint", "smallint", "int"):
            return render(f"($0 {operator} $1)", DATE, left, cast(right, INT, mode))
        if operator == "-" and kinds in (("date", "date"), ("string", "date")):
            return render("($0 - $1)", spanning("days", "day"), cast(left, DATE, mode), right)
        if operator == "-" and left.type.is_datetime and right.type.is_datetime:
            return render("(epoch_us($0) - epoch_us($1))", DAY_TO_SECOND, *unify([left, right], ansi, "-"))
    raise unsupported(f"The operator {operator} on {left.type} and {right.type}")


def _microseconds(interval: Value) -> Value:
    return render(f"($0 * {_DAY})", Type("microseconds"), interval) if interval.type.kind == "days" else interval


def _shift(start: Value, interval: Value, ansi: bool) -> Value:
    mode, unit = mode_of(ansi), interval.type.kind
    if start.type == interval.type:
        return render("($0 + $1)", merged(unit, start.type, interval.type), start, interval)
    if start.type.kind in ("days", "microseconds") and unit != "months":
        return render(
            "($0 + $1)",
            merged("microseconds", start.type, interval.type),
            _microseconds(start),
            _microseconds(interval),
        )
    if start.type == STRING and unit != "months":
        return cast(_shift(cast(start, TIMESTAMP, mode), interval, ansi), STRING, mode)
    if not start.type.is_datetime:
        raise unsupported(f"Adding this interval to {start.type}")
    result = TIMESTAMP if start.type == DATE and unit == "microseconds" else start.type
    count = "$1" if unit == "microseconds" else "$1::integer"
    return render(f"($0 + to_{unit}({count}))::{result.duckdb}", result, start, interval)
