"""What the observer reports."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

MASK = "[secret]"
PRESENT = "present"
DriftLayer = Literal["machines", "cluster", "apps"]


@dataclass(frozen=True)
class Finding:
    layer: DriftLayer
    kind: str
    """Such as Deployment, Release, Node or VM."""
    namespace: str | None
    name: str
    field: str | None
    """A path such as `spec.replicas`. None when the whole object is gone or was never declared."""
    declared: Any
    live: Any
    """Like `declared`, plain JSON data with secrets masked, and None for what is absent."""
    address: str
    """The object, as `plan` would name it."""
    changed_by: str | None = None
    changed_at: str | None = None
    repairable: bool = False
    """`up` puts it right."""
    release: str | None = None
    """The address of the Helm release that the object is part of."""
    advice: str = ""
    """The way out, in a sentence, where `up` is not it."""


@dataclass
class DriftReport:
    """One cluster's check."""

    cluster: str
    findings: list[Finding] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    """What could not be looked at, and why."""
    notes: list[str] = field(default_factory=list)

    @property
    def exit_code(self) -> int:
        return 1 if self.errors else 2 if self.findings else 0


def as_json(reports: list[DriftReport]) -> dict[str, Any]:
    return {
        "findings": [{**asdict(each), "cluster": report.cluster} for report in reports for each in report.findings],
        "errors": [f"{report.cluster}: {text}" for report in reports for text in report.errors],
        "notes": [f"{report.cluster}: {text}" for report in reports for text in report.notes],
    }
