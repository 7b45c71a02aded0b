"""Does the cluster work? A web pod on each node, reached by Service name and by NodePort."""

from __future__ import annotations

import json
from collections.abc import Sequence

from tests.testhosts.commands import BedError, wait_for
from tests.testhosts.host import Host
from tests.testhosts.network import REGISTRY

KUBECTL = "kubectl --kubeconfig /etc/kubernetes/admin.conf --request-timeout=200s"
MANIFEST = f"""
apiVersion: apps/v1
kind: DaemonSet
metadata: {{name: smoke}}
spec:
  selector: {{matchLabels: {{app: smoke}}}}
  template:
    metadata: {{labels: {{app: smoke}}}}
    spec:
      terminationGracePeriodSeconds: 1
      tolerations: [{{operator: Exists, effect: NoSchedule}}]
      containers:
        - name: web
          image: {REGISTRY}/library/busybox:debian
          command: [sh, -c, 'echo "$NODE" > /tmp/index.html; exec httpd -f -p 8080 -h /tmp']
          env: [{{name: NODE, valueFrom: {{fieldRef: {{fieldPath: spec.nodeName}}}}}}]
          readinessProbe: {{httpGet: {{port: 8080}}, periodSeconds: 1}}
---
apiVersion: v1
kind: Service
metadata: {{name: smoke}}
spec: {{type: NodePort, selector: {{app: smoke}}, ports: [{{port: 80, targetPort: 8080, nodePort: 30080}}]}}
"""


def check(hosts: Sequence[Host]) -> None:
    """Raise `BedError` unless exactly these hosts form a working cluster. The web pods stay, as a workload."""
    names = {host.name for host in hosts}
    planes = [host for host in hosts if (host.root / "etc/kubernetes/manifests/kube-apiserver.yaml").exists()]
    if not planes:
        raise BedError(f"none of {sorted(names)} is a control-plane node")

    def kubectl(arguments: str, stdin: str = "") -> str:
        return planes[0].run(f"{KUBECTL} {arguments}", stdin)

    wait_for(lambda: kubectl("get --raw /readyz"), "the API server", 120, 1)
    nodes = {node["metadata"]["name"] for node in json.loads(kubectl("get nodes -o json"))["items"]}
    if nodes != names:
        raise BedError(f"the cluster has the nodes {sorted(nodes)}, not {sorted(names)}")
    kubectl("wait --for=condition=Ready node --all --timeout=120s")
    kubectl("apply -f -", MANIFEST)
    kubectl("rollout status daemonset/smoke --timeout=120s")
    requests = 20 * len(hosts)

    def every_node_answers() -> bool:
        fetch = "timeout 3 wget -qO- http://smoke.default.svc.cluster.local || exit"
        answers = kubectl(f"exec daemonset/smoke -- sh -c 'for i in $(seq {requests}); do {fetch}; done'").split()
        return len(answers) == requests and set(answers) == names

    wait_for(every_node_answers, "every node's pod to answer through the Service", 90, 1)
    for host in hosts:
        planes[0].run(f"curl -fsS -m 5 --retry 3 --retry-all-errors http://{host.address}:30080/")
