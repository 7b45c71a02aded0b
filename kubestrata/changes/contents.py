"""What Helm does to each object of a release when it installs, upgrades or uninstalls it."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

from kubestrata.apps.ownership import annotations, is_in_release, release_of, whose
from kubestrata.base.data import Object, dig
from kubestrata.changes.creation import Creations, unserved
from kubestrata.changes.entry import Entry, Ground, Veil, without_marks
from kubestrata.drift.judgement import is_filled_placeholder
from kubestrata.helm.edits import Edits
from kubestrata.helm.manifests import HOOK, POLICY, with_marks
from kubestrata.kube.fields import FieldDifference, compare_exactly, declares, differences, undone
from kubestrata.kube.reading import Reader, together
from kubestrata.kube.trial import Tried
from kubestrata.kube.writers import REPAIR
from kubestrata.spec.declare.kinds import is_built_in
from kubestrata.spec.declare.model import CRD, address_of


@dataclass
class Contents:
    ground: Ground
    reader: Reader
    creations: Creations
    release: str
    veil: Veil
    before: dict[str, Object]
    """The objects in the manifest that Helm starts from, by address."""
    edits: Edits = field(default_factory=Edits)
    """What keeps Helm from resetting the fields that are others' to fill."""
    spared: set[str] = field(default_factory=set)
    """What Helm would delete although it is not the release's. It is taken out of Helm's record first."""
    taken_over: list[Object] = field(default_factory=list)
    """The live objects that the release takes from another owner of ours."""
    inherits: bool = False
    """Whether it gains objects that exist already."""
    refusals: list[str] = field(default_factory=list)

    def applied(self, bodies: list[Object], free: Collection[str]) -> list[Entry]:
        """`free` are the addresses that another release, or the file, gives up in this update."""
        pairs = zip(bodies, self.reader.require(bodies), strict=True)
        return [entry for entry in together(lambda pair: self._entry(*pair, free), list(pairs)) if entry]

    def _entry(self, body: Object, found: Object | None, free: Collection[str]) -> Entry | None:
        address, marked = address_of(body), with_marks(body, self.release)
        if not found and self.ground.selection.keep_drift and self.before.get(address) == body:
            self.edits.absent.append(address)
            return None
        if not found:
            tried = self.creations.tried(marked, by_helm=True)
            return Entry(address, "create", self.veil.content(body), self.release, after=body, tried=tried)
        note = ""
        if address not in self.before:
            self.inherits = True
            if release_of(found) != self.release and address not in free:
                self.refusals.append(_exists(self.release, found))
                return None
            if release_of(found) != self.release:
                note = f"It moves here from {release_of(found) or 'the manifests'}."
                self.taken_over.append(found)
                self.edits.takes_over = True
        after = undone(found, patch := self._patch(marked, self.before.get(address, body), found))
        if not patch and found["apiVersion"] == body["apiVersion"]:
            return None
        tried = unserved(self.ground, body) or (self.ground.trial.put(after) if self.ground.thorough else Tried())
        diff = self.veil.between(found, tried.after or after)
        entry = Entry(address, "update", without_marks(diff) if note else diff, self.release, note=note, tried=tried)
        return replace(entry, live=found, after=tried.after or after) if diff or tried.rejection else None

    def _patch(self, new: Object, old: Object, found: Object) -> list[FieldDifference]:
        """Helm sets what the new manifest has, and removes what only the old one had.

        For a custom resource it compares the two manifests alone, and so leaves a field that both agree on.
        """
        was_declared, patch = declares(old, found), []
        keeps_drift = self.ground.selection.keep_drift and address_of(new) in self.before
        drifted = differences(old, found) if keeps_drift or not (is_built_in(new) or old is new) else []
        for each in compare_exactly(new, found):
            is_scaled = each.field == "spec.replicas" and address_of(new) in self._autoscaled
            if each.change == "added":
                patch += [each] * was_declared(each.path)
            elif is_scaled or is_filled_placeholder(each):
                self.edits.fields.setdefault(address_of(new), []).append((list(map(str, each.path)), each.live))
            elif each not in drifted:
                patch.append(each)
            elif keeps_drift:
                self.edits.by_hand.setdefault(address_of(new), (found, []))[1].append(each.field)
        return patch

    @cached_property
    def _autoscaled(self) -> Collection[str]:
        return self.ground.survey.scaled_live

    def removed(self, staying: Collection[str], moving: Collection[str], *, uninstall: bool) -> Iterator[Entry]:
        """`staying` are the addresses in the new manifest, and `moving` those that something else of ours declares."""
        bodies = [body for address, body in self.before.items() if address not in staying]
        for body, found in zip(bodies, self.reader.require(bodies), strict=True):
            if not found:
                continue
            address, says_keep = address_of(body), any(_is_kept(each) for each in (body, found))
            if is_in_release(found, self.release) and address not in moving and not says_keep:
                yield Entry(address, "delete", release=self.release, live=found)
                continue
            # Helm reads the policy from the manifest when it uninstalls, and from the object when it upgrades.
            self.spared |= set() if _is_kept(body if uninstall else found) else {address}
            if address not in moving:
                why = (
                    f"its {POLICY} says"
                    if is_in_release(found, self.release)
                    else f"it is not the release's any more{whose(found)}"
                )
                yield Entry(address, "forget", release=self.release, note=f"It stays, as {why}.")

    def hooks(self, bodies: list[Object], event: str) -> list[Entry]:
        """The hooks that run before and after `event`, which is install, upgrade or delete."""
        due = [body for body in bodies if {f"pre-{event}", f"post-{event}"} & set(_words(body, HOOK))]
        entries = []
        for body, found in zip(due, self.reader.require(due), strict=True):
            tried = self.creations.tried(body, by_helm=True, beside=bool(found)) if event != "delete" else Tried()
            when = ", ".join(word for word in _words(body, HOOK) if word.endswith(event))
            is_cleared = "before-hook-creation" in (_words(body, f"{HOOK}-delete-policy") or ["before-hook-creation"])
            content = self.veil.content(body) if event != "delete" else []
            entry = Entry(address_of(body), "run", content, self.release, note=f"A {when} hook.", tried=tried)
            if found and is_cleared and body["kind"] != CRD:  # Helm never deletes a CRD as a hook
                entry.live, entry.is_foreign = (
                    found,
                    HOOK not in annotations(found) and not is_in_release(found, self.release),
                )
            entries.append(replace(entry, after=body))
        return entries

    def definitions(self, bodies: list[Object], *, create: bool, update: bool) -> Iterator[Entry]:
        """The entries for a chart's `crds/`."""
        for body, found in zip(bodies, self.reader.require(bodies), strict=True):
            if not found and create:
                tried = self.creations.tried(body, by_helm=True)
                yield Entry(address_of(body), "create", self.veil.content(body), self.release, after=body, tried=tried)
            elif found and update:
                tried = self.ground.trial.apply(body, REPAIR)
                if (diff := self.veil.between(found, tried.after) if tried.after else []) or tried.rejection:
                    yield Entry(address_of(body), "update", diff, self.release, live=found, after=body, tried=tried)


def _is_kept(body: Object) -> bool:
    return str(dig(body, "metadata", "annotations", POLICY)).strip().lower() == "keep"


def _words(body: Object, annotation: str) -> list[str]:
    return [word.strip() for word in str(annotations(body).get(annotation) or "").split(",") if word.strip()]


def _exists(release: str, found: Object) -> str:
    return (
        f"{release} would make {address_of(found)}, which exists already and is not the release's{whose(found)}. "
        "Set the chart's values so that it leaves that object out, or gives its own another name."
    )
