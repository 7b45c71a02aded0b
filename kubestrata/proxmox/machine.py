"""One node's VM: what state remembers of it, and what this update does with it."""

import json
import re
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, Self

from kubestrata.proxmox.guests import Disk, LiveVm
from kubestrata.proxmox.settings import CLOUD_INIT, SettingDifference, Settings, needs_restart, size_field
from kubestrata.proxmox.sources import Clone, Source
from kubestrata.proxmox.upkeep import cloud_init_network, restart_digest
from kubestrata.spec.cluster import Cluster
from kubestrata.spec.drift import Ignore
from kubestrata.spec.ignoring import covers
from kubestrata.spec.nodes import Node
from kubestrata.spec.vms.extra import fixed_values
from kubestrata.spec.vms.keys import DISK_SLOT, Vm


@dataclass(frozen=True)
class Adoption:
    """Of a VM that something else made."""

    identity: str
    addressed: bool
    """Whether its address is one of Proxmox's cloud-init settings."""
    extra: str
    """`vm.extra` as last applied, in JSON."""


@dataclass(frozen=True)
class VmRecord:
    """Saved once a VM is as declared. Unlike the provider's resource, it outlives a refresh that finds the VM gone."""

    vm_id: int
    generation: int
    restart: str
    network: dict[str, str]
    fixed: dict[str, str]
    applied: str = ""
    """Its settings, in JSON, which keeps nulls and whole numbers as they are."""
    boot: str = ""
    repairs: int = 0
    adoption: Adoption | None = None

    @property
    def settings(self) -> Settings:
        return dict(json.loads(self.applied or "{}"))

    @classmethod
    def of(cls, cluster: Cluster, node: Node) -> Self:
        assert node.vm and node.vm.id
        digest = restart_digest(cluster, node)
        return cls(node.vm.id, node.generation, digest, cloud_init_network(node), fixed_values(node.vm.extra))

    @classmethod
    def read(cls, saved: dict[str, Any]) -> Self:
        network, fixed = saved.get("network") or {}, saved.get("fixed") or {}
        return cls(
            *(int(saved["vm_id"]), int(saved["generation"]), saved["restart"], network, fixed),
            applied=saved.get("applied", ""),
            boot=saved.get("boot", ""),
            repairs=int(saved.get("repairs", 0)),
            adoption=Adoption(**saved["adoption"]) if saved.get("adoption") else None,
        )


@dataclass(frozen=True)
class Tracked:
    """The provider's resource in state."""

    vm_id: int
    slots: tuple[str, ...]
    """Its disks, in the order of its list."""
    as_imported: bool = False
    """The provider has never been given our arguments for it."""
    has_holes: bool = False
    """A refresh has left an empty place in that list, where a disk was detached."""


@dataclass(frozen=True)
class SavedVms:
    """What a stack's state holds of its VMs, by node name."""

    owner: str | None = None
    """Made up when the stack gets its first VM, and written into each VM's notes."""
    records: dict[str, VmRecord] = field(default_factory=dict)
    tracked: dict[str, Tracked] = field(default_factory=dict)

    def has_marked(self, live: LiveVm, name: str) -> bool:
        return self.owner is not None and owner_line(self.owner, name) in str(live.config.get("description", ""))

    def is_own(self, live: LiveVm, name: str) -> bool:
        """People do rewrite a VM's notes, and those of an adopted one never get the mark."""
        record = self.records.get(name)
        if not record or self.has_marked(live, name):
            return self.has_marked(live, name)
        if record.adoption and record.adoption.identity == live.identity:
            return True
        same_address = record.network["ipconfig0"].startswith(f"{live.address}/")
        return same_address and live.config.get("name") == record.settings.get("name", name)


def owner_line(owner: str, node: str) -> str:
    return f"kubestrata:{owner}:{node}:"


def is_declarable(slot: str, disk: Disk, vm_id: int) -> bool:
    """As a data disk: not one on another bus, passed through, or a CSI driver's."""
    return bool(re.fullmatch(DISK_SLOT, slot) and disk.belongs_to(vm_id))


