"""The cluster stack cut down to its VMs, for simulated machines that answer no SSH."""

import os
import sys

import pulumi

from kubestrata import program
from kubestrata.components.place import Place
from kubestrata.components.vms import Vms
from kubestrata.stacks.extensions import run_extensions
from kubestrata.updates.machines import survey_vms

MAIN = "from tests.proxmox.program import run\n\nrun()\n"


def declare_vms(ctx, survey, names, held):
    machines = pulumi.ComponentResource("kubestrata:cluster:Machines", "machines")
    vms = Vms(Place(machines), ctx, survey, names, held)
    machines.register_outputs({})
    return vms


def build(ctx):
    """The variables play the planner's part in a replacement."""
    absent, held = (os.environ.get(name, "").split() for name in ("NODES_ABSENT", "NODES_HELD"))
    vms = declare_vms(ctx, survey_vms(ctx), [node.name for node in ctx.spec.nodes if node.name not in absent], held)
    ctx.provider, ctx.resources = vms.provider, vms.resources
    run_extensions(ctx, ctx.spec.cluster.python)


def run():
    sys.modules["kubestrata.stacks.cluster"] = sys.modules[__name__]
    program.run()
