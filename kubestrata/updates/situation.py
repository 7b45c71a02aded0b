"""What one run of a stack's program starts from."""

from dataclasses import dataclass, field, replace
from typing import Protocol, Self

from kubestrata.base.secrets import Secrets
from kubestrata.base.state import Snapshot
from kubestrata.spec.drift import Drift, Ignore
from kubestrata.spec.load import Spec
from kubestrata.spec.project import Project


class Log(Protocol):
    def info(self, text: str, /) -> None: ...
    def warn(self, text: str, /) -> None: ...


class Unheard:
    def info(self, text: str) -> None: ...
    def warn(self, text: str) -> None: ...


@dataclass
class Situation:
    project: Project
    spec: Spec
    secrets: Secrets
    saved: Snapshot
    """What the stack's last update left. Its secrets are unmarked: never pass one on without marking it again."""
    log: Log
    is_preview: bool
    lasting_drift: list[str] = field(default_factory=list, kw_only=True)
    """What `drift` would report, or could not look at, and this update does not repair."""

    def keeping_drift(self) -> Self:
        """As the cluster stack sees it under `--keep-drift`: no change of a VM or a node is repaired."""
        rules = (*self.spec.drift.ignore, Ignore(address="vm/*"), Ignore(address="node/*"))
        return replace(self, spec=replace(self.spec, drift=Drift(ignore=rules)))
