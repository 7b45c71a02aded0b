"""Plain kubespray installs a cluster from a copy of its sample inventory, and kubestrata takes it over. In order.

With KUBESPRAY_BED naming a folder, the hosts are kept there, and a later run can go on from any test.
"""

import json
import re
import shutil

import pytest
import yaml

from tests.kubespray.lab import checkout, install_tools, kubectl, over_ssh, plain_kubespray, ready_nodes, versions

pytestmark = [pytest.mark.kubespray, pytest.mark.timeout(3600)]
HOSTS = """\
node1 ansible_host=10.77.0.11 node_labels="{'tier': 'old'}"

[kube_control_plane]
node1

[etcd:children]
kube_control_plane

[kube_node]
node1

[all:vars]
ansible_user=ops
"""
# Nothing listens there, and nothing needs it.
PROXY = {"http_proxy": "http://10.77.0.1:3128", "additional_no_proxy": "10.77.0.1"}
DROP_IN = "etc/systemd/system/containerd.service.d/http-proxy.conf"


def checksums(bed):
    """Only `-e` outranks kubespray's own tables, so these cannot be in an inventory."""
    return {name: value for name, value in bed.plain_vars().items() if name.endswith("_checksums")}


def test_plain_kubespray_installs(bed):
    install_tools()
    host = bed.boot(1, user="ops")
    folder = shutil.copytree(checkout() / "inventory/sample", bed.workdir / "inventory")
    site = {name: value for name, value in bed.plain_vars().items() if name not in checksums(bed)}
    (folder / "inventory.ini").write_text(HOSTS)
    (folder / "group_vars/all/proxy.yml").write_text(yaml.safe_dump(PROXY))
    (folder / "group_vars/k8s_cluster/site.yml").write_text(yaml.safe_dump(site | {"kube_version": versions()[0]}))
    plain_kubespray(bed, folder / "inventory.ini", checksums(bed))
    bed.smoke([host])
    assert ready_nodes(host) == {"node1": f"v{versions()[0]}"}


def untouched(host):
    """All that a restart, a rollout or a rewritten file would change."""
    objects = json.loads(kubectl(host, "get nodes,namespaces,pods,deployments,daemonsets -A -o json"))["items"]
    return (
        {each["metadata"]["uid"]: each["metadata"].get("generation") for each in objects},
        [each["status"].get("containerStatuses") for each in objects],
        host.run("systemctl show --property=MainPID etcd kubelet containerd"),
        host.run("find /etc/kubernetes /etc/ssl/etcd /etc/etcd.env -type f -printf '%p %T@\\n' | sort"),
    )


def test_import_and_a_wrong_file_is_not_adopted(bed, lab):
    (lab.root / "clusters/lab.yaml").unlink(missing_ok=True)
    lab.run("import", "lab", "--inventory", str(bed.workdir / "inventory"))

    def spoil(cluster):
        del cluster["kubespray"]["version"]
        cluster["kubespray"] |= {"path": str(checkout()), "extra_vars": checksums(bed)}
        good.append(yaml.safe_dump({"cluster": cluster}, sort_keys=False))
        cluster["kubernetes_version"] = versions()[1]
        cluster["network"] |= {"plugin": "calico", "pods": "10.240.0.0/16"}
        cluster["kubespray"]["extra_vars"] |= {"auto_renew_certificates": True, "containerd_version": "2.0.0"}
        cluster["nodes"]["node1"] |= {"roles": ["control-plane", "etcd"], "labels": {"tier": "new"}, "host_vars": {}}

    good = []
    lab.edit(spoil)
    said = lab.up("--only", "cluster", code=1).stderr
    lab.write("clusters/lab.yaml", good[0])
    print(said)
    for words in (
        "node1 runs kubelet v{}, not v{}".format(*versions()),
        "the network plugin is flannel",
        "the pod range is 10.233.64.0/18",
        "node1 has no renewal timer",
        "containerd on node1 is",
        "node1 is a worker",
        "the label tier of node1 is old",
        "the etcd member on node1 is etcd1",
    ):
        assert words in said
    assert not (bed.host(1).root / "etc/kubestrata-node").exists()


