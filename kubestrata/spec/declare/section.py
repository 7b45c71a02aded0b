"""Maps the `apps:` section, and the files that it names, to objects and releases. Offline."""

from pathlib import Path

from kubestrata.base.errors import SpecError
from kubestrata.spec.apps import Apps
from kubestrata.spec.declare.access import declare_access, role
from kubestrata.spec.declare.catalog import Catalog
from kubestrata.spec.declare.manifests import declare_manifests
from kubestrata.spec.declare.model import Declared
from kubestrata.spec.declare.namespaces import declare_namespace
from kubestrata.spec.declare.order import check_order, put_in_order
from kubestrata.spec.declare.overprovisioning import declare_overprovisioning
from kubestrata.spec.declare.releases import declare_release
from kubestrata.spec.declare.storage import declare_default_class
from kubestrata.spec.strings import Scope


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
