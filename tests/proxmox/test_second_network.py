"""Nodes whose address in the cluster is on a second network device."""

import pytest
import yaml

from kubestrata.base.errors import Refused, SpecError
from kubestrata.drift.machines import observe_machines
from kubestrata.importing.move import make_draft
from kubestrata.kubespray import inventory
from kubestrata.lifecycle.declared import declared_state
from tests.proxmox.mocks import apply, declare
from tests.proxmox.tofu import bpg_nic, live, mac, telmate, write_state
from tests.support.state import snapshot

VM = "node_pools.web.vm"
SECOND = {"net1": {"bridge": "vmbr1", "address": "127.0.2.11/24"}}


@pytest.fixture
def pool(lab):
    lab.pool("web", 2, first_ip="127.0.2.11", vm={"network": {"address": "127.0.1.11/24"}, "nics": SECOND})
    return lab


def host_vars(spec, name):
    state = declared_state(spec.cluster, spec.nodes, release=None, playbooks={}, secrets={}, local_machine=None)
    found = yaml.safe_load(inventory.render(state, state.members)[f"host_vars/{name}.yml"])
    return found["ansible_host"], found["ip"]


def links(lab, name):
    return [each["ipv4"] for each in declare(lab).inputs[f"vm/{name}"]["initialization"]["ipConfigs"]]


def test_each_device_gets_its_address_and_ssh_goes_to_the_first(pool):
    assert links(pool, "web-2") == [{"address": "127.0.1.12/24", "gateway": "127.0.1.1"}, {"address": "127.0.2.12/24"}]
    assert host_vars(pool.spec, "web-2") == ("127.0.1.12", "127.0.2.12")


def test_a_first_device_with_dhcp_takes_no_gateway_and_no_ssh(pool):
    pool.edit({f"{VM}.network.address": "dhcp", f"{VM}.nics.net1.gateway": "127.0.2.1"})
    assert links(pool, "web-2") == [{"address": "dhcp"}, {"address": "127.0.2.12/24", "gateway": "127.0.2.1"}]
    assert host_vars(pool.spec, "web-2") == ("127.0.2.12", "127.0.2.12")


FAULTS = [
    ({f"{VM}.network": None}, "web-1 has its ip on both net0 and net1"),
    ({f"{VM}.nics": None}, "no network device of web-1 has its ip, 127.0.2.11"),
    ({"adopted": True, "nodes.web-2.ip": "127.0.2.99"}, "no network device of web-2 has its ip"),
    ({f"{VM}.network.address": "127.0.1.1/24"}, "127.0.1.1/24 on net0, which is no free address"),
    ({f"{VM}.network.address": "127.0.3.11/24"}, "the gateway 127.0.1.1 is outside 127.0.3.0/24"),
    ({f"{VM}.network.address": "127.0.2.11/24"}, "is the ip of web-1"),
    ({f"{VM}.network.address": "auto"}, "network.address"),
    ({f"{VM}.nics.net1.gateway": "127.0.3.1"}, "needs a static address in the network of its gateway"),
    ({"nodes.a": {"ip": "127.0.1.12"}}, "web-2 has the address 127.0.1.12, as a does"),
]


@pytest.mark.parametrize(("edit", "words"), FAULTS, ids=[words for _, words in FAULTS])
def test_a_mistake_is_named(pool, edit, words):
    pool.edit(edit)
    with pytest.raises(SpecError) as raised:
        pool.spec  # noqa: B018
    assert words in str(raised.value)


def test_drift_names_the_device_whose_address_changed(pool, pve):
    saved = apply(pool, pve)
    assert observe_machines(pool.spec, pool.secrets, snapshot(saved)) == []
    pve.guests[201].config |= {"ipconfig0": "ip=127.0.1.99/24,gw=127.0.1.1", "ipconfig1": "ip=127.0.2.99/24"}
    found = observe_machines(pool.spec, pool.secrets, snapshot(saved))
    assert [(each.field, each.declared, each.live) for each in found] == [
        ("network.address", "127.0.1.11/24", "127.0.1.99/24"),
        ("nics.net1.address", "127.0.2.11/24", "127.0.2.99/24"),
    ]


