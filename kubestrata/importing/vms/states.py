"""Reads a VM from the state of either Proxmox provider, into the shape in which Proxmox itself describes it."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from kubestrata.proxmox.guests import Guest, LiveVm
from kubestrata.spec.vms.keys import NIC_SETTINGS, PCI_SETTINGS, VM_SETTINGS
from kubestrata.spec.vms.setting import Setting

Values = dict[str, Any]
_BPG_DEFAULTS = {"cpu": {"cores": 1, "type": "qemu64"}, "memory": {"dedicated": 512}}


@dataclass(frozen=True)
class StateVm:
    vm: LiveVm
    """The VM as Proxmox would describe it. A clone's state omits inherited settings, so `config` lacks those keys."""
    template: str | int | None = None
    image: str | None = None
    """The volume that its boot disk was made from."""
    reported_address: str | None = None
    """The address that the guest agent last reported."""


def _block(values: Values, *names: str) -> Values:
    """Returns the nested block at this path, or {} if it is missing. Tofu wraps each block in a list."""
    for name in names:
        found = values.get(name)
        values = (found[0] or {}) if isinstance(found, list) and found else {}
    return values


def _is_set(value: Any) -> bool:
    """Whether an attribute is set. Tofu stores empty text, 0 or -1 for one that is not."""
    return bool(value) and value != -1


def _options(first: str | None = None, **options: Any) -> str:
    pairs = (f"{key}={int(value) if value is True else value}" for key, value in options.items() if _is_set(value))
    return ",".join([*filter(None, [first]), *pairs])


def _drive(volume: str, size: Any, backup: Any) -> str:
    """Returns a disk's entry in Proxmox's configuration. A size without a unit is in GiB."""
    text = str(size or 0).upper()
    return _options(volume, size=text if text[-1] in "KMGT" else f"{text}G", backup="0" if backup == 0 else None)


def _live(vm_id: Any, host: str, values: Values, config: Values, *, running: bool, pool: str | None) -> LiveVm:
    name = values.get("name") or ""
    guest = Guest(int(vm_id), host, name, running, bool(values.get("template")), False, pool or None)
    return LiveVm(guest, {key: value for key, value in (config | {"name": name}).items() if _is_set(value)})


def _by_argument(rows: Mapping[str, Setting], values: Values) -> Values:
    """Returns the settings under Proxmox's keys, read from attributes named as the bpg provider's arguments."""
    found = {row.config: _block(values, *row.path[:-1]).get(row.path[-1]) for row in rows.values() if row.config}
    return {key: ";".join(value) if isinstance(value, list) else _off(value) for key, value in found.items()}


def _by_config(rows: Mapping[str, Setting], values: Values) -> Values:
    """Like `_by_argument`, but for Telmate's provider, whose attributes mostly have Proxmox's own names."""
    return {row.config: _off(values.get(row.config)) for row in rows.values() if row.config}


def _off(value: Any) -> Any:
    return "0" if value is False else value


def _read_bpg(values: Values) -> StateVm:
    if not values.get("clone"):  # with nothing to inherit from, a missing block has the provider's defaults
        values = values | {name: values.get(name) or [block] for name, block in _BPG_DEFAULTS.items()}
    seed = _block(values, "initialization")
    dns, account = _block(seed, "dns"), _block(seed, "user_account")
    snippets = {kind: seed.get(f"{kind}_data_file_id") for kind in ("user", "network", "meta", "vendor")}
    config = {
        **_by_argument(VM_SETTINGS, values),
        "boot": _options(order=";".join(values.get("boot_order") or ())),
        "nameserver": " ".join(dns.get("servers") or ()) or dns.get("server"),
        "searchdomain": dns.get("domain"),
        "ciuser": account.get("username"),
        "cipassword": bool(account.get("password")),
        "sshkeys": "\n".join(account.get("keys") or ()),
        "cicustom": _options(**snippets),
    }
    disks = {disk["interface"]: disk for disk in values.get("disk") or () if disk}
    for slot, disk in disks.items():
        path = disk.get("path_in_datastore") or f"vm-{values['id']}-disk"
        config[slot] = _drive(f"{disk['datastore_id']}:{path}".lstrip(":"), disk["size"], disk.get("backup"))
    for number, nic in enumerate(values.get("network_device") or ()):
        if nic and nic.get("enabled") is not False:
            config[f"net{number}"] = _options(**_by_argument(NIC_SETTINGS, nic))
    for number, addresses in enumerate(seed.get("ip_config") or ()):
        four, six = (_block(addresses or {}, family) for family in ("ipv4", "ipv6"))
        config[f"ipconfig{number}"] = _options(ip=four.get("address"), gw=four.get("gateway"), ip6=six.get("address"))
    for device in values.get("hostpci") or ():
        config[device["device"]] = _pci(device.get("mapping"), device)
    running, pool = values.get("started") is not False, values.get("pool_id")
    vm = _live(values["id"], values["node_name"], values, config, running=running, pool=pool)
    boot = disks.get(vm.boot_slot, {})
    # The agent lists every interface of the guest, those of the pods too.
    mac = _block(values, "network_device").get("mac_address")
    reported = zip(values.get("mac_addresses") or (), values.get("ipv4_addresses") or (), strict=False)
    address = next((addresses[0] for its, addresses in reported if addresses and its == mac), None)
    return StateVm(vm, _block(values, "clone").get("vm_id"), boot.get("import_from") or boot.get("file_id"), address)


