"""Reaches a cluster's machines outside an update, as its state describes them."""

import contextlib
from collections.abc import Iterator

from kubestrata.base.console import status
from kubestrata.base.errors import KubestrataError, Refused
from kubestrata.base.state import Snapshot
from kubestrata.engine.session import Session
from kubestrata.hosts.surroundings import machine_identity
from kubestrata.lifecycle.state import Member
from kubestrata.runner.job import Job
from kubestrata.runner.live import LiveCluster, open_live
from kubestrata.spec.base import nearest


@contextlib.contextmanager
def live_cluster(session: Session, saved: Snapshot | None = None, again: str = "up") -> Iterator[LiveCluster]:
    stack, name = session.stack("cluster"), session.spec.name
    if session.spec.cluster.kubeconfig:
        raise KubestrataError(f"kubestrata has only a kubeconfig of {name}, and knows none of its machines.")
    job = Job.from_state(name, saved or stack.snapshot())
    if job.record.target.local_machine not in (None, machine_identity()):
        raise Refused(f"{name} has a node with connection: local, and this is another machine. Run kubestrata there.")
    with open_live(session.project, job, stack.secrets(), status, again) as live:
        yield live


def machine_named(live: LiveCluster, name: str) -> Member:
    """By its name in the file, or in Kubernetes."""
    state, cluster = live.record.target, live.record.cluster
    known = {state.node_name(member): member for member in state.members if member.is_node} | state.by_name
    if state.sandbox:
        raise KubestrataError(f"{cluster} is a sandbox, which has no machines.")
    if name not in known:
        raise KubestrataError(
            f"{cluster} has no node {name}.{nearest(name, known)} It has: {', '.join(state.by_name)}."
        )
    return known[name]
