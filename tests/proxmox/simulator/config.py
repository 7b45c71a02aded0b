"""A VM's configuration: which keys there are, their types and privileges, and which wait for a restart."""

import re

from tests.proxmox.simulator.model import GIB, Failure, invalid
from tests.proxmox.simulator.routing import require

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
ROOT_ONLY = {"affinity", "amd-sev", "arch", "args", "hookscript", "hugepages", "ivshmem", "keephugepages"}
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
_AT_ONCE = {"description", "name", "onboot", "protection", "startup", "tags", "hotplug", "unused", "cpulimit"}
_FIXED_IN_A_NIC = ("model", "macaddr", "queues", "mtu")
_FIXED_IN_A_DISK = ("aio", "cache", "discard", "iothread", "product", "queues", "ro", "ssd", "vendor")
_UNITS = {"K": 2**10, "M": 2**20, "G": GIB, "T": 2**40}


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


def new_volume(pve, guest, storage, host=None):
    pve.storage(storage, host or guest.host, "images")
    taken = " ".join(map(str, [*guest.config.values(), *guest.pending.values()]))
    name = next(name for n in range(99) if not re.search(rf"{(name := f'vm-{guest.id}-disk-{n}')}\b", taken))
    return f"{storage}:{name}"


def new_mac(pve):
    return "BC:24:11:" + next(pve.numbers).to_bytes(3, "big").hex(":").upper()


def require_device(pve, key, text, change="set"):
    """What it takes to add, alter or remove a device, or to clone a VM that has it."""
    kind = key.rstrip("0123456789")
    if kind == "net" and "bridge" in (nic := parse(text, "model")):
        vlans = [vlan for vlan in (nic.get("tag"), *nic.get("trunks", "").split(";")) if vlan]
        for end in [f"/{vlan}" for vlan in vlans] or [""]:
            require(pve, f"/sdn/zones/localnetwork/{nic['bridge']}{end}", "SDN.Use")
    elif kind in ("hostpci", "usb"):
        device = parse(text, "host")
        if "mapping" in device:
            require(pve, f"/mapping/{kind.removeprefix('host')}/{device['mapping']}", "Mapping.Use")
        elif device["host"] != "spice":
            raise Failure(
                f"only root can {change} '{key}' config for {'real' if kind == 'usb' else 'non-mapped'} devices"
            )


def update(pve, guest, parameters, *, creating=False):
    deleted = [key for key in parameters.pop("delete", "").split(",") if key]
    for key in (*deleted, *parameters):
        kind = key.rstrip("0123456789")
        if kind in ROOT_ONLY:
            raise Failure(f"only root can set '{key}' config")
        if kind not in PRIVILEGES:
            pve.unmodelled.append(f"config key {key}")
            raise invalid(key, "property is not defined in schema and the schema does not allow additional properties")
        if key in deleted and key in parameters:
            raise invalid("delete", f"you can't use '-{key}' and '-delete {key}' at the same time")
        # A new VM joins its pool last. Since 9.2, its tags are checked without regard to that pool.
        is_early = creating and key == "tags" and tuple(map(int, pve.version.split("."))) >= (9, 2)
        require(pve, f"/vms/{guest.id}", PRIVILEGES[kind], None if is_early else guest.pool)
        if key == "startup":
            require(pve, "/", "Sys.Modify")
        for text in filter(None, (guest.config.get(key), parameters.get(key))):
            require_device(pve, key, text)
            if kind == "serial" and text != "socket":
                raise Failure(f"only root can modify '{key}' config for real devices")
    # The order as it was before this request, which is what a removed device or a new CD drive is written back into.
    order = [slot for slot in parse(guest.config.get("boot", ""), "legacy").get("order", "").split(";") if slot]
    for key in (key for key in deleted if key in guest.upcoming):
        if guest.config.get("protection") and DRIVE.fullmatch(key):
            raise Failure(f"can't remove drive '{key}' - protection mode enabled")
        _store(guest, key, None)
        if key in order:
            order.remove(key)
            _store(guest, "boot", f"order={';'.join(order)}" if order else None)
    # Proxmox walks the keys in an order that differs from one request to the next. This one has `boot` lose.
    for key, text in sorted(parameters.items()):
        _store(guest, key, _normalised(pve, guest, key, text))
        if order and DRIVE.fullmatch(key) and is_cd(parse(text, "file")) and key not in order:
            order.append(key)
            _store(guest, "boot", f"order={';'.join(order)}")


