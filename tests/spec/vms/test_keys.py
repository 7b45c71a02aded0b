"""The VMs' keys, offline."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubestrata.base.errors import SpecError
from kubestrata.proxmox import upkeep
from kubestrata.spec.cluster import Cluster
from kubestrata.spec.load import load_file
from kubestrata.spec.nodes import expand
from kubestrata.spec.scaffold import write_project
from tests.proxmox.lab import IMAGE, OTHER_KEY

VM = "node_pools.web.vm"


@pytest.fixture
def lab(lab):
    lab.pool("web", 2)
    return lab


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        ("memory", 4096, 4096),
        ("memory", "4G", 4096),
        ("memory", "1.5Gi", 1536),
        ("disk", 40, 40),
        ("disk", "2TiB", 2048),
    ],
)
def test_sizes_read_as_in_proxmox(lab, key, text, value):
    lab.edit({f"{VM}.{key}": text})
    assert getattr(lab.spec.nodes[0].vm, key) == value


FAULTS = [
    ({f"{VM}.memory": 8}, "did you mean 8Gi?"),
    ({f"{VM}.disk": "1500Mi"}, "not a whole number of GiB"),
    ({f"{VM}.disks.scsi0.size": 1}, "a slot from scsi1"),
    ({f"{VM}.disks.scsi1": {"size": 1, "filesystem": "xfs"}}, "no effect without mount"),
    ({f"{VM}.disks": {f"scsi{n}": {"size": 1, "mount": "/srv"} for n in (1, 2)}}, "shares /srv"),
    ({f"{VM}.disks.scsi1": {"size": 1, "mount": "/a b"}}, "an absolute path"),
    ({f"{VM}.nics.net2.bridge": "vmbr1"}, "Use the slots net1"),
    ({f"{VM}.nics": {"net1": {"bridge": "a"}, "net2": {"bridge": "b", "address": "127.0.2.1/24"}}}, "must come first"),
    ({f"{VM}.nics.net1": {"bridge": "a", "address": "127.0.1.12/24"}}, "web-1 has the address 127.0.1.12, as web-2"),
    ({f"{VM}.pci.hostpci0": {"mapping": "gpu", "pcie": True}}, "needs machine: q35"),
    ({f"{VM}.id": 300}, "Use first_vm_id"),
    ({f"{VM}.host": "pve1", "node_pools.web.hosts": ["pve2"]}, "no effect with vm.host"),
    ({"node_pools.web.first_vm_id": None}, "needs first_vm_id"),
    ({VM: None}, "first_vm_id: has no effect without vm"),
    ({"nodes.a": {"ip": "127.0.1.50", "vm": {"id": 202}}}, "a has the VM id 202, as web-2 does"),
    ({"nodes.a": {"ip": "127.0.1.50", "vm": {}}}, "needs id"),
    ({"nodes.web-1.ip": "127.0.9.1"}, "no free address in 127.0.1.0/24"),
    ({"nodes.web-1.ip": "127.0.1.1"}, "no free address in 127.0.1.0/24"),
    ({"proxmox.network.gateway": "127.0.9.1"}, "is outside 127.0.1.0/24"),
    ({"proxmox.network": None}, "needs cidr"),
    ({"proxmox.template": None}, "needs template"),
    ({"proxmox.template": {"pve1": 9000}}, "names none for pve2, pve3"),
    ({"proxmox.image": IMAGE}, "both template and image"),
    ({f"{VM}.image": IMAGE | {"url": "https://example.net/a.qcow2.xz"}}, "uncompressed"),
    ({"proxmox.endpoint": "http://127.0.0.1:8006"}, "a URL such as https://"),
    ({"proxmox.ca_file": "Pulumi.yaml"}, "not a PEM file"),
    ({"proxmox.insecure": True}, "no effect with insecure"),
    ({"proxmox": None}, "needs cluster.proxmox"),
    ({"ssh.public_keys": None}, "nobody could log in"),
    ({f"{VM}.extra.reboot_after_update": True}, "extra.reboot_after_update: is fixed"),
    ({f"{VM}.extra.clone.retries": 3}, "is set by vm.template"),
    ({f"{VM}.extra.disks": [{"interface": "scsi0", "size": 1}]}, "disks[0].size: is set by vm.disk"),
    ({f"{VM}.extra.disks": [{"interface": "scsi4", "ssd": True}]}, "scsi4 is no disk of this VM"),
    ({f"{VM}.extra.disks": [{"ssd": True}]}, "needs interface"),
    ({f"{VM}.extra.disks": {"ssd": True}}, "must be a list"),
    ({f"{VM}.extra.network_devices": [{}, {"queues": 2}]}, "Declare them under vm.nics"),
    ({f"{VM}.extra.cpu.socket": 2}, "Did you mean sockets?"),
    ({f"{VM}.extra.cpu.sockets": "two"}, "must be a whole number"),
    ({f"{VM}.extra.cpu": 2}, "must be a mapping"),
    ({f"{VM}.extra.cpu.flags": ["+aes", 1]}, "flags[1]: must be text"),
]


@pytest.mark.parametrize(("edit", "words"), FAULTS, ids=[words for _, words in FAULTS])
def test_a_mistake_is_named_with_its_place(lab, edit, words):
    lab.edit(edit)
    with pytest.raises(SpecError) as raised:
        lab.spec  # noqa: B018
    assert any(words in str(fault) and fault.line for fault in raised.value.faults), raised.value


def test_a_node_lays_its_keys_over_the_pools_and_the_sites(lab):
    lab.edit({"proxmox.cores": 8, "proxmox.network.vlan": 7, f"{VM}.image": IMAGE, f"{VM}.network.mtu": 9000})
    lab.edit({"nodes.web-2.vm": {"template": 9001, "network": {"vlan": 8}}})
    first, second = (node.vm for node in lab.spec.nodes)
    assert (first.template, first.image.url, first.cores, first.network.vlan) == (None, IMAGE["url"], 8, 7)
    assert (second.template, second.image, second.cores, second.id) == ("9001", None, 8, 202)
    assert (second.network.vlan, second.network.mtu, str(second.network.cidr)) == (8, 9000, "127.0.1.0/24")


@given(counts=st.tuples(*[st.integers(0, 9)] * 4), retired=st.sets(st.integers(1, 9)), swapped=st.booleans())
def test_no_change_of_a_pool_renames_readdresses_or_moves_another_node(counts, retired, swapped):
    def identities(a, b, retired=(), order=1):
        vm = {"nics": {"net1": {"bridge": "vmbr1", "address": "127.0.2.1/24"}}}
        pools = {
            "a": {"count": a, "first_ip": "127.0.1.10", "first_vm_id": 100, "vm": vm, "retired": retired},
            "b": {"count": b, "first_ip": "127.0.1.50", "first_vm_id": 200, "vm": {}},
        }
        proxmox = {"endpoint": "https://127.0.0.1", "hosts": ["x", "y", "z"]}
        cluster = Cluster.model_validate({"proxmox": proxmox, "node_pools": dict(list(pools.items())[::order])})
        return {node.name: (node.ip, node.vm.id, node.vm.host, node.vm.nics) for node in expand(cluster, [])}

    before = identities(*counts[:2])
    after = identities(*counts[2:], [f"a-{n}" for n in retired if n <= counts[2]], -1 if swapped else 1)
    assert all(before[name] == after[name] for name in before.keys() & after.keys())


@pytest.mark.parametrize(
    ("edit", "restarts"),
    [
        ({f"{VM}.memory": "8Gi"}, True),
        ({f"{VM}.cores": 3}, True),
        ({f"{VM}.cpu_type": "host"}, True),
        ({f"{VM}.machine": "q35"}, True),
        ({f"{VM}.bios": "ovmf"}, True),
        ({f"{VM}.pci.hostpci0.mapping": "gpu"}, True),
        ({f"{VM}.nics.net1.bridge": "vmbr1"}, True),
        ({"proxmox.network.mtu": 9000}, True),
        ({"proxmox.network.dns": ["127.0.1.2"]}, True),
        ({"proxmox.network.gateway": "127.0.1.2"}, True),
        ({f"{VM}.extra.cpu.sockets": 2}, True),
        ({f"{VM}.extra.disks": [{"interface": "scsi0", "aio": "native"}]}, True),
        ({f"{VM}.memory": "4G"}, False),
        ({f"{VM}.disk": 99, f"{VM}.disks.scsi1.size": 1}, False),
        ({f"{VM}.tags": ["a"], f"{VM}.pool": "k8s", f"{VM}.on_boot": False, f"{VM}.host": "pve3"}, False),
        ({"proxmox.network.vlan": 9, "proxmox.template": "newer", "ssh.public_keys": [OTHER_KEY]}, False),
        ({f"{VM}.extra": {"protection": True, "disks": [{"interface": "scsi0", "speed": {"read": 9}}]}}, False),
    ],
)
def test_only_what_needs_a_restart_asks_for_one(lab, edit, restarts):
    before = upkeep.restart_digest(lab.spec.cluster, lab.spec.nodes[0])
    lab.edit(edit)
    assert (upkeep.restart_digest(lab.spec.cluster, lab.spec.nodes[0]) != before) == restarts


def test_a_new_release_restarts_nothing(lab):
    """The digest is in users' state: if this changes, their next `up` restarts every node."""
    assert upkeep.restart_digest(lab.spec.cluster, lab.spec.nodes[0]) == "68f52db5122b46c7"


def test_mounts_name_each_disk_by_its_slot_and_follow_its_size(lab):
    lab.edit({f"{VM}.disks": {"scsi1": {"size": 5}, "scsi2": {"size": 7, "mount": "/srv", "filesystem": "xfs"}}})
    device = "/dev/disk/by-id/scsi-0QEMU_QEMU_HARDDISK_drive-scsi2"
    assert upkeep.mounts(lab.spec.nodes[0]) == [
        {"path": "/", "size": 32},
        {"path": "/srv", "size": 7, "device": device, "filesystem": "xfs"},
    ]


def test_the_starter_is_valid(tmp_path):
    write_project(tmp_path, starter="proxmox")
    assert [node.name for node in load_file(tmp_path, "clusters/homelab.yaml").nodes] == [
        "cp-1",
        "worker-1",
        "worker-2",
    ]
