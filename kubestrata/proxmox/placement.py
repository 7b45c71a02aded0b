"""Chooses hosts for new VMs. A VM that exists stays wherever it is."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from kubestrata.spec.nodes import Node

ZONE_LABEL = "topology.kubernetes.io/zone"
_SPREAD_ROLES = ("etcd", "control-plane")


def place(nodes: Sequence[Node], settled: Mapping[str, str]) -> dict[str, str]:
    """Returns the host of each node that has a VM. The result does not depend on the order of the nodes.

    etcd and control-plane nodes go where the fewest of their kind are; a pool's other nodes go by their number.
    """
    hosts = dict(settled)
    machines = [node for node in nodes if node.vm]
    for node in sorted(machines, key=lambda node: (len(node.hosts), not _spread_roles(node), node.name)):
        if node.name not in hosts:
            hosts[node.name] = _best_host(node, [(peer, hosts[peer.name]) for peer in machines if peer.name in hosts])
    return hosts


def _spread_roles(node: Node) -> list[str]:
    return [role for role in _SPREAD_ROLES if role in node.roles]


def _best_host(node: Node, placed: Sequence[tuple[Node, str]]) -> str:
    def crowding(host: str) -> tuple[int, ...]:
        assert node.vm
        there = [peer for peer, other in placed if other == host]
        peers = (sum(role in peer.roles for peer in there) for role in _spread_roles(node))
        return (*peers, host != node.vm.host, len(there))

    return min(node.hosts, key=crowding)


def on_host(node: Node, host: str, *, zoned: bool = True) -> Node:
    """Returns the node placed on `host`. If `zoned`, the host is also its zone label, unless it declares one."""
    assert node.vm
    zone = {ZONE_LABEL: host} if zoned and {"control-plane", "worker"}.intersection(node.roles) else {}
    return node.model_copy(update={"vm": node.vm.model_copy(update={"host": host}), "labels": zone | node.labels})


def quorum_warnings(nodes: Sequence[Node]) -> Iterator[str]:
    """Warns if losing one host loses etcd's quorum or the control plane. A single member is obvious, and exempt."""
    for role, loss in (("etcd", "etcd's quorum"), ("control-plane", "the whole control plane")):
        members = [node for node in nodes if role in node.roles]
        needed = len(members) // 2 + 1 if role == "etcd" else 1
        for host, count in Counter(node.vm.host for node in members if node.vm).items():
            if len(members) > 1 and len(members) - count < needed:
                names = ", ".join(node.name for node in members if node.vm and node.vm.host == host)
                yield f"losing the host {host} would lose {loss}: it runs {names}. Spread them over more hosts."
