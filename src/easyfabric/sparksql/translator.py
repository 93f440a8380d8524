"""Translates one Spark SQL expression into typed DuckDB SQL."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from functools import reduce

from sqlglot import exp

from easyfabric.metadata.model import STAMP
from easyfabric.sparksql import literals, operators
from easyfabric.sparksql.casts import cast, mode_of
from easyfabric.sparksql.coercion import unify
from easyfabric.sparksql.constants import check_constant
from easyfabric.sparksql.contract import TranslationError, unsupported
from easyfabric.sparksql.functions import FUNCTIONS, Call
from easyfabric.sparksql.functions.collections import HIGHER_ORDER, field_of, subscript
from easyfabric.sparksql.functions.dates import WITHOUT_NANOSECONDS
from easyfabric.sparksql.syntax import CALL, FORM
from easyfabric.sparksql.values import (
    BIGINT,
    BOOLEAN,
    STRING,
    Type,
    Value,
    null_value,
    once,
    parse_type,
    render,
    text_value,
)
from easyfabric.sqltext import quote

_COMPARISONS: dict[type, str] = {
    exp.EQ: "=", exp.NEQ: "<>", exp.LT: "<", exp.LTE: "<=", exp.GT: ">", exp.GTE: ">=",
    exp.NullSafeEQ: "is not distinct from", exp.NullSafeNEQ: "is distinct from",
}  # fmt: skip
_ARITHMETIC: dict[type, str] = {exp.Add: "+", exp.Sub: "-", exp.Mul: "*", exp.Div: "/", exp.Mod: "%", exp.IntDiv: "div"}
_BITWISE: dict[type, str] = {exp.BitwiseAnd: "&", exp.BitwiseOr: "|", exp.BitwiseXor: "^"}
_LOGIC: dict[type, str] = {exp.And: "and", exp.Or: "or"}
_AS_FUNCTIONS: dict[type, str] = {
    exp.DPipe: "concat", exp.RegexpLike: "rlike",
    exp.BitwiseLeftShift: "shiftleft", exp.BitwiseRightShift: "shiftright",
}  # fmt: skip
# sqlglot gives these one precedence, and Spark several.
_LOOSE = (*_BITWISE, exp.DPipe, exp.BitwiseLeftShift, exp.BitwiseRightShift)


def unknown(what: str, name: str, known: Sequence[str], remedy: str) -> TranslationError:
    spellings = {each.lower(): each for each in known}
    nearest = get_close_matches(name.lower(), spellings, 1)
    hint = f"Did you mean {spellings[nearest[0]]}?" if nearest else remedy
    return TranslationError(f"There is no {what} {name}. {hint}")


def column_value(stored: str, prefix: str = "") -> Value:
    return Value(prefix + quote(stored), BIGINT if stored.upper() == STAMP else STRING, safe=True, simple=True)


def allow_only(node: exp.Expr, *parts: str) -> None:
    """Refuse a node with a clause that the translation would leave out."""
    for name, part in node.args.items():
        if part and name not in parts:
            raise unsupported(name.strip("_").replace("_", " ").upper())


def _is_constant(node: exp.Expr) -> bool:
    return not any(
        isinstance(each, exp.Identifier | exp.Query | exp.Star) or each.name == f"{CALL}raise_error"
        for each in node.walk()
    )


def _is_never_null(node: exp.Expr) -> bool:
    """Return whether Spark may know that the value, and every item of it, is not NULL."""
    if isinstance(node, exp.Anonymous) and node.name.removeprefix(CALL) in ("coalesce", "nvl", "ifnull", "concat_ws"):
        return any(map(_is_never_null, node.expressions))
    if isinstance(node, exp.Case):
        outcomes = [*(branch.args["true"] for branch in node.args["ifs"]), node.args.get("default") or exp.Null()]
        return all(map(_is_never_null, outcomes))
    return not isinstance(node, exp.Column | exp.Identifier | exp.Null) and all(
        map(_is_never_null, node.iter_expressions())
    )


def _drop_nanoseconds(call: exp.Anonymous) -> None:
    """Cut the timestamp literals among the arguments to microseconds, which is all that is computed here."""
    for argument in call.expressions:
        if isinstance(argument, exp.Anonymous) and argument.name == f"{FORM}typed":
            text = argument.expressions[1]
            text.set("this", re.sub(r"(\.\d{6})\d{1,3}$", r"\1", text.name))


class Translator:
    """Translates expressions over one row of Bronze strings."""

    def __init__(self, names: Mapping[str, str], ansi: bool) -> None:
        self.names = names
        self.ansi = ansi
        self.reads: dict[str, None] = {}
        self.volatile = False
        self.variables: dict[str, Value] = {}

    def column(self, parts: Sequence[str]) -> tuple[Value, Sequence[str]]:
        """Return the column that a dotted name starts with, and the rest of the name."""
        stored = self.names.get(parts[0].lower())
        if stored is None:
            known = list(dict.fromkeys(self.names.values()))
            raise unknown("column", ".".join(parts), known, f"The columns are: {', '.join(known)}.")
        self.reads[stored] = None
        return column_value(stored), parts[1:]

    def subquery(self, node: exp.Expr) -> Value:
        raise unsupported("A SELECT outside a filter")

    def value(self, node: exp.Expr) -> Value:
        value = self._translate(node)
        if not value.safe and node.parent and _is_constant(node) and not _is_constant(node.parent):
            check_constant(value.sql)
        return value

    def _translate(self, node: exp.Expr) -> Value:
        if isinstance(node, exp.Paren):
            return self.value(node.this)
        if isinstance(node, exp.Literal):
            return text_value(node.this)
        if isinstance(node, exp.Null):
            return null_value()
        if isinstance(node, exp.Boolean):
            return Value(str(node.this).lower(), BOOLEAN, node.this, safe=True, simple=True)
        if isinstance(node, exp.Column | exp.Identifier):
            return self._name([part.name for part in node.parts] if isinstance(node, exp.Column) else [node.name])
        if isinstance(node, exp.Anonymous):
            return replace(self._call(node), computed=node.name.startswith(CALL))
        if isinstance(node, exp.Query | exp.Exists) or node.args.get("query"):
            return self.subquery(node)
        if isinstance(node, exp.Dot) and isinstance(node.expression, exp.Identifier):
            return field_of(self.value(node.this), node.expression.name)
        if isinstance(node, exp.Bracket) and len(node.expressions) == 1:
            return self._bracket(node.this, node.expressions[0])
        if isinstance(node, exp.Case):
            return self._case(node)
        if isinstance(node, exp.Lambda):
            return Value("", Type("lambda"), lambda *types, folding=False: self._lambda(node, types, folding))
        return self._operator(node)

    def function(self, name: str, *arguments: Value) -> Value:
        function = FUNCTIONS[name]
        if not function.least <= len(arguments) <= (len(arguments) if function.most is None else function.most):
            most = "" if function.most == function.least else f" to {function.most}" if function.most else " or more"
            raise unsupported(f"{name} with {len(arguments)} arguments (it takes {function.least}{most} here)")
        self.volatile |= function.volatile or (name == "unix_timestamp" and not arguments)
        if name not in HIGHER_ORDER and any(argument.type.kind == "lambda" for argument in arguments):
            raise TranslationError(f"{name} does not take a lambda. Give it a value.")
        return function.translate(Call(name, arguments, self.ansi))

    def _name(self, parts: Sequence[str]) -> Value:
        variable = self.variables.get(parts[0].lower())
        value, fields = (variable, parts[1:]) if variable else self.column(parts)
        return reduce(field_of, fields, value)

    def _call(self, node: exp.Anonymous) -> Value:
        name = node.name.removeprefix(CALL)
        if node.name.startswith(FORM):
            name = name.removeprefix(FORM)
            texts = [argument.name for argument in node.expressions]
            if name in ("number", "typed", "interval", "interval_range"):
                return getattr(literals, name)(*texts)  # type: ignore[no-any-return]
        if name in ("cast", "try_cast"):
            if len(node.expressions) != 2 or not node.expressions[1].is_string:
                raise TranslationError(f"Write {name.upper()}(value AS type).")
            mode = "try" if name == "try_cast" else mode_of(self.ansi)
            return cast(self.value(node.expressions[0]), parse_type(node.expressions[1].name), mode)
        if name in ("timestampadd", "timestampdiff") and node.name.startswith(CALL):
            raise TranslationError(f"{name} starts with a unit without quotes, such as DAY. Correct the call.")
        if name == "struct":
            return self._struct(node.expressions)
        if name not in FUNCTIONS:
            nearest = get_close_matches(name, FUNCTIONS, 1, 0.8)
            raise unsupported(f"The function {name}" + (f" (did you mean {nearest[0]}?)" if nearest else ""))
        if name in WITHOUT_NANOSECONDS:
            _drop_nanoseconds(node)
        arguments = list(map(self.value, node.expressions))
        if name == "element_at" and len(arguments) == 2:
            arguments[1] = self._index(node.expressions[0], arguments[0].type, arguments[1])
        return self.function(name, *arguments)

    def _struct(self, members: Sequence[exp.Expr]) -> Value:
        pairs = []
        for position, member in enumerate(members, 1):
            name = member.alias or f"col{position}"
            if isinstance(member, exp.Column | exp.Identifier):
                name = member.name
                if name.lower() not in self.variables and self.names.get(name.lower(), "").lower() != name.lower():
                    # On Spark, which sees stored names only, the field would get a different name.
                    raise unsupported("struct of a column that is not called by its stored name")
            elif isinstance(member, exp.Dot | exp.Bracket | exp.Paren):
                raise unsupported("struct of a field or a value in brackets, without AS,")
            pairs += [text_value(name), self.value(member.unalias())]
        return self.function("named_struct", *pairs)

    def _index(self, items: exp.Expr, of: Type, index: Value) -> Value:
        """In ANSI mode Spark takes a NULL index for -1 if the array holds no NULL, so here that index fails."""
        if not self.ansi or of.kind != "array" or index.constant is not None or not _is_never_null(items):
            return index
        problem = "'a NULL index, which Spark takes for -1; use get or try_element_at'"
        return render(
            f"case when $0 is not null then $0 when spark_inexact({problem}) then null end", index.type, index
        )

    def _bracket(self, items: exp.Expr, index: exp.Expr) -> Value:
        value = self.value(items)
        if isinstance(index, exp.Anonymous) and index.name == f"{FORM}cast":
            return replace(cast(value, parse_type(index.expressions[0].name), mode_of(self.ansi)), computed=True)
        return subscript(value, self._index(items, value.type, self.value(index)), self.ansi)

    def _lambda(self, node: exp.Lambda, types: Sequence[Type], folding: bool) -> Value:
        """Translate a lambda. Its second parameter is the item's position or, when `folding`, another value."""
        if len(node.expressions) > len(types):
            raise TranslationError("A lambda has too many parameters. Remove the last one.")
        if folding and len(node.expressions) < len(types):
            raise TranslationError(f"The lambda needs {len(types)} parameters, as in (x, y) -> x + y.")
        outer = self.variables
        self.variables = dict(outer)
        names = [quote(f"item {node.depth} {index}") for index in range(len(node.expressions))]
        for index, parameter in enumerate(node.expressions):
            # DuckDB counts positions from 1, and Spark from 0.
            sql = f"({names[index]} - 1)::integer" if index and not folding else names[index]
            self.variables[parameter.name.lower()] = Value(sql, types[index], safe=True, simple=True)
        body = self.value(node.this)
        self.variables = outer
        return Value(f"lambda {', '.join(names)}: {body.sql}", body.type)

    def _case(self, node: exp.Case) -> Value:
        tests = [self.value(branch.this) for branch in node.args["ifs"]]
        outcomes = [self.value(branch.args["true"]) for branch in node.args["ifs"]]
        outcomes += [self.value(node.args["default"])] if node.args.get("default") else []
        if not node.this:
            return operators.choose(tests, outcomes, self.ansi, "CASE")

        def by_equality(subject: Value) -> Value:
            matches = [operators.compare("=", subject, test, self.ansi) for test in tests]
            return operators.choose(matches, outcomes, self.ansi, "CASE")

        return once(self.value(node.this), by_equality)

    def _operator(self, node: exp.Expr) -> Value:
        kind = type(node)
        if kind in _LOOSE and (
            (type(node.this) in _LOOSE and type(node.this) is not kind)
            or (kind is exp.DPipe and isinstance(node.expression, exp.Add | exp.Sub))
        ):
            raise unsupported("|| or a bit operator beside another operator, without parentheses,")
        if kind in _AS_FUNCTIONS:
            return self.function(_AS_FUNCTIONS[kind], self.value(node.this), self.value(node.expression))
        for table, build in (
            (_COMPARISONS, operators.compare),
            (_ARITHMETIC, operators.arithmetic),
            (_BITWISE, operators.bitwise),
            (_LOGIC, operators.connect),
        ):
            if kind in table:
                return build(table[kind], self.value(node.this), self.value(node.expression), self.ansi)
        if isinstance(node, exp.Neg):
            if isinstance(node.this, exp.Anonymous) and node.this.name == f"{FORM}number":
                return literals.number("-" + node.this.expressions[0].name)
            return operators.negate(self.value(node.this), self.ansi)
        if isinstance(node, exp.Not):
            return self._not(self.value(node.this))
        if isinstance(node, exp.BitwiseNot):
            value = self.value(node.this)
            if value.type.is_integral:
                return render("(~ $0)", value.type, value)
        return self._predicate(node)

    def _not(self, value: Value) -> Value:
        return render("(not $0)", BOOLEAN, Call("NOT", (value,), self.ansi).typed(0, BOOLEAN), safe=True)

    def _predicate(self, node: exp.Expr) -> Value:
        if isinstance(node, exp.Is) and isinstance(node.expression, exp.Null | exp.Boolean):
            allow_only(node, "this", "expression")
            if isinstance(node.expression, exp.Null):
                return self.function("isnull", self.value(node.this))
            return operators.compare(
                "is not distinct from", self.value(node.this), self.value(node.expression), self.ansi
            )
        if isinstance(node, exp.Between):
            allow_only(node, "this", "low", "high")
            subject = self.value(node.this)
            low = operators.compare(">=", subject, self.value(node.args["low"]), self.ansi)
            high = operators.compare("<=", subject, self.value(node.args["high"]), self.ansi)
            return operators.connect("and", low, high, self.ansi)
        if isinstance(node, exp.In) and node.expressions and isinstance(node.this, exp.Tuple):
            return self._row_in(node.this, node.expressions)
        if isinstance(node, exp.In) and node.expressions:
            subject, *options = unify([self.value(each) for each in (node.this, *node.expressions)], self.ansi, "IN")
            sql = f"({subject.sql} in ({', '.join(option.sql for option in options)}))"
            return Value(sql, BOOLEAN, safe=all(each.safe for each in (subject, *options)))
        if isinstance(node, exp.Escape) and isinstance(node.this, exp.Like | exp.ILike):
            return self._like(node.this, self.value(node.expression))
        if isinstance(node, exp.Like | exp.ILike):
            return self._like(node)
        name = {"Window": "A window function (OVER)", "Alias": "A name after an expression", "Tuple": "A row value"}
        kind = type(node).__name__
        raise unsupported(name.get(kind) or re.sub(r"\B[A-Z]", r" \g<0>", kind).upper())

    def _row_in(self, subject: exp.Tuple, options: Sequence[exp.Expr]) -> Value:
        """Spark compares these rows as structs, in which NULL equals NULL."""
        if any(not isinstance(row, exp.Tuple) or len(row.expressions) != len(subject.expressions) for row in options):
            raise TranslationError("IN has a row on its left, so it needs a list of rows of that length.")
        own, *rows = ([self.value(each) for each in row.expressions] for row in (subject, *options))
        if any([each.type for each in row] != [each.type for each in own] for row in rows):
            raise TranslationError("The rows of IN must have the same types in the same order. Add a CAST.")
        tests = [" and ".join(f"${n} is not distinct from {each.sql}" for n, each in enumerate(row)) for row in rows]
        is_safe = all(each.safe for row in rows for each in row)
        return render(f"({' or '.join(tests)})", BOOLEAN, *own, safe=is_safe)

    def _like(self, node: exp.Expr, *escape: Value) -> Value:
        patterns = [node.expression]
        if isinstance(node.expression, exp.Any | exp.All):
            listed = node.expression.this
            patterns = listed.expressions if isinstance(listed, exp.Tuple) else [listed]
            if not patterns:
                raise TranslationError("LIKE has an empty list of patterns. Add one.")
        tests = [self.function(node.key, self.value(node.this), self.value(each), *escape) for each in patterns]
        tests = [self._not(test) if node.args.get("negate") else test for test in tests]
        joint = "and" if isinstance(node.expression, exp.All) else "or"
        return reduce(lambda left, right: operators.connect(joint, left, right, self.ansi), tests)
