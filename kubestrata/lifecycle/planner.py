"""Turns the difference between the applied and the declared state into updates with ordered steps."""

from dataclasses import dataclass

from kubestrata.base.errors import Refused
from kubestrata.lifecycle.difference import ClusterDifference
from kubestrata.lifecycle.refusals import refusals
from kubestrata.lifecycle.sequence import UPGRADE, Conditions, Sequencer
from kubestrata.lifecycle.state import ClusterState, Member, Step, names


@dataclass(frozen=True)
class Update:
    """What one `pulumi up` does."""

    target: ClusterState
    steps: tuple[Step, ...]
    held: tuple[str, ...]
    """Nodes that wait for their turn to be replaced, and stay as they are."""
    again: bool
    """Whether another update has to follow."""


def plan(current: ClusterState, desired: ClusterState, conditions: Conditions | None = None) -> list[Update]:
    """Plans one update, or more if nodes are replaced: the engine must delete a VM before its successor is made."""
    updates = [_next_update(current, desired, conditions or Conditions())]
    while updates[-1].again:
        updates.append(_next_update(updates[-1].target, desired, Conditions()))
    return updates


def _next_update(current: ClusterState, desired: ClusterState, conditions: Conditions) -> Update:
    change = ClusterDifference(current, desired, conditions.effects)
    if reasons := list(refusals(change)):
        raise Refused(*reasons)
    if change.replaced and not current.installed:
        # There is no cluster to leave, and none is installed until the new machines are there.
        return Update(current.but(members=tuple(change.kept)), (), names(change.kept), again=True)
    replacing = _replaced_now(change)
    held = [member for member in change.replaced if member not in replacing]
    away, waiting = set(names(replacing)), set(names(held))
    # Settled members keep their places, so a newcomer is never the first of a group.
    order = sorted(current.members, key=lambda member: current.installed and not current.is_settled(member))
    ordered = dict.fromkeys((*names(order), *names(desired.members)))
    members = tuple(
        change.old[name] if name in waiting else change.new[name]
        for name in ordered
        if name in change.new and name not in away
    )
    sequence = Sequencer(change, members, [*change.removed, *replacing], waiting, conditions)
    steps = sequence.build()
    target = desired.but(members=members, etcd_endpoints=sequence.endpoints, unfinished=sequence.postponed)
    rolls = any("install" in step.ends or (step.playbook == UPGRADE and not step.limit) for step in steps)
    return Update(target.but(rolled=current.rolled or rolls), steps, names(held), again=bool(change.replaced))


def _replaced_now(change: ClusterDifference) -> list[Member]:
    """Picks what to replace now: one member at a time, and a control node only if the control plane is not busy."""
    current = change.current
    if halfway := [member for member in change.replaced if not current.is_settled(member)]:
        return halfway
    busy = (
        any(member.is_control for member in (*change.joining, *change.removed))
        or any(member.is_etcd and member.restart != change.new[member.name].restart for member in change.staying)
        or change.new_version
        or change.gains_address
        or change.variables_that("roll")
    )
    return [member for member in change.replaced if not (busy and member.is_control)][:1]


def consequences(current: ClusterState, desired: ClusterState, updates: int, *, resumed: bool) -> list[str]:
    """Says in words what a plan destroys."""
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
