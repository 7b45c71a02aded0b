"""Kills, faults and outside changes, under the real engine and the maker's plugin."""

import json
import subprocess
import threading
import time

import pytest

from tests.proxmox.lab import IMAGE, KEY, NEWER_IMAGE, OTHER_KEY
from tests.proxmox.simulator import seed
from tests.support.processes import kill_all

pytestmark = pytest.mark.engine


def kill_up_at(site, *gates):
    """Cuts down the CLI, the engine, the plugin and the program together, as a lost CI runner would be."""
    quiet = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
    with subprocess.Popen(site.argv("up", "--yes"), cwd=site.root, env=site.environment, **quiet) as run:
        reached = all(gate.reached.wait(90) for gate in gates)
        kill_all(run)
    assert reached
    site.run("unlock")


def test_after_a_kill_in_a_clone_each_vm_is_there_once(engine_lab, pve):
    """web-1 is killed as it starts, web-2 before it moves to its host, and web-3 while it is being copied."""
    lab = engine_lab
    lab.pool("web", 4, vm={"vendor_data": "local:snippets/vendor.yaml"})
    pve.add_snippet("local:snippets/vendor.yaml")
    lab.edit({"proxmox.parallel_clones": 3})
    start, move = pve.hold("qmstart", 201), pve.hold("qmigrate", 202)
    copy = pve.hold("qmclone", 203)
    kill_up_at(lab.site, start, move, copy)
    start.opened.set()
    move.opened.set()
    while not pve.guests[201].running:
        time.sleep(0.01)
    booted = pve.guests[201].birth
    # The copy is still going on when the next run looks.
    threading.Thread(target=lambda: pve.asked_for_tasks.wait(90) and copy.opened.set(), daemon=True).start()

    lab.site.up()
    assert {name: (vm.guest.host, vm.address, vm.guest.running) for name, vm in lab.vms().items()} == {
        "web-1": ("pve1", "127.0.1.11", True),
        "web-2": ("pve2", "127.0.1.12", True),
        "web-3": ("pve3", "127.0.1.13", True),
        "web-4": ("pve1", "127.0.1.14", True),
    }
    assert len(pve.guests) == 5
    assert (pve.guests[201].birth, pve.guests[201].boots) == (booted, 1)
    assert {vm.config["cicustom"] for vm in lab.vms().values()} == {"vendor=local:snippets/vendor.yaml"}
    assert lab.fields() == {}


def test_a_pools_token_cannot_see_a_clone_that_outlived_its_run_and_takes_it_up_later(engine_lab, pve):
    lab = engine_lab
    pve.pools.add("ours")
    pve.access.entries.clear()
    lab.pool("web", 1, vm={"pool": "ours"})
    assert lab.grant_what_doctor_asks(pve) == []
    copy = pve.hold("qmclone", 201)
    kill_up_at(lab.site, copy)
    assert "let its clone finish" in lab.site.up(code=1).stderr
    copy.opened.set()
    while not pve.guests[201].pool:
        time.sleep(0.01)
    lab.site.up()
    assert [(vm.address, vm.guest.running) for vm in lab.vms().values()] == [("127.0.1.11", True)]
    assert (sorted(pve.guests), lab.fields()) == ([201, 9000], {})


def test_a_creation_that_failed_half_way_is_finished(engine_lab, pve):
    lab = engine_lab
    lab.pool("web", 3, hosts=["pve1"])
    lab.edit({"proxmox.parallel_clones": 3})
    pve.fail("PUT /nodes/pve1/qemu/201/config", "cluster not ready - no quorum?")
    pve.fail("PUT /nodes/pve1/qemu/202/resize", "Insufficient free space")
    pve.fail("POST /nodes/pve1/qemu/203/status/start", "Permission check failed (/vms/203, VM.PowerMgmt)", 403)
    assert "no quorum" in lab.site.up(code=1).output

    lab.site.up()
    assert [(vm.guest.running, vm.config["ciuser"], vm.disks["scsi0"].gib) for vm in lab.vms().values()] == [
        (True, "ops", 32)
    ] * 3
    assert lab.fields() == {}


