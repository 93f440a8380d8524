import random
import subprocess
import sys
from dataclasses import replace
from decimal import ROUND_HALF_UP, Decimal, localcontext

import duckdb
import pytest
from conversion_cases import BLANK, CONVERSIONS, FAILS, column, failing

from easyfabric.sparksql import (
    TranslationError,
    conversion_hint,
    convert_column,
    install,
    referenced_columns,
    translate_text,
)
from easyfabric.sql.dialect import DUCKDB
from easyfabric.sql.rejects import failing_rows
from easyfabric.sql.silver import Conversion
from easyfabric.sqltext import quote

SPELLINGS = {"inf": "Infinity", "-inf": "-Infinity", "nan": "NaN"}


def convert(con, target, texts):
    guarded = convert_column(target, {"a": target.name})
    name = quote(target.name)
    con.execute(f"create or replace table bronze as select unnest(?::varchar[]) as {name}", [list(texts)])
    silver = con.sql(f"select {guarded.value} as {name}, {guarded.failed} as failed from bronze")
    assert silver.types[0] == duckdb.sqltype(target.type.duckdb)
    shown = f"make_timestamp(epoch_us({name}))" if target.type.kind == "timestamp" else name
    rows = silver.project(f"{shown}::varchar, failed").fetchall()
    assert all(failed is False or (failed is True and value is None) for value, failed in rows)
    return {
        text: FAILS if failed else SPELLINGS.get(value, value)
        for text, (value, failed) in zip(texts, rows, strict=True)
    }


@pytest.mark.parametrize(("target", "cases"), CONVERSIONS, ids=[str(target.type) for target, _ in CONVERSIONS])
def test_plain_conversion(con, target, cases):
    assert convert(con, target, cases | BLANK) == cases | BLANK


def test_text_stays_as_it_is(con):
    assert convert(con, column("string"), ["", " x ", None]) == {"": "", " x ": " x ", None: None}


def test_decimals_round_as_exact_arithmetic_does(con):
    rng = random.Random(3)

    def digits(most):
        return "".join(rng.choices("0459", k=rng.randint(1, most)))

    texts = [
        f"{rng.choice('+-')}{digits(12)}.{digits(45)}{rng.choice(['', f'e{rng.randint(-20, 20)}'])}"
        for _ in range(1500)
    ]
    texts += [text.lstrip("+") for text in texts]
    for precision, scale in ((4, 2), (9, 0), (18, 6), (38, 30)):
        for text, got in convert(con, column("decimal", precision, scale), texts).items():
            with localcontext(prec=200):
                exact = Decimal(text).quantize(Decimal(1).scaleb(-scale), ROUND_HALF_UP)
                fits = abs(exact) < 10 ** (precision - scale)
            assert (got if got == FAILS else Decimal(got)) == (exact if fits else FAILS), text


@pytest.mark.parametrize(
    ("target", "cases"),
    [
        (
            column("int", expression="CASE WHEN a = 'W20' THEN 20 ELSE CAST(a AS INT) END"),
            {"W20": "20", "1.5": FAILS, None: None},
        ),
        (column("int", expression="CAST(a AS INT)", ansi=False), {"1.5": "1", "x": None}),
        (column("int", expression="CAST(a AS INT) / 2"), {"4": "2", "5": FAILS}),
        (column("smallint", expression="CAST(a AS INT)", ansi=False), {"7": "7", "70000": FAILS}),
        (column("int", expression="replace(a, 'W', '')"), {"W2.0": "2", "W": None, "W1.5": FAILS}),
        (column("int", expression="split(a, ',')[1]"), {"1,2": "2", **failing("1", "1,x")}),
        (column("int", expression="CAST(a AS INT) + 1"), {"1": "2", "x": FAILS}),
        (column("decimal", 4, 2, expression="double(a)"), {"2.675": "2.68", **failing("100", "NaN")}),
        (column("float", expression="double(a)"), {"0.5": "0.5", "1e39": FAILS}),
        (column("boolean", expression="int(a)"), {"1": "true", "2": FAILS}),
        (column("date", expression="trim('#' FROM a)", date_formats=("dd-MM-yyyy",)), {"#01-03-2024": "2024-03-01"}),
        (column("date", expression="date_add(a, 1)"), {"2024-02-28": "2024-02-29", "9999-12-31": FAILS}),
        (
            column(
                "timestamp",
                expression="date_trunc('month', to_date(CONCAT('2024', RIGHT(CONCAT('0', `a`), 2)), 'yyyyMM'))",
            ),
            {"3": "2024-03-01 00:00:00", "13": FAILS},
        ),
        (column("timestamp", expression="timestamp(a)"), {"2024-01-01 10:00:00 Mars/Olympus": FAILS}),
        (column("string", expression="double(a)"), {"1e7": "1.0E7"}),
        (column("date", expression="NULL"), {"x": None}),
    ],
)
def test_expression_then_conversion(con, target, cases):
    assert convert(con, target, cases) == cases


