"""The findings of one object, and the write that would put it right."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

from kubestrata.base.data import Object
from kubestrata.base.errors import ApiError
from kubestrata.base.finding import PRESENT, Finding
from kubestrata.drift import judgement, masking
from kubestrata.drift.applied import Applied
from kubestrata.drift.from_python import PYTHON
from kubestrata.helm import autoscaling
from kubestrata.kube import writers
from kubestrata.kube.fields import FieldDifference, compare, differences, undone
from kubestrata.kube.live import LiveObjects
from kubestrata.spec.declare import storage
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
            if not covers(rules, None) and not _cleans_itself_up(expected.body):
                self._gone(verdict, found)
            return verdict
        suspects: list[FieldDifference] = []
        for each in self._suspects(verdict, found):
            (verdict.ignored if covers(rules, each.field) else suspects).append(each)
        if suspects:
            self._changed(verdict, found, suspects)
        return verdict

    def _suspects(self, verdict: Verdict, found: Object) -> list[FieldDifference]:
        expected, suspects = verdict.expected, []
        inherited = self.applied.inherited.get(expected.owner)
        for each in judgement.suspects(compare(expected.body, found), found, in_release=bool(expected.release)):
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
            if expected.release and (served := self.live.served(expected.body)):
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
        with_secrets = expected.owner in self.applied.with_secrets
        is_the_engines = not expected.release and any(each.change != "added" for each in real)  # it may recreate them
        for each in real:
            advice = ""
            if each not in undoable:
                advice = "A program put it there and may need it. Remove it, or add a drift.ignore rule."
            elif expected.owner.startswith(PYTHON) and isinstance(each.live, list):
                advice = "The engine may not see an entry that was added to a list. Take it out by hand."
            elif not accepted and not is_the_engines:
                advice = "The API server does not let this object change back. Delete it, and `up` makes it again."
            values = masking.shown(each, found, self.applied.secret_values, with_secrets=with_secrets)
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
            return suspects, error.status != 422
        lasting = {each.field: each.live for each in compare(expected.body, result)}
        return [each for each in suspects if each.field not in lasting or lasting[each.field] != each.live], True


def _cleans_itself_up(body: Object) -> bool:
    return body["kind"] == "Job" and "ttlSecondsAfterFinished" in (body.get("spec") or {})


def _finding(expected: Expected, field: str | None, declared: object, live: object, **more: Any) -> Finding:
    body, metadata = expected.body, expected.body["metadata"]
    names = body["kind"], metadata.get("namespace"), metadata["name"]
    return Finding("apps", *names, field, declared, live, expected.address, release=expected.release, **more)
