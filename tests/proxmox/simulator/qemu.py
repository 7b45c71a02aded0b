"""The routes under /nodes/{node}/qemu."""

import hashlib
import re
import time

from tests.proxmox.simulator import config
from tests.proxmox.simulator.model import Failure, invalid
from tests.proxmox.simulator.routing import guest_on, require, route
from tests.proxmox.simulator.seed import meta_data, network_config, seed, user_data

VM = "/nodes/{node}/qemu/{vmid}"


def _reserve(pve, vm_id, host, pool, placeholder):
    require(pve, f"/vms/{vm_id}", "VM.Allocate", pool)
    if pool and pool not in pve.pools:
        raise Failure(f"pool '{pool}' does not exist")
    if vm_id in pve.guests:
        raise Failure(f"unable to create VM {vm_id}: config file already exists")
    return pve.add_guest(vm_id, host, placeholder)


@route("POST", "/nodes/{node}/qemu")
def create(pve, node, vmid, pool=None, **settings):
    guest = _reserve(pve, int(vmid), node, pool, {"lock": "create"})

    def finish():
        guest.pool = pool
        config.update(pve, guest, settings, creating=True)
        del guest.config["lock"]

    return pve.start_task(node, "qmcreate", vmid, finish, undo=lambda: pve.guests.pop(guest.id))


@route("POST", f"{VM}/clone")
def clone(pve, node, vmid, newid, full, name=None, description=None, pool=None, storage=None, target=None):
    source = guest_on(pve, node, vmid, "VM.Clone", unlocked=True)
    host = target or node
    pve.host(host)
    originals = {slot: drive for slot, drive in config.drives(source.config).items() if not config.is_cd(drive)}
    places = {slot: storage or drive["file"].partition(":")[0] for slot, drive in originals.items()}
    for slot, place in places.items():
        require(pve, f"/storage/{place}", "Datastore.AllocateSpace")
        if host != node and not pve.storages[originals[slot]["file"].partition(":")[0]].shared:
            raise Failure(f"can't clone VM to node '{host}' (VM uses local storage)")
        if not pve.storage(place, node, "images").shared and host != node:
            raise Failure(f"can't clone to non-shared storage '{place}'")
    for key, text in source.config.items():
        config.require_device(pve, key, text)
        if config.DRIVE.fullmatch(key) and config.parse(text, "file")["file"] == "cdrom":
            require(pve, "/", "Sys.Console")
    guest = _reserve(pve, int(newid), node, pool, {"lock": "clone", "description": "qmclone temporary file\n"})
    busy = next(iter(places.values()))

    def work():
        with pve.lock:
            pve.copying[busy] += 1
            pve.most_copying[busy] = max(pve.most_copying[busy], pve.copying[busy])
            crowded = pve.copying[busy] > pve.storages[busy].copies
        time.sleep(pve.clone_seconds)
        with pve.lock:
            pve.copying[busy] -= 1
        if crowded:
            raise Failure(f"clone failed: can't lock file '/var/lock/pve-manager/pve-storage-{busy}' - got timeout")

    def finish():
        guest.host, guest.pool = host, pool
        guest.config = {
            key: value for key, value in source.config.items() if not key.startswith(("template", "unused"))
        }
        guest.config |= {"name": name or f"Copy-of-VM-{vmid}"} | ({"description": description} if description else {})
        for key in (key for key in source.config if key.startswith("net")):
            guest.config[key] = re.sub(r"(\w\w:){5}\w\w", config.new_mac(pve), source.config[key])
        for slot, drive in originals.items():
            is_seed = "cloudinit" in drive["file"]
            volume = f"{places[slot]}:vm-{newid}-cloudinit" if is_seed else config.new_volume(pve, guest, places[slot])
            guest.config[slot] = config.drive_text(drive | {"file": volume})

    return pve.start_task(node, "qmclone", vmid, finish, work=work, undo=lambda: pve.guests.pop(guest.id), makes=newid)


@route("GET", f"{VM}/config")
def read_config(pve, node, vmid):
    upcoming = guest_on(pve, node, vmid, "VM.Audit").upcoming
    digest = hashlib.sha1(str(sorted(upcoming.items())).encode()).hexdigest()
    return upcoming | {"digest": digest} | ({"cipassword": "*" * 10} if "cipassword" in upcoming else {})


