"""The provider's arguments for a VM, and those of them that must never count as a change.

Every block is given: the provider fills an omitted one with defaults that override the template.
"""

import itertools
import re
from collections.abc import Collection
from typing import Any

from kubestrata.base.data import without_nulls
from kubestrata.proxmox import adoption, settings
from kubestrata.proxmox.guests import LiveVm, slot_order
from kubestrata.proxmox.machine import Fate, Machine
from kubestrata.proxmox.sources import CDROM_SLOT, CLOUD_INIT_SLOT, Clone
from kubestrata.spec.cluster import Ssh
from kubestrata.spec.vms import extra
from kubestrata.spec.vms.arguments import argument_names
from kubestrata.spec.vms.keys import NIC_UNSET, VmSettings
from kubestrata.spec.vms.setting import options, settings_of


def vm_inputs(machine: Machine, ssh: Ssh, description: object, image: object = None) -> dict[str, Any]:
    """`description` and `image`, the volume to import, may be outputs of other resources."""
    vm = machine.vm
    inputs = {
        **settings.arguments_of(vm),
        "name": vm.name or machine.node.name,
        "node_name": machine.host,
        "vm_id": vm.id,
        "description": description,
        "clone": _clone(machine),
        "efi_disk": {"datastore_id": vm.storage, "type": "4m"} if vm.bios == "ovmf" and not _has_efi(machine) else None,
        "operating_system": {"type": "l26"},
        "scsi_hardware": "virtio-scsi-single",
        "disks": [_disk(machine, slot, image) for slot in _slots(machine)],
        "boot_orders": machine.boot_order,
        "cdrom": {"file_id": "none", "interface": CDROM_SLOT},  # the default is the host's own drive
        "serial_devices": [{"device": "socket"}],  # cloud images panic without one when their disk grows
        "network_devices": [settings.arguments_of(nic) | {"model": "virtio"} for nic in vm.network_devices],
        "hostpcis": [{"device": slot} | settings.arguments_of(vm.pci[slot]) for slot in sorted(vm.pci, key=slot_order)],
        "initialization": _cloud_init(machine, ssh),
        "agent": {"enabled": False, "wait_for_ip": {"disabled": True}},
        "hotplug": "disk,usb",  # so a new MTU waits for the node's turn, and does not replug every NIC at once
        "reboot_after_update": False,
        "stop_on_destroy": True,
    }
    if machine.adoption:
        inputs = adoption.as_found(inputs, machine)
    inputs = without_nulls(extra.merge(inputs, vm.extra))
    kept = {field: value for field, value in machine.left_alone.items() if not re.fullmatch(r"disk|.*size", field)}
    settings.with_live_values(inputs, machine.boot_slot, kept)  # `Machine.sizes` already keeps the live sizes
    return dict(without_nulls(inputs))


def at_creation(inputs: dict[str, Any]) -> dict[str, Any]:
    """Returns the arguments that a VM is made with. `preparation.after_create` does the rest, and starts it."""
    # Proxmox checks the tags of a VM that is no clone before it joins its pool, and so without the pool's privileges.
    tags: dict[str, Any] = {"tags": []} if "pool_id" in inputs and "clone" not in inputs else {}
    # An upgrade would run again with each new instance id, and switching it off later changes that id.
    return inputs | tags | {"started": False, "initialization": {"upgrade": False} | inputs["initialization"]}


