"""Metadata as dbt sources, models, descriptions and tests."""

from easyfabric.generator.files import Changes, apply, pending_changes
from easyfabric.generator.gold import gold_warnings
from easyfabric.generator.render import expression_mistakes, render

__all__ = ["Changes", "apply", "expression_mistakes", "gold_warnings", "pending_changes", "render"]
