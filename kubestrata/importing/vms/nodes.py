"""Turns the VMs in Tofu's state into nodes. Inventory nodes get their VM; other VMs become nodes without roles."""

import copy
import re
from collections import Counter
from dataclasses import dataclass, replace
from ipaddress import IPv4Address, IPv4Interface, IPv4Network
from typing import Any

from pydantic import TypeAdapter, ValidationError

from kubestrata.base.data import listed
from kubestrata.base.errors import KeyPath, SpecError, dotted
from kubestrata.importing.draft import Draft, NotTaken, TofuResource
from kubestrata.importing.texts import is_marked
from kubestrata.importing.vms.endpoint import find_endpoint
from kubestrata.importing.vms.keys import Keys, hoist, vm_keys
from kubestrata.importing.vms.states import READERS, StateVm
from kubestrata.proxmox.guests import LiveVm
from kubestrata.spec.cluster import Cluster, User
from kubestrata.spec.files import read_public_keys
from kubestrata.spec.kubespray.variables import GROUPS
from kubestrata.spec.nodes import expand
from kubestrata.spec.vms.checks import check_machines
from kubestrata.spec.vms.keys import UNKNOWN_ENDPOINT, Image
from kubestrata.spec.vms.setting import options

_MALFORMED = (KeyError, IndexError, TypeError, ValueError, AttributeError, OverflowError)
_LOGIN = ("ciuser", "sshkeys", "cipassword")
_RESERVED_NAMES = (*GROUPS, "localhost", "bastion", "ungrouped")


@dataclass(frozen=True)
class _Candidate:
    resource: TofuResource
    state: StateVm

    @property
    def config(self) -> dict[str, Any]:
        return self.state.vm.config

    @property
    def addresses(self) -> set[str | None]:
        vm = self.state.vm
        return {*vm.addresses.values(), vm.address or self.state.reported_address} - {None}


def import_vms(draft: Draft, resources: list[TofuResource]) -> None:
    """`resources` are those of either Proxmox provider. The inventory's nodes, if any, are in the draft already."""
    nodes: dict[str, Keys] = draft.cluster.get("nodes", {})
    candidates = _candidates(draft, resources)
    matches = _match(candidates, nodes)
    taken: dict[str, _Candidate] = {}
    for index, candidate in enumerate(candidates):
        name = matches.get(index) or _free_name(candidate, nodes)
        try:
            nodes[name], remarks = _node(draft, candidate, name, nodes, candidates)
        except NotTaken as reason:
            instead = f" {name} is taken over as a machine without a VM." if index in matches else ""
            draft.left.append((candidate.resource.address, f"{reason}{instead}"))
            continue
        taken[name] = candidate
        draft.taken.append(candidate.resource)
        draft.left += [(f"part of {candidate.resource.address}", remark) for remark in remarks]
    if candidates and (plain := [name for name in nodes if name not in (*taken, *matches.values())]):
        why = "no running VM in the state has its address or name. It is taken over as a machine without a VM."
        draft.left += [(f"the VM of {name}", why) for name in plain]
    if not taken:
        return
    why = "the file has no key for them, such as the controller, disk options, MAC addresses and the start order"
    draft.left.append(("the VMs' other settings", f"{why}. The VMs keep them, but a new generation will lack them."))
    vms = [nodes[name]["vm"] for name in taken]
    hosts = sorted({vm["host"] for vm in vms})
    for vm in vms if len(hosts) == 1 else ():
        del vm["host"]
    ssh = _take_logins(draft, taken, nodes)
    proxmox = _endpoint(draft, taken) | {"hosts": hosts} | _take_sources(draft, taken, nodes, resources) | hoist(vms)
    others = {key: value for key, value in draft.cluster.items() if key != "nodes"}
    draft.cluster = others | {"adopted": True} | ({"ssh": ssh} if ssh else {}) | {"proxmox": proxmox, "nodes": nodes}


