"""Turns the entries of `apps.manifests` into Kubernetes objects."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from kubestrata.base.data import Object
from kubestrata.base.errors import Fault, KeyPath, SpecError
from kubestrata.spec import reader, sops
from kubestrata.spec.apps import Manifest, read_object
from kubestrata.spec.declare import kustomize
from kubestrata.spec.declare.kinds import CLUSTER_SCOPED, NEED_PODS, is_built_in
from kubestrata.spec.declare.model import CRD, SYSTEM_NAMESPACES, Declared, Item, address_of, group_of
from kubestrata.spec.documents import files_of
from kubestrata.spec.reader import Located
from kubestrata.spec.strings import Scope
from kubestrata.spec.text import read_text

# The server sets these metadata fields. They appear in `kubectl get -o yaml`, but a client must not set them.
_SERVER_FIELDS = ("creationTimestamp", "generation", "managedFields", "resourceVersion", "selfLink", "uid")
_ROOT, _KUSTOMIZE = "Paths start at the project's root.", "Name its folder under kustomize."


def declare_manifests(declared: Declared, entries: Mapping[str, Manifest], root: Path, scope: Scope) -> None:
    found: list[tuple[Item, Manifest]] = []
    for title, entry in entries.items():
        key = ("apps", "manifests", title)
        if not (entry.objects or entry.files or entry.kustomize or entry.patches):
            declared.fault(key, "holds nothing. Add objects, files, kustomize or patches.")
        for place, data in _documents(declared, key, entry, root, scope):
            patch = place.key[3] == "patches"
            for body in _unlisted(data):
                if problem := object_problem(body, patch=patch):
                    declared.faults.append(replace(place, message=problem, key=() if place.file else place.key))
                else:
                    where = f"{place.file}:{place.line}" if place.line else place.file
                    found.append((Item(_cleaned(body), place.key, patch, place=where), entry))
    scopes = {defined_kind(item.body): item.body["spec"].get("scope") for item, _ in found if is_definition(item)}
    for item, entry in found:
        declared.add(_placed(item, entry, scopes.get((group_of(item.body), item.kind))))


def is_definition(item: Item) -> bool:
    return item.kind == CRD and not item.patch


def defined_kind(definition: Object) -> tuple[str, str]:
    return definition["spec"]["group"], definition["spec"]["names"]["kind"]


def _documents(
    declared: Declared, key: KeyPath, entry: Manifest, root: Path, scope: Scope
) -> Iterator[tuple[Fault, Any]]:
    """Yields each document of the entry, after an empty `Fault` that says where the document was written."""
    for field in ("objects", "patches"):
        yield from ((Fault((*key, field, index), ""), body) for index, body in enumerate(getattr(entry, field)))
    seen: set[Path] = set()
    for index, pattern in enumerate(entry.files):
        place = (*key, "files", index)
        if not (files := files_of(root, pattern)):
            declared.fault(
                place, f"{pattern} matches no file. {_KUSTOMIZE if kustomize.is_one(root, pattern) else _ROOT}"
            )
        for file in (file for file in files if root / file not in seen):
            seen.add(root / file)
            try:
                if not read_text(root, file):  # a failed export leaves it empty, which would delete its objects
                    declared.fault(place, f"{file} is empty. Restore it, or delete it if its objects should go.")
                if Path(file).name in kustomize.FILES:
                    declared.fault(place, f"{file} is no object. {_KUSTOMIZE}")
                    continue
                for number, document in enumerate(reader.read_all(root, file)):
                    yield Fault(place, "", file, document.line), _object(document, number, scope, declared.faults)
            except SpecError as error:
                declared.faults += error.faults
    for index, folder in enumerate(entry.kustomize):
        try:
            for document in kustomize.built(root, folder, (place := (*key, "kustomize", index)), scope):
                yield Fault(place, "", folder), read_object(scope.substitute(document, declared.faults).plain())
        except SpecError as error:
            declared.faults += error.faults


def _object(document: Located, number: int, scope: Scope, faults: list[Fault]) -> Any:
    if sops.is_encrypted(document):
        body = document.plain()
        if str(body.get("kind")).startswith("Sops"):  # an operator in the cluster decrypts it
            return read_object(body)
        if sops.CIPHER in str([body.get(key) for key in ("apiVersion", "kind", "metadata")]):
            problem = "has its name encrypted. Encrypt it with --encrypted-regex '^(data|stringData)$'."
            raise SpecError([Fault((), problem, document.file, document.line)])
        is_text = body.get("kind") in ("Secret", "ConfigMap")
        document = sops.with_references(document, number, scope.sealed, typed=not is_text)
    return read_object(scope.substitute(document, faults).plain())


def _unlisted(data: Any) -> list[Any]:
    is_list = isinstance(data, dict) and str(data.get("kind")).endswith("List") and isinstance(data.get("items"), list)
    return list(data["items"]) if is_list else [data]


def object_problem(body: Any, *, patch: bool) -> str:
    if not isinstance(body, dict) or not isinstance(body.get("metadata"), dict):
        return "is not a Kubernetes object. It needs apiVersion, kind and metadata."
    metadata = body["metadata"]
    for field, value, pattern in (
        ("apiVersion", body.get("apiVersion"), r"([-a-z0-9.]+/)?[a-z0-9]+"),
        ("kind", body.get("kind"), r"[A-Z][A-Za-z0-9]*"),
        ("metadata.name", metadata.get("name"), r"(?!.*::)[^/%\s]+"),
        ("metadata.namespace", metadata.get("namespace") or "default", r"[-a-z0-9]+"),
    ):
        if not isinstance(value, str) or not re.fullmatch(pattern, value):
            return f"{field} is {'missing' if value is None else f'not valid: {value!r}'}. Correct it."
    texts = {f"metadata.{field}": metadata.get(field) for field in ("labels", "annotations")}
    if body["apiVersion"] == "v1" and body["kind"] in ("ConfigMap", "Secret"):
        texts |= {field: body.get(field) for field in ("data", "stringData")}
    for field, value in texts.items():
        if value and not (isinstance(value, dict) and all(isinstance(text, str) for text in value.values())):
            return f'{field} must be a mapping of keys to text. Quote its values, and write an empty one as "".'
    if body["kind"] == CRD and not patch:
        try:
            "".join(defined_kind(body))
        except (KeyError, TypeError):
            return "a CustomResourceDefinition needs spec.group and spec.names.kind."
    return ""


def _cleaned(body: Object) -> Object:
    metadata = {key: value for key, value in body["metadata"].items() if value and key not in _SERVER_FIELDS}
    return {key: value for key, value in body.items() if key != "status" and value is not None} | {"metadata": metadata}


def _placed(item: Item, entry: Manifest, scope: str | None) -> Item:
    """Returns the item with its namespace settled, as that is part of its address, and the entry's wait settings."""
    built_in = is_built_in(item.body)
    metadata = item.body["metadata"]
    if scope == "Cluster" or (built_in and item.kind in CLUSTER_SCOPED):
        metadata.pop("namespace", None)
    elif built_in or scope:
        metadata.setdefault("namespace", entry.namespace or "default")
    elif entry.namespace and not re.fullmatch(r"Cluster[A-Z]\w*|\w+Class", item.kind):
        metadata.setdefault("namespace", entry.namespace)
    system = address_of(item.body) in (f"namespace/{name}" for name in SYSTEM_NAMESPACES)
    default_account = built_in and (item.kind, item.name) == ("ServiceAccount", "default")
    return replace(
        item,
        patch=item.patch or system or default_account,
        wait=entry.wait,
        wait_for=entry.wait_for if not built_in or item.kind in NEED_PODS else None,
        timeout=entry.timeout,
    )
