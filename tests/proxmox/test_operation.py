"""Everyday operation under the real engine and the maker's plugin. These also run on a real Proxmox."""

import pytest

from kubestrata.lifecycle.declared import declared_options
from kubestrata.proxmox import power
from tests.proxmox.lab import OTHER_KEY

pytestmark = pytest.mark.engine


def test_edits_change_just_what_they_name(any_lab, monkeypatch):
    lab = any_lab
    lab.pool("web", 2, vm={"cores": 1, "memory": "1Gi", "disk": 8, "disks": {"scsi2": {"size": 2}}})
    lab.site.up()
    lives = lab.lives()
    assert sorted(lives) == ["web-1", "web-2"]
    assert all(pid for _, pid in lives.values())
    assert lab.fields() == {}

    lab.edit({"ssh.public_keys": [OTHER_KEY], "nodes.web-1.vm.tags": ["Blue"], "nodes.web-2.vm.disk": 9})
    seeds = {"seed/web-1": "create", "seed/web-2": "create"}  # the first key is withdrawn
    assert lab.fields() == seeds | {"vm/web-1": ["tags"], "vm/web-2": ["disks[0].size"]}

    # Growth along with a restart is what the provider refuses; a disk in a lower slot is what it muddles.
    volume = lab.vms()["web-1"].config["scsi2"].split(",")[0]
    lab.edit({"nodes.web-2.vm.memory": "2Gi", "nodes.web-1.vm.disks.scsi1.size": 1})
    lab.site.up()
    first, second = (lab.vms()[name] for name in ("web-1", "web-2"))
    assert {slot: disk.gib for slot, disk in first.disks.items()} == {"scsi0": 8, "scsi1": 1, "scsi2": 2}
    assert first.config["scsi2"].split(",")[0] == volume
    assert (second.disks["scsi0"].gib, second.setting("memory")) == (9, 2048)
    assert lab.lives() == lives
    assert lab.fields() == {}

    monkeypatch.chdir(lab.site.root)
    power.restart(declared_options(lab.spec.cluster).proxmox, lab.secrets, second.guest.id)
    assert [name for name, life in lab.lives().items() if life != lives[name]] == ["web-2"]

    lab.edit({"nodes.web-2.vm.disk": 8})
    assert "Declare disk: 9Gi or more" in lab.site.shell("pulumi", "up", "-fys", "lab-cluster", code=1).output

    lab.edit({"allow_delete": ["vm/web-1", "vm/web-2"]})
    lab.site.run("destroy", "--yes")
    assert lab.vms() == {}


def test_only_a_generation_replaces_a_vm(any_lab):
    lab = any_lab
    lab.pool("web", 2, vm={"cores": 1, "memory": "1Gi", "disk": 8})
    lab.site.up()
    lives = lab.lives()

    forced = lab.site.shell("pulumi", "up", "-fys", "lab-cluster", "--replace", "**::vm/web-1", code=1)
    assert "Only a higher generation does that" in forced.output
    assert lab.lives() == lives

    lab.edit({"node_pools.web.generation": 2, "node_pools.web.vm.cores": 2})
    lab.site.env |= {"NODES_ABSENT": "web-1", "NODES_HELD": "web-2"}
    lab.site.up()
    assert lab.lives() == lives
    assert [vm.config["cores"] for vm in lab.vms().values()] == [1, 1]

    # web-2 goes as after a run of an earlier release that drained it and was killed before it deleted the VM.
    lab.site.env |= {"NODES_ABSENT": "", "NODES_HELD": ""}
    lab.site.up()
    assert {name: vm.config["cores"] for name, vm in lab.vms().items()} == {"web-1": 2, "web-2": 2}
    assert all(mac != lives[name][0] for name, (mac, _) in lab.lives().items())
    assert lab.fields() == {}


def test_a_vanished_vm_is_not_cloned_again(any_lab):
    lab = any_lab
    lab.pool("web", 1, vm={"cores": 1, "memory": "1Gi", "disk": 8})
    lab.site.up()
    path = lab.vms()["web-1"].guest.path
    with lab.api() as api:
        api.write("POST", f"{path}/status/stop")
        api.write("DELETE", path)

    lab.site.shell("pulumi", "refresh", "-fys", "lab-cluster", "--run-program=false")
    for _ in range(2):  # a refused run must not make state forget it either
        assert "has vanished" in lab.site.shell("pulumi", "up", "-fys", "lab-cluster", code=1).output
    assert lab.vms() == {}

    lab.edit({"nodes.web-1.generation": 2})
    lab.site.up()
    assert list(lab.vms()) == ["web-1"]
