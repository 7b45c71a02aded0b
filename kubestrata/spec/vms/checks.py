"""Finds the faults in the VMs' keys that validating each key on its own cannot find."""

import ssl
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from kubestrata.base.errors import Fault, KeyPath, SpecError
from kubestrata.spec.cluster import Cluster
from kubestrata.spec.nodes import Node
from kubestrata.spec.text import utf8_copy
from kubestrata.spec.vms.arguments import check_extra
from kubestrata.spec.vms.keys import MAX_VM_ID, Proxmox, Vm, VmSettings

_PROXMOX = ("cluster", "proxmox")


def check_machines(cluster: Cluster, nodes: Sequence[Node], root: Path) -> Iterator[Fault]:
    yield from _check_pools(cluster)
    machines = [(node, node.vm) for node in nodes if node.vm]
    if not cluster.proxmox:
        for node, _ in machines:
            yield Fault((*node.key, "vm"), "needs cluster.proxmox. Add it, or remove vm for an existing machine.")
        return
    yield from _check_trust(cluster.proxmox, root)
    for key, settings in _written(cluster, cluster.proxmox):
        yield from check_extra(settings.extra, (*key, "extra"))
        if settings.template and settings.image:
            yield Fault(key, "has both template and image. Remove one, or set it to null if it is inherited.")
    if machines and not cluster.ssh.public_keys and not cluster.adopted:
        yield Fault(("cluster", "ssh", "public_keys"), "is needed, or nobody could log in to the VMs. Add your key.")
    for node, vm in machines:
        yield from _check_origin(node, vm, cluster.proxmox, adopted=cluster.adopted)
        yield from _check_network(node, vm, adopted=cluster.adopted)
        yield from _check_devices(vm, (*node.key, "vm"))
    yield from _check_unique(machines, nodes)


def _written(cluster: Cluster, proxmox: Proxmox) -> Iterator[tuple[KeyPath, VmSettings]]:
    yield _PROXMOX, proxmox
    for section, entries in (("node_pools", cluster.node_pools), ("nodes", cluster.nodes)):
        yield from ((("cluster", section, name, "vm"), entry.vm) for name, entry in entries.items() if entry.vm)


def _check_trust(proxmox: Proxmox, root: Path) -> Iterator[Fault]:
    if proxmox.ca_file is None:
        return
    key = (*_PROXMOX, "ca_file")
    if proxmox.insecure:
        yield Fault(key, "has no effect with insecure: true. Remove one of the two.")
    try:
        with tempfile.TemporaryDirectory() as scratch:
            plain = utf8_copy(root / proxmox.ca_file, Path(scratch))
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(plain)
    except (OSError, ValueError, SpecError):
        yield Fault(key, f"{proxmox.ca_file} is not a PEM file. Copy /etc/pve/pve-root-ca.pem into the project.")


def _check_pools(cluster: Cluster) -> Iterator[Fault]:
    for name, pool in cluster.node_pools.items():
        key = ("cluster", "node_pools", name)
        if not pool.vm:
            for unused in sorted({"first_vm_id", "hosts"} & pool.model_fields_set):
                yield Fault((*key, unused), "has no effect without vm. Add vm: {}, or remove it.")
            continue
        if pool.vm.id:
            yield Fault((*key, "vm", "id"), "would give every node one id. Use first_vm_id.")
        if pool.vm.name:
            yield Fault((*key, "vm", "name"), "would give every VM one name. Remove it; the pool's name is a pattern.")
        if not pool.first_vm_id or pool.first_vm_id + pool.count > MAX_VM_ID:
            yield Fault(key, f"needs first_vm_id: the start of a run of free VM ids between 100 and {MAX_VM_ID}.")
        if pool.vm.host and pool.hosts:
            yield Fault((*key, "hosts"), "has no effect with vm.host. Remove one of the two.")


def _check_origin(node: Node, vm: Vm, proxmox: Proxmox, *, adopted: bool) -> Iterator[Fault]:
    key = (*node.key, "vm")
    if vm.id is None and "node_pools" not in node.key:
        yield Fault(key, "needs id: a free VM id, from 100 on.")
    if len(node.name) > 63:
        yield Fault(node.key, "is too long for a VM's host name. Use at most 63 characters.")
    if not vm.template and not vm.image and not adopted:
        yield Fault(_PROXMOX, "needs template (a name or an id) or image (a url and its sha256) to make VMs from.")
    if isinstance(vm.template, dict) and (missing := [host for host in node.hosts if host not in vm.template]):
        where = _PROXMOX if vm.template == proxmox.template else key
        yield Fault((*where, "template"), f"names none for {', '.join(missing)}. Add one for each host.")


def _check_network(node: Node, vm: Vm, *, adopted: bool) -> Iterator[Fault]:
    if vm.network.address:
        yield from _check_second_network(node, vm, adopted=adopted)
    else:
        yield from _check_first_network(node, vm)
    for slot, nic in vm.nics.items():
        if nic.gateway and (slot not in node.interfaces or nic.gateway not in node.interfaces[slot].network):
            yield Fault((*node.key, "vm", "nics", slot), "needs a static address in the network of its gateway.")
    addressed = [nic.address is not None for _, nic in sorted(vm.nics.items())]
    if addressed != sorted(addressed, reverse=True):
        yield Fault((*node.key, "vm", "nics"), "those with an address must come first. Swap their slots.")


