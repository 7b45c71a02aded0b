"""Hosts, bridges, mappings, pools, the resource list and tasks."""

from tests.proxmox.conformance.client import denied, eventually, refused, task_path


def test_every_token_sees_the_hosts_and_an_auditor_their_load(scratch):
    def row():
        return next(row for row in token.get("/nodes") if row["node"] == scratch.host)

    token = scratch.token()
    assert (row()["status"], row().keys() & {"maxcpu", "maxmem", "mem"}) == ("online", set())
    scratch.grant(token, f"/nodes/{scratch.host}", "Sys.Audit")
    assert min(row()[figure] for figure in ("maxcpu", "maxmem")) > 0
    assert row()["mem"] < row()["maxmem"]


def test_a_bridge_is_listed_to_a_token_that_may_use_one_of_its_vlans(scratch, place):
    def bridges():
        return {row["iface"]: row["type"] for row in token.get(f"/nodes/{scratch.host}/network", type="any_bridge")}

    token = scratch.token()
    assert bridges() == {}
    scratch.grant(token, f"/sdn/zones/localnetwork/{place.bridge}/30", "SDN.Use")
    assert bridges() == {place.bridge: "bridge"}


def test_a_mapping_is_listed_with_its_hosts_to_a_token_that_may_use_it(scratch):
    name, token = scratch.mapping(), scratch.token()
    assert token.get("/cluster/mapping/pci") == []
    scratch.grant(token, f"/mapping/pci/{name}", "Mapping.Use")
    (row,) = token.get("/cluster/mapping/pci")
    assert (row["id"], f"node={scratch.host}" in row["map"][0].split(",")) == (name, True)


def test_a_pool_is_named_only_to_its_auditors(scratch):
    pool = scratch.pool()
    vm, token = scratch.vm(pool=pool), scratch.token({f"/pool/{pool}": "VM.Audit"})
    assert ("pool" in vm.row(token), token.get("/pools")) == (False, [])
    scratch.grant(token, f"/pool/{pool}", "Pool.Audit")
    assert (vm.row(token)["pool"], token.get("/pools")) == (pool, [{"poolid": pool}])
    (about,) = token.get("/pools", poolid=pool)
    assert [(row["vmid"], row["node"], row["type"]) for row in about["members"]] == [(vm.id, vm.host, "qemu")]


def test_a_missing_pool_is_an_error(scratch, root):
    name = scratch.name()
    with refused(500, f"pool '{name}' does not exist"):
        root.get("/pools", poolid=name)
    with refused(403, f"pool '{name}' does not exist"):
        scratch.vm(pool=name)


def test_a_vm_that_left_its_pool_is_out_of_a_pool_tokens_reach(scratch):
    old, new = scratch.pool(), scratch.pool()
    vm = scratch.vm(pool=old)
    token = scratch.token({f"/pool/{pool}": "Pool.Allocate VM.Allocate VM.Audit" for pool in (old, new)})
    token.put("/pools", poolid=old, vms=vm.id, delete=1)
    assert vm.row(token) is None
    with refused(500, f"403 Permission check failed ({vm.acl}, Permissions.Modify|VM.Allocate)"):
        token.put("/pools", poolid=new, vms=vm.id)
    scratch.grant(token, vm.acl, "VM.Allocate")
    token.put("/pools", poolid=new, vms=vm.id)
    assert vm.row()["pool"] == new


def test_a_vm_changes_pool_in_one_step_with_rights_on_both(scratch):
    old, new = scratch.pool(), scratch.pool()
    vm = scratch.vm(pool=old)
    token = scratch.token({f"/pool/{old}": "VM.Allocate", f"/pool/{new}": "Pool.Allocate"})
    with refused(500, f"belongs already to pool '{old}' and 'allow-move' is not set"):
        token.put("/pools", poolid=new, vms=vm.id)
    with refused(500, f"403 Permission check failed (/pool/{old}, Pool.Allocate)"):
        token.put("/pools", poolid=new, vms=vm.id, allow_move=1)
    scratch.grant(token, f"/pool/{old}", "Pool.Allocate")
    token.put("/pools", poolid=new, vms=vm.id, allow_move=1)
    assert vm.row()["pool"] == new


