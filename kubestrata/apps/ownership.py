"""Checks who owns an object before it is written, since some provider versions take over any object of that name."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from kubestrata.base.data import Object
from kubestrata.kube.live import LiveObjects
from kubestrata.spec.declare.model import address_of

OWNER = "kubestrata/owner"
RELEASE, RELEASE_NAMESPACE = "meta.helm.sh/release-name", "meta.helm.sh/release-namespace"


def annotations(body: Mapping[str, Any]) -> dict[str, str]:
    return dict(body["metadata"].get("annotations") or {})


def release_of(found: Object) -> str | None:
    """The address of the Helm release that the object says it is part of."""
    marks = annotations(found)
    return f"release/{marks.get(RELEASE_NAMESPACE)}/{marks[RELEASE]}" if marks.get(RELEASE) else None


def not_ours(address: str, whose: str = "") -> str:
    return (
        f"{address} exists already and is not this stack's{whose}. "
        f"Rename or remove it in the file, or take it over with `apps.adopt: [{address}]`."
    )


@dataclass(frozen=True)
class Ownership:
    owner: str
    """`project/cluster`, which marks everything that the stack makes."""
    adopt: Collection[str]
    matching: set[str] = field(default_factory=set)
    """The addresses that `apps.adopted` takes over because they were found to match the file."""

    def made(self, found: Object) -> bool:
        return annotations(found).get(OWNER) == self.owner

    def objection(self, found: Object) -> str:
        """Returns why an object that is not in the state may not be written, or "" if it may."""
        address, marks = address_of(found), annotations(found)
        if self.made(found) or address in self.adopt or address in self.matching:
            return ""
        if release := marks.get(RELEASE):
            return not_ours(address, f": it is part of the Helm release {release}")
        return not_ours(address, f": it belongs to {marks[OWNER]}" if OWNER in marks else "")

    def is_unclaimed(self, found: Object) -> bool:
        """Whether the object is marked as belonging to neither a Helm release nor a stack."""
        return annotations(found).keys().isdisjoint((OWNER, RELEASE))

    def objection_now(self, live: LiveObjects, body: Mapping[str, Any]) -> str:
        found = live.find(body)
        return self.objection(found) if found else ""


def scope_objection(live: LiveObjects, body: Mapping[str, Any], *, insist: bool = False) -> str:
    """Objects to a wrong scope, which would give one object two addresses: correcting the file would delete it."""
    served = live.served(body, insist=insist)
    if served is None or served.namespaced == bool(body["metadata"].get("namespace")):
        return ""
    if served.namespaced:
        return f"{address_of(body)} needs a namespace. Give it metadata.namespace."
    return f"{address_of(body)} is cluster-wide. Take its namespace away, or move it to a manifest without one."
