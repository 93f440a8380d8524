{# Written by `easyfabric generate`, which overwrites changes. #}
{{ config(materialized='incremental') }}

with {% if is_incremental() -%}
-- The sweeps of which an object is lacking here, and the last one, as another may have had its timestamp.
open_sweeps as (
    select log_timestamp as counted_at, count(distinct objectname) from {{ ref('row_count_log') }} group by 1
    except
    select counted_at, count(distinct objectname) from {{ this }}
    where counted_at < (select max(counted_at) from {{ this }})
    group by 1
),

{% endif -%}
logged as (
    select log_timestamp as counted_at, run_id, activity_id, objectname, log_context
    from {{ ref('row_count_log') }}
    {%- if is_incremental() %}
    where log_timestamp in (select counted_at from open_sweeps)
    {%- endif %}
),

entries as (
    select
        * exclude (log_context),
        unnest(try(from_json(
            log_context, '{"row_counts": [{"layer": "varchar", "dbo": "bigint", "his": "bigint"}]}'
        )).row_counts) as entry
    from logged
),

flattened as (
    select * exclude (entry), entry.layer as layer, entry.dbo as dbo_count, entry.his as his_count
    from entries
    where entry.layer is not null
)

select flattened.*
from flattened
{% if is_incremental() %}
anti join (select * from {{ this }} semi join open_sweeps using (counted_at)) as held
    on held.counted_at is not distinct from flattened.counted_at
    and held.run_id is not distinct from flattened.run_id
    and held.activity_id is not distinct from flattened.activity_id
    and held.objectname is not distinct from flattened.objectname
    and held.layer = flattened.layer
{% endif %}
