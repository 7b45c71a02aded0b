"""The stack `<name>-cluster`."""

import pulumi

from components.context import Context
from kubestrata.kubeconfig import existing_kubeconfig
from stacks.extensions import run_extensions


def build(ctx: Context) -> None:
    ctx.kubeconfig = pulumi.Stash(
        "kubeconfig", input=pulumi.Output.secret(existing_kubeconfig(ctx.spec, ctx.secrets))
    ).input
    pulumi.export("kubeconfig", ctx.kubeconfig)
    pulumi.export("sandbox", False)
    run_extensions(ctx, ctx.spec.cluster.python)
