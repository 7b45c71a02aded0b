"""The stack `<name>-apps`."""

import pulumi

from kubestrata.apps.identity import require_file_agrees
from kubestrata.apps.record import AppsRecord
from kubestrata.base import sdk
from kubestrata.base.channel import cli_orders, to_cli
from kubestrata.base.errors import KubestrataError
from kubestrata.components import Apps, AppsArgs
from kubestrata.components.state import qualified, saved_state_if_any
from kubestrata.hosts.tunnel import usable_kubeconfig
from kubestrata.lifecycle.restoration import require_no_restore
from kubestrata.stacks.context import Context
from kubestrata.stacks.extensions import run_extensions


def build(ctx: Context) -> None:
    orders = cli_orders(is_preview=ctx.is_preview)
    published, sandbox = _cluster(ctx)
    if not to_cli() or not ctx.saved:  # otherwise the command has looked
        require_file_agrees(ctx.spec, None, published, lambda: AppsRecord.read(ctx.saved).cluster)
    ctx.kubeconfig = pulumi.Output.secret(orders.kubeconfig or published)
    apps = Apps(None, AppsArgs(file=ctx.spec, kubeconfig=ctx.kubeconfig, sandbox=sandbox))
    ctx.provider, ctx.resources = apps.provider, apps.resources
    apps.guard_the_stack()
    run_extensions(ctx, () if orders.empty_apps else ctx.spec.apps.python)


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
