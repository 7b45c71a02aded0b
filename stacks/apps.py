"""The stack `<name>-apps`."""

import asyncio
import atexit
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import pulumi

from components import upkeep
from components.guards import Guards
from components.objects import Objects, kubernetes_provider
from components.releases import Releases
from kubestrata.apps.identity import require_file_agrees
from kubestrata.apps.record import RECORD, AppsRecord
from kubestrata.base import sdk
from kubestrata.base.channel import ProgramReport, cli_orders, tell_cli, to_cli
from kubestrata.base.errors import KubestrataError
from kubestrata.changes import text
from kubestrata.drift.applied import HOLDER, PLAIN, SECRET
from kubestrata.hosts.surroundings import remove_providers_kubeconfigs
from kubestrata.hosts.tunnel import usable_kubeconfig
from kubestrata.kube.client import Kube
from kubestrata.kube.live import LiveObjects
from kubestrata.lifecycle.restoration import require_no_restore
from kubestrata.updates import readback
from kubestrata.updates.approval import require_approved
from kubestrata.updates.apps import AppsUpdate, work_out
from kubestrata.updates.deletions import Deletions
from kubestrata.updates.network import PodNetwork
from kubestrata.updates.steps import Steps
from stacks.context import Context, qualified, saved_state_if_any
from stacks.extensions import run_extensions


def build(ctx: Context) -> None:
    orders, owner = cli_orders(is_preview=ctx.is_preview), f"{pulumi.get_project()}/{ctx.spec.name}"
    published, sandbox = _cluster(ctx)
    kube = Kube(orders.kubeconfig or published)
    atexit.register(remove_providers_kubeconfigs, kube.server)
    if not to_cli():
        require_file_agrees(ctx.spec, None, published, lambda: AppsRecord.read(ctx.saved).cluster)
    update = work_out(ctx, LiveObjects(kube), owner, sandbox=sandbox, is_destroy=orders.empty_apps)
    require_approved(orders.approval, update.changes.shown)
    _announce(ctx, update)

    steps, survey = Steps(update), update.survey
    record = pulumi.Stash(RECORD, input=survey.next_record.as_saved())
    ctx.kubeconfig = pulumi.Output.secret(kube.kubeconfig)
    ctx.provider = kubernetes_provider(ctx.kubeconfig, survey.live.identity, record)
    guards = Guards(steps)
    objects, releases = Objects(steps, guards, ctx.provider), Releases(steps, guards, ctx.provider)
    declared, network = survey.declared, PodNetwork(update)
    for address, needs in network.needs().items():
        if address in update.changes.finished:
            continue
        after = [ctx.resources[other] for other in sorted(needs) if other in ctx.resources]
        item = declared.objects.get(address)
        ctx.resources[address] = objects.add(item, after) if item else releases.add(declared.releases[address], after)
    others = [*upkeep.let_go(steps), *filter(None, [upkeep.repair(steps, ctx.resources)])]
    _finish(ctx, guards.deletions, objects, [*ctx.resources.values(), *others])
    if not ctx.is_preview and not orders.empty_apps:
        _after([each.urn for each in ctx.resources.values()], partial(network.require_ready, steps.begun))
    guards.cover_extensions(ctx.provider)
    run_extensions(ctx, () if orders.empty_apps else ctx.spec.apps.python)


def _announce(ctx: Context, update: AppsUpdate) -> None:
    changes = update.changes
    tell_cli(ProgramReport(notes=update.survey.notes, adopted=update.survey.adopted, changes=changes.shown))
    for warning in changes.warnings:
        ctx.log.warn(warning)
    # The engine's own list has nothing of what lies in a release, what is repaired, or what goes with a deletion.
    unseen = [
        each
        for each in changes.shown
        if each.release or each.goes_with or each.note or each.address.startswith("release/")
    ]
    if unseen and not to_cli():
        ctx.log.info("\n".join(text.as_lines(unseen)))


def _cluster(ctx: Context) -> tuple[str, bool]:
    """Returns the cluster stack's kubeconfig, never any other, and whether that cluster is the sandbox."""
    spec, stack = ctx.spec, ctx.spec.stack("cluster")
    if not spec.has_kubernetes:
        raise KubestrataError(f"{spec.name} has no apps, since none of its nodes has a role. Use only {stack}.")
    first = KubestrataError(
        f"{stack} comes first, and has no kubeconfig yet. Run `kubestrata up {spec.name}`, or `pulumi up -s {stack}`."
    )
    if not (saved := saved_state_if_any(stack)):
        raise first
    require_no_restore(spec.name, saved)
    outputs = sdk.value_of(pulumi.StackReference(qualified(stack)).outputs) or {}
    if outputs.get("kubeconfig") == {}:
        raise KubestrataError(f"the kubeconfig of {stack} cannot be decrypted. Give both stacks the same passphrase.")
    if not (kubeconfig := usable_kubeconfig(spec, ctx.secrets, outputs)):
        raise first
    return kubeconfig, bool(outputs.get("sandbox"))


def _finish(ctx: Context, deletions: Deletions, objects: Objects, resources: list[pulumi.Resource]) -> None:
    """Reads the changes back once the resources are in place. A preview skips that and keeps the saved outputs."""
    steps, survey = deletions.steps, deletions.steps.update.survey
    # A URN is known even for a resource that `--target` passes over, and an id is not.
    registered = pulumi.Output.all(*(each.urn for each in resources)).apply(
        lambda urns: setattr(deletions, "registered", set(urns))
    )
    if ctx.is_preview:
        texts: Any = [ctx.saved.outputs(HOLDER).get(name) for name in (PLAIN, SECRET)]
    else:
        # Take each object's fields as soon as it is applied, so that a later failure does not leave that undone.
        adopted = (address for address in survey.adopted if address in survey.declared.objects)
        taken = [
            _after([ctx.resources[address].urn], partial(readback.take_fields, steps, address)) for address in adopted
        ]
        texts = _after([registered, *taken], lambda: readback.settle(steps).as_saved())
    objects.register_outputs({} if texts[0] is None else {PLAIN: texts[0], SECRET: pulumi.Output.secret(texts[1])})


def _after(outputs: Iterable[pulumi.Output[Any]], action: Callable[[], Any]) -> pulumi.Output[Any]:
    async def run(_: object) -> Any:
        try:
            return await asyncio.to_thread(action)
        except KubestrataError as error:
            raise pulumi.RunError(str(error)) from None

    return pulumi.Output.all(*outputs).apply(run)
