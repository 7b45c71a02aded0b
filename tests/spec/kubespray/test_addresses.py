"""An API address or a pod range that cannot work is refused, and one that can is not."""

import pytest

from kubestrata.base.errors import SpecError
from kubestrata.base.layout import EXAMPLES
from kubestrata.spec.load import load, load_file
from kubestrata.spec.project import Project

VARS = "cluster.kubespray.extra_vars"
FAR = "cluster.api.address=198.51.100.10"
RECIPE = [
    "cluster.api=null",
    f"{VARS}={{kube_vip_enabled: true, kube_vip_controlplane_enabled: true, kube_vip_arp_enabled: true}}",
    f"{VARS}.loadbalancer_apiserver={{address: '{{{{ kube_vip_address }}}}', port: 6443}}",
]
FLANNEL = "cluster.network.plugin=flannel"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ([FAR], r"198\.51\.100\.10 lies outside the network of cp-1, 192\.0\.2\.0/24"),
        ([FAR, f"{VARS}.kube_vip_interface=eth0"], "lies outside"),
        (["cluster.api.address=192.0.2.1"], "is the gateway"),
        (["cluster.api.address=192.0.2.255"], "first or last address"),
        ([*RECIPE, f"{VARS}.kube_vip_address=198.51.100.10"], "lies outside"),
        (RECIPE, r"loadbalancer_apiserver\.address is \{\{ kube_vip_address \}\}, which only a run could resolve"),
        ([f"{VARS}.kube_apiserver_port=\"{{{{ lookup('env', 'P') }}}}\""], "kube_apiserver_port is"),
        (["cluster.nodes.cp-1.host_vars.access_ip='{{ ansible_eth1.ipv4.address }}'"], "needs this address"),
        ([FLANNEL, "cluster.network.pods=10.233.64.0/22"], r"room for 4 of the 8 nodes.* a /21 or wider"),
        ([FLANNEL, "cluster.network.pods=10.233.64.0/25"], "room for 0 of the 8 nodes"),
        (["cluster.network.pods=10.233.64.0/24"], r"room for 4 of the 8 nodes, which take a /26"),
    ],
)
def test_what_cannot_work_is_refused(settings, message):
    with pytest.raises(SpecError, match=message):
        load(Project(EXAMPLES), "prod", settings)


@pytest.mark.parametrize(
    "settings",
    [
        [FAR, "cluster.api.provider=external"],
        [FAR, f"{VARS}.kube_vip_bgp_enabled=true"],
        [FAR, f"{VARS}.kube_vip_interface=eth0.20"],
        [*RECIPE, f"{VARS}.kube_vip_address=192.0.2.10"],
        [f"{VARS}={{vip: 192.0.2.10, kube_vip_address: '{{{{ vip }}}}'}}"],
        [FLANNEL, "cluster.network.pods=10.233.64.0/21"],
        [FLANNEL, "cluster.network.pods=10.233.64.0/22", f"{VARS}.kube_network_node_prefix=25"],
        ["cluster.network.pods=10.233.64.0/23"],
        ["cluster.network.pods=10.233.64.0/24", f"{VARS}.calico_ipam_strictaffinity=false"],
    ],
)
def test_what_can_work_is_accepted(settings):
    assert load(Project(EXAMPLES), "prod", settings).warnings == ()


@pytest.mark.parametrize(("address", "warned"), [("192.0.3.10", False), ("198.51.100.10", True)])
def test_an_existing_machine_may_have_networks_that_the_file_does_not_know(tmp_path, address, warned):
    (tmp_path / "a.yaml").write_text(
        f"cluster: {{kubernetes_version: 1.34.3, kubespray: {{version: 2.31.0}}, api: {{address: {address}}},"
        " nodes: {n1: {roles: [control-plane, etcd], ip: 192.0.2.11}}}"
    )
    said = [str(each) for each in load_file(tmp_path, "a.yaml", ()).warnings]
    assert ["seems to lie outside" in each for each in said] == [True] * warned
