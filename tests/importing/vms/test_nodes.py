"""From Tofu's state to the cluster file."""

import copy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kubestrata.base.data import leaves
from kubestrata.base.errors import KubestrataError
from kubestrata.base.secrets import Secrets
from kubestrata.importing.draft import Draft, TofuResource
from kubestrata.importing.state import read_state
from kubestrata.importing.vms.nodes import import_vms
from kubestrata.importing.writing import as_yaml
from kubestrata.proxmox.api import ProxmoxApi
from kubestrata.proxmox.connection import ProxmoxConnection
from kubestrata.spec.load import load_file
from kubestrata.spec.vms.keys import UNKNOWN_ENDPOINT
from tests.proxmox.lab import IMAGE, KEY, OTHER_KEY
from tests.proxmox.tofu import PASSWORD, bpg, bpg_address, bpg_disk, bpg_nic, mac, telmate, write_state

BPG, TELMATE = "proxmox_virtual_environment_vm", "proxmox_vm_qemu"
VERSIONS = ("2.9", "3.0.1", "3.0.2", "3.0.2 with a list of disks")
DHCP = {"ip_config": [bpg_address("dhcp")]}


@pytest.fixture(autouse=True)
def _no_endpoint_of_the_user(monkeypatch):
    for name in ("PROXMOX_VE_ENDPOINT", "PM_API_URL"):
        monkeypatch.delenv(name, raising=False)


def loaded(draft):
    text = as_yaml({"cluster": draft.cluster})
    (draft.root / "lab.yaml").write_text(text)
    assert PASSWORD not in text + str(draft.left)
    return load_file(draft.root, "lab.yaml")


def imported(root, instances, nodes=None, sensitive=()):
    """`nodes` stands for an inventory. The result is a valid file."""
    draft = Draft("lab", root)
    if nodes:
        versions = {"kubernetes_version": "1.34.3", "kubespray": {"version": "2.30.0"}}
        draft.cluster = {"adopted": True, **versions, "ssh": {"user": "ops"}, "nodes": nodes}
    import_vms(draft, read_state(write_state(root, instances, sensitive)).resources)
    if draft.cluster:
        loaded(draft)
    return draft


def test_a_cluster_comes_out_short(tmp_path):
    big = {"cpu": {"cores": 8}, "memory": [{"dedicated": 16384, "floating": 0}]}
    instances = {
        f"module.control.{BPG}.node[0]": bpg(201, "k8s-cp-1"),
        **{
            f'module.workers.{BPG}.node["{name}"]': bpg(
                vm_id, name, "pve2", **big, disk=[bpg_disk(vm_id, "scsi0", 40), bpg_disk(vm_id, "scsi1", 100, 1)]
            )
            for vm_id, name in ((202, "worker-1"), (203, "worker-2"))
        },
        f"{BPG}.nfs": bpg(250, "NFS", cpu={"cores": 2}, tags=[], user="admin"),
        "proxmox_virtual_environment_pool.all": {"id": "all"},
    }
    nodes = {
        "cp-1": {"roles": ["control-plane", "etcd"], "ip": "127.0.1.11"},
        "worker-1": {"roles": ["worker"], "ip": "127.0.1.12"},
        "worker-2": {"roles": ["worker"], "ip": "127.0.1.13"},
    }
    draft = imported(tmp_path, instances, nodes)
    worker = {"host": "pve2", "memory": "16Gi", "disks": {"scsi1": {"size": "100Gi"}}}
    assert (draft.cluster["adopted"], draft.cluster["ssh"]) == (True, {"user": "ops", "public_keys": [KEY]})
    assert draft.cluster["proxmox"] == {
        **{"endpoint": UNKNOWN_ENDPOINT, "hosts": ["pve1", "pve2"], "template": 9000, "tags": ["k8s"]},
        **{"cores": 8, "cpu_type": "host", "memory": "8Gi", "disk": "40Gi"},
        "network": {"cidr": "127.0.1.0/24", "gateway": "127.0.1.1", "dns": ["127.0.1.2"]},
    }
    assert {name: node["vm"] for name, node in draft.cluster["nodes"].items()} == {
        "cp-1": {"id": 201, "name": "k8s-cp-1", "host": "pve1", "cores": 4},
        "worker-1": {"id": 202, **worker},
        "worker-2": {"id": 203, **worker},
        "nfs": {"id": 250, "name": "NFS", "host": "pve1", "cores": 2, "tags": []},
    }
    assert draft.cluster["nodes"]["nfs"].keys() == {"ip", "vm", "user"}
    assert [each.address for each in draft.taken] == list(instances)[:4]
    left = dict(draft.left)
    assert "its cloud-init password" in left[f"part of {BPG}.nfs"]
    assert "It stays with Tofu" in left["proxmox_virtual_environment_pool.all"]
    assert "cluster.proxmox.endpoint" in left["Proxmox's address"]
    with pytest.raises(KubestrataError, match="still a placeholder"):
        ProxmoxApi(ProxmoxConnection.of(loaded(draft).cluster.proxmox), Secrets("lab", {}), tmp_path)


