"""Finds the objects that a preview may skip. The engine reads each object separately; this reads them in bulk."""

from collections.abc import Mapping

from kubestrata.apps.inputs import Inputs
from kubestrata.base.data import Object
from kubestrata.base.state import SavedResource, Snapshot, name_of
from kubestrata.kube.fields import differences
from kubestrata.kube.live import LiveObjects
from kubestrata.kube.reading import Reader
from kubestrata.spec.declare.model import Item

_UNSETTLED = ("delete", "initErrors", "pendingReplacement", "taint")
_ROOM = 600_000  # bytes of URNs, which are passed as arguments


def quiet_objects(snapshot: Snapshot, items: Mapping[str, Item], inputs: Inputs, live: LiveObjects) -> dict[str, str]:
    """Returns the URNs, by address, of the objects that are the same in the file, the state and the cluster."""
    saved = {each.name: each for each in snapshot.in_kubernetes}
    unchanged: dict[str, Object] = {}
    for address in saved.keys() & items.keys():
        body = inputs.of(items[address])[0]
        # A release, or an object that may be leaving, is only planned together with what depends on it.
        needs_only_objects = all(name_of(urn) in items for urn in saved[address].raw.get("dependencies") or ())
        if needs_only_objects and _is_saved_as(saved[address], items[address].token, body):
            unchanged[address] = body
    reader = Reader(live)
    reader.fetch(unchanged.values())
    quiet, room = {}, _ROOM
    for address, body in unchanged.items():
        found, urn = reader.get(body) if reader.has(body) else None, saved[address].urn
        is_same = found and not found["metadata"].get("deletionTimestamp") and not differences(body, found)
        # A comma would make the URN a list, and a star a pattern.
        if is_same and not {",", "*"} & set(urn) and (room := room - len(urn)) > 0:
            quiet[address] = urn
    return quiet


def _is_saved_as(resource: SavedResource, token: str, body: Object) -> bool:
    is_settled = not any(resource.raw.get(flag) for flag in _UNSETTLED)
    return is_settled and resource.type == token and resource.inputs == body
