"""The cluster stack cut down to its VMs, for simulated machines that answer no SSH."""

import os
import sys

from components.machines import Machines, inspect_machines
from kubestrata import program
from stacks.extensions import run_extensions
from stacks.saved import saved_resources

MAIN = "from tests.proxmox.program import run\n\nrun()\n"


def build(ctx):
    """The variables play the planner's part in a replacement."""
    absent, held = (os.environ.get(name, "").split() for name in ("NODES_ABSENT", "NODES_HELD"))
    saved = saved_resources()
    nodes = inspect_machines(ctx, saved)
    Machines(ctx, [node for node in nodes if node.name not in absent], held, saved)
    run_extensions(ctx, ctx.spec.cluster.python)


def run():
    sys.modules["stacks.cluster"] = sys.modules[__name__]
    program.run()
