"""The routes about the cluster, its hosts, pools and jobs."""

from tests.proxmox.simulator.model import Failure, invalid
from tests.proxmox.simulator.routing import held, may, require, route


@route("GET", "/version")
def version(pve):
    return {"version": pve.version, "release": pve.version.rpartition(".")[0], "repoid": "0badc0de"}


@route("GET", "/access/permissions")
def permissions(pve, path):
    return {path: held(pve, path)}


@route("GET", "/cluster/resources")
def resources(pve, type):
    if next(pve.reports_due):
        pve.lag()
    return [_row(pve, guest) for guest in pve.guests.values() if may(pve, f"/vms/{guest.id}", "VM.Audit")]


def _row(pve, guest):
    row = {"id": f"{guest.kind}/{guest.id}", "type": guest.kind, "vmid": guest.id, "node": guest.host}
    if guest.pool and may(pve, f"/pool/{guest.pool}", "Pool.Audit"):
        row["pool"] = guest.pool
    row |= {key: guest.config[key] for key in ("lock", "tags") if key in guest.config}
    row |= {"hastate": "started" if guest.running else "stopped"} if guest.id in pve.ha else {}
    # A host's last report outlives it by some minutes.
    current = guest.statistics if pve.hosts[guest.host].online else None
    return row | ((current if pve.reported is None else pve.reported.get(guest.id)) or {"status": "unknown"})


@route("GET", "/cluster/replication")
def replication_jobs(pve):
    return [
        {"id": f"{vm_id}-0", "guest": vm_id, "jobnum": 0, "target": target, "type": "local"}
        for vm_id, target in pve.replication.items()
        if may(pve, f"/vms/{vm_id}", "VM.Audit")
    ]


@route("GET", "/cluster/backup")
def backup_jobs(pve):
    require(pve, "/", "Sys.Audit")
    return [{"id": job, "vmid": ",".join(map(str, sorted(ids)))} for job, ids in pve.backup_jobs.items()]


@route("GET", "/cluster/ha/resources")
def ha_resources(pve):
    require(pve, "/", "Sys.Audit")
    return [{"sid": f"vm:{vm_id}"} for vm_id in sorted(pve.ha)]


@route("GET", "/cluster/nextid")
def next_id(pve, vmid):
    if int(vmid) in pve.guests:
        raise invalid("vmid", f"VM {vmid} already exists")
    return vmid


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
        used = sum(
            int(one.config.get("memory", 512)) for one in pve.guests.values() if one.host == name and one.running
        )
        figures = {"maxcpu": host.cores, "maxmem": host.memory} | ({"mem": used * 2**20} if host.online else {})
        shown = may(pve, f"/nodes/{name}", "Sys.Audit")
        rows.append({"node": name, "status": "online" if host.online else "offline", **(figures if shown else {})})
    return rows


@route("GET", "/nodes/{node}/network")
def bridges(pve, node, type):
    def is_usable(path):
        return any(may(pve, one, "SDN.Audit|SDN.Use") for one in (path, *pve.access.paths_below(path)))

    usable = (name for name in pve.hosts[node].bridges if is_usable(f"/sdn/zones/localnetwork/{name}"))
    return [{"iface": name, "type": "bridge", "active": 1} for name in usable]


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
    try:
        _move(pve, poolid, pve.guests[int(vms)], is_leaving=delete == "1", may_move=allow_move == "1")
    except Failure as failure:
        raise Failure(f"update pools failed: {failure.quoted}") from None


def _move(pve, pool, guest, *, is_leaving, may_move):
    if pool not in pve.pools:
        raise Failure(f"pool '{pool}' does not exist")
    require(pve, f"/vms/{guest.id}", "Permissions.Modify|VM.Allocate")
    if is_leaving != (guest.pool == pool):
        raise Failure(f"VM {guest.id} is {'not' if is_leaving else 'already'} a pool member")
    if guest.pool and not is_leaving:
        if not may_move:
            raise Failure(f"VM {guest.id} belongs already to pool '{guest.pool}' and 'allow-move' is not set")
        require(pve, f"/pool/{guest.pool}", "Pool.Allocate")
    guest.pool = None if is_leaving else pool
