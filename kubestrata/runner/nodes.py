"""What is done to Kubernetes nodes through the API: labels, cordons and drains."""

import datetime
import subprocess
from collections.abc import Collection, Sequence

from kubestrata import toolchain
from kubestrata.base.data import Object
from kubestrata.base.errors import ApiError, KubestrataError
from kubestrata.drift.nodes import NODES
from kubestrata.kube.client import Kube
from kubestrata.lifecycle.state import Member
from kubestrata.runner.live import LiveCluster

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


def blocking_budgets(kube: Kube, names: Collection[str]) -> list[str]:
    """The disruption budgets that would not let a pod leave one of these nodes."""
    blocking = []
    for budget in kube.items("/apis/policy/v1/poddisruptionbudgets"):
        selector, about = budget["spec"].get("selector"), budget["metadata"]
        if budget.get("status", {}).get("disruptionsAllowed") or selector is None:
            continue
        pods = kube.items(f"/api/v1/namespaces/{about['namespace']}/pods", labelSelector=_selector_text(selector))
        if stuck := [pod for pod in pods if pod["spec"].get("nodeName") in names and _needs_eviction(pod)]:
            blocking.append(
                f"{about['namespace']}/{about['name']} allows no disruption, and has a pod on "
                f"{stuck[0]['spec']['nodeName']}. Add a replica, or relax the budget."
            )
    return blocking


def _needs_eviction(pod: Object) -> bool:
    owners = {owner["kind"] for owner in pod["metadata"].get("ownerReferences", [])}
    return pod["status"].get("phase") == "Running" and not owners & {"DaemonSet", "Node"}


def _selector_text(selector: Object) -> str:
    terms = [f"{key}={value}" for key, value in selector.get("matchLabels", {}).items()]
    for term in selector.get("matchExpressions", []):
        key, values = term["key"], ",".join(term.get("values", []))
        forms = {"In": f"{key} in ({values})", "NotIn": f"{key} notin ({values})", "Exists": key}
        terms.append(forms.get(term["operator"], f"!{key}"))
    return ",".join(terms)


def drain(live: LiveCluster, members: Sequence[Member], name: str) -> None:
    file = live.playbooks.folder / "kubeconfig"
    file.write_text(live.working_kubeconfig(members))
    flags = ["--ignore-daemonsets", "--delete-emptydir-data", "--force", f"--cache-dir={file}.cache"]
    flags += [f"--kubeconfig={file}", f"--timeout={live.record.options.drain_timeout}s"]
    argv = [str(toolchain.ensure("kubectl")), "drain", name, *flags]
    done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        with live.kube(members) as kube:
            release_cordons(kube, [name])
        last = "".join(done.stderr.strip().splitlines()[-1:])
        raise KubestrataError(f"{name} could not be drained: {last}\nFree its pods, or raise upgrade.drain_timeout.")


def restart_kube_proxy(kube: Kube) -> None:
    """Restarts kube-proxy's pods, which read their settings only when they start."""
    path = "/apis/apps/v1/namespaces/kube-system/daemonsets/kube-proxy"
    if kube.get(path):
        stamp = {"kubectl.kubernetes.io/restartedAt": datetime.datetime.now(datetime.UTC).isoformat()}
        kube.patch(path, {"spec": {"template": {"metadata": {"annotations": stamp}}}})
