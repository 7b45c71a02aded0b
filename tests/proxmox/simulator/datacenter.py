"""The routes about the cluster, its hosts, storages, pools and tasks."""

import time

from tests.proxmox.simulator import config
from tests.proxmox.simulator.model import Failure, invalid
from tests.proxmox.simulator.routing import may, require, route

STORAGE = "/nodes/{node}/storage/{storage}"
_SEE_STORAGE = "Datastore.Audit|Datastore.AllocateSpace"


@route("GET", "/version")
def version(pve):
    return {"version": pve.version, "release": pve.version.rpartition(".")[0], "repoid": "0badc0de"}


@route("GET", "/access/permissions")
def permissions(pve, path):
    guest = pve.guests.get(int(path.removeprefix("/vms/"))) if path.startswith("/vms/") else None
    return {path: pve.access.privileges(path, guest and guest.pool)}


@route("GET", "/cluster/resources")
def resources(pve, type):
    return [_row(pve, guest) for guest in pve.guests.values() if may(pve, f"/vms/{guest.id}", "VM.Audit", guest.pool)]


def _row(pve, guest):
    row = {"id": f"{guest.kind}/{guest.id}", "type": guest.kind, "vmid": guest.id, "node": guest.host}
    if guest.pool and may(pve, f"/pool/{guest.pool}", "Pool.Audit"):
        row["pool"] = guest.pool
    row |= {key: guest.config[key] for key in ("lock", "tags") if key in guest.config}
    row |= {"hastate": "started" if guest.running else "stopped"} if guest.id in pve.ha else {}
    statistics = guest.statistics if pve.reported is None else pve.reported.get(guest.id)
    return row | (statistics if statistics and pve.hosts[guest.host].online else {"status": "unknown"})


@route("GET", "/cluster/replication")
def replication_jobs(pve):
    return [
        {"id": f"{vm_id}-0", "guest": vm_id, "jobnum": 0, "target": target, "type": "local"}
        for vm_id, target in pve.replication.items()
        if may(pve, f"/vms/{vm_id}", "VM.Audit", pve.guests[vm_id].pool)
    ]


@route("GET", "/cluster/nextid")
def next_id(pve, vmid):
    if int(vmid) in pve.guests:
        raise invalid("vmid", f"VM {vmid} already exists")
    return int(vmid)


@route("GET", "/cluster/mapping/pci")
def pci_mappings(pve):
    return [
        {"id": name, "description": "", "map": [f"id=10de:2204,node={host},path=0000:01:00" for host in hosts]}
        for name, hosts in pve.mappings.items()
        if may(pve, f"/mapping/pci/{name}", "Mapping.Modify|Mapping.Use|Mapping.Audit")
    ]


@route("GET", "/nodes")
def hosts(pve):
    rows = []
    for name, host in pve.hosts.items():
        used = sum(int(one.config["memory"]) for one in pve.guests.values() if one.host == name and one.running)
        figures = {"maxcpu": host.cores, "maxmem": host.memory, "mem": used * 2**20}
        shown = host.online and may(pve, f"/nodes/{name}", "Sys.Audit")
        rows.append({"node": name, "status": "online" if host.online else "offline", **(figures if shown else {})})
    return rows


@route("GET", "/nodes/{node}/network")
def bridges(pve, node, type):
    usable = (name for name in pve.hosts[node].bridges if may(pve, f"/sdn/zones/localnetwork/{name}", "SDN.Use"))
    return [{"iface": name, "type": "bridge", "active": 1} for name in usable]


def _task_row(task):
    number = int(task.upid.split(":")[2], 16)
    row = {"upid": task.upid, "node": task.host, "type": task.kind, "id": task.subject, "starttime": task.started}
    return row | {"user": task.user.partition("!")[0], "pid": number, "pstart": number}


def _may_see(pve, task):
    return task.user == pve.access.token_id or may(pve, f"/nodes/{task.host}", "Sys.Audit")


@route("GET", "/nodes/{node}/tasks")
def tasks(pve, node, source="archive", vmid=None, limit="50"):
    if source == "active":
        pve.asked_for_tasks.set()
    return [
        _task_row(task) | ({"status": task.outcome} if task.outcome else {})
        for task in reversed(pve.tasks.values())
        if task.host == node and _may_see(pve, task) and vmid in (None, task.subject)
        if source in ("all", "archive" if task.outcome else "active")
    ][: int(limit)]


def _task(pve, node, upid):
    if not _may_see(pve, pve.tasks[upid]):
        require(pve, f"/nodes/{node}", "Sys.Audit")
    return pve.tasks[upid]


@route("GET", "/nodes/{node}/tasks/{upid}/status")
def task_status(pve, node, upid):
    task = _task(pve, node, upid)
    # The provider polls once a second; a moment's grace spares every quick task that second.
    pve.lock.release()
    deadline = time.monotonic() + 0.3
    while not task.outcome and time.monotonic() < deadline:
        time.sleep(0.002)
    pve.lock.acquire()
    state = {"status": "stopped", "exitstatus": task.outcome} if task.outcome else {"status": "running"}
    return _task_row(task) | state


@route("GET", "/nodes/{node}/tasks/{upid}/log")
def task_log(pve, node, upid, start=None, limit=None):
    return [{"n": 1, "t": f"TASK ERROR: {_task(pve, node, upid).outcome}"}]


