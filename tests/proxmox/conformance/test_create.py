"""New VMs: made from nothing, from an image, or as a clone."""

import re

import pytest

from tests.proxmox.conformance.client import TASK, denied, refused

MAKER = "VM.Allocate VM.Config.Options"


def test_a_new_vm_gets_a_boot_order_and_ids_of_its_own(scratch, place):
    local = place.local_storage
    config = scratch.vm(scsi0=f"{local}:1", ide2=f"{local}:cloudinit", net0=f"virtio,bridge={place.bridge}").config
    assert config["boot"] == "order=scsi0;ide2;net0"
    assert re.fullmatch(r"uuid=[-0-9a-f]{36}", config["smbios1"])
    assert {"vmgenid", "meta", "digest"} <= config.keys()


def test_an_id_that_is_taken_is_refused_before_any_task(scratch, root):
    vm, template = scratch.vm(), scratch.template()
    with refused(500, f"unable to create VM {vm.id} - VM {vm.id} already exists on node '{vm.host}'"):
        scratch.create(root, vm)
    with refused(500, f"unable to create VM {vm.id}: config file already exists"):
        scratch.clone(template, vm=vm)


def test_rights_on_a_pool_make_vms_only_in_it(scratch):
    pool, template = scratch.pool(), scratch.template()
    token = scratch.token({f"/pool/{pool}": MAKER, template.acl: "VM.Clone"})
    with refused(403, "Permission check failed"):
        scratch.create(token, scratch.vacancy())
    with refused(403, "Permission check failed"):
        scratch.clone(template, token)
    made = scratch.create(token, scratch.vacancy(), pool=pool), scratch.clone(template, token, pool=pool)
    assert [vm.row()["pool"] for vm in made] == [pool, pool]


def test_a_setting_that_the_token_may_not_make_is_refused_before_any_task(scratch):
    pool, vm = scratch.pool(), scratch.vacancy()
    token = scratch.token({f"/pool/{pool}": MAKER})
    with denied(vm.acl, "VM.Config.CPU"):
        scratch.create(token, vm, pool=pool, cores=2)
    with denied("/", "Sys.Modify"):
        scratch.create(token, vm, pool=pool, startup="order=1")
    assert vm.row() is None


def test_since_9_2_a_pools_rights_do_not_tag_a_vm_as_it_is_made(scratch, release):
    pool, vm = scratch.pool(), scratch.vacancy()
    token = scratch.token({f"/pool/{pool}": MAKER})
    if release < (9, 2):
        scratch.create(token, vm, pool=pool, tags="conformance")
    else:
        with refused(TASK, f"Permission check failed ({vm.acl}, VM.Config.Options)"):
            scratch.create(token, vm, pool=pool, tags="conformance")
        scratch.create(token, vm, pool=pool)
        token.put(f"{vm}/config", tags="conformance")
    assert vm.config["tags"] == "conformance"


def test_an_imported_disk_needs_sight_of_the_image_and_room_on_its_storage(scratch, place):
    image, vm = scratch.image(), scratch.vacancy()
    token, disk = scratch.token({vm.acl: f"{MAKER} VM.Config.Disk"}), f"{place.local_storage}:0,import-from={image}"
    with denied(f"/storage/{place.local_storage}", "Datastore.AllocateSpace"):
        scratch.create(token, vm, scsi0=disk)
    scratch.grant(token, f"/storage/{place.local_storage}", "Datastore.AllocateSpace")
    with denied(f"/storage/{place.file_storage}", "Datastore.AllocateSpace|Datastore.Audit"):
        scratch.create(token, vm, scsi0=disk)
    scratch.grant(token, f"/storage/{place.file_storage}", "Datastore.Audit")
    scratch.create(token, vm, scsi0=disk)
    assert re.fullmatch(rf"{place.local_storage}:\S*vm-{vm.id}-disk-0[.\w]*,size=[1-9]\d*[KMG]?", vm.config["scsi0"])


def test_a_failed_import_leaves_no_vm(scratch, root, place):
    vm, missing = scratch.vacancy(), f"{place.file_storage}:import/{scratch.name()}.qcow2"
    with refused(TASK, f"unable to create VM {vm.id} - "):
        scratch.create(root, vm, scsi0=f"{place.local_storage}:0,import-from={missing}")
    assert vm.row() is None


