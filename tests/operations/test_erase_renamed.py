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
