"""A first day that goes badly, on real kubespray: one control plane and one worker, whose network is a Helm release.

Kubernetes knows the worker, node2, as `spare`. The tests run in order.
With KUBESPRAY_BED naming a folder, the hosts are kept there.
"""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from kubestrata.runner import drains, pacing
from kubestrata.runner.stopped_install import AFTER_KUBEADM
from tests.kubespray.lab import checkout, kubectl, lab_file, over_ssh, ready_hello_pods, ready_nodes, versions
from tests.testhosts import BedError

pytestmark = [pytest.mark.kubespray, pytest.mark.timeout(3600)]
BUDGET = "-n team-a create poddisruptionbudget hello --selector=held=yes --min-available=2"


def test_this_kubespray_has_the_tasks_that_the_runner_knows_by_name(bed):
    tasks = "".join(file.read_text() for file in checkout().glob("roles/**/tasks/*.yml"))
    for name in (pacing.BEFORE_DRAIN, pacing.BEFORE_KUBEADM, pacing.BEFORE_UNCORDON, *drains.FAILING_TASKS):
        assert tasks.count(name) == 1, name
    assert AFTER_KUBEADM in (checkout() / "roles/reset/tasks/main.yml").read_text()


def test_the_power_fails_while_kubeadm_runs(bed, lab):
    plane, _ = bed.boot(1), bed.boot(2, name="spare")
    renamed = {"host_vars": {"kube_override_hostname": "spare", "override_system_hostname": False}}
    nodes = {"node1": over_ssh(1, "control-plane", "etcd"), "node2": over_ssh(2, "worker") | renamed}
    document = lab_file(bed, nodes, "cni")
    shutil.copytree(bed.network_chart, lab.root / "charts/network")
    document["apps"]["releases"]["network"] = {"chart": "./charts/network", "namespace": "kube-system"}
    lab.write("clusters/lab.yaml", document)
    with lab.up_until((plane.root / "var/lib/kubelet/config.yaml").exists):
        plane.kill()
    assert "run `up` again; it carries on" in lab.said
    plane.start()


def test_the_install_starts_over_with_a_corrected_range_and_the_apps_bring_the_network(bed, lab):
    plane = bed.host(1)
    lab.edit(lambda cluster: cluster["network"].update(services="10.96.0.0/18"))
    assert lab.apply("start over", "--only", "cluster") == ["stopped-install", "cluster.yml"]
    assert "starts over on node1, node2, since kube_service_addresses changed" in lab.said
    assert kubectl(plane, "get service kubernetes -o jsonpath={.spec.clusterIP}") == "10.96.0.1"
    assert ready_nodes(plane) == {}
    lab.apply("the apps")
    assert ready_nodes(plane) == dict.fromkeys(("node1", "spare"), f"v{versions()[0]}")
    assert ready_hello_pods(plane) == "2"
    bed.smoke([plane, bed.host(2)])


def hold_the_pods(plane):
    kubectl(plane, "-n team-a wait --for=condition=Available deployment/hello --timeout=120s")
    kubectl(plane, "-n team-a label pods --all held=yes")
    kubectl(plane, "-n team-a delete poddisruptionbudgets --all")
    kubectl(plane, BUDGET)


def lift_after_the_cordon(plane, over):
    """As Longhorn does. Returns whether it came to that."""
    while not over.wait(3):
        try:
            if json.loads(kubectl(plane, "get node spare -o json"))["spec"].get("unschedulable"):
                return bool(kubectl(plane, "-n team-a delete poddisruptionbudget hello"))
        except BedError:
            continue  # the API server is being swapped
    return False


def test_an_upgrade_finishes_in_one_up_with_a_budget_that_is_lifted_after_the_cordon(bed, lab):
    plane, over = bed.host(1), Event()
    hold_the_pods(plane)
    lab.edit(lambda cluster: cluster.update(kubernetes_version=versions()[1]))
    with ThreadPoolExecutor() as pool:
        owner = pool.submit(lift_after_the_cordon, plane, over)
        try:
            assert lab.apply("upgrade") == ["snapshot.yml", "upgrade-cluster.yml"]
        finally:
            over.set()
    print(*(line for line in lab.said.splitlines() if "waiting:" in line), sep="\n")
    assert owner.result()
    assert ready_nodes(plane) == dict.fromkeys(("node1", "spare"), f"v{versions()[1]}")
    bed.smoke([plane, bed.host(2)])
    assert lab.changes() == {}


@pytest.mark.parametrize("edit", ["a setting", "its removal"])
def test_a_budget_that_stays_stops_the_drain_and_leaves_no_cordon(bed, lab, edit):
    plane = bed.host(1)
    hold_the_pods(plane)
    lab.edit(lambda cluster: cluster.update(upgrade={"drain_timeout": 10}))
    if edit == "a setting":
        lab.edit(lambda cluster: cluster["nodes"]["node2"]["host_vars"].update(kubelet_max_pods=50))
    else:
        lab.edit(lambda cluster: cluster["nodes"].pop("node2"))
    said = lab.up("--only", "cluster", code=1).stderr
    assert "node2 could not be drained" in said
    assert "\n  the budget team-a/hello allows no disruption of its pods on spare\n" in said
    assert ready_nodes(plane).keys() == {"node1", "spare"}
    assert ready_hello_pods(plane) == "2"
