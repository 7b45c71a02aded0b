"""Tells the rejections that would stop the update from those that an earlier step of the same update may lift."""

import re
from collections.abc import Iterator, Mapping

from kubestrata.base.data import dig
from kubestrata.base.errors import Fault
from kubestrata.base.masking import Masker
from kubestrata.changes.entry import Entry, Ground
from kubestrata.spec.declare.model import CRD, group_of


def faults(ground: Ground, entries: list[Entry], masker: Masker) -> Iterator[Fault]:
    """Yields the rejections that hold. The others become their entries' `unknown`."""
    declared = ground.survey.declared
    changed = {each.address: each for each in entries if each.action in ("create", "update", "replace", "run")}
    for entry in entries:
        tried, owner = entry.tried, entry.release or entry.address
        entry.unknown = entry.unknown or masker.message(tried.unknown)
        if not tried.rejection:
            continue
        if lifter := next(_lifters(ground, entry, changed), None):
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


def _lifters(ground: Ground, entry: Entry, changed: Mapping[str, Entry]) -> Iterator[str]:
    """Yields what comes before the entry in this update, and may make the server answer otherwise."""
    group = group_of(entry.after) if entry.after else None
    definitions = (each for each in changed.values() if dig(each.after, "kind") == CRD)
    yield from (each.address for each in definitions if dig(each.after, "spec", "group") == group)
    if not entry.tried.may_pass:
        return
    needs = sorted(changed.keys() & ground.survey.declared.needs.get(entry.release or entry.address, ()))
    yield from (each for each in needs if each.startswith("release/") or entry.address.startswith("patch/"))
    objects = (each for each in changed if each != entry.address and not each.startswith("release/"))
    yield from (each for each in objects if _names(entry.tried.rejection, each, entry.address))
    if entry.after and not ground.live.served_in_any_version(entry.after):
        yield from ground.spec.apps.python  # it may declare the CRD


def _names(message: str, other: str, address: str) -> bool:
    """Whether the server's message speaks of the other object, and not merely of this one under the same name."""
    kind, name = other.partition("/")[0], other.rpartition("/")[2]
    if name in address.split("/"):
        return f'{kind} "{name}"' in message.lower() or f'{kind}s "{name}"' in message.lower()
    return bool(re.search(rf"(?<![-\w]){re.escape(name)}(?![-\w])", message))
