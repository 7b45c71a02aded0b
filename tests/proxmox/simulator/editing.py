"""A request that sets a VM's keys: what makes it invalid, and what Proxmox stores for each value."""

import re
from urllib.parse import unquote

from tests.proxmox.simulator import config
from tests.proxmox.simulator.config import DRIVE, drive_text, drives, kind_of, parse
from tests.proxmox.simulator.model import GIB, Failure, invalid
from tests.proxmox.simulator.pending import store

_LABEL = "[a-zA-Z0-9]([-a-zA-Z0-9]*[a-zA-Z0-9])?"
_FORMATS = {
    "name": (rf"({_LABEL}\.)*{_LABEL}", "value does not look like a valid DNS name"),
    "sshkeys": (r"[-%a-zA-Z0-9_.!~*'()]*", "invalid urlencoded string"),
}


def validate(pve, settings, deleted=()):
    for key in (*deleted, *settings):
        if kind_of(key) not in config.PRIVILEGES.keys() | config.ROOT_ONLY:
            pve.unmodelled.append(f"config key {key}")
            raise invalid(key, "property is not defined in schema and the schema does not allow additional properties")
    for key, text in settings.items():
        if key in deleted:
            raise invalid("delete", f"you can't use '-{key}' and -delete {key}' at the same time")
        if key in config.INTEGERS and not text.isdigit():
            raise invalid(key, f"type check ('integer') failed - got '{text}'")
        if key in _FORMATS and not re.fullmatch(_FORMATS[key][0], text):
            raise invalid(key, f"invalid format - {_FORMATS[key][1]}")
    for line in unquote(settings.get("sshkeys", "")).splitlines():
        if line.strip() and not re.search(r"(^#|(ssh|ecdsa|sk)-\S+ AAAA)", line):
            raise Failure("SSH public key validation error")


def apply(pve, guest, settings, deleted=()):
    after = guest.upcoming | settings
    if {"memory", "balloon"} & settings.keys() and int(after.get("balloon", 0)) > int(after.get("memory", 512)):
        raise Failure("balloon value too large (must be smaller than assigned memory)")
    for slot in _boot_order(settings):
        if slot not in after or slot in deleted:
            raise Failure(f"invalid bootorder: device '{slot}' does not exist'")
    # The order as it was before this request, which is what a removed device or a new CD drive is written back into.
    order = _boot_order(guest.config)
    for key in (key for key in deleted if key in guest.upcoming):
        if guest.config.get("protection") and DRIVE.fullmatch(key):
            raise Failure(f"can't remove drive '{key}' - protection mode enabled")
        store(guest, key, None)
        if key in order:
            order.remove(key)
            store(guest, "boot", f"order={';'.join(order)}" if order else None)
    # Proxmox walks the keys in an order that differs from one request to the next. This one has `boot` lose.
    for key, text in sorted(settings.items()):
        store(guest, key, _normalised(pve, guest, key, text))
        if order and DRIVE.fullmatch(key) and config.is_cd(parse(text, "file")) and key not in order:
            order.append(key)
            store(guest, "boot", f"order={';'.join(order)}")


def _boot_order(settings):
    return [slot for slot in parse(settings.get("boot", ""), "legacy").get("order", "").split(";") if slot]


def default_boot_order(settings):
    """The first disk, the first CD drive, be it cloud-init's, and the first NIC."""
    buses = ("ide", "scsi", "virtio", "sata")
    slots = {key: parse(settings[key], "file") for bus in buses for key in sorted(settings) if kind_of(key) == bus}
    disks = [key for key, drive in slots.items() if drive.get("media") != "cdrom"]
    cds = [key for key, drive in slots.items() if key not in disks]
    return [*disks[:1], *cds[:1], *sorted(key for key in settings if kind_of(key) == "net")[:1]]


def _normalised(pve, guest, key, text):
    if text == "" and key in ("tags", "description", "machine", "cicustom"):
        return None
    if key in config.INTEGERS:
        return int(text)
    if DRIVE.fullmatch(key):
        return _drive(pve, guest, key, parse(text, "file"))
    if kind_of(key) == "net":
        nic = config.nic_options(text)
        head = f"{nic.pop('model')}={nic.pop('macaddr', None) or config.new_mac(pve)}"
        return drive_text({"file": head, **nic})
    if key == "tags":
        return ";".join(sorted(set(re.split("[;, ]", text.lower()))))
    return text


def _drive(pve, guest, key, drive):
    storage, _, name = drive["file"].partition(":")
    drive.pop("format", None)
    if drive["file"] in ("none", "cdrom") or name.startswith("iso/"):
        return drive_text(drive)
    if name == "cloudinit":
        pve.storage(storage, guest.host, "images")
        for slot, other in drives(guest.upcoming).items():
            if "cloudinit" in other["file"] and slot != key:
                raise Failure(f"{key} - cloud-init drive is already attached at '{slot}'")
        return f"{storage}:vm-{guest.id}-cloudinit,media=cdrom"
    if name.isdigit():
        size = int(name) * GIB if key.startswith(("ide", "sata", "scsi", "virtio")) else 4 * 2**20
        if source := drive.pop("import-from", None):
            holder = pve.storage(source.partition(":")[0], guest.host, "import")
            if (holder.place(guest.host), source) not in holder.files:
                raise Failure(f"volume '{source}' does not exist")
            size = holder.files[holder.place(guest.host), source]
        return drive_text(drive | {"file": config.new_volume(pve, guest, storage), "size": config.size_text(size)})
    # A volume's size is its own, whatever the request or a waiting change says.
    known = {other["file"]: other for side in (guest.upcoming, guest.config) for other in drives(side).values()}
    if drive["file"] not in known:
        raise Failure(f"volume '{drive['file']}' does not exist")
    return drive_text(drive | {key: value for key, value in known[drive["file"]].items() if key == "size"})
