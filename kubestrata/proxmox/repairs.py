"""What an update does about the settings of a VM that were changed outside."""

import json
from dataclasses import replace

from kubestrata.proxmox import settings
from kubestrata.proxmox.guests import LiveVm
from kubestrata.proxmox.inputs import vm_inputs
from kubestrata.proxmox.machine import Machine
from kubestrata.proxmox.settings import SettingDifference, Settings
from kubestrata.proxmox.upkeep import RepairedNode, restart_digest
from kubestrata.spec.cluster import Cluster


def is_place(field: str) -> bool:
    """Returns whether the field says where a VM or a disk is. `up` never moves either."""
    return field == "host" or field.endswith("storage")


def undone(machine: Machine) -> list[SettingDifference]:
    """The differences that `up` removes."""
    return [each for each in machine.differences if not advice(each, machine.wanted.vm_id, machine.boot_slot)]


def advice(difference: SettingDifference, vm_id: int, boot: str) -> str:
    """Returns how the user can resolve an outside change, or an empty string exactly when `up` undoes it."""
    field, declared, live = difference.field, difference.declared, difference.live
    slot = field.split(".")[1] if field.startswith("disks.") else boot
    is_size = field == settings.size_field(slot, boot)
    if field == "running" and isinstance(live, str):
        cause = {"io-error": "Its storage is full or failing. Mend that, then run", "paused": "Run"}.get(live)
        return f"{cause}: qm resume {vm_id}" if cause else f"Look at its console, then run: qm stop {vm_id}"
    if field == "host":
        return f"Migrate it back with: qm migrate {vm_id} {declared} --online. Or declare host: {live}."
    if live is None and (is_size or is_place(field) or field == f"disks.{slot}"):
        return f"Attach the disk as {slot} again, under the VM's Hardware, where it is listed as unused if it exists."
    if is_place(field):
        return f"Move it back with: qm disk move {vm_id} {slot} {declared} --delete. Or declare {field}: {live}."
    if is_size and live > declared:
        return f"A disk cannot shrink. Declare {field}: {-int(-live // 1)}Gi."
    if (field, declared) == ("bios", "seabios"):  # the provider does not read it back from a clone
        return f"Run: qm set {vm_id} --bios seabios"
    return ""


def declared_settings(machine: Machine, cluster: Cluster) -> Settings:
    inputs = vm_inputs(machine, cluster.ssh, None)
    boot, adopted = machine.boot_slot, machine.adoption is not None
    found = settings.from_inputs(inputs, boot, machine.wanted.network, adopted=adopted)
    found.pop("ip" if machine.vm.network.address else "network.address", None)  # two names for net0's address
    carried = tuple(f"disks.{slot}." for slot in machine.carried)
    return {field: value for field, value in found.items() if not field.startswith(carried)}


def is_declared_now(machine: Machine, declared: Settings, difference: SettingDifference) -> bool:
    """Whether the file has come to ask for the live value, and no longer for the one that was applied."""
    field, live = difference.field, difference.live
    if field == "host":
        return live in machine.node.hosts and difference.declared not in machine.node.hosts
    if is_place(field):
        boot = machine.boot_slot
        return (field, live) in ((settings.storage_field(slot, boot), name) for slot, name in machine.storages.items())
    now = settings.value_of(declared, field)
    return bool(now == live or (isinstance(now, dict) and isinstance(live, dict)))


def reconcile(machine: Machine, cluster: Cluster, in_effect: LiveVm | None) -> Machine:
    """Fills in what differs, what is left alone, and what state will remember as applied."""
    declared, boot = declared_settings(machine, cluster), machine.boot_slot
    wanted = replace(machine.wanted, applied=json.dumps(declared), boot=boot)
    if not machine.staying:
        return replace(machine, wanted=wanted)
    record, adopted = machine.record, machine.adoption is not None
    applied = record.settings if record else declared
    live = settings.from_proxmox(machine.staying, boot, adopted=adopted)

    def is_outside(found: SettingDifference) -> bool:
        return bool(settings.value_of(applied, found.field) == found.declared)

    def counts(found: SettingDifference) -> bool:
        """Whether to act on a difference. An edit of the file is applied even if `drift.ignore` covers it."""
        return not (machine.ignores(found.field) and is_outside(found))

    for field in filter(is_place, declared.keys() & applied.keys() & live.keys()):
        if not is_declared_now(machine, declared, SettingDifference(field, applied[field], live[field])):
            declared[field] = applied[field]  # a move stays a finding until it is declared or undone
    found = list(settings.differences(declared, live))
    running = settings.from_proxmox(in_effect, boot, adopted=adopted) if in_effect else declared
    stale = [each for each in settings.differences(declared, running) if counts(each)]
    stale = [each for each in stale if settings.needs_restart(each.field) and not advice(each, wanted.vm_id, boot)]
    repairs = record.repairs if record else 0
    node = RepairedNode.of(machine.node, repairs)
    rolls = bool(stale and record and record.restart == restart_digest(cluster, node))
    node = RepairedNode.of(node, repairs + rolls)
    return replace(
        machine,
        node=node,
        wanted=replace(
            wanted, applied=json.dumps(declared), repairs=node.repairs, restart=restart_digest(cluster, node)
        ),
        differences=tuple(filter(counts, found)),
        outside=tuple(each for each in found if counts(each) and is_outside(each)),
        stale=tuple(stale) if rolls or not record else (),
        left_alone={each.field: each.live for each in found if not counts(each)},
    )
