"""One node's VM, and what this update does with it."""

import re
from dataclasses import dataclass, field
from enum import Enum, auto

from kubestrata.base.changes import FieldChange
from kubestrata.proxmox.guests import Disk, LiveVm
from kubestrata.proxmox.saved import Adoption, Tracked, VmRecord
from kubestrata.proxmox.settings import CLOUD_INIT, SettingDifference, Settings, needs_restart, size_field
from kubestrata.proxmox.sources import Clone, Source
from kubestrata.spec.drift import Ignore, covers
from kubestrata.spec.nodes import Node
from kubestrata.spec.vms.keys import DISK_SLOT, Vm


def is_declarable(slot: str, disk: Disk, vm_id: int) -> bool:
    """Whether the file can declare this data disk: not if it is on another bus, passed through or a CSI volume."""
    return bool(re.fullmatch(DISK_SLOT, slot) and disk.belongs_to(vm_id))


class Fate(Enum):
    CREATE = auto()
    KEEP = auto()
    ADOPT = auto()
    """The VM is not in state: this stack made it in a run that was killed, or it comes with an adopted cluster."""
    REDO = auto()
    """A bare clone that a killed run left outside state. It never booted, and is deleted first."""
    REPLACE = auto()
    """The VM is in state, and either its generation has risen or it never became more than a bare clone."""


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
    """The template or image that the VM is made from. None if the live VM stays."""
    rules: tuple[Ignore, ...] = ()
    differences: tuple[SettingDifference, ...] = ()
    """The differences between the file and the VM that stays, except those in `left_alone`."""
    outside: tuple[SettingDifference, ...] = ()
    """The `differences` that come from a change in Proxmox, not from an edit of the file."""
    stale: tuple[SettingDifference, ...] = ()
    """Differing settings that the VM runs with until it restarts, if no edit of the file causes that restart."""
    left_alone: Settings = field(default_factory=dict)
    """The live values of outside changes that `drift.ignore` covers."""
    renews_seed: bool = False
    """Whether an edit of the file gives the VM a new cloud-init instance."""
    seed_changes: tuple[FieldChange, ...] = ()
    """What is mended in its seed on that occasion."""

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
        """Whether a disk in state was detached. The provider rejects its own list with a gap, so we give it anew."""
        tracked, live = self.tracked, self.staying
        return bool(tracked and live and (tracked.has_holes or set(tracked.slots) - set(live.disks)))

    @property
    def is_untouched(self) -> bool:
        """Whether an adopted VM is as declared. If so we keep the provider off it, as it spells values differently."""
        is_edited = self.record is not None and self.record.adoption != self.adoption
        if not self.adoption or is_edited or self.dropped_settings or self.has_lost_disks:
            return False
        return all(each.field.startswith(("host", "storage", "disk", "pool")) for each in self.differences)

    @property
    def reruns_cloud_init(self) -> bool:
        edited = not self.record or self.record.network != self.wanted.network
        return edited or any(CLOUD_INIT.fullmatch(each.field) for each in self.differences)

    @property
    def sends_account(self) -> bool:
        """Whether the provider gets the file's user and keys. With any cloud-init edit it sends those that it knows."""
        if self.fate is Fate.ADOPT:
            return False
        return not self.record or (self.renews_seed and (self.reruns_cloud_init or "initialization" in self.vm.extra))

    @property
    def new_pool(self) -> str | None:
        return next((each.declared for each in self.differences if each.field == "pool"), None)

    @property
    def hands_on_its_id(self) -> bool:
        """Whether the VM is replaced under its id, which must then stay in Proxmox's backup jobs."""
        is_same = self.fate is Fate.REPLACE and self.record and self.record.vm_id == self.wanted.vm_id
        return bool(is_same and not self.vm.extra.get("purge_on_destroy"))

    @property
    def has_left(self) -> bool:
        """Whether an earlier update took the node out, and left its VM for this one to replace."""
        return bool(self.hands_on_its_id and self.tracked and not self.tracked.purges)

    @property
    def vm(self) -> Vm:
        assert self.node.vm
        return self.node.vm

    @property
    def staying(self) -> LiveVm | None:
        return self.live if self.fate in (Fate.KEEP, Fate.ADOPT) else None

    @property
    def basis(self) -> LiveVm | None:
        """The VM that the declared settings are applied on top of: the live VM itself, or its template."""
        return self.source.template if isinstance(self.source, Clone) else self.staying

    @property
    def boot_slot(self) -> str:
        if self.record and self.staying:
            return self.record.boot
        return (self.basis and self.basis.boot_slot) or "scsi0"

    @property
    def boot_order(self) -> list[str]:
        found = self.staying.boot_order if self.adoption and self.staying else [self.boot_slot]
        return list(self.vm.extra.get("boot_orders") or found)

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
        """The declared storage of each slot. It takes effect only for a disk that is yet to be made."""
        default = self.vm.storage
        return {self.boot_slot: default} | {slot: disk.storage or default for slot, disk in self.vm.disks.items()}

    @property
    def growth(self) -> dict[str, int]:
        disks = self.staying.disks if self.staying else {}
        return {slot: size for slot, size in self.sizes.items() if slot in disks and size * 2**30 > disks[slot].bytes}

    @property
    def early_growth(self) -> dict[str, int]:
        """The disks that we grow first, as the provider won't on a running VM in an update that needs a restart."""
        live = self.staying
        if not live or not live.guest.running or self.adoption:
            return {}
        drifted = any(needs_restart(each.field) for each in self.differences) or live.boot_order != self.boot_order
        is_edited = not self.record or self.record.restart != self.wanted.restart or self.sends_account
        return self.growth if drifted or is_edited else {}

    @property
    def dropped_settings(self) -> list[str]:
        """The network settings that were removed from the file. The provider would leave them on the VM."""
        if not self.staying or not self.record or (self.adoption and not self.adoption.addressed):
            return []
        return sorted((self.record.network.keys() - self.wanted.network.keys()) & self.staying.config.keys())
