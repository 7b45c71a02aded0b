"""What the program refuses, and what it takes back, under Pulumi's mocks."""

import threading

import pytest

from kubestrata.base.errors import KubestrataError, Refused
from tests.proxmox.lab import IMAGE
from tests.proxmox.mocks import apply, declare


def refusal(lab, pve, saved=None):
    with pytest.raises(Refused) as raised:
        declare(lab, saved)
    assert pve.writes == []
    (reason,) = raised.value.reasons
    return reason


def without(saved, *names):
    return {name: resource for name, resource in saved.items() if name not in names}


def hide(pve, vm_id):
    pve.access.entries[f"/vms/{vm_id}"] = set()


def put(thing, **values):
    (thing if isinstance(thing, dict) else vars(thing)).update(values)


@pytest.fixture
def saved(lab, pve):
    lab.pool("web", 2, vm={"disks": {"scsi1": {"size": 10}}})
    return apply(lab, pve)


NEW = {
    "taken id": ({}, lambda pve: pve.add_guest(201, "pve2", {"name": "web-1"}), "taken by web-1 on pve2"),
    "container": ({}, lambda pve: pve.add_guest(201, "pve2", {"name": "dns"}, kind="lxc"), "taken by dns on pve2"),
    "hidden id": ({}, lambda pve: (pve.add_guest(201, "pve2", {}), hide(pve, 201)), "token may not see"),
    "no template": ({"template": "ubunto"}, None, "Did you mean ubuntu?"),
    "not a template": ({}, lambda pve: put(pve.guests[9000].config, template=0), "qm template 9000"),
    "two templates": ({}, lambda pve: pve.add_template(9001, "ubuntu"), "9000 on pve1, 9001 on pve1"),
    "small disk": ({"disk": 3}, None, "Declare disk: 4Gi or more"),
    "no boot disk": ({}, lambda pve: pve.guests[9000].config.pop("scsi0"), "Attach it as scsi0"),
    "uefi": ({"bios": "seabios"}, lambda pve: put(pve.guests[9000].config, bios="ovmf"), "boots with UEFI"),
    "protected": ({}, lambda pve: put(pve.guests[9000].config, protection=1), "qm set 9000 --protection 0"),
    "user snippet": ({}, lambda pve: put(pve.guests[9000].config, cicustom="user=local:snippets/u"), "user and keys"),
    "network snippet": (
        {},
        lambda pve: put(pve.guests[9000].config, cicustom="vendor=local:snippets/v,network=local:snippets/n"),
        "would not get their address",
    ),
    "what only root handles": (
        {},
        lambda pve: put(pve.guests[9000].config, hookscript="local:snippets/h", usb0="host=1-2", usb1="spice"),
        "qm set 9000 --delete hookscript,usb0",
    ),
    "host's drive": ({}, lambda pve: put(pve.guests[9000].config, ide3="cdrom,media=cdrom"), "--ide3 none,media"),
    "local CD": (
        {"host": "pve2"},
        lambda pve: put(pve.guests[9000].config, ide3="local:iso/a.iso,media=cdrom"),
        "cannot move to pve2",
    ),
    "template in a backup": ({}, lambda pve: put(pve.guests[9000].config, lock="backup"), "9000 is locked"),
    "root's argument": ({"extra": {"cpu": {"affinity": "0-1"}}}, None, "lets no token set extra.cpu.affinity"),
    "startup": (
        {"extra": {"startup": {"order": 1}}},
        lambda pve: put(pve.access.roles, Administrator=pve.access.roles["Administrator"] - {"Sys.Modify"}),
        "the token lacks Sys.Modify on /.",
    ),
    "no storage": ({"storage": "fast"}, None, "content type images: ceph, local-lvm, nas"),
    "no import": ({"image": IMAGE | {"storage": "ceph"}}, None, "pvesm set ceph --content images,import"),
    "no host": ({"host": "pve9"}, None, "It has: pve1, pve2, pve3"),
    "host down": ({}, lambda pve: put(pve.hosts["pve1"], online=False), "pve1 is offline"),
    "storage not at the template": (
        {"host": "pve2", "storage": "nas"},
        lambda pve: put(pve.storages["nas"], hosts=("pve2",)),
        "Put a template of the same name on pve2",
    ),
}


