"""A first install that keeps stopping, with recording playbooks and a real etcd. One cluster, tested in order."""

import shutil

import pytest

from tests.apps.bench import Bench, deployment
from tests.runner.recorder import set_node
from tests.runner.recording import recorded_cluster

pytestmark = pytest.mark.engine
INSTALL, RESET = "cluster.yml m1 w1", "reset.yml m1 w1"


@pytest.fixture(scope="module")
def rec(tmp_path_factory):
    with recorded_cluster(tmp_path_factory.mktemp("rec")) as cluster:
        yield cluster


def add_ons(rec):
    return rec.file["kubespray"].setdefault("group_vars", {}).setdefault("k8s_cluster", {})


def test_a_proxy_that_was_wrong_is_taken_back_and_nothing_is_wiped_before_etcd_runs(rec):
    rec.add("w1", "127.0.0.21", "worker")
    apt = rec.add("m1", "127.0.0.1", "control-plane", "etcd").home / "etc/apt/apt.conf"
    apt.parent.mkdir(parents=True)
    rec.hosts.install("systemctl", "#!/bin/sh\n")
    note = {"raw": f"echo {{{{ inventory_hostname }}}} >> {rec.folder}/hooked"}
    rec.site.write("hook.yml", [{"hosts": "m1", "gather_facts": False, "tasks": [note]}])
    rec.file |= {"hooks": {"before_join": ["hook.yml"]}, "proxy": {"http": "http://127.0.0.1:9"}}
    rec.tell("fail", "cluster.yml")
    assert rec.up(code=1) == [INSTALL]
    apt.write_text('Acquire::http::proxy "http://127.0.0.1:9";\n')
    del rec.file["proxy"]
    rec.tell("fail")
    rec.tell("stop-in-kubeadm", "cluster.yml")
    assert rec.up(code=1) == [INSTALL]
    assert apt.read_text() == ""
    assert "`kubestrata destroy --reset-hosts`" in rec.said


def test_a_kubeadm_that_stopped_halfway_is_wiped_and_the_hooks_run_again(rec):
    rec.tell("stop-in-kubeadm")
    rec.tell("stop-after-kubeadm", "cluster.yml")
    assert rec.up(code=1) == [RESET, INSTALL]
    assert "the install starts over on m1, w1, since kubeadm stopped halfway" in rec.said
    assert (rec.folder / "hooked").read_text().split() == ["m1", "m1"]


def test_a_corrected_setting_starts_over_even_if_the_wipe_is_interrupted(rec):
    rec.file["network"] = {"plugin": "none"}
    add_ons(rec)["metallb_enabled"] = True
    rec.tell("fail", "reset.yml")
    assert rec.up(code=1) == [RESET]
    assert "since kube_network_plugin changed" in rec.said
    rec.tell("fail")
    shutil.rmtree(rec.site.root / ".kubestrata/rec")  # a fresh runner takes the new setting for applied
    assert rec.up(code=1) == [RESET, INSTALL]


def test_a_cluster_that_holds_something_is_never_wiped(rec):
    rec.kube.request("POST", "/api/v1/namespaces", {"metadata": {"name": "shop"}})
    rec.kube.request("POST", "/api/v1/namespaces/default/secrets", {"metadata": {"name": "key"}})
    rec.file["network"]["pods"] = "10.50.0.0/16"
    del add_ons(rec)["metallb_enabled"]
    assert rec.up(code=1) == []
    assert "kube_pods_subnet, metallb_enabled changed after kubeadm had run" in rec.said
    assert "holds namespaces/shop, secrets/default/key, so nothing was done" in rec.said


def test_set_back_it_carries_on_without_a_departed_worker_and_is_published_without_a_network(rec):
    shutil.rmtree(rec.site.root / ".kubestrata/rec")
    del rec.file["network"]["pods"], rec.file["nodes"]["w1"]
    add_ons(rec).update(metallb_enabled=True, metrics_server_enabled=True)
    rec.tell("stop-after-kubeadm")
    rec.tell("leave-no-network", "cluster.yml")
    assert rec.up() == ["reset.yml w1", "cluster.yml m1"]
    assert (rec.calls[1]["ready_tries"], rec.node("w1")) == (0, None)
    assert rec.node("m1")["status"]["conditions"][0]["status"] == "False"
    assert "server: https://127.0.0.1" in rec.site.run("kubeconfig").stdout
    assert "It has no pod network" in rec.site.run("drift", code=2).stdout


def test_the_apps_bring_the_network_first_and_the_nodes_are_checked_after_it(rec):
    assert "the nodes stay NotReady until they have a pod network" in rec.site.up("--only", "apps").stderr
    bench, agent = Bench(rec.site, rec.plane), deployment("agent", "kube-system", 1) | {"kind": "DaemonSet"}
    del agent["spec"]["replicas"]
    agent["spec"]["template"]["spec"]["hostNetwork"] = True
    network = {"chart": bench.chart("network", agent), "namespace": "kube-system", "wait": False}
    web = {"objects": [deployment("web", "default", 1)], "wait": False}
    apps = {"releases": {"network": network}, "manifests": {"web": web}}
    rec.site.write("clusters/rec.yaml", {"cluster": rec.file, "apps": apps})
    for _ in range(2):
        assert "these nodes have not become Ready: m1" in bench.up(code=1).stderr
    made = (bench.get(each)["metadata"] for each in ("daemonset/kube-system/agent", "deployment/default/web"))
    assert int(next(made)["resourceVersion"]) < int(next(made)["resourceVersion"])
    set_node(rec.kube, "m1", "1.33.4")
    bench.up()
