"""Each change picks its steps, and each harmful one is refused with a way out."""

import json

import pytest

from kubestrata.base.errors import Refused
from kubestrata.lifecycle.planner import consequences, plan
from kubestrata.lifecycle.record import ClusterRecord, Progress
from kubestrata.lifecycle.sequence import Conditions
from kubestrata.lifecycle.state import ClusterState, names
from tests.lifecycle.states import RESUMED, STABLE, applied, interrupted, state, steps

FACTS = "playbooks/facts.yml"
SAFE = ["snapshot.yml c1"]
BASE = "c1 c2 c3 w1 w2"


def endpoints(control, first="c1"):
    return [f"snapshot.yml {first}", FACTS, f"upgrade-cluster.yml {control}"]


CHANGES = {
    "nothing": (state(BASE), []),
    "reordered": (state("w2 w1 c3 c2 c1"), []),
    "worker added": (state(f"w0 {BASE}"), [FACTS, "scale.yml w0"]),
    "worker removed": (state("c1 c2 c3 w2"), ["remove-node.yml w1"]),
    "worker swapped: room first": (state("c1 c2 c3 w2 w3"), [FACTS, "scale.yml w3", "remove-node.yml w1"]),
    "control plane added": (state(f"p0 {BASE}"), ["cluster.yml"]),
    "etcd added": (state(f"c0 e1 {BASE}"), ["cluster.yml", *endpoints("c1 c2 c3 c0 e1")]),
    "control node swapped": (state("c1 c2 c4 w1 w2"), ["remove-node.yml c3", "cluster.yml", *endpoints("c1 c2 c4")]),
    "kubernetes patch": (state(BASE, "1.33.7"), [*SAFE, "upgrade-cluster.yml"]),
    "kubernetes minor": (state(BASE, "1.34.3"), [*SAFE, "upgrade-cluster.yml"]),
    "kubespray minor": (state(BASE, release="2.32.0"), [*SAFE, "upgrade-cluster.yml"]),
    "api server setting": (state(BASE, extra_vars={"kube_oidc_auth": True}), [*SAFE, "upgrade-cluster.yml"]),
    "one kubelet's setting": (
        state(BASE, edit={"w2": {"host_vars": {"kubelet_max_pods": 50}}}),
        ["snapshot.yml c1", FACTS, "upgrade-cluster.yml w2"],
    ),
    "kube-proxy setting": (
        state(BASE, group_vars={"k8s_cluster": {"kube_proxy_mode": "nftables"}}),
        [*SAFE, "upgrade-cluster.yml", "restart-kube-proxy"],
    ),
    "add-on": (state(BASE, extra_vars={"metrics_server_enabled": True}), ["cluster.yml"]),
    "run-time variable": (state(BASE, extra_vars={"download_retries": 6}), []),
    "a default written out": (state(BASE, extra_vars={"kube_network_plugin": "calico"}), []),
    "labels and taints": (
        state(BASE, edit={"w1": {"labels": {"a": "b"}}, "w2": {"taints": ("a:NoSchedule",)}}),
        ["labels w1 w2"],
    ),
    "ssh keys": (state(BASE, edit={"w1": {"keys": ("ssh-ed25519 AAAA",)}}), ["ssh-keys.yml w1"]),
    "restarts, one by one": (
        state(BASE, edit={"c1": {"restart": "x"}, "c2": {"restart": "x"}}),
        ["restart c1", "restart c2"],
    ),
    "hook on one node": (state(BASE, edit={"w2": {"after": {"a.yml": "1"}}}), ["a.yml w2"]),
    "a join mounts, then runs the hooks around it": (
        state(
            f"{BASE} w3",
            edit={"w3": {"mounts": [{"path": "/x"}], "before": {"z.yml": "1", "b.yml": "1"}, "after": {"a.yml": "1"}}},
        ),
        ["mount-disks.yml w3", "z.yml w3", "b.yml w3", FACTS, "scale.yml w3", "a.yml w3"],
    ),
    "machine beside the cluster": (state(f"{BASE} m1", edit={"m1": {"before": {"nfs.yml": "1"}}}), ["nfs.yml m1"]),
    "worker replaced": (state(BASE, edit={"w1": {"generation": 2}}), ["remove-node.yml w1", FACTS, "scale.yml w1"]),
    "control nodes replaced in turn": (
        state(BASE, edit={"c2": {"generation": 2}, "c3": {"generation": 2}}),
        ["remove-node.yml c2", "cluster.yml", "remove-node.yml c3", "cluster.yml"],
    ),
    "stable address added": (
        state(BASE, own_vars=STABLE),
        ["cluster.yml", *endpoints("c1 c2 c3"), "api-address.yml c1 c2 c3"],
    ),
    "upgrade, then join, then leave": (
        state("c1 c2 c3 w2 w3", "1.34.3"),
        [*SAFE, "upgrade-cluster.yml", FACTS, "scale.yml w3", "remove-node.yml w1"],
    ),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_picks_its_steps(name):
    desired, expected = CHANGES[name]
    current = applied(state(BASE))
    assert steps(current, desired) == expected
    assert steps(plan(current, desired)[-1].target, desired) == []


REFUSED = {
    "downgrade": (state(BASE, "1.33.1"), "1.33.4 to 1.33.1 is a downgrade. Keep 1.33.4"),
    "kubespray downgrade": (state(BASE, release="2.30.0"), "kubespray 2.31.0 to 2.30.0 is a downgrade"),
    "skipped minor": (state(BASE, "1.35.0"), "Upgrade to 1.34 first"),
    "skipped kubespray minor": (state(BASE, release="2.33.0"), "Upgrade to 2.32 first"),
    "plugin": (
        state(BASE, own_vars={"kube_network_plugin": "cilium"}),
        "kube_network_plugin is fixed at install. Set it back to calico",
    ),
    "range in group_vars": (
        state(BASE, group_vars={"k8s_cluster": {"kube_pods_subnet": "10.1.0.0/16"}}),
        "kube_pods_subnet is fixed",
    ),
    "runtime in extra_vars": (state(BASE, extra_vars={"container_manager": "crio"}), "container_manager is fixed"),
    "runtime in host_vars": (
        state(BASE, edit={"w1": {"host_vars": {"container_manager": "crio"}}}),
        "container_manager is fixed",
    ),
    "quorum": (state("c1 w1 w2"), "1 of its 3 members would stay, and it needs 2"),
    "quorum in a swap": (state("c1 c4 c5 w1 w2"), "swap at most 1"),
    "no control plane": (state("m1", None, None), "no control plane would be left"),
    "first node removed": (state("c2 c3 c4 w1 w2"), "c1 is the first control-plane node.*Add cluster.api"),
    "first node replaced": (state(BASE, edit={"c1": {"generation": 2}}), "c1 is the first control-plane node"),
    "address and first node at once": (state("c2 c3 c4", own_vars=STABLE), "c1 is the first control-plane node"),
    "address and version at once": (state(BASE, "1.34.3", own_vars=STABLE), "Apply one, then the other"),
    "role": (state(BASE, edit={"w1": {"roles": ("control-plane",)}}), "roles of w1 cannot change.*generation to 2"),
    "address": (state(BASE, edit={"w1": {"ip": "192.0.2.99"}}), "address of w1 cannot change"),
    "becomes a VM": (state(BASE, edit={"w1": {"vm_id": 200}}), "cannot become VM 200"),
    "becomes local": (state(BASE, edit={"w1": {"local": True}}), "was installed over SSH"),
    "rename": (state("c1 c2 c3 w2 w3", edit={"w3": {"ip": "192.0.1.21"}}), "remove w1 in an update of its own"),
    "lower generation": (state(BASE, edit={"w1": {"generation": 0}}), "cannot go down"),
    "sandbox": (state(BASE, sandbox=True), "cannot turn into each other"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_harmful_change_is_refused(name):
    desired, message = REFUSED[name]
    with pytest.raises(Refused, match=message):
        plan(applied(state(BASE)), desired)


def test_the_only_control_node_cannot_be_replaced():
    with pytest.raises(Refused, match="Grow to three etcd members first"):
        plan(applied(state("c1", own_vars=STABLE)), state("c1", own_vars=STABLE, edit={"c1": {"generation": 2}}))


def test_a_local_node_belongs_to_one_machine():
    with pytest.raises(Refused, match="meant the machine aaa"):
        plan(applied(state("c1", local_machine="aaa")), state("c1", local_machine="bbb"))


def test_a_rotated_secret_is_a_changed_setting():
    before, after = (state(BASE, extra_vars={"kube_oidc_x": "${secret.a}"}, secrets={"a": digest}) for digest in "12")
    assert steps(applied(before), after) == [*SAFE, "upgrade-cluster.yml"]


def test_the_first_control_node_goes_last_once_there_is_a_stable_address():
    updates = plan(applied(state(BASE, own_vars=STABLE)), state(BASE, own_vars=STABLE, edit={"c1": {"generation": 2}}))
    (removal,), (join,) = (update.steps for update in updates)
    assert (removal.hosts, join.hosts) == (("c2", "c3", "c1"), ("c2", "c3", "w1", "w2", "c1"))
    assert "c1" not in names(updates[0].target.members)


def test_an_expiring_kubeconfig_is_renewed():
    assert steps(applied(state("c1")), state("c1"), Conditions(kubeconfig_expiring=True)) == ["renew-kubeconfig.yml c1"]


def test_the_plan_says_in_words_what_is_destroyed():
    current = applied(state(BASE, edit={"w1": {"vm_id": 221}}))
    assert consequences(current, state("c1 c2 c3"), 1, resumed=False) == [
        "w1 is removed: its VM 221 is deleted, with its disks.",
        "w2 is removed: Kubernetes is wiped from that machine.",
    ]


def after_failure(desired, started, before=None):
    current = applied(before or state(BASE))
    progress = None if started is None else Progress(started=started, done=max(started - 1, 0))
    return interrupted(current, plan(current, desired)[0], progress)


@pytest.mark.parametrize("started", [2, None])
def test_a_half_done_upgrade_is_still_an_upgrade(started):
    halfway = after_failure(state(BASE, "1.34.3"), started)
    assert steps(halfway, state(BASE, "1.34.3"), RESUMED) == [*SAFE, "upgrade-cluster.yml"]
    with pytest.raises(Refused, match=r"An upgrade to 1\.34\.3 has begun"):
        plan(halfway, state(BASE))
    with pytest.raises(Refused, match="is not finished"):
        plan(halfway, state(BASE, "1.35.4"))


def test_an_upgrade_that_stopped_at_its_snapshot_can_be_taken_back():
    assert steps(after_failure(state(BASE, "1.34.3"), 1), state(BASE), RESUMED) == []


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ("worker added", ["remove-node.yml w0"]),
        ("worker removed", [FACTS, "scale.yml w1"]),
        ("api server setting", [*SAFE, "upgrade-cluster.yml"]),
        ("add-on", ["cluster.yml"]),
        ("labels and taints", ["labels w1 w2"]),
        ("ssh keys", ["ssh-keys.yml w1"]),
    ],
)
def test_reverting_the_file_after_a_failure_undoes_what_was_begun(change, expected):
    assert steps(after_failure(CHANGES[change][0], None), state(BASE), RESUMED) == expected


def test_steps_that_were_checked_are_not_repeated():
    desired = CHANGES["upgrade, then join, then leave"][0]
    assert steps(after_failure(desired, 4), desired, RESUMED) == [FACTS, "scale.yml w3", "remove-node.yml w1"]


def test_anything_may_be_corrected_until_the_install_has_succeeded():
    halfway = interrupted(ClusterState(), plan(ClusterState(), state("c1", "1.34.3"))[0], None)
    corrected = state("c1", extra_vars={"kube_network_plugin": "flannel"}, edit={"c1": {"ip": "192.0.2.77"}})
    assert steps(halfway, corrected, RESUMED) == ["stopped-install", "cluster.yml"]


def test_a_node_can_be_replaced_while_the_install_is_unfinished():
    halfway = interrupted(ClusterState(), plan(ClusterState(), state("c1 w1"))[0], None)
    first, second = plan(halfway, state("c1 w1", edit={"c1": {"generation": 2}}))
    assert (first.steps, names(first.target.members), first.target.installed) == ((), ("w1",), False)
    assert [(step.playbook, step.hosts) for step in second.steps[1:]] == [("cluster.yml", ("w1", "c1"))]


def test_a_newer_record_is_refused_by_name():
    with pytest.raises(Refused, match=r"newer kubestrata \(record format 2"):
        ClusterRecord.decode(json.dumps({"format": 2, "something": "new"}))