def _store(guest, key, value):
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


def _takes_effect_at_once(guest, key, old, new):
    kind = key.rstrip("0123456789")
    hotplug = guest.config.get("hotplug", "network,disk,usb")
    if kind == "net":
        return "network" in hotplug or bool(old and new and _agree(nic_options(old), nic_options(new), _FIXED_IN_A_NIC))
    if kind in ("ide", "sata", "scsi", "virtio"):
        was, now = parse(old or "", "file"), parse(new or "", "file")
        if was and now and (was.get("media") == "cdrom" or was["file"] == now["file"]):
            return _agree(was, now, _FIXED_IN_A_DISK)
        return "disk" in hotplug and kind in ("scsi", "virtio")
    return kind in _AT_ONCE or PRIVILEGES[kind] == "VM.Config.Cloudinit"


def _agree(old, new, options):
    return all(old.get(option) == new.get(option) for option in options)


def _normalised(pve, guest, key, text):
    kind = key.rstrip("0123456789")
    if text == "" and key in ("tags", "description", "machine", "cicustom"):
        return None
    if kind in INTEGERS:
        if not text.isdigit():
            raise invalid(key, f"type check ('integer') failed - got '{text}'")
        return int(text)
    if DRIVE.fullmatch(key):
        return _drive(pve, guest, key, parse(text, "file"))
    if kind == "net":
        nic = nic_options(text)
        head = f"{nic.pop('model')}={nic.pop('macaddr', None) or new_mac(pve)}"
        return drive_text({"file": head, **nic})
    if key == "tags":
        return ";".join(sorted(set(re.split("[;, ]", text.lower()))))
    return text


def _drive(pve, guest, key, drive):
    storage, _, name = drive["file"].partition(":")
    drive.pop("format", None)
    if drive["file"] == "cdrom":
        require(pve, "/", "Sys.Console")
    if drive["file"] in ("none", "cdrom"):
        require(pve, f"/vms/{guest.id}", "VM.Config.CDROM", guest.pool)
        return drive_text(drive)
    if name.startswith("iso/"):
        require(pve, f"/storage/{storage}", "Datastore.Allocate|Datastore.AllocateSpace|Datastore.Audit")
        return drive_text(drive)
    if name.isdigit():
        require(pve, f"/storage/{storage}", "Datastore.AllocateSpace")
    if name == "cloudinit" or name.isdigit():
        pve.storage(storage, guest.host, "images")
    if name == "cloudinit":
        if any("cloudinit" in other["file"] for other in drives(guest.upcoming).values()):
            raise Failure(f"{key} - cloud-init drive is already attached")
        return f"{storage}:vm-{guest.id}-cloudinit,media=cdrom"
    if name.isdigit():
        size = int(name) * GIB if key.startswith(("ide", "sata", "scsi", "virtio")) else 4 * 2**20
        if source := drive.pop("import-from", None):
            holder = pve.storage(source.partition(":")[0], guest.host, "import")
            if (holder.place(guest.host), source) not in holder.files:
                raise Failure(f"volume '{source}' does not exist")
            size = holder.files[holder.place(guest.host), source]
        return drive_text(drive | {"file": new_volume(pve, guest, storage), "size": size_text(size)})
    known = {other["file"]: other for other in drives(guest.upcoming).values()}
    if drive["file"] not in known:
        raise Failure(f"volume '{drive['file']}' does not exist")
    return drive_text(drive | {key: value for key, value in known[drive["file"]].items() if key == "size"})
