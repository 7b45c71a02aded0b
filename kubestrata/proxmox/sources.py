"""Finds what a new VM is made from, and checks that it can be made."""

from collections.abc import Iterator
from dataclasses import dataclass

from kubestrata.base.data import dig
from kubestrata.base.errors import Refused
from kubestrata.proxmox import obstacles, root_only
from kubestrata.proxmox.datacenter import Datacenter
from kubestrata.proxmox.guests import Guest, LiveVm
from kubestrata.spec.base import nearest
from kubestrata.spec.vms.keys import Image, Vm
from kubestrata.spec.vms.setting import is_on

CDROM_SLOT = "ide0"
CLOUD_INIT_SLOT = "ide2"
_LOST_TO_A_SNIPPET = {"user": "user and keys", "network": "address", "meta": "later network settings"}


@dataclass(frozen=True)
class Clone:
    template: LiveVm
    storage: str | None
    """The storage to clone to. With None, the clone lands on the template's, and the provider then moves the disk."""


@dataclass(frozen=True)
class Download:
    image: Image
    shared: bool
    """Whether all hosts see one copy."""


Source = Clone | Download


def find_source(datacenter: Datacenter, vm: Vm, host: str) -> Source:
    """Returns what the VM is made from. Refusals omit the node's name, so that those of similar VMs merge into one."""
    require_online(datacenter, host)
    if not vm.template and not vm.image:
        raise Refused(f"there is no VM {vm.id} to adopt. Correct the id; for a new VM, give proxmox.template or image.")
    storages = {vm.storage, *(disk.storage or vm.storage for disk in vm.disks.values())}
    reasons = [reason for name in sorted(storages) for reason in _storage_faults(datacenter, host, name, "images")]
    if vm.image:
        reasons += _storage_faults(datacenter, host, vm.image.storage, "import")
        _refuse(reasons)
        return Download(vm.image, datacenter.storages(host)[vm.image.storage].shared)
    try:
        template = datacenter.vm(_find_template(datacenter, vm, host))
    except Refused as refusal:
        raise Refused(*reasons, *refusal.reasons) from None
    reasons += [*_template_faults(template, vm), *_inherited_faults(template, vm), *root_only.in_template(template)]
    _refuse([*reasons, *obstacles.to_a_change(f"the template {template.guest.id}", template)])
    home = template.guest.host
    if home == host:
        return Clone(template, vm.storage)
    there = datacenter.storages(home)
    for slot, volume in template.volumes.items():
        storage = there.get(volume.partition(":")[0])
        if ":iso/" in volume and storage and not storage.shared:
            raise Refused(
                f"the template {template.guest.id} has {volume} in its CD drive, so its clones cannot move to {host}. "
                f"Run: qm set {template.guest.id} --{slot} none,media=cdrom"
            )
    if all(disk.storage in there and there[disk.storage].shared for disk in template.disks.values()):
        # Proxmox clones to another host only onto shared storage.
        return Clone(template, vm.storage if datacenter.storages(host)[vm.storage].shared else None)
    if vm.storage not in there:
        raise Refused(
            f"the template {template.guest.id} is on {home}, which has no storage {vm.storage} to clone it to. "
            f"Put a template of the same name on {host}."
        )
    return Clone(template, vm.storage)


def require_online(datacenter: Datacenter, host: str) -> None:
    if host not in datacenter.hosts:
        raise Refused(f"Proxmox has no host {host}. It has: {', '.join(sorted(datacenter.hosts))}.")
    if not datacenter.is_online(host):
        raise Refused(f"the Proxmox host {host} is offline. Bring it back, or give the new VMs other hosts.")


def _refuse(reasons: list[str]) -> None:
    if reasons:
        raise Refused(*reasons)


def _storage_faults(datacenter: Datacenter, host: str, name: str, content: str) -> Iterator[str]:
    storages = datacenter.storages(host)
    if name not in storages:
        fitting = ", ".join(sorted(other for other in storages if content in storages[other].content)) or "none"
        yield f"{host} has no storage {name} that the token may use. Those with the content type {content}: {fitting}."
    elif not storages[name].active:
        yield f"the storage {name} is not active on {host}. Enable it, or choose another."
    elif content not in storages[name].content:
        wanted = ",".join(sorted(storages[name].content | {content}))
        yield f"the storage {name} lacks the content type {content}. Run: pvesm set {name} --content {wanted}"


