"""Reaches a cluster's machines outside an update, as its state describes them."""

import contextlib
from collections.abc import Iterator

from kubestrata.base.console import status
from kubestrata.base.errors import KubestrataError, Refused
from kubestrata.base.state import Snapshot
from kubestrata.engine.session import Session
from kubestrata.hosts.surroundings import machine_identity
from kubestrata.runner.job import Job
from kubestrata.runner.live import LiveCluster, open_live


@contextlib.contextmanager
def live_cluster(session: Session, saved: Snapshot | None = None) -> Iterator[LiveCluster]:
    stack, name = session.stack("cluster"), session.spec.name
    job = Job.from_state(name, saved or stack.snapshot())
    state = job.record.target
    if state.sandbox or state.version is None:
        raise KubestrataError(f"this is for clusters that kubespray installed, and {name} is not one.")
    if state.local_machine not in (None, machine_identity()):
        raise Refused(f"{name} has a node with connection: local, and this is another machine. Run kubestrata there.")
    with open_live(session.project, job, stack.secrets(), status) as live:
        yield live
