"""The default storage class."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from kubestrata.base.data import Object
from kubestrata.spec.declare.model import Declared, Item, make
from kubestrata.spec.declare.values import merge

CLASSES = "/apis/storage.k8s.io/v1/storageclasses"
KEY = ("apps", "default_storage_class")
_MARK = "storageclass.kubernetes.io/is-default-class"
MARKS = (_MARK, "storageclass.beta.kubernetes.io/is-default-class")


def is_default(body: Object) -> bool:
    return any(body["metadata"].get("annotations", {}).get(mark) == "true" for mark in MARKS)


def unmarked(live: Object) -> Object:
    """The patch that takes the mark off a class."""
    marks = {mark: "false" for mark in MARKS if mark == _MARK or mark in live["metadata"].get("annotations", {})}
    return make("storage.k8s.io/v1", "StorageClass", live["metadata"]["name"], annotations=marks)


def declare_default_class(declared: Declared, name: str) -> None:
    for item in declared.objects.values():
        if item.kind == "StorageClass" and item.name != name and is_default(item.body):
            declared.fault(item.key, f"marks {item.name} as the default, which is {name}. Remove that annotation.")
    _lay_over(declared, make("storage.k8s.io/v1", "StorageClass", name, annotations={_MARK: "true"}))


def _lay_over(declared: Declared, body: Object) -> None:
    patch = Item(body, KEY, patch=True)
    own = declared.objects.get(f"storageclass/{patch.name}") or declared.objects.get(patch.address) or patch
    declared.objects[own.address] = replace(own, body=merge(own.body, body))


def earlier_defaults(name: str, classes: list[Object], saved: Collection[str]) -> Iterator[Item]:
    """A patch for each other class that is marked, or that an earlier update unmarked."""
    for live in classes:
        patch = Item(unmarked(live), KEY, patch=True)
        if patch.name != name and (is_default(live) or patch.address in saved):
            yield patch
