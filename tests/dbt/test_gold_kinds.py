"""Snapshots, seeds, batches, merges, nested types and descriptions in Gold."""

from datetime import UTC, datetime

import pytest
from projects import Project

DAY = "{% set day = var('day') %}"
DOCS = {"persist_docs": {"relation": True, "columns": True}}


def incremental(first, second, **settings):
    config = ", ".join(f"{name}={value!r}" for name, value in {"materialized": "incremental", **settings}.items())
    return (
        f"{{{{ config({config}) }}}} from (values {{{{ {second!r} if is_incremental() else {first!r} }}}}) t(id, a, b)"
    )


def merge(second="(1, 5, 5), (3, 5, 5)", **settings):
    return incremental("(1, 1, 1), (2, 2, 2)", second, unique_key="id", **{"incremental_strategy": "merge"} | settings)


MODELS = {
    "updating": merge(merge_update_columns=["A"]),
    "excluding": merge(merge_exclude_columns=["a"]),
    "ambiguous": merge("(1, 5, 5), (1, 6, 6)", merge_update_columns=["a"]),
    "misspelled": merge(merge_exclude_columns=["c"]),
    "narrowed": merge("(1, 5, 5), (2, 5, 5)", incremental_predicates=["DBT_INTERNAL_DEST.a > 1"]),
    "sparing": merge("(1, 5, 5), (2, 5, 5)", incremental_strategy="delete+insert", incremental_predicates=["a > 1"]),
    "by_file": "{{ config(materialized='incremental', unique_key='id') }}"
    + DAY
    + "select {{ [day, 2] | min }} as id, {{ day }} as day",
    "nested": "{{ config(materialized='incremental', unique_key='id') }}"
    + DAY
    + "select {{ [day, 2] | min }} as id, [{{ day }}, null]::int[2] as numbers, "
    "{'at': timestamp '2024-01-01', 'tags': map {'k': [{{ day }}::utinyint]}} as detail",
    "events": "{{ config(event_time='moment') }}"
    + DAY
    + "select timestamp '2025-01-01 23:00:00' + to_days(n::int) as moment, {{ day }} as day from range(3) t(n)",
    "batched": "{{ config(materialized='incremental', incremental_strategy='microbatch', event_time='moment', "
    "batch_size='day', begin='2025-01-01', concurrent_batches=true) }} from {{ ref('events') }}",
    "keyed": "select 1 as part, range - 70 as id from range(200) union all "
    "values (2, 5), (1, 63), (1, -1), (2, null), (2, null), (1, null)",
    "prices": DAY + "select 1 as id, {{ [day, 2] | min }} as price union all select 2, 9",
}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("gold"))
    for name, code in MODELS.items():
        project.write(f"models/gold/{name}.sql", code)
    in_gold = {"database": "Gold", "schema": "dbo"}
    described = {"description": "It's priced.", "columns": [{"name": "PRICE", "description": "In euros."}]}
    project.write("models/gold/docs.yml", {"models": [{"name": "prices", "config": DOCS, **described}]})
    quick = {"unique_key": {"name": "quick", "arguments": {"columns": ["part", "id"], "integer_column": "id"}}}
    project.write("models/gold/keyed.yml", {"models": [{"name": "keyed", "data_tests": [quick]}]})
    project.write("seeds/seeds.yml", {"seeds": [{"name": "codes", "config": in_gold | DOCS, **described}]})
    strategy = {"unique_key": "id", "strategy": "check", "check_cols": "all"}
    snapshot = {"name": "price_versions", "relation": "ref('prices')", "config": in_gold | strategy}
    project.write("snapshots/prices.yml", {"snapshots": [snapshot]})
    project.generate()
    project.runs, project.files = [], []
    for day, selection in [(1, []), (2, []), (3, ["--select", "by_file", "nested", "prices+"])]:
        project.write("seeds/codes.csv", f"code,price\nday {day},{day}\n")
        period = ["--event-time-start", f"2025-01-0{day}", "--event-time-end", "2025-01-04"]
        project.runs.append(project.dbt("build", "--vars", f"day: {day}", *period, *selection))
        assert project.delta("Gold.dbo", "by_file"), project.runs[-1].output
        project.files.append(set(project.delta("Gold.dbo", "by_file").file_uris()))
    return project


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("updating", [(1, 5, 1), (2, 2, 2), (3, 5, 5)]),
        ("excluding", [(1, 1, 5), (2, 2, 2), (3, 5, 5)]),
        ("narrowed", [(1, 1, 1), (1, 5, 5), (2, 5, 5)]),
        ("sparing", [(1, 1, 1), (1, 5, 5), (2, 5, 5)]),
    ],
)
def test_merge_options(built, model, expected):
    assert built.rows("Gold.dbo", model, "id", "a", "b") == expected, built.runs[1].message(model)
    assert built.runs[1].results[model]["adapter_response"]["rows_affected"] == 2


def test_a_merge_that_is_unclear_is_refused(built):
    assert "several rows for the unique_key" in built.runs[1].message("ambiguous")
    assert "merge_exclude_columns names c" in built.runs[0].message("misspelled")


def test_the_key_test_finds_each_repeated_whole_number(built):
    assert built.runs[0].results["quick"]["failures"] == 3, built.runs[0].message("quick")


def test_an_increment_rewrites_only_the_files_that_it_changes(built):
    first, second, third = built.files
    assert built.rows("Gold.dbo", "by_file", "id", "day") == [(1, 1), (2, 3)]
    assert second & third == first


def test_nested_types_are_stored_and_extended(built):
    moment = datetime(2024, 1, 1, tzinfo=UTC)
    expected = [(id_, [day, None], {"at": moment, "tags": [("k", [day])]}) for id_, day in [(1, 1), (2, 3)]]
    assert built.rows("Gold.dbo", "nested", "id", "numbers", "detail") == expected, built.runs[2].message("nested")


def test_each_batch_replaces_its_own_period(built):
    days = [(moment.day, day) for moment, day in built.rows("Gold.dbo", "batched", "moment", "day")]
    assert days == [(1, 1), (2, 2), (3, 2)], built.runs[1].output


def test_a_snapshot_keeps_its_versions_and_commits_only_changes(built):
    versions = built.rows("Gold.dbo", "price_versions", "id", "price", "dbt_valid_to")
    assert [(id_, price, until is None) for id_, price, until in versions] == [
        (1, 1, False),
        (1, 2, True),
        (2, 9, True),
    ]
    assert built.delta("Gold.dbo", "price_versions").version() == 1
    assert "Data type of snapshot" not in built.runs[1].output


def test_a_seed_is_replaced(built):
    assert built.records("Gold.dbo", "codes") == [{"code": "day 2", "price": 2}]


@pytest.mark.parametrize(("table", "builds"), [("prices", 3), ("codes", 2)])
def test_descriptions_reach_delta_once(built, table, builds):
    delta = built.delta("Gold.dbo", table)
    assert delta.metadata().description == "It's priced."
    assert [field.metadata.get("comment") for field in delta.schema().fields] == [None, "In euros."]
    assert delta.version() + 1 == builds + 2
