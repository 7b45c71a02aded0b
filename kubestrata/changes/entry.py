"""One entry of the change set, and what the entries are worked out from."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from kubestrata.apps.inputs import Inputs
from kubestrata.apps.ownership import OWNER
from kubestrata.apps.survey import AppsSurvey
from kubestrata.base.changes import GENERATED, Change, FieldChange
from kubestrata.base.data import Object
from kubestrata.base.masking import Masker
from kubestrata.base.secrets import Secrets
from kubestrata.base.selection import EVERYTHING, Selection
from kubestrata.drift import masking
from kubestrata.drift.applied import Applied
from kubestrata.helm.client import Helm
from kubestrata.helm.manifests import RELEASE, RELEASE_NAMESPACE
from kubestrata.kube.fields import FieldDifference, compare_exactly
from kubestrata.kube.live import LiveObjects
from kubestrata.kube.trial import Trial, Tried
from kubestrata.spec.load import Spec

_MARKS = tuple(f"metadata.annotations.{name}" for name in ("pulumi.com/", OWNER, RELEASE, RELEASE_NAMESPACE))
LET_GO = "It stays as it is, since apps.forget names it."


@dataclass(eq=False)
class Entry:
    """A `Change`, with what the gate and the update need to know beyond what is shown. That may hold secrets."""

    address: str
    action: str
    diff: list[FieldChange] = field(default_factory=list)
    release: str | None = None
    goes_with: "Entry | None" = None
    note: str = ""
    unknown: str = ""
    live: Object | None = field(default=None, repr=False)
    after: Object | None = field(default=None, repr=False)
    tried: Tried = field(default_factory=Tried, repr=False)
    is_foreign: bool = False
    """Someone else made it, and nothing would make it again."""

    @property
    def takes_away(self) -> bool:
        """Whether the live object or release is deleted. Helm deletes what is left of a hook's last run."""
        return self.action in ("delete", "replace") or (self.action == "run" and self.live is not None)

    @property
    def root(self) -> "Entry":
        return self.goes_with.root if self.goes_with else self

    @property
    def resource(self) -> str:
        """The address of the resource whose step makes this change, if it has one."""
        return self.root.release or self.root.address

    def shown(self, stack: str) -> Change:
        fields = tuple(each.field for each in self.diff) if self.action in ("update", "replace") else ()
        cause = self.goes_with.address if self.goes_with else None
        release = self.release or self.root.release
        return Change(
            stack, self.address, self.action, fields, tuple(self.diff), release, cause, self.note, self.unknown
        )


@dataclass(frozen=True)
class Ground:
    spec: Spec
    secrets: Secrets
    inputs: Inputs
    survey: AppsSurvey
    last: Applied
    """What the last `up` left, with the secrets of both that one and this."""
    thorough: bool = True
    """False when only what is taken away matters: nothing new is tried, and charts are rendered once."""
    selection: Selection = EVERYTHING

    @property
    def live(self) -> LiveObjects:
        return self.survey.live

    @cached_property
    def trial(self) -> Trial:
        return Trial(self.live)

    @cached_property
    def helm(self) -> Helm:
        return Helm(self.spec.root, self.live.kube.kubeconfig)


@dataclass(frozen=True)
class Veil:
    """Turns differences into what may be shown of them."""

    masker: Masker
    generated: Masker = field(default_factory=Masker)
    """The values that a chart made up."""
    blind: bool = False

    def content(self, body: Object) -> list[FieldChange]:
        """Every field of a new object."""
        return without_marks(self.diff(body["kind"], compare_exactly(body, {"metadata": {}})))

    def between(self, live: Object, after: Object) -> list[FieldChange]:
        return self.diff(live["kind"], compare_exactly(after, live))

    def diff(self, kind: str, differences: Iterable[FieldDifference]) -> list[FieldChange]:
        return [self._change(kind, each) for each in differences]

    def _change(self, kind: str, each: FieldDifference) -> FieldChange:
        if self.generated.value(each.declared) == each.declared:
            new, old = masking.shown(each, kind, self.masker, blind=self.blind)
        else:
            new, old = masking.shown(each, kind, self._all, blind=self.blind)
            new = (
                GENERATED
                if masking.is_content(each, kind) or self.blind
                else self.masker.value(self.generated.value(each.declared))
            )
        return FieldChange(self.masker.text(each.field), old, new)

    @cached_property
    def _all(self) -> Masker:
        return self.masker.plus(self.generated.secrets)


def without_marks(diff: list[FieldChange]) -> list[FieldChange]:
    """Leaves out the annotations that everything gets on becoming ours."""
    return [each for each in diff if not each.field.startswith(_MARKS)]
