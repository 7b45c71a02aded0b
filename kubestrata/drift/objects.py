"""The findings of one object, and the write that would put it right."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

from kubestrata.apps.ownership import OWNER, Ownership, annotations, whose
from kubestrata.apps.replacement import is_replaced
from kubestrata.base.data import Object
from kubestrata.base.errors import ApiError
from kubestrata.base.finding import PRESENT, Finding
from kubestrata.drift import judgement, masking
from kubestrata.drift.applied import PYTHON, Applied
from kubestrata.kube import autoscaling, writers
from kubestrata.kube.fields import FieldDifference, compare, differences, undone, writers_of
from kubestrata.kube.live import LiveObjects
from kubestrata.kube.trial import another_name
from kubestrata.spec.declare import storage
from kubestrata.spec.declare.kinds import holds_data
from kubestrata.spec.declare.model import address_of
from kubestrata.spec.drift import Ignore, covers, rules_for

_OVERTAKEN = (404, 409)  # the object has changed or gone since it was read
_TRIES = 10


@dataclass(frozen=True)
class Expected:
    owner: str
    """The address of the resource that manages the object: the object's own, a patch's, or its release's."""
    body: Object

    @property
    def release(self) -> str | None:
        return self.owner if self.owner.startswith("release/") else None

    @property
    def address(self) -> str:
        return address_of(self.body) if self.release or self.owner.startswith(PYTHON) else self.owner

    @property
    def is_whole(self) -> bool:
        """Whether the whole object is ours. If not, only the fields in `body` are."""
        return not self.owner.startswith(("patch/", PYTHON))


@dataclass(frozen=True)
class Mend:
    """The API request that repairs an object."""

    method: str
    path: str
    body: Object = field(repr=False)
    manager: str = writers.REPAIR


@dataclass
class Verdict:
    expected: Expected
    live: Object | None = field(default=None, repr=False)
    findings: list[Finding] = field(default_factory=list)
    mend: Mend | None = None
    ignored: list[FieldDifference] = field(default_factory=list)
    added: list[str] = field(default_factory=list)
    """What others added, in the form of `Applied.inherited`."""


