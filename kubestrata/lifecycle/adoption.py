"""The update that takes over a cluster which kubespray installed without kubestrata."""

from kubestrata.base.data import listed
from kubestrata.base.errors import Refused
from kubestrata.lifecycle.difference import ClusterDifference
from kubestrata.lifecycle.planner import Update
from kubestrata.lifecycle.record import ClusterRecord
from kubestrata.lifecycle.refusals import refusals
from kubestrata.lifecycle.state import ClusterState, Step, etcd_endpoints, names

ADOPT = "adopt"


def is_adoption(record: ClusterRecord) -> bool:
    return any(step.source == "kubestrata" and step.playbook == ADOPT for step in record.steps)


def adopts(
    last: ClusterRecord | None, current: ClusterState, desired: ClusterState, *, adopted: bool, finished: bool
) -> bool:
    """Returns whether this update is an adoption. With `adopted`, an adoption replaces every first install."""
    interrupted = last is not None and not finished and is_adoption(last)
    if interrupted and not adopted:
        raise Refused(
            "an adoption of this cluster has begun, and without adopted: true kubespray would install over it. "
            "Put the key back and run `up`."
        )
    return adopted and (last is None or interrupted or (desired.version is not None and not current.installed))


def adoption(current: ClusterState, desired: ClusterState) -> Update:
    """Plans the adoption. Its one step records no progress marks, so a failed adoption starts over from scratch."""
    change = ClusterDifference(current, desired)
    reasons = list(refusals(change))
    if going := [member for member in (*change.removed, *change.replaced) if member.vm_id]:
        reasons.append(f"an adoption deletes no VM. Keep {listed(names(going))} in the file until it is done.")
    if reasons:
        raise Refused(*reasons)
    reason = "compare the cluster with the file, and mark its machines"
    step = Step(source="kubestrata", playbook=ADOPT, reason=reason, hosts=names(desired.members))
    return Update(desired.but(etcd_endpoints=etcd_endpoints(desired.members)), (step,), (), again=False)


def notes(desired: ClusterState) -> list[str]:
    said = ["Nothing is installed or restarted."]
    if desired.version:
        said[0] += " `up` first compares the cluster with the file, and stops if they differ."
    if playbooks := {file: None for member in desired.members for file in (*member.before, *member.after)}:
        said.append(f"These playbooks count as having run: {listed(playbooks)}.")
    return said
