"""The routes that read and change a VM's settings and its cloud-init seed."""

import hashlib

from tests.proxmox.simulator import config, editing, rights
from tests.proxmox.simulator.model import Failure, invalid
from tests.proxmox.simulator.routing import VM, guest_on, is_root, load, require, route
from tests.proxmox.simulator.seed import meta_data, network_config, user_data, write_seed


def _masked(settings):
    return settings | ({"cipassword": "*" * 10} if settings.get("cipassword") else {})


def _digest(guest):
    return hashlib.sha1(str(sorted(guest.upcoming.items())).encode()).hexdigest()


def _changes(values, pending):
    rows = {key: {"key": key, "value": value} for key, value in _masked(values).items()}
    for key, value in _masked(pending).items():
        rows.setdefault(key, {"key": key}).update({"delete": 1} if value is None else {"pending": value})
    return list(rows.values())


@route("GET", f"{VM}/config")
def read_config(pve, node, vmid):
    guest = guest_on(pve, node, vmid, "VM.Audit")
    return _masked(guest.upcoming) | {"digest": _digest(guest)}


@route("GET", f"{VM}/pending")
def read_pending(pve, node, vmid):
    guest = guest_on(pve, node, vmid, "VM.Audit")
    return _changes(guest.config | {"digest": _digest(guest)}, guest.pending)


@route("PUT", f"{VM}/config")
def write_config(pve, node, vmid, delete="", skiplock="0", **settings):
    require(pve, f"/vms/{vmid}", "|".join(["VM.Config.CDROM", *sorted(set(config.PRIVILEGES.values()))]))
    deleted = [key for key in delete.split(",") if key]
    editing.validate(pve, settings, deleted)
    if skiplock == "1" and not is_root(pve):
        raise invalid("skiplock", "Only root may use this option.")
    if not (deleted or settings):
        raise Failure("no options specified")
    guest = load(pve, node, vmid, unlocked=skiplock != "1")
    for key in (*deleted, *settings):
        rights.require_change(pve, guest, key, settings.get(key))
    editing.apply(pve, guest, settings, deleted)


@route("GET", f"{VM}/cloudinit")
def read_cloud_init(pve, node, vmid):
    """How the settings have moved on from the seed on the drive."""
    guest = guest_on(pve, node, vmid, "VM.Audit")
    keys = [key for key in guest.seeded | guest.config if config.PRIVILEGES.get(key) == "VM.Config.Cloudinit"]
    changed = {key: guest.config.get(key) for key in keys if guest.config.get(key) != guest.seeded.get(key)}
    return _changes({key: guest.seeded[key] for key in keys if key in guest.seeded}, changed)


@route("PUT", f"{VM}/cloudinit")
def regenerate_cloud_init(pve, node, vmid):
    write_seed(pve, guest_on(pve, node, vmid, "VM.Config.Cloudinit", unlocked=True))


@route("GET", f"{VM}/cloudinit/dump")
def dump_cloud_init(pve, node, vmid, type):
    """What Proxmox would generate, whatever snippets the VM has."""
    guest = guest_on(pve, node, vmid, "VM.Audit")
    user, network = user_data(guest), network_config(pve, guest)
    return {"user": user, "network": network, "meta": meta_data(user, network)}[type]
