{# Written by `easyfabric generate`, which overwrites changes. #}

{# Keys that occur more than once. Unlike dbt's unique test, it takes several columns and counts NULL as a value.
   With an `integer_column` of the key, each 64 neighbouring numbers are first counted as the bits of one group. #}
{% test unique_key(model, columns, integer_column=none) %}
    {% set key %}
        {%- for column in columns %}"{{ column | replace('"', '""') }}"{{ ', ' if not loop.last }}{% endfor -%}
    {% endset %}
    select {{ key }}, count(*) as "row count"
    from {{ model }}
    {%- if integer_column in columns %}
        {%- set number = 'try_cast("' ~ integer_column | replace('"', '""') ~ '" as bigint)' %}
    semi join (
        select {{ number }} >> 6 as "crowded group"
        from {{ model }}
        group by
            {% for column in columns if column != integer_column %}"{{ column | replace('"', '""') }}", {% endfor -%}
            {{ number }} >> 6
        having count(*) > coalesce(bit_count(bit_or(1::ubigint << ({{ number }} & 63)::ubigint)), 0)
    ) on {{ number }} >> 6 is not distinct from "crowded group"
    {%- endif %}
    {%- if execute and flags.WHICH in ('build', 'test') and easyfabric_bridge().has_unique_keys(model, columns) %}
    -- No key is there twice: the files that changed since this test last passed were read. Without the next line, all are.
    where false
    {%- endif %}
    group by {{ key }}
    having count(*) > 1
{% endtest %}
