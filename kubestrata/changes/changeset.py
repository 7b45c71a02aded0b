"""Puts the change set together."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from kubestrata.apps.ownership import OWNER, annotations, release_of
from kubestrata.apps.patches import Originals
from kubestrata.apps.saved import STAND_IN
from kubestrata.base.changes import GENERATED, Change
from kubestrata.base.data import Object, leaves, listed
from kubestrata.base.errors import NoConsent, Refused, SpecError
from kubestrata.base.finding import Finding
from kubestrata.base.masking import Masker
from kubestrata.base.state import Snapshot
from kubestrata.changes import gate, rejections
from kubestrata.changes.cascade import Cascade
from kubestrata.changes.choice import Chooser
from kubestrata.changes.creation import Creations
from kubestrata.changes.entry import Entry, Ground
from kubestrata.changes.objects import ObjectChanges
from kubestrata.changes.releases import ReleaseChanges
from kubestrata.changes.repairs import add_repairs
from kubestrata.changes.strays import killed_after, stray_objects, stray_releases
from kubestrata.drift.applied import Applied
from kubestrata.drift.apps import Observation
from kubestrata.helm.manifests import POLICY
from kubestrata.spec.declare.model import address_of

_TAKES_ALONG = {"namespace": "With everything in it.", "customresourcedefinition": "With all its objects."}


@dataclass
class ChangeSet:
    ground: Ground
    saved: Snapshot
    seen: Observation
    """The drift, against the file."""
    finished: Collection[str] = ()
    """The jobs that have run and removed themselves."""
    from_python: Collection[str] = ()
    """The addresses of the objects in the state that the user's Python made."""
    entries: list[Entry] = field(default_factory=list)
    repairs: list[Finding] = field(default_factory=list)
    leftovers: list[Entry] = field(default_factory=list)
    """What goes although the state has no resource whose deletion would take it away."""
    warnings: list[str] = field(default_factory=list)
    left_out: list[Entry] = field(default_factory=list)
    """What the selection does not choose."""

    @cached_property
    def originals(self) -> Originals:
        return Originals.read(self.saved)

    @cached_property
    def creations(self) -> Creations:
        survey = self.ground.survey
        namespaces = (item for address, item in survey.declared.objects.items() if address.startswith("namespace/"))
        return Creations(self.ground, {item.name for item in namespaces if not survey.reader.get(item.body)})

    @cached_property
    def objects(self) -> ObjectChanges:
        ignored = {each.expected.owner: each.ignored for each in self.seen.verdicts if not each.expected.release}
        return ObjectChanges(self.ground, self.saved, self.creations, self.originals, ignored, self.finished)

    @cached_property
    def releases(self) -> ReleaseChanges:
        return ReleaseChanges(self.ground, self.creations, self.ground.survey.reader)

    @cached_property
    def by_resource(self) -> dict[str, Entry]:
        """The entries that stand for a resource, once they are worked out."""
        return {each.address: each for each in self.entries if not each.release and not each.goes_with}

    @property
    def shown(self) -> list[Change]:
        return [each.shown(self.ground.spec.stack("apps")) for each in self.entries]

    @property
    def passed_by(self) -> list[Change]:
        """What is left out, by name. A release stands for what its run would change."""
        stack, whole = self.ground.spec.stack("apps"), {each.address for each in self.left_out}
        shown = {(each.release, each.address): each for each in self.left_out if each.release not in whole}
        return [Change(stack, each.address, each.action, release=each.release) for each in shown.values()]

    @cached_property
    def masker(self) -> Masker:
        """For messages. It knows what the charts made of secrets, and the content of every Secret that is written."""
        runs = (run.contents.veil for run in self.releases.runs.values())
        made = (each for veil in runs for each in (*veil.masker.secrets, *veil.generated.secrets))
        secrets = (each.after for each in self.entries if each.after and each.after["kind"] == "Secret")
        content = (str(leaf) for body in secrets for _, leaf in leaves(body.get("data") or {}) if len(str(leaf)) >= 12)
        return self.ground.last.masker.plus([*made, *content])

    def work_out(self, recorded: Applied, taken: Collection[str]) -> None:
        """Fills `entries`. It only reads. `recorded` is what the last `up` that ended well left.

        A selection also chooses the addresses in `taken`.
        """
        survey, since = self.ground.survey, killed_after(self.saved)
        own = [*self.objects.declared(), *self.objects.leaving()]
        own += stray_objects(survey, since, self.warnings) if since else []
        leaving = [each for each in survey.leaving if each.startswith("release/")]
        leaving += stray_releases(survey, since)
        installed = {each.expected.address: each.expected.owner for each in self.seen.verdicts if each.expected.release}
        self.entries = [*own, *self.releases.entries(own, leaving, installed)]
        kept = self.releases.kept(installed)
        for entry in (each for each in own if each.action == "delete" and each.address in kept):
            entry.action, entry.note = "forget", f"It stays, as part of {kept[entry.address]}."
        selection = self.ground.selection
        if not selection.keep_drift:
            self.repairs += add_repairs(self.entries, self.seen, set(self.releases.runs))
        if selection:
            self._narrow(Chooser(self.ground, self.saved, self.releases, recorded, self.entries).chosen(taken))
        if selection.keep_drift:
            self.left_out += self._kept_drift()
        own = [each for each in own if each not in self.left_out] if selection else own
        self._cascade()
        self.leftovers += (
            each for each in (*own, *(run.entry for run in self.releases.runs.values())) if self._is_leftover(each)
        )
        self._remember_originals()
        self.warnings += self._remarks()

    def _narrow(self, chosen: set[Entry]) -> None:
        self.left_out = [each for each in self.entries if each not in chosen]
        self.entries = [each for each in self.entries if each in chosen]
        names = {(each.release, each.address) for each in chosen}
        self.repairs = [each for each in self.repairs if (each.release, each.address) in names]
        self.releases.runs = {address: run for address, run in self.releases.runs.items() if run.entry in chosen}

    def _kept_drift(self) -> Iterator[Entry]:
        """What a plain `up` would also repair."""
        repairs, edited = list[Entry](), {each.address for each in self.entries}
        list(add_repairs(repairs, self.seen, set(self.releases.runs)))
        yield from (each for each in repairs if each.address not in edited or any(one.new is None for one in each.diff))
        yield from (Entry(address, "update") for address in self.objects.with_drift)
        for address, run in self.releases.runs.items():
            yield from (Entry(each, "update", release=address) for each in run.contents.edits.by_hand)
            yield from (Entry(each, "create", release=address) for each in run.contents.edits.absent)

    def _is_leftover(self, entry: Entry) -> bool:
        saved = self.saved.get(entry.address)
        return entry.action == "delete" and (not saved or saved.type == STAND_IN)

    def cascade(self, entries: list[Entry]) -> Cascade:
        """`entries` are all that go with this update."""
        survey = self.ground.survey
        going = {each.address for each in entries if each.takes_away}
        ours = going | set(self.from_python)

        def is_ours(found: Object) -> bool:
            labels = found["metadata"].get("labels") or {}
            if survey.apps.forgets(address_of(found)):
                return False
            if labels.get("owner") == "helm":
                return f"release/{found['metadata'].get('namespace')}/{labels.get('name')}" in going
            is_in_release = release_of(found) in going and annotations(found).keys().isdisjoint((OWNER, POLICY))
            return address_of(found) in ours or survey.ownership.made(found) or is_in_release

        return Cascade(self.ground.live, is_ours, survey.declared.objects)

    def _cascade(self) -> None:
        cascade = self.cascade(self.entries)
        following = cascade.of(self.entries)
        lost = gate.unconsented([*self.entries, *following], self.ground.spec.apps)
        # Nobody asked for these namespaces to go: they were only made for a release, or another stack now lives there.
        for entry in lost:
            root, is_a_stacks = entry.root, OWNER in annotations(entry.live or {"metadata": {}}) and entry.is_foreign
            is_soft = root.address in self.ground.survey.implicit or is_a_stacks
            if root.address.startswith("namespace/") and not root.release and root.takes_away and is_soft:
                root.action, root.note = "forget", f"It stays, since it holds {entry.address}."
        self.entries += cascade.of(self.entries)
        self.warnings += [
            f"what goes with a deletion could not be looked for everywhere: {each}" for each in cascade.unseen
        ]
        for entry in (each for each in self.entries if each.action == "delete"):
            entry.note = entry.note or _TAKES_ALONG.get(entry.address.partition("/")[0], "")

    def _remember_originals(self) -> None:
        survey, last = self.ground.survey, self.ground.last
        known, coming = {*survey.saved, *survey.declared.objects}, {each.address: each for each in self.entries}
        for entry in self.entries:
            if (item := survey.declared.objects.get(entry.address)) and item.patch:
                target = coming.get(address_of(item.body))  # this very update may make it
                if found := entry.live or (target and (target.tried.after or target.after)):
                    before = last.body(entry.address) if entry.address in last.objects else None
                    self.originals.remember(entry.address, self.ground.inputs.of(item)[0], before, found, known)

    def _remarks(self) -> Iterator[str]:
        for address, run in self.releases.runs.items():
            updates = (each for each in run.inner if each.action == "update")
            if anew := [
                f"{each.address} {one.field}" for each in updates for one in each.diff if GENERATED in str(one.new)
            ]:
                yield (
                    f"{address} generates {len(anew)} value{'s' * (len(anew) > 1)} anew, as on each upgrade: "
                    f"{listed(anew, 20)}. To keep one, set it in the release's values."
                )
            for each in (each for each in run.inner if each.tried.dropped):
                dropped = self.masker.message(each.tried.dropped)
                yield f"{each.address} in {address}: the API server leaves out {dropped}."

    def require_passable(self, *, is_destroy: bool) -> None:
        """Raises what the gate refuses, and then what a chart or the API server rejects."""
        apps, survey = self.ground.spec.apps, self.ground.survey
        reasons = [*gate.refusals(self.entries, apps, survey.declared.objects)]
        reasons += () if is_destroy else gate.emptied(apps, self.entries)
        reasons += gate.misspelt(apps, self.entries, survey.saved)
        if reasons:
            raise NoConsent(*reasons)
        if reasons := [reason for run in self.releases.runs.values() for reason in run.contents.refusals]:
            raise Refused(*reasons)
        if self.ground.thorough and (faults := list(rejections.faults(self.ground, self.entries, self.masker))):
            raise SpecError(faults)
