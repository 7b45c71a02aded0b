"""The entries for the objects that the file declares, or has stopped declaring."""

import contextlib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace

from kubestrata.apps import replacement
from kubestrata.apps.ownership import whose
from kubestrata.apps.patches import Originals
from kubestrata.base.changes import FieldChange
from kubestrata.base.data import Object
from kubestrata.base.state import Snapshot
from kubestrata.changes.creation import Creations, unserved
from kubestrata.changes.entry import LET_GO, Entry, Ground, Veil, without_marks
from kubestrata.drift.judgement import is_filled_placeholder
from kubestrata.drift.objects import cleans_itself_up
from kubestrata.kube.fields import FieldDifference, compare, compare_exactly, differences, keeping, undone, writers_of
from kubestrata.kube.reading import together
from kubestrata.kube.trial import Tried
from kubestrata.kube.writers import OBJECTS, PATCHES
from kubestrata.spec.declare.model import Item, make


@dataclass
class ObjectChanges:
    ground: Ground
    saved: Snapshot
    creations: Creations
    originals: Originals
    ignored: Mapping[str, list[FieldDifference]]
    """For each address, the changes by others that `drift.ignore` covers."""
    finished: Collection[str]
    """The jobs that have run as they are declared, and have removed themselves."""
    left_alone: dict[str, list[FieldDifference]] = field(default_factory=dict)
    """For each address, the declared fields that keep their live values."""
    with_drift: dict[str, Object] = field(default_factory=dict)
    """Under `--keep-drift`, the body to send for each edited object that was also changed by hand."""
    kept: dict[str, list[str]] = field(default_factory=dict)
    """The fields that were."""

    @property
    def _veil(self) -> Veil:
        return Veil(self.ground.last.masker)

    def declared(self) -> list[Entry]:
        items = [item for item in self.ground.survey.declared.objects.values() if item.address not in self.finished]
        self.ground.survey.reader.require([item.body for item in items])
        return [entry for entry in together(self._entry, [each for each in items if not self._is_quiet(each)]) if entry]

    def _is_quiet(self, item: Item) -> bool:
        """Whether the object is as the last `up` left it and the file has it, which takes no request to tell."""
        address, last, body = item.address, self.ground.last, self.ground.inputs.of(item)[0]
        found = self.ground.survey.reader.get(body)
        if address not in self.ground.survey.saved or not found or found["apiVersion"] != body["apiVersion"]:
            return False
        seen = compare(body, found)
        is_scaled = address in self.ground.survey.autoscaled
        kept = [each for each in seen if is_filled_placeholder(each) or (is_scaled and each.field == "spec.replicas")]
        self.left_alone[address] = [*kept, *(each for each in self.ignored.get(address, ()) if each.change != "added")]
        if address not in last.objects:
            return False
        if (before := last.body(address)) != body:
            by_hand = differences(before, found) if self.ground.selection.keep_drift else []
            if unedited := [each.field for each in seen if each in by_hand]:
                self.with_drift[address], self.kept[address] = keeping(body, found, unedited), unedited
            return False
        manager = PATCHES if item.patch else OBJECTS
        return not any(_is_for_the_engine(each, manager) for each in seen if each not in self.left_alone[address])

    def _entry(self, item: Item) -> Entry | None:
        survey, body = self.ground.survey, self.ground.inputs.of(item)[0]
        if not (found := survey.reader.get(body)) or unserved(self.ground, body):
            missing = Tried(rejection="there is no such object to patch. Correct the name", may_pass=True)
            tried = missing if item.patch else self.creations.tried(body, by_helm=False)
            return Entry(item.address, "create", self._veil.content(body), after=body, tried=tried)
        is_saved, body = (
            item.address in survey.saved,
            self._as_sent(item.address, self.with_drift.get(item.address, body)),
        )
        if is_saved and not item.patch and replacement.is_replaced(body, found):
            diff = self._veil.diff(item.kind, replacement.edited(body, found))
            tried = self.creations.tried(body, by_helm=False, beside=True)
            return Entry(item.address, "replace", diff, live=found, after=body, tried=tried)
        if item.patch:
            tried = self._patched(item.address, body, found)
        else:
            tried = self.ground.trial.apply(body, _manager(found))
        after = tried.after or undone(found, differences(body, found))
        diff = self._veil.between(found, after)
        if item.address in survey.adopted or not is_saved:
            action, diff = "adopt" if item.address in survey.adopted else "create", without_marks(diff)
            return Entry(item.address, action, diff, live=found, after=after, tried=tried)
        if (before := self.saved[item.address]).type != item.token:
            diff.insert(0, FieldChange("apiVersion", before.outputs.get("apiVersion"), body["apiVersion"]))
        is_change = diff or tried.rejection
        return Entry(item.address, "update", diff, live=found, after=after, tried=tried) if is_change else None

    def _as_sent(self, address: str, body: Object) -> Object:
        for each in self.left_alone.get(address, ()):
            with contextlib.suppress(LookupError, TypeError):  # the live list is in another order
                change = replace(each, declared=each.live, change="added" if each.live is None else "changed")
                body = undone(body, [change])
        return body

    def _patched(self, address: str, body: Object, found: Object) -> Tried:
        """Tries a patch. What it no longer names is put back first, which a dry run cannot build upon."""
        tried = self.ground.trial.apply(body, PATCHES)
        if not (back := self.originals.to_put_back(address, body, found)):
            return tried
        after = tried.after or undone(found, differences(body, found))
        paths = [each.path for each in back]
        lost = (each for each in compare_exactly(undone(found, back), after) if each.change != "added")
        restored = [each for each in lost if any(path[: len(each.path)] == each.path for path in paths)]
        return Tried(undone(after, restored))

    def leaving(self) -> Iterator[Entry]:
        survey = self.ground.survey
        addresses = [each for each in survey.leaving if not each.startswith("release/")]
        bodies = [named(self.saved.outputs(address)) for address in addresses]
        for address, body, found in zip(addresses, bodies, survey.reader.require(bodies), strict=True):
            if not found:
                continue
            if survey.apps.forgets(address):
                is_marked = not address.startswith("patch/") and survey.ownership.still_owns(found)
                yield Entry(address, "forget", note=LET_GO, live=found if is_marked else None)
            elif address.startswith("patch/"):
                after = self._patched(address, body | {"apiVersion": found["apiVersion"]}, found).after
                diff = without_marks(self._veil.between(found, after)) if after else []
                yield Entry(address, "delete", diff, after=after)
            elif survey.ownership.still_owns(found):
                yield Entry(address, "delete", live=found)
            else:
                yield Entry(address, "forget", note=f"It stays, since it is not this stack's any more{whose(found)}.")


def finished_jobs(ground: Ground, last: Mapping[str, Object]) -> set[str]:
    """`last` holds the bodies that an `up` has applied with success."""
    jobs = (item for item in ground.survey.declared.objects.values() if cleans_itself_up(item.body))
    gone = (item for item in jobs if item.address in last and not ground.survey.reader.get(item.body))
    return {item.address for item in gone if ground.last.body(item.address) == ground.inputs.of(item)[0]}


def named(body: Object) -> Object:
    """Just what identifies the object."""
    return make(body["apiVersion"], body["kind"], body["metadata"]["name"], body["metadata"].get("namespace"))


def _manager(found: Object) -> str:
    return next((each.manager for each in writers_of(found) if each.manager.startswith(OBJECTS)), OBJECTS)


def _is_for_the_engine(each: FieldDifference, manager: str) -> bool:
    """The provider sees neither the fields that others add, nor the entries that they append to a list."""
    is_ours = any(by.manager.startswith(manager) for by in each.writers)
    if each.change == "added":  # a failed `up` may have written it
        return is_ours
    are_lists = isinstance(each.live, list) and isinstance(each.declared, list)
    return is_ours or not (are_lists and each.live[: len(each.declared)] == each.declared)