def _candidates(draft: Draft, resources: list[TofuResource]) -> list[_Candidate]:
    found = []
    for resource in resources:
        try:
            found.append(_Candidate(resource, _read(resource)))
        except NotTaken as why:
            draft.left.append((resource.address, str(why)))
    return found


def _read(resource: TofuResource) -> StateVm:
    if resource.type not in READERS:
        raise NotTaken(f"is neither a {' nor a '.join(READERS)}. It stays with Tofu, or goes in cluster.python.")
    read, anywhere = READERS[resource.type], IPv4Interface("0.0.0.0/0")
    try:
        state = read(resource.values)
        if state.vm.guest.is_template:
            raise NotTaken("is a template. It stays in Proxmox, and new VMs can be cloned from it.")
        if not state.vm.guest.running:
            raise NotTaken("is stopped, and `up` would start it. To take it over, start it and refresh the state.")
        whole = vm_keys(state.vm, anywhere)[0], state.vm.guest, state.vm.address
    except _MALFORMED:
        raise NotTaken(f"is not laid out as a {resource.type} is. Run `tofu refresh`, and import again.") from None
    try:
        public = read(_without(resource.values, resource.sensitive))
        is_whole = (vm_keys(public.vm, anywhere)[0], public.vm.guest, public.vm.address) == whole
    except (*_MALFORMED, NotTaken):
        is_whole = False
    if not is_whole:
        raise NotTaken(
            "has a name, address or size that Tofu marks as sensitive, and a cluster file holds those only in plain "
            "text. Wrap the value in nonsensitive(), apply, and import again."
        )
    withheld = {key: None for key in _LOGIN if state.vm.config.get(key) != public.vm.config.get(key)}
    config = public.vm.config | withheld
    return replace(public, vm=replace(public.vm, config=config))


def _without(data: Any, marks: frozenset[KeyPath], path: KeyPath = ()) -> Any:
    if is_marked(path, marks):
        return None
    if isinstance(data, dict):
        return {key: _without(item, marks, (*path, key)) for key, item in data.items()}
    if isinstance(data, list):
        items = (_without(item, marks, (*path, index)) for index, item in enumerate(data))
        return [item for item, old in zip(items, data, strict=True) if item is not None or old is None]
    return data


def _match(candidates: list[_Candidate], nodes: dict[str, Keys]) -> dict[int, str]:
    """Maps each candidate's index to a node's name. Matches by address, then by name, and only if just one VM fits."""
    by_address: dict[str | None, list[int]] = {}
    by_name: dict[str, list[int]] = {}
    for index, candidate in enumerate(candidates):
        for address in filter(None, candidate.addresses):
            by_address.setdefault(address, []).append(index)
        by_name.setdefault(candidate.state.vm.guest.name.lower().partition(".")[0], []).append(index)
    remote = {name: node for name, node in nodes.items() if node.get("connection") != "local"}
    fits = [(name, by_address.get(node.get(key))) for key in ("ip", "ssh_address") for name, node in remote.items()]
    fits += [(name, by_name.get(name.partition(".")[0])) for name in remote]
    matches: dict[int, str] = {}
    matched = set()
    for name, found in fits:
        if found and len(found) == 1 and found[0] not in matches and name not in matched:
            matches[found[0]] = name
            matched.add(name)
    return matches


def _free_name(candidate: _Candidate, nodes: dict[str, Keys]) -> str:
    guest = candidate.state.vm.guest
    name = re.sub(r"[^a-z0-9]+", "-", guest.name.lower().partition(".")[0])[:50].strip("-") or "vm"
    while name in nodes or name in _RESERVED_NAMES:
        name = f"{name}-{guest.id}"
    return name


