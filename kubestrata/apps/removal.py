"""What would be lost with a namespace or a CRD."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

from kubestrata.apps.ownership import annotations, release_of
from kubestrata.base.data import Object, listed
from kubestrata.kube.live import LiveObjects, Served
from kubestrata.spec.declare.model import address_of

_DERIVED = frozenset({"Event", "Endpoints", "EndpointSlice", "Lease"})
_IN_EVERY_NAMESPACE = frozenset({("ServiceAccount", "default"), ("ConfigMap", "kube-root-ca.crt")})
_SHOWN = 5


@dataclass(frozen=True)
class Removal:
    live: LiveObjects
    ours: Collection[str]
    """The addresses of the objects and releases that this stack deletes by itself."""
    allowed: Collection[str]

    @cached_property
    def _kinds(self) -> list[Served]:
        return list(self.live.all_kinds())

    def objection(self, address: str) -> str:
        if address in self.allowed or not (lost := sorted(self._lost_with(address))):
            return ""
        return (
            f"deleting {address} would also delete {listed(lost, _SHOWN)}. "
            f"Keep it in the file, move those away, or consent with `apps.allow_delete: [{address}]`."
        )

    def _lost_with(self, address: str) -> Iterator[str]:
        kind, _, name = address.partition("/")
        namespace = name if kind == "namespace" else None
        for served in self._kinds:
            inside = served.namespaced if namespace else f"{served.plural}.{served.group}" == name
            if inside and {"list", "delete"} <= set(served.verbs) and served.kind not in _DERIVED:
                found = self.live.listing(served, namespace)
                yield from (address_of(each) for each in found if self._matters(each, inside_namespace=bool(namespace)))

    def _matters(self, found: Object, *, inside_namespace: bool) -> bool:
        metadata, marks = found["metadata"], annotations(found)
        if metadata.get("deletionTimestamp"):
            return False
        if found["kind"] == "PersistentVolumeClaim":
            return True
        if address_of(found) in self.ours or (found["kind"], metadata["name"]) in _IN_EVERY_NAMESPACE:
            return False
        if inside_namespace and (metadata.get("ownerReferences") or "helm.sh/hook" in marks):
            return False  # its owner is judged instead, and a hook is a leftover of its release
        labels = metadata.get("labels") or {}
        if labels.get("owner") == "helm":
            return f"release/{metadata.get('namespace')}/{labels.get('name')}" not in self.ours
        return release_of(found) not in self.ours or marks.get("helm.sh/resource-policy") == "keep"