@pytest.mark.parametrize("version", VERSIONS)
def test_each_layout_of_the_other_provider_gives_the_same_file(tmp_path, version):
    expected = imported(tmp_path, {f"{BPG}.a": bpg(201, "web", "pve2")}).cluster
    expected["proxmox"]["template"] = "ubuntu"
    assert imported(tmp_path, {f"{TELMATE}.a": telmate(version, 201, "web", "pve2")}).cluster == expected


def test_every_key_is_read(tmp_path):
    vm = bpg(
        201,
        "web",
        **{
            "bios": "ovmf",
            "machine": "q35",
            "pool_id": "k8s",
            "on_boot": False,
            "clone": [],
            "boot_order": ["virtio0"],
        },
        cpu={"sockets": 2},
        agent=[{"enabled": True}],
        memory=[{"dedicated": 3000, "floating": 1024}],
        disk=[
            bpg_disk(201, "scsi2", 5, 1, datastore_id="ceph", backup=False),
            bpg_disk(201, "scsi3", 1, path_in_datastore="vm-9999-pvc-1"),
            bpg_disk(201, "virtio0", 20, import_from="local:import/cloud.qcow2"),
            bpg_disk(201, "virtio1", 9, 2),
        ],
        network_device=[bpg_nic(201, vlan_id=20, mtu=1), bpg_nic(201, 1, bridge="vmbr1", firewall=True)],
        hostpci=[{"device": "hostpci0", "id": "", "mapping": "gpu", "pcie": True, "rombar": False}],
        seed={
            "ip_config": [bpg_address("127.0.1.11/25"), bpg_address("127.0.2.11/24")],
            "dns": [{"domain": "lab.example.net", "servers": []}],
            "vendor_data_file_id": "local:snippets/vendor.yaml",
        },
    )
    file = {"id": "local:import/cloud.qcow2", "datastore_id": "local", "checksum_algorithm": "sha256"}
    file |= {"url": IMAGE["url"], "checksum": IMAGE["sha256"]}
    draft = imported(tmp_path, {f"{BPG}.a": vm, "proxmox_virtual_environment_download_file.a": file})
    assert loaded(draft).nodes[0].vm.model_dump(mode="json", exclude_defaults=True) == {
        **{"id": 201, "image": IMAGE, "cores": 4, "cpu_type": "host", "memory": 3000, "disk": 20, "tags": ["k8s"]},
        **{"machine": "q35", "bios": "ovmf", "pool": "k8s", "on_boot": False},
        "vendor_data": "local:snippets/vendor.yaml",
        "disks": {"scsi2": {"size": 5, "storage": "ceph", "backup": False}},
        "network": {"vlan": 20, "mtu": 1, "cidr": "127.0.1.0/25", "domain": "lab.example.net"},
        "nics": {"net1": {"bridge": "vmbr1", "address": "127.0.2.11/24"}},
        "pci": {"hostpci0": {"mapping": "gpu", "pcie": True, "rombar": False}},
        "extra": {
            **{"cpu": {"sockets": 2}, "memory": {"floating": 1024}, "agent": {"enabled": True}},
            "network_devices": [{}, {"firewall": True}],
        },
    }
    assert "its disk scsi3, its disk virtio1" in dict(draft.left)[f"part of {BPG}.a"]


