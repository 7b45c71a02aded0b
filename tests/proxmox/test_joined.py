"""From no VM to Ready pods: a simulated VM that starts boots a test host, real cloud-init sets it up from the VM's
seed, and real kubespray installs on it.

The tests run in order. With KUBESPRAY_BED naming a folder, the hosts and VMs are kept there for a later run.
"""

import json
import os
import pickle
from pathlib import Path

import pytest

from kubestrata.proxmox.placement import ZONE_LABEL
from kubestrata.toolchain import makers_plugin
from tests.kubespray.lab import Lab, kubectl, lab_file, ready_hello_pods, ready_nodes, versions
from tests.proxmox.simulator import Simulator, seed, serve
from tests.proxmox.simulator.config import nic_options, parse
from tests.testhosts import Machine, Testbed
from tests.testhosts.commands import run
from tests.testhosts.fixture import require_kubespray

pytestmark = [pytest.mark.kubespray, pytest.mark.timeout(3600)]
STACKED = ["control-plane", "etcd", "worker"]
WORKERS = {"roles": ["worker"], "first_ip": "10.77.0.12", "first_vm_id": 202}
NODES = {201: "cp-1", 202: "worker-1"}
RENAMED = {"key": "second", "name": "renamed"}


@pytest.fixture(scope="module")
def bed(tmp_path_factory):
    require_kubespray()
    if not makers_plugin("proxmoxve"):
        pytest.skip("the maker's proxmoxve plugin is not installed (docs/proxmox.md)")
    if kept := os.environ.get("KUBESPRAY_BED"):
        folder = Path(kept, "proxmox")
        yield Testbed.attach(folder) if (folder / "bed.json").exists() else Testbed(folder).start()
    else:
        with Testbed(tmp_path_factory.mktemp("bed")) as fresh:
            yield fresh


class Hypervisor:
    """Does with test hosts what QEMU would do, and notes how each node stood when its power went."""

    def __init__(self, bed):
        self.bed, self.stops = bed, []

    def __call__(self, event, guest):
        host = self.bed.host(int(parse(guest.config["ipconfig0"], "")["ip"].partition("/")[0][-1]))
        machine = Machine(nic_options(guest.config["net0"])["macaddr"], guest.seed)
        if event == "stop":
            self.stops.append((NODES[guest.id], self._standing(NODES[guest.id])))
            host.kill()
        elif event == "delete":
            host.wipe()
        elif host.exists:
            host.start(machine)
        else:
            self.bed.boot_seeded(host.n, machine)

    def _standing(self, name):
        def items(what):
            return json.loads(kubectl(self.bed.host(1), f"get {what} -o json"))["items"]

        node = next((node for node in items("nodes") if node["metadata"]["name"] == name), None)
        pods = [pod for pod in items("pods -n team-a") if pod["spec"].get("nodeName") == name]
        return {"member": bool(node), "cordoned": bool(node and node["spec"].get("unschedulable")), "pods": len(pods)}


@pytest.fixture(scope="module")
def pve(bed):
    simulator, kept = Simulator(), bed.workdir / "guests.pickle"
    simulator.add_template(9000, "debian")
    if kept.exists():
        simulator.guests = pickle.loads(kept.read_bytes())
    simulator.listener = Hypervisor(bed)
    Lab.on(bed, bed.workdir / "site")  # gets the tools while the registries can be reached
    bed.prepare_cloud_init()
    with bed.enter(), serve(simulator, bed.workdir):
        yield simulator
    kept.write_bytes(pickle.dumps(simulator.guests))
    assert simulator.unmodelled == []


