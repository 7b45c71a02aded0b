"""Nodes that Kubernetes knows by another name than the file does."""

import pytest

from kubestrata.base.errors import Refused
from kubestrata.lifecycle.planner import plan
from kubestrata.lifecycle.state import ClusterState
from kubestrata.spec.kubespray.naming import kubernetes_name
from tests.lifecycle.states import applied, state
from tests.runner.foreign import foreign_cluster
from tests.runner.recorder import NODES
from tests.runner.test_adoption import compare

NAME, KEEP = "kube_override_hostname", {"override_system_hostname": False}


@pytest.mark.parametrize(
    ("variables", "name"),
    [
        ({}, "w1.lan"),
        (KEEP, "w1.lan"),
        ({NAME: "W1.Example.net"}, "w1.example.net"),
        ({NAME: "{{ inventory_hostname_short }}.{{ site }}", "site": "example.net"}, "w1.example.net"),
        ({NAME: "{{ ansible_hostname }}"}, "w1"),
        ({NAME: "{{ inventory_hostname | replace('.', '-') }}"}, "w1-lan"),
        ({NAME: ""}, "w1.lan"),
        ({NAME: "{{ ansible_hostname }}", **KEEP}, None),
        ({NAME: "", "override_system_hostname": "no"}, None),
        ({NAME: "{{ ansible_fqdn }}"}, None),
    ],
)
def test_the_name_is_the_one_that_kubespray_gives_the_kubelet(variables, name):
    assert kubernetes_name("w1.lan", variables) == name


def test_a_node_that_could_not_be_found_again_does_not_join():
    with pytest.raises(Refused, match="what Kubernetes calls c1, w1 cannot be told"):
        plan(ClusterState(), state("c1 w1", group_vars={"all": {NAME: "{{ ansible_fqdn }}"}}))
    with pytest.raises(Refused, match="w2 and w1 would both be the Node w1"):
        plan(applied(state("c1 w1")), state("c1 w2", edit={"w2": {"host_vars": {NAME: "w1"}}}))


@pytest.mark.engine
def test_they_are_adopted_repaired_and_not_taken_for_gone(tmp_path):
    with foreign_cluster(tmp_path, domain=".example.net") as rec:
        with pytest.raises(Refused, match=r"Kubernetes calls w1 w1\.example\.net\. Set kube_override_hostname: w1\.ex"):
            compare(rec)
        rec.file["kubespray"]["group_vars"]["all"][NAME] = "{{ inventory_hostname }}.example.net"
        assert rec.up() == []

        rec.kube.patch(f"{NODES}/w1.example.net", {"metadata": {"labels": {"tier": "other"}}})
        assert rec.up() == []
        assert rec.node("w1.example.net")["metadata"]["labels"]["tier"] == "old"

        del rec.file["nodes"]["w1"]
        rec.tell("idle", "remove-node.yml")
        assert rec.up(code=1) == ["remove-node.yml w1"]
        assert "w1 is still a node of the cluster" in rec.said
