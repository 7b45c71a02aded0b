"""What kubespray would write is told apart from what a node has, though facts are missing."""

import pytest

from kubestrata.kubespray.rewrites import Rewrites
from kubestrata.kubespray.sketch import GAP, differences, sketch
from kubestrata.kubespray.tasks import tasks_of
from kubestrata.lifecycle.adoption import adoption
from kubestrata.lifecycle.planner import plan
from kubestrata.lifecycle.state import ClusterState
from kubestrata.spec.kubespray.templates import VariableScope
from tests.lifecycle.states import applied, state

TEMPLATE = """\
{% set names = [] %}
{% for each in ports %}{% set _ = names.append(each) %}{% endfor %}
address: "{{ fact }}"
args:
{% for name, value in extra.items() %}
- name: {{ name }}
  value: "{{ value }}"
{% endfor %}
{% if fact == "RedHat" %}
- name: volume
  value: /etc/pki
{% endif %}
names:
{% for name in names %}
- {{ name }}
{% endfor %}
password: {{ password }}
"""
LIVE = 'address: "192.0.2.1"\nargs:\n- name: a\n  value: "1"\nnames:\n- x\n- y\npassword: marker\n'


@pytest.mark.parametrize(
    ("old", "new", "going", "coming"),
    [
        ("", "", [], []),
        ("\n", "\r\n# a comment\n", [], []),
        ("names:", "- name: volume\n  value: /etc/pki\nnames:", [], []),
        ('"1"', "2", ["args: a: 2"], ['args: a: "1"']),
        ("names:", "- name: b\n  value: c\nnames:", ["args: b: c"], []),
        ('address: "192.0.2.1"', "port: 1", ["port: 1"], ['address: "…"']),
        ("names:", "token: marker\nurl: http://me:marker@a\nnames:", ["token …", "url: http://…"], []),
    ],
)
def test_only_what_surely_differs_is_named(old, new, going, coming):
    scope = VariableScope({"extra": {"a": 1}, "ports": ["x"], "password": "<secret 1a>"})
    assert differences(sketch(TEMPLATE, scope), LIVE.replace(old, new)) == (going, coming)


def test_a_setting_that_the_file_lacks_is_named(root):
    def rewrites(**variables):
        cluster = applied(state("c1 w1", extra_vars=variables))
        return Rewrites(tasks_of(root), cluster, cluster.members[1])

    live = {path: text.replace(GAP, "x") for path, text in rewrites(kubelet_max_pods=250).files.items()}
    assert list(rewrites().differences(live)) == [
        "/etc/kubernetes/kubelet-config.yaml loses `maxPods: 250` and gets `maxPods: 110`"
    ]


def test_a_flag_that_was_edited_into_a_manifest_is_named(small):
    cluster = applied(state("c1"))
    rewrites = Rewrites(tasks_of(small), cluster, cluster.members[0])
    config = 'apiServer:\n  extraArgs:\n  - name: profiling\n    value: "False"\n'
    rewrites.files = {"/etc/kubernetes/kubeadm-config.yaml": config}
    manifest = "    - --secure-port=6443\n    - --profiling=False\n    - --oidc-client-id=me\n"
    found = rewrites.differences(rewrites.files | {"kube-apiserver": manifest})
    assert list(found) == ["kube-apiserver loses `--oidc-client-id=me`"]


def test_a_cluster_counts_as_rolled_once_every_node_was():
    adopted = adoption(ClusterState(), state("c1 w1")).target
    one = plan(adopted, state("c1 w1", edit={"w1": {"host_vars": {"kubelet_max_pods": 50}}}))[0].target
    every = plan(one, state("c1 w1", "1.33.7"))[0].target
    later = plan(every, state("c1 w1", "1.33.7"))[0].target
    assert [each.rolled for each in (adopted, one, every, later, applied(state("c1")))] == [False] * 2 + [True] * 3
