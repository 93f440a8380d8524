"""The root profile, `init --existing`, and the warning for a project without our hooks."""

import json

import pytest
import yaml
from projects import Project

from easyfabric.errors import EasyFabricError
from easyfabric.generator.yaml_edits import value_at, with_value

DBT_PROJECT = """\
name: shop  # our shop
profile: shop
flags: {send_anonymous_usage_stats: false}
on-run-end:
  - "select 1"  # keep me
models:
  shop:
    # Staging has a schema of its own.
    staging:
      +schema: staging
"""
PROFILE = """\
shop:
  target: dev
  outputs:
    dev: &dev
      type: duckdb
      path: shop.duckdb
    ci:
      <<: *dev
      threads: 1
"""
AS_GIVEN = "{% macro generate_schema_name(schema, node) -%}\n{{ (schema or target.schema) | trim }}\n{%- endmacro %}\n"
PREFIXING = "{% macro generate_schema_name(schema, node) -%}\nmy_{{ schema or 'main' }}\n{%- endmacro %}\n"


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))


@pytest.fixture
def shop(tmp_path):
    (tmp_path / "shop").mkdir()
    (tmp_path / "shop/dbt_project.yml").write_text(DBT_PROJECT)
    shop = Project(tmp_path / "shop")
    shop.write("profiles.yml", PROFILE)
    shop.write("models/staging/stg_stock.sql", "select * from {{ ref('silver_dbo_t_stock') }}")
    return shop


def contents(project):
    return {path: path.read_bytes() for path in project.root.rglob("*") if path.is_file()}


@pytest.mark.parametrize(("macro", "schema"), [(None, "main_staging"), (PREFIXING, "my_staging")])
def test_a_joined_project_builds_and_keeps_its_schemas(shop, macro, schema):
    if macro:
        shop.write("macros/generate_schema_name.sql", macro)
    joined = shop.command("init", shop.root, "--existing")
    assert joined.exit_code == 0, joined.output
    assert "dbt_project.yml: added {{ easyfabric_after_run(results) }} to on-run-end" in joined.stdout
    assert set(DBT_PROJECT.splitlines()) < set((shop.root / "dbt_project.yml").read_text().splitlines())
    before = contents(shop)
    assert "has all that it needs" in shop.command("init", shop.root, "--existing").stdout
    assert contents(shop) == before

    shop.define("stock")
    shop.deliver("stock", "sku,qty\nA,1\n")
    run = shop.easyfabric("build")
    assert run.code == 0, run.output
    assert shop.history("stock", "sku") == [[("+", "A")]]
    assert len(shop.records("Meta.dbo", "row_count_log")) == 1
    nodes = json.loads((shop.root / "target/manifest.json").read_text())["nodes"]
    assert nodes["model.shop.stg_stock"]["schema"] == schema


def test_a_schema_macro_that_suits_us_is_not_touched(shop):
    macro = shop.write("macros/generate_schema_name.sql", AS_GIVEN)
    assert shop.command("init", shop.root, "--existing").exit_code == 0
    assert macro.read_text() == AS_GIVEN


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("macros/mine.sql", "{% macro as_of() %}{% endmacro %}", "the macro as_of in macros/mine.sql"),
        ("macros/sweep.sql", "", "the file macros/sweep.sql"),
        ("profiles.yml", PROFILE.replace("duckdb", "postgres"), "no duckdb target"),
        ("profiles.yml", "shop: {outputs: {dev: {type: duckdb}}}", "Add this to it"),
        ("dbt_project.yml", "name: [", "not valid YAML"),
    ],
)
def test_a_refusal_writes_nothing(shop, file, text, message):
    shop.write(file, text)
    before, result = contents(shop), shop.command("init", shop.root, "--existing")
    assert (result.exit_code, contents(shop)) == (4, before)
    assert message in result.stderr


@pytest.mark.parametrize("written", ["", "a:", "a: x", "a: [x]  # note", "a:\n- x", "a:\n  - |\n    x", "a: >\n  x"])
@pytest.mark.parametrize("end", ["", "\n# later\nz: 1\n"])
def test_a_list_in_any_layout_gains_an_item(written, end):
    text = f"b: 1  # note\n{written}{end or chr(10)}"
    old = value_at(text, ["a"]) or []
    wanted = [*(old if isinstance(old, list) else [old]), "{{ y }}"]
    edited = with_value(text, ["a"], wanted, "file")
    assert yaml.safe_load(edited) == yaml.safe_load(text) | {"a": wanted}
    assert edited.count("#") == text.count("#")


def test_an_edit_that_cannot_be_made_says_what_to_add():
    with pytest.raises(EasyFabricError, match="a:\n  c: 2"):
        with_value("a: {b: 1}", ["a", "c"], 2, "file")


def test_an_easyfabric_repository_gets_a_dbt_project_and_no_config(project, tmp_path):
    (tmp_path / "dp/Dataplatform/DP").mkdir(parents=True)
    (tmp_path / "dp/Dataplatform/DP/dp.dev.yaml").touch()
    assert project.command("init", tmp_path / "dp").exit_code == 4
    joined = project.command("init", tmp_path / "dp", "--existing")
    assert (joined.exit_code, joined.stderr) == (0, "") and "where NAME is dev" in joined.stdout
    assert (tmp_path / "dp/dbt_project.yml").exists()
    assert not (tmp_path / "dp/metadata").exists()


def test_warn_error_beside_the_project_s_own_options_is_refused_with_their_place(project):
    settings = yaml.safe_load((project.root / "dbt_project.yml").read_text())
    project.write("dbt_project.yml", settings | {"flags": {"warn_error_options": {"silence": ["NoNodesSelected"]}}})
    run = project.easyfabric("build", "--warn-error")
    assert run.code == 2 and "under flags in dbt_project.yml" in run.output


def test_the_root_profile_follows_the_original_unless_it_is_the_user_s(project, tmp_path):
    original, copy = project.root / "profiles/profiles.yml", project.root / "profiles.yml"
    text = original.read_text().replace("threads: 4", "threads: 2\n      key: \"{{ env_var('KEY') }}\"")
    project.generate()
    original.write_text(text)
    assert project.command("generate", "--check").exit_code == 1
    project.generate()
    assert yaml.safe_load(copy.read_text()) == yaml.safe_load(text)

    original.write_text(f"{text}      secrets:\n        - {{type: s3, secret: hidden}}\n")
    project.generate()
    assert not copy.exists()
    original.write_text(text)
    project.write(tmp_path / ".dbt/profiles.yml", "lakehouse: {}")
    project.generate()
    assert not copy.exists()
    copy.write_text("mine")
    assert (project.command("generate").exit_code, copy.read_text()) == (0, "mine")


def test_a_project_without_our_hooks_is_warned(project):
    assert "hook" not in project.command("generate").stderr
    settings = project.root / "dbt_project.yml"
    settings.write_text(settings.read_text().replace("on-run-end", "# on-run-end"))
    assert "on-run-end lacks the hook" in project.command("generate").stderr