@pytest.fixture
def declare(bed, pve):
    def write(workers=1, memory="4Gi", key="first", name="cp-1"):
        lab = Lab.on(bed, bed.workdir / "site")
        lab.env["PROXMOX_VE_API_TOKEN"] = pve.access.token
        lab.write("pve-ca.pem", pve.ca)
        document = lab_file(bed, {})
        document["cluster"] |= {
            "ssh": {"user": "ops", "public_keys": [bed.public_key.read_text().strip(), colleague(bed, key)]},
            "proxmox": {
                "endpoint": pve.endpoint,
                "ca_file": "pve-ca.pem",
                "hosts": ["pve1"],
                "template": "debian",
                "network": {"cidr": "10.77.0.0/24", "gateway": "10.77.0.1", "dns": ["10.77.0.1"]},
            },
            "nodes": {"cp-1": {"roles": STACKED, "ip": "10.77.0.11", "vm": {"id": 201, "name": name}}},
            "node_pools": {"worker": {**WORKERS, "count": workers, "vm": {"memory": memory, "host": "pve2"}}},
        }
        lab.write("clusters/lab.yaml", document)
        pve.listener.stops.clear()
        return lab

    return write


def colleague(bed, name):
    """The public half of one more key."""
    if not (file := bed.workdir / f"{name}.pub").exists():
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", name, "-f", file.with_suffix(""))
    return file.read_text().strip()


def test_one_up_goes_from_no_vm_to_ready_pods(bed, declare):
    lab = declare()
    assert lab.apply("from no VM to Ready pods") == ["mount-disks.yml", "cluster.yml", "ssh-keys.yml"]
    assert ready_nodes(bed.host(1)) == dict.fromkeys(NODES.values(), f"v{versions()[0]}")
    assert ready_hello_pods(bed.host(1)) == "2"
    assert kubectl(bed.host(1), f"get nodes -l {ZONE_LABEL}=pve2 -o name").split() == ["node/worker-1"]
    assert lab.changes() == {}


def test_a_new_cloud_init_instance_brings_no_old_key_and_no_upgrade(bed, pve, declare):
    host, guest = bed.host(1), pve.guests[201]
    keys = "cat /home/ops/.ssh/authorized_keys"
    assert (host.name, colleague(bed, "first") in host.run(keys)) == ("cp-1", True)
    assert declare(key="second").apply("replace a key", "--only", "cluster") == ["ssh-keys.yml"]
    lab = declare(**RENAMED)
    lab.apply("rename a VM", "--only", "cluster")
    assert pve.listener.stops == []

    host.kill()
    guest.seed = seed(pve, guest)
    pve.listener("start", guest)
    host.run("cloud-init status --wait")
    assert (host.name, len(host.run("ls /var/lib/cloud/instances").split())) == ("renamed", 2)
    assert [name for name in ("first", "second") if colleague(bed, name) in host.run(keys)] == ["second"]
    assert "dist-upgrade" not in host.run("cat /var/log/cloud-init.log")
    bed.smoke([host, bed.host(2)], NODES.values())
    assert host.run("grep ^nameserver /run/systemd/resolve/resolv.conf") == "nameserver 10.77.0.1\n"
    assert lab.changes() == {}


def test_more_memory_restarts_the_drained_node(bed, pve, declare):
    lab = declare(**RENAMED, memory="6Gi")
    assert [(step["playbook"], step["limit"]) for step in lab.plan("--only", "cluster")["steps"]] == [
        ("restart", ["worker-1"])
    ]
    lab.apply("roll a restart", "--only", "cluster")
    assert pve.listener.stops == [("worker-1", {"member": True, "cordoned": True, "pods": 0})]
    assert (pve.named("worker-1").config["memory"], pve.named("worker-1").pending) == ("6144", {})
    assert sorted(ready_nodes(bed.host(1))) == ["cp-1", "worker-1"]


def test_a_lower_count_drains_before_it_deletes(bed, pve, declare):
    lab = declare(**RENAMED, workers=0)
    assert lab.apply("lower the count", "--only", "cluster") == ["remove-node.yml"]
    assert pve.listener.stops == [("worker-1", {"member": False, "cordoned": False, "pods": 0})]
    assert (sorted(pve.guests), bed.host(2).exists) == ([201, 9000], False)
    assert ready_hello_pods(bed.host(1)) == "2"
    assert lab.changes() == {}
