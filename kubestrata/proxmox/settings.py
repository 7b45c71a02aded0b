"""A VM's settings under the names that `drift` shows, read from the provider's arguments and from Proxmox."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any

from kubestrata.base.data import dig
from kubestrata.base.errors import KeyPath
from kubestrata.proxmox.guests import LiveVm
from kubestrata.spec.base import Model
from kubestrata.spec.vms.keys import NIC_SETTINGS, PCI_SETTINGS, VM_SETTINGS
from kubestrata.spec.vms.setting import Setting, is_on, number_or_none, options, settings_of, words

Settings = dict[str, Any]
CLOUD_INIT = re.compile(r"ip|network\.(dns|domain)|(network|nics\.\w+)\.(address|gateway)")
_DEVICE = re.compile(r"(nics|disks|pci)\.\w+")
_NIC_MODELS = re.compile(r"virtio|e1000.*|i825\w+|ne2k_\w+|pcnet|rtl8139|vmxnet3")


_RUNNING = Setting("started", None, absent=True, restart=False, compared_unset="always")
_DNS = {
    "network.dns": Setting("initialization.dns.servers", "nameserver", words, absent=""),
    "network.domain": Setting("initialization.dns.domain", "searchdomain"),
}
# Differences are reported in this order. A key that is not named here comes after them.
_ORDER = ("host", "name", "machine", "bios", "on_boot", "tags", "pool", "cores", "cpu_type", "sockets", "vcpus", "numa")
_WHOLE_VM = {"running": _RUNNING} | {field: VM_SETTINGS[field] for field in _ORDER} | VM_SETTINGS | _DNS


@dataclass(frozen=True)
class SettingDifference:
    field: str
    declared: Any
    live: Any


def needs_restart(field: str) -> bool:
    if field.startswith("disks.") or field in ("disk", "storage"):
        return False
    row = _WHOLE_VM.get(field) or (NIC_SETTINGS | PCI_SETTINGS).get(field.rpartition(".")[2])
    return row is None or row.restart


def arguments_of(keys: Model) -> dict[str, Any]:
    """The provider's arguments for the rows of a VM, a network device or a PCI device. None for a key that is unset."""
    arguments: dict[str, Any] = {}
    for key, row in settings_of(type(keys)).items():
        holder = reduce(lambda block, name: block.setdefault(name, {}), row.path[:-1], arguments)
        holder[row.path[-1]] = None if (value := getattr(keys, key)) is None else row.send(value)
    return arguments


def _nic_prefix(number: int) -> str:
    return f"nics.net{number}" if number else "network"


def _disk_fields(slot: str, boot: str) -> dict[str, str]:
    """Maps the provider's argument names for a disk to the field names that `drift` shows."""
    if slot == boot:
        return {"size": "disk", "datastore_id": "storage"}
    return {"size": f"disks.{slot}.size", "datastore_id": f"disks.{slot}.storage", "backup": f"disks.{slot}.backup"}


def storage_field(slot: str, boot: str) -> str:
    return _disk_fields(slot, boot)["datastore_id"]


def size_field(slot: str, boot: str) -> str:
    return _disk_fields(slot, boot)["size"]


def _arguments(inputs: Mapping[str, Any], boot: str) -> dict[str, tuple[KeyPath, Setting | None]]:
    """Maps each field to its path in the provider's arguments, and to its `Setting` if it has one."""
    table: dict[str, tuple[KeyPath, Setting | None]] = {field: (row.path, row) for field, row in _WHOLE_VM.items()}
    for index, disk in enumerate(inputs["disks"]):
        fields = _disk_fields(disk["interface"], boot)
        table |= {field: (("disks", index, name), None) for name, field in fields.items()}
    for index in range(len(inputs["network_devices"])):
        prefix, address = _nic_prefix(index), ("initialization", "ip_configs", index, "ipv4")
        table |= {f"{prefix}.{key}": (("network_devices", index, *row.path), row) for key, row in NIC_SETTINGS.items()}
        table[f"{prefix}.address" if index else "ip"] = (*address, "address"), None
        if index:
            table[f"{prefix}.gateway"] = (*address, "gateway"), None
        elif "initialization" in inputs:
            table["network.address"] = table["ip"]
            table["network.gateway"] = (*address, "gateway"), Setting("gateway", "gw", compared_unset="always")
    for index, device in enumerate(inputs.get("hostpcis") or ()):
        prefix = f"pci.{device['device']}"
        table |= {f"{prefix}.{key}": (("hostpcis", index, *row.path), row) for key, row in PCI_SETTINGS.items()}
    return table


def compared_arguments(inputs: Mapping[str, Any], boot: str) -> set[KeyPath]:
    return {path for path, _ in _arguments(inputs, boot).values()}


