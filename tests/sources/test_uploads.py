"""Files in a local folder that are still being written when a load finds them."""

import os

import pytest
from projects import SKU_AND_QTY, column

from easyfabric.errors import DeliveryRefused

HALF, WHOLE, OTHER = "sku,qty\nP1,4\n", "sku,qty\nP1,4\nP2,5\n", "sku,qty\nP3,6\n"


def put(project, name, text):
    return project.write(f"lakehouse/Bronze/Files/stock/{name}", text)


def load(project):
    project.load("stock", only=("Bronze.dbo",))
    return [sku for (sku,) in project.rows("Bronze.dbo", "stock", "sku")]


@pytest.mark.parametrize(
    ("name", "text", "skus"), [("a.csv", WHOLE, ["P1", "P2"]), ("b.csv", OTHER, ["P1", "P3"])], ids=["rest", "part"]
)
def test_a_delivery_that_goes_on_loads_only_once_it_is_whole(project, during_the_wait, name, text, skus):
    project.define("stock")
    put(project, "a.csv", HALF)
    during_the_wait.happens = lambda: put(project, name, text)
    with pytest.raises(DeliveryRefused, match=f"{name}.* still being written"):
        load(project)
    assert project.delta("Bronze.dbo", "stock") is None
    during_the_wait.happens = lambda: None
    assert (load(project), during_the_wait.seconds) == (skus, [1, 1])


@pytest.mark.parametrize("mode", ["each", "latest"])
def test_the_next_delivery_does_not_stop_this_one(project, during_the_wait, mode):
    project.define("stock", FileMode=mode)
    put(project, "a.csv", WHOLE)
    during_the_wait.happens = lambda: put(project, "b.csv", OTHER)
    assert (load(project), during_the_wait.seconds) == (["P1", "P2"], [1])


def test_an_old_file_a_preview_and_a_feed_do_not_wait(project, during_the_wait):
    project.define("stock")
    path = put(project, "a.csv", WHOLE)
    assert project.command("preview", "stock").exit_code == 0
    os.utime(path, (path.stat().st_mtime - 60,) * 2)
    assert load(project) == ["P1", "P2"]
    project.define("feed", [*SKU_AND_QTY, column("op")], LoadMode="changes", FileMode="each", DeleteWhen="op = 'D'")
    project.load("feed", "sku,qty,op\nP1,4,I\n", only=("Bronze.dbo",))
    assert during_the_wait.seconds == []
