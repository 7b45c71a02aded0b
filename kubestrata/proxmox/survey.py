"""Compares the declared VMs with state and with Proxmox, and decides each one's fate. Changes nothing."""

import json
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from kubestrata.base.console import say
from kubestrata.base.errors import Refused
from kubestrata.base.secrets import Secrets
from kubestrata.base.state import Snapshot
from kubestrata.proxmox import adoption, guards, losses, obstacles, root_only
from kubestrata.proxmox.api import ProxmoxApi
from kubestrata.proxmox.datacenter import FORGET, Datacenter
from kubestrata.proxmox.guests import LiveVm
from kubestrata.proxmox.inputs import vm_inputs
from kubestrata.proxmox.machine import Fate, Machine
from kubestrata.proxmox.placement import on_host, place, quorum_warnings
from kubestrata.proxmox.repairs import reconcile
from kubestrata.proxmox.saved import Adoption, SavedVms, VmRecord
from kubestrata.proxmox.seed import with_seed
from kubestrata.proxmox.sources import Clone, find_source
from kubestrata.spec.cluster import Cluster
from kubestrata.spec.drift import Ignore, rules_for
from kubestrata.spec.load import Spec
from kubestrata.spec.nodes import Node


@dataclass
class VmSurvey:
    machines: dict[str, Machine] = field(default_factory=dict)
    nodes: tuple[Node, ...] = ()
    """All the cluster's nodes, with their hosts and zones."""
    refusals: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    going: dict[str, LiveVm] = field(default_factory=dict)
    """The VMs that are deleted or replaced, in this update or a later one, by node."""


