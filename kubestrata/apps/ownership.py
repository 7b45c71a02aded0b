"""Checks who owns an object before it is written, since some provider versions take over any object of that name."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from kubestrata.base.data import Object
from kubestrata.helm.manifests import RELEASE, RELEASE_NAMESPACE
from kubestrata.kube.fields import writers_of
from kubestrata.kube.live import LiveObjects
from kubestrata.kube.writers import OBJECTS
from kubestrata.spec.declare.model import address_of

OWNER = "kubestrata/owner"
_GRANTS = ("Role", "ClusterRole", "RoleBinding", "ClusterRoleBinding")


def annotations(body: Mapping[str, Any]) -> dict[str, str]:
    return dict(body["metadata"].get("annotations") or {})


def release_of(found: Object) -> str | None:
    """The address of the Helm release that the object says it is part of."""
    marks = annotations(found)
    return f"release/{marks.get(RELEASE_NAMESPACE)}/{marks[RELEASE]}" if marks.get(RELEASE) else None


def was_written_by_the_provider(found: Object) -> bool:
    return any(each.manager.startswith(OBJECTS) for each in writers_of(found))


def is_in_release(found: Object, release: str) -> bool:
    """Whether the object is this release's to delete. One that a stack has adopted from it is not."""
    return release_of(found) == release and OWNER not in annotations(found)


def whose(found: Object) -> str:
    """The end of a sentence that says whose the object is, if it tells."""
    marks = annotations(found)
    if OWNER in marks:
        return f": it belongs to {marks[OWNER]}"
    return f": it is part of the Helm release {marks[RELEASE]}" if marks.get(RELEASE) else ""


def not_ours(address: str, whose: str = "") -> str:
    return (
        f"{address} exists already and is not this stack's{whose}. "
        f"Take it over with `apps.adopt: [{address}]`, or give the one in the file another name."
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

    def still_owns(self, found: Object) -> bool:
        """For an object in the state: whether it is the one that we made, and no other stack has taken it since."""
        return self.made(found) or (OWNER not in annotations(found) and was_written_by_the_provider(found))

    def may_rewrite(self, found: Object) -> bool:
        """For an object in the state and in the file. A grant that someone made anew is drift, and is put right."""
        is_a_grant = found["kind"] in _GRANTS and self.is_unclaimed(found)
        return self.still_owns(found) or is_a_grant or address_of(found) in self.adopt

    def objection(self, found: Object) -> str:
        """Returns why an object that is not in the state may not be written, or "" if it may."""
        address = address_of(found)
        if self.made(found) or address in self.adopt or address in self.matching:
            return ""
        return not_ours(address, whose(found))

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
