"""What a node is built from, as dbt's manifest has it."""

import re
from collections import defaultdict
from typing import Any

from dbt.adapters.factory import get_adapter_by_type

from easyfabric import bundled
from easyfabric.errors import EasyFabricError
from easyfabric.lineage.graph import reachable
from easyfabric.metadata.confidential import HIDE_ALL, SHOW_ALL, Disclosure, hidden_columns
from easyfabric.plugin.invocation import Invocation


def manifest() -> Any:
    """Unlike the `graph` that macros see, the manifest has the unit tests too."""
    return get_adapter_by_type("duckdb").get_macro_resolver()


def ancestors_of(unique_id: str) -> set[str]:
    nodes, found, waiting = manifest().nodes, set[str](), [unique_id]
    while waiting:
        node = nodes.get(waiting.pop())
        parents = set(node.depends_on_nodes if node else ()) - found
        found |= parents
        waiting += parents
    return found


def objects_referred_to(run: Invocation, unique_id: str) -> list[str]:
    """Return the objects that the node reads by ref() or names in its code, itself or through other models."""
    nodes = manifest().nodes

    def parents(each: str) -> list[str]:
        return [] if each not in nodes or _is_generated(nodes[each]) else list(nodes[each].depends_on_nodes)

    read = [nodes.get(each) or manifest().sources.get(each) for each in {unique_id, *reachable(unique_id, parents)}]
    return sorted(_words(" ".join(_text_of(node) for node in read if node)) & run.all_objects.keys())


def objects_followed(run: Invocation, unique_id: str) -> set[str]:
    """Return the objects whose values the node may read, by ref() or by naming a table, at any distance.

    A name can stand in SQL, Jinja, Python or a path, so every word counts. A false match only hides more.
    """
    project = manifest()
    nodes = {**project.nodes, **project.sources, **project.unit_tests}
    by_word = defaultdict(list)
    for each, node in nodes.items():
        for word in _words(node.identifier) if getattr(node, "relation_name", None) else ():
            by_word[word].append(each)
    for each, node in project.nodes.items():
        # A hook may write what its node reads into any model that it names.
        if (words := _words(_hooks_of(node))) & {"insert", "update", "merge"}:
            for word in (words & by_word.keys()) - run.all_objects.keys():
                by_word[word].append(each)
    try:
        unknown = _of_unknown_origin(run)
    except EasyFabricError:
        return set(run.all_objects)
    followed, seen, waiting = set[str](), set[str](), [unique_id]
    while waiting:
        if (each := waiting.pop()) in seen or (node := nodes.get(each) or project.macros.get(each)) is None:
            continue
        seen.add(each)
        words = _words(_text_of(node))
        if "rejects" in words or {"bronze", "files"} <= words or words & unknown:
            # The rejects, the delivered files and a table that no node builds may hold values of every object.
            return set(run.all_objects)
        followed |= words & run.all_objects.keys()
        if not _is_generated(node):
            waiting += [named for word in words for named in by_word.get(word, ())]
            waiting += [*getattr(node, "depends_on_nodes", ()), *node.depends_on.macros]
    return followed


def _of_unknown_origin(run: Invocation) -> set[str]:
    """Return the words in the names of tables and views that a hook, Python code or another tool has made."""
    built = {(node.schema.lower(), node.identifier.lower()) for node in manifest().nodes.values() if node.relation_name}
    stored = {*run.tables_in_layers, *list(run.catalog.workspace.entries)}
    return {word for _, name in stored - built if name not in run.all_objects for word in _words(name)}


def _is_generated(node: Any) -> bool:
    """Such a model holds only its own object's values, whatever it waits for."""
    return getattr(getattr(node, "config", None), "materialized", None) == "object_table"


def _text_of(node: Any) -> str:
    if node.resource_type == "macro":
        is_built_in = node.package_name in ("dbt", "dbt_duckdb") or bundled.path(node.original_file_path).is_file()
        return "" if is_built_in else str(node.macro_sql)
    if _is_generated(node):
        return str(node.identifier)
    if node.resource_type == "source":
        return f"{node.identifier} {(node.source_meta | node.meta | node.config.meta).get('external_location', '')}"
    return " ".join([getattr(node, "raw_code", ""), getattr(node, "compiled_code", None) or "", _hooks_of(node)])


def _hooks_of(node: Any) -> str:
    if node.resource_type == "operation":
        return str(node.raw_code)
    return " ".join(hook.sql for name in ("pre_hook", "post_hook") for hook in getattr(node.config, name, ()))


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))


def disclosure_of_node(run: Invocation, unique_id: str) -> Disclosure:
    """Hide every value of a node that follows an object with confidential columns, which its SQL may copy."""
    try:
        confidential = {name for name, table in run.all_objects.items() if hidden_columns(table)}
    except EasyFabricError:
        # While the metadata has a mistake, any object may have such columns.
        return HIDE_ALL
    return HIDE_ALL if confidential and confidential & objects_followed(run, unique_id) else SHOW_ALL


def environment_variables() -> list[str]:
    """Return the names that the project gives to env_var(). dbt lists none that parsing skips, as under `execute`."""
    project = manifest()
    texts = [*(macro.macro_sql for macro in project.macros.values()), *(n.raw_code for n in project.nodes.values())]
    return [*project.env_vars, *re.findall(r"""env_var\s*\(\s*["'](\w+)""", "\n".join(texts))]
