"""A notebook calls dbt many times in one process."""

import json

SCRIPT = """
import gc, json
from dbt.adapters.base.impl import DEFAULT_BASE_BEHAVIOR_FLAGS
from dbt.cli.main import dbtRunner
from easyfabric.plugin.invocation import Invocation

kept = []
for _ in range(3):
    assert dbtRunner().invoke(["show", "--quiet", "--inline", "select 1", "--profiles-dir", "profiles"]).success
    gc.collect()
    kept.append([len(DEFAULT_BASE_BEHAVIOR_FLAGS), sum(type(each) is Invocation for each in gc.get_objects())])
print(json.dumps(kept))
"""


def test_a_command_leaves_no_more_behind_than_the_one_before(project):
    project.generate()
    process = project.start("python", project.write("repeat.py", SCRIPT), forked=True)
    output, _ = process.communicate()
    assert process.returncode == 0, output
    _, second, third = json.loads(output.splitlines()[-1])
    assert third == second
