"""The objects in a manifest that Helm rendered."""

import re
from collections.abc import Iterator
from typing import Any

import yaml

from kubestrata.base.data import Object
from kubestrata.kube.live import LiveObjects
from kubestrata.spec.declare.kinds import CLUSTER_SCOPED
from kubestrata.spec.declare.values import merge
from kubestrata.spec.reader import TAG

RELEASE, RELEASE_NAMESPACE = "meta.helm.sh/release-name", "meta.helm.sh/release-namespace"
HOOK, POLICY = "helm.sh/hook", "helm.sh/resource-policy"
_Base: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class _ManifestLoader(_Base):  # type: ignore[misc]
    """Reads as Kubernetes does: dates, `=` and 12:30 are text, 1e3 is a number, and every key is text."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Object:
        pairs = super().construct_mapping(node, deep).items()
        return {str(key).lower() if isinstance(key, bool) else str(key): value for key, value in pairs}

    def resolve(self, kind: type, value: Any, implicit: Any) -> str:
        tag: str = super().resolve(kind, value, implicit)
        if kind is not yaml.ScalarNode or not implicit[0]:
            return tag
        if tag in (f"{TAG}timestamp", f"{TAG}value") or ":" in value:
            return f"{TAG}str"
        return f"{TAG}float" if re.fullmatch(r"[-+]?\d+(\.\d*)?[eE][-+]?\d{1,2}", value) else tag


def objects_in(manifest: str | bytes, namespace: str, live: LiveObjects | None) -> Iterator[Object]:
    """Yields the manifest's objects, each with the namespace that Helm gave it. Raises yaml.YAMLError."""
    for document in yaml.load_all(manifest, _ManifestLoader):
        is_list = isinstance(document, dict) and str(document.get("kind")).endswith("List") and "items" in document
        for body in document["items"] or () if is_list else [document]:
            if (
                isinstance(body, dict)
                and {"apiVersion", "kind"} <= body.keys()
                and (body.get("metadata") or {}).get("name")
            ):
                metadata = {key: value for key, value in body["metadata"].items() if key != "namespace"}
                served = live and live.served_in_any_version(body)
                if served.namespaced if served else body["kind"] not in CLUSTER_SCOPED:
                    metadata["namespace"] = str(body["metadata"].get("namespace") or namespace)
                yield body | {"metadata": metadata | {"name": str(metadata["name"])}}


def with_marks(body: Object, release: str) -> Object:
    """Adds what Helm adds to each object as it applies the manifest of the release with this address."""
    _, namespace, name = release.split("/")
    marks = {
        "labels": {"app.kubernetes.io/managed-by": "Helm"},
        "annotations": {RELEASE: name, RELEASE_NAMESPACE: namespace},
    }
    return merge(body, {"metadata": marks})
