"""A VM's settings under the names that `drift` shows, read from the provider's arguments and from Proxmox."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from kubestrata.base.errors import KeyPath
from kubestrata.proxmox.guests import LiveVm, is_on, options

Settings = dict[str, Any]
CLOUD_INIT = re.compile(r"ip|network\.(gateway|dns|domain)|nics\.\w+\.address")
_AT_ONCE = re.compile(r"running|host|name|tags|pool|on_boot|storage|disk.*|.*\.(bridge|vlan|firewall|disconnected)")
_DEVICE = re.compile(r"(nics|disks|pci)\.\w+")
_NIC_MODELS = re.compile(r"virtio|e1000.*|i825\w+|ne2k_\w+|pcnet|rtl8139|vmxnet3")


class _Counts(Enum):
    """When an argument that is not given still says what the VM must be like."""

    ALWAYS = auto()
    UNLESS_ADOPTED = auto()
    NEVER = auto()


@dataclass(frozen=True)
class _Argument:
    path: KeyPath
    default: Any = None
    counts: _Counts = _Counts.NEVER


_WHOLE_VM = {
    "running": _Argument(("started",), True, _Counts.ALWAYS),
    "host": _Argument(("node_name",)),
    **{name: _Argument((name,)) for name in ("name", "machine", "bios", "on_boot", "tags")},
    "pool": _Argument(("pool_id",)),
    "cores": _Argument(("cpu", "cores")),
    "cpu_type": _Argument(("cpu", "type")),
    "sockets": _Argument(("cpu", "sockets"), 1, _Counts.UNLESS_ADOPTED),
    "vcpus": _Argument(("cpu", "hotplugged"), 0, _Counts.UNLESS_ADOPTED),
    "numa": _Argument(("cpu", "numa"), False, _Counts.UNLESS_ADOPTED),
    "memory": _Argument(("memory", "dedicated")),
    "balloon": _Argument(("memory", "floating"), 0, _Counts.UNLESS_ADOPTED),
    "agent": _Argument(("agent", "enabled")),
    "network.dns": _Argument(("initialization", "dns", "servers")),
    "network.domain": _Argument(("initialization", "dns", "domain")),
}
_NIC = {
    "bridge": _Argument(("bridge",)),
    "vlan": _Argument(("vlan_id",), None, _Counts.ALWAYS),
    "mtu": _Argument(("mtu",), None, _Counts.ALWAYS),
    "model": _Argument(("model",)),
    "firewall": _Argument(("firewall",), False, _Counts.UNLESS_ADOPTED),
    "disconnected": _Argument(("disconnected",), False, _Counts.UNLESS_ADOPTED),
}


@dataclass(frozen=True)
class SettingDifference:
    field: str
    declared: Any
    live: Any


def needs_restart(field: str) -> bool:
    return not _AT_ONCE.fullmatch(field)


def _nic_prefix(number: int) -> str:
    return f"nics.net{number}" if number else "network"


def _disk_fields(slot: str, boot: str) -> dict[str, str]:
    """By the provider's names."""
    if slot == boot:
        return {"size": "disk", "datastore_id": "storage"}
    return {"size": f"disks.{slot}.size", "datastore_id": f"disks.{slot}.storage", "backup": f"disks.{slot}.backup"}


def storage_field(slot: str, boot: str) -> str:
    return _disk_fields(slot, boot)["datastore_id"]


def size_field(slot: str, boot: str) -> str:
    return _disk_fields(slot, boot)["size"]


def _arguments(inputs: Mapping[str, Any], boot: str) -> dict[str, _Argument]:
    table = dict(_WHOLE_VM)
    for index, disk in enumerate(inputs.get("disks") or ()):
        for name, field in _disk_fields(disk["interface"], boot).items() if disk else ():
            table[field] = _Argument(("disks", index, name))
    for index in range(len(inputs.get("network_devices") or ())):
        prefix, address = _nic_prefix(index), ("initialization", "ip_configs", index, "ipv4")
        for name, one in _NIC.items():
            table[f"{prefix}.{name}"] = _Argument(("network_devices", index, *one.path), one.default, one.counts)
        table[f"{prefix}.address" if index else "ip"] = _Argument((*address, "address"))
        if not index and "initialization" in inputs:
            table["network.gateway"] = _Argument((*address, "gateway"), None, _Counts.ALWAYS)
    for index, device in enumerate(inputs.get("hostpcis") or ()):
        for name in ("mapping", "pcie", "rombar"):
            table[f"pci.{device['device']}.{name}"] = _Argument(("hostpcis", index, name))
    return table


def compared_arguments(inputs: Mapping[str, Any], boot: str) -> set[KeyPath]:
    return {argument.path for argument in _arguments(inputs, boot).values()}


def _dig(data: Any, path: KeyPath) -> Any:
    for part in path:
        try:
            data = data[part]
        except (KeyError, IndexError, TypeError):
            return None
    return data


