"""The least that a token needs for a cluster's VMs, and the commands that grant it."""

import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from kubestrata.base.data import dig
from kubestrata.proxmox.datacenter import Datacenter
from kubestrata.proxmox.machine import Machine
from kubestrata.proxmox.sources import templates_for
from kubestrata.spec.vms.keys import Vm
from kubestrata.spec.vms.setting import options

_CONFIG = ("CDROM", "CPU", "Cloudinit", "Disk", "HWType", "Memory", "Network", "Options")
ROLES = {
    "KubestrataVM": ("VM.Allocate", "VM.Audit", "VM.PowerMgmt", *(f"VM.Config.{it}" for it in _CONFIG)),
    "KubestrataTemplate": ("VM.Audit", "VM.Clone"),
    "KubestrataMigrate": ("VM.Migrate",),
    "KubestrataImages": ("Datastore.Allocate", "Datastore.AllocateTemplate", "Datastore.Audit"),
    "KubestrataDownload": ("Sys.AccessNetwork",),
    "KubestrataStartup": ("Sys.Modify",),
    "PVEDatastoreUser": ("Datastore.AllocateSpace", "Datastore.Audit"),
    "PVEMappingUser": ("Mapping.Use",),
    "PVEPoolAdmin": ("Pool.Allocate", "Pool.Audit"),
    "PVEPoolUser": ("Pool.Audit",),
    "PVESDNUser": ("SDN.Use",),
}


@dataclass(frozen=True)
class Grant:
    path: str
    role: str
    note: str = ""

    def command(self, token_id: str) -> str:
        """Returns the command that grants this to token and user: a privilege-separated token has what both have."""
        holders = f"--users {shlex.quote(token_id.partition('!')[0])} --tokens {shlex.quote(token_id)}"
        reach = " --propagate 0" if self.path == "/" else ""
        grant = f"pveum acl modify {self.path} --roles {self.role} {holders}{reach}"
        is_ours = self.role.startswith("Kubestrata")
        return f"pveum role add {self.role} --privs {','.join(ROLES[self.role])}; {grant}" if is_ours else grant

    def complaint(self, lacking: Iterable[str]) -> str:
        return f"the token lacks {', '.join(lacking)} on {self.path}{self.note}. As root on a host, run:"


Need = tuple[Grant, set[str]]
"""A grant that would serve, and the privileges that the token has for its purpose already."""


def missing_grants(datacenter: Datacenter, vms: Iterable[Vm], machines: Iterable[Machine]) -> dict[Grant, list[str]]:
    """Maps each missing grant to the privileges that the token lacks. The VMs must already have their hosts.

    A VM that the survey refused has no machine, and is taken for a new one.
    """
    known = {machine.vm.id: machine for machine in machines}
    rights = _Rights(datacenter)
    return _missing(need for vm in vms for need in rights.all_needs(vm, known.get(vm.id)))


def refusals(datacenter: Datacenter, machines: Iterable[Machine]) -> Iterator[str]:
    """Names the missing grants that this update would fail on after it had made, moved or deleted a VM."""
    rights = _Rights(datacenter)
    placed = ((machine.vm.model_copy(update={"host": machine.host}), machine) for machine in machines)
    for grant, lacking in _missing(need for pair in placed for need in rights.update_needs(*pair)).items():
        yield f"{grant.complaint(lacking)} {grant.command(datacenter.api.token_id)}"


def _missing(needs: Iterable[Need]) -> dict[Grant, list[str]]:
    missing: dict[Grant, list[str]] = {}
    for grant, held in needs:
        if lacking := [name for name in ROLES[grant.role] if name not in held]:
            missing.setdefault(grant, lacking)
    return missing


