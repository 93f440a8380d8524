"""Generated SQL passes sqlfluff under the shipped configuration, and breaking its lines changes no answer."""

import json
import random
import subprocess
import sys

import duckdb
import pytest
import servers
from projects import REPOSITORY, column

from easyfabric.generator.line_breaks import with_line_breaks
from easyfabric.sqltext import literal, quote

SQLFLUFF_VERSION = "4.5.0"
OBJECTS = {
    "typed": {
        "columns": [
            column("id", "int", key=True),
            column("Order date", "date", key=True, DateFormat="dd-MM-yyyy"),
            column("order", "decimal(9,2)", DecimalSeparator=","),
            column("Name", SilverExpression="case when id > 1 and Name like 'a%' then upper(trim(Name)) else '{{' end"),
        ]
    },
    "filters": {
        "HistorySettings": {
            "BronzeDeleteFilterQuery": "SELECT qty FROM dbo.t_filters WHERE qty > 1",
            "SilverFilterQuery": "qty between 1 and 5 or sku in ('A', 'B')",
        }
    },
    "flat": {"KeepHistory": False, "BronzeLoadOrder": 1},
    "ruled": {"Expectations": [{"Name": "some", "Condition": "qty > 0", "Action": "quarantine"}], "BronzeLoadOrder": 2},
    "feed": {"LoadMode": "changes", "SequenceBy": "qty", "DeleteWhen": "qty < 0"},
    "feed_by_row": {"LoadMode": "changes", "FileMode": "each"},
    "spark": {"Engine": "spark"},
}


@pytest.fixture
def sqlfluff():
    """Return a Python with sqlfluff. It gets its own environment, because it limits the versions of dbt's packages."""
    home = servers.CACHE / f"sqlfluff-{SQLFLUFF_VERSION}"
    python = home / ("Scripts" if sys.platform == "win32" else "bin") / "python"
    if not (home / "installed").exists():
        servers._run("sqlfluff cannot be installed", [sys.executable, "-m", "venv", "--clear", home])
        servers._run("sqlfluff cannot be installed", [python, "-m", "pip", "install", f"sqlfluff=={SQLFLUFF_VERSION}"])
        (home / "installed").touch()
    return python


def test_generated_models_pass_sqlfluff(project, sqlfluff):
    for name, settings in OBJECTS.items():
        project.define(name, **settings)
    project.generate()
    assert (project.root / ".sqlfluff").read_bytes() == (REPOSITORY / ".sqlfluff").read_bytes()
    command = [sqlfluff, "-m", "sqlfluff", "lint", "--format", "json", "models/bronze", "models/silver"]
    files = json.loads(subprocess.run(command, cwd=project.root, capture_output=True, text=True).stdout)
    assert len(files) == len(list(project.root.glob("models/[bs]*/*.sql")))
    found = [f"{f['filepath']}:{v['start_line_no']} {v['code']}" for f in files for v in f["violations"]]
    assert not found, "\n".join(found)


def answer(sql):
    result = duckdb.execute(sql)
    return [name for name, *_ in result.description], result.fetchall()


def test_any_text_and_name_survives():
    chance = random.Random(1)
    pieces = ["'", '"', "\n", "  ", "--", "(", ",", " from ", "end", "case", "\\", "$$", "é", "e", "x" * 40]
    for _ in range(150):
        text, name = ("".join(chance.choices(pieces, k=chance.randint(1, 5))) for _ in "ab")
        value = f"case when n=1 and n>-1 then concat({literal(text)},{literal(text)}||$$a  b$$) else '' end"
        inner = f"select n, -- one\n{value} as {quote(name)} from (select 1 as n)"
        sql = f"select {quote(name)}, n from ({inner}) where n is distinct from 2"
        assert answer(with_line_breaks(sql, "    ")) == answer(sql)


def test_every_word_that_duckdb_reserves_keeps_its_quotes():
    reserved = duckdb.sql("select keyword_name from duckdb_keywords() where keyword_category <> 'unreserved'")
    for (word,) in reserved.fetchall():
        assert with_line_breaks(f'"{word.title()}" + "Total"') == f'"{word.title()}" + Total'


def test_a_long_line_is_broken_at_its_clauses_and_brackets():
    name = "n" * 50
    assert with_line_breaks(f"select f({name}, {name}) as a, b from t where a > 0").splitlines() == [
        *("select", "    f(", f"        {name},", f"        {name}", "    ) as a,", "    b"),
        *("from t", "where a > 0"),
    ]
