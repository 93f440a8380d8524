"""Loading objects without dbt. `run` holds what `easyfabric load` shares with a dbt build."""
