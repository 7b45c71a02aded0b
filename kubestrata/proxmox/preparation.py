"""The checks and the few writes that must come just before the provider's own."""

from kubestrata.errors import Refused
from kubestrata.proxmox.api import Api
from kubestrata.proxmox.datacenter import Datacenter
from kubestrata.proxmox.machine import Fate, Machine


def before_create(api: Api, machine: Machine) -> None:
    """The provider takes "already exists" for success, and would go on to configure, or delete, the VM there."""
    name, vm_id = machine.node.name, machine.wanted.vm_id
    if machine.staying:
        raise Refused(f"this update would replace the VM of {name}. Only a higher generation does that.")
    if machine.fate is Fate.REDO and machine.live:
        if api.get(f"{machine.live.guest.path}/config") != machine.live.config:
            raise Refused(f"VM {vm_id} has changed since this run looked at it. Run `up` again.")
        api.write("DELETE", machine.live.guest.path)
    if not Datacenter(api).is_free(vm_id):
        raise Refused(f"the id {vm_id} of {name} is taken. Run `up` again to learn by what.")


def before_update(api: Api, machine: Machine) -> None:
    assert machine.live
    path = machine.live.guest.path
    for slot, size in machine.early_growth.items():
        api.write("PUT", f"{path}/resize", disk=slot, size=f"{size}G")
    if machine.dropped_settings:
        api.write("PUT", f"{path}/config", delete=",".join(machine.dropped_settings))