@pytest.mark.parametrize("name", ["raw", "parsed", "piece", "x", "spark_left", 'it\'s"$0"', "order"])
def test_no_column_name_is_captured(con, name):
    expression = "if(int(a) > 0 AND size(filter(split(a, ''), x -> x = a)) = 1, element_at(array(a, a), int(a)), '0')"
    assert convert(con, column("int", name=name, expression=expression), ["2", "-1"]) == {"2": "2", "-1": "0"}
    assert convert(con, column("decimal", 3, 1, name=name), [" 2"]) == {" 2": "2.0"}


@pytest.mark.parametrize(
    ("target", "message"),
    [
        (column("date", date_formats=("YYYY-MM-dd",)), "Use yyyy"),
        (column("date", date_formats=("%d-%m-%Y",)), "Write a Java pattern"),
        (column("date", date_formats=("yyyy-mm-dd",)), "MM is the month"),
        (column("date", date_formats=("yyyy-MM-DD",)), "day of the year"),
        (column("timestamp", date_formats=("yyyy-MM-dd hh:mm",)), "use HH"),
        (column("timestamp", date_formats=("yyyy-MM-ddTHH",)), "single quotes"),
        (column("date", date_formats=("yyyyMd",)), "varying width"),
        (column("timestamp", time_zone="Amsterdam"), "Did you mean Europe/Amsterdam"),
        (column("date", date_formats=("dd-MM[-yy]",), two_digit_year_max=2049), "list of patterns"),
        (column("date", expression="length(a)"), "gives int, but the column is date"),
        (column("int", expression="reflect(a)"), "function reflect .*Engine: spark"),
        (column("int", expression="aa"), "no column aa. Did you mean a?"),
        (column("int", expression="max(a) OVER ()"), "window function"),
        (column("int", expression="(SELECT 1)"), "SELECT outside a filter"),
        (column("int", expression="a; DROP TABLE x"), "exactly one"),
        (column("int", expression="CAST(a AS INT"), "Cannot read"),
        (column("boolean", expression="isnull(x -> x)"), "does not take a lambda"),
        (column("boolean", expression="a LIKE ANY ()"), "empty list"),
        (column("boolean", expression="a RLIKE '(a{900}){900}'"), "repeats"),
        (column("boolean", expression="date(a) > '31-12-2024'"), '"31-12-2024" is not a valid date'),
        (column("double", expression="a + 1 / 0"), "always fails: division by zero"),
        (column("date", date_formats=("epoch",)), "one of epoch-days"),
        (column("int", expression="a = a IS NULL"), "parentheses"),
        (column("int", expression="a || 1 + 1"), "parentheses"),
        (column("int", expression="(" * 500 + "a" + ")" * 500), "Cannot read|deeply"),
    ],
)
def test_refusal_names_the_cause(target, message):
    with pytest.raises(TranslationError, match=message):
        convert_column(target, {"a": "a"})


