"""A VM as Proxmox describes it."""

import math
import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from kubestrata.spec.vms.keys import VM_SETTINGS
from kubestrata.spec.vms.setting import options

_UNITS = {"": 1, "K": 2**10, "M": 2**20, "G": 2**30, "T": 2**40}


@dataclass(frozen=True)
class Guest:
    """A row of the cluster's list of VMs and containers."""

    id: int
    host: str
    name: str
    running: bool
    is_template: bool
    is_container: bool
    pool: str | None = None

    @property
    def path(self) -> str:
        return f"/nodes/{self.host}/qemu/{self.id}"


@dataclass(frozen=True)
class Disk:
    storage: str
    bytes: int
    options: dict[str, str] = field(default_factory=dict, compare=False)
    """The drive's options in Proxmox. The volume is under the key `file`."""

    def belongs_to(self, vm_id: int) -> bool:
        """Returns whether this is the VM's own volume, not a host device or a volume that a CSI driver attached."""
        return bool(re.search(rf"[:/]vm-{vm_id}-", self.options["file"]))

    @property
    def gib(self) -> int:
        """The size rounded up to whole GiB, which is the least that may be declared for the disk."""
        return math.ceil(self.bytes / 2**30)


def slot_order(slot: str) -> tuple[str, int]:
    bus = slot.rstrip("0123456789")
    return bus, int(slot.removeprefix(bus))


def size_in_bytes(size: str) -> int:
    number = size.rstrip("KMGT")
    return int(float(number) * _UNITS[size[len(number) :]])


@dataclass(frozen=True)
class LiveVm:
    guest: Guest
    config: dict[str, Any]
    """The VM's configuration. As Proxmox normally reports it, it includes the changes that wait for a restart."""

    @cached_property
    def disks(self) -> dict[str, Disk]:
        disks = {}
        for slot in sorted(filter(re.compile(r"(ide|sata|scsi|virtio)\d+").fullmatch, self.config), key=slot_order):
            drive = options(self.config[slot], "file")
            if drive.get("media") != "cdrom" and "cloudinit" not in drive["file"]:
                disks[slot] = Disk(drive["file"].partition(":")[0], size_in_bytes(drive.get("size", "0")), drive)
        return disks

    @property
    def boot_slot(self) -> str | None:
        order = options(self.config.get("boot", ""), "legacy").get("order", "").split(";")
        return next((slot for slot in (*order, self.config.get("bootdisk"), *self.disks) if slot in self.disks), None)

    @property
    def address(self) -> str | None:
        """The static address that cloud-init gives the VM's first network device, if any."""
        return self.addresses.get("net0")

    @property
    def addresses(self) -> dict[str, str]:
        """The static addresses that cloud-init gives the VM, by slot."""
        given = {
            key: options(text, "").get("ip", "") for key, text in self.config.items() if key.startswith("ipconfig")
        }
        return {f"net{key[8:]}": text.partition("/")[0] for key, text in sorted(given.items()) if "/" in text}

    @property
    def identity(self) -> str:
        """The SMBIOS UUID, or else the first MAC address. It is unique, and survives a migration or a restore."""
        uuid = options(self.config.get("smbios1", ""), "").get("uuid")
        mac = re.search(r"(\w\w:){5}\w\w", self.config.get("net0", ""))
        return (uuid or (mac[0] if mac else "")).lower()

    def setting(self, field: str) -> Any:
        """Returns the VM's value for a field of `VM_SETTINGS`."""
        row = VM_SETTINGS[field]
        return row.value_in(self.config) if row.config else getattr(self.guest, field)
