"""What root does through the API to set a scene: users, tokens, roles, pools, mappings, jobs and templates."""

from functools import partial

from tests.proxmox.simulator import config
from tests.proxmox.simulator.access import ROOT
from tests.proxmox.simulator.model import Failure, invalid
from tests.proxmox.simulator.routing import ROOTS_ROUTES, VM, load, route

as_root = partial(route, table=ROOTS_ROUTES)


@as_root("POST", "/access/ticket")
def log_in(pve, username, password):
    if (username, password) != (ROOT, pve.access.root_password):
        raise Failure("authentication failure", 401)
    return {"username": ROOT, "ticket": pve.access.root_ticket, "CSRFPreventionToken": "00000000:simulated"}


@as_root("POST", "/access/users")
def add_user(pve, userid):
    pve.access.others[userid] = {}


@as_root("DELETE", "/access/users/{userid}")
def remove_user(pve, userid):
    del pve.access.others[userid]


@as_root("POST", "/access/users/{userid}/token/{tokenid}")
def add_token(pve, userid, tokenid):
    name = f"{userid}!{tokenid}"
    pve.access.others[name], pve.access.secrets[name] = {}, config.new_uuid(pve)
    return {"full-tokenid": name, "value": pve.access.secrets[name]}


@as_root("DELETE", "/access/users/{userid}/token/{tokenid}")
def remove_token(pve, userid, tokenid):
    del pve.access.others[f"{userid}!{tokenid}"], pve.access.secrets[f"{userid}!{tokenid}"]


@as_root("POST", "/access/roles")
def add_role(pve, roleid, privs):
    if unknown := pve.access.unknown(privs.split(",")):
        raise invalid("privs", f"invalid format - invalid privilege '{unknown[0]}'")
    pve.access.roles[roleid] = set(privs.split(","))


@as_root("DELETE", "/access/roles/{roleid}")
def remove_role(pve, roleid):
    del pve.access.roles[roleid]


@as_root("PUT", "/access/acl")
def grant(pve, path, roles, users=None, tokens=None, propagate="1"):
    for holder in filter(None, (users, tokens)):
        pve.access.grant(holder, path, roles, propagate)


@as_root("POST", "/pools")
def add_pool(pve, poolid):
    pve.pools.add(poolid)


@as_root("DELETE", "/pools")
def remove_pool(pve, poolid):
    if any(guest.pool == poolid for guest in pve.guests.values()):
        raise Failure(f"delete pool failed: pool '{poolid}' is not empty")
    pve.pools.remove(poolid)


@as_root("POST", "/cluster/mapping/pci")
def add_mapping(pve, id, map):
    pve.mappings[id] = [config.parse(map, "")["node"]]


@as_root("DELETE", "/cluster/mapping/pci/{id}")
def remove_mapping(pve, id):
    del pve.mappings[id]


@as_root("POST", "/cluster/backup")
def add_backup_job(pve, id, vmid, schedule, enabled):
    pve.backup_jobs[id] = {int(one) for one in vmid.split(",")}


@as_root("DELETE", "/cluster/backup/{id}")
def remove_backup_job(pve, id):
    del pve.backup_jobs[id]


@as_root("POST", "/cluster/ha/resources")
def add_ha_resource(pve, sid, state):
    pve.ha.add(int(sid.removeprefix("vm:")))


@as_root("GET", "/nodes/{node}/dns")
def dns(pve, node):
    host = pve.hosts[node]
    return {"search": host.search} | {f"dns{number}": server for number, server in enumerate(host.dns.split(), 1)}


@as_root("POST", f"{VM}/template")
def make_template(pve, node, vmid):
    guest = load(pve, node, vmid, unlocked=True)

    def finish():
        for slot in config.drives(guest.config):
            guest.config[slot] = guest.config[slot].replace(f"vm-{vmid}-disk-", f"base-{vmid}-disk-")
        guest.config["template"] = 1

    return pve.start_task(node, "qmtemplate", vmid, finish)
