"""Maps the `apps:` section, and the files that it names, to objects and releases. Offline."""

from collections.abc import Iterator
from pathlib import Path

from kubestrata.base.errors import Fault, SpecError
from kubestrata.base.selection import matches
from kubestrata.spec.apps import Apps
from kubestrata.spec.base import nearest
from kubestrata.spec.declare.access import declare_access, role
from kubestrata.spec.declare.catalog import Catalog
from kubestrata.spec.declare.manifests import declare_manifests
from kubestrata.spec.declare.model import Declared
from kubestrata.spec.declare.namespaces import declare_namespace
from kubestrata.spec.declare.order import check_order, put_in_order
from kubestrata.spec.declare.overprovisioning import declare_overprovisioning
from kubestrata.spec.declare.releases import declare_release
from kubestrata.spec.declare.storage import declare_default_class
from kubestrata.spec.files import missing_files
from kubestrata.spec.strings import Scope, secret_keys, secret_references

_SECRET_PLACES = {("namespaces", "secrets"), ("manifests", "objects"), ("manifests", "patches")}


def declare(apps: Apps, root: Path, scope: Scope, *, ordered: bool = True) -> Declared:
    """Gathers faults in the result instead of raising them. A loaded `Spec` has none.

    Without `ordered`, `needs` stays empty: it lists pairs, which can be far more than the objects.
    """
    declared = Declared()
    for name, namespace in apps.namespaces.items():
        declare_namespace(declared, name, namespace)
    for name, rules in apps.cluster_roles.items():
        declared.add(role(declared, name, None, rules, ("apps", "cluster_roles", name)))
    declare_manifests(declared, {name: entry for name, entry in apps.manifests.items() if entry.enabled}, root, scope)
    catalog = Catalog(root, scope)
    in_catalog: set[str] = set()
    for name, entry in apps.releases.items():
        try:
            if entry.enabled:
                in_catalog = in_catalog or set(catalog.entries)
                declare_release(declared, name, entry, catalog)
        except SpecError as error:
            declared.faults += error.faults
    with_releases = {release.namespace for release in declared.releases.values()}
    for name, access in apps.access.items():
        declare_access(declared, name, access, with_releases)
    for release in declared.releases.values():
        declared.need_namespace(release.namespace, (*release.key, "namespace"))
    if apps.overprovisioning:
        declare_overprovisioning(declared, apps.overprovisioning)
    if apps.default_storage_class:
        declare_default_class(declared, apps.default_storage_class)
    (put_in_order if ordered else check_order)(declared, apps, in_catalog)
    return declared


def check_apps(apps: Apps, root: Path, declared: Declared) -> Iterator[Fault]:
    """Yields the faults in `apps:` that validating each key on its own cannot find."""
    yield from missing_files(root, ("apps", "python"), apps.python)
    yield from declared.faults
    misplaced = "cannot hold a secret. Secrets go in a namespace's secrets, a release's values and an object's content."
    for key, _ in secret_references(apps, ("apps",)):
        section, field = key[1], key[3] if len(key) > 3 else None
        if section != "releases" and (section, field) not in _SECRET_PLACES:
            yield Fault(key, misplaced)
    for item in declared.objects.values():
        if item.key[1] in ("manifests", "releases") and secret_keys(item.body["metadata"]):
            yield Fault(item.key, f"the metadata of {item.address} {misplaced}")
    known = {*declared.objects, *declared.releases}
    for index, address in enumerate(apps.adopt):
        if address not in known and not declared.faults:
            hint = nearest(address, known) or " Declare it, or remove this entry."
            yield Fault(("apps", "adopt", index), f"{address} is not declared.{hint}")
    for index, pattern in enumerate(apps.forget):
        if declares := sorted(address for address in known if matches(pattern, address)):
            problem = f"{declares[0]} is still declared. Take it out of the file, and it stays running."
            yield Fault(("apps", "forget", index), problem)
    for index, address in enumerate(apps.allow_delete):
        if "*" in address or address in apps.protect:
            problem = (
                "is under protect too. Keep one of the two" if "*" not in address else "is a pattern. Name each thing"
            )
            yield Fault(("apps", "allow_delete", index), f"{address} {problem}.")


def apps_secret_keys(declared: Declared) -> set[str]:
    """The secrets that the apps stack needs."""
    releases = [(each.values, each.settings.username, each.settings.password) for each in declared.releases.values()]
    return secret_keys([releases, [item.body for item in declared.objects.values()]])
