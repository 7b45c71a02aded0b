"""The routes about a VM's firewall rules."""

from tests.proxmox.simulator.model import Failure, invalid
from tests.proxmox.simulator.routing import VM, guest_on, route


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
    given = {"action": action, "type": type, "enable": int(enable)} | {key: text for key, text in rule.items() if text}
    _rules(pve, node, vmid, "VM.Config.Network").insert(0, given)


@route("DELETE", f"{VM}/firewall/rules/{{pos}}")
def delete_rule(pve, node, vmid, pos):
    del _rules(pve, node, vmid, "VM.Config.Network")[int(pos)]
