"""What the apps stack remembers beside its resources."""

from dataclasses import asdict, dataclass, field
from typing import Any, Self

from kubestrata.base.errors import KubestrataError

FORMAT = 1


@dataclass(frozen=True)
class AppsRecord:
    cluster: str = ""
    """The UID of kube-system in the cluster that the state describes."""
    releases: list[str] = field(default_factory=list)
    """Saved before Helm starts, so that an install that was killed is known to be ours."""
    install_only: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, saved: dict[str, Any] | None) -> Self:
        if not saved:
            return cls()
        if saved.get("format") != FORMAT:
            raise KubestrataError("the apps' state was written by a newer release of kubestrata. Upgrade this one.")
        return cls(saved["cluster"], saved.get("releases") or [], saved.get("install_only") or [])

    def as_saved(self) -> dict[str, Any]:
        return {"format": FORMAT, **asdict(self)}

    def describes_another(self, identity: str) -> bool:
        return self.cluster not in ("", identity)
