"""What a run ends with: the objects that changed, failed or warned, and what needs attention."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from easyfabric.lake.lakehouse import Lakehouse
from easyfabric.metadata.model import TableObject
from easyfabric.report.logbook import open_loads, rows
from easyfabric.report.quality import result_findings
from easyfabric.report.status import MARK, ObjectStatus, counted_table, logged_status, one_line, status_lines
from easyfabric.report.verdict import Criteria, Finding
from easyfabric.runlog.identity import current_identity
from easyfabric.runlog.recovery import DELETED, RESTORED
from easyfabric.sqltext import literal
from easyfabric.wording import counted

_STOPPED = "from loads where status in ('refused', 'failed', 'skipped') order by loaded_at"


@dataclass(frozen=True)
class Summary:
    objects: Sequence[ObjectStatus] = ()
    # The tests and users' models that did not pass.
    findings: Sequence[Finding] = ()
    skipped_models: int = 0
    # Whoever runs the loads adds their warnings here, instead of showing them in between.
    warnings: list[str] = field(default_factory=list)

    @property
    def lines(self) -> list[str]:
        """Marked lines come last, where they stay on the screen. Show `distinct_warnings` next, and then `totals`."""
        listed = [each for each in self.objects if each.is_marked or each.status == "loaded"]
        lines = status_lines(sorted(listed, key=lambda each: (each.is_marked, each.object)))
        # A test's line ends in the command that shows its rows, which is of no use if it is cut.
        texts = [text if "`dbt show " in text else one_line(text) for text in map(str, self.findings)]
        return [*lines, *(f"{MARK} {text}" for text in texts)]

    @property
    def distinct_warnings(self) -> list[str]:
        """A restore of several objects is one warning, as it is one finding."""
        warnings = list(dict.fromkeys(self.warnings))
        restored = [each for each in warnings if each.partition(" ")[2].startswith((RESTORED, DELETED))]
        if len({each.split()[0].rpartition(".")[2] for each in restored}) < 2:
            return warnings
        restore = (
            f"{len(restored):,} tables were put back from an earlier copy or deleted, as in a restore. "
            "`easyfabric check` says what follows for them."
        )
        return [restore, *(each for each in warnings if each not in restored)]

    @property
    def totals(self) -> str:
        results = Counter(each.status for each in self.objects)
        listed = ", ".join(f"{count:,} {result}" for result, count in sorted(results.items()))
        kinds = Counter(finding.kind for finding in self.findings)
        counts = {
            "deleted row": sum(each.deleted or 0 for each in self.objects),
            "failed test": kinds["test_failed"],
            "failed model": kinds["failed"],
            "skipped model": self.skipped_models,
            "warning": len(self.distinct_warnings) + kinds["test_warned"],
        }
        parts = [f"{counted(len(self.objects), 'object')}: {listed}"] if listed else []
        parts += [counted(count, noun) for noun, count in counts.items() if count]
        return "".join(f"{part}. " for part in parts).strip()


def summarize_run(
    lakehouse: Lakehouse, objects: Mapping[str, TableObject], started: datetime, counts: Iterable[Mapping[str, Any]]
) -> Summary:
    """Sum up what this process has written to the log since `started`. `counts` are those of its sweep."""
    run = current_identity()
    own_rows = f"log_timestamp >= {literal(started.isoformat())} and run_id = {literal(run.run_id)}"
    with open_loads(lakehouse, Criteria(), f"{own_rows} and activity_id = {literal(run.activity_id)}") as con:
        logged = logged_status(con, objects.values())
        models = [row for row in rows(con, _STOPPED) if row["layer"] == "Gold" or row["objectname"] not in objects]
        failed = [Finding.about(row, "failed", row["message"]) for row in models if row["status"] != "skipped"]
        findings = [*failed, *(finding for finding, _ in result_findings(con, None))]
    swept = {(count["layer"], count["schema"], count["object"]): count["row_count"] for count in counts}
    statuses = [replace(status, rows=swept.get(counted_table(objects[name]))) for name, status in logged.items()]
    return Summary(statuses, findings, len(models) - len(failed))