def from_inputs(inputs: Mapping[str, Any], boot: str, cloud_init: Collection[str], *, adopted: bool) -> Settings:
    """Returns the settings that the arguments ask for. Cloud-init keys not in `cloud_init` count as inherited."""
    settings = {}
    for field, (path, row) in _arguments(inputs, boot).items():
        if (value := dig(inputs, *path)) is not None:
            settings[field] = value
        elif row and (row.compared_unset == "always" or (row.compared_unset == "unless adopted" and not adopted)):
            settings[field] = row.value_in({})
    inherited = {field: row.config for field, row in _DNS.items()}
    inherited |= {field: f"ipconfig{field[8]}" for field in settings if re.fullmatch(r"nics\.\w+\.address", field)}
    for field in (field for field, key in inherited.items() if key not in cloud_init):
        settings.pop(field, None)
    if not adopted and not settings.get("tags"):
        settings.pop("tags", None)  # a clone keeps its template's
    return settings


def from_proxmox(vm: LiveVm, boot: str, *, adopted: bool) -> Settings:
    config = vm.config
    settings = {field: vm.setting(field) for field in VM_SETTINGS} | _values(_DNS, config)
    settings |= {"running": vm.guest.running, "network.gateway": options(config.get("ipconfig0", ""), "").get("gw")}
    for slot, disk in vm.disks.items():
        # Other tools leave sizes such as 22732M, which the provider takes for the whole GiB below.
        size = disk.bytes // 2**30 if adopted or not disk.bytes % 2**30 else disk.bytes / 2**30
        values = {"size": size, "datastore_id": disk.storage, "backup": is_on(disk.options.get("backup", 1))}
        settings |= {field: values[name] for name, field in _disk_fields(slot, boot).items()}
    for key, text in config.items():
        if nic := re.fullmatch(r"net(\d+)", key):
            prefix, link = _nic_prefix(int(nic[1])), options(config.get(f"ipconfig{nic[1]}", ""), "")
            settings |= _values(NIC_SETTINGS, _nic_options(text), f"{prefix}.")
            settings[f"{prefix}.address"] = link.get("ip")
            settings |= {f"{prefix}.gateway": link["gw"]} if "gw" in link else {}
            settings |= {"ip": link.get("ip")} if key == "net0" else {}
        elif re.fullmatch(r"hostpci\d+", key):
            settings |= _values(PCI_SETTINGS, options(text, "host"), f"pci.{key}.")
    return settings


def _values(rows: Mapping[str, Setting], config: Mapping[str, Any], prefix: str = "") -> Settings:
    return {prefix + key: row.value_in(config) for key, row in rows.items()}


def _nic_options(text: str) -> dict[str, Any]:
    """Parses a network device's options. Proxmox writes the model as the key of the MAC address."""
    nic = options(text, "model")
    return nic | {"model": next(filter(_NIC_MODELS.fullmatch, nic), nic.get("model"))}


def nic_arguments(text: str) -> dict[str, Any]:
    """The provider's arguments for a network device as Proxmox has it."""
    nic = _nic_options(text)
    return {
        "queues": number_or_none(nic.get("queues")),
        "rate_limit": float(nic.get("rate", 0)) or None,
        "trunks": nic.get("trunks"),
        **{row.argument: row.value_in(nic) for row in NIC_SETTINGS.values()},
    }


def _devices(settings: Settings) -> dict[str, Settings]:
    devices: dict[str, Settings] = {}
    for field, value in settings.items():
        if device := _DEVICE.match(field):
            devices.setdefault(device[0], {})[field[device.end() + 1 :]] = value
    return devices


def differences(declared: Settings, live: Settings) -> Iterator[SettingDifference]:
    """Yields the differences. A missing or added device counts as one, and disks that others attach are ignored."""
    ours, theirs = _devices(declared), _devices(live)
    exclusive = ("nics", "pci") if any(name.startswith("pci") for name in ours) else ("nics",)
    for field, value in declared.items():
        device = _DEVICE.match(field)
        if (not device or device[0] in theirs) and live.get(field) != value:
            yield SettingDifference(field, value, live.get(field))
    for name in sorted(ours.keys() ^ theirs.keys()):
        if name in ours or name.startswith(exclusive):
            yield SettingDifference(name, ours.get(name), theirs.get(name))


def value_of(settings: Settings, field: str) -> Any:
    """Returns the value of a field, or all values of a device if `field` names one, such as `nics.net1`."""
    return settings[field] if field in settings else _devices(settings).get(field)


def with_live_values(inputs: dict[str, Any], boot: str, kept: Settings) -> None:
    """Writes the live values in `kept` into the arguments. Added or removed devices are not handled here."""
    for field, (path, _) in _arguments(inputs, boot).items():
        if field in kept and (holder := dig(inputs, *path[:-1])) is not None:
            holder[path[-1]] = kept[field]
