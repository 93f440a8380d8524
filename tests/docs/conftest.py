"""What the guides need before their first command. tests/guide_runner.py says how a guide finds its fixture."""

import os
import shlex
import uuid

import forks
import openpyxl
import pytest
import servers
from api_server import Reply, api_server
from guide_runner import Shell


@pytest.fixture
def true_shell(tmp_path):
    if os.name != "posix":
        pytest.skip("the manual uses a POSIX shell")
    return Shell(tmp_path)


@pytest.fixture
def shell(true_shell):
    for program in ("easyfabric", "dbt"):
        true_shell.add_program(program, forks.command(program))
    return true_shell


SHOP = """
    create table customers (id int primary key, name varchar(40) not null, city varchar(20));
    create table orders (
        id int primary key,
        customer_id int not null references customers,
        status varchar(10) not null,
        amount numeric(9, 2),
        updated_at timestamptz not null
    );
    insert into customers values (1, 'Bakery Jansen', 'Utrecht'), (2, 'Hotel Astrid', 'Ghent');
    insert into orders
    select n, 1 + n % 2, 'open', n / 4.0, timestamptz '2025-01-01 00:00Z' + n * interval '1 hour'
    from generate_series(1, 1000) as n;
"""


@pytest.fixture
def shop_database(shell, postgres):
    """Return the URL of a new database, which has the shop's tables."""
    shell.add_program("psql", [servers.postgres_programs() / "psql", "--no-psqlrc"])
    name = f"shop_{uuid.uuid4().hex}"
    url = f"{postgres.url.rpartition('/')[0]}/{name}"
    shell.run(f"psql {postgres.url} -c 'create database {name}' && psql {url} -c {shlex.quote(SHOP)}")
    return url


@pytest.fixture
def guide_add_files(shell):
    (shell.folder / "exports").mkdir()
    workbook = openpyxl.Workbook()
    for row in [("ProductCode", "Product", "Price"), ("007", "Espresso beans", 18.5), ("012", "Green tea", 4.25)]:
        workbook.active.append(row)
    workbook.save(shell.folder / "exports/products.xlsx")


@pytest.fixture
def guide_add_database(shell, shop_database):
    shell.stand_ins["postgresql://loader:PASSWORD@db.example.com/shop"] = shop_database


@pytest.fixture
def guide_changed_source(shell, shop_database):
    shell.environment["SHOP_URL"] = shop_database
    shell.run('psql "$SHOP_URL" -c "drop table orders" && easyfabric init sales --empty && cd sales')
    shell.run("easyfabric scaffold '${SHOP_URL}' --connection shop --prefix shop && easyfabric load")


@pytest.fixture
def guide_add_api(shell):
    tickets = [
        {"id": n, "status": "closed" if n % 5 else "open", "opened": "2025-03-01", "team": {"name": "Billing"}}
        for n in range(1, 251)
    ]

    def answer(request):
        if request.headers["Authorization"] != "Bearer YOUR-TOKEN":
            return Reply({"error": "invalid token"}, status=401)
        if request.path != "/v2/tickets":
            return Reply(status=404)
        page = int(request.query.get("page", 1))
        following = f"{server.url}tickets?page={page + 1}" if page * 100 < len(tickets) else None
        return {"count": len(tickets), "next": following, "items": tickets[(page - 1) * 100 : page * 100]}

    with api_server() as server:
        server.answer = answer
        shell.stand_ins["https://desk.example.com/v2/"] = server.url
        yield


@pytest.fixture
def guide_existing_project(shell):
    shell.environment["HOME"] = str(shell.folder)
    shell.write("shop/dbt_project.yml", "name: shop\nprofile: shop\nflags: {send_anonymous_usage_stats: false}\n")
    shell.write(
        "shop/profiles.yml", "shop:\n  target: dev\n  outputs:\n    dev:\n      type: duckdb\n      path: shop.duckdb\n"
    )
    shell.write("shop/models/stg_orders.sql", "select * from read_csv('../exports/orders.csv')\n")
    shell.write("exports/orders.csv", "order_id,status,amount\n1,open,12.50\n2,shipped,80.00\n3,open,7.25\n")
    shell.write(
        "platform/Dataplatform/DP/Connections/erp.yaml",
        "ConnectionName: erp\nConnectionPrefix: erp\nBronzeFolder: erp\n",
    )
    shell.write(
        "platform/Dataplatform/DP/Objects/orders.yaml",
        "Table: {Connection: erp, SourceTable: orders.csv, Columns: [{SourceColumn: order_id, IsPrimaryKey: true}]}\n",
    )