class Fate(Enum):
    CREATE = auto()
    KEEP = auto()
    ADOPT = auto()
    """This stack made it, but the run was killed before state learned of it; or it comes with an adopted cluster."""
    REDO = auto()
    """A bare clone that a killed run left outside state. It never booted, and is deleted first."""
    REPLACE = auto()
    """It is in state, and either its generation has risen or it never became more than a bare clone."""


@dataclass(frozen=True)
class Machine:
    node: Node
    fate: Fate
    host: str
    wanted: VmRecord
    record: VmRecord | None = None
    tracked: Tracked | None = None
    live: LiveVm | None = None
    source: Source | None = None
    """Set unless the live VM stays."""
    rules: tuple[Ignore, ...] = ()
    differences: tuple[SettingDifference, ...] = ()
    """Between the file and the VM that stays, but for those that are left alone."""
    outside: tuple[SettingDifference, ...] = ()
    """Those of them that no edit of the file explains."""
    stale: tuple[SettingDifference, ...] = ()
    """What the VM runs with until it restarts, where no edit of the file asks for that restart."""
    left_alone: Settings = field(default_factory=dict)
    """The live values of outside changes that `drift.ignore` covers."""

    def ignores(self, setting: str) -> bool:
        return covers(self.rules, setting)

    @property
    def adoption(self) -> Adoption | None:
        return self.wanted.adoption

    @property
    def is_being_adopted(self) -> bool:
        return self.adoption is not None and self.record is None

    @property
    def has_lost_disks(self) -> bool:
        """The provider's list of disks has a gap, and has to be given anew: it rejects its own reading of it."""
        tracked, live = self.tracked, self.staying
        return bool(tracked and live and (tracked.has_holes or set(tracked.slots) - set(live.disks)))

    @property
    def is_untouched(self) -> bool:
        """An adopted VM that is as declared. The provider is kept off it, having other spellings for what is there."""
        is_edited = self.record is not None and self.record.adoption != self.adoption
        if not self.adoption or is_edited or self.dropped_settings or self.has_lost_disks:
            return False
        return all(each.field.startswith(("host", "storage", "disk")) for each in self.differences)

    @property
    def reruns_cloud_init(self) -> bool:
        edited = not self.record or self.record.network != self.wanted.network
        return edited or any(CLOUD_INIT.fullmatch(each.field) for each in self.differences)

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
        recorded = self.record.boot if self.record and self.staying else ""
        return recorded or (self.basis and self.basis.boot_slot) or "scsi0"

    @property
    def carried(self) -> list[str]:
        """An adopted VM's disks that the file cannot declare."""
        if not self.adoption or not self.staying:
            return []
        return [
            slot
            for slot, disk in self.staying.disks.items()
            if slot != self.boot_slot and slot not in self.vm.disks and not is_declarable(slot, disk, self.wanted.vm_id)
        ]

    @property
    def sizes(self) -> dict[str, int]:
        boot, live = self.boot_slot, self.staying.disks if self.staying else {}
        sizes = {boot: self.vm.disk} | {slot: disk.size for slot, disk in self.vm.disks.items()}
        kept = [slot for slot in live if size_field(slot, boot) in self.left_alone or slot in self.carried]
        sizes |= {slot: live[slot].bytes // 2**30 for slot in kept}
        return {slot: size for slot, size in sizes.items() if f"disks.{slot}" not in self.left_alone}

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
        if not live or not live.guest.running or self.adoption:
            return {}
        drifted = any(needs_restart(each.field) for each in self.differences)
        return self.growth if drifted or not self.record or self.record.restart != self.wanted.restart else {}

    @property
    def dropped_settings(self) -> list[str]:
        """Network settings that left the file. The provider would leave them on the VM."""
        if not self.staying or not self.record or (self.adoption and not self.adoption.addressed):
            return []
        return sorted((self.record.network.keys() - self.wanted.network.keys()) & self.staying.config.keys())
