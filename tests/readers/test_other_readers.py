"""Apache Spark reads our files, and chdb our tables. SPARK_READER names another release of Spark."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
import servers
from deltalake import DeltaTable
from projects import TABLES, Project, column

from easyfabric.lake import session
from easyfabric.lake.parquet import edit, for_spark, stage
from easyfabric.lake.read import relation
from easyfabric.lake.snapshot import open_table
from easyfabric.lake.table import Table
from easyfabric.lake.upkeep import maintain
from easyfabric.lake.write import column_copy, commit

SPARK = os.environ.get("SPARK_READER", "3.5.10")
CHDB = "4.5.1"
GROUP = 122_880
ROWS = """
select
    i, if(i % 3 = 1, null, 'v' || i % 7) as text, if(i % 2 = 1, null, date '0001-01-01' + (i % 5)::int) as day,
    timestamptz '1500-03-01 00:00:00.000001+00' as moment, if(i % 4 = 1, null, i % 9 * 0.25)::decimal(12, 2) as amount,
    (i % 3)::decimal(30, 4) as wide, i % 2 = 0 as flag, (i % 5)::tinyint as tiny, 'ab'::blob as bytes, i / 4 as ratio,
    timestamptz '2025-01-31 12:00:00.999999+00' + to_seconds(i) as seen
from range({rows}) as numbers (i)
"""
SUMMARY = """
select
    count(*), sum(i), count(text), max(text), cast(min(day) as string), cast(min(moment) as string),
    cast(sum(amount) * 100 as bigint), cast(sum(wide) as bigint), sum(cast(flag as int)), sum(tiny), count(bytes),
    cast(sum(ratio) * 4 as bigint)
