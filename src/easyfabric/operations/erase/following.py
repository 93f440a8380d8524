"""One request over several objects. All are listed before any is cleaned, and all are cleaned before the search."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

from easyfabric.load.step import Step
from easyfabric.metadata import load_project
from easyfabric.operations.backup.erasing import without_notebooks
from easyfabric.operations.erase.erasure import Erasure, ErasureRecord, describe_by_hand, plan_erasure
from easyfabric.operations.erase.references import Follower, children_first, distances, links_between
from easyfabric.operations.erase.request import Request, read_request
from easyfabric.operations.erase.subjects import find_subjects
from easyfabric.operations.open_object import find_object, naming_errors


@dataclass(frozen=True)
class Erasures:
    # The named object comes last. So after a kill, a row is gone only if the rows that refer to it are listed.
    each: Sequence[Erasure]
    # What stays, although it may lead to the people.
    notes: Sequence[str]
    is_complete: bool = True

    def carry_out(self) -> ErasureRecord:
        for stage in (Erasure.list_people, Erasure.remove_rows):
            for erasure in self.each:
                with naming_errors(erasure.step):
                    stage(erasure)
        records = []
        for erasure in reversed(self.each):
            with naming_errors(erasure.step):
                records.append(erasure.finish())
        lines = [*(line for record in records for line in (*record.lines, "")), *describe_by_hand(*records)]
        is_complete = self.is_complete and all(record.is_complete for record in records)
        return ErasureRecord([*lines, *[""] * bool(self.notes), *self.notes], is_complete)


@contextmanager
def planned_erasures(step: Step, request: Request, left_out: Collection[str], *, follow: bool) -> Iterator[Erasures]:
    project, root = load_project(step.lakehouse.config.root), step.table.name
    spared = {find_object(project, name).name for name in left_out} - {root}
    links = links_between(project.objects)
    direct = [link for link in links if link.parent.name == root != link.child.name]
    if not follow:
        referring = ", ".join(map(str, direct))
        notes = [f"These refer to {root}, and keep their rows: {referring}. Add --follow to erase those too."]
        yield Erasures([plan_erasure(step, request)], notes * bool(direct))
        return
    reached = distances(root, [link for link in links if link.child.name not in spared])
    links = [link for link in links if link.parent.name in reached and link.child.name in reached]
    with ExitStack() as stack:
        steps = {root: step}
        for table in (each for each in project.objects if each.name in reached and each.name != root):
            own = without_notebooks(table) if step.lakehouse.backup else table
            steps[table.name] = stack.enter_context(replace(step, table=own).working())
            steps[table.name].model_settings = step.model_settings
        follower = Follower(root, find_subjects(step, request), steps, links)
        follower.follow()
        erasures = []
        for name in list(children_first(root, links, set()))[:-1]:
            # An object with a list may have an unfinished erasure, whose rows no longer lead here.
            if name in follower.entries or steps[name].has_erasures:
                nobody = read_request(steps[name].table, [], None, None)
                followed = replace(nobody, followed=list(follower.entries.get(name, {}).values()))
                with naming_errors(steps[name]):
                    erasures.append(plan_erasure(steps[name], followed, must_match=False))
        erasures.append(plan_erasure(step, request, must_match=not any(each.places.total() for each in erasures)))
        notes = [f"{name} was left out, and keeps its rows." for name in sorted(spared)]
        notes += [*follower.notes.values(), *follower.describe_own_references()]
        notes += [] if follower.is_complete else ["The erasure is NOT complete until every reference is followed."]
        yield Erasures(erasures, notes, follower.is_complete)
