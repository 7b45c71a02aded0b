"""What a stack's state holds of its VMs. Its shape is frozen."""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Self

from kubestrata.base.state import Snapshot, require_known_format
from kubestrata.proxmox.guests import LiveVm
from kubestrata.proxmox.settings import Settings
from kubestrata.proxmox.upkeep import cloud_init_network, restart_digest
from kubestrata.spec.cluster import Cluster
from kubestrata.spec.nodes import Node
from kubestrata.spec.vms.extra import fixed_values

FORMAT = 1
OWNER = "owner"


@dataclass(frozen=True)
class Adoption:
    """What state remembers about an adopted VM, which is one that something else made."""

    identity: str
    addressed: bool
    """Whether its address is one of Proxmox's cloud-init settings."""
    extra: str
    """`vm.extra` as last applied, in JSON."""


@dataclass(frozen=True)
class VmRecord:
    """Saved once a VM is as declared. Unlike the provider's resource, it outlives a refresh that finds the VM gone."""

    vm_id: int
    generation: int
    restart: str
    network: dict[str, str]
    fixed: dict[str, str]
    applied: str = ""
    """The settings as last applied. They are saved as JSON text, which keeps nulls and whole numbers as they are."""
    boot: str = ""
    repairs: int = 0
    adoption: Adoption | None = None
    keys: tuple[str, ...] = ()
    """The fingerprints of the SSH keys that were declared."""

    @property
    def settings(self) -> Settings:
        return dict(json.loads(self.applied))

    @classmethod
    def of(cls, cluster: Cluster, node: Node) -> Self:
        assert node.vm and node.vm.id
        digest = restart_digest(cluster, node)
        network, keys = cloud_init_network(node), fingerprints(cluster.ssh.public_keys)
        return cls(node.vm.id, node.generation, digest, network, fixed_values(node.vm.extra), keys=keys)

    @classmethod
    def read(cls, name: str, saved: dict[str, Any], keys: Sequence[str] = ()) -> Self:
        """Reads a saved record. One without a format number is of format 1, and one without keys has `keys`."""
        require_known_format(f"the state of vm/{name}", "VM record", saved.get("format", 1), FORMAT)
        network, fixed = saved.get("network") or {}, saved.get("fixed") or {}
        return cls(
            *(int(saved["vm_id"]), int(saved["generation"]), saved["restart"], network, fixed),
            *(saved["applied"], saved["boot"], int(saved["repairs"])),
            Adoption(**saved["adoption"]) if saved.get("adoption") else None,
            fingerprints(keys) if saved.get("keys") is None else tuple(saved["keys"]),
        )

    def as_saved(self) -> dict[str, Any]:
        return {"format": FORMAT, **asdict(self), "keys": list(self.keys)}


@dataclass(frozen=True)
class Tracked:
    """The provider's resource in state."""

    vm_id: int
    slots: tuple[str, ...]
    """The slots of the VM's disks, in the order of the provider's list."""
    as_imported: bool = False
    """Whether the VM was only imported, so that the provider has never been given our arguments for it."""
    has_holes: bool = False
    """Whether a refresh has left an empty place in the provider's list of disks, where one was detached."""
    purges: bool = True
    """Whether the provider would delete the VM's id from backup jobs, HA and replication along with the VM."""
    has_startup: bool = False


@dataclass(frozen=True)
class SavedVms:
    """What a stack's state holds of its VMs, by node name."""

    owner: str | None = None
    """An id that is generated when the stack gets its first VM, and written into each VM's notes."""
    records: dict[str, VmRecord] = field(default_factory=dict)
    tracked: dict[str, Tracked] = field(default_factory=dict)

    @classmethod
    def read(cls, saved: Snapshot, keys: Mapping[str, Sequence[str]] | None = None) -> Self:
        """`keys` are each node's SSH keys in the cluster's record, for a VM whose own record lacks them."""
        records, tracked = {}, {}
        for name, outputs in saved.of_kind("machine").items():
            if outputs.get("record"):
                records[name] = VmRecord.read(name, outputs["record"], (keys or {}).get(name, ()))
        for name, vm in saved.of_kind("vm").items():
            if "vmId" in vm:
                disks = vm.get("disks") or ()
                slots = tuple(disk["interface"] for disk in disks if disk and disk.get("interface"))
                as_imported = vm.get("rebootAfterUpdate") is True
                tracked[name] = Tracked(
                    *(int(vm["vmId"]), slots, as_imported, len(slots) < len(disks)),
                    purges=vm.get("purgeOnDestroy") is not False,
                    has_startup=bool(vm.get("startup")),
                )
        return cls(saved.outputs(OWNER).get("output"), records, tracked)

    def has_marked(self, live: LiveVm, name: str) -> bool:
        return self.owner is not None and owner_line(self.owner, name) in str(live.config.get("description", ""))

    def is_own(self, live: LiveVm, name: str) -> bool:
        """Whether this is the node's VM. The mark may be missing: people edit notes, and adopted VMs never get it."""
        record = self.records.get(name)
        if not record or self.has_marked(live, name):
            return self.has_marked(live, name)
        if record.adoption and record.adoption.identity == live.identity:
            return True
        slot, address = next(iter(live.addresses.items()), ("net0", None))
        same_address = record.network.get(slot.replace("net", "ipconfig"), "").startswith(f"{address}/")
        return same_address and live.config.get("name") == record.settings["name"]


def fingerprint(key: str) -> str:
    """Neither an SSH key's options nor its comment count."""
    body = re.search(r"\bAAAA\S+", key)
    return hashlib.sha256((body[0] if body else key).encode()).hexdigest()[:16]


def fingerprints(keys: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(set(map(fingerprint, keys))))


def owner_line(owner: str, node: str) -> str:
    return f"kubestrata:{owner}:{node}:"
