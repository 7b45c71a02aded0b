"""One update of a set of machines: the VMs, then the inventory, then the command."""

import os
from dataclasses import dataclass

import pulumi

from kubestrata.base import sdk
from kubestrata.base.channel import to_cli
from kubestrata.base.data import listed
from kubestrata.base.errors import Refused
from kubestrata.components.command import KubesprayRun
from kubestrata.components.inventory import Inventory
from kubestrata.components.place import Place
from kubestrata.components.vms import PROXMOX, Vms
from kubestrata.lifecycle import restoration
from kubestrata.lifecycle.restoration import REBUILD_VARIABLE, require_no_restore
from kubestrata.runner.job import last_record
from kubestrata.updates import machines
from kubestrata.updates.cluster import Decision, decide, note_overdue_backups
from kubestrata.updates.situation import Situation

RUN_TYPE, RUN_ADDRESS = "kubestrata:cluster:Kubespray", "kubespray"


@dataclass
class Installation:
    """Making one raises every refusal, and declares nothing."""

    ctx: Situation
    of_vms: Place
    owner: str

    def __post_init__(self) -> None:
        ctx = self.ctx
        last_record(ctx.saved)  # refuses a newer release's state before anything else reads it
        if REBUILD_VARIABLE not in os.environ:
            require_no_restore(ctx.spec.name, ctx.saved)
        self._survey = machines.survey_vms(ctx, has_provider=bool(self.of_vms.component.get_provider(PROXMOX)))
        self.nodes = self._survey.nodes if self._survey else ctx.spec.nodes
        self.decision: Decision = decide(ctx, self.nodes)
        self._require_protected_stay()
        if not to_cli():
            machines.note_lasting_drift(ctx)
            note_overdue_backups(ctx)

    def _require_protected_stay(self) -> None:
        """The engine would refuse too, but only after the node has left the cluster."""
        ctx, found = self.ctx, self._survey.machines if self._survey else {}
        going = [f"vm/{name}" for name in ctx.saved.of_kind("vm") if name not in found or not found[name].staying]
        if going and sdk.is_protected(self.of_vms.component):
            raise Refused(f"{listed(going)} would be deleted, and is protected. Run one `up` without `protect` first.")

    def declare(self, place: Place) -> None:
        ctx, decision = self.ctx, self.decision
        if not ctx.is_preview:
            ctx.project.make_private()
        if decision.restoration:  # the command line removes it, once it has done the rest
            holder = pulumi.ComponentResource(restoration.TYPE, restoration.NAME)
            holder.register_outputs(decision.restoration.as_saved())
        present = [node.name for node in self.nodes if node.name in decision.record.target.by_name]
        self.vms = Vms(self.of_vms, ctx, self._survey, present, decision.held)
        inventory = Inventory(place, ctx, decision.record, decision.files, self.vms.resources)
        made = self.vms.resources | inventory.resources
        run = KubesprayRun(place, ctx, decision, self.owner, inventory.host_keys, made.values(), self.vms.gate)
        self.resources, self.result = made | run.resources, run.result
        place.note_drift(ctx)
