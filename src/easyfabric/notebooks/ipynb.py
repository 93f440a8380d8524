"""Reading a `.ipynb` file without Jupyter. A damaged one is reported when it runs, so nothing is refused here."""

import json
from contextlib import suppress
from pathlib import Path

from easyfabric.metadata.model import Notebook

# Fabric's names for Spark and for its Python.
_FABRIC_KERNELS = ("synapse_pyspark", "jupyter")


def code_cells(content: bytes) -> list[str] | None:
    with suppress(ValueError, LookupError, TypeError):
        return ["".join(cell["source"]) for cell in json.loads(content)["cells"] if cell["cell_type"] == "code"]
    return None


def needs_workspace(notebook: Notebook, root: Path) -> bool:
    """Return whether a bundle cannot run the hook: it has no file, or was written for a session of Fabric's."""
    if notebook.path.endswith(".ipynb"):
        with suppress(ValueError, LookupError, TypeError, AttributeError):
            metadata = json.loads((root / notebook.path).read_bytes())["metadata"]
            return any(metadata.get(key, {}).get("name") in _FABRIC_KERNELS for key in ("kernelspec", "kernel_info"))
    return not notebook.path


def name_in_workspace(notebook: Notebook) -> str:
    """A workspace knows its notebooks by their bare names."""
    return Path(notebook.path or notebook.name).name.removesuffix(".ipynb")