def test_nodes_are_matched_by_address_before_name(tmp_path):
    reported = {"ipv4_addresses": [["127.0.0.1"], ["127.0.1.77"]], "mac_addresses": ["00:00:00:00:00:00", mac(204)]}
    instances = {
        f"{BPG}.a": bpg(201, "b"),
        f"{BPG}.b": bpg(202, "a"),
        f"{BPG}.c": bpg(203, "C.lab.example.net", seed=DHCP),
        f"{BPG}.d": bpg(204, "other", seed=DHCP, **reported),
        f"{BPG}.e": bpg(205, "e"),
    }
    addresses = {"a": 11, "b": 12, "c": 33, "d": 77, "e": 99}
    nodes = {name: {"roles": ["control-plane", "etcd"], "ip": f"127.0.1.{last}"} for name, last in addresses.items()}
    draft = imported(tmp_path, instances, nodes)
    ids = {name: node.get("vm", {}).get("id") for name, node in draft.cluster["nodes"].items()}
    assert ids == {"a": 201, "b": 202, "c": 203, "d": 204, "e": None}
    assert "e is taken over as a machine without a VM" in dict(draft.left)[f"{BPG}.e"]
    assert "public_keys" not in draft.cluster["ssh"], "nothing says that e has the key"


LEFT = {
    "template": (bpg(202, "b", template=True), "is a template"),
    "stopped": (bpg(202, "b", started=False), "`up` would start it"),
    "no address": (bpg(202, "b", seed=DHCP), "has no address in the state"),
    "same id": (bpg(201, "b", seed={"ip_config": [bpg_address("127.0.1.50/24")]}), "has the id of a"),
    "same address": (bpg(202, "b", seed={"ip_config": [bpg_address("127.0.1.11/24")]}), "as a does"),
    "gateway": (bpg(202, "b", seed={"ip_config": [bpg_address("127.0.1.12/24", "127.0.9.1")]}), "is outside"),
    "gap": (bpg(202, "b", network_device=[None, bpg_nic(202, 1)]), "has a gap"),
    "tiny": (bpg(202, "b", memory=[{"dedicated": 128}]), "vm.memory: 128 MiB"),
    "malformed": ({"id": "202", "disk": 3}, "is not laid out as"),
}


@pytest.mark.parametrize(("attributes", "words"), LEFT.values(), ids=LEFT)
def test_a_vm_that_cannot_be_taken_is_named_and_keeps_no_other_out(tmp_path, attributes, words):
    draft = imported(tmp_path, {f"{BPG}.a": bpg(201, "a"), f"{BPG}.b": attributes})
    assert ([each.address for each in draft.taken], list(draft.cluster["nodes"])) == ([f"{BPG}.a"], ["a"])
    assert words in dict(draft.left)[f"{BPG}.b"]


def test_what_a_clone_inherited_is_not_made_up(tmp_path):
    draft = imported(tmp_path, {f"{BPG}.a": bpg(201, "a"), f"{BPG}.b": bpg(202, "b", memory=[], disk=[])})
    assert "does not hold the memory, disks" in " ".join(why for _, why in draft.left)


def test_a_vm_that_is_no_clone_has_the_providers_defaults(tmp_path):
    draft = imported(tmp_path, {f"{BPG}.a": bpg(201, "a", clone=[], memory=[]) | {"cpu": []}})
    vm = loaded(draft).nodes[0].vm
    assert (vm.cores, vm.cpu_type, vm.memory) == (1, "qemu64", 512)


def test_dns_settings_that_the_file_cannot_hold_stay_on_the_vm(tmp_path):
    odd = {"nameserver": "127.0.1.2 2001:db8::1", "searchdomain": "a.example.net b.example.net"}
    vms = {f"{TELMATE}.a": telmate("2.9", 201, "a", **odd), f"{TELMATE}.b": telmate("2.9", 202, "b", searchdomain=" ")}
    draft = imported(tmp_path, vms)
    networks = [node.vm.network for node in loaded(draft).nodes]
    assert [(list(map(str, each.dns)), each.domain) for each in networks] == [([], None), (["127.0.1.2"], None)]
    assert "its name servers, its search domains" in dict(draft.left)[f"part of {TELMATE}.a"]


