"""The routes that grow and move disks, and move a VM with them."""

from tests.proxmox.simulator import config
from tests.proxmox.simulator.model import Failure, invalid
from tests.proxmox.simulator.routing import VM, guest_on, load, require, route


def _disk(guest, slot):
    if slot not in config.drives(guest.config):
        raise Failure(f"disk '{slot}' does not exist")
    return config.drives(guest.config)[slot]


@route("PUT", f"{VM}/resize")
def resize(pve, node, vmid, disk, size):
    require(pve, f"/vms/{vmid}", "VM.Config.Disk")

    def finish():
        guest = load(pve, node, vmid, unlocked=True)
        drive = _disk(guest, disk)
        require(pve, f"/storage/{config.storage_of(drive)}", "Datastore.AllocateSpace")
        if config.size_bytes(size) < config.size_bytes(drive["size"]):
            raise Failure("shrinking disks is not supported")
        guest.config[disk] = config.drive_text(drive | {"size": config.size_text(config.size_bytes(size))})

    return pve.start_task(node, "resize", vmid, finish)


@route("POST", f"{VM}/move_disk")
def move_disk(pve, node, vmid, disk, storage, delete):
    require(pve, f"/vms/{vmid}", "VM.Config.Disk")
    require(pve, f"/storage/{storage}", "Datastore.AllocateSpace")
    guest = load(pve, node, vmid, unlocked=True)
    drive = _disk(guest, disk)

    def finish():
        guest.config[disk] = config.drive_text(drive | {"file": config.new_volume(pve, guest, storage)})

    return pve.start_task(node, "qmmove", vmid, finish)


@route("POST", f"{VM}/migrate")
def migrate(pve, node, vmid, target, online="0", with_local_disks="0", targetstorage=None):
    guest = guest_on(pve, node, vmid, "VM.Migrate", unlocked=True)
    if target == node:
        raise invalid("target", "target is local node.")
    pve.host(target)
    if guest.running and online != "1":
        raise Failure("can't migrate running VM without --online")
    if targetstorage:
        require(pve, f"/vms/{vmid}", "VM.Config.Disk")
        require(pve, f"/storage/{targetstorage}", "Datastore.AllocateSpace")
        if "images" not in pve.storage(targetstorage, target).content.split(","):
            raise Failure(f"storage '{targetstorage}' does not support vm images")
    for drive in config.drives(guest.config).values():
        pve.storage(targetstorage or config.storage_of(drive), target)
    guest.config["lock"] = "migrate"

    def finish():
        guest.host = target
        del guest.config["lock"]

    return pve.start_task(node, "qmigrate", vmid, finish, undo=lambda: guest.config.pop("lock"))
