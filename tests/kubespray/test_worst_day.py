"""Each way of losing a cluster, and `restore` after it, on real kubespray. The tests run in order.

The cluster has no stable API address, which makes the loss of its first node the hardest case.
"""

import pytest

from tests.kubespray.lab import lab_file, over_ssh

pytestmark = [pytest.mark.kubespray, pytest.mark.timeout(3600)]
STACKED = ("control-plane", "etcd", "worker")


def test_install(bed, lab):
    for n in (1, 2, 3, 4):
        bed.boot(n, user="ops")
    nodes = {f"node{n}": over_ssh(n, *STACKED) for n in (1, 2, 3)} | {"node4": over_ssh(4, "worker")}
    document = lab_file(bed, nodes)
    document["cluster"]["ssh"] = {"user": "ops"}
    document["cluster"]["kubespray"]["group_vars"] = {"k8s_cluster": {"kube_encrypt_secret_data": True}}
    lab.write("clusters/lab.yaml", document)
    assert lab.apply("first install") == ["cluster.yml"]
    bed.smoke(bed.hosts)
