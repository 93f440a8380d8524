import random

import jinja2
from projects import REPOSITORY, SKU_AND_QTY, column

from easyfabric import generator
from easyfabric.generator.text import without_jinja
from easyfabric.metadata import load_project


def test_the_committed_models_are_what_generate_writes():
    assert generator.pending_changes(REPOSITORY, generator.render(load_project(REPOSITORY))).paths == []


def test_check_fails_until_generated_and_stale_files_go(project):
    project.define("stock")
    mine = project.write("models/silver/mine.sql", "select 1")
    stale = project.command("generate", "--check")
    assert stale.exit_code == 1
    assert "models/silver/silver_his_t_stock.sql" in stale.stderr
    project.command("generate")
    assert project.command("generate", "--check").exit_code == 0
    project.define("stock", IsActive=False)
    project.command("generate")
    assert [*project.root.glob("models/bronze/*"), *project.root.glob("models/silver/*")] == [mine]


def test_a_persons_file_is_never_overwritten(project):
    project.define("stock")
    mine = project.write("models/silver/silver_his_t_stock.sql", "select 1")
    result = project.command("generate")
    assert (result.exit_code, mine.read_text()) == (3, "select 1")


def test_macros_return_to_the_installed_version(project):
    project.generate()
    macro = project.root / "macros/sweep.sql"
    macro.write_text(macro.read_text() + "{# from an earlier release #}")
    project.generate()
    assert macro.read_text() == (REPOSITORY / "macros/sweep.sql").read_text()


def test_validate_reports_yaml_and_expression_mistakes_together(project):
    project.define("one", KeepHistroy=True)
    project.define("two", [*SKU_AND_QTY, column("x", SilverExpression="java_method('a', 'b')")])
    project.define("three", HistorySettings={"SourceFilterQuery": "qyt > 0", "SilverFilterQuery": "qty >"})
    result = project.command("validate")
    assert result.exit_code == 3
    assert [line.split(":")[0] for line in result.stderr.splitlines() if line.startswith("metadata")] == [
        f"metadata/Objects/{name}.yaml" for name in ("one", "three", "three", "two")
    ]
    assert "Engine: spark" in result.stderr


def test_a_mistake_in_delete_when_names_that_key_and_its_line(project):
    project.define("feed", LoadMode="changes", SequenceBy="qty", DeleteWhen="qty = D")
    lines = (project.root / "metadata/Objects/feed.yaml").read_text().splitlines()
    line = next(number for number, text in enumerate(lines, 1) if "DeleteWhen" in text)
    assert f"feed.yaml:{line}: DeleteWhen: There is no column D." in project.command("validate").stderr


def test_gold_models_and_model_yaml_are_held_against_each_other(project):
    project.write("metadata/Models/Sales/model.yaml", [{"Table": {"Name": "Unbuilt"}}, {"Table": {"Name": "Both"}}])
    project.write("models/gold/unlisted.sql", "select 1")
    project.write("models/gold/other.sql", "{{ config(alias='Both') }} select 1")
    warnings = project.command("generate").stderr.lower()
    assert ("unbuilt" in warnings, "unlisted" in warnings, "both" in warnings) == (True, True, False)
    assert "add the line `- table: {name: unlisted}`" in warnings
    project.write("metadata/Models/Sales/model.yaml", "- Table: {Name: both}\n- Table: {Name: unlisted}\n")
    assert not project.command("generate").stderr


def test_init_overwrites_nothing(project):
    profile = project.write("profiles/profiles.yml", "mine")
    assert project.command("init", project.root).exit_code == 4
    assert profile.read_text() == "mine"


def test_any_text_survives_jinja():
    chance = random.Random(1)
    for _ in range(2000):
        text = "".join(chance.choices(["{", "}", "%", "#", "\r", "\n", '"', " raw ", "-"], k=8)) + "."
        assert jinja2.Environment().from_string(without_jinja(text)).render() == text


def test_a_project_of_an_earlier_release_accepts_the_dbt_of_a_new_installation(project):
    file = project.root / "dbt_project.yml"
    present = b"# ours\r\n" + file.read_bytes()
    file.write_bytes(present.replace(b"<1.13.0", b"<1.12.0"))
    assert "dbt_project.yml" in project.command("generate", "--check").stderr
    project.command("generate")
    assert file.read_bytes() == present
