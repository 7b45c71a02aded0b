"""Expands pools and overrides into the plain list of machines."""

from collections.abc import Iterator
from ipaddress import AddressValueError

from pydantic import Field, TypeAdapter, ValidationError

from kubestrata.errors import Fault, KeyPath
from kubestrata.spec.base import DnsName, nearest
from kubestrata.spec.cluster import MAX_NODES, Cluster, NodeEntry, NodeSettings, Pool

_NAME = TypeAdapter(DnsName)


class Node(NodeEntry):
    """One machine with everything filled in."""

    name: str
    key: KeyPath = Field((), exclude=True)
    """Where it is declared."""


def expand(cluster: Cluster, faults: list[Fault]) -> tuple[Node, ...]:
    """The pools' nodes and then the single ones, in the file's order."""
    if sum(pool.count for pool in cluster.node_pools.values()) + len(cluster.nodes) > MAX_NODES:
        faults.append(Fault(("cluster",), f"has more than {MAX_NODES} nodes, which is Kubernetes' own limit."))
        return ()
    nodes: dict[str, Node] = {}
    retired = {name: pool for pool, settings in cluster.node_pools.items() for name in settings.retired}
    for pool_name, pool in cluster.node_pools.items():
        for node in _pool_nodes(cluster, pool_name, pool, faults):
            if node.name in nodes:
                faults.append(Fault(node.key, f"gives the name {node.name}, as another pool does. Change its name."))
            nodes[node.name] = node
    for name, entry in cluster.nodes.items():
        key = ("cluster", "nodes", name)
        if name in retired:
            faults.append(Fault(key, f"is retired in the pool {retired[name]}. Remove one of the two."))
        nodes[name] = nodes.get(name, Node(name=name)).overridden(entry).model_copy(update={"key": key})
    return tuple(nodes.values())


def _pool_nodes(cluster: Cluster, pool_name: str, pool: Pool, faults: list[Fault]) -> Iterator[Node]:
    key = ("cluster", "node_pools", pool_name)
    pattern = pool.name or f"{pool_name}-{{index}}"
    names = [pattern.format(index=pool.first_index + offset) for offset in range(pool.count)]
    try:
        _NAME.validate_python(pattern.format(index=pool.first_index))
        pool.first_ip + pool.count
    except (ValidationError, AddressValueError):
        faults.append(Fault(key, "gives invalid names or addresses. Use lower-case names and a lower first_ip."))
        return
    for index, name in enumerate(pool.retired):
        if name not in names:
            hint = nearest(name, names) or " Remove it, or raise count."
            faults.append(Fault((*key, "retired", index), f"{name} is not a node of this pool.{hint}"))
    shared = {field: getattr(pool, field) for field in NodeSettings.model_fields}
    hosts = pool.hosts or (cluster.proxmox.hosts if cluster.proxmox else ())
    for offset, name in enumerate(names):
        if name in pool.retired:
            continue
        if pool.vm:
            vm_id = pool.first_vm_id + offset if pool.first_vm_id else None
            host = pool.vm.host or (hosts[offset % len(hosts)] if hosts else None)
            shared["vm"] = pool.vm.model_copy(update={"id": vm_id, "host": host})
        yield Node.model_construct(name=name, key=key, ip=pool.first_ip + offset, **shared)
