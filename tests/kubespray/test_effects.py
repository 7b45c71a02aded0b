"""A changed variable is applied by the steps that the plan picks, or is refused.

The cases run on a small checkout of our own, and on the real one in KUBESPRAY_DIR if that is set.
"""

import pytest
import yaml

from kubestrata.base.errors import Refused
from kubestrata.kubespray.effects import effects_of
from kubestrata.lifecycle.difference import ClusterDifference
from kubestrata.lifecycle.planner import plan
from kubestrata.lifecycle.record import Progress
from kubestrata.lifecycle.sequence import Conditions
from kubestrata.lifecycle.state import ClusterState
from kubestrata.spec.load import load_file
from kubestrata.updates.variables import judge
from tests.lifecycle.states import RESUMED, applied, interrupted, state

ROLL, INSTALL, LEFT = "upgrade-cluster.yml", "cluster.yml", "leftovers.yml c1 w1"
DROP_IN = "/etc/systemd/system/containerd.service.d/http-proxy.conf"
PROXY = {"http_proxy": "http://a:3128", "https_proxy": "http://a:3128"}
METALLB = {"metallb_enabled": True, "metallb_namespace": "metallb-system"}


def sysctls(**values):
    return {"additional_sysctl": [{"name": name, "value": value} for name, value in values.items()]}


def mirrors(*hosts):
    return {"containerd_registries_mirrors": [{"prefix": host, "mirrors": []} for host in hosts]}


def update(root, current, desired, conditions=None):
    effects = effects_of(ClusterDifference(current, desired), root)
    return plan(current, desired, Conditions(resumed=bool(conditions), effects=effects))[0]


def steps(planned):
    shown = (step for step in planned.steps if step.playbook.endswith(".yml"))
    return [" ".join([s.playbook, *s.limit]) for s in shown if not s.playbook.endswith(("snapshot.yml", "facts.yml"))]


def everywhere(variables):
    return state("c1 w1", group_vars={"all": variables})


APPLIED = {
    "a kubelet's setting": ({}, {"kubelet_max_pods": 50}, [ROLL]),
    "a default written out": ({}, {"kubelet_max_pods": 110}, []),
    "through a variable of one's own": (
        {"kubelet_max_pods": "{{ mine | ansible.builtin.int }}", "mine": 50},
        {"kubelet_max_pods": "{{ mine | ansible.builtin.int }}", "mine": 60},
        [ROLL],
    ),
    "by a name that is put together": ({}, {"kube_memory_reserved": "1Gi"}, [ROLL]),
    "a role that only cluster.yml has": ({}, {"gateway_api_enabled": True}, [INSTALL]),
    "both playbooks": ({}, {"gateway_api_enabled": True, "kubelet_max_pods": 50}, [ROLL, INSTALL]),
    "an add-on": ({}, METALLB, [INSTALL]),
    "a setting of an add-on that is off": ({}, {"metallb_speaker_enabled": False}, []),
    "a name that kubespray does not know": ({}, {"kubelet_max_podz": 50}, []),
    "a switch whose file does nothing alone": ({"kubernetes_audit": True}, {}, [ROLL]),
    "a proxy set": ({}, PROXY, [ROLL]),
    "a proxy changed": (PROXY, {"http_proxy": "http://b:3128"}, [LEFT, ROLL]),
    "a registry dropped": (mirrors("a", "b"), mirrors("a"), [LEFT, ROLL]),
    "a sysctl changed": (sysctls(a=1), sysctls(a=2), [ROLL]),
    "a file that nothing reloads": ({}, {"kube_scheduler_profiles": [{"a": "b"}]}, [ROLL, "reload.yml c1"]),
}


@pytest.mark.parametrize("name", APPLIED)
def test_a_change_gets_the_steps_that_apply_it(root, name):
    old, new, expected = APPLIED[name]
    planned = update(root, applied(everywhere(old)), everywhere(new))
    assert (steps(planned), planned.target.unfinished) == (expected, ())


