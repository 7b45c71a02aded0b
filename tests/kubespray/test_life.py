"""One cluster's life on real kubespray, through `up` alone. The tests run in order, each on what the last one left.

With KUBESPRAY_BED naming a folder, the hosts are kept there, and a later run can go on from any test.
"""

import json
import time

import pytest

from kubestrata.runner.stopped_install import AFTER_KUBEADM
from tests.kubespray.lab import kubectl, lab_file, over_ssh, ready_hello_pods, ready_nodes, versions

pytestmark = [pytest.mark.kubespray, pytest.mark.timeout(3600)]
STACKED = ("control-plane", "etcd", "worker")
FACTS = "playbooks/facts.yml"


def boot(bed, n):
    return bed.host(n) if bed.host(n).exists else bed.boot(n, user="ops")


def etcd_members(host):
    listed = json.loads(host.run("PATH=$PATH:/usr/local/bin etcdctl.sh member list -w json"))["members"]
    return {member["name"]: member["ID"] for member in listed}


def test_kill_the_install_between_kubeadm_and_the_network(bed, lab):
    host = boot(bed, 1)
    document = lab_file(bed, {"node1": over_ssh(1, *STACKED)})
    document["cluster"]["ssh"] = {"user": "ops"}
    lab.write("clusters/lab.yaml", document)
    lab.kill_up((host.root / "usr/local/bin" / AFTER_KUBEADM).exists)
    assert "NetworkPluginNotReady" in kubectl(host, "get node node1 -o json")


def test_finish_the_install(bed, lab):
    host = bed.host(1)
    authority = host.run("cat /etc/kubernetes/ssl/ca.crt")
    assert lab.apply("finish the install") == ["stopped-install", "cluster.yml"]
    assert host.run("cat /etc/kubernetes/ssl/ca.crt") == authority
    assert ready_nodes(host) == {"node1": f"v{versions()[0]}"}
    assert ready_hello_pods(host) == "2"
    assert lab.changes() == {}


def test_add_a_worker(bed, lab):
    boot(bed, 2)
    lab.edit(lambda cluster: cluster["nodes"].update(node2=over_ssh(2, "worker") | {"labels": {"tier": "old"}}))
    assert lab.apply("add a worker", "--only", "cluster") == [FACTS, "scale.yml"]
    bed.smoke([bed.host(1), bed.host(2)])


def test_change_labels(bed, lab):
    lab.edit(lambda cluster: cluster["nodes"]["node2"].update(labels={"disk": "ssd"}, taints=["a=b:PreferNoSchedule"]))
    assert lab.apply("labels and taints", "--only", "cluster") == ["labels"]
    node = json.loads(kubectl(bed.host(1), "get node node2 -o json"))
    assert (node["metadata"]["labels"].get("tier"), node["metadata"]["labels"]["disk"]) == (None, "ssd")
    assert node["spec"]["taints"] == [{"key": "a", "value": "b", "effect": "PreferNoSchedule"}]


def test_kill_an_upgrade(bed, lab):
    old, new = versions()
    lab.edit(lambda cluster: cluster.update(kubernetes_version=new))
    # By then node1 is cordoned and has the new kubelet, and kubeadm is swapping its control plane.
    lab.kill_up(lambda: f":v{new}" in bed.host(1).run("cat /etc/kubernetes/manifests/*.yaml; true"))
    assert "downgrade" in lab.run("plan", "--set", f"cluster.kubernetes_version={old}", code=1).stderr


def test_resume_the_upgrade(bed, lab):
    assert lab.apply("resume the upgrade") == ["snapshot.yml", "upgrade-cluster.yml"]
    assert ready_nodes(bed.host(1)) == dict.fromkeys(("node1", "node2"), f"v{versions()[1]}")
    bed.smoke([bed.host(1), bed.host(2)])
    assert lab.changes() == {}


