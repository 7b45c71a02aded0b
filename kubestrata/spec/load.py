"""Loads a cluster's file into a `Spec`, or raises every fault that it has."""

from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BeforeValidator, Field, TypeAdapter

from kubestrata.base.errors import Fault, KeyPath, SpecError
from kubestrata.base.secrets import Secrets
from kubestrata.spec import documents, traps
from kubestrata.spec.apps import Apps
from kubestrata.spec.base import DnsLabel, Model, Text, bounded_hints
from kubestrata.spec.cluster import Cluster
from kubestrata.spec.cluster_checks import check_cluster
from kubestrata.spec.declare.model import Declared
from kubestrata.spec.declare.section import apps_secret_keys, check_apps, declare
from kubestrata.spec.drift import Drift
from kubestrata.spec.files import read_group_vars, read_public_keys
from kubestrata.spec.kubespray.addresses import doubts
from kubestrata.spec.nodes import Node, expand
from kubestrata.spec.project import Project
from kubestrata.spec.reader import Located, collector_paused
from kubestrata.spec.secrets import Provided, SecretSources, seal
from kubestrata.spec.strings import Scope, secret_keys
from kubestrata.spec.vms.checks import check_machines

FORMAT = 1
Layer = Literal["cluster", "apps"]
LAYERS: tuple[Layer, ...] = ("cluster", "apps")
T = TypeVar("T")


def _known_format(value: Any) -> int:
    if str(value) != str(FORMAT):
        raise ValueError(f"this release reads format {FORMAT}, not {value}. Upgrade kubestrata for a newer format.")
    return FORMAT


class Header(Model):
    format: Annotated[Literal[1], BeforeValidator(_known_format)] = 1
    """The version of this file's format."""
    name: DnsLabel | None = None
    """The cluster's name, which starts its stacks' names. Defaults to the file's name."""
    original_name: DnsLabel | None = None
    """The name from before a `rename`. Marks in the cluster, backups and `${cluster.name}` keep it."""
    extends: tuple[str, ...] = ()
    """Files or patterns that this one is merged over: mappings merge, lists replace, null removes."""
    vars: dict[str, Text] = {}
    """Values for `${var.NAME}`."""
    cluster: Any = None
    apps: Any = None
    drift: Any = None
    secrets: Any = None


class ClusterFile(Header):
    """A kubestrata cluster file."""

    cluster: Cluster = Field(default_factory=Cluster)
    apps: Apps = Field(default_factory=Apps)
    drift: Drift = Field(default_factory=Drift)
    secrets: SecretSources = Field(default_factory=SecretSources)


@dataclass(frozen=True)
class Spec:
    """A valid cluster file. Public keys and a `group_vars` folder are read in; `${secret.KEY}` is left as it is."""

    name: str
    root: Path
    scope: Scope
    cluster: Cluster
    nodes: tuple[Node, ...]
    apps: Apps
    drift: Drift = field(default_factory=Drift)
    document: Located | None = field(default=None, repr=False, compare=False)
    sources: SecretSources = field(default_factory=SecretSources)

    @property
    def original_name(self) -> str:
        """The name that stays through a `rename`. All that is saved or marked has this one, but for the stacks."""
        return self.scope.cluster

    def fault(self, key: KeyPath, message: str) -> Fault:
        """A fault that only a look at the cluster could find, with the file and line of its key."""
        return self.document.locate(Fault(key, message)) if self.document else Fault(key, message)

    @property
    def warnings(self) -> tuple[Fault, ...]:
        """Warnings about values that are valid, but may not be what the author meant."""
        return tuple(dict.fromkeys(self.scope.warnings))

    @cached_property
    def declared(self) -> Declared:
        """The objects and releases that `apps` declares, unordered. The value is shared, so never change it."""
        return declare(self.apps, self.root, self.scope, ordered=False)

    def declare_in_order(self) -> Declared:
        """Returns what `declared` does, but with `needs` filled in and as a new value that the caller may change."""
        return declare(self.apps, self.root, self.scope)

    @property
    def has_kubernetes(self) -> bool:
        return self.cluster.kubeconfig is not None or any(node.roles for node in self.nodes)

    def stack(self, layer: Layer) -> str:
        return f"{self.name}-{layer}"

    @cached_property
    def provided(self) -> Provided:
        """The secrets of `secrets:`, and of the encrypted files that the apps name."""
        return Provided(self.root, self.scope.sealed, self.sources.commands)

    def secrets(self, stored: Mapping[str, str] | None = None, *, has_cli: bool = True) -> Secrets:
        """`stored` are a stack's own."""
        layers: list[Any] = [{} if stored is None else stored, self.provided]
        return Secrets(self.name, ChainMap(*layers), has_cli, self.original_name)

    def secret_keys(self, layer: Layer) -> set[str]:
        if layer == "cluster":
            return secret_keys(self.cluster)
        return apps_secret_keys(self.declared)


