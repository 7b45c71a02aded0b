"""Compares the declared apps with the state and the live cluster, and refuses harmful changes. It only reads."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from kubestrata.apps.ownership import Ownership, not_ours, scope_objection
from kubestrata.apps.record import AppsRecord
from kubestrata.apps.removal import Removal
from kubestrata.base.errors import Refused
from kubestrata.helm import autoscaling
from kubestrata.helm.revisions import SIGNED, Revision, latest_revision, signature
from kubestrata.kube.live import LiveObjects, Served
from kubestrata.spec.apps import Apps
from kubestrata.spec.base import nearest
from kubestrata.spec.declare import storage
from kubestrata.spec.declare.kinds import is_built_in
from kubestrata.spec.declare.model import GUARDED, Declared, HelmRelease, Item, address_of


@dataclass
class AppsSurvey:
    live: LiveObjects
    apps: Apps
    declared: Declared
    """What the file declares. `run` removes namespaces that others provide, and adds patches the cluster needs."""
    saved: Collection[str]
    """The addresses in the state."""
    record: AppsRecord
    ownership: Ownership
    from_python: Collection[str] = ()
    """The addresses of the objects in the state that the user's Python made."""
    stand_ins: Collection[str] = ()
    """The releases in the state that the last update adopted."""
    revisions: dict[str, Revision] = field(default_factory=dict)
    autoscaled: set[str] = field(default_factory=set)
    adopted: list[str] = field(default_factory=list)
    """The addresses that exist in the cluster but not in the state, and that this update takes over."""
    notes: list[str] = field(default_factory=list)
    candidates: list[str] = field(default_factory=list)
    """The addresses that `apps.adopted` takes over if they prove to match the file."""

    @cached_property
    def removal(self) -> Removal:
        return Removal(
            self.live, {*self.saved, *self.from_python} - set(self.record.install_only), self.apps.allow_delete
        )

    @property
    def leaving(self) -> list[str]:
        return sorted(address for address in self.saved if address not in self.declared.needs)

    @property
    def absent(self) -> list[str]:
        """What the first update with `apps.adopted` would have to create."""
        if self.saved or not self.apps.adopted:
            return []
        there = {*self.adopted, *self.candidates, *self.revisions, *self.apps.adopt}
        there |= {address for address, item in self.declared.objects.items() if item.if_missing}
        return [address for address in self.declared.needs if address not in there]

    @property
    def next_record(self) -> AppsRecord:
        kept = [address for address, release in self.declared.releases.items() if release.settings.install_only]
        return AppsRecord(self.live.identity, sorted(self.declared.releases), sorted(kept))

    @property
    def needs_another_update(self) -> bool:
        """Whether a second update must follow, to replace the stand-ins of adopted releases with real releases."""
        managed = (each for each in self.declared.releases.values() if not each.settings.install_only)
        return any(map(self.needs_a_stand_in, managed))

    def run(self) -> None:
        objections = [*self._objects(), *self._storage(), *self._releases(), *self._namespaces(), *self._removals()]
        if objections:
            raise Refused(*objections)
        declared = [item.body for item in self.declared.objects.values() if item.kind == "HorizontalPodAutoscaler"]
        specs = (item.body.get("spec") for item in self.declared.objects.values())
        if any(isinstance(spec, dict) and "replicas" in spec for spec in specs):
            self.autoscaled = set(autoscaling.scaled([*declared, *self.live.kube.items(autoscaling.AUTOSCALERS)]))

    def _objects(self) -> Iterator[str]:
        new: dict[Served, dict[str, Item]] = defaultdict(dict)
        for address, item in self.declared.objects.items():
            if address in self.saved:
                continue
            if problem := scope_objection(self.live, item.body):
                yield problem
            elif (
                item.patch and address_of(item.body) in self.saved and address_of(item.body) not in self.declared.needs
            ):
                yield f"{address} patches an object that this update deletes. Keep the object, or remove the patch."
            elif item.patch and self.apps.adopted and address not in self.apps.adopt and self.live.served(item.body):
                self.candidates.append(address)
            elif not item.patch and (served := self.live.served(item.body)):
                new[served][address] = item
            elif is_built_in(item.body) and not self.live.served(item.body):
                version = item.body["apiVersion"]
                hint = nearest(item.kind, (each.kind for each in self.live.kinds(version))) or " Check its apiVersion."
                yield f"{address}: this cluster serves no {item.kind} in {version}.{hint}"
        for served, items in new.items():
            places = {item.namespace for item in items.values()}
            for found in self.live.listing(served, places.pop() if len(places) == 1 else None):
                if (address := address_of(found)) not in items:
                    continue
                if not (problem := self.ownership.objection(found)):
                    self.adopted.append(address)
                elif items[address].if_missing:
                    del self.declared.objects[address], self.declared.needs[address]
                elif self.apps.adopted and self.ownership.is_unclaimed(found):
                    self.candidates.append(address)
                else:
                    yield problem

    def _storage(self) -> Iterator[str]:
        if not (name := self.apps.default_storage_class):
            return
        classes = self.live.kube.items(storage.CLASSES)
        names = {each["metadata"]["name"] for each in classes}
        if name not in names and f"storageclass/{name}" not in self.declared.objects and not self.declared.releases:
            yield f"default_storage_class is {name}, and there is no such class. Declare it under manifests."
        chosen = {f"storageclass/{name}", f"patch/storageclass/{name}"}
        for patch in storage.earlier_defaults(name, classes, self.saved):
            own = address_of(patch.body)
            if own not in self.saved and not {own, patch.address} & self.declared.objects.keys():
                self.declared.add(patch)
                self.declared.needs[patch.address] = chosen

    def _releases(self) -> Iterator[str]:
        for address, release in self.declared.releases.items():
            if not (last := latest_revision(self.live.kube, release)) or last.status == "uninstalled":
                continue
            self.revisions[address] = last
            if self.is_handed_over(release):
                continue
            if address not in self.saved or address in self.record.install_only:
                ours = last.description.startswith(signature(self.ownership.owner)) or address in self.saved
                begun = address in self.record.releases or last.was_left_by_pulumi
                interrupted = begun and last.status != "deployed"
                if ours or interrupted or address in self.apps.adopt:
                    self.adopted += [address] if last.ever_deployed else []
                elif self.apps.adopted and not last.description.startswith(SIGNED):
                    self.candidates.append(address)
                else:
                    yield not_ours(address)
            if last.status != "deployed":
                self.notes.append(
                    f"{address} is {last.status} at revision {last.content['version']}, and is tried again."
                )

    def is_handed_over(self, release: HelmRelease) -> bool:
        last = self.revisions.get(release.address)
        return release.settings.install_only and last is not None and last.ever_deployed

    def needs_a_stand_in(self, release: HelmRelease) -> bool:
        """Whether the release is being adopted now, or was just adopted and has since become `install_only`."""
        stood_in = release.address in self.stand_ins
        return release.address in self.ownership.matching or (stood_in and self.is_handed_over(release))

    def _namespaces(self) -> Iterator[str]:
        """Yields objections about namespaces that declared things live in, but that the file does not create."""
        entries: list[Item | HelmRelease] = [*self.declared.objects.values(), *self.declared.releases.values()]
        for namespace, entry in {entry.namespace: entry for entry in entries}.items():
            address = f"namespace/{namespace}"
            if namespace is None or address in self.declared.objects:
                continue
            if address in self.saved:
                yield f"{address} would be deleted with {entry.address} in it. Keep the namespace, or remove both."
            elif self.declared.needs[entry.address].isdisjoint(self.declared.releases) and not self.live.kube.get(
                f"/api/v1/namespaces/{namespace}"
            ):
                yield f"{entry.address} needs {address}, which does not exist. Add it under apps.namespaces."

    def _removals(self) -> Iterator[str]:
        for address in self.leaving:
            if address.startswith(GUARDED):
                if problem := self.removal.objection(address):
                    yield problem
                kind, _, name = address.partition("/")
                what = f"The namespace {name} is deleted, with everything in it."
                self.notes.append(what if kind == "namespace" else f"The CRD {name} is deleted, with all its objects.")
            elif address in self.record.install_only:
                self.notes.append(f"{address} is install_only, so it is forgotten and stays installed.")
