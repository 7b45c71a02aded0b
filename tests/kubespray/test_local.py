"""The lab example as it is written: kubestrata installs Kubernetes on the machine that it runs on, a test host."""

import json

import pytest

from kubestrata import toolchain
from tests.kubespray.lab import Lab, kubectl, lab_file, ready_hello_pods, ready_nodes, versions

pytestmark = [pytest.mark.kubespray, pytest.mark.timeout(3600)]


def test_a_local_node_is_installed_and_upgraded_from_inside(testbed, tmp_path):
    old, new = versions()
    lab = Lab.on(testbed, tmp_path / "site")
    lab.write(
        "clusters/lab.yaml",
        lab_file(testbed, {"node1": {"roles": ["control-plane", "etcd", "worker"], "connection": "local"}}),
    )
    host = testbed.boot(1, inside=True, writable=[tmp_path, toolchain.cache_dir()])
    outside = lab.prefix
    del lab.env["KUBESTRATA_SSH_KEY"]
    passed = {name: value for name, value in lab.environment.items() if name.startswith(("KUBESTRATA_", "PYTHONPATH"))}
    lab.prefix = host.wrap([], passed | {"KUBESTRATA_CACHE": str(toolchain.cache_dir())}, lab.root)

    assert lab.apply("install with connection: local") == ["cluster.yml"]
    assert ready_nodes(host) == {"node1": f"v{old}"}
    assert ready_hello_pods(host) == "2"
    assert lab.changes() == {}

    lab.edit(lambda cluster: cluster.update(kubernetes_version=new))
    assert lab.apply("upgrade") == ["snapshot.yml", "upgrade-cluster.yml"]
    assert ready_nodes(host) == {"node1": f"v{new}"}

    # A kubeconfig with two minutes to live is exported by the next run, and renewed by the one after.
    uid = kubectl(host, "get namespace team-a -o jsonpath={.metadata.uid}")
    issue = "kubeadm kubeconfig user --client-name kubernetes-admin --org kubeadm:cluster-admins --validity-period 2m"
    host.run(
        f"cd /etc/kubernetes && /usr/local/bin/{issue} --config kubeadm-config.yaml > short && mv short admin.conf"
    )
    lab.edit(lambda cluster: cluster.update(upgrade={"serial": 2}))
    assert lab.apply("export a kubeconfig that expires") == []
    assert lab.apply("renew the kubeconfig") == ["renew-kubeconfig.yml"]
    assert min(each["days"] for each in json.loads(lab.run("status", "--json").stdout)["certificates"]) > 300
    assert kubectl(host, "get namespace team-a -o jsonpath={.metadata.uid}") == uid
    assert lab.changes() == {}

    lab.prefix = outside
    assert "connection: local meant the machine" in lab.run("plan", "--only", "cluster", code=1).stderr
