"""What may not be done to a VM that stays."""

from collections.abc import Iterator

from kubestrata.proxmox.machine import Machine


def refusals(machine: Machine) -> Iterator[str]:
    live, name = machine.staying, machine.node.name
    if not live:
        return
    sizes = machine.sizes
    for slot, disk in live.disks.items():
        if slot in sizes and sizes[slot] < disk.gib:
            key = "disk" if slot == machine.boot_slot else f"disks.{slot}.size"
            yield f"{slot} of {name} cannot shrink to {sizes[slot]}Gi. Declare {key}: {disk.gib}Gi or more."
    listed = machine.tracked.slots if machine.tracked else tuple(live.disks)
    undeclared = [slot for slot in live.disks if slot not in sizes]
    for slot in undeclared:
        if slot in listed:
            yield (
                f"{name} would lose its disk {slot} while it may be in use. Declare it, with size: "
                f"{live.disks[slot].gib}Gi; or first unmount it and run: qm set {live.guest.id} --delete {slot}"
            )
    changing = machine.growth.keys() - machine.early_growth.keys() or sizes.keys() - set(listed)
    if changing and (foreign := [slot for slot in undeclared if slot not in listed]):
        yield (
            f"{name} has disks that the file does not declare ({', '.join(foreign)}), and the provider would detach "
            "them along with this change of its disks. Declare them, or detach them first."
        )
    if machine.record:
        before, now = machine.record.fixed, machine.wanted.fixed
        for key in sorted(key for key in before.keys() | now.keys() if before.get(key) != now.get(key)):
            yield f"extra.{key} of {name} is fixed once the VM exists. Revert it, or raise the node's generation."


def warnings(machine: Machine) -> Iterator[str]:
    live, name = machine.staying, machine.node.name
    if not live:
        return
    if live.guest.host not in machine.node.hosts:
        yield (
            f"{name} runs on {live.guest.host}, not on {' or '.join(machine.node.hosts)}, and stays there. "
            "Migrate it in Proxmox, or declare that host."
        )
    for slot, storage in machine.storages.items():
        if slot in live.disks and live.disks[slot].storage != storage:
            yield (
                f"{slot} of {name} is on {live.disks[slot].storage}, and stays there. "
                f"To move it while the VM runs: qm disk move {live.guest.id} {slot} {storage} --delete"
            )