def _node(
    draft: Draft, candidate: _Candidate, name: str, nodes: dict[str, Keys], candidates: list[_Candidate]
) -> tuple[Keys, list[str]]:
    vm, known = candidate.state.vm, nodes.get(name, {})
    try:
        ip = _ip(candidate, known)
        address = _first_device(vm, ip, candidates)
    except ValueError:
        raise NotTaken("has an address that is no IPv4 address. Correct it in Tofu, and import again.") from None
    keys, remarks = vm_keys(vm, address)
    if ip not in vm.addresses.values():
        guess = " Check network.cidr, a guess." if address else " A new generation will lack it."
        remarks.append(f"Proxmox does not give it {ip}, which must not change.{guess}")
    keys = ({"id": keys["id"], "name": vm.guest.name} if vm.guest.name != name else {}) | keys
    # Without an ssh_address, SSH would move from the ip to the first device.
    node = {"ip": ip} | ({"ssh_address": ip} if vm.address and not address else {}) | known | {"vm": keys}
    for other, entry in nodes.items():
        if other != name and entry.get("vm", {}).get("id") == vm.guest.id:
            raise NotTaken(f"has the id of {other}, so it is in another Proxmox cluster. Import it by itself.")
        if other != name and (shared := _claims(node) & _claims(entry)):
            raise NotTaken(f"has the address {shared.pop()}, as {other} does. Give each its own, and import again.")
    _check(draft, name, node)
    return node, remarks


def _claims(node: Keys) -> set[str]:
    vm = node.get("vm", {})
    own = (device.get("address", "") for device in (vm.get("network", {}), *vm.get("nics", {}).values()))
    return {address.partition("/")[0] for address in (node.get("ip"), *own) if address} - {"dhcp"}


def _ip(candidate: _Candidate, known: Keys) -> str:
    """The node's ip: the inventory's, or else the VM's first static address, or else the one its agent reported."""
    vm = candidate.state.vm
    ip = known.get("ip") or vm.address or candidate.state.reported_address or next(iter(vm.addresses.values()), None)
    if not ip:
        raise NotTaken("has no address in the state. Give it a static one, or a guest agent, and import again.")
    if vm.address and not candidate.addresses & {ip, known.get("ssh_address")}:
        has = " and ".join(vm.addresses.values())
        raise NotTaken(f"has {has}, and its node's ip is {ip}. Correct the inventory, or refresh the state.")
    return str(IPv4Address(ip))


def _first_device(vm: LiveVm, ip: str, candidates: list[_Candidate]) -> IPv4Interface | None:
    """The node's ip with its network, or None if the first network device has another address."""
    first = options(vm.config.get("ipconfig0", ""), "").get("ip")
    if vm.address != ip and first and (vm.address or ip in vm.addresses.values()):
        return None
    for other in (vm, *(each.state.vm for each in candidates)):
        for slot in other.addresses:
            network = IPv4Network(options(other.config[slot.replace("net", "ipconfig")], "")["ip"], strict=False)
            if IPv4Address(ip) in network:
                return IPv4Interface((ip, network.prefixlen))
    return IPv4Interface((ip, 24))


def _check(draft: Draft, name: str, node: Keys) -> None:
    """Validates one node on its own, so that a VM which a cluster file cannot describe does not block the others."""
    proxmox = {"endpoint": UNKNOWN_ENDPOINT, "hosts": [node["vm"]["host"]]}
    entry = {"ip": node["ip"], "vm": copy.deepcopy(node["vm"])}
    try:
        cluster = Cluster.model_validate({"adopted": True, "proxmox": proxmox, "nodes": {name: entry}})
        faults = [fault.message for fault in check_machines(cluster, expand(cluster, []), draft.root)]
    except ValidationError as error:
        faults = [f"{dotted(each['loc'][2:])}: {each['msg'].removeprefix('Value error, ')}" for each in error.errors()]
    if faults:
        raise NotTaken(f"cannot be written in a cluster file: {faults[0].rstrip('.')}.")


def _endpoint(draft: Draft, taken: dict[str, _Candidate]) -> Keys:
    found = find_endpoint(candidate.resource for candidate in taken.values())
    providers = sorted({each.resource.provider or "proxmox" for each in taken.values()})
    if len(providers) > 1:
        why = "the file has one endpoint. If these reach separate Proxmox clusters, remove the others' vm keys"
        draft.left.append((f"the providers {listed(providers)}", f"{why}, and leave those VMs in Tofu's state."))
    if found["endpoint"] == UNKNOWN_ENDPOINT:
        why = "a state does not hold it. Write it as cluster.proxmox.endpoint, with ca_file or insecure beside it."
        draft.left.append(("Proxmox's address", why))
    draft.left.append(("Proxmox's API token", "export it as PROXMOX_VE_API_TOKEN. `kubestrata doctor` checks it."))
    return found


