"""Expands `${VAR}` in settings."""

import os
import re

from easyfabric.errors import EasyFabricError

VARIABLE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")


def expand_variables(text: str, setting: str = "The metadata", *, allow_empty: bool = False) -> str:
    """Replace each `${VAR}` by its value in the environment. Values are not expanded again.

    `setting` says where the text stands, for the message.
    """
    # CI systems pass a missing secret as an empty variable, which would turn a path into another one.
    lacking = (None,) if allow_empty else (None, "")
    unset = [name for name in dict.fromkeys(VARIABLE.findall(text)) if os.environ.get(name) in lacking]
    if unset:
        raise EasyFabricError(
            f"{setting} uses {', '.join(f'${{{name}}}' for name in unset)}, which the environment does not set"
            f"{'' if allow_empty else ', or leaves empty'}. Set {' and '.join(unset)} and run again."
        )
    return VARIABLE.sub(lambda match: os.environ[match[1]], text)
