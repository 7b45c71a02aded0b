"""Adopts VMs that something else made. Whatever the cluster file does not mention stays as it was found."""

import re
from collections.abc import Iterator
from typing import Any

from kubestrata.base.errors import dotted
from kubestrata.proxmox import settings
from kubestrata.proxmox.datacenter import Datacenter
from kubestrata.proxmox.guests import Disk, LiveVm
from kubestrata.proxmox.machine import Machine
from kubestrata.spec.vms import extra
from kubestrata.spec.vms.arguments import argument_names
from kubestrata.spec.vms.keys import NIC_UNSET, VM_SETTINGS
from kubestrata.spec.vms.setting import is_on, options

# The arguments that kubestrata sets on its own VMs even though the cluster file does not ask for them.
_HOUSE_STYLE = (
    *("description", "efi_disk", "operating_system", "scsi_hardware", "boot_orders", "cdrom", "serial_devices"),
    "hotplug",
)
_SPEEDS = {
    f"{unit}_{way}{limit}": f"{prefix}{word}{suffix}"
    for unit, prefix in (("iops", "iops_"), ("mbps", ""))
    for way, word in (("rd", "read"), ("wr", "write"))
    for limit, suffix in (("", ""), ("_max", "_burstable"))
}


def as_found(inputs: dict[str, Any], machine: Machine) -> dict[str, Any]:
    """Returns our usual arguments without those that would change the VM unasked. `extra` is merged in later."""
    live, adoption = machine.staying, machine.adoption
    assert live and adoption
    unsaid = {"agent": "agent" not in machine.vm.extra, "hostpcis": not machine.vm.pci}
    inputs = {key: value for key, value in inputs.items() if key not in _HOUSE_STYLE and not unsaid.get(key)}
    if machine.has_lost_disks:
        inputs["disks"] = [_disk_as_found(slot, disk) for slot, disk in live.disks.items()]
    for number, nic in enumerate(inputs["network_devices"]):
        if f"net{number}" in live.config:
            del nic["model"]
    seed = inputs.pop("initialization")
    if adoption.addressed:
        addresses = extra.merge(_addresses(live.config, machine.dropped_settings), seed["ip_configs"])
        applied = machine.record.settings if machine.record else {}
        for number, link in enumerate(seed["ip_configs"]):
            # A further device keeps a gateway that the file has never named.
            if not number or f"nics.net{number}.gateway" in applied or link["ipv4"]["address"] == "dhcp":
                addresses[number]["ipv4"] = link["ipv4"]
        account = seed["user_account"] | {"username": live.config.get("ciuser")}
        inputs["initialization"] = {"ip_configs": addresses, "dns": seed["dns"], "user_account": account}
    return inputs