@dataclass
class Judge:
    live: LiveObjects
    applied: Applied
    rules: Sequence[Ignore]

    @cached_property
    def _autoscaled(self) -> set[str]:
        return set(autoscaling.scaled(self.live.kube.items(autoscaling.AUTOSCALERS)))

    def verdict(self, expected: Expected, found: Object | None) -> Verdict:
        for _ in range(_TRIES):
            try:
                return self._verdict(expected, found)
            except ApiError as error:
                if error.status not in _OVERTAKEN:
                    raise
            found = self.live.find(expected.body)
        return self._verdict(expected, found)

    def _verdict(self, expected: Expected, found: Object | None) -> Verdict:
        verdict = Verdict(expected, found)
        rules = rules_for(self.rules, expected.address, expected.release, address_of(expected.body))
        if found is None or found["metadata"].get("deletionTimestamp"):
            if not covers(rules, None) and not cleans_itself_up(expected.body):
                self._gone(verdict, found)
            return verdict
        if odd := self._is_another(expected, found):
            verdict.findings += [] if covers(rules, odd.field) else [odd]
            return verdict
        suspects: list[FieldDifference] = []
        for each in self._suspects(verdict, found):
            (verdict.ignored if covers(rules, each.field) else suspects).append(each)
        if suspects:
            self._changed(verdict, found, suspects)
        return verdict

    def _is_another(self, expected: Expected, found: Object) -> Finding | None:
        """A finding about an object whose fields cannot be held against those that were applied."""
        if found["apiVersion"] != (version := expected.body["apiVersion"]):
            advice = f"{version} is no longer served. Declare {found['apiVersion']}, and `up` carries on from there."
            return _finding(expected, "apiVersion", version, found["apiVersion"], advice=advice)
        owner = annotations(expected.body).get(OWNER)
        if owner and not expected.release and not Ownership(owner, ()).may_rewrite(found):
            by, at = writers.latest(writers_of(found))
            advice = f"It is not this stack's{whose(found)}. `apps.adopt: [{expected.address}]` takes it over."
            return _finding(expected, None, PRESENT, "another object", changed_by=by, changed_at=at, advice=advice)
        return None

    def _suspects(self, verdict: Verdict, found: Object) -> list[FieldDifference]:
        expected, suspects = verdict.expected, []
        inherited = self.applied.inherited.get(expected.owner)
        marks = (each.partition(" ") for each in self.applied.kept.get(expected.owner, ()))
        kept = [name for address, _, name in marks if address == expected.address]
        compared = compare(expected.body, found)
        for each in judgement.suspects(compared, found, in_release=bool(expected.release), kept=kept):
            if each.change == "added":
                verdict.added.append(f"{expected.address} {each.field}")
                was_there = (
                    judgement.came_before_us(each, found) if inherited is None else verdict.added[-1] in inherited
                )
                if was_there or not expected.is_whole:
                    continue
            is_scaled = each.field == "spec.replicas" and (
                address_of(found) in self._autoscaled or any("autoscaler" in by.manager for by in each.writers)
            )
            suspects += [] if is_scaled or self._is_overruled(expected, found, each) else [each]
        return suspects

    def _is_overruled(self, expected: Expected, found: Object, each: FieldDifference) -> bool:
        """Whether the file sets the field elsewhere: in a patch, or through `default_storage_class`."""
        objects = self.applied.objects
        if expected.release and each.path[-1] in storage.MARKS and each.live == "false":
            return any(body["kind"] == "StorageClass" and storage.is_default(body) for body in objects.values())
        patch = f"patch/{address_of(found)}"
        patched = differences(self.applied.body(patch), found) if patch in objects and expected.is_whole else []
        return any(other.field == each.field for other in patched)

    def _gone(self, verdict: Verdict, found: Object | None) -> None:
        expected = verdict.expected
        finding = partial(_finding, expected, None, PRESENT)
        if found:
            since = found["metadata"]["deletionTimestamp"]
            advice = "Let its finalizers finish; then `up` makes it again."
            verdict.findings.append(finding("being deleted", changed_at=since, advice=advice))
        elif expected.owner.startswith("patch/"):
            verdict.findings.append(finding(None, advice="Its owner has to make it again, or remove the patch."))
        else:
            verdict.findings.append(finding(None, repairable=True))
            if expected.release and (served := self.live.served(expected.body, insist=True)):
                path = served.path(expected.body["metadata"].get("namespace"))
                verdict.mend = Mend("POST", path, expected.body, writers.HELM)

    def _changed(self, verdict: Verdict, found: Object, suspects: list[FieldDifference]) -> None:
        expected, served = verdict.expected, self.live.served(found)
        assert served
        path = served.path(found["metadata"].get("namespace"), found["metadata"]["name"])
        real, accepted = self._tried(expected, found, suspects, path)
        undoable = [each for each in real if judgement.may_undo(each)]
        if undoable and accepted:
            verdict.mend = Mend(
                "PUT", path, undone(found, undoable), writers.HELM if expected.release else writers.REPAIR
            )
        is_edited = not expected.release and any(each.change != "added" for each in real)
        is_made_anew = is_edited and is_replaced(expected.body, found) and not holds_data(found)
        for each in real:
            advice = ""
            if each not in undoable:
                advice = "A program put it there and may need it. A drift.ignore rule accepts it."
            elif expected.owner.startswith(PYTHON) and isinstance(each.live, list):
                advice = "The engine may not see an entry that was added to a list. Take it out by hand."
            values = masking.shown(
                each, found["kind"], self.applied.masker, blind=self.applied.is_blind_for(expected.owner)
            )
            if not advice and not accepted and not is_made_anew:
                now = values[1] if isinstance(values[1], str | int | float) else "it as it is"
                advice = f"The API server does not let this change back. Declare {now}, or add a drift.ignore rule."
            by, at = writers.latest(each.writers)
            verdict.findings.append(
                _finding(
                    expected, each.field, *values, changed_by=by, changed_at=at, repairable=not advice, advice=advice
                )
            )

    def _tried(
        self, expected: Expected, found: Object, suspects: list[FieldDifference], path: str
    ) -> tuple[list[FieldDifference], bool]:
        """Dry-runs undoing the suspects, and returns the real differences and whether they can be undone.

        A difference that survives the dry run is the server's doing: a default, another spelling, an unknown field.
        """
        try:
            result = self.live.kube.request(
                "PUT", path, undone(found, suspects), dryRun="All", fieldValidation="Ignore"
            )
        except ApiError as error:
            if error.status in _OVERTAKEN:
                raise
            if error.status != 422:
                return suspects, True
            return self._without_defaults(expected, suspects, path), False
        lasting = {each.field: each.live for each in compare(expected.body, result)}
        return [each for each in suspects if each.field not in lasting or lasting[each.field] != each.live], True

    def _without_defaults(
        self, expected: Expected, suspects: list[FieldDifference], path: str
    ) -> list[FieldDifference]:
        """Learns the server's defaults from a dry run of making the object anew, as it cannot be changed back."""
        try:
            fresh = self.live.kube.request("POST", path.rpartition("/")[0], another_name(expected.body), dryRun="All")
        except ApiError:
            return suspects
        defaults = {each.field: each.live for each in compare(expected.body, fresh)}
        return [each for each in suspects if each.field not in defaults or defaults[each.field] != each.live]


def cleans_itself_up(body: Object) -> bool:
    return body["kind"] == "Job" and "ttlSecondsAfterFinished" in (body.get("spec") or {})


def _finding(expected: Expected, field: str | None, declared: object, live: object, **more: Any) -> Finding:
    body, metadata = expected.body, expected.body["metadata"]
    names = body["kind"], metadata.get("namespace"), metadata["name"]
    return Finding("apps", *names, field, declared, live, expected.address, release=expected.release, **more)
