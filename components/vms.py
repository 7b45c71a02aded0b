"""The Proxmox VMs. The provider's SDK is imported only by a stack that has some."""

from collections.abc import Collection
from typing import TYPE_CHECKING

import pulumi

from kubestrata.base.state import DELETION_HOOK
from kubestrata.components.place import Place
from kubestrata.updates.machines import DeletionGate
from kubestrata.updates.situation import Situation

if TYPE_CHECKING:
    from kubestrata.proxmox.survey import VmSurvey

PROXMOX = "proxmoxve:index:Provider"


def deletion_gate(place: Place, ctx: Situation, planned: Collection[str] = ()) -> pulumi.ResourceHook:
    """While the state names this hook, plain `pulumi destroy` has to run the program."""
    gate = DeletionGate(ctx, planned)
    return place.hook(DELETION_HOOK, lambda address, _: gate(address), in_preview=True)


class Vms:
    """Declares a VM for each named node that has one. VMs in `held` await replacement and stay unchanged."""

    def __init__(
        self, place: Place, ctx: Situation, survey: "VmSurvey | None", names: Collection[str], held: Collection[str]
    ) -> None:
        self.resources: dict[str, pulumi.Resource] = {}
        self.provider: pulumi.ProviderResource | None = None
        self.gate: pulumi.ResourceHook | None = None
        if not survey:
            return
        from kubestrata.components.fleet import Fleet

        staying = {
            name for name, machine in survey.machines.items() if name in held or (machine.staying and name in names)
        }
        self.gate = deletion_gate(place, ctx, ctx.saved.of_kind("vm").keys() - staying)
        fleet = Fleet(ctx, survey, place, self.resources, self.gate, place.component.get_provider(PROXMOX))
        self.provider = fleet.provider
        for name in names:
            if name in survey.machines:
                fleet.add(survey.machines[name], held=name in held)
        for name, machine in survey.machines.items():
            if name not in names and machine.hands_on_its_id and not machine.has_left:
                fleet.retire(machine)
