"""Placeholder pods that keep room free."""

from kubestrata.spec.apps import Overprovisioning
from kubestrata.spec.declare.model import Declared, Item, make, present

_NAME = "overprovisioning"


def declare_overprovisioning(declared: Declared, entry: Overprovisioning) -> None:
    key = ("apps", "overprovisioning")
    # Below every ordinary pod, and above the cluster autoscaler's cutoff of -10, so that it still adds nodes.
    priority = make("scheduling.k8s.io/v1", "PriorityClass", _NAME, value=-1, preemptionPolicy="Never")
    size = {"cpu": entry.cpu, "memory": entry.memory}
    container = {
        "name": "placeholder",
        "image": entry.image,
        "resources": {"requests": size, "limits": size},
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
    pod = {
        "priorityClassName": _NAME,
        "terminationGracePeriodSeconds": 0,
        "automountServiceAccountToken": False,
        "securityContext": {"runAsNonRoot": True, "runAsUser": 65535, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [container],
        **present(nodeSelector=entry.node_selector),
    }
    labels = {"app.kubernetes.io/name": _NAME}
    template = {"metadata": {"labels": labels}, "spec": pod}
    spec = {"replicas": entry.replicas, "selector": {"matchLabels": labels}, "template": template}
    declared.need_namespace(entry.namespace, key)
    declared.add(Item(priority, key))
    # The Deployment is not awaited, because a placeholder that finds no room is doing its job.
    declared.add(Item(make("apps/v1", "Deployment", _NAME, entry.namespace, spec=spec), key, wait=False))
