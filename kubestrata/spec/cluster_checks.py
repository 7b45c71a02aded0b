"""Finds the faults in the `cluster:` section that validating each key on its own cannot find."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from kubestrata.base.errors import Fault, KeyPath
from kubestrata.spec.base import nearest
from kubestrata.spec.cluster import Cluster
from kubestrata.spec.documents import is_file
from kubestrata.spec.files import missing_files
from kubestrata.spec.kubespray import releases, variables
from kubestrata.spec.kubespray.addresses import check_addresses
from kubestrata.spec.kubespray.templates import is_template
from kubestrata.spec.nodes import Node
from kubestrata.spec.strings import SECRET, secret_references

_ROOT = ("cluster",)
_KUBESPRAY = (*_ROOT, "kubespray")
_KUBERNETES_KEYS = ("kubernetes_version", "api", "network", "proxy", "mirrors", "upgrade", "backup", "hooks")
_SECRET_PLACES = {"group_vars", "extra_vars", "host_vars", "proxy", "mirrors", "kubeconfig"}


def check_cluster(cluster: Cluster, nodes: Sequence[Node], root: Path) -> Iterator[Fault]:
    yield from missing_files(root, (*_ROOT, "python"), cluster.python)
    for key, _ in secret_references(cluster, _ROOT):
        if not _SECRET_PLACES.intersection(key):
            yield Fault(key, f"cannot hold a secret. Secrets go in {', '.join(sorted(_SECRET_PLACES))}.")
    if cluster.kubeconfig is not None:
        yield from _check_existing(cluster, cluster.kubeconfig, root)
        return
    yield from _unused(cluster, ("context",), "without kubeconfig")
    if not nodes:
        yield Fault(_ROOT, "declares nothing. Add nodes or node_pools, or a kubeconfig for a running cluster.")
        return
    yield from _check_nodes(cluster, nodes, root)
    yield from _check_variables(cluster, nodes)
    if any(node.roles for node in nodes):
        yield from _check_kubernetes(cluster, nodes, root)
        yield from check_addresses(cluster, nodes)
    else:
        yield from _unused(cluster, (*_KUBERNETES_KEYS, "sandbox"), "while no node has a role")


def _unused(cluster: Cluster, keys: Sequence[str], when: str) -> Iterator[Fault]:
    for key in keys:
        if key in cluster.model_fields_set and getattr(cluster, key):
            yield Fault((*_ROOT, key), f"has no effect {when}. Remove it, or set it to null if it is inherited.")


def _check_existing(cluster: Cluster, kubeconfig: str, root: Path) -> Iterator[Fault]:
    others = [key for key in Cluster.model_fields if key not in ("kubeconfig", "context", "identity", "python")]
    yield from _unused(cluster, others, "with kubeconfig, which names a cluster that is already there")
    if not SECRET.fullmatch(kubeconfig) and not is_file(root / kubeconfig):
        message = f"{kubeconfig} is not a file. Put the cluster's kubeconfig there, or use ${{secret.kubeconfig}}."
        yield Fault((*_ROOT, "kubeconfig"), message)


def _check_nodes(cluster: Cluster, nodes: Sequence[Node], root: Path) -> Iterator[Fault]:
    owners = {str(cluster.api.address): "api.address"} if cluster.api else {}
    for node in nodes:
        yield from missing_files(root, (*node.key, "playbooks"), node.playbooks)
        local = node.connection == "local"
        if node.name in (*variables.GROUPS, "localhost", "bastion", "ungrouped"):
            yield Fault(node.key, f"{node.name} means something else to Ansible. Choose another name.")
        if not local and node.ip is None:
            hint = nearest(node.name, (other.name for other in nodes if "node_pools" in other.key))
            pools = ", and overrides no pool's node" if cluster.node_pools else ""
            yield Fault(node.key, f"has no ip{pools}. Add its address.{hint}")
        if local and (node.vm or node.ssh_address or node.user or node.port):
            yield Fault(node.key, "is the machine that runs kubestrata. Remove vm, ssh_address, user and port.")
        if (node.labels or node.taints) and not {"control-plane", "worker"}.intersection(node.roles):
            yield Fault(node.key, "has labels or taints but is no Kubernetes node. Add a role, or remove them.")
        for address in (str(node.ip or ""), "connection: local" if local else ""):
            if address and owners.setdefault(address, node.name) != node.name:
                yield Fault(node.key, f"{node.name} has {address}, as {owners[address]} does. Give each its own.")


def _check_kubernetes(cluster: Cluster, nodes: Sequence[Node], root: Path) -> Iterator[Fault]:
    where = (*_ROOT, "node_pools" if cluster.node_pools else "nodes")
    if not cluster.kubernetes_version:
        yield Fault((*_ROOT, "kubernetes_version"), "is required once a node has a role. Add it, such as 1.35.4.")
    if not any("control-plane" in node.roles for node in nodes):
        yield Fault(where, "there is no control plane. Give a node the role control-plane.")
    if (count := sum("etcd" in node.roles for node in nodes)) % 2 == 0:
        yield Fault(where, f"{count} nodes have the role etcd, which needs an odd count. Give it to {count + 1}.")
    for hook, files in cluster.hooks:
        yield from missing_files(root, (*_ROOT, "hooks", hook), files)
    if cluster.api and cluster.api.provider == "kube-vip" and cluster.api.port != 6443:
        yield Fault((*_ROOT, "api", "port"), "kube-vip serves only 6443. Remove it, or use provider: external.")
    yield from _check_sandbox(cluster, nodes) if cluster.sandbox else _check_kubespray(cluster, root)


def _check_sandbox(cluster: Cluster, nodes: Sequence[Node]) -> Iterator[Fault]:
    unused = ("adopted", "proxmox", "ssh", "api", "network", "proxy", "mirrors", "upgrade")
    yield from _unused(cluster, unused, "in the sandbox")
    if len(nodes) != 1 or nodes[0].connection != "local" or nodes[0].labels or nodes[0].taints:
        yield Fault((*_ROOT, "nodes"), "the sandbox takes one node, with connection: local and no labels or taints.")
    for key in {"version", "path", "repository"} & cluster.kubespray.model_fields_set:
        yield Fault((*_KUBESPRAY, key), "has no effect in the sandbox, which runs no kubespray. Remove it.")


def _check_kubespray(cluster: Cluster, root: Path) -> Iterator[Fault]:
    release, path, version = cluster.kubespray.version, cluster.kubespray.path, cluster.kubernetes_version
    if (release is None) == (path is None):
        yield Fault(_KUBESPRAY, f"needs either version (a release from {releases.SUPPORTED}) or path, not both.")
    elif path is not None and not is_file(root / path / "cluster.yml"):
        yield Fault((*_KUBESPRAY, "path"), f"{path} has no cluster.yml. Name the root of a kubespray checkout.")
    elif release and not releases.is_supported(release):
        yield Fault((*_KUBESPRAY, "version"), f"{release} is not supported. Use a release from {releases.SUPPORTED}.")
    elif release and version:
        minors = releases.KUBERNETES_MINORS[releases.minor(release)]
        if releases.numbers(version)[0] != 1 or releases.minor(version) not in minors:
            listed = ", ".join(f"1.{minor}" for minor in minors)
            message = f"kubespray {release} has no checksums for {version}. It has {listed}; choose one of them."
            yield Fault((*_ROOT, "kubernetes_version"), message)


def _check_variables(cluster: Cluster, nodes: Sequence[Node]) -> Iterator[Fault]:
    layers: list[tuple[KeyPath, variables.Variables]] = [((*_KUBESPRAY, "extra_vars"), cluster.kubespray.extra_vars)]
    layers += [((*node.key, "host_vars"), node.host_vars) for node in nodes]
    for group, values in cluster.kubespray.groups.items():
        layers.append(((*_KUBESPRAY, "group_vars", group), values))
        if group not in variables.GROUPS:
            hint = nearest(group, variables.GROUPS) or f" The groups are {', '.join(variables.GROUPS)}."
            yield Fault(layers[-1][0], f"no host is in this group.{hint}")
    own = variables.declared(cluster)
    shared = variables.effective(own, cluster.kubespray.groups, ["control-plane"], {}, cluster.kubespray.extra_vars)
    for key, values in layers:
        known = variables.filled_in(shared | values, {}) if is_template(values) else values
        for name in values:
            problem = _variable_problem(cluster, own, name, known[name], per_host="host_vars" in key)
            if problem:
                yield Fault((*key, name), problem)


def _variable_problem(cluster: Cluster, own: variables.Variables, name: str, value: Any, *, per_host: bool) -> str:
    if name in variables.RESERVED:
        return f"cannot be set as a variable. {variables.RESERVED[name]}"
    if name == "kube_version" and value != cluster.kubernetes_version:
        return "would outrank cluster.kubernetes_version. Remove it, and set the version there."
    if name == "etcd_member_name" and not per_host:
        return "would give several members one name. Set it in a node's host_vars."
    if name == "etcd_deployment_type" and value != "host":
        return "must be host: snapshots, restores and member checks rely on it. Remove it."
    if name == "supplementary_addresses_in_ssl_keys" and name in own and own[name][0] not in str(value):
        return f"would replace api.name. Add {own[name][0]} to this list."
    if name in variables.PLAIN_HTTP and name in own and own["docker_insecure_registries"][0] not in str(value):
        return f"would replace the entry for mirrors.registry. Add {json.dumps(own[name][0])} to this list."
    if name in own and (name in variables.FIXED or variables.serves_api_address(name)) and value != own[name]:
        return f"contradicts the cluster's own keys, which make it {own[name]}. Remove one of the two."
    return ""
