"""The quick tests: for each package of easyfabric, short files that use it. `pytest --quick` runs them."""

from pathlib import Path

FOR_PACKAGE = {
    "catalog": ["dbt/test_workspace.py", "operations/test_unbuilt_tables.py"],
    "cli": ["docs/test_help.py", "operations/test_explore.py"],
    "deploy": ["deploy/test_jobs.py"],
    "engines": ["load/test_history.py"],
    "generator": ["generator/test_generate.py", "generator/test_dbt_properties.py"],
    "lake": ["lake/test_lakehouse.py", "lake/test_retention.py", "lake/test_rewrite.py"],
    "lineage": ["lineage/test_column_graph.py"],
    "load": [
        "load/test_delete_guards.py",
        "load/test_deliveries.py",
        "load/test_feed_events.py",
        "load/test_scenarios.py",
        "load/test_stored_format.py",
        "gold/test_dimension.py",
    ],
    "maintenance": ["maintenance"],
    "metadata": ["metadata/test_mistakes.py", "metadata/test_settings.py", "metadata/test_traits.py"],
    "notebooks": ["load/test_fetching_notebook.py"],
    "operations": ["operations/test_maintain.py", "operations/test_plan_random.py", "operations/test_rollback.py"],
    "plugin": ["dbt/test_models.py"],
    "report": ["report/test_check.py"],
    "runlog": ["runlog"],
    "scaffold": ["scaffold/test_scaffold_json.py", "scaffold/test_scaffold_types.py"],
    "semantic": ["gold/test_semantic_model.py"],
    "sources": ["sources/test_csv_exports.py", "sources/test_json.py", "sources/test_parquet.py"],
    "sparksql": ["sparksql/test_conversions.py", "sparksql/test_filters.py"],
    "sql": ["load/test_silver.py"],
}
FOR_THE_DOCS = ["docs/test_internals.py", "docs/test_links.py"]


def paths():
    names = [*(name for names in FOR_PACKAGE.values() for name in names), *FOR_THE_DOCS]
    return [str(Path(__file__).parent / name) for name in sorted(names)]