def _disk_as_found(slot: str, disk: Disk) -> dict[str, Any]:
    found, switches = disk.options, {"backup": 1, "replicate": 1, "iothread": 0, "ssd": 0}
    return {
        **{"interface": slot, "datastore_id": disk.storage, "size": disk.bytes // 2**30},
        **{name: found.get(name) for name in ("aio", "cache", "discard", "serial")},
        **{name: is_on(found.get(name, default)) for name, default in switches.items()},
        "path_in_datastore": found["file"].partition(":")[2],
        "queues": int(found.get("queues", 0)) or None,
        "speed": {name: int(float(found[key])) for key, name in _SPEEDS.items() if key in found} or None,
    }


def lost_disk_refusals(machine: Machine) -> Iterator[str]:
    """Yields the reasons why a detached disk cannot be dropped from state: the provider rewrites all the others."""
    assert machine.staying
    name, live = machine.node.name, machine.staying
    if others := [slot for slot, disk in live.disks.items() if not disk.belongs_to(live.guest.id)]:
        yield (
            f"a disk of {name} was detached, and to forget it the provider would rewrite {', '.join(others)}, which "
            "is not the VM's own. Attach that disk again, or first detach the other."
        )
    if changes := disk_changes(machine):
        yield (
            f"a disk of {name} was detached, and {', '.join(changes)} cannot be added or changed in the same update. "
            "Attach it again; or remove it from the file, and run `up` before any other edit of the VM's disks."
        )


def disk_changes(machine: Machine) -> dict[str, dict[str, Any]]:
    """Returns the disk changes by slot. We make them, as the provider would rewrite all disks and want a restart."""
    assert machine.staying
    live, changing = machine.staying.disks, {each.field for each in machine.differences}
    changes: dict[str, dict[str, Any]] = {slot: {"size": size} for slot, size in machine.growth.items()}
    for slot, disk in machine.vm.disks.items():
        if slot in machine.sizes and slot not in live:
            changes[slot] = {"size": disk.size, "storage": machine.storages[slot], "backup": disk.backup}
        elif f"disks.{slot}.backup" in changing:
            changes.setdefault(slot, {})["backup"] = disk.backup
    return changes


def _addresses(config: dict[str, Any], dropped: list[str]) -> list[dict[str, Any]]:
    numbers = [int(key[8:]) for key in config if key.startswith("ipconfig") and key not in dropped]
    found = [options(config.get(f"ipconfig{number}", ""), "") for number in range(max(numbers, default=0) + 1)]
    families = {"ipv4": ("ip", "gw"), "ipv6": ("ip6", "gw6")}
    return [
        {name: {"address": one[ip], "gateway": one.get(gw)} for name, (ip, gw) in families.items() if ip in one}
        for one in found
    ]


def unsaid_arguments(inputs: dict[str, Any], machine: Machine) -> list[str]:
    """Returns the paths that the engine must ignore, or the provider's defaults would overwrite the VM's settings."""
    assert machine.staying
    changing = {each.field for each in machine.differences}
    blocks = {"": ("", inputs), "cpu.": ("Cpu", inputs["cpu"]), "memory.": ("Memory", inputs["memory"])}
    paths = [] if "agent" in changing or set(machine.vm.extra.get("agent") or ()) - {"enabled"} else ["agent"]
    of_the_cpu = {field for field, row in VM_SETTINGS.items() if row.path[0] == "cpu"}
    if not changing & of_the_cpu and "cpu" not in machine.vm.extra:
        paths.append("cpu")  # a VM that sets no CPU type would get the provider's default
    if "initialization" in inputs and (machine.reruns_cloud_init or "initialization" in machine.vm.extra):
        blocks["initialization."] = ("Initialization", inputs["initialization"])
    else:
        paths.append("initialization")
    for number, nic in enumerate(inputs["network_devices"]):
        if f"net{number}" in machine.staying.config:
            blocks[f"network_devices[{number}]."] = ("NetworkDevice", NIC_UNSET | nic)
    for prefix, (block, given) in blocks.items():
        paths += [prefix + name for name in argument_names(block) if name not in given and name != "started"]
    return readable(paths if machine.has_lost_disks else [*paths, "disks"], machine.staying)


def readable(paths: list[str], live: LiveVm) -> list[str]:
    """Adjusts the ignored paths. The engine copies their values from state, and the provider may reject those.

    The provider reads a missing OS type as an empty one, which it then rejects. Nothing is copied within a block that
    is not given, yet the path is still ignored. The MAC addresses come from the guest agent, and never differ.
    """
    instead = {} if "ostype" in live.config else {"operating_system": "operating_system.type"}
    return [instead.get(path, path) for path in paths if path != "mac_addresses"]


def refusals(machine: Machine, inputs: dict[str, Any], datacenter: Datacenter) -> Iterator[str]:
    """Yields the reasons not to adopt a VM. The engine would import one that differs and change it in the same run."""
    live, name = machine.staying, machine.node.name
    assert live
    found = {
        each.field: f"{each.field} is {_shown(each.live)}, not {_shown(each.declared)}" for each in machine.differences
    }
    for each in machine.stale:
        found.setdefault(each.field, f"{each.field} is {_shown(each.live)} until the VM restarts")
    if live.guest.host not in machine.node.hosts and not machine.ignores("host"):
        found["host"] = f"host is {live.guest.host}, not {' or '.join(machine.node.hosts)}"
    for slot, disk in live.disks.items():
        field = settings.storage_field(slot, machine.boot_slot)
        if slot not in machine.sizes:
            found[slot] = f"disks.{slot} is there, with size: {disk.gib}Gi, and not declared"
        elif machine.storages.get(slot, disk.storage) != disk.storage and not machine.ignores(field):
            found[field] = f"{field} is {disk.storage}, not {machine.storages[slot]}"
    if found:
        yield (
            f"VM {live.guest.id} is not adopted as {name}, since it differs from the file: "
            f"{'; '.join(found.values())}. Make the two agree; if it is someone else's VM, choose another id."
        )
    elif live.setting("agent") and datacenter.is_agent_silent(live.guest):
        yield (
            f"the guest agent of {name} does not answer, and the provider would wait 15 minutes for it in every plan. "
            "Start qemu-guest-agent there, or use a token with no privilege to ask it."
        )
    lent = [
        slot for slot, disk in live.disks.items() if ":" in disk.options["file"] and not disk.belongs_to(live.guest.id)
    ]
    if lent:
        yield (
            f"{', '.join(lent)} of {name} is not the VM's own volume, and the provider would fail once a CSI driver "
            "took it away. Adopt the VM while it is detached, or remove vm to take the node over as a plain machine."
        )
    if "scsihw" not in live.config:
        yield (
            f"{name} names no SCSI controller, and the provider would give it another than it has. "
            f"Name that one, which asks for no restart: qm set {live.guest.id} --scsihw lsi"
        )
    compared = settings.compared_arguments(inputs, machine.boot_slot)
    unknown = [key for key, _ in extra.given(machine.vm.extra) if key not in compared or key[0] == "disks"]
    if unknown:
        listed = ", ".join(f"extra.{dotted(key)}" for key in unknown if key[-1] != "interface")
        yield f"{listed} of {name} cannot be compared with VM {live.guest.id}. Leave it out until the VM is adopted."


def bears_a_mark(description: str) -> bool:
    """Returns whether a VM's notes contain the owner mark of any kubestrata stack."""
    return bool(re.search(r"kubestrata:[-\w]+:[-\w.]+:", description))


def _shown(value: Any) -> str:
    if isinstance(value, dict):
        return "present"
    if isinstance(value, list):
        return " ".join(value) or "absent"
    return "absent" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
