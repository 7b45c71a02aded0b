"""The keys of `vm:` that describe an imported VM, and the defaults that keep a file of many such VMs short."""

import copy
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from ipaddress import IPv4Interface
from typing import Any

from kubestrata.importing.draft import NotTaken
from kubestrata.proxmox import settings
from kubestrata.proxmox.guests import LiveVm
from kubestrata.proxmox.machine import is_declarable
from kubestrata.spec.base import Model
from kubestrata.spec.declare.model import present
from kubestrata.spec.vms.keys import EXTRA_SETTINGS, Nic, PciDevice, VmNetwork, VmSettings
from kubestrata.spec.vms.setting import options, settings_of

Keys = dict[str, Any]
_MERGING = ("network", "extra", "cpu", "memory", "agent")
_OWN = ("id", "host", "name")


def vm_keys(vm: LiveVm, address: IPv4Interface | None) -> tuple[Keys, list[str]]:
    """Returns the VM's keys, omitting those whose value is unknown, and remarks on what the keys do not cover.

    `address` is the node's ip if the first network device stands for it, and None if that has an address of its own.
    """
    config, boot = vm.config, vm.boot_slot
    found = settings.from_proxmox(vm, boot or "scsi0", adopted=True)
    slots = sorted(int(key[3:]) for key in config if re.fullmatch(r"net\d+", key))
    if slots != list(range(len(slots))):
        raise NotTaken("has a gap among its network devices, which a cluster file numbers from net0 on.")
    nics = {f"net{number}": _device(Nic, found, f"nics.net{number}") for number in slots[1:]}
    for slot in nics:
        text = found[f"nics.{slot}.address"]
        if not text or (address and text.startswith(f"{address.ip}/")):
            break
        nics[slot] |= present(address=text, gateway=found.get(f"nics.{slot}.gateway"))
    unsaid = [key for key in config if re.fullmatch(r"ipconfig[1-9]\d*", key) and "ip" in options(config[key], "")]
    unsaid = [f"net{key[8:]}" for key in unsaid if "address" not in nics.get(f"net{key[8:]}", {})]
    data = [slot for slot, disk in vm.disks.items() if slot != boot and is_declarable(slot, disk, vm.guest.id)]
    snippets = vm.snippets
    pci = _pci(vm, found)
    given = {"dns": found["network.dns"], "domain": (found["network.domain"] or "").strip()}
    # Proxmox also takes IPv6 name servers and several domains. Left unsaid, they stay as they are.
    resolver = {key: value for key, value in given.items() if VmNetwork.accepts({key: value})}
    keys = {
        **dict(_rows(found, config)),
        "memory": _size(found["memory"]) if "memory" in config else None,
        "disk": f"{found['disk']}Gi" if boot else None,
        "storage": found.get("storage"),
        "disks": {slot: _disk(found, slot) for slot in data} or None,
        "network": {
            **_device(Nic, found, "network"),
            **({"cidr": str(address.network)} if address else {"address": options(config["ipconfig0"], "")["ip"]}),
            **present(gateway=found["network.gateway"], domain=resolver.get("domain")),
            "dns": resolver.get("dns", []),
        },
        "nics": nics or None,
        "pci": pci or None,
        "vendor_data": snippets.pop("vendor", None),
        "extra": _extra(found, slots) or None,
    }
    stays = {
        "its cloud-init password": "cipassword" in config,
        **{f"its cloud-init snippet {volume}": True for volume in snippets.values()},
        "its IPv6 address": any("ip6=" in str(text) for key, text in config.items() if key.startswith("ipconfig")),
        **{f"its address on {slot}": True for slot in unsaid},
        "its name servers": "dns" not in resolver,
        "its search domains": bool(given["domain"]) and "domain" not in resolver,
        "its PCI devices": not pci and any(key.startswith("hostpci") for key in config),
        **{f"its disk {slot}": True for slot in vm.disks if slot not in (boot, *data)},
    }
    remarks = [*_stays([what for what, applies in stays.items() if applies]), *_silences(vm, slots)]
    in_order = {key: keys[key] for key in VmSettings.model_fields if keys.get(key) is not None}
    return {"id": vm.guest.id, "host": vm.guest.host} | in_order, remarks


def _stays(things: list[str]) -> Iterator[str]:
    if things:
        yield f"the file has no key for {', '.join(things)}. The VM keeps that, but a new generation will lack it."


