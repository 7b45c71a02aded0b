"""The settings that Proxmox lets only root@pam make. No token can, whatever its privileges, not even one of root's."""

import re
from collections.abc import Iterator

from kubestrata.proxmox.guests import LiveVm
from kubestrata.spec.vms import extra
from kubestrata.spec.vms.keys import Vm
from kubestrata.spec.vms.setting import options

# Each argument of the provider, the kind of key that it sets, and the value that any token may give it.
_ARGUMENTS = {
    "amd_sev.type": ("amd-sev", None),
    "cpu.affinity": ("affinity", None),
    "cpu.architecture": ("arch", "x86_64"),
    "hook_script_file_id": ("hookscript", None),
    "hostpcis.id": ("hostpci", None),
    "hostpcis.rom_file": ("hostpci", None),
    "kvm_arguments": ("args", None),
    "memory.hugepages": ("hugepages", None),
    "memory.keep_hugepages": ("keephugepages", None),
    "memory.shared": ("ivshmem", None),
    "serial_devices.device": ("serial", "socket"),
    "usbs.host": ("usb", "spice"),
}


def in_extra(vm: Vm, live: LiveVm | None) -> Iterator[str]:
    """A VM that stays may have been given such a setting by root, and the file then only repeats it."""
    present = {key.rstrip("0123456789") for key in live.config} if live else set()
    for key, value in extra.given(vm.extra):
        path = extra.dotted_path(key)
        kind, harmless = _ARGUMENTS.get(path, (None, None))
        if kind and value and value != harmless and kind not in present and not (live and path.startswith(extra.FIXED)):
            yield f"Proxmox lets no token set extra.{path}. Remove it; root can set {kind} later, with `qm set`."


def in_template(template: LiveVm) -> Iterator[str]:
    """Proxmox clones no device of the host for a token, and the provider removes a hook script from each clone."""
    keys = [key for key, text in template.config.items() if key == "hookscript" or _is_hosts_device(key, str(text))]
    if keys:
        yield (
            f"the template {template.guest.id} has {', '.join(keys)}, which Proxmox lets no token handle. "
            f"Use another template, or run: qm set {template.guest.id} --delete {','.join(keys)}"
        )


def _is_hosts_device(key: str, text: str) -> bool:
    if re.fullmatch(r"(hostpci|usb)\d+", key):
        return options(text, "host").get("host", "spice").lower() != "spice"
    return bool(re.fullmatch(r"serial\d+", key)) and text != "socket"
