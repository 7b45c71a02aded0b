"""Compares the declared VMs with state and with Proxmox, and decides each one's fate. Changes nothing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from kubestrata.errors import Refused
from kubestrata.proxmox import guards
from kubestrata.proxmox.datacenter import Datacenter
from kubestrata.proxmox.guests import LiveVm
from kubestrata.proxmox.machine import Fate, Machine, Memory, Record, owner_line
from kubestrata.proxmox.placement import on_host, place, quorum_warnings
from kubestrata.proxmox.sources import Clone, find_source
from kubestrata.spec.cluster import Cluster
from kubestrata.spec.nodes import Node

_FORGET = "`pulumi stack --show-urns` and `pulumi state delete --target-dependents URN`"


@dataclass
class Survey:
    machines: dict[str, Machine] = field(default_factory=dict)
    nodes: tuple[Node, ...] = ()
    """All the cluster's nodes, with their hosts and zones."""
    refusals: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


@dataclass
class Surveyor:
    datacenter: Datacenter
    cluster: Cluster
    memory: Memory
    tell: Callable[[str], None]

    def survey(self, nodes: Sequence[Node]) -> Survey:
        result = Survey()
        found = self._find_all(nodes, result.refusals)
        hosts = place(nodes, {name: machine.host for name, machine in found.items() if machine.host})
        for name, machine in found.items():
            try:
                result.machines[name] = self._with_source(replace(machine, host=hosts[name]))
            except Refused as refusal:
                result.refusals += refusal.reasons
        for name, machine in result.machines.items():
            result.refusals += guards.refusals(machine)
            result.warnings += guards.warnings(machine)
            if machine.live and machine.fate is Fate.REPLACE:
                hosts[name] = machine.live.guest.host  # its zone, while it waits for its turn
        result.nodes = tuple(on_host(node, hosts[node.name]) if node.vm else node for node in nodes)
        result.warnings += quorum_warnings(result.nodes)
        result.refusals = list(dict.fromkeys(result.refusals))
        return result

    def _find_all(self, nodes: Sequence[Node], refusals: list[str]) -> dict[str, Machine]:
        declared = {node.name: node for node in nodes}
        found = {}
        for name in {**declared, **self.memory.tracked}:
            node = declared.get(name)
            try:
                if node and node.vm:
                    found[name] = self._find(node)
                elif name in self.memory.tracked:
                    self._check_departure(name, node)
            except Refused as refusal:
                refusals += refusal.reasons
        return found

    def _check_departure(self, name: str, node: Node | None) -> None:
        record = self.memory.records.get(name)
        if node and not (record and node.generation > record.generation):
            raise Refused(
                f"{name} is still declared but has lost its vm, which would delete the VM under it. "
                "Put vm back; to move the node to a machine of your own, also raise its generation."
            )
        self.tracked_vm(name)

    def _find(self, node: Node) -> Machine:
        """The host is left empty where it is yet to be chosen."""
        wanted = Record.of(self.cluster, node)
        record, tracked = self.memory.records.get(node.name), self.memory.tracked.get(node.name)
        machine = Machine(node, Fate.CREATE, "", wanted, record, tracked)
        renewed = record is not None and node.generation > record.generation
        known = tracked or record
        if known and known.vm_id != wanted.vm_id and not renewed:
            raise Refused(
                f"{node.name} is VM {known.vm_id}, and a VM's id cannot change. "
                f"Declare {known.vm_id} again, or also raise the node's generation."
            )
        if live := self.tracked_vm(node.name):
            if live.guest.id != wanted.vm_id and self._untracked_vm(node.name, wanted.vm_id):
                raise Refused(f"VM {wanted.vm_id} is left over from an earlier {node.name}. Delete it in Proxmox.")
            bare = not record and not live.guest.running and live.address is None
            stays = not renewed and not bare
            host = live.guest.host if stays or live.guest.host in node.hosts else ""
            return replace(machine, fate=Fate.KEEP if stays else Fate.REPLACE, host=host, live=live)
        if live := self._untracked_vm(node.name, wanted.vm_id):
            if renewed:
                raise Refused(f"VM {wanted.vm_id} is an earlier {node.name} that state has lost. Delete it in Proxmox.")
            if record or live.guest.running or live.address == str(node.ip):
                return replace(machine, fate=Fate.ADOPT, host=live.guest.host, live=live)
            return replace(machine, fate=Fate.REDO, live=live)
        if record and not renewed:
            raise Refused(
                f"{node.name} (VM {record.vm_id}) has vanished from Proxmox, and a blank clone would not be that node. "
                f"Restore it from a backup, remove the node, or ask for a new one with generation: "
                f"{record.generation + 1}."
            )
        return machine

    def _with_source(self, machine: Machine) -> Machine:
        if machine.staying:
            return machine
        source = find_source(self.datacenter, machine.vm, machine.host)
        if machine.fate is Fate.REDO and machine.live:
            inherited = source.template.address if isinstance(source, Clone) else None
            if machine.live.address not in (None, inherited):
                raise Refused(
                    f"VM {machine.live.guest.id} was made for {machine.node.name} at {machine.live.address}, and state "
                    "has lost it. Declare that ip to take it back, or delete it in Proxmox."
                )
        return replace(machine, source=source)

    def tracked_vm(self, name: str) -> LiveVm | None:
        """The VM that state holds for the node, which the engine would change or delete."""
        tracked = self.memory.tracked.get(name)
        guest = tracked and self.datacenter.guests.get(tracked.vm_id)
        if not tracked or not guest:
            return None
        if not self.datacenter.is_online(guest.host):
            raise Refused(
                f"{name} is on the Proxmox host {guest.host}, which is offline. Bring it back or let HA recover the "
                f"VM. If the host is lost, remove the node and drop vm/{name} from state with {_FORGET}."
            )
        live = None if guest.is_container else self.datacenter.vm(guest)
        if not live or not (self._is_marked(live, name) or self._is_as_recorded(live, name)):
            raise Refused(
                f"VM {guest.id} is now {guest.name or 'another VM'}, not the {name} that this stack made. Drop "
                f"vm/{name} from state with {_FORGET}; then remove the node, or give it a new id and generation."
            )
        return live

    def _untracked_vm(self, name: str, vm_id: int) -> LiveVm | None:
        """None if the id is free. A VM there must bear this stack's mark."""
        guest = self.datacenter.guests.get(vm_id)
        if not guest:
            if self.datacenter.is_free(vm_id):
                return None
            raise Refused(
                f"the id {vm_id} of {name} is taken by a VM that the token may not see. Choose another id; "
                "if it is this node's, let its clone finish, or grant what `kubestrata doctor` asks for."
            )
        if self.memory.owner and not guest.is_container and self.datacenter.is_online(guest.host):
            live = self.datacenter.vm(guest)
            if live.config.get("lock") in ("clone", "create", "migrate"):
                self.datacenter.await_creation(guest, self.tell)
                if not (guest := self.datacenter.guests.get(vm_id)):
                    return None
                live = self.datacenter.vm(guest)
            if lock := live.config.get("lock"):
                raise Refused(
                    f"the id {vm_id} of {name} is taken by a VM that is locked ({lock}). If an interrupted clone left "
                    f"it, run on {guest.host}: qm unlock {vm_id} && qm destroy {vm_id}"
                )
            if self._is_marked(live, name):
                return live
        raise Refused(
            f"the id {vm_id} of {name} is taken by {guest.name or 'a VM'} on {guest.host}, which this stack did not "
            "make for that node. Choose another id."
        )

    def _is_marked(self, live: LiveVm, name: str) -> bool:
        owner = self.memory.owner
        return owner is not None and owner_line(owner, name) in live.config.get("description", "")

    def _is_as_recorded(self, live: LiveVm, name: str) -> bool:
        """People do rewrite a VM's notes."""
        record = self.memory.records.get(name)
        same_address = record is not None and record.network["ipconfig0"].startswith(f"{live.address}/")
        return same_address and live.config.get("name") == name
