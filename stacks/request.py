"""The stack `<name>-vm`: a cluster stack whose one VM comes from the stack's configuration."""

from collections.abc import Mapping

import psutil

from kubestrata.proxmox.ownership import require_own_vms
from kubestrata.spec.project import Project
from kubestrata.spec.requests import load_profile, load_request
from stacks import cluster
from stacks.context import Context, stack_secrets
from stacks.saved import saved_resources


def build(project: Project, stack: str, values: Mapping[str, str]) -> None:
    if _is_destroy():
        _guard_deletion(project, stack, values)
    else:
        cluster.build(Context(project, load_request(project, stack, values), stack_secrets(stack)))


def _guard_deletion(project: Project, stack: str, values: Mapping[str, str]) -> None:
    """A request that is invalid, or whose VM has vanished, must still go. Only another's VM must not."""
    saved = saved_resources()
    if any(name.startswith("vm/") for name in saved):
        # A refresh may have read another's VM, whose disks are of any shape. They play no part in whose it is.
        resources = [{"urn": f"::::::{name}", "outputs": each.outputs | {"disks": ()}} for name, each in saved.items()]
        require_own_vms(load_profile(project, stack, values), stack_secrets(stack), resources)


def _is_destroy() -> bool:
    """The engine tells a program nothing of `destroy --run-program`. A variable could be left over for an `up`."""
    engine = next((parent for parent in psutil.Process().parents() if parent.name() == "pulumi"), None)
    return engine is not None and engine.cmdline()[1:2] == ["destroy"]
