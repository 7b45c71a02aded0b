"""The stack `<name>-cluster`: machines and Kubernetes on them, or a cluster that is already there."""

import pulumi

from kubestrata.apps.identity import require_file_agrees
from kubestrata.apps.record import AppsRecord
from kubestrata.base.channel import ProgramReport, cli_orders, tell_cli
from kubestrata.base.errors import Refused
from kubestrata.components.place import Place
from kubestrata.components.state import saved_state_if_any
from kubestrata.drift.nodes import observe_certificates
from kubestrata.drift.wording import describe
from kubestrata.kube.kubeconfig import existing_kubeconfig
from kubestrata.runner.job import last_record
from kubestrata.spec.drift import not_ignored
from kubestrata.stacks.context import Context
from kubestrata.stacks.extensions import run_extensions


def build(ctx: Context) -> None:
    if cli_orders(is_preview=ctx.is_preview).selection.keep_drift:
        ctx = ctx.keeping_drift()
    declare(ctx)
    extend(ctx)


def declare(ctx: Context) -> None:
    if ctx.spec.cluster.kubeconfig is None:
        _install(ctx)
    else:
        _publish(ctx)
    if ctx.kubeconfig is not None:
        pulumi.export("kubeconfig", ctx.kubeconfig)
        pulumi.export("sandbox", ctx.spec.cluster.sandbox)


def extend(ctx: Context) -> None:
    run_extensions(ctx, ctx.spec.cluster.python)


def _install(ctx: Context) -> None:
    from kubestrata.components import Cluster, ClusterArgs, Machines, MachinesArgs  # slow to import

    machines = Machines(None, MachinesArgs(file=ctx.spec))
    cluster = Cluster(None, ClusterArgs(file=ctx.spec, machines=machines)) if machines.has_roles else None
    ctx.provider, ctx.resources = machines.provider, machines.resources
    if cluster and cluster.is_installed:
        ctx.kubeconfig = cluster.kubeconfig
        pulumi.export("cluster_id", cluster.cluster_id)
        pulumi.export("kubernetes_version", cluster.kubernetes_version)
        if cluster.tunnel is not None:
            pulumi.export("tunnel", cluster.tunnel)


def _publish(ctx: Context) -> None:
    if last_record(ctx.saved):
        raise Refused(
            f"kubestrata manages the machines of {ctx.spec.name}, and kubeconfig: would delete or forget them. "
            "Put the nodes back, and use another cluster name for the kubeconfig."
        )
    published = ctx.saved.outputs("kubeconfig").get("input")
    require_file_agrees(
        ctx.spec, ctx.secrets, published, lambda: AppsRecord.read(saved_state_if_any(ctx.spec.stack("apps"))).cluster
    )
    if ctx.spec.apps.adopted and "kubeconfig" not in ctx.saved:
        tell_cli(ProgramReport(adopted=["stash/kubeconfig"]))
    text = existing_kubeconfig(ctx.spec, ctx.secrets)
    expiring = not_ignored(observe_certificates(text, renewable=False), ctx.spec.drift.ignore)
    ctx.lasting_drift += [f"drift: {describe(each)}" for each in expiring]
    Place.of_the_stack().note_drift(ctx)
    kubeconfig = pulumi.Output.secret(text)
    ctx.kubeconfig = pulumi.Output.secret(pulumi.Stash("kubeconfig", input=kubeconfig).input)
