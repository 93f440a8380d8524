{# Written by `easyfabric generate`, which overwrites changes. #}
{{ config(materialized='incremental') }}

with logged as not materialized (
    select log_timestamp, log_source, objectname, log_context, run_id, activity_id, parent_run_id
    from {{ source('easyfabric', 'logs') }}
    where log_type = 'EVENT' and log_category = 'RowCount'
)
{%- if is_incremental() %},

-- Not "later than the last row": a slower sweep, or a clock that went back, commits earlier timestamps later.
first_open as (
    select coalesce(min(log_timestamp), 'infinity') as since
    from (
        select log_timestamp, count(*) from logged group by log_timestamp
        except
        select log_timestamp, count(*) from {{ this }} group by log_timestamp
    )
)
{%- endif %}

select distinct logged.*
from logged
{% if is_incremental() %}
anti join (select * from {{ this }} where log_timestamp >= (select since from first_open)) as held
    on held.log_timestamp is not distinct from logged.log_timestamp
    and held.run_id is not distinct from logged.run_id
    and held.activity_id is not distinct from logged.activity_id
    and held.log_context is not distinct from logged.log_context
where logged.log_timestamp >= (select since from first_open)
{% endif %}
