"""The routes that make and destroy a VM."""

import re
import time

from tests.proxmox.simulator import config, editing, rights
from tests.proxmox.simulator.model import Failure
from tests.proxmox.simulator.routing import VM, guest_on, load, may, require, route


def _require_place(pve, vm_id, pool):
    if pool and pool not in pve.pools:
        raise Failure(f"Permission check failed (pool '{pool}' does not exist)", 403)
    if not may(pve, f"/vms/{vm_id}", "VM.Allocate", pool):
        raise Failure("Permission check failed", 403)


@route("POST", "/nodes/{node}/qemu")
def create(pve, node, vmid, pool=None, **settings):
    editing.validate(pve, settings)
    _require_place(pve, vmid, pool)
    for key, text in settings.items():
        rights.require_setting(pve, vmid, key, text, pool)
    if other := pve.guests.get(int(vmid)):
        raise Failure(f"unable to create VM {vmid} - VM {vmid} already exists on node '{other.host}'")
    guest = pve.add_guest(int(vmid), node, {"lock": "create"})

    def finish():
        try:
            editing.apply(pve, guest, settings)
            if "tags" in settings and pve.release >= (9, 2):
                require(pve, f"/vms/{vmid}", "VM.Config.Options")  # while it is not in its pool yet
        except Failure as failure:
            raise Failure(f"unable to create VM {vmid} - {failure.quoted}") from None
        if order := editing.default_boot_order(guest.config):
            guest.config.setdefault("boot", f"order={';'.join(order)}")
        guest.config.setdefault("smbios1", f"uuid={config.new_uuid(pve)}")
        guest.config |= {"vmgenid": config.new_uuid(pve), "meta": f"creation-qemu=10.1.2,ctime={int(time.time())}"}
        guest.pool = pool
        del guest.config["lock"]

    return pve.start_task(node, "qmcreate", vmid, finish, undo=lambda: pve.guests.pop(guest.id))


@route("POST", f"{VM}/clone")
def clone(pve, node, vmid, newid, full, name=None, description=None, pool=None, storage=None, target=None):
    require(pve, f"/vms/{vmid}", "VM.Clone")
    _require_place(pve, newid, pool)
    host = target or node
    pve.host(host)
    rights.require_images(pve, storage)
    if storage and not pve.storage(storage, node).shared and host != node:
        raise Failure(f"can't clone to non-shared storage '{storage}'")
    source = load(pve, node, vmid, unlocked=True)
    originals = {slot: drive for slot, drive in sorted(config.drives(source.config).items()) if not config.is_cd(drive)}
    places = {slot: storage or config.storage_of(drive) for slot, drive in originals.items()}
    _require_parts(pve, source, places)
    shared = (pve.storages[config.storage_of(drive)].shared for drive in config.drives(source.config).values())
    if host != node and not all(shared):
        raise Failure(f"can't clone VM to node '{host}' (VM uses local storage)")
    if int(newid) in pve.guests:
        raise Failure(f"unable to create VM {newid}: config file already exists")
    settings = {key: text for key, text in _inherited(pve, source).items() if key not in originals}
    settings["name"] = name or f"Copy-of-VM-{source.config.get('name', vmid)}"
    settings |= {"description": description} if description else {}
    # The settings are written once the first drive is copied, and that is mostly cloud-init's, which takes no time.
    meanwhile = settings if len(originals) > 1 else {"description": " qmclone temporary file"}
    guest = pve.add_guest(int(newid), node, meanwhile | {"lock": "clone"})

    def work():
        if places:
            _copy(pve, next(iter(places.values())))

    def finish():
        guest.host, guest.pool, guest.config = host, pool, settings
        for slot, drive in originals.items():
            if "cloudinit" in drive["file"]:
                copy = {"file": f"{places[slot]}:vm-{newid}-cloudinit", "size": "4M"}
            else:
                copy = {"file": config.new_volume(pve, guest, places[slot])}
            guest.config[slot] = config.drive_text(drive | copy)
        if pve.firewall.get(source.id):
            pve.firewall[guest.id] = list(pve.firewall[source.id])

    return pve.start_task(node, "qmclone", vmid, finish, work=work, undo=lambda: pve.guests.pop(guest.id), makes=newid)


def _require_parts(pve, source, places):
    for key, value in sorted(source.config.items()):
        if key in places and "cloudinit" not in value:
            require(pve, f"/storage/{places[key]}", "Datastore.AllocateSpace")
        elif key not in config.drives(source.config):
            rights.require_device(pve, key, value)


def _inherited(pve, source):
    settings = {key: value for key, value in source.config.items() if not key.startswith(("template", "unused"))}
    for key in (key for key in settings if key.startswith("net")):
        settings[key] = re.sub(r"(\w\w:){5}\w\w", config.new_mac(pve), settings[key])
    settings |= {"vmgenid": config.new_uuid(pve)} if "vmgenid" in settings else {}
    return settings | {"smbios1": f"uuid={config.new_uuid(pve)}"}


def _copy(pve, storage):
    with pve.lock:
        pve.copying[storage] += 1
        pve.most_copying[storage] = max(pve.most_copying[storage], pve.copying[storage])
        crowded = pve.copying[storage] > pve.storages[storage].copies
    time.sleep(pve.clone_seconds)
    with pve.lock:
        pve.copying[storage] -= 1
    if crowded:
        raise Failure(f"clone failed: can't lock file '/var/lock/pve-manager/pve-storage-{storage}' - got timeout")


@route("DELETE", VM)
def delete(pve, node, vmid, purge=None, destroy_unreferenced_disks=None):
    guest = guest_on(pve, node, vmid, "VM.Allocate")
    if guest.config.get("protection"):
        raise Failure(f"can't remove VM {vmid} - protection mode enabled")
    if purge != "1" and guest.id in pve.ha:
        raise Failure(f"unable to remove VM {vmid} - used in HA resources and purge parameter not set.")
    if purge != "1" and guest.id in pve.replication:
        raise Failure(f"There is a replication job '{vmid}-0' for guest '{vmid}' - Please remove that first.")
    if guest.running:
        raise Failure(f"VM {vmid} is running - destroy failed")

    def finish():
        del pve.guests[guest.id]
        pve.firewall.pop(guest.id, None)
        pve.access.forget(f"/vms/{vmid}")
        if purge == "1":
            pve.replication.pop(guest.id, None)
            pve.ha.discard(guest.id)
            pve.backup_jobs = {job: ids - {guest.id} for job, ids in pve.backup_jobs.items() if ids != {guest.id}}

    def work():
        pve.listener("delete", load(pve, node, vmid, unlocked=True))

    return pve.start_task(node, "qmdestroy", vmid, finish, work=work)
