"""What the apps stack remembers beside its resources."""

from dataclasses import asdict, dataclass, field
from typing import Any, Self

from kubestrata.base.state import Snapshot, require_known_format

FORMAT = 1
RECORD = "record"


@dataclass(frozen=True)
class AppsRecord:
    cluster: str = ""
    """The UID of kube-system in the cluster that the state describes."""
    releases: list[str] = field(default_factory=list)
    """The declared releases, saved before Helm starts so that a killed install is known to be ours."""
    install_only: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, snapshot: Snapshot) -> Self:
        if not (saved := snapshot.outputs(RECORD).get("input")):
            return cls()
        require_known_format("this stack", "apps record", saved["format"], FORMAT)
        return cls(saved["cluster"], saved.get("releases") or [], saved.get("install_only") or [])

    def as_saved(self) -> dict[str, Any]:
        return {"format": FORMAT, **asdict(self)}