def test_a_node_without_a_vm_in_the_state_is_named(tmp_path):
    nodes = {"m": {"roles": ["control-plane", "etcd"], "ip": "127.0.1.50"}}
    draft = imported(tmp_path, {f"{TELMATE}.a": telmate("2.9", 201, "a", ipconfig0="", ssh_host="127.0.1.60")}, nodes)
    assert draft.cluster["nodes"]["a"]["ip"] == "127.0.1.60"
    assert "as a machine without a VM" in dict(draft.left)["the VM of m"]


def test_sensitive_values_are_never_written(tmp_path):
    vm = {f"{TELMATE}.a": telmate("3.0.2", 201, "a", user="hidden-user", ssh_private_key="hidden-key")}
    draft = imported(tmp_path, vm, sensitive=[("sshkeys",), ("ciuser",), ("ssh_private_key",)])
    assert "ssh" not in draft.cluster
    assert "hidden" not in f"{draft.cluster} {draft.left}"
    assert {"the user of a", "the VMs' SSH keys"} < dict(draft.left).keys()
    draft = imported(tmp_path, vm, sensitive=[("ipconfig0",)])
    assert (draft.cluster, draft.taken) == ({}, [])
    assert "nonsensitive()" in draft.left[0][1]


def test_no_machine_is_given_a_key_that_it_lacks(tmp_path):
    vms = {f"{TELMATE}.a": telmate("2.9", 201, "a", key=f"{OTHER_KEY}\n{KEY}"), f"{BPG}.b": bpg(202, "b")}
    assert imported(tmp_path, vms).cluster["ssh"]["public_keys"] == [KEY]


def test_the_endpoint_comes_from_the_providers_block_or_variables(tmp_path, monkeypatch):
    def found():
        proxmox = imported(tmp_path, {f"{BPG}.a": bpg(201, "a")}).cluster["proxmox"]
        return proxmox["endpoint"], proxmox.get("insecure", False)

    block = 'provider "proxmox" {\n  # endpoint = "https://old.example.net"\n  %s\n  insecure = true\n}\n'
    monkeypatch.setenv("PM_API_URL", "https://a.example.net:8006/api2/json")
    assert found() == ("https://a.example.net:8006", False)
    (tmp_path / "main.tf").write_text(block % "endpoint = var.url")
    (tmp_path / "terraform.tfvars").write_text('url = "https://b.example.net:8006/"\n')
    assert found() == ("https://b.example.net:8006", True)
    (tmp_path / "main.tf").write_text(block % 'pm_api_url = "${var.url}api2/json"')
    assert found() == ("https://b.example.net:8006", True)
    (tmp_path / "second.tf").write_text(block % 'pm_api_url = "https://c.example.net:8006"')
    assert found() == (UNKNOWN_ENDPOINT, False)


SAMPLES = [(BPG, bpg(202, "b")), *((TELMATE, telmate(version, 202, "b")) for version in VERSIONS)]
JUNK = st.sampled_from([None, "", "x y", "${var.a}", "1e999", "ip=1/2", -1, 0, 10**30, 0.5, True, [], [None], [3], {}])


@settings(max_examples=150)
@given(data=st.data())
def test_any_state_gives_a_valid_file(tmp_path, data):
    kind, values = copy.deepcopy(data.draw(st.sampled_from(SAMPLES)))
    paths = sorted({path[:end] for path, _ in leaves(values) for end in range(1, len(path) + 1)}, key=str)
    *parents, last = data.draw(st.sampled_from(paths))
    holder = values
    for part in parents:
        holder = holder[part]
    holder[last] = data.draw(JUNK)
    draft = Draft("lab", tmp_path)
    state = tmp_path / "terraform.tfstate"
    import_vms(draft, [TofuResource(state, "b", kind, values), TofuResource(state, "a", BPG, bpg(201, "a"))])
    assert "a" in [node.name for node in loaded(draft).nodes]
    assert "b" in [each.address for each in draft.taken] or "b" in dict(draft.left)
