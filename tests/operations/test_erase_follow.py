import shutil

import pytest
from interruptions import some_of, stopped_after
from projects import Project, column

ERASE = ("erase", "people", "--key", "7", "--follow", "--yes")
PEOPLE = "id,name,boss,best\n7,Quintus,8,A\n8,Other,,\n9,Report,7,A\n"
# B leaves the person, and C comes to them. D is somebody else's, and E is nobody's. Both replace A.
# K named nobody before it became theirs, and L names nobody any more. M replaces A, and its person is blank.
ORDERS = (
    "id,person,replaces,note\nA,007,E,QuintusA\nB,7,,QuintusB\nC,8,,old\nD,8,A,\nE,,A,QuintusE\nF,9,,\n"
    "K,,,QuintusK\nL,7,,QuintusL\n",
    "id,person,replaces,note\nA,007,E,QuintusA\nB,8,,new\nC,7,,QuintusC\nD,8,A,\nE,,A,QuintusE\nF,9,,\n"
    'K,7,,QuintusK\nL,,,\nM," ",A,QuintusM\n',
)
LINES = "sale,at\nA,1\nA,2\nB,1\nC,1\nD,1\nE,1\n"


@pytest.fixture(scope="module")
def loaded_shop(tmp_path_factory):
    project, to_order = Project(tmp_path_factory.mktemp("shop") / "project"), {"References": "t_orders.id"}
    boss, person = column("boss", "int", References="t_people.id"), column("person", References="t_people.id")
    project.define("people", [column("id", "int", True), column("name"), boss, column("best", **to_order)])
    project.define("orders", [column("id", key=True), person, column("replaces", **to_order), column("note")])
    project.define("lines", [column("sale", key=True, **to_order), column("at", "int", True)])
    for name, text in (("people", PEOPLE), *(("orders", text) for text in ORDERS), ("lines", LINES)):
        project.load(name, text)
    return project


@pytest.fixture
def shop(project, loaded_shop):
    shutil.copytree(loaded_shop.root, project.root, dirs_exist_ok=True)
    return project


def assert_only_theirs_went(shop):
    assert shop.rows("Silver.his", "people", "id", "boss") == [(8, None), (9, 7)]
    for layer in ("Bronze", "Silver"):
        assert shop.history("orders", "id", "person", layer=layer) == [
            [("+", "C", "8"), ("+", "D", "8"), ("+", "F", "9")],
            [("+", "B", "8"), ("+", "L", None), ("-", "C", "8")],
        ]
    assert shop.rows("Silver.dbo", "orders", "id") == [("B",), ("D",), ("F",), ("L",)]
    assert shop.rows("Silver.his", "lines", "sale") == [("B",), ("D",)]
    stored = (file for file in shop.root.glob("lakehouse/**/*.*") if file.suffix != ".csv")
    assert not [file for file in stored if b"Quintus" in file.read_bytes()]


def test_it_takes_their_rows_at_any_depth_and_none_of_others(shop):
    shop.back_up("Bronze/Tables", "Silver")
    result = shop.command(*ERASE)
    assert result.exit_code == 0, result.output
    assert "t_people.boss goes on naming them" in result.stdout
    assert "t_orders keeps 1 row where replaces leads to them, but person does not" in result.stdout
    assert "t_orders keeps 1 row where some versions are theirs, and others name nobody" in result.stdout
    assert "Quintus" not in result.output and "that lead to them:" not in result.output
    assert result.stdout.count("Left to do") == result.stdout.count("Power BI") == 1
    assert_only_theirs_went(shop)
    assert shop.command("verify").exit_code == 0

    shop.restore("Bronze/Tables", "Silver")
    for name in ("people", "orders", "lines"):
        shop.load(name)
    assert_only_theirs_went(shop)

    shop.load("orders", ORDERS[1] + "G, 07,,\nH,,A,\nI,9,A,\nJ,70,,\n")
    shop.load("lines", LINES + "A,3\nB,2\n")
    assert shop.rows("Silver.dbo", "orders", "id") == [("B",), ("D",), ("F",), ("I",), ("J",), ("L",)]
    assert shop.rows("Silver.dbo", "lines", "sale", "at") == [("B", 1), ("B", 2), ("D", 1)]


def test_it_shows_the_rows_and_spares_the_lines_of_an_order_that_a_waiting_delivery_gives_away(shop):
    shop.load("orders", ORDERS[1].replace("C,7", "C,9"), only=["Bronze.dbo"])
    shown = shop.command(*ERASE[:-1], "--dry-run").output
    people, orders, lines = shown.split("The rows of t_")
    assert people.count("Quintus") == 1
    assert "QuintusE" in orders
    assert "Bronze.his.t_lines: 3 rows" in lines
    assert "his.t_lines" not in shop.command(*ERASE[:-1], "--dry-run", "--except", "lines").output


@pytest.mark.parametrize("commits", some_of([6, *range(1, 80)], 80))
def test_it_is_finished_by_running_it_again(shop, monkeypatch, commits):
    stopped_after(shop, monkeypatch, commits, *ERASE)
    for name in ("people", "orders", "lines") if commits % 3 else ():
        shop.load(name)
    result = shop.command(*ERASE)
    assert result.exit_code == 0, result.output
    assert_only_theirs_went(shop)


def test_it_follows_an_expression_and_spares_a_value_that_others_have_too(project):
    project.define("people", [column("id", key=True), column("mail")])
    referring = [
        column("number", "int", References="t_people.id"),
        column("address", References="t_people.mail", SilverExpression="lower(address)"),
    ]
    project.define("posts", [column("id", key=True), *referring])
    project.load("people", "id,mail\n007,q@x\n01,both@x\n1,both@x\n", only=["Bronze.dbo"])
    project.load("posts", "id,number,address\na,7,\nb,,Q@X\nc,1,\nd,,both@x\n")
    result = project.command("erase", "people", "--key", "007", "--key", "01", "--follow", "--yes")
    assert result.exit_code == 0, result.output
    assert "may be, somebody else's" in result.stdout
    assert project.rows("Silver.his", "posts", "id") == [("c",), ("d",)]


def test_following_later_fails_until_the_value_that_others_refer_to_is_given(project):
    project.define("people", [column("id", key=True), column("mail")], KeepHistory=False)
    project.define("posts", [column("id", key=True), column("address", References="t_people.mail")], KeepHistory=False)
    project.load("people", "id,mail\n7,q@x\n8,o@x\n", only=["Bronze.dbo"])
    project.load("posts", "id,address\na,q@x\nb,o@x\n", only=["Bronze.dbo"])
    assert "keep their rows: t_posts.address. Add --follow" in project.command(*ERASE[:4], "--yes").stdout
    later = project.command(*ERASE)
    assert later.exit_code == 1
    assert "--key mail=VALUE" in later.stdout
    assert project.command("erase", "people", "--key", "mail=q@x", "--follow", "--yes").exit_code == 0
    assert project.rows("Bronze.dbo", "posts", "id") == [("b",)]
