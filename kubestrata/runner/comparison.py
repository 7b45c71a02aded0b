"""Where a running cluster differs from what the file declares. Only reads."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import yaml

from kubestrata.base.data import Object
from kubestrata.base.finding import Finding
from kubestrata.drift.nodes import NODES, judge_nodes
from kubestrata.kube.client import Kube
from kubestrata.kubespray.checkout import Checkout
from kubestrata.lifecycle.state import ClusterState, Member
from kubestrata.runner import verify
from kubestrata.runner.shell import settings
from kubestrata.spec.kubespray import releases

_CONTROL_PLANE = "node-role.kubernetes.io/control-plane"
_DAEMONS = {
    "calico": "calico-node",
    "cilium": "cilium",
    "flannel": "kube-flannel",
    "kube-ovn": "kube-ovn-cni",
    "kube-router": "kube-router",
}
_RUNTIMES = {"containerd": "containerd", "cri-o": "crio", "docker": "docker"}


def _unlike(what: str, live: Any, declared: Any, way: str) -> Iterator[str]:
    """Yields a message if the values differ. A declared None stands for a template, and is not compared."""
    if declared is not None and str(live) != str(declared):
        yield f"{what} is {live}, and the file makes it {declared}. {way}."


@dataclass(frozen=True)
class ClusterComparison:
    state: ClusterState
    checkout: Checkout
    kube: Kube
    answers: Mapping[str, Mapping[str, str]]
    """The output of each command that was run on the machines, by machine and then by question."""

    @property
    def first(self) -> Member:
        return next(member for member in self.state.members if member.is_control_plane)

    def differences(self) -> Iterator[str]:
        found = {node["metadata"]["name"]: node for node in self.kube.items(NODES)}
        declared = [member for member in self.state.members if member.is_node]
        findings = list(judge_nodes(found.values(), declared, self.state))
        problems = [*verify.unwell(findings), *verify.old_images(self.kube, declared, self.state)]
        yield from (f"{problem}." for problem in problems)
        for name in sorted(each.name for each in findings if each.field is None and each.live):
            addresses = [each["address"] for each in found[name]["status"].get("addresses", [])]
            lost = (each for each in declared if each.ip in addresses and self.state.node_name(each) not in found)
            if member := next(lost, None):
                yield f"Kubernetes calls {member.name} {name}. Set kube_override_hostname: {name} in its host_vars."
            else:
                yield f"{name} is a node of the cluster, and not of the file. Add it, or delete the node."
        for member in declared:
            if node := found.get(self.state.node_name(member)):
                yield from self._node(member, node, [each for each in findings if each.name == member.name])
        yield from self._etcd()
        yield from self._kubeadm()
        yield from self._control_plane()
        yield from self._network()

    def _node(self, member: Member, node: Object, findings: list[Finding]) -> Iterator[str]:
        """Yields a node's label and taint findings, and compares what only an install sets: roles, IP, runtime."""
        name, labels, taints = member.name, node["metadata"].get("labels", {}), node["spec"].get("taints", [])
        if (_CONTROL_PLANE in labels) != member.is_control_plane:
            yield f"{name} is {'not ' * member.is_control_plane}a control-plane node. Correct its roles."
        elif member.is_control_plane and not any(taint.startswith(_CONTROL_PLANE) for taint in member.taints):
            takes_pods = not any(each["key"] == _CONTROL_PLANE and each["effect"] == "NoSchedule" for each in taints)
            if takes_pods != ("worker" in member.roles):
                yield f"{name} is {'not ' * (not takes_pods)}a worker, going by its taints. Correct its roles."
        inside = [each["address"] for each in node["status"].get("addresses", []) if each["type"] == "InternalIP"]
        if inside and member.ip not in inside:
            yield from _unlike(f"the address of {name}", inside[0], member.ip, "Correct its ip")
        for each in (each for each in findings if each.declared is not None):
            if (key := str(each.field).removeprefix("metadata.labels.")) != each.field:
                live = "not set" if each.live is None else each.live
                yield from _unlike(f"the label {key} of {name}", live, each.declared, "Correct its labels")
            elif key.startswith("spec.taints"):
                yield f"{name} lacks the taint {each.declared}. Correct its taints."
        runtime, _, version = node["status"]["nodeInfo"]["containerRuntimeVersion"].partition("://")
        manager = settings(self.state, member)("container_manager")
        yield from _unlike(f"the runtime of {name}", _RUNTIMES.get(runtime, runtime), manager, "Set container_manager")
        if runtime == manager == "containerd":
            yield from self._component(member, "containerd", version, "containerd_archive_checksums")

    def _component(self, member: Member, name: str, text: str, table: str) -> Iterator[str]:
        """Compares a component's version, the only sign of which kubespray release installed the machine."""
        running = re.search(r"(\d+\.\d+\.)\d+", text)
        offered = self.checkout.versions(table, self.state.extra_vars)
        if running and offered:
            # etcd's minor version depends on that of Kubernetes, so the default is taken from the running minor.
            default = next((each for each in offered if name != "etcd" or each.startswith(running[1])), offered[0])
            way = f"Name the kubespray that last ran, if it was not {self.state.release}, or set {name}_version"
            declared = settings(self.state, member)(f"{name}_version", default)
            yield from _unlike(f"{name} on {member.name}", running[0], declared and str(declared).lstrip("v"), way)

    def _etcd(self) -> Iterator[str]:
        declared = [member for member in self.state.members if member.is_etcd]
        peers: dict[str | None, str] = {}
        for member in declared:
            try:
                listed = json.loads(self.answers[member.name]["etcd"])["members"]
            except (ValueError, KeyError):
                yield f"etcd on {member.name} does not answer, or has no quorum. Repair it, or correct the roles."
                continue
            peers |= {urlsplit(each["peerURLs"][0]).hostname: each.get("name", "") for each in listed}
            status = re.search(r'"version":\s*"([^"]*)', self.answers[member.name]["etcd_status"])
            yield from self._component(member, "etcd", status[1] if status else "", "etcd_binary_checksums")
        for member in declared if peers else ():
            setting = settings(self.state, member)
            # A local node may have no ip in the file.
            address = setting("access_ip") or member.ip or (next(iter(peers)) if len(peers) == 1 else None)
            if address not in peers:
                yield f"etcd has no member at the address of {member.name}, {address}. Correct its ip or its roles."
                continue
            wanted, way = setting("etcd_member_name", f"etcd-{member.name}"), "Set etcd_member_name in its host_vars"
            yield from _unlike(f"the etcd member on {member.name}", peers.pop(address), wanted, way)
        for address, name in peers.items():
            yield f"etcd has the member {name} at {address}, and the file has not. Give that node the role etcd."

    def _config(self, name: str, key: str) -> Object | None:
        found = self.kube.get(f"/api/v1/namespaces/kube-system/configmaps/{name}")
        return yaml.safe_load(found.get("data", {}).get(key, "")) if found else None

    def _kubeadm(self) -> Iterator[str]:
        config, setting = self._config("kubeadm-config", "ClusterConfiguration"), settings(self.state, self.first)
        if config is None:
            yield "the cluster has no kubeadm-config, so kubespray did not install it. Use cluster.kubeconfig instead."
            return
        if "local" in config.get("etcd", {}):
            yield "etcd runs as pods, and kubestrata manages it only on the host. Use cluster.kubeconfig instead."
        network = config.get("networking", {})
        for what, key, name, field in (
            ("pod range", "podSubnet", "kube_pods_subnet", "pods"),
            ("service range", "serviceSubnet", "kube_service_addresses", "services"),
        ):
            if key in network:
                ipv4, _, ipv6 = network[key].partition(",")
                yield from _unlike(f"the {what}", ipv4, setting(name), f"Set network.{field}")
                dual = setting("ipv6_stack") or setting("enable_dual_stack_networks")
                if ipv6:
                    yield from _unlike(
                        f"the IPv6 {what}",
                        ipv6,
                        setting(f"{name}_ipv6") if dual else "none",
                        f"Set ipv6_stack and {name}_ipv6",
                    )
        yield from _unlike("the DNS domain", network.get("dnsDomain"), setting("dns_domain"), "Set dns_domain")
        yield from _unlike("the cluster's name", config.get("clusterName"), setting("cluster_name"), "Set cluster_name")
        way = "Set cluster.api to a balancer's address. Without one, that address's node comes first in the file"
        yield from _unlike("the API address", config.get("controlPlaneEndpoint"), self._endpoint(), way)

    def _endpoint(self) -> str | None:
        setting = settings(self.state, self.first)
        host, port = self.first.ip, setting("kube_apiserver_port")
        if isinstance(balancer := setting("loadbalancer_apiserver"), dict):
            is_old = releases.minor(str(self.state.release)) < 30
            default = "lb-apiserver.kubernetes.local" if is_old else balancer.get("address")
            host, port = setting("apiserver_loadbalancer_domain_name") or default, balancer.get("port", port)
        return f"{host}:{port}" if host and "{" not in f"{host}{port}" else None

    def _control_plane(self) -> Iterator[str]:
        pods = self.kube.items("/api/v1/namespaces/kube-system/pods", labelSelector="component=kube-apiserver")
        declared = settings(self.state, self.first)("kube_encrypt_secret_data")
        for pod in pods[:1] if declared is not None else ():
            live = "--encryption-provider-config" in " ".join(pod["spec"]["containers"][0].get("command", []))
            wanted = str(declared).lower() in ("true", "yes")
            yield from _unlike("the encryption of Secrets", _on(live), _on(wanted), "Set kube_encrypt_secret_data")

    def _network(self) -> Iterator[str]:
        setting = settings(self.state, self.first)
        if proxy := self._config("kube-proxy", "config.conf"):
            mode = proxy.get("mode") or "iptables"
            yield from _unlike("kube-proxy's mode", mode, setting("kube_proxy_mode", "ipvs"), "Set kube_proxy_mode")
        # With any other plugin, kubespray leaves the network to someone else.
        if (plugin := setting("kube_network_plugin")) in _DAEMONS:
            names = [each["metadata"]["name"] for each in self.kube.items("/apis/apps/v1/daemonsets")]
            running = [each for each, daemon in _DAEMONS.items() if any(name.startswith(daemon) for name in names)]
            if plugin not in running:
                live = running[0] if running else "none that kubespray installs"
                yield from _unlike("the network plugin", live, plugin, "Set network.plugin")


def _on(value: bool) -> str:
    return "on" if value else "off"
