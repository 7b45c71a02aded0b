"""Expands pools and overrides into the plain list of machines."""

from collections.abc import Iterator
from ipaddress import AddressValueError, IPv4Address, IPv4Interface
from typing import Literal, NamedTuple

from pydantic import Field, TypeAdapter, ValidationError

from kubestrata.base.errors import Fault, KeyPath
from kubestrata.spec.base import DnsName, nearest
from kubestrata.spec.cluster import MAX_NODES, Cluster, NodeEntry, NodeSettings, Pool
from kubestrata.spec.vms.keys import Nic, Vm, VmNetwork

_NAME = TypeAdapter(DnsName)


class Link(NamedTuple):
    """What cloud-init gives one network device."""

    address: IPv4Interface | Literal["dhcp"]
    gateway: IPv4Address | None


class Node(NodeEntry):
    """One machine with everything filled in."""

    name: str
    key: KeyPath = Field((), exclude=True)
    """Where it is declared."""
    hosts: tuple[str, ...] = Field((), exclude=True)
    """The Proxmox hosts that its VM may be created on."""

    @property
    def links(self) -> dict[str, Link]:
        """The VM's network devices that have an address, by slot from net0 on. Empty without a VM."""
        if not self.vm:
            return {}
        first = self.vm.network
        addresses = {"net0": first.address} | {slot: self.vm.nics[slot].address for slot in sorted(self.vm.nics)}
        if not first.address and first.cidr and self.ip:
            addresses["net0"] = IPv4Interface((self.ip, first.cidr.prefixlen))
        return {
            slot: Link(address, None if address == "dhcp" else device.gateway)
            for (slot, address), device in zip(addresses.items(), self.vm.network_devices, strict=True)
            if address
        }

    @property
    def interfaces(self) -> dict[str, IPv4Interface]:
        """The VM's static addresses with their networks, by slot."""
        return {slot: link.address for slot, link in self.links.items() if link.address != "dhcp"}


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
        nodes[name] = _overridden(nodes.get(name) or Node(name=name), entry).model_copy(update={"key": key})
    return tuple(_with_site_defaults(cluster, node) for node in nodes.values())


def _overridden(node: Node, entry: NodeEntry) -> Node:
    update: dict[str, object] = {}
    if node.vm and entry.vm and (entry.vm.template or entry.vm.image):
        update["vm"] = node.vm.model_copy(update={"template": None, "image": None})
    if entry.vm and entry.vm.host:
        update["hosts"] = (entry.vm.host,)
    return node.model_copy(update=update).overridden(entry)


def _with_site_defaults(cluster: Cluster, node: Node) -> Node:
    if not node.vm or not cluster.proxmox:
        return node
    vm = cluster.proxmox.settings_for(node.vm)
    first = str(vm.network.address.ip) if isinstance(vm.network.address, IPv4Interface) else None
    hosts = node.hosts or cluster.proxmox.hosts
    return node.model_copy(update={"vm": vm, "hosts": hosts, "ssh_address": node.ssh_address or first})


def _pool_nodes(cluster: Cluster, pool_name: str, pool: Pool, faults: list[Fault]) -> Iterator[Node]:
    key = ("cluster", "node_pools", pool_name)
    pattern = pool.name or f"{pool_name}-{{index}}"
    names = [pattern.format(index=pool.first_index + offset) for offset in range(pool.count)]
    try:
        _NAME.validate_python(pattern.format(index=pool.first_index))
        pool.first_ip + pool.count
        if pool.vm:
            _numbered(pool.vm, None, pool.count)
    except (ValidationError, AddressValueError):
        faults.append(Fault(key, "gives invalid names or addresses. Use lower-case names and a lower first_ip."))
        return
    numbered, retired = set(names), set(pool.retired)
    for index, name in enumerate(pool.retired):
        if name not in numbered:
            hint = nearest(name, names) or " Remove it, or raise count."
            faults.append(Fault((*key, "retired", index), f"{name} is not a node of this pool.{hint}"))
    shared = {field: getattr(pool, field) for field in NodeSettings.model_fields}
    hosts = pool.hosts or (cluster.proxmox.hosts if cluster.proxmox else ())
    if pool.vm and pool.vm.host:
        hosts = (pool.vm.host,)
    for offset, name in enumerate(names):
        if name in retired:
            continue
        if pool.vm:
            host = hosts[offset % len(hosts)] if hosts else None
            shared["vm"] = _numbered(pool.vm, pool.first_vm_id, offset).model_copy(update={"host": host})
        yield Node.model_construct(name=name, key=key, ip=pool.first_ip + offset, hosts=hosts, **shared)


def _numbered(vm: Vm, first_id: int | None, offset: int) -> Vm:
    """A pool's VM with the id and the further addresses of the node at `offset`."""
    update: dict[str, object] = {"id": first_id + offset if first_id else None}
    update["nics"] = {slot: _shifted(nic, offset) for slot, nic in vm.nics.items()}
    if vm.network.address:
        update["network"] = _shifted(vm.network, offset)
    return vm.model_copy(update=update)


def _shifted(device: VmNetwork | Nic, offset: int) -> VmNetwork | Nic:
    if not isinstance(address := device.address, IPv4Interface):
        return device
    return device.model_copy(update={"address": IPv4Interface((address.ip + offset, address.network.prefixlen))})
