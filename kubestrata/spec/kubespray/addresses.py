"""Checks the cluster's ranges and its API address against each other and against the nodes."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from ipaddress import IPv4Address, IPv4Network
from typing import Any

from kubestrata.base.data import dig, listed
from kubestrata.base.errors import Fault
from kubestrata.spec.cluster import Cluster
from kubestrata.spec.kubespray import variables
from kubestrata.spec.kubespray.templates import is_template, is_true
from kubestrata.spec.nodes import Node

_KUBESPRAY = ("cluster", "kubespray")
_NETWORK = ("cluster", "network")


def settings_of(cluster: Cluster, node: Node) -> variables.Variables:
    """A node's variables over the defaults in FIXED, with their templates resolved where possible."""
    source = cluster.kubespray
    given = variables.effective(
        variables.declared(cluster), source.groups, node.roles, node.host_vars, source.extra_vars
    )
    return variables.filled_in(variables.FIXED | given, _identity(cluster, node))


def _identity(cluster: Cluster, node: Node) -> variables.Variables:
    address = str(node.ip) if node.ip else None
    return variables.identity(node.name, address, node.ssh_address, cluster.kubernetes_version)


def check_addresses(cluster: Cluster, nodes: Sequence[Node]) -> Iterator[Fault]:
    planes = [node for node in nodes if "control-plane" in node.roles]
    settings = settings_of(cluster, (planes or nodes)[0])
    yield from _templates(cluster, nodes, settings)
    yield from _ranges(cluster, nodes, settings)
    yield from _virtual_address(cluster, planes, settings)


def _templates(cluster: Cluster, nodes: Sequence[Node], settings: variables.Variables) -> Iterator[Fault]:
    """Refuses the templates that stand where kubestrata itself needs an address or a port."""
    balancer = settings["loadbalancer_apiserver"]
    for name, value in (
        ("loadbalancer_apiserver", balancer if isinstance(balancer, str) else None),
        ("loadbalancer_apiserver.address", dig(balancer, "address")),
        ("loadbalancer_apiserver.port", dig(balancer, "port")),
        ("kube_apiserver_port", settings["kube_apiserver_port"]),
    ):
        if is_template(value):
            way = "Write the value itself, or name only variables that this file sets."
            yield Fault(
                _KUBESPRAY, f"{name} is {value}, which only a run could resolve, and kubestrata needs it. {way}"
            )
        elif name.endswith("port") and value is not None and not str(value).isdigit():
            yield Fault(_KUBESPRAY, f"{name} is {value!r}. Give a port's number.")
    for node in (node for node in nodes if {"etcd", "control-plane"}.intersection(node.roles)):
        own = variables.filled_in(node.host_vars, _identity(cluster, node)).get("access_ip")
        if is_template(own):
            message = f"is {own}, and kubestrata needs this address. Write it out, or name only this node's variables."
            yield Fault((*node.key, "host_vars", "access_ip"), message)


def _ranges(cluster: Cluster, nodes: Sequence[Node], settings: variables.Variables) -> Iterator[Fault]:
    ranges: dict[str, IPv4Network] = {}
    for label, name in (("pod", "kube_pods_subnet"), ("service", "kube_service_addresses")):
        try:
            ranges[label] = IPv4Network(str(settings[name]))
        except ValueError:
            if not is_template(settings[name]):
                yield Fault(_KUBESPRAY, f"{name} is {settings[name]!r}. Give a range such as 10.233.0.0/18.")
    if len(ranges) == 2 and ranges["pod"].overlaps(ranges["service"]):
        message = f"the pod range {ranges['pod']} overlaps the service range {ranges['service']}. Move one."
        yield Fault(_NETWORK, message)
    addresses = {node.name: node.ip for node in nodes} | {"api.address": cluster.api.address if cluster.api else None}
    for label, network in ranges.items():
        if inside := [name for name, address in addresses.items() if address and address in network]:
            yield Fault(_NETWORK, f"the {label} range {network} overlaps the address of {inside[0]}. Move the range.")
    if "pod" in ranges and is_true(settings["ipv4_stack"]) and not cluster.sandbox:
        count = sum(bool({"control-plane", "worker"}.intersection(node.roles)) for node in nodes)
        yield from _room(ranges["pod"], count, settings, adopted=cluster.adopted)


