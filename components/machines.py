"""The Proxmox VMs. The provider's SDK and the API client are imported only by a stack that has some."""

from collections.abc import Collection, Sequence

import pulumi

from kubestrata.base.errors import Refused
from kubestrata.spec.nodes import Node
from stacks.context import Context
from stacks.saved import Saved


def inspect_machines(ctx: Context, saved: Saved) -> tuple[Node, ...]:
    """Refuses what would harm a VM, and gives each node the host and zone that it has or will get."""
    kept = sorted(name for name in saved if name.startswith("vm/"))
    if not kept and not any(node.vm for node in ctx.spec.nodes):
        return ctx.spec.nodes
    if not ctx.spec.cluster.proxmox:
        raise Refused(f"cluster.proxmox is gone, but {', '.join(kept)} remain. Keep it until they are deleted.")
    from kubestrata.updates.machines import inspect

    ctx.survey = inspect(ctx, saved)
    return ctx.survey.nodes


class Machines(pulumi.ComponentResource):
    """A VM for each node that has one. Those named in `held` wait for their replacement and stay as they are."""

    def __init__(self, ctx: Context, nodes: Sequence[Node], held: Collection[str], saved: Saved) -> None:
        super().__init__("kubestrata:cluster:Machines", "machines")
        self.vms: dict[str, pulumi.CustomResource] = {}
        if ctx.survey:
            from components.proxmox.fleet import Fleet

            fleet = Fleet(ctx, saved, self)
            for node in nodes:
                if node.vm and (vm := fleet.add(ctx.survey.machines[node.name], held=node.name in held)):
                    self.vms[node.name] = vm
        self.register_outputs({})
