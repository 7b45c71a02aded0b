"""The old and new values of what the cluster stack changes: its VMs, its nodes and kubespray's variables."""

import json
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from kubestrata.base.changes import Change, FieldChange
from kubestrata.base.data import listed, map_leaves
from kubestrata.base.finding import MASK
from kubestrata.lifecycle.difference import ClusterDifference
from kubestrata.lifecycle.state import ClusterState, Member, names
from kubestrata.runner import job

if TYPE_CHECKING:
    from kubestrata.proxmox.survey import VmSurvey

_OF_A_NODE = ("roles", "ip", "ssh_address", "port", "user", "generation", "labels", "taints", "keys", "mounts")


def vm_changes(stack: str, survey: "VmSurvey") -> Iterator[Change]:
    from kubestrata.proxmox.repairs import undone

    for name in sorted(survey.going.keys() - survey.machines.keys()):
        yield Change(stack, f"vm/{name}", "delete")
    for name, machine in survey.machines.items():
        if not machine.staying:
            old = machine.record.settings if machine.record else {}
            diff = [
                FieldChange(field, old.get(field), new)
                for field, new in machine.wanted.settings.items()
                if old.get(field) != new
            ]
            yield Change(stack, f"vm/{name}", "replace" if name in survey.going else "create", diff=tuple(diff))
            continue
        diff = [FieldChange(each.field, each.live, each.declared) for each in undone(machine)]
        parts = {
            "vm": [each for each in diff if each.field != "pool"],
            "pool": [each for each in diff if each.field == "pool"],
            "seed": list(machine.seed_changes),
        }
        yield from (Change(stack, f"{kind}/{name}", "update", diff=tuple(part)) for kind, part in parts.items() if part)


def command_change(stack: str, current: ClusterState, desired: ClusterState) -> Iterator[Change]:
    change = ClusterDifference(current, desired)
    versions = {
        "kubernetes_version": (current.version, desired.version),
        "kubespray.version": (current.release, desired.release),
    }
    diff = [FieldChange(field, old, new) for field, (old, new) in versions.items() if old != new]
    for name in change.old | change.new:
        old, new = (_node(side.get(name)) for side in (change.old, change.new))
        diff += [
            FieldChange(f"nodes.{name}.{key}", old.get(key), new.get(key))
            for key in old | new
            if old.get(key) != new.get(key)
        ]
    diff += _variables(change)
    if diff:
        yield Change(stack, job.COMMAND, "update", diff=tuple(diff))


def _node(member: Member | None) -> dict[str, Any]:
    return member.model_dump(mode="json", include=set(_OF_A_NODE), exclude_defaults=True) if member else {}


def _variables(change: ClusterDifference) -> Iterator[FieldChange]:
    """One entry for each variable, or several if the nodes differ in it. A first install shows them all."""
    members = change.staying if change.current.installed else [each for each in change.desired.members if each.roles]
    found: dict[tuple[str, str], list[Member]] = {}
    for member in members:
        old = change.current.variables(member) if change.current.installed else {}
        new = change.desired.variables(change.new[member.name])
        for name in sorted((old.keys() | new.keys()) - {"kube_version"}):
            if old.get(name) != new.get(name):
                found.setdefault((name, json.dumps([_masked(old.get(name)), _masked(new.get(name))])), []).append(
                    member
                )
    for (name, values), where in found.items():
        place = "" if len(where) == len(members) else f" on {listed(names(where))}"
        yield FieldChange(f"vars.{name}{place}", *json.loads(values))


def _masked(value: Any) -> Any:
    return map_leaves(value, lambda _, leaf: re.sub(r"<secret \w+>", MASK, leaf) if isinstance(leaf, str) else leaf)
