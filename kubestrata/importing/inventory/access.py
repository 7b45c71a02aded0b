"""Translates how an inventory reaches its hosts (addresses, logins and the bastion) into the cluster file's keys."""

import contextlib
import re
import shlex
from collections import Counter
from ipaddress import IPv4Address
from typing import Any

from kubestrata.base.data import listed
from kubestrata.base.errors import KubestrataError
from kubestrata.importing.draft import Draft
from kubestrata.importing.inventory.layers import VariableLayers
from kubestrata.importing.inventory.listing import VAULTED, Listing
from kubestrata.spec.kubespray.templates import is_template
from kubestrata.spec.kubespray.variables import resolved

Nodes = dict[str, dict[str, Any]]

# Each tuple lists the spellings of one variable in Ansible's order of precedence, lowest first.
_SPELLINGS = {key: (f"ansible_{key}", f"ansible_ssh_{key}") for key in ("host", "user", "port")}
_KEY_FILES = ("ansible_private_key_file", "ansible_ssh_private_key_file")
_PASSWORDS = ("ansible_password", "ansible_ssh_pass", "ansible_ssh_password")
_ARGUMENTS = ("ansible_ssh_args", "ansible_ssh_common_args", "ansible_ssh_extra_args")
_JUMP = re.compile(r"(?:(?P<user>\w[-\w.]*)@)?(?P<host>[A-Za-z0-9][-\w.]*)(?::(?P<port>\d+))?")


def literal(layers: VariableLayers, *names: str) -> dict[str, str]:
    """Returns a variable's text for each node. A template is accepted only if the inventory alone decides it."""
    found = {}
    for name in names:
        for host, value in layers.values(name).items():
            if is_template(value) and (value := layers.resolved(value, host)) is None:
                raise KubestrataError(
                    f"{name} of {host} is a template that only a run can fill in. Write its value in the inventory."
                )
            if VAULTED in str(value):
                raise KubestrataError(f"{name} of {host} is encrypted, and cannot be a secret. Write it in plain.")
            if value not in (None, ""):
                found[host] = str(value)
    return found


def take_access(draft: Draft, listing: Listing, layers: VariableLayers, nodes: Nodes) -> dict[str, Any]:
    """Fills in the nodes, and returns the `ssh` section."""
    for name in (*_PASSWORDS, *(spellings[1] for spellings in _SPELLINGS.values())):
        if kept := layers.keep_for_templates(name):
            draft.notes.append(f"Templates that named {name} now name {kept}, which has its value.")
    found = {key: literal(layers, *names) for key, names in _SPELLINGS.items()}
    ips, connections = literal(layers, "ip"), literal(layers, "ansible_connection")
    layers.take("ip", "ansible_connection", *(name for names in _SPELLINGS.values() for name in names))
    for name, node in nodes.items():
        connection = connections.get(name, "ssh").rpartition(".")[2]
        if connection not in ("ssh", "smart", "paramiko", "paramiko_ssh", "local"):
            raise KubestrataError(f"{name} has ansible_connection {connection}. Only ssh and local can be taken over.")
        address = found["host"].get(name, name)
        if ip := ips.get(name) or (address if _is_ipv4(address) else None):
            node["ip"] = ip
        if connection == "local":
            node["connection"] = "local"
        elif address != ip and (name in found["host"] or _is_ipv4(name)):
            node["ssh_address"] = address
    remote = [name for name, node in nodes.items() if "connection" not in node]
    if missing := [name for name in remote if "ip" not in nodes[name]]:
        why = "the inventory gives only a name, and none is looked up. Unless a VM gives it, add each node's ip"
        draft.left.append((f"the address of {listed(missing)}", why))
    if guessed := [name for name, node in nodes.items() if "ip" in node and name not in ips]:
        draft.notes.append(
            f"The ip of {listed(guessed)} is its SSH address, as the inventory sets none. kubespray took that of the "
            "default route; `up` compares the two before it adopts."
        )
    for name in (name for name in nodes if name not in remote):
        draft.notes.append(f"{name} has connection: local, so kubestrata has to run on that machine.")
    if by_name := [name for name in remote if name not in found["host"] and not _is_ipv4(name)]:
        why = "SSH now goes to the ip. If only the name reaches a node, give it as its ssh_address"
        draft.left.append((f"SSH by name to {listed(by_name)}", why))
    if nameless := [name for name in remote if name not in found["user"]]:
        draft.left.append(
            (f"the login on {listed(nameless)}", "ansible_user is not set. If it is not root, set ssh.user")
        )
    ssh: dict[str, Any] = {}
    for key, default in (("user", "root"), ("port", 22)):
        given = {name: found[key].get(name, default) for name in remote}
        own = {name: int(v) if key == "port" and str(v).isdecimal() else v for name, v in given.items()}
        usual = Counter(own.values()).most_common(1)[0][0] if own else default
        ssh |= {key: usual} if usual != default else {}
        for name in (name for name in remote if own[name] != usual):
            nodes[name][key] = own[name]
    _take_options(draft, layers)
    bastion = _bastion(draft, listing, layers)
    return ssh | ({"bastion": bastion} if bastion else {})