def test_outside_changes_replace_nothing(engine_lab, pve):
    lab = engine_lab
    lab.pool("web", 4, vm={"network": {"dns": ["127.0.1.2"]}, "nics": {"net1": {"bridge": "vmbr1"}}})
    lab.edit({"nodes.web-4.vm.nics.net1": {"bridge": "vmbr1", "address": "127.0.2.4/24"}})
    pve.clone_seconds, pve.storages["local-lvm"].copies = 0.25, 2
    lab.site.up()
    assert pve.most_copying["local-lvm"] <= 2
    lives = lab.lives()

    del pve.guests[9000]
    pve.add_template(9001, "ubuntu", host="pve2", size="64G")
    pve.named("web-1").host = "pve3"  # as HA does
    pve.named("web-2").config["description"] = "Ask Kim before you touch this."
    claimed = pve.named("web-3").config["scsi5"] = "local-lvm:vm-9999-pvc-1,size=1G"  # as a CSI driver does
    pve.writes.clear()
    assert lab.fields() == {}
    assert pve.writes == []

    pve.named("web-2").running = False
    lab.edit({"ssh.public_keys": [OTHER_KEY], "nodes.web-4": None, "node_pools.web.vm": {"network": {"mtu": 1400}}})
    lab.site.up()
    assert [name for name, life in lab.lives().items() if life != lives[name]] == ["web-2"]
    assert pve.named("web-1").host == "pve3"
    assert pve.named("web-3").config["scsi5"] == claimed
    last = pve.named("web-4")
    assert sorted(last.pending) == ["net0", "net1"], "a running VM's devices wait for its restart"
    assert not {"nameserver", "ipconfig1"} & last.config.keys()
    for guest in map(pve.named, lives):
        data = seed(pve, guest)["user-data"]
        assert (KEY in data, OTHER_KEY in data, "package_upgrade" in data) == (False, True, False)
    assert lab.fields() == {}


def test_a_detached_disk_leaves_in_two_runs(engine_lab, pve):
    lab = engine_lab
    lab.pool("web", 1, vm={"disks": {"scsi1": {"size": 1}, "scsi2": {"size": 2}}})
    lab.site.up()
    guest = pve.guests[201]
    del guest.config["scsi1"]
    volumes = {slot: disk.options["file"] for slot, disk in lab.vms()["web-1"].disks.items()}
    lab.edit({"node_pools.web.vm.disks.scsi1": None})
    assert "Run `up` a second time" in lab.site.up(code=1).output
    lab.site.up()
    assert {slot: disk.options["file"] for slot, disk in lab.vms()["web-1"].disks.items()} == volumes
    assert (guest.boots, lab.fields()) == (1, {})


def test_an_empty_proxmox_and_the_least_privileges_are_enough(engine_lab, pve):
    """With a stack secret for the token, every key of a VM, and the example of the user's own Python."""
    lab = engine_lab
    pve.lag()
    pve.guests.clear()
    pve.pools.add("k8s")
    pve.mappings["gpu"] = ["pve1", "pve2"]
    pve.access.entries.clear()
    lab.site.copy_examples("extras/firewall.py")
    vm = {
        "machine": "q35",
        "bios": "ovmf",
        "cpu_type": "host",
        "on_boot": False,
        "tags": ["b", "a"],
        "network": {"vlan": 20, "mtu": 9000, "dns": ["127.0.1.2", "127.0.1.3"], "domain": "lab.example.net"},
        "nics": {"net1": {"bridge": "vmbr1", "address": "127.0.2.11/24"}},
        "disks": {"scsi1": {"size": "1Ti", "storage": "ceph", "backup": False}},
        "pci": {"hostpci0": {"mapping": "gpu", "pcie": True}},
        "extra": {"agent": {"enabled": True}, "startup": {"order": 3}, "disks": [{"interface": "scsi1", "ssd": True}]},
    }
    lab.pool("web", 2, vm=vm)
    lab.edit({"proxmox.template": None, "proxmox.image": IMAGE, "proxmox.pool": "k8s"})
    lab.edit({"python": ["extras/firewall.py"]})
    token = lab.site.env.pop("PROXMOX_VE_API_TOKEN")
    lab.site.run("secret", "set", "lab", "proxmox_api_token", stdin=token)
    assert lab.grant_what_doctor_asks(pve) == []

    output = lab.site.up().output
    config = pve.named("web-2").config
    assert (config["machine"], config["bios"], config["tags"], config["onboot"]) == ("q35", "ovmf", "a;b", 0)
    assert config["ipconfig1"] == "ip=127.0.2.12/24"
    assert {"ssd=1", "backup=0", "size=1T"} <= set(config["scsi1"].split(","))
    assert [rule["comment"] for rule in pve.firewall[202]] == ["the other nodes", "SSH"]
    assert sorted(host for host, _ in pve.storages["local"].files) == ["pve1", "pve2"]
    state = (lab.site.root / ".kubestrata").rglob("*.json")
    assert pve.access.secret not in output + "".join(file.read_text() for file in state)
    assert lab.fields() == {}

    births = pve.births
    lab.edit({"proxmox.image": NEWER_IMAGE, "node_pools.web.count": 3, "node_pools.web.hosts": ["pve2", "pve1"]})
    lab.site.up()
    assert births.items() < pve.births.items()
    assert list(pve.storages["local"].files) == [("pve2", "local:import/kubestrata-lab-cdcdcdcdcdcd.qcow2")]
    plan = json.loads(lab.site.shell("pulumi", "preview", "-s", "lab-cluster", "--json").stdout)
    assert list(plan["changeSummary"]) == ["same"]

    lab.edit({"allow_delete": [f"vm/web-{n}" for n in (1, 2, 3)]})
    lab.site.run("destroy", "--yes")
    assert (pve.guests, pve.storages["local"].files) == ({}, {})


