"""The NoCloud seed that Proxmox writes to a VM's cloud-init drive. Its instance id is a digest of the very bytes."""

import hashlib
from ipaddress import IPv4Interface
from urllib.parse import unquote

from tests.proxmox.simulator.config import drives, nic_options, parse
from tests.proxmox.simulator.model import Failure


def seed(pve, guest):
    """The four files by name, from the VM's settings and host as they are now. Empty without a cloud-init drive."""
    config = guest.config
    if not any("cloudinit" in drive["file"] for drive in drives(config).values()):
        return {}
    own = {kind: _snippet(pve, guest, volume) for kind, volume in parse(config.get("cicustom", ""), "").items()}
    user = own.get("user", user_data(guest))
    network = own.get("network", network_config(pve, guest))
    return {
        "user-data": user,
        "network-config": network,
        "meta-data": own.get("meta", meta_data(user, network)),
        "vendor-data": own.get("vendor", ""),
    }


def write_seed(pve, guest):
    guest.seed, guest.seeded = seed(pve, guest), dict(guest.config)


def _snippet(pve, guest, volume):
    holder = pve.storage(volume.partition(":")[0], guest.host)
    if (holder.place(guest.host), volume) not in holder.snippets:
        raise Failure(f"volume '{volume}' does not exist")
    return holder.snippets[holder.place(guest.host), volume]


def meta_data(user, network):
    return f"instance-id: {hashlib.sha1((user + network).encode()).hexdigest()}\n"


def user_data(guest):
    config = guest.config
    name, user = config.get("name", f"VM{guest.id}"), config.get("ciuser")
    fqdn = f"{name}.{config['searchdomain']}" if "." not in name and config.get("searchdomain") else name
    lines = ["#cloud-config", f"hostname: {name.partition('.')[0]}", "manage_etc_hosts: true", f"fqdn: {fqdn}"]
    lines += [f"user: {user}"] if user else []
    lines += ["disable_root: False"] if user == "root" else []
    lines += [f"password: {config['cipassword']}"] if "cipassword" in config else []
    if "sshkeys" in config:
        keys = filter(str.strip, unquote(config["sshkeys"]).split("\n"))
        lines += ["ssh_authorized_keys:", *(f"  - {key}" for key in keys)]
    lines += ["chpasswd:", "  expire: False"]
    lines += [] if user == "root" else ["users:", "  - default"]
    lines += ["package_upgrade: true"] if config.get("ciupgrade", 1) else []
    return "\n".join([*lines, ""])


def network_config(pve, guest):
    config, host = guest.config, pve.hosts[guest.host]
    lines = []
    for number in sorted(key[3:] for key in config if key.startswith("net") and config.get(f"ipconfig{key[3:]}")):
        mac = nic_options(config[f"net{number}"])["macaddr"].lower()
        lines += ["- type: physical", f"  name: eth{number}", f"  mac_address: '{mac}'", "  subnets:"]
        lines += [f"  {line}" for line in _subnets(parse(config[f"ipconfig{number}"], ""))]
    lines.append("- type: nameserver")
    for heading, key, of_the_host in (("address", "nameserver", host.dns), ("search", "searchdomain", host.search)):
        if values := config.get(key, of_the_host).split():
            lines += [f"  {heading}:", *(f"  - '{value}'" for value in values)]
    return "version: 1\nconfig:\n" + "".join(f"    {line}\n" for line in lines)


def _subnets(given):
    if given.get("ip") == "dhcp":
        yield "- type: dhcp4"
    elif "ip" in given:
        address = IPv4Interface(given["ip"])
        yield from ("- type: static", f"  address: '{address.ip}'", f"  netmask: '{address.netmask}'")
        yield from [f"  gateway: '{given['gw']}'"] if "gw" in given else ()
    if given.get("ip6") in ("dhcp", "auto"):
        yield "- type: dhcp6" if given["ip6"] == "dhcp" else "- type: ipv6_slaac"
    elif "ip6" in given:
        yield from ("- type: static6", f"  address: '{given['ip6']}'")
        yield from [f"  gateway: '{given['gw6']}'"] if "gw6" in given else ()
