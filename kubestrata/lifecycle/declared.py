"""The state that a cluster file asks for."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict

from kubestrata.hosts.ssh import bastion_target
from kubestrata.lifecycle.record import Options
from kubestrata.lifecycle.state import ClusterState, Member
from kubestrata.proxmox import upkeep
from kubestrata.proxmox.connection import ProxmoxConnection
from kubestrata.spec.cluster import Cluster
from kubestrata.spec.kubespray import variables
from kubestrata.spec.nodes import Node


def playbook_files(cluster: Cluster, nodes: Sequence[Node]) -> set[str]:
    return {*cluster.hooks.before_join, *cluster.hooks.after_join, *(file for node in nodes for file in node.playbooks)}


def declared_state(
    cluster: Cluster,
    nodes: Sequence[Node],
    *,
    release: str | None,
    playbooks: Mapping[str, str],
    secrets: Mapping[str, str],
    local_machine: str | None,
) -> ClusterState:
    """`playbooks` and `secrets` map each playbook and secret that the cluster file names to its digest."""
    assert isinstance(cluster.kubespray.group_vars, dict), "a folder of them is read when the file is loaded"
    own = variables.declared(cluster)
    outside = [node.ssh_address for node in nodes if node.ssh_address and "control-plane" in node.roles]
    if outside and not cluster.adopted:  # an adopted certificate lacks them; see `LiveCluster.kubeconfig`
        own["supplementary_addresses_in_ssl_keys"] = sorted(
            {*own.get("supplementary_addresses_in_ssl_keys", ()), *outside}
        )
    return ClusterState(
        sandbox=cluster.sandbox,
        version=cluster.kubernetes_version,
        release=release,
        own_vars=own,
        group_vars=cluster.kubespray.groups,
        extra_vars=cluster.kubespray.extra_vars,
        secrets=dict(sorted(secrets.items())),
        members=tuple(_member(cluster, node, playbooks) for node in nodes),
        local_machine=local_machine,
    )


def _member(cluster: Cluster, node: Node, playbooks: Mapping[str, str]) -> Member:
    hooks = cluster.hooks
    local = node.connection == "local"
    before, after = (hooks.before_join, hooks.after_join) if node.roles else ((), ())
    return Member(
        name=node.name,
        roles=node.roles,
        ip=str(node.ip) if node.ip else None,
        ssh_address=node.ssh_address,
        port=node.port or cluster.ssh.port,
        user=node.user or cluster.ssh.user,
        local=local,
        generation=node.generation,
        vm_id=node.vm.id if node.vm else None,
        host_vars=node.host_vars,
        labels=dict(sorted(node.labels.items())),
        taints=tuple(sorted(node.taints)),
        keys=() if local else tuple(sorted(cluster.ssh.public_keys)),
        mounts=upkeep.mounts(node) if node.vm else [],
        restart=upkeep.restart_digest(cluster, node) if node.vm else "",
        before={file: playbooks[file] for file in (*node.playbooks, *before)},
        after={file: playbooks[file] for file in after},
    )


def declared_options(cluster: Cluster) -> Options:
    bastion = bastion_target(cluster.ssh)
    return Options(
        kubespray_path=cluster.kubespray.path,
        kubespray_repository=cluster.kubespray.repository,
        serial=cluster.upgrade.serial,
        drain_timeout=cluster.upgrade.drain_timeout,
        ready_timeout=cluster.upgrade.ready_timeout,
        ssh_timeout=cluster.ssh.timeout,
        bastion=asdict(bastion) if bastion else None,
        tunnel_port=cluster.ssh.bastion.local_port if cluster.ssh.bastion else None,
        proxmox=asdict(ProxmoxConnection.of(cluster.proxmox)) if cluster.proxmox else {},
    )