@pytest.mark.parametrize(("vm", "disturb", "words"), NEW.values(), ids=NEW)
def test_a_vm_that_cannot_be_made_is_refused(lab, pve, vm, disturb, words):
    lab.pool("web", 1, vm=vm)
    if disturb:
        disturb(pve)
    assert words in refusal(lab, pve)


def test_a_templates_snippet_passes_if_it_is_for_vendors_or_replaced(lab, pve):
    pve.add_template(9001, "agent", cicustom="vendor=local:snippets/v.yaml")
    put(pve.guests[9000].config, cicustom="user=local:snippets/u.yaml")
    lab.pool("web", 2)
    lab.edit({"nodes.web-1.vm.template": "agent", "nodes.web-2.vm.vendor_data": "local:snippets/v.yaml"})
    assert {"vm/web-1", "vm/web-2"} < declare(lab).inputs.keys()


def grow(pve):
    put(pve.guests[201].config, scsi1="local-lvm:vm-201-disk-1,size=12800M")


def swap(pve):
    pve.add_guest(202, "pve1", {"name": "payroll", "ipconfig0": "ip=127.0.1.99/24"})


def claim(pve):
    put(pve.guests[201].config, scsi4="ceph:vm-9999-pvc-1,size=1G")


WITHOUT_DISK = {"node_pools.web.vm": {}, "node_pools.web.count": 1, "allow_delete": ["vm/web-2"]}
LIVE = {
    "shrink": ({"nodes.web-1.vm.disk": 31}, None, "scsi0 of web-1 cannot shrink to 31Gi. Declare disk: 32Gi or more"),
    "grown by hand": ({}, grow, "Declare disks.scsi1.size: 13Gi or more"),
    "disk removed": (WITHOUT_DISK, None, "qm set 201 --delete scsi1"),
    "foreign disk": ({"nodes.web-1.vm.disk": 40}, claim, "does not declare (scsi4)"),
    "new id": ({"nodes.web-1.vm.id": 300}, None, "web-1 is VM 201"),
    "fixed extra": ({"nodes.web-1.vm.extra.amd_sev.type": "es"}, None, "extra.amd_sev.type of web-1 is fixed"),
    "vanished": ({}, lambda pve: pve.guests.pop(201), "generation: 2"),
    "hidden": ({}, lambda pve: hide(pve, 201), "token may not see"),
    "id reused": ({}, swap, "VM 202 is now payroll"),
    "id reused, node removed": ({"node_pools.web.count": 1}, swap, "VM 202 is now payroll"),
    "id reused, node renewed": ({"nodes.web-2.generation": 2}, swap, "VM 202 is now payroll"),
    "host down": ({}, lambda pve: put(pve.hosts["pve2"], online=False), "web-2 is on the Proxmox host pve2"),
    "vm key removed": ({"node_pools.web.count": 1, "nodes.web-2.ip": "127.0.1.12"}, None, "has lost its vm"),
    "section removed": ({"proxmox": None, "node_pools": None, "nodes.a.ip": "127.0.1.9"}, None, "vm/web-1, vm/web-2"),
    "successor impossible": (
        {"nodes.web-1.generation": 2, "proxmox.template": "gone", "allow_delete": ["vm/web-1"]},
        None,
        "no template gone",
    ),
}


@pytest.mark.parametrize(("edit", "disturb", "words"), LIVE.values(), ids=LIVE)
def test_harm_to_a_live_vm_is_refused(lab, pve, saved, edit, disturb, words):
    lab.edit(edit)
    if disturb:
        disturb(pve)
    assert words in refusal(lab, pve, saved)


def test_a_vm_that_a_refresh_dropped_is_still_missed(lab, pve, saved):
    del pve.guests[201]
    saved = without(saved, "vm/web-1")
    assert "has vanished" in refusal(lab, pve, saved)
    lab.edit({"nodes.web-1.generation": 2})
    assert declare(lab, saved).inputs["vm/web-1"]["clone"]["vmId"] == 9000


def test_a_detached_disk_may_leave_the_file(lab, pve, saved):
    lab.edit(WITHOUT_DISK)
    del pve.guests[201].config["scsi1"]
    assert [disk["interface"] for disk in declare(lab, saved).inputs["vm/web-1"]["disks"]] == ["scsi0"]


