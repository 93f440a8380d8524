"""Data files in which a few rows are dropped or replaced without a query."""

from pathlib import Path

import duckdb
import numpy as np
import pyarrow.parquet as pq
import pytest

from easyfabric.lake.parquet import edit, stage
from easyfabric.lake.parquet.for_spark import spark_refuses

GROUP = 2048
VALUES = {
    "id": "i",
    "small": "(i % 7)::smallint",
    "naïve.name": "nullif('n' || i % 5, 'n0')",
    "naïve": "'é' || i",
    "raw": "encode('b' || i % 3)",
    "price": "(i / 4)::decimal(9, 2)",
    "big": "(-i / 4)::decimal(30, 4)",
    "day": "date '0001-01-01' + i::int",
    "at": "timestamptz '2020-01-01 00:00:00+00' + to_microseconds(i)",
    "ok": "i % 2 = 0",
    "ratio": "0::double",
    "empty": "null::varchar",
}
POSITIONS = np.array([0, 5, GROUP - 1, 2 * GROUP, 3 * GROUP - 1])
CHOSEN = f"i in {tuple(POSITIONS.tolist())}"


@pytest.fixture
def con(monkeypatch):
    monkeypatch.setattr(stage, "_SMALL_FILES", f"row_group_size {GROUP}, file_size_bytes '1GB'")
    monkeypatch.setattr(edit, "FEWEST_GROUP_ROWS", 1000)
    return duckdb.connect(config={"threads": 1}).execute("set TimeZone = 'UTC'")


def rows(changed=None, where="true"):
    values = VALUES | {name: f"if({CHOSEN}, {new}, {VALUES[name]})" for name, new in (changed or {}).items()}
    listed = ", ".join(f'{value} as "{name}"' for name, value in values.items())
    return f"select {listed} from range({3 * GROUP}) as numbers (i) where {where}"


def stored(con, folder, sql):
    staged = stage.stage(con, sql, folder)
    return Path(staged.files[0].path), staged.types


def assert_as_a_query_writes_it(con, folder, result, sql):
    expected = stage.stage(con, sql, folder).files[0]
    texts = [con.sql(f"select columns(*)::varchar from read_parquet('{file.path}')") for file in (result, expected)]
    assert texts[0].fetchall() == texts[1].fetchall()
    assert pq.read_table(result.path).columns == pq.read_table(expected.path).columns
    assert (result.rows, result.statistics) == (expected.rows, expected.statistics)
    with Path(result.path).open("rb") as file:
        assert not spark_refuses(file, pq.read_metadata(file))


def copied_columns(path):
    """Return the columns that DuckDB encoded. Arrow always lists RLE, for its NULLs."""
    group = pq.read_metadata(path).row_group(0)
    return {name for position, name in enumerate(VALUES) if "RLE" not in group.column(position).encodings}


@pytest.mark.parametrize(
    "changed",
    [
        {"price": "-1::decimal(9, 2)", "naïve.name": "'new'", "ratio": "'-0.0'::double"},
        {"raw": "'\\xFF'::blob", "empty": "'x'", "naïve": "if(i > 6000, 'last', 'é' || i)"},
        dict.fromkeys(VALUES, "null"),
    ],
)
def test_new_values_take_their_rows_places_and_other_columns_are_copied(con, tmp_path, changed):
    path, types = stored(con, tmp_path, rows())
    result = edit.edited_file(path, types, POSITIONS, con.sql(rows(changed, CHOSEN)).to_arrow_table(), tmp_path)
    assert_as_a_query_writes_it(con, tmp_path, result, rows(changed))
    assert copied_columns(result.path) - {"empty"} == VALUES.keys() - changed.keys() - {"ratio", "empty"}

    again = edit.edited_file(Path(result.path), types, np.arange(GROUP + 1), None, tmp_path)
    assert_as_a_query_writes_it(con, tmp_path, again, rows(changed, f"i > {GROUP}"))


@pytest.mark.parametrize("is_replaced", [False, True])
def test_a_value_that_no_row_has_any_more_leaves_the_dictionary(con, tmp_path, is_replaced):
    def dictionary(path):
        return pq.ParquetFile(path, read_dictionary=["naïve.name"]).read_row_group(0)["naïve.name"].chunk(0).dictionary

    path, types = stored(con, tmp_path, rows({"naïve.name": "'secret'"}))
    new = con.sql(rows(where=CHOSEN)).to_arrow_table() if is_replaced else None
    result = edit.edited_file(path, types, POSITIONS, new, tmp_path)
    assert "secret" in dictionary(path).to_pylist()
    assert "secret" not in dictionary(result.path).to_pylist()


@pytest.mark.parametrize(("before", "after"), [("'nan'::double", None), ("1", "'nan'::double")])
def test_a_filter_finds_the_rows_with_nan(con, tmp_path, before, after):
    path, types = stored(con, tmp_path, rows({"ratio": before}))
    new = con.sql(rows({"ratio": after}, CHOSEN)).to_arrow_table() if after else None
    result = edit.edited_file(path, types, POSITIONS if after else np.array([1]), new, tmp_path)
    found = con.sql(f"select id from read_parquet('{result.path}') where ratio = 'nan'").fetchall()
    assert found == [(position,) for position in POSITIONS]


def test_a_damaged_or_foreign_file_and_one_that_would_get_too_small_are_left_to_a_query(con, tmp_path, monkeypatch):
    path, types = stored(con, tmp_path, rows())
    new, sound = con.sql(rows({"id": "-1"}, CHOSEN)).to_arrow_table(), path.read_bytes()
    assert edit.edited_file(path, types, POSITIONS, new, tmp_path)
    assert not edit.edited_file(path, types, np.arange(2 * GROUP), None, tmp_path)
    assert not edit.edited_file(path, types | {"small": "INTEGER"}, POSITIONS, new, tmp_path)

    # The damage is in a column that would be copied, and in a row group without a changed row.
    start = pq.read_metadata(path).row_group(1).column(list(VALUES).index("naïve")).data_page_offset
    for damaged in (
        sound[:start] + b"\xff" * 9 + sound[start + 9 :],
        sound[:start] + sound[start:].replace("é".encode(), b"\xff\xff", 1),
    ):
        path.write_bytes(damaged)
        assert not edit.edited_file(path, types, POSITIONS, new, tmp_path)

    con.sql(rows()).write_parquet(str(path))
    assert not edit.edited_file(path, types, POSITIONS, new, tmp_path)
