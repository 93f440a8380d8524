"""The recipes in the docs are valid metadata. Validating sends no request."""

import re

import yaml
from projects import REPOSITORY, SKU_AND_QTY


def test_the_recipes_are_valid(project):
    recipes = (REPOSITORY / "docs/reference/apis.md").read_text(encoding="utf-8").partition("\n## Recipes\n")[2]
    blocks = re.findall(r"```yaml\n(.*?)```", recipes, re.DOTALL)
    assert [yaml.safe_load(block)["ConnectionName"] for block in blocks] == ["bc", "crm", "afas"]
    for block in blocks:
        name = yaml.safe_load(block)["ConnectionName"]
        project.write(f"metadata/Connections/{name}.yaml", block)
        table = {"Connection": name, "SourceTable": "items", "Columns": SKU_AND_QTY}
        project.write(f"metadata/Objects/{name}.yaml", {"Table": table})
    result = project.command("validate")
    assert (result.exit_code, result.stderr) == (0, "")
    assert "3 active objects" in result.stdout
