"""A VM with a data disk goes only by consent, and a plan shows a VM's values."""

import pytest

from kubestrata.base.errors import Refused
from tests.proxmox.mocks import apply, declare

CONSENT = "`cluster.allow_delete: [vm/web-2]`"
EDITS = {"removed": {"node_pools.web.count": 1}, "replaced": {"nodes.web-2.generation": 2}}


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("disk", ["declared", "attached", "detached", "of another VM", None])
def test_only_a_vm_with_data_of_its_own_needs_consent(lab, pve, edit, disk):
    lab.pool("web", 2, vm={"disks": {"scsi1": {"size": 10}}} if disk == "declared" else {})
    saved = apply(lab, pve)
    pve.guests[202].config |= {
        "attached": {"virtio3": "local-lvm:vm-202-disk-5,size=3G"},
        "detached": {"unused0": "local-lvm:vm-202-disk-5"},
        "of another VM": {"scsi5": "local-lvm:vm-9999-pvc-1,size=3G"},
    }.get(disk, {})
    lab.edit(EDITS[edit])
    if disk in ("declared", "attached", "detached"):
        with pytest.raises(Refused) as raised:
            declare(lab, saved)
        assert [CONSENT in reason for reason in raised.value.reasons] == [True]
        lab.edit({"allow_delete": ["vm/web-2"]})
    assert ("vm/web-2" in declare(lab, saved, absent=["web-2"]).inputs) == (edit == "replaced")  # until its next update


@pytest.mark.engine
def test_no_destroy_takes_a_data_disk_unasked(engine_lab, pve):
    lab, site = engine_lab, engine_lab.site
    lab.pool("web", 2)
    lab.edit({"nodes.web-2.vm": {"disks": {"scsi1": {"size": 10}}}})
    site.up()
    lab.edit({"node_pools.web.vm.cores": 6})
    (change,) = (each for each in site.plan()["changes"] if each["address"] == "vm/web-1")
    assert change["diff"] == [{"field": "cores", "old": 2, "new": 6}]
    lab.edit({"node_pools.web.vm.cores": None})

    before = [each["urn"] for each in lab.resources()]
    assert (
        f"its data on scsi1 (10Gi). Keep the node as it was, or consent to the loss with {CONSENT}"
        in site.run("destroy", "--yes", code=1).stderr
    )
    destroy = ["pulumi", "destroy", "--yes", "--skip-preview", "--stack", "lab-cluster"]
    assert CONSENT in site.shell(*destroy, code=1).output
    assert "--run-program" in site.shell("env", "-u", "PULUMI_RUN_PROGRAM", *destroy, code=1).output
    assert (sorted(lab.vms()), sorted(each["urn"] for each in lab.resources())) == (["web-1", "web-2"], sorted(before))
    assert site.changes() == {}
    lab.edit({"allow_delete": ["vm/web-2"]})
    site.shell(*destroy)
    assert lab.vms() == {}
