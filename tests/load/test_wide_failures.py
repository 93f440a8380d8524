import pytest
from projects import column

from easyfabric.errors import ConversionFailed

NAMES = [f"c{number}" for number in range(85)]


def test_each_failure_in_a_wide_table_is_named_with_its_own_value_and_key(project):
    columns = [column("id", key=True), *(column(name, "int") for name in NAMES)]
    # Each column fails in one of the three rows, and is blank in the next.
    cells = [[(f"x{n}", "", str(n))[(row - n) % 3] for n in range(len(NAMES))] for row in range(3)]
    lines = [["id", *NAMES], *([str(row), *values] for row, values in enumerate(cells))]
    project.define("wide", columns)
    with pytest.raises(ConversionFailed) as refusal:
        project.load("wide", "".join(",".join(line) + "\n" for line in lines))
    assert [line.partition(": ")[2] for line in str(refusal.value).splitlines()[:-1]] == [
        f"column c{n}: 1 value cannot become int, such as 'x{n}' at id = '{n % 3}'." for n in range(len(NAMES))
    ]

    project.define("wide", columns, ConversionViolationAction="setnull")
    project.load("wide")
    assert set(project.rows("Meta.dbo", "rejects", "column_name", "value", "row_key", "target_type")) == {
        (f"c{n}", f"x{n}", f'{{"id":"{n % 3}"}}', "int") for n in range(len(NAMES))
    }
    assert project.rows("Silver.dbo", "wide", "id", *NAMES) == [
        (str(row), *(int(value) if value.isdigit() else None for value in values)) for row, values in enumerate(cells)
    ]
