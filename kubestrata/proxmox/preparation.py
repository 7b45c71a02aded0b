"""The checks and the few writes that must come just before the provider's own."""

from kubestrata.base.errors import Refused
from kubestrata.proxmox.adoption import disk_changes
from kubestrata.proxmox.api import ProxmoxApi
from kubestrata.proxmox.datacenter import Datacenter
from kubestrata.proxmox.guests import LiveVm
from kubestrata.proxmox.machine import Fate, Machine


def before_create(api: ProxmoxApi, machine: Machine) -> None:
    """Ensures the id is free: the provider takes "already exists" for success, and would alter or delete that VM."""
    name, vm_id = machine.node.name, machine.wanted.vm_id
    if machine.staying:
        raise Refused(f"this update would replace the VM of {name}. Only a higher generation does that.")
    if machine.fate is Fate.REDO and machine.live:
        if api.get(f"{machine.live.guest.path}/config") != machine.live.config:
            raise Refused(f"VM {vm_id} has changed since this run looked at it. Run `up` again.")
        api.write("DELETE", machine.live.guest.path)
    if not Datacenter(api).is_free(vm_id):
        raise Refused(f"the id {vm_id} of {name} is taken. Run `up` again to learn by what.")


def change_disks(api: ProxmoxApi, machine: Machine) -> None:
    """Adds and grows the disks of an adopted VM, and sets their backup flags, directly through the API."""
    assert machine.live
    path = machine.live.guest.path
    for slot, change in disk_changes(machine).items():
        disk = LiveVm(machine.live.guest, api.get(f"{path}/config")).disks.get(slot)
        if "backup" in change:
            drive = dict(disk.options) if disk else {"file": f"{change['storage']}:{change['size']}", "discard": "on"}
            drive["backup"] = str(int(change["backup"]))
            api.write("PUT", f"{path}/config", **{slot: ",".join(map("=".join, drive.items()))})
        if disk and "size" in change:
            api.write("PUT", f"{path}/resize", disk=slot, size=f"{change['size']}G")


def before_update(api: ProxmoxApi, machine: Machine) -> None:
    assert machine.live
    path = machine.live.guest.path
    for slot, size in machine.early_growth.items():
        api.write("PUT", f"{path}/resize", disk=slot, size=f"{size}G")
    if machine.dropped_settings:
        api.write("PUT", f"{path}/config", delete=",".join(machine.dropped_settings))
