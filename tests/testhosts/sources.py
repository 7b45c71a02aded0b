"""The programs that the mirror's files and images are made of."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from kubestrata.kubespray.checkout import Checkout
from tests.testhosts.commands import BedError

KUBERNETES_VERSIONS = ("1.33.4", "1.34.0", "1.34.3")
RUNC, CNI, COREDNS = "1.4.1", "1.3.0", "1.8.4"
GUEST = Path(__file__).with_name("guest")


@dataclass(frozen=True)
class Sources:
    root: Path
    stable: Path
    unstable: Path
    runtime: Path
    flannel: Path
    kubernetes: Mapping[str, Path]

    @property
    def cni_plugins(self) -> dict[str, Path]:
        return {name: self.runtime / "lib/cni" / name for name in ("bridge", "host-local", "loopback", "portmap")}


def upgrade_pair(checkout: Path) -> tuple[str, str]:
    """The oldest and the newest Kubernetes on the mirror that this kubespray supports."""
    supported = Checkout(checkout).kubernetes_versions({})
    versions = [version for version in KUBERNETES_VERSIONS if version in supported]
    if len(versions) < 2:
        raise BedError(f"{checkout} supports fewer than two of the mirror's versions, {', '.join(KUBERNETES_VERSIONS)}")
    return versions[0], versions[-1]
