"""An erased person stays out when a restore goes back to before the object was renamed."""

import pytest
from dimensions import GoldModel
from projects import column
from traces import files_holding

from easyfabric.errors import DeliveryRefused

COLUMNS = [column("id", key=True), column("qty", "int")]
ROWS = "id,qty\nA,1\nZQXKEY,ZQXQTY\n"


def run(project, *arguments, code=0):
    result = project.command(*arguments)
    assert result.exit_code == code, result.output
    return result.output


def call_it(project, name, **settings):
    project.define("people", COLUMNS, DataPlatformObjectname=name, ConversionViolationAction="setnull", **settings)


def backed_up(project, **settings):
    """The person is in the object's tables, the rejects, a message and a dimension."""
    call_it(project, "old", **settings)
    project.deliver("people", ROWS + "ZQXKEY,2\n")
    with pytest.raises(DeliveryRefused, match="ZQXKEY"):
        project.load("old")
    project.deliver("people", ROWS)
    project.load("old")
    GoldModel(project.root, "members", business_key="id").build_from_lakehouse("select id from Silver.dbo.t_old")
    run(project, "backup", project.root / "safe")
    project.back_up("Bronze")


def go_through(project, events, **settings):
    name = "old"
    for event in events.split():
        if event.isupper():
            run(project, "erase", name, "--key", event, "--yes")
        else:
            call_it(project, event, **settings)
            run(project, "migrate", event, "--from", f"t_{name}", "--yes")
            name = event


@pytest.mark.parametrize(
    ("events", "by_hand"), [("new ZQXKEY", False), ("ZQXKEY new", False), ("between ZQXKEY new", True)]
)
def test_they_are_erased_again_under_the_earlier_name(project, events, by_hand):
    backed_up(project)
    go_through(project, events)
    call_it(project, "old")
    project.restore("Bronze") if by_hand else run(project, "backup", project.root / "safe", "--restore", "--yes")
    assert "erased from t_old" in run(project, "verify", code=1)
    assert "were erased again" in run(project, "load")
    assert (project.rows("Silver.dbo", "t_old", "id"), files_holding(project, "ZQX")) == ([("A",)], [])


@pytest.mark.parametrize("keep_history", [True, False])
def test_they_leave_the_restored_tables_that_no_object_owns(project, keep_history):
    backed_up(project, KeepHistory=keep_history)
    go_through(project, "new ZQXKEY", KeepHistory=keep_history)
    run(project, "backup", project.root / "safe", "--restore", "--yes")
    assert "erased: Bronze.dbo.t_old" in run(project, "check", code=1)
    run(project, "load")
    assert (project.rows("Bronze.dbo", "t_old", "id"), files_holding(project, "ZQX")) == ([("A",)], [])


def test_a_later_erasure_in_the_backup_does_not_hide_theirs(project):
    backed_up(project)
    go_through(project, "new ZQXKEY")
    call_it(project, "old")
    project.environment = {"EASYFABRIC_LAKEHOUSE": str(project.root / "safe")}
    go_through(project, "A")
    project.environment = {}
    run(project, "backup", project.root / "safe", "--restore", "--yes")
    run(project, "load")
    assert files_holding(project, "ZQX") == []


def test_another_object_that_takes_the_earlier_name_keeps_its_rows(project):
    backed_up(project)
    go_through(project, "new ZQXKEY")
    project.define("old", COLUMNS, ConversionViolationAction="setnull")
    project.deliver("old", ROWS)
    run(project, "load")
    assert len(project.records("Silver.dbo", "t_old")) == 2


@pytest.mark.parametrize("events", ["ZQXKEY back new", "new ZQXKEY back restore", "A new ZQXKEY back restore"])
def test_a_member_that_somebody_else_brought_back_keeps_its_number(project, events):
    cities, name = GoldModel(project.root, "cities", business_key="qty"), "old"
    call_it(project, name)
    project.deliver("people", "id,qty\nA,1\nB,2\nZQXKEY,5\n")
    project.load(name)
    cities.build_from_lakehouse("select distinct qty from Silver.dbo.t_old")
    for event in events.split():
        if event == "back":
            project.deliver("people", "id,qty\nB,2\nC,5\n")
            project.load(name)
            cities.build_from_lakehouse(f"select distinct qty from Silver.dbo.t_{name}")
            members = cities.rows()
        elif event == "restore":
            call_it(project, "old")
            project.restore("Bronze")
        elif event == "new":
            project.back_up("Bronze")
            go_through(project, name := event)
        else:
            run(project, "erase", name, "--key", event, "--yes")
    assert "erased: Gold" not in project.command("check").output
    run(project, "load")
    assert cities.rows() == members and 5 in members[-1]


@pytest.mark.parametrize("names_go_back", [True, False])
def test_a_list_under_a_name_that_another_object_had_erases_nobody_else(project, names_go_back):
    def call_them(people, others):
        call_it(project, people)
        project.define("others", COLUMNS, DataPlatformObjectname=others, ConversionViolationAction="setnull")

    call_them("old", "third")
    project.deliver("others", "id,qty\nA,3\nB,4\n")
    project.load("third")
    backed_up(project)
    call_them("new", "third")
    run(project, "migrate", "new", "--from", "t_old", "--yes")
    call_them("new", "old")
    run(project, "migrate", "old", "--from", "t_third", "--yes")
    run(project, "erase", "old", "--key", "A", "--yes")
    run(project, "backup", project.root / "safe", "--restore", "--yes")
    if names_go_back:
        call_them("old", "third")
    assert "from the tables that t_third has" in run(project, "load", code=1)
    assert "from the tables that t_third has" in run(project, "erase", "old", "--yes", code=4)
    for folder in project.root.glob("lakehouse/*/Files/_easyfabric/erased/t_old"):
        folder.rename(folder.with_name("t_third"))
    call_them("old", "third")
    run(project, "load")
    assert [project.rows("Bronze.his", name, "id") for name in ("t_old", "t_third")] == [
        [("A",), ("ZQXKEY",)],
        [("B",)],
    ]


def test_restored_tables_are_refused_under_a_name_that_another_object_took(project):
    backed_up(project)
    go_through(project, "new")
    project.define("old", COLUMNS, ConversionViolationAction="setnull")
    project.deliver("old", "id,qty\nA,3\nZQXKEY,4\n")
    run(project, "load")
    run(project, "erase", "new", "--key", "ZQXKEY", "--yes")
    run(project, "backup", project.root / "safe", "--restore", "--yes")
    assert "under the name t_new" in run(project, "load", code=1)
    next(project.root.glob("*/**/old.yaml")).unlink()
    call_it(project, "old")
    run(project, "load")
    assert project.rows("Silver.dbo", "t_old", "id") == [("A",)]
