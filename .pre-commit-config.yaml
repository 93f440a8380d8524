# The hooks run the pinned tools of the active environment, so they fetch nothing and agree with scripts/test.py.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: ruff check --fix --force-exclude
        language: system
        types: [python]
      - id: ruff-format
        name: ruff format
        entry: ruff format --force-exclude
        language: system
        types_or: [python, markdown]
      - id: imports
        name: import rules
        entry: lint-imports
        language: system
        files: ^(src/|pyproject\.toml)
        pass_filenames: false
      - id: mypy
        name: mypy
        entry: mypy
        language: system
        files: ^(src/|pyproject\.toml)
        pass_filenames: false
      - id: generated
        name: the sample's generated models
        entry: python scripts/generate.py --check
        language: system
        files: ^(src|metadata|models|macros|profiles)/
        pass_filenames: false
