"""The stack `<name>-vm`: a cluster stack whose one VM comes from the stack's configuration."""

from collections.abc import Mapping

from kubestrata.base import sdk
from kubestrata.base.secrets import Secrets, in_namespace
from kubestrata.hosts.surroundings import engine_is_destroying
from kubestrata.proxmox.survey import require_own_vms
from kubestrata.spec.project import Project
from kubestrata.spec.requests import load_profile, load_request
from stacks import cluster
from stacks.context import Context, saved_state


def build(project: Project, stack: str, values: Mapping[str, str]) -> None:
    if not engine_is_destroying():
        cluster.build(Context.of(project, load_request(project, stack, values)))
    elif (saved := saved_state(stack)).of_kind("vm"):
        # Destroying must work even if the request is invalid or its VM is gone. Only someone else's VM is refused.
        require_own_vms(load_profile(project, stack, values), Secrets(stack, in_namespace(sdk.configuration())), saved)
