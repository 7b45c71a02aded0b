"""A VM's configuration: which keys there are, their types and privileges, and the form of their values."""

import re
import uuid

from tests.proxmox.simulator.model import GIB

DRIVE = re.compile(r"(ide|sata|scsi|virtio|efidisk|tpmstate)\d+")
_KEYS = {
    "VM.Config.CPU": "cores cpu cpulimit cpuunits numa sockets vcpus",
    "VM.Config.Memory": "balloon memory",
    "VM.Config.Disk": "boot ide sata scsi virtio efidisk tpmstate unused",
    "VM.Config.Network": "net",
    "VM.Config.HWType": "acpi audio hostpci hotplug machine rng scsihw serial smbios tablet usb vga watchdog",
    "VM.Config.Options": "agent bios description keyboard name onboot ostype protection startup tags template",
    "VM.Config.Cloudinit": "cicustom cipassword citype ciupgrade ciuser ipconfig nameserver searchdomain sshkeys",
}
PRIVILEGES = {key: privilege for privilege, keys in _KEYS.items() for key in keys.split()}
ROOT_ONLY = {"affinity", "amd-sev", "arch", "args", "hookscript", "hugepages", "ivshmem", "keephugepages", "lock"}
# Memory is a property string since 8.1, so it comes back as text.
INTEGERS = {
    "acpi",
    "balloon",
    "ciupgrade",
    "cores",
    "cpuunits",
    "numa",
    "onboot",
    "protection",
    "sockets",
    "tablet",
    "template",
    "vcpus",
}
_UNITS = {"K": 2**10, "M": 2**20, "G": GIB, "T": 2**40}


def kind_of(key):
    return key.rstrip("0123456789")


def parse(text, first):
    return dict(part.split("=", 1) if "=" in part else (first, part) for part in text.split(",") if part)


def nic_options(text):
    """Proxmox takes the model as an option, and gives it back as the key of the MAC address."""
    nic = parse(text, "model")
    if "model" not in nic:
        model = next(key for key, value in nic.items() if value.count(":") == 5)
        nic |= {"model": model, "macaddr": nic.pop(model)}
    return nic


def is_cd(drive):
    return drive.get("media") == "cdrom" and "cloudinit" not in drive["file"]


def storage_of(drive):
    return drive["file"].partition(":")[0]


def drive_text(drive):
    return ",".join([drive["file"], *(f"{key}={value}" for key, value in sorted(drive.items()) if key != "file")])


def size_bytes(text):
    return int(float(text[:-1]) * _UNITS[text[-1]]) if text[-1] in _UNITS else int(text)


def size_text(size):
    return next((f"{size // _UNITS[unit]}{unit}" for unit in "TGMK" if size % _UNITS[unit] == 0), str(size))


def drives(config):
    """Those with a volume, cloud-init's included."""
    parsed = {key: parse(value, "file") for key, value in config.items() if DRIVE.fullmatch(key)}
    return {key: drive for key, drive in parsed.items() if ":" in drive["file"]}


def new_volume(pve, guest, storage):
    pve.storage(storage, guest.host, "images")
    taken = " ".join(map(str, [*guest.config.values(), *guest.pending.values()]))
    volumes = (f"{storage}:vm-{guest.id}-disk-{n}" for n in range(99))
    return next(volume for volume in volumes if not re.search(rf"(?<!\S){volume}\b", taken))


def new_mac(pve):
    return "BC:24:11:" + next(pve.numbers).to_bytes(3, "big").hex(":").upper()


def new_uuid(pve):
    return str(uuid.UUID(int=next(pve.numbers)))