def network_devices(machine: Machine, declared: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Returns the NICs with kept values spelt out, as the provider plans an update even for an ignored difference."""
    config = machine.staying.config if machine.staying else {}
    devices = []
    for number in itertools.count():
        text, is_kept = config.get(f"net{number}"), f"nics.net{number}" in machine.left_alone
        ours = declared[number] if number < len(declared) and not is_kept else None
        if ours is None and not (text and is_kept):
            break
        found = settings.nic_arguments(text) if text and (is_kept or machine.adoption) else {}
        devices.append(found | NIC_UNSET | ours if ours else found)
    return list(without_nulls(devices))


def _has_gap(machine: Machine) -> bool:
    assert machine.staying
    numbers = [int(key[3:]) for key in machine.staying.config if re.fullmatch(r"net\d+", key)]
    return sorted(numbers) != list(range(len(numbers)))


def ignored_changes(machine: Machine, inputs: dict[str, Any] | None = None) -> list[str]:
    """Returns the camelCase paths for the engine to ignore: none for a new VM. An adopted VM's depend on `inputs`."""
    live, vm = machine.staying, machine.vm
    if not live:
        return []
    paths = ["clone", "vm_id", "node_name", "pool_id", "description", "initialization.vendor_data_file_id"]
    paths += [path for path in extra.FIXED if path != "efi_disk" or _has_efi(machine)]
    paths += [row.argument for key, row in settings_of(VmSettings).items() if getattr(vm, key) is None]
    if not machine.sends_account:  # new keys go over SSH
        paths.append("initialization.user_account")
    # These lists go by position, so a device that came or went can be left alone only along with the others.
    devices = {field.partition(".")[0] for field in machine.left_alone if field.count(".") == 1}
    paths += ["hostpcis"] if "pci" in devices else []
    paths += ["network_devices"] if "nics" in devices and _has_gap(machine) else []
    if machine.adoption and inputs:
        paths += adoption.unsaid_arguments(inputs, machine)
    limited = {disk["interface"] for disk in vm.extra.get("disks") or () if disk.get("speed")}
    for index, slot in enumerate(_slots(machine)):
        if slot in _listed(machine) and not machine.adoption:
            fields = ["file_id", "import_from"]
            fields += [] if slot in limited else ["speed"]  # the provider's default differs from what it reads back
            fields += ["size"] if slot in machine.early_growth else []
            paths += [f"disks[{index}].{field}" for field in fields]
    outermost = [path for path in dict.fromkeys(paths) if re.split(r"[.\[]", path)[0] not in set(paths) - {path}]
    return _spelt(outermost)


def every_argument(live: LiveVm, but: Collection[str] = ()) -> list[str]:
    """Lists all arguments to ignore. The provider knows no `*`, and its defaults would overwrite an imported VM."""
    return _spelt(adoption.readable([name for name in argument_names("") if name not in but], live))


def _spelt(paths: list[str]) -> list[str]:
    return [re.sub(r"_(\w)", lambda match: match[1].upper(), path) for path in paths]


def _clone(machine: Machine) -> dict[str, Any] | None:
    if not isinstance(machine.source, Clone):
        return None
    template = machine.source.template.guest
    # With a second try, the provider takes "already exists" for success and configures whichever VM has the id.
    once = {"full": True, "retries": 1}
    return {"vm_id": template.id, "node_name": template.host, "datastore_id": machine.source.storage, **once}


def _has_efi(machine: Machine) -> bool:
    return machine.basis is not None and "efidisk0" in machine.basis.config


def _listed(machine: Machine) -> list[str]:
    """Returns the slots of the disks that the provider already knows, in the order of its list."""
    if not machine.staying:
        return []
    known = machine.tracked.slots if machine.tracked and machine.fate is Fate.KEEP else machine.staying.disks
    return [slot for slot in known if slot in machine.staying.disks and slot in machine.sizes]


def _slots(machine: Machine) -> list[str]:
    """Returns all disk slots, new ones last. The provider matches by position, and would otherwise mix up volumes."""
    return list(dict.fromkeys([*_listed(machine), *sorted(machine.sizes, key=slot_order)]))


def _disk(machine: Machine, slot: str, image: object) -> dict[str, Any]:
    live = machine.staying.disks.get(slot) if machine.staying else None
    return {
        "interface": slot,
        "size": machine.sizes[slot],
        "datastore_id": live.storage if live else machine.storages[slot],
        "import_from": image if slot == machine.boot_slot else None,
        "backup": machine.vm.disks[slot].backup if slot in machine.vm.disks else True,
        "discard": "on",
        "iothread": slot.startswith(("scsi", "virtio")),
    }


def _cloud_init(machine: Machine, ssh: Ssh) -> dict[str, Any]:
    node, vm, network = machine.node, machine.vm, machine.vm.network
    links = [{"address": str(address), "gateway": gateway and str(gateway)} for address, gateway in node.links.values()]
    config = machine.basis.config if machine.basis else {}
    drive = options(config.get(CLOUD_INIT_SLOT, ""), "file").get("file", "") if machine.staying else ""
    # What the file has never set stays as the template had it.
    kept = {key: value for key, value in config.items() if key not in machine.dropped_settings}
    dns = {
        "servers": [str(server) for server in network.dns] or kept.get("nameserver", "").split(),
        "domain": network.domain or kept.get("searchdomain", ""),
    }
    return {
        "interface": CLOUD_INIT_SLOT,
        "datastore_id": drive.partition(":")[0] if "cloudinit" in drive else vm.storage,
        "ip_configs": [{"ipv4": address} for address in links],
        "dns": dns if any(dns.values()) or {"nameserver", "searchdomain"} & config.keys() else None,
        "user_account": {"username": node.user or ssh.user, "keys": list(ssh.public_keys)},
        "vendor_data_file_id": vm.vendor_data,
    }
