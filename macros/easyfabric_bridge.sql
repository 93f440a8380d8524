{# Written by `easyfabric generate`, which overwrites changes. #}

{# Return the plugin's Python object, to which the other macros pass their arguments. #}
{% macro easyfabric_bridge() %}
    {% if execute and adapter.config.easyfabric_bridge is defined %}
        {% do return(adapter.config.easyfabric_bridge()) %}
    {% endif %}
    {% set connection, cursor = adapter.add_query('-- easyfabric', auto_begin=false) %}
    {% if cursor.easyfabric is not defined %}
        {% do exceptions.raise_compiler_error(
            'The profile lacks the plugin easyfabric.plugin. Run dbt with --profiles-dir profiles.'
        ) %}
    {% endif %}
    {% do return(cursor.easyfabric) %}
{% endmacro %}
