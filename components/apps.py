"""The component for what runs on a cluster: namespaces, RBAC, manifests and Helm releases."""

import asyncio
import atexit
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pulumi

from kubestrata.apps.inputs import Inputs
from kubestrata.apps.record import RECORD, AppsRecord
from kubestrata.base.channel import ProgramReport, cli_orders, tell_cli, to_cli
from kubestrata.base.data import reachable
from kubestrata.base.errors import KubestrataError, Refused, SpecError
from kubestrata.base.state import Snapshot
from kubestrata.changes import text
from kubestrata.components import state, upkeep
from kubestrata.components.component import Component, SharedArgs, unknown, without_traceback
from kubestrata.components.guards import Guards
from kubestrata.components.objects import Objects, kubernetes_provider
from kubestrata.components.releases import Releases
from kubestrata.components.shapes import AppsKeys
from kubestrata.components.unborn import foretell
from kubestrata.drift.applied import HOLDER, PLAIN, SECRET
from kubestrata.hosts.surroundings import remove_providers_kubeconfigs
from kubestrata.kube.client import Kube
from kubestrata.kube.kubeconfig import given_kubeconfig
from kubestrata.kube.live import LiveObjects
from kubestrata.updates import readback
from kubestrata.updates.approval import require_approved
from kubestrata.updates.apps import AppsUpdate, work_out
from kubestrata.updates.network import PodNetwork
from kubestrata.updates.situation import Situation
from kubestrata.updates.steps import Steps

_KUBERNETES = "kubernetes:core/v1:Namespace"


@dataclass(kw_only=True)
class AppsArgs(AppsKeys, SharedArgs):
    kubeconfig: pulumi.Input[str] | None = None
    """Its text, or its path. Defaults to that of a Kubernetes provider in the options, and never to this machine's."""
    context: pulumi.Input[str] | None = None
    """Defaults to the kubeconfig's current one."""
    sandbox: pulumi.Input[bool] | None = None
    """The cluster has no kubelet, so nothing waits for pods."""


