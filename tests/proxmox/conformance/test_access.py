"""Tokens, roles, and what a token is shown."""

import pytest

from kubestrata.proxmox.privileges import ROLES
from tests.proxmox.conformance.client import denied, refused


def held(client, path):
    return set(client.get("/access/permissions", path=path)[path])


def test_a_wrong_secret_is_unauthorised(scratch, root):
    token = scratch.token()
    about = token.get("/version")
    assert about["version"].startswith(f"{about['release']}.")
    with refused(401, ""):
        root.with_token(f"{token.name}=00000000-0000-0000-0000-000000000000").get("/version")


def test_a_token_has_only_what_its_user_has_too(scratch, root):
    token, path = scratch.token(), scratch.vacancy().acl
    root.put("/access/acl", path=path, roles=scratch.role("VM.Audit VM.Clone"), tokens=token.name)
    assert held(token, path) == set()
    root.put("/access/acl", path=path, roles=scratch.role("VM.Audit VM.Migrate"), users=token.name.partition("!")[0])
    assert held(token, path) == {"VM.Audit"}


def test_roles_on_one_path_add_up_and_a_deeper_path_replaces_them(scratch):
    first, second = scratch.vacancy(), scratch.vacancy()
    token = scratch.token({"/vms": "VM.Audit", second.acl: "VM.Clone"})
    scratch.grant(token, "/vms", "VM.PowerMgmt")
    assert (held(token, first.acl), held(token, second.acl)) == ({"VM.Audit", "VM.PowerMgmt"}, {"VM.Clone"})


def test_a_vm_has_its_pools_privileges_beside_its_own(scratch):
    pool = scratch.pool()
    vm = scratch.vm(pool=pool)
    token = scratch.token({f"/pool/{pool}": "VM.Audit", vm.acl: "VM.Clone"})
    assert held(token, vm.acl) == {"VM.Audit", "VM.Clone"}


def test_a_privilege_says_whether_it_reaches_the_paths_below(scratch):
    pool = scratch.pool()
    vm, token = scratch.vm(pool=pool), scratch.token({"/vms": "VM.Audit", f"/pool/{pool}": "VM.Migrate"})
    scratch.assign(token, "/vms", scratch.role("VM.Clone"), propagate=0)
    assert token.get("/access/permissions", path="/vms") == {"/vms": {"VM.Audit": 1, "VM.Clone": 0}}
    assert token.get("/access/permissions", path=vm.acl) == {vm.acl: {"VM.Audit": 1, "VM.Migrate": 0}}


def test_no_access_on_a_vm_outweighs_its_pool(scratch):
    pool = scratch.pool()
    vm, token = scratch.vm(pool=pool), scratch.token({f"/pool/{pool}": "VM.Audit"})
    scratch.assign(token, vm.acl, "NoAccess")
    assert (held(token, vm.acl), vm.row(token)) == (set(), None)


def test_grants_on_a_vm_go_with_it(scratch, root):
    vm = scratch.vm()
    token = scratch.token({vm.acl: "VM.Audit"})
    assert held(token, vm.acl) == {"VM.Audit"}
    root.delete(str(vm))
    assert held(token, vm.acl) == set()


@pytest.mark.parametrize("name", ROLES)
def test_a_role_that_doctor_advises_gives_what_it_counts_on(scratch, name):
    token, path = scratch.token(), scratch.vacancy().acl
    scratch.assign(token, path, name if name.startswith("PVE") else scratch.role(" ".join(ROLES[name])))
    assert held(token, path) >= set(ROLES[name])


def test_a_role_takes_only_the_privileges_of_its_release(scratch, release):
    known, unknown = ("VM.Monitor", "VM.GuestAgent.Audit")[:: 1 if release < (9,) else -1]
    scratch.role(known)
    with refused(400, f"invalid privilege '{unknown}'"):
        scratch.role(unknown)


def test_a_hidden_vm_is_left_out_of_the_list_but_its_id_is_taken(scratch):
    vm, token = scratch.vm(), scratch.token()
    assert vm.row(token) is None
    with refused(400, f"vmid: VM {vm.id} already exists"):
        token.get("/cluster/nextid", vmid=vm.id)
    scratch.grant(token, vm.acl, "VM.Audit")
    assert vm.row(token)["id"] == f"qemu/{vm.id}"


def test_a_free_id_comes_back_as_text(scratch):
    vm = scratch.vacancy()
    assert scratch.token().get("/cluster/nextid", vmid=vm.id) == str(vm.id)


def test_only_a_token_that_may_see_an_id_learns_that_the_vm_is_missing(scratch):
    vm, token = scratch.vacancy(), scratch.token()
    with denied(vm.acl, "VM.Audit"):
        token.get(f"{vm}/config")
    scratch.grant(token, vm.acl, "VM.Audit")
    for route in ("config", "pending", "status/current"):
        with refused(500, f"Configuration file 'nodes/{vm.host}/qemu-server/{vm.id}.conf' does not exist"):
            token.get(f"{vm}/{route}")


def test_the_right_to_clone_on_all_vms_copies_one_that_is_no_template(scratch):
    other, pool = scratch.vm(description="someone's own"), scratch.pool()
    token = scratch.token({f"/pool/{pool}": "VM.Allocate"})
    with denied(other.acl, "VM.Clone"):
        scratch.clone(other, token, pool=pool)
    scratch.grant(token, "/vms", "VM.Clone")
    assert scratch.clone(other, token, pool=pool).config["description"].strip() == "someone's own"


def test_what_a_token_with_no_rights_is_told_to_have(scratch, place):
    vm, pool, token, storage = scratch.vm(), scratch.pool(), scratch.token(), place.local_storage
    sight = (f"/storage/{storage}", "Datastore.Audit|Datastore.AllocateSpace")
    for method, path, parameters, need in (
        *(("POST", f"{vm}/status/{verb}", {}, (vm.acl, "VM.PowerMgmt")) for verb in ("start", "shutdown", "stop")),
        ("PUT", f"{vm}/resize", {"disk": "scsi0", "size": "1G"}, (vm.acl, "VM.Config.Disk")),
        ("POST", f"{vm}/move_disk", {"disk": "scsi0", "storage": storage, "delete": 1}, (vm.acl, "VM.Config.Disk")),
        ("POST", f"{vm}/migrate", {"target": place.hosts[1]}, (vm.acl, "VM.Migrate")),
        ("DELETE", str(vm), {}, (vm.acl, "VM.Allocate")),
        ("PUT", "/pools", {"poolid": pool, "vms": vm.id}, (f"/pool/{pool}", "Pool.Allocate")),
        ("GET", f"{scratch.storage(storage)}/status", {}, sight),
        ("GET", f"{scratch.storage(storage)}/content", {"content": "images"}, sight),
    ):
        with denied(*need):
            token.send(method, path, **parameters)
