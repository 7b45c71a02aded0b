"""Fills a draft's `apps:` from the state's resources and Tofu's Helm catalog."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from kubestrata.importing.apps.catalog import TofuCatalog
from kubestrata.importing.apps.helm import FoundRelease, find_release
from kubestrata.importing.apps.objects import Found, find_object, is_object
from kubestrata.importing.apps.placement import place_objects
from kubestrata.importing.apps.releases import ReleaseImport
from kubestrata.importing.draft import Draft, NotTaken, TofuResource
from kubestrata.importing.texts import written
from kubestrata.spec.apps import Release
from kubestrata.spec.declare.model import present
from kubestrata.spec.declare.values import merge

_RELEASE = "helm_release"


def is_app(resource: TofuResource) -> bool:
    return resource.type == _RELEASE or is_object(resource)


def import_apps(draft: Draft, resources: Sequence[TofuResource], catalog: TofuCatalog | None = None) -> None:
    objects: dict[str, Found] = {}
    releases: dict[tuple[str, str], FoundRelease] = {}
    for resource in resources:
        with _left_if_need_be(draft, resource):
            if resource.type == _RELEASE:
                _add_release(releases, find_release(resource, draft.root))
            else:
                _add_object(draft, objects, find_object(resource))
    place_objects(draft, objects)
    from_state = any(resource.type == _RELEASE for resource in resources)
    if releases or catalog:
        ReleaseImport(draft, catalog).place(list(releases.values()), from_state=from_state)
    if draft.apps:
        order = ("namespaces", "cluster_roles", "access", "releases", "manifests")
        draft.apps = {"adopted": True} | present(**{section: draft.apps.get(section) for section in order})


@contextmanager
def _left_if_need_be(draft: Draft, resource: TofuResource) -> Iterator[None]:
    try:
        yield
    except NotTaken as reason:
        draft.left.append((resource.address, str(reason)))
    except (LookupError, TypeError, AttributeError, ValueError):
        draft.left.append((resource.address, "has attributes that no known provider writes. Declare it by hand."))


def _add_object(draft: Draft, objects: dict[str, Found], found: Found) -> None:
    before = objects.get(found.address)
    if before and not found.patch:
        raise NotTaken(f"is the same object as {before.resource.address}. Remove it from Tofu's state as well.")
    body = written(found.body, draft, found.body["metadata"]["name"])
    objects[found.address] = replace(before, body=merge(before.body, body)) if before else replace(found, body=body)
    draft.taken.append(found.resource)


def _add_release(releases: dict[tuple[str, str], FoundRelease], found: FoundRelease) -> None:
    Release.model_validate({"name": found.name, "namespace": found.namespace} | found.settings)
    if not isinstance(found.chart, str) or not found.name:
        raise TypeError
    if "://" in (address := found.source.get("repository", "oci://")) and not address.startswith(("http", "oci")):
        raise NotTaken(f"comes from {address}, which needs a plugin of Helm's. Declare it with a local chart.")
    Release.model_validate(found.source)
    if before := releases.get((found.namespace, found.name)):
        raise NotTaken(f"is the same release as {before.resource.address}. Remove it from Tofu's state as well.")
    releases[found.namespace, found.name] = found
