"""What a user would pick instead, each tuned as its users would.

Each loads the same file. Run as a program, this is the process of the last two.
"""

import os
import sys
from pathlib import Path

import duckdb
import yaml
from workload import COLUMNS, PROGRAMS, Timing, deliver, timed

TYPED = """
    try_cast(id as bigint) as id, name, email, city, country, try_cast(amount as decimal(12, 2)) as amount,
    try_cast(quantity as int) as quantity, try_cast(active as boolean) as active,
    try_strptime(born, '%d-%m-%Y')::date as born, try_cast(seen as timestamp) as seen
"""
SOURCE = "read_csv('data.csv', all_varchar = true)"
UNORDERED = {"preserve_insertion_order": False}
NEW_VERSIONS = (
    "{% if is_incremental() %} where dbt_valid_from > (select max(dbt_valid_from) from {{ this }}) {% endif %}"
)


class DbtSnapshot:
    name = "dbt-duckdb with a snapshot"
    dbt = PROGRAMS / "dbt"

    def __init__(self, folder: Path, models: dict[str, str] | None = None) -> None:
        self.folder = folder
        output = self.storage() | {"threads": 4}
        project = {"name": "peer", "profile": "peer", "flags": {"send_anonymous_usage_stats": False}}
        files = {
            "dbt_project.yml": project | {"models": {"+materialized": "table"}},
            "profiles.yml": {"peer": {"target": "default", "outputs": {"default": output}}},
        }
        for name, content in (files | (models or self.pipeline())).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(content if isinstance(content, str) else yaml.safe_dump(content))
        timed([self.dbt, "parse"], folder)

    def storage(self) -> dict:
        return {"type": "duckdb", "path": "peer.duckdb", "settings": UNORDERED}

    def pipeline(self) -> dict:
        snapshot = {"unique_key": "id", "strategy": "check", "check_cols": "all", "hard_deletes": "new_record"}
        return {
            "models/landed.sql": f"select * from {SOURCE}",
            "models/landed.yml": {
                "models": [{"name": "landed", "columns": [{"name": "id", "data_tests": ["unique"]}]}]
            },
            "snapshots/history.yml": {
                "snapshots": [{"name": "history", "relation": "ref('landed')", "config": snapshot}]
            },
            **self.typed_models(),
        }

    def typed_models(self) -> dict[str, str]:
        """Only new versions are typed. The typed history is append-only and has no end dates, like our Silver.his."""
        return {
            "models/typed_history.sql": "{{ config(materialized='incremental', incremental_strategy='append') }} "
            f"select {TYPED}, dbt_valid_from, dbt_is_deleted = 'True' as is_deleted "
            "from {{ ref('history') }} " + NEW_VERSIONS,
            "models/typed_current.sql": "{{ config(materialized='incremental', incremental_strategy='delete+insert', "
            "unique_key='id', post_hook='delete from {{ this }} where is_deleted') }} "
            "select * from {{ ref('typed_history') }} " + NEW_VERSIONS,
        }

    def load(self, file: Path) -> Timing:
        deliver(file, self.folder / "data.csv")
        return timed([self.dbt, "build"], self.folder)

    def current(self, con: duckdb.DuckDBPyConnection) -> str:
        con.execute(f"attach '{self.folder / 'peer.duckdb'}' as peer (read_only)")
        return "peer.typed_current"


class Duckrun(DbtSnapshot):
    name = "duckrun: the snapshot, and typed tables that are rebuilt, as Delta tables"
    dbt = Path(os.environ.get("DUCKRUN_PYTHON", "")).parent / "dbt"

    def storage(self) -> dict:
        return {"type": "duckrun", "root_path": str(self.folder / "tables")}

    def typed_models(self) -> dict[str, str]:
        return {
            "models/typed_history.sql": f"select {TYPED}, dbt_valid_from, dbt_valid_to, dbt_is_deleted "
            "from {{ ref('history') }}",
            "models/typed_current.sql": "select * exclude (dbt_valid_to, dbt_is_deleted) "
            "from {{ ref('typed_history') }} where dbt_valid_to is null and dbt_is_deleted = 'False'",
        }

    def current(self, con: duckdb.DuckDBPyConnection) -> str:
        from deltalake import DeltaTable

        return f"read_parquet({DeltaTable(self.folder / 'tables/main/typed_current').file_uris()})"


