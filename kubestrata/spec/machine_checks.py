"""Faults in the VMs' keys that no single key shows."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from kubestrata.errors import Fault
from kubestrata.spec.cluster import Cluster
from kubestrata.spec.nodes import Node


def check_machines(cluster: Cluster, nodes: Sequence[Node], root: Path) -> Iterator[Fault]:
    for node in nodes:
        if node.vm and not cluster.proxmox:
            yield Fault((*node.key, "vm"), "needs cluster.proxmox. Add it, or remove vm for an existing machine.")
