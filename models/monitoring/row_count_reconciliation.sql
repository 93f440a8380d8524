{# Written by `easyfabric generate`, which overwrites changes. #}
{{ config(materialized='incremental') }}

with counts as not materialized (
    select counted_at, run_id, activity_id, objectname, layer, dbo_count as row_count
    from {{ ref('row_counts') }}
    where dbo_count is not null
),

load_events as not materialized (
    select log_timestamp as loaded_at, run_id, activity_id, objectname, log_context
    from {{ source('easyfabric', 'logs') }}
    where log_type = 'EVENT' and log_category in ('Load', 'Erasure')
),

{% if is_incremental() -%}
open_sweeps as (
    select counted_at, count(*) from counts group by counted_at
    except
    select counted_at, count(*) from {{ this }} group by counted_at
),

{% endif -%}
new_counts as (
    select counts.*
    from counts
    {% if is_incremental() %}
    semi join open_sweeps using (counted_at)
    anti join (select * from {{ this }} semi join open_sweeps using (counted_at)) as held
        on held.counted_at is not distinct from counts.counted_at
        and held.run_id is not distinct from counts.run_id
        and held.activity_id is not distinct from counts.activity_id
        and held.objectname is not distinct from counts.objectname
        and held.layer = counts.layer
    {% endif %}
),

{% if is_incremental() -%}
-- A new count is paired with the load of an earlier count, a later load, or one of its own run. Older ones are not read.
earliest_loads as (
    select objectname, min(coalesce(loaded_at, '-infinity')) as earliest
    from (
        select objectname, loaded_at
        from new_counts
        left join (
            select objectname, layer, max(loaded_at) as loaded_at
            from {{ this }}
            where counted_at <= (select min(counted_at) from new_counts)
            group by objectname, layer
        ) using (objectname, layer)
        union all
        select objectname, loaded_at from load_events semi join new_counts using (run_id, activity_id, objectname)
    )
    group by objectname
),

{% endif -%}
load_facts as (
    select
        * exclude (log_context),
        unnest(from_json(try_cast(log_context as json), '{
            "layer": "varchar", "schema": "varchar", "status": "varchar", "source_in": "bigint", "filtered": "bigint",
            "deduplicated": "bigint", "notebook_change": "bigint", "rows": "bigint", "live_keys": "bigint",
            "quarantined": "bigint", "stale": "bigint"
        }'))
    from load_events
    {%- if is_incremental() %}
    semi join earliest_loads on earliest_loads.objectname = load_events.objectname and loaded_at >= earliest
    where loaded_at >= (select min(earliest) from earliest_loads)
    {%- else %}
    semi join new_counts using (objectname)
    {%- endif %}
),

successful_loads as (
    select
        *,
        case layer
            when 'Bronze' then coalesce(
                source_in - coalesce(filtered, 0) - coalesce(deduplicated, 0) + coalesce(notebook_change, 0), "rows"
            )
            when 'Silver' then live_keys
            else "rows"
        end as expected_count
    from load_facts
    -- A load that changed nothing and states no number leaves the one before it in force.
    where "schema" = 'dbo' and (status = 'loaded' or (status = 'unchanged' and expected_count is not null))
),

loads as (
    select
        objectname, layer, loaded_at, run_id, activity_id,
        struct_pack(
            load_run_id := run_id, loaded_at, source_in, filtered, deduplicated, notebook_change, expected_count,
            quarantined
        ) as facts
    from successful_loads
),

paired as (
    select new_counts.*, unnest(coalesce(own.facts, latest.facts))
    from new_counts
    -- The activity tells two builds apart when an orchestrator gives both one run id.
    asof left join loads as own
        on own.objectname = new_counts.objectname
        and own.layer = new_counts.layer
        and own.run_id = new_counts.run_id
        and own.activity_id = new_counts.activity_id
        and own.loaded_at <= new_counts.counted_at
    asof left join loads as latest
        on latest.objectname = new_counts.objectname
        and latest.layer = new_counts.layer
        and latest.loaded_at <= new_counts.counted_at
)

select
    paired.*,
    -- Events that landed, and that history dropped as no newer than their key's last.
    case when history.loaded_at >= paired.loaded_at then history.stale end as stale,
    row_count - expected_count as unexplained,
    case
        when expected_count is null then 'no_expectation'
        when row_count <> expected_count then 'mismatch'
        when row_count <> source_in or paired.quarantined > 0 or (history.stale > 0 and history.loaded_at >= paired.loaded_at)
            then 'explained'
        else 'match'
    end as status
from paired
asof left join (select objectname, layer, loaded_at, stale from load_facts where "schema" = 'his') as history
    on history.objectname = paired.objectname and history.layer = paired.layer and history.loaded_at <= paired.counted_at
