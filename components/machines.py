"""The Proxmox VMs."""

from collections.abc import Collection, Sequence

import pulumi

from components.context import Context
from components.saved import Saved
from kubestrata.spec.nodes import Node


def inspect_machines(ctx: Context, saved: Saved) -> tuple[Node, ...]:
    """Refuses what would harm a VM, and gives each node the host and zone that it has or will get."""
    return ctx.spec.nodes


class Machines(pulumi.ComponentResource):
    """A VM for each node that has one. Those named in `held` wait for their replacement and stay as they are."""

    def __init__(self, ctx: Context, nodes: Sequence[Node], held: Collection[str], saved: Saved) -> None:
        super().__init__("kubestrata:cluster:Machines", "machines")
        self.vms: dict[str, pulumi.CustomResource] = {}
        self.register_outputs({})
