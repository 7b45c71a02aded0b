"""What Proxmox would stop a change or a deletion of a VM with. The provider finds out only half way."""

from collections.abc import Iterator

from kubestrata.proxmox.datacenter import Datacenter
from kubestrata.proxmox.guests import LiveVm
from kubestrata.spec.vms.setting import is_on


def to_a_change(name: str, live: LiveVm) -> Iterator[str]:
    lock, vm_id = live.config.get("lock"), live.guest.id
    if lock == "suspended":
        yield f"{name} is hibernated, and cannot be changed until it runs. Run: qm resume {vm_id}"
    elif lock:
        yield (
            f"{name} is locked by a task of Proxmox ({lock}). Run this again once that has ended. "
            f"If no such task runs any more: qm unlock {vm_id}"
        )


def to_a_deletion(datacenter: Datacenter, name: str, live: LiveVm, *, purging: bool) -> Iterator[str]:
    """Without purging, which also empties backup jobs of the id, Proxmox deletes no VM under HA or replication."""
    vm_id = live.guest.id
    yield from to_a_change(name, live)
    if is_on(live.config.get("protection")):
        yield f"{name} is protected against deletion. Keep the node as it was, or run: qm set {vm_id} --protection 0"
    if purging:
        return
    if live.guest.is_under_ha:
        yield (
            f"{name} is under HA, which ends with its VM. Note its HA settings and run `ha-manager remove vm:{vm_id}`; "
            "add a new VM to HA once it is there."
        )
    for job in datacenter.ask("/cluster/replication"):
        if job["guest"] == vm_id:
            yield (
                f"{name} is replicated to {job['target']}, which ends with its VM. Run `pvesr delete {job['id']}` and "
                "let the job go; make a new VM's job once it is there."
            )