def test_the_address_that_ssh_uses_does_not_move_under_a_running_vm(pool, pve):
    saved = apply(pool, pve)
    pool.edit({"nodes.web-1.vm.network.address": "127.0.1.50/24"})
    with pytest.raises(Refused, match=r"SSH would go to 127\.0\.1\.50, which web-1 gets only when it restarts"):
        declare(pool, saved)
    pool.edit({"nodes.web-1.ssh_address": "127.0.2.11"})
    assert (
        declare(pool, saved).inputs["vm/web-1"]["initialization"]["ipConfigs"][0]["ipv4"]["address"] == "127.0.1.50/24"
    )


@pytest.mark.engine
def test_the_provider_sets_both_devices_and_then_finds_nothing_to_do(engine_lab, pve):
    lab, nics = engine_lab, {"net1": SECOND["net1"] | {"gateway": "127.0.2.1"}}
    lab.pool("web", 1, first_ip="127.0.2.11", vm={"network": {"address": "dhcp"}, "nics": nics})
    lab.site.up()
    given = [set(pve.guests[201].config[f"ipconfig{number}"].split(",")) for number in (0, 1)]
    assert (given, lab.fields()) == ([{"ip=dhcp"}, {"ip=127.0.2.11/24", "gw=127.0.2.1"}], {})


INVENTORY = """
cp1 ansible_host=127.0.1.11 ip=127.0.2.11
w1 ansible_host=127.0.1.12 ip=127.0.2.12
w2 ansible_host=127.0.2.13
[kube_control_plane]
cp1
[etcd]
cp1
[kube_node]
w[1:2]
[all:vars]
kube_version=1.34.3
"""


def test_such_vms_are_imported_and_adopted_as_they_are(lab, pve, tmp_path):
    addresses = {
        "cp1": {"ipconfig0": "ip=dhcp", "ipconfig1": "ip=127.0.2.11/24"},
        "w1": {"ipconfig0": "ip=127.0.1.12/24,gw=127.0.1.1", "ipconfig1": "ip=127.0.2.12/24"},
        "w2": {"ipconfig0": "ip=127.0.1.13/24", "ipconfig1": "ip=127.0.2.13/24,gw=127.0.2.1"},
    }
    instances = {}
    for vm_id, (name, given) in enumerate(addresses.items(), 201):
        devices = [bpg_nic(vm_id, id=0), bpg_nic(vm_id, 1, id=1, bridge="vmbr1")]
        instances[f"proxmox_vm_qemu.{name}"] = telmate("3.0.2", vm_id, name, network=devices, **given)
        live(pve, vm_id, name, net1=f"virtio={mac(vm_id, 1)},bridge=vmbr1", **given)
    (tmp_path / "hosts.ini").write_text(INVENTORY)
    sources = {"inventory": tmp_path / "hosts.ini", "states": [write_state(tmp_path / "tofu", instances)]}
    lab.cluster = make_draft("lab", lab.site.root, **sources).cluster
    lab.edit({f"proxmox.{key}": lab.proxmox[key] for key in ("endpoint", "ca_file")})
    assert [[f"{address} {gateway}" for address, gateway in node.links.values()] for node in lab.spec.nodes] == [
        ["dhcp None", "127.0.2.11/24 None"],
        ["127.0.1.12/24 127.0.1.1", "127.0.2.12/24 None"],
        ["127.0.1.13/24 None", "127.0.2.13/24 127.0.2.1"],
    ]
    assert [host_vars(lab.spec, name)[0] for name in addresses] == ["127.0.1.11", "127.0.1.12", "127.0.2.13"]
    assert [declare(lab).requests[f"vm/{name}"].importId for name in addresses] == ["pve1/201", "pve1/202", "pve1/203"]
    pve.guests[201].config["ipconfig1"] = "ip=127.0.2.99/24"
    with pytest.raises(Refused, match=r"nics\.net1\.address is 127\.0\.2\.99/24, not 127\.0\.2\.11/24"):
        declare(lab)