from t
"""
SIZES = (1, 3, 40, 248, 255, 256, 300, GROUP + 20)


def ask(reader, requirement, questions, folder):
    (folder / "questions.json").write_text(json.dumps(questions))
    python = servers.python_with(requirement)
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("SPARK", "PYTHONPATH"))}
    environment |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": str(python), "PYSPARK_DRIVER_PYTHON": str(python)}
    command = [python, Path(__file__).with_name("read_with.py"), reader, "questions.json", "answers.json"]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr[-3000:]
    return json.loads((folder / "answers.json").read_text())


def store(con, folder, name, sql, **options):
    table = Table(name, str(folder / name), public_columns=None)
    commit.replace(table, None, stage.stage(con, sql, folder / "staged", **options))
    return table


def store_edited(con, folder):
    """One row gets its values by an edit, so the file has columns of both DuckDB and Arrow."""
    rows = f"(select * replace (tiny::smallint as tiny) from ({ROWS.format(rows=GROUP)}))"
    staged = stage.stage(
        con, f'select i, if(i = 6, null, columns(* exclude (i, seen))) as "\\0", seen from {rows}', folder
    )
    new = con.sql(f"from {rows} where i = 6").to_arrow_table()
    file = edit.edited_file(Path(staged.files[0].path), staged.types, np.array([6]), new, folder)
    table = Table("edited", str(folder.parent / "edited"), public_columns=None)
    commit.replace(table, None, stage.Staged(staged.types, [file]))
    return table


def files_of(table):
    return DeltaTable(table.uri).file_uris()


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    """Return the folder, and each table with its number of rows."""
    folder = tmp_path_factory.mktemp("readers")
    with session.connect(folder, threads="1") as con:
        tables = {store(con, folder, f"rows_{rows}", ROWS.format(rows=rows)): rows for rows in SIZES}
        tables[store(con, folder, "gold", ROWS.format(rows=50), direct_lake=True)] = 50
        tables[store_edited(con, folder / "staged")] = GROUP
        original = store(con, folder, "original", f"select *, i as left_out from ({ROWS.format(rows=2 * GROUP + 20)})")
        types = stage.describe(con, ROWS.format(rows=0)) | {"stamp": "BIGINT"}
        copied = column_copy.copy_columns(open_table(original), types, folder / "staged", {"stamp": 7})
        commit.replace(
            Table("copied", str(folder / "copied"), public_columns=None), None, column_copy.in_pieces(copied, 2**18)
        )
        tables[Table("copied", str(folder / "copied"))] = 2 * GROUP + 20
        with pytest.MonkeyPatch.context() as earlier_release:
            earlier_release.setattr(commit, "readable_files", lambda staged: staged.files)
            for name in ("padded", "mended_padded"):
                tables[store(con, folder, name, ROWS.format(rows=40))] = 40
            earlier_release.setattr(stage, "_OPTIONS", stage._OPTIONS.partition(", kv_metadata")[0])
            for name in ("unmarked", "mended_unmarked"):
                tables[store(con, folder, name, ROWS.format(rows=300))] = 300
    for table in tables:
        if table.name.startswith("mended"):
            assert (
                maintain.maintain_table(open_table(table), [], None, dry_run=False).rewrite
                == "rewrite 1 file for Spark"
            )
        if table.name not in ("padded", "unmarked"):
            assert maintain.maintain_table(open_table(table), [], None, dry_run=True).rewrite in (None, "compact")
    return folder, tables


@pytest.fixture(scope="module")
def maintained(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("maintained"))
    project.define("stock", [column("sku", key=True, IsZOrder=True), column("since", "date", IsZOrder=True)])
    for day in range(2):
        rows = (f"P{n},{'' if n % 3 else '0001-01-01' if n % 2 else f'2025-01-0{day + 1}'}\n" for n in range(20))
        project.load("stock", "sku,since\n" + "".join(rows))
    assert project.command("maintain").exit_code == 0
    return project


def summary(rows, *, moment="1500-03-01 00:00:00.000001"):
    numbers = range(rows)
    texts = [f"v{i % 7}" for i in numbers if i % 3 != 1]
    values = [rows, sum(numbers), len(texts), max(texts), "0001-01-01", moment]
    values += [sum(i % 9 * 25 for i in numbers if i % 4 != 1), sum(i % 3 for i in numbers), (rows + 1) // 2]
    return list(map(str, [*values, sum(i % 5 for i in numbers), rows, sum(numbers)]))


def test_spark_reads_every_file(lake, maintained):
    servers.java()
    folder, tables = lake
    questions = {table.name: (files_of(table), SUMMARY) for table in tables}
    # These include the replaced files, the log table and Delta's checkpoints.
    written = {}
    for path in (maintained.root / "lakehouse").rglob("*.parquet"):
        written.setdefault(str(path.parent), []).append(path)
    for name, paths in written.items():
        questions[name] = list(map(str, paths)), "select count(*), max(length(to_json(struct(*)))) from t"
    questions["stamps"] = questions["copied"][0], "select stamp, count(*) from t where stamp > 6 group by stamp"
    answers = ask("spark", f"pyspark=={SPARK}", questions, folder)

    assert len(questions["copied"][0]) == 3 and answers["stamps"] == [["7", str(2 * GROUP + 20)]]
    refusals = {"padded": "Invalid bit-packed run"} if SPARK == "3.5.10" else {}
    refusals |= {"unmarked": "READ_ANCIENT_DATETIME"} if SPARK < "4" else {}
    for table, rows in tables.items():
        if table.name in refusals:
            assert refusals[table.name] in answers[table.name]
        else:
            assert answers[table.name] == [summary(rows)], table.name
    assert len(written) == 10
    for name, paths in written.items():
        assert answers[name][0][0] == str(sum(pq.read_metadata(path).num_rows for path in paths)), answers[name]


def test_chdb_reads_every_table_and_skips_no_file_wrongly(lake, maintained):
    folder, tables = lake
    totals = "select count(*), sum(i), count(text), max(text) from t"
    questions = {table.name: (table.uri, totals) for table in tables}
    at_the_bounds = "seen > toDateTime64('2025-01-31 12:00:39.9995', 6, 'UTC') and amount = toDecimal64(0.75, 2)"
    questions["bounds"] = str(folder / "rows_40"), f"select i from t where {at_the_bounds}"
    ours = dict.fromkeys(TABLES, "stock") | {"Meta.dbo": "logs"}
    questions |= {table: (str(maintained.path(table, name)), "select count(*) from t") for table, name in ours.items()}
    expected = {table.name: [summary(rows)[:4]] for table, rows in tables.items()} | {"bounds": [["39"]]}
    expected |= {table: [[str(len(maintained.records(table, name)))]] for table, name in ours.items()}
    # chdb reads only below its working directory.
    assert ask("chdb", f"chdb=={CHDB}", questions, folder.parent) == expected


def test_only_a_short_last_row_group_is_written_twice(lake):
    snapshot = open_table(Table("t", str(lake[0] / f"rows_{GROUP + 20}")))
    large, small = sorted(snapshot.files, key=lambda file: -file.rows)
    footers = [pq.read_metadata(f"{snapshot.table.uri}/{file.path}") for file in (large, small)]
    assert [(footer.num_rows, footer.created_by[:6]) for footer in footers] == [(GROUP, "DuckDB"), (20, "parque")]
    assert not snapshot.lost_files
    actions = sorted(snapshot.stored.add_actions.to_pylist(), key=lambda action: -action["num_records"])
    assert [(a["min"]["i"], a["max"]["i"], a["null_count"]["day"]) for a in actions] == [
        (0, GROUP - 1, GROUP // 2),
        (GROUP, GROUP + 19, 10),
    ]
    assert (GROUP + 19).to_bytes(8, "little") not in Path(snapshot.table.uri, large.path).read_bytes()


def test_a_filter_finds_nan_in_a_short_row_group(tmp_path):
    sql = "select x as ratio, x::float as single, {'part': x} as nested, 1 as plain from numbers"
    sql = f"with numbers (x) as (values (1), ('nan'::double)) {sql}"
    with session.connect(tmp_path, threads="1") as con:
        snapshot = open_table(store(con, tmp_path, "t", sql))
        for name in ("ratio", "single", "nested.part"):
            assert con.sql(f"select plain from {relation(con, snapshot)} where {name} > 2").fetchall() == [(1,)], name
    assert pq.read_metadata(files_of(snapshot.table)[0]).row_group(0).column(3).statistics.max == 1


def test_a_short_page_in_a_long_row_group_is_found(tmp_path):
    """DuckDB starts a new page after 100 MB, here some fifty values before the end."""
    sql = "select if(i % 2 = 1, null, i || repeat('x', 10000)) as text from range(21000) as numbers (i)"
    with session.connect(tmp_path, threads="1") as con:
        staged = stage.stage(con, sql, tmp_path)
    (file,) = staged.files
    with Path(file.path).open("rb") as handle:
        assert for_spark.spark_refuses(handle, pq.read_metadata(handle))
    (mended,) = for_spark.readable_files(staged)
    assert (pq.read_metadata(mended.path).num_rows, pq.read_metadata(mended.path).created_by[:6]) == (21000, "parque")