@dataclass(frozen=True)
class _Rights:
    datacenter: Datacenter

    def all_needs(self, vm: Vm, machine: Machine | None) -> Iterator[Need]:
        if machine and machine.staying:
            pool = machine.staying.guest.pool
            path = f"/pool/{pool}" if pool else f"/vms/{vm.id}" if vm.pool else "/vms"
            yield Grant(path, "KubestrataVM"), self._held(f"/vms/{vm.id}")
            yield from self._devices(vm)
        yield from self.update_needs(vm, machine)
        if vm.image:
            yield self._on(f"/storage/{vm.image.storage}", "KubestrataImages")
            yield self._on(f"/nodes/{vm.host}", "KubestrataDownload")

    def update_needs(self, vm: Vm, machine: Machine | None) -> Iterator[Need]:
        if machine and machine.staying:
            yield from self._changes(vm, machine)
            return
        # Proxmox drops a grant on /vms/ID with the VM, so the next generation would lack it.
        inherited = self._held("/vms", passed_on=True) if machine and machine.live else self._held(f"/vms/{vm.id}")
        home = f"/pool/{vm.pool}" if vm.pool else "/vms"
        held = inherited | (self._held(home) if vm.pool else set())
        yield Grant(home, "KubestrataVM"), held
        yield from [self._on(home, "PVEPoolUser")] if vm.pool else ()
        yield from self._devices(vm)
        yield from [self._on("/", "KubestrataStartup")] if _startup(vm) else ()
        if vm.template and not vm.image:
            yield from self._template(vm, (Grant(home, "KubestrataMigrate"), held))

    def _held(self, path: str, *, passed_on: bool = False) -> set[str]:
        """With `passed_on`, only what propagates. That leaves out what a VM has from its pool."""
        found = self.datacenter.privileges(path)
        return {name for name, propagates in found.items() if propagates or not passed_on}

    def _on(self, path: str, role: str) -> Need:
        return Grant(path, role), self._held(path)

    def _changes(self, vm: Vm, machine: Machine) -> Iterator[Need]:
        live = machine.staying
        assert live
        if machine.new_pool:
            yield from self._move(vm, live.guest.pool)
        had_startup = machine.tracked and machine.tracked.has_startup and not machine.adoption
        if (_startup(vm) or had_startup) and _startup(vm) != options(live.config.get("startup", ""), "order"):
            yield self._on("/", "KubestrataStartup")
        for slot in machine.growth:
            yield self._on(f"/storage/{live.disks[slot].storage}", "PVEDatastoreUser")
        if any(
            re.fullmatch(r"(network|nics\.\w+)\.(bridge|vlan)|nics\.\w+", each.field) for each in machine.differences
        ):
            yield from self._bridges(vm.host, live.config)  # a device that is altered is checked as it was, too

    def _move(self, vm: Vm, old: str | None) -> Iterator[Need]:
        new = f"/pool/{vm.pool}"
        if not old and "Pool.Audit" not in self._held(new):  # it may be in that pool already
            yield self._on(new, "PVEPoolUser")
            return
        yield from (self._on(f"/pool/{pool}", "PVEPoolAdmin") for pool in (old, vm.pool) if pool)
        yield Grant(new, "KubestrataVM"), self._held(new) | self._held(f"/vms/{vm.id}", passed_on=True)

    def _devices(self, vm: Vm) -> Iterator[Need]:
        storages = {vm.storage, *(disk.storage or vm.storage for disk in vm.disks.values())}
        storages |= {dig(vm.extra, "tpm_state", "datastore_id") or vm.storage}
        if ":" in (iso := dig(vm.extra, "cdrom", "file_id") or ""):
            storages.add(iso.partition(":")[0])
        yield from (self._on(f"/storage/{name}", "PVEDatastoreUser") for name in sorted(storages))
        for nic in vm.network_devices:
            yield from self._bridge(vm.host, nic.bridge, nic.vlan)
        mappings = [f"pci/{device.mapping}" for device in vm.pci.values()]
        for argument, kind in (("usbs", "usb"), ("virtiofs", "dir")):
            mappings += [f"{kind}/{each['mapping']}" for each in vm.extra.get(argument) or () if each.get("mapping")]
        yield from (self._on(f"/mapping/{mapping}", "PVEMappingUser") for mapping in mappings)

    def _bridges(self, host: str | None, config: Mapping[str, Any]) -> Iterator[Need]:
        for key, text in config.items():
            if re.fullmatch(r"net\d+", key) and "bridge" in (nic := options(text, "model")):
                yield from self._bridge(host, nic["bridge"], nic.get("tag"))

    def _bridge(self, host: str | None, name: str, vlan: object) -> Iterator[Need]:
        # VNets are skipped: their path depends on their zone, and Proxmox lists one only if the token has access to it.
        if not (host and self.datacenter.is_online(host) and self.datacenter.bridges(host).get(name) == "vnet"):
            path = f"/sdn/zones/localnetwork/{name}"
            yield Grant(path, "PVESDNUser"), self._held(f"{path}/{vlan}" if vlan else path)

    def _template(self, vm: Vm, migration: Need) -> Iterator[Need]:
        host = vm.host or ""
        wanted = str(vm.template.get(host) if isinstance(vm.template, dict) else vm.template)
        templates = templates_for(self.datacenter, wanted, host)
        if not templates and wanted.isdigit():
            yield self._on(f"/vms/{wanted}", "KubestrataTemplate")
        elif not templates and "VM.Audit" not in self._held("/vms", passed_on=True):
            yield Grant("/vms/ID", "KubestrataTemplate", f", where ID is that of the template {wanted}"), set()
        for guest in (guest for guest in templates if self.datacenter.is_online(guest.host)):
            yield self._on(f"/vms/{guest.id}", "KubestrataTemplate")
            # The clone starts with all the template's devices, and on its storage if that is shared.
            template = self.datacenter.vm(guest)
            yield from self._bridges(guest.host, template.config)
            yield from (self._on(f"/mapping/{each}", "PVEMappingUser") for each in _mappings(template.config))
            if guest.host != host:
                yield from (self._on(f"/storage/{name}", "PVEDatastoreUser") for name in template.storages)
                there = self.datacenter.storages(guest.host)
                if not all(name in there and there[name].shared for name in template.storages):
                    yield migration


def _mappings(config: Mapping[str, Any]) -> Iterator[str]:
    kinds = {"hostpci": ("pci", "mapping"), "usb": ("usb", "mapping"), "virtiofs": ("dir", "dirid")}
    for key, text in config.items():
        kind, option = kinds.get(key.rstrip("0123456789"), ("", ""))
        if kind and (name := options(text, "dirid").get(option)):
            yield f"{kind}/{name}"


def _startup(vm: Vm) -> dict[str, str]:
    """`extra.startup` as Proxmox spells it. The provider takes a negative number for none."""
    given = (vm.extra.get("startup") or {}).items()
    return {name.removesuffix("_delay"): str(value) for name, value in given if value is not None and value >= 0}