def load(project: Project, name: str, settings: Sequence[str] = ()) -> Spec:
    """The named cluster, with `KEY=VALUE` settings laid over its file."""
    spec = load_file(project.root, project.cluster_file(name), settings)
    if spec.original_name not in (spec.name, project.original_name(name)):
        raise SpecError([spec.fault(("original_name",), "belongs in the cluster's own file. Move it there.")])
    return spec


@collector_paused()
def load_file(root: Path, file: str, settings: Sequence[str] = ()) -> Spec:
    warnings: list[Fault] = []
    document = documents.read_extended(root, file, warnings)
    for setting in settings:
        document = replace(documents.merge(document, documents.override(setting)), file=file)
    return load_document(root, document, Path(file).stem, warnings)


@collector_paused()
@bounded_hints()
def load_document(root: Path, document: Located, default_name: str, earlier: Sequence[Fault] = ()) -> Spec:
    """`earlier` are the warnings from reading it."""
    file, warnings, faults = document.file, list(earlier), list[Fault]()
    header = documents.validate(Header.model_validate, document, faults)
    name = header and documents.validate(
        TypeAdapter(DnsLabel).validate_python, Located(header.name or default_name, file, 1), faults, ("name",)
    )
    if not header or not name:
        raise SpecError(faults)

    def section(key: str, scope: Scope) -> Located:
        node = scope.substitute(document.child(key) or Located(None, file, 1), faults, (key,))
        warnings.extend(traps.in_section(node, (key,)))
        return node

    def attempt(read: Callable[[], T], fallback: T) -> T:
        try:
            return read()
        except SpecError as error:
            faults.extend(error.faults)
            return fallback

    def check(found: Iterable[Fault]) -> None:
        attempt(lambda: faults.extend(found), None)

    original = header.original_name or name
    scope = Scope(original, section("vars", Scope(original, {})).plain() or {}, warnings)
    cluster = documents.validate(Cluster.model_validate, section("cluster", scope), faults, ("cluster",))
    apps = documents.validate(Apps.model_validate, section("apps", scope), faults, ("apps",))
    drift = documents.validate(Drift.model_validate, section("drift", scope), faults, ("drift",))
    sources = documents.validate(SecretSources.model_validate, section("secrets", scope), faults, ("secrets",))
    check(seal(sources := sources or SecretSources(), root, scope.sealed))
    nodes: tuple[Node, ...] = ()
    if cluster:
        cluster = attempt(partial(_with_public_keys, cluster, root), cluster)
        cluster = attempt(partial(_with_group_vars, cluster, root, scope), cluster)
        cluster = _with_plain_version(cluster)
        nodes = expand(cluster, faults)
        check(check_cluster(cluster, nodes, root))
        check(check_machines(cluster, nodes, root))
        warnings.extend(map(document.locate, doubts(cluster, nodes)))
    # A section that is not valid has left a fault, so a spec with an empty one in its place is never returned.
    spec = Spec(name, root, scope, cluster or Cluster(), nodes, apps or Apps(), drift or Drift(), document, sources)
    if apps:
        check(check_apps(apps, root, attempt(lambda: spec.declared, Declared())))
    if drift and nodes and not spec.has_kubernetes and spec.apps.model_fields_set:
        faults.append(Fault(("apps",), "needs a cluster, and no node has a role. Add roles, or remove apps."))
    if not faults:
        return spec
    raise SpecError(sorted(map(document.locate, faults), key=lambda fault: (fault.file, fault.line)))


def _with_public_keys(cluster: Cluster, root: Path) -> Cluster:
    if not cluster.ssh.public_keys:
        return cluster
    ssh = cluster.ssh.model_copy(update={"public_keys": read_public_keys(root, cluster.ssh.public_keys)})
    return cluster.model_copy(update={"ssh": ssh})


def _with_plain_version(cluster: Cluster) -> Cluster:
    """Drops the v from a kube_version such as v1.35.8. Older inventories have it, and kubespray no longer takes it."""

    def plain(values: dict[str, Any]) -> dict[str, Any]:
        repeated = values.get("kube_version") == f"v{cluster.kubernetes_version}"
        return values | {"kube_version": cluster.kubernetes_version} if repeated else values

    source = cluster.kubespray
    update: dict[str, Any] = {"extra_vars": plain(source.extra_vars)}
    if source.groups:
        update["group_vars"] = {group: plain(values) for group, values in source.groups.items()}
    update = {key: value for key, value in update.items() if value != getattr(source, key)}
    return cluster.model_copy(update={"kubespray": source.model_copy(update=update)}) if update else cluster


def _with_group_vars(cluster: Cluster, root: Path, scope: Scope) -> Cluster:
    folder = cluster.kubespray.group_vars
    if not isinstance(folder, str):
        return cluster
    kubespray = cluster.kubespray.model_copy(update={"group_vars": read_group_vars(root, folder, scope)})
    return cluster.model_copy(update={"kubespray": kubespray})