def test_adopt(bed, lab):
    host = bed.host(1)
    # An address for SSH alone, which plain kubespray's certificate does not have.
    host.run("ip address replace 10.77.0.111/24 dev eth0")
    lab.edit(lambda cluster: cluster["nodes"]["node1"].update(ssh_address="10.77.0.111"))
    before, plan = untouched(host), lab.plan()
    assert ({change["action"] for change in plan["changes"]}, plan["steps"]) == ({"adopt"}, [])
    assert lab.apply("adopt") == []
    assert list(lab.root.glob(".kubestrata/lab/logs/*")) == []
    assert untouched(host) == before
    assert lab.changes() == {}
    file = lab.write("kubeconfig", lab.run("kubeconfig").stdout)
    assert lab.shell("kubectl", "--kubeconfig", file, "get", "nodes", "-o", "name").stdout == "node/node1\n"


def test_add_a_worker(bed, lab):
    first = bed.host(1)
    control = "systemctl show --property=MainPID etcd kubelet containerd; cat /etc/kubernetes/manifests/*"
    before = first.run(control)
    second = bed.host(2) if bed.host(2).exists else bed.boot(2, user="ops")
    lab.edit(lambda cluster: cluster["nodes"].update(node2=over_ssh(2, "worker")))
    assert lab.apply("add a worker", "--only", "cluster") == ["playbooks/facts.yml", "scale.yml"]
    bed.smoke([first, second])
    assert first.run(control) == before
    assert lab.changes() == {}


def test_the_plan_of_the_first_roll_lists_only_what_was_edited_by_hand(bed, lab):
    """The three changes are such that kubespray's roll alone would leave them without effect."""
    variables = yaml.safe_load((lab.root / "group_vars/lab/all.yml").read_text())
    lab.write("group_vars/lab/all.yml", {name: value for name, value in variables.items() if name not in PROXY})
    profiles = [{"schedulerName": name} for name in ("default-scheduler", "second")]
    changes = {"kube_scheduler_profiles": profiles, "flannel_backend_type": "host-gw"}
    lab.edit(lambda cluster: cluster["kubespray"]["extra_vars"].update(changes))
    said = lab.run("plan").output
    assert "show nothing else that would change" in said, said
    bed.host(1).run("sed -i 's/^maxPods: .*/maxPods: 250/' /etc/kubernetes/kubelet-config.yaml")
    assert re.findall(r"  on node.*", lab.run("plan").output) == [
        "  on node1: /etc/kubernetes/kubelet-config.yaml loses `maxPods: 250` and gets `maxPods: 110`"
    ]


def test_the_first_roll_applies_what_kubespray_would_leave(bed, lab):
    first, hosts = bed.host(1), [bed.host(1), bed.host(2)]
    assert all((host.root / DROP_IN).exists() for host in hosts)
    steps = lab.apply("the first roll", "--only", "cluster")
    assert steps == ["leftovers.yml", "snapshot.yml", "upgrade-cluster.yml", "reload.yml", "restart-add-ons"]
    assert "maxPods: 110\n" in first.run("cat /etc/kubernetes/kubelet-config.yaml")
    for host in hosts:
        environment = "/proc/$(systemctl show --value --property=MainPID containerd)/environ"
        assert ":3128" not in host.run(f"cat {environment} /etc/apt/apt.conf")
    kubectl(first, f"""run second --image={bed.pause_image} --overrides='{{"spec": {{"schedulerName": "second"}}}}'""")
    kubectl(first, "wait --for=condition=Ready pod/second --timeout=120s")
    bed.smoke(hosts)
    nodes = json.loads(kubectl(first, "get nodes -o json"))["items"]
    assert {node["metadata"]["annotations"]["flannel.alpha.coreos.com/backend-type"] for node in nodes} == {"host-gw"}
    assert lab.changes() == {}


def test_back_up_and_reset(bed, lab):
    """Only a machine with this state's mark is wiped."""
    assert (lab.root / lab.run("backup").stdout.strip()).stat().st_size > 2**20
    lab.run("destroy", "--yes", "--reset-hosts")
    assert not [host for host in bed.hosts if (host.root / "etc/kubernetes/kubelet.conf").exists()]
