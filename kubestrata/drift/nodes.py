"""Observes the cluster layer: its version, nodes and certificates."""

import datetime
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from kubestrata.base.data import Object, dig
from kubestrata.base.finding import PRESENT, Finding
from kubestrata.kube import certificates, writers
from kubestrata.kube.client import Kube
from kubestrata.kube.fields import compare, writers_of
from kubestrata.lifecycle.state import ClusterState, Member

Who = tuple[str | None, str | None]  # who made a change, and when
NODES = "/api/v1/nodes"
NETWORK_ADVICE = "It has no pod network. Install the network plugin, or look at its pod on this node."
_NO_NETWORK = "container runtime network not ready"  # with further faults, the kubelet writes a list
_SOON = datetime.timedelta(days=30)
# Kubernetes, its network plugins and its autoscaler set these for themselves.
_THEIRS = re.compile(r"([-\w.]+\.)?(kubernetes|k8s|cilium)\.io/|\w+ByClusterAutoscaler")


def observe_nodes(kube: Kube, state: ClusterState) -> Iterator[Finding]:
    running = re.split("[-+]", kube.request("GET", "/version")["gitVersion"].removeprefix("v"))[0]
    if running != state.version:
        advice = "Someone upgraded it by other means. Declare that version."
        yield Finding(
            "cluster", "Cluster", None, "api", "version", state.version, running, "cluster/api", advice=advice
        )
    if not state.sandbox:
        yield from judge_nodes(kube.items(NODES), state.members, state)


def judge_nodes(nodes: Iterable[Object], members: Iterable[Member], state: ClusterState) -> Iterator[Finding]:
    """Yields how the Node objects differ from the members. Drift, adoption and each step's check all use this.

    A member's findings bear its name in the file, whatever Kubernetes calls it.
    """
    found = {node["metadata"]["name"]: node for node in nodes}
    for member in (member for member in members if member.is_node):
        if node := found.pop(state.node_name(member), None):
            yield from _health(node, member, state.version)
            yield from _labels(node, member)
            yield from _taints(node, member)
        else:
            advice = "Restart its kubelet, or raise the node's generation to replace it."
            yield _finding(member.name, None, PRESENT, None, way=advice)
    for name, node in found.items():
        advice = "Declare the node, or add a drift.ignore rule."
        yield _finding(name, None, None, PRESENT, (None, node["metadata"].get("creationTimestamp")), advice)


def is_ready(node: Object | None) -> bool:
    return _readiness(node).get("status") == "True"


def lacks_network(node: Object | None) -> bool:
    """Whether the node is NotReady only because no network plugin has set it up."""
    condition = _readiness(node)
    return condition.get("status") == "False" and condition.get("message", "").startswith(_NO_NETWORK)


def awaits_network(nodes: Sequence[Object]) -> bool:
    """Whether the cluster as a whole has no pod network."""
    return any(map(lacks_network, nodes)) and not any(map(is_ready, nodes))


def _readiness(node: Object | None) -> Object:
    return next((each for each in dig(node, "status", "conditions") or () if each["type"] == "Ready"), {})


def observe_certificates(kubeconfig: str, *, renewable: bool) -> Iterator[Finding]:
    """`renewable` is true where `up` renews the kubeconfig."""
    now = datetime.datetime.now(datetime.UTC)
    for name, certificate in certificates.certificates_of(kubeconfig).items():
        end = certificate.not_valid_after_utc
        repairable = renewable and name == "kubeconfig"
        if now > end - min(_SOON, (end - certificate.not_valid_before_utc) / 3):
            advice = "" if repairable else "Renew it."
            address = f"certificate/{name.lower().replace(' ', '-')}"
            facts = "expires", "not soon", f"{end:%Y-%m-%d %H:%M} UTC", address
            yield Finding("cluster", "Certificate", None, name, *facts, repairable=repairable, advice=advice)


def _finding(name: str, field: str | None, declared: Any, live: Any, who: Who = (None, None), way: str = "") -> Finding:
    return Finding("cluster", "Node", None, name, field, declared, live, f"node/{name}", *who, not way, None, way)


def _who(node: Object, field: str) -> Who:
    return writers.latest(each for each in writers_of(node) if f"f:{field}" in each.fields.get("f:spec", {}))


def _health(node: Object, member: Member, version: str | None) -> Iterator[Finding]:
    finding = partial(_finding, member.name)
    if not is_ready(node):
        advice = NETWORK_ADVICE if lacks_network(node) else "Look at the machine and its kubelet."
        yield finding("status", "Ready", "NotReady", (None, _readiness(node).get("lastTransitionTime")), advice)
    if node["spec"].get("unschedulable"):
        advice = "It is cordoned. When the work on it is done, `kubectl uncordon` it."
        yield finding("spec.unschedulable", False, True, _who(node, "unschedulable"), advice)
    if (running := (dig(node, "status", "nodeInfo", "kubeletVersion") or "").removeprefix("v")) != version:
        yield finding("version", version, running or None, way="Put that kubelet back, or replace the node.")


def _labels(node: Object, member: Member) -> Iterator[Finding]:
    for each in compare({"metadata": {"labels": member.labels}}, node):
        if each.path[:2] != ("metadata", "labels"):
            continue
        is_added = each.change == "added"
        if not is_added or (any(map(writers.is_by_hand, each.writers)) and not _THEIRS.match(str(each.path[-1]))):
            advice = "Remove it, declare it, or add a drift.ignore rule." if is_added else ""
            yield _finding(member.name, each.field, each.declared, each.live, writers.latest(each.writers), advice)


def _taints(node: Object, member: Member) -> Iterator[Finding]:
    def slot(taint: str) -> str:
        return re.sub("=[^:]*", "", taint)

    texts = (f"{each['key']}={each.get('value', '')}:{each['effect']}" for each in node["spec"].get("taints") or ())
    declared, live = ({slot(text): text.replace("=:", ":") for text in side} for side in (member.taints, texts))
    for key in declared | live:
        if declared.get(key) != live.get(key) and (key in declared or not _THEIRS.match(key)):
            advice = "" if key in declared else "Remove it, declare it, or add a drift.ignore rule."
            yield _finding(
                member.name, f"spec.taints[{key}]", declared.get(key), live.get(key), _who(node, "taints"), advice
            )