@route("GET", "/nodes/{node}/storage")
def storages(pve, node):
    visible = (name for name in pve.storages_on(node) if may(pve, f"/storage/{name}", _SEE_STORAGE))
    return [{"storage": name, **storage_status(pve, node, name)} for name in visible]


def _volumes(pve, node, storage):
    holder = pve.storage(storage, node)
    disks = {
        drive["file"]: config.size_bytes(drive.get("size", "4M"))
        for guest in pve.guests.values()
        for drive in config.drives(guest.upcoming).values()
        if drive["file"].startswith(f"{storage}:") and holder.place(guest.host) == holder.place(node)
    }
    files = holder.files | {key: len(text) for key, text in holder.snippets.items()}
    return disks | {volume: size for (place, volume), size in files.items() if place == holder.place(node)}


@route("GET", f"{STORAGE}/status")
def storage_status(pve, node, storage):
    require(pve, f"/storage/{storage}", _SEE_STORAGE)
    holder, used = pve.storage(storage, node), sum(_volumes(pve, node, storage).values())
    space = {"total": holder.size, "used": used, "avail": max(holder.size - used, 0)}
    return {"type": holder.kind, "content": holder.content, "shared": int(holder.shared), "active": 1, **space}


@route("GET", f"{STORAGE}/content")
def list_content(pve, node, storage, content):
    require(pve, f"/storage/{storage}", _SEE_STORAGE)
    if content == "snippets" and not may(pve, f"/storage/{storage}", "Datastore.Allocate"):
        return []
    return [
        {"volid": volume, "size": size, "format": volume.rpartition(".")[2]}
        for volume, size in _volumes(pve, node, storage).items()
        if f":{content}/" in volume
    ]


@route("GET", f"{STORAGE}/content/{{volume}}")
def read_volume(pve, node, storage, volume):
    require(pve, f"/storage/{storage}", _SEE_STORAGE)
    if volume not in _volumes(pve, node, storage):
        raise Failure(f"volume '{volume}' does not exist")
    return {"format": "raw", "size": _volumes(pve, node, storage)[volume], "used": 0, "path": "/dev/null"}


@route("DELETE", f"{STORAGE}/content/{{volume}}")
def delete_volume(pve, node, storage, volume):
    require(pve, f"/storage/{storage}", "Datastore.Allocate")
    holder = pve.storage(storage, node)
    key = holder.place(node), volume if ":" in volume else f"{storage}:{volume}"
    return pve.start_task(node, "imgdel", storage, lambda: holder.files.pop(key))


def _require_network(pve, node):
    if not (may(pve, "/", "Sys.Audit") and may(pve, "/", "Sys.Modify")):
        require(pve, f"/nodes/{node}", "Sys.AccessNetwork")


@route("GET", "/nodes/{node}/query-url-metadata")
def url_metadata(pve, node, url, verify_certificates):
    _require_network(pve, node)
    if url not in pve.urls:
        raise Failure("invalid server response: '404 Not Found'")
    return {"filename": url.rpartition("/")[2], "size": pve.urls[url][1], "mimetype": "application/octet-stream"}


@route("POST", f"{STORAGE}/download-url")
def download(pve, node, storage, url, content, filename, checksum, checksum_algorithm, verify_certificates):
    require(pve, f"/storage/{storage}", "Datastore.AllocateTemplate")
    _require_network(pve, node)
    holder = pve.storage(storage, node, content)
    if not filename.endswith((".qcow2", ".raw", ".vmdk", ".ova")):
        raise invalid("filename", "invalid filename or wrong extension")
    key = holder.place(node), f"{storage}:{content}/{filename}"

    def finish():
        if key in holder.files:
            raise Failure(f"refusing to override existing file '{filename}'")
        if (checksum_algorithm, checksum) != ("sha256", pve.urls[url][0]):
            raise Failure(f"checksum mismatch: got '{pve.urls[url][0]}' != expect '{checksum}'")
        holder.files[key] = pve.urls[url][1]

    return pve.start_task(node, "download", filename, finish)


@route("GET", "/pools")
def pools(pve, poolid=None):
    visible = [pool for pool in sorted(pve.pools) if may(pve, f"/pool/{pool}", "Pool.Audit")]
    if poolid is None:
        return [{"poolid": pool} for pool in visible]
    if poolid not in visible:
        raise Failure(f"pool '{poolid}' does not exist")
    return [{"poolid": poolid, "members": [_row(pve, one) for one in pve.guests.values() if one.pool == poolid]}]


@route("PUT", "/pools")
def update_pool(pve, poolid, vms, delete="0", allow_move="0"):
    require(pve, f"/pool/{poolid}", "Pool.Allocate")
    if poolid not in pve.pools:
        raise Failure(f"pool '{poolid}' does not exist")
    guest = pve.guests[int(vms)]
    require(pve, f"/vms/{vms}", "Permissions.Modify|VM.Allocate", guest.pool)
    if delete == "1" and guest.pool != poolid:
        raise Failure(f"update pools failed: VM {vms} is not a pool member")
    if delete != "1" and guest.pool == poolid:
        raise Failure(f"update pools failed: VM {vms} is already a pool member")
    if delete != "1" and guest.pool:
        if allow_move != "1":
            held = f"VM {vms} belongs already to pool '{guest.pool}' and 'allow-move' is not set"
            raise Failure(f"update pools failed: {held}")
        require(pve, f"/pool/{guest.pool}", "Pool.Allocate")
    guest.pool = None if delete == "1" else poolid
