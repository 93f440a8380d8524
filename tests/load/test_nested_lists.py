"""The examples of docs/reference/nested-json.md, as they stand there."""

import re
from pathlib import Path

import yaml

PAGE = (Path(__file__).parents[2] / "docs/reference/nested-json.md").read_text(encoding="utf-8")


def test_children_are_replaced_when_their_parent_comes_again(project):
    connection = {"ConnectionName": "shop", "ConnectionType": "fabricfiles", "ConnectionPrefix": "shop"}
    project.write("metadata/Connections/shop.yaml", connection | {"BronzeFolder": "shop"})
    for text in re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL):
        project.write(f"metadata/Objects/shop/{yaml.safe_load(text)['Table']['DataPlatformObjectname']}.yaml", text)

    def lines_after(content):
        project.deliver("shop", {"orders.json": content})
        project.load("shop_orders")
        project.load("shop_lines")
        return project.rows("Silver.dbo", "shop_lines", "order_id", "n")

    assert lines_after(re.search(r"```json\n(.*?)```", PAGE, re.DOTALL)[1]) == [("A", 1), ("A", 2), ("B", 1)]
    project.load("shop_tags")
    assert project.rows("Silver.dbo", "shop_tags", "order_id", "position", "tag") == [
        ("A", 0, "gift"),
        ("A", 1, "rush"),
    ]
    assert lines_after(re.search(r"Now `(.*?)`", PAGE)[1]) == [("B", 1)]
    assert lines_after('{"orders": [{"id": "C"}]}') == [("B", 1)]
    assert lines_after('{"orders": [{"id": "B"}]}') == []
    assert project.rows("Silver.dbo", "shop_orders", "id") == [("A",), ("B",), ("C",)]
    assert project.command("verify").exit_code == 0