@dataclass
class Surveyor:
    datacenter: Datacenter
    cluster: Cluster
    memory: SavedVms
    tell: Callable[[str], None]
    ignore: Sequence[Ignore] = ()

    def survey(self, nodes: Sequence[Node]) -> VmSurvey:
        result = VmSurvey()
        found = self._find_all(nodes, result)
        result.going |= {name: each.live for name, each in found.items() if each.live and each.fate is Fate.REPLACE}
        redone = {name: each.live for name, each in found.items() if each.live and each.fate is Fate.REDO}
        handed_on = [name for name, each in found.items() if each.hands_on_its_id]
        result.refusals += self.deletion_refusals(result.going | redone, handed_on)
        hosts = place(nodes, {name: machine.host for name, machine in found.items() if machine.host})
        for name, machine in found.items():
            try:
                result.machines[name] = self._compared(self._with_source(replace(machine, host=hosts[name])))
            except Refused as refusal:
                result.refusals += refusal.reasons
        for name, machine in result.machines.items():
            result.refusals += root_only.in_extra(machine.vm, machine.staying)
            if machine.is_being_adopted:
                result.refusals += adoption.refusals(
                    machine, vm_inputs(machine, self.cluster.ssh, None), self.datacenter
                )
                continue
            result.refusals += guards.refusals(machine)
            result.warnings += guards.warnings(machine)
            if machine.live and machine.fate is Fate.REPLACE and not machine.has_left:
                hosts[name] = machine.live.guest.host  # it keeps its zone until it is replaced
        nodes = [result.machines[node.name].node if node.name in result.machines else node for node in nodes]
        # A new zone label would change where pods and volumes may go.
        adopted = {name for name, machine in result.machines.items() if _is_adopted(machine)}
        result.nodes = tuple(
            on_host(node, hosts[node.name], zoned=node.name not in adopted) if node.vm else node for node in nodes
        )
        result.warnings += quorum_warnings(result.nodes)
        result.refusals = list(dict.fromkeys(result.refusals))
        return result

    def deletion_refusals(self, going: Mapping[str, LiveVm], handed_on: Collection[str] = ()) -> Iterator[str]:
        """`handed_on` are the nodes whose next VM has the same id."""
        yield from losses.refusals(going, self.memory, self.cluster)
        for name, live in going.items():
            tracked = self.memory.tracked.get(name)
            purging = bool(tracked and tracked.purges and name not in handed_on)
            yield from obstacles.to_a_deletion(self.datacenter, name, live, purging=purging)

    def _find_all(self, nodes: Sequence[Node], result: VmSurvey) -> dict[str, Machine]:
        declared = {node.name: node for node in nodes}
        found = {}
        for name in {**declared, **self.memory.tracked, **self.memory.records}:
            node, record = declared.get(name), self.memory.records.get(name)
            try:
                if record and not (node and node.vm and node.vm.id == record.vm_id):
                    self.require_tracked(name)
                if node and node.vm:
                    found[name] = self._find(node)
                elif name in self.memory.tracked and (live := self._departing(name, node)):
                    result.going[name] = live
            except Refused as refusal:
                result.refusals += refusal.reasons
        return found

    def _departing(self, name: str, node: Node | None) -> LiveVm | None:
        record = self.memory.records.get(name)
        if node and not (record and node.generation > record.generation):
            raise Refused(
                f"{name} is still declared but has lost its vm, which would delete the VM under it. "
                "Put vm back; to move the node to a machine of your own, also raise its generation."
            )
        return self.tracked_vm(name)

    def _find(self, node: Node) -> Machine:
        """Finds the node's VM and decides its fate. The host is left empty if it is yet to be chosen."""
        wanted = VmRecord.of(self.cluster, node)
        record, tracked = self.memory.records.get(node.name), self.memory.tracked.get(node.name)
        machine = Machine(node, Fate.CREATE, "", wanted, record, tracked)
        machine = replace(machine, rules=tuple(rules_for(self.ignore, f"vm/{node.name}")))
        renewed = record is not None and node.generation > record.generation
        known = tracked or record
        if known and known.vm_id != wanted.vm_id and not renewed:
            raise Refused(
                f"{node.name} is VM {known.vm_id}, and a VM's id cannot change. "
                f"Declare {known.vm_id} again, or also raise the node's generation."
            )
        if not record and (not tracked or tracked.as_imported) and (live := self._adoptable(wanted.vm_id)):
            return replace(
                machine,
                fate=Fate.KEEP if tracked else Fate.ADOPT,
                host=live.guest.host,
                live=live,
                wanted=replace(wanted, adoption=_adoption(live, node)),
            )
        if live := self.tracked_vm(node.name):
            if live.guest.id != wanted.vm_id and self._untracked_vm(node.name, wanted.vm_id):
                raise Refused(f"VM {wanted.vm_id} is left over from an earlier {node.name}. Choose another id.")
            addressed = live.address is not None or str(node.ip) in live.addresses.values()
            bare = not record and not live.guest.running and not addressed
            stays = not renewed and not bare
            host = live.guest.host if stays or live.guest.host in node.hosts else ""
            return replace(machine, fate=Fate.KEEP if stays else Fate.REPLACE, host=host, live=live)
        if live := self._untracked_vm(node.name, wanted.vm_id):
            if renewed:
                raise Refused(f"VM {wanted.vm_id} is an earlier {node.name} that state has lost. Choose another id.")
            if record or live.guest.running or str(node.ip) in live.addresses.values():
                return replace(machine, fate=Fate.ADOPT, host=live.guest.host, live=live)
            return replace(machine, fate=Fate.REDO, live=live)
        if record and not renewed:
            raise Refused(
                f"{node.name} (VM {record.vm_id}) has vanished from Proxmox, and a blank clone would not be that node. "
                "Restore it from Proxmox's backup or with `kubestrata restore`, remove the node, or ask for a new one "
                f"with generation: {record.generation + 1}."
            )
        return machine

    def _adoptable(self, vm_id: int) -> LiveVm | None:
        """Returns the VM with this id if no stack made it. A later comparison decides whether it is the node's."""
        guest = self.datacenter.guests.get(vm_id) if self.cluster.adopted else None
        if not guest or guest.is_container or not self.datacenter.is_online(guest.host):
            return None
        live = self.datacenter.vm(guest)
        is_unfit = live.guest.is_template or live.config.get("lock") in ("clone", "create")
        return None if is_unfit or adoption.bears_a_mark(live.config.get("description", "")) else live

    def _compared(self, machine: Machine) -> Machine:
        live = machine.staying
        if live and (found := machine.adoption or (machine.record and machine.record.adoption)):
            now = replace(found, extra=json.dumps(machine.vm.extra, sort_keys=True))
            machine = replace(machine, wanted=replace(machine.wanted, adoption=now))
        in_effect = self.datacenter.upcoming_and_in_effect(live.guest)[1] if live and live.guest.running else None
        return with_seed(reconcile(machine, self.cluster, in_effect), self.cluster.ssh)

    def _with_source(self, machine: Machine) -> Machine:
        if machine.staying:
            return machine
        source = find_source(self.datacenter, machine.vm, machine.host)
        if not self.cluster.ssh.public_keys:
            raise Refused("nobody could log in to a new VM. Add your key to cluster.ssh.public_keys.")
        if machine.fate is Fate.REDO and machine.live:
            inherited = source.template.addresses.values() if isinstance(source, Clone) else ()
            if own := [address for address in machine.live.addresses.values() if address not in inherited]:
                raise Refused(
                    f"VM {machine.live.guest.id} was made for {machine.node.name} at {', '.join(own)}, and state "
                    "has lost it. Declare that ip to take it back, or choose another id."
                )
        return replace(machine, source=source)

    def require_tracked(self, name: str) -> None:
        """Refuses to forget a node whose VM the engine would leave running. A refresh drops one that it may not see."""
        guest = None if name in self.memory.tracked else self.datacenter.find(name, self.memory.records[name].vm_id)
        if not guest or guest.is_container or not self.datacenter.is_online(guest.host):
            return
        if self.memory.is_own(self.datacenter.vm(guest), name):
            raise Refused(
                f"{name} (VM {guest.id}) is still in Proxmox, but state has lost vm/{name} and would not delete it. "
                f"Run `up` with the node declared as it was, which takes the VM back. To leave the VM running, drop "
                f"machine/{name} from state with {FORGET}."
            )

    def tracked_vm(self, name: str) -> LiveVm | None:
        """The VM that state holds for the node, which the engine would change or delete."""
        tracked = self.memory.tracked.get(name)
        guest = tracked and self.datacenter.find(name, tracked.vm_id)
        if not tracked or not guest:
            return None
        if not self.datacenter.is_online(guest.host):
            raise Refused(
                f"{name} is on the Proxmox host {guest.host}, which is offline. Bring it back or let HA recover the "
                f"VM. If the host is lost, remove the node and drop vm/{name} from state with {FORGET}."
            )
        live = None if guest.is_container else self.datacenter.vm(guest)
        if not live or not self.memory.is_own(live, name):
            other = (live.guest if live else guest).name or "another VM"
            raise Refused(
                f"VM {guest.id} is now {other}, not the {name} that this stack made. Drop "
                f"vm/{name} from state with {FORGET}; then remove the node, or give it a new id and generation."
            )
        return live

    def _untracked_vm(self, name: str, vm_id: int) -> LiveVm | None:
        """Returns the untracked VM with this id, or None if the id is free. Refuses one without this stack's mark."""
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
            record = self.memory.records.get(name)
            if self.memory.has_marked(live, name) or (record and record.adoption and self.memory.is_own(live, name)):
                return live
        raise Refused(
            f"the id {vm_id} of {name} is taken by {guest.name or 'a VM'} on {guest.host}, which this stack did not "
            "make for that node. Choose another id."
        )


