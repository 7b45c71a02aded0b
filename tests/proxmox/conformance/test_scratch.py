"""The suite's own manners."""

from tests.proxmox.conformance.client import refused
from tests.proxmox.conformance.scratch import Scratch


def test_it_removes_what_it_made_and_leaves_the_vms_of_others(scratch, root, place):
    early = scratch.vm()
    with Scratch(root, place) as other:
        own, promised = other.vm(protection=1, pool=other.pool()).start(), other.vacancy()
        own.set(lock="backup")
        token = other.token({own.acl: "VM.Audit"})
        late = scratch.create(root, promised)
        scratch.callback(root.delete, str(late))
    assert [vm.row() is not None for vm in (early, late, own)] == [True, True, False]
    assert [row for row in root.get("/pools") if row["poolid"].startswith(other.prefix)] == []
    with refused(401, ""):
        token.get("/version")