def _is_ipv4(text: str) -> bool:
    with contextlib.suppress(ValueError):
        return bool(IPv4Address(text))
    return False


def _take_options(draft: Draft, layers: VariableLayers) -> None:
    if layers.take("ansible_become"):
        draft.left.append(("ansible_become", "kubestrata uses sudo wherever it is needed"))
    if layers.take("ansible_host_key_checking", "ansible_ssh_host_key_checking"):
        draft.left.append(("ansible_host_key_checking", "host keys are pinned on first use, and always checked"))
    for name in _KEY_FILES:
        for _, layer in layers:
            if name in layer and not str(layer[name]).startswith(("/", "~")):
                why = "its path depends on where Ansible ran. Add the key to the agent, or set KUBESTRATA_SSH_KEY"
                draft.left.append((f"{name} {layer.pop(name)}".replace(VAULTED, "(vaulted)"), why))
    if layers.take(*_PASSWORDS):
        why = "kubestrata logs in with a key. Put one on the nodes, with ssh-copy-id"
        draft.left.append(("ansible_password", why))


def _bastion(draft: Draft, listing: Listing, layers: VariableLayers) -> dict[str, Any] | None:
    """Finds the bastion in the SSH arguments that all nodes share, or else in kubespray's host named `bastion`."""
    jump = None
    for name in _ARGUMENTS:
        shared = layers.common(name)
        if layers.take(name):
            text = layers.resolved(shared, next(iter(layers.roles)))
            found = _jump_host(text) if isinstance(text, str) else None
            jump = jump or found
            rest = (
                "its jump host is now ssh.bastion. Any other" if found else "a jump host goes in ssh.bastion. Any other"
            )
            draft.left.append((name, f"{rest} option goes in ~/.ssh/config"))
    if jump is None and "bastion" in listing.hosts:
        values = listing.variables("bastion")
        given = {key: values.get(new, values.get(old)) for key, (old, new) in _SPELLINGS.items()}
        jump = {key: resolved(value, values) for key, value in given.items() if value != VAULTED}
        jump["host"] = jump.get("host") or "bastion"
        if any(name in values and values[name] != layers.common(name) for name in _KEY_FILES):
            draft.left.append(("the bastion's key", "add it to the agent, or name it in ~/.ssh/config"))
    return jump and {k: int(v) if k == "port" and str(v).isdecimal() else v for k, v in jump.items() if v}


def _jump_host(arguments: str) -> dict[str, Any] | None:
    with contextlib.suppress(ValueError):
        words = shlex.split(arguments)
        for before, word in zip(["", *words], words, strict=False):
            option = re.fullmatch(r"(?:-o)?\s*Proxy(Jump|Command)[=\s]+(.*)", word, re.IGNORECASE)
            port = user = None
            if option and option[1].lower() == "command":
                inner = " ".join(shlex.split(option[2].strip("'\"")))
                port, user = re.search(r" -p ?(\d+)", inner), re.search(r" -l ?(\S+)", inner)
                word = re.sub(r"^ssh| -[Wipol] ?\S+| -[qAT]\b", "", inner).strip()
            elif option:
                word = option[2]
            elif before != "-J":
                continue
            if match := _JUMP.fullmatch(word):
                return match.groupdict() | {key: found[1] for key, found in (("user", user), ("port", port)) if found}
    return None
