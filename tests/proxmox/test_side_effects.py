"""A VM's way into being, between pools and out again, where Proxmox does more or less than it is asked for."""

import pytest

from kubestrata.base.errors import Refused
from kubestrata.proxmox.survey import require_deletable
from tests.proxmox.lab import IMAGE
from tests.proxmox.mocks import apply, declare
from tests.support.state import snapshot


@pytest.fixture
def saved(lab, pve):
    pve.pools |= {"old", "new"}
    lab.pool("web", 2, vm={"pool": "old"})
    return apply(lab, pve)


def reasons(action, *arguments, **keywords):
    with pytest.raises(Refused) as raised:
        action(*arguments, **keywords)
    return " ".join(raised.value.reasons)


def destroy(lab, saved):
    require_deletable(lab.spec, lab.secrets, snapshot(saved))


@pytest.mark.parametrize("source", [{"template": "ubuntu"}, {"image": IMAGE}], ids=["clone", "image"])
def test_a_new_vm_starts_only_once_it_has_its_boot_order_and_tags(lab, pve, source):
    lab.pool("web", 1, vm={"pool": "k8s", "tags": ["b", "a"], **source})
    run = declare(lab)
    asked = run.inputs["vm/web-1"]
    assert (asked["started"], asked["tags"]) == (False, [] if "image" in source else ["a", "b"])
    assert list(run.requests["vm/web-1"].hooks.after_create) == ["after_create/web-1"]

    guest = pve.add_guest(201, "pve1", {"boot": "order=net0;ide0", "scsi0": "local-lvm:vm-201-disk-0,size=32G"})
    started = []
    pve.listener = lambda event, guest: started.append((event, guest.config["boot"], guest.config["tags"]))
    run.call_hook("after_create/web-1")
    assert (started, guest.running) == ([("start", "order=scsi0", "a;b")], True)


def test_a_cd_drive_that_joined_the_boot_order_leaves_it_and_stops_no_growth(lab, pve, saved):
    guest = pve.guests[201]
    guest.config["boot"] = "order=scsi0;ide0"
    lab.edit({"nodes.web-1.vm.disk": 40})
    run = declare(lab, saved)
    assert "disks[0].size" in run.requests["vm/web-1"].ignoreChanges
    assert (
        run.saved["machine/web-1"].outputs["record"]["restart"] == saved["machine/web-1"].outputs["record"]["restart"]
    )
    run.call_hook("before_update/web-1")
    run.call_hook("after_update/web-1")
    assert (lab.vms()["web-1"].disks["scsi0"].gib, guest.pending) == (40, {"boot": "order=scsi0"})


def test_a_vm_that_the_token_cannot_see_is_not_gone(lab, pve, saved):
    pve.access.entries["/vms/202"] = set()
    pve.guests[202].pool = None
    dropped = {name: each for name, each in saved.items() if name != "vm/web-2"}  # as a refresh leaves it
    hidden = "the token may not see web-2 (VM 202), which is still there"
    for edit in ({}, {"nodes.web-2": {"generation": 2, "vm": {"id": 300}}}, {"nodes": None, "node_pools.web.count": 1}):
        lab.edit(edit)
        for state in (saved, dropped):
            assert hidden in reasons(destroy, lab, state)
            assert "token may not see" in reasons(declare, lab, state)

    del pve.access.entries["/vms/202"]
    assert "state has lost vm/web-2" in reasons(destroy, lab, dropped)
    assert "state has lost vm/web-2" in reasons(declare, lab, dropped)
    del pve.guests[202]
    destroy(lab, dropped)
    assert "machine/web-2" not in declare(lab, dropped).saved


def test_a_vm_changes_its_pool_in_one_step_with_rights_on_pools_alone(lab, pve, saved):
    pve.access.entries.clear()
    pve.access.pveum(lab.command("/pool/old", "KubestrataVM"))
    lab.grant_what_doctor_asks(pve, saved)
    before = set(pve.access.entries)
    lab.edit({"node_pools.web.vm.pool": "new"})
    assert "the token lacks Pool.Allocate on /pool/old" in reasons(declare, lab, saved)

    lab.grant_what_doctor_asks(pve, saved)
    assert set(pve.access.entries) - before == {"/pool/new"}
    run = declare(lab, saved)
    assert "poolId" in run.requests["vm/web-1"].ignoreChanges
    run.call_hook("change_pool/web-1")
    assert (lab.vms()["web-1"].guest.pool, len(pve.writes)) == ("new", 1)


