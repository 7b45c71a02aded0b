"""The apps stack's part in drift: it is found before anything is registered, and repaired after the last resource."""

import asyncio
from collections.abc import Collection, Iterable
from dataclasses import asdict, replace
from typing import Any

import pulumi

from kubestrata.apps.inputs import Inputs
from kubestrata.apps.survey import AppsSurvey
from kubestrata.base.channel import tell_cli
from kubestrata.base.errors import KubestrataError
from kubestrata.drift.applied import CLUSTER_WIDE, HOLDER, PLAIN, SECRET, Applied
from kubestrata.drift.apps import Observer
from kubestrata.drift.repair import repair
from kubestrata.drift.wording import describe
from kubestrata.kube.fields import FieldDifference
from kubestrata.spec.declare.model import Object
from stacks.context import Context
from stacks.saved import Saved

REPAIR = "repair"
_SHOWN = 20


class Drift:
    def __init__(self, ctx: Context, survey: AppsSurvey, saved: Saved, inputs: Inputs, known: Collection[str]) -> None:
        self._survey, self._saved = survey, saved
        self._outputs = saved[HOLDER].outputs if HOLDER in saved else {}
        identity, declared = survey.live.identity, survey.declared
        self._next = Applied.declared(identity, declared, survey.apps, inputs)
        self._last = Applied.read(self._outputs, identity).within(survey.saved, self._next)
        self._observer = Observer.of(
            ctx.spec, survey.live, self._last, inputs.owner, {*known, *declared.needs, *survey.saved}
        )
        seen = self._observer.look()
        self._cluster_wide = self._last.inherited.get(CLUSTER_WIDE, seen.cluster_wide)
        self._verdicts = {each.expected.owner: each for each in seen.verdicts if not each.expected.release}
        leaving = self._last.addresses - self._next.addresses
        findings = [each for each in seen.findings if (each.release or each.address) not in leaving]
        self._repairs = [each for each in findings if each.repairable]
        _warn([f"drift: {describe(each)}" for each in findings if not each.repairable])
        _warn([f"drift was not looked for everywhere: {error}" for error in seen.errors])

    def announce(self) -> None:
        """Makes the repairs a change in any preview. Without any, the Stash stays as it was, and is no change."""
        last = self._saved[REPAIR].outputs.get("input") if REPAIR in self._saved else None
        if self._repairs:
            addresses = sorted({each.address for each in self._repairs})
            last = {"number": (last or {}).get("number", 0) + 1, "objects": addresses}
            pulumi.log.info("\n".join(f"repair {describe(each)}" for each in self._repairs))
            tell_cli(repairs=[asdict(each) for each in self._repairs])
        if last:
            pulumi.Stash(REPAIR, input=last)

    def ignored_paths(self, address: str) -> list[str]:
        """For `ignore_changes`: the declared fields that someone changed, and that the file says to leave."""
        ignored = self._verdicts[address].ignored if address in self._verdicts else ()
        return sorted({_property_path(each) for each in ignored if each.change != "added"})

    def live(self, address: str) -> Object | None:
        """An object of the state, as it was found."""
        return self._verdicts[address].live if address in self._verdicts else None

    def record(self, holder: pulumi.ComponentResource, resources: Iterable[pulumi.Resource]) -> pulumi.Output[Any]:
        """Repairs once all these are in place, and saves what the next check compares with. A preview does neither."""

        async def settle(_: object) -> tuple[str, str]:
            try:
                return await asyncio.to_thread(self._settle)
            except KubestrataError as error:
                raise pulumi.RunError(str(error)) from None

        if pulumi.runtime.is_dry_run():
            texts: pulumi.Output[Any] = pulumi.Output.from_input([self._outputs.get(name) for name in (PLAIN, SECRET)])
        else:
            ids = (each.id for each in resources if isinstance(each, pulumi.CustomResource))
            texts = pulumi.Output.all(*ids).apply(settle)
        is_known = PLAIN in self._outputs or not pulumi.runtime.is_dry_run()
        holder.register_outputs({PLAIN: texts[0], SECRET: pulumi.Output.secret(texts[1])} if is_known else {})
        return texts

    def _settle(self) -> tuple[str, str]:
        survey, inherited = self._survey, self._last.inherited
        unrecorded = self._next.addresses - inherited.keys()
        # What this update has just made has nothing of others' on it.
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


def _warn(lines: list[str]) -> None:
    for line in lines[:_SHOWN]:
        pulumi.log.warn(line)
    if len(lines) > _SHOWN:
        pulumi.log.warn(f"drift: {len(lines) - _SHOWN} more, which `kubestrata drift` lists.")


def _property_path(each: FieldDifference) -> str:
    path = each.path[:-1] if each.change == "removed" and isinstance(each.path[-1], int) else each.path
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" if step.isalnum() else f'["{step}"]' for step in path)
    return "".join(steps).removeprefix(".")
