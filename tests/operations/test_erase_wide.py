"""An erasure of a table with too many columns for a join on each."""

import duckdb
import pytest
from dimensions import GoldModel
from projects import column
from traces import files_holding

from easyfabric.operations.erase.subjects import any_is_among

NAMES = [f"c{number}" for number in range(45)]


@pytest.mark.parametrize("width", [3, 45])
@pytest.mark.parametrize("listed", [0, 50_000])
def test_a_row_is_found_by_any_one_of_its_texts(width, listed):
    con = duckdb.connect()
    con.execute(f"create table theirs as select nullif('v' || range, 'v1') as value from range({listed})")
    # Row n has a listed text in column n alone. The last row has none.
    texts = [f"if(range = {n}, 'v' || (range * 1000), if({n % 2}, null, 'w' || range))" for n in range(width)]
    found = con.execute(f"select {any_is_among(texts, 'theirs')} from range({width + 1}) order by range").fetchall()
    assert found == [(listed > 0,)] * width + [(False,)]


def test_a_member_that_joins_two_objects_goes_and_the_others_stay(project):
    columns = [column("id", "int", key=True), *(column(name, "int") for name in NAMES), column("name")]
    lines = [["id", *NAMES, "name"], ["7", *["70"] * 45, "ZQXNAME"], ["8", *["7"] * 45, "Bert"]]
    project.define("people", columns)
    project.load("people", "".join(",".join(line) + "\n" for line in lines))
    project.define("stock")
    project.load("stock", "sku,qty\na,1\n")
    people = GoldModel(project.root, "people", business_key="id")
    people.build_from_lakehouse("select * from Silver.dbo.t_people, Silver.dbo.t_stock")
    assert project.command("erase", "people", "--key", "7", "--yes").exit_code == 0
    assert set(people.rows("id, c44")) == {(None, None), (8, 7)}
    assert not files_holding(project, "ZQX")
