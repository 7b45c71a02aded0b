"""Keeps a VM's cloud-init seed harmless to run again.

Proxmox makes the instance id a digest of the seed, so after any change of it the next boot is a first boot: it installs
the seed's keys and, unless told not to, upgrades every package. A host's resolv.conf counts too, so that can happen at
any time. Mending the seed is such a change itself, and so happens only along with an edit of the file that needs it.
"""

import re
from collections.abc import Iterator
from dataclasses import replace

from kubestrata.base.changes import FieldChange
from kubestrata.base.data import dig
from kubestrata.proxmox.machine import Machine
from kubestrata.proxmox.saved import fingerprint, fingerprints
from kubestrata.proxmox.settings import CLOUD_INIT
from kubestrata.spec.cluster import Ssh
from kubestrata.spec.vms.setting import options


def with_seed(machine: Machine, ssh: Ssh) -> Machine:
    """Fills in whether the file's edits change the seed, and what else must then change in it."""
    live = machine.staying
    if not live or not live.has_generated_user_data:
        return machine
    withdrawn = set(machine.record.keys if machine.record else ()) - set(machine.wanted.keys)
    left = [key for key in live.ssh_keys if fingerprint(key) not in withdrawn]
    if left == live.ssh_keys and not _is_edited(machine):
        return machine
    changes = []
    # The file of an adopted cluster may name no key.
    if fingerprints(keys := list(ssh.public_keys) or left) != fingerprints(live.ssh_keys):
        changes.append(FieldChange("keys", live.ssh_keys, keys))
    if upgrades_unasked(machine):
        changes.append(FieldChange("upgrade_packages", True, False))
    return replace(machine, renews_seed=True, seed_changes=tuple(changes))


def _is_edited(machine: Machine) -> bool:
    """Undoing an outside change does not count: it brings back an instance id that the guest has seen."""
    record, live = machine.record, machine.staying
    assert live
    if not record:  # a creation that stopped before the VM had its address
        return not machine.adoption and any(CLOUD_INIT.fullmatch(each.field) for each in machine.differences)
    edits = [each.field for each in machine.differences if each not in machine.outside]
    is_addressed = not machine.adoption or machine.adoption.addressed
    return (
        "name" in edits
        or (is_addressed and record.network != machine.wanted.network and bool(edits or machine.dropped_settings))
        or any(wanted is not None and str(wanted).lower() != found.lower() for wanted, found in _in_extra(machine))
    )


def _in_extra(machine: Machine) -> Iterator[tuple[object, str]]:
    """Yields the declared and the live value of each argument in `extra` that Proxmox writes into the seed."""
    assert machine.staying
    extra, config = machine.vm.extra, machine.staying.config
    yield dig(extra, "initialization", "upgrade"), str(machine.staying.upgrades_packages)
    for number, nic in enumerate(extra.get("network_devices") or ()):
        mac = re.search(r"(\w\w:){5}\w\w", config.get(f"net{number}", ""))
        yield dig(nic, "mac_address"), mac[0] if mac else ""
    for number, link in enumerate(dig(extra, "initialization", "ip_configs") or ()):
        found = options(config.get(f"ipconfig{number}", ""), "")
        yield dig(link, "ipv6", "address"), found.get("ip6", "")
        yield dig(link, "ipv6", "gateway"), found.get("gw6", "")


def upgrades_unasked(machine: Machine) -> bool:
    """Whether a new instance would upgrade the packages of a VM that stays, although its file does not say so."""
    live, asked = machine.staying, dig(machine.vm.extra, "initialization", "upgrade")
    return bool(live and live.has_generated_user_data and live.upgrades_packages and not asked)


def warnings(machine: Machine) -> Iterator[str]:
    """An adopted VM is exempt: keys that the file never named are its owner's, and in the guest anyway."""
    live = machine.staying
    if not live or not live.has_generated_user_data or machine.adoption or machine.renews_seed:
        return
    if stale := [key for key in live.ssh_keys if fingerprint(key) not in machine.wanted.keys]:
        yield (
            f"the cloud-init seed of {machine.node.name} holds a key that the file does not "
            f"({', '.join(f'…{key[-24:]}' for key in stale)}), and a change of its host's DNS would install it again. "
            f"The guest keeps its keys if you run: qm set {live.guest.id} --delete sshkeys --ciupgrade 0"
        )
