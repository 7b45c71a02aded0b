"""What Ansible itself makes of the rendered inventory."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from kubestrata.base.errors import SpecError, ToolError
from kubestrata.base.layout import EXAMPLES
from kubestrata.kubespray import inventory
from kubestrata.kubespray.checkout import Checkout
from kubestrata.lifecycle.declared import declared_state, playbook_files
from kubestrata.spec.kubespray import variables
from kubestrata.spec.load import load
from kubestrata.spec.project import Project
from tests.runner.recording import write_checkout


def as_ansible_sees(folder, *settings):
    spec = load(Project(EXAMPLES), "prod", settings)
    playbooks = dict.fromkeys(playbook_files(spec.cluster, spec.nodes), "")
    state = declared_state(
        spec.cluster, spec.nodes, release="2.32.0", playbooks=playbooks, secrets={}, local_machine=None
    )
    inventory.write(folder, inventory.render(state, state.members))
    argv = [Path(sys.executable).with_name("ansible-inventory"), "-i", folder / "inventory.ini", "--list"]
    return state, json.loads(subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, check=True).stdout)


def test_prod_has_its_groups_its_address_and_its_nodes_settings(tmp_path):
    _, seen = as_ansible_sees(tmp_path, "cluster.proxy={http: 'http://proxy:3128'}", "cluster.mirrors.files=http://m/")
    assert seen["kube_control_plane"]["hosts"] == seen["etcd"]["hosts"] == ["cp-1", "cp-2", "cp-3"]
    assert seen["kube_node"]["hosts"] == ["worker-01", "worker-03", "worker-04", "worker-05", "gpu-1"]
    assert seen["standalone"]["hosts"] == ["nfs"]
    hosts = seen["_meta"]["hostvars"]
    expected = {
        "ansible_host": "192.0.2.11",
        "ansible_user": "ubuntu",
        "etcd_member_name": "etcd-cp-1",
        "kube_version": "1.35.8",
        "auto_renew_certificates": True,
        "loadbalancer_apiserver": {"address": "192.0.2.10", "port": 6443},
        "kube_vip_address": "192.0.2.10",
        "kube_vip_arp_enabled": True,
        "kube_proxy_strict_arp": True,
        "kube_proxy_mode": "nftables",
        "supplementary_addresses_in_ssl_keys": ["k8s.example.net"],
        "https_proxy": "http://proxy:3128",
        "dl_k8s_io_url": "http://m/dl.k8s.io",
        "get_helm_url": "http://m/get.helm.sh",
    }
    assert {name: hosts["cp-1"][name] for name in expected} == expected
    assert (hosts["gpu-1"]["node_taints"], hosts["worker-01"]["node_labels"]["tier"]) == (
        ["gpu=true:NoSchedule"],
        "general",
    )
    assert json.loads((tmp_path / "extra_vars.json").read_text()) == {"download_retries": 6}


def test_the_planner_ranks_variables_as_ansible_does(tmp_path):
    """For each pair of groups, one variable that both set."""
    layers = {
        group: {f"v_{min(group, other)}_{max(group, other)}": group for other in variables.GROUPS}
        for group in variables.GROUPS
    }
    state, seen = as_ansible_sees(
        tmp_path,
        f"cluster.kubespray.group_vars={json.dumps(layers)}",
        "cluster.node_pools.cp.roles=[control-plane, etcd, worker]",
    )
    for member in state.members:
        ours = state.but(extra_vars={}).variables(member)
        assert ours == {name: seen["_meta"]["hostvars"][member.name][name] for name in ours}


def test_a_release_is_cloned_once_and_a_missing_one_is_explained(tmp_path, monkeypatch):
    monkeypatch.setenv("KUBESTRATA_CACHE", str(tmp_path / "cache"))
    write_checkout(tmp_path / "origin", tmp_path)
    url = (tmp_path / "origin").as_uri()
    assert Checkout.find(tmp_path, None, "2.31.0", url) is None
    with pytest.raises(ToolError, match=r"v2\.30\.0 could not be cloned"):
        Checkout.obtain(tmp_path, None, "2.30.0", url)
    first = Checkout.obtain(tmp_path, None, "2.31.0", url)
    (tmp_path / "origin").rename(tmp_path / "gone")
    assert Checkout.obtain(tmp_path, None, "2.31.0", url) == first
    assert (first.release, first.kubernetes_versions({})) == ("2.31.0", ["1.35.4", "1.34.3", "1.33.4"])


@pytest.mark.parametrize("scheme", ["", "https://", "http://"])
def test_only_a_registry_that_is_given_with_http_is_reached_without_tls(tmp_path, scheme):
    _, seen = as_ansible_sees(tmp_path, f"cluster.mirrors.registry={scheme}m.example.net:5000/all")
    values = seen["_meta"]["hostvars"]["cp-1"]
    assert values["kube_image_repo"] == "m.example.net:5000/all"
    plain = [(each["prefix"], each["mirrors"][0]["host"]) for each in values.get("containerd_registries_mirrors", [])]
    assert plain == [("m.example.net:5000", "http://m.example.net:5000")] * (scheme == "http://")


def test_a_list_of_mirrors_that_would_lose_the_plain_registry_is_refused(tmp_path):
    own = "cluster.kubespray.extra_vars.containerd_registries_mirrors=[{prefix: docker.io}]"
    with pytest.raises(SpecError, match=r'Add \{"prefix": "m:5000", "server": "http://m:5000"'):
        as_ansible_sees(tmp_path, "cluster.mirrors.registry=http://m:5000", own)
