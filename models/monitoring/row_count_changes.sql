{# Written by `easyfabric generate`, which overwrites changes. #}
{{ config(materialized='incremental') }}

{% set drop_percent = var('row_count_drop_percent', 50) | float %}
{%- set jump_percent = var('row_count_jump_percent', 100) | float %}
{%- set min_rows = var('row_count_min_rows', 100) | int %}
{%- set min_rows_to_zero = var('row_count_min_rows_to_zero', 10) | int %}
{%- set baseline_sweeps = var('row_count_baseline_sweeps', 7) | int %}
{%- set volatile = var('row_count_volatile', []) %}

with layers as not materialized (
    select * from {{ ref('row_counts') }}
),

events as (
    select log_timestamp, log_type, log_category, run_id, activity_id, objectname, log_context
    from {{ source('easyfabric', 'logs') }}
    where log_category in ('Sweep', 'Rollback', 'Recovery', 'Erasure')
),

counts as not materialized (
    select * exclude (dbo_count, his_count), 'dbo' as schema_name, dbo_count as row_count
    from layers
    where dbo_count is not null
    union all
    select * exclude (dbo_count, his_count), 'his', his_count
    from layers
    where his_count is not null
),

-- Sweeps whose counts are logged, but have not reached row_counts yet.
pending as (
    select log_timestamp from {{ source('easyfabric', 'logs') }} where log_category = 'RowCount'
    except
    select counted_at from layers
),

project_sweeps as (
    select log_timestamp as counted_at, run_id, activity_id
    from events
    anti join pending using (log_timestamp)
    where log_category = 'Sweep' and json_extract_string(try_cast(log_context as json), '$.scope') = 'project'
),

{% if is_incremental() -%}
held_sweeps as (
    select counted_at, count(row_count) as tables from {{ this }} group by counted_at
),

-- The first sweep that is not all here yet. One that counted nothing can still find a table absent.
first_open as (
    select min(counted_at) as since
    from (
        (select counted_at, count(*) from counts group by counted_at except select * from held_sweeps)
        union all
        select counted_at, 0 from project_sweeps anti join held_sweeps using (counted_at)
        where counted_at > (select min(counted_at) from layers)
    )
),

-- Of a table's counts before that sweep, only its baseline is read.
baselines as (
    select objectname, layer, schema_name, list_min(max(counted_at, {{ [baseline_sweeps, 1] | max }})) as earliest
    from counts
    where counted_at < (select since from first_open)
    group by objectname, layer, schema_name
),

recent_counts as (
    select * from counts where counted_at >= (select since from first_open)
    union all
    select counts.*
    from counts
    semi join baselines
        on baselines.objectname is not distinct from counts.objectname
        and baselines.layer = counts.layer
        and baselines.schema_name = counts.schema_name
        and counts.counted_at >= baselines.earliest
    where counted_at >= (select min(earliest) from baselines) and counted_at < (select since from first_open)
),
{%- else -%}
recent_counts as (
    select * from counts
),
{%- endif %}

compared as (
    select
        *,
        lag(row_count) over in_order as previous_count,
        lag(counted_at) over in_order as previous_at,
        lead(counted_at) over in_order as next_at,
        list(row_count) over (in_order rows between {{ [baseline_sweeps, 1] | max }} preceding and 1 preceding) as earlier
    from recent_counts
    window in_order as (partition by objectname, layer, schema_name order by counted_at, run_id, activity_id)
),

-- The first sweep of the whole project that did not count a table.
absences as (
    select
        project_sweeps.*,
        compared.objectname,
        compared.layer,
        compared.schema_name,
        compared.row_count as previous_count,
        compared.counted_at as previous_at
    from compared
    asof join project_sweeps on project_sweeps.counted_at > compared.counted_at
    where compared.next_at is null or compared.next_at > project_sweeps.counted_at
),

observed as (
    select * from compared
    union all by name
    select * from absences
),

new_observations as (
    select observed.*, list_sort(earlier) as sorted
    from observed
    {% if is_incremental() %}
    anti join (select * from {{ this }} where counted_at >= (select since from first_open)) as held
        on held.counted_at is not distinct from observed.counted_at
        and held.run_id is not distinct from observed.run_id
        and held.activity_id is not distinct from observed.activity_id
        and held.objectname is not distinct from observed.objectname
        and held.layer = observed.layer
        and held.schema_name = observed.schema_name
    where observed.counted_at >= (select since from first_open)
    {% endif %}
),

medians as (
    select
        *,
        -- An even number of counts has two medians. Each test takes the lenient one, so a return to normal passes.
        sorted[(len(sorted) + 1) // 2] as low_median,
        sorted[len(sorted) // 2 + 1] as high_median,
        list_has_any([lower(objectname), lower(concat_ws('.', layer, schema_name, objectname))], cast([
            {%- for name in (volatile.split(',') if volatile is string else volatile or []) %}
            '{{ name | string | trim | lower | replace("'", "''") }}',
            {%- endfor %}
        ] as varchar[])) as is_volatile
    from new_observations
),

measured as (
    select
        *,
        case
            when row_count = 0 and previous_count >= greatest({{ min_rows_to_zero }}, 1) then 'gone_to_zero'
            when least(low_median, previous_count) >= {{ min_rows }}
                and 100.0 * row_count < least(low_median, previous_count) * (100 - cast({{ drop_percent }} as double))
                then 'drop'
            when 100.0 * row_count > greatest(high_median, previous_count, {{ min_rows }})
                * (100 + cast({{ jump_percent }} as double))
                then 'jump'
        end as change_of_size
    from medians
),

odd_landings as (
    select * from measured where change_of_size is not null and layer = 'Bronze' and schema_name = 'dbo'
),

-- The landing table of a change feed or a cursor holds whatever was new, so its size may vary.
incremental_landings as (
    select measured.counted_at, measured.objectname, measured.layer, measured.schema_name, true as is_incremental_load
    from odd_landings as measured
    asof join (
        select log_timestamp, objectname, contains(log_context, '"load_mode": ') as has_load_mode
        from {{ source('easyfabric', 'logs') }}
        semi join odd_landings using (objectname)
        where log_category = 'Load' and contains(log_context, '"source_in": ')
    ) as landings
        on landings.objectname = measured.objectname and landings.log_timestamp <= measured.counted_at
    where has_load_mode
),

-- A recovery or an erasure accounts for a change in its own layer, and one in Bronze for a change in Silver too.
recovered as (
    select distinct measured.counted_at, measured.objectname, measured.layer, measured.schema_name, true as is_recovered
    from measured
    join (
        select log_timestamp, objectname, json_extract_string(try_cast(log_context as json), '$.layer') as layer
        from events
        where log_category in ('Recovery', 'Erasure')
    ) as recoveries
        on recoveries.objectname = measured.objectname
        and recoveries.log_timestamp between measured.previous_at and measured.counted_at
    where recoveries.layer = measured.layer or (recoveries.layer = 'Bronze' and measured.layer = 'Silver')
),

-- Rows that left a history on purpose. NULL stands for any number.
removals as (
    select
        log_timestamp,
        objectname,
        'Bronze' as layer,
        coalesce(try_cast(json_extract_string(try_cast(log_context as json), '$.removed') as bigint), 0) as removed
    from events
    where log_category = 'Rollback' and log_type = 'EVENT'
    union all
    select log_timestamp, objectname, 'Silver', null
    from {{ source('easyfabric', 'logs') }}
    where log_category = 'Load' and log_timestamp >= (select coalesce(min(previous_at), 'infinity') from measured)
        and contains(log_context, '"rebuilt": true')
        and json_extract_string(try_cast(log_context as json), '$.schema') = 'his'
),

explained as (
    select
        measured.counted_at, measured.objectname, measured.layer, measured.schema_name,
        bool_or(removed is null) or max(previous_count - row_count) <= sum(removed) as is_explained
    from measured
    join removals
        on removals.objectname = measured.objectname
        and removals.layer = measured.layer
        and removals.log_timestamp between measured.previous_at and measured.counted_at
    where measured.row_count < measured.previous_count
    group by all
)

select
    counted_at,
    run_id,
    activity_id,
    objectname,
    layer,
    schema_name,
    row_count,
    previous_count,
    row_count - previous_count as row_change,
    (low_median + high_median) / 2 as baseline_count,
    case
        when row_count is null then 'not_counted'
        when previous_count is null or is_recovered then null
        when schema_name = 'his' and row_count < previous_count then
            if(is_explained, null, 'history_shrank')
        when is_volatile or is_incremental_load then null
        else change_of_size
    end as anomaly
from measured
left join explained using (counted_at, objectname, layer, schema_name)
left join incremental_landings using (counted_at, objectname, layer, schema_name)
left join recovered using (counted_at, objectname, layer, schema_name)
