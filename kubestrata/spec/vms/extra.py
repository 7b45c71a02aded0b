"""`vm.extra`: the provider's arguments that have no key of their own."""

from collections.abc import Iterator
from typing import Any

from kubestrata.base.data import leaves
from kubestrata.base.errors import KeyPath
from kubestrata.spec.vms.keys import Nic, Vm
from kubestrata.spec.vms.setting import settings_of

_SAFETY = "is fixed, since the safety of the cluster's VMs rests on it. Remove it."
_KEYS = {
    **{row.argument: f"vm.{key}" for key, row in settings_of(Vm).items()},
    **{f"network_devices.{row.argument}": "vm.network or vm.nics" for row in settings_of(Nic).values()},
    "vm_id": "vm.id",
    "name": "the node's name, or vm.name",
    "clone": "vm.template",
    "hostpcis.device": "vm.pci",
    "hostpcis.mapping": "vm.pci",
    "efi_disk.datastore_id": "vm.storage",
    "disks.size": "vm.disk or vm.disks",
    "disks.datastore_id": "vm.storage or vm.disks",
    "disks.file_id": "vm.image",
    "disks.import_from": "vm.image",
    "initialization.datastore_id": "vm.storage",
    "initialization.dns": "vm.network",
    "initialization.ip_configs.ipv4": "the node's ip, vm.network or vm.nics",
    "initialization.user_account": "cluster.ssh",
    "initialization.vendor_data_file_id": "vm.vendor_data",
}
RESERVED = {path: f"is set by {key}. Use that instead." for path, key in _KEYS.items()} | dict.fromkeys(
    (
        *("description", "hotplug", "mac_addresses", "migrate", "reboot", "reboot_after_update", "started"),
        *("template", "agent.wait_for_ip", "disks.path_in_datastore", "initialization.interface"),
    ),
    _SAFETY,
)

# The provider replaces a VM, or needs it off, to change these.
FIXED = (
    "amd_sev",
    "tpm_state",
    "efi_disk",
    "initialization.file_format",
    "initialization.meta_data_file_id",
    "initialization.network_data_file_id",
    "initialization.type",
    "initialization.user_data_file_id",
)
# Changes to these arguments apply to a running VM. Any other argument is assumed to need a restart.
_LIVE = (
    *("cdrom", "delete_unreferenced_disks_on_destroy", "hook_script_file_id", "protection", "purge_on_destroy"),
    *("startup", "stop_on_destroy", "timeout_", "disks.backup", "disks.interface", "disks.replicate", "disks.speed"),
    *("network_devices.disconnected", "network_devices.firewall", "network_devices.rate_limit"),
    "network_devices.trunks",
)


def dotted_path(key: KeyPath) -> str:
    """Joins a key's names with dots, leaving out list indexes."""
    return ".".join(part for part in key if isinstance(part, str))


def given(extra: dict[str, Any]) -> Iterator[tuple[KeyPath, Any]]:
    return ((key, value) for key, value in leaves(extra) if value is not None)


def needing_restart(extra: dict[str, Any]) -> dict[str, Any]:
    return {repr(key): value for key, value in given(extra) if not dotted_path(key).startswith(_LIVE)}


def fixed_values(extra: dict[str, Any]) -> dict[str, str]:
    return {dotted_path(key): str(value) for key, value in given(extra) if dotted_path(key).startswith(FIXED)}


def merge(base: Any, extra: Any) -> Any:
    """Mappings merge, and so do lists of them: disks by `interface`, the others by position."""
    if isinstance(base, dict) and isinstance(extra, dict):
        return base | {key: merge(base.get(key), value) for key, value in extra.items()}
    if isinstance(base, list) and isinstance(extra, list) and base and isinstance(base[0], dict):
        if "interface" in base[0]:
            by_slot = {disk["interface"]: disk for disk in extra}
            return [merge(disk, by_slot.get(disk["interface"])) for disk in base]
        return [*map(merge, base, extra), *base[len(extra) :], *extra[len(base) :]]
    return base if extra is None else extra
