"""Finds out what exists of the declared apps, and refuses what is not ours or cannot work. It only reads."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from kubestrata.apps.ownership import Ownership, not_ours, scope_objection, whose
from kubestrata.apps.record import AppsRecord
from kubestrata.apps.saved import SavedRelease
from kubestrata.base.errors import Refused
from kubestrata.helm.revisions import Revision, latest_revision
from kubestrata.kube import autoscaling
from kubestrata.kube.live import LiveObjects
from kubestrata.kube.reading import Reader
from kubestrata.spec.apps import Apps
from kubestrata.spec.base import nearest
from kubestrata.spec.declare import storage
from kubestrata.spec.declare.kinds import is_built_in
from kubestrata.spec.declare.model import Declared, HelmRelease, Item, address_of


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
    saved_releases: Mapping[str, SavedRelease] = field(default_factory=dict)
    implicit: Collection[str] = ()
    """The namespaces in the state that were made for a release, and that the file never declared."""
    adopting: bool = False
    """Whether this is the first `up` with `apps.adopted`."""
    revisions: dict[str, Revision] = field(default_factory=dict)
    autoscaled: set[str] = field(default_factory=set)
    adopted: list[str] = field(default_factory=list)
    """The addresses that exist in the cluster but not in the state, and that this update takes over."""
    notes: list[str] = field(default_factory=list)
    candidates: list[str] = field(default_factory=list)
    """The addresses that `apps.adopted` takes over if they prove to match the file."""

    @cached_property
    def reader(self) -> Reader:
        return Reader(self.live)

    @property
    def leaving(self) -> list[str]:
        return sorted(address for address in self.saved if address not in self.declared.needs)

    @property
    def absent(self) -> list[str]:
        """What the first update with `apps.adopted` would have to create."""
        if self.saved or not self.adopting:
            return []
        there = {*self.adopted, *self.candidates, *self.revisions, *self.apps.adopt}
        there |= {address for address, item in self.declared.objects.items() if item.if_missing}
        return [address for address in self.declared.needs if address not in there]

    @property
    def next_record(self) -> AppsRecord:
        kept = [address for address, release in self.declared.releases.items() if release.settings.install_only]
        return AppsRecord(self.live.identity, sorted(self.declared.releases), sorted(kept))

    def run(self) -> None:
        objections = [*self._namespaces(), *self._objects(), *self._storage(), *self._releases()]
        objections += self._missing_namespaces()
        if objections:
            raise Refused(*objections)
        declared = [item.body for item in self.declared.objects.values() if item.kind == "HorizontalPodAutoscaler"]
        specs = (item.body.get("spec") for item in self.declared.objects.values())
        if any(isinstance(spec, dict) and "replicas" in spec for spec in specs):
            self.autoscaled = {*autoscaling.scaled(declared), *self.scaled_live}

    @cached_property
    def scaled_live(self) -> set[str]:
        """The workloads that an autoscaler scales now."""
        return set(autoscaling.scaled(self.live.kube.items(autoscaling.AUTOSCALERS)))

    def _objects(self) -> Iterator[str]:
        items = list(self.declared.objects.values())
        for item, found in zip(items, self.reader.require([item.body for item in items]), strict=True):
            address = item.address
            if address in self.saved:
                if found and not item.patch and not self.ownership.may_rewrite(found):
                    yield from self._taken(item, not_ours(address, f" any more{whose(found)}"))
                continue
            if problem := scope_objection(self.live, item.body):
                yield problem
            elif (
                item.patch and address_of(item.body) in self.saved and address_of(item.body) not in self.declared.needs
            ):
                yield f"{address} patches an object that this update deletes. Keep the object, or remove the patch."
            elif item.patch and self.adopting and address not in self.apps.adopt and self.live.served(item.body):
                self.candidates.append(address)
            elif is_built_in(item.body) and not self.live.served(item.body):
                version = item.body["apiVersion"]
                hint = nearest(item.kind, (each.kind for each in self.live.kinds(version))) or " Check its apiVersion."
                yield f"{address}: this cluster serves no {item.kind} in {version}.{hint}"
            elif found and not item.patch:
                if not (problem := self.ownership.objection(found)):
                    self.adopted.append(address)
                elif self.adopting and not item.if_missing and self.ownership.is_unclaimed(found):
                    self.candidates.append(address)
                else:
                    yield from self._taken(item, problem)

    def _taken(self, item: Item, problem: str) -> Iterator[str]:
        """A namespace that is only needed may be anyone's."""
        if item.if_missing:
            del self.declared.objects[item.address], self.declared.needs[item.address]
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
            if not (last := latest_revision(self.live.kube, address)) or last.status == "uninstalled":
                continue
            self.revisions[address] = last
            if self.is_handed_over(release):
                continue
            if self.owns(address, last):
                self.adopted += [address] if last.ever_deployed and address not in self.saved else []
            elif address in self.apps.adopt:
                self.adopted.append(address)
            elif self.adopting and last.is_of(self.ownership.owner) is None:
                self.candidates.append(address)
            else:
                yield not_ours(address, " any more" * (address in self.saved))
            if last.status != "deployed":
                self.notes.append(f"{address} is {last.status} at revision {last.number}, and is tried again.")

    def is_handed_over(self, release: HelmRelease) -> bool:
        last = self.revisions.get(release.address)
        return release.settings.install_only and last is not None and last.ever_deployed

    def owns(self, address: str, last: Revision) -> bool:
        if (is_ours := last.is_of(self.ownership.owner)) is not None:
            return is_ours
        # Neither 0.1.0 nor a release that manages itself leaves a mark on every revision.
        if saved := self.saved_releases.get(address):
            return saved.is_the_providers or address in self.record.install_only
        return address in self.record.releases and last.status != "deployed"

    def _namespaces(self) -> Iterator[str]:
        """A namespace that was made for a release outlives it while the file has objects in it."""
        for address, entry in self._homeless.items():
            if address in self.implicit and address in self.saved:
                self.declared.need_namespace(str(entry.namespace), entry.key)
                self.declared.needs = {address: set()} | self.declared.needs
                for item in (item for item in self.declared.objects.values() if item.namespace == entry.namespace):
                    self.declared.needs[item.address].add(address)
            elif address in self.saved and not self.apps.forgets(address):
                yield f"{address} would be deleted with {entry.address} in it. Keep the namespace, or remove both."

    @cached_property
    def _homeless(self) -> dict[str, Item]:
        """For each namespace that the file does not create, an object that it has in it."""
        homes = {f"namespace/{item.namespace}": item for item in self.declared.objects.values() if item.namespace}
        return {address: item for address, item in homes.items() if address not in self.declared.objects}

    def _missing_namespaces(self) -> Iterator[str]:
        for address, item in self._homeless.items():
            may_come = address in self.saved or not self.declared.needs[item.address].isdisjoint(self.declared.releases)
            if not may_come and not self.live.kube.get(f"/api/v1/namespaces/{item.namespace}"):
                yield f"{item.address} needs {address}, which does not exist. Add it under apps.namespaces."
