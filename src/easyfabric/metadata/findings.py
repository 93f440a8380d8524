"""Collects errors and warnings, and helps to word them."""

import difflib
import re
from collections.abc import Iterable

from easyfabric.errors import MetadataError, Place, Problem

_MAY_BE_SECRET = re.compile(r"://|\w=\S|password|pwd\s*=", re.IGNORECASE)


class BadValue(ValueError):
    """A value does not fit its key. The message continues a sentence that starts with the key."""


class Ignored(Problem):
    """A warning of a setting or an object that the loads go without, so the tables may not be those that were meant."""


class Unused(Problem):
    """A warning of a key that the loads go without, and that probably says nothing about the rows."""


class Findings:
    """Errors and warnings, each kept once."""

    def __init__(self) -> None:
        self._errors: dict[Problem, None] = {}
        self._warnings: dict[Problem, None] = {}
        # An unknown key is reported once for each file, even if a thousand columns have it.
        self.unknown_keys: set[str] = set()

    def error(self, place: Place, message: str) -> None:
        self._errors[Problem(place, message)] = None

    def warn(self, place: Place, message: str) -> None:
        self._warnings[Problem(place, message)] = None

    def ignore(self, place: Place, message: str, *, fails_check: bool = True) -> None:
        """Warn, and have `check` fail or repeat the warning."""
        self._warnings[(Ignored if fails_check else Unused)(place, message)] = None

    def add(self, other: "Findings") -> None:
        self._errors.update(other._errors)
        self._warnings.update(other._warnings)

    @property
    def errors(self) -> tuple[Problem, ...]:
        return _in_file_order(self._errors)

    @property
    def warnings(self) -> tuple[Problem, ...]:
        return _in_file_order(self._warnings)

    @property
    def failed(self) -> bool:
        return bool(self._errors)

    def raise_errors(self) -> None:
        if self._errors:
            raise MetadataError(self.errors)


def _in_file_order(problems: Iterable[Problem]) -> tuple[Problem, ...]:
    return tuple(sorted(problems, key=lambda problem: (problem.place.file, problem.place.line or 0)))


def show(text: str) -> str:
    """Quote a user's text for a message, unless it looks like a secret.

    Wrong indentation can put a connection string under any key.
    """
    if _MAY_BE_SECRET.search(text):
        return "(text not shown)"
    return repr(text if len(text) <= 80 else text[:77] + "...")


def suggest(word: str, valid: Iterable[str]) -> str:
    """Return " Did you mean ...?" with the nearest valid spelling, or an empty string if none is near."""
    spellings = {name.lower(): name for name in valid}
    nearest = difflib.get_close_matches(word[:200].lower(), spellings, n=1)
    return f" Did you mean {spellings[nearest[0]]}?" if nearest else ""


def is_near_miss(word: str, name: str) -> bool:
    """Return whether `word` is `name` with one typing error, or with two if the name is long."""
    # Metadata without mistakes seldom gets here, so most commands start without this import.
    from rapidfuzz.distance import OSA

    word, name = re.sub(r"[\W_]", "", word.lower()), name.lower()
    return OSA.distance(word, name) <= (1 if len(name) < 9 else 2)
