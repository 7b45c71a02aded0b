"""The Proxmox VMs. The provider's SDK is imported only by a stack that has some."""

from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING

import pulumi

from components.hooks import hook
from kubestrata.base.state import DELETION_HOOK
from kubestrata.updates.machines import before_delete
from kubestrata.updates.situation import Situation

if TYPE_CHECKING:
    from kubestrata.proxmox.survey import VmSurvey


def deletion_gate(ctx: Situation) -> pulumi.ResourceHook:
    """While the state names this hook, plain `pulumi destroy` has to run the program."""
    return hook(DELETION_HOOK, lambda step: before_delete(ctx, step.name), in_preview=True)


class Machines(pulumi.ComponentResource):
    """Declares a VM for each named node that has one. VMs in `held` await replacement and stay unchanged."""

    def __init__(self, ctx: Situation, survey: "VmSurvey | None", names: Iterable[str], held: Collection[str]) -> None:
        super().__init__("kubestrata:cluster:Machines", "machines")
        self.resources: dict[str, pulumi.Resource] = {}
        self.provider: pulumi.ProviderResource | None = None
        self.gate = deletion_gate(ctx) if survey else None
        if survey and self.gate:
            from components.fleet import Fleet

            fleet = Fleet(ctx, survey, self, self.resources, self.gate)
            self.provider = fleet.provider
            for name in names:
                if name in survey.machines:
                    fleet.add(survey.machines[name], held=name in held)
        self.register_outputs({})