def from_inputs(inputs: Mapping[str, Any], boot: str, cloud_init: Collection[str], *, adopted: bool) -> Settings:
    """What the arguments demand. `cloud_init` has the keys of Proxmox that the file sets; the rest is inherited."""
    settings = {}
    for field, argument in _arguments(inputs, boot).items():
        value = _dig(inputs, argument.path)
        if value == "" or (value == 0 and argument.counts is _Counts.ALWAYS and argument.default is None):
            value = None  # how a refresh writes "none"
        if value is not None:
            settings[field] = value
        elif argument.counts is _Counts.ALWAYS or (argument.counts is _Counts.UNLESS_ADOPTED and not adopted):
            settings[field] = argument.default
    inherited = {"network.dns": "nameserver", "network.domain": "searchdomain"}
    inherited |= {field: f"ipconfig{field[8]}" for field in settings if field.endswith(".address")}
    for field in (field for field, key in inherited.items() if key not in cloud_init):
        settings.pop(field, None)
    if not adopted and not settings.get("tags"):
        settings.pop("tags", None)  # a clone keeps its template's
    return settings


def from_proxmox(vm: LiveVm, boot: str, *, adopted: bool) -> Settings:
    guest, config = vm.guest, vm.config
    settings = {
        "running": guest.running,
        "host": guest.host,
        "pool": guest.pool,
        "name": config.get("name"),
        "machine": config.get("machine"),
        "bios": config.get("bios", "seabios"),
        "on_boot": is_on(config.get("onboot")),
        "tags": sorted(set(re.findall(r"[^;, ]+", str(config.get("tags", "")).lower()))),
        "cores": int(config.get("cores", 1)),
        "cpu_type": options(config.get("cpu", ""), "cputype").get("cputype", "qemu64"),  # as the provider reads it
        "sockets": int(config.get("sockets", 1)),
        "vcpus": int(config.get("vcpus", 0)),
        "numa": is_on(config.get("numa")),
        "memory": vm.memory,
        "balloon": int(config.get("balloon", 0)),
        "agent": vm.expects_agent,
        "network.gateway": options(config.get("ipconfig0", ""), "").get("gw"),
        "network.dns": re.findall(r"[^;, ]+", config.get("nameserver", "")),
        "network.domain": config.get("searchdomain"),
    }
    for slot, disk in vm.disks.items():
        # Other tools leave sizes such as 22732M, which the provider takes for the whole GiB below.
        size = disk.bytes // 2**30 if adopted or not disk.bytes % 2**30 else disk.bytes / 2**30
        values = {"size": size, "datastore_id": disk.storage, "backup": is_on(disk.options.get("backup", 1))}
        settings |= {field: values[name] for name, field in _disk_fields(slot, boot).items()}
    for key, text in config.items():
        if nic := re.fullmatch(r"net(\d+)", key):
            settings |= _nic(int(nic[1]), options(text, "model"), config.get(f"ipconfig{nic[1]}", ""))
        elif re.fullmatch(r"hostpci\d+", key):
            device = options(text, "host")
            settings[f"pci.{key}.mapping"] = device.get("mapping")
            settings[f"pci.{key}.pcie"] = is_on(device.get("pcie"))
            settings[f"pci.{key}.rombar"] = is_on(device.get("rombar", 1))
    return settings


def _nic(number: int, nic: dict[str, str], ipconfig: str) -> Settings:
    prefix = _nic_prefix(number)
    return {
        f"{prefix}.bridge": nic.get("bridge"),
        f"{prefix}.vlan": int(nic.get("tag", 0)) or None,
        f"{prefix}.mtu": int(nic.get("mtu", 0)) or None,
        f"{prefix}.model": next(filter(_NIC_MODELS.fullmatch, nic), nic.get("model")),
        f"{prefix}.firewall": is_on(nic.get("firewall")),
        f"{prefix}.disconnected": is_on(nic.get("link_down")),
        f"{prefix}.address" if number else "ip": options(ipconfig, "").get("ip"),
    }


def nic_arguments(text: str) -> dict[str, Any]:
    """The provider's arguments for a network device as Proxmox has it."""
    nic = options(text, "model")
    found = _nic(0, nic, "")
    return {
        **{str(argument.path[0]): found[f"network.{name}"] for name, argument in _NIC.items()},
        "queues": int(nic.get("queues", 0)) or None,
        "rate_limit": float(nic.get("rate", 0)) or None,
        "trunks": nic.get("trunks"),
    }


def _devices(settings: Settings) -> dict[str, Settings]:
    devices: dict[str, Settings] = {}
    for field, value in settings.items():
        if device := _DEVICE.match(field):
            devices.setdefault(device[0], {})[field[device.end() + 1 :]] = value
    return devices


def differences(declared: Settings, live: Settings) -> Iterator[SettingDifference]:
    """A device that is missing or added is one difference. Disks that others attach are none."""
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
    """Of a field or a whole device."""
    return settings[field] if field in settings else _devices(settings).get(field)


def with_live_values(inputs: dict[str, Any], boot: str, kept: Settings) -> None:
    """Makes the arguments ask for what the VM has. Devices that came or went are not dealt with here."""
    for field, argument in _arguments(inputs, boot).items():
        holder = _dig(inputs, argument.path[:-1])
        if field in kept and holder is not None:
            holder[argument.path[-1]] = kept[field]
