"""The result of expanding a cluster's `apps:` section: objects, releases and the order between them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from kubestrata.base.data import Object
from kubestrata.base.errors import Fault, KeyPath, dotted
from kubestrata.spec.apps import Release

SYSTEM_NAMESPACES = frozenset({"default", "kube-system", "kube-public", "kube-node-lease"})
CRD = "CustomResourceDefinition"
RBAC = "rbac.authorization.k8s.io"


def group_of(body: Mapping[str, Any]) -> str:
    return str(body["apiVersion"]).rpartition("/")[0]


def address_of(body: Mapping[str, Any]) -> str:
    """Returns `kind/namespace/name`. A third-party kind includes its API group, since two groups may share a kind."""
    group, metadata = group_of(body), body["metadata"]
    kind = f"{body['kind']}.{group}" if "." in group and not group.endswith(".k8s.io") else body["kind"]
    return "/".join(filter(None, (kind.lower(), metadata.get("namespace"), metadata["name"])))


def make(api_version: str, kind: str, name: str, namespace: str | None = None, **fields: Any) -> Object:
    """Builds a Kubernetes object. `labels` and `annotations` go into its metadata, and empty fields are left out."""
    metadata = {
        "name": name,
        "namespace": namespace,
        **{key: fields.pop(key, None) for key in ("labels", "annotations")},
    }
    return {"apiVersion": api_version, "kind": kind, "metadata": present(**metadata), **present(**fields)}


def present(**fields: Any) -> Object:
    return {key: list(value) if isinstance(value, tuple) else value for key, value in fields.items() if value}


@dataclass(frozen=True)
class Item:
    """One Kubernetes object, with `${secret.KEY}` still in it."""

    body: Object
    key: KeyPath
    """Where the file declares it."""
    patch: bool = False
    """Someone else owns the object, and `body` holds only our fields."""
    if_missing: bool = False
    """The namespace is needed but not declared, so an existing one that someone else made is accepted."""
    wait: bool = True
    wait_for: str | None = None
    timeout: int | None = None
    place: str = field(default="", compare=False)
    """The file and line of an object that comes from a file of its own."""

    @property
    def address(self) -> str:
        return f"patch/{address_of(self.body)}" if self.patch else address_of(self.body)

    @property
    def token(self) -> str:
        """Its type in Pulumi."""
        version = self.body["apiVersion"]
        return f"kubernetes:{version if '/' in version else f'core/{version}'}:{self.kind}{'Patch' * self.patch}"

    @property
    def kind(self) -> str:
        return str(self.body["kind"])

    @property
    def name(self) -> str:
        return str(self.body["metadata"]["name"])

    @property
    def namespace(self) -> str | None:
        namespace: str | None = self.body["metadata"].get("namespace")
        return namespace


@dataclass(frozen=True)
class HelmRelease:
    """A release with its catalog entry and its values merged in."""

    name: str
    namespace: str
    chart: str
    settings: Release
    values: Object
    key: KeyPath
    whole_numbers: tuple[str, ...] = ()
    """The entries of `set` that are whole numbers, as `KEY=VALUE`. Helm reads any other number as a float."""

    @property
    def address(self) -> str:
        return f"release/{self.namespace}/{self.name}"

    @property
    def is_local(self) -> bool:
        return self.chart.startswith(("./", "../"))


@dataclass
class Declared:
    objects: dict[str, Item] = field(default_factory=dict)
    releases: dict[str, HelmRelease] = field(default_factory=dict)
    needs: dict[str, set[str]] = field(default_factory=dict)
    """Maps each address to those that are applied before it. Every key comes after all the addresses that it needs."""
    faults: list[Fault] = field(default_factory=list)

    def add(self, entry: Item | HelmRelease) -> None:
        if other := self.objects.get(entry.address) or self.releases.get(entry.address):
            self.fault(entry.key, f"{entry.address} is also declared at {dotted(other.key)}. Keep one of the two.")
        elif isinstance(entry, Item):
            self.objects[entry.address] = entry
        else:
            self.releases[entry.address] = entry

    def need_namespace(self, name: str, key: KeyPath) -> None:
        if name not in SYSTEM_NAMESPACES and f"namespace/{name}" not in self.objects:
            self.add(Item(make("v1", "Namespace", name), key, if_missing=True))

    def fault(self, key: KeyPath, message: str) -> None:
        self.faults.append(Fault(key, message))
