"""The keys that describe Proxmox and its VMs. This is the table of VM keys.

A field with a `Setting` is a whole row: the provider's argument, the restart, the drift check and the import all follow
from it. Give a new key the default None, so that existing VMs neither change nor restart.
"""

import re
from collections.abc import Iterable
from fractions import Fraction
from ipaddress import IPv4Address, IPv4Interface, IPv4Network
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, TypeAdapter, WithJsonSchema, WrapValidator

from kubestrata.spec.base import SCALAR, DnsName, FreeMapping, Model, matching
from kubestrata.spec.vms.setting import Setting, is_on, number_or_none, options, settings_of, words

MAX_VM_ID = 999_999_999
UNKNOWN_ENDPOINT = "https://your-proxmox.invalid:8006"
"""What `import` writes where it cannot learn the address."""
_MIB = {"m": 1, "g": 1024, "t": 1024**2}


def _size(unit: str, example: str) -> BeforeValidator:
    """Reads a size in whole units. As in Proxmox, G and Gi are both 1024 MiB."""

    def read(value: Any) -> int:
        match = re.fullmatch(r"(\d{1,12}(?:\.\d{1,6})?) ?(?:([mgt])i?b?)?", str(value).lower(), re.ASCII)
        size = Fraction(match[1]) * _MIB[match[2] or unit] / _MIB[unit] if match else None
        if not size or size.denominator != 1:
            raise ValueError(f"{value!r} is not a whole number of {unit.upper()}iB, such as {example}.")
        return int(size)

    return BeforeValidator(read)


def _enough_memory(mib: int) -> int:
    if mib < 256:
        raise ValueError(f"{mib} MiB is too little to boot. A bare number is MiB: did you mean {mib}Gi?")
    return mib


def _usable_mtu(mtu: int) -> int:
    if 1 < mtu < 576:
        raise ValueError(f"{mtu} is too small. Give at least 576, or 1 for the bridge's.")
    return mtu


def _one_or_per_host(value: Any, _: Any) -> str | dict[str, str]:
    if isinstance(value, dict):
        return TypeAdapter(dict[Name, Name]).validate_python(value)
    return TypeAdapter(Name).validate_python(value)


def _static_or_dhcp(value: Any, _: Any) -> IPv4Interface | str:
    return "dhcp" if str(value).lower() == "dhcp" else TypeAdapter(IPv4Interface).validate_python(value)


def _cpu_type(value: object) -> str:
    return options(value, "cputype").get("cputype", "qemu64")  # the provider's reading of a missing type


def _memory(value: object) -> int:
    return int(options(value, "current")["current"])


def _tags(value: object) -> list[str]:
    return _unique(words(str(value).lower()))


def _unique(tags: Iterable[str]) -> list[str]:
    return sorted(set(tags))


_QUANTITY = WithJsonSchema({"type": ["string", "integer"]})
Memory = Annotated[int, _size("m", "4096 or 4Gi"), AfterValidator(_enough_memory), _QUANTITY]
DiskSize = Annotated[int, _size("g", "40 or 40Gi"), _QUANTITY]
Name = Annotated[str, matching(r"\w[-\w.]*", "a Proxmox name: letters, digits and - _ ."), SCALAR]
Tag = Annotated[str, matching(r"\w[-\w+.]*", "a tag: letters, digits and - _ + ."), AfterValidator(str.lower), SCALAR]
CpuType = Annotated[str, matching(r"\w[-\w.+]*", "a CPU type such as host or x86-64-v3")]
MachineType = Annotated[str, matching(r"(pc|q35)[-\w.+,=]*", "a machine type such as pc or q35")]
PoolName = Annotated[str, matching(r"\w[-\w.]*(/\w[-\w.]*){0,2}", "the name of a resource pool")]
VmName = Annotated[str, matching(r"[A-Za-z\d]([-A-Za-z\d.]*[A-Za-z\d])?", "a host name"), SCALAR]
# The rows that the first network device and the further ones share.
Bridge = Annotated[Name, Setting("bridge", "bridge", restart=False)]
Vlan = Annotated[
    Annotated[int, Field(ge=1, le=4094)] | None,
    Setting("vlan_id", "tag", number_or_none, restart=False, compared_unset="always"),
]
Mtu = Annotated[
    Annotated[int, Field(ge=1, le=65520), AfterValidator(_usable_mtu)] | None,
    Setting("mtu", "mtu", number_or_none, compared_unset="always"),
]
Address = Annotated[IPv4Interface | Literal["dhcp"], WrapValidator(_static_or_dhcp)]
DISK_SLOT = r"scsi([1-9]|[12]\d|30)"
DiskSlot = Annotated[str, matching(DISK_SLOT, "a slot from scsi1 to scsi30")]
NicSlot = Annotated[str, matching(r"net([1-7])", "a slot from net1 to net7")]
PciSlot = Annotated[str, matching(r"hostpci(\d|1[0-5])", "a slot from hostpci0 to hostpci15")]
Endpoint = Annotated[
    str,
    AfterValidator(lambda url: url.rstrip("/").removesuffix("/api2/json")),
    matching(r"https://([-\w.]+|\[[\da-fA-F:]+\])(:\d{1,5})?(/[-\w./]*)?", "a URL such as https://pve1.lan:8006"),
]


