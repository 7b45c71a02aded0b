"""Turns an entry of `apps.releases` into a Helm release, merging in its catalog entry and its values files."""

from collections.abc import Iterator
from pathlib import Path

from kubestrata.base.data import Object
from kubestrata.base.errors import Fault, KeyPath, SpecError
from kubestrata.spec import sops
from kubestrata.spec.apps import Release, ServiceAccount
from kubestrata.spec.base import nearest
from kubestrata.spec.declare.catalog import Catalog
from kubestrata.spec.declare.model import Declared, HelmRelease
from kubestrata.spec.declare.namespaces import declare_account
from kubestrata.spec.declare.values import merge, whole_numbers, with_key
from kubestrata.spec.documents import is_file
from kubestrata.spec.files import missing_files, read_mapping
from kubestrata.spec.strings import SECRET, secret_references

_REMOTE_KEYS = ("repository", "version", "username", "password", "ca_file", "plain_http")
_MAX_NAME = 53


def declare_release(declared: Declared, title: str, entry: Release, catalog: Catalog) -> None:
    key = ("apps", "releases", title)
    source = entry.catalog or title
    if source not in catalog.entries and (entry.catalog or not (entry.chart or entry.repository)):
        hint = nearest(source, catalog.entries) or " Add it there, or give chart, or repository and version."
        raise SpecError([Fault(key, f"{source} is not in catalog/charts.yaml.{hint}")])
    settings = Release().overridden(catalog.entry(source)).overridden(entry)
    name = settings.name or title
    values = _values(declared, key, name, settings, catalog.values(source), catalog)
    numbers = tuple(whole_numbers(values, settings.set))
    release = HelmRelease(name, settings.namespace or "", settings.chart or source, settings, values, key, numbers)
    for field, message in _problems(release, entry, catalog.root):
        declared.fault((*key, field), message)
    if not settings.namespace:
        return
    declared.add(release)
    if identity := settings.service_account:
        account = ServiceAccount(labels=identity.labels, annotations=identity.annotations)
        declare_account(declared, release.namespace, identity.name or name, account, (*key, "service_account"))


def _values(declared: Declared, key: KeyPath, name: str, settings: Release, values: Object, catalog: Catalog) -> Object:
    def assign(place: KeyPath, dotted: str, value: object) -> Object:
        try:
            return with_key(values, dotted, value)
        except ValueError as error:
            declared.fault((*key, *place), str(error))
            return values

    if identity := settings.service_account:
        for field, value in {"create": False, "name": identity.name or name}.items():
            values = assign(("service_account", "values_key"), f"{identity.values_key}.{field}", value)
    declared.faults += missing_files(catalog.root, (*key, "values_files"), settings.values_files)
    for file in settings.values_files:
        try:
            if is_file(catalog.root / file):
                values = merge(values, read_mapping(catalog.root, file, catalog.scope))
        except SpecError as error:
            declared.faults += error.faults
    values = merge(values, settings.values)
    for dotted, value in settings.set.items():
        values = assign(("set", dotted), dotted, value)
    return values


def _problems(release: HelmRelease, own: Release, root: Path) -> Iterator[tuple[str, str]]:
    settings = release.settings
    if not settings.namespace:
        yield "namespace", "is required, here or in the catalog. Add it."
    if len(release.name) > _MAX_NAME:
        yield "name", f"Helm allows {_MAX_NAME} characters in a release's name. Shorten it."
    if settings.atomic and not settings.wait:
        yield "atomic", "has to wait to see a failure. Remove it, or remove wait: false."
    for place, _ in secret_references(settings):
        if place[0] not in ("values", "set", "username", "password", "service_account"):
            yield str(place[0]), "cannot hold a secret. Secrets go in values, set, username and password."
    if not release.is_local:
        yield from _remote_problems(release, own, root)
        return
    for field in own.model_fields_set.intersection(_REMOTE_KEYS):
        yield field, "has no effect on a chart in a local folder. Remove it."
    if is_file(defaults := root / release.chart / "values.yaml") and sops.CIPHER.encode() in defaults.read_bytes():
        yield (
            "chart",
            "has values that SOPS has encrypted, and Helm would use them as they are. Move them to values_files.",
        )
    packed = release.chart.endswith(".tgz")
    if not is_file(root / release.chart if packed else root / release.chart / "Chart.yaml"):
        yield (
            "chart",
            f"{release.chart} is no .tgz file or folder with a Chart.yaml. Paths start at the project's root.",
        )


def _remote_problems(release: HelmRelease, own: Release, root: Path) -> Iterator[tuple[str, str]]:
    settings = release.settings
    whole_address = release.chart.startswith("oci://")
    if whole_address and own.repository:
        yield "repository", "has no effect beside an oci:// chart. Remove it."
    elif not whole_address and (not settings.repository or "/" in release.chart or release.chart.startswith("-")):
        yield "chart", f"{release.chart} needs a repository and a plain name. A local folder starts with ./"
        return
    if not settings.version:
        yield "version", "is required for a remote chart, or each new upload would change the cluster. Pin it."
    if bool(settings.username) != bool(settings.password):
        yield "password", "a login needs both username and password."
    if settings.password and not SECRET.fullmatch(settings.password):
        yield "password", "must not be written in the file. Use ${secret.KEY} and `kubestrata secret set`."
    if settings.ca_file and not is_file(root / settings.ca_file):
        yield "ca_file", f"{settings.ca_file} is not a file. Paths start at the project's root."
    if settings.plain_http and not (whole_address or str(settings.repository).startswith("oci://")):
        yield "plain_http", "is for OCI registries. Remove it, and start the repository with http://"
