"""The stack `<name>-vm`: a cluster stack whose one VM comes from the stack's configuration."""

from collections.abc import Mapping

from components.machines import deletion_gate
from kubestrata.hosts.surroundings import engine_is_destroying
from kubestrata.proxmox.survey import require_deletable
from kubestrata.spec.project import Project
from kubestrata.spec.requests import load_profile, load_request
from stacks import cluster
from stacks.context import Context, saved_state


def build(project: Project, stack: str, values: Mapping[str, str]) -> None:
    if not engine_is_destroying():
        cluster.build(Context.of(project, load_request(project, stack, values)))
    elif saved_state(stack).of_kind("machine"):
        # Destroying must work even if the request is invalid or its VM is gone. Only the gate can refuse it.
        ctx = Context.of(project, load_profile(project, stack, values))
        deletion_gate(ctx)
        require_deletable(ctx.spec, ctx.secrets, ctx.saved)
