"""The entries for the releases, each followed by those of its objects."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import yaml

from kubestrata.base.changes import FieldChange
from kubestrata.base.data import Object, dig, reachable
from kubestrata.base.errors import KubestrataError
from kubestrata.base.finding import MASK
from kubestrata.base.masking import Masker
from kubestrata.changes.contents import Contents
from kubestrata.changes.creation import Creations
from kubestrata.changes.entry import LET_GO, Entry, Ground, Veil
from kubestrata.changes.rendering import Renderer, Rendering
from kubestrata.changes.wanted import Wanted
from kubestrata.helm.charts import looks_at_the_cluster
from kubestrata.helm.client import HelmError
from kubestrata.helm.manifests import objects_in
from kubestrata.helm.revisions import Revision, latest_revision
from kubestrata.kube.reading import Reader
from kubestrata.kube.trial import Tried
from kubestrata.spec.declare.model import CRD, address_of

_LOOKED_AT = ("release/", "secret/", "configmap/")
_WITHOUT_HELM = "Helm does not run."


@dataclass
class Run:
    """One run of Helm."""

    entry: Entry
    contents: Contents
    rendering: Rendering | None = None
    inner: list[Entry] = field(default_factory=list)

    @property
    def rendered(self) -> set[str]:
        return set(map(address_of, self.rendering.objects)) if self.rendering else set(self.contents.before)


@dataclass
class ReleaseChanges:
    ground: Ground
    creations: Creations
    reader: Reader
    runs: dict[str, Run] = field(default_factory=dict)
    moving: set[str] = field(default_factory=set)
    """The addresses that the file or a new manifest has. No release may delete one of these."""
    free: set[str] = field(default_factory=set)
    """The addresses that a release or the file gives up. A release may take one of these over."""

    @cached_property
    def wanted(self) -> dict[str, Wanted]:
        """In the order of installation, and without the releases that manage themselves."""
        survey = self.ground.survey
        releases = (
            survey.declared.releases[each] for each in survey.declared.needs if each in survey.declared.releases
        )
        return {each.address: Wanted.of(self.ground, each) for each in releases if not survey.is_handed_over(each)}

    def entries(self, others: list[Entry], leaving: Collection[str], installed: Mapping[str, str]) -> list[Entry]:
        """`others` are the entries of the file's own objects, and `leaving` the releases that may have to go.

        `installed` gives the release of each object that a declared release has now.
        """
        entries = [*self._declared(others), *self._handed_over()]
        entries += (entry for address in leaving for entry in self._leave(address))
        self.moving = {*self.ground.survey.declared.objects, *self.kept(installed)}
        self.free = {each.address for each in others if each.action == "delete"}
        for run in self.runs.values():
            self.free |= run.contents.before.keys() - (() if run.entry.takes_away else run.rendered)
        for address, run in self.runs.items():
            self.fill(run, self.wanted.get(address), self.free)
        return [*entries, *(each for run in self.runs.values() for each in (run.entry, *run.inner))]

    def kept(self, installed: Mapping[str, str]) -> dict[str, str]:
        """The release of each object that one will have after this update."""
        rendered = {each: address for address, run in self.runs.items() if run.rendering for each in run.rendered}
        return {each: release for each, release in installed.items() if release not in self.runs} | rendered

    def _declared(self, others: list[Entry]) -> Iterator[Entry]:
        """Yields the entry of a release that changes without Helm. For any other that changes, it adds a run."""
        made = {each.address: [each] for each in others if each.action in ("create", "update")}
        for address, wanted in self.wanted.items():
            if wanted.is_due:
                ahead = [each for other in sorted(self._ahead_of(address)) for each in made.get(other, ())]
                self.runs[address] = run = self.render(wanted, ahead)
                made[address] = [run.entry, *run.inner, *_definitions_in(run)]
            elif (diff := list(wanted.diff(Masker()))) or not wanted.saved:
                yield Entry(address, "update" if wanted.saved else "adopt", diff, note=_WITHOUT_HELM)

    def _handed_over(self) -> Iterator[Entry]:
        survey = self.ground.survey
        for address in survey.declared.releases.keys() - self.wanted.keys():
            if (saved := survey.saved_releases.get(address)) and saved.settings.get("install_only") is False:
                yield Entry(address, "update", [FieldChange("install_only", False, True)], note=_WITHOUT_HELM)

    def _ahead_of(self, address: str) -> set[str]:
        needs = self.ground.survey.declared.needs
        return reachable(needs.get(address, ()), lambda other: needs.get(other, ()))

    def render(self, wanted: Wanted, ahead: list[Entry]) -> Run:
        """`ahead` are the entries that are carried out before this release."""
        ground, address, last = self.ground, wanted.release.address, wanted.last
        masker = wanted.masker(ground.last.masker)
        action = "create" if not wanted.order.is_upgrade else "update" if wanted.saved else "adopt"
        entry = Entry(address, action, list(wanted.diff(masker)))
        if wanted.hooks != wanted.release.settings.hooks:
            entry.note = "The sandbox cannot run its hooks' pods, so it goes without hooks."
        # An upgrade starts from the last good revision. An install starts from nothing, even after one that failed.
        base = latest_revision(ground.live.kube, address, "deployed") if last and last.status != "deployed" else None
        run = Run(entry, self.contents(address, (base or last) if wanted.order.is_upgrade else None, Veil(masker)))
        is_install, updates = not wanted.order.is_upgrade, wanted.release.settings.upgrade_crds and bool(last)
        if is_install or updates:
            run.inner += run.contents.definitions(wanted.definitions, create=True, update=updates)
        coming = {version for each in (*ahead, *run.inner) for version in _versions(each.after)}
        coming -= set(ground.live.capabilities() if coming else ())
        try:
            renderer = Renderer(ground.helm, ground.live, ground.secrets.require, masker)
            run.rendering = renderer.render(wanted.order, sorted(coming), thorough=ground.thorough)
        except HelmError as error:
            entry.tried = Tried(rejection=f"the chart does not render: {masker.message(str(error))}")
        first = next((each for each in ahead if each.action == "create" and each.address.startswith(_LOOKED_AT)), None)
        if first and looks_at_the_cluster(wanted.chart):
            entry.unknown = f"its chart looks at the cluster, which gains {first.address} first"
            entry.unknown += f". For now {entry.tried.rejection}" if entry.tried.rejection else ""
            entry.tried = Tried()
        return run

    def contents(self, address: str, base: Revision | None, veil: Veil) -> Contents:
        before = self._parsed(address, base.manifest) if base else []
        return Contents(
            self.ground, self.reader, self.creations, address, veil, {address_of(each): each for each in before}
        )

    def _parsed(self, address: str, manifest: str) -> list[Object]:
        try:
            return list(objects_in(manifest, address.split("/")[1], self.ground.live))
        except yaml.YAMLError:
            raise KubestrataError(f"the stored manifest of {address} is not YAML that can be read.") from None

    def _leave(self, address: str) -> Iterator[Entry]:
        """Yields the entry of a release that stays installed. For any other, it adds a run."""
        survey = self.ground.survey
        if not (last := latest_revision(self.ground.live.kube, address)):
            return
        if survey.apps.forgets(address):
            yield Entry(address, "forget", note=LET_GO)
        elif address in survey.record.install_only:
            yield Entry(address, "forget", note="It is install_only, so it stays installed.")
        elif not survey.owns(address, last):
            yield Entry(address, "forget", note="It stays installed, since it is not this stack's any more.")
        else:
            self.runs[address] = self.uninstall(address, last)

    def uninstall(self, address: str, last: Revision) -> Run:
        run = Run(Entry(address, "delete"), self.contents(address, last, Veil(self.ground.last.masker)))
        hooks = [body for each in last.content.get("hooks") or () for body in self._parsed(address, each["manifest"])]
        run.inner += run.contents.hooks(hooks, "delete")
        return run

    def fill(self, run: Run, wanted: Wanted | None, free: Collection[str]) -> None:
        """Adds the entries of the release's objects."""
        contents, rendering, moving = run.contents, run.rendering, self.moving
        if run.entry.takes_away:
            run.inner += contents.removed((), moving, uninstall=True)
            if not contents.spared.isdisjoint(moving) and any(each.action == "run" for each in run.inner):
                run.entry.note = "Its hooks do not run, since they might clean up what has moved on."
                run.inner = [each for each in run.inner if each.action != "run"]
        elif rendering and wanted:
            is_unrecorded = wanted.order.is_upgrade and self._had_other_secrets(run.entry)
            contents.veil = Veil(rendering.veil.masker, rendering.veil.generated, rendering.veil.blind or is_unrecorded)
            run.inner += contents.applied(rendering.objects, free)
            run.inner += contents.removed(run.rendered, moving, uninstall=False)
            if wanted.hooks:
                run.inner += contents.hooks(rendering.hooks, "upgrade" if wanted.order.is_upgrade else "install")

    def _had_other_secrets(self, entry: Entry) -> bool:
        """Whether the live objects may hold what the chart made of a secret that has changed since, with no record."""
        return self.ground.last.is_blind_for(entry.address) and any(MASK in str(each.old) for each in entry.diff)


def _definitions_in(run: Run) -> list[Entry]:
    bodies = run.rendering.objects if run.rendering else []
    return [Entry(address_of(body), "update", after=body) for body in bodies if body["kind"] == CRD]


def _versions(body: Object | None) -> Iterator[str]:
    """What a chart can ask `.Capabilities.APIVersions` once this object is there, if it is a CRD."""
    if body and body["kind"] == CRD:
        for each in dig(body, "spec", "versions") or ():
            version = f"{dig(body, 'spec', 'group')}/{dig(each, 'name')}"
            yield from (version, f"{version}/{dig(body, 'spec', 'names', 'kind')}") if dig(each, "served") else ()
