"""Which environment a command works in: `EASYFABRIC_ENV` or dbt's target."""

import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from easyfabric.errors import EasyFabricError
from easyfabric.metadata.dbt_files import parse_yaml
from easyfabric.metadata.findings import is_near_miss, show, suggest

# dbt reads both, and prefers the first.
_TARGET_VARIABLES = ("DBT_ENGINE_TARGET", "DBT_TARGET")

_chosen_target: str | None = None
_follows_dbt = True


def choose_target(name: str | None) -> str | None:
    """Make this the target of everything in this process, as dbt or `--target` has it. Return the previous one."""
    global _chosen_target
    previous, _chosen_target = _chosen_target, name
    return previous


def follow_dbt(target: str, *, is_named: bool) -> None:
    """Work in the target that dbt runs in. The profile's default yields to EASYFABRIC_ENV."""
    if _follows_dbt:
        choose_target(target if is_named or not os.environ.get("EASYFABRIC_ENV") else None)


@contextmanager
def keeping_target() -> Iterator[None]:
    """Keep the chosen target while dbt runs in another, because its profile lacks the chosen one."""
    global _follows_dbt
    previous, _follows_dbt = _follows_dbt, False
    try:
        yield
    finally:
        _follows_dbt = previous


def named_target() -> str | None:
    """Return the target that was asked for, as opposed to the profile's default."""
    return _chosen_target or next(filter(None, map(os.environ.get, _TARGET_VARIABLES)), None)


def target_variables() -> dict[str, str]:
    """Return the variables with which a child process works in the same environment as this one."""
    return dict.fromkeys(_TARGET_VARIABLES, _chosen_target) if _chosen_target else {}


@dataclass(frozen=True)
class Profile:
    default_target: str = "default"
    targets: tuple[str, ...] = ()
    # The target in use, as it is written. It may hold secrets.
    output: Mapping[str, Any] = field(default_factory=dict, repr=False)

    def duckdb_options(self, section: str) -> dict[str, str]:
        """Return the target's `settings` or `config_options`."""
        return {name: _rendered(value) for name, value in (self.output.get(section) or {}).items()}

    @property
    def threads(self) -> int:
        text = _rendered(self.output.get("threads") or 1).strip()
        if not text.isdecimal() or not int(text):
            raise EasyFabricError(f"profiles.yml: threads is {show(text)}. Set it to a whole number from 1.")
        return int(text)


def _rendered(text: object) -> str:
    import jinja2.sandbox

    jinja = jinja2.sandbox.SandboxedEnvironment()
    # DuckDB casts the text itself.
    jinja.filters |= dict.fromkeys(("as_text", "as_number", "as_bool", "as_native"), str)
    return jinja.from_string(str(text)).render(
        env_var=lambda name, default="": os.environ.get(name, default), var=lambda name, default="": default
    )


def profile_files(root: Path) -> list[Path]:
    """Return the profiles.yml files that exist. `easyfabric build` uses the first."""
    named = os.environ.get("DBT_ENGINE_PROFILES_DIR") or os.environ.get("DBT_PROFILES_DIR")
    folders = (root / "profiles", *([Path(named)] if named else [root, Path("~/.dbt").expanduser()]))
    return [folder / "profiles.yml" for folder in folders if (folder / "profiles.yml").is_file()]


def read_profile(root: Path) -> Profile:
    """Return the targets of the project's dbt profile, without the seconds that it takes to import dbt."""
    project, files = root / "dbt_project.yml", profile_files(root)
    if not files or not project.is_file():
        return Profile()
    import jinja2

    try:
        name = os.environ.get("DBT_PROFILE") or _rendered(parse_yaml(project.read_bytes())["profile"])
        profile = parse_yaml(files[0].read_bytes())[name]
        default, outputs = _rendered(profile.get("target", "default")), profile["outputs"]
        output = outputs.get(named_target()) or outputs.get(default) or {}
        return Profile(default, tuple(map(str, outputs)), output)
    except (yaml.YAMLError, jinja2.TemplateError, LookupError, TypeError, AttributeError):
        raise EasyFabricError(
            f"The default target cannot be read from {files[0]}, so the environment is not known. "
            "Run `dbt debug` to see why, or name the environment with EASYFABRIC_ENV."
        ) from None


def select_environment(root: Path, folder: str, names: Collection[str]) -> str | None:
    """Return which of the environments to use, in lower case, or None for the config alone.

    A name without a file is refused, because a typing error would otherwise load into the default lakehouse.
    """
    known = f"The project has {', '.join(sorted(names)) or 'none'}."
    if name := os.environ.get("EASYFABRIC_ENV"):
        if name.lower() not in names:
            raise EasyFabricError(
                f"EASYFABRIC_ENV is {show(name)}, but there is no {folder}/dp.{name}.yaml.{suggest(name, names)} "
                f"{known} Correct or unset the variable."
            )
        if (target := named_target()) and target.lower() in names and target.lower() != name.lower():
            raise EasyFabricError(
                f"EASYFABRIC_ENV is {show(name)}, but --target or DBT_TARGET is {show(target)}, and these are "
                "different environments. Unset the variable, or name the same environment in both."
            )
        return name.lower()
    if not names:
        return None
    target = named_target() or read_profile(root).default_target
    if target.lower() in names:
        return target.lower()
    if target == "default":
        return None
    profile = read_profile(root)
    is_default = target == profile.default_target and target in profile.targets
    if is_default and not any(is_near_miss(target, name) for name in names):
        return None
    raise EasyFabricError(
        f"The target {show(target)} has no environment.{suggest(target, names)} {known} Correct the name, or add "
        f"{folder}/dp.{target}.yaml. An empty file leaves the settings as they are."
    )