def test_a_clone_has_its_own_volumes_and_addresses_and_the_templates_options(scratch, place):
    local, nic = place.local_storage, f"virtio,bridge={place.bridge}"
    template = scratch.template(scsi0=f"{local}:1,discard=on", ide2=f"{local}:cloudinit", net0=nic, net1=nic, cores=2)
    vm = scratch.clone(template, storage=place.shared_storage, description="mine")
    old, new = template.config, vm.config
    assert (old["template"], f"base-{template.id}-disk-0" in old["scsi0"]) == (1, True)
    assert re.fullmatch(rf"{place.shared_storage}:\S*vm-{vm.id}-disk-0[.\w]*,discard=on,size=1G", new["scsi0"])
    assert re.fullmatch(rf"{place.shared_storage}:\S*vm-{vm.id}-cloudinit[.\w]*,media=cdrom,size=4M", new["ide2"])
    assert {key for key in old | new if old.get(key) != new.get(key)} == {
        *("name", "description", "template", "digest", "smbios1", "vmgenid"),
        *("scsi0", "ide2", "net0", "net1"),
    }


def test_a_clone_inherits_protection_and_snippets(scratch, place):
    inherited = {"protection": 1, "cicustom": f"user={place.snippet}", "hookscript": place.snippet, "tags": "a"}
    config = scratch.clone(scratch.template(**inherited)).config
    assert {key: config.get(key) for key in inherited} == inherited


def test_a_clone_has_the_templates_firewall_rules(scratch, root):
    template = scratch.template()
    root.post(f"{template}/firewall/rules", type="in", action="DROP")
    assert [rule["action"] for rule in root.get(f"{scratch.clone(template)}/firewall/rules")] == ["DROP"]


def test_a_clone_needs_every_bridge_vlan_and_mapping_of_the_template(scratch, place):
    mapping, vm, bridge = scratch.mapping(), scratch.vacancy(), f"/sdn/zones/localnetwork/{place.bridge}"
    nics = {f"net{number}": f"virtio,bridge={place.bridge},tag={30 + number}" for number in (0, 1)}
    template = scratch.template(hostpci0=f"mapping={mapping}", **nics)
    token = scratch.token({template.acl: "VM.Clone", vm.acl: "VM.Allocate", f"{bridge}/30": "SDN.Use"})
    for path, privilege in ((f"/mapping/pci/{mapping}", "Mapping.Use"), (f"{bridge}/31", "SDN.Use")):
        with denied(path, privilege):
            scratch.clone(template, token, vm)
        scratch.grant(token, path, privilege)
    assert scratch.clone(template, token, vm).config["hostpci0"] == f"mapping={mapping}"


def test_only_root_clones_a_template_with_a_device_that_is_not_mapped(scratch):
    template, vm = scratch.template(hostpci0="0000:01:00"), scratch.vacancy()
    with refused(500, "only root can set 'hostpci0' config for non-mapped devices"):
        scratch.clone(template, scratch.token({template.acl: "VM.Clone", vm.acl: "VM.Allocate"}), vm)


def test_a_clone_needs_room_only_where_its_disks_go(scratch, place):
    template, vm = scratch.template(scsi0=f"{place.local_storage}:1"), scratch.vacancy()
    token = scratch.token({template.acl: "VM.Clone", vm.acl: "VM.Allocate"})
    scratch.grant(token, f"/storage/{place.shared_storage}", "Datastore.AllocateSpace")
    with denied(f"/storage/{place.local_storage}", "Datastore.AllocateSpace"):
        scratch.clone(template, token, vm)
    scratch.clone(template, token, vm, storage=place.shared_storage)


def test_a_clones_cloud_init_drive_takes_no_right_on_its_storage(scratch, place):
    template, vm = scratch.template(ide2=f"{place.local_storage}:cloudinit"), scratch.vacancy()
    token = scratch.token({template.acl: "VM.Clone", vm.acl: "VM.Allocate"})
    assert f"vm-{vm.id}-cloudinit" in scratch.clone(template, token, vm).config["ide2"]


def test_a_clones_task_bears_the_templates_id(scratch, root):
    template = scratch.template()
    upid = root.post(f"{template}/clone", newid=scratch.vacancy().id, full=1, name=scratch.name())
    assert upid.split(":")[5:7] == ["qmclone", str(template.id)]


@pytest.mark.parametrize(
    ("source", "target", "words"),
    [("local", "shared", "(VM uses local storage)"), ("shared", "local", "can't clone to non-shared storage")],
)
def test_a_clone_reaches_another_host_through_no_local_storage(scratch, place, source, target, words):
    storages = {"local": place.local_storage, "shared": place.shared_storage}
    template = scratch.template(scsi0=f"{storages[source]}:1")
    with refused(500, words):
        scratch.clone(template, target=place.hosts[1], storage=storages[target])


def test_a_clone_reaches_another_host_through_shared_storage(scratch, place):
    vm = scratch.clone(scratch.template(scsi0=f"{place.shared_storage}:1"), target=place.hosts[1])
    assert (vm.row()["node"], "lock" in vm.config) == (place.hosts[1], False)
