"""The apps stack's part in drift: it is found before anything is registered, and repaired after the last resource."""

from dataclasses import replace

from kubestrata.apps.inputs import Inputs
from kubestrata.apps.replacement import cannot_be_tried
from kubestrata.apps.survey import AppsSurvey
from kubestrata.base.channel import ProgramReport, tell_cli
from kubestrata.base.data import Object, abridged
from kubestrata.drift.applied import CLUSTER_WIDE, Applied
from kubestrata.drift.apps import Observer, repair
from kubestrata.drift.from_python import made_by_python
from kubestrata.drift.wording import describe
from kubestrata.kube.fields import FieldDifference
from kubestrata.updates.situation import Situation

REPAIR = "repair"
_SHOWN = 20


class Repairs:
    def __init__(self, ctx: Situation, survey: AppsSurvey, inputs: Inputs) -> None:
        self._ctx, self._survey = ctx, survey
        identity, declared = survey.live.identity, survey.declared
        self._next = Applied.declared(identity, declared, survey.apps, inputs)
        self._last = Applied.read(ctx.saved, identity).within(survey.saved, self._next)
        known = {*made_by_python(ctx.saved), *declared.needs, *survey.saved}
        self._observer = Observer.of(ctx.spec, survey.live, self._last, inputs.owner, known)
        seen = self._observer.look()
        self._cluster_wide = self._last.inherited.get(CLUSTER_WIDE, seen.cluster_wide)
        self._verdicts = {each.expected.owner: each for each in seen.verdicts if not each.expected.release}
        leaving = self._last.addresses - self._next.addresses
        findings = [each for each in seen.findings if (each.release or each.address) not in leaving]
        self._repairs = [each for each in findings if each.repairable]
        lasting = [f"drift: {describe(each)}" for each in findings if not each.repairable]
        for lines in (lasting, [f"drift was not looked for everywhere: {error}" for error in seen.errors]):
            for line in abridged(lines, _SHOWN, "drift: {} more, which `kubestrata drift` lists."):
                ctx.log.warn(line)

    def announce(self) -> Object | None:
        """The input of the resource that stands for all repairs. It changes only if there is something to repair."""
        last: Object | None = self._ctx.saved.outputs(REPAIR).get("input")
        if not self._repairs:
            return last
        self._ctx.log.info("\n".join(f"repair {describe(each)}" for each in self._repairs))
        tell_cli(ProgramReport(repairs=self._repairs))
        return {
            "number": (last or {}).get("number", 0) + 1,
            "objects": sorted({each.address for each in self._repairs}),
        }

    def ignored_paths(self, address: str) -> list[str]:
        """For `ignore_changes`: the declared fields that someone changed, and that the file says to leave."""
        ignored = self._verdicts[address].ignored if address in self._verdicts else ()
        return sorted({_property_path(each) for each in ignored if each.change != "added"})

    def cannot_be_tried(self, address: str, body: Object) -> bool:
        return address in self._verdicts and cannot_be_tried(body, self._verdicts[address].live)

    def settle(self) -> tuple[str, str]:
        """Makes the repairs, and returns what the next check compares with."""
        survey, inherited = self._survey, self._last.inherited
        unrecorded = self._next.addresses - inherited.keys()
        # Only what existed before this update can carry fields that others added.
        taken_over = unrecorded & {*survey.saved, *survey.adopted}
        repaired = {each.release or each.address for each in self._repairs}
        observer = replace(self._observer, applied=replace(self._next, inherited=inherited))
        seen = repair(observer, {each.address for each in self._repairs}, repaired | taken_over)
        now = {address: list(inherited.get(address, ())) for address in self._next.addresses}
        for verdict in seen.verdicts:
            if verdict.expected.owner in taken_over:
                now[verdict.expected.owner] += verdict.added
        applied = replace(
            self._next,
            releases={address: seen.revisions.get(address) for address in self._next.releases},
            inherited=now | {CLUSTER_WIDE: self._cluster_wide if CLUSTER_WIDE in inherited else seen.cluster_wide},
        )
        return applied.as_saved()


def _property_path(each: FieldDifference) -> str:
    path = each.path[:-1] if each.change == "removed" and isinstance(each.path[-1], int) else each.path
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" if step.isalnum() else f'["{step}"]' for step in path)
    return "".join(steps).removeprefix(".")
