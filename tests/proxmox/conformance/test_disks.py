"""Disks: adding, growing, moving and detaching them, and moving their VM."""

import re

from tests.proxmox.conformance.client import TASK, denied, refused


def volume(vm, slot):
    return vm.config[slot].partition(",")[0]


def test_a_new_disk_needs_room_and_comes_back_with_sorted_options(scratch, place):
    vm, storage = scratch.vm(), place.local_storage
    token, disk = scratch.token({vm.acl: "VM.Config.Disk"}), f"file={storage}:1,ssd=1,format=raw,backup=0"
    with denied(f"/storage/{storage}", "Datastore.AllocateSpace"):
        token.put(f"{vm}/config", scsi1=disk)
    scratch.grant(token, f"/storage/{storage}", "Datastore.AllocateSpace")
    token.put(f"{vm}/config", scsi1=disk)
    assert re.fullmatch(rf"{storage}:\S*vm-{vm.id}-disk-0[.\w]*,backup=0,size=1G,ssd=1", vm.config["scsi1"])


def test_reading_a_disks_volume_needs_its_storage_and_its_vm(scratch, place):
    vm, token = scratch.vm(scsi0=f"{place.local_storage}:1,format=raw"), scratch.token()
    path = f"{scratch.storage(place.local_storage)}/content/{volume(vm, 'scsi0')}"
    for where, privilege in ((f"/storage/{place.local_storage}", "Datastore.Audit"), (vm.acl, "VM.Config.Disk")):
        with denied(where, privilege):
            token.get(path)
        scratch.grant(token, where, privilege)
    about = token.get(path)
    assert (about["format"], about["size"]) == ("raw", 2**30)


def test_a_disk_needs_a_storage_for_images(scratch, root, place):
    vm, storage = scratch.vm(), place.file_storage
    with refused(400, f"storage '{storage}' does not support vm images"):
        vm.set(scsi0=f"{storage}:1")
    with refused(400, f"storage '{storage}' does not support vm images"):
        scratch.clone(vm, storage=storage)
    with refused(500, f"storage '{storage}' does not support vm images"):
        root.post(f"{vm}/migrate", target=place.hosts[1], targetstorage=storage)


def test_a_size_among_a_disks_options_does_not_grow_it(scratch, place):
    vm = scratch.vm(scsi0=f"{place.local_storage}:1")
    vm.set(scsi0=f"{volume(vm, 'scsi0')},discard=on,size=5G")
    assert vm.config["scsi0"].endswith(",discard=on,size=1G")


def test_growing_needs_room_and_only_the_task_says_so(scratch, place):
    vm, storage = scratch.vm(scsi0=f"{place.local_storage}:1"), f"/storage/{place.local_storage}"
    token = scratch.token({vm.acl: "VM.Config.Disk"})
    with refused(TASK, f"Permission check failed ({storage}, Datastore.AllocateSpace)"):
        token.put(f"{vm}/resize", disk="scsi0", size="1536M")
    scratch.grant(token, storage, "Datastore.AllocateSpace")
    token.put(f"{vm}/resize", disk="scsi0", size="1536M")
    assert vm.config["scsi0"].endswith(",size=1536M")


def test_a_disk_may_keep_its_size_but_not_shrink(scratch, root, place):
    vm = scratch.vm(scsi0=f"{place.local_storage}:1")
    root.put(f"{vm}/resize", disk="scsi0", size="1024M")
    with refused(TASK, "shrinking disks is not supported"):
        root.put(f"{vm}/resize", disk="scsi0", size="512M")
    assert vm.config["scsi0"].endswith(",size=1G")


def test_a_detached_disk_stays_as_an_unused_one(scratch, place):
    vm = scratch.vm(scsi0=f"{place.local_storage}:1", scsi1=f"{place.local_storage}:1")
    first, second = volume(vm, "scsi0"), volume(vm, "scsi1")
    vm.set(delete="scsi0")
    vm.set(scsi1=f"{place.local_storage}:1")
    assert (vm.config["unused0"], vm.config["unused1"]) == (first, second)
    assert "-disk-2" in volume(vm, "scsi1")
    assert "unused0" not in scratch.clone(vm).config


def test_a_moved_disk_keeps_its_options(scratch, place):
    vm, target = scratch.vm(scsi0=f"{place.local_storage}:1,discard=on"), place.shared_storage
    token = scratch.token({vm.acl: "VM.Config.Disk"})
    with denied(f"/storage/{target}", "Datastore.AllocateSpace"):
        token.post(f"{vm}/move_disk", disk="scsi0", storage=target, delete=1)
    scratch.grant(token, f"/storage/{target}", "Datastore.AllocateSpace")
    upid = token.post(f"{vm}/move_disk", disk="scsi0", storage=target, delete=1)
    assert re.fullmatch(rf"{target}:\S*vm-{vm.id}-disk-0[.\w]*,discard=on,size=1G", vm.config["scsi0"])
    assert (upid.split(":")[5], "unused0" in vm.config) == ("qmmove", False)


def test_a_migrated_vm_answers_only_on_its_new_host(scratch, place):
    vm, target = scratch.vm(scsi0=f"{place.shared_storage}:1"), place.hosts[1]
    token, before = scratch.token({vm.acl: "VM.Migrate VM.Audit"}), vm.config
    assert token.post(f"{vm}/migrate", target=target).split(":")[5] == "qmigrate"
    with refused(500, f"Configuration file 'nodes/{vm.host}/qemu-server/{vm.id}.conf' does not exist"):
        token.get(f"{vm}/config")
    vm.host = vm.row()["node"]
    assert (vm.host, vm.config) == (target, before)


def test_a_migration_to_another_storage_needs_room_there(scratch, place):
    vm, storage = scratch.vm(scsi0=f"{place.local_storage}:1"), place.local_storage
    token = scratch.token({vm.acl: "VM.Migrate"})
    request = {"target": place.hosts[1], "with_local_disks": 1, "targetstorage": storage}
    with denied(vm.acl, "VM.Config.Disk"):
        token.post(f"{vm}/migrate", **request)
    scratch.grant(token, vm.acl, "VM.Config.Disk")
    with denied(f"/storage/{storage}", "Datastore.AllocateSpace"):
        token.post(f"{vm}/migrate", **request)
    scratch.grant(token, f"/storage/{storage}", "Datastore.AllocateSpace")
    token.post(f"{vm}/migrate", **request)
    vm.host = place.hosts[1]
    assert volume(vm, "scsi0").startswith(f"{storage}:")


def test_a_running_vm_migrates_only_online_and_none_to_its_own_host(scratch, root, place):
    vm = scratch.vm().start()
    with refused(500, "can't migrate running VM without --online"):
        root.post(f"{vm}/migrate", target=place.hosts[1])
    with refused(400, "target: target is local node"):
        root.post(f"{vm}/migrate", target=vm.host, online=1)
