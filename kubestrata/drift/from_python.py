"""The Kubernetes resources of the user's own Python, which are known only from the state."""

import json
from collections.abc import Iterator
from dataclasses import replace

from kubestrata.base.state import SECRET_MARK, SavedResource, Snapshot
from kubestrata.drift.applied import PYTHON, Applied
from kubestrata.spec.declare.model import address_of


def python_resources(saved: Snapshot) -> list[SavedResource]:
    """Returns the user's Kubernetes resources. Ours are named by address, so only ours have a slash in the name."""
    return [each for each in saved.in_kubernetes if "/" not in each.name]


def made_by_python(saved: Snapshot) -> Iterator[str]:
    """The addresses of the objects and releases that these resources stand for."""
    for each in (resource.outputs for resource in python_resources(saved)):
        if each.get("metadata") and each.get("kind"):
            yield address_of(each)
        elif "chart" in each and each.get("name"):
            yield f"release/{each.get('namespace') or 'default'}/{each['name']}"


def with_python_objects(applied: Applied, saved: Snapshot) -> Applied:
    """Returns `applied` plus the user's objects in this cluster, with the fields that they declare."""
    objects, with_secrets = dict(applied.objects), list(applied.with_secrets)
    for each in python_resources(saved):
        body = each.inputs
        is_here = each.raw.get("provider", "").rpartition("::")[0].endswith("::pulumi:providers:kubernetes::cluster")
        if is_here and not each.raw.get("external") and "kind" in body and "name" in (body.get("metadata") or {}):
            objects[key := PYTHON + each.urn] = body
            with_secrets += [key] * (SECRET_MARK in json.dumps(each.raw["inputs"]))
    return replace(applied, objects=objects, with_secrets=with_secrets)
