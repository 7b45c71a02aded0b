"""The stack `<name>-apps`."""

import asyncio
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import pulumi

from components.objects import Objects, kubernetes_provider
from components.releases import Releases
from kubestrata.apps.inputs import Inputs
from kubestrata.apps.record import RECORD
from kubestrata.apps.survey import AppsSurvey
from kubestrata.base import sdk
from kubestrata.base.channel import ProgramReport, cli_orders, tell_cli
from kubestrata.base.errors import KubestrataError
from kubestrata.drift.applied import HOLDER, PLAIN, SECRET
from kubestrata.hosts.tunnel import usable_kubeconfig
from kubestrata.kube.client import Kube
from kubestrata.kube.live import LiveObjects
from kubestrata.spec.apps import Apps
from kubestrata.updates.apps import survey_apps, take_fields, verify
from kubestrata.updates.releases import ReleaseInputs
from kubestrata.updates.repairs import REPAIR, Repairs
from stacks.context import Context, qualified, saved_state
from stacks.extensions import run_extensions


def build(ctx: Context) -> None:
    orders, owner = cli_orders(is_preview=ctx.is_preview), f"{pulumi.get_project()}/{ctx.spec.name}"
    published, sandbox = _cluster(ctx)
    kubeconfig = orders.kubeconfig or published
    spec = replace(ctx.spec, apps=Apps(allow_delete=ctx.spec.apps.allow_delete)) if orders.empty_apps else ctx.spec
    for key in sorted(spec.secret_keys("apps")):
        ctx.secrets.require(key)
    survey = survey_apps(spec, ctx.secrets, ctx.saved, LiveObjects(Kube(kubeconfig)), owner)
    inputs, release_inputs = Inputs(owner, sandbox, ctx.secrets.require), ReleaseInputs(ctx, survey, sandbox=sandbox)
    repairs = Repairs(ctx, survey, inputs)
    tell_cli(ProgramReport(notes=survey.notes, adopted=survey.adopted, again=survey.needs_another_update))

    record = pulumi.Stash(RECORD, input=survey.next_record.as_saved())
    ctx.kubeconfig = pulumi.Output.secret(kubeconfig)
    ctx.provider = kubernetes_provider(ctx.kubeconfig, survey.live.identity, record)
    if announcement := repairs.announce():
        pulumi.Stash(REPAIR, input=announcement)
    objects = Objects(ctx, survey, inputs, repairs, ctx.provider)
    releases = Releases(survey, release_inputs, ctx.provider, ctx.kubeconfig)
    declared = survey.declared
    passed_over = set(() if spec.apps.python else orders.quiet)  # the user's Python may ask for any resource
    for address in (address for address in declared.needs if address not in passed_over):
        after = [ctx.resources[other] for other in sorted(declared.needs[address]) if other in ctx.resources]
        item = declared.objects.get(address)
        ctx.resources[address] = objects.add(item, after) if item else releases.add(declared.releases[address], after)
    objects.guards.cover_extensions(ctx.provider)
    run_extensions(ctx, spec.apps.python)
    _finish(ctx, survey, repairs, objects)


def _cluster(ctx: Context) -> tuple[str, bool]:
    """Returns the cluster stack's kubeconfig, never any other, and whether that cluster is the sandbox."""
    spec, stack = ctx.spec, ctx.spec.stack("cluster")
    if not spec.has_kubernetes:
        raise KubestrataError(f"{spec.name} has no apps, since none of its nodes has a role. Use only {stack}.")
    first = KubestrataError(
        f"{stack} comes first, and has no kubeconfig yet. Run `kubestrata up {spec.name}`, or `pulumi up -s {stack}`."
    )
    try:
        saved_state(stack)
    except Exception as error:  # the SDK has no narrower type
        if not any(words in str(error) for words in ("unknown stack", "no stack named", "not found")):
            raise KubestrataError(f"{stack} comes first, and cannot be read: {error}") from None
        raise first from None
    outputs = sdk.value_of(pulumi.StackReference(qualified(stack)).outputs) or {}
    if outputs.get("kubeconfig") == {}:
        raise KubestrataError(f"the kubeconfig of {stack} cannot be decrypted. Give both stacks the same passphrase.")
    if not (kubeconfig := usable_kubeconfig(spec, ctx.secrets, outputs)):
        raise first
    return kubeconfig, bool(outputs.get("sandbox"))


def _finish(ctx: Context, survey: AppsSurvey, repairs: Repairs, objects: Objects) -> None:
    """Repairs and verifies once the resources are in place. A preview skips that and keeps the saved outputs."""
    if ctx.is_preview:
        texts: Any = [ctx.saved.outputs(HOLDER).get(name) for name in (PLAIN, SECRET)]
    else:
        ids = {address: each.id for address, each in ctx.resources.items() if isinstance(each, pulumi.CustomResource)}
        # Take each object's fields as soon as it is applied, so that a later failure does not leave that undone.
        adopted = (address for address in survey.adopted if address in survey.declared.objects)
        taken = [_after([ids[address]], partial(take_fields, survey, address)) for address in adopted]
        texts = _after(ids.values(), repairs.settle)
        _after([texts, *taken], partial(verify, survey, ctx.log))
    objects.register_outputs({} if texts[0] is None else {PLAIN: texts[0], SECRET: pulumi.Output.secret(texts[1])})


def _after(outputs: Iterable[pulumi.Output[Any]], action: Callable[[], Any]) -> pulumi.Output[Any]:
    async def run(_: object) -> Any:
        try:
            return await asyncio.to_thread(action)
        except KubestrataError as error:
            raise pulumi.RunError(str(error)) from None

    return pulumi.Output.all(*outputs).apply(run)
