"""Starting, pausing and stopping, the guest agent, and locks."""

from tests.proxmox.conformance.client import TASK, denied, refused

LOCKED = "VM is locked (backup)"


def power(vm):
    status = vm.status
    return status["status"], status["qmpstatus"]


def test_each_start_is_a_new_process(scratch):
    vm = scratch.vm()
    token = scratch.token({vm.acl: "VM.PowerMgmt"})
    assert (power(vm), "pid" in vm.status, vm.status["ha"]) == (("stopped", "stopped"), False, {"managed": 0})
    token.post(f"{vm}/status/start")
    assert power(vm) == ("running", "running")
    first = vm.status["pid"]
    with refused(TASK, f"VM {vm.id} already running"):
        token.post(f"{vm}/status/start")
    assert token.post(f"{vm}/status/shutdown", forceStop=1, timeout=2).split(":")[5] == "qmshutdown"
    assert power(vm) == ("stopped", "stopped")
    assert vm.start().status["pid"] != first


def test_a_paused_vm_still_counts_as_running(scratch, root):
    vm = scratch.vm().start()
    assert root.post(f"{vm}/status/suspend").split(":")[5] == "qmpause"
    assert power(vm) == ("running", "paused")
    root.post(f"{vm}/status/resume")
    assert power(vm) == ("running", "running")


def test_a_paused_vm_is_neither_started_nor_shut_down_but_by_force(scratch, root):
    vm = scratch.vm().start()
    root.post(f"{vm}/status/suspend")
    with refused(TASK, f"VM {vm.id} already running"):
        vm.start()
    with refused(500, "VM is paused - cannot shutdown"):
        root.post(f"{vm}/status/shutdown")
    root.post(f"{vm}/status/shutdown", forceStop=1)
    assert power(vm) == ("stopped", "stopped")


def test_a_missing_bridge_shows_only_at_the_start(scratch):
    vm = scratch.vm(net0="virtio,bridge=vmbr4093")
    with refused(TASK, "start failed: QEMU exited with code 1"):
        vm.start()
    assert power(vm) == ("stopped", "stopped")


def test_a_template_does_not_start(scratch):
    with refused(TASK, "you can't start a vm if it's a template"):
        scratch.template().start()


def test_a_missing_snippet_shows_only_at_the_start(scratch, place):
    snippet = f"{place.file_storage}:snippets/{scratch.name()}.yaml"
    vm = scratch.vm(ide2=f"{place.local_storage}:cloudinit", cicustom=f"vendor={snippet}")
    with refused(TASK, f"volume '{snippet}' does not exist"):
        vm.start()


def test_asking_the_agent_needs_the_privilege_of_the_release(scratch, release):
    vm, token = scratch.vm(), scratch.token()
    privileges = ["VM.Monitor"] if release < (9,) else ["VM.GuestAgent.Audit", "VM.GuestAgent.Unrestricted"]
    with denied(vm.acl, "|".join(privileges)):
        token.get(f"{vm}/agent/network-get-interfaces")
    scratch.grant(token, vm.acl, privileges[0])
    with refused(500, "No QEMU guest agent configured"):
        token.get(f"{vm}/agent/network-get-interfaces")


def test_a_silent_agent_is_told_from_a_stopped_vm(scratch, root):
    vm = scratch.vm(agent=1)
    with refused(500, f"VM {vm.id} is not running"):
        root.get(f"{vm}/agent/network-get-interfaces")
    with refused(500, "QEMU guest agent is not running"):
        root.get(f"{vm.start()}/agent/network-get-interfaces")


def test_a_backups_lock_refuses_some_requests_at_once(scratch, root, place):
    vm = scratch.vm()
    vm.set(lock="backup")
    assert (vm.config["lock"], vm.status["lock"]) == ("backup", "backup")
    with refused(500, LOCKED):
        vm.set(cores=2)
    with refused(500, LOCKED):
        root.put(f"{vm}/cloudinit")
    with refused(500, LOCKED):
        scratch.clone(vm)
    with refused(500, LOCKED):
        root.post(f"{vm}/migrate", target=place.hosts[1])


def test_a_backups_lock_fails_the_tasks_of_the_others(scratch, root, place):
    running, stopped = scratch.vm().start(), scratch.vm(scsi0=f"{place.local_storage}:1")
    for vm in (running, stopped):
        vm.set(lock="backup")
    for method, path, parameters in (
        ("POST", f"{running}/status/shutdown", {"forceStop": 1}),
        ("POST", f"{running}/status/stop", {}),
        ("POST", f"{stopped}/status/start", {}),
        ("PUT", f"{stopped}/resize", {"disk": "scsi0", "size": "2G"}),
        ("DELETE", str(stopped), {}),
    ):
        with refused(TASK, LOCKED):
            root.run(method, path, **parameters)