def _is_adopted(machine: Machine) -> bool:
    """Returns whether the node's live VM is an adopted one, even if that VM is waiting to be replaced."""
    return bool(
        machine.adoption or (machine.live and machine.record and machine.record.adoption and not machine.has_left)
    )


def _adoption(live: LiveVm, node: Node) -> Adoption:
    is_static = bool(live.addresses if node.vm and node.vm.network.address else live.address)
    return Adoption(live.identity, live.has_cloud_init and is_static and "network" not in live.snippets, "")


def require_deletable(spec: Spec, secrets: Secrets, saved: Snapshot, only: str | None = None) -> None:
    """Refuses to delete the VMs in state, or `only` one, if one cannot be seen or deleted, or has data."""
    memory = SavedVms.read(saved)
    if not spec.cluster.proxmox:
        if memory.tracked:
            raise Refused(
                f"cluster.proxmox is gone, but vm/{min(memory.tracked)} remains. Keep it until that is deleted."
            )
        return
    with ProxmoxApi.of(spec, secrets) as api:
        surveyor = Surveyor(Datacenter(api), spec.cluster, memory, say)
        for name in memory.records if only is None else ():
            surveyor.require_tracked(name)
        going = {name: live for name in memory.tracked if only in (None, name) and (live := surveyor.tracked_vm(name))}
        if reasons := list(surveyor.deletion_refusals(going)):
            raise Refused(*reasons)
