"""The stack `<name>-cluster`: machines, then the inventory, then the command; or a cluster that is already there."""

import pulumi

from components.inventory import Inventory
from components.kubespray import Kubespray
from components.machines import Machines, inspect_machines
from kubestrata.base.channel import tell_cli
from kubestrata.base.errors import Refused
from kubestrata.kube.kubeconfig import existing_kubeconfig
from kubestrata.updates.cluster import decide, last_record
from stacks.context import Context
from stacks.extensions import run_extensions
from stacks.saved import Saved, saved_resources


def build(ctx: Context) -> None:
    saved = saved_resources()
    last_record(saved)  # refuses a newer release's state before anything else reads it
    if ctx.spec.cluster.kubeconfig is None:
        _install(ctx, saved)
    else:
        _publish(ctx, saved)
    if ctx.kubeconfig is not None:
        pulumi.export("kubeconfig", ctx.kubeconfig)
        pulumi.export("sandbox", ctx.spec.cluster.sandbox)
    run_extensions(ctx, ctx.spec.cluster.python)


def _install(ctx: Context, saved: Saved) -> None:
    nodes = inspect_machines(ctx, saved)
    decision = decide(ctx, nodes, saved)
    record = decision.record
    if not pulumi.runtime.is_dry_run():
        ctx.project.make_private()
    present = record.target.by_name
    machines = Machines(ctx, [node for node in nodes if node.name in present], record.held, saved)
    inventory = Inventory(ctx, record, decision.files, machines.vms)
    result = Kubespray(ctx, record, decision.files, inventory.host_keys, is_new=decision.is_new).result
    if record.target.installed:
        # From the command's own output, so that a failed update publishes nothing new.
        ctx.kubeconfig = pulumi.Output.secret(result["kubeconfig"])
        for name in ("cluster_id", "kubernetes_version", *(["tunnel"] if record.options.bastion else [])):
            pulumi.export(name, pulumi.Output.unsecret(result[name]))


def _publish(ctx: Context, saved: Saved) -> None:
    if last_record(saved):
        raise Refused(
            f"kubestrata manages the machines of {ctx.spec.name}, and kubeconfig: would delete or forget them. "
            "Put the nodes back, and use another cluster name for the kubeconfig."
        )
    if ctx.spec.apps.adopted and "kubeconfig" not in saved:
        tell_cli(adopted=["stash/kubeconfig"])
    kubeconfig = pulumi.Output.secret(existing_kubeconfig(ctx.spec, ctx.secrets))
    ctx.kubeconfig = pulumi.Output.secret(pulumi.Stash("kubeconfig", input=kubeconfig).input)
