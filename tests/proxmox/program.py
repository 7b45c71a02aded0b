"""The cluster stack cut down to its VMs, for simulated machines that answer no SSH."""

import os
import sys

from components.machines import Machines
from kubestrata import program
from kubestrata.updates.machines import survey_vms
from stacks.extensions import run_extensions

MAIN = "from tests.proxmox.program import run\n\nrun()\n"


def build(ctx):
    """The variables play the planner's part in a replacement."""
    absent, held = (os.environ.get(name, "").split() for name in ("NODES_ABSENT", "NODES_HELD"))
    machines = Machines(ctx, survey_vms(ctx), [node.name for node in ctx.spec.nodes if node.name not in absent], held)
    ctx.provider, ctx.resources = machines.provider, machines.resources
    run_extensions(ctx, ctx.spec.cluster.python)


def run():
    sys.modules["stacks.cluster"] = sys.modules[__name__]
    program.run()
