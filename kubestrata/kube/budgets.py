"""Finds the disruption budgets that hold a drain up."""

from collections.abc import Collection, Iterator

from kubestrata.base.data import Object, listed
from kubestrata.kube.client import Kube


def blocking_budgets(kube: Kube, nodes: Collection[str]) -> Iterator[str]:
    """Yields the budgets that would now let no pod leave one of these nodes.

    That foretells nothing: Longhorn and database operators lift theirs once the node is cordoned and being drained.
    """
    for budget in kube.items("/apis/policy/v1/poddisruptionbudgets"):
        selector, about = budget["spec"].get("selector"), budget["metadata"]
        if budget.get("status", {}).get("disruptionsAllowed") or selector is None:
            continue
        pods = kube.items(f"/api/v1/namespaces/{about['namespace']}/pods", labelSelector=_selector_text(selector))
        if held := sorted({pod["spec"]["nodeName"] for pod in pods if _needs_eviction(pod)}.intersection(nodes)):
            yield f"the budget {about['namespace']}/{about['name']} allows no disruption of its pods on {listed(held)}"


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
