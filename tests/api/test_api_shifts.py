"""Rows that move between pages while we read are neither deleted nor refused, and real deletes are found."""

import random
from datetime import UTC, datetime

import pytest
from projects import column

from easyfabric.load.delivery.files import delivered_at
from easyfabric.operations.open_object import working_on

OFFSET = {"Type": "offset", "Parameter": "at", "SizeParameter": "size", "Size": 3}
LINK = {"Type": "link", "Path": "$.next"}


class Stock:
    """A list in pages of three. After a first page, the next of `changes` happens."""

    def __init__(self):
        self.rows = [{"sku": f"K{number}", "qty": 1} for number in range(9)]
        self.changes, self.reads = [], 0

    def __call__(self, request):
        at, total = int(request.query.get("at", 0)), len(self.rows)
        page = {"items": self.rows[at : at + 3], "total": total, "next": f"?at={at + 3}" if at + 3 < total else None}
        if not at:
            self.reads += 1
            if self.changes:
                self.changes.pop(0)(self.rows)
        return page

    @property
    def skus(self):
        return {row["sku"] for row in self.rows}


def delete_first(rows):
    del rows[0]


def insert_first(rows):
    rows.insert(0, {"sku": f"N{len(rows)}", "qty": 1})


def move_first_to_end(rows):
    rows.append(rows.pop(0) | {"qty": 2})


@pytest.mark.parametrize(
    ("paging", "changes"),
    [
        (OFFSET, [delete_first]),
        (LINK, [delete_first] * 4),
        (OFFSET | {"Total": "$.total"}, [delete_first]),
        (OFFSET, [insert_first] * 4),
        (OFFSET | {"Total": "$.total"}, [insert_first]),
        (LINK, [move_first_to_end] * 4),
    ],
)
def test_a_shifted_row_stays_while_a_deleted_one_goes(shop, paging, changes):
    shop.define(stock := Stock(), Paging=paging)
    shop.load()
    del stock.rows[-1]
    stock.changes, before = list(changes), stock.skus
    assert before & stock.skus <= set(loaded := shop.load()) and len(loaded) == len(set(loaded))
    assert [row for row in shop.project.history("stock", "sku")[-1] if row[0] == "-"] == [("-", "K8")]


def test_a_list_is_read_once_unless_it_would_delete(shop):
    shop.define(stock := Stock(), Paging=LINK)
    shop.load()
    stock.rows.append({"sku": "new", "qty": 1})
    stock.reads = 0
    assert len(shop.load()) == 10 and stock.reads == 1


@pytest.mark.parametrize(
    ("columns", "table"),
    [
        ([column("sku", key=True)], {}),
        ([column("sku", key=True)], {"KeepHistory": False}),
        ([column("sku")], {"KeepHistory": False}),
        ([column("sku"), column("code", key=True, SourceExpression="lower(sku)")], {}),
    ],
)
def test_a_load_without_history_skips_no_row_either(shop, columns, table):
    shop.define(stock := Stock(), columns=columns, table=table, Paging=OFFSET)
    stock.changes = [delete_first]
    assert set(shop.load()) - {"K0"} == stock.skus


def test_a_first_load_that_follows_links_skips_no_row(shop):
    shop.define(stock := Stock(), Paging=LINK)
    stock.changes = [delete_first]
    assert set(shop.load()) - {"K0"} == stock.skus


def test_a_true_duplicate_on_two_pages_is_still_refused(shop):
    shop.define(stock := Stock(), Paging=LINK)
    stock.rows.append({"sku": "K0", "qty": 5})
    assert "1 duplicate key: sku = 'K0'" in shop.refusal()


def test_an_order_that_hides_rows_is_refused(shop):
    shop.define(stock := Stock(), Paging=OFFSET)
    stock.rows[4] = stock.rows[0]
    assert "the same row on two pages" in shop.refusal()
    chance, rows = random.Random(1), [{"sku": f"K{number}", "qty": 1} for number in range(60)]
    shop.server.answer = lambda request: {"items": chance.sample(rows, 60)[int(request.query["at"]) :][:20]}
    assert "Ask for an order that does not change" in shop.refusal()


def test_pages_that_overlap_by_one_row_load_and_delete(shop):
    rows = Stock().rows
    # This server counts its offset from 1.
    shop.define(lambda request: {"items": rows[max(int(request.query["at"]) - 1, 0) :][:3]}, Paging=OFFSET)
    assert len(shop.load()) == 9
    del rows[4]
    assert len(shop.load()) == 8


def test_a_count_that_drops_with_the_rows_in_every_read_is_refused(shop):
    stock = Stock()
    short = {"items": stock.rows[3:4], "total": 4}
    shop.define(lambda request: short if request.query else stock(request), Paging=LINK | {"Total": "$.total"})
    assert "counts from 4 to 9 rows, and sent 4" in shop.refusal()


def test_a_cursor_reads_everything_unless_deletes_are_not_wanted(shop):
    rows = [{"sku": f"K{day}", "changed": f"2024-03-0{day}T10:00:00Z"} for day in (1, 2, 3)]
    columns = [column("sku", key=True), column("changed", "timestamp")]
    cursor = {"LoadMode": "cursor", "CursorColumn": "changed", "CursorParameter": "after"}

    def answer(request):
        return {"items": [row for row in rows if row["changed"] > request.query.get("after", "")]}

    shop.define(answer, columns=columns, table=cursor | {"DetectDeletes": False})
    shop.load()
    rows[0] = {"sku": "K4", "changed": rows[-1]["changed"]}
    assert shop.load() == ["K3", "K4"]
    assert {request.query["after"] for request in shop.server.requests} == {"2024-03-03T09:59:59Z"}
    with working_on(shop.project.root, "stock", print) as step:
        assert delivered_at(step) == datetime(2024, 3, 3, 10, tzinfo=UTC)
    shop.define(columns=columns, table=cursor)
    shop.load()
    del rows[1]
    assert shop.load() == ["K3", "K4"] and [request.query for request in shop.server.requests] == [{}]
    assert shop.project.history("stock", "sku")[-2:] == [[("-", "K1")], [("-", "K2")]]
