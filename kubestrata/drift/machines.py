"""Finds drift in the VMs, with one listing of them all and then a read of each VM's settings and state."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

from kubestrata.base.errors import KubestrataError, Unreachable
from kubestrata.base.finding import Finding
from kubestrata.base.secrets import Secrets
from kubestrata.base.state import Snapshot
from kubestrata.proxmox import repairs, settings
from kubestrata.proxmox.api import ProxmoxApi
from kubestrata.proxmox.datacenter import Datacenter
from kubestrata.proxmox.guests import Guest, LiveVm
from kubestrata.proxmox.history import last_change
from kubestrata.proxmox.machine import Fate, Machine
from kubestrata.proxmox.saved import SavedVms, VmRecord
from kubestrata.proxmox.settings import SettingDifference
from kubestrata.spec.load import Spec

_READERS = 8


def observe_machines(spec: Spec, secrets: Secrets, saved: Snapshot) -> list[Finding]:
    """Returns the drift findings of all saved VMs. Raises if any VM cannot be inspected."""
    memory = SavedVms.read(saved)
    if not memory.records:
        return []
    if not spec.cluster.proxmox:
        raise KubestrataError("the stack has VMs, but the file has no cluster.proxmox to reach them by. Put it back.")
    with ProxmoxApi.of(spec, secrets) as api, ThreadPoolExecutor(_READERS) as pool:
        datacenter = Datacenter(api)
        _ = datacenter.guests  # listed once, before the readers start
        observer = _Observer(spec, datacenter, memory)
        found = pool.map(lambda name: list(observer.findings(name)), sorted(memory.records))
        return [finding for findings in found for finding in findings]


@dataclass(frozen=True)
class _Observer:
    spec: Spec
    datacenter: Datacenter
    memory: SavedVms

    def findings(self, name: str) -> Iterator[Finding]:
        record = self.memory.records[name]
        guest = self._guest(name, record.vm_id)
        states = self.datacenter.upcoming_and_in_effect(guest) if guest and not guest.is_container else None
        hosts = [host for host in (record.settings["host"], guest and guest.host) if host]

        def finding(field: str | None, declared: Any, live: Any, advice: str) -> Finding:
            user, time = last_change(self.datacenter, record.vm_id, hosts, field)
            about = {"changed_by": user, "changed_at": time, "repairable": not advice, "advice": advice}
            return Finding("machines", "VM", None, name, field, declared, live, f"vm/{name}", **about)  # type: ignore[arg-type]

        if not states or not self.memory.is_own(states[0], name):
            taken = f"Its id now belongs to {guest.name or 'another VM'}. " if guest else ""
            way = f"Restore it from a backup, remove the node, or ask for generation: {record.generation + 1}."
            yield finding(None, {"id": record.vm_id}, None, taken + way)
            return
        for each in self._differences(name, record, *states):
            yield finding(each.field, each.declared, each.live, repairs.advice(each, record.vm_id, record.boot))

    def _guest(self, name: str, vm_id: int) -> Guest | None:
        guest = self.datacenter.find(name, vm_id)
        if guest and not guest.running and not guest.is_container and not self.datacenter.is_online(guest.host):
            raise Unreachable(f"{name} is on the Proxmox host {guest.host}, which is offline. Bring it back.")
        return guest

    def _differences(self, name: str, record: VmRecord, upcoming: LiveVm, in_effect: LiveVm) -> list[SettingDifference]:
        """Compares both pending and running settings, so a change counts while it or its undoing awaits a restart."""
        applied, boot = record.settings, record.boot
        found: dict[str, SettingDifference] = {}
        for vm in (upcoming, in_effect) if upcoming.guest.running else (upcoming,):
            for each in settings.differences(applied, settings.from_proxmox(vm, boot, adopted=bool(record.adoption))):
                found.setdefault(each.field, each)
        if upcoming.guest.halted:
            found["running"] = SettingDifference("running", True, upcoming.guest.halted)
        if "pool" in found and not found["pool"].live:
            path = f"/pool/{applied['pool']}"
            if "Pool.Audit" not in self.datacenter.privileges(path):
                raise KubestrataError(f"the token may not see {path}. `kubestrata doctor` says what to grant.")
        if "disk" in found and found["disk"].live is None:
            found.pop("storage", None)
        node = next((node for node in self.spec.nodes if node.name == name and node.vm), None)
        if not node or not found:
            return list(found.values())
        wanted = replace(VmRecord.of(self.spec.cluster, node), adoption=record.adoption)
        machine = Machine(node, Fate.KEEP, upcoming.guest.host, wanted, record, live=upcoming)
        declared = repairs.declared_settings(machine, self.spec.cluster)
        return [each for each in found.values() if not repairs.is_declared_now(machine, declared, each)]
