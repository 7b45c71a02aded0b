"""Refusals and warnings about changes to an existing VM."""

import re
from collections.abc import Iterator

from kubestrata.proxmox import obstacles, seed
from kubestrata.proxmox.adoption import lost_disk_refusals
from kubestrata.proxmox.machine import Machine
from kubestrata.proxmox.repairs import advice, undone
from kubestrata.proxmox.settings import SettingDifference, size_field, storage_field


def refusals(machine: Machine) -> Iterator[str]:
    live, name = machine.staying, machine.node.name
    if not live:
        return
    if _is_changed(machine):
        yield from obstacles.to_a_change(name, live)
    sizes = machine.sizes
    if machine.record and machine.boot_slot not in live.disks:
        yield f"{name} has lost its boot disk. Attach it as {machine.boot_slot} again, or raise the node's generation."
    for slot, disk in live.disks.items():
        key = size_field(slot, machine.boot_slot)
        least = disk.bytes // 2**30 if machine.adoption or key in machine.left_alone else disk.gib
        if slot in sizes and sizes[slot] < least:
            yield f"{slot} of {name} cannot shrink to {sizes[slot]}Gi. Declare {key}: {disk.gib}Gi or more."
    listed = machine.tracked.slots if machine.tracked else tuple(live.disks)
    if machine.adoption and machine.record:  # the provider does not manage an adopted VM's disks
        listed = tuple(slot for slot in live.disks if size_field(slot, machine.boot_slot) in machine.record.settings)
    undeclared = [slot for slot in live.disks if slot not in sizes]
    for slot in undeclared:
        if slot in listed:
            yield (
                f"{name} would lose its disk {slot} while it may be in use. Declare it, with size: "
                f"{live.disks[slot].gib}Gi; or first unmount it and run: qm set {live.guest.id} --delete {slot}"
            )
    changing = machine.growth.keys() - machine.early_growth.keys() or sizes.keys() - set(listed)
    if changing and not machine.adoption and (foreign := [slot for slot in undeclared if slot not in listed]):
        yield (
            f"{name} has disks that the file does not declare ({', '.join(foreign)}), and the provider would detach "
            "them along with this change of its disks. Declare them, or detach them first."
        )
    for device in (field for field in machine.left_alone if re.fullmatch(r"(nics|pci)\.\w+", field)):
        group = r"(network|nics\.\w+)(\.(?!address|gateway|dns|domain).*)?" if device.startswith("nics") else "pci.*"
        if fields := [each.field for each in machine.differences if re.fullmatch(group, each.field)]:
            yield (
                f"the provider cannot change {', '.join(fields)} of {name} and leave {device} alone, as drift.ignore "
                f"asks. Declare {device} as it is, or drop the rule."
            )
    if machine.adoption and machine.has_lost_disks:
        yield from lost_disk_refusals(machine)
    if machine.record and (first := machine.node.interfaces.get("net0")) and str(first.ip) == machine.node.ssh_address:
        was = machine.record.network["ipconfig0"].partition("/")[0].strip()
        if was not in (str(first.ip), "dhcp"):
            yield (
                f"SSH would go to {first.ip}, which {name} gets only when it restarts; it has {was}. For this update, "
                "give it an ssh_address that stays. Or raise the node's generation."
            )
    if machine.record:
        before, now = machine.record.fixed, machine.wanted.fixed
        for key in sorted(key for key in before.keys() | now.keys() if before.get(key) != now.get(key)):
            yield f"extra.{key} of {name} is fixed once the VM exists. Revert it, or raise the node's generation."


def _is_changed(machine: Machine) -> bool:
    """Whether this update is known to write to the VM. For an edit of `extra`, only the hook before it knows."""
    restarts = not machine.record or machine.record.restart != machine.wanted.restart
    return bool(undone(machine) or restarts or machine.seed_changes)


def _lost_with_the_old_vm(machine: Machine) -> Iterator[str]:
    if not machine.live or not machine.record:
        return
    old, name = machine.live.guest, machine.node.name
    if old.id != machine.wanted.vm_id:
        yield (
            f"backup jobs, HA and replication that name VM {old.id} do not pass to VM {machine.wanted.vm_id}, "
            f"the new {name}. Add that one to them."
        )
    if old.pool and not machine.vm.pool:
        yield f"the new {name} will not be in the pool {old.pool}, nor in its backup jobs. Declare pool: {old.pool}."


def warnings(machine: Machine) -> Iterator[str]:
    live, name = machine.staying, machine.node.name
    if not live:
        yield from _lost_with_the_old_vm(machine)
        return
    yield from seed.warnings(machine)
    if live.guest.halted and not machine.ignores("running"):
        way = advice(SettingDifference("running", True, live.guest.halted), live.guest.id, machine.boot_slot)
        yield f"{name} does not run ({live.guest.halted}), and stays so. {way}"
    outside = {each.field: each for each in machine.outside}
    if live.guest.host not in machine.node.hosts and not machine.ignores("host"):
        yield (
            f"{name} runs on {live.guest.host}, not on {' or '.join(machine.node.hosts)}, and stays there. "
            "Migrate it in Proxmox, or declare that host."
        )
    elif moved := outside.get("host"):
        way = advice(moved, live.guest.id, machine.boot_slot)
        yield f"{name} has moved from {moved.declared} to {moved.live}, and stays there. {way}"
    for each in outside.values():
        if (way := advice(each, live.guest.id, machine.boot_slot)) and each.field == "bios":
            yield f"bios of {name} was changed to {each.live}, and stays so. {way}"
        elif way and each.field.startswith("disks.") and each.live is None:
            yield f"{each.field} of {name} was detached, and a blank disk takes its place. To keep the data: {way}"
    if machine.has_lost_disks:
        yield (
            f"a disk of {name} was detached. The provider makes this update, and then fails once with "
            '"Defined disk interface not supported". Run `up` a second time.'
        )
    if machine.stale and machine.record:
        yield f"{name} restarts, to be rid of an outside change of {', '.join(each.field for each in machine.stale)}."
    if machine.adoption and not machine.adoption.addressed and machine.record and machine.reruns_cloud_init:
        yield f"Proxmox does not give {name} its address, so the new network settings do not reach it."
    for slot, storage in machine.storages.items():
        is_ignored = machine.ignores(storage_field(slot, machine.boot_slot))
        if slot in live.disks and live.disks[slot].storage != storage and not is_ignored:
            yield (
                f"{slot} of {name} is on {live.disks[slot].storage}, and stays there. "
                f"To move it while the VM runs: qm disk move {live.guest.id} {slot} {storage} --delete"
            )
