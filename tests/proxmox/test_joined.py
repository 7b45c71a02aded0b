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
from tests.kubespray.keepsakes import Keepsakes
from tests.kubespray.lab import Lab, kubectl, lab_file, ready_hello_pods, ready_nodes, versions
from tests.proxmox.simulator import Simulator, serve
from tests.proxmox.simulator.config import nic_options, parse
from tests.support.plain import Plain, examples
from tests.support.wheel import Wheel
from tests.testhosts import Machine, Testbed
from tests.testhosts.commands import run
from tests.testhosts.fixture import require_kubespray

pytestmark = [pytest.mark.kubespray, pytest.mark.timeout(3600)]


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
        self.bed, self.stops, self.is_watching = bed, [], True

    def __call__(self, event, guest):
        host = self.bed.host(int(parse(guest.config["ipconfig0"], "")["ip"].partition("/")[0][-1]))
        machine = Machine(nic_options(guest.config["net0"])["macaddr"], guest.seed)
        if event == "stop":
            if self.is_watching and self.bed.host(1).running:
                self.stops.append((guest.config["name"], self._standing(guest.config["name"])))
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
def wheel(bed, tmp_path_factory):
    return Wheel.build(tmp_path_factory.mktemp("built"))


@pytest.fixture(scope="module")
def pve(bed, wheel):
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


def on_proxmox(bed, pve, folder, *more_keys):
    """A project, and the keys of its `cluster:` section that make test hosts of its VMs."""
    lab = Lab.on(bed, bed.workdir / folder)
    lab.env["PROXMOX_VE_API_TOKEN"] = pve.access.token
    lab.write("pve-ca.pem", pve.ca)
    pve.listener.stops.clear()
    return lab, {
        "ssh": {"user": "ops", "public_keys": [bed.public_key.read_text().strip(), *more_keys]},
        "proxmox": {
            "endpoint": pve.endpoint,
            "ca_file": "pve-ca.pem",
            "hosts": ["pve1"],
            "template": "debian",
            "network": {"cidr": "10.77.0.0/24", "gateway": "10.77.0.1", "dns": ["10.77.0.1"]},
        },
    }


@pytest.fixture
def declare(bed, pve):
    def write(workers=1, memory="4Gi", **nodes):
        lab, keys = on_proxmox(bed, pve, "site")
        document = lab_file(bed, nodes)
        document["cluster"] |= keys
        document["cluster"]["node_pools"] = {
            "cp": pool(1, 1, ["control-plane", "etcd", "worker"], {}),
            "worker": pool(workers, 2, ["worker"], {"memory": memory, "host": "pve2"}),
        }
        lab.write("clusters/lab.yaml", document)
        return lab

    return write


def pool(count, slot, roles, vm):
    return {"count": count, "roles": roles, "vm": vm, "first_ip": f"10.77.0.1{slot}", "first_vm_id": 200 + slot}


def test_a_new_cloud_init_instance_brings_no_old_key_and_no_upgrade(bed, pve, tmp_path):
    host, colleagues = bed.host(3), {}
    for name in ("old", "new"):
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", name, "-f", tmp_path / name)
        colleagues[name] = (tmp_path / f"{name}.pub").read_text().strip()

    def up(colleague, **vm):
        lab, keys = on_proxmox(bed, pve, "vms", colleagues[colleague])
        nodes = {"web": {"ip": host.address, "vm": {"id": 203, **vm}}}
        lab.write("clusters/lab.yaml", {"cluster": {**keys, "nodes": nodes}})
        lab.up()
        return lab

    def guest():
        """Its name, its instances so far, who may log in, and whether cloud-init ever upgraded it."""
        log = host.run("cloud-init status --wait && cat /var/log/cloud-init.log")
        keys = host.run("cat /home/ops/.ssh/authorized_keys")
        instances = len(host.run("ls /var/lib/cloud/instances").split())
        return host.name, instances, [name for name, key in colleagues.items() if key in keys], "dist-upgrade" in log

    up("old")
    assert guest() == ("web", 1, ["old"], False)
    up("new")
    up("new", name="renamed")
    assert guest() == ("web", 1, ["new"], False)

    host.kill()
    pve.guests[203].running = False
    up("new", name="renamed")
    assert guest() == ("renamed", 2, ["new"], False)

    lab = up("old", name="renamed")  # over SSH, so the pinned host key still holds
    assert guest() == ("renamed", 2, ["old"], False)
    lab.run("destroy", "--yes")
    assert not host.exists


def test_one_up_goes_from_no_vm_to_ready_pods(bed, declare):
    lab = declare()
    assert lab.apply("from no VM to Ready pods") == ["mount-disks.yml", "cluster.yml", "ssh-keys.yml"]
    assert ready_nodes(bed.host(1)) == dict.fromkeys(["cp-1", "worker-1"], f"v{versions()[0]}")
    assert ready_hello_pods(bed.host(1)) == "2"
    assert kubectl(bed.host(1), f"get nodes -l {ZONE_LABEL}=pve2 -o name").split() == ["node/worker-1"]
    assert lab.changes() == {}


def vanish(bed, pve, *numbers):
    for n in numbers:
        del pve.guests[200 + n]
        bed.host(n).wipe()


