"""The least that a token needs for a cluster's VMs, and the commands that grant it."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from kubestrata.proxmox.datacenter import Datacenter
from kubestrata.spec.vms.keys import Vm
from kubestrata.spec.vms.setting import options

_CONFIG = ("CDROM", "CPU", "Cloudinit", "Disk", "HWType", "Memory", "Network", "Options")
ROLES = {
    "KubestrataVM": ("VM.Allocate", "VM.Audit", "VM.Migrate", "VM.PowerMgmt", *(f"VM.Config.{it}" for it in _CONFIG)),
    "KubestrataTemplate": ("VM.Audit", "VM.Clone"),
    "KubestrataImages": ("Datastore.Allocate", "Datastore.AllocateTemplate", "Datastore.Audit"),
    "KubestrataDownload": ("Sys.AccessNetwork",),
    "PVEDatastoreUser": ("Datastore.AllocateSpace", "Datastore.Audit"),
    "PVEMappingUser": ("Mapping.Use",),
    "PVEPoolAdmin": ("Pool.Allocate", "Pool.Audit"),
    "PVESDNUser": ("SDN.Use",),
}


@dataclass(frozen=True)
class Grant:
    path: str
    role: str

    def command(self, token_id: str) -> str:
        """Returns the command that grants this to token and user: a privilege-separated token has what both have."""
        holders = f"--users {shlex.quote(token_id.partition('!')[0])} --tokens {shlex.quote(token_id)}"
        grant = f"pveum acl modify {self.path} --roles {self.role} {holders}"
        is_ours = self.role.startswith("Kubestrata")
        return f"pveum role add {self.role} --privs {','.join(ROLES[self.role])}; {grant}" if is_ours else grant


def missing_grants(datacenter: Datacenter, vms: Sequence[Vm]) -> dict[Grant, list[str]]:
    """Maps each missing grant to the privileges that the token lacks. The VMs must already have their hosts."""
    missing: dict[Grant, list[str]] = {}
    for vm in vms:
        for grant, paths in _needs(datacenter, vm):
            held = {name for path in paths for name in _held(datacenter, path)}
            if lacking := [name for name in ROLES[grant.role] if name not in held]:
                missing.setdefault(grant, lacking)
    return missing


def _held(datacenter: Datacenter, path: str) -> set[str]:
    return set(datacenter.ask("/access/permissions", path=path).get(path) or ())


def _needs(datacenter: Datacenter, vm: Vm) -> Iterator[tuple[Grant, list[str]]]:
    """Yields each grant that the VM needs, with the paths on which holding its privileges is enough."""
    # The grant is not made on /vms/ID: Proxmox drops that entry with the VM, so the next generation would lack it.
    pools = [f"/pool/{vm.pool}"] if vm.pool else []
    yield Grant(pools[0] if pools else "/vms", "KubestrataVM"), [f"/vms/{vm.id}", *pools]
    storages = {vm.storage, *(disk.storage or vm.storage for disk in vm.disks.values())}
    grants = [Grant(path, "PVEPoolAdmin") for path in pools]
    grants += [Grant(f"/storage/{name}", "PVEDatastoreUser") for name in sorted(storages)]
    grants += [Grant(f"/mapping/pci/{device.mapping}", "PVEMappingUser") for device in vm.pci.values()]
    for nic in vm.network_devices:
        yield from _bridge(datacenter, vm, nic.bridge, nic.vlan)
    if vm.image:
        grants.append(Grant(f"/storage/{vm.image.storage}", "KubestrataImages"))
        grants.append(Grant(f"/nodes/{vm.host}", "KubestrataDownload"))
    elif vm.template:
        yield from _template(datacenter, vm)
    yield from ((grant, [grant.path]) for grant in grants)


def _bridge(datacenter: Datacenter, vm: Vm, name: str, vlan: object) -> Iterator[tuple[Grant, list[str]]]:
    # VNets are skipped: their path depends on their zone, and Proxmox lists one only if the token has access to it.
    if not (vm.host and datacenter.is_online(vm.host) and datacenter.bridges(vm.host).get(name) == "vnet"):
        path = f"/sdn/zones/localnetwork/{name}"
        yield Grant(path, "PVESDNUser"), [f"{path}/{vlan}" if vlan else path]


def _template(datacenter: Datacenter, vm: Vm) -> Iterator[tuple[Grant, list[str]]]:
    wanted = str(vm.template.get(vm.host or "") if isinstance(vm.template, dict) else vm.template)
    seen = [guest for guest in datacenter.guests.values() if wanted in (guest.name, str(guest.id))]
    seen = [guest for guest in seen if guest.is_template and datacenter.is_online(guest.host)]
    if not seen and (wanted.isdigit() or "VM.Audit" not in _held(datacenter, "/vms")):
        path = f"/vms/{wanted}" if wanted.isdigit() else "/vms"
        yield Grant(path, "KubestrataTemplate"), [path]
    for guest in [guest for guest in seen if guest.host == vm.host] or seen:
        yield Grant(f"/vms/{guest.id}", "KubestrataTemplate"), [f"/vms/{guest.id}"]
        # The clone starts with the template's network device, and on its storage if that is shared.
        template = datacenter.vm(guest)
        if "bridge" in (nic := options(template.config.get("net0", ""), "model")):
            yield from _bridge(datacenter, vm, nic["bridge"], nic.get("tag"))
        for disk in template.disks.values() if guest.host != vm.host else ():
            yield Grant(f"/storage/{disk.storage}", "PVEDatastoreUser"), [f"/storage/{disk.storage}"]
