"""The tables of routes, and what their handlers share."""

import inspect
import re
from collections import namedtuple

from tests.proxmox.simulator.access import ROOT
from tests.proxmox.simulator.model import Exchange, Failure, invalid

Route = namedtuple("Route", "method template pattern handler")
ROUTES = []
ROOTS_ROUTES = []
"""Those with which the conformance suite sets its scenes. They are modelled for root alone."""
VM = "/nodes/{node}/qemu/{vmid}"


def route(method, template, table=ROUTES):
    """The handler's arguments are the route's schema: the path's parts, then the parameters."""
    pattern = re.compile(re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", template).replace("<volume>[^/]+", "<volume>.+"))

    def register(handler):
        table.append(Route(method, template, pattern, handler))
        return handler

    return register


def dispatch(pve, method, path, parameters):
    for wanted, template, pattern, handler in ROUTES + ROOTS_ROUTES if is_root(pve) else ROUTES:
        if wanted == method and (match := pattern.fullmatch(path)):
            exchange = Exchange(method, template, match.groupdict() | parameters)
            pve.exchanges.append(exchange)
            arguments = match.groupdict() | {key.replace("-", "_"): value for key, value in parameters.items()}
            try:
                inspect.signature(handler).bind(pve, **arguments)
            except TypeError as error:
                pve.unmodelled.append(f"{method} {path}: {error}")
                raise invalid("schema", str(error)) from None
            if "node" in match.groupdict():
                pve.host(match["node"])
            exchange.answer, exchange.answered = handler(pve, **arguments), True
            return exchange.answer
    pve.unmodelled.append(f"{method} {path}")
    raise Failure(f"Method '{method} {path}' not implemented", 501)


def is_root(pve):
    return pve.access.caller == ROOT


def may(pve, path, privilege, pool=None):
    """`privilege` may be several, as A|B, of which one will do. `pool` is the one that a new VM is to join."""
    return not held(pve, path, pool).keys().isdisjoint(privilege.split("|"))


def held(pve, path, pool=None):
    guest = pve.guests.get(int(path.removeprefix("/vms/"))) if path.startswith("/vms/") else None
    return pve.access.privileges(path, pool or (guest and guest.pool))


def require(pve, path, privilege, pool=None):
    if not may(pve, path, privilege, pool):
        raise Failure(f"Permission check failed ({path}, {privilege})", 403)


def load(pve, node, vmid, *, unlocked=False):
    guest = pve.guests.get(int(vmid))
    if not guest or guest.host != node or guest.kind != "qemu":
        raise Failure(f"Configuration file 'nodes/{node}/qemu-server/{vmid}.conf' does not exist")
    if unlocked and "lock" in guest.config:
        raise Failure(f"VM is locked ({guest.config['lock']})")
    return guest


def guest_on(pve, node, vmid, privilege, *, unlocked=False):
    require(pve, f"/vms/{vmid}", privilege)
    return load(pve, node, vmid, unlocked=unlocked)
