"""Which changes reach a running VM at once, and which wait until it stops."""

from tests.proxmox.simulator.config import PRIVILEGES, drives, kind_of, nic_options, parse

_AT_ONCE = {
    *("cpulimit", "cpuunits", "description", "hookscript", "hotplug", "lock", "name", "onboot", "protection"),
    *("startup", "tags", "unused"),
}
_FIXED_IN_A_NIC = ("model", "macaddr", "queues", "mtu")
_FIXED_IN_A_DISK = ("aio", "cache", "discard", "iothread", "product", "queues", "ro", "ssd", "vendor")


def store(guest, key, value):
    """None removes the key."""
    old = guest.config.get(key)
    if guest.running and value != old and not _takes_effect_at_once(guest, key, old, value):
        guest.pending[key] = value
        return
    guest.pending.pop(key, None)
    volume = drives({key: old}).get(key, {}).get("file", "") if old else ""
    if "-disk-" in volume and (value is None or parse(value, "file")["file"] != volume):
        guest.config[next(slot for n in range(99) if (slot := f"unused{n}") not in guest.config)] = volume
    if value is None:
        guest.config.pop(key, None)
    else:
        guest.config[key] = value


def apply_pending(guest):
    """Of a VM that is not running."""
    for key, value in list(guest.pending.items()):
        store(guest, key, value)


def _takes_effect_at_once(guest, key, old, new):
    kind = kind_of(key)
    hotplug = guest.config.get("hotplug", "network,disk,usb")
    if kind == "net":
        return "network" in hotplug or bool(old and new and _agree(nic_options(old), nic_options(new), _FIXED_IN_A_NIC))
    if kind in ("ide", "sata", "scsi", "virtio"):
        was, now = parse(old or "", "file"), parse(new or "", "file")
        if was and now and (was.get("media") == "cdrom" or was["file"] == now["file"]):
            return _agree(was, now, _FIXED_IN_A_DISK)
        return "disk" in hotplug and kind in ("scsi", "virtio")
    if key == "balloon":
        return (old == 0) == (new == 0)  # 0 takes the device away
    if key == "tablet":
        return "usb" in hotplug
    return kind in _AT_ONCE or PRIVILEGES.get(kind) == "VM.Config.Cloudinit"


def _agree(old, new, options):
    return all(old.get(option) == new.get(option) for option in options)