class Apps(Component):
    _TYPE, _ADDRESS, _SECTION = "kubestrata:apps:Objects", HOLDER, "apps"
    _KEYS, _OTHERS = AppsKeys, ("kubeconfig", "context", "sandbox")

    provider: pulumi.ProviderResource
    """For further resources in the same cluster."""
    resources: dict[str, pulumi.Resource]
    """By address, such as `namespace/team-a` or `release/team-a/hello`."""
    addresses: pulumi.Output[list[str]]
    """Of all that it declares. It resolves once that is applied and read back."""

    @without_traceback()
    def __init__(self, name: str | None, args: AppsArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__(name, _with_kubeconfig(name, args, opts), opts)
        self.resources, self.addresses = {}, unknown()
        if not self._is_known:
            self.provider = kubernetes_provider(self._place, unknown(), None, [])
            try:
                ctx = self._context()
                self.resources = foretell(self._place, ctx, self._inputs(ctx), self.provider)
            except SpecError:
                if all(key[0] in self._OTHERS for key in self._arguments.unknown):  # or a value may just be missing
                    raise
            return
        ctx, given = self._context(), self._secret_argument("kubeconfig")
        if not given:
            raise KubestrataError(f"the kubeconfig of {self._title} is empty. Bring its cluster up first.")
        kubeconfig = given_kubeconfig(given, self._secret_argument("context"), ctx.spec.root) if name else given
        orders, kube = cli_orders(is_preview=ctx.is_preview), Kube(kubeconfig, directory=ctx.spec.root)
        atexit.register(remove_providers_kubeconfigs, kube.server)
        live, inputs = LiveObjects(kube), self._inputs(ctx)
        if name and AppsRecord.read(ctx.saved).cluster not in ("", live.identity):
            raise Refused(
                f"{self._title} was applied to another cluster than the one at {kube.server}. Correct the kubeconfig. "
                f"To leave the old cluster as it is, run `pulumi state delete --target-dependents '{self._urn}'`."
            )
        update = work_out(
            ctx,
            live,
            inputs.owner,
            sandbox=inputs.sandbox,
            is_destroy=orders.empty_apps,
            selection=orders.selection,
            taken=orders.share.taken,
        )
        require_approved(orders.approval, update.changes.shown)
        _announce(update)
        self._remember()
        self._declare(Steps(update, orders.share), is_destroy=orders.empty_apps)

    def _context(self) -> Situation:
        spec = self._file or self._load(self._document(cluster={"kubeconfig": "${secret.k}"}), self._cluster_name)
        others = state.users_objects(state.own_state()) if self._place.prefix else []
        return self._situation(spec, self._arguments.secrets, Snapshot([*self._saved.resources, *others]))

    def _inputs(self, ctx: Situation) -> Inputs:
        return Inputs(self._owner(ctx.spec), bool(self._arguments.values.get("sandbox")), ctx.secrets.require)

    def _declare(self, steps: Steps, *, is_destroy: bool) -> None:
        update, place = steps.update, self._place
        ctx, survey = update.ctx, update.survey
        record = place.stash(RECORD, update.record.as_saved())
        kubeconfig = pulumi.Output.secret(survey.live.kube.kubeconfig)
        self.provider = kubernetes_provider(place, kubeconfig, survey.live.identity, [record])
        self._guards = Guards(place, steps)
        objects = Objects(place, steps, self._guards, self.provider)
        releases = Releases(place, steps, self._guards, self.provider)
        declared, network, made = survey.declared, PodNetwork(update), self.resources
        # A skipped resource is declared only if another needs it, or the user's Python may.
        order, unmade = network.needs(), set(steps.share.skipped).difference(survey.saved)
        due = order.keys() - (() if ctx.spec.apps.python else steps.share.skipped)
        wanted = reachable(due, lambda address: order.get(address, ()))
        for address, needs in order.items():
            if address in update.changes.finished or address not in wanted:
                continue
            after = [made[other] for other in sorted(needs) if other in made and other not in unmade]
            item = declared.objects.get(address)
            made[address] = objects.add(item, after) if item else releases.add(declared.releases[address], after)
        others = [*upkeep.let_go(place, steps), *filter(None, [upkeep.repair(place, steps, made)])]
        self._finish(steps, [*made.values(), *others])
        if not ctx.is_preview and not is_destroy:
            _after([each.urn for each in made.values()], partial(network.require_ready, steps.begun))
        place.note_drift(ctx)

    def guard_the_stack(self) -> None:
        """Gives later Kubernetes resources that name no provider this one, with the ownership check and the gate."""
        self._guards.cover_extensions(self.provider)

    def _finish(self, steps: Steps, resources: list[pulumi.Resource]) -> None:
        """Reads the changes back once the resources are in place. A preview skips that and keeps the saved outputs."""
        ctx, survey = steps.update.ctx, steps.update.survey
        # A URN is known even for a resource that `--target` passes over, and an id is not.
        registered = pulumi.Output.all(*(each.urn for each in resources)).apply(
            lambda urns: setattr(self._guards.deletions, "registered", set(urns))
        )
        if ctx.is_preview:
            texts: Any = [ctx.saved.outputs(HOLDER).get(name) for name in (PLAIN, SECRET)]
        else:
            # Take each object's fields as soon as it is applied, so that a later failure does not leave that undone.
            adopted = survey.declared.objects.keys() & self.resources.keys() & set(survey.adopted)
            taken = [_after([self.resources[each].urn], partial(readback.take_fields, steps, each)) for each in adopted]
            texts = _after([registered, *taken], lambda: readback.settle(steps).as_saved())
        addresses = sorted(survey.declared.needs)
        self.addresses = pulumi.Output.all(registered, texts).apply(lambda _: addresses)
        saved = {} if texts[0] is None else {PLAIN: texts[0], SECRET: pulumi.Output.secret(texts[1])}
        self.register_outputs(saved | ({"addresses": self.addresses} if self._place.prefix else {}))


def _with_kubeconfig(name: str | None, args: AppsArgs, opts: pulumi.ResourceOptions | None) -> AppsArgs:
    """The objects get a provider of our own, whose settings the gate relies on. Another only says which cluster."""
    if args.kubeconfig is not None:
        return replace(args, kubeconfig=pulumi.Output.secret(args.kubeconfig))
    opts = opts or pulumi.ResourceOptions()
    listed = opts.providers.values() if isinstance(opts.providers, dict) else opts.providers or ()
    offered = (opts.provider, *listed, opts.parent and opts.parent.get_provider(_KUBERNETES))
    provider = next((each for each in offered if getattr(each, "package", None) == "kubernetes"), None)
    if not provider:
        raise KubestrataError(f"Apps {name} needs a kubeconfig. Give it one, or a Kubernetes provider that has one.")
    settings = vars(provider)
    return replace(args, kubeconfig=settings["kubeconfig"], context=args.context or settings["context"])


def _announce(update: AppsUpdate) -> None:
    changes, log = update.changes, update.ctx.log
    notes, adopted = update.survey.notes, update.survey.adopted
    tell_cli(ProgramReport(notes=notes, adopted=adopted, changes=changes.shown, left_out=changes.passed_by))
    for warning in changes.warnings:
        log.warn(warning)
    # The engine's own list has nothing of what lies in a release, what is repaired, or what goes with a deletion.
    unseen = [
        each
        for each in changes.shown
        if each.release or each.goes_with or each.note or each.address.startswith("release/")
    ]
    if unseen and not to_cli():
        log.info("\n".join(text.as_lines(unseen)))


def _after(outputs: Iterable[pulumi.Output[Any]], action: Callable[[], Any]) -> pulumi.Output[Any]:
    async def run(_: object) -> Any:
        with without_traceback():
            return await asyncio.to_thread(action)

    return pulumi.Output.all(*outputs).apply(run)
