"""A change as plans show it, and the approval of a list of them."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

GENERATED = "[generated anew]"
"""Stands for a value that a chart makes up each time it is rendered."""


@dataclass(frozen=True)
class FieldChange:
    """Both values are plain JSON data with secrets masked, and None for what is absent."""

    field: str
    old: Any
    new: Any


@dataclass(frozen=True)
class Change:
    stack: str
    address: str
    action: str
    """One of create, update, replace, delete, adopt, forget (it stays, unmanaged) and run (a chart's hook)."""
    fields: tuple[str, ...] = ()
    diff: tuple[FieldChange, ...] = ()
    release: str | None = None
    """The address of the release that the object lies in."""
    goes_with: str | None = None
    """The address of the change that makes the cluster delete this object."""
    note: str = ""
    unknown: str = ""
    """What cannot be known about this change yet, and why."""


def outermost(changes: Sequence[Change]) -> list[Change]:
    """The changes that are not part of a release's change."""
    addresses = {each.address for each in changes}
    return [each for each in changes if each.release not in addresses]


@dataclass(frozen=True)
class Approval:
    """What someone has reviewed. It holds names, and digests of masked values."""

    changes: dict[str, dict[str, str]] = field(default_factory=dict)
    """For each change, a digest of each field."""
    steps: Sequence[str] = ()
    uncertain: Sequence[str] = ()
    """The changes that were shown as unknown, and whose content therefore may turn out otherwise."""
    open_stacks: Sequence[str] = ()
    """The stacks that could not be previewed in full. They may do what the files ask for, short of a deletion."""

    @classmethod
    def of(cls, changes: Sequence[Change], steps: Iterable[str], open_stacks: Sequence[str] = ()) -> Self:
        held: dict[str, dict[str, str]] = {}
        for each in changes:
            held.setdefault(_key(each), {}).update({} if _is_new_in_release(each) else _digests(each))
        return cls(held, list(steps), sorted({each.address for each in changes if each.unknown}), open_stacks)

    def surplus(self, changes: Iterable[Change], steps: Iterable[str] = ()) -> Iterator[str]:
        """Says what goes beyond the approval. Doing less is fine."""
        for each in changes:
            held, takes_away = self.changes.get(_key(each)), each.action in ("delete", "replace")
            if not takes_away and (each.stack in self.open_stacks or each.release in self.uncertain):
                continue
            if held is None:
                yield f"it did not hold: {each.action} {each.address}"
            elif not _is_new_in_release(each) and each.address not in self.uncertain:
                more = [name for name, digest in _digests(each).items() if held.get(name) != digest]
                yield from [f"it did not hold: {each.action} {each.address} ({', '.join(more)})"] if more else ()
        yield from (f"it did not hold the step: {step}" for step in steps if step not in self.steps)


def _is_new_in_release(change: Change) -> bool:
    return bool(change.release) and change.action in ("create", "run")


def _key(change: Change) -> str:
    """A chart may put the time into a name, so what it creates is known by its kind."""
    name = f"{change.address.partition('/')[0]} in {change.release}" if _is_new_in_release(change) else change.address
    return f"{change.stack} {change.action} {name}"


def _digests(change: Change) -> dict[str, str]:
    """A chart may put the time into a value too. So its objects' values are held by the release's chart and values."""
    values = {each.field: None if change.release else [each.old, each.new] for each in change.diff}
    texts = {name: json.dumps(pair, sort_keys=True) for name, pair in (dict.fromkeys(change.fields) | values).items()}
    return {name: hashlib.sha256(text.encode()).hexdigest()[:12] for name, text in texts.items()}