class Image(Model):
    """A cloud image that Proxmox downloads by itself."""

    url: Annotated[
        str, matching(r"https?://\S+(?<!\.xz)(?<!\.gz)(?<!\.zst)(?<!\.bz2)", "the URL of an uncompressed disk image")
    ]
    """A dated URL of a qcow2 or raw image, whose content never changes."""
    sha256: Annotated[str, matching(r"[\da-fA-F]{64}", "64 hexadecimal digits"), AfterValidator(str.lower)]
    """Its checksum."""
    storage: Name = "local"
    """Where the file is kept. The storage needs the content type Import."""


class DataDisk(Model):
    """A further disk."""

    size: DiskSize
    """In GiB, or with a unit. It can only grow."""
    storage: Name | None = None
    """Defaults to the VM's `storage`."""
    mount: Annotated[str, matching(r"(/\w[-\w.]*)+", "an absolute path such as /var/lib/longhorn")] | None = None
    """Where it is mounted. A blank disk is formatted first; without `mount` the disk stays raw."""
    filesystem: Literal["ext4", "xfs"] = "ext4"
    """What a blank disk is formatted with."""
    backup: bool = True
    """Whether Proxmox's backups include it."""


class VmNetwork(Model):
    """The first network device. It has the node's `ip`, unless it has an `address` of its own."""

    bridge: Bridge = "vmbr0"
    """A bridge or SDN VNet."""
    vlan: Vlan = None
    """The VLAN tag."""
    mtu: Mtu = None
    """Defaults to Proxmox's choice."""
    cidr: IPv4Network | None = None
    """The nodes' subnet, such as 192.168.1.0/24. A device with an `address` needs none."""
    address: Address | None = None
    """Where the node's `ip` is on one of `nics`: `dhcp`, or such as 10.0.7.21/24; in a pool, the first node's."""
    gateway: IPv4Address | None = None
    """The default route."""
    dns: tuple[IPv4Address, ...] = ()
    """Name servers. Defaults to those of the Proxmox host."""
    domain: DnsName | None = None
    """The DNS search domain."""


class Nic(Model):
    """A further network device."""

    bridge: Bridge
    """A bridge or SDN VNet."""
    vlan: Vlan = None
    """The VLAN tag."""
    mtu: Mtu = None
    """Defaults to Proxmox's choice."""
    address: Address | None = None
    """`dhcp`, or such as 10.0.8.21/24; in a pool, the first node's. Without it, the device stays unconfigured."""
    gateway: IPv4Address | None = None
    """The default route, if it leads over this device."""


class PciDevice(Model):
    """A PCI device of the host."""

    mapping: Annotated[Name, Setting("mapping", "mapping")]
    """The name of a resource mapping of the datacenter."""
    pcie: Annotated[bool, Setting("pcie", "pcie", is_on)] = False
    """Attach it as PCI Express, which needs `machine: q35`."""
    rombar: Annotated[bool, Setting("rombar", "rombar", is_on, absent=1)] = True
    """Whether the guest sees the device's ROM."""


