"""Observes the cluster layer: its version, nodes and certificates."""

import datetime
import re
from collections.abc import Iterator
from functools import partial

from kubestrata.base.finding import Finding
from kubestrata.drift.objects import PRESENT
from kubestrata.kube import certificates, writers
from kubestrata.kube.client import Kube, Object
from kubestrata.kube.fields import compare, writers_of
from kubestrata.lifecycle.state import ClusterState, Member

_SOON = datetime.timedelta(days=30)
# Kubernetes, its network plugins and its autoscaler set these for themselves.
_THEIRS = re.compile(r"([-\w.]+\.)?(kubernetes|k8s|cilium)\.io/|\w+ByClusterAutoscaler")


def observe_nodes(kube: Kube, state: ClusterState) -> Iterator[Finding]:
    running = _plain(kube.request("GET", "/version")["gitVersion"])
    if running != state.version:
        advice = "Someone upgraded it by other means. Declare that version."
        yield Finding(
            "cluster", "Cluster", None, "api", "version", state.version, running, "cluster/api", advice=advice
        )
    if state.sandbox:
        return
    found = {node["metadata"]["name"]: node for node in kube.items("/api/v1/nodes")}
    for member in (member for member in state.members if member.is_node):
        if node := found.pop(member.name, None):
            yield from _health(node, state.version)
            yield from _labels(node, member)
            yield from _taints(node, member)
        else:
            advice = "Restart its kubelet, or raise the node's generation to replace it."
            yield _finding(member.name, None, PRESENT, None, advice=advice)
    for name, node in found.items():
        advice = "Delete the node, or add a drift.ignore rule."
        yield _finding(name, None, None, PRESENT, at=node["metadata"].get("creationTimestamp"), advice=advice)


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


def _plain(version: str) -> str:
    return re.split("[-+]", version.removeprefix("v"))[0]


def _finding(
    name: str,
    field: str | None,
    declared: object,
    live: object,
    by: str | None = None,
    at: str | None = None,
    advice: str = "",
) -> Finding:
    return Finding(
        "cluster", "Node", None, name, field, declared, live, f"node/{name}", by, at, not advice, None, advice
    )


def _who(node: Object, field: str) -> tuple[str | None, str | None]:
    return writers.latest(each for each in writers_of(node) if f"f:{field}" in each.fields.get("f:spec", {}))


def _health(node: Object, version: str | None) -> Iterator[Finding]:
    finding, status = partial(_finding, node["metadata"]["name"]), node.get("status", {})
    ready: Object = next((each for each in status.get("conditions", ()) if each["type"] == "Ready"), {})
    if ready.get("status") != "True":
        advice = "Look at the machine and its kubelet."
        yield finding("status", "Ready", "NotReady", at=ready.get("lastTransitionTime"), advice=advice)
    if node["spec"].get("unschedulable"):
        advice = "It is cordoned. When the work on it is done, `kubectl uncordon` it."
        yield finding("spec.unschedulable", False, True, *_who(node, "unschedulable"), advice)
    if (running := _plain(status.get("nodeInfo", {}).get("kubeletVersion", ""))) != version:
        yield finding("version", version, running or None, advice="Put that kubelet back, or replace the node.")


def _labels(node: Object, member: Member) -> Iterator[Finding]:
    for each in compare({"metadata": {"labels": member.labels}}, node):
        if each.path[:2] != ("metadata", "labels"):
            continue
        is_added = each.change == "added"
        if not is_added or (any(map(writers.is_by_hand, each.writers)) and not _THEIRS.match(str(each.path[-1]))):
            advice = "Remove it, declare it, or add a drift.ignore rule." if is_added else ""
            yield _finding(member.name, each.field, each.declared, each.live, *writers.latest(each.writers), advice)


def _taints(node: Object, member: Member) -> Iterator[Finding]:
    def slot(taint: str) -> str:
        return re.sub("=[^:]*", "", taint)

    texts = (f"{each['key']}={each.get('value', '')}:{each['effect']}" for each in node["spec"].get("taints") or ())
    declared, live = ({slot(text): text.replace("=:", ":") for text in side} for side in (member.taints, texts))
    for key in declared | live:
        if declared.get(key) != live.get(key) and (key in declared or not _THEIRS.match(key)):
            advice = "" if key in declared else "Remove it, declare it, or add a drift.ignore rule."
            yield _finding(
                member.name, f"spec.taints[{key}]", declared.get(key), live.get(key), *_who(node, "taints"), advice
            )