REFUSED = {
    "an add-on switched off": (METALLB, {}, "metallb_enabled: what the role kubernetes-apps/metallb installed stays"),
    "a part of one": (METALLB, METALLB | {"metallb_speaker_enabled": False}, "DaemonSet metallb-system/speaker"),
    "a sysctl dropped": (sysctls(a=1, b=1), sysctls(a=1), "the sysctl b stays set"),
    "a timer": ({}, {"auto_renew_certificates": False}, r"the unit k8s-certs-renew\.timer stays enabled"),
    "read only in a join": ({}, {"kubeadm_join_phases_skip": ["preflight"]}, "only when a node is installed"),
    "outranked": ({}, {"kube_service_subnets": "10.1.0.0/18"}, r"Move it to kubespray\.extra_vars"),
    "a name dropped": ({"supplementary_addresses_in_ssl_keys": ["a.example.net"]}, {}, r"keeps a\.example\.net"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_change_that_nothing_applies_is_refused_with_a_way_out(root, name):
    old, new, cause = REFUSED[name]
    with pytest.raises(Refused, match=rf"{cause}.*kubespray\.applied_by_hand"):
        update(root, applied(everywhere(old)), everywhere(new))


def test_a_variable_counts_where_its_hosts_read_it(root):
    def on_worker(**variables):
        return state("c1 w1 w2", edit={"w2": {"host_vars": variables}})

    assert steps(update(root, applied(on_worker()), on_worker(kubelet_max_pods=50))) == [f"{ROLL} w2"]
    with pytest.raises(Refused, match="not read on w2, but on c1"):
        update(root, applied(on_worker()), on_worker(**METALLB))
    assert steps(update(root, applied(on_worker(**METALLB)), on_worker())) == []


def test_a_removed_proxy_is_taken_away_and_comes_back_if_the_file_is_reverted(root):
    current = applied(everywhere(PROXY))
    planned = update(root, current, everywhere({}))
    assert planned.steps[0].vars == {
        "kubestrata_files": {"c1": [DROP_IN], "w1": [DROP_IN]},
        "kubestrata_proxied": ["c1", "w1"],
    }
    halfway = interrupted(current, planned, Progress(started=1, done=1))
    assert steps(update(root, halfway, everywhere({}), RESUMED)) == [LEFT, ROLL]
    assert steps(update(root, halfway, everywhere(PROXY), RESUMED)) == [ROLL]


@pytest.mark.parametrize(
    ("variables", "restarted"),
    [
        ({"calico_cni_log_file_path": "/var/log/cni.log"}, True),
        ({"calico_node_cpu_limit": 2}, False),
        ({"ndots": 3}, False),
    ],
)
def test_an_add_on_is_restarted_if_only_its_config_map_changes(root, variables, restarted):
    planned = update(root, applied(everywhere({})), everywhere(variables))
    ends = [mark for step in planned.steps if step.playbook == "restart-add-ons" for mark in step.ends]
    assert ends == ["rollout:daemonsets/kube-system/calico-node"] * restarted


def test_a_restart_that_is_still_due_outlasts_a_failure(root):
    current, desired = applied(everywhere({})), everywhere({"kube_scheduler_profiles": [{"a": "b"}]})
    planned = update(root, current, desired)
    count = len(planned.steps)
    halfway = interrupted(current, planned, Progress(started=count - 1, done=count - 1))
    assert steps(update(root, halfway, desired, RESUMED)) == ["reload.yml c1"]


@pytest.fixture
def judged(small, tmp_path):
    def judged(current: ClusterState, desired: ClusterState, *by_hand):
        node = {"roles": ["control-plane", "etcd"], "ip": "192.0.2.11"}
        source = {"path": str(small), "applied_by_hand": list(by_hand)}
        cluster = {"kubernetes_version": "1.33.4", "kubespray": source, "nodes": {"c1": node}}
        (tmp_path / "a.yaml").write_text(yaml.safe_dump({"cluster": cluster}))
        effects, notes = judge(load_file(tmp_path, "a.yaml", ()), current, desired)
        return steps(plan(current, desired, Conditions(effects=effects))[0]), " ".join(notes)

    return judged


def test_the_file_can_take_a_change_upon_itself(judged):
    taken, notes = judged(applied(everywhere(METALLB)), everywhere({}), "metallb_enabled")
    assert (taken, "metallb_enabled is left to you" in notes) == ([], True)
    assert "Remove metallb_enabled from" in judged(applied(everywhere({})), everywhere({}), "metallb_enabled")[1]


def test_a_playbook_of_ones_own_runs_again_for_a_variable_that_it_mentions(judged, tmp_path):
    (tmp_path / "nfs.yml").write_text("- {hosts: all, tasks: [{debug: {var: share}}]}")

    def with_variables(**variables):
        return state("c1 m1", edit={"m1": {"before": {"nfs.yml": "1"}}}, extra_vars=variables)

    assert judged(applied(with_variables(share=1)), with_variables(share=2)) == (["nfs.yml m1"], "")
    taken, notes = judged(applied(with_variables()), with_variables(other=1))
    assert (taken, "No running node keeps anything of other" in notes) == ([], True)