def _room(pods: IPv4Network, count: int, settings: variables.Variables, *, adopted: bool) -> Iterator[Fault]:
    """Each node takes a block of the pod range. kubespray checks that partway through a run, and never for Calico."""
    name, otherwise = "kube_network_node_prefix", ""
    if settings["kube_network_plugin"] == "calico" and not is_true(settings.get("calico_ipam_host_local")):
        if adopted or settings.get("calico_ipam_strictaffinity") is False:
            return
        name = "calico_pool_blocksize"
        otherwise = " To have Calico lend nodes single addresses instead, set calico_ipam_strictaffinity: false."
        with contextlib.suppress(ValueError):
            pods = IPv4Network(str(settings["calico_pool_cidr"]))
    if not re.fullmatch(r"[12]?\d|3[0-2]", str(settings[name])):
        return
    block = int(settings[name])
    if (room := int(2 ** (block - pods.prefixlen))) < count:
        yield Fault(
            _NETWORK,
            f"the pod range {pods} has room for {room} of the {count} nodes, which take a /{block} each. Before the "
            f"install, use a /{block - (count - 1).bit_length()} or wider, or raise {name}.{otherwise}",
        )


def _announced(settings: variables.Variables) -> IPv4Address | None:
    """The API address, if kube-vip announces it by ARP. A balancer's or a BGP address may lie anywhere."""
    is_on = all(is_true(settings.get(name)) for name in variables.ARP_SWITCHES)
    if not is_on or is_true(settings.get("kube_vip_bgp_enabled")):
        return None
    # A VLAN or a bond is set up inside the machine, so the file does not know its network.
    if not re.fullmatch(r"(e[a-z0-9]+)?", str(settings.get("kube_vip_interface") or "")):
        return None
    return _address(settings.get("kube_vip_address"))


def _address(value: Any) -> IPv4Address | None:
    try:
        return IPv4Address(str(value))
    except ValueError:
        return None


def _where(cluster: Cluster) -> tuple[str, ...]:
    return ("cluster", "api", "address") if cluster.api else _KUBESPRAY


def _virtual_address(cluster: Cluster, planes: Sequence[Node], settings: variables.Variables) -> Iterator[Fault]:
    if not (address := _announced(settings)):
        return
    for node in (node for node in planes if node.vm and len(node.interfaces) == len(node.links) > 0):
        networks = [each.network for each in node.interfaces.values()]
        taken = {link.gateway for link in node.links.values()}
        taken |= {end for network in networks for end in (network.network_address, network.broadcast_address)}
        if address in taken:
            problem = "is the gateway, or the first or last address, of"
        elif not any(address in network for network in networks):
            problem = "lies outside"
        else:
            continue
        yield Fault(
            _where(cluster),
            f"{address} {problem} the network of {node.name}, {listed(map(str, networks))}, where kube-vip announces "
            "it by ARP. Take a free address there, or use a balancer of your own with provider: external.",
        )
        return


def doubts(cluster: Cluster, nodes: Sequence[Node]) -> Iterator[Fault]:
    """Warns of a virtual address that is far from existing machines, whose networks the file does not know."""
    planes = [node for node in nodes if "control-plane" in node.roles and node.ip and not node.vm]
    if planes and (address := _announced(settings := settings_of(cluster, planes[0]))):
        near = IPv4Network((address, 16), strict=False)
        known = [each for node in planes for each in (node.ip, _address(node.ssh_address)) if each]
        if not settings.get("kube_vip_interface") and not any(each in near for each in known):
            yield Fault(
                _where(cluster),
                f"{address} seems to lie outside the network of {planes[0].name}, {planes[0].ip}, where kube-vip "
                "announces it by ARP. Take a free address there, or name the device in kube_vip_interface.",
            )
