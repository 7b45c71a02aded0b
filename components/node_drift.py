"""The cluster stack's part in drift: it warns, and has the planner set labels and taints again."""

from collections.abc import Mapping
from typing import Any

import pulumi

from kubestrata.base.errors import KubestrataError
from kubestrata.drift.nodes import observe_certificates, observe_nodes
from kubestrata.drift.wording import describe
from kubestrata.hosts.ssh import open_tunnel
from kubestrata.kube.client import Kube
from kubestrata.lifecycle.state import ClusterState
from kubestrata.spec.ignoring import not_ignored
from stacks.context import Context


def with_node_drift(
    ctx: Context, current: ClusterState, desired: ClusterState, outputs: Mapping[str, Any]
) -> ClusterState:
    """`outputs` are those of the last update, which finished."""
    if not current.installed or current.sandbox:
        return current
    try:
        if outputs.get("tunnel") and ctx.spec.cluster.ssh.bastion:
            open_tunnel(ctx.spec, ctx.secrets, outputs["tunnel"])
        with Kube(outputs["kubeconfig"], timeout=10) as kube:
            found = [*observe_nodes(kube, current), *observe_certificates(outputs["kubeconfig"], renewable=True)]
    except KubestrataError as error:
        # No failure, since this very update may be what brings the cluster back.
        pulumi.log.warn(f"the nodes were not looked at for drift: {error}")
        return current
    marks = set()
    for each in not_ignored(found, ctx.spec.drift.ignore):
        was, wanted = current.by_name.get(each.name), desired.by_name.get(each.name)
        if each.kind == "Node" and was and (not wanted or wanted.generation != was.generation):
            continue  # it is about to leave
        if not each.repairable:
            pulumi.log.warn(f"drift: {describe(each)}")
        elif each.kind == "Node":
            pulumi.log.info(f"repair {describe(each)}")
            marks.add(f"labels:{each.name}")
    return current.but(unfinished=tuple(sorted({*current.unfinished, *marks}))) if marks else current
