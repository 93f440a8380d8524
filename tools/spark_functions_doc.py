"""Write the list of supported functions into docs/reference/expressions.md.

python tools/spark_functions_doc.py
"""

import re
from pathlib import Path

from easyfabric.sparksql.functions import FUNCTIONS

PAGE = Path(__file__).parents[1] / "docs/reference/expressions.md"


def updated(page):
    families = {}
    for name, function in sorted(FUNCTIONS.items()):
        families.setdefault(function.family, []).append(f"`{name}`")
    rows = "".join(f"| {family} | {', '.join(names)} |\n" for family, names in sorted(families.items()))
    return re.sub(r"(\| Family \| Functions \|\n\|---\|---\|\n)(?:\|.*\n)*", lambda found: found[1] + rows, page)


if __name__ == "__main__":
    PAGE.write_text(updated(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
