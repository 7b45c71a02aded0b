"""What keeps a VM from being destroyed, and what goes with it."""

import pytest

from tests.proxmox.conformance.client import denied, refused


def test_a_running_vm_is_not_destroyed(scratch, root):
    vm = scratch.vm().start()
    with refused(500, f"VM {vm.id} is running - destroy failed"):
        root.delete(str(vm))


def test_protection_keeps_a_vm_and_its_drives_until_a_request_of_its_own_lifts_it(scratch, place):
    vm = scratch.vm(protection=1, ide2=f"{place.local_storage}:cloudinit")
    token = scratch.token({vm.acl: "VM.Allocate VM.Config.Options VM.Config.Cloudinit VM.Config.CDROM"})
    with refused(500, f"can't remove VM {vm.id} - protection mode enabled"):
        token.delete(str(vm))
    with refused(500, "can't remove drive 'ide2' - protection mode enabled"):
        token.put(f"{vm}/config", delete="ide2", protection=0)
    token.put(f"{vm}/config", protection=0)
    token.delete(str(vm))
    assert vm.row() is None


def test_a_vms_disks_rules_and_place_in_its_pool_go_with_it(scratch, root, place):
    pool = scratch.pool()
    vm = scratch.vm(pool=pool, scsi0=f"{place.local_storage}:1")
    volume = vm.config["scsi0"].partition(",")[0]
    root.post(f"{vm}/firewall/rules", type="in", action="DROP")
    assert volume in scratch.volumes(place.local_storage, "images")
    assert root.delete(str(vm)).split(":")[5] == "qmdestroy"
    assert volume not in scratch.volumes(place.local_storage, "images")
    scratch.create(root, vm)
    assert (root.get(f"{vm}/firewall/rules"), "pool" in vm.row()) == ([], False)


@pytest.mark.parametrize("purge", [0, 1])
def test_only_a_purge_takes_the_id_out_of_backup_jobs(scratch, purge):
    vm, other = scratch.vm(), scratch.vm()
    job, token = scratch.backup_job(vm, other), scratch.token({vm.acl: "VM.Allocate"})
    token.delete(str(vm), purge=purge)
    assert scratch.backup_jobs()[job] == (str(other.id) if purge else f"{vm.id},{other.id}")


def test_a_purge_removes_a_backup_job_with_its_last_vm(scratch, root):
    vm = scratch.vm()
    job = scratch.backup_job(vm)
    root.delete(str(vm), purge=1)
    assert job not in scratch.backup_jobs()


def test_a_vm_under_ha_goes_only_with_a_purge_which_ends_its_ha(scratch, root):
    vm = scratch.vm()
    token = scratch.token({vm.acl: "VM.Allocate VM.Audit"})
    assert "hastate" not in vm.row(token)
    root.post("/cluster/ha/resources", sid=f"vm:{vm.id}", state="ignored")
    assert "hastate" in vm.row(token)
    with refused(500, f"unable to remove VM {vm.id} - used in HA resources and purge parameter not set"):
        token.delete(str(vm), purge=0)
    token.delete(str(vm), purge=1)
    assert f"vm:{vm.id}" not in [row["sid"] for row in root.get("/cluster/ha/resources")]


def test_backup_jobs_and_ha_are_for_auditors_of_the_cluster_and_replication_for_all(scratch):
    token = scratch.token({"/vms": "VM.Audit"})
    for path in ("/cluster/backup", "/cluster/ha/resources"):
        with denied("/", "Sys.Audit"):
            token.get(path)
    assert scratch.token().get("/cluster/replication") == []
