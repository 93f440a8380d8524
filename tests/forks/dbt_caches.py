"""Spares dbt the work that is the same in every command. None of this changes what a command does."""

import hashlib
import json
import marshal
import os

import jinja2
from dbt.adapters.factory import reset_adapters
from dbt.cli.main import dbtRunner
from dbt.deprecations import reset_deprecations
from dbt_common.behavior_flags import BehaviorFlagRendered
from dbt_common.clients.jinja import MacroFuzzEnvironment
from dbt_common.events.event_manager_client import cleanup_event_logger
from dbt_common.tests import enable_test_caching

from easyfabric import generator
from easyfabric.generator.new_project import create_project
from easyfabric.metadata import load_project


def install(folder):
    # dbt's own switch, which keeps parsed macros by their text.
    enable_test_caching()
    # dbt inspects the whole stack for each flag, to find this name.
    BehaviorFlagRendered._default_source = staticmethod(lambda: "dbt.adapters.base.impl")
    # json.dump writes the same text, but never with the encoder that is written in C.
    json.dump = lambda value, file, **options: file.write(json.dumps(value, **options))
    _keep_compiled_templates(folder)


def fill(folder):
    """Parse the sample project, which opens no database."""
    root = folder / "sample"
    create_project(root, sample=True)
    generator.apply(root, generator.pending_changes(root, generator.render(load_project(root))))
    folders = [f"--project-dir={root}", f"--profiles-dir={root / 'profiles'}"]
    # The static parser starts threads, for which a fork would wait for ever.
    parsed = dbtRunner().invoke(["parse", "--quiet", "--no-static-parser", *folders])
    assert parsed.success, parsed.exception
    reset_adapters()
    reset_deprecations()
    cleanup_event_logger()


def _keep_compiled_templates(folder):
    """Keep Jinja's code for each text in a file, where later forks find it too."""
    compile_anew = MacroFuzzEnvironment.compile

    def compile_once(environment, source, *arguments, **options):
        if arguments or options or not isinstance(source, str):
            return compile_anew(environment, source, *arguments, **options)
        key = type(environment).__name__, environment.undefined is jinja2.Undefined, source
        file = folder / hashlib.sha256(repr(key).encode()).hexdigest()
        if file.exists():
            return marshal.loads(file.read_bytes())
        code = compile_anew(environment, source)
        draft = folder / os.urandom(16).hex()
        draft.write_bytes(marshal.dumps(code))
        draft.replace(file)
        return code

    MacroFuzzEnvironment.compile = compile_once
