"""DuckDB's answers against those recorded from Apache Spark."""

import re
import runpy
import subprocess
import sys
from collections import Counter
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import pytest
from spark_cases import load_rows, our_answer, read_answers, read_cases, verdicts

from easyfabric.errors import EasyFabricError
from easyfabric.sparksql import evaluate
from easyfabric.sparksql.functions import FUNCTIONS

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared" / "spark"
FAMILIES = read_cases()
# The most answers of each family that may be an error where Spark has a value. Lower these as support grows.
REFUSED = {
    "numbers": 390,
    "pairs": 0,
    "amounts": 18,
    "words": 0,
    "moments": 0,
    "times": 17,
    "written": 34,
    "texts": 102,
    "documents": 2,
    "mixed": 106,
    "further": 60,
    "generated3": 13,
    "clocks": 34,
    "records": 12,
    "urls": 0,
    "people": 10,
    "tags": 0,
    "links": 0,
    "payloads": 34,
    "lines": 0,
    "periods": 6,
    "everyday_text": 12,
    "everyday_number": 4,
    "everyday_date": 30,
    "common": 0,
    "lookups": 4,
    "padded": 154,
    "exported": 26,
    "public_staff": 4,
    "public_reach": 0,
    "public_ledger": 11,
    "public_orders": 2,
    "public_exports": 6,
    "public_ticks": 2,
    "public_keys": 20,
    "public_messages": 16,
    "public_visits": 0,
    "public_bags": 0,
    "public_sensors": 0,
}


@pytest.fixture(scope="module")
def answers():
    return read_answers()


@pytest.mark.parametrize(("family", "rows", "expressions"), FAMILIES, ids=[family[0] for family in FAMILIES])
def test_answer_is_sparks_or_an_error(con, answers, family, rows, expressions):
    load_rows(con, rows)
    totals, wrong, results = Counter(), [], {}
    for expression in expressions:
        for ansi in (True, False):
            judged = verdicts(our_answer(con, expression, ansi, results), answers[family, expression, ansi], len(rows))
            for row, (verdict, ours, sparks) in zip(rows, judged, strict=True):
                totals[verdict] += 1
                wrong += [(expression, ansi, row, ours, sparks)] if verdict == "wrong" else []
    assert wrong == []
    assert totals["refused"] <= REFUSED[family]


def test_every_function_has_a_recorded_answer(answers):
    answered = " ".join(expression for (_, expression, _), answer in answers.items() if answer)
    assert set(FUNCTIONS) - set(re.findall(r"\w+", answered.lower())) == set()


def test_manual_lists_the_functions():
    script = runpy.run_path(str(ROOT / "tools" / "spark_functions_doc.py"))
    page = script["PAGE"].read_text(encoding="utf-8")
    assert "`regexp_extract`, " in page
    assert script["updated"](page) == page, "run tools/spark_functions_doc.py"


@pytest.mark.skipif(not SHARED.is_dir(), reason="the folder ../shared is absent")
@pytest.mark.parametrize("flags", [[], ["--no-ansi"]])
def test_shared_cases(flags):
    command = [sys.executable, SHARED / "score.py", SHARED / "cases.jsonl", *flags]
    assert " 0 refused, 0 wrong" in subprocess.run(command, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("to_date(`The Day`, 'd/M/yy')", date(2099, 12, 31)),
        ("timestamp('2024-01-01 01:00:00+01:00')", datetime(2024, 1, 1, tzinfo=UTC)),
        ("CAST(N AS DECIMAL(3,1))", Decimal("1.5")),
        ("split(n, '\\\\.')", ["1", "5"]),
        ("n IS NULL", False),
    ],
)
def test_evaluate_gives_python_values(expression, value):
    result = evaluate(expression, {"the day": "31/12/99", "n": "1.5"})
    assert (result, type(result)) == (value, type(value))


def test_evaluate_raises_where_spark_does():
    assert evaluate("CAST(n AS INT)", {"n": "1.5"}, ansi=False) == 1
    with pytest.raises(EasyFabricError, match=r'"1\.5" is not a valid 32-bit integer$'):
        evaluate("CAST(n AS INT)", {"n": "1.5"})
    with pytest.raises(TypeError, match="must be a string"):
        evaluate("n", {"n": 1})


@pytest.mark.parametrize(
    "expression",
    ["4 >>> 1", "a COLLATE UTF8_LCASE", "TIME'10:00'", "CAST(a AS INTERVAL DAY)", "instr(a, 'b', 2)", "concat('${x}')"],
)
def test_valid_spark_is_called_unsupported(expression):
    with pytest.raises(EasyFabricError, match=r"^(?!Cannot read).* is not supported on DuckDB"):
        evaluate(expression, {"a": "1"})


def test_a_pattern_that_never_ends_fails_its_value(monkeypatch):
    monkeypatch.setattr("easyfabric.sparksql.rowwise.matching.MOST_SECONDS", 0.05)
    with pytest.raises(EasyFabricError, match="takes more than"):
        evaluate(r"a RLIKE '^(a|aa)+\\1b(?!c)$'", {"a": "a" * 90 + "bc"})
