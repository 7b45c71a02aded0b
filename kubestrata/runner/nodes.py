"""What is done to Kubernetes nodes through the API: labels and cordons."""

from collections.abc import Collection

from kubestrata.base.data import Object
from kubestrata.base.errors import ApiError
from kubestrata.drift.nodes import NODES
from kubestrata.kube.client import Kube
from kubestrata.lifecycle.state import Member

# Annotates a schedulable node before we may cordon it. It is kept in the cluster, so any later run can uncordon it.
_OUR_CORDON = "kubestrata.io/may-be-cordoned"


def _is_ours(node: Object) -> bool:
    return _OUR_CORDON in node["metadata"].get("annotations", {})


def claim_cordons(kube: Kube, names: Collection[str]) -> None:
    """Marks nodes as ours to cordon. Lifts an interrupted run's cordons, as kubespray won't drain or uncordon those."""
    for node in kube.items(NODES):
        if node["metadata"]["name"] in names and (_is_ours(node) or not node["spec"].get("unschedulable")):
            _set_claim(kube, node, "true")


def release_cordons(kube: Kube, names: Collection[str]) -> None:
    for node in kube.items(NODES):
        if node["metadata"]["name"] in names and _is_ours(node):
            _set_claim(kube, node, None)


def _set_claim(kube: Kube, node: Object, claim: str | None) -> None:
    change = {"metadata": {"annotations": {_OUR_CORDON: claim}}, "spec": {"unschedulable": None}}
    kube.patch(f"{NODES}/{node['metadata']['name']}", change)


def _taint(text: str) -> Object:
    pair, _, effect = text.rpartition(":")
    key, _, value = pair.partition("=")
    return {"key": key, "effect": effect} | ({"value": value} if value else {})


def apply_labels(kube: Kube, name: str, old: Member, new: Member) -> None:
    """Sets the declared labels and taints, and removes those no longer declared. Those that others set are kept."""
    ours = {(each["key"], each["effect"]) for each in map(_taint, (*old.taints, *new.taints))}
    for attempts_left in reversed(range(5)):
        node = kube.request("GET", f"{NODES}/{name}")
        others = [each for each in node["spec"].get("taints", []) if (each["key"], each["effect"]) not in ours]
        metadata = {
            "labels": dict.fromkeys(old.labels) | new.labels,
            "resourceVersion": node["metadata"]["resourceVersion"],
        }
        try:
            kube.patch(
                f"{NODES}/{name}", {"metadata": metadata, "spec": {"taints": [*others, *map(_taint, new.taints)]}}
            )
            return
        except ApiError as error:
            if error.status != 409 or not attempts_left:
                raise


def pods_on(kube: Kube, name: str) -> list[Object]:
    return kube.items("/api/v1/pods", fieldSelector=f"spec.nodeName={name}")
