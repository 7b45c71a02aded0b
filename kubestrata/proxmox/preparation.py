"""The checks and the few writes that must come just before or after the provider's own."""

from urllib.parse import quote

from kubestrata.base.errors import Refused
from kubestrata.proxmox import obstacles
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


def after_create(api: ProxmoxApi, machine: Machine) -> None:
    """Gives a new VM what the provider cannot be relied on for, and only then starts it."""
    path = f"/nodes/{machine.host}/qemu/{machine.wanted.vm_id}"
    tags = {"tags": ";".join(sorted(set(machine.vm.tags)))} if machine.vm.tags else {}
    # In one request with a new CD drive, Proxmox may write the template's boot order over ours.
    api.write("PUT", f"{path}/config", boot=f"order={';'.join(machine.boot_order)}", **tags)
    api.write("POST", f"{path}/status/start")


def after_update(api: ProxmoxApi, machine: Machine) -> None:
    """Takes a CD drive out of the boot order again, where Proxmox puts it whenever the drive is changed."""
    if machine.boot_order and _now(api, machine).boot_order != machine.boot_order:
        assert machine.live
        api.write("PUT", f"{machine.live.guest.path}/config", boot=f"order={';'.join(machine.boot_order)}")


def change_pool(api: ProxmoxApi, machine: Machine) -> None:
    """Moves the VM in one request. The provider takes it out first, and a pool's token then has no right to it."""
    assert machine.new_pool
    api.write("PUT", "/pools", poolid=machine.new_pool, vms=machine.wanted.vm_id, **{"allow-move": 1})


def change_seed(api: ProxmoxApi, machine: Machine) -> None:
    """The provider would ask for a restart, and cannot reach the seed of an adopted VM without its address."""
    form: dict[str, str] = {}
    for change in machine.seed_changes:
        if change.field == "keys":
            form |= {"sshkeys": quote("\n".join(change.new), safe="")} if change.new else {"delete": "sshkeys"}
        else:
            form["ciupgrade"] = "0"
    # The drive stays as it is. Proxmox writes it anew at each start, and until then the guest's instance goes on.
    api.write("PUT", f"{_unlocked(api, machine)}/config", **form)


def _now(api: ProxmoxApi, machine: Machine) -> LiveVm:
    assert machine.live
    return LiveVm(machine.live.guest, api.get(f"{machine.live.guest.path}/config"))


def _unlocked(api: ProxmoxApi, machine: Machine) -> str:
    """Returns the VM's path. Refuses if a task, such as a backup, has locked the VM since the survey."""
    live = _now(api, machine)
    if reasons := list(obstacles.to_a_change(machine.node.name, live)):
        raise Refused(*reasons)
    return live.guest.path


def change_disks(api: ProxmoxApi, machine: Machine) -> None:
    """Adds and grows the disks of an adopted VM, and sets their backup flags, directly through the API."""
    path = _unlocked(api, machine)
    for slot, change in disk_changes(machine).items():
        disk = _now(api, machine).disks.get(slot)
        if "backup" in change:
            drive = dict(disk.options) if disk else {"file": f"{change['storage']}:{change['size']}", "discard": "on"}
            drive["backup"] = str(int(change["backup"]))
            api.write("PUT", f"{path}/config", **{slot: ",".join(map("=".join, drive.items()))})
        if disk and "size" in change:
            api.write("PUT", f"{path}/resize", disk=slot, size=f"{change['size']}G")


def before_update(api: ProxmoxApi, machine: Machine) -> None:
    path = _unlocked(api, machine)
    for slot, size in machine.early_growth.items():
        api.write("PUT", f"{path}/resize", disk=slot, size=f"{size}G")
    if machine.dropped_settings:
        api.write("PUT", f"{path}/config", delete=",".join(machine.dropped_settings))
