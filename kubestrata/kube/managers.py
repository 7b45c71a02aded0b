"""Takes the fields of an adopted object away from whoever wrote them before.

A field that is applied with its current value gets two managers, and would then stay when it leaves the file.
"""

from collections.abc import Iterator

from kubestrata.base.data import Object
from kubestrata.base.errors import ApiError
from kubestrata.kube.live import LiveObjects
from kubestrata.kube.writers import OBJECTS, PATCHES
from kubestrata.spec.declare.model import Item

_TRIES = 10


def become_sole_manager(live: LiveObjects, item: Item) -> None:
    """Removes other managers' claims on the item's fields, and changes no value. Call it after the apply."""
    for attempt in range(_TRIES):
        served, found = live.served(item.body), live.find(item.body)
        entries = found["metadata"].get("managedFields", []) if found else []
        if not served or not found or (kept := _without_rivals(entries, patch=item.patch)) == entries:
            return
        metadata = {"resourceVersion": found["metadata"]["resourceVersion"], "managedFields": kept}
        try:
            live.kube.patch(served.path(item.namespace, item.name), {"metadata": metadata})
            return
        except ApiError as error:
            if error.status != 409 or attempt == _TRIES - 1:
                raise


def disown(live: LiveObjects, body: Object, mark: str) -> None:
    """Takes our annotations and our claims on its fields off an object, and changes nothing else."""
    if found := live.find(body):
        entries = found["metadata"].get("managedFields") or ()
        others = [each for each in entries if not each["manager"].startswith(OBJECTS)]
        marks = [name for name in found["metadata"].get("annotations") or () if name.startswith((mark, "pulumi.com/"))]
        metadata = {"managedFields": others or [{}], "annotations": dict.fromkeys(marks)}  # [] would change nothing
        live.kube.patch(live.path_of(found), {"metadata": metadata})


def _without_rivals(entries: list[Object], *, patch: bool) -> list[Object]:
    """Returns managedFields without the managers that share our fields. For a patch, they lose only those fields."""
    # Otherwise a rival is dropped entirely, or the defaults that it owns would keep a removed container alive.
    own = [each for each in entries if each["manager"].startswith(PATCHES if patch else OBJECTS)]
    ours = {path for each in own for path in _leaves(each.get("fieldsV1") or {})}
    kept = []
    for each in entries:
        fields = each.get("fieldsV1") or {}
        is_ours = each["manager"].startswith((OBJECTS, PATCHES))
        if is_ours or each.get("subresource") or ours.isdisjoint(_leaves(fields)):
            kept.append(each)
        elif patch and (rest := _less(fields, ours, ())):
            kept.append(each | {"fieldsV1": rest})
    return kept


def _leaves(fields: Object, path: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    for key, below in fields.items():
        if below:
            yield from _leaves(below, (*path, key))
        elif key != ".":
            yield (*path, key)


def _less(fields: Object, paths: set[tuple[str, ...]], path: tuple[str, ...]) -> Object:
    inner = {key: _less(below, paths, (*path, key)) for key, below in fields.items() if (*path, key) not in paths}
    return {key: below for key, below in inner.items() if below or not fields[key]}
