"""The models in docs/reference/gold.md, as a reader would copy them."""

import re
from pathlib import Path

from projects import Project, column

import easyfabric

GUIDE = (Path(__file__).parents[2] / "docs/reference/gold.md").read_text()
NAMES = ("d_customer", "d_date", "f_orders", "d_chosen", "d_dated")
CUSTOMERS = [
    column("CustomerID", "int", key=True),
    *map(column, ("CustomerName", "Segment", "City")),
    column("ModifiedAt", "datetime2"),
]
ORDERS = [column("OrderID", "int", key=True), column("CustomerID", "int"), column("OrderDate", "date")]
CITIES = (
    "select OrderID, City from Gold.dbo.f_dated left join Gold.dbo.d_dated on SK_d_customer = SK_d_dated order by 1"
)


def test_the_guides_models_follow_a_correction_a_late_move_and_a_late_customer(tmp_path):
    project = Project(tmp_path)
    project.define("customers", CUSTOMERS, {"ConnectionPrefix": "int"})
    project.define("orders", ORDERS, {"ConnectionPrefix": "web"})
    models = dict(zip(NAMES, re.findall(r"```sql\n(.*?)```", GUIDE, re.DOTALL), strict=True))
    models["f_dated"] = models["f_orders"].replace("ref('d_customer')", "ref('d_dated')")
    for name, code in models.items():
        project.write(f"models/gold/{name}.sql", code)
    project.generate()
    project.deliver(
        "orders", "OrderID,CustomerID,OrderDate\n1,1,2025-03-02\n2,1,2025-03-04\n3,2,2025-03-04\n4,3,2025-03-04\n"
    )
    project.load("web_orders")

    def build(*customers):
        project.deliver("customers", "\n".join(["CustomerID,CustomerName,Segment,City,ModifiedAt", *customers, ""]))
        project.load("int_customers")
        run = project.dbt("run", "--select", *models)
        assert run.code == 0, run.output
        return run

    build("1,Ann,shop,Delft,2025-01-01", "2,Bob,shop,Gouda,2025-01-01")
    run = build("1,Ann,shop,Breda,2025-03-03", "2,Rob,shop,Gouda,2025-01-01", "3,Cy,web,Ede,2025-03-05")
    assert project.rows("Gold.dbo", "d_chosen", "SK_d_chosen", "City", "is_current")[1:] == [
        (1, "Delft", False),
        (2, "Gouda", True),
        (3, "Breda", True),
        (4, "Ede", True),
    ]
    assert run.message("f_dated") == "3 keys worked out, 2 changed"
    cities = easyfabric.connect(project.root).sql(CITIES).fetchall()
    assert cities == [(1, "Delft"), (2, "Breda"), (3, "Gouda"), (4, "Ede")]
    result = project.command("verify")
    assert "0 wrong, 0 skipped" in result.output, result.output