@pytest.mark.parametrize(
    ("target", "value", "key"),
    [
        (column("date"), "19783", "1954-02-28 with `DateFormat: excel`, 2024-03-01 with `DateFormat: epoch-days`"),
        (column("timestamp"), "1709298300000", "is 2024-03-01 13:05:00 with `DateFormat: epoch-millis`, 1970-01-20"),
        (column("date"), "20240301", "2024-03-01 with `DateFormat: yyyyMMdd`"),
        (column("date", exact=True, date_formats=("epoch-seconds",)), "1709298300", "A date holds no time"),
        (column("date"), "17-NOV-87", "TwoDigitYearMax"),
        (column("date", date_formats=("dd-MMM-yyyy",)), "03-mrt-2024", "Locale"),
        (column("date"), "00000000", "NullValues"),
        (column("boolean"), "Nee", "Locale reads this word if it is set to nl."),
        (column("double"), "($1,204.50)", "CurrencySymbol: '$'"),
        (column("double"), "12,50 EUR", "CurrencySymbol: 'EUR'"),
        (column("double"), "(12)", "CurrencySymbol"),
        (column("double"), "1.204,50-", "DecimalSeparator"),
    ],
)
def test_a_failure_names_the_key_that_mends_it(target, value, key):
    assert key in conversion_hint(target, value)


def test_reads_and_volatility():
    names = {"first name": "First_Name", "b": "B"}
    assert translate_text("b || `First Name` || B", names, True).reads == ("B", "First_Name")
    assert not translate_text("unix_timestamp(b)", names, True).volatile
    for clock in ("current_date", "datediff(now(), b)", "unix_timestamp()"):
        assert translate_text(clock, names, True).volatile
    assert referenced_columns("transform(split(`A b`, ','), x -> x || Year || year)") == ("A b", "Year")


def test_installing_twice_is_harmless(con):
    install(con)
    assert convert(con, column("int"), ["1"]) == {"1": "1"}


def test_plain_conversion_leaves_sqlglot_unloaded():
    code = (
        "import sys; from conversion_cases import column; from easyfabric.sparksql import convert_column;"
        "convert_column(column('date', date_formats=('dd-MM-yyyy',)), {}); sys.exit('sqlglot' in sys.modules)"
    )
    assert (
        subprocess.run([sys.executable, "-c", code], cwd=__file__.rpartition("test_")[0], check=False).returncode == 0
    )


@pytest.mark.parametrize(("target", "cases"), CONVERSIONS, ids=[str(target.type) for target, _ in CONVERSIONS])
def test_many_columns_of_one_type_fail_where_each_does_alone(con, target, cases):
    # Each column has the texts one row further than the column before it. The first 20 are tested as one list.
    texts, names = list(cases | BLANK), [f"c{number}" for number in range(21)]
    targets = [*(replace(target, name=name, typed_name=name) for name in names[:-1]), column("binary", name=names[-1])]
    conversions = [Conversion(each, convert_column(each, {})) for each in targets]
    cells = ", ".join(f"texts[1 + (range + {shift}) % len(texts)] as {name}" for shift, name in enumerate(names))
    con.execute(
        f"create or replace table bronze as select range, {cells} from (select ?::varchar[] as texts), range(?)",
        [texts, len(texts)],
    )
    sql = failing_rows(DUCKDB, conversions, "bronze")
    found = {row[0]: row[-20:] for row in con.execute(sql).fetchall()}
    fails = [cases.get(text) == FAILS for text in texts]
    expected = {row: tuple(fails[(row + shift) % len(texts)] for shift in range(20)) for row in range(len(texts))}
    assert sql.count("list_transform") == 1
    assert found == {row: flags for row, flags in expected.items() if any(flags)}


@pytest.mark.parametrize(("target", "cases"), CONVERSIONS, ids=[str(target.type) for target, _ in CONVERSIONS])
def test_a_list_of_texts_converts_as_each_does_alone(con, target, cases):
    con.execute(f"create or replace table bronze as select unnest(?::varchar[]) as {quote(target.name)}", [[*cases]])
    alone = f"select {convert_column(target, {}).value} from bronze"
    listed = (
        f"select unnest(list_transform(list({quote(target.name)}), {DUCKDB.conversion_lambda(target)})) from bronze"
    )
    first, second = (con.sql(sql).project("typeof(#1), #1::varchar").fetchall() for sql in (alone, listed))
    assert first == second