class VmSettings(Model):
    """What `proxmox:` sets for every VM, and `vm:` for some."""

    template: Annotated[Name | dict[str, Name], WrapValidator(_one_or_per_host)] | None = None
    """The template that new VMs are cloned from: a name, an id, or one of these for each host."""
    image: Image | None = None
    cores: Annotated[int, Field(ge=1, le=1024), Setting("cpu.cores", "cores", int, absent=1, imported_with="cores")] = 2
    """Virtual CPUs."""
    cpu_type: Annotated[CpuType, Setting("cpu.type", "cpu", _cpu_type, absent="", imported_with="cores")] = (
        "x86-64-v2-AES"
    )
    """The emulated CPU. `host` is fastest, but migrates only between like hosts."""
    memory: Annotated[Memory, Setting("memory.dedicated", "memory", _memory, absent=512, imported_with="memory")] = 4096
    """In MiB, or with a unit."""
    machine: Annotated[MachineType | None, Setting("machine", "machine")] = None
    """The machine type. Defaults to the template's, or else `pc`."""
    bios: Annotated[Literal["seabios", "ovmf"] | None, Setting("bios", "bios", absent="seabios")] = None
    """`ovmf` is UEFI. Defaults to the template's, or else `seabios`."""
    disk: DiskSize = 32
    """The boot disk, in GiB or with a unit. It can only grow."""
    storage: Name = "local-lvm"
    """Where the disks are made."""
    disks: dict[DiskSlot, DataDisk] = {}
    """Data disks by slot."""
    network: VmNetwork = VmNetwork()
    nics: dict[NicSlot, Nic] = {}
    """Further network devices by slot, from net1 on."""
    pci: dict[PciSlot, PciDevice] = {}
    """PCI devices by slot, from hostpci0 on."""
    tags: Annotated[tuple[Tag, ...], Setting("tags", "tags", _tags, absent="", restart=False, send=_unique)] = ()
    """Proxmox tags."""
    pool: Annotated[PoolName | None, Setting("pool_id", None, restart=False)] = None
    """An existing resource pool."""
    on_boot: Annotated[bool, Setting("on_boot", "onboot", is_on, restart=False)] = True
    """Start the VM when its host starts."""
    vendor_data: Annotated[str, matching(r"[-\w.]+:snippets/\S+", "a volume such as local:snippets/a.yaml")] | None = (
        None
    )
    """A cloud-init snippet that is already on the storage. It counts when a VM is created."""
    extra: FreeMapping = {}
    """Further arguments of the provider's `VmLegacy`, by their Python names."""


class Vm(VmSettings):
    """A Proxmox VM."""

    id: int | None = Field(None, ge=100, le=MAX_VM_ID)
    """The VM id. In a pool it follows from `first_vm_id`."""
    host: Annotated[Name | None, Setting("node_name", None, restart=False)] = None
    """The Proxmox host that the VM is created on. A later migration is accepted."""
    name: Annotated[VmName | None, Setting("name", "name", restart=False)] = None
    """The VM's name in Proxmox, which cloud-init makes its host name. Defaults to the node's."""

    @property
    def network_devices(self) -> list[VmNetwork | Nic]:
        """All of the VM's network devices, in slot order from net0 on."""
        return [self.network, *(self.nics[slot] for slot in sorted(self.nics))]


class Proxmox(VmSettings):
    """The Proxmox cluster. The API token comes from `PROXMOX_VE_API_TOKEN` or the secret `proxmox_api_token`."""

    endpoint: Endpoint
    """The API's URL."""
    ca_file: str | None = None
    """A file of the project with the CA that signed the API's certificate, such as a copy of pve-root-ca.pem."""
    insecure: bool = False
    """Accept any certificate."""
    hosts: Annotated[tuple[Name, ...], Field(min_length=1)]
    """The Proxmox hosts that VMs are spread over."""
    parallel_clones: int = Field(2, ge=1, le=32)
    """How many VMs are created at once on one storage."""

    def settings_for(self, vm: Vm) -> Vm:
        """The VM with this section's defaults filled in. Its own template or image replaces either of ours."""
        defaults = {key: getattr(self, key) for key in self.model_fields_set & VmSettings.model_fields.keys()}
        if vm.template or vm.image:
            defaults.pop("template", None)
            defaults.pop("image", None)
        return Vm.model_construct(**defaults).overridden(vm)


# The settings that have no key of their own. `extra` sets them, and they are compared and imported like the others.
EXTRA_SETTINGS = {
    "sockets": Setting("cpu.sockets", "sockets", int, absent=1, compared_unset="unless adopted"),
    "vcpus": Setting("cpu.hotplugged", "vcpus", int, absent=0, compared_unset="unless adopted"),
    "numa": Setting("cpu.numa", "numa", is_on, compared_unset="unless adopted"),
    "balloon": Setting("memory.floating", "balloon", int, absent=0, compared_unset="unless adopted"),
    "agent": Setting("agent.enabled", "agent", lambda value: is_on(options(value, "enabled").get("enabled")), ""),
}
VM_SETTINGS = settings_of(Vm) | EXTRA_SETTINGS
NIC_SETTINGS = settings_of(Nic) | {
    "model": Setting("model", "model"),
    "firewall": Setting("firewall", "firewall", is_on, restart=False, compared_unset="unless adopted"),
    "disconnected": Setting("disconnected", "link_down", is_on, restart=False, compared_unset="unless adopted"),
}
# The arguments of a network device that go back to Proxmox's default when the file stops setting them.
NIC_UNSET = {row.argument: None for row in NIC_SETTINGS.values() if row.compared_unset == "always"}
PCI_SETTINGS = settings_of(PciDevice)
