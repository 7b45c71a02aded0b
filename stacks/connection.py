"""The apps stack's way to its cluster: the cluster stack's kubeconfig, and never any other."""

import os
from dataclasses import dataclass

import pulumi
import pulumi_kubernetes as kubernetes
from pulumi.runtime.sync_await import _sync_await

from kubestrata.apps import KUBECONFIG_VARIABLE
from kubestrata.base.errors import KubestrataError
from stacks.context import Context
from stacks.saved import qualified, saved_resources


@dataclass(frozen=True, repr=False)
class Connection:
    kubeconfig: str
    sandbox: bool


def connect(ctx: Context) -> Connection:
    spec, stack = ctx.spec, ctx.spec.stack("cluster")
    if not spec.has_kubernetes:
        raise KubestrataError(f"{spec.name} has no apps, since none of its nodes has a role. Use only {stack}.")
    first = KubestrataError(
        f"{stack} comes first, and has no kubeconfig yet. Run `kubestrata up {spec.name}`, or `pulumi up -s {stack}`."
    )
    try:
        saved_resources(stack)
    except Exception as error:  # the SDK has no narrower type
        if not any(words in str(error) for words in ("unknown stack", "no stack named", "not found")):
            raise KubestrataError(f"{stack} comes first, and cannot be read: {error}") from None
        raise first from None
    # The refusals need the values before anything is registered, which an `apply` cannot give.
    outputs = _sync_await(pulumi.StackReference(qualified(stack)).outputs.future())
    outputs = outputs or {}
    if outputs.get("kubeconfig") == {}:
        raise KubestrataError(f"the kubeconfig of {stack} cannot be decrypted. Give both stacks the same passphrase.")
    if not isinstance(outputs.get("kubeconfig"), str):
        raise first
    if outputs.get("tunnel") and spec.cluster.ssh.bastion:
        from kubestrata.hosts.ssh import open_tunnel

        open_tunnel(spec, ctx.secrets, outputs["tunnel"])
    upcoming = os.environ.get(KUBECONFIG_VARIABLE) if pulumi.runtime.is_dry_run() else None
    return Connection(upcoming or outputs["kubeconfig"], bool(outputs.get("sandbox")))


def kubernetes_provider(kubeconfig: pulumi.Output[str], identity: str, record: pulumi.Resource) -> kubernetes.Provider:
    # The SDK would copy these into the inputs. The plugin reads them too, for any setting that is left out below.
    for name in [name for name in os.environ if name.startswith("PULUMI_K8S_")]:
        del os.environ[name]
    return kubernetes.Provider(
        "cluster",
        kubeconfig=kubeconfig,
        cluster_identifier=identity,
        namespace="default",
        delete_unreachable=False,
        skip_update_unreachable=False,
        enable_server_side_apply=True,
        enable_config_map_mutable=True,
        enable_secret_mutable=True,
        # The same in every version of the provider; `Guards` decides what may be taken over.
        upsert_existing_objects=True,
        helm_release_settings=kubernetes.HelmReleaseSettingsArgs(driver="secret"),
        kube_client_settings=kubernetes.KubeClientSettingsArgs(qps=500, burst=1000),
        opts=pulumi.ResourceOptions(depends_on=[record]),
    )
