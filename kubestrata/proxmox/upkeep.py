"""What the planner and the runner need to know of a node's VM."""

import hashlib
import json
from typing import Any

from kubestrata.spec.base import Model
from kubestrata.spec.cluster import Cluster
from kubestrata.spec.nodes import Node
from kubestrata.spec.vms.extra import needing_restart
from kubestrata.spec.vms.setting import settings_of


class RepairedNode(Node):
    repairs: int = 0
    """How often the VM had to restart to undo an outside change. Raising it causes another restart."""

    @classmethod
    def of(cls, node: Node, repairs: int) -> "RepairedNode":
        return cls.model_construct(node.model_fields_set, **{**dict(node), "repairs": repairs})


def cloud_init_network(node: Node) -> dict[str, str]:
    """The node's network settings, under the keys that Proxmox keeps them."""
    assert node.vm
    network = node.vm.network
    links = {slot: f"{address} {gateway or ''}" for slot, (address, gateway) in node.links.items()}
    settings = {
        "ipconfig0": links.pop("net0"),  # saved digests have its trailing space
        **{slot.replace("net", "ipconfig"): text.strip() for slot, text in links.items()},
        "nameserver": " ".join(map(str, network.dns)),
        "searchdomain": network.domain or "",
    }
    return {key: value for key, value in settings.items() if value}


def restart_digest(cluster: Cluster, node: Node) -> str:
    """Returns a digest that changes exactly when a setting changes that takes effect only at a restart."""
    if not (vm := node.vm):
        return ""
    # Unset values are left out, so that a key added by a later release restarts nothing.
    settings = {
        **_needing_restart(vm),
        **_needing_restart(vm.network),
        "nics": {slot: _of_device(nic) for slot, nic in vm.nics.items()},
        "pci": {slot: _of_device(device) for slot, device in vm.pci.items()},
        "cloud_init": cloud_init_network(node),
        "extra": needing_restart(vm.extra),
        "repairs": node.repairs if isinstance(node, RepairedNode) else 0,
    }
    text = json.dumps({key: value for key, value in settings.items() if value}, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _needing_restart(keys: Model) -> dict[str, Any]:
    return {key: getattr(keys, key) for key, row in settings_of(type(keys)).items() if row.restart}


def _of_device(keys: Model) -> Any:
    """Returns a device's restart settings as one bare value or a list. Saved digests depend on this shape."""
    first, *rest = _needing_restart(keys).values()
    return [first, *rest] if (rest := [value for value in rest if value is not None]) else first


def mounts(node: Node) -> list[dict[str, Any]]:
    """The value of `kubestrata_mounts` for mount-disks.yml, which runs whenever this changes."""
    if not node.vm:
        return []
    data = [
        {
            "path": disk.mount,
            "size": disk.size,
            "device": f"/dev/disk/by-id/scsi-0QEMU_QEMU_HARDDISK_drive-{slot}",
            "filesystem": disk.filesystem,
        }
        for slot, disk in node.vm.disks.items()
        if disk.mount
    ]
    return [{"path": "/", "size": node.vm.disk}, *sorted(data, key=lambda mount: str(mount["path"]))]
