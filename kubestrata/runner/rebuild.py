"""The steps that install lost machines anew."""

import os
from functools import partial
from pathlib import Path

from kubestrata.backups import archive, passphrases
from kubestrata.drift.nodes import NODES, is_ready
from kubestrata.lifecycle.rebuild import LOST
from kubestrata.lifecycle.restoration import REBUILD_VARIABLE
from kubestrata.lifecycle.state import Member, Step
from kubestrata.runner import keys
from kubestrata.runner.live import LiveCluster
from kubestrata.runner.shell import RootShell

BEFORE_PLANE_JOIN = "Joining control plane node to the cluster"
BEFORE_WORKER_JOIN = "Join to cluster if needed"


def place_keys(live: LiveCluster, step: Step) -> None:
    backup = archive.read(Path(os.environ[REBUILD_VARIABLE]), passphrases.for_reading(live.playbooks.project))
    keys.place(RootShell.of(live), live.members(step.limit), backup.under("keys"))


def join(live: LiveCluster, step: Step) -> None:
    """Each machine takes over its predecessor's Node. A first one runs `kubeadm init`, which keeps etcd's data."""
    members, lost = live.members(step.hosts), live.members(step.vars[LOST])
    first = next(member for member in members if member.is_control_plane)

    def problems(member: Member) -> list[str]:
        """kubeadm does not join under the name of a Node that is Ready."""
        with live.kube(members) as kube:
            is_taken = is_ready(kube.get(f"{NODES}/{live.node_name(member)}"))
        return [f"Kubernetes has yet to notice that {member.name} was lost"] if is_taken else []

    def pause(host: str, *, for_planes: bool) -> None:
        (member,) = live.members([host])
        if member in lost and member != first and member.is_control_plane == for_planes:
            live.wait(f"{host} cannot join", partial(problems, member))

    pauses = {BEFORE_PLANE_JOIN: partial(pause, for_planes=True), BEFORE_WORKER_JOIN: partial(pause, for_planes=False)}
    # cluster.yml would wait for these nodes to be Ready before it has given them their network.
    variables = step.vars | {"control_plane_node_become_ready_tries": 0}
    live.playbooks.run(step.source, step.playbook, members, step.limit, variables, pauses).require(step.touched)
    live.inspect(members)