def test_a_vm_is_replaced_only_after_the_provider_was_told_to_spare_its_jobs(lab, pve, saved):
    lab.edit({"nodes.web-1": {"generation": 2, "vm": {"host": "pve3"}}})
    leaving = declare(lab, saved, absent=["web-1"])
    ignored = leaving.requests["vm/web-1"].ignoreChanges
    assert (leaving.inputs["vm/web-1"]["purgeOnDestroy"], "purgeOnDestroy" in ignored) == (False, False)
    assert {"disks", "initialization", "name", "started"} < set(ignored)
    assert leaving.saved["machine/web-1"].outputs == saved["machine/web-1"].outputs

    saved["vm/web-1"].outputs["purgeOnDestroy"] = False
    joining = declare(lab, saved)
    assert (joining.requests["vm/web-1"].deleteBeforeReplace, joining.nodes["web-1"].vm.host) == (True, "pve3")
    assert "purgeOnDestroy" not in joining.inputs["vm/web-1"], "a node that is removed for good leaves the jobs"


def test_a_new_id_is_purged_and_said_to_be_in_no_job(lab, pve, saved):
    pve.ha.add(201)
    lab.edit({"nodes.web-1": {"generation": 2, "vm": {"id": 300}}, "node_pools.web.vm.pool": None})
    run = declare(lab, saved, absent=["web-1"])
    assert "vm/web-1" not in run.inputs
    assert run.warnings == [
        "backup jobs, HA and replication that name VM 201 do not pass to VM 300, the new web-1. Add that one to them.",
        "the new web-1 will not be in the pool old, nor in its backup jobs. Declare pool: old.",
    ]


OBSTACLES = {
    "HA": (lambda pve: pve.ha.add(202), "ha-manager remove vm:202", False),
    "replication": (lambda pve: pve.replication.update({202: "pve3"}), "pvesr delete 202-0", False),
    "protection": (lambda pve: pve.guests[202].config.update(protection=1), "qm set 202 --protection 0", True),
    "backup": (lambda pve: pve.guests[202].config.update(lock="backup"), "locked by a task of Proxmox (backup)", True),
}


@pytest.mark.parametrize(("disturb", "words", "stops_a_removal"), OBSTACLES.values(), ids=OBSTACLES)
def test_what_would_stop_a_deletion_is_refused_before_the_node_leaves(lab, pve, saved, disturb, words, stops_a_removal):
    disturb(pve)
    declare(lab, saved)
    lab.edit({"nodes.web-2.generation": 2})
    assert words in reasons(declare, lab, saved, absent=["web-2"])
    lab.edit({"nodes": None, "node_pools.web.count": 1})
    if stops_a_removal:
        assert words in reasons(declare, lab, saved) and words in reasons(destroy, lab, saved)
    else:
        assert "vm/web-2" not in declare(lab, saved).inputs


def test_a_lock_stops_a_change_of_that_vm_alone(lab, pve, saved):
    lab.edit({"nodes.web-1.vm.tags": ["a"]})
    pve.guests[202].config["lock"] = "backup"
    run = declare(lab, saved)
    pve.guests[201].config["lock"] = "backup"
    assert "web-1 is locked" in reasons(run.call_hook, "before_update/web-1")
    assert "qm unlock 201" in reasons(declare, lab, saved)


def test_the_lagging_list_of_vms_misleads_nothing(lab, pve, saved):
    guest = pve.guests[201]
    guest.running = False
    pve.add_guest(9001, "pve1", {"name": "debian"})
    pve.lag()
    guest.running, guest.config["memory"], guest.pending["memory"] = True, "8192", "4096"
    pve.add_template(9001, "debian")
    pve.add_template(9002, "rocky")
    lab.edit({"node_pools.web.count": 4, "nodes.web-3.vm.template": "debian", "nodes.web-4.vm.template": "rocky"})
    run = declare(lab, saved)
    assert run.warnings == ["web-1 restarts, to be rid of an outside change of memory."]
    assert [run.inputs[f"vm/web-{n}"]["clone"]["vmId"] for n in (3, 4)] == [9001, 9002]