def _silences(vm: LiveVm, nics: list[int]) -> Iterator[str]:
    known = {"cores": "cores" in vm.config, "memory": "memory" in vm.config, "disks": vm.disks, "network": nics}
    if unknown := [what for what, is_known in known.items() if not is_known]:
        yield f"the state does not hold the {', '.join(unknown)} that it inherited. `plan` says what to write."


def _size(mib: int) -> str | int:
    return mib if mib % 1024 else f"{mib // 1024}Gi"


def _rows(found: settings.Settings, config: Keys) -> Iterator[tuple[str, Any]]:
    """Yields the VM's settings. An optional key is left out if the VM has Proxmox's own default for it."""
    for key, row in settings_of(VmSettings).items():
        is_usual = VmSettings.model_fields[key].default is None and found[key] == row.value_in({})
        if not is_usual and (row.imported_with is None or row.imported_with in config):
            yield key, found[key]


def _device(model: type[Model], found: settings.Settings, prefix: str) -> Keys:
    """Returns the device's keys whose values differ from Proxmox's defaults."""
    rows = settings_of(model).items()
    return {key: value for key, row in rows if (value := found.get(f"{prefix}.{key}")) not in (None, row.value_in({}))}


def _disk(found: settings.Settings, slot: str) -> Keys:
    size, storage, backup = (found[f"disks.{slot}.{name}"] for name in ("size", "storage", "backup"))
    unusual = ({} if storage == found["storage"] else {"storage": storage}) | ({} if backup else {"backup": False})
    return {"size": f"{size}Gi", **unusual}


def _pci(vm: LiveVm, found: settings.Settings) -> Keys:
    """Returns all PCI devices, or none if one cannot be described, since the provider removes unlisted devices."""
    slots = [f"hostpci{number}" for number in range(sum(key.startswith("hostpci") for key in vm.config))]
    devices = {slot: _device(PciDevice, found, f"pci.{slot}") for slot in slots}
    is_q35 = "q35" in (found["machine"] or "")
    return devices if all("mapping" in each and (is_q35 or "pcie" not in each) for each in devices.values()) else {}


def _extra(found: settings.Settings, slots: list[int]) -> Keys:
    """Returns the VM's `extra` key, limited to the settings that an adoption can compare with the live VM."""
    extra: Keys = {}
    for field, row in EXTRA_SETTINGS.items():
        if found[field] != row.value_in({}):
            extra.setdefault(row.path[0], {})[row.path[1]] = found[field]
    devices = [
        {name: found[f"{prefix}.{name}"] for name in ("model", "firewall") if found[f"{prefix}.{name}"] not in usual}
        for prefix in (f"nics.net{number}" if number else "network" for number in slots)
        for usual in [(None, False, "virtio")]
    ]
    return extra | ({"network_devices": devices} if any(devices) else {})


def hoist(vms: Sequence[Keys]) -> Keys:
    """Returns defaults for `proxmox:`, and removes from each VM the keys that equal those or the built-in defaults."""
    built_in = VmSettings().model_dump(mode="json")
    built_in |= {"memory": _size(built_in["memory"]), "disk": f"{built_in['disk']}Gi"}
    return _hoist(vms, built_in, [key for key in VmSettings.model_fields if key not in _OWN])


def _hoist(vms: Sequence[Keys], built_in: Keys, order: Sequence[str] = ()) -> Keys:
    """Makes a default only of a key that has a value for every VM: a VM can override a default, but not unset it."""
    defaults: Keys = {}
    for key in order or list(vms[0]):
        holders = [vm for vm in vms if key in vm]
        if len(holders) < len(vms) and (not holders or built_in.get(key) in (None, {})):
            continue
        if key in ("address", "nics") and any("/" in repr(vm[key]) for vm in holders):
            continue  # a static address is no default for further VMs
        if key in _MERGING and isinstance(holders[0][key], dict):
            value = _hoist([vm[key] for vm in holders], built_in.get(key) or {}, _keys_of(holders, key))
            defaults |= {key: value} if value else {}
            done = [vm for vm in holders if not vm[key]]
        else:
            counts = Counter(repr(vm[key]) for vm in holders)
            value = max((vm[key] for vm in holders), key=lambda value: counts[repr(value)])
            is_shared = counts[repr(value)] == len(vms) or (counts[repr(value)] > 1 and not isinstance(value, dict))
            if is_shared and value != built_in.get(key):
                defaults[key] = copy.deepcopy(value)
            done = [vm for vm in holders if vm[key] == defaults.get(key, built_in.get(key))]
        for vm in done:
            del vm[key]
    return defaults


def _keys_of(vms: Sequence[Keys], key: str) -> list[str]:
    return list(dict.fromkeys(name for vm in vms for name in vm[key]))
