"""A VM as Proxmox describes it."""

import math
import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from urllib.parse import unquote

from kubestrata.spec.vms.keys import VM_SETTINGS
from kubestrata.spec.vms.setting import is_on, options, words

_UNITS = {"": 1, "K": 2**10, "M": 2**20, "G": 2**30, "T": 2**40}


@dataclass(frozen=True)
class Guest:
    """A row of the cluster's list of VMs and containers. That list lags; the guest of a `LiveVm` is up to date."""

    id: int
    host: str
    name: str
    running: bool
    is_template: bool
    is_container: bool
    pool: str | None = None
    halted: str = ""
    """QEMU's state, such as paused or io-error, if the VM counts as running and yet does not run."""
    is_under_ha: bool = False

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
    def volumes(self) -> dict[str, str]:
        """What each drive holds, by slot: CD drives and the EFI, TPM and cloud-init volumes too."""
        slots = filter(re.compile(r"(ide|sata|scsi|virtio|efidisk|tpmstate)\d+").fullmatch, self.config)
        return {slot: options(self.config[slot], "file")["file"] for slot in slots}

    @property
    def storages(self) -> list[str]:
        return sorted({volume.partition(":")[0] for volume in self.volumes.values() if ":" in volume})

    @property
    def boot_order(self) -> list[str]:
        return words(options(self.config.get("boot", ""), "legacy").get("order", ""))

    @property
    def boot_slot(self) -> str | None:
        candidates = (*self.boot_order, self.config.get("bootdisk"), *self.disks)
        return next((slot for slot in candidates if slot in self.disks), None)

    @property
    def snippets(self) -> dict[str, str]:
        """The files that stand in for parts of the cloud-init seed, by kind: user, network, meta or vendor."""
        return options(self.config.get("cicustom", ""), "")

    @property
    def has_cloud_init(self) -> bool:
        return any("cloudinit" in volume for volume in self.volumes.values())

    @property
    def has_generated_user_data(self) -> bool:
        """Whether the VM's name, `ssh_keys` and `upgrades_packages` reach its guest."""
        return self.has_cloud_init and "user" not in self.snippets

    @property
    def ssh_keys(self) -> list[str]:
        return [key for key in map(str.strip, unquote(self.config.get("sshkeys", "")).splitlines()) if key]

    @property
    def upgrades_packages(self) -> bool:
        return is_on(self.config.get("ciupgrade", 1))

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
