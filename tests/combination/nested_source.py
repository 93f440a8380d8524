"""The shop as JSON documents, where an order's shop and customer stand in the objects around it."""

import json

from combination.source import Source

_AROUND = {"shop": "../../$key", "customer": "../customer"}


class NestedSource(Source):
    def __init__(self, project, mode, chance):
        super().__init__(project, mode, chance)
        self.suffix, self.settings = ".json", {"JsonPath": "$.shops.*.customers[*].orders"}
        self.columns = {name: {"SourceColumn": path, "Dataplatformname": name} for name, path in _AROUND.items()}

    def text_of(self, file):
        # These customers have no orders, and each list begins with an item that is no row.
        idle = [{"customer": "97"}, {"customer": "98", "orders": None}, {"customer": "99", "orders": []}]
        shops = {shop: {"customers": [*idle]} for shop in "NS"}
        orders = {}
        for row in file.rows:
            own = {name: value for name, value in row.items() if name not in _AROUND}
            orders.setdefault((row["shop"], row["customer"]), [None]).append(own)
        for (shop, customer), items in orders.items():
            shops[shop]["customers"].insert(1, {"orders": items, "customer": customer})
        return json.dumps({"shops": shops})
