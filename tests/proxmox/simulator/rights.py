"""The privileges that a VM's settings take, and those which are root's alone."""

from tests.proxmox.simulator.config import DRIVE, PRIVILEGES, ROOT_ONLY, is_cd, kind_of, parse
from tests.proxmox.simulator.model import Failure, invalid
from tests.proxmox.simulator.routing import is_root, may, require


def require_setting(pve, vm_id, key, text, pool=None):
    """What it takes to give a key this value. `text` is None to remove it. Drives and tags take more."""
    kind = kind_of(key)
    if kind in ROOT_ONLY:
        if not is_root(pve):
            raise Failure(f"only root can set '{key}' config")
    elif not DRIVE.fullmatch(key) and key != "tags":
        privilege = PRIVILEGES[kind]
        require(pve, f"/vms/{vm_id}", privilege + "|VM.Config.Network" * (privilege == "VM.Config.Cloudinit"), pool)
    if key == "startup":
        require(pve, "/", "Sys.Modify")
    if text:
        require_device(pve, key, text)
    if kind == "serial" and text not in (None, "socket") and not is_root(pve):
        raise Failure(f"only root can modify '{key}' config for real devices")


def require_change(pve, guest, key, text):
    """What it takes on a VM that exists, where the old value counts too."""
    require_setting(pve, guest.id, key, text)
    path, old = f"/vms/{guest.id}", guest.config.get(key)
    if old:
        require_setting(pve, guest.id, key, None if DRIVE.fullmatch(key) else old)
    if key == "tags":
        require(pve, path, "VM.Config.Options")
    for drive in (parse(one, "file") for one in (old, text) if one and DRIVE.fullmatch(key)):
        if "cloudinit" in drive["file"]:
            require(pve, path, "VM.Config.Cloudinit")
        require(pve, path, "VM.Config.CDROM" if "cloudinit" in drive["file"] or is_cd(drive) else "VM.Config.Disk")


def require_device(pve, key, text):
    """What a device takes of the things outside its VM."""
    kind = kind_of(key)
    if kind == "net" and "bridge" in (nic := parse(text, "model")):
        vlans = [vlan for vlan in (nic.get("tag"), *nic.get("trunks", "").split(";")) if vlan]
        for end in [f"/{vlan}" for vlan in vlans] or [""]:
            require(pve, f"/sdn/zones/localnetwork/{nic['bridge']}{end}", "SDN.Use")
    elif kind in ("hostpci", "usb"):
        device = parse(text, "host")
        if "mapping" in device:
            require(pve, f"/mapping/{kind.removeprefix('host')}/{device['mapping']}", "Mapping.Use")
        elif device["host"] != "spice" and not is_root(pve):
            raise Failure(f"only root can set '{key}' config for {'real' if kind == 'usb' else 'non-mapped'} devices")
    elif DRIVE.fullmatch(key):
        _require_medium(pve, parse(text, "file"))


def _require_medium(pve, drive):
    storage, _, name = drive["file"].partition(":")
    if drive["file"] == "cdrom":
        require(pve, "/", "Sys.Console")
    elif name.isdigit():
        require(pve, f"/storage/{storage}", "Datastore.AllocateSpace")
        require_images(pve, storage)
    for volume in (drive["file"], drive.get("import-from", "")):
        if ":iso/" in volume or ":import/" in volume:
            require_volume(pve, volume)


def require_images(pve, storage):
    if storage in pve.storages and "images" not in pve.storages[storage].content.split(","):
        raise invalid("storage", f"storage '{storage}' does not support vm images")


def require_volume(pve, volume):
    """What it takes to read a volume, or to see it in a list."""
    path = f"/storage/{volume.partition(':')[0]}"
    if may(pve, path, "Datastore.Allocate"):
        return
    if ":snippets/" in volume:
        raise Failure(f"missing privileges to access {volume}")
    if ":iso/" in volume or ":import/" in volume:
        require(pve, path, "Datastore.AllocateSpace|Datastore.Audit")
    else:
        require(pve, path, "Datastore.Audit")
        require(pve, f"/vms/{volume.partition(':')[2].split('-')[1]}", "VM.Config.Disk")
