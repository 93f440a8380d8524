"""A small JSON file that only saves work. If it is missing, damaged or cannot be written, that costs time."""

import json
import uuid
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from easyfabric.errors import LakehouseError
from easyfabric.lake.stores import storage


def read_cache(uri: str) -> dict[str, Any]:
    with suppress(LakehouseError, OSError, ValueError, TypeError), storage.reader(uri) as file:
        return dict(json.loads(file.read()))
    return {}


def write_cache(uri: str, values: Mapping[str, Any]) -> None:
    """A reader sees the old content or the new, also after a kill or beside another writer."""
    content = json.dumps(values).encode()
    with suppress(LakehouseError, OSError):
        if storage.is_remote(uri):
            storage.write_remote(uri, content)
            return
        draft = Path(uri).with_name(f".{uuid.uuid4().hex}")
        draft.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_bytes(content)
            draft.replace(uri)
        finally:
            draft.unlink(missing_ok=True)
