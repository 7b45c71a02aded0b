"""Restarts kubespray's workloads, which read their settings only when they start."""

import datetime
from collections.abc import Iterator, Sequence
from functools import partial

from kubestrata.base.data import Object
from kubestrata.lifecycle.state import Member
from kubestrata.runner.live import LiveCluster


def restart(live: LiveCluster, hosts: Sequence[Member], workload: str) -> None:
    """Restarts the pods of plural/namespace/name, and follows a DaemonSet's from node to node.

    A Deployment is not followed: on a small cluster it may have a replica that never finds a node.
    """
    plural, namespace, name = workload.split("/")
    path = f"/apis/apps/v1/namespaces/{namespace}/{plural}/{name}"
    with live.kube(hosts) as kube:
        if not (before := kube.get(path)):
            return
        stamp = {"kubectl.kubernetes.io/restartedAt": datetime.datetime.now(datetime.UTC).isoformat()}
        kube.patch(path, {"spec": {"template": {"metadata": {"annotations": stamp}}}})

        def behind(wanted: int) -> Iterator[str]:
            now = kube.request("GET", path)
            is_seen = _count(now, "observedGeneration") == now["metadata"]["generation"]
            updated, total = _count(now, "updatedNumberScheduled") * is_seen, _count(now, "desiredNumberScheduled")
            if updated < min(wanted, total):
                yield f"{updated} of the {total} pods of {name} have the new settings"
            elif wanted >= total and _count(now, "numberUnavailable") > _count(before, "numberUnavailable"):
                yield f"a new pod of {name} is not available"

        for wanted in range(1, _count(before, "desiredNumberScheduled") + 1):  # so each node gets the whole timeout
            live.wait(f"the DaemonSet {namespace}/{name} has not restarted", partial(behind, wanted))


def _count(workload: Object, field: str) -> int:
    return int(workload["status"].get(field, 0))
