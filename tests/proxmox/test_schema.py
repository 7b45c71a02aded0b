"""The simulator against Proxmox's published schema. The fixture `pve` holds all tests' traffic against it as well."""

import inspect
import itertools
import time

import pytest

from kubestrata.proxmox.privileges import ROLES
from tests.proxmox import schema
from tests.proxmox.lab import IMAGE
from tests.proxmox.simulator import Failure, Simulator, config
from tests.proxmox.simulator.model import Exchange
from tests.proxmox.simulator.routing import ROUTES, dispatch

pytestmark = pytest.mark.parametrize("release", schema.RELEASES)
VM = "/nodes/{node}/qemu/{vmid}"
VALUES = {
    **{"node": "pve1", "vmid": "201", "newid": "202", "storage": "local", "volume": "local:import/old.qcow2"},
    **{"pos": "0", "poolid": "k8s", "pool": "k8s", "vms": "201", "path": "/vms/201", "target": "pve2", "full": "1"},
    **{"url": IMAGE["url"], "checksum": IMAGE["sha256"], "checksum-algorithm": "sha256", "verify-certificates": "1"},
    **{"content": "import", "filename": "new.qcow2", "disk": "scsi0", "size": "40G", "delete": "1", "action": "DROP"},
}
SPECIAL = {
    "GET /cluster/resources": {"type": "vm"},
    "GET /cluster/nextid": {"vmid": "300"},
    "GET /nodes/{node}/network": {"type": "any_bridge"},
    "POST /nodes/{node}/qemu": {"vmid": "300"},
    f"GET {VM}/cloudinit/dump": {"type": "user"},
    f"POST {VM}/move_disk": {"storage": "ceph"},
    f"POST {VM}/firewall/rules": {"type": "in"},
}
# What the schema demands in words alone, on top of its `check`.
IN_WORDS = {
    f"POST {VM}/clone": {"/storage": {"Datastore.AllocateSpace"}, "/sdn": {"SDN.Use"}},
    f"POST {VM}/move_disk": {"/storage": {"Datastore.AllocateSpace"}},
    "PUT /pools": {"/vms": {"VM.Allocate"}},
}


def needed(route):
    names = [name.replace("_", "-") for name in inspect.signature(route.handler).parameters]
    optional = [one.default is not one.empty or one.kind is one.VAR_KEYWORD for one in signature(route).values()]
    return [name for name, spare in zip(names, optional, strict=True) if not spare][1:]


def signature(route):
    return inspect.signature(route.handler).parameters


def call(route, privileges=None):
    """One good request to a fresh simulator; `privileges` are all that the token has, by path."""
    pve, name = Simulator(), f"{route.method} {route.template}"
    guest = pve.add_template(201, "web", agent="1")
    guest.running = name.endswith(("interfaces", "suspend", "resume"))
    pve.pools.add("k8s")
    pve.mappings["gpu"] = ["pve1"]
    pve.urls[IMAGE["url"]] = IMAGE["sha256"], 2**30
    pve.storages["local"].files["pve1", VALUES["volume"]] = 2**30
    pve.firewall[201] = [{"action": "DROP", "type": "in"}]
    upid = pve.start_task("pve1", "qmstop", "201", lambda: None)
    while not pve.tasks[upid].outcome:
        time.sleep(0.001)
    if privileges is not None:
        pve.access.roles |= privileges
        pve.access.entries = {path: {path} for path in privileges}
    values = VALUES | {"upid": upid} | SPECIAL.get(name, {})
    parameters = {key: values[key] for key in needed(route) if f"{{{key}}}" not in route.template}
    parameters |= {"delete": "scsi9"} if name == f"PUT {VM}/config" else {}  # takes no privilege of its own
    with pve.lock:
        dispatch(pve, route.method, route.template.format(**values), parameters)
    return pve.exchanges[-1]


def test_every_route_takes_and_gives_what_the_schema_says(release):
    found = []
    for route in ROUTES:
        known = schema.published(release)[route.method, route.template]["parameters"].get("properties", {})
        named = [name for name, one in signature(route).items() if one.kind is not one.VAR_KEYWORD][1:]
        spelt = {name.replace("-", "_") for name in known}
        found += [f"{route.method} {route.template} takes {name}" for name in named if name not in spelt]
        found += schema.faults(release, call(route))
    assert found == []


def test_the_keys_of_a_vm_have_the_schemas_types(release):
    known = schema.published(release)["PUT", f"{VM}/config"]["parameters"]["properties"]
    kinds = {}
    for key, one in known.items():
        kinds.setdefault(key.removesuffix("[n]").rstrip("0123456789"), one["type"])
    modelled = config.PRIVILEGES.keys() | config.ROOT_ONLY
    assert modelled <= kinds.keys()
    assert {key for key in config.PRIVILEGES if kinds[key] in ("integer", "boolean")} == config.INTEGERS


def ways(check):
    """Each least set of (path, privilege) that passes a check of the schema."""
    kind, *rest = check
    if kind == "or":
        return [way for part in rest for way in ways(part)]
    if kind == "and":
        return [set().union(*parts) for parts in itertools.product(*map(ways, rest))]
    path, privileges, *flags = rest
    if "require_param" in flags:
        return []  # the sample requests name no pool
    pairs = [(path.format(**VALUES), privilege) for privilege in privileges]
    return [{pair} for pair in pairs] if "any" in flags else [set(pairs)]


def is_allowed(route, pairs):
    privileges = {path: set(names) for path, names in IN_WORDS.get(f"{route.method} {route.template}", {}).items()}
    for path, privilege in pairs:
        privileges.setdefault(path, set()).add(privilege)
    try:
        call(route, privileges)
    except Failure as failure:
        assert failure.status == 403
        return False
    return True


def test_every_route_demands_just_the_schemas_privileges(release):
    found, checked = [], 0
    for route in ROUTES:
        check = schema.published(release)[route.method, route.template]["permissions"].get("check")
        for way in ways(check) if check else ():
            checked += 1
            found += [] if is_allowed(route, way) else [f"{route.template} refuses {way}"]
            found += [f"{route.template} does without {pair}" for pair in way if is_allowed(route, way - {pair})]
    assert found == []
    assert checked > 30


def test_the_documented_roles_hold_only_privileges_that_the_schema_names(release):
    text = str([about["permissions"] for about in schema.published(release).values()])
    assert [name for names in ROLES.values() for name in names if name not in text] == []


@pytest.mark.parametrize(
    ("parameters", "answer", "words"),
    [
        ({"kores": "2"}, None, "unknown kores"),
        ({"cores": "two"}, None, "no integer"),
        ({"cores": "0"}, None, "out of range"),
        ({"bios": "uefi"}, None, "none of its values"),
        ({"net0": "virtio=BC:24:11:00:00:01,vlan=3"}, None, "net0 has the unknown vlan"),
        ({"delete": "nameservers"}, None, "deletes the unknown nameservers"),
        ({}, "UPID", "no null"),
    ],
)
def test_a_departure_is_noticed(release, parameters, answer, words):
    exchange = Exchange("PUT", f"{VM}/config", {"node": "pve1", "vmid": "201", **parameters}, True, answer)
    (fault,) = schema.faults(release, exchange)
    assert words in fault
