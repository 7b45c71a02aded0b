"""The routes about whether a VM runs, and its guest agent."""

from tests.proxmox.simulator import config
from tests.proxmox.simulator.access import agent_privileges
from tests.proxmox.simulator.model import Failure
from tests.proxmox.simulator.pending import apply_pending
from tests.proxmox.simulator.routing import VM, guest_on, load, require, route
from tests.proxmox.simulator.seed import write_seed


@route("GET", f"{VM}/status/current")
def status(pve, node, vmid):
    guest = guest_on(pve, node, vmid, "VM.Audit")
    lock = {"lock": guest.config["lock"]} if "lock" in guest.config else {}
    power = {"status": "running", "pid": 1000 + guest.boots} if guest.running else {"status": "stopped"}
    about = {"vmid": guest.id, "name": guest.statistics["name"], "ha": {"managed": int(guest.id in pve.ha)}}
    return about | power | lock | {"qmpstatus": guest.state}


@route("POST", f"{VM}/status/start")
def start(pve, node, vmid, timeout=None):
    require(pve, f"/vms/{vmid}", "VM.PowerMgmt")

    def work():
        guest = load(pve, node, vmid, unlocked=True)
        if guest.config.get("template"):
            raise Failure("you can't start a vm if it's a template")
        if guest.running:
            raise Failure(f"VM {vmid} already running")
        with pve.lock:
            apply_pending(guest)
            write_seed(pve, guest)
        nics = (config.parse(text, "") for key, text in guest.config.items() if key.startswith("net"))
        if any(nic["bridge"] not in pve.hosts[node].bridges for nic in nics):
            raise Failure("start failed: QEMU exited with code 1")  # only the task's log names the bridge
        pve.listener("start", guest)

    def finish():
        guest = load(pve, node, vmid)
        guest.running = True
        guest.boots += 1

    return pve.start_task(node, "qmstart", vmid, finish, work=work)


@route("POST", f"{VM}/status/shutdown")
def shutdown(pve, node, vmid, timeout=None, forceStop="0"):
    require(pve, f"/vms/{vmid}", "VM.PowerMgmt")
    if int(vmid) in pve.guests and pve.guests[int(vmid)].state == "paused" and forceStop != "1":
        raise Failure("VM is paused - cannot shutdown")
    return _halt(pve, node, vmid, "qmshutdown")


@route("POST", f"{VM}/status/stop")
def stop(pve, node, vmid, timeout=None):
    require(pve, f"/vms/{vmid}", "VM.PowerMgmt")
    return _halt(pve, node, vmid, "qmstop")


def _halt(pve, node, vmid, kind):
    def work():
        guest = load(pve, node, vmid)
        pve.listener("stop", load(pve, node, vmid, unlocked=guest.running))

    def finish():
        guest = load(pve, node, vmid)
        guest.running, guest.halted = False, None
        apply_pending(guest)

    return pve.start_task(node, kind, vmid, finish, work=work)


@route("POST", f"{VM}/status/suspend")
def suspend(pve, node, vmid):
    guest = _running(guest_on(pve, node, vmid, "VM.PowerMgmt"))
    return pve.start_task(node, "qmpause", vmid, lambda: setattr(guest, "halted", "paused"))


@route("POST", f"{VM}/status/resume")
def resume(pve, node, vmid):
    guest = _running(guest_on(pve, node, vmid, "VM.PowerMgmt"))
    return pve.start_task(node, "qmresume", vmid, lambda: setattr(guest, "halted", None))


def _running(guest):
    if not guest.running:
        raise Failure(f"VM {guest.id} not running")
    return guest


@route("GET", f"{VM}/agent/network-get-interfaces")
def agent_interfaces(pve, node, vmid):
    guest = guest_on(pve, node, vmid, "|".join(agent_privileges(pve.release)))
    if "agent" not in guest.config:
        raise Failure("No QEMU guest agent configured")
    if not guest.running:
        raise Failure(f"VM {vmid} is not running")
    if not guest.has_agent:
        raise Failure("QEMU guest agent is not running")
    # The provider waits for an address that is not on loopback. Nothing connects to it.
    addresses = [{"ip-address": "192.0.2.99", "ip-address-type": "ipv4", "prefix": 24}]
    return {"result": [{"name": "eth0", "hardware-address": "bc:24:11:00:00:00", "ip-addresses": addresses}]}
