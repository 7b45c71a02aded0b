"""One node's VM: what state remembers of it, and what this update does with it."""

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, Self

from kubestrata.proxmox.extra import fixed_values
from kubestrata.proxmox.guests import LiveVm
from kubestrata.proxmox.sources import Clone, Source
from kubestrata.proxmox.upkeep import cloud_init_network, restart_digest
from kubestrata.spec.cluster import Cluster
from kubestrata.spec.machines import Vm
from kubestrata.spec.nodes import Node


@dataclass(frozen=True)
class Record:
    """Saved once a VM is as declared. Unlike the provider's resource, it outlives a refresh that finds the VM gone."""

    vm_id: int
    generation: int
    restart: str
    network: dict[str, str]
    fixed: dict[str, str]

    @classmethod
    def of(cls, cluster: Cluster, node: Node) -> Self:
        assert node.vm and node.vm.id
        digest = restart_digest(cluster, node)
        return cls(node.vm.id, node.generation, digest, cloud_init_network(node), fixed_values(node.vm.extra))

    @classmethod
    def read(cls, saved: dict[str, Any]) -> Self:
        network, fixed = saved.get("network") or {}, saved.get("fixed") or {}
        return cls(int(saved["vm_id"]), int(saved["generation"]), saved["restart"], network, fixed)


@dataclass(frozen=True)
class Tracked:
    """The provider's resource in state."""

    vm_id: int
    slots: tuple[str, ...]
    """Its disks, in the order of its list."""


@dataclass(frozen=True)
class Memory:
    """What a stack's state holds of its VMs, by node name."""

    owner: str | None = None
    """Made up when the stack gets its first VM, and written into each VM's notes."""
    records: dict[str, Record] = field(default_factory=dict)
    tracked: dict[str, Tracked] = field(default_factory=dict)


def owner_line(owner: str, node: str) -> str:
    return f"kubestrata:{owner}:{node}:"


class Fate(Enum):
    CREATE = auto()
    KEEP = auto()
    ADOPT = auto()
    """This stack made it, but the run was killed before state learned of it."""
    REDO = auto()
    """A bare clone that a killed run left outside state. It never booted, and is deleted first."""
    REPLACE = auto()
    """It is in state, and either its generation has risen or it never became more than a bare clone."""


@dataclass(frozen=True)
class Machine:
    node: Node
    fate: Fate
    host: str
    wanted: Record
    record: Record | None = None
    tracked: Tracked | None = None
    live: LiveVm | None = None
    source: Source | None = None
    """Set unless the live VM stays."""

    @property
    def vm(self) -> Vm:
        assert self.node.vm
        return self.node.vm

    @property
    def staying(self) -> LiveVm | None:
        return self.live if self.fate in (Fate.KEEP, Fate.ADOPT) else None

    @property
    def basis(self) -> LiveVm | None:
        """What the declared settings are laid over: the VM itself, or its template."""
        return self.source.template if isinstance(self.source, Clone) else self.staying

    @property
    def boot_slot(self) -> str:
        return (self.basis and self.basis.boot_slot) or "scsi0"

    @property
    def sizes(self) -> dict[str, int]:
        return {self.boot_slot: self.vm.disk} | {slot: disk.size for slot, disk in self.vm.disks.items()}

    @property
    def storages(self) -> dict[str, str]:
        """As declared, which counts only for a disk that is yet to be made."""
        default = self.vm.storage
        return {self.boot_slot: default} | {slot: disk.storage or default for slot, disk in self.vm.disks.items()}

    @property
    def growth(self) -> dict[str, int]:
        disks = self.staying.disks if self.staying else {}
        return {slot: size for slot, size in self.sizes.items() if slot in disks and size * 2**30 > disks[slot].bytes}

    @property
    def early_growth(self) -> dict[str, int]:
        """The provider will not grow a running VM's disk in an update that needs a restart, so we do that first."""
        live = self.staying
        if not live or not live.guest.running:
            return {}
        drifted = (live.memory, live.config.get("cores", 1)) != (self.vm.memory, self.vm.cores)
        return self.growth if drifted or not self.record or self.record.restart != self.wanted.restart else {}

    @property
    def dropped_settings(self) -> list[str]:
        """Network settings that left the file. The provider would leave them on the VM."""
        if not self.staying or not self.record:
            return []
        return sorted((self.record.network.keys() - self.wanted.network.keys()) & self.staying.config.keys())
