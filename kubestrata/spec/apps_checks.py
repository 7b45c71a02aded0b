"""Faults in the `apps:` section that no single key shows."""

from collections.abc import Iterator
from pathlib import Path

from kubestrata.base.errors import Fault
from kubestrata.spec.apps import Apps
from kubestrata.spec.base import nearest
from kubestrata.spec.declare.model import GUARDED, Declared
from kubestrata.spec.declare.section import declare
from kubestrata.spec.files import missing_files
from kubestrata.spec.strings import Scope, secret_keys, secret_references

_SECRET_PLACES = {("namespaces", "secrets"), ("manifests", "objects"), ("manifests", "patches")}


def check_apps(apps: Apps, root: Path, scope: Scope, declared: Declared | None = None) -> Iterator[Fault]:
    yield from missing_files(root, ("apps", "python"), apps.python)
    declared = declared or declare(apps, root, scope, ordered=False)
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
    for index, address in enumerate(apps.allow_delete):
        if not address.startswith(GUARDED):
            yield Fault(
                ("apps", "allow_delete", index), f"must start with {' or '.join(GUARDED)}. Nothing else needs it."
            )


def apps_secret_keys(apps: Apps, root: Path, scope: Scope, declared: Declared | None = None) -> set[str]:
    """The secrets that the apps stack needs."""
    declared = declared or declare(apps, root, scope, ordered=False)
    releases = [(each.values, each.settings.username, each.settings.password) for each in declared.releases.values()]
    return secret_keys([releases, [item.body for item in declared.objects.values()]])
