"""Whether the hosts have room for what the next `up` adds."""

from collections import Counter
from collections.abc import Collection, Iterator

from kubestrata.base.data import dig
from kubestrata.doctor.diagnosis import Diagnosis
from kubestrata.proxmox.datacenter import Datacenter
from kubestrata.proxmox.machine import Machine

_GIB = 2**30
_THICK = ("lvm", "iscsi")


def check_capacity(datacenter: Datacenter, machines: Collection[Machine]) -> Iterator[Diagnosis]:
    for host in sorted({machine.host for machine in machines}):
        yield from _check_host(datacenter, host, [machine for machine in machines if machine.host == host])
    yield from _check_storages(datacenter, machines)


def _check_host(datacenter: Datacenter, host: str, machines: list[Machine]) -> Iterator[Diagnosis]:
    figures = datacenter.hosts[host]
    if "maxmem" not in figures:
        text = f"the memory of {host} is unknown. Sys.Audit on /nodes/{host} would show it."
        yield Diagnosis("warn", "capacity", text)
        return
    for machine in machines:
        cores = machine.vm.cores * (dig(machine.vm.extra, "cpu", "sockets") or 1)
        if cores > figures["maxcpu"]:
            text = f"{machine.node.name} cannot start with {cores} cores: {host} has {figures['maxcpu']}."
            yield Diagnosis("FAIL", "capacity", text)
    in_use = sum(each.live.setting("memory") for each in machines if each.live and each.live.guest.running)
    needed = max(sum(machine.vm.memory for machine in machines) - in_use, 0) * 2**20
    free = figures["maxmem"] - figures["mem"]
    text = f"{host} needs {needed / _GIB:.1f} GiB more memory, and has {free / _GIB:.1f} GiB free"
    if needed > free:
        yield Diagnosis("FAIL", "capacity", f"{text}. Lower vm.memory, or use other hosts.")
    else:
        yield Diagnosis("ok", "capacity", text)


def _check_storages(datacenter: Datacenter, machines: Collection[Machine]) -> Iterator[Diagnosis]:
    needed: Counter[str] = Counter()
    storages = {}
    for machine in machines:
        for slot, size in machine.sizes.items():
            disk = machine.live.disks.get(slot) if machine.live else None
            name = disk.storage if disk and machine.staying else machine.storages[slot]
            if storage := datacenter.storages(machine.host).get(name):
                place = name if storage.shared else f"{name} on {machine.host}"
                storages[place] = storage
                needed[place] += max(size * _GIB - (disk.bytes if disk else 0), 0)
    for place, storage in sorted(storages.items()):
        text = f"{place} needs {needed[place] // _GIB} GiB more, and has {storage.free // _GIB} GiB free"
        if needed[place] <= storage.free:
            yield Diagnosis("ok", "storage", text)
        elif storage.kind in _THICK:
            yield Diagnosis("FAIL", "storage", f"{text}. Make the disks smaller, or choose another storage.")
        else:
            yield Diagnosis(
                "warn", "storage", f"{text}. Thin disks may fit at first, but the VMs stop once it is full."
            )
