"""The table of routes, and what their handlers share."""

import inspect
import re

from tests.proxmox.simulator.model import Failure, invalid

ROUTES = []


def route(method, template):
    """The handler's arguments are the route's schema: the path's parts, then the parameters."""
    pattern = re.compile(re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", template).replace("<volume>[^/]+", "<volume>.+"))

    def register(handler):
        ROUTES.append((method, pattern, handler))
        return handler

    return register


def dispatch(pve, method, path, parameters):
    for wanted, pattern, handler in ROUTES:
        if wanted == method and (match := pattern.fullmatch(path)):
            arguments = match.groupdict() | {key.replace("-", "_"): value for key, value in parameters.items()}
            try:
                inspect.signature(handler).bind(pve, **arguments)
            except TypeError as error:
                pve.unmodelled.append(f"{method} {path}: {error}")
                raise invalid("schema", str(error)) from None
            if "node" in match.groupdict():
                pve.host(match["node"])
            return handler(pve, **arguments)
    pve.unmodelled.append(f"{method} {path}")
    raise Failure(f"Method '{method} {path}' not implemented", 501)


def may(pve, path, privilege, pool=None):
    return privilege in pve.access.privileges(path, pool)


def require(pve, path, privilege, pool=None):
    if not may(pve, path, privilege, pool):
        raise Failure(f"Permission check failed ({path}, {privilege})", 403)


def guest_on(pve, node, vmid, privilege, *, unlocked=False):
    guest = pve.guests.get(int(vmid))
    require(pve, f"/vms/{vmid}", privilege, guest and guest.pool)
    if not guest or guest.host != node or guest.kind != "qemu":
        raise Failure(f"Configuration file 'nodes/{node}/qemu-server/{vmid}.conf' does not exist")
    if unlocked and "lock" in guest.config:
        raise Failure(f"VM is locked ({guest.config['lock']})")
    return guest