def test_a_pools_token_moves_and_rebuilds_a_vm_that_stays_in_its_backup_job(engine_lab, pve):
    lab = engine_lab
    pve.pools |= {"old", "new"}
    pve.guests[9000].config["boot"] = "order=net0"
    pve.access.entries.clear()
    lab.pool("web", 1, vm={"pool": "old"})
    assert lab.grant_what_doctor_asks(pve) == []
    orders = []
    pve.listener = lambda event, guest: orders.append(guest.config["boot"])
    lab.site.up()
    assert orders == ["order=scsi0"]

    pve.backup_jobs["nightly"] = {201}
    lab.edit({"node_pools.web.vm.pool": "new"})
    for path, role in (("/pool/old", "PVEPoolAdmin"), ("/pool/new", "PVEPoolAdmin"), ("/pool/new", "KubestrataVM")):
        pve.access.pveum(lab.command(path, role))
    lab.site.up()
    first = pve.guests[201]
    assert (first.pool, first.boots) == ("new", 1)

    lab.edit({"nodes.web-1.generation": 2})
    lab.site.env["NODES_ABSENT"] = "web-1"
    assert [change["action"] for change in lab.site.plan()["changes"] if change["address"] == "vm/web-1"] == ["replace"]
    lab.site.up()
    del lab.site.env["NODES_ABSENT"]
    lab.site.up()
    assert (pve.guests[201].birth != first.birth, pve.backup_jobs) == (True, {"nightly": {201}})

    pve.guests[201].pool = None
    assert "the token may not see web-1" in lab.site.run("destroy", "--yes", code=1).stderr
    pve.guests[201].pool = "new"
    lab.site.run("destroy", "--yes")
    assert (sorted(pve.guests), pve.backup_jobs) == ([9000], {})


def test_templates_on_shared_storage_and_other_buses(engine_lab, pve):
    lab = engine_lab
    efi = {"bios": "ovmf", "machine": "q35", "efidisk0": "ceph:base-9001-disk-1,efitype=4m,size=4M"}
    pve.add_template(9001, "debian", storage="ceph", slot="virtio0", nameserver="127.0.1.53", tags="template", **efi)
    lab.pool("web", 2, hosts=["pve2"], vm={"template": 9001, "disks": {"scsi1": {"size": 4}}})
    lab.edit({"nodes.web-2.vm.storage": "ceph"})
    lab.site.up()
    assert {name: (vm.guest.host, vm.boot_slot, vm.disks["virtio0"].storage) for name, vm in lab.vms().items()} == {
        "web-1": ("pve2", "virtio0", "local-lvm"),
        "web-2": ("pve2", "virtio0", "ceph"),
    }
    assert not [path for _, path, _ in pve.writes if path.endswith("/migrate")]
    assert lab.fields() == {}