def test_swap_a_live_worker(bed, lab):
    boot(bed, 3)
    lab.edit(lambda cluster: cluster.update(nodes={"node1": cluster["nodes"]["node1"], "node3": over_ssh(3, "worker")}))
    assert lab.apply("add a worker, remove a live one", "--only", "cluster") == [FACTS, "scale.yml", "remove-node.yml"]
    assert "node2" not in kubectl(bed.host(1), "get endpointslices,pods -A -o yaml")
    assert not (bed.host(2).root / "etc/kubernetes/kubelet.conf").exists()
    bed.host(2).wipe()
    bed.smoke([bed.host(1), bed.host(3)])


def test_remove_a_dead_worker(bed, lab):
    bed.host(3).wipe()
    lab.edit(lambda cluster: cluster["nodes"].pop("node3", None))
    assert lab.apply("remove a dead worker", "--only", "cluster") == ["remove-node.yml"]
    assert "node3" not in kubectl(bed.host(1), "get nodes,endpointslices,pods -A -o yaml")
    bed.smoke([bed.host(1)])


def test_grow_to_three_behind_a_stable_address(bed, lab):
    hosts = [bed.host(1), boot(bed, 4), boot(bed, 5)]
    api = {"address": bed.balancer([host.address for host in hosts]), "provider": "external"}
    newcomers = {"node4": over_ssh(4, *STACKED), "node5": over_ssh(5, *STACKED)}
    lab.edit(lambda cluster: cluster.update(api=api, nodes=newcomers | cluster["nodes"]))
    steps = lab.apply("grow to three control-plane nodes, and add api")
    assert steps == ["cluster.yml", "snapshot.yml", FACTS, "upgrade-cluster.yml", "api-address.yml"]
    assert set(etcd_members(hosts[0])) == {"etcd-node1", "etcd-node4", "etcd-node5"}
    assert "https://10.77.0.1:6443" in lab.run("kubeconfig").stdout
    assert "10.77.0.15:2379" in hosts[0].run("cat /etc/kubernetes/manifests/kube-apiserver.yaml")
    bed.smoke(hosts)


def test_replace_the_first_control_plane_node(bed, lab):
    before = etcd_members(bed.host(4))
    lab.edit(lambda cluster: cluster["nodes"]["node1"].update(generation=2))
    assert lab.apply("replace the first control-plane node")[:2] == ["remove-node.yml", "cluster.yml"]
    after = etcd_members(bed.host(4))
    assert (after.keys(), [name for name in after if after[name] != before[name]]) == (before.keys(), ["etcd-node1"])
    assert "[etcd]\nnode4\nnode5\nnode1\n" in (lab.root / ".kubestrata/lab/inventory/inventory.ini").read_text()
    bed.smoke([bed.host(4), bed.host(5), bed.host(1)])


def test_back_up_and_restore(bed, lab):
    host, start = bed.host(4), time.monotonic()
    kubectl(host, "delete configmap kept later --ignore-not-found")
    kubectl(host, "create configmap kept")
    snapshot = lab.run("backup").stdout.strip()
    print(f"\nbackup: {time.monotonic() - start:.0f} s")
    kubectl(host, "delete configmap kept")
    kubectl(host, "create configmap later")
    start = time.monotonic()
    lab.run("restore", "lab", snapshot, "--yes")
    print(f"restore: {time.monotonic() - start:.0f} s")
    assert kubectl(host, "get configmap kept later --ignore-not-found -o name").split() == ["configmap/kept"]
    bed.smoke([host, bed.host(5), bed.host(1)])
    assert [node["status"] for node in json.loads(lab.run("status", "--json").stdout)["nodes"]] == ["Ready"] * 3
    assert lab.changes() == {}


def test_destroy_and_reset(bed, lab):
    lab.run("destroy", "--yes", "--reset-hosts")
    assert not [host for host in bed.hosts if (host.root / "etc/kubernetes/admin.conf").exists()]