@route("GET", f"{VM}/pending")
def read_pending(pve, node, vmid):
    guest = guest_on(pve, node, vmid, "VM.Audit")
    rows = {key: {"key": key, "value": str(value)} for key, value in guest.config.items()}
    for key, value in guest.pending.items():
        rows.setdefault(key, {"key": key}).update({"delete": 1} if value is None else {"pending": str(value)})
    return list(rows.values())


@route("GET", f"{VM}/agent/network-get-interfaces")
def agent_interfaces(pve, node, vmid):
    guest = guest_on(pve, node, vmid, "VM.GuestAgent.Audit|VM.GuestAgent.Unrestricted")
    if not guest.has_agent:
        raise Failure("QEMU guest agent is not running")
    # The provider waits for an address that is not on loopback. Nothing connects to it.
    addresses = [{"ip-address": "192.0.2.99", "ip-address-type": "ipv4", "prefix": 24}]
    return {"result": [{"name": "eth0", "hardware-address": "bc:24:11:00:00:00", "ip-addresses": addresses}]}


@route("PUT", f"{VM}/config")
def write_config(pve, node, vmid, **settings):
    any_of = "|".join(["VM.Config.CDROM", *sorted(set(config.PRIVILEGES.values()))])
    config.update(pve, guest_on(pve, node, vmid, any_of, unlocked=True), settings)


@route("PUT", f"{VM}/cloudinit")
def regenerate_cloud_init(pve, node, vmid):
    guest = guest_on(pve, node, vmid, "VM.Config.Cloudinit", unlocked=True)
    guest.seed = seed(pve, guest)


@route("GET", f"{VM}/cloudinit/dump")
def dump_cloud_init(pve, node, vmid, type):
    """What Proxmox would generate, whatever snippets the VM has."""
    guest = guest_on(pve, node, vmid, "VM.Audit")
    user, network = user_data(guest), network_config(pve, guest)
    return {"user": user, "network": network, "meta": meta_data(user, network)}[type]


@route("PUT", f"{VM}/resize")
def resize(pve, node, vmid, disk, size):
    guest = guest_on(pve, node, vmid, "VM.Config.Disk", unlocked=True)

    def finish():
        drive = config.drives(guest.config)[disk]
        require(pve, f"/storage/{drive['file'].partition(':')[0]}", "Datastore.AllocateSpace")
        if config.size_bytes(size) < config.size_bytes(drive["size"]):
            raise Failure("shrinking disks is not supported")
        guest.config[disk] = config.drive_text(drive | {"size": config.size_text(config.size_bytes(size))})

    return pve.start_task(node, "resize", vmid, finish)


@route("POST", f"{VM}/move_disk")
def move_disk(pve, node, vmid, disk, storage, delete):
    guest = guest_on(pve, node, vmid, "VM.Config.Disk", unlocked=True)
    require(pve, f"/storage/{storage}", "Datastore.AllocateSpace")

    def finish():
        drive = config.drives(guest.config)[disk]
        guest.config[disk] = config.drive_text(drive | {"file": config.new_volume(pve, guest, storage)})

    return pve.start_task(node, "qmmove", vmid, finish)


@route("POST", f"{VM}/migrate")
def migrate(pve, node, vmid, target, online="0", with_local_disks="0", targetstorage=None):
    guest = guest_on(pve, node, vmid, "VM.Migrate", unlocked=True)
    pve.host(target)
    if guest.running and online != "1":
        raise Failure("can't migrate running VM without --online")
    for drive in config.drives(guest.config).values():
        pve.storage(targetstorage or drive["file"].partition(":")[0], target, "images")
    guest.config["lock"] = "migrate"

    def finish():
        guest.host = target
        del guest.config["lock"]

    return pve.start_task(node, "qmigrate", vmid, finish, undo=lambda: guest.config.pop("lock"))


