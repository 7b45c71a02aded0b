"""The stack `<name>-vm`: a cluster stack whose one VM comes from the stack's configuration."""

import secrets
from collections.abc import Callable, Mapping

import pulumi

from kubestrata.base import sdk
from kubestrata.base.errors import KubestrataError
from kubestrata.components.place import Place
from kubestrata.components.state import own_state
from kubestrata.components.vms import deletion_gate
from kubestrata.proxmox.survey import require_deletable
from kubestrata.spec.project import Project
from kubestrata.spec.requests import load_profile, load_request
from kubestrata.stacks import cluster
from kubestrata.stacks.context import Context


def build(project: Project, stack: str, values: Mapping[str, str]) -> None:
    """A destroy must work even if the request is invalid or its VM is gone. Only the gate can refuse it."""
    try:
        ctx = Context.of(project, load_request(project, stack, values))
        cluster.declare(ctx)
    except (KubestrataError, pulumi.RunError) as error:
        place = _unless_destroying(KubestrataError(str(error)))
        if own_state().of_kind("machine"):
            ctx = Context.of(project, load_profile(project, stack, values))
            deletion_gate(place, ctx)
            require_deletable(ctx.spec, ctx.secrets, ctx.saved)
    else:
        cluster.extend(ctx)


def _unless_destroying(error: KubestrataError) -> Place:
    """Fails the run with `error`, unless it is a destroy. The engine does not tell a program, so this tries it.

    Only a destroy passes over a new resource and still makes a new component. A `--target` passes over both.
    """
    place, name, made = Place.of_the_stack(), f"request-{secrets.token_hex(4)}", list[str]()

    def fail(*_: object) -> None:
        raise error

    def on_creation(hook: str, action: Callable[[str, object], None]) -> pulumi.ResourceOptions:
        binding = pulumi.ResourceHookBinding(before_create=[place.hook(hook, action, in_preview=True)])
        return pulumi.ResourceOptions(hooks=binding)

    sdk.value_of(pulumi.Stash(name, input="", opts=on_creation("request", fail)).urn)
    options = on_creation("probe", lambda address, _: made.append(address))
    sdk.value_of(pulumi.ComponentResource("kubestrata:request:Probe", name, None, options).urn)
    if not made:
        raise error
    return place