def templates_for(datacenter: Datacenter, wanted: str, host: str) -> list[Guest]:
    """The templates of this name or id that the token may see. If the host has any, only those."""
    found = [guest for guest in _named(datacenter, wanted) if guest.is_template]
    return [guest for guest in found if guest.host == host] or found


def _named(datacenter: Datacenter, wanted: str) -> list[Guest]:
    """The cluster's list knows a new VM only by its id at first, and a new template as the VM that it was."""
    rows = (row for row in datacenter.guests.values() if not row.is_container)
    rows = (row for row in rows if not row.name or wanted in (row.name, str(row.id)))
    guests = (datacenter.vm(row).guest if datacenter.is_online(row.host) else row for row in rows)
    return [guest for guest in guests if wanted in (guest.name, str(guest.id))]


def _find_template(datacenter: Datacenter, vm: Vm, host: str) -> Guest:
    wanted = vm.template.get(host) if isinstance(vm.template, dict) else vm.template
    if wanted is None:
        raise Refused(f"template names none for the host {host}. Add one.")
    found = templates_for(datacenter, wanted, host)
    if not found and (named := _named(datacenter, wanted)):
        raise Refused(f"{wanted} is a VM, not a template. Convert it with: qm template {named[0].id}")
    if not found:
        hint = nearest(wanted, (guest.name for guest in datacenter.guests.values() if guest.is_template))
        raise Refused(f"there is no template {wanted} that the token may see. Create it, or use image.{hint}")
    if len(found) > 1:
        ids = ", ".join(f"{guest.id} on {guest.host}" for guest in found)
        raise Refused(f"several templates are named {wanted}: {ids}. Keep one on {host}, or give an id.")
    require_online(datacenter, found[0].host)
    return found[0]


def _template_faults(template: LiveVm, vm: Vm) -> Iterator[str]:
    name = f"the template {template.guest.id}"
    boot = template.boot_slot
    if boot is None or boot in vm.disks or {CDROM_SLOT, CLOUD_INIT_SLOT} & template.disks.keys():
        yield f"{name} has no boot disk in a slot that can be used. Attach it as scsi0."
        return
    for slot, size in {boot: vm.disk, **{slot: disk.size for slot, disk in vm.disks.items()}}.items():
        if slot in template.disks and size < (least := template.disks[slot].gib):
            key = "disk" if slot == boot else f"disks.{slot}.size"
            yield f"{size}Gi is less than {slot} of {name}, and disks only grow. Declare {key}: {least}Gi or more."
    if vm.bios == "seabios" and template.config.get("bios") == "ovmf":
        yield f"{name} boots with UEFI. Remove bios, or set it to ovmf."


def _inherited_faults(template: LiveVm, vm: Vm) -> Iterator[str]:
    """Yields what a clone would inherit and the provider could not undo."""
    name, change = f"the template {template.guest.id}", f"qm set {template.guest.id}"
    if is_on(template.config.get("protection")):
        yield f"{name} is protected, so its clones could be neither set up nor deleted. Run: {change} --protection 0"
    for slot in (slot for slot, volume in template.volumes.items() if volume == "cdrom"):
        yield f"{name} has the host's own CD drive as {slot}. Run: {change} --{slot} none,media=cdrom"
    # A snippet that the file names replaces all of the template's.
    kinds = ("vendor", *_LOST_TO_A_SNIPPET)
    if vm.vendor_data or any(dig(vm.extra, "initialization", f"{kind}_data_file_id") for kind in kinds):
        return
    for kind in (kind for kind in _LOST_TO_A_SNIPPET if kind in template.snippets):
        yield (
            f"{name} has the cloud-init snippet {kind}={template.snippets[kind]}, so its clones would not get their "
            f"{_LOST_TO_A_SNIPPET[kind]}. Name a snippet as vendor_data, which replaces it, or run: "
            f"{change} --delete cicustom"
        )
