"""The stack `<name>-cluster`: machines, then the inventory, then the command; or a cluster that is already there."""

import os

import pulumi

from components.inventory import Inventory
from components.kubespray import KubesprayRun
from components.machines import Machines
from kubestrata.apps.identity import require_file_agrees
from kubestrata.apps.record import AppsRecord
from kubestrata.base.channel import ProgramReport, tell_cli
from kubestrata.base.errors import Refused
from kubestrata.kube.kubeconfig import existing_kubeconfig
from kubestrata.lifecycle import restoration
from kubestrata.lifecycle.restoration import REBUILD_VARIABLE, require_no_restore
from kubestrata.runner.job import last_record
from kubestrata.updates.cluster import decide
from kubestrata.updates.machines import survey_vms
from stacks.context import Context, saved_state_if_any
from stacks.extensions import run_extensions


def build(ctx: Context) -> None:
    last_record(ctx.saved)  # refuses a newer release's state before anything else reads it
    if ctx.spec.cluster.kubeconfig is None:
        _install(ctx)
    else:
        _publish(ctx)
    if ctx.kubeconfig is not None:
        pulumi.export("kubeconfig", ctx.kubeconfig)
        pulumi.export("sandbox", ctx.spec.cluster.sandbox)
    run_extensions(ctx, ctx.spec.cluster.python)


def _install(ctx: Context) -> None:
    if REBUILD_VARIABLE not in os.environ:
        require_no_restore(ctx.spec.name, ctx.saved)
    survey = survey_vms(ctx)
    nodes = survey.nodes if survey else ctx.spec.nodes
    decision = decide(ctx, nodes)
    record = decision.record
    if not ctx.is_preview:
        ctx.project.make_private()
    if decision.restoration:  # the command line removes it, once it has done the rest
        pulumi.ComponentResource(restoration.TYPE, restoration.NAME).register_outputs(decision.restoration.as_saved())
    present = record.target.by_name
    machines = Machines(ctx, survey, [node.name for node in nodes if node.name in present], decision.held)
    inventory = Inventory(ctx, record, decision.files, machines.resources)
    ctx.provider, ctx.resources = machines.provider, machines.resources | inventory.resources
    run = KubesprayRun(ctx, decision, inventory.host_keys, ctx.resources.values(), machines.gate)
    ctx.resources |= run.resources
    if record.target.installed:
        # From the command's own output, so that a failed update publishes nothing new.
        ctx.kubeconfig = pulumi.Output.secret(run.result["kubeconfig"])
        for name in ("cluster_id", "kubernetes_version", *(["tunnel"] if record.options.bastion else [])):
            pulumi.export(name, pulumi.Output.unsecret(run.result[name]))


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
    kubeconfig = pulumi.Output.secret(existing_kubeconfig(ctx.spec, ctx.secrets))
    ctx.kubeconfig = pulumi.Output.secret(pulumi.Stash("kubeconfig", input=kubeconfig).input)