def test_restore_makes_every_vm_again_without_the_state(bed, pve, declare):
    kept = Keepsakes(bed, declare())
    kept.make(bed.host(1))
    vanish(bed, pve, 1, 2)
    kept.lose_the_state()
    assert "Gets a new VM: cp-1, worker-1." in kept.restore("every VM and the state are lost")
    kept.put_the_passphrase_back()
    kept.compare_with_the_install()
    kept.check(bed.hosts)


def test_a_workers_pods_run_on_while_its_only_control_plane_is_made_again(bed, pve, declare):
    def processes():
        return bed.host(2).run("pgrep -x httpd")

    kept = Keepsakes(bed, declare())
    kept.make(bed.host(1))
    before = processes()
    vanish(bed, pve, 1)
    assert "every etcd machine is lost" in kept.restore("the only control plane is lost")
    assert processes() == before
    kept.check(bed.hosts)


def test_more_memory_restarts_the_drained_node(bed, pve, declare):
    lab = declare(memory="6Gi")
    assert [(step["playbook"], step["limit"]) for step in lab.plan("--only", "cluster")["steps"]] == [
        ("restart", ["worker-1"])
    ]
    lab.apply("roll a restart", "--only", "cluster")
    assert pve.listener.stops == [("worker-1", {"member": True, "cordoned": True, "pods": 0})]
    assert (pve.named("worker-1").config["memory"], pve.named("worker-1").pending) == ("6144", {})
    assert sorted(ready_nodes(bed.host(1))) == ["cp-1", "worker-1"]
    bed.smoke([bed.host(1), bed.host(2)])
    assert bed.host(2).run("grep ^nameserver /run/systemd/resolve/resolv.conf") == "nameserver 10.77.0.1\n"


def test_a_new_generation_leaves_before_its_vm_goes_and_joins_on_a_new_one(bed, pve, declare):
    uid = "get node worker-1 -o jsonpath={.metadata.uid}"
    before = kubectl(bed.host(1), uid)
    bed.host(2).run("touch /root/old")
    lab = declare(memory="6Gi", **{"worker-1": {"generation": 2}})
    steps = lab.apply("replace a worker's VM", "--only", "cluster")
    assert steps[:5] == ["remove-node.yml", "mount-disks.yml", "playbooks/facts.yml", "scale.yml", "ssh-keys.yml"]
    assert pve.listener.stops == [("worker-1", {"member": False, "cordoned": False, "pods": 0})]
    assert (kubectl(bed.host(1), uid) != before, (bed.host(2).root / "root/old").exists()) == (True, False)
    bed.smoke([bed.host(1), bed.host(2)])
    assert lab.changes() == {}


def test_a_lower_count_drains_before_it_deletes(bed, pve, declare):
    lab = declare(workers=0)
    assert lab.apply("lower the count", "--only", "cluster") == ["remove-node.yml"]
    assert pve.listener.stops == [("worker-1", {"member": False, "cordoned": False, "pods": 0})]
    assert (sorted(pve.guests), bed.host(2).exists) == ([201, 9000], False)
    assert ready_hello_pods(bed.host(1)) == "2"
    assert lab.changes() == {}


def test_the_librarys_example_brings_up_vms_a_cluster_and_apps_in_one_stack(bed, pve, tmp_path, wheel):
    vanish(bed, pve, *(n for n in (1, 2) if 200 + n in pve.guests))
    text = examples()[2]
    keys = lab_file(bed, {})["cluster"]
    for theirs, ours in {
        '"https://pve.example.net:8006"': f'"{pve.endpoint}", "insecure": True',
        "192.0.2.": "10.77.0.",
        '{"version": "2.31.0"}': f"{keys['kubespray']!r}, mirrors={keys['mirrors']!r}",
        '"1.33.4"': repr(versions()[0]),
        '"replicaCount": 2': f'"replicaCount": 2, "image": "{bed.pause_image}"',
    }.items():
        assert theirs in text
        text = text.replace(theirs, ours)
    text = text.replace("api_token=", 'ssh_key=config.require_secret("key"), api_token=')
    user = Plain.program(tmp_path / "theirs", text, wheel.venv)
    user.env["KUBESTRATA_TOOL_SOURCES"] = "path,registries"
    user.write("keys/ops.pub", bed.public_key.read_text())
    user.set_secret("token", pve.access.token)
    user.set_secret("key", bed.private_key.read_text())
    user.pulumi("up", "--yes")
    assert (sorted(ready_nodes(bed.host(1))), ready_hello_pods(bed.host(1))) == (["cp-1", "worker-1"], "2")
    assert user.pulumi("stack", "output", "--json")["addresses"] == {"cp-1": "10.77.0.11", "worker-1": "10.77.0.12"}
    user.is_quiet()

    user.main(text.replace('"flannel"', '"calico"'))
    assert "refused: " in user.apply(fails=True)
    pve.listener.stops.clear()
    user.main(text.replace('"4Gi"', '"6Gi"'))
    user.pulumi("up", "--yes")
    assert pve.listener.stops == [("worker-1", {"member": True, "cordoned": True, "pods": 0})]
    user.is_quiet()
    pve.listener.is_watching = False
    user.pulumi("destroy", "--yes", "--skip-preview", "--run-program")
    assert sorted(pve.guests) == [9000]