@route("GET", f"{VM}/status/current")
def status(pve, node, vmid):
    guest = guest_on(pve, node, vmid, "VM.Audit")
    lock = {"lock": guest.config["lock"]} if "lock" in guest.config else {}
    power = {"status": "running", "pid": 1000 + guest.boots} if guest.running else {"status": "stopped"}
    about = {"vmid": guest.id, "name": guest.statistics["name"], "ha": {"managed": int(guest.id in pve.ha)}}
    return about | power | lock | {"qmpstatus": guest.state}


@route("POST", f"{VM}/status/start")
def start(pve, node, vmid, timeout=None):
    guest = guest_on(pve, node, vmid, "VM.PowerMgmt", unlocked=True)

    def work():
        if guest.running:
            raise Failure(f"VM {vmid} already running")
        guest.config, guest.pending = guest.upcoming, {}
        for key, value in guest.config.items():
            if key.startswith("net") and (bridge := config.parse(value, "")["bridge"]) not in pve.hosts[node].bridges:
                raise Failure(f"bridge '{bridge}' does not exist")
        guest.seed = seed(pve, guest)
        pve.listener("start", guest)

    def finish():
        guest.running = True
        guest.boots += 1

    return pve.start_task(node, "qmstart", vmid, finish, work=work)


@route("POST", f"{VM}/status/shutdown")
def shutdown(pve, node, vmid, timeout=None, forceStop=None):
    return _halt(pve, node, vmid, "qmshutdown")


@route("POST", f"{VM}/status/stop")
def stop(pve, node, vmid, timeout=None):
    return _halt(pve, node, vmid, "qmstop")


def _halt(pve, node, vmid, kind):
    guest = guest_on(pve, node, vmid, "VM.PowerMgmt", unlocked=True)

    def finish():
        guest.running, guest.halted = False, None

    return pve.start_task(node, kind, vmid, finish, work=lambda: pve.listener("stop", guest))


@route("DELETE", VM)
def delete(pve, node, vmid, purge=None, destroy_unreferenced_disks=None):
    guest = guest_on(pve, node, vmid, "VM.Allocate", unlocked=True)
    if guest.config.get("protection"):
        raise Failure(f"can't remove VM {vmid} - protection mode enabled")
    if purge != "1" and guest.id in pve.ha:
        raise Failure(f"unable to remove VM {vmid} - used in HA resources and purge parameter not set.")
    if purge != "1" and guest.id in pve.replication:
        raise Failure(f"There is a replication job '{vmid}-0' for guest '{vmid}' - Please remove that first.")
    if guest.running:
        raise Failure(f"VM {vmid} is running - destroy failed")

    def finish():
        del pve.guests[guest.id]
        pve.firewall.pop(guest.id, None)
        pve.access.entries.pop(f"/vms/{vmid}", None)
        if purge == "1":
            pve.replication.pop(guest.id, None)
            for ids in (pve.ha, *pve.backup_jobs.values()):
                ids.discard(guest.id)

    return pve.start_task(node, "qmdestroy", vmid, finish, work=lambda: pve.listener("delete", guest))


def _rules(pve, node, vmid, privilege):
    return pve.firewall.setdefault(guest_on(pve, node, vmid, privilege).id, [])


@route("GET", f"{VM}/firewall/rules")
def list_rules(pve, node, vmid):
    return [rule | {"pos": position} for position, rule in enumerate(_rules(pve, node, vmid, "VM.Audit"))]


@route("GET", f"{VM}/firewall/rules/{{pos}}")
def read_rule(pve, node, vmid, pos):
    rules = list_rules(pve, node, vmid)
    if int(pos) >= len(rules):
        raise Failure(f"no rule at position {pos}")
    return rules[int(pos)] | {"pos": pos}


@route("POST", f"{VM}/firewall/rules")
def add_rule(pve, node, vmid, action, type, enable="0", **rule):
    if type not in ("in", "out", "forward", "group"):
        raise invalid("type", f"value '{type}' does not have a value in the enumeration")
    _rules(pve, node, vmid, "VM.Config.Network").insert(
        0, {"action": action, "type": type, "enable": int(enable), **rule}
    )


@route("DELETE", f"{VM}/firewall/rules/{{pos}}")
def delete_rule(pve, node, vmid, pos):
    del _rules(pve, node, vmid, "VM.Config.Network")[int(pos)]