def test_joining_or_leaving_a_pool_twice_is_an_error(scratch, root):
    own, other = scratch.pool(), scratch.pool()
    vm = scratch.vm(pool=own)
    with refused(500, f"VM {vm.id} is already a pool member"):
        root.put("/pools", poolid=own, vms=vm.id)
    with refused(500, f"VM {vm.id} is not a pool member"):
        root.put("/pools", poolid=other, vms=vm.id, delete=1)


def test_the_list_has_a_vms_host_tags_and_lock_at_once(scratch):
    vm = scratch.vm()
    vm.set(tags="conformance", lock="backup")
    row = vm.row()
    assert (row["node"], row["type"], row["tags"], row["lock"]) == (vm.host, "qemu", "conformance", "backup")


def test_the_list_lags_behind_a_vms_name_and_power(scratch):
    def is_shown_at_once():
        vm.set(name=(name := scratch.name()))
        return vm.row().get("name") == name

    vm = scratch.vm().start()
    assert not all(is_shown_at_once() for _ in range(5))
    name = vm.config["name"]
    eventually(lambda: vm.row().get("name") == name)
    assert (vm.row()["status"], vm.row()["template"]) == ("running", 0)


def test_the_list_says_that_a_vm_is_paused(scratch, root):
    vm = scratch.vm().start()
    root.post(f"{vm}/status/suspend")
    name = vm.config["name"]
    eventually(lambda: (row := vm.row()).get("name") == name and row["status"] == "paused")


def test_the_list_marks_a_template(scratch):
    template = scratch.template()
    name = template.config["name"]
    eventually(lambda: (row := template.row()).get("name") == name and row["template"] == 1)
    assert template.row()["status"] == "stopped"


def test_a_task_names_its_token_only_in_its_id(scratch):
    vm = scratch.vm()
    token = scratch.token({vm.acl: "VM.PowerMgmt"})
    started, stopped = (token.post(f"{vm}/status/{verb}") for verb in ("start", "stop"))
    assert started.split(":")[5:8] == ["qmstart", str(vm.id), token.name]
    rows = eventually(lambda: (rows := token.get(f"/nodes/{vm.host}/tasks", vmid=vm.id, limit=500))[1:] and rows)
    user = token.name.partition("!")[0]
    assert [(row["upid"], row["type"], row["id"], row["status"], row["user"]) for row in rows] == [
        (stopped, "qmstop", str(vm.id), "OK", user),
        (started, "qmstart", str(vm.id), "OK", user),
    ]
    assert rows[0]["starttime"] == int(stopped.split(":")[4], 16)
    assert token.get(f"/nodes/{vm.host}/tasks", source="active") == []


def test_the_tasks_of_others_show_only_to_an_auditor_of_the_host(scratch, root):
    def listed():
        return [row["upid"] for row in token.get(f"/nodes/{vm.host}/tasks", vmid=vm.id)]

    vm, token = scratch.vm(), scratch.token()
    upid = root.post(f"{vm}/status/stop")
    assert listed() == []
    with denied(f"/nodes/{vm.host}", "Sys.Audit"):
        token.get(f"{task_path(upid)}/status")
    scratch.grant(token, f"/nodes/{vm.host}", "Sys.Audit")
    eventually(lambda: upid in listed())


def test_a_failed_task_has_its_reason_in_its_status_and_log(scratch, root):
    vm = scratch.vm()
    upid = root.send("PUT", f"{vm}/resize", disk="scsi5", size="1G")
    status = eventually(lambda: (status := root.get(f"{task_path(upid)}/status"))["status"] == "stopped" and status)
    assert status["exitstatus"] == "disk 'scsi5' does not exist"
    assert root.get(f"{task_path(upid)}/log")[-1]["t"] == "TASK ERROR: disk 'scsi5' does not exist"
