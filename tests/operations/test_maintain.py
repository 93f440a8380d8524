import os
import time

from projects import TABLES, column


def test_maintain_changes_no_row_and_the_next_load_takes_it_for_no_change(project):
    project.define("stock", [column("sku", key=True, IsZOrder=True), column("net.qty", "int", IsZOrder=True)])
    project.define("plain")
    for day in range(4):
        project.load("stock", f"sku,net.qty\nP0,1\nP{day + 1},{day}\n")
        project.load("plain", f"sku,qty\nP0,1\nP{day + 1},{day}\n")
    folder = project.path("Bronze.his", "stock")
    old, fresh = folder / "part-old-orphan.parquet", folder / "part-being-committed.parquet"
    old.write_bytes(b"x")
    fresh.write_bytes(b"x")
    os.utime(old, (0, time.time() - 8 * 24 * 3600))

    def contents():
        return [sorted(map(repr, project.records(table, name))) for table in TABLES for name in ("stock", "plain")]

    rows, versions = contents(), project.versions("stock")
    dry = project.command("maintain", "--dry-run")
    assert (
        "Bronze.his.t_stock: would z-order by sku (net.qty left out, as its name has a dot) (files: 4), delete "
        "unused files: 1" in dry.stdout
    )
    assert "Silver.his.t_plain: would z-order by SYSTEMSTATETIMESTAMP" in dry.stdout
    assert (project.versions("stock"), old.exists()) == (versions, True)

    assert project.command("maintain").exit_code == 0
    assert contents() == rows
    assert (old.exists(), fresh.exists()) == (False, True)
    assert len(project.delta("Bronze.his", "stock").file_uris()) == 1
    assert (folder / "_delta_log/_last_checkpoint").exists()
    assert "would" not in project.command("maintain", "stock", "--dry-run").stdout

    versions = project.versions("stock", TABLES[1:])
    project.load("stock")
    assert project.versions("stock", TABLES[1:]) == versions


def test_an_unsafe_retention_is_refused(project):
    assert project.command("maintain", "--retention-hours", "0").exit_code == 2


def test_rows_of_one_load_are_left_in_the_order_of_their_key(project):
    project.define("stock")
    project.load("stock", "sku,qty\nc,1\na,2\nd,3\nb,4\n")
    assert project.command("maintain", "stock").exit_code == 0
    for table in ("Bronze.his", "Silver.dbo"):
        assert [row["sku"] for row in project.records(table, "stock")] == ["a", "b", "c", "d"]
