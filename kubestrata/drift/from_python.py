"""The Kubernetes resources of the user's own Python, which are known only from the state."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from kubestrata.drift.applied import Applied
from kubestrata.engine.backend import Resource, holds_a_secret, opened
from kubestrata.spec.declare.model import Object, address_of

PYTHON = "python/"
"""Starts their keys in `Applied.objects`."""


def made_by_python(outputs: Iterable[Object]) -> Iterator[str]:
    """The addresses of the objects and releases that resources with these outputs stand for."""
    for each in outputs:
        if each.get("metadata") and each.get("kind"):
            yield address_of(each)
        elif "chart" in each and each.get("name"):
            yield f"release/{each.get('namespace') or 'default'}/{each['name']}"


def with_python_objects(applied: Applied, resources: Iterable[Resource]) -> Applied:
    """Those in this cluster, with the fields that they declare."""
    objects, with_secrets = dict(applied.objects), list(applied.with_secrets)
    for each in resources:
        body = opened(each.get("inputs") or {})
        is_here = each.get("provider", "").rpartition("::")[0].endswith("::pulumi:providers:kubernetes::cluster")
        if is_here and not each.get("external") and "kind" in body and "name" in (body.get("metadata") or {}):
            objects[key := PYTHON + each["urn"]] = body
            with_secrets += [key] * holds_a_secret(each["inputs"])
    return replace(applied, objects=objects, with_secrets=with_secrets)