def _take_logins(draft: Draft, taken: dict[str, _Candidate], nodes: dict[str, Keys]) -> Keys:
    """Returns `ssh`. The inventory's users win. Keys go to every machine, so only keys that all have are taken."""
    ssh = dict(draft.cluster.get("ssh", {}))
    users = {name: _user(candidate) for name, candidate in taken.items()}
    known = [user for user in users.values() if user]
    if known and not any(node.get("roles") for node in nodes.values()):
        ssh["user"] = Counter(known).most_common(1)[0][0]
    for name in (name for name in taken if not nodes[name].get("roles")):
        if not users[name]:
            draft.left.append((f"the user of {name}", "the state does not show it. Check the node's user."))
        elif users[name] != ssh.get("user", "root"):
            nodes[name]["user"] = users[name]
    held = {name: _keys(draft, candidate) for name, candidate in taken.items()}
    is_known = all(users.get(name) == node.get("user", ssh.get("user", "root")) for name, node in nodes.items())
    common = [key for body, key in next(iter(held.values())).items() if all(body in keys for keys in held.values())]
    if common and is_known:
        ssh["public_keys"] = common
    else:
        why = "the state shows none that every machine's user has. They stay; a new VM needs cluster.ssh.public_keys."
        draft.left.append(("the VMs' SSH keys", why))
    return ssh


def _user(candidate: _Candidate) -> str | None:
    try:
        return str(TypeAdapter(User).validate_python(candidate.config.get("ciuser")))
    except ValidationError:
        return None


def _keys(draft: Draft, candidate: _Candidate) -> dict[str, str]:
    """Returns the VM's valid SSH public keys, indexed by their base64 part so that comments do not matter."""
    keys = {}
    for line in str(candidate.config.get("sshkeys") or "").splitlines():
        try:
            (key,) = read_public_keys(draft.root, [line]) if " " in line.strip() and "${" not in line else ()
        except (SpecError, ValueError):
            continue
        keys[key.split()[1]] = key
    return keys


def _take_sources(
    draft: Draft, taken: dict[str, _Candidate], nodes: dict[str, Keys], resources: list[TofuResource]
) -> Keys:
    """Returns the most common template or image as the default for new VMs. VMs with another source keep their own."""
    images = {each.values["id"]: image for each in resources if (image := _image(each))}
    sources: dict[str, Keys] = {}
    for name, candidate in taken.items():
        template, volume = candidate.state.template, candidate.state.image
        if isinstance(template, str | int) and re.fullmatch(r"\w[-\w.]*", str(template), re.ASCII):
            sources[name] = {"template": template}
        elif isinstance(volume, str) and volume in images:
            sources[name] = {"image": images[volume]}
    if not sources:
        why = "the state names no template, nor an image with its SHA-256. Give proxmox.template or image for new VMs."
        draft.left.append(("what the VMs were made from", why))
        return {}
    counts = Counter(map(repr, sources.values()))
    usual = max(sources.values(), key=lambda source: counts[repr(source)])
    for name, source in sources.items():
        nodes[name]["vm"] |= source if source != usual else {}
    return usual


def _image(resource: TofuResource) -> Keys | None:
    values = _without(resource.values, resource.sensitive) or {}
    if not resource.type.endswith("download_file") or values.get("checksum_algorithm") != "sha256":
        return None
    image = {"url": values.get("url"), "sha256": values.get("checksum")}
    image |= {"storage": values.get("datastore_id")} if values.get("datastore_id") != "local" else {}
    try:
        is_plain = not re.search(r"[@?$]", Image.model_validate(image).url)  # other URLs may hold a credential
    except ValidationError:
        return None
    return image if is_plain and isinstance(values.get("id"), str) else None
