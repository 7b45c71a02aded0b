"""Says in words what a plan destroys."""

from kubestrata.lifecycle.difference import ClusterDifference
from kubestrata.lifecycle.state import ClusterState


def consequences(current: ClusterState, desired: ClusterState, updates: int, *, resumed: bool) -> list[str]:
    change = ClusterDifference(current, desired)
    notes = ["The last update did not finish; this one carries on from there."] if resumed else []
    for member in (*change.removed, *change.replaced):
        fate = "is replaced" if member.name in change.new else "is removed"
        if member.vm_id:
            notes.append(f"{member.name} {fate}: its VM {member.vm_id} is deleted, with its disks.")
        elif member.roles and current.installed:
            notes.append(f"{member.name} {fate}: Kubernetes is wiped from that machine.")
    if updates > 1:
        notes.append(f"This takes {updates} updates. `kubestrata up` runs them in turn; repeat a plain `pulumi up`.")
    return notes
