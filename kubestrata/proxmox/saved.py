"""Reads what a stack's state holds of its VMs."""

from collections.abc import Iterable, Mapping
from typing import Any

from kubestrata.base.state import name_of
from kubestrata.proxmox.machine import SavedVms, Tracked, VmRecord

OWNER = "owner"


def outputs_by_name(resources: Iterable[Mapping[str, Any]]) -> dict[str, dict[str, Any]]:
    """Of the resources of an exported state."""
    return {name_of(resource["urn"]): resource.get("outputs") or {} for resource in resources}


def recall(outputs: Mapping[str, Mapping[str, Any]]) -> SavedVms:
    """From the saved resources' outputs, by resource name."""
    records, tracked = {}, {}
    for address, saved in outputs.items():
        kind, _, name = address.partition("/")
        if kind == "machine" and saved.get("record"):
            records[name] = VmRecord.read(saved["record"])
        elif kind == "vm" and "vmId" in saved:
            disks = saved.get("disks") or ()
            slots = tuple(disk["interface"] for disk in disks if disk and disk.get("interface"))
            tracked[name] = Tracked(
                int(saved["vmId"]), slots, saved.get("rebootAfterUpdate") is True, len(slots) < len(disks)
            )
    return SavedVms(outputs.get(OWNER, {}).get("output"), records, tracked)