def _pci(mapping: str | None, device: Values) -> str:
    found: Values = {key: "0" if value == 0 else value for key, value in _by_argument(PCI_SETTINGS, device).items()}
    return _options(None, **found | {"mapping": mapping, "host": not mapping and "raw"})


def _read_telmate(values: Values) -> StateVm:
    host, _, vm_id = values["id"].split("/")  # `vmid` is null or 0 where Proxmox chose it
    cpu = _block(values, "cpu")
    same = ("boot", "bootdisk", "nameserver", "searchdomain", "ciuser", "cicustom")
    config = {
        **_by_config(VM_SETTINGS, values),
        **{key: value for key, value in values.items() if key in same or key.startswith("ipconfig")},
        **{key: (cpu or values).get(key) for key in ("cores", "sockets", "numa")},
        "cpu": cpu.get("type") or values.get("cpu_type") or (not cpu and values.get("cpu")),
        "vcpus": cpu.get("vcores") or values.get("vcpus"),
        "onboot": values.get("start_at_node_boot") or values.get("onboot"),
        "tags": (values.get("tags") or "").strip(),
        "cipassword": bool(values.get("cipassword")),
        "sshkeys": unquote(keys) if " " not in (keys := values.get("sshkeys") or "") else keys,
    }
    for slot, disk in _telmate_disks(values):
        own = f"{disk.get('storage')}:vm-{vm_id}-disk"
        volume = disk.get("volume") or (own if disk.get("storage") and not disk.get("passthrough") else "/dev/")
        config[slot] = _drive(volume, disk.get("size"), disk.get("backup"))
    for number, nic in enumerate(values.get("network") or ()):
        config[f"net{nic.get('id', number)}"] = _options(**_by_config(NIC_SETTINGS, nic))
    for number, device in (*enumerate(values.get("hostpci") or ()), *enumerate(values.get("pci") or ())):
        config[f"hostpci{device.get('id', number)}"] = _pci(device.get("mapping_id"), device)
    for name in (slots := _block(values, "pcis")):
        if device := _block(slots, name, "mapping") or _block(slots, name, "raw"):
            config[f"host{name}"] = _pci(device.get("mapping_id"), device)
    running = "stopped" not in (values.get("power_state"), values.get("vm_state"))
    vm = _live(vm_id, values.get("current_node") or host, values, config, running=running, pool=values.get("pool"))
    reported = (str(values.get(name)) for name in ("default_ipv4_address", "ssh_host"))  # before 2.7, only the second
    address = next((text for text in reported if re.fullmatch(r"(\d+\.){3}\d+", text)), None)
    template = values.get("clone") or values.get("clone_id") or None
    return StateVm(vm, template, reported_address=address)


def _telmate_disks(values: Values) -> Iterator[tuple[str, Values]]:
    listed = values.get("disk") or ()
    has_numbers = len({(disk.get("type"), disk.get("slot")) for disk in listed}) == len(listed)
    for index, disk in enumerate(listed):
        if isinstance(disk.get("slot"), str):
            if disk.get("type") in ("disk", None):
                yield disk["slot"], disk
        elif disk.get("media") != "cdrom":  # before 3.0, `type` is the bus
            yield f"{disk['type']}{disk['slot'] if has_numbers and disk.get('slot') is not None else index}", disk
    for bus in (buses := _block(values, "disks")):
        for slot in filter(re.compile(rf"{bus}\d+").fullmatch, _block(buses, bus)):
            if disk := _block(buses, bus, slot, "disk") or _block(buses, bus, slot, "passthrough"):
                yield slot, disk


READERS: dict[str, Callable[[Values], StateVm]] = {
    "proxmox_virtual_environment_vm": _read_bpg,
    "proxmox_vm_qemu": _read_telmate,
}