def _check_first_network(node: Node, vm: Vm) -> Iterator[Fault]:
    cidr, gateway = vm.network.cidr, vm.network.gateway
    if slot := next((slot for slot, each in node.interfaces.items() if each.ip == node.ip and slot != "net0"), None):
        way = "Give the first device an address of its own in vm.network.address, which may be dhcp."
        yield Fault(node.key, f"{node.name} has its ip on both net0 and {slot}. {way}")
    elif cidr is None:
        yield Fault((*_PROXMOX, "network"), "needs cidr: the nodes' subnet, such as 192.168.1.0/24.")
    else:
        if gateway and gateway not in cidr:
            yield Fault((*_PROXMOX, "network"), f"the gateway {gateway} is outside {cidr}. Correct one of the two.")
        if node.ip and (node.ip not in cidr or node.ip in (cidr.network_address, cidr.broadcast_address, gateway)):
            yield Fault(node.key, f"{node.name} has {node.ip}, which is no free address in {cidr}. Move it.")


def _check_second_network(node: Node, vm: Vm, *, adopted: bool) -> Iterator[Fault]:
    """Checks a VM whose first device has an address of its own. An adopted guest may get its ip by other means."""
    key = (*node.key, "vm", "network")
    for slot, each in node.interfaces.items():
        network, gateway = each.network, node.links[slot].gateway
        if slot == "net0" and gateway and gateway not in network:
            yield Fault(key, f"the gateway {gateway} is outside {network}. Correct one of the two.")
        if each.ip in (network.network_address, network.broadcast_address, gateway):
            yield Fault(node.key, f"{node.name} has {each} on {slot}, which is no free address there. Move it.")
    slots = [slot for slot, each in node.interfaces.items() if each.ip == node.ip]
    is_near = any(node.ip in each.network for slot, each in node.interfaces.items() if node.ip and slot != "net0")
    if "net0" in slots:
        yield Fault((*key, "address"), f"is the ip of {node.name}. Remove it, and give the subnet as cidr.")
    elif node.ip and not slots and (is_near or not adopted):
        yield Fault(
            node.key,
            f"no network device of {node.name} has its ip, {node.ip}. Make that the address of one of vm.nics, "
            "or remove vm.network.address.",
        )


def _check_devices(vm: Vm, key: KeyPath) -> Iterator[Fault]:
    for name, slots, first in (("nics", vm.nics, 1), ("pci", vm.pci, 0)):
        prefix = "net" if name == "nics" else "hostpci"
        expected = [f"{prefix}{first + index}" for index in range(len(slots))]
        if set(slots) != set(expected):
            yield Fault((*key, name), f"leaves a gap. Use the slots {', '.join(expected)}.")
    if any(device.pcie for device in vm.pci.values()) and "q35" not in (vm.machine or ""):
        yield Fault((*key, "pci"), "pcie needs machine: q35. Add it.")
    paths = [disk.mount for disk in vm.disks.values() if disk.mount]
    for slot, disk in vm.disks.items():
        if disk.mount and paths.count(disk.mount) > 1:
            yield Fault((*key, "disks", slot), f"shares {disk.mount} with another disk. Give each its own mount.")
        if not disk.mount and "filesystem" in disk.model_fields_set:
            yield Fault((*key, "disks", slot, "filesystem"), "has no effect without mount. Add one, or remove it.")
    yield from _check_extra_devices(vm, (*key, "extra"))


def _check_extra_devices(vm: Vm, key: KeyPath) -> Iterator[Fault]:
    def listed(name: str) -> list[object]:
        return vm.extra[name] if isinstance(vm.extra.get(name), list) else []

    for disk in listed("disks"):
        if isinstance(disk, dict) and disk.get("interface") not in (None, "scsi0", "virtio0", "sata0", *vm.disks):
            yield Fault((*key, "disks"), f"{disk['interface']} is no disk of this VM. Declare it under vm.disks.")
    for name, count, own in (("network_devices", len(vm.nics) + 1, "nics"), ("hostpcis", len(vm.pci), "pci")):
        if len(listed(name)) > count:
            yield Fault((*key, name), f"has more entries than the VM has such devices. Declare them under vm.{own}.")


def _check_unique(machines: Sequence[tuple[Node, Vm]], nodes: Sequence[Node]) -> Iterator[Fault]:
    owners = {f"the address {node.ip}": node.name for node in nodes}
    for node, vm in machines:
        claims = [f"the address {each.ip}" for each in node.interfaces.values() if each.ip != node.ip]
        for claim in [*claims, *([f"the VM id {vm.id}"] if vm.id else [])]:
            if claim in owners:
                yield Fault(node.key, f"{node.name} has {claim}, as {owners[claim]} does. Give each its own.")
            owners.setdefault(claim, node.name)
