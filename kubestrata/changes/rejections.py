"""Tells the rejections that would stop the update from those that an earlier step of the same update may lift."""

from collections.abc import Iterator

from kubestrata.base.data import dig
from kubestrata.base.errors import Fault
from kubestrata.base.masking import Masker
from kubestrata.changes.entry import Entry, Ground
from kubestrata.spec.declare.model import CRD, group_of


def faults(ground: Ground, entries: list[Entry], masker: Masker) -> Iterator[Fault]:
    """Yields the rejections that hold. The others become their entries' `unknown`."""
    declared = ground.survey.declared
    changed = {each.address: each for each in entries if each.action in ("create", "update", "replace", "run")}
    groups = {
        dig(each.after, "spec", "group"): each.address for each in changed.values() if dig(each.after, "kind") == CRD
    }
    for entry in entries:
        tried, owner = entry.tried, entry.release or entry.address
        entry.unknown = entry.unknown or masker.message(tried.unknown)
        if not tried.rejection:
            continue
        lifter = groups.get(group_of(entry.after)) if entry.after else None
        if tried.may_pass and not lifter:
            ahead = (
                each
                for each in declared.needs.get(owner, ())
                if each in changed and (each.startswith("release/") or entry.address.startswith("patch/"))
            )
            named = (
                each
                for each in changed
                if each != entry.address
                and not each.startswith("release/")
                and _names(tried.rejection, each, entry.address)
            )
            lifter = next(ahead, None) or next(named, None) or next(iter(ground.spec.apps.python), None)
        if lifter:
            entry.unknown = f"it cannot be tried before {lifter} is applied"
            continue
        said = masker.message(tried.rejection).rstrip(".")
        if "can not be less than" in said:
            said += f". Declare {dig(entry.live, 'spec', 'resources', 'requests', 'storage')}"
        message = f"{entry.address}: {said}."
        if (item := declared.objects.get(owner)) and item.place:
            yield Fault((), message, item.place)
        else:
            yield ground.spec.fault(item.key if item else declared.releases[owner].key, message)


def _names(message: str, other: str, address: str) -> bool:
    """Whether the server's message speaks of the other object, and not merely of this one under the same name."""
    kind, name = other.partition("/")[0], other.rpartition("/")[2]
    if name in address.split("/"):
        return f'{kind} "{name}"' in message.lower() or f'{kind}s "{name}"' in message.lower()
    return name in message
