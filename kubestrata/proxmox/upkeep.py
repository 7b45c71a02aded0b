"""What the planner and the runner need to know of a node's VM."""

from typing import Any

from kubestrata.spec.cluster import Cluster
from kubestrata.spec.nodes import Node


def restart_digest(cluster: Cluster, node: Node) -> str:
    """Changes exactly when a setting changes that the VM takes up only at a restart."""
    return ""


def mounts(node: Node) -> list[dict[str, Any]]:
    """The value of `kubestrata_mounts` for mount-disks.yml, which runs whenever this changes."""
    return []


def connection(cluster: Cluster) -> dict[str, Any]:
    """What `restart` needs to reach Proxmox: JSON, with no secret and nothing of this machine."""
    return {}
