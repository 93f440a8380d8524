"""The result types and errors of the translator."""

from collections.abc import Mapping
from dataclasses import dataclass

from easyfabric.errors import EasyFabricError

# Part of Silver's fingerprint: increase it whenever any result changes.
VERSION = 7


class TranslationError(EasyFabricError):
    """An expression, filter or date pattern is invalid, or has no exact DuckDB form."""


class EvaluationError(EasyFabricError):
    """An expression has no answer for the row that it was given."""


class Unsupported(TranslationError):
    """Spark may well run it, but there is no exact DuckDB form."""


def unsupported(what: str) -> Unsupported:
    return Unsupported(f"{what} is not supported on DuckDB. Rewrite it, or set `Engine: spark` on the object.")


def inexact(what: str) -> EvaluationError:
    return EvaluationError(f"Spark's answer cannot be reproduced for {what}")


def unknown_table(name: str) -> TranslationError:
    return TranslationError(
        f"This filter cannot read {name}. Name the Bronze table of an active object, as dbo.<name> or, if it keeps "
        "history, his.<name>."
    )


@dataclass(frozen=True)
class Guarded:
    """DuckDB SQL that never raises: `value` is NULL where `failed` is true, and `failed` is never NULL."""

    value: str
    failed: str
    # Stored names of the columns that it reads.
    reads: tuple[str, ...]
    # Whether it reads the clock, random numbers or other rows.
    volatile: bool


@dataclass(frozen=True)
class FilterTable:
    """A table that a filter may read."""

    sql: str
    names: Mapping[str, str]
    # SQL for whether a row is live. An error on a live row is raised, and an old row that causes one is left out.
    live: str = "true"


def own_name(tables: Mapping[str, FilterTable]) -> str:
    """Return the name of the object whose filter this is. Its tables come first."""
    return next(iter(tables), "").partition(".")[2]


@dataclass(frozen=True)
class Filter:
    """SQL conditions on a row of the relation with the alias `candidate`. Neither is ever NULL.

    `value` says whether the row is in scope, and `failed` whether the filter failed on it.
    """

    value: str
    failed: str
    volatile: bool
    # Queries that each count old rows that a SELECT left out because of an error.
    unreadable: tuple[str, ...] = ()
    # Whether a predicate is false on the row, and not just NULL.
    is_false: str = "false"
    # The rest lets DuckDB skip row groups. These are the stored columns of `candidate` that the filter reads.
    reads: tuple[str, ...] = ()
    # A predicate that cannot fail, without the handling of NULL that hides it from DuckDB's optimizer.
    bare: str = "true"
    # Where a SELECT's results are compared as text, a query of them under the names in `reads`.
    values: str = ""