class Script:
    name = "plain DuckDB script"
    python = sys.executable

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir(parents=True)

    def load(self, file: Path) -> Timing:
        deliver(file, self.folder / "data.csv")
        return timed([self.python, Path(__file__).resolve(), type(self).__name__], self.folder)

    def current(self, con: duckdb.DuckDBPyConnection) -> str:
        return f"read_parquet('{self.folder / 'current.parquet'}')"

    @staticmethod
    def run() -> None:
        con, load = duckdb.connect(config=UNORDERED), len(list(Path().glob("history*.parquet"))) + 1
        con.execute(f"copy (from {SOURCE}) to 'landed.parquet'")
        if con.sql("select id from 'landed.parquet' group by id having count(*) > 1").fetchall():
            sys.exit("duplicate keys")
        changes = f"select *, {load} as stamp from 'landed.parquet'"
        if load > 1:
            newest = "(select id, max(abs(stamp)) as stamp from 'history*.parquet' group by id)"
            live = f"(from 'history*.parquet' semi join {newest} using (id, stamp))"
            differs = " or ".join(f"new.{name} is distinct from old.{name}" for name in COLUMNS)
            values = ", ".join(f"if(new.id is null, old.{name}, new.{name}) as {name}" for name in COLUMNS)
            changes = (
                f"select {values}, if(new.id is null, -{load}, {load}) as stamp from 'landed.parquet' as new "
                f"full join {live} as old on new.id = old.id where {differs}"
            )
        con.execute(f"copy ({changes}) to 'history{load}.parquet'")
        con.execute(f"copy (select {TYPED}, stamp from 'history{load}.parquet') to 'typed{load}.parquet'")
        current = f"from 'typed{load}.parquet' where stamp > 0"
        if load > 1:
            current += f" union all from 'current.parquet' anti join 'typed{load}.parquet' using (id)"
        con.execute(f"copy ({current}) to 'next.parquet'")
        Path("next.parquet").replace("current.parquet")


class Dlt(Script):
    name = "dlt scd2 (history only)"
    python = os.environ.get("DLT_PYTHON", sys.executable)

    def current(self, con: duckdb.DuckDBPyConnection) -> str:
        con.execute(f"attach '{self.folder / 'dlt.duckdb'}' as dlt (read_only)")
        return f"(select {TYPED} from dlt.erp.customers where _dlt_valid_to is null)"

    @staticmethod
    def run() -> None:
        os.environ["RUNTIME__DLTHUB_TELEMETRY"] = "false"
        import dlt
        from dlt.destinations.impl.duckdb.configuration import DuckDbCredentials

        disposition = {"disposition": "merge", "strategy": "scd2", "row_version_column_name": "row_hash"}

        @dlt.resource(write_disposition=disposition)
        def customers():
            hashed = f"select *, md5(concat_ws('|', {', '.join(COLUMNS)})) as row_hash from {SOURCE}"
            yield from duckdb.connect(config=UNORDERED).sql(hashed).to_arrow_reader(500_000)

        destination = dlt.destinations.duckdb(DuckDbCredentials("dlt.duckdb", global_config=UNORDERED))
        pipeline = dlt.pipeline("bench", pipelines_dir="state", destination=destination, dataset_name="erp")
        pipeline.run(customers(), loader_file_format="parquet")


if __name__ == "__main__":
    {"Script": Script, "Dlt": Dlt}[sys.argv[1]].run()
