"""Works out an update of the apps stack, and raises every refusal that can be known before any write."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from kubestrata.apps.identity import has_moved
from kubestrata.apps.inputs import Inputs
from kubestrata.apps.ownership import Ownership
from kubestrata.apps.record import AppsRecord
from kubestrata.apps.saved import SavedRelease, saved_addresses
from kubestrata.apps.survey import AppsSurvey
from kubestrata.base.data import abridged
from kubestrata.base.errors import Refused
from kubestrata.base.selection import EVERYTHING, Selection
from kubestrata.changes.changeset import ChangeSet
from kubestrata.changes.entry import Ground
from kubestrata.changes.objects import finished_jobs
from kubestrata.drift.adoption import settle_adoptions
from kubestrata.drift.applied import Applied
from kubestrata.drift.apps import Observer
from kubestrata.drift.from_python import made_by_python
from kubestrata.drift.wording import describe
from kubestrata.kube.live import LiveObjects
from kubestrata.spec.apps import Apps
from kubestrata.spec.load import Spec
from kubestrata.updates.situation import Situation

_SHOWN = 20


@dataclass(frozen=True)
class AppsUpdate:
    ctx: Situation
    changes: ChangeSet
    observer: Observer
    """It compares with the file what the state has too."""
    recorded: Applied
    """What the last `up` that ended well left."""
    next: Applied
    """What this one is to leave."""

    @property
    def survey(self) -> AppsSurvey:
        return self.changes.ground.survey

    @property
    def inputs(self) -> Inputs:
        return self.changes.ground.inputs

    @property
    def record(self) -> AppsRecord:
        """What is to be saved. A release that is left out stays in it as it was."""
        old, new = self.survey.record, self.survey.next_record
        out = {each.address for each in self.changes.left_out}

        def mixed(before: list[str], now: list[str]) -> list[str]:
            return sorted(set(now) - out | set(before) & out)

        return replace(
            new, releases=mixed(old.releases, new.releases), install_only=mixed(old.install_only, new.install_only)
        )


def without_apps(spec: Spec) -> Spec:
    """The file as a destroy sees it."""
    return replace(
        spec, apps=Apps(allow_delete=spec.apps.allow_delete, protect=spec.apps.protect, forget=spec.apps.forget)
    )


def work_out(
    ctx: Situation,
    live: LiveObjects,
    owner: str,
    *,
    sandbox: bool,
    is_destroy: bool = False,
    thorough: bool = True,
    selection: Selection = EVERYTHING,
    taken: Collection[str] = (),
) -> AppsUpdate:
    """It only reads. Without `thorough`, it finds what the gate refuses, but not what would be rejected."""
    spec = without_apps(ctx.spec) if is_destroy else ctx.spec
    record, saved = AppsRecord.read(ctx.saved), saved_addresses(ctx.saved)
    if has_moved(spec, record.cluster, live):
        raise Refused(
            f"the state of {spec.stack('apps')} describes another cluster than the one at {live.kube.server}. "
            f"`kubestrata up {spec.name}` drops that state and installs everything again."
        )
    for key in sorted(spec.secret_keys("apps")):
        ctx.secrets.require(key)
    recorded = Applied.read(ctx.saved, live.identity).in_state(saved)
    survey = AppsSurvey(
        live,
        spec.apps,
        spec.declare_in_order(),
        saved,
        record,
        Ownership(owner, spec.apps.adopt),
        {address: SavedRelease(ctx.saved[address]) for address in saved if address.startswith("release/")},
        implicit=recorded.made_for_releases,
        adopting=spec.apps.adopted and not recorded.addresses,
    )
    survey.run()
    settle_adoptions(spec, ctx.secrets, survey)

    inputs, from_python = Inputs(owner, sandbox, ctx.secrets.require), set(made_by_python(ctx.saved))
    following = Applied.declared(live.identity, survey.declared, spec.apps, inputs)
    last = recorded.within(saved, following)
    # An edit that agrees with a change made by hand leaves nothing to repair.
    edited = replace(last, objects=following.objects, secret_fields=following.secret_fields)
    known = {*from_python, *survey.declared.needs, *saved}
    observer = Observer.of(spec, live, edited.only(last.addresses & following.addresses), owner, known)
    seen = observer.look(reader=survey.reader)
    ground = Ground(spec, ctx.secrets, inputs, survey, last, thorough, selection)
    changes = ChangeSet(ground, ctx.saved, seen, finished_jobs(ground, recorded.objects), from_python)
    changes.work_out(recorded, taken)
    changes.require_passable(is_destroy=is_destroy)

    edits = {each.address for each in changes.entries}
    lasting = [
        f"drift: {describe(each)}"
        for each in seen.findings
        if not each.repairable and (each.field != "apiVersion" or each.address not in edits)
    ]
    for lines in (lasting, [f"drift was not looked for everywhere: {error}" for error in seen.errors]):
        shown = abridged(lines, _SHOWN, "drift: {} more, which `kubestrata drift` lists.")
        changes.warnings += shown
        ctx.lasting_drift += shown
    return AppsUpdate(ctx, changes, observer, recorded, following)
