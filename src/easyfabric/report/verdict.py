"""What `check` and the report are given besides the log, and what they both show."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from easyfabric.errors import Problem
from easyfabric.metadata.model import TableObject
from easyfabric.wording import counted


@dataclass(frozen=True)
class Criteria:
    thresholds: Mapping[str, Any] = field(default_factory=dict)
    max_age_hours: float | None = None
    # The valid objects by name, inactive ones too, and the mistakes that keep a build from starting.
    objects: Mapping[str, TableObject] = field(default_factory=dict)
    mistakes: Sequence[Problem] = ()
    # The settings and objects that a build goes without, and those of them that only give a warning.
    ignored: Sequence[Problem] = ()
    unused: Sequence[Problem] = ()
    # The object files that hold nothing, and the Gold tables that a model.yaml lists.
    empty_files: Sequence[str] = ()
    listed_tables: Collection[str] = ()
    # The folder of the dbt project, which is parsed if it has changed since the last build.
    root: Path | None = None
    # The incremental models that have read rows which were rewritten since. The log cannot show these.
    stopped_models: Sequence["Finding"] = ()
    # Nor does it show the tables that hold erased people.
    erased_rows: Sequence["Finding"] = ()


@dataclass(frozen=True)
class Finding:
    kind: str
    message: str
    object: str | None = None
    table: str | None = None

    @classmethod
    def about(cls, row: Mapping[str, Any], kind: str, message: str) -> "Finding":
        """Return a finding on the table that a row of the log or of a monitoring model names."""
        if row["layer"] is None:
            return cls(kind, message)
        schema = row.get("schema") or row.get("schema_name") or "dbo"
        return cls(kind, message, row["objectname"], f"{row['layer']}.{schema}.{row['objectname']}")

    def __str__(self) -> str:
        return f"{self.kind}: {self.table + ': ' if self.table else ''}{self.message}"


@dataclass(frozen=True)
class Verdict:
    run_id: str | None
    swept_at: datetime | None
    # Findings fail `check`. Warnings are only shown.
    findings: list[Finding]
    warnings: list[Finding]

    @property
    def lines(self) -> list[str]:
        return [*map(str, self.findings), *(f"warning: {warning}" for warning in self.warnings)]

    @property
    def summary(self) -> str:
        count = len(self.findings)
        subject = {0: "Nothing needs", 1: "1 finding needs"}.get(count, f"{count} findings need")
        warned = f" {counted(len(self.warnings), 'warning')}." if self.warnings else ""
        swept = f" Last sweep: {self.swept_at:%Y-%m-%d %H:%M:%S} UTC." if self.swept_at else ""
        return f"{subject} attention.{warned}{swept}"