def test_another_host_or_storage_is_a_warning_and_moves_nothing(lab, saved):
    lab.edit({"nodes.web-1.vm": {"host": "pve3", "disks": {"scsi1": {"size": 10, "storage": "ceph"}}}})
    run = declare(lab, saved)
    assert (run.inputs["vm/web-1"]["nodeName"], run.inputs["vm/web-1"]["disks"][1]["datastoreId"]) == (
        "pve1",
        "local-lvm",
    )
    moved, stored = run.warnings
    assert moved.startswith("web-1 runs on pve1, not on pve3")
    assert stored.endswith("qm disk move 201 scsi1 ceph --delete")


def test_a_stack_with_other_state_adopts_nothing(lab, pve, saved):
    """The same file, names and notes, but for the mark that only the first stack's state holds."""
    lab.edit({"node_pools.web.count": 1})
    assert "which this stack did not make" in refusal(lab, pve)
    saved["owner"].outputs["output"] = "another"
    assert "which this stack did not make" in refusal(lab, pve, {"owner": saved["owner"]})


@pytest.mark.parametrize("running", [True, False])
def test_a_configured_vm_that_state_missed_is_imported_never_deleted(lab, pve, saved, running):
    pve.guests[202].running = running
    run = declare(lab, without(saved, "vm/web-2", "machine/web-2"))
    assert (run.requests["vm/web-2"].importId, run.requests["vm/web-1"].importId) == ("pve2/202", "")
    with pytest.raises(Refused, match="Only a higher generation"):
        run.call_hook("before_create/web-2")


def test_a_stopped_vm_with_another_address_is_not_taken_for_a_bare_clone(lab, pve, saved):
    pve.guests[202].running = False
    lab.edit({"nodes.web-2.ip": "127.0.1.77"})
    assert "was made for web-2 at 127.0.1.12" in refusal(lab, pve, without(saved, "vm/web-2", "machine/web-2"))


def test_a_bare_clone_is_deleted_only_when_its_successor_is_due(lab, pve, saved):
    put(pve.guests[202], running=False)
    put(pve.guests[202].config, ipconfig0="ip=dhcp")
    run = declare(lab, without(saved, "vm/web-2", "machine/web-2"))
    assert (run.requests["vm/web-2"].importId, pve.writes) == ("", [])
    put(pve.guests[202].config, protection=0)
    with pytest.raises(Refused, match="has changed since"):
        run.call_hook("before_create/web-2")
    del pve.guests[202].config["protection"]
    run.call_hook("before_create/web-2")
    assert 202 not in pve.guests


def test_an_id_that_is_taken_during_the_run_is_refused(lab, pve):
    lab.pool("web", 1)
    run = declare(lab)
    pve.add_guest(201, "pve3", {"name": "payroll"})
    with pytest.raises(Refused, match="the id 201 of web-1 is taken"):
        run.call_hook("before_create/web-1")


def test_a_running_clone_is_waited_for_and_a_stale_lock_is_not(lab, pve, saved):
    lab.edit({"node_pools.web.count": 3})
    pve.add_guest(203, "pve1", {"lock": "clone"})
    assert "qm unlock 203 && qm destroy 203" in refusal(lab, pve, saved)

    gate = pve.hold("qmclone", 9000)
    pve.start_task("pve1", "qmclone", "9000", lambda: pve.guests.pop(203))  # it fails, and Proxmox cleans up
    threading.Timer(0.3, gate.opened.set).start()
    assert "clone" in declare(lab, saved).inputs["vm/web-3"]


@pytest.mark.parametrize(
    ("disturb", "words"),
    [
        (lambda lab, pve: put(pve.access, secret="rotated"), "does not accept the token kubestrata@pve!pulumi"),
        (lambda lab, pve: put(lab, token="no-id-here"), "USER@REALM!NAME=SECRET"),
        (lambda lab, pve: put(lab, token=""), "kubestrata secret set lab proxmox_api_token"),
        (lambda lab, pve: lab.edit({"proxmox.ca_file": None}), "pve-root-ca.pem"),
        (lambda lab, pve: pve.fail("GET /cluster/resources", "no quorum"), "500 no quorum"),
        (lambda lab, pve: pve.fail("GET /cluster/nextid", "timeout", 596), "596 timeout"),
    ],
)
def test_a_look_that_fails_is_an_error_in_words(lab, pve, disturb, words):
    lab.pool("web", 1)
    secret = pve.access.secret
    disturb(lab, pve)
    with pytest.raises(KubestrataError) as raised:
        declare(lab)
    assert words in str(raised.value)
    assert secret not in str(raised.value)
